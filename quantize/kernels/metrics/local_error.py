"""Estimate the local error from the XYB error of each cell, at scales of 1, 2 and 4 pixels.

The coefficients are a regression on the error map of butteraugli.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Singles, inline
from ...jit.simd import (
    WIDTH,
    Lanes,
    allocate_on_stack,
    load,
    mask_bits,
    maximum,
    ramp,
    splat,
    square_root,
    store,
    where,
)
from ..image.perceptual import XybAxes, srgb_to_scaled_xyb
from ..image.pixels import OPAQUE, PackedImage, composite_channel, load_words, load_words_clamped
from .texture import (
    CELL_SIZE,
    CELLS_PER_VECTOR,
    average_cells,
    blur_plane,
    sum_eight_pairs,
    sum_four_pairs,
)

# The error planes. Those from 0 to 2 hold each cell's mean errors in Y, X and B.
PIXEL_SQUARES_PLANE = 3  # the mean squared error in Y
BLOCK_SQUARES_PLANE = 4  # two planes: the mean squares, in Y and X, of the errors of 2 × 2 pixels
ERROR_PLANE_COUNT = 6

# The coefficients of the error planes, with the first three squared: in the cell itself, and
# averaged over the 3 × 3 cells around it.
CELL_COEFFICIENTS = (0.075, 0.0, 0.0, 0.114, 0.073, 0.0)
NEIGHBORHOOD_COEFFICIENTS = (0.093, 0.0, 0.045, 0.144, 0.192, 0.43)
# The number of box blurs, which spread the mean errors over about 20 pixels.
BROAD_BLUR_COUNT = 3
# The coefficients of the squares of those broad errors in Y, X and B: for the part that texture
# masks, and for the unmasked part.
BROAD_MASKED_COEFFICIENTS = (1.4, 0.0, 0.17)
BROAD_UNMASKED_COEFFICIENTS = (0.1, 0.36, 0.14)
# In an image with alpha, the minimum coefficient of a cell's squared mean error in Y. It prevents
# banding in a drop shadow beside a window's edge, which masks far less than texture would.
MIN_SHADOW_COEFFICIENT = 0.33
# The planes of `LocalErrorState.blurred` are the three broad errors, and then this one.
NEIGHBORHOOD_PLANE = 3

# The scratch array holds sums down 16 columns, one vector after another. For each of Y, X and
# B come the errors in the cells' upper half and in their lower half, and then Y's squared errors.
SQUARES_START = 6 * WIDTH
SCRATCH_SIZE = 8 * WIDTH


class LocalErrorState(NamedTuple):
    """The constants of one image, and the errors of the result that was measured before."""

    axes: XybAxes  # the scaled XYB space in which errors are measured
    backgrounds: Annotated[Singles, "background_count"]  # the grey levels to composite over
    # The fraction of a squared error that masking leaves visible in each cell.
    visibility: Annotated[Singles, "(height+3)//4 (width+15)//16*4"]
    # Read and written. The error planes over each background.
    planes: Annotated[Singles, "background_count 6 (height+3)//4 (width+15)//16*4"]
    blurred: Annotated[Singles, "4 (height+3)//4 (width+15)//16*4"]  # scratch
    lines: Annotated[Singles, "2 (width+15)//16*4+2"]  # scratch


@inline
def _composite_to_xyb(words: Lanes, background: float, axes: Array) -> Any:
    """Return the scaled Y, X and B of packed colours over the grey level `background`."""
    red = composite_channel(words, 0, background)
    green = composite_channel(words, 1, background)
    blue = composite_channel(words, 2, background)
    return srgb_to_scaled_xyb(red, green, blue, axes)


@inline
def _add_row(sums: Array, original: Any, shown: Any, y: int, remaining_count: int) -> None:
    """Add the errors of 16 pixels in row `y`, given as (Y, X, B), to the column sums."""
    half = y // 2 % 2
    for axis in range(3):
        errors = where(ramp(WIDTH) < remaining_count, original[axis] - shown[axis], 0)
        offset = (2 * axis + half) * WIDTH
        store(sums, offset, load(sums, offset, WIDTH) + errors)
        if axis == 0:
            store(sums, SQUARES_START, load(sums, SQUARES_START, WIDTH) + errors * errors)


@inline
def _store_cells(sums: Array, out: Array, cell_y: int, cell_x: int) -> None:
    """Reduce the column sums to the measures of four cells, and store those in `out`."""
    mean_squares = average_cells(load(sums, SQUARES_START, WIDTH))
    store(out, (PIXEL_SQUARES_PLANE, cell_y, cell_x), mean_squares)
    for axis in range(3):
        # These are the sums of blocks of 2 × 2 pixels.
        upper = sum_eight_pairs(load(sums, 2 * axis * WIDTH, WIDTH))
        lower = sum_eight_pairs(load(sums, (2 * axis + 1) * WIDTH, WIDTH))
        store(out, (axis, cell_y, cell_x), sum_four_pairs(upper + lower) * (1 / 16))
        if axis < 2:
            # A cell has 4 blocks, and a block's squared sum is 16 times its squared mean.
            block_squares = sum_four_pairs(upper * upper + lower * lower) * (1 / 64)
            store(out, (BLOCK_SQUARES_PLANE + axis, cell_y, cell_x), block_squares)


@kernel
def map_local_errors(
    image: PackedImage,
    shown: PackedImage,
    previous: PackedImage,
    state: LocalErrorState,
    out: Annotated[Singles, "(height+3)//4 (width+15)//16*4"],
) -> None:
    """Compute each cell's local error, which is the largest over any background.

    Args:
        image: Read. The original.
        shown: Read. Its quantized form, of the same size.
        previous: Read. The result that `state.planes` describes. Only cells that differ from it
            are measured again. At first it is `image`, and the planes are zeros.
        state: Its planes are updated to describe `shown`.
        out: (cell rows, cell columns), zeros on entry, written. On butteraugli's scale.
    """
    sums = allocate_on_stack(SCRATCH_SIZE, np.float32)
    for cell_y in range(len(out)):
        top, bottom = cell_y * CELL_SIZE, min(cell_y * CELL_SIZE + CELL_SIZE, image.height)
        for x in range(0, image.width, WIDTH):
            changed = 0
            for y in range(top, bottom):
                changed |= mask_bits(load_words(shown, y, x) != load_words(previous, y, x))
            if not changed:
                continue
            has_alpha = True
            for index in range(len(state.backgrounds)):
                # Where all pixels are opaque, the sums are the same over every background.
                if has_alpha:
                    background = state.backgrounds[index]
                    has_alpha = _sum_errors(image, shown, state.axes, background, top, x, sums)
                _store_cells(sums, state.planes[index], cell_y, x // CELL_SIZE)
    for index in range(len(state.backgrounds)):
        _blur_errors(state.planes[index], state)
        _raise_local_errors(state.planes[index], state, out)


@inline
def _sum_errors(
    image: PackedImage,
    shown: PackedImage,
    axes: Array,
    background: Any,
    top: int,
    x: int,
    sums: Array,
) -> bool:
    """Write the column sums of four cells. Return whether any of their errors depends on alpha."""
    store(sums, 0, splat(np.float32(0), SCRATCH_SIZE))
    has_alpha = False
    for y in range(top, min(top + CELL_SIZE, image.height)):
        original_words = load_words_clamped(image, y, x)
        shown_words = load_words_clamped(shown, y, x)
        is_different = original_words != shown_words
        if not mask_bits(is_different):
            continue
        if mask_bits(is_different & (original_words & shown_words & OPAQUE != OPAQUE)):
            has_alpha = True
        original_xyb = _composite_to_xyb(original_words, background, axes)
        shown_xyb = _composite_to_xyb(shown_words, background, axes)
        _add_row(sums, original_xyb, shown_xyb, y, image.width - x)
    return has_alpha


@inline
def _combine_planes(coefficients: Any, planes: Array, y: int, x: int) -> Lanes:
    """Return the sum of `coefficients` × the planes of four cells. The first three are squared."""
    total = splat(np.float32(0), CELLS_PER_VECTOR)
    for plane in range(len(coefficients)):
        values = load(planes, (plane, y, x), CELLS_PER_VECTOR)
        total += (values * values if plane < PIXEL_SQUARES_PLANE else values) * coefficients[plane]
    return total


@inline
def _blur_errors(planes: Array, state: LocalErrorState) -> None:
    """Fill `state.blurred` from the error planes over one background."""
    blurred = state.blurred
    for y in range(planes.shape[1]):
        for x in range(0, planes.shape[2], CELLS_PER_VECTOR):
            for axis in range(3):
                store(blurred, (axis, y, x), load(planes, (axis, y, x), CELLS_PER_VECTOR))
            combined = _combine_planes(NEIGHBORHOOD_COEFFICIENTS, planes, y, x)
            store(blurred, (NEIGHBORHOOD_PLANE, y, x), combined)
    for plane in range(len(blurred)):
        for _ in range(1 if plane == NEIGHBORHOOD_PLANE else BROAD_BLUR_COUNT):
            blur_plane(blurred[plane], state.lines[0], state.lines[1])


@inline
def _raise_local_errors(planes: Array, state: LocalErrorState, out: Array) -> None:
    """Raise `out` to the local errors over one background."""
    blurred = state.blurred
    min_coefficient = MIN_SHADOW_COEFFICIENT if len(state.backgrounds) > 1 else 0.0
    for y in range(len(out)):
        for x in range(0, out.shape[1], CELLS_PER_VECTOR):
            masked = _combine_planes(CELL_COEFFICIENTS, planes, y, x)
            masked += load(blurred, (NEIGHBORHOOD_PLANE, y, x), CELLS_PER_VECTOR)
            masked += _combine_planes(BROAD_MASKED_COEFFICIENTS, blurred, y, x)
            squared = masked * load(state.visibility, (y, x), CELLS_PER_VECTOR)
            squared += _combine_planes(BROAD_UNMASKED_COEFFICIENTS, blurred, y, x)
            luma = load(planes, (0, y, x), CELLS_PER_VECTOR)
            errors = square_root(maximum(squared, luma * luma * min_coefficient))
            store(out, (y, x), maximum(load(out, (y, x), CELLS_PER_VECTOR), errors))
