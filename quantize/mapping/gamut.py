"""Bring colours within the gamut of a palette, as a look-up table over the RGB cube.

The gamut is every colour that the entries can mix, which is their convex hull. The error of a
colour outside it would accumulate, change its hue, and smear into its neighbours.

Clipping moves only the colours outside the gamut, each to the nearest mix, but it flattens their
detail. Compression keeps that detail, but moves the colours inside as well. It treats the palette
as inks on paper: the lightest neutral entry is the paper's white, and the darkest is black.

Colours are (n, 3) arrays of light, from 0 to 255, unless their name or docstring says levels.
"""

import functools

import numpy as np

from ..image import srgb
from ..image.palette import Palette
from ..jit.signature import Array
from ..jit.simd import WIDTH
from ..kernels.mapping.diffusion import GREYS_INSIDE, INSIDE
from ..kernels.mapping.mixing import LUMINANCE_WEIGHTS, NODES_PER_AXIS, project_colors

LUMINANCE = np.array(LUMINANCE_WEIGHTS)

# Colours are computed at every other node, and those between are interpolated.
COARSE_SIDE = NODES_PER_AXIS // 2 + 1
PROJECTION_STEPS = 24
# The minimum alpha of the entries that make up the gamut.
MIN_ALPHA = 128
# The largest shift in any channel, in levels, at which a node counts as inside the gamut.
INSIDE_TOLERANCE = 0.6

# The penalty for an entry's chroma in choosing black and white, in luminance per level.
CHROMA_PENALTY = 1 / 4
# The gain in shadows is (255 / max(paper luminance, MIN_PAPER_LUMINANCE)) ** SHADOW_GAIN_POWER.
SHADOW_GAIN_POWER = 1.5
MIN_PAPER_LUMINANCE = 128
# The lower bound on the range from black to white in each channel, as light.
MIN_CONTRAST = 24
# To represent a cube corner, an entry must exceed this hue cosine and this chroma in levels.
MIN_HUE_COSINE = 0.85
MIN_CHROMA = 24
# The weight of corner interpolation against clipping is the larger of (levels outside the gamut)
# / FULL_BLEND_DISTANCE and saturation ** SATURATION_POWER, at most 1.
FULL_BLEND_DISTANCE = 50
SATURATION_POWER = 4


def convert_to_light(levels: Array, is_linear: bool) -> Array:
    """Convert sRGB `levels` to light from 0 to 255. Without `is_linear` it equals the levels."""
    if is_linear:
        return 255 * srgb.to_linear(levels / 255)
    return np.asarray(levels, float)


def _convert_to_levels(light: Array, is_linear: bool) -> Array:
    """Convert `light` to sRGB levels, as the inverse of `convert_to_light`."""
    if is_linear:
        return 255 * srgb.from_linear(light.clip(0, 255) / 255)
    return light


@functools.lru_cache(8)
def build_gamut_table(palette: Palette, is_linear: bool, should_compress: bool) -> Array:
    """Return the packed colour that replaces each lattice node, with blue varying fastest.

    The alpha byte holds the flags INSIDE and GREYS_INSIDE. Colours are clipped unless
    `should_compress` is set. If no entry reaches MIN_ALPHA, no colour changes.
    """
    is_mostly_opaque = palette.colors[:, 3] >= MIN_ALPHA
    entries = convert_to_light(palette.colors[is_mostly_opaque, :3], is_linear)
    coarse_levels = _build_lattice(COARSE_SIDE)
    light = convert_to_light(coarse_levels, is_linear)
    if len(entries) and should_compress:
        light = _compress_to_gamut(light, entries, is_linear)
    elif len(entries):
        light = _clip_to_gamut(light, entries)
    shifts = _interpolate_nodes(_convert_to_levels(light, is_linear) - coarse_levels)
    colors = np.rint(_build_lattice(NODES_PER_AXIS) + shifts.reshape(3, -1).T).clip(0, 255)
    nodes = np.column_stack([colors, _compute_inside_flags(shifts).ravel()])
    return np.ascontiguousarray(nodes, np.uint8).view(np.int32).ravel()


def _build_lattice(side: int) -> Array:
    """Return the levels of side³ lattice nodes over the RGB cube, with blue varying fastest."""
    return np.indices((side, side, side)).reshape(3, -1).T * (255 / (side - 1))


def _interpolate_nodes(coarse: Array) -> Array:
    """Interpolate the `coarse` nodes' values linearly, to one full lattice for each channel."""
    values = coarse.T.reshape(3, COARSE_SIDE, COARSE_SIDE, COARSE_SIDE)
    positions = np.arange(NODES_PER_AXIS)
    for axis in (1, 2, 3):
        doubled = values.repeat(2, axis).astype(np.float32)
        values = (doubled.take(positions, axis) + doubled.take(positions + 1, axis)) / 2
    return values


def _compute_inside_flags(shifts: Array) -> Array:
    """Return each node's flags, given the planes of its channels' `shifts` in levels."""
    is_shifted = np.abs(shifts).max(axis=0) > INSIDE_TOLERANCE
    # A colour stays unchanged only if all the nodes around it do.
    is_near_shift = is_shifted
    positions = np.arange(NODES_PER_AXIS)
    for axis in range(3):
        before = is_near_shift.take(positions - 1, axis, mode="clip")
        after = is_near_shift.take(positions + 1, axis, mode="clip")
        is_near_shift = is_near_shift | before | after
    return np.asarray(np.where(is_shifted, 0, GREYS_INSIDE) | np.where(is_near_shift, 0, INSIDE))


def _clip_to_gamut(light: Array, entries: Array) -> Array:
    """Return the nearest colours that the entries can mix."""
    padded = np.pad(light, ((0, -len(light) % WIDTH), (0, 0)))
    planes = np.ascontiguousarray(padded.T, np.float32)
    projected = np.empty_like(planes)
    project_colors(planes, entries.astype(np.float32), PROJECTION_STEPS, projected)
    return projected.T[: len(light)]


def _compress_to_gamut(light: Array, entries: Array, is_linear: bool) -> Array:
    """Return colours compressed into the gamut, between its darkest ink and its paper.

    Colours in or near the gamut are clipped, which keeps their hue true. Those further out are
    interpolated among the entries that represent the cube's corners. That keeps their hue, and the
    detail that clipping would flatten.
    """
    black, white = _find_black_and_white(entries, is_linear)
    light = _lift_shadows(light, white)
    corners = _find_corner_colors(entries, black, white, is_linear)
    interpolated = _interpolate_corners(light, corners)

    ideal = _scale_to_paper(light, black, white)
    clipped = _clip_to_gamut(ideal, entries)
    clipping_error = np.abs(
        _convert_to_levels(clipped, is_linear) - _convert_to_levels(ideal, is_linear)
    )
    distance_weight = clipping_error.max(axis=1, keepdims=True) / FULL_BLEND_DISTANCE
    # A pure colour becomes its entry alone, without dots of others.
    saturation_weight = (np.ptp(light, axis=1, keepdims=True) / 255) ** SATURATION_POWER
    blend = np.maximum(distance_weight, saturation_weight).clip(0, 1)
    return np.asarray(clipped + (interpolated - clipped) * blend)


def _find_black_and_white(entries: Array, is_linear: bool) -> tuple[Array, Array]:
    """Return the darkest and the lightest entry, with a preference for neutral ones."""
    levels = _convert_to_levels(entries, is_linear)
    luminance = levels @ LUMINANCE
    penalty = np.ptp(levels, axis=1) * CHROMA_PENALTY
    return entries[(luminance + penalty).argmin()], entries[(luminance - penalty).argmax()]


def _lift_shadows(light: Array, white: Array) -> Array:
    """Return colours under a tone curve that brightens the shadows and compresses the highlights.

    Without it, dull paper would darken everything.
    """
    gain = (255 / max(float(white @ LUMINANCE), MIN_PAPER_LUMINANCE)) ** SHADOW_GAIN_POWER
    brightest = light.max(axis=1, keepdims=True)
    return np.asarray(light * gain / (1 + (gain - 1) * brightest / 255))


def _scale_to_paper(light: Array, black: Array, white: Array) -> Array:
    """Return colours scaled to the range from the palette's black to its white."""
    # Only highlights take the tint of the paper, because it would discolour skin tones.
    tint = np.square(light.min(axis=1, keepdims=True) / 255)
    neutral = white @ LUMINANCE
    paper = neutral + tint * (white - neutral)
    return np.asarray(black + light / 255 * (paper - black))


def _find_corner_colors(entries: Array, black: Array, white: Array, is_linear: bool) -> Array:
    """Return the colour within the gamut that represents each of the RGB cube's eight corners.

    For a primary or a secondary it is the most vivid entry of that hue, if there is one. Otherwise
    it is the nearest mix.
    """
    cube_corners = _build_lattice(2)
    corners = _clip_to_gamut(_scale_to_paper(cube_corners, black, white), entries)
    contrast = np.maximum(white - black, MIN_CONTRAST)
    relative_levels = _convert_to_levels(255 * (entries - black) / contrast, is_linear)
    chroma = relative_levels - relative_levels.mean(axis=1, keepdims=True)
    chroma_lengths = np.linalg.norm(chroma, axis=1)
    hues = cube_corners - cube_corners.mean(axis=1, keepdims=True)
    for corner in range(1, 7):  # Corners 0 and 7 are black and white.
        chroma_in_hue = chroma @ hues[corner] / np.linalg.norm(hues[corner])
        has_hue = chroma_in_hue > MIN_HUE_COSINE * chroma_lengths
        matches = has_hue & (chroma_in_hue > MIN_CHROMA)
        if matches.any():
            corners[corner] = entries[np.where(matches, chroma_in_hue, 0).argmax()]
    return corners


def _interpolate_corners(light: Array, corners: Array) -> Array:
    """Return colours by tetrahedral interpolation among the colours of the cube's eight corners.

    Each colour is a mix of black, one primary, one secondary and white.
    """
    strongest_first = np.argsort(-light, axis=1)
    descending = -np.sort(-light)
    weights = -np.diff(descending, prepend=255, append=0) / 255
    # A corner's index has a bit for each channel, with red as 4. From black, the channels are
    # switched on in order of strength.
    channel_bits = 4 >> strongest_first
    vertices = np.pad(np.cumsum(channel_bits, axis=1), ((0, 0), (1, 0)))
    return np.asarray((corners[vertices] * weights[..., None]).sum(axis=1))
