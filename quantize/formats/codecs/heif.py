"""Read AVIF and HEIC, which share the HEIF container.

Pillow decodes the pixels. The colour space, the crop, the bit depth and the play count are
read here, from the container's boxes.
"""

import io
import math
import operator
import struct
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from typing import BinaryIO, NamedTuple

from ...errors import BadFileError
from ...image.geometry import crop_image
from ...image.metadata import MetadataItem
from ...image.source import TYPICAL_ROUNDING_ERROR, Animation, StillImage
from ...options import Crop
from ..header import DecodeRequest, Header, make_damaged_error
from . import cicp
from .pillow import read_pillow_header

# Maps each container box to the number of bytes before its first child.
CONTAINER_BOXES = {
    b"meta": 4,
    b"iinf": 6,
    b"iref": 4,
    **dict.fromkeys(b"iprp ipco moov trak edts dinf".split(), 0),
}
# Boxes that are nested more deeply than this are not read.
MAX_NESTING = 4
# A file is free of private data if it has only these boxes, and only these types of item.
IMAGE_BOXES = {
    *CONTAINER_BOXES,
    *b"ftyp mdat hdlr pitm iloc idat infe ipma dref dimg auxl prem".split(),
    *b"ispe pixi av1C hvcC colr auxC irot imir clap pasp clli mdcv".split(),
}
IMAGE_ITEM_TYPES = (b"av01", b"hvc1", b"grid")
# These transfer functions are treated as that of sRGB.
SRGB_LIKE_TRANSFERS = (
    cicp.BT709_TRANSFER,
    cicp.UNSPECIFIED,
    cicp.BT601_TRANSFER,
    *cicp.BT2020_TRANSFERS,
)
# HEIF states light levels in nits, and PNG in ten-thousandths of a nit.
PNG_UNITS_PER_NIT = 10_000
# This flag is in the third byte of an av1C box.
AV1_HIGH_BIT_DEPTH = 0x40
# A track with this duration is infinite. A play count above `MAX_PLAYS` is treated as infinite.
INFINITE_DURATION = 2**32 - 1
MAX_PLAYS = 2**16 - 1
# A clap box has the width, the height and two offsets, each as a numerator and a denominator.
CLEAN_APERTURE = struct.Struct(">4IiIiI")
CODED_SIZE = struct.Struct(">2I")
# Encoders pad a side by up to this number of pixels and crop it again, which hides no content.
MAX_CODING_PADDING = 7


class _Box(NamedTuple):
    """An ISOBMFF box: its four-character type, and the bytes after its header."""

    kind: bytes
    data: bytes
    is_truncated: bool = False


def read_header(file: BinaryIO, max_pixels: int) -> Header:
    """Return the header of an AVIF or HEIC file."""
    data = file.read()
    brands = next(_iter_boxes(data)).data
    is_avif = b"avif" in brands or b"avis" in brands
    if not is_avif:
        _register_heic_decoder()
    format_name = "AVIF" if is_avif else "HEIF"
    header = read_pillow_header(
        file, format_name, max_pixels, lambda: _reject_truncated(data, format_name)
    )
    return amend_header(header, io.BytesIO(data))


def amend_header(header: Header, file: BinaryIO) -> Header:
    """Return Pillow's header for a file, with the properties that Pillow does not report."""
    boxes = list(_walk_boxes(file.read()))
    data_by_kind = {box.kind: box.data for box in reversed(boxes)}
    properties = _find_primary_properties(data_by_kind)
    color_chunks = _build_color_chunks(properties)
    rounding_error = (
        TYPICAL_ROUNDING_ERROR if _has_high_bit_depth(properties, data_by_kind) else 0.0
    )
    box_extras = () if all(map(_is_image_box, boxes)) else (MetadataItem("further boxes"),)

    def add_metadata(frame: StillImage) -> StillImage:
        metadata = replace(
            frame.metadata,
            chunks={} if frame.metadata.icc else color_chunks,
            extras=frame.metadata.extras or box_extras,
        )
        return replace(frame, metadata=metadata, rounding_error=rounding_error)

    def decode(request: DecodeRequest) -> StillImage | Animation:
        decoded = header.decode(request).map_frames(add_metadata)
        if isinstance(decoded, Animation):
            return replace(decoded, plays=_read_play_count(data_by_kind))
        return decoded

    return _apply_clean_aperture(header._replace(decode=decode), properties)


def _apply_clean_aperture(header: Header, properties: list[_Box]) -> Header:
    """Return a header whose frames are cropped by the clap property, before any rotation."""
    aperture = _find_box(properties, b"clap")
    coded_size = _find_box(properties, b"ispe")[4:]
    if len(aperture) != CLEAN_APERTURE.size or len(coded_size) != CODED_SIZE.size:
        return header
    coded_width, coded_height = CODED_SIZE.unpack(coded_size)
    fields = CLEAN_APERTURE.unpack(aperture)
    numerators, denominators = fields[::2], fields[1::2]
    if not all(denominators):
        raise make_damaged_error(header.format.upper(), "its crop has a denominator of 0")
    width, height, x_offset, y_offset = map(operator.truediv, numerators, denominators, strict=True)
    # The offsets are those of the centre of the crop from the centre of the coded image.
    left = math.floor((coded_width - width) / 2 + x_offset)
    top = math.floor((coded_height - height) / 2 + y_offset)
    crop = Crop(round(width), round(height), max(left, 0), max(top, 0))
    cropped_length = max(coded_width - crop.width, coded_height - crop.height)
    header = header.update_metadata(has_hidden_pixels=cropped_length > MAX_CODING_PADDING)
    # The HEIC decoder applies the crop itself.
    if header.format != "avif" or (header.width, header.height) != (coded_width, coded_height):
        return header
    if not (crop.width and crop.height):
        raise make_damaged_error("AVIF", "its crop is empty")
    header = header.map_frames(lambda frame: crop_image(frame, crop))
    return header._replace(width=crop.width, height=crop.height)


def _reject_truncated(data: bytes, format_name: str) -> None:
    for box in _iter_boxes(data):
        if box.is_truncated and box.kind in (b"meta", b"moov", b"mdat"):
            raise make_damaged_error(format_name, "it is truncated")


def _register_heic_decoder() -> None:
    if not find_spec("pillow_heif"):
        raise BadFileError("reading HEIC needs pillow-heif: pip install pillow-heif")
    import pillow_heif

    pillow_heif.register_heif_opener()


def _iter_boxes(data: bytes) -> Iterator[_Box]:
    """Yield the top-level boxes in `data`."""
    while len(data) >= 8:
        size = int.from_bytes(data[:4])
        header_size = 8
        if size == 0:  # The box extends to the end.
            size = len(data)
        elif size == 1:  # A 64-bit size follows the type.
            size = int.from_bytes(data[8:16])
            header_size = 16
        yield _Box(data[4:8], data[header_size:size], is_truncated=size > len(data))
        data = data[max(size, header_size) :]
    if data:
        yield _Box(b"", data)  # Too short for a box, but still reported as non-image data.


def _walk_boxes(data: bytes, max_depth: int = MAX_NESTING) -> Iterator[_Box]:
    """Yield the boxes in `data`, each followed by its descendants."""
    for box in _iter_boxes(data):
        yield box
        if box.kind in CONTAINER_BOXES and max_depth > 0:
            yield from _walk_boxes(box.data[CONTAINER_BOXES[box.kind] :], max_depth - 1)


def _find_box(boxes: list[_Box], kind: bytes) -> bytes:
    return next((box.data for box in boxes if box.kind == kind), b"")


def _is_image_box(box: _Box) -> bool:
    if box.kind == b"infe":
        item_type = box.data[8:12]
        return item_type in IMAGE_ITEM_TYPES
    return box.kind in IMAGE_BOXES


def _find_primary_properties(data_by_kind: dict[bytes, bytes]) -> list[_Box]:
    """Return the properties of the main image, and not of its thumbnail, alpha or gain map.

    The ipco box lists all properties, ipma associates them with items, and pitm names the primary
    item. If that has no entry in ipma, all properties are returned.
    """
    properties = list(_iter_boxes(data_by_kind.get(b"ipco", b"")))
    primary_item_id = int.from_bytes(data_by_kind.get(b"pitm", b"")[4:])
    associations = data_by_kind.get(b"ipma", bytes(8))
    version = associations[0]
    flags = associations[3]
    id_size = 4 if version else 2
    index_size = 2 if flags & 1 else 1
    # The top bit of a property index marks it as essential.
    index_mask = (1 << (8 * index_size - 1)) - 1

    position = 8
    while position + id_size < len(associations):
        item_id = int.from_bytes(associations[position : position + id_size])
        property_count = associations[position + id_size]
        indices_start = position + id_size + 1
        position = indices_start + property_count * index_size
        if item_id == primary_item_id:
            indices = {
                int.from_bytes(associations[start : start + index_size]) & index_mask
                for start in range(indices_start, position, index_size)
            }
            return [box for index, box in enumerate(properties, 1) if index in indices]
    return properties


def _has_high_bit_depth(properties: list[_Box], data_by_kind: dict[bytes, bytes]) -> bool:
    """Return whether the file has over 8 bits per sample, which the decoder rounds to 8."""
    pixel_information = _find_box(properties, b"pixi")
    if len(pixel_information) > 5 and pixel_information[5] > 8:  # The bits of the first channel.
        return True
    av1_configuration = data_by_kind.get(b"av1C", b"")
    return len(av1_configuration) > 2 and bool(av1_configuration[2] & AV1_HIGH_BIT_DEPTH)


def _build_color_chunks(properties: list[_Box]) -> dict[bytes, bytes]:
    """Return the colour properties as the equivalent PNG chunks. Plain sRGB needs none."""
    chunks = {}
    for kind, data, _ in properties:
        if kind == b"colr" and data.startswith(b"nclx") and len(data) >= 8:
            # The decoder has already applied the matrix and the range.
            primaries = cicp.BT709_PRIMARIES if data[5] == cicp.UNSPECIFIED else data[5]
            transfer = cicp.SRGB_TRANSFER if data[7] in SRGB_LIKE_TRANSFERS else data[7]
            if (primaries, transfer) != (cicp.BT709_PRIMARIES, cicp.SRGB_TRANSFER):
                chunks[b"cICP"] = cicp.encode_png_chunk(primaries, transfer)
        elif kind == b"clli" and len(data) == 4:
            light_levels = [PNG_UNITS_PER_NIT * nits for nits in struct.unpack(">2H", data)]
            chunks[b"cLLI"] = struct.pack(">2I", *light_levels)
        elif kind == b"mdcv" and len(data) == 24:
            green, blue, red, white_and_luminance = struct.unpack("4s4s4s12s", data)
            chunks[b"mDCV"] = red + green + blue + white_and_luminance
    return chunks


def _read_play_count(data_by_kind: dict[bytes, bytes]) -> int:
    """Return the play count of an animation, or 0 if it loops indefinitely.

    An edit list that is marked to repeat does so until the track's duration is filled.
    """
    edit_list = data_by_kind.get(b"elst", b"")
    track_header = data_by_kind.get(b"tkhd", b"")
    if len(edit_list) < 16 or len(track_header) < 36:
        return 0
    # A box starts with its version. Times have 32 bits in version 0, and 64 bits after it.
    edit_duration = int.from_bytes(edit_list[8:16] if edit_list[0] else edit_list[8:12])
    track_duration = int.from_bytes(track_header[28:36] if track_header[0] else track_header[20:24])
    if track_duration == INFINITE_DURATION:
        return 0
    is_repeated = edit_list[3] & 1
    if not is_repeated:
        return 1
    play_count = -(-track_duration // max(edit_duration, 1))  # The division rounds up.
    return play_count if play_count <= MAX_PLAYS else 0
