"""Measure the features of text and line art: runs of one colour, thin strokes, and tints."""

from typing import Annotated, Any

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Singles, inline
from ...jit.simd import (
    WIDTH,
    Lanes,
    mask_bits,
    maximum,
    minimum,
    ramp,
    splat,
    store,
    where,
)
from ..image.pixels import (
    PAD_BEFORE,
    PackedImage,
    composite_over_grey,
    extract_channel,
    load_words,
    load_words_clamped,
)
from .texture import CELL_SIZE, LUMA_WEIGHTS, average_cells, compute_luma, reduce_cell_maxima

# A pixel is in a run if all pixels within this distance on both sides have exactly its colour.
RUN_RADIUS = 3
# The distance to the pixels that contrast is measured against. It clears a 2-pixel stroke.
CONTRAST_RADIUS = 2
# The minimum contrast of a stroke, in levels.
MIN_CONTRAST = 5
# The distance from mid-grey of the dark and the light background, in levels.
BACKGROUND_OFFSET = 102.0


@inline
def _load_neighbors(image: PackedImage, y: int, x: int, dy: int, dx: int) -> Lanes:
    """Return the pixels at offset (`dy`, `dx`) from 16 pixels. The image's edges are repeated."""
    row = min(max(y + dy, 0), image.height - 1)
    words = load_words(image, row, x + dx)
    if x + dx >= 0 and x + dx + WIDTH <= image.width:
        return words
    columns = ramp(WIDTH) + (x + dx)
    row_start = PAD_BEFORE + row * image.width
    words = where(columns < 0, image.values[row_start], words)
    return where(columns >= image.width, image.values[row_start + image.width - 1], words)


@inline
def find_runs(image: PackedImage, y: int, x: int) -> Any:
    """Return which of 16 pixels lie within a horizontal run of one colour, and a vertical one."""
    pixels = load_words(image, y, x)
    horizontal = vertical = ramp(WIDTH) >= 0
    for offset in range(-RUN_RADIUS, RUN_RADIUS + 1):
        horizontal = horizontal & (_load_neighbors(image, y, x, 0, offset) == pixels)
        vertical = vertical & (_load_neighbors(image, y, x, offset, 0) == pixels)
    return horizontal, vertical


@inline
def is_in_run(image: PackedImage, y: int, x: int) -> Lanes:
    """Return which of 16 pixels lie within a horizontal or a vertical run of one colour."""
    horizontal, vertical = find_runs(image, y, x)
    return horizontal | vertical


@inline
def _measure_contrast(image: PackedImage, y: int, x: int, dy: int, dx: int) -> Lanes:
    """Return the distance of 16 pixels from the mean of their neighbours at ±(`dy`, `dx`).

    It is zero in a linear gradient. The channels have their luma weights, but cannot cancel.
    """
    pixels = load_words(image, y, x)
    before = _load_neighbors(image, y, x, -dy, -dx)
    after = _load_neighbors(image, y, x, dy, dx)
    contrast = splat(np.float32(0), WIDTH)
    if not mask_bits((before != pixels) | (after != pixels)):
        return contrast
    for index in range(3):
        mean = (composite_over_grey(before, index) + composite_over_grey(after, index)) * 0.5
        contrast += abs(composite_over_grey(pixels, index) - mean) * np.float32(LUMA_WEIGHTS[index])
    # Over black or white, an alpha difference adds up to half its size to that over mid-grey.
    mean = (extract_channel(before, 3) + extract_channel(after, 3)) * 0.5
    return contrast + abs(extract_channel(pixels, 3) - mean) * 0.5


@inline
def _compute_luma_over(words: Lanes, offset: float) -> Lanes:
    """Return the luma of packed colours over a background `offset` levels above mid-grey."""
    return compute_luma(words) + (255 - extract_channel(words, 3)) * (offset / 255)


@inline
def _measure_ridge(image: PackedImage, y: int, x: int, dy: int, dx: int, offset: float) -> Lanes:
    """Return the luma by which 16 pixels are above, or below, both neighbours at ±(`dy`, `dx`)."""
    pixels = _compute_luma_over(load_words(image, y, x), offset)
    before = pixels - _compute_luma_over(_load_neighbors(image, y, x, -dy, -dx), offset)
    after = pixels - _compute_luma_over(_load_neighbors(image, y, x, dy, dx), offset)
    return where(before * after > 0, minimum(abs(before), abs(after)), 0)


@inline
def _reduce_cell_minima(column_minima: Lanes) -> Lanes:
    """Return the minima of four cells, given those down their 16 columns."""
    return reduce_cell_maxima(column_minima * -1) * -1


@inline
def measure_line_contrast(image: PackedImage, y: int, x: int, in_run: Lanes) -> Lanes:
    """Return the contrast of the lines that 16 pixels are on, or infinity for none."""
    faintest = splat(np.float32(np.inf), WIDTH)
    # Beside transparency, it depends on the background whether a run is a line.
    for offset in (-BACKGROUND_OFFSET, BACKGROUND_OFFSET):
        across_columns = _measure_ridge(image, y, x, 0, CONTRAST_RADIUS, offset)
        across_rows = _measure_ridge(image, y, x, CONTRAST_RADIUS, 0, offset)
        ridge = maximum(across_columns, across_rows)
        faintest = where(in_run & (ridge >= MIN_CONTRAST), minimum(faintest, ridge), faintest)
    return faintest


@kernel
def measure_strokes(
    image: PackedImage,
    run_fractions: Annotated[Singles, "(height+3)//4 (width+15)//16*4"],
    strokes: Annotated[Singles, "(height+3)//4 (width+15)//16*4"],
    lines: Annotated[Singles, "(height+3)//4 (width+15)//16*4"],
) -> None:
    """Measure the runs, the strokes and the lines in each cell.

    A pixel is on a line if it is in a run, and lighter or darker than the pixels on both sides.

    Args:
        image: Read. Pixels past its right and bottom edges are ignored.
        run_fractions: (cell rows, cell columns), written. The fraction of pixels in runs.
        strokes: (cell rows, cell columns), written. The largest contrast of a pixel, in levels.
        lines: (cell rows, cell columns), written. The minimum line contrast, or 0 for no line.
    """
    _, width, height = image
    for top in range(0, height, CELL_SIZE):
        for x in range(0, width, WIDTH):
            run_counts = splat(np.float32(0), WIDTH)
            stroke = splat(np.float32(0), WIDTH)
            line = splat(np.float32(np.inf), WIDTH)
            for y in range(top, min(top + CELL_SIZE, height)):
                in_run = is_in_run(image, y, x)
                run_counts = where(in_run, run_counts + 1, run_counts)
                contrast = maximum(
                    _measure_contrast(image, y, x, 0, CONTRAST_RADIUS),
                    _measure_contrast(image, y, x, CONTRAST_RADIUS, 0),
                )
                stroke = maximum(stroke, contrast)
                if mask_bits(in_run & (contrast >= MIN_CONTRAST)):
                    line = minimum(line, measure_line_contrast(image, y, x, in_run))
            is_inside = ramp(WIDTH) < width - x
            faintest = _reduce_cell_minima(where(is_inside, line, np.inf))
            cell = top // CELL_SIZE, x // CELL_SIZE
            store(run_fractions, cell, average_cells(where(is_inside, run_counts, 0)))
            store(strokes, cell, reduce_cell_maxima(where(is_inside, stroke, 0)))
            store(lines, cell, where(faintest < np.inf, faintest, 0))


@kernel
def measure_chroma(
    image: PackedImage, out: Annotated[Singles, "2 (height+3)//4 (width+15)//16*4"]
) -> None:
    """Measure the chroma of each cell's mean colour, composited over mid-grey.

    Args:
        image: Read. Its last row and column are repeated to fill the cells.
        out: (2, cell rows, cell columns), written. R - G and B - (R + G) / 2, in levels.
    """
    _, width, height = image
    for top in range(0, height, CELL_SIZE):
        for x in range(0, width, WIDTH):
            red_green = splat(np.float32(0), WIDTH)
            blue_yellow = splat(np.float32(0), WIDTH)
            for y in range(top, top + CELL_SIZE):
                words = load_words_clamped(image, min(y, height - 1), x)
                red = composite_over_grey(words, 0)
                green = composite_over_grey(words, 1)
                red_green += red - green
                blue_yellow += composite_over_grey(words, 2) - (red + green) * 0.5
            store(out, (0, top // CELL_SIZE, x // CELL_SIZE), average_cells(red_green))
            store(out, (1, top // CELL_SIZE, x // CELL_SIZE), average_cells(blue_yellow))
