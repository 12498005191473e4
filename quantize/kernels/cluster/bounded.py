"""The assignment step of k-means with bounds on the distances, as in Yinyang k-means.

The centroids lie in groups of sixteen. Each point keeps a lower bound on its distance to each
group, which falls by as much as the group's centroids move. By the triangle inequality, a group
whose bound exceeds the distance to the point's own centroid cannot hold a nearer one. The labels
are those of a full search, and after the first few iterations most groups are skipped.

Ding and others, "Yinyang K-Means", ICML 2015.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Doubles, Flag, Floats, Ints, inline, requires
from ...jit.simd import (
    BLOCK_LANES,
    WIDTH,
    Lanes,
    allocate_on_stack,
    convert,
    load,
    mask_bits,
    ramp,
    reduce_min,
    reduce_sum,
    splat,
    square_root,
    store,
    trailing_zeros,
    where,
)
from .assignment import add_difference
from .point_blocks import MEMBERS, WEIGHT

# The factor on computed distances and drifts that covers their rounding error.
ROUNDING_MARGIN = 1.001
# The number of points compared with a group at a time, which fills the vector registers.
BATCH_SIZE = 4
# The capacity of a list of a block's rows, including the padding to whole batches.
LIST_LENGTH = BLOCK_LANES + BATCH_SIZE


class BoundedPoints(NamedTuple):
    """Weighted points, with the result of their latest assignment.

    Attributes:
        values: (n, dims) coordinates.
        weights: (n,) weights.
        labels: (n,) indices of the nearest centroids.
        costs: (n,) weights times the distances to those centroids. Euclidean distances are squared.
        lower_bounds: (n, groups) lower bounds on the distance to any centroid of a group other than
            the point's own. These are never squared.
    """

    values: Annotated[Floats, "n dims"]
    weights: Annotated[Floats, "n"]
    labels: Annotated[Ints, "n"]
    costs: Annotated[Floats, "n"]
    lower_bounds: Annotated[Floats, "n groups"]


class CentroidGroups(NamedTuple):
    """The centroids of k clusters in groups of sixteen.

    Attributes:
        centroids: (k, dims) coordinates.
        planes: (groups, dims, 16) coordinates of the same centroids, padded with infinity.
        drifts: (groups,) maximum centroid movement in each group since the latest assignment.
    """

    centroids: Annotated[Floats, "k dims"]
    planes: Annotated[Floats, "groups dims 16"]
    drifts: Annotated[Floats, "groups"]


@inline
def _compute_cost(point: Array, centroid: Array, manhattan: int) -> Any:
    """Return the Manhattan or squared Euclidean distance between two vectors."""
    vector_end = len(point) - len(point) % WIDTH
    costs = splat(point.dtype.type(0), WIDTH)
    for dim in range(0, vector_end, WIDTH):
        difference = load(point, dim, WIDTH) - load(centroid, dim, WIDTH)
        costs = add_difference(costs, difference, manhattan)
    if vector_end < len(point):
        # The last vector overlaps the one before it, so the repeated lanes are left out.
        last = len(point) - WIDTH
        difference = load(point, last, WIDTH) - load(centroid, last, WIDTH)
        is_new_lane = ramp(WIDTH) >= vector_end - last
        costs = add_difference(costs, where(is_new_lane, difference, 0), manhattan)
    return reduce_sum(costs)


@inline
def _to_distance(cost: Any, manhattan: int) -> Any:
    """Return the distance for a cost, since only distances obey the triangle inequality."""
    # A scalar square root would call the C library, which kernels are not linked to.
    return cost if manhattan else reduce_sum(square_root(splat(cost, 1)))


@inline
def _compute_group_costs(
    values: Array, batch: Array, planes: Array, manhattan: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the costs under each centroid of a group for the four rows that `batch` lists."""
    points = values[batch[0]], values[batch[1]], values[batch[2]], values[batch[3]]
    first = second = third = fourth = splat(values.dtype.type(0), WIDTH)
    for dim in range(len(planes)):
        centroids = load(planes, (dim, 0), WIDTH)
        first = add_difference(first, centroids - points[0][dim], manhattan)
        second = add_difference(second, centroids - points[1][dim], manhattan)
        third = add_difference(third, centroids - points[2][dim], manhattan)
        fourth = add_difference(fourth, centroids - points[3][dim], manhattan)
    return first, second, third, fourth


@inline
def _list_rows_to_search(
    rows: BoundedPoints, start: int, stop: int, group: int, row_indices: Array
) -> int:
    """List the rows whose bound for a group is negative, and return their number.

    The list is padded to whole batches with `start`.
    """
    count = 0
    for row in range(start, stop):
        row_indices[count] = row
        count += rows.lower_bounds[row, group] < 0  # A branch here would be mispredicted.
    for offset in range(BATCH_SIZE):
        row_indices[count + offset] = start
    return count


@inline
def _mark_groups_to_search(
    rows: BoundedPoints, groups: CentroidGroups, row: int, manhattan: int
) -> None:
    """Subtract the drifts from a point's bounds, and set those to -1 that exclude no group.

    If there are none, the point keeps its label, and its unweighted cost is written. Otherwise its
    own group is searched too, so that all the costs that are compared have the same rounding.
    """
    label = np.uint32(rows.labels[row])
    cost = _compute_cost(rows.values[row], groups.centroids[label], manhattan)
    upper_bound = _to_distance(cost, manhattan) * ROUNDING_MARGIN
    bounds = rows.lower_bounds[row]
    can_change = False
    for group in range(len(bounds)):
        bound = bounds[group] - groups.drifts[group] * ROUNDING_MARGIN
        bounds[group] = bound if bound > upper_bound else -1
        can_change |= not bound > upper_bound
    if can_change:
        bounds[label // WIDTH] = -1
    rows.costs[row] = np.inf if can_change else cost


@inline
def _search_block(
    rows: BoundedPoints, groups: CentroidGroups, start: int, stop: int, manhattan: int
) -> None:
    """Search the marked groups for at most 64 rows, and write their labels, costs and bounds.

    The rows share each group while it is in the cache. The costs are left unweighted.
    """
    row_indices = allocate_on_stack(LIST_LENGTH, np.int32)
    # For each row, the second lowest cost in the group that has its nearest centroid.
    second_costs = allocate_on_stack(BLOCK_LANES, rows.costs.dtype)
    store(second_costs, 0, splat(rows.costs.dtype.type(-1), BLOCK_LANES))
    for group in range(len(groups.planes)):
        count = _list_rows_to_search(rows, start, stop, group, row_indices)
        for index in range(0, count, BATCH_SIZE):
            costs, second, third, fourth = _compute_group_costs(
                rows.values, row_indices[index:], groups.planes[group], manhattan
            )
            for row in row_indices[index : min(index + BATCH_SIZE, count)]:
                minimum = reduce_min(costs)
                rows.lower_bounds[row, group] = _to_distance(minimum, manhattan)
                if minimum < rows.costs[row]:
                    lane = trailing_zeros(mask_bits(costs == minimum))
                    rows.costs[row] = minimum
                    rows.labels[row] = group * WIDTH + lane
                    other_costs = where(ramp(WIDTH) == lane, np.inf, costs)
                    second_costs[row - start] = reduce_min(other_costs)
                costs, second, third = second, third, fourth  # Registers cannot be indexed.
    for row in range(start, stop):
        second_cost = second_costs[row - start]
        if second_cost >= 0:
            rows.lower_bounds[row, rows.labels[row] // WIDTH] = _to_distance(second_cost, manhattan)


@inline
def _add_to_sums(point: Array, weight: float, sums: Array) -> None:
    """Add a weighted point to its cluster's (dims + 2,) sums."""
    dims = len(point)
    vector_end = dims - dims % WIDTH
    for dim in range(0, vector_end, WIDTH):
        values = convert(load(point, dim, WIDTH), np.float64)
        store(sums, dim, load(sums, dim, WIDTH) + values * weight)
    for dim in range(vector_end, dims):
        sums[dim] += point[dim] * weight
    sums[dims + WEIGHT] += weight
    sums[dims + MEMBERS] += weight > 0


@kernel
@requires("dims >= 16", "1 <= k <= 16 * groups")
def assign_rows(
    rows: BoundedPoints,
    groups: CentroidGroups,
    sums: Annotated[Doubles, "k dims+2"],
    manhattan: Flag,
) -> float:
    """Label each point with its nearest centroid, the first in a tie, and sum up each cluster.

    Args:
        rows: Its `labels` and `lower_bounds` are read and written, and may start as zeros. Its
            `costs` are written, and the rest is read.
        groups: The centroids. Read.
        sums: (k, dims + 2) sums as in `ClusterArrays`, which must be zeros. Written.
        manhattan: 1 for Manhattan distances, and 0 for squared Euclidean ones.

    Returns:
        The sum of the points' weighted costs.
    """
    inertia = 0.0
    for start in range(0, len(rows.values), BLOCK_LANES):
        stop = min(start + BLOCK_LANES, len(rows.values))
        for row in range(start, stop):
            _mark_groups_to_search(rows, groups, row, manhattan)
        _search_block(rows, groups, start, stop, manhattan)
        for row in range(start, stop):
            rows.costs[row] *= rows.weights[row]
            inertia += rows.costs[row]
            _add_to_sums(rows.values[row], np.float64(rows.weights[row]), sums[rows.labels[row]])
    return inertia
