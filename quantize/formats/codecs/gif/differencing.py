"""Encode GIF frames from full frames of indices, by lossless frame differencing.

Each frame is cropped to its changed region. An unchanged pixel in that region can be redrawn or
left transparent, and the LZW encoder selects whichever gives the longer string. Trying several
strategies for that choice makes the file smaller, but each one costs a compression of the frame.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ....image.delta import compute_bounding_box
from ....image.indexed import IndexedImage
from ....image.palette import Palette
from ....image.timing import pair_with_next
from ....jit.signature import Array
from ....kernels.formats.lzw import MAX_CODES, compress_lzw
from .blocks import (
    GIF_DISPOSE_BACKGROUND,
    GIF_DISPOSE_NONE,
    compute_min_code_size,
    encode_frame_header,
    encode_sub_blocks,
)

# The two encodings of an unchanged pixel.
REDRAWN, TRANSPARENT = range(2)


class _Strategy(NamedTuple):
    """The default encoding of unchanged pixels, and the one used if it extends an LZW string."""

    preferred: int
    alternative: int


STRATEGIES = (
    _Strategy(REDRAWN, TRANSPARENT),
    _Strategy(TRANSPARENT, REDRAWN),
    _Strategy(TRANSPARENT, TRANSPARENT),
    _Strategy(REDRAWN, REDRAWN),
)
# Frames with at least LARGE_CHANGE_FRACTION of their pixels changed tend to favour one strategy.
# They reuse the previous best, and all strategies are compared once per FRAMES_PER_COMPARISON.
LARGE_CHANGE_FRACTION = 0.2
FRAMES_PER_COMPARISON = 8


def encode_full_frames(
    frames: Iterator[tuple[Array, int]],
    color_count: int,
    transparent_index: int | None,
    table_size: int,
) -> Iterator[bytes]:
    """Yield the blocks of each GIF frame, given its (H, W) indices and its delay in ticks.

    All frames use the global colour table, which pads `color_count` entries to `table_size`.
    """
    canvas = None
    strategy = STRATEGIES[0]
    for frame_index, (frame, next_frame) in enumerate(pair_with_next(frames)):
        indices, delay = frame
        changed = np.ones(indices.shape, bool) if canvas is None else indices != canvas

        # A pixel can turn transparent only if the previous frame covers it and is then cleared.
        turns_transparent = np.zeros(indices.shape, bool)
        if next_frame is not None and transparent_index is not None:
            next_indices, _ = next_frame
            turns_transparent = (next_indices == transparent_index) & (indices != transparent_index)
        region = compute_bounding_box(changed | turns_transparent)
        disposal = GIF_DISPOSE_BACKGROUND if turns_transparent.any() else GIF_DISPOSE_NONE

        skip_index = transparent_index
        if skip_index is None:
            skip_index = _find_unused_index(indices[region], changed[region], table_size)
        candidates = STRATEGIES if _should_compare_strategies(frame_index, changed) else [strategy]
        data, strategy = _compress_region(
            indices[region], changed[region], color_count, skip_index, candidates
        )
        yield encode_frame_header(region, delay, disposal, skip_index) + data

        canvas = indices.copy()
        if disposal == GIF_DISPOSE_BACKGROUND:
            canvas[region] = transparent_index


def _should_compare_strategies(frame_index: int, changed: Array) -> bool:
    """Return whether to try every strategy on this frame, rather than only the previous best."""
    # Frame 1 is the first that can have unchanged pixels.
    if frame_index % FRAMES_PER_COMPARISON == 1:
        return True
    return bool(np.count_nonzero(changed) < LARGE_CHANGE_FRACTION * changed.size)


def _find_unused_index(indices: Array, changed: Array, table_size: int) -> int | None:
    """Return an index that no changed pixel uses, or None if none exists or all pixels changed."""
    if changed.all():
        return None
    placeholder_palette = Palette(range(table_size))
    used = IndexedImage(placeholder_palette, indices[changed]).find_used_entries()
    unused = np.flatnonzero(~used)
    return int(unused[0]) if len(unused) else None


def _compress_region(
    indices: Array,
    changed: Array,
    color_count: int,
    skip_index: int | None,
    strategies: Sequence[_Strategy],
) -> tuple[bytes, _Strategy]:
    """Return the shortest image data that any of `strategies` gives, and that strategy.

    `indices` and the mask `changed` are (h, w). `skip_index` is the frame's transparent index,
    which leaves a pixel unchanged, or None.
    """
    redrawn = indices.ravel()
    if skip_index is None or changed.all():
        return _encode_image_data(redrawn, redrawn, color_count), strategies[0]
    encodings = {
        REDRAWN: redrawn,
        TRANSPARENT: np.where(changed.ravel(), redrawn, np.uint8(skip_index)),
    }
    symbol_count = max(color_count, skip_index + 1)
    results = []
    for strategy in strategies:
        preferred, alternatives = encodings[strategy.preferred], encodings[strategy.alternative]
        results.append((_encode_image_data(preferred, alternatives, symbol_count), strategy))
    return min(results, key=lambda result: len(result[0]))


def _encode_image_data(preferred: Array, alternatives: Array, symbol_count: int) -> bytes:
    """Return the minimum code size and the LZW data for pixels that each have two valid indices."""
    code_size = compute_min_code_size(symbol_count)
    children = np.zeros((MAX_CODES, 1 << code_size), np.int32)
    links, stack = np.empty((2, MAX_CODES, 2), np.int32)
    # The worst case is a 12-bit code for each pixel, plus the clear codes.
    packed = np.empty(len(preferred) * 8 // 5 + 16, np.uint8)
    # The kernel requires indices below `symbol_count`, because they index `children`.
    length = compress_lzw(preferred, alternatives, code_size, children, links, stack, packed)
    return bytes([code_size]) + encode_sub_blocks(packed[:length].tobytes())
