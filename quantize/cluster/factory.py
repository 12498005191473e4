"""Validate a user's points, weights and metric, and create the `LloydSteps` for them."""

from typing import Any

from .inputs import check_magnitude, is_sparse, to_rows, to_unconverted_rows, validate_weights
from .lazy_rows import LazyRows, is_memory_mapped
from .metrics import normalize_rows, resolve_metric
from .steps import LloydSteps
from .streamed_steps import StreamedSteps


def create_steps(
    points: Any, weights: Any, metric: Any, centre: Any = None, *, copy: bool = False
) -> LloydSteps:
    """Validate these arguments of `kmeans`, and return the fastest steps for one pass over them.

    With `copy`, the result shares no memory with `points`, unless they are a memory-mapped file.
    """
    rows = to_unconverted_rows(points)
    distance_metric = resolve_metric(metric, rows, centre, is_weighted=weights is not None)
    is_cosine = distance_metric.name == "cosine"
    point_weights = validate_weights(weights, rows.shape[0])
    if copy and not is_memory_mapped(rows):
        rows = rows.copy()
    if distance_metric.name != "custom" and not is_sparse(rows):
        return StreamedSteps(LazyRows(rows, is_cosine), point_weights, distance_metric)
    rows = to_rows(rows)
    check_magnitude(rows)
    if not is_sparse(rows):
        return LloydSteps(rows, point_weights, distance_metric)
    from .sparse_steps import SparseSteps

    return SparseSteps(normalize_rows(rows) if is_cosine else rows, point_weights, distance_metric)
