"""Choose the residuals of a PNG row filter that minimise D + λR, for a file without a palette.

Under the Average filter, a decoder predicts each pixel as the mean of its left and upper
neighbours, and adds the stored residual. Without a filter, the prediction is 0. The kernel chooses
residuals inside that loop, so errors do not accumulate. At each position it takes the code with the
least cost per pixel:

- A literal. The candidates lie on two lattices, so that few byte values occur.
- A match, which repeats earlier residuals. This is vector quantization with deflate's window as
  the codebook, and the only way in which PNG can use the correlation between channels.

D is the squared error in scaled XYB, linearised at each source colour. Alpha is never changed.
A `word` is a packed colour, or the four residual bytes of one.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Ints, Singles, inline, requires
from ...jit.simd import (
    WIDTH,
    Lanes,
    convert,
    gather,
    load,
    mask_bits,
    maximum,
    minimum,
    ramp,
    reduce_min,
    reduce_sum,
    reinterpret,
    splat,
    square_root,
    store,
    where,
)
from ..cluster.nearest import select_min_index
from ..image.perceptual import XybAxes, srgb_to_scaled_xyb
from ..image.pixels import OPAQUE, PackedImage, extract_channel, load_words
from ..metrics.text_detection import find_runs, measure_line_contrast
from ..metrics.texture import LUMA_WEIGHTS, load_cell_values
from .distortion import load_error_above
from .match_search import (
    GOOD_MATCH_LENGTH,
    HASHED_END_LENGTH,
    approximate_log2,
    hash_windows,
    insert_in_buckets,
    select_best_match,
)

# The planes of `ResidualBand.row`. A pixel's error on axis a is OFFSET[a] + Σ SLOPE[a, c] × the
# error of channel c, plus the error diffused from its left.
OFFSET = 0  # three planes: the error diffused from above
SLOPE = 3  # nine planes: the derivatives of each axis by each channel
ERROR = 12  # three planes: each pixel's final error, stored one column to its right
LEVEL = 15  # three planes: the source's red, green and blue
WEIGHT = 18
CARRY = 19  # the factor on the error diffused from the left
MAX_DISTORTION = 20
FINE_STEP = 21  # the spacing of the finer lattice
ROW_PLANE_COUNT = 22
# The rows of `ResidualBand.words`. Each pixel is stored one column to its right.
SOURCE = 0
EXACT_BITS = 1  # the bits of the source that must not change
ABOVE = 2  # the result in the previous row
CURRENT = 3
WORD_ROW_COUNT = 4
# The distance in levels over which a slope is measured. Near 0, a channel's slope grows quickly.
SLOPE_LEVELS = 12


class ResidualModel(NamedTuple):
    """The parameters of the distortion and the rate. Costs are λ × bits."""

    weights: Annotated[Singles, "_ >=width//4"]  # each cell's masking weight
    tolerances: Annotated[Singles, "_ >=width//4"]  # as in `DistortionModel`
    axes: XybAxes
    nearby: Annotated[Ints, "16"]  # the distances that are always tried, in pixels
    # For each key: the number of pixels that it covers, and 1 / its quantization step.
    hash_keys: Annotated[Singles, "keys 2"]
    has_filter: int  # 1 for the Average filter, and 0 for none
    color_channel_count: int  # 1 if the image is grey, and otherwise 3
    max_distance: int  # the limits of a match, in pixels
    max_length: int
    rd_lambda: float
    coarse_step: float  # the spacing of the coarser lattice, a whole number of levels
    fine_step: float  # the spacing of the finer one at a weight of 1, before rounding
    luma_right: float  # the four fractions of error diffusion, as in `DistortionModel`
    chroma_right: float
    luma_down: float
    chroma_down: float
    diffusion_per_weight: float
    rgb_weight: float  # the weight of the plain RGB error, which bounds the linearisation's
    quadratic_penalty: float  # the coefficient of the squared distortion in a pixel's cost
    literal_bits: float  # added to the information of each literal byte
    match_cost: float  # the base cost of a match
    distance_cost: float  # the cost of each doubling of its distance


class ResidualBand(NamedTuple):
    """The rows that one kernel call fills, and its state. No match refers outside its band."""

    history: Annotated[Ints, ">=(stop_row-first_row)*width+16"]  # written: the residuals
    buckets: Annotated[Ints, "keys 2048 16"]  # written, initially zeros: positions in `history`
    hashes: Annotated[Ints, "keys+1 >=width+48"]  # scratch: each key's hashes for this row
    row: Annotated[Singles, "22 >=width+48"]  # the current row's planes, initially zeros
    words: Annotated[Ints, "4 >=width+48"]  # rows of packed colours, initially zeros
    # Read and written. The count of each literal byte, initially a prior, and then its cost.
    literals: Annotated[Singles, "2 256"]
    first_row: int
    stop_row: int  # exclusive


@kernel
@requires("0 <= first_row < stop_row <= height", "1 <= color_channel_count <= 3")
def choose_residuals(
    image: PackedImage,
    model: ResidualModel,
    band: ResidualBand,
    out: Annotated[Ints, ">=stop_row*width"],
) -> None:
    """Choose the pixels of one band of the image.

    Args:
        image: Read. The source.
        model: Read. The parameters of the cost.
        band: The rows to fill, and the state of the search, which is written.
        out: Written, in the band's rows. The (height × width,) packed colours of the whole image.
    """
    width = image.width
    words = band.words
    if band.first_row:
        # The true row above belongs to another thread, so one row's residuals leave the lattice.
        for x in range(0, width, WIDTH):
            store(words, (CURRENT, x + 1), load_words(image, band.first_row - 1, x))
    for y in range(band.first_row, band.stop_row):
        for x in range(0, width, WIDTH):
            store(words, (ABOVE, x + 1), load(words, (CURRENT, x + 1), WIDTH))
            _prepare_vector(image, model, band, y, x)
        _hash_row(model, band, width)
        _update_literal_costs(model, band.literals)
        start = (y - band.first_row) * width
        x = 0
        while x < width:
            length = _write_flat_run(model, band, start + x, x, width)
            x += length if length else _write_best_code(model, band, start + x, x, width)
        for x in range(width):
            out[np.uint64(y * width + x)] = words[CURRENT, np.uint64(x + 1)]


@inline
def _predict_words(model: ResidualModel, left: Any, above: Any) -> Any:
    """Return the mean of each of the four bytes, rounded down, or 0 without a filter."""
    mean = (left & above) + ((left ^ above) >> 1 & 0x7F7F7F7F)
    return mean & -model.has_filter


@inline
def _add_bytes(first: Lanes, second: Lanes) -> Lanes:
    return reinterpret(reinterpret(first, np.uint8) + reinterpret(second, np.uint8), np.int32)


@inline
def _subtract_bytes(first: Lanes, second: Lanes) -> Lanes:
    return reinterpret(reinterpret(first, np.uint8) - reinterpret(second, np.uint8), np.int32)


@inline
def _prepare_vector(
    image: PackedImage, model: ResidualModel, band: ResidualBand, y: int, x: int
) -> None:
    """Fill the row state for 16 pixels. Those of flat areas, lines and runs in text are exact."""
    row = band.row
    source = load_words(image, y, x)
    tolerance = load_cell_values(model.tolerances, y, x)
    is_text = tolerance > 0
    is_horizontal, is_vertical = find_runs(image, y, x)
    is_in_run = is_horizontal | is_vertical
    is_exact = is_horizontal & is_vertical | is_text & is_in_run | (source == 0)
    if mask_bits(is_in_run) & ~mask_bits(is_exact):
        is_exact = is_exact | (measure_line_contrast(image, y, x, is_in_run) < np.inf)
    store(band.words, (SOURCE, x + 1), source)
    store(band.words, (EXACT_BITS, x + 1), where(is_exact, -1, splat(np.int32(OPAQUE), WIDTH)))

    weight = load_cell_values(model.weights, y, x)
    diffusion = where(is_text | is_exact, 0, minimum(weight * model.diffusion_per_weight, 1))
    store(row, (CARRY, x), diffusion)
    for axis in range(3):
        fraction = model.chroma_down if axis else model.luma_down
        store(
            row, (OFFSET + axis, x), load_error_above(row, ERROR + axis, x) * diffusion * fraction
        )
        store(row, (LEVEL + axis, x), extract_channel(source, axis))
    opacity = extract_channel(source, 3) * (1 / 255)
    weight *= opacity * opacity
    store(row, (WEIGHT, x), weight)
    store(row, (MAX_DISTORTION, x), where(is_text, tolerance * tolerance * weight, np.inf))
    # A power of two, so that the lattices of all cells share their byte values.
    step = minimum(model.fine_step / square_root(weight + 1e-6), model.coarse_step * 0.5)
    exponent_bits = reinterpret(maximum(step, 1), np.int32) & 0x7F800000
    store(row, (FINE_STEP, x), reinterpret(exponent_bits, np.float32))
    # An exact pixel has no error, so any finite slopes will do.
    if mask_bits(is_exact) != 2**WIDTH - 1:
        _store_slopes(row, source, model.axes, x)


@inline
def _store_slopes(row: Array, source: Lanes, axes: Array, x: int) -> None:
    red, green = extract_channel(source, 0), extract_channel(source, 1)
    blue = extract_channel(source, 2)
    base = srgb_to_scaled_xyb(red, green, blue, axes)
    for channel in range(3):
        moved = srgb_to_scaled_xyb(
            red + SLOPE_LEVELS * (channel == 0),
            green + SLOPE_LEVELS * (channel == 1),
            blue + SLOPE_LEVELS * (channel == 2),
            axes,
        )
        for axis in range(3):
            slope = (moved[axis] - base[axis]) * (1 / SLOPE_LEVELS)
            store(row, (SLOPE + 3 * axis + channel, x), slope)


@inline
def _hash_row(model: ResidualModel, band: ResidualBand, width: int) -> None:
    """Write each position's bucket under each key, from the luma of the ideal residuals."""
    words = band.words
    keys = model.hash_keys
    rounded = band.hashes[len(keys)]
    for key in range(len(keys)):
        for x in range(0, width, WIDTH):
            left = load(words, (SOURCE, x), WIDTH)
            predicted = _predict_words(model, left, load(words, (ABOVE, x + 1), WIDTH))
            luma = load(band.row, (OFFSET, x), WIDTH)
            for channel in range(3):
                level = load(band.row, (LEVEL + channel, x), WIDTH)
                luma += (level - extract_channel(predicted, channel)) * LUMA_WEIGHTS[channel]
            scaled = luma * keys[key, 1]
            if model.has_filter:
                # Large residuals are rare and masked, so their bins are wider.
                magnitude = approximate_log2(abs(scaled) + 1) + 0.5
                scaled = where(luma < 0, magnitude * -1, magnitude)
            store(rounded, x, convert(scaled, np.int32))
        hash_windows(rounded, int(keys[key, 0]), width, band.hashes[key])


@inline
def _update_literal_costs(model: ResidualModel, literals: Array) -> None:
    """Set the cost of each literal byte from its count so far, as a Huffman code would."""
    sums = splat(np.float32(0), WIDTH)
    for value in range(0, 256, WIDTH):
        sums += load(literals, (0, value), WIDTH)
    total_bits = approximate_log2(splat(reduce_sum(sums), WIDTH)) + model.literal_bits
    for value in range(0, 256, WIDTH):
        bits = total_bits - approximate_log2(load(literals, (0, value), WIDTH))
        store(literals, (1, value), bits * model.rd_lambda)


@inline
def _write_flat_run(
    model: ResidualModel, band: ResidualBand, position: int, x: int, width: int
) -> int:
    """Write the exact pixels from `x` on that equal their neighbours, in whole vectors.

    Return their number.
    """
    words = band.words
    color = words[CURRENT, x]
    end = x
    while end + WIDTH <= width and words[EXACT_BITS, end + 1] == -1:
        is_flat = load(words, (EXACT_BITS, end + 1), WIDTH) == -1
        is_flat = is_flat & (load(words, (SOURCE, end + 1), WIDTH) == color)
        if mask_bits(is_flat & (load(words, (ABOVE, end + 1), WIDTH) == color)) != 2**WIDTH - 1:
            break
        store(words, (CURRENT, end + 1), splat(color, WIDTH))
        store(
            band.history,
            position + end - x,
            splat(np.int32(0 if model.has_filter else color), WIDTH),
        )
        for axis in range(3):
            store(band.row, (ERROR + axis, end + 1), splat(np.float32(0), WIDTH))
        end += WIDTH
    return end - x


@inline
def _measure_pixels(
    model: ResidualModel, band: ResidualBand, x: int, shown: Lanes, left_errors: Any
) -> Any:
    """Return the cost of showing each of 16 colours at column `x`, and their three errors."""
    row = band.row
    column = np.uint64(x)  # An unsigned index needs no wraparound check.
    red = row[LEVEL, column] - extract_channel(shown, 0)
    green = row[LEVEL + 1, column] - extract_channel(shown, 1)
    blue = row[LEVEL + 2, column] - extract_channel(shown, 2)
    luma_carry = row[CARRY, column] * np.float32(model.luma_right)
    chroma_carry = row[CARRY, column] * np.float32(model.chroma_right)
    y_error = left_errors[0] * luma_carry + _project_error(row, 0, column, red, green, blue)
    x_error = left_errors[1] * chroma_carry + _project_error(row, 1, column, red, green, blue)
    b_error = left_errors[2] * chroma_carry + _project_error(row, 2, column, red, green, blue)
    squared = (red * red + green * green + blue * blue) * np.float32(model.rgb_weight)
    squared += y_error * y_error + x_error * x_error + b_error * b_error
    distortion = squared * row[WEIGHT, column]
    changed_bits = shown ^ band.words[SOURCE, column + np.uint64(1)]
    is_rejected = changed_bits & band.words[EXACT_BITS, column + np.uint64(1)] != 0
    is_rejected = is_rejected | (distortion > row[MAX_DISTORTION, column])
    cost = distortion + distortion * distortion * np.float32(model.quadratic_penalty)
    return where(is_rejected, np.inf, cost), (y_error, x_error, b_error)


@inline
def _project_error(row: Array, axis: int, column: Any, red: Any, green: Any, blue: Any) -> Any:
    """Return the error on one axis, with that from above, given the errors of the channels."""
    slopes = SLOPE + 3 * axis
    error = red * row[slopes, column] + green * row[slopes + 1, column]
    return error + (blue * row[slopes + 2, column] + row[OFFSET + axis, column])


@inline
def _load_left_errors(row: Array, x: int) -> Any:
    y_error, x_error = splat(row[ERROR, x], WIDTH), splat(row[ERROR + 1, x], WIDTH)
    return y_error, x_error, splat(row[ERROR + 2, x], WIDTH)


@inline
def _choose_literal(model: ResidualModel, band: ResidualBand, x: int) -> Any:
    """Return the cost and the residual of the best literal at column `x`.

    The candidates are the eight corners of a cell in each lattice. The last is the exact colour.
    """
    words = band.words
    lanes = ramp(WIDTH)
    source = splat(words[SOURCE, x + 1], WIDTH)
    predicted = _predict_words(model, splat(words[CURRENT, x], WIDTH), words[ABOVE, x + 1])
    steps = where(lanes < 8, model.coarse_step, splat(band.row[FINE_STEP, x], WIDTH))
    shown = source & OPAQUE
    for channel in range(3):
        prediction = extract_channel(predicted, channel)
        ideal = (band.row[LEVEL + channel, x] - prediction) / steps
        # The channels of a grey pixel all take the same corner.
        corner = lanes >> min(channel, model.color_channel_count - 1) & 1
        multiple = convert(convert(ideal + 256, np.int32) + (corner - 256), np.float32)
        level = minimum(maximum(prediction + multiple * steps, 0), 255)
        shown += convert(level, np.int32) << 8 * channel
    shown = where(lanes == WIDTH - 1, source, shown)
    costs, _ = _measure_pixels(model, band, x, shown, _load_left_errors(band.row, x))
    residuals = _subtract_bytes(shown, predicted)
    for channel in range(model.color_channel_count):
        costs += gather(band.literals[1], residuals >> 8 * channel & 255, np.float32)
    best = select_min_index(costs, lanes)
    return reduce_min(costs), reduce_min(where(lanes == best, residuals, 2**31 - 1))


@inline
def _evaluate_matches(
    model: ResidualModel, band: ResidualBand, position: int, x: int, distances: Lanes, limits: Any
) -> Any:
    """Return the lowest cost per pixel among 16 matches, with that match's length and distance.

    `limits` holds the cost to beat and the maximum length. If no match beats it, the length is 0.
    """
    max_cost, max_length = limits
    is_valid = (distances > 0) & (distances <= min(position, model.max_distance))
    match_costs = approximate_log2(distances) * model.distance_cost + model.match_cost
    first_sources = where(is_valid, position - distances, 0)
    sources = first_sources
    distortion = where(is_valid, splat(np.float32(0), WIDTH), np.inf)
    errors = _load_left_errors(band.row, x)
    shown = splat(band.words[CURRENT, x], WIDTH)
    best_costs = splat(max_cost, WIDTH)
    best_lengths = splat(np.int32(0), WIDTH)
    length = 0
    # A match whose distortion alone exceeds `max_cost` is unlikely to recover.
    while length < max_length and mask_bits(distortion < max_cost * np.float32(length + 0.5)):
        predicted = _predict_words(model, shown, band.words[ABOVE, np.uint64(x + length + 1)])
        shown = _add_bytes(predicted, gather(band.history, sources, np.int32))
        pixel_costs, errors = _measure_pixels(model, band, x + length, shown, errors)
        distortion += pixel_costs
        length += 1
        # A match that overlaps itself repeats its first `distance` residuals.
        sources = where(sources + 1 >= position, first_sources, sources + 1)
        costs = (distortion + match_costs) * (np.float32(1) / np.float32(length))
        is_better = costs < best_costs
        best_costs = where(is_better, costs, best_costs)
        best_lengths = where(is_better, length, best_lengths)
    return select_best_match(best_costs, best_lengths, distances, max_cost)


@inline
def _write_best_code(
    model: ResidualModel, band: ResidualBand, position: int, x: int, width: int
) -> int:
    """Write the literal or the match of the lowest cost per pixel, and return its length."""
    best_cost, literal = _choose_literal(model, band, x)
    best_length, best_distance = 1, 0
    max_length = min(model.max_length, width - x)
    for group in range(1 + len(band.buckets)):
        if group:
            bucket = band.hashes[group - 1, x]
            distances = position - load(band.buckets, (group - 1, bucket, 0), WIDTH)
        else:
            distances = load(model.nearby, 0, WIDTH)
        limits = best_cost, max_length
        best_cost, length, distance = _evaluate_matches(model, band, position, x, distances, limits)
        if length:
            best_length, best_distance = length, distance
            if length >= GOOD_MATCH_LENGTH:
                break
    if not best_distance:
        band.history[position] = literal
        for channel in range(model.color_channel_count):
            band.literals[0, literal >> 8 * channel & 255] += 1
    for step in range(best_length):
        residual = band.history[np.uint64(position + step - best_distance)]
        band.history[np.uint64(position + step)] = residual
        _write_pixel(model, band, x + step, residual)
        if step < HASHED_END_LENGTH or step >= best_length - HASHED_END_LENGTH:
            insert_in_buckets(band.buckets, band.hashes, position + step, x + step)
    return best_length


@inline
def _write_pixel(model: ResidualModel, band: ResidualBand, x: int, residual: Any) -> None:
    """Record the colour that `residual` gives at column `x`, and its errors."""
    row, words = band.row, band.words
    column = np.uint64(x)
    following = column + np.uint64(1)
    predicted = _predict_words(model, words[CURRENT, column], words[ABOVE, following])
    # Alternate bytes are added separately, so that no carry enters the next channel.
    even = (predicted & 0x00FF00FF) + (residual & 0x00FF00FF) & 0x00FF00FF
    shown = even | (predicted & 0xFF00FF00) + (residual & 0xFF00FF00) & 0xFF00FF00
    words[CURRENT, following] = np.int32(shown)
    red = row[LEVEL, column] - np.float32(shown & 255)
    green = row[LEVEL + 1, column] - np.float32(shown >> 8 & 255)
    blue = row[LEVEL + 2, column] - np.float32(shown >> 16 & 255)
    for axis in range(3):
        fraction = np.float32(model.chroma_right if axis else model.luma_right)
        carried = row[ERROR + axis, column] * row[CARRY, column] * fraction
        row[ERROR + axis, following] = carried + _project_error(row, axis, column, red, green, blue)
