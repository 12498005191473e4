"""Match pixels by lightness to a palette that is one ramp, such as the Game Boy's four greens.

The nearest entries in RGB would merge shades, since such a ramp has neither black nor white. So the
image becomes grey, and the ramp becomes greys that divide the range from black to white.
"""

import numpy as np

from ..image import srgb
from ..image.palette import BLACK, Palette
from ..image.source import StillImage, to_rgba
from ..jit.signature import Array
from ..kernels.mapping.mixing import LUMINANCE_WEIGHTS
from ..kernels.palette.weighted_histogram import BIN_WEIGHT
from ..palette.distance import match_colors
from ..palette.histogram import ColorHistogram
from ..palette.reserved import is_opaque

# Any two colours lie on a line, so they are not evidence of a ramp.
MIN_RAMP_ENTRIES = 3
# The minimum difference in lightness between a ramp's ends, in levels.
MIN_RAMP_RANGE = 48
# The maximum distance of an entry from the line between the ends, as a fraction of its length. No
# channel may fall by more than that along the ramp.
MAX_DEVIATION = 0.2
# A palette fits an image if its entries are this near the means of their pixels, in levels.
MAX_FITTED_DISTANCE = 12
MAX_BIN_COUNT = 2**12
WHITE = -1


def is_ramp(palette: Palette) -> bool:
    """Return whether the visible entries run from dark to light along one line in RGB."""
    entries = Palette(color for color in palette.merge_colors() if color >> 24)
    if len(entries) < MIN_RAMP_ENTRIES or not entries.is_opaque:
        return False
    lightness = _compute_lightness(entries.colors)
    if np.ptp(lightness) < MIN_RAMP_RANGE or len(set(lightness)) < len(entries):
        return False
    offsets = entries.colors[:, :3].astype(float) - entries.colors[lightness.argmin(), :3]
    axis = offsets[lightness.argmax()]
    tolerance = MAX_DEVIATION * np.linalg.norm(axis)
    deviations = np.linalg.norm(np.cross(offsets, axis), axis=1) / np.linalg.norm(axis)
    return bool(deviations.max() <= tolerance and axis.min() >= -tolerance)


def should_match_lightness(ramp: Palette, histogram: ColorHistogram) -> bool:
    """Return whether to stretch a ramp, which is wrong if it was made for images like these."""
    if _has_full_range(ramp):
        return True
    entries = Palette(filter(is_opaque, ramp))
    rows = histogram.compact_rows(MAX_BIN_COUNT)
    labels, _ = match_colors(entries.words, Palette.from_colors(np.rint(rows[:, :3])).words, "rgb")
    weighted_errors = (rows[:, :3] - entries.colors[labels, :3]) * rows[:, BIN_WEIGHT, None]
    cluster_errors = np.array([np.bincount(labels, errors) for errors in weighted_errors.T])
    total_distance = np.linalg.norm(cluster_errors, axis=0).sum()
    return bool(total_distance > MAX_FITTED_DISTANCE * rows[:, BIN_WEIGHT].sum())


def convert_to_grey(image: StillImage) -> StillImage:
    """Return the image with each pixel replaced by the grey of its lightness."""
    pixels = to_rgba(image.pixels).copy()
    pixels[..., :3] = _compute_lightness(pixels)[..., None]
    return image.replace_pixels(pixels if image.has_alpha else pixels[..., :3])


def stretch_ramp(ramp: Palette) -> Palette:
    """Return a grey for each entry, such that the visible ones cover the range of lightness."""
    colors = ramp.colors.copy()
    greys = _compute_lightness(colors)
    if not _has_full_range(ramp):
        # Each shade takes an equal part. By their own lightness, one would take half of the range.
        shades = np.unique(greys[colors[:, 3] > 0])
        ranks = shades.searchsorted(greys).clip(max=len(shades) - 1)
        greys = (ranks + 0.5) * (256 / len(shades))
    colors[:, :3] = greys[:, None]
    return Palette.from_colors(colors)


def _has_full_range(ramp: Palette) -> bool:
    return BLACK in ramp and WHITE in ramp


def _compute_lightness(colors: Array) -> Array:
    """Return the level of the grey that has the luminance of each (…, 4) uint8 colour."""
    light = srgb.to_linear(np.arange(256) / 255).astype(np.float32)
    luminance = sum(
        (light * weight).take(colors[..., channel])
        for channel, weight in enumerate(LUMINANCE_WEIGHTS)
    )
    return np.rint(255 * srgb.from_linear(np.asarray(luminance))).astype(np.uint8)
