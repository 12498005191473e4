"""Scale the columns of a table, so that their units do not decide the clustering."""

from typing import NamedTuple

import numpy as np

from ..jit.signature import Array

# A column with at least this fraction of the total variance dominates the distances.
DOMINANT_FRACTION = 0.9
# After unscaling, a value below this fraction of its column's origin is rounding noise.
ROUNDING_NOISE = 1e-14


class ColumnScaling(NamedTuple):
    """A shift and a scale for each of d columns."""

    origin: Array  # The (d,) values that become 0.
    unit: Array  # The (d,) differences that become 1.

    def scale_rows(self, rows: Array) -> Array:
        """Return (n, d) rows in scaled units."""
        scaled = rows - self.origin
        scaled /= self.unit
        return np.asarray(scaled)

    def unscale_rows(self, rows: Array) -> Array:
        """Return scaled (n, d) rows in the columns' original units."""
        values = rows * self.unit + self.origin
        # Without this, a zero would come back as something like 1e-16.
        is_noise = abs(values) < ROUNDING_NOISE * abs(self.origin)
        return np.where(is_noise, 0.0, values)


def fit_scaling(rows: Array, kind: str) -> ColumnScaling:
    """Return the scaling of each column to [0, 1] for "minmax", or else to mean 0 and variance 1.

    A constant column is only shifted.
    """
    ranges = np.ptp(rows, axis=0)
    if kind == "minmax":
        origin = rows.min(axis=0)
        unit = ranges
    else:
        origin = rows.mean(axis=0, dtype=float)
        unit = rows.std(axis=0, dtype=float)
    is_varying = (ranges > 0) & (unit > 0)
    return ColumnScaling(origin, np.where(is_varying, unit, 1))


def find_dominant_column(rows: Array) -> tuple[int, float] | None:
    """Return the index and variance fraction of the column that reaches DOMINANT_FRACTION.

    The result is None if there is no such column, or if no other column varies at all.
    """
    variances = rows.var(axis=0, dtype=float)
    if np.count_nonzero(variances) < 2:
        return None
    max_variance = variances.max()
    total = variances.sum()
    if max_variance < DOMINANT_FRACTION * total:
        return None
    return int(variances.argmax()), float(max_variance / total)
