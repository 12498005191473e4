"""The silhouette: how much nearer points are to their cluster than to the next (Rousseeuw, 1987).

It is computed exactly, from every pair of points. The time is quadratic, but the memory is not.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import BadValueError
from ..jit.signature import Array
from ..kernels.cluster.pairwise_distances import GROUP_SIZE, sum_distances
from ..utils.threads import run_parallel, split_range
from .inputs import PointsLike, check_magnitude, is_sparse, to_dense, to_rows
from .metrics import DistanceMetric, MetricLike, normalize_rows, resolve_metric

# The number of points whose distances are summed at a time, which avoids an n × n table.
BLOCK_POINTS = 8 * GROUP_SIZE
# The minimum dimensions, in total and per cluster, at which dot products are the faster method.
MIN_DIMS_FOR_PRODUCTS = 160
MIN_DIMS_PER_CLUSTER = 4
# Dot products lose precision for a mean distance below this fraction of the point's length.
MIN_RELIABLE_FRACTION = 1e-3


def silhouette(points: PointsLike, labels: ArrayLike, metric: MetricLike = "euclidean") -> float:
    """Return the mean silhouette, from −1 to 1, of (n, d) points in the clusters of (n,) labels.

    `metric` is as in `kmeans`, but Euclidean distances are not squared. Every pair of points is
    measured, so the time grows with n².

    >>> round(silhouette([0, 1, 10, 11], ["low", "low", "high", "high"]), 3)
    0.9
    """
    rows = to_rows(points)
    distance_metric = resolve_metric(metric, rows)
    point_count = rows.shape[0]
    clusters, sizes = _encode_labels(labels, point_count)
    check_magnitude(rows)

    order = np.argsort(clusters, kind="stable")
    rows = rows[order].astype(np.float64, copy=False)
    clusters = clusters[order]
    starts = np.r_[0, sizes.cumsum()].astype(np.int32)
    compute_sums = _build_sum_function(rows, starts, distance_metric)
    silhouettes = np.zeros(point_count)

    def measure_block(span: tuple[int, int]) -> None:
        block = slice(*span)
        silhouettes[block] = _compute_point_silhouettes(compute_sums(block), clusters[block], sizes)

    # A user's function may not be safe to call from several threads.
    jobs = 1 if distance_metric.name == "custom" else None
    run_parallel(measure_block, split_range(point_count, BLOCK_POINTS), jobs)
    return float(silhouettes.mean())


def _encode_labels(labels: ArrayLike, point_count: int) -> tuple[Array, Array]:
    """Check labels, and return each point's cluster from 0 to k − 1 and the k clusters' sizes."""
    if np.shape(labels) != (point_count,):
        raise BadValueError(f"labels must have shape ({point_count},), not {np.shape(labels)}")
    try:
        _, clusters, sizes = np.unique(np.asarray(labels), return_inverse=True, return_counts=True)
    except TypeError:
        raise BadValueError("labels must be all numbers or all text, without None") from None
    if not 2 <= len(sizes) < point_count:
        raise BadValueError(
            f"a silhouette needs 2 to n − 1 clusters, not {len(sizes)} of {point_count}"
        )
    return clusters, sizes


def _compute_point_silhouettes(sums: Array, clusters: Array, sizes: Array) -> Array:
    """Return the silhouettes of m points. That of a point alone in its cluster is 0.

    `sums` has the (m, k) sums of distances to each cluster's members, `clusters` the (m,) labels,
    and `sizes` the (k,) member counts.
    """
    points = np.arange(len(clusters))
    other_members = sizes[clusters] - 1
    mean_within = sums[points, clusters] / np.maximum(other_members, 1)
    means = sums / sizes
    means[points, clusters] = np.inf
    mean_to_next = means.min(axis=1)
    larger = np.maximum(mean_within, mean_to_next)
    is_defined = (other_members > 0) & (larger > 0)
    silhouettes = np.zeros(len(clusters))
    np.divide(mean_to_next - mean_within, larger, out=silhouettes, where=is_defined)
    return silhouettes


def _build_sum_function(
    rows: Any, starts: Array, metric: DistanceMetric
) -> Callable[[slice], Array]:
    """Return a function from a block of m rows to their (m, k) sums of distances to each cluster.

    The rows are sorted by cluster. `starts` has the first row of each cluster, and then n.
    """
    if metric.name == "cosine":
        units = normalize_rows(rows)
        totals = [units[start:stop].sum(axis=0) for start, stop in pairwise(starts)]
        return partial(_sum_cosine_distances, units, np.column_stack(totals), np.diff(starts))
    if metric.name == "custom" or is_sparse(rows):
        return partial(_sum_by_table, rows, starts, metric)
    min_dims = max(MIN_DIMS_FOR_PRODUCTS, MIN_DIMS_PER_CLUSTER * (len(starts) - 1))
    if metric.name == "euclidean" and rows.shape[1] >= min_dims:
        sums = _sum_by_dot_products(rows, np.diff(starts))
        if sums is not None:
            return lambda block: sums[block]
    return partial(_sum_by_kernel, rows, starts, metric)


def _sum_cosine_distances(units: Any, totals: Array, sizes: Array, block: slice) -> Array:
    """Return a block's sums of cosine distances, given the (d, k) sums of each cluster's members.

    The distance between unit vectors is linear in each of them, so no pairs are needed.
    """
    return np.asarray(np.maximum(sizes - units[block] @ totals, 0))


def _sum_by_table(rows: Any, starts: Array, metric: DistanceMetric, block: slice) -> Array:
    """Return a block's sums of distances, from the (n, m) table of the metric's costs."""
    costs = metric.compute_costs(rows, to_dense(rows[block]))
    np.fill_diagonal(costs[block], 0)  # A point's distance to itself must not count.
    distances = np.sqrt(costs) if metric.name == "euclidean" else costs
    return np.add.reduceat(distances, starts[:-1]).T


def _sum_by_dot_products(rows: Array, sizes: Array) -> Array | None:
    """Return all the (n, k) sums of Euclidean distances, from |a − b|² = |a|² + |b|² − 2 a·b.

    The result is None if the members of a cluster lie too close together for that form's precision.
    """
    rows = rows - rows.mean(axis=0)  # The precision is best near the origin.
    squared_lengths = np.einsum("ij,ij->i", rows, rows)
    is_member = np.repeat(np.eye(len(sizes)), sizes, axis=0)
    sums = np.zeros(is_member.shape)
    # A block is measured against itself and the later rows only, and each pair counts for both.
    for start, stop in split_range(len(rows), BLOCK_POINTS):
        costs = (-2 * rows[start:stop]) @ rows[start:].T
        costs += squared_lengths[start:]
        costs += squared_lengths[start:stop, None]
        np.fill_diagonal(costs, 0)  # A point's distance to itself must not count.
        distances = np.sqrt(np.maximum(costs, 0))
        sums[start:stop] += distances @ is_member[start:]
        sums[stop:] += distances[:, stop - start :].T @ is_member[start:stop]
    min_reliable = MIN_RELIABLE_FRACTION * np.sqrt(squared_lengths[:, None]) * (sizes - 1)
    return None if (sums < min_reliable).any() else sums


def _sum_by_kernel(rows: Array, starts: Array, metric: DistanceMetric, block: slice) -> Array:
    """Return a block's sums of Euclidean or Manhattan distances between dense rows."""
    block_rows = rows[block]
    point_count, dims = block_rows.shape
    k = len(starts) - 1
    padded = np.pad(block_rows, ((0, -point_count % GROUP_SIZE), (0, 0)))
    groups = padded.reshape(-1, GROUP_SIZE, dims).swapaxes(1, 2).copy()
    sums = np.empty((len(groups), k, GROUP_SIZE))
    # The kernel needs `starts` to ascend from 0 to the number of rows.
    sum_distances(groups, rows, starts, sums, metric.name == "manhattan")
    return sums.swapaxes(1, 2).reshape(-1, k)[:point_count]
