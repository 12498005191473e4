"""Read and write Excel's .xlsx workbooks through openpyxl, which is an optional dependency."""

import datetime
import io
import math
import re
import zipfile
from collections.abc import Container, Iterable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any, BinaryIO

from ..errors import BadFileError, BadValueError, QuantizeError
from .cells import (
    BYTE_ORDER_MARK,
    CellGrid,
    CsvStyle,
    NumberedRow,
    RowBlock,
    UnsavedFormula,
    WorkbookCell,
    group_into_blocks,
    quote_cell,
)
from .numbers import is_number_like, parse_number

# Excel's limits on a worksheet and on the text of one cell.
MAX_ROWS = 2**20
MAX_COLUMNS = 2**14
MAX_TEXT_LENGTH = 2**15 - 1
# The number of significant digits that Excel keeps.
EXCEL_DIGITS = 15
# The digits that round-trip any double. Programs write them for measurements, not for identifiers.
DOUBLE_DIGITS = 17
# Office Open XML writes a character that XML cannot hold as _xHHHH_ (its type ST_Xstring).
# An underscore that would start such an escape is escaped in turn.
_NOT_XML = r"\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff"
_NEEDS_ESCAPE = re.compile(rf"[{_NOT_XML}]|_(?=x[0-9A-Fa-f]{{4}}[_{_NOT_XML}])")
# Only the escapes that a writer needs. openpyxl has already removed _x005F_ from shared strings,
# so any other is more likely to be the user's own text.
_ESCAPE = re.compile(r"_x((?i:00[01][0-9a-f]|005f|fff[ef]))_")


def require_openpyxl() -> None:
    """Raise BadFileError, with advice on installing it, if openpyxl is missing."""
    if not find_spec("openpyxl"):
        raise BadFileError(".xlsx needs openpyxl: pip install openpyxl")


def read_sheet(file: BinaryIO, name: str | None) -> tuple[CellGrid, list[str]]:
    """Return the cells of the sheet called `name`, and notes for the user.

    Without a name, the first visible sheet with numbers is read. A note says which that was, if
    there were several to choose from.
    """
    require_openpyxl()
    from openpyxl import load_workbook

    try:
        workbook = load_workbook(file, read_only=True, data_only=True)
        titles = ", ".join(sheet.title for sheet in workbook.worksheets)
        if name is None:
            sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
            title, rows = _find_numeric_sheet(file, workbook, sheets)
        else:
            sheets = [_find_sheet(workbook, name)]
            title = sheets[0].title
            rows = _read_rows(file, sheets[0])
    except QuantizeError, MemoryError:
        raise
    except Exception as error:  # openpyxl raises many exception types on malformed data.
        raise BadFileError(f"cannot read it as an .xlsx workbook ({error})") from error

    def iter_blocks(first_line: int, width: int) -> Iterator[RowBlock]:
        body = ((line, cells) for line, cells in rows if line >= first_line)
        return group_into_blocks(body, width)

    # Excel reads a CSV file as UTF-8 only if it starts with a byte-order mark.
    grid = CellGrid(lambda: iter(rows), iter_blocks, CsvStyle(preamble=BYTE_ORDER_MARK))
    if len(sheets) == 1:
        return grid, []
    return grid, [f"read the sheet {title!r} out of {titles}; --sheet chooses another"]


def _find_sheet(workbook: Any, name: str) -> Any:
    """Return the worksheet called `name`, ignoring case, even if it is hidden."""
    for sheet in workbook.worksheets:
        if sheet.title.casefold() == name.casefold():
            return sheet
    titles = ", ".join(sheet.title for sheet in workbook.worksheets) or "none"
    for chart in workbook.chartsheets:
        if chart.title.casefold() == name.casefold():
            raise BadValueError(f"{chart.title!r} is a chart; the sheets with cells are {titles}")
    raise BadValueError(f"no sheet is called {name!r}; there are {titles}")


def _find_numeric_sheet(
    file: BinaryIO, workbook: Any, visible: list[Any]
) -> tuple[str, list[NumberedRow]]:
    """Return the title and rows of the first sheet with numbers, or else with numbers as text."""
    fallback = None
    for sheet in visible:
        rows = _read_rows(file, sheet)
        cells = [cell for _, row in rows for cell in row]
        if any(type(cell.value) in (int, float) for cell in cells):
            return sheet.title, rows
        if fallback is None and any(map(is_number_like, cells)):
            fallback = sheet.title, rows
    if fallback:
        return fallback
    if not workbook.worksheets:
        raise BadValueError("it holds only charts, and no sheet with cells")
    hidden = [sheet.title for sheet in workbook.worksheets if sheet not in visible]
    if hidden:
        raise BadValueError(
            f"no visible sheet holds numbers; choose a hidden one with --sheet: {', '.join(hidden)}"
        )
    raise BadValueError("it holds no numbers on any sheet")


def _read_rows(file: BinaryIO, sheet: Any) -> list[tuple[int, list[Any]]]:
    """Return the rows of `sheet` that are not blank, as lists of WorkbookCell cells."""
    from openpyxl.cell.read_only import EMPTY_CELL

    sheet.reset_dimensions()  # Some programs store wrong ones.
    rows = []
    has_valueless_cells = False
    for cells in sheet.iter_rows():
        row = [_read_cell(cell) for cell in cells]
        rows.append(row)
        pairs = zip(cells, row, strict=True)
        if any(source is not EMPTY_CELL and cell.value is None for source, cell in pairs):
            has_valueless_cells = True
    # Finding formulas takes a second pass, which most workbooks can skip.
    if has_valueless_cells or _needs_recalculation(file):
        _mark_unsaved_formulas(file, sheet.title, rows)
    return [(line, cells) for line, cells in enumerate(rows, 1) if "".join(cells).strip()]


def _needs_recalculation(file: BinaryIO) -> bool:
    """Return whether the program that saved the workbook left its formulas to be calculated."""
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return False
        return bool(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml")))


def _mark_unsaved_formulas(file: BinaryIO, title: str, rows: list[list[WorkbookCell]]) -> None:
    """Replace the cells of `rows` whose formulas were never calculated with UnsavedFormula."""
    formulas = _read_formulas(file, title)
    values = [rows[row][column].value for row, column in formulas]
    # XlsxWriter, which pandas uses, saves 0 as the value of every formula.
    has_placeholders = all(value == 0 for value in values) and _needs_recalculation(file)
    for (row, column), text in formulas.items():
        if has_placeholders or rows[row][column].value is None:
            rows[row][column] = UnsavedFormula(text, value=text)


def _read_formulas(file: BinaryIO, title: str) -> dict[tuple[int, int], str]:
    """Return the formulas of a sheet by row and column, counted from 0."""
    from openpyxl import load_workbook

    sheet = load_workbook(file, read_only=True)[title]
    sheet.reset_dimensions()
    formulas = {}
    for row, cells in enumerate(sheet.iter_rows()):
        for column, cell in enumerate(cells):
            if cell.data_type == "f":
                # Array formulas are objects with a text, and data tables are objects without one.
                is_plain = isinstance(cell.value, str)
                text = cell.value if is_plain else getattr(cell.value, "text", None)
                formulas[row, column] = text or "="
    return formulas


def _read_cell(cell: Any) -> WorkbookCell:
    """Return an openpyxl cell as the text that a CSV file would hold for it."""
    value = cell.value
    number_format = cell.number_format or "General"
    if value is None and cell.data_type == "str":
        value = ""  # The saved result of a formula, which is not the same as no result.
    elif isinstance(value, str):
        value = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)

    text = "" if value is None else str(value)
    is_zero_padded = not number_format.strip("0")  # The format 00000 shows 1234 as 01234.
    if isinstance(value, datetime.datetime):
        text = text.removesuffix(" 00:00:00")
    elif type(value) is int and is_zero_padded:
        text = text.zfill(len(number_format))
    return WorkbookCell(text, value, number_format)


def encode_workbook(
    header_rows: list[list[str]],
    body: Iterable[Sequence[str]],
    decimal: str,
    text_columns: Container[int],
) -> bytes:
    """Return an .xlsx file with one sheet of values, in which no text becomes a formula.

    Cells of `body` become numbers where that loses nothing. `text_columns` holds the indices of
    the columns of text or identifiers, in which even the spelling of a number is kept.
    """
    require_openpyxl()
    from openpyxl import Workbook

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("clusters")
    for names in header_rows:
        sheet.append([_create_cell(sheet, name, name or None) for name in names])
    for line, cells in enumerate(body, len(header_rows) + 1):
        if line > MAX_ROWS or len(cells) > MAX_COLUMNS:
            limit = f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns"
            raise BadValueError(f"the table is larger than a worksheet ({limit}); write a .csv")
        row = []
        for index, cell in enumerate(cells):
            value = _convert_cell(cell, decimal, is_text_column=index in text_columns)
            row.append(_create_cell(sheet, cell, value))
        sheet.append(row)
    file = io.BytesIO()
    workbook.save(file)
    return _reset_timestamps(file)


def _create_cell(sheet: Any, source: str, value: Any) -> Any:
    """Return an openpyxl cell that holds `value`, in the number format that `source` had."""
    from openpyxl.cell.cell import WriteOnlyCell

    if not isinstance(value, str):
        cell = WriteOnlyCell(sheet, value)
        if isinstance(source, WorkbookCell):
            cell.number_format = source.number_format
        return cell
    escaped = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
    if len(escaped) > MAX_TEXT_LENGTH:
        raise BadValueError(f"a workbook cannot hold the text {quote_cell(source)}; write a .csv")
    cell = WriteOnlyCell(sheet, escaped)
    cell.data_type = "s"  # Otherwise openpyxl stores text that starts with "=" as a formula.
    return cell


def _convert_cell(cell: str, decimal: str, is_text_column: bool) -> Any:
    """Return what a worksheet should hold for `cell`: a number only if that loses nothing."""
    if not cell:
        return None
    if isinstance(cell, WorkbookCell):
        is_too_long = type(cell.value) is int and abs(cell.value) >= 10**EXCEL_DIGITS
        return str(cell) if is_too_long else cell.value
    number = parse_number(cell, decimal)
    if not math.isfinite(number) or _is_lossy_as_number(cell, number, decimal):
        return cell
    # Among labels and identifiers, 12E3 and 555 123 are not other ways to write a number.
    if is_text_column and cell.replace(decimal, ".") != f"{number:.{EXCEL_DIGITS}g}":
        return cell
    return number


def _is_lossy_as_number(cell: str, number: float, decimal: str) -> bool:
    """Return whether storing `cell` as `number` would lose a plus sign, leading zeros or digits."""
    mantissa, _, exponent = cell.strip().lower().partition("e")
    integer_part, _, fraction = mantissa.partition(decimal)
    integer_digits = re.sub(r"\D", "", integer_part)
    significant = (integer_digits + fraction).strip("0")
    has_leading_zero = len(integer_digits) > 1 and integer_digits.startswith("0")
    has_long_fraction = not exponent and len(significant) > DOUBLE_DIGITS
    has_underflow = number == 0 and bool(significant)
    has_excess_digits = len(integer_digits) > EXCEL_DIGITS or has_long_fraction or has_underflow
    return mantissa.startswith("+") or has_leading_zero or has_excess_digits


def _reset_timestamps(file: BinaryIO) -> bytes:
    """Return the workbook in `file` with fixed dates, so that a rerun writes the same bytes."""
    result = io.BytesIO()
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(result, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if name == "docProps/core.xml":
                data = re.sub(rb"\d{4}-\d\d-\d\dT[\d:.]+", b"1980-01-01T00:00:00", data)
            target.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return result.getvalue()
