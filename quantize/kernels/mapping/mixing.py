"""Shared kernels of the dithers: reading pixels and patterns, and mixing colours as light.

A mix of palette entries is their weighted mean. A colour vector holds sixteen colours in 64 lanes:
sixteen each of red, green and blue over mid-grey, and then of the transparency T. Light runs from 0
to 255. It is linear light if `is_linear` is set, and otherwise sRGB levels.

Mixes are found by the Frank-Wolfe method: each step picks one entry, and moves the mix towards it
by the step size that minimises the error. A step is cheap and adds at most one entry, but the
result only approximates the best mix.
"""

from typing import Annotated, Any

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Ints, Singles, inline, requires
from ...jit.simd import (
    BLOCK_LANES,
    WIDTH,
    Lanes,
    gather,
    join,
    load,
    maximum,
    minimum,
    ramp,
    shuffle,
    splat,
    square_root,
    store,
    where,
)
from ..image.perceptual import linear_to_srgb, srgb_to_linear
from ..image.pixels import (
    OPAQUE,
    Raster,
    clamp_levels,
    clear_transparent_pixels,
    composite_over_grey,
    compute_transparency,
    extract_channel,
    load_pixels,
    round_to_int32,
)
from .nearest import ExactColors, PaletteIndex, find_best_scores, look_up_exact_colors

# The number of nodes along each axis of a look-up table over the RGB cube, from level 0 to 255.
NODES_PER_AXIS = 33
# The nodes per level, 32 / 255, rounded up in fixed point with 16 bits of fraction.
NODES_PER_LEVEL = 8225

# The weights of red, green and blue in the luminance of sRGB.
LUMINANCE_WEIGHTS = (0.2126, 0.7152, 0.0722)
RED_LUMINANCE, GREEN_LUMINANCE, BLUE_LUMINANCE = LUMINANCE_WEIGHTS
# The weight of squared errors in chroma and in T, relative to those in luminance. It is low so
# that a mix of greys has the luminance of the colour that it represents.
CHROMA_WEIGHT = 0.3
# The inner product by which a plane must separate a colour from the gamut to prove it outside.
OUTSIDE_MARGIN = 0.02

# The maximum number of entries in a mix.
MIX_SLOT_COUNT = 4
# The steps that refine a mix, for a palette that is small enough to be searched without a grid.
# A larger one takes only enough to fill the slots.
SMALL_PALETTE_STEPS = 9
# The factor by which the search distance grows at each step.
SEARCH_GROWTH = 1.2

# The light of each palette entry, as planes of red, green, blue and T.
EntryLight = Annotated[Singles, "4 256"]
# The distance in levels from each palette entry to the nearest different one.
Spacing = Annotated[Singles, "256"]

PATTERN_SIDE = 64
# A tile of 64 × 64 values, whose first sixteen columns are repeated on the right so that a vector
# never wraps. A value holds two thresholds from 0 to 255: one in its low byte, and one above that.
Pattern = Annotated[Ints, "64 80"]


@inline
def get_vector_start(y: int, x: int, width: int, area: int) -> int:
    """Return the flat position at which to load the sixteen pixels that include (y, x).

    A row's last vector overlaps the one before it instead of passing the end of the row. In an
    image narrower than a vector it runs into the next rows, but never past the last pixel.
    """
    last_x = max(width - WIDTH, 0)
    return min(y * width + min(x, last_x), area - WIDTH)


@inline
def read_pixels(raster: Raster, exact: ExactColors, start: int) -> Any:
    """Return sixteen packed pixels, which of them are exact colours, and the indices of those."""
    pixels = clear_transparent_pixels(load_pixels(raster.row, 0, start, raster.channels))
    is_exact, indices = look_up_exact_colors(pixels, exact)
    return pixels, is_exact, indices


@inline
def read_pattern(pattern: Array, y: int, x: int) -> Lanes:
    """Return the values of the tiled pattern for sixteen pixels from (y, x) on."""
    return load(pattern, (y & (PATTERN_SIDE - 1), x & (PATTERN_SIDE - 1)), WIDTH)


@inline
def join_channels(red: Lanes, green: Lanes, blue: Lanes, t: Lanes) -> Lanes:
    """Return the colour vector with these four channels."""
    return join(join(red, green), join(blue, t))


@inline
def join_opaque_channels(red: Lanes, green: Lanes, blue: Lanes) -> Lanes:
    """Return the colour vector with these three channels, and a T of zero."""
    return join_channels(red, green, blue, splat(np.float32(0), WIDTH))


@inline
def broadcast_channels(values: Lanes) -> Lanes:
    """Return a colour vector with the same sixteen values in every channel."""
    return join_channels(values, values, values, values)


@inline
def split_channels(colors: Lanes) -> Any:
    """Return the red, green, blue and T of a colour vector."""
    return (
        shuffle(colors, WIDTH, 1, (0,)),
        shuffle(colors, WIDTH, 1, (16,)),
        shuffle(colors, WIDTH, 1, (32,)),
        shuffle(colors, WIDTH, 1, (48,)),
    )


@inline
def unpack_light(words: Lanes, alpha: int, is_linear: int) -> Lanes:
    """Return packed colours as a colour vector of light. Without `alpha` they count as opaque."""
    if alpha:
        red, green, blue = (
            composite_over_grey(words, 0),
            composite_over_grey(words, 1),
            composite_over_grey(words, 2),
        )
        t = compute_transparency(words)
    else:
        red, green, blue = (
            extract_channel(words, 0),
            extract_channel(words, 1),
            extract_channel(words, 2),
        )
        t = splat(np.float32(0), WIDTH)
    if is_linear:
        red = srgb_to_linear(red) * 255
        green = srgb_to_linear(green) * 255
        blue = srgb_to_linear(blue) * 255
    return join_channels(red, green, blue, t)


@inline
def encode_levels(light: Lanes, is_linear: int) -> Lanes:
    """Return a colour vector of light as one of sRGB levels, after clamping it to its range."""
    red, green, blue, t = split_channels(clamp_levels(light))
    if is_linear:
        red = linear_to_srgb(red * (1 / 255))
        green = linear_to_srgb(green * (1 / 255))
        blue = linear_to_srgb(blue * (1 / 255))
    return join_channels(red, green, blue, t)


@inline
def select_node(pixels: Lanes, thresholds: Lanes) -> Lanes:
    """Return the index of a table node next to each packed colour, with blue varying fastest.

    The threshold decides whether each channel is rounded up or down. Over all thresholds from 0 to
    255 the nodes average to the colour, so dithering replaces interpolation.
    """
    node = splat(np.int32(0), WIDTH)
    for channel_index in range(3):
        level = (pixels >> (8 * channel_index)) & 255
        node = node * NODES_PER_AXIS + ((level * NODES_PER_LEVEL + (thresholds << 8)) >> 16)
    return node


@inline
def find_nearest_indices(
    levels: Lanes, pixels: Lanes, palette_index: PaletteIndex, alpha: int
) -> Lanes:
    """Return the indices of the entries nearest to a colour vector of levels.

    Where the packed source pixel is opaque, so is the entry.
    """
    red, green, blue, t = split_channels(round_to_int32(clamp_levels(levels)))
    green_t = green
    if alpha:
        # The search allows translucent entries exactly where T is not zero.
        t = where((pixels & OPAQUE) == OPAQUE, 0, maximum(t, 1))
        green_t = green | (t << 16)
    red_blue = red | (blue << 16)
    return find_best_scores(red_blue << 6, green_t << 6, palette_index, alpha) & 255


@inline
def _compute_dot_factors(colors: Lanes) -> Any:
    """Return what `_weighted_dot(colors, other)` multiplies each channel of `other` by."""
    red, green, blue, t = split_channels(colors)
    luminance = red * RED_LUMINANCE + green * GREEN_LUMINANCE + blue * BLUE_LUMINANCE
    red_chroma = (red - luminance) * CHROMA_WEIGHT
    green_chroma = (green - luminance) * CHROMA_WEIGHT
    blue_chroma = (blue - luminance) * CHROMA_WEIGHT
    luminance_factor = luminance - (red_chroma + green_chroma + blue_chroma)
    return (
        red_chroma + luminance_factor * RED_LUMINANCE,
        green_chroma + luminance_factor * GREEN_LUMINANCE,
        blue_chroma + luminance_factor * BLUE_LUMINANCE,
        t * CHROMA_WEIGHT,
    )


@inline
def _compute_weighted_dot(first: Lanes, second: Lanes) -> Lanes:
    """Return the inner products of two colour vectors, in the metric by which mixes are chosen.

    It counts luminance in full, and T and each channel's departure from the luminance by
    CHROMA_WEIGHT.
    """
    factors = _compute_dot_factors(first)
    red, green, blue, t = split_channels(second)
    return factors[0] * red + factors[1] * green + factors[2] * blue + factors[3] * t


@inline
def compute_step_size(target: Lanes, mix: Lanes, other: Lanes) -> Lanes:
    """Return the weight of `other`, from 0 to 1, that brings `mix` closest to `target`."""
    step = other - mix
    # The small constant avoids a division by zero where `other` is the mix.
    weight = _compute_weighted_dot(target - mix, step) / (_compute_weighted_dot(step, step) + 1e-9)
    return minimum(maximum(weight, 0), 1)


@inline
def _find_furthest_entry(direction: Lanes, entries: Array) -> Any:
    """Return the light of the entry that lies furthest in `direction`, and their inner product."""
    red_factor, green_factor, blue_factor, _ = _compute_dot_factors(direction)
    red = green = blue = splat(np.float32(0), WIDTH)
    largest = splat(np.float32(-np.inf), WIDTH)
    for index in range(len(entries)):
        entry = entries[index]
        product = red_factor * entry[0] + green_factor * entry[1] + blue_factor * entry[2]
        is_further = product > largest
        largest = maximum(product, largest)
        red = where(is_further, entry[0], red)
        green = where(is_further, entry[1], green)
        blue = where(is_further, entry[2], blue)
    return join_opaque_channels(red, green, blue), largest


@kernel
@requires("count >= 1", "n % 16 == 0")
def project_colors(
    light: Annotated[Singles, "3 n"],
    entries: Annotated[Singles, "count 3"],
    step_count: int,
    out: Annotated[Singles, "3 n"],
) -> None:
    """Project colours onto the convex hull of a palette, which is all that it can mix.

    Args:
        light: (3, n), read. The colours, as planes of red, green and blue light.
        entries: (count, 3), read. The light of each palette entry.
        step_count: The number of Frank-Wolfe steps.
        out: (3, n), written. The nearest mix to each colour. A colour that is not shown to lie
            outside the hull is copied exactly.
    """
    zero = splat(np.float32(0), WIDTH)
    for offset in range(0, light.shape[1], WIDTH):
        target = join_opaque_channels(
            load(light, (0, offset), WIDTH),
            load(light, (1, offset), WIDTH),
            load(light, (2, offset), WIDTH),
        )
        mix = join_opaque_channels(zero + entries[0, 0], zero + entries[0, 1], zero + entries[0, 2])
        margin = zero
        for _ in range(step_count):
            residual = target - mix
            entry, product = _find_furthest_entry(residual, entries)
            # A target that lies further along the residual than every entry is outside the hull.
            margin = maximum(margin, _compute_weighted_dot(residual, target) - product)
            mix += (entry - mix) * broadcast_channels(compute_step_size(target, mix, entry))
        planes = split_channels(where(broadcast_channels(margin) > OUTSIDE_MARGIN, mix, target))
        for plane in range(3):
            store(out, (plane, offset), planes[plane])


@inline
def _gather_opaque_light(indices: Lanes, entries: Array) -> Lanes:
    """Return the light of sixteen palette entries as a colour vector, ignoring their alpha."""
    red = gather(entries[0], indices, np.float32)
    green = gather(entries[1], indices, np.float32)
    blue = gather(entries[2], indices, np.float32)
    return join_opaque_channels(red, green, blue)


@inline
def _find_slot(index: Lanes, indices: Array, weights: Array) -> Lanes:
    """Return the slot of each mix that holds `index`, or else an empty slot, or else −1."""
    chosen = splat(np.int32(-1), WIDTH)
    for slot in range(MIX_SLOT_COUNT):
        chosen = where(load(weights, slot * WIDTH, WIDTH) == 0, slot, chosen)
    for slot in range(MIX_SLOT_COUNT):
        chosen = where(load(indices, slot * WIDTH, WIDTH) == index, slot, chosen)
    return chosen


@inline
def _add_to_mixes(index: Lanes, weight: Lanes, slot: Lanes, indices: Array, weights: Array) -> None:
    """Give entry `index` an additional `weight` in each mix, in `slot`, and scale down the rest."""
    is_in_slot = broadcast_channels(slot) == (ramp(BLOCK_LANES) >> 4)
    scaled = load(weights, 0, BLOCK_LANES) * broadcast_channels(1 - weight)
    store(indices, 0, where(is_in_slot, broadcast_channels(index), load(indices, 0, BLOCK_LANES)))
    store(weights, 0, scaled + where(is_in_slot, broadcast_channels(weight), 0))


@kernel
@requires("n % 16 == 0")
def find_mixes(
    palette_index: PaletteIndex,
    colors: Annotated[Ints, "n"],
    entries: EntryLight,
    spacing: Spacing,
    is_linear: int,
    indices: Annotated[Ints, "n//16 64"],
    weights: Annotated[Singles, "n//16 64"],
) -> None:
    """Approximate each opaque colour by a mix of up to four nearby palette entries.

    Args:
        palette_index: The palette to search. Its grid is updated.
        colors: (n,), read. The packed colours.
        entries: (4, 256), read. The light of each entry.
        spacing: (256,), read. Each entry's distance to the nearest other, in levels.
        is_linear: Whether colours mix in linear light.
        indices: (n / 16, 64), written. A row holds the entries of sixteen mixes, slot by slot.
        weights: (n / 16, 64), written. The weights, in the same layout. Each mix sums to 1.
    """
    step_count = MIX_SLOT_COUNT - 1 if palette_index.has_grid else SMALL_PALETTE_STEPS
    for block in range(len(indices)):
        block_indices, block_weights = indices[block], weights[block]
        pixels = load(colors, block * WIDTH, WIDTH)
        target = unpack_light(pixels, False, is_linear)
        levels = unpack_light(pixels, False, False)

        # Each mix starts as the nearest entry alone, in the first slot.
        nearest = find_nearest_indices(levels, pixels, palette_index, False)
        store(block_indices, 0, broadcast_channels(nearest))
        store(
            block_weights, 0, where(ramp(BLOCK_LANES) < WIDTH, splat(np.float32(1), BLOCK_LANES), 0)
        )
        mix = _gather_opaque_light(nearest, entries)
        distance = gather(spacing, nearest, np.float32)

        for _ in range(step_count):
            # The next entry is sought beyond the colour, in the direction of the residual.
            residual = target - mix
            squares = split_channels(residual * residual)
            gain = distance / square_root(squares[0] + squares[1] + squares[2] + 0.01)
            query = levels + residual * broadcast_channels(gain)
            index = find_nearest_indices(query, pixels, palette_index, False)
            entry = _gather_opaque_light(index, entries)
            slot = _find_slot(index, block_indices, block_weights)
            # An entry for which there is no slot is left out.
            weight = where(slot < 0, 0, compute_step_size(target, mix, entry))
            mix += (entry - mix) * broadcast_channels(weight)
            _add_to_mixes(index, weight, slot, block_indices, block_weights)
            distance *= SEARCH_GROWTH
