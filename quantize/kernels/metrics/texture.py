"""Measure, blur and compare images in cells of 4 × 4 pixels, to find where texture masks errors.

A plane of cells has ⌈height / 4⌉ rows and 4 × ⌈width / 16⌉ columns, so that each vector of 16
pixels has its four cells. The docstrings call that shape (cell rows, cell columns).
"""

from typing import Annotated

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Singles, inline, requires
from ...jit.simd import (
    WIDTH,
    Lanes,
    convert,
    load,
    mask_bits,
    maximum,
    ramp,
    shuffle,
    splat,
    store,
    where,
)
from ..image.pixels import (
    PackedImage,
    composite_over_grey,
    extract_channel,
    load_words,
    load_words_clamped,
)

# The side of a cell, in pixels.
CELL_SIZE = 4
# The weights of red, green and blue in luma.
LUMA_WEIGHTS = 0.3, 0.6, 0.1
CELLS_PER_VECTOR = WIDTH // CELL_SIZE
# The mean of the positions 0 to 3 along a cell's side, and the inverse of their variance.
MEAN_POSITION = 1.5
INVERSE_POSITION_VARIANCE = 0.8


@inline
def load_cell_values(weights: Array, y: int, x: int) -> Lanes:
    """Return the value of each pixel's cell, for 16 pixels from (y, x) on. 16 divides x."""
    cells = load(weights, (y // CELL_SIZE, x // CELL_SIZE), CELLS_PER_VECTOR)
    return shuffle(cells, CELLS_PER_VECTOR, 1, (0, 0, 0, 0))


@inline
def sum_eight_pairs(values: Lanes) -> Lanes:
    """Return the sums of neighbouring pairs among 16 lanes."""
    return shuffle(values, 8, 2, (0,)) + shuffle(values, 8, 2, (1,))


@inline
def sum_four_pairs(values: Lanes) -> Lanes:
    """Return the sums of neighbouring pairs among eight lanes."""
    return shuffle(values, 4, 2, (0,)) + shuffle(values, 4, 2, (1,))


@inline
def average_cells(column_sums: Lanes) -> Lanes:
    """Return the means of four cells, given the sums down their 16 columns."""
    return sum_four_pairs(sum_eight_pairs(column_sums)) * (1 / CELL_SIZE**2)


@inline
def reduce_cell_maxima(column_maxima: Lanes) -> Lanes:
    """Return the maxima of four cells, given those down their 16 columns."""
    pairs = maximum(shuffle(column_maxima, 8, 2, (0,)), shuffle(column_maxima, 8, 2, (1,)))
    return maximum(shuffle(pairs, 4, 2, (0,)), shuffle(pairs, 4, 2, (1,)))


@inline
def compute_luma(words: Lanes) -> Lanes:
    """Return the approximate luma of packed colours over mid-grey, in levels."""
    red, green, blue = LUMA_WEIGHTS
    return (
        composite_over_grey(words, 0) * red
        + composite_over_grey(words, 1) * green
        + composite_over_grey(words, 2) * blue
    )


@kernel
def measure_cells(
    image: PackedImage,
    means: Annotated[Singles, "(height+3)//4 (width+15)//16*4"],
    variances: Annotated[Singles, "(height+3)//4 (width+15)//16*4"],
) -> None:
    """Measure each cell's mean luma, and its variance about the least-squares plane.

    The plane is subtracted because a smooth gradient masks no error.

    Args:
        image: Read. Its last row and column are repeated to fill the cells.
        means: (cell rows, cell columns), written. In levels.
        variances: (cell rows, cell columns), written. In squared levels.
    """
    _, width, height = image
    for cell_y in range(len(means)):
        for x in range(0, width, WIDTH):
            sums = splat(np.float32(0), WIDTH)
            squares = splat(np.float32(0), WIDTH)
            y_moments = splat(np.float32(0), WIDTH)
            for y in range(cell_y * CELL_SIZE, cell_y * CELL_SIZE + CELL_SIZE):
                luma = compute_luma(load_words_clamped(image, min(y, height - 1), x))
                sums += luma
                squares += luma * luma
                y_moments += luma * ((y & 3) - MEAN_POSITION)
            mean = average_cells(sums)
            y_covariance = average_cells(y_moments)
            x_offsets = convert(ramp(WIDTH) & 3, np.float32) - MEAN_POSITION
            x_covariance = average_cells(sums * x_offsets)
            gradient = x_covariance * x_covariance + y_covariance * y_covariance
            explained = mean * mean + gradient * INVERSE_POSITION_VARIANCE
            store(means, (cell_y, x // CELL_SIZE), mean)
            store(
                variances, (cell_y, x // CELL_SIZE), maximum(average_cells(squares) - explained, 0)
            )


@inline
def blur_plane(plane: Array, above: Array, sums: Array) -> None:
    """Blur one plane in place. `above` keeps the row above as it was before it was blurred."""
    height, width = plane.shape
    for y in range(height):
        row = plane[y]
        below = plane[min(y + 1, height - 1)]
        for x in range(0, width, 4):
            middle = load(row, x, 4)
            upper = load(above, x, 4) if y else middle
            store(sums, x + 1, upper + middle + load(below, x, 4))
            store(above, x, middle)
        sums[0] = sums[1]
        sums[width + 1] = sums[width]
        for x in range(0, width, 4):
            box = load(sums, x, 4) + load(sums, x + 1, 4) + load(sums, x + 2, 4)
            store(row, x, box * (1 / 9))


@kernel
@requires("n >= 4", "n % 4 == 0")
def blur_cells(
    planes: Annotated[Singles, "_ _ n"], pass_count: int, scratch: Annotated[Singles, "2 n+2"]
) -> None:
    """Blur planes in place with a box of 3 × 3 cells, repeating the edges.

    Args:
        planes: (planes, cell rows, n), read and written.
        pass_count: The number of blur passes over each plane.
        scratch: (2, n + 2), scratch.
    """
    for index in range(len(planes)):
        for _ in range(pass_count):
            blur_plane(planes[index], scratch[0], scratch[1])


@kernel
def compare_cells(
    first: PackedImage, second: PackedImage, out: Annotated[Singles, "(height+3)//4 >=width//4"]
) -> None:
    """Measure each cell's mean squared RGBA distance between two images.

    Args:
        first: Read.
        second: Read. It has the size of `first`.
        out: (cell rows, cell columns), written. In squared levels. Pixels past the right edge
            count as equal, and the last row is repeated.
    """
    for top in range(0, first.height, CELL_SIZE):
        for x in range(0, first.width, WIDTH):
            sums = splat(np.float32(0), WIDTH)
            for row in range(CELL_SIZE):
                y = min(top + row, first.height - 1)
                first_words = load_words(first, y, x)
                second_words = load_words(second, y, x)
                # Most pixels of a screen recording are unchanged.
                if not mask_bits(first_words != second_words):
                    continue
                for index in range(4):
                    difference = extract_channel(first_words, index) - extract_channel(
                        second_words, index
                    )
                    sums += difference * difference
            sums = where(ramp(WIDTH) < first.width - x, sums, 0)
            store(out, (top // CELL_SIZE, x // CELL_SIZE), average_cells(sums))
