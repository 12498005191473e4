"""k-means for large tables, in stages that iterate on growing weighted samples.

Centroids fitted to m points per cluster have about 1/m more inertia than those fitted to all. A
stage ends once an iteration gains less than a fraction of that sampling noise, and the next stage
starts from its result. One pass over all the points then gives exact labels and inertia.

A uniform sample misses small, distant clusters. A pass over all points finds them, and gives the
sensitivities from which a *coreset* is drawn: a sample that favours such points.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..jit.signature import Array
from .relocation import refine_and_merge, relocate_centroids
from .run import DEFAULT_TOL, KMeansRun, KMeansSchedule
from .sampling import Sampler, compute_sensitivities
from .seeding import extend_seeds
from .steps import Assignment, LloydSteps


class _Effort(NamedTuple):
    """The sample sizes of one effort level, in points per cluster, and its stopping rule."""

    stage_sizes: tuple[int, ...]
    noise_fraction: float  # a stage ends when an iteration gains less than this part of its noise
    needs_coreset: bool  # if False, a coreset is drawn only if distant points were missed


EFFORTS = {
    "fast": _Effort((320,), noise_fraction=0.5, needs_coreset=False),
    "normal": _Effort((256, 1500), noise_fraction=0.2, needs_coreset=True),
    "best": _Effort((256, 1500, 6000), noise_fraction=0.1, needs_coreset=True),
}
# The sample sizes for the seeds, and for their repair on a coreset.
SEED_POINTS_PER_CLUSTER = 32
REPAIR_POINTS_PER_CLUSTER = 64
# Relocation samples this fraction of the points, within these limits for each cluster.
RELOCATION_FRACTION = 0.2
RELOCATION_SIZE_RANGE = (400, 1500)
# Added to every sample's size, since a small sample takes no less time.
BASE_SAMPLE_POINTS = 1024
# All points replace a sample of more than this fraction of them.
MAX_SAMPLE_FRACTION = 2 / 3
# Seeding and repair start with this fraction of k, plus BASE_EXTRA_SEEDS, too many centroids.
EXTRA_SEED_FRACTION = 0.5
EXTRA_REPAIR_FRACTION = 0.25
BASE_EXTRA_SEEDS = 6
# A point is distant if its cost is this multiple of the highest cost in the seeds' sample.
DISTANT_COST_RATIO = 16
# Distant points are ignored if they cost less than this fraction of the mean cluster's inertia.
MIN_DISTANT_FRACTION = 0.1
# The most distant points can hide others, which the next coreset finds.
MAX_CORESET_COUNT = 4


class StagedRun:
    """One run of k-means on growing samples of `points`."""

    def __init__(
        self, points: LloydSteps, k: int, schedule: KMeansSchedule, rng: np.random.Generator
    ) -> None:
        assert schedule.effort
        self._points = points
        self._k = k
        self._schedule = schedule
        self._effort = EFFORTS[schedule.effort]
        self._rng = rng
        self._sampler = Sampler(points.weights, points.weights, rng)
        self._iteration_count = 0
        self._has_converged = True
        # A tolerance below the default asks for more precision than the samples give.
        self._should_meet_tol = schedule.effort == "best" or schedule.tol < DEFAULT_TOL

    def find_centroids(self) -> KMeansRun:
        """Return the centroids, with the exact labels and inertia of all the points."""
        sample, sample_indices = self._draw_sample(SEED_POINTS_PER_CLUSTER)
        centroids = self._seed_centroids(sample)
        needs_coreset = self._effort.needs_coreset or self._schedule.relocation_trial_count > 0
        if needs_coreset:
            assignment = self._points.assign_labels(centroids)
        else:
            centroids, assignment = self._run_stages(centroids)
        for coreset_index in range(MAX_CORESET_COUNT):
            is_required = needs_coreset and coreset_index == 0
            is_useful = is_required or self._has_distant_points(assignment.costs, sample_indices)
            if not is_useful or not self._remaining_iterations:
                break
            weights = self._points.weights
            sensitivities = compute_sensitivities(weights, assignment.labels, assignment.costs)
            self._sampler = Sampler(weights, sensitivities, self._rng)
            sample, sample_indices = self._draw_sample(REPAIR_POINTS_PER_CLUSTER)
            centroids, assignment = self._run_stages(self._repair_centroids(sample, centroids))
        if self._should_meet_tol:
            schedule = self._schedule._replace(max_iterations=self._remaining_iterations)
            run = self._loaded_points.run_lloyd(centroids, 0, schedule)
            return run._replace(iteration_count=self._iteration_count + run.iteration_count)
        return KMeansRun(
            centroids,
            inertia=assignment.inertia,
            labels=assignment.labels.astype(np.intp, copy=False),
            iteration_count=self._iteration_count,
            has_converged=self._has_converged,
        )

    @cached_property
    def _loaded_points(self) -> LloydSteps:
        return self._points.load_points(self._k)

    @property
    def _remaining_iterations(self) -> int:
        return self._schedule.max_iterations - self._iteration_count

    def _is_sample_needed(self, points_per_cluster: int) -> bool:
        """Return whether a sample of this size is far enough below the point count to save time."""
        size = BASE_SAMPLE_POINTS + points_per_cluster * self._k
        return size < MAX_SAMPLE_FRACTION * len(self._points.weights)

    def _draw_sample(self, points_per_cluster: int) -> tuple[LloydSteps, Array | slice]:
        """Return the steps for a sample or for all the points, and the indices of those points."""
        if not self._is_sample_needed(points_per_cluster):
            return self._loaded_points, slice(None)
        size = BASE_SAMPLE_POINTS + points_per_cluster * self._k
        indices, weights = self._sampler.draw_sample(min(size, self._points.max_loaded_count))
        return self._points.select_points(indices, weights, self._k), indices

    def _seed_centroids(self, sample: LloydSteps) -> Array:
        """Return k centroids, merged from more seeds, which avoids most poor local minima."""
        count = self._k + int(EXTRA_SEED_FRACTION * self._k) + BASE_EXTRA_SEEDS
        if self._schedule.start == "k-means++":
            seeds = extend_seeds(sample, None, count, self._rng)
        else:
            seeds = sample.choose_seeds(count, self._schedule, None, self._rng)
        return refine_and_merge(sample, seeds, self._k)

    def _repair_centroids(self, coreset: LloydSteps, centroids: Array) -> Array:
        """Return `centroids`, with the least useful moved to where `coreset` has high costs."""
        count = int(EXTRA_REPAIR_FRACTION * self._k) + BASE_EXTRA_SEEDS
        extended = extend_seeds(coreset, centroids, count, self._rng)
        centroids = refine_and_merge(coreset, extended, self._k)
        trial_count = self._schedule.relocation_trial_count
        if not trial_count:
            return centroids
        size = RELOCATION_FRACTION * len(self._points.weights) / self._k
        sample, _ = self._draw_sample(int(np.clip(size, *RELOCATION_SIZE_RANGE)))
        return relocate_centroids(sample, centroids, 0, trial_count, self._rng)

    def _run_stages(self, centroids: Array) -> tuple[Array, Assignment]:
        """Return the centroids after the last stage, and their assignment of all the points."""
        all_sizes = self._effort.stage_sizes
        # The first stage that takes all the points has the stopping rule of the last.
        sizes = [*filter(self._is_sample_needed, all_sizes[:-1]), all_sizes[-1]]
        for index, size in enumerate(sizes):
            # Every later stage is left an equal part of the iterations.
            max_iterations = self._remaining_iterations // (len(sizes) - index)
            if not max_iterations:
                continue
            sample, _ = self._draw_sample(size)
            min_gain = self._effort.noise_fraction / size
            run = sample.run_accelerated(
                centroids, 0, max_iterations, min_gain, self._schedule.on_assignment
            )
            centroids = run.centroids
            self._iteration_count += run.iteration_count
            self._has_converged = run.has_converged
        points = self._points if self._is_sample_needed(sizes[-1]) else self._loaded_points
        return centroids, points.assign_labels(centroids)

    def _has_distant_points(self, costs: Array, sample_indices: Array | slice) -> bool:
        """Return whether points that are far beyond those of a sample may deserve a cluster."""
        threshold = DISTANT_COST_RATIO * costs[sample_indices].max()
        distant_cost = costs[costs > threshold].sum(dtype=np.float64)
        return bool(distant_cost > MIN_DISTANT_FRACTION * costs.sum(dtype=np.float64) / self._k)
