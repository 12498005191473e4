"""Read and reset the EXIF orientation, and apply it to an image.

An EXIF block has the structure of a TIFF file. The blocks here start at their TIFF header.
"""

import re
import struct
from dataclasses import replace
from typing import NamedTuple

from ..image.metadata import UPRIGHT, Metadata, MetadataItem
from ..image.source import StillImage

# Precedes the TIFF header in JPEG, and in other formats with some writers.
PREFIX = b"Exif\0\0"
ORIENTATION_TAG = 274
# TIFF's code for the type of a 16-bit unsigned integer.
SHORT_TYPE = 3
# An IFD entry consists of a tag, a type, a count and a value. Both constants are in bytes.
ENTRY_SIZE = 12
VALUE_OFFSET = 8
# An orientation other than upright in XMP, as an attribute or an element.
XMP_ORIENTATION = re.compile(rb'(tiff:Orientation(?:="|=\'|>))[2-8]')


class _ExifField(NamedTuple):
    """The `struct` format and the byte offset of a value in an EXIF block."""

    format: str
    offset: int


def read_orientation(exif: bytes) -> int:
    """Return the orientation in `exif`, from 1 to 8, or `UPRIGHT` if it is missing or invalid."""
    field = _find_orientation(exif)
    if field is None:
        return UPRIGHT
    (orientation,) = struct.unpack_from(field.format, exif, field.offset)
    return int(orientation) if 1 <= orientation <= 8 else UPRIGHT


def extract_orientation_block(exif: bytes) -> bytes:
    """Return a block with the orientation of `exif` and nothing else, or b"" if it is upright.

    `exif` may start with `PREFIX`. The result does not.
    """
    orientation = read_orientation(exif.removeprefix(PREFIX))
    if orientation == UPRIGHT:
        return b""
    tiff_header = struct.pack(">2sHI", b"MM", 42, 8)  # The IFD follows, at byte 8.
    entry_count = struct.pack(">H", 1)
    entry = struct.pack(">2HIH2x", ORIENTATION_TAG, SHORT_TYPE, 1, orientation)
    next_ifd_offset = bytes(4)
    return tiff_header + entry_count + entry + next_ifd_offset


def get_orientation_extras(metadata: Metadata) -> tuple[MetadataItem, ...]:
    """Return EXIF extras that contain only the orientation, if it has not been applied yet."""
    if metadata.orientation == UPRIGHT:
        return ()
    blocks = map(extract_orientation_block, metadata.get_extra_data("EXIF"))
    return tuple(MetadataItem("EXIF", block) for block in blocks if block)


def apply_exif_orientation(image: StillImage) -> StillImage:
    """Return the image with its orientation applied to the pixels.

    The orientation in its EXIF and XMP is reset, so that a viewer does not apply it again.
    """
    orientation = image.metadata.orientation
    if orientation == UPRIGHT:
        return image
    extras = tuple(_reset_orientation(extra) for extra in image.metadata.extras)
    metadata = replace(image.metadata, orientation=UPRIGHT, extras=extras)
    return replace(image, metadata=metadata).apply_orientation(orientation)


def _find_orientation(exif: bytes) -> _ExifField | None:
    """Locate the orientation value in the first IFD, or return None if it has none."""
    byte_order = "<" if exif.startswith(b"II") else ">"
    try:
        (ifd_offset,) = struct.unpack_from(byte_order + "I", exif, 4)
        (entry_count,) = struct.unpack_from(byte_order + "H", exif, ifd_offset)
        entries_start = ifd_offset + 2
        for offset in range(entries_start, entries_start + ENTRY_SIZE * entry_count, ENTRY_SIZE):
            # Unpacking the whole entry checks that its value lies within the block.
            tag, value_type, _, _ = struct.unpack_from(byte_order + "2H2I", exif, offset)
            if tag == ORIENTATION_TAG:
                type_code = "H" if value_type == SHORT_TYPE else "I"
                return _ExifField(byte_order + type_code, offset + VALUE_OFFSET)
    except struct.error:
        pass  # Viewers cannot read a truncated block either, so they apply no orientation.
    return None


def _reset_orientation(extra: MetadataItem) -> MetadataItem:
    if extra.kind == "XMP":
        return extra._replace(data=XMP_ORIENTATION.sub(rb"\g<1>1", extra.data))
    field = _find_orientation(extra.data) if extra.kind == "EXIF" else None
    if field is None:
        return extra
    data = bytearray(extra.data)
    struct.pack_into(field.format, data, field.offset, UPRIGHT)
    return extra._replace(data=bytes(data))
