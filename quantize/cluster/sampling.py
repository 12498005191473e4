"""Draw weighted samples of points, on which k-means has about the same solution as on all."""

from typing import NamedTuple

import numpy as np

from ..jit.signature import Array


class Sample(NamedTuple):
    """Some of the points, weighted so that a sum over them estimates the sum over all."""

    indices: Array  # distinct and ascending, so that a memory-mapped file is read in order
    weights: Array


class Sampler:
    """Draws nested samples, each of which has every point of a smaller one (Poisson sampling)."""

    def __init__(self, weights: Array, probabilities: Array, rng: np.random.Generator) -> None:
        """Prepare to draw points of (n,) `weights`, by (n,) unnormalised `probabilities`."""
        self._weights = weights
        self._probabilities = np.empty(len(weights), np.float32)
        np.divide(probabilities, probabilities.sum(), out=self._probabilities)
        # Users generate data from the same seed, and the variates must be independent of that data.
        independent_rng = np.random.default_rng(rng.integers(2**63))
        self._variates = independent_rng.random(len(weights), np.float32)

    def draw_sample(self, size: int) -> Sample:
        """Return about `size` points, or fewer if some have most of the probability."""
        inclusion_probabilities = self._probabilities * np.float32(size)
        indices = np.flatnonzero(self._variates < inclusion_probabilities)
        return Sample(
            indices, self._weights[indices] / inclusion_probabilities[indices].clip(max=1)
        )


def sample_by_weight(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Return `count` indices, drawn with replacement and in proportion to their weights."""
    cumulative = np.cumsum(weights, dtype=np.float64)
    indices = np.searchsorted(cumulative, rng.random(count) * cumulative[-1], side="right")
    return np.asarray(np.minimum(indices, len(weights) - 1))


def compute_sensitivities(weights: Array, labels: Array, costs: Array) -> Array:
    """Return the probabilities for a coreset, given an assignment to approximate centroids.

    A uniform sample would miss a small cluster that lies far from the others. A point's sensitivity
    is its fraction of the total cost, plus its fraction of its own cluster (Bachem, Lucic and
    Krause, 2017).
    """
    cluster_weights = np.bincount(labels, weights)
    is_used = cluster_weights > 0
    cluster_factors = 1 / (is_used.sum() * np.where(is_used, cluster_weights, 1))
    sensitivities = cluster_factors.take(labels)
    sensitivities *= weights
    sensitivities += costs / (costs.sum(dtype=np.float64) or 1)
    return np.asarray(sensitivities)
