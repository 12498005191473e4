"""Validate the points and weights that users pass, and convert them to arrays."""

import os
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..errors import BadValueError
from ..jit.signature import Array

# NumPy's kinds of real number: floats, signed and unsigned integers, and booleans.
REAL_KINDS = "fiub"
# The minimum ratio of the largest float to a point's squared length, so that squared distances and
# short sums of them are finite too.
OVERFLOW_HEADROOM = 256


class SparseMatrix(Protocol):
    """A SciPy sparse matrix or array, described without importing SciPy."""

    def tocsr(self) -> object:
        """Return the matrix in compressed sparse row format."""


# (n, d) numbers, as an array, nested lists, a data frame or a SciPy sparse matrix.
type PointsLike = ArrayLike | SparseMatrix


def is_sparse(points: Any) -> bool:
    """Return whether the points are a SciPy sparse matrix or array."""
    return hasattr(points, "tocsr")


def to_dense(rows: Any) -> Array:
    """Return dense or sparse rows as a NumPy array, without copying them if they are one."""
    return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows)


def to_rows(points: Any, name: str = "points") -> Any:
    """Return points as (n, d) floats, in a contiguous array or a sparse `csr_array`.

    A flat list is n points in one dimension. The result may share memory with `points`. `name` is
    used in errors.
    """
    rows = to_unconverted_rows(points, name)
    dtype = get_float_type(rows)
    return rows.astype(dtype) if is_sparse(rows) else np.ascontiguousarray(rows, dtype)


def get_float_type(rows: Any) -> Any:
    """Return the type in which `rows` are clustered: float32 if they have it, or else float64."""
    return np.dtype(np.float32 if rows.dtype == np.float32 else np.float64)


def to_unconverted_rows(points: Any, name: str = "points") -> Any:
    """Return the result of `to_rows`, but with the type and memory layout of `points`."""
    if is_sparse(points):
        from scipy.sparse import csr_array

        rows = csr_array(points)
    else:
        rows = _to_dense_rows(points, name)
    if rows.dtype.kind not in REAL_KINDS:
        raise BadValueError(f"{name} must be real numbers, not {rows.dtype}")
    if rows.ndim != 2 or 0 in rows.shape:
        raise BadValueError(f"{name} must be a non-empty table of shape (n, d), not {rows.shape}")
    return rows


def _to_dense_rows(points: Any, name: str) -> Array:
    """Return `points` as an array whose dtype and shape are not validated yet."""
    if isinstance(points, str | os.PathLike):
        raise BadValueError(
            f"{name} must be numbers in an array, a list or a data frame, not a file name; "
            "read the file with pandas.read_csv or numpy.loadtxt, or run `quantize cluster`"
        )
    try:
        rows = np.asarray(points)
        if rows.dtype.kind == "O":
            rows = rows.astype(np.float64)
    except TypeError, ValueError:
        raise BadValueError(
            f"{name} must be rows of numbers, all of one length; remove text and missing values"
        ) from None
    # `np.asarray` drops the mask of a masked array, and would expose the values under it.
    if isinstance(points, np.ndarray) and np.any(getattr(points, "mask", False)):
        raise BadValueError(f"{name} have masked values; fill or drop them")
    return rows[:, None] if rows.ndim == 1 else rows


def check_magnitude(rows: Any, name: str = "points", first_row: int = 0) -> None:
    """Raise `BadValueError` if a value in `rows` is not finite, or would overflow a distance.

    In errors, `rows` are called `name`, and are numbered from `first_row`.
    """
    max_magnitude = max(float(rows.max()), -float(rows.min()))
    if not np.isfinite(max_magnitude):
        is_finite_row = np.isfinite(abs(rows).sum(axis=1, dtype=np.float64))
        row = first_row + int(is_finite_row.argmin())
        raise BadValueError(f"{name} hold NaN or infinity, first in row {row}; drop or fill it")
    max_square = float(np.finfo(get_float_type(rows)).max) / (OVERFLOW_HEADROOM * rows.shape[1])
    if max_magnitude > max_square**0.5:
        raise BadValueError(
            f"{name} reach {max_magnitude:.3g}, whose square overflows; scale them down"
        )


def validate_weights(weights: Any, point_count: int) -> Array:
    """Return `weights` as validated (point_count,) float64, or read-only ones for None."""
    if weights is None:
        return np.broadcast_to(1.0, point_count)
    column = to_rows(weights, "weights").astype(np.float64)
    if column.shape != (point_count, 1):
        raise BadValueError(
            f"weights must be {point_count} numbers, one per point; got shape {column.shape}"
        )
    is_valid = np.isfinite(column).all() and column.min() >= 0 and column.max() > 0
    if not is_valid:
        raise BadValueError(
            "weights must be finite, not negative and not all zero, "
            f"but range from {column.min():g} to {column.max():g}"
        )
    return np.asarray(column[:, 0])
