"""Write GIF: delta frames through `precoded`, and full frames through `differencing`."""

import struct
from collections.abc import Iterator

import numpy as np

from ....image.indexed import IndexedFrames
from ....image.palette import Palette
from ....jit.signature import Array
from ....options.choices import MAX_COLORS
from ...catalog import EncoderSettings
from ..regions import convert_to_ticks
from .blocks import (
    ASPECT_BIAS,
    ASPECT_DENOMINATOR,
    COMMENT,
    NETSCAPE_LOOP,
    TICK_MILLISECONDS,
    TRAILER,
    compute_table_depth,
    encode_color_table,
    encode_sub_blocks,
    encode_table_flags,
)
from .differencing import encode_full_frames
from .precoded import build_symbol_palette, encode_delta_frames

# Screen descriptor flags for a colour resolution of 8 bits per channel.
FULL_COLOR_RESOLUTION = 0x70
MAX_REPEAT_COUNT = 2**16 - 1


def encode_indexed(indexed: IndexedFrames, settings: EncoderSettings) -> bytes:
    """Return a still or an animation as a GIF file."""
    if indexed.deltas:
        return _encode_from_deltas(indexed)
    return _encode_from_full_frames(indexed)


def _encode_from_deltas(indexed: IndexedFrames) -> bytes:
    global_palette = build_symbol_palette(indexed.deltas[0].palette)
    # The composited frames share one palette, so testing the first is enough.
    has_transparency = not indexed.first_frame.palette.is_opaque
    frames = encode_delta_frames(indexed.deltas, global_palette, has_transparency)
    return _assemble_file(indexed, global_palette, frames, background_index=0)


def _encode_from_full_frames(indexed: IndexedFrames) -> bytes:
    palette = indexed.first_frame.palette
    transparent_entries = np.flatnonzero(palette.colors[:, 3] == 0)
    transparent_index = int(transparent_entries[0]) if len(transparent_entries) else None

    global_palette = palette
    is_opaque_animation = indexed.plays is not None and transparent_index is None
    if is_opaque_animation and len(palette) < MAX_COLORS:
        # With one more entry, every frame has an index left for its unchanged pixels.
        global_palette = palette.pad_entries(len(palette) + 1)

    timed_indices = (
        (_merge_transparent_entries(frame.indices, transparent_entries), delay)
        for frame, delay in convert_to_ticks(indexed.iter_frames(), TICK_MILLISECONDS)
    )
    table_size = 1 << compute_table_depth(global_palette)
    frames = encode_full_frames(timed_indices, len(palette), transparent_index, table_size)
    return _assemble_file(indexed, global_palette, frames, background_index=transparent_index or 0)


def _merge_transparent_entries(indices: Array, transparent_entries: Array) -> Array:
    """Map all `transparent_entries` to the first, because GIF has one transparent index."""
    if len(transparent_entries) <= 1:
        return indices
    is_transparent = np.isin(indices, transparent_entries)
    return np.where(is_transparent, np.uint8(transparent_entries[0]), indices)


def _assemble_file(
    indexed: IndexedFrames, global_palette: Palette, frames: Iterator[bytes], background_index: int
) -> bytes:
    """Return the encoded frames as a file, with its header, loop count and metadata."""
    height, width = indexed.first_frame.indices.shape
    flags = FULL_COLOR_RESOLUTION | encode_table_flags(global_palette)
    aspect_byte = _encode_pixel_aspect(indexed.metadata.pixel_aspect)
    screen_descriptor = struct.pack("<2H3B", width, height, flags, background_index, aspect_byte)
    parts = [b"GIF89a", screen_descriptor, encode_color_table(global_palette)]
    if indexed.plays is not None and indexed.plays != 1:
        parts.append(_encode_loop_extension(indexed.plays))
    parts += [
        COMMENT + encode_sub_blocks(text) for text in indexed.metadata.get_extra_data("comment")
    ]
    parts += indexed.metadata.get_extra_data("GIF extensions")
    return b"".join([*parts, *frames, TRAILER])


def _encode_pixel_aspect(pixel_aspect: float | None) -> int:
    """Return the header byte for `pixel_aspect` (width / height). 0 means unspecified."""
    if pixel_aspect is None:
        return 0
    aspect_byte = round(pixel_aspect * ASPECT_DENOMINATOR) - ASPECT_BIAS
    return min(max(aspect_byte, 1), 255)


def _encode_loop_extension(plays: int) -> bytes:
    """Return the NETSCAPE extension for the play count `plays`, where 0 is an infinite loop."""
    # GIF counts the repeats after the first play, and 0 means an infinite loop.
    repeat_count = min(max(plays - 1, 0), MAX_REPEAT_COUNT)
    return NETSCAPE_LOOP + encode_sub_blocks(b"\x01" + repeat_count.to_bytes(2, "little"))
