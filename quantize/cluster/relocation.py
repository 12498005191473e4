"""Escape local minima by moving the least useful centroids to regions of high error.

Each trial adds a few centroids, refines them all, merges back to k and keeps the result if its
error is lower, as in breathing k-means (Fritzke, 2020). A trial costs about one short k-means run.
"""

from typing import TYPE_CHECKING

import numpy as np

from ..jit.signature import Array
from .point_blocks import ITERATIONS_BEFORE_MERGE, PointBlocks, to_planar
from .sampling import sample_by_weight
from .split import ClusterMeans, merge_centroids

if TYPE_CHECKING:
    from .steps import LloydSteps

# The maximum number of iterations of Lloyd's algorithm before a set of centroids is measured.
ITERATIONS_PER_TRIAL = 10
# The first trial adds at most about k / CENTROIDS_PER_EXTRA centroids.
CENTROIDS_PER_EXTRA = 6


def relocate_centroids(
    points: PointBlocks | LloydSteps,
    centroids: Array,
    fixed_count: int,
    trial_count: int,
    rng: np.random.Generator,
) -> Array:
    """Return (k, d) centroids whose error is at most that of `centroids`.

    The first `fixed_count` do not move. The labels and costs in `points` are overwritten.
    """
    k = len(centroids)
    best = points.run_accelerated(centroids, fixed_count, ITERATIONS_PER_TRIAL)
    for trial in range(trial_count):
        if best.inertia == 0:
            break
        extra_count = _draw_extra_count(k, trial, trial_count, rng)
        extra_centroids = points.get_rows(sample_by_weight(best.costs, extra_count, rng))
        extended = np.concatenate([best.centroids, extra_centroids])
        merged = refine_and_merge(points, extended, k, fixed_count)
        candidate = points.run_accelerated(merged, fixed_count, ITERATIONS_PER_TRIAL)
        if candidate.inertia < best.inertia:
            best = candidate
    return np.ascontiguousarray(best.centroids)


def refine_and_merge(
    points: PointBlocks | LloydSteps, centroids: Array, k: int, fixed_count: int = 0
) -> Array:
    """Refine more than k centroids briefly, and return the (k, d) result of merging them."""
    if k == 1:  # Any start gives the same cluster, and opposite directions would merge to zero.
        return centroids[:1]
    run = points.run_accelerated(centroids, fixed_count, ITERATIONS_BEFORE_MERGE)
    weights = run.weights**points.merge_exponent
    planes = to_planar(np.column_stack([run.centroids, weights]), centroids.dtype)
    means = ClusterMeans(planes, len(centroids))
    return np.ascontiguousarray(merge_centroids(means, weights, k, fixed_count))


def _draw_extra_count(k: int, trial: int, trial_count: int, rng: np.random.Generator) -> int:
    """Return a random number of centroids for a trial to add, which is at least 1.

    Its upper limit falls to 2 over the trials, since only small changes improve a late solution.
    """
    remaining_trials = trial_count - trial
    max_count = 2 + k * remaining_trials // (CENTROIDS_PER_EXTRA * trial_count)
    return 1 + int(rng.integers(max_count))
