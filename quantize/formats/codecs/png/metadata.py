"""Read, write and strip the ancillary chunks of PNG, which hold its metadata."""

import contextlib
import io
import struct
import zlib
from collections.abc import Iterator

import deflate
import numpy as np

from ....image.indexed import IndexedImage
from ....image.metadata import (
    COLOR_CHUNKS,
    LAYOUT_CHUNKS,
    OFFSET_CHUNKS,
    UPRIGHT,
    Metadata,
    MetadataItem,
    validate_dpi,
)
from ... import exif
from .chunks import (
    DAMAGED_CHUNK,
    IMAGE_CHUNKS,
    INCHES_PER_METRE,
    SIGNATURE,
    Chunk,
    format_chunk_type,
    pack_chunk,
    read_chunks,
)
from .pixels import GREY_ALPHA, GREY_TYPES, INDEXED, RGBA, PixelFormat, decode_palette

# The maximum inflated size of an ICC profile, and the libdeflate level for writing one.
MAX_PROFILE_BYTES = 2**24
PROFILE_COMPRESSION_LEVEL = 9
# The data length of each fixed-size chunk that affects display.
FIXED_SIZES = COLOR_CHUNKS | OFFSET_CHUNKS
# The chunks that `strip` keeps.
DISPLAY_CHUNKS = {*IMAGE_CHUNKS, *FIXED_SIZES, *LAYOUT_CHUNKS, b"iCCP", b"sBIT", b"bKGD"}
# These are marked as unsafe to copy, but are known not to depend on how the pixels are stored.
KNOWN_SAFE_TO_COPY = (b"tIME", b"sPLT", b"sCAL", b"pCAL", b"iCCP", *COLOR_CHUNKS)
# Apple's offsets into the compressed data, which are invalid in any other file.
APPLE_DECODING_HINT = b"iDOT"
# An iTXt chunk with this prefix holds uncompressed XMP.
XMP_PREFIX = b"XML:com.adobe.xmp\0\0\0\0\0"
# A pHYs chunk ends with this unit if it states a density, rather than only an aspect ratio.
PER_METRE = b"\x01"
MAX_HISTOGRAM_COUNT = 2**16 - 1


def read_metadata(
    leading: list[Chunk], trailing: list[Chunk], pixel_format: PixelFormat
) -> Metadata:
    """Return the metadata in the chunks before the pixels and in those after them."""
    icc = None
    dpi = None
    orientation = UPRIGHT
    display_chunks: dict[bytes, bytes] = {}
    extras = []
    for chunk in filter(_is_metadata, leading):
        kind, data = chunk
        if kind == b"iCCP":
            icc = icc or _inflate_profile(data)
        elif kind == b"pHYs" and data[8:] == PER_METRE:
            x_density, y_density = struct.unpack_from(">2I", data)
            dpi = validate_dpi(x_density / INCHES_PER_METRE, y_density / INCHES_PER_METRE)
        elif len(data) == FIXED_SIZES.get(kind) or kind in LAYOUT_CHUNKS:
            display_chunks.setdefault(kind, data)
        else:
            extra = _convert_pixel_chunk(chunk, pixel_format) or _to_extra(chunk)
            extras.append(extra)
            if extra.kind == "EXIF":
                orientation = exif.read_orientation(extra.data)
    # Browsers ignore chunks after IDAT, so these are neither applied nor moved before it.
    for chunk in filter(_is_metadata, trailing):
        extras.append(_to_extra(chunk)._replace(is_trailing=True))
    return Metadata(icc, display_chunks, dpi, orientation, tuple(extras))


def _is_metadata(chunk: Chunk) -> bool:
    """Return whether the chunk adds anything to the metadata."""
    if chunk.kind in COLOR_CHUNKS:  # Viewers ignore one that has the wrong size.
        return len(chunk.data) == FIXED_SIZES[chunk.kind]
    return chunk.kind not in IMAGE_CHUNKS and chunk.kind != APPLE_DECODING_HINT


def _inflate_profile(data: bytes) -> bytes | None:
    """Return the ICC profile in the data of an iCCP chunk, or None if it is damaged."""
    _name, _, method_and_stream = data.partition(b"\0")
    with contextlib.suppress(zlib.error):
        return zlib.decompressobj().decompress(method_and_stream[1:], MAX_PROFILE_BYTES)
    return None


def _convert_pixel_chunk(chunk: Chunk, pixel_format: PixelFormat) -> MetadataItem | None:
    """Return a chunk that depends on the pixel format in terms of 8-bit RGB, or None for others."""
    kind, data = chunk
    if kind == b"bKGD":
        background = _decode_background(data, pixel_format)
        return None if background is None else MetadataItem("PNG background", background)
    if kind == b"sBIT" and data:
        rgb_bits = data[:3] if len(data) >= 3 else data[:1] * 3
        return MetadataItem("PNG precision", bytes(min(bits, 8) for bits in rgb_bits))
    return MetadataItem("PNG histogram", data) if kind == b"hIST" else None


def _to_extra(chunk: Chunk) -> MetadataItem:
    """Return a chunk as an `MetadataItem`. If it is unsafe to copy, only its name is kept."""
    kind, data = chunk
    if kind == b"eXIf":
        return MetadataItem("EXIF", data.removeprefix(exif.PREFIX))
    if kind == b"iTXt" and data.startswith(XMP_PREFIX):
        return MetadataItem("XMP", data.removeprefix(XMP_PREFIX))
    if kind == DAMAGED_CHUNK:
        return MetadataItem("PNG chunks", data)
    is_marked_safe_to_copy = kind[3:].islower()
    if is_marked_safe_to_copy or kind in KNOWN_SAFE_TO_COPY:
        return MetadataItem("PNG chunks", pack_chunk(kind, data))
    return MetadataItem(f"{format_chunk_type(kind)} chunk")


def _decode_background(data: bytes, pixel_format: PixelFormat) -> bytes | None:
    """Return the colour in a bKGD chunk as three bytes, or None if the chunk has the wrong size.

    The result is empty if the chunk names an entry that the palette does not have.
    """
    if pixel_format.color_type == INDEXED and data:
        index = data[0]
        return decode_palette(pixel_format)[index : index + 1, :3].tobytes()
    if len(data) not in (2, 6):  # It has 16 bits for grey, or for each of red, green and blue.
        return None
    samples = np.resize(np.frombuffer(data, ">u2"), 3)
    levels = samples * (255 / (2**pixel_format.depth - 1))
    return bytes(np.rint(levels.clip(0, 255)).astype(np.uint8).tobytes())


def pack_chunks_before_palette(metadata: Metadata, color_type: int) -> Iterator[bytes]:
    """Yield the packed chunks of metadata that go between IHDR and PLTE."""
    for kind, data in metadata.chunks.items():
        is_overridden_by_icc = kind == b"sRGB" and metadata.icc
        is_overridden_by_dpi = kind == b"pHYs" and metadata.dpi
        if not is_overridden_by_icc and not is_overridden_by_dpi:
            yield pack_chunk(kind, data)
    if metadata.icc:
        name_and_method = b"ICC\0\0"
        stream = deflate.zlib_compress(metadata.icc, PROFILE_COMPRESSION_LEVEL)
        yield pack_chunk(b"iCCP", name_and_method + stream)
    if metadata.dpi:
        densities = [round(dpi * INCHES_PER_METRE) for dpi in metadata.dpi]
        yield pack_chunk(b"pHYs", struct.pack(">2I", *densities) + PER_METRE)
    yield from pack_extras(metadata, color_type, is_trailing=False)


def pack_extras(metadata: Metadata, color_type: int, is_trailing: bool) -> Iterator[bytes]:
    """Yield a packed chunk for each extra before PLTE, or with `is_trailing` after IDAT."""
    extras = [extra for extra in metadata.extras if extra.is_trailing == is_trailing]
    for kind, data, _ in extras:
        if kind == "PNG chunks":
            yield data
        elif kind == "PNG precision":
            color_bits = data[:1] if color_type in GREY_TYPES else data
            alpha_bits = bytes([8]) if color_type in (GREY_ALPHA, RGBA) else b""
            yield pack_chunk(b"sBIT", color_bits + alpha_bits)
        elif kind == "EXIF":
            yield pack_chunk(b"eXIf", data)
        elif kind == "XMP":
            yield pack_chunk(b"iTXt", XMP_PREFIX + data)
        elif kind == "comment":
            yield pack_chunk(b"tEXt", b"Comment\0" + data.replace(b"\0", b""))


def pack_chunks_after_palette(
    metadata: Metadata, color_type: int, image: IndexedImage | None
) -> Iterator[bytes]:
    """Yield the packed background and histogram, if the source had them, converted for the output.

    `image` is the first frame of the output, or None if that has no palette.
    """
    backgrounds = metadata.get_extra_data("PNG background")
    if backgrounds and backgrounds[0]:
        yield pack_chunk(b"bKGD", _encode_background(backgrounds[0], color_type, image))
    if image is not None and metadata.get_extra_data("PNG histogram"):
        counts = image.count_pixels()
        divisor = max(counts.max() / MAX_HISTOGRAM_COUNT, 1)
        # Rounding up ensures that only unused entries get a count of zero.
        yield pack_chunk(b"hIST", np.ceil(counts / divisor).astype(">u2").tobytes())


def _encode_background(color: bytes, color_type: int, image: IndexedImage | None) -> bytes:
    """Return the data of a bKGD chunk for an RGB colour, or for the entry nearest to it."""
    levels = list(color)
    if image is not None:
        squared_distances = np.square(image.palette.colors[:, :3] - np.array(levels)).sum(axis=1)
        return bytes([squared_distances.argmin()])
    if color_type in GREY_TYPES:
        levels = levels[:1]
    return np.array(levels, ">u2").tobytes()


def strip_metadata(data: bytes) -> bytes:
    """Return the file with only its orientation and the chunks that are needed to show it."""
    parts = [SIGNATURE]
    for chunk in read_chunks(io.BytesIO(data)):
        if chunk.kind in DISPLAY_CHUNKS:
            parts.append(pack_chunk(chunk.kind, chunk.data))
        elif chunk.kind == b"eXIf":
            orientation = exif.extract_orientation_block(chunk.data)
            if orientation:
                parts.append(pack_chunk(b"eXIf", orientation))
    parts.append(pack_chunk(b"IEND"))
    return b"".join(parts)
