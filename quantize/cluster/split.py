"""Deterministic seeding: split the points into many boxes, then merge those to k by Ward's method.

The splits are fast but axis-aligned. Merging, which is quadratic in the number of boxes, rejoins
clusters that they divided.

Points may carry a rate term: λ times the bits that their pixels cost. Merging then minimises the
rate–distortion cost D + λR, and may leave fewer than k centroids.
"""

from typing import NamedTuple

import numpy as np

from ..jit.signature import Array
from ..jit.simd import get_padded_length
from ..kernels.cluster.merge import merge_clusters
from ..kernels.cluster.split import START, STOP, split_boxes

# The kernels have specialised variants for these numbers of dimensions, which colours have.
COLOR_DIMS = (3, 4)
# Added to each cluster's weight, since merging divides by the weight.
WEIGHT_EPSILON = 1e-20


class ClusterMeans(NamedTuple):
    """The means of some clusters, in the planar layout that the kernels read.

    Attributes:
        planes: A padded row for each coordinate, one for the weights and, if the points have a
            rate term, one for that term per unit of weight.
        size: The number of clusters.
    """

    planes: Array
    size: int


def count_dims(planes: Array, has_rate: bool) -> int:
    """Return the number of coordinate planes, which excludes the weights and the rate term."""
    return len(planes) - (2 if has_rate else 1)


def _get_few_dims(dims: int) -> int:
    """Return the `few_dims` argument of the kernels that split and merge."""
    return dims if dims in COLOR_DIMS else 0


def split_points(planes: Array, count: int, max_boxes: int, has_rate: bool = False) -> ClusterMeans:
    """Split `count` points into at most `max_boxes` boxes, and return the means of the boxes.

    `planes` has a padded row for each coordinate, one for the weights and, with `has_rate`, one for
    the rate term. It is reordered in place, box by box. There are fewer boxes only if there are too
    few distinct points.
    """
    dims = count_dims(planes, has_rate)
    padded = get_padded_length(max_boxes)
    means = np.zeros((len(planes), padded), planes.dtype)
    extents = np.empty((max_boxes, 3), np.int32)
    priorities = np.empty(padded, planes.dtype)
    scratch = np.empty((2, planes.shape[1]), planes.dtype)
    boxes = split_boxes(planes, count, extents, means, priorities, scratch, _get_few_dims(dims))
    if has_rate:
        # A box's points are contiguous, so its rate is a difference of two running sums.
        cumulative = np.concatenate([[0], planes[-1, :count].cumsum(dtype=np.float64)])
        rates = cumulative[extents[:boxes, STOP]] - cumulative[extents[:boxes, START]]
        means[-1, :boxes] = rates / means[dims, :boxes]
    return ClusterMeans(means, boxes)


def merge_means(
    means: ClusterMeans, k: int, centroid_cost: float | None = None, min_count: int = 1
) -> int:
    """Merge `means` in place by Ward's method, and return the remaining count, at most `k`.

    The remaining coordinates move to the front of their planes, and the weights are overwritten.
    Clusters of infinite weight are fixed.

    `centroid_cost` is None if there is no rate term. Otherwise merging continues below `k`, down to
    `min_count` clusters, while a merge adds less weighted squared error than `centroid_cost`.
    """
    planes = means.planes
    has_rate = centroid_cost is not None
    few_dims = _get_few_dims(count_dims(planes, has_rate))
    costs = np.empty(planes.shape[1], planes.dtype)
    links = np.empty((3, planes.shape[1]), np.int32)
    return merge_clusters(
        planes, means.size, k, min_count, costs, links, few_dims, has_rate, centroid_cost or 0.0
    )


def merge_centroids(means: ClusterMeans, weights: Array, k: int, fixed_count: int) -> Array:
    """Merge `means` in place, given their clusters' `weights`, and return k of them as rows.

    The first `fixed_count` do not move.
    """
    means.planes[-1, : means.size] = weights + WEIGHT_EPSILON
    means.planes[-1, :fixed_count] = np.inf
    merge_means(means, k)
    return means.planes[:-1, :k].T


def merge_boxes_to_seeds(
    boxes: ClusterMeans, k: int, fixed: Array | None, centroid_cost: float | None = None
) -> ClusterMeans:
    """Return at most `k` seeds, made by merging the boxes from `split_points`.

    The (m, d) `fixed` centroids come first. The seeds have no rate term, and their plane of weights
    is only scratch. `boxes` may be overwritten. `centroid_cost` is as for `merge_means`.
    """
    has_rate = centroid_cost is not None
    dims = count_dims(boxes.planes, has_rate)
    means = boxes
    fixed_count = 0
    if fixed is not None and len(fixed):
        means = _prepend_fixed_centroids(boxes, fixed, dims)
        fixed_count = len(fixed)
    # One centroid stays free, or a fixed transparent colour could absorb every cluster.
    remaining_count = merge_means(means, k, centroid_cost, min_count=fixed_count + 1)
    return ClusterMeans(means.planes[: dims + 1], remaining_count)


def _prepend_fixed_centroids(means: ClusterMeans, fixed: Array, dims: int) -> ClusterMeans:
    """Return `means` preceded by the (m, d) `fixed` centroids, which get infinite weight."""
    fixed_count = len(fixed)
    placeholders = means.planes[:, :1].repeat(fixed_count, axis=1)
    planes = np.concatenate([placeholders, means.planes], axis=1)
    planes[:dims, :fixed_count] = fixed.T
    planes[dims, :fixed_count] = np.inf
    return ClusterMeans(planes, fixed_count + means.size)
