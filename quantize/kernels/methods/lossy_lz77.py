"""Lossy LZ77: choose indices that jointly minimise distortion and deflate's rate.

In deflate a match, a copy of earlier pixels, takes about as many bits as three literals, whatever
its length. At each position the kernel evaluates matches at many distances, 16 at a time, and takes
the match or literal with the lowest D + λR per pixel. The parse is greedy.

The candidates are the nearby distances, and those from a hash of the next few pixels, which finds
earlier occurrences of a glyph.

A pixel has three addresses: its column `x`, its `band_offset` from the start of the band, and its
`cursor` in the history, which is `band_offset + HISTORY_MARGIN`.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Bytes, Ints, Singles, inline, requires
from ...jit.simd import (
    WIDTH,
    Lanes,
    convert,
    gather,
    load,
    mask_bits,
    ramp,
    reduce_min,
    reinterpret,
    splat,
    store,
    trailing_zeros,
    where,
)
from ..formats.matches import DEFLATE_MAX_MATCH, DISTANCE, END, START, WINDOW_SIZE
from ..image.pixels import TRANSPARENCY_SCALE, PackedImage
from ..mapping.nearest import ExactColors, PaletteIndex
from .distortion import (
    ALPHA_WEIGHT,
    CARRY,
    DEAD_ZONE,
    ERROR,
    MAX_DISTORTION,
    NEAREST,
    STRICT_WEIGHT,
    WEIGHT,
    DistortionModel,
    diffuse_error,
    prepare_row,
    unpack_coordinates,
)
from .match_search import (
    GOOD_MATCH_LENGTH,
    HASHED_END_LENGTH,
    approximate_log2,
    hash_windows,
    insert_in_buckets,
    select_best_match,
)

# The match kind, which is also the source's stride per pixel. A run repeats one earlier pixel.
RUN_MATCH, COPY_MATCH = 0, 1
MIN_LOSSY_MATCH = 3
# A flat span of at least this length is written without a search.
MIN_FLAT_RUN = 12
# Padding before and after the pixels of `Lz77Band.history`, for loads by inactive lanes.
HISTORY_MARGIN = 320
# A run of any index but the previous one needs a literal first. Its cost, in distance doublings.
NEW_RUN_DOUBLINGS = 6
# Added to the cost of a literal other than the nearest entry, so that the nearest wins ties.
TIE_BREAK = 0.05
# Prevents holes in translucent shapes: at any λ, a match's alpha error is below half the range.
MAX_ALPHA_ERROR = 127 * TRANSPARENCY_SCALE


class RateModel(NamedTuple):
    """The costs (λ × bits) of literals and matches, and the candidate distances."""

    literal_costs: Annotated[Singles, "entries"]  # for each palette entry
    # For each match length: 1 / length, and the length code's cost per pixel (inf if too short).
    length_costs: Annotated[Singles, "2 260"]
    # Groups of 16 consecutive distances: the largest, and RUN_MATCH or COPY_MATCH.
    nearby: Annotated[Ints, "_ 2"]
    # For each key: the number of pixels that it covers, and 1 / its colour quantization step.
    hash_keys: Annotated[Singles, "keys 2"]
    match_cost: float  # the base cost of a match
    distance_cost: float  # the cost of each doubling of its distance
    quadratic_penalty: float  # the coefficient of the squared distortion in a pixel's cost
    alpha_error_limit: float  # the maximum alpha distortion that a match may add to a pixel


class Lz77Band(NamedTuple):
    """The rows that one kernel call fills, and its state. No match refers outside its band."""

    # Written, initially zeros. The packed coordinates of each pixel's entry, after HISTORY_MARGIN.
    history: Annotated[Ints, "2 >=(stop_row-first_row)*width+640"]
    # Written, initially zeros. For each key and hash value, its latest 16 positions in `history`.
    buckets: Annotated[Ints, "keys 2048 16"]
    hashes: Annotated[Ints, "keys+1 >=width+48"]  # scratch: each key's hashes for this row
    # Written. The START, END and DISTANCE of each copy, in pixels from the start of the image.
    matches: Annotated[Ints, ">=(stop_row-first_row)*width//3 3"]
    first_row: int
    stop_row: int  # exclusive


@kernel
@requires("1 <= entries <= 256", "0 <= first_row < stop_row <= height")
def choose_indices(
    image: PackedImage,
    palette: PaletteIndex,
    exact_colors: ExactColors,
    model: DistortionModel,
    rates: RateModel,
    band: Lz77Band,
    out: Annotated[Bytes, ">=stop_row*width"],
) -> int:
    """Choose the indices of one band of the image, and return the row count of `band.matches`.

    Args:
        image: Read. The source.
        palette: The palette, prepared for search in the model's colour space. Its grid is written.
        exact_colors: Read. The colours whose flat areas must take their nearest entry.
        model: The distortion parameters. Its row state is written.
        rates: Read. The costs of literals and matches.
        band: The rows to fill, and the state of the search, which is written.
        out: Written, in the band's rows. The (height × width,) indices of the whole image.
    """
    width = image.width
    row = model.row
    band_indices = out[band.first_row * width :]
    match_count = 0
    for y in range(band.first_row, band.stop_row):
        prepare_row(image, palette, exact_colors, model, y)
        _hash_row(row, rates.hash_keys, band.hashes, width)
        x = search_stop = 0
        while x < width:
            band_offset = (y - band.first_row) * width + x
            is_flat = row[WEIGHT, x] == STRICT_WEIGHT
            flat_length = _count_flat_pixels(row, x, width) if is_flat else 0
            if flat_length >= MIN_FLAT_RUN:
                _write_flat_run(model, band, band_indices, band_offset, x, flat_length)
                x += flat_length
                continue
            # The baseline is the literal cost of the nearest entry, excluding its distortion. For
            # this pixel only, that distortion therefore replaces the dead zone.
            row[DEAD_ZONE, x] = diffuse_error(model, int(row[NEAREST, x]), x, model.alpha)
            if x + MIN_FLAT_RUN > search_stop:
                search_stop = _find_search_stop(row, x, width)
            match = _find_best_match(model, rates, band, band_offset, x, search_stop)
            _write_match(model, band, band_indices, band_offset, x, match)
            length, distance, kind = match
            if kind == COPY_MATCH and length >= MIN_LOSSY_MATCH:
                band.matches[match_count, START] = y * width + x
                band.matches[match_count, END] = y * width + x + length
                band.matches[match_count, DISTANCE] = distance
                match_count += 1
            x += length
    return match_count


@inline
def _hash_row(row: Array, keys: Array, hashes: Array, width: int) -> None:
    """Write each position's bucket under each key, from the rounded targets that start there."""
    rounded = hashes[len(keys)]
    for key in range(len(keys)):
        for x in range(0, width + WIDTH, WIDTH):
            color = convert(load(row, (0, x), WIDTH) * keys[key, 1], np.int32)
            for axis in range(1, 4):
                color = color * 61 + convert(load(row, (axis, x), WIDTH) * keys[key, 1], np.int32)
            store(rounded, x, color)
        hash_windows(rounded, int(keys[key, 0]), width, hashes[key])


@inline
def _count_flat_pixels(row: Array, x: int, width: int) -> int:
    """Return the number of flat pixels from `x` on that must take the same entry."""
    end = x
    while end < width:
        is_flat = load(row, (WEIGHT, end), WIDTH) == STRICT_WEIGHT
        is_same = is_flat & (load(row, (NEAREST, end), WIDTH) == row[NEAREST, x])
        if mask_bits(is_same) != 2**WIDTH - 1:
            return min(end + trailing_zeros(~mask_bits(is_same)), width) - x
        end += WIDTH
    return width - x


@inline
def _find_search_stop(row: Array, x: int, width: int) -> int:
    """Return the column at which matches from `x` end: one vector into the next long flat span.

    Evaluating the rest of that span would take most of the time of a screenshot.
    """
    for start in range(x // WIDTH * WIDTH + WIDTH, width - WIDTH, WIDTH):
        if _count_flat_pixels(row, start, start + WIDTH) == WIDTH:
            return start + WIDTH
    return width


@inline
def _write_flat_run(
    model: DistortionModel, band: Lz77Band, out: Array, band_offset: int, x: int, length: int
) -> None:
    """Write the entry of `length` flat pixels, and set their residual errors to 0."""
    entry = int(model.row[NEAREST, x])
    cursor = band_offset + HISTORY_MARGIN
    for step in range(length):
        out[np.uint64(band_offset + step)] = entry
        band.history[0, np.uint64(cursor + step)] = model.packed_coordinates[0, entry]
    if model.alpha:
        for step in range(length):
            band.history[1, np.uint64(cursor + step)] = model.packed_coordinates[1, entry]
    for axis in range(3 + model.alpha):
        for step in range(x + 1, x + length + 1):
            model.row[ERROR + axis, np.uint64(step)] = 0


@inline
def _find_best_match(
    model: DistortionModel, rates: RateModel, band: Lz77Band, band_offset: int, x: int, stop: int
) -> Any:
    """Return the length, distance and kind of the best match from column `x`, up to `stop`.

    A distance of 0 means the nearest entry as a literal.
    """
    cursor = band_offset + HISTORY_MARGIN
    best_cost = rates.literal_costs[int(model.row[NEAREST, x])]
    best_length, best_distance, best_kind = 1, 0, RUN_MATCH
    nearby_count = len(rates.nearby)
    group_count = nearby_count + len(band.buckets) if stop - x >= MIN_LOSSY_MATCH else 0
    for group in range(group_count):
        is_nearby = group < nearby_count
        if is_nearby:
            if rates.nearby[group, 0] - WIDTH >= band_offset:
                continue
            distances = rates.nearby[group, 0] - ramp(WIDTH)
            kind = int(rates.nearby[group, 1])
        else:
            key = group - nearby_count
            distances = cursor - load(band.buckets, (key, band.hashes[key, x], 0), WIDTH)
            kind = COPY_MATCH
        match_costs = _compute_match_costs(distances, kind, band_offset, rates)
        if not mask_bits(match_costs < np.inf):
            continue
        candidates = distances, kind, is_nearby, match_costs
        max_length = min(DEFLATE_MAX_MATCH, stop - x)
        best_cost, length, distance = _evaluate_matches(
            model, rates, band.history, cursor, x, candidates, best_cost, max_length
        )
        if length:
            best_length, best_distance, best_kind = length, distance, kind
            if length >= GOOD_MATCH_LENGTH:
                break
    return best_length, best_distance, best_kind


@inline
def _compute_match_costs(distances: Lanes, kind: int, band_offset: int, rates: RateModel) -> Lanes:
    """Return the cost of a match at each of 16 `distances`, infinite for an invalid one."""
    doublings = approximate_log2(distances)
    if kind == RUN_MATCH:
        doublings = where(distances == 1, splat(np.float32(0), WIDTH), NEW_RUN_DOUBLINGS)
    is_valid = (distances > 0) & (distances <= min(band_offset, WINDOW_SIZE))
    return where(is_valid, doublings * rates.distance_cost + rates.match_cost, np.inf)


@inline
def _evaluate_matches(
    model: DistortionModel,
    rates: RateModel,
    history: Array,
    cursor: int,
    x: int,
    candidates: Any,
    max_cost: Any,
    max_length: int,
) -> Any:
    """Return the lowest cost per pixel among 16 matches, with that match's length and distance.

    If none costs less than `max_cost`, that is returned with a length of 0. `cursor` is the
    position of column `x` in `history`. `candidates` holds the distances, their kind, whether they
    are consecutive, and their base costs. All 16 matches are extended together, one pixel at a
    time.
    """
    distances, kind, is_consecutive, match_costs = candidates
    row = model.row
    luma_right = np.float32(model.luma_right)
    chroma_right = np.float32(model.chroma_right)
    literal_cost = rates.literal_costs[int(row[NEAREST, x])] + np.float32(TIE_BREAK)
    sources = cursor - distances
    first_source = np.int64(reduce_min(sources))
    y_error = splat(row[ERROR, x], WIDTH)
    x_error = splat(row[ERROR + 1, x], WIDTH)
    b_error = splat(row[ERROR + 2, x], WIDTH)
    distortion = where(match_costs < np.inf, splat(np.float32(0), WIDTH), np.inf)
    best_costs = splat(max_cost, WIDTH)
    best_lengths = splat(np.int32(0), WIDTH)
    length = 0
    # A match whose distortion alone exceeds `max_cost` is unlikely to recover.
    while length < max_length and (
        length <= MIN_LOSSY_MATCH or mask_bits(distortion < max_cost * np.float32(length))
    ):
        column = np.uint64(x + length)
        offset = length * kind
        words = _load_history(history, 0, sources, first_source, offset, is_consecutive)
        shown = unpack_coordinates(words)
        carry = row[CARRY, column]
        y_error = y_error * (carry * luma_right) + (row[0, column] - shown[0])
        x_error = x_error * (carry * chroma_right) + (row[1, column] - shown[1])
        b_error = b_error * (carry * chroma_right) + (row[2, column] - shown[2])
        error = (y_error * y_error + x_error * x_error + b_error * b_error) * row[WEIGHT, column]
        if model.alpha:
            words = _load_history(history, 1, sources, first_source, offset, is_consecutive)
            alpha_delta = row[3, column] - reinterpret(words, np.float32)
            alpha_error = alpha_delta * alpha_delta * row[ALPHA_WEIGHT, column]
            error += alpha_error
            is_speck = alpha_error > np.float32(rates.alpha_error_limit) + row[DEAD_ZONE, column]
            distortion = where(is_speck | (abs(alpha_delta) >= MAX_ALPHA_ERROR), np.inf, distortion)
        distortion = where(error > row[MAX_DISTORTION, column], np.inf, distortion)
        error -= row[DEAD_ZONE, column]
        # Far inside the dead zone, the quadratic term also cancels part of the negative cost.
        error += error * error * np.float32(rates.quadratic_penalty)
        # A match cannot read pixels that it has not written yet.
        distortion = where(distances > offset, distortion + error, np.inf)
        length += 1
        costs = (distortion + match_costs) * rates.length_costs[0, np.uint64(length)]
        costs += rates.length_costs[1, np.uint64(length)]
        if length == 1:
            # A match of one pixel is a literal, charged as if it were the nearest entry. It may
            # beat that entry, which was found without the error from the left.
            costs = distortion + literal_cost
        is_better = costs < best_costs
        best_costs = where(is_better, costs, best_costs)
        best_lengths = where(is_better, length, best_lengths)
    return select_best_match(best_costs, best_lengths, distances, max_cost)


@inline
def _load_history(
    history: Array, plane: int, sources: Lanes, first_source: Any, offset: int, is_consecutive: bool
) -> Lanes:
    """Return the words at `sources + offset`. For consecutive sources, a load replaces a gather."""
    if is_consecutive:
        return load(history, (plane, first_source + offset), WIDTH)
    return gather(history[plane], sources + offset, np.int32)


@inline
def _write_match(
    model: DistortionModel, band: Lz77Band, out: Array, band_offset: int, x: int, match: Any
) -> None:
    """Write the indices of `match`, from `_find_best_match`, with their errors and hashes."""
    length, distance, kind = match
    row = model.row
    cursor = band_offset + HISTORY_MARGIN
    entry = int(row[NEAREST, x])
    for step in range(length):
        if distance:
            # Two entries may have the same coordinates, and a flat pixel needs its own.
            copied = out[np.uint64(band_offset - distance + step * kind)]
            is_flat = row[WEIGHT, x + step] == STRICT_WEIGHT
            entry = int(row[NEAREST, x + step] if is_flat else copied)
            diffuse_error(model, entry, x + step, model.alpha)
        out[np.uint64(band_offset + step)] = entry
        for plane in range(1 + model.alpha):
            word = model.packed_coordinates[plane, np.uint64(entry)]
            band.history[plane, np.uint64(cursor + step)] = word
        if step < HASHED_END_LENGTH or step >= length - HASHED_END_LENGTH:
            insert_in_buckets(band.buckets, band.hashes, cursor + step, x + step)
