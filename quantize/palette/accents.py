"""Accents: rare colours, far from every entry, such as a chart's marker or a sprite's eyes.

They add too little to the total error for k-means to give them an entry.
"""

import numpy as np

from ..image.palette import Palette
from ..image.spaces import RGB, embed_palette
from ..jit.signature import Array
from ..options import PaletteOptions

# An accent's minimum squared distance from every entry and from other accents, in squared levels.
ACCENT_ERROR = 6400
# The minimum ratio of an accent's squared error to the mean squared error.
ACCENT_OVER_MSE = 30
# The number of accents is at most the number of unlocked entries divided by this.
ENTRIES_PER_ACCENT = 4


def select_distinct_colors(colors: Array, count: int, min_distance: float) -> Palette:
    """Return the first `count` (n, 4) `colors` whose squared distances exceed `min_distance`."""
    remaining = colors.astype(np.int32)
    chosen: list[Array] = []
    while len(remaining) and len(chosen) < count:
        chosen.append(remaining[0])
        distances = ((remaining - remaining[0]) ** 2).sum(axis=1)
        remaining = remaining[distances > min_distance]
    return Palette.from_colors(np.array(chosen)) if chosen else Palette()


def choose_accents(worst_first: Array, options: PaletteOptions) -> Palette:
    """Return the first mutually distant (n, 4) colours, up to the accent limit for `options`."""
    max_accents = (options.k - len(options.lock)) // ENTRIES_PER_ACCENT
    return select_distinct_colors(worst_first, max_accents, ACCENT_ERROR)


def compute_accent_threshold(mse: float) -> float:
    """Return the squared error above which a colour may be an accent."""
    return max(ACCENT_ERROR, ACCENT_OVER_MSE * mse)


def compute_squared_distances(points: Array, entries: Array) -> Array:
    """Return the (n, m) squared distances between (n, dims) `points` and (m, dims) `entries`.

    Expanding to |e|² − 2 p·e + |p|² allows a fast matrix product, but adds rounding error.
    """
    distances: Array = np.square(entries).sum(axis=1) - 2 * points @ entries.T
    distances += np.square(points).sum(axis=1, keepdims=True)
    return distances


def find_missed_colors(colors: Array, palette: Palette, mse: float) -> Array:
    """Return the (n, 4) `colors` whose error exceeds the accent threshold, largest error first."""
    points = embed_palette(Palette.from_colors(colors), 4, RGB)
    entries = embed_palette(palette, 4, RGB)
    errors = np.rint(compute_squared_distances(points, entries).min(axis=1))
    count = np.count_nonzero(errors > compute_accent_threshold(mse))
    return colors[np.argsort(-errors, kind="stable")[:count]]
