"""The steps of k-means in kernels and threads, for dense points in memory under a built-in metric.

`FullSearchSteps` compares every point with every centroid. `BoundedSteps` skips most comparisons,
which is faster for large d and k.
"""

from functools import cached_property
from typing import override

import numpy as np

from ..jit.signature import Array
from ..jit.simd import WIDTH
from ..kernels.cluster.assignment import assign_points, tabulate_costs
from ..kernels.cluster.bounded import BoundedPoints, CentroidGroups, assign_rows
from ..kernels.cluster.point_blocks import MEMBERS, UNASSIGNED, WEIGHT
from ..utils.threads import map_parallel, run_parallel, split_range
from .point_blocks import PointBlocks, to_planar
from .steps import Assignment, LloydSteps

# Below these limits on d, k and k × d, maintaining the bounds costs more time than it saves.
MIN_DIMS_FOR_BOUNDS = 32
MIN_CENTROIDS_FOR_BOUNDS = 8
MIN_COORDINATES_FOR_BOUNDS = 3000
# Minimum points per cluster in a chunk, so that adding up the chunks' separate sums stays cheap.
MIN_CHUNK_POINTS_PER_CLUSTER = 8
# The approximate number of coordinate differences in a chunk, the unit of work of a thread.
CHUNK_DIFFERENCES = 2**24
# A comparison with a centroid takes as long as this number of further coordinates.
COMPARISON_DIMS = 4
# Each chunk has its own sums, so their number is limited.
MAX_CHUNK_COUNT = 32


class SummingSteps(LloydSteps):
    """Steps whose assignment also sums up each cluster, so that an update need not read points.

    Attributes:
        sums: The (chunks, k, dims + 2) sums of the latest assignment, as in `ClusterArrays`.
    """

    sums = np.empty((0, 0, 0))

    @override
    def _create_steps(self, rows: Array, weights: Array, k: int) -> LloydSteps:
        steps_class = BoundedSteps if _should_use_bounds(rows.shape[1], k) else FullSearchSteps
        return steps_class(rows, weights, self.metric)

    def compute_centroids(self, centroids: Array, labels: Array) -> tuple[Array, Array]:
        """Return the (k, d) centroids of the labelled clusters, and the indices of the empty ones.

        `labels` must be those of the latest assignment, since the means come from its sums.
        """
        if self._is_manhattan:  # Medians do not follow from sums.
            return super().compute_centroids(centroids, labels)
        dims = centroids.shape[1]
        sums = self.sums.sum(axis=0)
        has_members = sums[:, dims + MEMBERS] > 0
        updated = centroids.copy()
        updated[has_members] = sums[has_members, :dims] / sums[has_members, dims + WEIGHT, None]
        return self._normalize_means(updated, centroids), np.flatnonzero(~has_members)

    @property
    def _is_manhattan(self) -> bool:
        return self.metric.name == "manhattan"

    def _get_chunk_size(self, k: int) -> int:
        """Return the number of points in a chunk, which does not depend on the thread count."""
        point_count, dims = self.rows.shape
        min_size = CHUNK_DIFFERENCES // (k * (dims + COMPARISON_DIMS))
        chunk_count = point_count // max(min_size, MIN_CHUNK_POINTS_PER_CLUSTER * k)
        # An even count keeps two threads busy to the end.
        return int(-(-point_count // (min(chunk_count, MAX_CHUNK_COUNT) // 2 * 2 or 1)))


class FullSearchSteps(SummingSteps):
    """The steps of k-means with a full search, on a copy of the points in blocks."""

    @cached_property
    def _blocks(self) -> PointBlocks:
        return PointBlocks.from_rows(self.rows, self.weights)

    @override
    def assign_labels(self, centroids: Array) -> Assignment:
        k = len(centroids)
        blocks = self._blocks
        chunks = blocks.split_into_chunks(self._get_chunk_size(k))
        # The sums are float64. Only for float32 points do they have the extra precision that it
        # takes to add and subtract points over many iterations.
        can_reuse_sums = self.sums.shape[1] == k and self.rows.dtype != np.float64
        if not can_reuse_sums:
            self.sums = np.zeros((len(chunks), k, blocks.dims + 2))
            blocks.labels.fill(UNASSIGNED)
        planes = to_planar(centroids, centroids.dtype)

        def assign_chunk(chunk: int) -> float:
            points = blocks.slice_blocks(*chunks[chunk])
            clusters = blocks.allocate_clusters(planes, k)._replace(sums=self.sums[chunk])
            return assign_points(points, clusters, self._is_manhattan)

        inertia = self._compute_inertia(map_parallel(assign_chunk, range(len(chunks)), None))
        return Assignment(
            blocks.strip_padding(blocks.labels), blocks.strip_padding(blocks.costs), inertia
        )

    @override
    def compute_cost_table(self, centroids: Array) -> Array:
        blocks = self._blocks
        planes = to_planar(centroids, centroids.dtype)
        table = np.empty((len(centroids), blocks.costs.size), centroids.dtype)

        def tabulate_chunk(chunk: tuple[int, int]) -> None:
            tabulate_costs(blocks.values, planes, table, *chunk, self._is_manhattan)

        chunks = blocks.split_into_chunks(self._get_chunk_size(len(centroids)))
        run_parallel(tabulate_chunk, chunks, None)
        return table[:, : blocks.point_count]


class BoundedSteps(FullSearchSteps):
    """The steps of k-means with distance bounds that persist between assignments (Yinyang).

    The bounds stay valid for any change of the centroids, but prune only after small movements.
    """

    _centroids = np.empty(0)  # The centroids of the latest assignment.

    @override
    def assign_labels(self, centroids: Array) -> Assignment:
        k, dims = centroids.shape
        if len(self._centroids) != k:
            self._points = self._reset_bounds(k)
            self._centroids = centroids
        groups = self._group_centroids(centroids)
        self._centroids = centroids.copy()
        chunks = split_range(len(self.rows), self._get_chunk_size(k))
        self.sums = np.zeros((len(chunks), k, dims + 2))

        def assign_chunk(chunk: int) -> float:
            span = slice(*chunks[chunk])
            rows = BoundedPoints(*(column[span] for column in self._points))
            return assign_rows(rows, groups, self.sums[chunk], self._is_manhattan)

        inertia = self._compute_inertia(map_parallel(assign_chunk, range(len(chunks)), None))
        return Assignment(self._points.labels, self._points.costs, inertia)

    def _reset_bounds(self, k: int) -> BoundedPoints:
        """Return the points with lower bounds of 0, which exclude none of the k centroids."""
        point_count = len(self.rows)
        dtype = self.rows.dtype
        return BoundedPoints(
            values=self.rows,
            weights=self.weights.astype(dtype),
            labels=np.zeros(point_count, np.int32),
            costs=np.empty(point_count, dtype),
            lower_bounds=np.zeros((point_count, -(-k // WIDTH)), dtype),
        )

    def _group_centroids(self, centroids: Array) -> CentroidGroups:
        """Return (k, d) centroids in groups, with their drift since the latest assignment."""
        k, dims = centroids.shape
        padded = np.concatenate([centroids, np.full((-k % WIDTH, dims), np.inf, centroids.dtype)])
        planes = padded.reshape(-1, WIDTH, dims).swapaxes(1, 2).copy()
        displacements = np.subtract(centroids, self._centroids, dtype=np.float64)
        distances = np.linalg.norm(displacements, ord=1 if self._is_manhattan else 2, axis=1)
        drifts = np.maximum.reduceat(distances, np.arange(0, k, WIDTH)).astype(centroids.dtype)
        return CentroidGroups(np.ascontiguousarray(centroids), planes, drifts)


def _should_use_bounds(dims: int, k: int) -> bool:
    """Return whether bounds save time, and take no more memory than the points do."""
    if dims < MIN_DIMS_FOR_BOUNDS or k < MIN_CENTROIDS_FOR_BOUNDS:
        return False
    return k * dims >= MIN_COORDINATES_FOR_BOUNDS and k <= WIDTH * dims
