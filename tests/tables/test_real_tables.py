"""Identifiers, units, missing cells, encodings, workbooks and initial centroids in the CLI."""

import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from quantize import QuantizeError
from quantize.tables.read import read_table
from quantize.tables.write import encode_labelled_table

EXAMPLE_CSV = "x,y\n1,2\n2,5\n6,3\n7,1\n8,6\n9,5\n"


def run_cluster_json(cli, command):
    """Run `quantize cluster` with --json, and return its report."""
    return json.loads(cli(f"cluster {command} --json").out)


def test_identifier_column_is_excluded_unless_selected(cli, data_directory):
    output = cli("cluster customer-id.csv -k 2 --json")
    assert sorted(json.loads(output.out)["centroids"]) == [[1, 1.5], [9, 8.5]]
    assert "left out the column 'CustomerID'" in output.err
    report = run_cluster_json(cli, "customer-id.csv -k 2 --columns customerid,x")
    assert report["columns"][0] == "CustomerID"


@pytest.mark.parametrize(
    ("name", "cells", "is_kept"),
    [
        ("Customer Number", "7 7 3 9", False),
        ("No.", "7 8 3 9", False),
        ("n", "1 2 3 4", False),
        ("x", "1 2 3 4", True),
        ("n", "1 2 4 3", True),
        ("price index", "107 98 103 99", True),
        ("number of rooms", "2 5 3 4", True),
        ("Mach number", "0.8 1.2 2 3", True),
        ("ID", "10.5 12 8.25 9", True),
        ("humid", "70 81 35 90", True),
    ],
)
def test_columns_are_classified_by_name_and_values(workdir, name, cells, is_kept):
    rows = [f"{cell},{index * index}.5\n" for index, cell in enumerate(cells.split())]
    (workdir / "a.csv").write_text(f"{name},size\n" + "".join(rows))
    expected = [name, "size"] if is_kept else ["size"]
    assert read_table("a.csv").columns == expected


def test_units_row_is_not_read_as_header(cli, data_directory):
    output = cli("cluster units-row.csv -k 2 -o out.csv")
    assert "centroid (height, weight)" in output.out
    assert "'weight' makes up" in output.err
    assert (
        (data_directory / "out.csv").read_text().startswith("height,weight,cluster\nm,kg,\n1.5,50,")
    )
    assert "variance" not in cli("cluster units-row.csv -k 2 --scale standard").err


def test_too_few_distinct_points_are_reported(cli, data_directory):
    assert "only 2 distinct points" in cli("cluster duplicates.csv -k 3").err


@pytest.mark.parametrize(
    ("kind", "scaler_class"), [("standard", StandardScaler), ("minmax", MinMaxScaler)]
)
def test_scaling_matches_scikit_learn(cli, workdir, kind, scaler_class):
    points = np.random.default_rng(0).normal(size=(200, 3)) * (1, 1000, 0) + 50
    np.save("a.npy", points)
    np.savetxt("start.csv", points[:3], delimiter=",")
    scaler = scaler_class()
    scaled = scaler.fit_transform(points)
    expected = KMeans(3, init=scaled[:3], n_init=1, tol=0).fit(scaled)
    actual = run_cluster_json(cli, f"a.npy --init start.csv --scale {kind} --tol 0 --plot a.png")
    assert actual["labels"] == expected.labels_.tolist()
    assert actual["inertia"] == pytest.approx(expected.inertia_)
    np.testing.assert_allclose(
        actual["centroids"], scaler.inverse_transform(expected.cluster_centers_)
    )


def test_incomplete_rows_keep_their_position(cli, workdir):
    (workdir / "a.csv").write_text("x,y,note\n1,2,\n3,,a\n9,9,b\nNA,4,c\n")
    report = run_cluster_json(cli, "a.csv -k 2 --init first --drop-missing -o b.csv")
    assert report["labels"] == [0, None, 1, None]
    assert (workdir / "b.csv").read_text() == "x,y,note,cluster\n1,2,,0\n3,,a,\n9,9,b,1\nNA,4,c,\n"
    assert "1: rows 2;" in cli("cluster a.csv -k 2 --init first --drop-missing --trace").out
    (workdir / "a.csv").write_text("x,y\n1,2\n3,four\n5,6\n")
    assert "'four'" in cli("cluster a.csv -k 1 --drop-missing", 1).err
    np.save("a.npy", [1, np.nan, 3])
    assert "--drop-missing" in cli("cluster a.npy -k 1", 1).err
    assert run_cluster_json(cli, "a.npy -k 1 --drop-missing")["centroids"] == [[2]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_output_keeps_input_encoding_and_dialect(cli, workdir, encoding):
    text = 'sep=;\r\nName;Größe{}\r\n"O’Neil; Jo";1,50{}\r\n007 Bond;1.200,5{}\r\n'
    (workdir / "a.csv").write_bytes(text.format("", "", "").encode(encoding))
    command = "cluster a.csv -k 2 --init first -o b.csv"
    if not encoding.startswith("utf-8"):
        assert "--encoding" in cli(command, 1).err
        command += f" --encoding {encoding}"
    assert "1200.5" in cli(command).out
    assert (workdir / "b.csv").read_bytes() == text.format(";cluster", ";0", ";1").encode(encoding)
    assert "--encoding" in cli("cluster a.csv -k 2 --encoding rot13", 2).err


def test_output_suffix_determines_separator(cli, workdir):
    (workdir / "a.tsv").write_text("a\tb\n1.5\t-2-3\n2\tc, d\n")
    cli("cluster a.tsv -k 1 -o b.csv")
    assert (workdir / "b.csv").read_text() == 'a,b,cluster\n1.5,\'-2-3,0\n2,"c, d",0\n'


def test_quoted_and_missing_cells_in_later_blocks_round_trip(cli, workdir):
    frame = pd.DataFrame({"name": "a", "u": np.arange(20_000.0) % 7, "v": 3.0})
    frame.loc[15_000] = 'two\n"lines"', 2.25, np.nan
    frame.to_csv("a.csv", sep=";", decimal=",", float_format="%g")
    assert "line 15002, column 'v'" in cli("cluster a.csv -k 2", 1).err
    report = run_cluster_json(cli, "a.csv -k 2 --drop-missing -o b.csv")
    frame["cluster"] = np.array(report["labels"], float)
    pd.testing.assert_frame_equal(pd.read_csv("b.csv", sep=";", decimal=",", index_col=0), frame)


def test_labelling_rejects_file_modified_after_reading(workdir):
    (workdir / "a.csv").write_text(EXAMPLE_CSV)
    table = read_table("a.csv")
    (workdir / "a.csv").write_text(EXAMPLE_CSV + "4,4\n")
    with pytest.raises(QuantizeError, match="changed during the run"):
        encode_labelled_table(table, np.zeros(6, int), "csv")


def test_workbook_cells_round_trip_from_selected_sheet(cli, workdir):
    workbook = openpyxl.Workbook()
    day = datetime.datetime(2024, 3, 1)
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet("Data")
    rows = [("note", "day", "u", "v"), ("=1+1", day, 1.234, 2), ("007 a", day, 9, "8,5")]
    for row in [("Survey",), (), *rows]:
        sheet.append(row)
    sheet["A4"].data_type = "s"
    workbook.create_sheet("More").append([5, 6])
    workbook.save("a.xlsx")
    command = "cluster a.xlsx -k 2 --init first --decimal , -o b.xlsx"
    output = cli(command)
    assert "(1.234, 2)" in output.out
    assert "(9, 8.5)" in output.out
    assert "read the sheet 'Data'" in output.err
    cli(command)  # The same bytes, so no --force is needed.
    written = openpyxl.load_workbook("b.xlsx", data_only=True).active.values
    added_column = ("cluster", 0, 1)
    assert list(written) == [(*row, cell) for row, cell in zip(rows, added_column, strict=True)]
    assert run_cluster_json(cli, "a.xlsx -k 1 --sheet more")["centroids"] == [[5, 6]]
    assert "Sheet, Data, More" in cli("elbow a.xlsx --sheet none", 1).err
    (workdir / "cut.xlsx").write_bytes((workdir / "a.xlsx").read_bytes()[:900])
    assert "cannot read it as an .xlsx" in cli("cluster cut.xlsx -k 1", 1).err


def test_workbook_output_stores_text_as_text(cli, workdir):
    (workdir / "a.csv").write_text("zip;note;u\n01234;=A1;1,5\n")
    cli("cluster a.csv -k 1 -o a.xlsx")
    written = openpyxl.load_workbook("a.xlsx", data_only=True).active.values
    assert list(written)[1] == ("01234", "=A1", 1.5, 0)


@pytest.mark.parametrize(
    "start", ["-3,3;6,2.5", "(-3, 3), (6, 2.5)", "[[-3,3],[6,2.5]]", "named.csv", "counted.csv"]
)
def test_init_accepts_inline_and_file_centroids(cli, workdir, start):
    (workdir / "a.csv").write_text(EXAMPLE_CSV)
    (workdir / "named.csv").write_text("centre;Y;X\nA;3;-3\nB;2,5;6\n")
    (workdir / "counted.csv").write_text("1 -3 3\n2 6 2.5\n")
    output = cli(["cluster", "a.csv", "--init", start, "--trace"])
    assert output.out.startswith("Start: (-3, 3) (6, 2.5)\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "-k"),
        ("--init 1,2;3,4 -k 3", "2 centroids, but -k is 3"),
        ("--init 1,2,3;4,5,6", "3 values"),
        ("--init 1,2;3", "differ in length"),
        ("--init absent.csv", "not a file that exists"),
        ("--init b.csv -o b.csv --force", "would overwrite"),
    ],
)
def test_invalid_init_is_usage_error(cli, workdir, options, message):
    (workdir / "a.csv").write_text(EXAMPLE_CSV)
    assert message in cli(f"cluster a.csv {options}", 2).err
