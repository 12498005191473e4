"""Lloyd's algorithm for k-means: assign the points and update the centroids, in turn.

It converges to a local minimum, so the result depends on the seeds. The update can be over-relaxed,
which means that a centroid moves past its cluster's mean. That takes fewer iterations, but the
cost may no longer decrease in every iteration.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Floats, inline, requires
from ...jit.simd import (
    BLOCK_LANES,
    load,
    mask_bits,
    reduce_max,
    reduce_sum,
    splat,
    store,
    trailing_zeros,
)
from .assignment import assign_blocks
from .point_blocks import MEMBERS, UNASSIGNED, WEIGHT, ClusterArrays, PointArrays


class _LloydState(NamedTuple):
    """The arguments of `refine_centroids` that a compiled iteration uses."""

    points: PointArrays
    clusters: ClusterArrays
    relaxation: Array


@inline
def iterate_lloyd(step: Callable[[Any], float], state: Any, max_iter: int) -> tuple[int, bool]:
    """Iterate until convergence, and return the iteration count and whether the run converged.

    This loop runs compiled for palettes, and interpreted for other data and metrics. `step(state)`
    does one iteration, and returns the centroids' squared movement minus any tolerance.
    """
    for iteration in range(max_iter):
        if step(state) <= 0:
            return iteration + 1, True
    return max_iter, False


@inline
def _pop_max_cost_index(costs: Array) -> Any:
    """Return the index of the point with the highest cost, at which to reseed an empty cluster.

    Its entry in the (blocks, 64) `costs` is set to 0, so that the next call finds another point.
    The result is -1 if all costs are 0, as when there are fewer distinct points than clusters.
    """
    max_block = 0
    max_cost = 0.0
    for block in range(len(costs)):
        cost = reduce_max(load(costs, (block, 0), BLOCK_LANES))
        if cost > max_cost:
            max_block = block
            max_cost = cost
    if max_cost == 0:
        return -1
    lane = trailing_zeros(mask_bits(load(costs, (max_block, 0), BLOCK_LANES) == max_cost))
    costs[max_block, lane] = 0
    return max_block * BLOCK_LANES + lane


@inline
def _set_coordinate(centroids: Array, dim: int, cluster: int, value: float) -> Any:
    """Set one coordinate of a centroid, and return the square of its change after rounding."""
    previous = centroids[dim, cluster]
    centroids[dim, cluster] = value
    change = np.float64(centroids[dim, cluster] - previous)
    return change * change


@inline
def _reseed_cluster(points: PointArrays, centroids: Array, cluster: int, dims: int) -> float:
    """Move a centroid to the highest-cost point, and return its squared movement."""
    position = _pop_max_cost_index(points.costs)
    if position < 0:
        return 0.0
    block, lane = position // BLOCK_LANES, position % BLOCK_LANES
    movement = 0.0
    for dim in range(dims):
        movement += _set_coordinate(centroids, dim, cluster, points.values[block, dim, lane])
    return movement


@inline
def _update_over_relaxed(
    clusters: ClusterArrays, relaxation: Array, cluster: int, dims: int
) -> float:
    """Give a centroid its over-relaxed update, and return its squared movement."""
    centroids, sums = clusters.centroids, clusters.sums
    movement = 0.0
    for dim in range(dims):
        if relaxation[dim, cluster]:
            mean = sums[cluster, dim] / sums[cluster, dims + WEIGHT]
            overshoot = (relaxation[dim, cluster] - 1) * (mean - centroids[dim, cluster])
            movement += _set_coordinate(centroids, dim, cluster, mean + overshoot)
    return movement


@inline
def _run_iteration(state: _LloydState) -> float:
    """Assign the points and update the centroids, and return the centroids' squared movement."""
    points, clusters, relaxation = state
    assign_blocks(points, clusters, 0)
    dims = points.few_dims or len(clusters.centroids)
    movement = 0.0
    for cluster in range(len(clusters.sums)):
        if clusters.sums[cluster, dims + MEMBERS]:
            movement += _update_over_relaxed(clusters, relaxation, cluster, dims)
        elif relaxation[0, cluster]:  # A fixed centroid stays, even with no members.
            movement += _reseed_cluster(points, clusters.centroids, cluster, dims)
    return movement


@inline
def _move_to_means(clusters: ClusterArrays, relaxation: Array, dims: int) -> None:
    """Set every coordinate that is not fixed to the mean of its cluster, unless that is empty."""
    centroids, sums = clusters.centroids, clusters.sums
    for dim in range(dims):
        for cluster in range(len(sums)):
            if relaxation[dim, cluster] and sums[cluster, dims + MEMBERS]:
                centroids[dim, cluster] = sums[cluster, dim] / sums[cluster, dims + WEIGHT]


@inline
def _compute_mean_cost(points: PointArrays) -> float:
    """Return the sum of the points' weighted costs, divided by the sum of their weights."""
    cost = 0.0
    weight = 0.0
    for block in range(len(points.values)):
        cost += reduce_sum(load(points.costs, (block, 0), BLOCK_LANES))
        weight += reduce_sum(load(points.weights, (block, 0), BLOCK_LANES))
    return cost / weight


@kernel
@requires("1 <= k <= padded", "blocks >= 1", "max_iter >= 1")
def refine_centroids(
    points: PointArrays,
    clusters: ClusterArrays,
    relaxation: Annotated[Floats, "dims padded"],
    max_iter: int,
) -> float:
    """Run Lloyd's algorithm under the Euclidean metric until no centroid moves.

    The whole loop is one kernel, since a palette's iterations are shorter than a call from Python.

    Args:
        points: Its `labels` and `costs` are written, and the rest is read.
        clusters: Its `centroids` are read and written. Its `sums` must be zeros, and are written.
            The rest is scratch.
        relaxation: (dims, padded) factors for the step of each coordinate of each centroid. A
            factor of 1 is Lloyd's step, a larger one overshoots, and 0 fixes the coordinate. Read.
        max_iter: The maximum number of iterations.

    Returns:
        The weighted mean of the squared distances in the last assignment.
    """
    for block in range(len(points.values)):
        store(points.labels, (block, 0), splat(np.int32(UNASSIGNED), BLOCK_LANES))
    iterate_lloyd(_run_iteration, _LloydState(points, clusters, relaxation), max_iter)
    # Over-relaxation speeds up convergence, but the result must be the exact means.
    _move_to_means(clusters, relaxation, points.few_dims or points.values.shape[1])
    return _compute_mean_cost(points)
