"""Read JPEG through Pillow, and strip its metadata without re-encoding. There is no encoder."""

import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from .. import exif
from ..header import Header, make_unsupported_error
from .pillow import STREAM_REMEDY, read_pillow_header

# Markers, by the byte that follows 0xFF. All those below APP0 are needed for decoding.
EXTENDED_FRAME = 0xC1
PROGRESSIVE_FRAME = 0xC2
END_OF_IMAGE = 0xD9
START_OF_SCAN = 0xDA
APP0 = 0xE0  # JFIF
APP1 = 0xE1  # EXIF or XMP
APP2 = 0xE2  # An ICC profile
APP14 = 0xEE  # Adobe's colour transform
# When 0xFF comes before one of the excluded bytes, it is data, padding or a restart marker.
MARKER_PATTERN = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
# The coding processes that Pillow's decoder may not support, by their marker.
RARE_CODINGS = {
    0xC3: "lossless coding",
    0xF7: "JPEG-LS coding",
    **dict.fromkeys((0xC5, 0xC6, 0xC7, 0xCD, 0xCE, 0xCF, 0xDE), "hierarchical coding"),
    **dict.fromkeys((0xC9, 0xCA, 0xCB), "arithmetic coding"),
}
END_MARKER = bytes([0xFF, END_OF_IMAGE])
# The frames of Motion JPEG are equal in this number of leading bytes.
REPEATED_HEADER_BYTES = 20
# An EXIF segment starts within this number of bytes, since at most JFIF precedes it.
EXIF_SEARCH_BYTES = 64
# Length of a JFIF payload up to its thumbnail size, and length of an Adobe payload.
JFIF_FIELD_BYTES = 12
ADOBE_FIELD_BYTES = 12


class _Segment(NamedTuple):
    """A marker segment, whose `payload` excludes the marker and the length field.

    `preceding` holds the bytes since the previous segment: entropy-coded data after a scan header,
    and meaningless elsewhere.
    """

    marker: int
    payload: bytes
    preceding: bytes


def read_header(file: BinaryIO, max_pixels: int) -> Header:
    """Return the header of a JPEG file."""
    _reject_motion_jpeg(file)
    return read_pillow_header(file, "JPEG", max_pixels, diagnose=lambda: _reject_rare_coding(file))


def strip_metadata(data: bytes) -> bytes:
    """Return the file with only its coded image, colour information, density and orientation."""
    start_of_image = data[:2]
    parts = [start_of_image]
    is_after_scan_header = False
    for segment in _iter_segments(data):
        if is_after_scan_header:
            parts.append(segment.preceding)
        is_after_scan_header = segment.marker == START_OF_SCAN
        payload = _strip_payload(segment)
        if payload is not None:
            parts.append(_pack_segment(segment.marker, payload))
    return b"".join(parts)


def _iter_segments(data: bytes) -> Iterator[_Segment]:
    """Yield the segments after the start of the image. The last is END_OF_IMAGE, even if absent."""
    position = 2
    while True:
        match = MARKER_PATTERN.search(data, position)
        if match is None:
            yield _Segment(END_OF_IMAGE, b"", data[position:])
            return
        marker = data[match.start() + 1]
        preceding = data[position : match.start()]
        if marker == END_OF_IMAGE:
            yield _Segment(END_OF_IMAGE, b"", preceding)
            return
        payload_start = match.end() + 2
        length = int.from_bytes(data[match.end() : payload_start])  # Includes its own two bytes.
        position = match.end() + length
        yield _Segment(marker, data[payload_start:position], preceding)


def _reject_motion_jpeg(file: BinaryIO) -> None:
    """Raise `BadFileError` if the file is a stream of three or more images with equal headers."""
    prefix = file.read(EXIF_SEARCH_BYTES)
    # A photograph with EXIF may have previews appended. It is not read in full here.
    if exif.PREFIX in prefix:
        return
    file.seek(0)
    if file.read().count(END_MARKER + prefix[:REPEATED_HEADER_BYTES]) > 1:
        raise make_unsupported_error("JPEG", "several images in a row", STREAM_REMEDY)


def _reject_rare_coding(file: BinaryIO) -> None:
    """Raise an error that names the file's coding, if it is one that Pillow may not decode."""
    file.seek(0)
    for marker, payload, _ in _iter_segments(file.read()):
        if marker in RARE_CODINGS:
            raise make_unsupported_error("JPEG", RARE_CODINGS[marker])
        # A frame header starts with the number of bits per sample.
        if marker in (EXTENDED_FRAME, PROGRESSIVE_FRAME) and payload.startswith(bytes([12])):
            raise make_unsupported_error("JPEG", "12 bits a sample")
        if marker == START_OF_SCAN:
            return


def _strip_payload(segment: _Segment) -> bytes | None:
    """Return the part of a payload that is needed to show the image, or None to drop it."""
    marker, payload, _ = segment
    if marker < APP0:
        return payload
    if marker == APP0 and payload.startswith(b"JFIF\0"):
        return payload[:JFIF_FIELD_BYTES] + bytes(2)  # The thumbnail is now 0 × 0 pixels.
    if marker == APP1 and payload.startswith(exif.PREFIX):
        orientation = exif.extract_orientation_block(payload)
        return exif.PREFIX + orientation if orientation else None
    if marker == APP2 and payload.startswith(b"ICC_PROFILE\0"):
        return payload
    if marker == APP14 and payload.startswith(b"Adobe"):
        return payload[:ADOBE_FIELD_BYTES]
    return None


def _pack_segment(marker: int, payload: bytes) -> bytes:
    if marker == END_OF_IMAGE:
        return bytes([0xFF, marker])
    return bytes([0xFF, marker]) + (len(payload) + 2).to_bytes(2) + payload
