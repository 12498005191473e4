"""Read initial centroids from a command-line string or a table file."""

import os
import re

import numpy as np

from ..errors import BadValueError
from ..jit.signature import Array
from ..options import INITS
from .numbers import parse_numbers
from .read import TableReadOptions, read_table

_END_OF_POINT = re.compile(r"[;)\]\n]")
_COORDINATE = re.compile(r"[^\s,(\[]+")
# The generated column names of a table without a header, which must not be matched by name.
_DEFAULT_NAME = re.compile(r"x\d+")


def load_centroids(source: str, columns: list[str], options: TableReadOptions) -> Array:
    """Return centroids of shape (k, d) for points whose d columns are named `columns`.

    `source` is a file's path, or the centroids themselves. A file is read with the decimal mark
    and the encoding in `options`.
    """
    if os.path.exists(source):
        centroids = _read_centroids(source, columns, options)
    else:
        centroids = _parse_centroids(source, len(columns))
    if centroids.shape[1] != len(columns):
        raise BadValueError(
            f"each centroid has {centroids.shape[1]} values, but the table's points have "
            f"{len(columns)} ({', '.join(columns)})"
        )
    return centroids


def _parse_centroids(text: str, dimensions: int) -> Array:
    """Return the centroids in text such as "3,3;6,2" or "(3, 3), (6, 2)"."""
    rows = [_COORDINATE.findall(part) for part in _END_OF_POINT.split(text)]
    points = [parse_numbers(cells, ".") for cells in rows if cells]
    if not points or not all(np.isfinite(point).all() for point in points):
        raise BadValueError(
            f"not a file that exists, centroids like '3,3;6,2', or one of {', '.join(INITS)}"
        )
    lengths = sorted({len(point) for point in points})
    if len(lengths) > 1:
        raise BadValueError(f"the centroids differ in length {lengths}; use the form '3,3;6,2.5'")
    centroids = np.array(points)
    if dimensions == 1 and len(points) == 1:
        return centroids.T  # In one dimension, "1,5,9" can only be three centroids.
    return centroids


def _read_centroids(path: str, columns: list[str], options: TableReadOptions) -> Array:
    """Return the centroids in a table, with its columns matched by name or else by position."""
    file_options = TableReadOptions(
        decimal=options.decimal, encoding=options.encoding, is_verbatim=True
    )
    table = read_table(path, file_options)
    names = [name.casefold() for name in table.columns]
    expected_names = [name.casefold() for name in columns]

    has_every_name = len(set(expected_names) & set(names)) == len(expected_names)
    if has_every_name and not _DEFAULT_NAME.fullmatch(expected_names[0]):
        return table.points[:, [names.index(name) for name in expected_names]]

    first_column = table.points[:, 0]
    has_row_numbers = first_column[0] in (0, 1) and (np.diff(first_column) == 1).all()
    if has_row_numbers and len(names) == len(expected_names) + 1:
        return table.points[:, 1:]
    return table.points
