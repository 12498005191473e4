"""Read WebP through Pillow, and write lossless WebP.

Pillow compresses each output frame, and the RIFF container is assembled here.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from ...image.indexed import IndexedFrames
from ...image.metadata import Metadata, MetadataItem
from ...image.source import StillImage, to_pillow
from ...jit.signature import Array
from .. import exif
from ..catalog import EncoderSettings
from ..header import Header, make_damaged_error
from .pillow import read_pillow_header, save_to_bytes
from .regions import can_blend, convert_to_ticks, iter_changed_regions

# libwebp's settings for each effort. In lossless coding, `quality` trades time for size.
ENCODER_SETTINGS = {
    "estimate": {"method": 1, "quality": 25},
    "fast": {"method": 1, "quality": 25},
    "normal": {"method": 4, "quality": 70},
    "thorough": {"method": 5, "quality": 85},
    "best": {"method": 6, "quality": 100},
}
# A chunk starts with its type and its size. The file is one chunk, whose data starts with "WEBP".
CHUNK_HEADER = struct.Struct("<4sI")
FILE_HEADER_BYTES = 12
# The chunks that are needed to show the image.
IMAGE_CHUNKS = (b"VP8X", b"VP8 ", b"VP8L", b"ALPH", b"ICCP", b"ANIM", b"ANMF")
# The flags of the extended header, VP8X, which signal alpha and the optional chunks.
ALPHA_FLAG = 0x10
CHUNK_FLAGS = {b"ICCP": 0x20, b"EXIF": 0x08, b"XMP ": 0x04, b"ANIM": 0x02}
# An ANMF chunk has a header of this size, which ends with its flags, and then further chunks.
FRAME_HEADER_BYTES = 16
NO_BLEND_FLAG = 0x02
# The unit of a frame's left and top offsets, in pixels.
OFFSET_UNIT = 2
MAX_PLAYS = 2**16 - 1


class _RiffChunk(NamedTuple):
    """A RIFF chunk: its four-character type, and its data without padding."""

    kind: bytes
    data: bytes


def read_header(file: BinaryIO, max_pixels: int) -> Header:
    """Return the header of a WebP file. Its frames carry the chunks that Pillow ignores."""
    data = file.read()
    stated_size = _read_riff_size(data)
    if len(data) < stated_size - 1:  # Some writers omit the final byte of padding.
        raise make_damaged_error("WebP", f"it has {len(data):,} of its {stated_size:,} bytes")
    extras = []
    if len(data) > stated_size + 1:  # One byte may be padding.
        extras.append(MetadataItem("data after its end"))
    for chunk in _read_chunks(data[:stated_size], FILE_HEADER_BYTES):
        if chunk.kind == b"C2PA":  # It signs the bytes of the image, so it cannot be copied.
            extras.append(MetadataItem("C2PA signature"))
        elif chunk.kind not in IMAGE_CHUNKS and chunk.kind not in CHUNK_FLAGS:
            extras.append(MetadataItem("WebP chunks", chunk.kind + chunk.data))
    return read_pillow_header(file, "WEBP", max_pixels).add_extras(extras)


def strip_metadata(data: bytes) -> bytes:
    """Return the file with only its frames, their timing, its profile and its orientation."""
    kept = []
    for chunk in _read_chunks(data[: _read_riff_size(data)], FILE_HEADER_BYTES):
        if chunk.kind == b"ANMF":
            kept.append(_strip_frame(chunk))
        elif chunk.kind in IMAGE_CHUNKS:
            kept.append(chunk)
        elif chunk.kind == b"EXIF":
            orientation = exif.extract_orientation_block(chunk.data)
            if orientation:
                kept.append(_RiffChunk(b"EXIF", orientation))
    return _pack_file(kept)


def encode_indexed(indexed: IndexedFrames, settings: EncoderSettings) -> bytes:
    """Return a still or an animation as a lossless WebP file."""
    first_frame = indexed.first_frame.to_pixels()
    image_chunks: Iterable[_RiffChunk]
    if indexed.plays is None:
        image_chunks = _compress_pixels(first_frame, settings.effort)
    else:
        image_chunks = _encode_animation(indexed, settings.effort)
    return _assemble_file(image_chunks, first_frame, indexed.metadata, can_blend(indexed))


def encode_lossless(image: StillImage, settings: EncoderSettings) -> bytes:
    """Return an image of any number of colours as a lossless WebP file."""
    image_chunks = _compress_pixels(image.pixels, settings.effort)
    return _assemble_file(image_chunks, image.pixels, image.metadata, is_blended=False)


def _read_riff_size(data: bytes) -> int:
    return CHUNK_HEADER.size + int.from_bytes(data[4:8], "little")


def _read_chunks(data: bytes, position: int) -> Iterator[_RiffChunk]:
    while position + CHUNK_HEADER.size <= len(data):
        kind, size = CHUNK_HEADER.unpack_from(data, position)
        start = position + CHUNK_HEADER.size
        yield _RiffChunk(kind, data[start : start + size])
        position = start + size + size % 2


def _pack_chunks(chunks: list[_RiffChunk]) -> bytes:
    return b"".join(
        kind + struct.pack("<I", len(data)) + data + bytes(len(data) % 2) for kind, data in chunks
    )


def _pack_file(chunks: list[_RiffChunk]) -> bytes:
    """Wrap `chunks` in a RIFF container, and set any VP8X flags to match them."""
    first = chunks[0]
    if first.kind == b"VP8X":
        flags = first.data[0] & ALPHA_FLAG
        for chunk in chunks:
            flags |= CHUNK_FLAGS.get(chunk.kind, 0)
        chunks = [_RiffChunk(b"VP8X", bytes([flags]) + first.data[1:]), *chunks[1:]]
    return _pack_chunks([_RiffChunk(b"RIFF", b"WEBP" + _pack_chunks(chunks))])


def _pack_uint24(*values: int) -> bytes:
    """Return `values` as little-endian 24-bit fields, each clamped to fit."""
    return b"".join(min(value, 2**24 - 1).to_bytes(3, "little") for value in values)


def _strip_frame(frame: _RiffChunk) -> _RiffChunk:
    """Return an ANMF chunk without the unknown chunks inside it."""
    children = _read_chunks(frame.data, FRAME_HEADER_BYTES)
    kept = [child for child in children if child.kind in IMAGE_CHUNKS]
    return _RiffChunk(b"ANMF", frame.data[:FRAME_HEADER_BYTES] + _pack_chunks(kept))


def _compress_pixels(pixels: Array, effort: str) -> list[_RiffChunk]:
    """Return the chunks of the lossless bitstream for (H, W, 1, 3 or 4) pixels."""
    settings = ENCODER_SETTINGS[effort]
    data = save_to_bytes(to_pillow(pixels), "WEBP", lossless=True, exact=True, **settings)
    return list(_read_chunks(data, FILE_HEADER_BYTES))


def _encode_animation(indexed: IndexedFrames, effort: str) -> Iterator[_RiffChunk]:
    """Yield the ANIM chunk, and then an ANMF chunk for the changed region of each frame."""
    background_color = 0
    play_count = min(indexed.plays or 0, MAX_PLAYS)
    yield _RiffChunk(b"ANIM", struct.pack("<IH", background_color, play_count))
    regions = iter_changed_regions(indexed, align=OFFSET_UNIT)
    timed_regions = ((region, region.duration) for region in regions)
    for region, milliseconds in convert_to_ticks(timed_regions, 1):
        height, width = region.image.indices.shape
        header = _pack_uint24(region.left // OFFSET_UNIT, region.top // OFFSET_UNIT)
        header += _pack_uint24(width - 1, height - 1, milliseconds)
        header += bytes([0 if region.is_blended else NO_BLEND_FLAG])
        yield _RiffChunk(
            b"ANMF", header + _pack_chunks(_compress_pixels(region.image.to_pixels(), effort))
        )


def _assemble_file(
    image_chunks: Iterable[_RiffChunk], first_frame: Array, metadata: Metadata, is_blended: bool
) -> bytes:
    """Return a file with `image_chunks` and `metadata`, and a VP8X header if it needs one.

    The (H, W, 1, 3 or 4) shape of `first_frame` gives the size and the alpha flag. `is_blended`
    also sets that flag, for later frames that use alpha to keep pixels of earlier ones.
    """
    chunks = [_RiffChunk(b"ICCP", metadata.icc)] if metadata.icc else []
    chunks += image_chunks
    chunks += [_RiffChunk(b"EXIF", data) for data in metadata.get_extra_data("EXIF")]
    chunks += [_RiffChunk(b"XMP ", data) for data in metadata.get_extra_data("XMP")]
    chunks += [_RiffChunk(data[:4], data[4:]) for data in metadata.get_extra_data("WebP chunks")]
    if len(chunks) == 1:
        return _pack_file(chunks)
    height, width, channel_count = first_frame.shape
    flags = ALPHA_FLAG if channel_count == 4 or is_blended else 0
    header = _RiffChunk(b"VP8X", struct.pack("<I", flags) + _pack_uint24(width - 1, height - 1))
    return _pack_file([header, *chunks])
