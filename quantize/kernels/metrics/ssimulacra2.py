"""Build the XYB pyramids of the SSIMULACRA2 metric, and compare their planes.

A pyramid is one flat array, and a table of its scales locates each plane. The rows of a plane are
padded to `stride` values, which is a multiple of WIDTH. Both kernels can update a range of rows.
"""

from typing import Annotated, Any

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Doubles, Ints, Singles, inline, requires
from ...jit.simd import (
    WIDTH,
    Lanes,
    allocate_on_stack,
    convert,
    join,
    load,
    mask_bits,
    maximum,
    ramp,
    reduce_sum,
    shuffle,
    splat,
    square_root,
    store,
    where,
)
from ..image.perceptual import XYB_BIAS, linear_to_xyb, srgb_to_linear
from ..image.pixels import PackedImage, composite_channel, load_words_clamped

# The metric's recursive Gaussian blur of σ = 1.5, as FIR taps from the middle outwards.
TAPS = np.array([0.26462111, 0.21292859, 0.10933537, 0.03601111, 0.00941437], np.float32)
BLUR_RADIUS = 4
BLUR_SIZE = 2 * BLUR_RADIUS + 1
# SSIM's constant C2, which keeps its quotient stable where the variances are near zero.
SSIM_C2 = 0.0009
# The metric's scale for X.
X_SCALE = 14
# Subtracting this brings Y near zero, where float32 variances keep their precision.
Y_OFFSET = 0.5

# The channels of a scale, in the order of its planes. The full size has only Y, or Y and B.
X, Y, B = range(3)
# The reference pads its planes with zeros. These planes are offset, so X, Y and B pad with these.
BORDERS = (-0.42, -0.354, -0.55)
# The reference's blur accumulates rounding errors along rows and columns, which lower the score of
# bright images. ROUNDING_NOISE × √(width + height) is the relative error that emulates them.
ROUNDING_NOISE = 5e-8
# Each row is a scale's width, height and stride, and then the offset of each channel's plane.
Scales = Annotated[Ints, "scale_count 6"]
FIRST_OFFSET = 3

# The rows of local moments in `compare_pyramids`.
FIRST_MEAN, SECOND_MEAN, SQUARES, PRODUCTS = range(4)
MOMENT_COUNT = 4
# The error maps are SSIM dissimilarity, added detail and lost detail. Each gives two terms: the sum
# of its values and the sum of their fourth powers.
ERROR_MAP_COUNT = 3
TERM_COUNT = 2 * ERROR_MAP_COUNT

# `_build_first_scales` keeps 16 converted pixels as five vectors: linear R, G and B, then Y and B.
CONVERTED_Y = 3 * WIDTH
CONVERTED_SIZE = 5 * WIDTH
# It halves blocks of two rows and BLOCK_WIDTH columns, with a sum per column and RGB channel.
BLOCK_WIDTH = 2 * WIDTH
COLUMN_SUMS_SIZE = 3 * BLOCK_WIDTH


@inline
def _average_blocks(left: Lanes, right: Lanes) -> Lanes:
    """Return 16 means of 2 × 2 pixels, given the sums of two rows in 32 columns."""
    both = join(left, right)
    return (shuffle(both, WIDTH, 2, (0,)) + shuffle(both, WIDTH, 2, (1,))) * 0.25


@inline
def _convert_pixels(words: Lanes, background: float, converted: Array) -> None:
    """Store the linear RGB of 16 packed pixels in `converted`, followed by their Y and B."""
    for channel in range(3):
        store(
            converted,
            channel * WIDTH,
            srgb_to_linear(composite_channel(words, channel, background)),
        )
    red = load(converted, 0, WIDTH)
    green = load(converted, WIDTH, WIDTH)
    blue = load(converted, 2 * WIDTH, WIDTH)
    y, _, b = linear_to_xyb(red, green, blue, XYB_BIAS)
    store(converted, CONVERTED_Y, join(y - Y_OFFSET, b))


@inline
def _add_to_columns(converted: Array, sums: Array, column: int, is_lower_row: int) -> None:
    """Start the column sums with the linear RGB of an upper row, or add that of a lower row."""
    for channel in range(3):
        offset = channel * BLOCK_WIDTH + column
        above = where(splat(is_lower_row, WIDTH) > 0, load(sums, offset, WIDTH), 0)
        store(sums, offset, above + load(converted, channel * WIDTH, WIDTH))


@kernel
@requires("scale_count >= 2", "0 <= first_row < stop_row <= height")
def build_pyramid(
    image: PackedImage,
    background: float,
    scales: Scales,
    first_row: int,
    stop_row: int,
    out: Singles,
) -> None:
    """Convert an image to XYB at each of its scales.

    Args:
        image: Read.
        background: The grey level that the image is composited over.
        scales: Read. Each halves the one before, and the first stride is a multiple of BLOCK_WIDTH.
        first_row: The first row to convert. It must start a row of the last scale.
        stop_row: The row after the last. It must do so too, or be the height.
        out: Written, in those rows. It must hold every plane of `scales`.
    """
    _build_first_scales(image, background, scales, _scale_rows(first_row, stop_row, 1), out)
    for index in range(1, len(scales)):
        rows = _scale_rows(first_row, stop_row, index)
        # The next scale is the mean of linear RGB, so it is made before this one is converted.
        for channel in range(3 if index + 1 < len(scales) else 0):
            plane = out[scales[index][FIRST_OFFSET + channel] :]
            half = out[scales[index + 1][FIRST_OFFSET + channel] :]
            _downsample_plane(plane, scales[index], half, scales[index + 1], rows)
        _convert_scale(out, scales[index], rows)


@inline
def _scale_rows(first_row: int, stop_row: int, halving_count: int) -> tuple[int, int]:
    """Return the range of rows that covers a range of the image after `halving_count` halvings."""
    return first_row >> halving_count, -(-stop_row >> halving_count)


@inline
def _build_first_scales(
    image: PackedImage, background: float, scales: Array, half_rows: tuple[int, int], out: Array
) -> None:
    """Write Y at full size, and B if it has its own plane. Write linear RGB at half size."""
    height, stride = image.height, int(scales[0, 2])
    full_y, full_b = out[scales[0][FIRST_OFFSET + Y] :], out[scales[0][FIRST_OFFSET + B] :]
    has_full_b = scales[0, FIRST_OFFSET + B] != scales[0, FIRST_OFFSET + Y]
    sums = allocate_on_stack(COLUMN_SUMS_SIZE, np.float32)
    converted = allocate_on_stack(CONVERTED_SIZE, np.float32)
    previous_words = splat(np.int32(0), WIDTH)
    for half_y in range(half_rows[0], half_rows[1]):
        for x in range(0, stride, BLOCK_WIDTH):
            for quarter in range(4):
                is_lower_row = quarter % 2
                y = min(2 * half_y + is_lower_row, height - 1)
                column = quarter // 2 * WIDTH
                words = load_words_clamped(image, y, x + column)
                # In a flat area the previous conversion is reused.
                is_first = x + quarter == 0
                if mask_bits(words != previous_words) or is_first:
                    previous_words = words
                    _convert_pixels(words, background, converted)
                position = y * stride + x + column
                store(full_y, position, load(converted, CONVERTED_Y, WIDTH))
                if has_full_b:
                    store(full_b, position, load(converted, CONVERTED_Y + WIDTH, WIDTH))
                _add_to_columns(converted, sums, column, is_lower_row)
            for channel in range(3):
                left = load(sums, channel * BLOCK_WIDTH, WIDTH)
                right = load(sums, channel * BLOCK_WIDTH + WIDTH, WIDTH)
                position = scales[1, FIRST_OFFSET + channel] + (half_y * stride + x) // 2
                store(out, position, _average_blocks(left, right))


@inline
def _downsample_plane(
    plane: Array, scale: Array, half: Array, half_scale: Array, rows: tuple[int, int]
) -> None:
    """Store the means of 2 × 2 pixels of `plane` in `half`, repeating the last row and column."""
    width, height, stride = int(scale[0]), int(scale[1]), int(scale[2])
    for y in range(rows[0], rows[1]):
        plane[y * stride + min(width, stride - 1)] = plane[y * stride + width - 1]
    for y in range(rows[0] // 2, (rows[1] + 1) // 2):
        upper = plane[2 * y * stride :]
        lower = plane[min(2 * y + 1, height - 1) * stride :]
        for x in range(0, stride, BLOCK_WIDTH):
            right_x = min(x + WIDTH, stride - WIDTH)
            right = load(upper, right_x, WIDTH) + load(lower, right_x, WIDTH)
            left = load(upper, x, WIDTH) + load(lower, x, WIDTH)
            store(half, y * half_scale[2] + x // 2, _average_blocks(left, right))


@inline
def _convert_scale(pyramid: Array, scale: Array, rows: tuple[int, int]) -> None:
    """Convert the three planes of a scale from linear RGB to X, Y and B, in place."""
    first, second = pyramid[scale[FIRST_OFFSET + X] :], pyramid[scale[FIRST_OFFSET + Y] :]
    third = pyramid[scale[FIRST_OFFSET + B] :]
    for position in range(rows[0] * scale[2], rows[1] * scale[2], WIDTH):
        red, green = load(first, position, WIDTH), load(second, position, WIDTH)
        y, x, b = linear_to_xyb(red, green, load(third, position, WIDTH), XYB_BIAS)
        store(first, position, x * X_SCALE)
        store(second, position, y - Y_OFFSET)
        store(third, position, b)


@inline
def _blur_moments_vertically(
    first: Array, second: Array, scale: Array, y: int, x: int, border: float
) -> Any:
    """Return the vertical blurs of first, second, first² + second² and first × second."""
    height, stride = int(scale[1]), int(scale[2])
    first_mean = second_mean = squares = products = splat(np.float32(0), WIDTH)
    for tap in range(-BLUR_RADIUS, BLUR_RADIUS + 1):
        first_values = second_values = splat(np.float32(border), WIDTH)
        if 0 <= y + tap < height:
            first_values = load(first, (y + tap) * stride + x, WIDTH)
            second_values = load(second, (y + tap) * stride + x, WIDTH)
        weight = TAPS[abs(tap)]
        first_weighted = first_values * weight
        second_weighted = second_values * weight
        first_mean += first_weighted
        second_mean += second_weighted
        squares += first_weighted * first_values + second_weighted * second_values
        products += first_weighted * second_values
    return first_mean, second_mean, squares, products


@inline
def _pad_moments(moments: Array, width: int, border: float) -> None:
    """Fill the margins on both sides of a row's moments with the moments of the border."""
    border_moments = (border, border, border * border * 2, border * border)
    for moment in range(MOMENT_COUNT):
        for offset in range(BLUR_RADIUS):
            moments[moment, offset] = border_moments[moment]
            moments[moment, BLUR_RADIUS + width + offset] = border_moments[moment]


@inline
def _blur_line(line: Array, x: int) -> Lanes:
    """Return 16 blurred values from `x` on, in a line with margins of BLUR_RADIUS."""
    middle = x + BLUR_RADIUS
    blurred = load(line, middle, WIDTH) * TAPS[0]
    for tap in range(1, BLUR_RADIUS + 1):
        blurred += (load(line, middle - tap, WIDTH) + load(line, middle + tap, WIDTH)) * TAPS[tap]
    return blurred


@inline
def _compute_error_maps(
    first: Lanes, second: Lanes, moments: Array, x: int, border: float, noise: float
) -> Any:
    """Return the SSIM dissimilarity of 16 pixels, and their relative change in detail."""
    first_mean = _blur_line(moments[FIRST_MEAN], x)
    second_mean = _blur_line(moments[SECOND_MEAN], x)
    squared_means = first_mean * first_mean + second_mean * second_mean
    variances = _blur_line(moments[SQUARES], x) - squared_means
    covariance = _blur_line(moments[PRODUCTS], x) - first_mean * second_mean

    mean_error = first_mean - second_mean
    numerator = (1 - mean_error * mean_error) * (covariance * 2 + SSIM_C2)
    denominator = variances + SSIM_C2
    noise_floor = (first_mean - border) * (first_mean - border) * noise
    dissimilarity = maximum(denominator - numerator, noise_floor) / denominator

    first_detail = abs(first - first_mean) + 1
    second_detail = abs(second - second_mean) + 1
    return dissimilarity, second_detail / first_detail - 1


@inline
def _compute_root(value: float) -> Any:
    """Return a square root. `math.sqrt` would need a call into the C library."""
    return reduce_sum(square_root(splat(value, 1)))


@inline
def _compute_fourth_power(values: Lanes) -> Lanes:
    return values * values * (values * values)


@inline
def _sum_row_terms(
    first: Array,
    second: Array,
    moments: Array,
    flat_counts: Array,
    width: int,
    border: float,
    noise: float,
) -> Any:
    """Return the six terms of one row, each summed lane by lane."""
    ssim_sum = added_sum = lost_sum = splat(np.float32(0), WIDTH)
    ssim_fourths = added_fourths = lost_fourths = splat(np.float32(0), WIDTH)
    for x in range(0, width, WIDTH):
        index = x // WIDTH + 1
        is_flat = (
            min(flat_counts[index - 1], flat_counts[index], flat_counts[index + 1]) >= BLUR_SIZE
        )
        if is_flat and first[x - 1] == first[x] == first[x + WIDTH]:
            # In an unchanged flat area, only the reference's rounding noise remains.
            distances = load(first, x, WIDTH) - border
            noise_floor = distances * distances * (noise / SSIM_C2)
            ssim_sum += noise_floor
            ssim_fourths += _compute_fourth_power(noise_floor)
            continue
        dissimilarity, detail_change = _compute_error_maps(
            load(first, x, WIDTH), load(second, x, WIDTH), moments, x, border, noise
        )
        is_inside = ramp(WIDTH) < width - x
        dissimilarity = where(is_inside, dissimilarity, 0)
        detail_change = where(is_inside, detail_change, 0)
        added = maximum(detail_change, 0)
        lost = maximum(0 - detail_change, 0)
        ssim_sum += dissimilarity
        added_sum += added
        lost_sum += lost
        ssim_fourths += _compute_fourth_power(dissimilarity)
        added_fourths += _compute_fourth_power(added)
        lost_fourths += _compute_fourth_power(lost)
    return ssim_sum, added_sum, lost_sum, ssim_fourths, added_fourths, lost_fourths


@inline
def _update_flat_counts(first: Array, second: Array, scale: Array, y: int, counts: Array) -> None:
    """Count, for each vector, the consecutive rows up to `y` that are one value in both planes.

    `counts` has one margin element on each side, which stays 0.
    """
    width, height, stride = int(scale[0]), int(scale[1]), int(scale[2])
    for x in range(0, width, WIDTH):
        index = x // WIDTH + 1
        count = 0
        if y < height and x + WIDTH <= width:
            position = y * stride + x
            value = first[position]
            is_other = (load(first, position, WIDTH) != value) | (
                load(second, position, WIDTH) != value
            )
            if not mask_bits(is_other):
                count = counts[index] + 1 if y > 0 and first[position - stride] == value else 1
        counts[index] = count
    counts[(width + WIDTH - 1) // WIDTH + 1] = 0


@inline
def _sum_plane_terms(
    first: Array,
    second: Array,
    scale: Array,
    border: float,
    moments: Array,
    flat_counts: Array,
    rows: tuple[int, int],
    row_sums: Array,
) -> None:
    """Write to `row_sums` the terms of each row of a plane that depends on `rows`."""
    width, height, stride = int(scale[0]), int(scale[1]), int(scale[2])
    # The rounding error of the reference's variances sets the minimum dissimilarity.
    noise = ROUNDING_NOISE * _compute_root(float(width + height))
    first_y = max(rows[0] - BLUR_RADIUS, 0)
    for index in range(len(flat_counts)):
        flat_counts[index] = 0
    # The counts start at the top of the first row's window.
    for y in range(
        max(first_y - 2 * BLUR_RADIUS, -BLUR_RADIUS), min(rows[1] + BLUR_RADIUS, height)
    ):
        _update_flat_counts(first, second, scale, y + BLUR_RADIUS, flat_counts)
        if y < first_y:
            continue
        row = y * stride
        for x in range(0, width, WIDTH):
            if flat_counts[x // WIDTH + 1] < BLUR_SIZE:
                vertical = _blur_moments_vertically(first, second, scale, y, x, border)
            else:
                values = load(first, row + x, WIDTH)
                vertical = values, values, values * values * 2, values * values
            for moment in range(MOMENT_COUNT):
                store(moments, (moment, x + BLUR_RADIUS), vertical[moment])
        _pad_moments(moments, width, border)
        terms = _sum_row_terms(
            first[row:], second[row:], moments, flat_counts, width, border, noise
        )
        for term in range(TERM_COUNT):
            row_sums[y, term] = reduce_sum(convert(terms[term], np.float64))


@kernel
@requires("0 <= first_row < stop_row <= height")
def compare_pyramids(
    first: Annotated[Singles, "size"],
    second: Annotated[Singles, "size"],
    scales: Scales,
    weights: Annotated[Doubles, "3 scale_count 6"],
    moments: Annotated[Singles, "4 columns"],
    flat_counts: Annotated[Ints, ">=columns//16+1"],
    first_row: int,
    stop_row: int,
    row_sums: Annotated[Doubles, "3 scale_count height 6"],
) -> float:
    """Return the weighted sum of the 1-norms and the 4-norms of the error maps of all planes.

    Args:
        first: Read. The pyramid of the original.
        second: Read. That of the distorted image.
        scales: Read. The layout of both.
        weights: Read. For each channel and scale, the weight of each term.
        moments: Scratch. Its rows must exceed the first stride by WIDTH.
        flat_counts: Scratch.
        first_row: The first row in which either image has changed since `row_sums` was written.
        stop_row: The row after the last such row.
        row_sums: Read and written. For each channel, scale and row, the sum of each term.
    """
    loss = 0.0
    for channel in range(3):
        for index in range(len(scales)):
            term_weights = weights[channel, index]
            total_weight = 0.0
            for term in range(TERM_COUNT):
                total_weight += term_weights[term]
            if not total_weight:
                continue
            scale = scales[index]
            planes = first[scale[FIRST_OFFSET + channel] :], second[scale[FIRST_OFFSET + channel] :]
            rows = _scale_rows(first_row, stop_row, index)
            sums = row_sums[channel, index]
            _sum_plane_terms(
                planes[0], planes[1], scale, BORDERS[channel], moments, flat_counts, rows, sums
            )
            for term in range(TERM_COUNT):
                total = 0.0
                for y in range(scale[1]):
                    total += sums[y, term]
                mean = total / (scale[0] * scale[1])
                norm = mean if term < ERROR_MAP_COUNT else _compute_root(_compute_root(mean))
                loss += term_weights[term] * norm
    return loss
