"""The metrics of k-means. Each defines the cost of a point and the centroid of a cluster.

A built-in metric's centroid is the one that minimises the cluster's cost: the mean for squared
Euclidean distance, the median for Manhattan distance, and the mean direction for cosine distance.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..errors import BadValueError
from ..jit.signature import Array
from ..jit.user_metric import fill_distance_table
from ..options import METRICS, parse_choice
from .inputs import is_sparse

type MetricLike = str | Callable[[Array, Array], float]

SPARSE_METRICS = ("euclidean", "cosine")
# A custom metric's distances down to minus this value are rounding errors, and are clamped to 0.
NEGATIVE_TOLERANCE = 1e-6


class DistanceMetric(NamedTuple):
    """The cost function for the assignment step, and the matching centroid for the update step."""

    name: str  # One of METRICS, or "custom" for a user's function.
    compute_costs: Callable[[Any, Array], Array]  # (n, d) points, (k, d) centroids → (n, k) costs
    compute_centroid: Callable[[Any, Array], Array]  # (m, d) points, (m,) weights → (d,) centroid


def compute_lengths(rows: Any, name: str = "point", first_row: int = 0) -> Array:
    """Return the lengths of dense or sparse rows, or raise `BadValueError` if one is 0.

    In the error, a row is called `name`, and the rows are numbered from `first_row`.
    """
    if is_sparse(rows):
        lengths = np.sqrt((rows * rows).sum(axis=1))
    else:
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    if not lengths.all():
        raise BadValueError(
            f"{name} {first_row + lengths.argmin()} is a zero vector, which has no direction for "
            "the cosine metric; drop it"
        )
    return np.asarray(lengths, rows.dtype)


def normalize_rows(rows: Any, name: str = "point") -> Any:
    """Return dense or sparse rows scaled to length 1. `name` labels a zero row in the error.

    Between such rows, cosine distance is half the squared Euclidean distance.
    """
    scaled = rows / compute_lengths(rows, name)[:, None]
    return scaled.tocsr() if is_sparse(rows) else scaled


def _compute_squared_distances(rows: Any, centroids: Array) -> Array:
    """Return the (n, k) squared Euclidean distances from dense or sparse rows to the centroids."""
    if not is_sparse(rows):
        return np.column_stack([np.square(rows - centroid).sum(axis=1) for centroid in centroids])
    # Differences would be dense, so this uses dot products. Far from the origin they lose more
    # precision than float32 has.
    rows = rows.astype(np.float64)
    centroids = centroids.astype(np.float64)
    squared_lengths = (rows * rows).sum(axis=1)[:, None] + (centroids * centroids).sum(axis=1)
    return np.asarray(np.maximum(squared_lengths - 2 * (rows @ centroids.T), 0))


def _compute_manhattan_distances(rows: Array, centroids: Array) -> Array:
    """Return the (n, k) sums of absolute differences between dense rows and the centroids."""
    return np.column_stack([np.abs(rows - centroid).sum(axis=1) for centroid in centroids])


def _compute_cosine_distances(rows: Any, centroids: Array) -> Array:
    """Return the (n, k) cosine distances between rows and centroids that all have length 1."""
    return _compute_squared_distances(rows, centroids) / 2


def _compute_mean(rows: Any, weights: Array) -> Array:
    """Return the weighted mean of the rows."""
    return np.asarray(weights @ rows / weights.sum())


def _compute_mean_direction(rows: Any, weights: Array) -> Array:
    """Return the weighted mean of the rows, scaled to length 1."""
    mean = _compute_mean(rows, weights)
    if not mean.any():  # The members cancel out, so any direction is as good as another.
        mean = _compute_mean(rows[:1], weights[:1])
    return np.asarray(mean / np.linalg.norm(mean))


def _compute_median(rows: Array, weights: Array) -> Array:
    """Return the weighted median of each column: the midpoint of its lower and upper medians."""
    if np.ptp(weights) == 0:
        return np.asarray(np.median(rows, axis=0))
    order = np.argsort(rows, axis=0)
    cumulative = np.cumsum(weights[order], axis=0)
    half = cumulative[-1] / 2
    lower_ranks = (cumulative >= half).argmax(axis=0)
    upper_ranks = (cumulative > half).argmax(axis=0)
    columns = np.arange(rows.shape[1])
    lower = rows[order[lower_ranks, columns], columns]
    upper = rows[order[upper_ranks, columns], columns]
    return np.asarray((lower + upper) / 2)


BUILT_IN_METRICS = {
    "euclidean": DistanceMetric("euclidean", _compute_squared_distances, _compute_mean),
    "manhattan": DistanceMetric("manhattan", _compute_manhattan_distances, _compute_median),
    "cosine": DistanceMetric("cosine", _compute_cosine_distances, _compute_mean_direction),
}


def _compute_custom_costs(distance: Any, rows: Array, centroids: Array) -> Array:
    """Return the (n, k) table of a user's distance function, after checking its values."""
    costs = np.empty((len(rows), len(centroids)))
    # The function gets copies, since it may write to its arguments.
    fill_distance_table(distance, rows.copy(), centroids.copy(), costs)
    is_valid = np.isfinite(costs) & (costs >= -NEGATIVE_TOLERANCE)
    if not is_valid.all():
        raise BadValueError(f"metric must return finite distances >= 0, not {costs[~is_valid][0]}")
    return np.maximum(costs, 0)


def _call_centre(function: Any, is_weighted: bool, rows: Array, weights: Array) -> Array:
    """Return the (d,) centroid that a user's function gives a cluster, after checking its shape."""
    centroid = np.atleast_1d(function(rows, weights) if is_weighted else function(rows))
    if centroid.shape != rows.shape[1:]:
        raise BadValueError(f"centre must return shape {rows.shape[1:]}, not {centroid.shape}")
    return np.asarray(centroid)


def resolve_metric(
    metric: Any, rows: Any, centre: Any = None, is_weighted: bool = False
) -> DistanceMetric:
    """Validate the `metric` and `centre` arguments of `kmeans` for `rows`, and return the metric.

    With `is_weighted`, `centre` receives the points' weights as a second argument.
    """
    if callable(metric):
        result = DistanceMetric("custom", partial(_compute_custom_costs, metric), _compute_mean)
        if centre is not None:
            result = result._replace(compute_centroid=partial(_call_centre, centre, is_weighted))
    elif centre is None:
        result = BUILT_IN_METRICS[parse_choice("metric", metric, METRICS)]
    else:
        raise BadValueError(f"centre needs a metric that is a function, not metric={metric!r}")
    if is_sparse(rows) and result.name not in SPARSE_METRICS:
        raise BadValueError(f"the {result.name} metric needs dense points; use toarray()")
    return result
