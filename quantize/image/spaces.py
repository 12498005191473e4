"""Convert colours to points for k-means, and centroids back to colours.

A colour space is described by its `axes`, as `kernels/image/perceptual.py` defines them.
"""

import functools
from typing import NamedTuple

import numpy as np

from ..cluster.point_blocks import to_planar
from ..jit.signature import Array
from ..jit.simd import get_padded_length
from ..kernels.palette import spaces as kernels
from ..options.tuning import Tuning
from .palette import Palette

# An empty `axes` array denotes RGB.
RGB = np.empty(0, np.float32)
# Brightness ranges from 0.5 to 254.5. The offsets of grey on the two chroma axes keep every colour
# within 0 to 255 on those too.
BRIGHTNESS_RANGE = 254
NEUTRAL_RED_GREEN = 92
NEUTRAL_BLUE_YELLOW = 110


class Bins(NamedTuple):
    """Weighted colours, as padded planes with one column for each bin."""

    planes: Array  # mean red, green and blue composited over mid-grey; mean alpha; weight
    bin_count: int  # the number of bins
    busy_counts: Array | None = None  # per bin, the number of pixels that cost bits, if counted


def get_tuned_axes(tuning: Tuning) -> Array:
    """Return the perceptual colour space in which the visual tune measures distortion."""
    return build_perceptual_axes(tuning.red_green, tuning.blue_yellow, tuning.black_level)


@functools.lru_cache(4)
def build_perceptual_axes(red_green: float, blue_yellow: float, darkness: float) -> Array:
    """Return XYB axes with chroma scales `red_green` and `blue_yellow`, and bias `darkness`."""
    black = darkness ** (1 / 3)
    white = (1 + darkness) ** (1 / 3)
    scales = np.array([1, red_green, blue_yellow]) * BRIGHTNESS_RANGE / (white - black)
    offsets = 0.5 - black * scales[0], NEUTRAL_RED_GREEN, NEUTRAL_BLUE_YELLOW
    return np.array([darkness, *scales, *offsets], np.float32)


def build_unit_bins(words: Array) -> Bins:
    """Return a bin of weight 1 for each packed colour."""
    padded = np.zeros(get_padded_length(len(words)), np.int32)
    padded[: len(words)] = words
    planes = np.ones((5, len(padded)), np.float32)
    kernels.unpack_colors(padded, len(words), planes)
    return Bins(planes, len(words))


def embed_bins(bins: Bins, dims: int, axes: Array) -> Array:
    """Return the bins as planar points: `dims` coordinates (4 with alpha), and then the weight."""
    points = np.empty((dims + 1, get_padded_length(bins.bin_count)), np.float32)
    kernels.embed_colors(bins.planes, bins.bin_count, dims, axes, points)
    return points


def embed_palette(palette: Palette, dims: int, axes: Array) -> Array:
    """Return the palette's colours as (n, dims) points."""
    if not palette:
        return np.empty((0, dims), np.float32)
    return embed_bins(build_unit_bins(palette.words), dims, axes)[:dims, : len(palette)].T


def compute_squared_distances(first: Array, second: Array) -> Array:
    """Return the (n, m) squared Euclidean distances between (n, dims) and (m, dims) points."""
    # One axis at a time needs no (n, m, dims) array, and adds the terms in a fixed order.
    by_axis = zip(first.T, second.T, strict=True)
    return np.asarray(sum(np.square(left[:, None] - right) for left, right in by_axis))


def convert_centroids_to_palette(centroids: Array, axes: Array) -> Palette:
    """Return the 8-bit colours nearest to (n, dims) points."""
    color_count = len(centroids)
    planes = to_planar(centroids, np.float32)
    words = np.empty(get_padded_length(color_count), np.int32)
    kernels.pack_centroids(planes, color_count, axes, words)
    return Palette(words[:color_count].tolist())
