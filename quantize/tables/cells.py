"""The types that the readers and writers of tables share, and helpers for rows of cells."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ..errors import BadValueError
from ..jit.signature import Array

BYTE_ORDER_MARK = "\ufeff"
# A block is large enough to amortise the cost of a NumPy call, and small enough to take little
# memory. The calls are made column by column, so a very wide table still needs several rows.
CELLS_PER_BLOCK = 2**13
MIN_BLOCK_ROWS = 64
# The maximum length of a cell that is quoted in an error message.
MAX_QUOTED_LENGTH = 40

# A line number, counted from 1, and the cells on that line.
type NumberedRow = tuple[int, list[str]]


class WorkbookCell(str):
    """The text of a workbook's cell, together with the value and the format that it had."""

    value: Any
    number_format: str

    def __new__(cls, text: str, value: Any, number_format: str = "General") -> WorkbookCell:
        """Return a cell that behaves as the string `text`."""
        cell = super().__new__(cls, text)
        cell.value = value
        cell.number_format = number_format
        return cell


class UnsavedFormula(WorkbookCell):
    """The text of a formula for which the workbook holds no result."""


class RowBlock(NamedTuple):
    """Consecutive rows, stored by column. A large table is held as text one block at a time."""

    lines: Sequence[int]  # The line number of each row.
    columns: list[Sequence[str]]


class CsvStyle(NamedTuple):
    """The conventions with which a text file was saved, so that the output can follow them."""

    separator: str = ""  # Empty if the input had none that suits a CSV file.
    decimal: str = "."
    encoding: str = "utf-8"
    preamble: str = ""  # The byte-order mark and Excel's "sep=" line, if the file has them.
    newline: str = "\r\n"


class CellGrid(NamedTuple):
    """The cells of a file, before its header is known. Each call reads them from the start."""

    iter_rows: Callable[[], Iterator[NumberedRow]]
    iter_blocks: Callable[[int, int], Iterator[RowBlock]]  # Takes `first_line` and `width`.
    style: CsvStyle


class PointTable(NamedTuple):
    """The points that were read from a file, with what is needed to write the file back."""

    points: Array  # Shape (n, d): the clustered columns of the complete rows.
    columns: list[str]  # The names of the clustered columns.
    is_complete: Array  # For each row of the body, whether it is among the points.
    notes: list[str]  # Messages for the user on assumptions and excluded data.
    header_rows: list[list[str]]  # The names of all columns, then any row of units.
    iter_blocks: Callable[[], Iterator[RowBlock]]  # Yields the original cells of the body.
    style: CsvStyle = CsvStyle()
    text_columns: frozenset[int] = frozenset()  # The indices of columns of text or identifiers.


def strip_cell(cell: str) -> str:
    """Return `cell` without surrounding spaces. An UnsavedFormula stays one."""
    return cell if isinstance(cell, UnsavedFormula) else cell.strip()


def quote_cell(cell: str) -> str:
    """Return the start of `cell` in quotes, for use in a message."""
    return repr(cell[:MAX_QUOTED_LENGTH])


def get_filled_width(cells: list[str]) -> int:
    """Return the number of cells up to the last that is not empty. There must be one."""
    return max(index for index, cell in enumerate(cells) if cell) + 1


def resize_row(cells: list[str], width: int) -> list[str]:
    """Return `cells` cut, or padded with empty cells, to `width`."""
    return (cells + [""] * width)[:width]


def get_block_height(width: int) -> int:
    """Return the number of rows in a block of a table with `width` columns."""
    return max(CELLS_PER_BLOCK // width, MIN_BLOCK_ROWS)


def group_into_blocks(rows: Iterator[NumberedRow], width: int) -> Iterator[RowBlock]:
    """Yield `rows` in blocks of `width` columns. Short rows are padded and long ones rejected."""
    while batch := list(islice(rows, get_block_height(width))):
        lines, cells = zip(*batch, strict=True)
        if set(map(len, cells)) != {width}:
            cells = tuple(_fit_row(row, width) for row in batch)
        yield RowBlock(lines, list(zip(*cells, strict=True)))


def _fit_row(row: NumberedRow, width: int) -> list[str]:
    """Return exactly `width` cells of `row`, or raise BadValueError if that would lose any."""
    line, cells = row
    if "".join(cells[width:]).strip():
        count = get_filled_width(cells)
        raise BadValueError(f"line {line} has {count} cells, not {width}; check its separators")
    return resize_row(cells, width)
