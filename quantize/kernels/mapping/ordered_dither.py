"""Dither with a threshold pattern, which picks one entry from a mix that averages to the colour.

Each pixel is decided alone, so the work is easily vectorised and shared among threads. Unlike error
diffusion, it cannot compensate for the error of a mix.
"""

from typing import Annotated

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Bytes, Ints, inline, requires
from ...jit.simd import WIDTH, Lanes, convert, gather, mask_bits, square_root, store, where
from ..image.pixels import OPAQUE, Raster
from .mixing import (
    MIX_SLOT_COUNT,
    Pattern,
    Spacing,
    broadcast_channels,
    compute_step_size,
    find_nearest_indices,
    get_vector_start,
    read_pattern,
    read_pixels,
    select_node,
    split_channels,
    unpack_light,
)
from .nearest import ExactColors, PaletteIndex

# A table of mixes has two rows, and a column for each node. The first row holds four palette
# indices, one in each byte. The second holds three bounds from 0 to 256, which are the thresholds
# at which each entry gives way to the next. Both start at the low bits.
MIX_INDICES, MIX_BOUNDS = range(2)
BOUND_BITS = 10
BOUND_MASK = 2**BOUND_BITS - 1


@inline
def _pick_from_table(mixes: Array, nodes: Lanes, thresholds: Lanes) -> Lanes:
    """Return words whose low byte is the index that each threshold picks from its node's mix."""
    indices = gather(mixes[MIX_INDICES], nodes, np.int32)
    bounds = gather(mixes[MIX_BOUNDS], nodes, np.int32)
    for slot in range(MIX_SLOT_COUNT - 1):
        bound = (bounds >> (BOUND_BITS * slot)) & BOUND_MASK
        indices = where(thresholds >= bound, indices >> 8, indices)
    return indices


@inline
def _pick_from_pair(
    pixels: Lanes,
    thresholds: Lanes,
    palette_index: PaletteIndex,
    colors: Array,
    spacing: Array,
    alpha: int,
) -> Lanes:
    """Return the index that each threshold picks from a mix of two entries, in sRGB levels.

    One is the entry nearest to the pixel. The other is sought from there through the pixel, about
    as far away as the first entry's nearest neighbour.
    """
    target = unpack_light(pixels, alpha, False)
    first = find_nearest_indices(target, pixels, palette_index, alpha)
    first_color = unpack_light(gather(colors, first, np.int32), alpha, False)

    residual = target - first_color
    red, green, blue, t = split_channels(residual * residual)
    # The small constant avoids a division by zero where the pixel equals the entry.
    gain = gather(spacing, first, np.float32) / square_root(red + green + blue + t + 0.01)
    query = first_color + residual * broadcast_channels(gain + 0.5)
    second = find_nearest_indices(query, pixels, palette_index, alpha)
    second_color = unpack_light(gather(colors, second, np.int32), alpha, False)

    weight = compute_step_size(target, first_color, second_color)
    # The lower index always takes the low thresholds, so that neighbouring patterns line up.
    oriented = where(first < second, 255 - thresholds, thresholds)
    return where(convert(oriented, np.float32) + 0.5 < weight * 256, second, first)


@kernel
@requires("size // channels >= 16", "first >= 0", "stop * width <= size // channels")
def apply_pattern(
    raster: Raster,
    palette_index: PaletteIndex,
    exact: ExactColors,
    pattern: Pattern,
    mixes: Annotated[Ints, "2 _"],
    colors: Ints,
    spacing: Spacing,
    first: int,
    stop: int,
    out: Annotated[Bytes, "size//channels"],
) -> None:
    """Choose the indices of some rows by ordered dithering.

    For an opaque pixel, the pattern picks a table node near its colour, and then one entry of that
    node's mix. A translucent pixel is mixed from two entries instead.

    Args:
        raster: Read. The image.
        palette_index: The palette to search. Its grid is updated.
        exact: Read. The colours that are not dithered.
        pattern: (64, 80), read. Its high thresholds pick the node, and its low ones the entry.
        mixes: (2, 33³), read. The table of mixes; or (2, 0), to mix all pixels from two entries.
        colors: (entries,), read. The packed palette.
        spacing: (256,), read. Each entry's distance to the nearest other, in levels.
        first: The first row.
        stop: The row after the last.
        out: (pixels,), written for these rows. Each pixel's palette index.
    """
    width = raster.width
    alpha = raster.alpha
    has_table = mixes.shape[1] > 0
    for y in range(first, stop):
        for x in range(0, width, WIDTH):
            start = get_vector_start(y, x, width, len(out))
            pixels, is_exact, exact_labels = read_pixels(raster, exact, start)
            both_thresholds = read_pattern(pattern, y, start - y * width)
            thresholds = both_thresholds & 255
            indices = exact_labels
            if has_table:
                nodes = select_node(pixels, both_thresholds >> 8)
                indices = _pick_from_table(mixes, nodes, thresholds)
            has_translucent = alpha and mask_bits(((pixels & OPAQUE) != OPAQUE) & (pixels != 0))
            if not has_table or has_translucent:
                paired = _pick_from_pair(pixels, thresholds, palette_index, colors, spacing, alpha)
                is_opaque = (pixels & OPAQUE) == OPAQUE
                indices = where(is_opaque, indices, paired) if has_table else paired
            store(out, start, convert(where(is_exact, exact_labels, indices), np.uint8))
