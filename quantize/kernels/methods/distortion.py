"""The distortion D of rate–distortion optimisation, and the remapping of refined cells.

A pixel's distortion is its squared distance from its *target* in a perceptual colour space, times
the masking weight of its cell. The target is the source plus the error diffused from its
neighbours, so that each pixel compensates for the previous one. D is prepared one row at a time.

The colour axes are Y (brightness), X (red–green) and B (blue–yellow), and then transparency.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Bytes, Flag, Ints, Singles, inline
from ...jit.simd import (
    WIDTH,
    Lanes,
    convert,
    gather,
    load,
    mask_bits,
    maximum,
    minimum,
    pair_dot,
    ramp,
    splat,
    store,
    where,
)
from ..image.perceptual import XybAxes, srgb_to_scaled_xyb
from ..image.pixels import (
    OPAQUE,
    PAD_BEFORE,
    PackedImage,
    composite_over_grey,
    compute_transparency,
    load_words,
)
from ..mapping.nearest import (
    EXACT_HASH_SHIFT,
    EXACT_SLOT_COUNT,
    ExactColors,
    PaletteIndex,
    ScoreTable,
    find_best_scores,
    look_up_exact_colors,
    pack_levels,
    search_all_entries,
)
from ..metrics.text_detection import is_in_run
from ..metrics.texture import load_cell_values

# The planes of `DistortionModel.row`. The first four hold each pixel's target.
ERROR = 4  # four planes: each pixel's residual error, stored one column to its right
WEIGHT = 8  # the weight of a squared error in colour
ALPHA_WEIGHT = 9  # the weight of a squared error in transparency
# The distortion that is not charged, because even the nearest entry has about as much. It is
# subtracted without a clamp, so a low-error pixel of a match offsets a high-error one.
DEAD_ZONE = 10
CARRY = 11  # the factor on the error diffused from the left, from 0 to about 2
NEAREST = 12  # the entry nearest to the target
MAX_DISTORTION = 13  # the pixel's maximum distortion in colour and opacity, at any λ
ROW_PLANE_COUNT = 14
# The weight of a pixel that must take its nearest entry.
STRICT_WEIGHT = 2.0**30
# One squared level in the distances of `find_best_scores`.
DISTANCE_UNIT = 4096


class DistortionModel(NamedTuple):
    """The parameters of distortion and error diffusion. Only `row` is written."""

    alpha: Flag  # whether transparency is an axis
    coordinates: Annotated[Singles, "4 entries"]  # the palette, as one plane per axis
    # The palette as two words per entry. The first has Y, X and B in 10, 11 and 11 bits of quarter
    # levels. The second has the bits of the transparency, a float32.
    packed_coordinates: Annotated[Ints, "2 entries"]
    weights: Annotated[Singles, "_ >=width//4"]  # each cell's masking weight
    # For each text cell, the error in levels that a pixel may have beyond its nearest entry's. It
    # is 0 for other cells, whose errors are unbounded.
    tolerances: Annotated[Singles, "_ >=width//4"]
    axes: XybAxes  # the perceptual colour space
    row: Annotated[Singles, "14 >=width+48"]  # the current row's planes, initially zeros
    luma_right: float  # the fraction of the Y error that is diffused to the next pixel
    chroma_right: float  # the same for X and B
    luma_down: float  # the fraction of the Y or transparency error that is diffused to the next row
    chroma_down: float  # the same for X and B
    diffusion_cap: float  # the maximum diffused error on any axis, in levels
    dead_zone_factor: float  # the dead zone, as a multiple of the nearest entry's distortion
    diffusion_per_weight: float  # 1 / the masking weight at which diffusion is at full strength
    tilt: float  # the fraction of diffusion redirected from down to right in the smoothest areas


@inline
def unpack_coordinates(words: Lanes) -> Any:
    """Return Y, X and B from the first words of `DistortionModel.packed_coordinates`."""
    return (
        convert(words & 1023, np.float32) * 0.25,
        convert(words & 2047 << 10, np.float32) * 2.0**-12,
        convert(words >> 21, np.float32) * 0.25,
    )


@inline
def prepare_row(
    image: PackedImage,
    palette: PaletteIndex,
    exact_colors: ExactColors,
    model: DistortionModel,
    y: int,
) -> None:
    """Fill `model.row` for row `y`, from the source and the errors in its ERROR planes.

    `diffuse_error` recorded those errors for the row above. Lossy LZW leaves them zero, and
    diffuses downwards itself.

    A pixel is *flat* if its colour is in `exact_colors` and equals a neighbour's, or if it is
    transparent. Flat pixels must take their own entries, so that no noise enters a flat area. In a
    text cell no error is diffused, every pixel in a run is flat, and the distortion of the other
    pixels is bounded.
    """
    width = image.width
    for x in range(0, width, WIDTH):
        words = load_words(image, y, x)
        # Most vectors of a screenshot are one flat colour, which needs only one look-up.
        hashed = image.values[PAD_BEFORE + y * width + x] * exact_colors.multiplier
        slot = np.uint64(hashed >> EXACT_HASH_SHIFT & EXACT_SLOT_COUNT - 1)
        if mask_bits(words != exact_colors.words[slot]):
            _prepare_mixed_vector(image, palette, exact_colors, model, words, y, x)
        else:
            _prepare_flat_vector(model, exact_colors.labels[slot], x)


@inline
def _prepare_flat_vector(model: DistortionModel, entry: int, x: int) -> None:
    """Fill the row state for 16 flat pixels that all take `entry`."""
    row = model.row
    for axis in range(3 + model.alpha):
        store(row, (axis, x), splat(model.coordinates[axis, entry], WIDTH))
    store(row, (NEAREST, x), splat(np.float32(entry), WIDTH))
    store(row, (WEIGHT, x), splat(np.float32(STRICT_WEIGHT), WIDTH))
    store(row, (ALPHA_WEIGHT, x), splat(np.float32(STRICT_WEIGHT), WIDTH))
    store(row, (DEAD_ZONE, x), splat(np.float32(0), WIDTH))
    store(row, (CARRY, x), splat(np.float32(0), WIDTH))
    store(row, (MAX_DISTORTION, x), splat(np.float32(np.inf), WIDTH))


@inline
def _prepare_mixed_vector(
    image: PackedImage,
    palette: PaletteIndex,
    exact_colors: ExactColors,
    model: DistortionModel,
    words: Lanes,
    y: int,
    x: int,
) -> None:
    """Fill the row state for the 16 pixels `words`, of which any may be flat."""
    row = model.row
    is_repeated = (load_words(image, y, x - 1) == words) | (load_words(image, y, x + 1) == words)
    if y:
        is_repeated = is_repeated | (load_words(image, y - 1, x) == words)
    is_flat = is_repeated | (words == 0)
    flat_entries = splat(np.int32(0), WIDTH)
    if mask_bits(is_flat):
        is_exact, entries = look_up_exact_colors(words, exact_colors)
        is_flat = is_flat & is_exact
        flat_entries = where(is_exact, entries, 0)
    weight = load_cell_values(model.weights, y, x)
    is_opaque = words & OPAQUE == OPAQUE
    # Diffusion prevents banding in smooth areas, but only adds noise on edges. The weight is a
    # proxy for smoothness, so a cell that a search has reweighted also gets more diffusion.
    diffusion = minimum(weight * model.diffusion_per_weight, 1)
    tolerance = load_cell_values(model.tolerances, y, x)
    is_text = tolerance > 0
    diffusion = where(is_text, 0, diffusion)
    # In the smoothest areas, matches appear as streaks unless their own row compensates. The tilt
    # starts at a weight of 2/3, and is complete at 1.
    tilt = minimum(maximum(weight * 3 - 2, 0), 1) * model.tilt

    color = srgb_to_scaled_xyb(
        composite_over_grey(words, 0),
        composite_over_grey(words, 1),
        composite_over_grey(words, 2),
        model.axes,
    )
    source = color[0], color[1], color[2], compute_transparency(words)
    for axis in range(3 + model.alpha):
        fraction = model.chroma_down if 0 < axis < 3 else model.luma_down
        from_above = load_error_above(row, ERROR + axis, x) * (
            diffusion * (1 - tilt * 0.5) * fraction
        )
        is_undiffused = is_opaque if axis == 3 else is_flat
        target = source[axis] + where(is_undiffused, 0, from_above)
        store(row, (axis, x), target)

    nearest, distance = _find_nearest_entries(row, x, is_opaque, palette, model.alpha)
    nearest = where(is_flat, flat_entries, nearest)
    if mask_bits(is_text) & ~mask_bits(is_flat):
        # A line is a flat area that is one pixel thick. It is solid if all of it takes one entry.
        is_flat = is_flat | (is_text & is_in_run(image, y, x))
    if mask_bits(is_flat):
        _set_targets(model, is_flat, nearest, x)
    min_error = convert(distance, np.float32) * (1 / DISTANCE_UNIT)
    dead_zone = min_error * weight * model.dead_zone_factor
    max_distortion = where(is_text, (min_error + tolerance * tolerance) * weight, np.inf)
    store(row, (MAX_DISTORTION, x), where(is_flat, np.inf, max_distortion))
    store(row, (NEAREST, x), convert(nearest, np.float32))
    store(row, (WEIGHT, x), where(is_flat, STRICT_WEIGHT, weight))
    store(row, (ALPHA_WEIGHT, x), where(is_flat | is_opaque, STRICT_WEIGHT, weight))
    store(row, (DEAD_ZONE, x), where(is_flat, 0, dead_zone))
    store(row, (CARRY, x), where(is_flat, 0, diffusion * (1 + tilt)))


@inline
def _set_targets(model: DistortionModel, mask: Lanes, entries: Lanes, x: int) -> None:
    """Set the targets of the pixels selected by `mask` to the coordinates of `entries`."""
    for axis in range(3 + model.alpha):
        target = load(model.row, (axis, x), WIDTH)
        coordinates = gather(model.coordinates[axis], entries, np.float32)
        store(model.row, (axis, x), where(mask, coordinates, target))


@inline
def load_error_above(row: Array, plane: int, x: int) -> Lanes:
    """Return the errors of the three pixels above, in Floyd and Steinberg's ratio of 1 : 5 : 3."""
    error = load(row, (plane, x), WIDTH) * (1 / 9)
    error += load(row, (plane, x + 1), WIDTH) * (5 / 9)
    error += load(row, (plane, x + 2), WIDTH) * (3 / 9)
    return error


@inline
def _find_nearest_entries(
    row: Array, x: int, is_opaque: Lanes, palette: PaletteIndex, alpha: int
) -> Any:
    """Return the entries nearest to 16 targets, and the distances in DISTANCE_UNIT."""
    # Any transparency at all lets a pixel take a translucent entry.
    target_transparency = where(is_opaque, 0, maximum(_load_levels(row, 3, x), 0.25))
    target = _load_levels(row, 0, x), _load_levels(row, 1, x), _load_levels(row, 2, x)
    first, second = pack_levels(target[0], target[1], target[2], target_transparency)
    best = find_best_scores(first, second, palette, alpha)
    return best & 255, best + (pair_dot(first, first) + pair_dot(second, second))


@inline
def _load_levels(row: Array, axis: int, x: int) -> Lanes:
    """Return 16 targets along one axis, clipped to the range from 0 to 255."""
    return minimum(maximum(load(row, (axis, x), WIDTH), 0), 255)


@inline
def diffuse_error(model: DistortionModel, entry: int, x: int, alpha: int) -> Any:
    """Record the residual error of `entry` at column `x`, and return its distortion."""
    row = model.row
    column = np.uint64(x)  # An unsigned index needs no wraparound check.
    cap = np.float32(model.diffusion_cap)
    squared = np.float32(0)
    for axis in range(3 + alpha):
        # Transparency is not diffused to the right. The product avoids a branch.
        fraction = np.float32(model.luma_right if axis == 0 else model.chroma_right * (axis < 3))
        error = row[axis, column] + row[ERROR + axis, column] * row[CARRY, column] * fraction
        error -= model.coordinates[axis, np.uint64(entry)]
        row[ERROR + axis, column + np.uint64(1)] = min(max(error, -cap), cap)
        squared += error * error
    return squared * row[WEIGHT, column]


@kernel
def remap_selected_pixels(
    image: PackedImage,
    colors: ExactColors,
    cells: Annotated[Singles, "(height+3)//4 (width+15)//16*4"],
    table: ScoreTable,
    axes: XybAxes,
    palette: Ints,
    index_map: Ints,
    indices: Annotated[Bytes, "width*height+16"],
) -> None:
    """Map the pixels of selected cells, and runs of selected colours, to their nearest entries.

    Args:
        image: Read. The source.
        colors: Read. The selected colours. Their labels are ignored.
        cells: Read. Above 0 for each selected cell, and 0 for the others.
        table: Read. The palette, laid out for a search in the colour space `axes`.
        axes: Read. The perceptual colour space.
        palette: Read. Its packed colours.
        index_map: Read. The new index of each old entry, or -1 to select all of its pixels.
        indices: Read and written. Each pixel's index, old on entry, and then a vector of zeros.
    """
    _, width, height = image
    for y in range(height):
        for x in range(0, width, WIDTH):
            words = load_words(image, y, x)
            is_inside = ramp(WIDTH) < width - x
            old = convert(load(indices, y * width + x, WIDTH), np.int32)
            new = gather(index_map, where(is_inside, old, 0), np.int32)
            # Most pixels of a screenshot have their exact colour already.
            is_inexact = gather(palette, maximum(new, 0), np.int32) != words
            is_selected = is_inexact & (load_cell_values(cells, y, x) > 0) | (new < 0)
            if mask_bits(is_inexact):
                is_shared = is_inexact & look_up_exact_colors(words, colors)[0]
                if mask_bits(is_shared):
                    is_selected = is_selected | is_shared & is_in_run(image, y, x)
            if mask_bits(is_selected):
                new = where(is_selected, _search_nearest_entries(words, table, axes), new)
            store(indices, y * width + x, convert(where(is_inside, new, old), np.uint8))


@inline
def _search_nearest_entries(words: Lanes, table: ScoreTable, axes: Array) -> Lanes:
    color = srgb_to_scaled_xyb(
        composite_over_grey(words, 0),
        composite_over_grey(words, 1),
        composite_over_grey(words, 2),
        axes,
    )
    first, second = pack_levels(color[0], color[1], color[2], compute_transparency(words))
    return search_all_entries(first, second, table, True) & 255
