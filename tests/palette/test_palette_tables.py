"""Palettes in CSV files, and the names of colours."""

import csv
import pickle

import pytest

import quantize

COLORS = ((0, 0, 0, 255), (255, 136, 7, 255))


def load_table(workdir, text):
    (workdir / "a.csv").write_text(text, "utf-8")
    return quantize.load_palette("a.csv")


@pytest.mark.parametrize(
    "text",
    [
        "310,Black,0,0,0,maker\n740,Orange,255,136,7,maker\n",
        "Code,Name,Red,Green,Blue\n310,Black,0,0,0\n740,Orange,255,136,7\n",
        "Code,Name,B,G,R,Stock\n310,Black,0,0,0,5\n740,Orange,7,136,255,6\n",
        "Code,Name,rgb_r,rgb_g,rgb_b,hex\n310,Black,0,0,0,0\n740,Orange,255,136,7,FF8807\n",
        "\ufeffThreads, 2027\n\nCode;Name;Hex\n310;Black;#000000\n;;\n740;Orange;#FF8807\n",
        "310\tBlack\t000000\n740\tOrange\tff8807\n",
        '"310 Black","#000"\n"740 Orange","#ff8807"\n',
        "Hex,Code,Name,Stock\n#000000,310,Black,5\n#ff8807,740,Orange,6\n",
        "sep=;\n310;Black;0,00;0,00;0,00\n740;Orange;255,00;136,00;7,00\n",
        "| No | Name | Hex |\n|-|-|-|\n| 310 | Black | #000000 |\n| 740 | Orange | #ff8807 |\n",
    ],
)
def test_table_gives_colors_and_names(workdir, text):
    palette = load_table(workdir, text)
    assert palette == COLORS
    assert palette.names == ("310 Black", "740 Orange")


@pytest.mark.parametrize("text", ["0,0,0\n255,136,7\n", "000,ff8807\n", "hex\n000000\nff8807\n"])
def test_table_without_names_gives_none(workdir, text):
    palette = load_table(workdir, text)
    assert palette == COLORS
    assert palette.names == (None, None)


def test_article_numbers_are_not_hex_codes(workdir):
    palette = load_table(workdir, "151790,#000000\n151810,#ff8807\n")
    assert palette == COLORS
    assert palette.names == ("151790", "151810")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,0,0,0\n2,255,136,7\n", "several of its columns"),
        ("a,0,0,300\nb,1,2,3\nc,1,2,3\n", "line 1: '300' is not a whole number"),
        ("a,#00000g\nb,#ff8807\nc,#ff8808\n", "line 1: '#00000g' is not a colour"),
        ("r,g,b\n1,2,3\n4,5\n", "line 3: '' is not"),
        ("r,g,b\n0.5,0.25,1\n", "line 2: '0.5' is not"),
        ("name,hex\n", "neither a column"),
        ("", "neither a column"),
    ],
)
def test_invalid_table_is_rejected_with_its_cause(workdir, text, message):
    with pytest.raises(quantize.QuantizeError, match=message):
        load_table(workdir, text)


@pytest.mark.parametrize("suffix", ["csv", "gpl"])
@pytest.mark.parametrize(
    "names", [("=1+1", 'Rosé, "pale"; 赤'), (None, "12"), ("abcdef", "Facade"), (None, None)]
)
def test_names_survive_saving(workdir, suffix, names):
    quantize.save_palette(COLORS, f"a.{suffix}", names=names, counts=[3, 100_000])
    loaded = quantize.load_palette(f"a.{suffix}")
    assert loaded == COLORS
    assert loaded.names == pickle.loads(pickle.dumps(loaded)).names == names


def test_saved_names_cannot_run_as_formulas_or_add_colors(workdir):
    names = ["=1+1", "two\n1 2 3 lines"]
    for suffix in ("csv", "gpl"):
        quantize.save_palette(COLORS, f"a.{suffix}", names=names)
        assert quantize.load_palette(f"a.{suffix}") == COLORS
    assert list(csv.reader((workdir / "a.csv").read_text().splitlines()))[1][0] == "'=1+1"
