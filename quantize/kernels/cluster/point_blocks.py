"""The memory layout of the points and clusters of k-means, and the kernels that copy points in.

Points lie in blocks of shape (dims, BLOCK_LANES), so a centroid is compared with 64 points at a
time. Centroids are planar: they have one row for each dimension, padded as by `get_padded_length`.
"""

from typing import Annotated, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Doubles, Floats, Ints, inline, requires
from ...jit.simd import (
    BLOCK_LANES,
    Lanes,
    load,
    ramp,
    reduce_max,
    reduce_min,
    store,
    where,
)

# The label of a point that is not counted in any cluster's sums yet.
UNASSIGNED = -1
# The columns of `ClusterArrays.sums` that follow the coordinates, as offsets from `dims`.
WEIGHT, MEMBERS = range(2)

BlockValues = Annotated[Floats, "blocks dims 64"]
PerPoint = Annotated[Floats, "blocks 64"]


class PointArrays(NamedTuple):
    """Weighted points in blocks, with the result of their latest assignment.

    Attributes:
        values: (blocks, dims, 64) coordinates. The last block is padded with copies of a point.
        weights: (blocks, 64) weights, which are 0 for the padding.
        bounds: (blocks, 2 × dims) bounding boxes, each as its midpoint and then its half-widths.
            They let a block skip distant centroids. With no rows, every centroid is tried.
        labels: (blocks, 64) indices of the nearest centroids, or UNASSIGNED.
        costs: (blocks, 64) weights times the distances to those centroids. Euclidean distances are
            squared.
        few_dims: `dims` if that is small enough to be compiled in, and otherwise 0.
    """

    values: BlockValues
    weights: PerPoint
    bounds: Annotated[Floats, "_ 2*dims"]
    labels: Annotated[Ints, "blocks 64"]
    costs: PerPoint
    few_dims: Annotated[int, (0, 1, 2, 3, 4)]


class ClusterArrays(NamedTuple):
    """The centroids of k clusters, with running sums over their members.

    Attributes:
        centroids: (dims, padded) planar coordinates.
        sums: (k, dims + 2) sums over the points that `PointArrays.labels` puts in each cluster:
            weighted coordinates, weights and member count. Points of weight 0 do not count.
        distances: (padded,) scratch for `list_candidates`.
        candidates: (at least k + 16,) scratch for the centroids that a block is compared with.
    """

    centroids: Annotated[Floats, "dims padded"]
    sums: Annotated[Doubles, "k dims+2"]
    distances: Annotated[Floats, "padded"]
    candidates: Annotated[Ints, ">=k+16"]


@inline
def store_bounds(bounds: Array, block: int, dim: int, dims: int, values: Lanes) -> None:
    """Fit a block's bounding box to `values`, which are its points' coordinates along `dim`."""
    low, high = reduce_min(values), reduce_max(values)
    bounds[block, dim] = (high + low) / 2
    bounds[block, dims + dim] = (high - low) / 2


@kernel
@requires("0 <= first <= stop <= blocks")
def copy_rows_to_blocks(
    rows: Annotated[Floats, "_ dims"], blocks: BlockValues, first: int, stop: int
) -> None:
    """Copy points from rows into a range of blocks, padding the last block with the last point.

    Args:
        rows: (n, dims) coordinates of all the points. Read.
        blocks: (blocks, dims, 64) coordinates. Written in the given range.
        first: The first block of the range.
        stop: The exclusive end of the range.
    """
    for block in range(first, stop):
        count = min(BLOCK_LANES, len(rows) - block * BLOCK_LANES)
        for dim in range(rows.shape[1]):
            for lane in range(BLOCK_LANES):
                row = np.uint64(block * BLOCK_LANES + min(lane, count - 1))
                blocks[block, dim, lane] = rows[row, dim]


@kernel
@requires("64 * (blocks - 1) < count <= 64 * blocks")
def copy_planes_to_blocks(
    points: PointArrays, planes: Annotated[Floats, "dims+1 >=64*blocks"], count: int
) -> None:
    """Copy planar points into blocks, and find each block's bounding box.

    Args:
        points: Its `values`, `weights` and `bounds` are written. `bounds` needs one row per block.
        planes: (dims + 1, at least 64 × blocks) coordinates and then weights. Read.
        count: The number of points.
    """
    dims = points.values.shape[1]
    for block in range(len(points.values)):
        start = block * BLOCK_LANES
        is_point = ramp(BLOCK_LANES) < count - start
        weights = where(is_point, load(planes, (dims, start), BLOCK_LANES), 0)
        store(points.weights, (block, 0), weights)
        for dim in range(dims):
            # Padding repeats the block's first point, so that it does not widen the box.
            values = where(is_point, load(planes, (dim, start), BLOCK_LANES), planes[dim, start])
            store(points.values, (block, dim, 0), values)
            store_bounds(points.bounds, block, dim, dims, values)
