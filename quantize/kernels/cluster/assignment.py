"""The assignment step of k-means: label every point with its nearest centroid.

The search is exact. In few dimensions, a block with a bounding box is compared only with the
centroids that can be nearest to it. Otherwise every point is compared with every centroid.
Distances come from differences, since the dot-product form loses all precision far from the origin.
"""

from typing import Annotated, Any

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Flag, Floats, inline, requires
from ...jit.simd import (
    BLOCK_LANES,
    WIDTH,
    Lanes,
    add_square,
    allocate_on_stack,
    load,
    mask_bits,
    prefetch,
    reduce_sum,
    splat,
    store,
    trailing_zeros,
    where,
)
from .nearest import list_candidates
from .point_blocks import MEMBERS, UNASSIGNED, WEIGHT, BlockValues, ClusterArrays, PointArrays


@inline
def _find_nearest_few_dims(
    block: Array, centroids: Array, candidates: Array, count: int, dims: int, manhattan: int
) -> tuple[Lanes, Lanes]:
    """Return the distance to the nearest of `count` candidates, and its index, for each point."""
    minimum = splat(block.dtype.type(np.inf), BLOCK_LANES)
    nearest = splat(np.int32(0), BLOCK_LANES)
    for index in range(count):
        centroid = np.uint32(candidates[index])
        difference = load(block, (0, 0), BLOCK_LANES) - centroids[0, centroid]
        distance = abs(difference) if manhattan else difference * difference
        for dim in range(1, dims):
            difference = load(block, (dim, 0), BLOCK_LANES) - centroids[dim, centroid]
            distance += abs(difference) if manhattan else difference * difference
        is_nearer = distance < minimum
        minimum = where(is_nearer, distance, minimum)
        nearest = where(is_nearer, centroid, nearest)
    return minimum, nearest


@inline
def add_difference(distance: Lanes, difference: Lanes, manhattan: int) -> Lanes:
    """Return Manhattan or squared Euclidean distances with one dimension's `difference` added."""
    return distance + abs(difference) if manhattan else add_square(distance, difference)


@inline
def _compute_four_distances(
    block: Array, lane: int, centroids: Array, centroid: int, manhattan: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the distances from points `lane` to `lane + 15` to four consecutive centroids."""
    dims = len(block)
    first = second = third = fourth = splat(block.dtype.type(0), WIDTH)
    for dim in range(dims):
        values = load(block, (dim, lane), WIDTH)
        plane = centroids[dim]
        prefetch(block, (dims, lane * dims + dim * WIDTH))  # This lies in the next block.
        first = add_difference(first, values - plane[np.uint64(centroid)], manhattan)
        second = add_difference(second, values - plane[np.uint64(centroid + 1)], manhattan)
        third = add_difference(third, values - plane[np.uint64(centroid + 2)], manhattan)
        fourth = add_difference(fourth, values - plane[np.uint64(centroid + 3)], manhattan)
    return first, second, third, fourth


@inline
def _find_nearest_many_dims(
    block: Array, centroids: Array, k: int, manhattan: int
) -> tuple[Lanes, Lanes]:
    """Return the distance from each point of a block to its nearest centroid, and that centroid.

    Sixteen points are compared with four centroids at a time, which fills the vector registers.
    """
    distances = allocate_on_stack(BLOCK_LANES, block.dtype)
    labels = allocate_on_stack(BLOCK_LANES, np.int32)
    for lane in range(0, BLOCK_LANES, WIDTH):
        minimum = splat(block.dtype.type(np.inf), WIDTH)
        nearest = splat(np.int32(0), WIDTH)
        for centroid in range(0, k, 4):
            first, second, third, fourth = _compute_four_distances(
                block, lane, centroids, centroid, manhattan
            )
            for offset in range(min(k - centroid, 4)):
                is_nearer = first < minimum
                minimum = where(is_nearer, first, minimum)
                nearest = where(is_nearer, centroid + offset, nearest)
                first, second, third = second, third, fourth  # Registers cannot be indexed.
        store(distances, lane, minimum)
        store(labels, lane, nearest)
    return load(distances, 0, BLOCK_LANES), load(labels, 0, BLOCK_LANES)


@inline
def _add_to_sums(
    points: PointArrays, block: int, mask: int, sums: Array, dims: int, sign: float
) -> None:
    """Add some points of a block to their clusters' sums, or subtract them if `sign` is -1.

    `mask` has a bit for each lane to take. Points that are unassigned are skipped.
    """
    values = points.values[block]
    weights = points.weights[block]
    labels = points.labels[block]
    mask &= mask_bits(load(labels, 0, BLOCK_LANES) > UNASSIGNED)
    while mask:
        lane = np.uint32(trailing_zeros(mask))
        mask &= mask - 1
        cluster = np.uint32(labels[lane])
        weight = sign * weights[lane]
        for dim in range(dims):
            sums[cluster, dim] += weight * values[dim, lane]
        sums[cluster, dims + WEIGHT] += weight
        sums[cluster, dims + MEMBERS] += sign


@inline
def _update_labels(points: PointArrays, block: int, labels: Lanes, sums: Array, dims: int) -> None:
    """Give a block's points new labels, and move those that change between the clusters' sums.

    Few points change cluster after the first iteration, so this is faster than summing all again.
    """
    has_weight = load(points.weights, (block, 0), BLOCK_LANES) > 0
    changed = mask_bits((labels != load(points.labels, (block, 0), BLOCK_LANES)) & has_weight)
    if changed:
        _add_to_sums(points, block, changed, sums, dims, -1.0)
    store(points.labels, (block, 0), labels)
    if changed:
        _add_to_sums(points, block, changed, sums, dims, 1.0)


@inline
def assign_blocks(points: PointArrays, clusters: ClusterArrays, manhattan: int) -> Any:
    """Inline `assign_points` in another kernel, and return the sum of the weighted costs."""
    centroids, sums, distances, candidates = clusters
    k = len(sums)
    dims = points.few_dims or points.values.shape[1]
    # Without bounding boxes, every centroid is a candidate for every block.
    candidate_count = k
    for centroid in range(k):
        candidates[centroid] = centroid
    inertia = 0.0
    for block in range(len(points.values)):
        if points.few_dims:
            if len(points.bounds):
                box = points.bounds[block]
                candidate_count = list_candidates(box, centroids, k, dims, distances, candidates)
            minimum, labels = _find_nearest_few_dims(
                points.values[block], centroids, candidates, candidate_count, dims, manhattan
            )
        else:
            minimum, labels = _find_nearest_many_dims(points.values[block], centroids, k, manhattan)
        costs = minimum * load(points.weights, (block, 0), BLOCK_LANES)
        store(points.costs, (block, 0), costs)
        inertia += reduce_sum(costs)
        _update_labels(points, block, labels, sums, dims)
    return inertia


@kernel
@requires("1 <= k <= padded")
def assign_points(points: PointArrays, clusters: ClusterArrays, manhattan: Flag) -> float:
    """Label each point with its nearest centroid, the first in a tie, and update the sums to match.

    Args:
        points: Its `labels` are read and written, its `costs` written, and the rest read.
        clusters: Its `centroids` are read. Its `sums` are read and written, and must match the
            labels on entry. The rest is scratch.
        manhattan: 1 for Manhattan distances, and 0 for squared Euclidean ones.

    Returns:
        The sum of the points' weighted costs.
    """
    return float(assign_blocks(points, clusters, manhattan))


@kernel
@requires("0 <= first <= stop <= blocks", "k + 3 <= padded")
def tabulate_costs(
    values: BlockValues,
    centroids: Annotated[Floats, "dims padded"],
    table: Annotated[Floats, "k 64*blocks"],
    first: int,
    stop: int,
    manhattan: Flag,
) -> None:
    """Compute the unweighted cost of each point in a range of blocks under each centroid.

    Args:
        values: (blocks, dims, 64) coordinates of the points. Read.
        centroids: (dims, padded) planar coordinates of the k centroids. Read.
        table: (k, 64 × blocks) costs. Written in the given range.
        first: The first block of the range.
        stop: The exclusive end of the range.
        manhattan: 1 for Manhattan distances, and 0 for squared Euclidean ones.
    """
    k = len(table)
    for block in range(first, stop):
        for lane in range(0, BLOCK_LANES, WIDTH):
            for centroid in range(0, k, 4):
                costs, second, third, fourth = _compute_four_distances(
                    values[block], lane, centroids, centroid, manhattan
                )
                for offset in range(min(k - centroid, 4)):
                    store(table, (centroid + offset, block * BLOCK_LANES + lane), costs)
                    costs, second, third = second, third, fourth  # Registers cannot be indexed.
