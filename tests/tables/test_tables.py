"""`quantize cluster` and `quantize elbow`, on common CSV dialects and array files."""

import csv
import json

import numpy as np
import pytest
from scipy.io import savemat

from quantize.tables.read import TableReadOptions, read_table

POINTS = [[1.5, 2], [-3.25, 1200.5], [0.125, 6]]


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,2\n-3.25,1200.5\n0.125,6\n",
        "1.5,2\n-3.25,1200.5\n0.125,6",
        "\ufeffx;y\r\n1,5;2\r\n\r\n-3,25;1.200,5\r\n;\r\n0,125;6\r\n",
        "Survey 2024\n\nx\ty\n1.5\t2\n−3.25\t1 200.5\n1.25e-1\t6\n",
        'Survey,,\nYear,2024,\nname,x,y\n"a, b",1.5,2\nc,-3.25,"1,200.5"\nd,.125,6\n',
        ",x,y\n0,1.5,2\n1,-3.25,1200.5\n2,0.125,6\n",
        '"1,5","2"\n"-3,25","1200,5"\n"0,125","6"\n',
        "  1.5   2\n-3.25 1200.5 \n0.125 6\n",
        'x,y,tags\n1.5,2,"a;444;b"\n-3.25,1200.5,"a;555555555;b"\n0.125,6,"a;666666;b"\n',
        "x y\n1,5 2\n-3,25 1200,5\n0,125 6\n",
        "x\ty\n1\t1.5\t2\n2\t-3.25\t1200.5\n3\t0.125\t6\n",
        "# x y\n1.5 2\n-3.25 1200.5\n0.125 6\n",
        "x,y,\n1.5,2,high\n-3.25,1200.5,low\n0.125,6,average\n",
        "x,y\nm,kg\n1.5,2\n-3.25,1200.5\n0.125,6\n",
        "Survey\nname;x;y\n;[-];µg/l\na;1,5;2\nb;-3,25;1200,5\nc;0,125;6\n",
        "```csv\nx,y\n1.5,2\n-3.25,1200.5\n0.125,6\n```\n",
        "```\n| x | y |\n|:--|--:|\n| 1.5 | 2 |\n| -3.25 | 1200.5 |\n| 0.125 | 6 |\n```",
        "x,y\n1.5,2\n,\n-3.25,1200.5\n---,---\n0.125,6\n",
        "x,y\r1.5,2\r-3.25,1200.5\r0.125,6\r",
        "x,order_no,y,userID\n1.5,7,2,5\n-3.25,7,1200.5,9\n0.125,3,6,5\n",
        "sep=;\nx;y;\n1.5;2;\n-3.25;1200.5;\n0.125;6;\n",
    ],
)
def test_read_table_detects_dialect_and_layout(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert read_table(str(tmp_path / "a.csv")).points.tolist() == POINTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n3,\n5,6\n", "line 3, column 'y': an empty cell"),
        ("x,y\n1,2\n3,four\n5,6\n", "line 3, column 'y': 'four'"),
        ("1,oops\n3,4\n5,6\n7,8\n", "line 1"),
        ("x,y\n1,2\n3,4,5\n5,6\n", "line 3 has 3 cells"),
        ("x;y\n1,234;2\n3,456;4\n", "--decimal"),
        ("x,y\n$1,2\n€3,4\n", "'$1'"),
        ("n,x\na,1\nb,2\nTotal,3\n", "total"),
        ("0,1\n0.5,0.25\n0.75,0.5\n", "--header"),
        ("land,2000,2005,2010\nA,1,2,3\nB,2001,5,6\nC,4,4,4\n", "--header"),
        ("0,1,2\n5,3,1\n2,2,7\n", "--header"),
        ("height\n1,5\n2,25\n", "--decimal"),
        ('x,y,note\n1,2,a\n2,2,"b\n3,4,c\n', "line 3"),
        ("x,y,g\nNA,NA,a\n1,2,b\n3,4,c\n", "line 2"),
        ("[1, 2, 3],\n[4, 5, 6],\n", "'[1'"),
        ("x,y\n1,2\n3,NA\n", "--drop-missing"),
        ("x,y\n1,2\n3,1_0\n", "'1_0'"),
        ("id,name\n4,a\n9,b\n", "--columns"),
        ("name,g,h\nAl,,\na,1,2\nb,3,5\n", "line 2, column 'g'"),
        ("g,h,sex\n,,m\n1,2,f\n3,5,m\n", "line 2, column 'g'"),
        ("x,y\n", "no numbers"),
    ],
)
def test_ambiguous_tables_are_rejected(cli, workdir, text, message):
    (workdir / "a.csv").write_text(text, "utf-8")
    assert message in cli("cluster a.csv -k 1", 1).err


def test_read_options_select_variable_decimal_mark_and_columns(cli, workdir):
    np.save("a.npy", POINTS)
    savemat("a.mat", {"X": POINTS, "other": np.eye(2)})
    assert read_table("a.npy").points.tolist() == POINTS
    assert read_table("a.mat", TableReadOptions(variable="X")).points.tolist() == POINTS
    (workdir / "one.csv").write_text("height\n1,5\n2,25\n")
    assert read_table("one.csv", TableReadOptions(decimal=",")).points.tolist() == [[1.5], [2.25]]
    (workdir / "zip.csv").write_text("zip,x\n01234,1.5\n")
    cli("cluster zip.csv -k 1 --columns zip,x -o zip.tsv")
    assert (workdir / "zip.tsv").read_text().splitlines()[1] == "01234\t1.5\t0"
    assert "--variable" in cli("cluster a.mat -k 1", 1).err
    (workdir / "a.csv").write_text("id,Width,h\n1,2,3\n2,4,5\n")
    report = json.loads(cli("cluster a.csv -k 1 --columns 3,width --json").out)
    assert report["centroids"] == [[4, 3]]


def test_read_table_handles_thousands_of_columns(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.random.default_rng(0).random((3, 5300)), delimiter=",")
    assert read_table(str(tmp_path / "a.csv")).points.shape == (3, 5300)


def test_trace_prints_distances_and_centroid_updates(cli, workdir):
    (workdir / "a.csv").write_text("1,2\n15,16\n0,0\n2,5\n6,6\n14,15\n8,8\n")
    trace = " ".join(cli("cluster a.csv -k 3 --init first --trace --plot a.png").out.split())
    assert "6 (8, 8) 85 113 128 0" in trace
    assert "cluster 0: rows 0 3 4 6; new centroid (4.25, 5.25)" in trace
    assert (workdir / "a.png").exists()


def test_labelled_csv_escapes_formulas(cli, workdir):
    (workdir / "a.csv").write_text("name;=x\n=1+1;-1,5\n@SUM(A1);-2\nplain;90\n")
    assert "left out the column 'name'" in cli("cluster a.csv -k 2 --init first -o labels.csv").err
    with open("labels.csv", newline="") as file:
        assert list(csv.reader(file, delimiter=";")) == [
            ["name", "'=x", "cluster"],
            ["'=1+1", "-1,5", "1"],
            ["'@SUM(A1)", "-2", "1"],
            ["plain", "90", "0"],
        ]
    assert "would overwrite" in cli("cluster a.csv -k 2 -o a.csv --force", 2).err


def test_elbow_command_reads_arrays_and_images(cli, workdir, bird):
    centroids = np.array([(0, 0), (20, 0), (9, 20)] * 30)
    np.save("a.npy", np.random.default_rng(0).normal(size=(90, 2)) + centroids)
    assert "Suggested k: 3" in cli("elbow a.npy --plot a.pdf").out
    savemat("bird.mat", {"A": bird})
    from_png = json.loads(cli("elbow bird.png --json").out)
    from_mat = json.loads(cli("elbow bird.mat --json").out)
    assert from_png["inertias"] == from_mat["inertias"]
    total_variance = bird.reshape(-1, 3).var(axis=0).sum()
    assert from_png["inertias"][0] == pytest.approx(total_variance, rel=0.01)
