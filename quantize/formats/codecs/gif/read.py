"""Decode GIF as browsers display it.

Pillow decompresses each frame's LZW data. The blocks are parsed and the frames are composed here,
because Pillow composes some animations wrongly.
"""

import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from ....image.indexed import IndexedImage
from ....image.metadata import Metadata, MetadataItem
from ....image.palette import Palette
from ....image.source import Animation, StillImage
from ....image.timing import get_displayed_duration
from ....jit.signature import Array
from ...header import DecodeRequest, Header, check_size, make_damaged_error
from ..compose import DISPOSE_BACKGROUND, DISPOSE_NONE, DISPOSE_PREVIOUS, SubFrame, compose_frames
from .blocks import (
    ANIMEXTS_LOOP,
    ASPECT_BIAS,
    ASPECT_DENOMINATOR,
    COLOR_TABLE_FLAG,
    COMMENT,
    CONTROL_FIELDS,
    DISPOSAL_SHIFT,
    EXTENSION,
    GIF_DISPOSE_BACKGROUND,
    GIF_DISPOSE_PREVIOUS,
    GRAPHIC_CONTROL,
    HEADER_BYTES,
    HEADER_FLAGS_OFFSET,
    ICC_PROFILE,
    IMAGE,
    NETSCAPE_LOOP,
    PLAIN_TEXT,
    TICK_MILLISECONDS,
    TRAILER,
    TRANSPARENCY_FLAG,
)

# The size of an image descriptor, whose first byte is IMAGE and whose last holds its flags.
DESCRIPTOR_BYTES = 10
DESCRIPTOR_FLAGS_OFFSET = 9
INTERLACE_FLAG = 0x40
# The fields of a graphic control extension, and the repeat count of a loop extension.
CONTROL_DATA = slice(3, 7)
LOOP_COUNT_DATA = slice(16, 18)

LOOP_EXTENSIONS = (NETSCAPE_LOOP, ANIMEXTS_LOOP)
# The blocks that are needed to show the image.
DISPLAY_BLOCKS = (IMAGE, GRAPHIC_CONTROL, *LOOP_EXTENSIONS, ICC_PROFILE)
# The disposal methods of `compose_frames`, by GIF's number. Any other number means DISPOSE_NONE.
DISPOSAL_METHODS = {
    GIF_DISPOSE_BACKGROUND: DISPOSE_BACKGROUND,
    GIF_DISPOSE_PREVIOUS: DISPOSE_PREVIOUS,
    4: DISPOSE_PREVIOUS,  # GIF leaves this number undefined.
}
# The defaults for an image without a graphic control extension, and without a colour table.
DEFAULT_CONTROL = bytes(CONTROL_FIELDS.size)
DEFAULT_COLOR_TABLE = np.arange(256, dtype=np.uint8).repeat(3).tobytes()


def read_header(file: BinaryIO, max_pixels: int) -> Header:
    """Return the header of a GIF file. All its blocks are parsed, but none is decompressed yet."""
    header, *blocks = _split_blocks(file.read())
    subframes, metadata, plays = _parse_blocks(blocks, max_pixels)
    if not subframes:
        raise make_damaged_error("GIF", "it has no image block")
    if aspect_byte := header[HEADER_BYTES - 1]:
        metadata = replace(metadata, pixel_aspect=(aspect_byte + ASPECT_BIAS) / ASPECT_DENOMINATOR)
    global_table = header[HEADER_BYTES:]
    is_animated = len(subframes) > 1

    # The canvas grows to hold the first sub-frame. Later ones are clipped.
    first = subframes[0]
    screen_width, screen_height = struct.unpack_from("<2H", header, 6)
    width = max(screen_width, first.left + first.width)
    height = max(screen_height, first.top + first.height)
    check_size(width, height, len(subframes), max_pixels)

    def decode_pixels(subframe: SubFrame) -> Array:
        return _decode_subframe(subframe, global_table).to_pixels()

    def iter_frames() -> Iterator[tuple[StillImage, float]]:
        for pixels, duration in compose_frames(subframes, width, height, decode_pixels):
            yield StillImage(pixels, metadata, has_source_palette=True), duration

    def decode_image(request: DecodeRequest) -> StillImage | Animation:
        if is_animated:
            durations = [subframe.duration for subframe in subframes]
            return Animation(iter_frames, len(subframes), plays, stated_durations=durations)
        if (first.width, first.height) != (width, height):
            image, _ = next(iter_frames())
            return image
        stored = _decode_subframe(first, global_table)
        return StillImage(stored.to_pixels(), metadata, has_source_palette=True, stored=stored)

    return Header("gif", width, height, is_animated, decode_image)


def strip_metadata(data: bytes) -> bytes:
    """Return the file with only its frames, their timing and its profile."""
    header, *blocks = _split_blocks(data)
    kept = [block for block in blocks if block.startswith(DISPLAY_BLOCKS)]
    return b"".join([header, *kept, TRAILER])


def _compute_table_size(flags: int) -> int:
    """Return the size in bytes of the colour table that follows a descriptor with `flags`."""
    if not flags & COLOR_TABLE_FLAG:
        return 0
    depth = (flags & 0b111) + 1
    return 3 * (1 << depth)


def _split_blocks(data: bytes) -> Iterator[bytes]:
    """Yield the header with its colour table, and then each extension and each image.

    If anything but zeros follows the trailer, that is yielded last, with the trailer before it.
    """
    try:
        position = HEADER_BYTES + _compute_table_size(data[HEADER_FLAGS_OFFSET])
        yield data[:position]
        while position < len(data) and not data.startswith(TRAILER, position):
            if data.startswith((EXTENSION, IMAGE), position):
                end = _find_block_end(data, position)
                yield data[position:end]
                position = end
            else:
                position += 1  # Some encoders leave a stray byte.
    except IndexError:
        raise make_damaged_error("GIF", f"it is truncated at {len(data)} bytes") from None
    if data[position + 1 :].strip(b"\0"):
        yield data[position:]


def _find_block_end(data: bytes, start: int) -> int:
    """Return the offset after an extension or an image. Raise `IndexError` if it is truncated."""
    if data.startswith(EXTENSION, start):
        position = start + 2  # The sub-blocks follow the extension's label.
    else:
        table_bytes = _compute_table_size(data[start + DESCRIPTOR_FLAGS_OFFSET])
        position = start + DESCRIPTOR_BYTES + table_bytes + 1  # They follow the minimum code size.
    while data[position]:
        position += data[position] + 1
    return position + 1


def _join_sub_blocks(block: bytes, position: int) -> bytes:
    """Return the data of the sub-blocks that start at `position`."""
    parts = []
    while block[position]:
        start = position + 1
        position = start + block[position]
        parts.append(block[start:position])
    return b"".join(parts)


def _parse_blocks(blocks: list[bytes], max_pixels: int) -> tuple[list[SubFrame], Metadata, int]:
    """Return the sub-frames, the metadata and the play count, and check each image's size."""
    subframes = []
    extras = []
    icc = None
    plays = 1
    control = DEFAULT_CONTROL
    for block in blocks:
        if block.startswith(IMAGE):
            subframe = _parse_image(block, control)
            check_size(subframe.width, subframe.height, 1, max_pixels)
            subframes.append(subframe)
            control = DEFAULT_CONTROL  # A graphic control extension applies to one image only.
        elif block.startswith(GRAPHIC_CONTROL):
            control = block[CONTROL_DATA].ljust(CONTROL_FIELDS.size, b"\0")
        elif block.startswith(LOOP_EXTENSIONS):
            # GIF counts the repeats after the first play, and 0 means an infinite loop.
            repeat_count = int.from_bytes(block[LOOP_COUNT_DATA], "little")
            plays = repeat_count + 1 if repeat_count else 0
        elif block.startswith(ICC_PROFILE):
            icc = _join_sub_blocks(block, len(ICC_PROFILE))
        else:
            extras.append(_to_extra(block))
    return subframes, Metadata(icc, extras=tuple(extras)), plays


def _parse_image(block: bytes, control: bytes) -> SubFrame:
    """Return an image block as a sub-frame, given the fields of its graphic control extension."""
    left, top, width, height = struct.unpack_from("<4H", block, len(IMAGE))
    flags, delay, transparent_index = CONTROL_FIELDS.unpack(control)
    gif_disposal = (flags >> DISPOSAL_SHIFT) & 0b111
    return SubFrame(
        left,
        top,
        width,
        height,
        duration=get_displayed_duration(float(delay * TICK_MILLISECONDS)),
        disposal=DISPOSAL_METHODS.get(gif_disposal, DISPOSE_NONE),
        is_blended=True,
        data=bytearray(block),
        transparent_index=transparent_index if flags & TRANSPARENCY_FLAG else None,
    )


def _to_extra(block: bytes) -> MetadataItem:
    """Return a block that is not needed to show the image as an `MetadataItem`."""
    if block.startswith(COMMENT):
        return MetadataItem("comment", _join_sub_blocks(block, len(COMMENT)))
    if block.startswith(PLAIN_TEXT):
        return MetadataItem("plain text")
    if block.startswith(TRAILER):
        return MetadataItem("data after its end")
    return MetadataItem("GIF extensions", block)


def _decode_subframe(subframe: SubFrame, global_table: bytes) -> IndexedImage:
    """Return the palette and the indices of a sub-frame. An index without an entry is black."""
    block = bytes(subframe.data)
    flags = block[DESCRIPTOR_FLAGS_OFFSET]
    table_end = DESCRIPTOR_BYTES + _compute_table_size(flags)
    local_table = block[DESCRIPTOR_BYTES:table_end]
    indices = _decompress_indices(block[table_end:], subframe.width, subframe.height, flags)

    table = local_table or global_table or DEFAULT_COLOR_TABLE
    rgb = np.frombuffer(table, np.uint8).reshape(-1, 3)
    colors = np.zeros((max(len(rgb), int(indices.max()) + 1), 4), np.uint8)
    colors[: len(rgb), :3] = rgb
    colors[:, 3] = 255
    if subframe.transparent_index is not None and subframe.transparent_index < len(colors):
        colors[subframe.transparent_index, 3] = 0
    return IndexedImage(Palette.from_colors(colors), indices)


def _decompress_indices(image_data: bytes, width: int, height: int, descriptor_flags: int) -> Array:
    """Return the (height, width) indices that an image's LZW data holds.

    The data is wrapped in a GIF without a colour table, for which Pillow returns the indices.
    """
    from ..pillow import decode_to_array

    header = b"GIF89a" + struct.pack("<2H3x", width, height)
    descriptor = IMAGE + struct.pack("<4x2HB", width, height, descriptor_flags & INTERLACE_FLAG)
    return decode_to_array(b"".join([header, descriptor, image_data, TRAILER]), "GIF")
