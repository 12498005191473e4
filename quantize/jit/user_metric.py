"""Evaluate a user-defined distance function, in a compiled loop if it is a Numba function."""

import functools
from typing import Any

from .signature import Array


def fill_distance_table(metric: Any, points: Array, centroids: Array, table: Array) -> None:
    """Write `metric(point, centroid)` for every pair of rows into `table`.

    The shapes are (n, dims) for `points`, (k, dims) for `centroids` and (n, k) for `table`.
    """
    is_compiled = hasattr(metric, "py_func")  # This recognises Numba's functions without an import.
    loop = _compile_fill_distances() if is_compiled else _fill_distances
    loop(metric, points, centroids, table)


def _fill_distances(metric: Any, points: Array, centroids: Array, table: Array) -> None:
    """Implement `fill_distance_table` in the subset of Python that Numba can compile."""
    for row in range(len(points)):
        for column in range(len(centroids)):
            table[row, column] = metric(points[row], centroids[column])


@functools.cache
def _compile_fill_distances() -> Any:
    import numba

    return numba.njit(_fill_distances)
