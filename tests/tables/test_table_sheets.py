"""Workbooks whose sheets are hidden or are charts, and formulas that have no saved value."""

import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart

from quantize.tables.read import TableReadOptions, read_table

ROWS = [("u", "v"), (1, 2), (5, 7)]


def build_workbook(**sheets):
    """Return a workbook with one sheet of rows for each keyword."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return workbook


def save_with_edited_xml(workbook, old, new):
    """Save `workbook` as a.xlsx with its XML edited, as other programs would have written it."""
    workbook.save("plain.xlsx")
    with zipfile.ZipFile("plain.xlsx") as source, zipfile.ZipFile("a.xlsx", "w") as target:
        parts = {name: source.read(name).decode() for name in source.namelist()}
        for name, text in parts.items():
            text = text.replace("<v/>", "<v></v>").replace("<v />", "<v></v>")
            target.writestr(name, text.replace(old, new))


def test_workbook_of_hidden_sheets_requires_sheet_option(cli, data_directory):
    assert "--sheet" in cli("cluster hidden-sheets.xlsx -k 2", 1).err
    assert "9 points" in cli("cluster hidden-sheets.xlsx -k 2 --sheet Sheet").out


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
@pytest.mark.parametrize("cover", [[], [("Read me",)]])
def test_error_names_hidden_sheet_with_numbers(cli, workdir, state, cover):
    workbook = build_workbook(Cover=cover, Data=ROWS)
    workbook["Data"].sheet_state = state
    workbook.save("a.xlsx")
    message = cli("cluster a.xlsx -k 1", 1).err
    assert "--sheet" in message
    assert "Data" in message
    assert read_table("a.xlsx", TableReadOptions(sheet="data")).points.tolist() == [[1, 2], [5, 7]]


def test_chart_sheets_are_skipped_or_rejected(cli, workdir):
    workbook = build_workbook(Data=ROWS)
    workbook.create_chartsheet("Plot", 0).add_chart(BarChart())
    workbook.save("a.xlsx")
    assert read_table("a.xlsx").points.tolist() == [[1, 2], [5, 7]]
    assert "'Plot' is a chart" in cli("cluster a.xlsx -k 1 --sheet plot", 1).err
    workbook.remove(workbook["Data"])
    workbook.save("a.xlsx")
    assert "only charts" in cli("cluster a.xlsx -k 1", 1).err


def test_sheet_with_numeric_text_is_selected_over_cover_sheet(workdir):
    build_workbook(Cover=[("Read me",)], Data=[("u", "v"), ("$1", "2"), ("$5", "7")]).save("a.xlsx")
    assert read_table("a.xlsx").points.tolist() == [[1, 2], [5, 7]]


def test_unsaved_formulas_are_rejected_only_in_selected_columns(cli, data_directory):
    message = cli("cluster unsaved-formulas.xlsx -k 2", 1).err
    assert "line 2, column 'total': the formula '=B2+C2' has no saved value" in message
    cli("cluster unsaved-formulas.xlsx -k 2 --columns a,b -o o.xlsx")
    cell = openpyxl.load_workbook("o.xlsx").active["D2"]
    assert cell.value == "=B2+C2"
    assert cell.data_type == "s"


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ([("u", "v"), ("=1", "=2"), ("=3", "=4")], 2),
        ([("u", "v"), ("=1", "=2"), (3, 4), (5, 6)], 2),
        ([*ROWS, ("=1", "=2")], 4),
        ([*ROWS, (8, "=2")], 4),
    ],
)
def test_unsaved_formulas_are_not_missing_cells(cli, workdir, rows, line):
    build_workbook(Cover=[("Read me",)], Data=rows).save("a.xlsx")
    message = cli("cluster a.xlsx -k 1 --drop-missing", 1).err
    assert f"line {line}," in message
    assert "no saved value" in message


def test_placeholder_zeros_count_as_unsaved_formulas(cli, workdir):
    """XlsxWriter saves 0 for every formula, and sets fullCalcOnLoad."""
    save_with_edited_xml(
        build_workbook(Data=[("u", "v"), (1, "=A2"), (5, "=A3")]), "<v></v>", "<v>0</v>"
    )
    assert "no saved value" in cli("cluster a.xlsx -k 1", 1).err


def test_saved_formula_values_are_read(workdir):
    workbook = build_workbook(Data=[*ROWS, (8, "=A4")])
    save_with_edited_xml(workbook, "<v></v>", "<v>8</v>")
    assert read_table("a.xlsx").points[-1].tolist() == [8, 8]
    save_with_edited_xml(workbook, '<c r="B4">', '<c r="B4" t="str">')  # The result is empty text.
    assert len(read_table("a.xlsx", TableReadOptions(drop_missing=True)).points) == 2


def test_unsaved_formula_in_title_is_ignored(workdir):
    build_workbook(Data=[("=TODAY()",), *ROWS]).save("a.xlsx")
    assert read_table("a.xlsx").points.tolist() == [[1, 2], [5, 7]]


def test_unsaved_formula_in_header_is_column_name(workdir):
    build_workbook(Data=[("u", "=Z9"), *ROWS[1:]]).save("a.xlsx")
    assert read_table("a.xlsx").columns == ["u", "=Z9"]
