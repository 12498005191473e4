"""Palettes as CSV tables, in which makers publish their catalogues of threads and beads.

A table has a column of hex codes, or three of red, green and blue. The columns before them form the
name. A header identifies the columns if there is one, and otherwise their content does.
"""

import contextlib
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..errors import BadValueError
from ..formats.palettes.text import HEX_CODE, NamedColors, parse_color
from ..image.hex_codes import format_hex_codes
from ..options import Color
from .cells import NumberedRow, quote_cell
from .delimited import open_delimited
from .write import FORMULA_STARTS, escape_formula

SEPARATORS = ",;\t|"
# Three digits need their "#", or the numbers of a catalogue's threads would be colours.
HEX_CELL = re.compile(r"#[0-9a-f]{3}|(?:#|0x)?(?:[0-9a-f]{6}|[0-9a-f]{8})", re.IGNORECASE)
# A level as a spreadsheet may write it, such as "128", "+128" or "128,00".
LEVEL_CELL = re.compile(r"\+?0*(25[0-5]|2[0-4]\d|1?\d?\d)(?:[.,]0{1,2})?", re.ASCII)
# A header such as "Red", "rgb_r" or "R (0-255)".
CHANNEL_HEADER = re.compile(
    r"(?:s?rgba?\W*_?)?(r|red|g|green|b|blue|alpha)(?:[\s_]*(?:value|\(.*))?"
)
HEX_HEADER = re.compile(r".*(?:hex|html|rgb).*")
NAME_HEADER = re.compile(r".*(?:name|description)|code|number|floss", re.IGNORECASE)
# The number of leading rows that are searched for a header, and by which columns are classified.
SAMPLE_ROWS = 200


class _ColorColumns(NamedTuple):
    """Where a table has its colours."""

    indices: list[int]  # of the hex codes, or of red, green, blue and perhaps alpha
    first_index: int  # of any column with a colour; those before it form the name

    def get_cells(self, row: list[str]) -> list[str]:
        """Return the cells of `row` that hold its colour."""
        return [row[index] if index < len(row) else "" for index in self.indices]


def parse_palette_table(content: str) -> NamedColors:
    """Return the colours and the names in the text of a table.

    Raises:
        BadValueError: The table has no colours, has a malformed row, or is ambiguous.
    """
    if "\0" in content:
        raise BadValueError("it has NUL characters; save it as UTF-8")
    rows = _read_rows(content)
    cells = [cell for _, row in rows for cell in row if cell]
    if _is_plain_list(cells, len(rows)):
        return NamedColors(map(parse_color, cells))
    columns = _find_color_columns([row for _, row in rows[:SAMPLE_ROWS]])
    name_indices = range(columns.first_index) or _find_name_headers(rows[:SAMPLE_ROWS], columns)
    colors: list[Color] = []
    names = []
    for line, row in rows:
        color_cells = columns.get_cells(row)
        is_heading = not colors and not any(map(_resembles_value, color_cells))
        if is_heading or (row[0].startswith("#") and not any(color_cells)):  # Or else a comment.
            continue
        colors.append(_parse_color_cells(color_cells, line))
        parts = (row[index] for index in name_indices if index < len(row))
        names.append(" ".join(map(_unescape_formula, filter(None, parts))))
    return NamedColors(colors, names)


def _is_plain_list(cells: list[str], row_count: int) -> bool:
    """Return whether the file is only a list of hex codes, perhaps with several to a line."""
    if not cells or not all(map(HEX_CODE.fullmatch, cells)):
        return False
    if row_count == 1:
        return not all(map(LEVEL_CELL.fullmatch, cells))
    return all(cell.startswith("#") for cell in cells)


def _read_rows(content: str) -> list[NumberedRow]:
    """Return the rows of stripped cells, under the separator that gives the most colour values."""
    data = content.encode()

    def split_rows(separator: str) -> list[NumberedRow]:
        grid = open_delimited(lambda: io.BytesIO(data), "utf-8", None, separator)
        return [(line, [cell.strip() for cell in row]) for line, row in grid.iter_rows()]

    value_counts = Counter[str]()
    for separator in SEPARATORS:
        with contextlib.suppress(BadValueError):  # A wrong separator makes the quotes invalid.
            cells = (cell for _, row in split_rows(separator) for cell in row)
            value_counts[separator] = sum(map(_is_value, cells))
    return split_rows(max(SEPARATORS, key=value_counts.__getitem__))


def _is_value(cell: str) -> bool:
    return bool(LEVEL_CELL.fullmatch(cell) or HEX_CELL.fullmatch(cell))


def _resembles_value(cell: str) -> bool:
    """Return whether a cell may be a mistyped colour, so that its row is not a title or header."""
    return _is_value(cell) or bool(re.fullmatch(r"#\w{5,7}|[-+]?[\d.,]+|(?=.*\d)\w{5,7}", cell))


def _find_color_columns(rows: list[list[str]]) -> _ColorColumns:
    """Return the columns of the colours. Three levels take priority over hex codes."""
    hex_indices = _find_columns(rows, HEX_CELL.fullmatch)
    level_indices = _find_columns(rows, LEVEL_CELL.fullmatch)
    headers = [[cell.lower() for cell in row] for row in rows if not any(map(_is_value, row))]
    named_indices = [
        index for index in hex_indices if _has_cell(headers, index, HEX_HEADER.fullmatch)
    ]
    # Digits alone may be an article number, unless a header says otherwise.
    coded_indices = named_indices or [
        index for index in hex_indices if _has_cell(rows, index, _is_hex_with_letters)
    ]
    channels = next(filter(None, map(_find_channel_headers, headers)), None)
    if channels:
        return _ColorColumns(channels, min(channels + coded_indices))
    triples = [index for index in level_indices if {index + 1, index + 2} <= set(level_indices)]
    if len(triples) == 1:
        return _ColorColumns([*range(triples[0], triples[0] + 3)], min(triples + coded_indices))
    hex_indices = coded_indices or ([] if triples else hex_indices)
    if len(hex_indices) == 1:
        return _ColorColumns(hex_indices, hex_indices[0])
    if triples or hex_indices:
        raise BadValueError(
            "several of its columns could be the colours; add a header that names three of them "
            "red, green and blue, or keep only one column of hex codes"
        )
    raise BadValueError(
        "it has neither a column of hex codes such as #ff8800, nor three columns of red, green and "
        "blue from 0 to 255"
    )


def _has_cell(rows: list[list[str]], index: int, is_match: Callable[[str], object]) -> bool:
    """Return whether any of `rows` has a matching cell in the column `index`."""
    return any(is_match(row[index]) for row in rows if index < len(row))


def _is_hex_with_letters(cell: str) -> bool:
    return bool(HEX_CELL.fullmatch(cell)) and not cell.isdigit()


def _find_columns(rows: list[list[str]], is_match: Callable[[str], object]) -> list[int]:
    """Return the indices of the columns in which more than half of the rows with values match."""
    body = [row for row in rows if any(map(_is_value, row))]
    counts = Counter(index for row in body for index, cell in enumerate(row) if is_match(cell))
    return sorted(index for index, count in counts.items() if 2 * count > len(body))


def _find_channel_headers(row: list[str]) -> list[int] | None:
    """Return the columns that a lower-case header names red, green, blue and perhaps alpha."""
    matches = map(CHANNEL_HEADER.fullmatch, row)
    indices = {match[1][0]: index for index, match in enumerate(matches) if match}
    if not indices.keys() >= set("rgb"):
        return None
    return [indices[channel] for channel in "rgba" if channel in indices]


def _find_name_headers(rows: list[NumberedRow], columns: _ColorColumns) -> list[int]:
    """Return the columns after the colours whose headers say that they hold a name or a code."""
    headers = [row for _, row in rows if not any(map(_is_value, row))]
    indices = {i for row in headers for i, cell in enumerate(row) if NAME_HEADER.fullmatch(cell)}
    return sorted(indices - set(columns.indices))


def _parse_color_cells(cells: list[str], line: int) -> Color:
    """Return the colour for one cell with a hex code, or for three or four with levels."""
    if len(cells) == 1:
        if not HEX_CELL.fullmatch(cells[0]):
            raise BadValueError(f"line {line}: {quote_cell(cells[0])} is not a colour like #ff8800")
        return parse_color(cells[0])
    levels = []
    for cell in cells:
        match = LEVEL_CELL.fullmatch(cell)
        if not match:
            raise BadValueError(
                f"line {line}: {quote_cell(cell)} is not a whole number from 0 to 255"
            )
        levels.append(int(match[1]))
    return parse_color(levels)


def _unescape_formula(cell: str) -> str:
    """Return `cell` without the apostrophe that `escape_formula` adds."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def render_palette_table(colors: NamedColors, counts: Sequence[int] | None) -> bytes:
    """Return a CSV file with each colour's name, its hex code, and its pixel count if given."""
    columns: dict[str, Sequence[object]] = {
        "name": [escape_formula(name) for name in colors.names],
        "hex": format_hex_codes(b"".join(map(bytes, colors))),
    }
    if counts is not None:
        columns["count"] = counts
    file = io.StringIO()
    csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return file.getvalue().encode()
