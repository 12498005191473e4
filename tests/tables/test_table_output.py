"""Workbook and figure output preserves the text of the input cells."""

import csv
from xml.etree import ElementTree

import openpyxl
import pytest
from openpyxl.utils.escape import unescape


def read_workbook_rows(path):
    """Return the rows of a workbook's active sheet."""
    return list(openpyxl.load_workbook(path).active.values)


def test_long_identifier_is_not_rounded(cli, data_directory):
    cli("cluster long-number.csv -k 2 -o o.xlsx")
    identifiers = [row[3] for row in read_workbook_rows("o.xlsx")[1:]]
    assert identifiers == [f"-123456789012345678{digit}" for digit in range(8)]


@pytest.mark.parametrize(
    ("name", "cell", "value"),
    [
        ("other", "-007", "-007"),
        ("other", "007 ", "007 "),
        ("other", "01.10", "01.10"),
        ("other", "1 234 567 890 123 456", "1 234 567 890 123 456"),
        ("other", "20240101123456.789012", "20240101123456.789012"),
        ("other", "1e-400", "1e-400"),
        ("id", "12E3", "12E3"),
        ("phone", "555 123 456", "555 123 456"),
        ("id", "123", 123),
        ("other", "-123456789012345", -123456789012345),
        ("other", "1,200.50", 1200.5),
        ("other", "1.250000000000000000e+00", 1.25),
    ],
)
def test_cells_become_numbers_only_if_lossless(cli, workdir, name, cell, value):
    (workdir / "a.csv").write_text(f'u,{name}\n1.5,"{cell}"\n')
    cli("cluster a.csv -k 1 --columns u -o o.xlsx")
    assert read_workbook_rows("o.xlsx")[1] == (1.5, value, 0)


def test_long_workbook_number_is_not_rounded(cli, workdir):
    workbook = openpyxl.Workbook()
    workbook.active.append(["u", "id"])
    workbook.active.append([1.5, "1234567890123456789"])
    workbook.active["B2"].data_type = "n"
    workbook.save("a.xlsx")
    cli("cluster a.xlsx -k 1 -o o.xlsx")
    assert read_workbook_rows("o.xlsx")[1][1] == "1234567890123456789"


def test_unicode_non_character_is_escaped(cli, data_directory):
    cli("cluster non-character.csv -k 2 -o o.xlsx")
    assert read_workbook_rows("o.xlsx")[1][0] == "x_xFFFF_y"


@pytest.mark.parametrize(
    "text", ["a\ufffeb", "a\x01b", "a\x0bb\x1b", "a_x0041_b", "_xFFFF_", "_x0041\x01"]
)
def test_control_characters_round_trip_through_workbook(cli, workdir, text):
    (workdir / "a.csv").write_bytes(f"n{text},u\n{text},1.5\n".encode())
    cli("cluster a.csv -k 1 -o o.xlsx")
    assert [unescape(row[0]) for row in read_workbook_rows("o.xlsx")] == [f"n{text}", text]
    cli("cluster o.xlsx -k 1 -o back.csv")
    with open("back.csv", encoding="utf-8-sig", newline="") as file:
        assert [row[0] for row in csv.reader(file)] == [f"n{text}", text]


def test_svg_is_well_formed_with_non_xml_column_names(cli, workdir):
    (workdir / "a.csv").write_bytes("u\x01a,v\uffff\n1,2\n5,7\n".encode())
    cli("cluster a.csv -k 1 --plot a.svg")
    ElementTree.parse("a.svg")
