"""The steps of k-means on dense points that are loaded one chunk at a time.

For one or two passes this is faster than a copy of all the points, and it takes no memory for them.
"""

from typing import Any, override

import numpy as np

from ..jit.signature import Array
from ..kernels.cluster.point_blocks import MEMBERS
from ..utils.threads import map_parallel, resolve_thread_count, split_range
from .compiled_steps import SummingSteps
from .run import KMeansSchedule
from .sampling import Sampler
from .steps import Assignment, LloydSteps

# The approximate number of values in a chunk, which then stays in the cache.
CHUNK_VALUES = 2**18
# Each chunk has its own sums and its own copy of the centroids, so it must be far larger than they.
MIN_CHUNK_POINTS_PER_CLUSTER = 32
# The number of chunks whose sums are held at one time, for each thread.
PENDING_CHUNKS_PER_THREAD = 16


class StreamedSteps(SummingSteps):
    """The steps of k-means on `LazyRows`, under a built-in metric."""

    @override
    def assign_labels(self, centroids: Array) -> Assignment:
        point_count, dims = self.rows.shape
        k = len(centroids)
        labels = np.empty(point_count, np.intp)
        costs = np.empty(point_count, self.rows.dtype)

        def assign_chunk(chunk: tuple[int, int]) -> tuple[float, Array]:
            span = slice(*chunk)
            steps = self.select_points(span, self.weights[span], k)
            assert isinstance(steps, SummingSteps)
            assignment = steps.assign_labels(centroids)
            relative_scale = float(steps.weight_scale / self.weight_scale)
            labels[span] = assignment.labels
            np.multiply(assignment.costs, relative_scale, out=costs[span])
            sums = steps.sums.sum(axis=0)
            sums[:, : dims + MEMBERS] *= relative_scale
            return assignment.inertia, sums

        chunk_size = max(CHUNK_VALUES // dims, MIN_CHUNK_POINTS_PER_CLUSTER * k)
        chunks = split_range(point_count, chunk_size)
        inertia = 0.0
        self.sums = np.zeros((1, k, dims + 2))
        batch_size = PENDING_CHUNKS_PER_THREAD * resolve_thread_count(None)
        for start, stop in split_range(len(chunks), batch_size):
            for chunk_inertia, sums in map_parallel(assign_chunk, chunks[start:stop], None):
                inertia += chunk_inertia
                self.sums += sums
        return Assignment(labels, costs, inertia)

    @override
    def load_points(self, k: int) -> LloydSteps:
        if len(self.weights) > self.max_loaded_count:
            return self
        return self.select_points(slice(None), self.weights, k)

    @property
    @override
    def max_loaded_count(self) -> int:
        return int(self.rows.max_loaded_count)

    def choose_seeds(
        self, k: int, schedule: KMeansSchedule, fixed: Array | None, rng: Any
    ) -> Array:
        """Return (k, d) seeds from as many of the points as may be loaded."""
        if schedule.start == "first":
            return np.array(self.rows[:k])
        sampler = Sampler(self.weights, self.weights, rng or np.random.default_rng(0))
        sample = sampler.draw_sample(max(self.max_loaded_count, k))
        return self.select_points(*sample).choose_seeds(k, schedule, fixed, rng)
