"""Parts of the search for the nearest centroid, which k-means and the remapping of pixels share.

Centroids are planar: they have one row for each dimension, padded as by `get_padded_length`.
"""

from typing import Any

import numpy as np

from ...jit.signature import Array, inline
from ...jit.simd import (
    WIDTH,
    Lanes,
    compress_store,
    count_bits,
    load,
    mask_bits,
    ramp,
    reduce_min,
    splat,
    store,
    where,
)

# A sentinel, the largest int32, which exceeds every valid index in a minimum.
NO_INDEX = 2**31 - 1
# Replaces 0.5 in `list_candidates`, so that rounding never excludes a centroid that ties.
HALF_WITH_MARGIN = 0.4999


@inline
def select_min_index(values: Lanes, indices: Lanes) -> Any:
    """Return the index of the lowest value, or the lowest such index in a tie."""
    return reduce_min(where(values == reduce_min(values), indices, NO_INDEX))


@inline
def find_argmin(values: Array, count: int) -> Any:
    """Return `values[:count].argmin()`, for values that are padded with infinity."""
    minimum = load(values, 0, WIDTH)
    positions = ramp(WIDTH)
    for offset in range(WIDTH, count, WIDTH):
        others = load(values, offset, WIDTH)
        is_lower = others < minimum
        minimum = where(is_lower, others, minimum)
        positions = where(is_lower, ramp(WIDTH) + offset, positions)
    return select_min_index(minimum, positions)


@inline
def _find_nearest_to_midpoint(
    box: Array, centroids: Array, count: int, dims: int, distances: Array
) -> Any:
    """Return the centroid nearest to the midpoint of `box`, and write the squared `distances`."""
    minimum = splat(centroids.dtype.type(np.inf), WIDTH)
    nearest = ramp(WIDTH)
    for offset in range(0, count, WIDTH):
        difference = load(centroids, (0, offset), WIDTH) - box[0]
        distance = difference * difference
        for dim in range(1, dims):
            difference = load(centroids, (dim, offset), WIDTH) - box[dim]
            distance += difference * difference
        store(distances, offset, distance)
        indices = ramp(WIDTH) + offset
        is_nearer = (distance < minimum) & (indices < count)
        minimum = where(is_nearer, distance, minimum)
        nearest = where(is_nearer, indices, nearest)
    return select_min_index(minimum, nearest)


@inline
def list_candidates(
    box: Array, centroids: Array, count: int, dims: int, distances: Array, out: Array
) -> int:
    """List the centroids that can be nearest to some point of a box, and return their number.

    This is the filtering test of Kanungo et al. (2002): the centroid nearest to the midpoint of the
    box excludes every centroid that is further than it from all the corners.

    Args:
        box: (2 × dims,) coordinates of the midpoint, and then half-widths. Read.
        centroids: (dims, padded) planar coordinates. Read.
        count: The number of centroids.
        dims: The number of dimensions.
        distances: (padded,) scratch.
        out: (at least count + 16,) indices of the listed centroids, in ascending order. Written.
    """
    nearest = _find_nearest_to_midpoint(box, centroids, count, dims, distances)
    candidate_count = 0
    for offset in range(0, count, WIDTH):
        # A centroid c is as near as the centroid n in some corner if, with m for the midpoint,
        # |c − m|² / 2 ≤ |n − m|² / 2 + Σ |c − n| × half-width, summed over the dimensions.
        limit = splat(distances[nearest], WIDTH) * 0.5
        for dim in range(dims):
            difference = load(centroids, (dim, offset), WIDTH) - centroids[dim, nearest]
            limit += abs(difference) * box[dims + dim]
        indices = ramp(WIDTH) + offset
        can_be_nearest = load(distances, offset, WIDTH) * HALF_WITH_MARGIN <= limit
        is_listed = can_be_nearest & (indices < count)
        compress_store(out, candidate_count, indices, is_listed)
        candidate_count += count_bits(mask_bits(is_listed))
    return candidate_count
