"""The standard methods of choosing the initial centroids for k-means.

Greedy k-means++ spreads the seeds over the points, at the cost of one pass for each seed, so on
many points it works on a sample. The other methods are almost free, but more often end in a poor
local minimum. Points are (n, d) rows, dense or sparse.
"""

import math
from typing import Any, Protocol

import numpy as np

from ..jit.signature import Array
from ..utils.threads import split_range
from .inputs import to_dense
from .sampling import compute_sensitivities, sample_by_weight

# While a random sample has too few distinct points, it grows by this factor.
SAMPLE_GROWTH = 4
# The k-means++ sample size is BASE_SAMPLE_POINTS + SAMPLE_POINTS_PER_CENTROID × k.
BASE_SAMPLE_POINTS = 1024
SAMPLE_POINTS_PER_CENTROID = 16
# The minimum ratio of the point count to the sample size at which sampling saves time.
MIN_SAMPLING_RATIO = 4
# The factor on the candidate count that compensates for the noisier costs of a sample.
CORESET_CANDIDATE_FACTOR = 2
# The number of batches in which `extend_seeds` draws.
SEED_BATCH_COUNT = 6


class WeightedPoints(Protocol):
    """The part of `LloydSteps` that seeding needs. That class imports this module."""

    rows: Any
    weights: Array

    def assign_labels(self, centroids: Array) -> tuple[Array, Array, float]:
        """Return each point's nearest centroid, its weighted cost, and the inertia."""

    def compute_cost_table(self, centroids: Array) -> Array:
        """Return the (m, n) unweighted costs of the points under m centroids."""

    def select_points(self, selection: Array, weights: Array) -> WeightedPoints:
        """Return the points at the indices `selection`, with new `weights`."""


def choose_seeds(method: str, points: WeightedPoints, k: int, rng: np.random.Generator) -> Array:
    """Return (k, d) initial centroids.

    `method` is "first" for the first k points, which needs no `rng`, "uniform" for random positions
    in the points' bounding box, "random" for k distinct points, or "k-means++".
    """
    rows = points.rows
    if method == "first":
        return to_dense(rows[:k]).copy()
    if method == "uniform":
        low = to_dense(rows.min(axis=0)).ravel()
        high = to_dense(rows.max(axis=0)).ravel()
        return np.asarray(rng.uniform(low, high, (k, rows.shape[1])), rows.dtype)
    if method == "random":
        return _sample_distinct_points(rows, points.weights, k, rng)
    sample_size = BASE_SAMPLE_POINTS + SAMPLE_POINTS_PER_CENTROID * k
    if rows.shape[0] < MIN_SAMPLING_RATIO * sample_size:
        return _seed_greedy_plus_plus(points, k, rng)
    return _seed_from_coreset(points, k, sample_size, rng)


def extend_seeds(
    points: WeightedPoints, seeds: Array | None, count: int, rng: np.random.Generator
) -> Array:
    """Return any (m, d) `seeds`, and `count` more that k-means++ draws in a few batches.

    A batch takes one pass, but may draw several seeds from one cluster. So the caller draws more
    than it needs, and merges them (Bahmani and others, "Scalable K-Means++", 2012).
    """
    if seeds is None:
        seeds = to_dense(points.rows[sample_by_weight(points.weights, 1, rng)])
        count -= 1
    batches = [seeds]
    costs = np.full(len(points.weights), np.inf)
    for start, stop in split_range(count, -(-count // SEED_BATCH_COUNT)):
        costs = np.minimum(costs, points.assign_labels(batches[-1])[1])
        # Once every point lies on a seed, there is no cost to sample by.
        probabilities = costs if costs.any() else points.weights
        batches.append(to_dense(points.rows[sample_by_weight(probabilities, stop - start, rng)]))
    return np.concatenate(batches)


def _sample_distinct_points(rows: Any, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """Return k distinct points, drawn by weight. If there are fewer, they are repeated."""
    # Sorting exponential variates whose rates are the weights draws without replacement.
    with np.errstate(divide="ignore"):
        order = np.argsort(rng.exponential(size=len(weights)) / weights, kind="stable")
    size = k
    while True:
        sample = to_dense(rows[order[:size]])
        _, first_occurrences = np.unique(sample, axis=0, return_index=True)
        distinct = np.sort(first_occurrences)
        if len(distinct) >= k or size >= len(order):
            return sample[np.resize(distinct, k)]
        size *= SAMPLE_GROWTH


def _seed_greedy_plus_plus(
    points: WeightedPoints, k: int, rng: np.random.Generator, candidate_factor: int = 1
) -> Array:
    """Return k seeds by greedy k-means++.

    For each seed after the first, a few candidates are drawn in proportion to their cost under the
    seeds so far. The one that leaves the lowest total cost is kept.
    """
    rows, weights = points.rows, points.weights
    candidate_count = candidate_factor * (2 + int(math.log(k)))
    first_seed = to_dense(rows[sample_by_weight(weights, 1, rng)])
    seeds = [first_seed[0]]
    costs = points.compute_cost_table(first_seed)[0]
    while len(seeds) < k:
        weighted_costs = costs * weights
        # Once every point lies on a seed, there is no cost to sample by.
        probabilities = weighted_costs if weighted_costs.any() else weights
        candidates = to_dense(rows[sample_by_weight(probabilities, candidate_count, rng)])
        candidate_costs = np.minimum(points.compute_cost_table(candidates), costs)
        best = np.einsum("ij,j->i", candidate_costs, weights).argmin()
        seeds.append(candidates[best])
        costs = candidate_costs[best]
    return np.array(seeds)


def _seed_from_coreset(
    points: WeightedPoints, k: int, sample_size: int, rng: np.random.Generator
) -> Array:
    """Return k seeds by greedy k-means++ on a coreset, a weighted sample of the points.

    The seeds of a uniform sample serve only to find the sensitivities by which it is drawn.
    """
    weights = points.weights
    sample = _sample_points(points, weights, sample_size, rng)
    initial_seeds = _seed_greedy_plus_plus(sample, k, rng)
    labels, costs, _ = points.assign_labels(initial_seeds)
    if not costs.any():
        return initial_seeds
    sensitivities = compute_sensitivities(weights, labels, costs)
    coreset = _sample_points(points, sensitivities, sample_size, rng)
    return _seed_greedy_plus_plus(coreset, k, rng, CORESET_CANDIDATE_FACTOR)


def _sample_points(
    points: WeightedPoints, probabilities: Array, size: int, rng: np.random.Generator
) -> WeightedPoints:
    """Return `size` points drawn by unnormalised `probabilities`, reweighted to be unbiased."""
    indices = sample_by_weight(probabilities, size, rng)
    return points.select_points(indices, points.weights[indices] / probabilities[indices])
