"""Parse the columns of measurements into points, and reject cells that would distort them."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import BadValueError
from ..jit.signature import Array
from .cells import RowBlock, UnsavedFormula, quote_cell, strip_cell
from .numbers import detect_decimal_mark, is_missing, parse_number, parse_numbers, split_amount
from .units import is_scale

_TOTAL = re.compile(r"\s*(grand )?(totals?|sum|average|mean)\b", re.IGNORECASE)


class ParsedColumns(NamedTuple):
    """The values of the chosen columns of a table."""

    points: Array  # Shape (rows, columns). Missing cells are NaN or infinite.
    decimal: str
    columns: list[tuple[int, str]]  # The index and the name of each column of `points`.
    units: dict[int, str]  # By column index. The unit is empty if the numbers have none.


class _CellExample(NamedTuple):
    """A cell to quote in a message."""

    line: int
    cell: str


class _ColumnParser:
    """Parses one column block by block, and records the units that occur."""

    def __init__(self, index: int, name: str) -> None:
        self.index = index
        self.name = name
        # The first cell in each unit. Numbers without a unit are under "".
        self._first_in_unit: dict[str, _CellExample] = {}
        self._first_bracketed: _CellExample | None = None

    @property
    def unit(self) -> str:
        """The unit of the cells so far, or "" if none of them has one."""
        return next(filter(None, self._first_in_unit), "")

    def parse_block(self, block: RowBlock, decimal: str) -> Array:
        """Return this column's values in `block`, with NaN or infinity for non-numeric cells."""
        lines = block.lines
        cells = block.columns[self.index]
        values = parse_numbers(cells, decimal)
        is_plain = np.isfinite(values)
        if is_plain.any():
            row = int(is_plain.argmax())
            self._first_in_unit.setdefault("", _CellExample(lines[row], cells[row].strip()))
        for row in np.flatnonzero(~is_plain).tolist():
            amount = split_amount(cells[row])
            if amount is None:
                continue
            values[row] = parse_number(amount.number, decimal)
            example = _CellExample(lines[row], cells[row].strip())
            if amount.unit or not amount.is_bracketed:
                self._first_in_unit.setdefault(amount.unit, example)
            elif self._first_bracketed is None:
                self._first_bracketed = example
        return values

    def check_units(self) -> None:
        """Raise BadValueError if the cells so far cannot be compared with each other."""
        examples = dict(self._first_in_unit)
        if self._first_bracketed and not examples:
            line, cell = self._first_bracketed
            raise BadValueError(
                f"line {line}, column {self.name!r}: {cell!r} may be negative or only in "
                "brackets, like the whole column; write minus signs, or see --columns"
            )
        # 170 under 180 cm is in centimetres, but 0.14 under 12% may or may not be a percentage.
        if not is_scale(self.unit):
            examples.pop("", None)
        if len(examples) > 1:
            first, second, *_ = sorted(examples.values())
            raise BadValueError(
                f"line {second.line}, column {self.name!r}: {second.cell!r} and {first.cell!r} on "
                f"line {first.line} differ in unit; convert them to one, or see --columns"
            )


def parse_columns(
    iter_blocks: Callable[[], Iterator[RowBlock]],
    columns: list[tuple[int, str]],
    separator: str,
    decimal: str | None,
    allow_missing: bool,
) -> ParsedColumns:
    """Return the values of `columns`, which are pairs of an index and a name.

    The decimal mark is detected if `decimal` is None. BadValueError is raised for a malformed
    cell, mixed units, a last row of totals and, unless `allow_missing` is set, a missing cell.
    """
    parsers = [_ColumnParser(index, name) for index, name in columns]
    indices = [index for index, _ in columns]
    # A bytearray grows in place, whereas concatenating the blocks would hold the points twice.
    buffer = bytearray()
    last_block = None
    for block in iter_blocks():
        # Detection can take an extra pass, which a table of integers skips.
        if not decimal and any(_has_point_or_comma(block.columns[index]) for index in indices):
            cells = _iter_non_integer_cells(iter_blocks(), indices)
            decimal = detect_decimal_mark(cells, separator)
        mark = decimal or "."
        values = np.column_stack([parser.parse_block(block, mark) for parser in parsers])
        _check_cells(block, values, parsers, mark, allow_missing)
        buffer += values.tobytes()
        last_block = block
    assert last_block
    _reject_total_row(next(iter_blocks()), last_block)
    for parser in parsers:
        parser.check_units()
    points = np.frombuffer(buffer).reshape(-1, len(columns))
    units = {parser.index: parser.unit for parser in parsers}
    return ParsedColumns(points, decimal or ".", columns, units)


def _has_point_or_comma(cells: Sequence[str]) -> bool:
    text = "".join(cells)
    return "." in text or "," in text


def _iter_non_integer_cells(
    blocks: Iterator[RowBlock], indices: list[int]
) -> Iterator[tuple[int, str]]:
    """Yield line numbers and cells from these columns, skipping blocks of plain integers."""
    for block in blocks:
        for index in indices:
            if _has_point_or_comma(block.columns[index]):
                yield from zip(block.lines, block.columns[index], strict=True)


def _check_cells(
    block: RowBlock, values: Array, parsers: list[_ColumnParser], decimal: str, allow_missing: bool
) -> None:
    """Raise BadValueError for the first cell without a value, unless it is allowed as missing."""
    for row, column in np.argwhere(~np.isfinite(values)).tolist():
        parser = parsers[column]
        cell = strip_cell(block.columns[parser.index][row])
        if not (allow_missing and is_missing(cell)):
            reason = _describe_invalid_cell(cell, decimal)
            raise BadValueError(f"line {block.lines[row]}, column {parser.name!r}: {reason}")


def _describe_invalid_cell(cell: str, decimal: str) -> str:
    """Return why `cell` is not a number, and what the user can do about it."""
    description = quote_cell(cell) if cell else "an empty cell"
    if isinstance(cell, UnsavedFormula):
        return (
            f"the formula {description} has no saved value; recalculate and save the workbook in a "
            "spreadsheet program, or choose other columns with --columns"
        )
    if is_missing(cell):
        return f"{description} is not a number; fill it, or leave out such rows with --drop-missing"
    return (
        f"{description} is not a plain number with the decimal mark {decimal!r}; correct it, "
        "or see --decimal and --columns"
    )


def _reject_total_row(first: RowBlock, last: RowBlock) -> None:
    """Raise BadValueError if the last row is labelled as a total.

    If other rows in the first or last block have such a label too, it is an ordinary category.
    """
    total_lines = set()
    for block in (first, last):
        for line, *cells in zip(block.lines, *block.columns, strict=True):
            label = next(filter(None, cells))
            if _TOTAL.match(label):
                total_lines.add(line)
    if total_lines == {last.lines[-1]}:
        raise BadValueError(f"line {last.lines[-1]} looks like a total, not a point; delete it")
