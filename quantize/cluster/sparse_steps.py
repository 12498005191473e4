"""The steps of k-means on a SciPy sparse matrix, as products that read only its stored values."""

from functools import cached_property
from typing import Any, override

import numpy as np
from scipy.sparse import csr_array

from ..jit.signature import Array
from ..utils.threads import map_parallel, split_range
from .steps import Assignment, LloydSteps

# The number of points in a chunk, the unit of work of a thread.
CHUNK_POINTS = 2048


class SparseSteps(LloydSteps):
    """The steps of k-means on sparse points, under the Euclidean or the cosine metric."""

    @cached_property
    def _chunks(self) -> list[tuple[Any, Array]]:
        """Each chunk's rows and their squared lengths.

        They are float64, because dot products lose precision far from the origin.
        """
        spans = split_range(len(self.weights), CHUNK_POINTS)
        chunks = [self.rows[start:stop].astype(np.float64) for start, stop in spans]
        return [(rows, rows.power(2).sum(axis=1)) for rows in chunks]

    @override
    def assign_labels(self, centroids: Array) -> Assignment:
        factors = np.ascontiguousarray(centroids.T, np.float64) * -2
        centroid_terms = np.einsum("ij,ij->j", factors, factors) / 4

        def assign_chunk(chunk: tuple[Any, Array]) -> tuple[Array, Array]:
            rows, squared_lengths = chunk
            table = rows @ factors
            table += centroid_terms
            labels = table.argmin(axis=1)
            return labels, table[np.arange(len(labels)), labels] + squared_lengths

        labels, distances = zip(*map_parallel(assign_chunk, self._chunks, None), strict=True)
        costs = np.concatenate(distances).clip(0) * self.weights
        inertia = self._compute_inertia([float(costs.sum())])
        return Assignment(np.concatenate(labels), costs, inertia)

    @override
    def compute_centroids(self, centroids: Array, labels: Array) -> tuple[Array, Array]:
        k, point_count = len(centroids), len(labels)
        cluster_weights = np.bincount(labels, self.weights, k)
        has_members = cluster_weights > 0
        fractions = self.weights / np.where(has_members, cluster_weights, 1)[labels]
        membership = csr_array((fractions, (labels, np.arange(point_count))), (k, point_count))
        means = self._normalize_means((membership @ self.rows).toarray(), centroids)
        updated = np.where(has_members[:, None], means, centroids).astype(centroids.dtype)
        return updated, np.flatnonzero(~has_members)
