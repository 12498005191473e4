"""Read a table of points from a CSV, TSV, Markdown, .xlsx, .npy or .mat file."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from functools import partial
from itertools import chain, compress, islice
from typing import BinaryIO, NamedTuple

import numpy as np

from ..cluster.inputs import to_rows
from ..errors import BadFileError, BadValueError, FileError
from ..formats.read import open_binary, read_bytes
from ..jit.signature import Array
from ..utils.threads import split_range
from .cells import CellGrid, PointTable, RowBlock, get_block_height
from .columns import is_identifier, is_numeric_column, is_row_number_column, select_columns
from .delimited import Opener, open_delimited
from .layout import TableLayout, find_layout
from .measurements import ParsedColumns, parse_columns
from .numbers import is_missing

# The first bytes of each binary format. An .xlsx file is a ZIP archive.
ZIP_SIGNATURE = b"PK\x03\x04"
NPY_SIGNATURE = b"\x93NUMPY"
MAT_SIGNATURE = b"MATLAB"
# The number of rows used to classify columns, so that a large table is fully parsed only once.
SAMPLE_ROWS = 1000
ROW_NUMBER_REASON = "only numbers the rows; name it in --columns to include it"


class TableReadOptions(NamedTuple):
    """The options for reading a table. Those that are None are detected."""

    columns: str | None = None  # Comma-separated names or 1-based positions.
    header: bool | None = None
    decimal: str | None = None
    encoding: str = "UTF-8"
    sheet: str | None = None  # Of an .xlsx file.
    variable: str | None = None  # Of a .mat file.
    drop_missing: bool = False
    is_verbatim: bool = False  # Keep numbers that resemble a header, identifiers or row numbers.


def read_table(path: str, options: TableReadOptions = TableReadOptions()) -> PointTable:  # noqa: B008
    """Return the table in the file at `path`, or on standard input if that is "-".

    The format is recognised by the content, not by the suffix. A table that is malformed or
    ambiguous raises a QuantizeError that names the cause.
    """
    opener = _create_opener(path)
    with opener() as file:
        signature = file.read(len(NPY_SIGNATURE))
    if signature.startswith(ZIP_SIGNATURE):
        from .workbook import read_sheet

        with opener() as file:
            grid, notes = read_sheet(file, options.sheet)
        table = _parse_grid(grid, options)
        table.notes.extend(notes)
    elif options.sheet:
        raise BadValueError("it is not an .xlsx workbook; leave out --sheet")
    elif signature in (NPY_SIGNATURE, MAT_SIGNATURE):
        with opener() as file:
            array = _load_array(file.read(), options.variable)
        table = _convert_array(to_rows(array), options)
    else:
        grid = open_delimited(opener, options.encoding, options.decimal)
        table = _parse_grid(grid, options)
    return _drop_incomplete_rows(table)


def _create_opener(path: str) -> Opener:
    """Return a function that opens the input from its start, once for each pass over it.

    A pipe cannot be read twice, so it is held in memory. A file must not change between passes,
    or the labels would be written beside the wrong rows.
    """
    if path == "-" or not os.path.isfile(path):
        data = read_bytes(sys.stdin.buffer if path == "-" else path)
        return lambda: open_binary(data)
    initial = os.stat(path)

    @contextlib.contextmanager
    def reopen_file() -> Iterator[BinaryIO]:
        with open_binary(path) as file:
            current = os.stat(path)
            if (current.st_size, current.st_mtime_ns) != (initial.st_size, initial.st_mtime_ns):
                raise FileError("it changed during the run; run the command again")
            yield file

    return reopen_file


def _load_array(data: bytes, variable: str | None) -> Array:
    """Return the array in a .npy or .mat file. An image becomes one row for each pixel."""
    if data.startswith(MAT_SIGNATURE):
        array = _load_matlab_array(data, variable)
    else:
        try:
            array = np.load(io.BytesIO(data), allow_pickle=False)
        except Exception as error:  # NumPy raises many exception types on malformed data.
            raise BadFileError(f"cannot read this .npy file ({error})") from error
    if array.ndim == 3:
        return array.reshape(-1, array.shape[2])
    return array


def _load_matlab_array(data: bytes, variable: str | None) -> Array:
    """Return the named variable of a .mat file, or else the only one that is not a scalar."""
    from ..formats.codecs.matlab import read_mat_variables

    arrays = {
        name: array for name, array in read_mat_variables(data).items() if np.prod(array.shape) > 1
    }
    if not variable and len(arrays) == 1:
        (variable,) = arrays
    if variable is None or variable not in arrays:
        raise BadValueError(f"its arrays are {', '.join(arrays) or 'none'}; choose with --variable")
    values = arrays[variable].read_values()
    # MATLAB has no one-dimensional arrays, and saves a list of values as a single row.
    is_row_vector = values.ndim == 2 and len(values) == 1
    return values.T if is_row_vector else values


def _get_default_name(index: int) -> str:
    return f"x{index + 1}"


def _convert_array(rows: Array, options: TableReadOptions) -> PointTable:
    """Return the table for an array of shape (n, d), with the columns named x1 to xd."""
    names = [_get_default_name(index) for index in range(rows.shape[1])]
    points = rows
    columns = names
    if options.columns:
        selected = select_columns(options.columns, names, unsuitable=())
        points = rows[:, selected]
        columns = [names[index] for index in selected]
    is_complete = np.isfinite(points).all(axis=1)
    if not (is_complete.all() or options.drop_missing):
        raise BadValueError(
            f"row {is_complete.argmin()} holds NaN or infinity; fill it, or add --drop-missing"
        )

    def iter_blocks() -> Iterator[RowBlock]:
        for start, stop in split_range(len(rows), get_block_height(len(names))):
            texts = rows[start:stop].T.astype(str).tolist()
            lines = range(start, stop)
            yield RowBlock(lines, [[cell.removesuffix(".0") for cell in cells] for cells in texts])

    return PointTable(
        points, columns, is_complete, [], header_rows=[names], iter_blocks=iter_blocks
    )


def _parse_grid(grid: CellGrid, options: TableReadOptions) -> PointTable:
    """Return the table in a grid of cells: find its header, select its columns and parse them."""
    layout = find_layout(grid.iter_rows(), options.header, reject_ambiguous=not options.is_verbatim)
    names = [name or _get_default_name(index) for index, name in enumerate(layout.names)]
    iter_blocks = partial(grid.iter_blocks, layout.first_line, layout.width)
    samples = _sample_columns(iter_blocks(), layout.width)
    unsuitable = _find_unsuitable_columns(layout, samples, keep_identifiers=options.is_verbatim)
    selected = select_columns(options.columns, names, unsuitable)
    text_columns = [index for index in unsuitable if index not in selected and any(samples[index])]

    columns = [(index, names[index]) for index in selected]
    parsed = parse_columns(
        iter_blocks, columns, grid.style.separator, options.decimal, options.drop_missing
    )
    if not (options.columns or options.is_verbatim):
        parsed = _drop_row_number_columns(parsed)
    notes = _describe_assumptions(layout, parsed)
    if not options.columns:
        notes += _describe_excluded_columns(layout, samples, unsuitable, parsed)
    return PointTable(
        points=parsed.points,
        columns=[name for _, name in parsed.columns],
        is_complete=np.isfinite(parsed.points).all(axis=1),
        notes=notes,
        header_rows=layout.header_rows or [names],
        iter_blocks=iter_blocks,
        style=grid.style._replace(decimal=parsed.decimal),
        text_columns=frozenset(text_columns),
    )


def _sample_columns(blocks: Iterator[RowBlock], width: int) -> list[list[str]]:
    """Return the first SAMPLE_ROWS cells of each column."""
    block_count = SAMPLE_ROWS // get_block_height(width) + 1
    first_blocks = [block.columns for block in islice(blocks, block_count)]
    return [list(islice(chain(*parts), SAMPLE_ROWS)) for parts in zip(*first_blocks, strict=True)]


def _find_unsuitable_columns(
    layout: TableLayout, samples: list[list[str]], keep_identifiers: bool
) -> dict[int, str]:
    """Return the indices of the columns that hold no measurements, each with the reason."""
    reasons = {}
    for index, (name, cells) in enumerate(zip(layout.names, samples, strict=True)):
        # An empty name marks an index only in the first column, where pandas and R write it.
        is_name_informative = bool(name) or (index == 0 and bool(layout.header_rows))
        if all(map(is_missing, cells)):
            reasons[index] = "is empty"
        elif not is_numeric_column(cells):
            reasons[index] = "is text"
        elif not keep_identifiers and is_name_informative and is_identifier(name, cells):
            reasons[index] = "is an identifier; name it in --columns to include it"
    return reasons


def _drop_row_number_columns(parsed: ParsedColumns) -> ParsedColumns:
    """Return `parsed` without the columns that only hold row numbers, unless all of them do."""
    is_kept = [
        bool(parsed.units[index]) or not is_row_number_column(name, values)
        for (index, name), values in zip(parsed.columns, parsed.points.T, strict=True)
    ]
    if all(is_kept) or not any(is_kept):
        return parsed
    columns = list(compress(parsed.columns, is_kept))
    return parsed._replace(points=parsed.points.compress(is_kept, axis=1), columns=columns)


def _describe_assumptions(layout: TableLayout, parsed: ParsedColumns) -> list[str]:
    """Return a note for each skipped row of titles or units, and for each column with a unit."""
    notes = [f"skipped line {line} as a title" for line, _ in layout.titles]
    for units in layout.header_rows[1:]:
        notes.append(f"skipped a row of units: {', '.join(filter(None, units))}")
    for index, name in parsed.columns:
        if parsed.units[index]:
            notes.append(f"read the column {name!r} in {parsed.units[index]}")
    return notes


def _describe_excluded_columns(
    layout: TableLayout, samples: list[list[str]], unsuitable: dict[int, str], parsed: ParsedColumns
) -> list[str]:
    """Return a note for each column that is not in `parsed`: unsuitable ones and row numbers."""
    included = dict(parsed.columns)
    notes = []
    for index, name in enumerate(layout.names):
        # A column with neither a name nor cells comes from stray separators, and needs no note.
        if index not in included and (name or any(samples[index])):
            reason = unsuitable.get(index, ROW_NUMBER_REASON)
            label = name or _get_default_name(index)
            notes.append(f"left out the column {label!r}, which {reason}")
    return notes


def _drop_incomplete_rows(table: PointTable) -> PointTable:
    """Return `table` without the points that have a missing cell, and with a note of them."""
    if table.is_complete.all():
        return table
    if not table.is_complete.any():
        raise BadValueError("every row has a missing cell; choose fuller columns with --columns")
    row_count = len(table.is_complete)
    dropped_count = row_count - table.is_complete.sum()
    note = f"left out {dropped_count:,} of {row_count:,} rows as incomplete"
    return table._replace(points=table.points[table.is_complete], notes=[*table.notes, note])
