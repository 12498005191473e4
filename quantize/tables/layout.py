"""Find the titles, the header, the row of units and the body among the first rows of a table.

A table is expected to have these parts in that order, and only the body is required. The search
finds where the body starts, and then works upwards from there.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from ..errors import BadValueError
from .cells import NumberedRow, UnsavedFormula, get_filled_width, resize_row, strip_cell
from .numbers import is_missing, is_number, is_number_like, split_amount
from .units import UNIT_HEADER_CELL

# Enough rows for the body to outnumber the titles.
SAMPLE_ROWS = 200
# The number of rows searched for a header below narrower rows of numbers.
MAX_HEADER_ROW = 10
# Evenly spaced integers that start at or above this, such as wavelengths, may be column names.
MIN_SERIES_START = 100
# Two integers are always evenly spaced, so they only suggest a header if they are years.
FIRST_YEAR, LAST_YEAR = 1900, 2100
# Longer integers are identifiers or measurements, not column names.
MAX_NAME_DIGITS = 8
# Units that look like amounts: thousands, as in $000 or (000).
THOUSANDS = re.compile(r"\W*000\W*")
# More like a measurement than a name: ~180, <5, #DIV/0!, or "80 kilos" but not "2019 sales".
APPROXIMATE_NUMBER = re.compile(
    r"[~≈<>≤≥]\ ?[-+]?\d.* | \#[A-Z/0]+[!?] | (?!(?:19|20)\d\d\b)[-+]?\d[\d.,]*\ [^\W\d]+",
    re.VERBOSE,
)


class TableLayout(NamedTuple):
    """The parts of a table above its body, and the position and width of the body."""

    titles: list[NumberedRow]
    header_rows: list[list[str]]  # No row, a row of names, or a row of names and a row of units.
    first_line: int  # The line number of the body's first row.
    width: int

    @property
    def names(self) -> list[str]:
        """The original name of each column, or "" if it has none."""
        return self.header_rows[0] if self.header_rows else [""] * self.width


class _RowSample(NamedTuple):
    """The first rows of a table, with what they show about its body."""

    rows: list[NumberedRow]
    width: int  # The most common width of the rows with numbers.
    numeric_columns: list[int]

    def get_cells(self, index: int) -> list[str]:
        """Return the cells of the row at `index`."""
        return self.rows[index][1]

    def get_line_number(self, index: int) -> int:
        """Return the line number of the row at `index`."""
        return self.rows[index][0]

    def select_numeric_cells(self, cells: list[str]) -> list[str]:
        """Return those of a row's cells that are in a column of numbers and are not missing."""
        present = [cells[column] for column in self.numeric_columns if column < len(cells)]
        return [cell for cell in present if not is_missing(cell)]

    def has_all_numeric_columns(self, index: int) -> bool:
        """Return whether the row at `index` has a value in every column of numbers."""
        return len(self.select_numeric_cells(self.get_cells(index))) == len(self.numeric_columns)


def find_layout(
    rows: Iterator[NumberedRow], header: bool | None, reject_ambiguous: bool = True
) -> TableLayout:
    """Return the layout of the table that starts with `rows`.

    `header` is whether the table has a header, or None to detect it. A numeric first row that could
    be a header, such as years, raises BadValueError if `reject_ambiguous`, and else is a point.
    """
    sample = _sample_rows(rows)
    start = _find_header_end(sample, header)
    names = _find_names_above(sample, start)
    if header is None and names:
        _reject_value_like_header(sample, names, start - 1)
    if header and not names and start < len(sample.rows):
        names = sample.get_cells(start)
        start += 1
    elif header is False and names:
        names = None
        start -= 1

    titles = sample.rows[:start]
    header_rows = []
    if names:
        titles.pop()
        header_rows.append(names)
        if start < len(sample.rows) and _is_units_row(sample, start, names):
            header_rows.append(sample.get_cells(start))
            start += 1
    if start >= len(sample.rows):
        raise BadValueError("the table has a header but no rows")
    if header is None and not names and reject_ambiguous:
        _reject_header_like_row(sample.rows[start:])

    width = max([sample.width, *map(get_filled_width, header_rows)])
    header_rows = [resize_row(cells, width) for cells in header_rows]
    return TableLayout(titles, header_rows, sample.get_line_number(start), width)


def _sample_rows(all_rows: Iterator[NumberedRow]) -> _RowSample:
    """Return the first rows, stripped, with the body's width and its columns of numbers."""
    rows = [(line, list(map(strip_cell, cells))) for line, cells in islice(all_rows, SAMPLE_ROWS)]
    numeric_rows = [cells for _, cells in rows if any(map(is_number_like, cells))]
    if not numeric_rows:
        raise BadValueError("it holds no numbers; use a CSV, TSV, .xlsx, .npy or .mat file")
    width, _ = Counter(map(get_filled_width, numeric_rows)).most_common(1)[0]

    # A name such as "100m" in the header does not make its column one of numbers.
    first_data = next(index for index, (_, cells) in enumerate(rows) if _is_data(cells))
    if len(numeric_rows) > 1 and _find_units_unique_to_row(rows, first_data):
        numeric_rows = numeric_rows[1:]
    numeric_columns = [
        column
        for column in range(width)
        if any(is_number_like(cells[column]) for cells in numeric_rows if column < len(cells))
    ]
    return _RowSample(rows, width, numeric_columns)


def _is_data(cells: list[str]) -> bool:
    """Return whether a row holds a number, or mostly markers of missing values such as "NA"."""
    markers = [cell for cell in cells if cell and is_missing(cell)]
    return any(map(is_number_like, cells)) or len(markers) > len(cells) / 2


def _find_header_end(sample: _RowSample, header: bool | None) -> int:
    """Return the index of the first row after the titles and names: the units, or the body."""
    is_data = [_is_data(cells) for _, cells in sample.rows]
    start = _skip_titles_with_numbers(sample, is_data)
    if start < len(sample.rows) and _is_number_like_header(sample, start, header):
        is_data[start] = False
        if not any(is_data[start:]):
            raise BadValueError("it holds no numbers under its header")
        start = is_data.index(True, start)
    start = _include_rows_without_values(sample, start)

    has_two_rows_above = 1 < start < len(sample.rows) and not is_data[start - 2]
    if has_two_rows_above and _is_units_row(sample, start - 1, sample.get_cells(start - 2)):
        return start - 1
    return start


def _skip_titles_with_numbers(sample: _RowSample, is_data: list[bool]) -> int:
    """Return the index of the first row of data that is not a title such as "Year, 2024".

    Such a title is narrower than the body, and a full row of names follows it.
    """
    start = is_data.index(True)
    for index, (_, cells) in enumerate(sample.rows[:MAX_HEADER_ROW]):
        if get_filled_width(cells) < sample.width:
            continue
        if is_data[index]:
            break
        if index > start:
            start = index + 1
    return start


def _include_rows_without_values(sample: _RowSample, start: int) -> int:
    """Return `start` moved up over rows of the body that have a label and no values yet."""
    has_label_column = len(sample.numeric_columns) < sample.width
    for index in reversed(range(start)):
        if sample.select_numeric_cells(sample.get_cells(index)):
            is_header = has_label_column and sample.has_all_numeric_columns(index)
            return index + 1 if is_header else start
    return start


def _is_number_like_header(sample: _RowSample, index: int, header: bool | None) -> bool:
    """Return whether a row is a header with unsaved formulas, or amounts as in "100m, jump"."""
    cells = sample.get_cells(index)
    filled = sample.select_numeric_cells(cells)
    has_formula = any(isinstance(cell, UnsavedFormula) for cell in cells)
    literals = [cell for cell in filled if not isinstance(cell, UnsavedFormula)]
    if has_formula and literals and not any(map(is_number_like, literals)):
        return True
    units = _find_units_unique_to_row(sample.rows, index)
    is_last = index == len(sample.rows) - 1
    if not units or is_last or _has_names_above(sample, index):
        return False
    has_words = len(filled) > len(units)
    is_series = len(units) > 1 and len(set(units)) == 1  # As in "400 nm, 410 nm".
    if has_words or is_series or not _is_data(sample.get_cells(index + 1)):
        return True
    if header is None:
        raise _build_ambiguity_error(sample.get_line_number(index))
    return header


def _find_units_unique_to_row(rows: list[NumberedRow], index: int) -> list[str]:
    """Return the units in a row, if all its numbers have one and no later row repeats any."""
    _, cells = rows[index]
    units = {}
    for column, cell in enumerate(cells):
        amount = split_amount(cell)
        if amount and amount.unit:
            units[column] = amount.unit
        elif is_number_like(cell):
            return []
    for _, below in rows[index + 1 :]:
        amounts = (split_amount(below[column]) for column in units if column < len(below))
        if any(amount and amount.unit in units.values() for amount in amounts):
            return []
    return list(units.values())


def _has_names_above(sample: _RowSample, index: int) -> bool:
    """Return whether the row before `index` has a name for every column of numbers."""
    if index == 0 or _is_data(sample.get_cells(index - 1)):
        return False
    return sample.has_all_numeric_columns(index - 1)


def _find_names_above(sample: _RowSample, start: int) -> list[str] | None:
    """Return the column names in the row before `start`, or None if it is a title or absent."""
    if not 0 < start < len(sample.rows):
        return None
    names = sample.get_cells(start - 1)
    # NumPy's savetxt writes its header as a comment.
    if names[0] == "#" and len(names) > sample.width:
        names = names[1:]
    names = [names[0].removeprefix("# "), *names[1:]]

    # R writes row names, which are text or count from 1, without a name for their column.
    first_cells = [cells[0] for _, cells in sample.rows[start : start + 3]]
    has_row_names = first_cells == ["1", "2", "3"] or not is_number(first_cells[0])
    lacks_one_column_name = len(names) > 1 and len(names) == sample.width - 1
    if lacks_one_column_name and has_row_names:
        return ["", *names]

    if len(names) < sample.width:
        return None
    # A spreadsheet pads a title with empty cells to the width of the table.
    is_padded_title = not names[sample.width - 1] and sum(map(bool, names)) <= 1
    return None if is_padded_title else names


def _is_units_row(sample: _RowSample, index: int, names: list[str]) -> bool:
    """Return whether the row at `index` gives the units of the columns called `names`."""
    cells = sample.get_cells(index)
    words = sample.select_numeric_cells(cells)
    if not words or any(map(is_number, cells)):
        return False
    # Short names such as "m, s" under a title look like units too, but a title has fewer cells.
    min_name_count = max(len(words), len(sample.numeric_columns) - 1)
    name_count = len(sample.select_numeric_cells(names))
    is_under_title = name_count < min_name_count or names[0].endswith(":")
    if is_under_title:
        return False
    # Statistical tables number their columns (1), (2), (3) instead of units.
    if words == [f"({column + 1})" for column in sample.numeric_columns]:
        return True
    return sum(map(_is_unit, words)) >= len(words) / 2


def _is_unit(cell: str) -> bool:
    """Return whether `cell` names a unit, as "%" does and "12%" does not."""
    if THOUSANDS.fullmatch(cell):
        return True
    return bool(UNIT_HEADER_CELL.fullmatch(cell)) and not split_amount(cell)


def _reject_value_like_header(sample: _RowSample, names: list[str], index: int) -> None:
    """Raise BadValueError if the header at `index` may be a malformed point under the real one."""
    words = sample.select_numeric_cells(names)
    is_value_like = bool(words) and all(map(APPROXIMATE_NUMBER.fullmatch, words))
    if is_value_like and _has_names_above(sample, index):
        raise _build_ambiguity_error(sample.get_line_number(index))


def _reject_header_like_row(body: list[NumberedRow]) -> None:
    """Raise BadValueError if the first row may be a header of years or column numbers."""
    if len(body) <= 2:
        return
    line, cells = body[0]
    _, next_cells = body[1]
    step = _find_constant_step(cells)
    # If the next row has the same step, the pattern belongs to the data.
    if step is None or step == _find_constant_step(next_cells):
        return
    integers = [int(cell) for cell in cells if cell.isdecimal()]
    if len(integers) > 2:
        is_zero_based = step == 1 and integers[0] == 0  # The default header of pandas.
        can_be_header = is_zero_based or integers[0] >= MIN_SERIES_START
    else:
        is_year_pair = FIRST_YEAR <= integers[0] < integers[1] <= LAST_YEAR
        has_integers_below = any(cell.isdecimal() for _, row in body[1:] for cell in row)
        can_be_header = is_year_pair or (integers == [0, 1] and not has_integers_below)
    if can_be_header:
        raise _build_ambiguity_error(line)


def _find_constant_step(cells: list[str]) -> int | None:
    """Return the positive step between a row's numbers if they are evenly spaced integers."""
    integers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) <= MAX_NAME_DIGITS]
    if len(integers) != sum(map(is_number, cells)):
        return None
    steps = {after - before for before, after in pairwise(integers)}
    if len(steps) != 1:
        return None
    (step,) = steps
    return step if step > 0 else None


def _build_ambiguity_error(line: int) -> BadValueError:
    """Return the error for a `line` that could be either a header or a point."""
    return BadValueError(f"line {line} may be a header or a point; add --header or --no-header")
