"""Encode GIF frames from delta frames, whose LZW codes inter-frame encoding has chosen.

The codes are numbered for 256 symbols. Symbol `KEEP` leaves a pixel unchanged, so it becomes the
transparent index. This module selects each frame's colour table, and renumbers and packs the codes.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ....image.indexed import DeltaFrame, Region
from ....image.palette import TRANSPARENT_COLOR, Palette
from ....jit.signature import Array
from ....kernels.formats.lzw import CLEAR_CODE, KEEP, pack_codes
from ..regions import convert_to_ticks
from .blocks import (
    COLOR_TABLE_FLAG,
    GIF_DISPOSE_BACKGROUND,
    GIF_DISPOSE_NONE,
    HEADER_BYTES,
    HEADER_FLAGS_OFFSET,
    MAX_DELAY_TICKS,
    TICK_MILLISECONDS,
    compute_min_code_size,
    encode_frame_header,
    encode_sub_blocks,
)

# A GIF frame cannot be empty, so one that draws nothing leaves this pixel unchanged.
FIRST_PIXEL = np.s_[0:1, 0:1]


def build_symbol_palette(palette: Palette) -> Palette:
    """Return the colour of each symbol of a delta frame: one for `KEEP`, and then its palette.

    The colour for `KEEP` is never shown. It repeats the first entry, so that it adds no colour.
    """
    placeholder = palette[0] if palette else TRANSPARENT_COLOR
    return Palette((placeholder, *palette))


def has_delta_frames(data: bytes) -> bool:
    """Return whether the GIF file `data` was written by this package from delta frames.

    The marker is a global colour table in which entry 1 duplicates entry 0 and entry 2 does not.
    """
    table = data[HEADER_BYTES : HEADER_BYTES + 9]
    first, second, third = table[:3], table[3:6], table[6:]
    return bool(data[HEADER_FLAGS_OFFSET] & COLOR_TABLE_FLAG) and first == second != third


def encode_delta_frames(
    deltas: Sequence[DeltaFrame], global_palette: Palette, has_transparency: bool
) -> Iterator[bytes]:
    """Yield the blocks of each GIF frame. `has_transparency` applies to the whole animation."""
    frames = _merge_empty_frames(deltas)
    # A delta frame clears the canvas before it is drawn, but a GIF frame does so afterwards.
    disposals = [
        GIF_DISPOSE_BACKGROUND if next_frame.should_clear_canvas else GIF_DISPOSE_NONE
        for next_frame in frames[1:]
    ]
    disposals.append(GIF_DISPOSE_NONE)
    timed_frames = convert_to_ticks(
        ((frame, frame.duration) for frame in frames), TICK_MILLISECONDS
    )
    for (frame, delay), disposal in zip(timed_frames, disposals, strict=True):
        yield _encode_frame(frame, global_palette, delay, disposal, has_transparency)


def _merge_empty_frames(deltas: Sequence[DeltaFrame]) -> list[DeltaFrame]:
    """Return `deltas` with each empty frame's duration added to the previous frame.

    An empty frame is kept if the sum would exceed MAX_DELAY_TICKS.
    """
    merged = [deltas[0]]
    for delta in deltas[1:]:
        is_empty = len(delta.codes) == 0 and not delta.should_clear_canvas
        duration = merged[-1].duration + delta.duration
        if is_empty and duration <= MAX_DELAY_TICKS * TICK_MILLISECONDS:
            merged[-1] = merged[-1]._replace(duration=duration)
        elif is_empty:
            # Disposal clears only a frame's own rectangle, so reuse the previous frame's region.
            region = merged[-1].region
            merged.append(delta._replace(region=region, codes=_build_keep_codes(region)))
        else:
            merged.append(delta)
    return merged


def _build_keep_codes(region: Region) -> Array:
    """Return codes that leave every pixel of `region` unchanged."""
    rows, columns = region
    pixel_count = (rows.stop - rows.start) * (columns.stop - columns.start)
    return np.array([CLEAR_CODE] + [KEEP] * pixel_count, np.uint16)


def _encode_frame(
    delta: DeltaFrame, global_palette: Palette, delay: int, disposal: int, has_transparency: bool
) -> bytes:
    """Return the blocks of one frame, whose `delay` is in ticks.

    A local colour table of only the entries in use may shorten the codes. The global table is used
    instead if it matches the frame's palette and gives fewer bytes.
    """
    if len(delta.codes) == 0:
        delta = delta._replace(region=FIRST_PIXEL, codes=_build_keep_codes(FIRST_PIXEL))
    codes = delta.codes.astype(np.int32)
    palette = build_symbol_palette(delta.palette)
    is_used = np.bincount(codes[codes < CLEAR_CODE], minlength=len(palette)) > 0
    if has_transparency:
        # Pillow and FFmpeg clear a frame to transparency only if it names a transparent index,
        # and Pillow drops all alpha unless the first frame does.
        is_used[KEEP] = True
    transparent_index = KEEP if is_used[KEEP] else None

    local_palette = palette.select_entries(is_used)
    local_blocks = encode_frame_header(
        delta.region, delay, disposal, transparent_index, local_palette
    )
    local_blocks += _encode_image_data(codes, np.cumsum(is_used) - 1, len(local_palette))
    if palette != global_palette:
        return local_blocks
    global_blocks = encode_frame_header(delta.region, delay, disposal, transparent_index)
    global_blocks += _encode_image_data(codes, np.arange(len(palette)), len(palette))
    return min(local_blocks, global_blocks, key=len)


def _encode_image_data(codes: Array, symbol_indices: Array, color_count: int) -> bytes:
    """Return the minimum code size and the packed codes, for a table of `color_count` entries.

    `symbol_indices` gives the index in that table of each symbol.
    """
    code_size = compute_min_code_size(color_count)
    packed = np.empty(2 * len(codes) + 8, np.uint8)
    # The kernel requires an index of at most `code_size` bits for every symbol in the codes.
    length = pack_codes(codes, symbol_indices.astype(np.int32), code_size, packed)
    return bytes([code_size]) + encode_sub_blocks(packed[:length].tobytes())
