"""Weighted points in the layout that the kernels read, and Euclidean k-means on them.

Here the whole of Lloyd's loop runs in one kernel, which suits the small problems of palette design.
`steps` has the loop for other metrics, tolerances and a history.
"""

from typing import Any

import numpy as np

from ..jit.signature import Array
from ..jit.simd import BLOCK_LANES, allocate_aligned, get_padded_length
from ..kernels.cluster.lloyd import refine_centroids
from ..kernels.cluster.point_blocks import (
    WEIGHT,
    ClusterArrays,
    PointArrays,
    copy_planes_to_blocks,
    copy_rows_to_blocks,
)
from ..utils.threads import run_parallel, split_range
from .run import KMeansRun, KMeansSchedule
from .split import ClusterMeans, count_dims, merge_boxes_to_seeds, merge_centroids, split_points

# The step factor of a centroid update. Over-relaxed steps need about half the iterations.
OVER_RELAXATION = 1.7
# The maximum number of dimensions for which the assignment step has a specialised variant.
FEW_DIMS = 4
# The approximate number of coordinates in a chunk, the unit of work of a thread. Chunks depend only
# on the data and are summed in order, so the result is independent of the thread count.
CHUNK_VALUES = 2**19
# The number of Lloyd iterations before surplus centroids are merged.
ITERATIONS_BEFORE_MERGE = 4


def to_planar(rows: Array, dtype: Any) -> Array:
    """Return (n, d) rows as (d, padded) planes of `dtype`, padded with zeros as kernels need."""
    planes = np.zeros((rows.shape[1], get_padded_length(len(rows))), dtype)
    planes[:, : len(rows)] = rows.T
    return planes


class PointBlocks:
    """Weighted points in blocks of 64, with the buffers for their latest assignment.

    Attributes:
        point_count: The number of points, without the padding of the last block.
        arrays: `values`, `weights`, `labels`, `costs` and any bounding boxes, as one kernel
            argument. `PointArrays` gives their shapes.
    """

    merge_exponent = 1  # As in `LloydSteps`.

    def __init__(
        self, count: int, dims: int, dtype: Any, boxes: ClusterMeans | None = None
    ) -> None:
        """Allocate blocks without filling them. `boxes` is given for points in spatial order."""
        block_count = -(-count // BLOCK_LANES)
        self.point_count = count
        self.dims = dims
        self._boxes = boxes
        self.values: Array
        if boxes is None:
            self.values = allocate_aligned(block_count * dims * BLOCK_LANES, dtype).reshape(
                -1, dims, BLOCK_LANES
            )
            bounds = np.empty((0, 2 * dims), dtype)
        else:
            self.values = np.empty((block_count, dims, BLOCK_LANES), dtype)
            bounds = np.empty((block_count, 2 * dims), dtype)
        self.weights = np.empty((block_count, BLOCK_LANES), dtype)
        self.costs = np.empty((block_count, BLOCK_LANES), dtype)
        self.labels = np.empty((block_count, BLOCK_LANES), np.int32)
        few_dims = dims if dims <= FEW_DIMS else 0
        self.arrays = PointArrays(
            self.values, self.weights, bounds, self.labels, self.costs, few_dims
        )

    @classmethod
    def from_planes(cls, planes: Array, count: int, max_boxes: int, has_rate: bool) -> PointBlocks:
        """Return blocks of neighbouring points, whose bounding boxes exclude distant centroids.

        `split_points` reorders `planes` in place into at most `max_boxes` boxes, which
        `choose_seeds` later merges.
        """
        dims = count_dims(planes, has_rate)
        blocks = cls(count, dims, planes.dtype, split_points(planes, count, max_boxes, has_rate))
        copy_planes_to_blocks(blocks.arrays, planes[: dims + 1], count)
        return blocks

    @classmethod
    def from_rows(cls, rows: Array, weights: Array) -> PointBlocks:
        """Return blocks of (n, d) rows in their given order."""
        blocks = cls(len(rows), rows.shape[1], rows.dtype)
        blocks.weights[-1] = 0  # The padding in the last block must not count.
        blocks.strip_padding(blocks.weights)[:] = weights
        chunks = blocks.split_into_chunks(CHUNK_VALUES // blocks.dims)
        run_parallel(lambda chunk: copy_rows_to_blocks(rows, blocks.values, *chunk), chunks, None)
        return blocks

    def split_into_chunks(self, point_count: int) -> list[tuple[int, int]]:
        """Return the (start, stop) block range of each chunk of about `point_count` points."""
        return split_range(len(self.values), point_count // BLOCK_LANES + 1)

    def slice_blocks(self, start: int, stop: int) -> PointArrays:
        """Return a view of a range of the blocks, as an argument for kernels."""
        views = [array[start:stop] for array in self.arrays[:-1]]
        return PointArrays._make([*views, self.arrays.few_dims])

    def get_rows(self, positions: Array) -> Array:
        """Return the (m, d) coordinates of the points at (m,) positions."""
        return self.values[positions // BLOCK_LANES, :, positions % BLOCK_LANES]

    def strip_padding(self, per_point: Array) -> Array:
        """Return a flat view of a (blocks, 64) array, without its padding."""
        return per_point.ravel()[: self.point_count]

    def allocate_clusters(self, planes: Array, k: int) -> ClusterArrays:
        """Return k planar centroids as a kernel argument, with zeroed sums and new scratch."""
        sums = np.zeros((k, self.dims + 2))
        distances = np.empty(planes.shape[1], planes.dtype)
        candidates = np.empty(planes.shape[1], np.int32)
        return ClusterArrays(planes, sums, distances, candidates)

    @staticmethod
    def build_relaxation_factors(
        planes: Array, fixed_count: int, relaxation: float = OVER_RELAXATION
    ) -> Array:
        """Return the `relaxation` argument of `refine_centroids`: a factor for each coordinate.

        It is 0 for the first `fixed_count` centroids, which fixes them, and otherwise `relaxation`.
        """
        factors = np.empty_like(planes)
        factors.fill(relaxation)
        if fixed_count:
            factors[:, :fixed_count] = 0
        return factors

    def refine_centroids(
        self, planes: Array, k: int, relaxation: Array, max_iter: int
    ) -> tuple[Array, float]:
        """Run at most `max_iter` iterations of Lloyd's algorithm on k planar centroids, in place.

        Return the (k,) cluster weights and the weighted mean squared error.
        """
        clusters = self.allocate_clusters(planes, k)
        error = refine_centroids(self.arrays, clusters, relaxation, max_iter)
        return clusters.sums[:, self.dims + WEIGHT], error

    def load_points(self, k: int) -> PointBlocks:
        """Return these blocks, so that `run_kmeans` can treat them as it does `LloydSteps`."""
        return self

    def choose_seeds(
        self, k: int, schedule: KMeansSchedule, fixed: Array | None, rng: object
    ) -> Array:
        """Return at most k seeds as (k, d) rows, with the `fixed` centroids first.

        They come from merging the boxes of `from_planes`, which overwrites them, so this can be
        called only once. `rng` is not used.
        """
        assert self._boxes is not None
        seed_count = k + schedule.extra_centroid_count
        seeds = merge_boxes_to_seeds(self._boxes, seed_count, fixed, schedule.centroid_cost)
        if seeds.size <= k:
            return seeds.planes[:-1, : seeds.size].T
        fixed_count = 0 if fixed is None else len(fixed)
        centroids = seeds.planes[:-1]
        relaxation = self.build_relaxation_factors(centroids, fixed_count)
        weights, _ = self.refine_centroids(
            centroids, seeds.size, relaxation, ITERATIONS_BEFORE_MERGE
        )
        return merge_centroids(seeds, weights, k, fixed_count)

    def run_lloyd(self, centroids: Array, fixed_count: int, schedule: KMeansSchedule) -> KMeansRun:
        """Run Lloyd's algorithm from (k, d) `centroids`. The first `fixed_count` do not move."""
        k = len(centroids)
        planes = to_planar(centroids, centroids.dtype)
        relaxation = self.build_relaxation_factors(planes, fixed_count, schedule.relaxation)
        weights, error = self.refine_centroids(planes, k, relaxation, schedule.max_iterations)
        return KMeansRun(planes[:, :k].T, weights=weights, mean_squared_error=error)

    def run_accelerated(self, centroids: Array, fixed_count: int, max_iterations: int) -> KMeansRun:
        """Run Lloyd's algorithm with over-relaxation, and return the points' costs too."""
        schedule = KMeansSchedule(centroids, max_iterations, relaxation=OVER_RELAXATION)
        run = self.run_lloyd(centroids, fixed_count, schedule)
        inertia = run.mean_squared_error * run.weights.sum()
        return run._replace(inertia=inertia, costs=self.strip_padding(self.costs).copy())
