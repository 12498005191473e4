"""Read BMP through Pillow, and write it uncompressed at 1, 4 or 8 bits per pixel."""

import io
import struct
from typing import BinaryIO, NamedTuple

import numpy as np

from ...image.indexed import IndexedFrames, select_bit_depth
from ...image.metadata import MetadataItem
from ..catalog import EncoderSettings
from ..header import Header, make_unsupported_error
from .packing import pack_indices
from .png.chunks import INCHES_PER_METRE

# A file starts with a file header and an info header, whose size in bytes identifies its version.
FILE_HEADER_SIZE = 14
CORE_HEADER_SIZE = 12  # OS/2, with shorter fields.
V1_HEADER_SIZE = 40
V2_HEADER_SIZE = 52  # Adds the red, green and blue masks.
V5_HEADER_SIZE = 124
MAX_HEADERS_SIZE = FILE_HEADER_SIZE + V5_HEADER_SIZE

# All structs below are unpacked from offset 0 of the file. This one matches `_BmpHeaders`.
HEADERS = struct.Struct("<2sI4xI IiiHHIIiiII")
# The width, height and depth in a core header.
CORE_FIELDS = struct.Struct("<18x2H2xH")
# The masks of red, green, blue and alpha.
MASKS = struct.Struct("<54x4I")
# The colour space in a version 5 header, and the offset and size of its profile.
PROFILE_FIELDS = struct.Struct("<70x4s52xII")

# The colour spaces that have a profile. They are "MBED" and "LINK" as little-endian numbers.
EMBEDDED_PROFILE = b"DEBM"
LINKED_PROFILE = b"KNIL"
MAX_PROFILE_BYTES = 2**24

UNCOMPRESSED = 0
RUN_LENGTH_COMPRESSIONS = (1, 2)
BIT_FIELD_COMPRESSIONS = (3, 6)
# The RGB and alpha bit counts of the bit fields that Pillow can read.
COMMON_COLOR_BITS = ((5, 5, 5), (5, 6, 5), (8, 8, 8))
COMMON_ALPHA_BITS = (0, 8)
# Maximum number of bytes after the stated end of a file that count as padding rather than data.
MAX_PADDING = 3


class _BmpHeaders(NamedTuple):
    """The fields of the file header and of a version 1 info header. Sizes are in bytes."""

    magic: bytes
    file_size: int
    pixels_offset: int
    info_header_size: int
    width: int
    height: int  # Negative for top-down row order.
    plane_count: int
    depth: int
    compression: int
    pixels_size: int
    x_pixels_per_metre: int
    y_pixels_per_metre: int
    color_count: int  # Zero means 2**depth.
    important_color_count: int


class _ProfileLocation(NamedTuple):
    """The colour space of a file, and the offset and size in bytes of its profile, if any."""

    color_space: bytes = b""
    offset: int = 0
    size: int = 0


def read_header(file: BinaryIO, max_pixels: int) -> Header:
    """Return the header of a BMP file. Its image has the ICC profile, which Pillow ignores."""
    from .pillow import read_pillow_header

    prefix = file.read(MAX_HEADERS_SIZE).ljust(MAX_HEADERS_SIZE, b"\0")
    headers = _BmpHeaders._make(HEADERS.unpack_from(prefix))
    profile = _find_profile(prefix, headers)
    icc = None
    extras = []
    if profile.color_space == EMBEDDED_PROFILE:
        file.seek(profile.offset)
        icc = file.read(min(profile.size, MAX_PROFILE_BYTES))
    elif profile.color_space == LINKED_PROFILE:
        extras.append(MetadataItem("linked profile"))
    actual_size = file.seek(0, io.SEEK_END)
    if 0 < headers.file_size < actual_size - MAX_PADDING:
        extras.append(MetadataItem("data after its end"))

    header = read_pillow_header(
        file, "BMP", max_pixels, lambda: _reject_rare_bit_fields(prefix, headers)
    )
    unread_data = "fourth channel" if _has_data_in_padding(file, prefix, headers) else None
    return header.update_metadata(icc=icc, extras=tuple(extras), unread_data=unread_data)


def strip_metadata(data: bytes) -> bytes:
    """Return the file with only its headers, palette, pixels and embedded profile.

    These parts keep their offsets, and any gaps between them are filled with zeros.
    """
    prefix = data[:MAX_HEADERS_SIZE].ljust(MAX_HEADERS_SIZE, b"\0")
    headers = _BmpHeaders._make(HEADERS.unpack_from(prefix))
    if headers.info_header_size == CORE_HEADER_SIZE:
        width, height, depth = CORE_FIELDS.unpack_from(prefix)
        headers = headers._replace(
            width=width, height=height, depth=depth, compression=UNCOMPRESSED, color_count=0
        )
    parts = [
        slice(0, _compute_palette_end(headers)),
        slice(headers.pixels_offset, headers.pixels_offset + _compute_pixels_size(headers)),
    ]
    profile = _find_profile(prefix, headers)
    if profile.color_space == EMBEDDED_PROFILE:
        parts.append(slice(profile.offset, profile.offset + profile.size))

    file_size = min(max(part.stop for part in parts), len(data))
    output = bytearray(file_size)
    for part in parts:
        output[part] = data[part]
    output[2:6] = file_size.to_bytes(4, "little")
    return bytes(output)


def encode_indexed(indexed: IndexedFrames, settings: EncoderSettings) -> bytes:
    """Return the first frame as a BMP file with a version 1 header."""
    palette, indices = indexed.first_frame
    height, width = indices.shape
    # Pillow treats the grey palette 0, 1, 2, … as an 8-bit image, regardless of the header.
    is_grey_ramp = (palette.table == np.arange(len(palette))[:, None]).all()
    default_depth = 8 if is_grey_ramp else select_bit_depth(len(palette), (1, 4, 8))
    depth = settings.bit_depth or default_depth
    bottom_up_rows = pack_indices(indices, depth, align=4)[::-1].tobytes()
    # An entry is blue, green, red and a zero byte.
    table = np.pad(palette.table[:, ::-1], ((0, 0), (0, 1))).tobytes()
    pixels_offset = HEADERS.size + len(table)
    x_dpi, y_dpi = indexed.metadata.dpi or (0, 0)
    headers = _BmpHeaders(
        magic=b"BM",
        file_size=pixels_offset + len(bottom_up_rows),
        pixels_offset=pixels_offset,
        info_header_size=V1_HEADER_SIZE,
        width=width,
        height=height,
        plane_count=1,
        depth=depth,
        compression=UNCOMPRESSED,
        pixels_size=len(bottom_up_rows),
        x_pixels_per_metre=round(x_dpi * INCHES_PER_METRE),
        y_pixels_per_metre=round(y_dpi * INCHES_PER_METRE),
        color_count=len(palette),
        important_color_count=0,
    )
    return HEADERS.pack(*headers) + table + bottom_up_rows


def _find_profile(prefix: bytes, headers: _BmpHeaders) -> _ProfileLocation:
    """Return the location of the ICC profile. Only a version 5 header can have one."""
    if headers.info_header_size < V5_HEADER_SIZE:
        return _ProfileLocation()
    color_space, offset_from_info_header, size = PROFILE_FIELDS.unpack_from(prefix)
    return _ProfileLocation(color_space, FILE_HEADER_SIZE + offset_from_info_header, size)


def _reject_rare_bit_fields(prefix: bytes, headers: _BmpHeaders) -> None:
    """Raise an error that names the file's bit fields, if Pillow cannot read them."""
    has_bit_fields = headers.compression in BIT_FIELD_COMPRESSIONS
    has_alpha_mask = headers.info_header_size > V2_HEADER_SIZE
    red, green, blue, alpha = (mask.bit_count() for mask in MASKS.unpack_from(prefix))
    is_common = (red, green, blue) in COMMON_COLOR_BITS and alpha in COMMON_ALPHA_BITS
    if has_bit_fields and has_alpha_mask and not is_common:
        raise make_unsupported_error(
            "BMP", f"{headers.depth}-bit ARGB {alpha}{red}{green}{blue} bit fields"
        )


def _has_data_in_padding(file: BinaryIO, prefix: bytes, headers: _BmpHeaders) -> bool:
    """Return whether 32-bit pixels vary in a byte that viewers ignore. Games read it as alpha."""
    if headers.depth != 32 or headers.info_header_size < V1_HEADER_SIZE:
        return False
    used_bits = 0xFFFFFF
    if headers.compression in BIT_FIELD_COMPRESSIONS:
        red, green, blue, alpha = MASKS.unpack_from(prefix)
        used_bits = red | green | blue | (alpha if headers.info_header_size > V2_HEADER_SIZE else 0)
    file.seek(headers.pixels_offset)
    data = file.read(_compute_pixels_size(headers))
    padding = np.frombuffer(data, "<u4", len(data) // 4) & ~np.uint32(used_bits)
    return bool((padding != padding[:1]).any())


def _compute_palette_end(headers: _BmpHeaders) -> int:
    end = FILE_HEADER_SIZE + headers.info_header_size
    # A version 1 header is followed by its four masks, whereas later ones contain them.
    if headers.info_header_size == V1_HEADER_SIZE and headers.compression in BIT_FIELD_COMPRESSIONS:
        end += 4 * 4
    if headers.depth <= 8:
        entry_size = 3 if headers.info_header_size == CORE_HEADER_SIZE else 4
        end += (headers.color_count or 2**headers.depth) * entry_size
    return min(end, headers.pixels_offset)


def _compute_pixels_size(headers: _BmpHeaders) -> int:
    """Return the pixel data size in bytes. The stated size is trusted only for run-length data."""
    if headers.compression in RUN_LENGTH_COMPRESSIONS:
        return headers.pixels_size
    words_per_row = (headers.width * headers.depth + 31) // 32
    return 4 * words_per_row * abs(headers.height)
