"""Find the colours of large flat areas, which a palette must hold exactly.

Left to k-means, a background would be averaged with the colours near it, and change its tint.

Flatness is tested at three scales. Here, probes find squares of up to 8 pixels a side. In
`weighted_histogram.py` a pixel is flat if it equals its left and upper neighbours, which also finds
a stroke's interior. Mapping never dithers adjacent equal pixels of a colour that either test found.
"""

from collections import Counter

import numpy as np

from ..image.palette import Palette
from ..image.source import StillImage
from ..kernels.palette.histogram import probe_flat_areas
from ..options import Color

# The maximum number of probes, and the minimum number of hits that is statistically significant.
MAX_PROBES = 1024
MIN_HITS = 3
# The probe density in a small image.
PIXELS_PER_PROBE = 8
# The fraction of the image from which a flat colour gets an entry within the error tolerance.
SMALL_FRACTION = 0.008
# The fraction from which it gets an entry unconditionally.
LARGE_FRACTION = 0.05
# Probes estimate a fraction to about 10%, so LARGE_FRACTION is scaled by this factor.
ESTIMATE_MARGIN = 0.8
# The fraction of the image that flat areas must cover to take the last free entry.
LAST_ENTRY_FRACTION = 0.9
# A flat colour is a gradient band if GRADIENT_BANDS flat colours, itself included, are within
# GRADIENT_LEVELS of it and cover at least 1 / GRADIENT_SIZE_RATIO of its area each.
GRADIENT_BANDS = 3
GRADIENT_LEVELS = 4
GRADIENT_SIZE_RATIO = 3


def estimate_flat_fractions(image: StillImage) -> dict[int, float]:
    """Return the estimated fraction of `image` that is a flat area of each packed colour."""
    hits = np.empty(min(MAX_PROBES, image.pixel_count // PIXELS_PER_PROBE + 1), np.int32)
    count = probe_flat_areas(image.scanlines, image.channel_count, hits)
    if count < MIN_HITS:
        return {}
    counts = Counter(hits[:count].tolist())
    return {color: count / len(hits) for color, count in counts.items() if count >= MIN_HITS}


def find_padding_color(image: StillImage, padding: Color | None) -> int | None:
    """Return `padding` as a packed colour if `image` contains padding, and otherwise None."""
    if padding is None:
        return None
    (color,) = Palette.from_colors([padding])
    (corner,) = Palette.from_colors(image.gather_colors(np.array([-1])))
    # Transparent padding, which is zero, has the transparent entry.
    return color if color and color == corner else None


def select_significant_colors(fractions: dict[int, float], padding: int | None) -> dict[int, float]:
    """Return the items of `fractions` that qualify for an entry, largest first.

    The `padding` colour comes first and counts as large, however thin the padding is.
    """
    areas = {color: area for color, area in fractions.items() if area >= SMALL_FRACTION}
    if areas and len(fractions) >= GRADIENT_BANDS:
        areas = _remove_gradient_bands(areas, fractions)
    areas = dict(sorted(areas.items(), key=lambda item: -item[1]))
    if padding is None:
        return areas
    padding_fraction = max(areas.pop(padding, 0), LARGE_FRACTION)
    return {padding: padding_fraction, **areas}


def _remove_gradient_bands(
    areas: dict[int, float], fractions: dict[int, float]
) -> dict[int, float]:
    """Return `areas` without those that are gradient bands among all in `fractions`."""
    distances = np.abs(Palette(areas).colors[:, None] - Palette(fractions).colors.astype(int))
    is_near = distances.max(axis=2) <= GRADIENT_LEVELS
    candidate_fractions = np.array([*areas.values()])[:, None]
    is_comparable = GRADIENT_SIZE_RATIO * np.array([*fractions.values()]) >= candidate_fractions
    band_counts = (is_near & is_comparable).sum(axis=1)
    pairs = zip(areas, band_counts, strict=True)
    return {color: areas[color] for color, count in pairs if count < GRADIENT_BANDS}


def partition_flat_colors(areas: dict[int, float], free_count: int) -> tuple[Palette, Palette]:
    """Return the large flat colours, which always get an entry, and the small ones, which may.

    Small ones get entries only until half of the `free_count` entries are taken.
    """
    fractions = list(areas.values())
    large = [color for color, area in areas.items() if area >= ESTIMATE_MARGIN * LARGE_FRACTION]
    can_take_last_entry = sum(fractions[:free_count]) >= LAST_ENTRY_FRACTION
    large = large[: free_count if can_take_last_entry else free_count - 1]
    half = free_count // 2
    # To favour none among many of equal size, a colour needs twice the area of the first omitted.
    threshold = 2 * fractions[half] if len(fractions) > half else 0
    eligible = [color for color, fraction in areas.items() if fraction > threshold]
    return Palette(large), Palette(eligible[len(large) : half])
