"""Write a table back with its original cell text and a column of cluster labels."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..jit.signature import Array
from .cells import CsvStyle, PointTable
from .numbers import is_number, split_amount

# A spreadsheet may run a cell that starts with one of these as a formula (CSV injection).
FORMULA_STARTS = tuple("=+-@\t\r\n")
# Finds such a start among cells that are joined by NULs, but not plain negative numbers.
FORMULA_CANDIDATE = re.compile(r"\0(?:[ =+@\t\r\n]|-(?![\d.,]*(?:[eE][-+]?\d+)?\0))")


def escape_formula(cell: Any) -> Any:
    """Return `cell`, with a leading apostrophe if a spreadsheet would run it as a formula."""
    if not isinstance(cell, str) or not cell.lstrip(" ").startswith(FORMULA_STARTS):
        return cell
    if cell == "-" or _is_spreadsheet_number(cell):
        return cell
    return f"'{cell}"


def _is_spreadsheet_number(cell: str) -> bool:
    """Return whether a spreadsheet reads `cell` as a number, as it does -$5 but not -5 kg."""
    has_letters = any(map(str.isalpha, cell))
    return is_number(cell) or (split_amount(cell) is not None and not has_letters)


def encode_labelled_table(table: PointTable, labels: Array, format_name: str) -> bytes:
    """Return the bytes of a file that holds `table` and a last column of `labels`.

    `format_name` is the file's suffix, without the dot. There is one label for each of the table's
    points; rows that are not among them get an empty cell.
    """
    header_rows = _append_label_header(table.header_rows)
    blocks = _iter_labelled_blocks(table, labels)
    if format_name == "xlsx":
        from .workbook import encode_workbook

        rows = (row for columns in blocks for row in zip(*columns, strict=True))
        return encode_workbook(header_rows, rows, table.style.decimal, table.text_columns)
    return _encode_delimited(header_rows, blocks, _select_output_style(table.style, format_name))


def _append_label_header(header_rows: list[list[str]]) -> list[list[str]]:
    """Return `header_rows` with one more column, under a name that no other column has."""
    names, *unit_rows = header_rows
    label_name = "cluster"
    while label_name in names:
        label_name += "_"
    return [[*names, label_name], *([*units, ""] for units in unit_rows)]


def _iter_labelled_blocks(table: PointTable, labels: Array) -> Iterator[list[Sequence[str]]]:
    """Yield the columns of each block of `table`, followed by a column of labels."""
    # Looking labels up is faster than formatting each one. The index -1 gives the empty cell.
    label_texts = np.array([*map(str, range(labels.max() + 1)), ""], object)
    row_labels = np.full(len(table.is_complete), -1, np.int32)
    row_labels[table.is_complete] = labels
    start = 0
    for block in table.iter_blocks():
        stop = start + len(block.lines)
        yield [*block.columns, label_texts[row_labels[start:stop]].tolist()]
        start = stop


def _select_output_style(style: CsvStyle, format_name: str) -> CsvStyle:
    """Return the input's `style`, with a separator that suits the output's `format_name`."""
    if format_name == "tsv":
        separator = "\t"
    elif style.separator:
        separator = style.separator
    else:
        separator = ";" if style.decimal == "," else ","
    if separator == style.separator:
        return style
    # Excel's "sep=" line would name the old separator.
    byte_order_mark, _, _ = style.preamble.partition("sep=")
    return style._replace(separator=separator, preamble=byte_order_mark)


def _encode_delimited(
    header_rows: list[list[str]], blocks: Iterator[list[Sequence[str]]], style: CsvStyle
) -> bytes:
    """Return a CSV or TSV file of the rows in `header_rows` and the columns in `blocks`."""
    file = io.BytesIO()
    # An incremental encoder writes the byte-order mark of UTF-16 once, and not for each block.
    encoder = codecs.getincrementalencoder(style.encoding)()
    header_columns: list[Sequence[str]] = list(zip(*header_rows, strict=True))
    file.write(encoder.encode(style.preamble + _format_lines(header_columns, style)))
    for columns in blocks:
        file.write(encoder.encode(_format_lines(columns, style)))
    file.write(encoder.encode("", final=True))
    return file.getvalue()


def _format_lines(columns: list[Sequence[str]], style: CsvStyle) -> str:
    """Return the lines of text for a block of columns.

    Most columns need no escaping, which makes this several times as fast as `csv.writer`.
    """
    escaped = [_escape_column(cells, style.separator) for cells in columns]
    lines = map(style.separator.join, zip(*escaped, strict=True))
    return style.newline.join([*lines, ""])


def _escape_column(cells: Sequence[str], separator: str) -> Sequence[str]:
    """Return `cells` with apostrophes before formulas, and quotes where CSV needs them."""
    joined = "\0" + "\0".join(cells)
    if _has_formula_candidate(joined):
        cells = list(map(escape_formula, cells))
    special = separator + '"\r\n'
    if any(character in joined for character in special):
        needs_quotes = re.compile(f"[{special}]").search
        cells = [_quote_field(cell) if needs_quotes(cell) else cell for cell in cells]
    return cells


def _quote_field(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def _has_formula_candidate(joined: str) -> bool:
    """Return whether any cell in `joined`, where each follows a NUL, may start a formula."""
    # Two scans of the bytes accept a column of plain numbers faster than the pattern can.
    data = joined.encode()
    has_other_characters = bool(data.translate(None, delete=b"0123456789.,\0-"))
    codes = np.frombuffer(data, np.uint8)
    has_inner_minus = ((codes[1:] == ord("-")) & (codes[:-1] != 0)).any()
    if not has_other_characters and not has_inner_minus:
        return False
    return bool(FORMULA_CANDIDATE.search(joined + "\0"))
