"""Numbers with a currency, a percent sign or a unit, and the headers that resemble them."""

import json

import pytest

from quantize.tables.read import TableReadOptions, read_table


def read_csv_text(workdir, text, **options):
    """Write `text` to a.csv in the working directory, and read it as a table."""
    (workdir / "a.csv").write_bytes(text.encode())
    return read_table("a.csv", TableReadOptions(**options))


def test_first_row_with_units_is_read_as_point(cli, data_directory):
    table = read_table("first-row.csv")
    assert table.columns == ["height", "weight"]
    assert table.points.tolist() == [[180, 80], [170, 65], [160, 50], [190, 95]]
    assert "the column 'height' in cm" in cli("cluster first-row.csv -k 2").err


def test_currency_and_percentage_columns_are_clustered(cli, data_directory):
    report = json.loads(cli("cluster money.csv -k 2 --json").out)
    assert sorted(report["centroids"]) == [[1255.25, 13], [9475.5, 40]]
    assert report["labels"] in ([0, 0, 1, 1], [1, 1, 0, 0])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("$1,200.50|-$3|$-4|+$5", [1200.5, -3, -4, 5]),
        ("($1,200.50)|$(3.00)| $ 4.00 | $ -   ", [-1200.5, -3, 4, 0]),
        ("(1,200.50)|3|(4)", [-1200.5, 3, -4]),
        ("1.200,50 €|−3\xa0€|(4,5 €)|7 EUR", [1200.5, -3, -4.5, 7]),
        ("CHF 1’200.50|CHF -3", [1200.5, -3]),
        ("R$ 1.200,50|R$ 3", [1200.5, 3]),
        ("₹1,20,000.50|₹300", [120000.5, 300]),
        ("1 200,50 zł|3 zł", [1200.5, 3]),
        ("12.5%|-3 %|(4%)|(5)%", [12.5, -3, -4, -5]),
        ("%12,5|%3", [12.5, 3]),
        ("21.5°C|-3 °C|4℃", [21.5, -3, 4]),
        ("80kg|65 KG|7", [80, 65, 7]),
        ("1 year|3 years", [1, 3]),
        ("50 km/h|1.5e2 km/h", [50, 150]),
        ("70 m²|85 m2", [70, 85]),
        ("$1.5M|$20M", [1.5, 20]),
        ("1 kg|2 kg|3 kg|4 kg", [1, 2, 3, 4]),
    ],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_amounts_are_parsed_with_any_separator(workdir, cells, values, separator):
    quote = '"' if separator == "," else ""
    rows = [f"a{separator}{quote}{cell}{quote}{separator}7\n" for cell in cells.split("|")]
    table = read_csv_text(workdir, f"name{separator}v{separator}w\n" + "".join(rows))
    assert table.columns == ["v", "w"]
    assert table.points[:, 0].tolist() == values


@pytest.mark.parametrize(
    ("text", "columns", "points"),
    [
        ("x,y\n$1,2\n$3,4\n", ["x", "y"], [[1, 2], [3, 4]]),
        ("x,y\n$1,2%\n$3,4%\n", ["x", "y"], [[1, 2], [3, 4]]),
        ("A;1,5 kg;2,5 m\nB;3,5 kg;4,5 m\n", ["x2", "x3"], [[1.5, 2.5], [3.5, 4.5]]),
        ("height\n180 cm\n170 cm\n", ["height"], [[180], [170]]),
        ("price\n$1,200.50\n$1,300.00\n", ["price"], [[1200.5], [1300]]),
        ("Survey\nx,y\n5 kg,NA\n3,4\n", ["x", "y"], [[3, 4]]),
    ],
)
def test_layout_is_detected_in_tables_of_amounts(workdir, text, columns, points):
    table = read_csv_text(workdir, text, drop_missing=True)
    assert table.columns == columns
    assert table.points.tolist() == points


@pytest.mark.parametrize(
    ("header_text", "columns"),
    [
        ("name,100m,jump", ["100m", "jump"]),
        ("name,400 nm,410 nm", ["400 nm", "410 nm"]),
        ("Spectra\nname,400 nm,410 nm", ["400 nm", "410 nm"]),
        ("Dose,5 mg,daily\nname,width,depth", ["width", "depth"]),
        ("name,u,v\n,$000,(000)", ["u", "v"]),
        ("name,u,v\n,1000 t,USD", ["u", "v"]),
        ("name,u,v\n(1),(2),(3)", ["u", "v"]),
        ("group,sales,sales\nname,2019 total,2020 total", ["2019 total", "2020 total"]),
    ],
)
def test_header_rows_that_resemble_amounts_are_not_points(workdir, header_text, columns):
    table = read_csv_text(workdir, f"{header_text}\na,11,7\nb,12,5\n")
    assert table.columns == columns
    assert table.points.tolist() == [[11, 7], [12, 5]]


@pytest.mark.parametrize("cells", ["1A|2B|3K", "3G|4G|5G", "1st|2nd|3rd", "9 am|1 pm", "CAD1|CAD7"])
def test_labels_that_start_or_end_with_digits_are_text(workdir, cells):
    rows = [f"{cell},7\n" for cell in cells.split("|")]
    assert read_csv_text(workdir, "label,v\n" + "".join(rows)).columns == ["v"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v,w\n5 kg,1\n6 kg,1\n300 g,1\n", "line 4, column 'v': '300 g' and '5 kg' on line 2"),
        ("v,w\n$5,1\n\n€6,1\n", "line 4, column 'v': '€6' and '$5' on line 2 differ in unit"),
        ("v,w\n5 mW,1\n6 MW,1\n", "differ in unit"),
        ("v,w\n12%,1\n0.14,1\n", "line 3, column 'v': '0.14' and '12%' on line 2"),
        ("v,w\n900,1\n5k,1\n", "line 3, column 'v': '5k' and '900' on line 2"),
        ("v,w\n$900,1\n$1.2M,1\n", "differ in unit"),
        ("v\n5 kg\n300 g\n", "line 3, column 'v'"),
        ("v,w\n(1995),1\n(2001),1\n", "line 2, column 'v': '(1995)' may be negative"),
        ("v,w\n$5,1\n-$-6,1\n$7,1\n", "line 3, column 'v'"),
        ('v,w\n"$1,200",1\n"$1,300",1\n', "--decimal"),
        ("v\tw\n1.200 €\t1\n1.300 €\t1\n", "--decimal"),
        ("1,5%\n2,7%\n", "--decimal"),
        ("A,180 cm,80 kg\nB,170,65\nC,160,50\n", "line 1 may be a header"),
        ("n,v,w\nA,180 cm,heavy\nB,170,65\nC,160,50\n", "line 2, column 'w': 'heavy'"),
        ("n,v,w\nA,~180,80 kilos\nB,170,65\nC,160,50\n", "line 2 may be a header"),
        ("n,v,w\nA,#DIV/0!,<5\nB,170,65\nC,160,50\n", "line 2 may be a header"),
    ],
)
def test_ambiguous_amounts_are_rejected(cli, workdir, text, message):
    (workdir / "a.csv").write_bytes(text.encode())
    assert message in cli("cluster a.csv -k 1", 1).err


def test_unit_change_in_later_block_is_rejected(cli, workdir):
    (workdir / "a.csv").write_text("v,w\n" + "5 kg,1\n" * 9000 + "5 lb,1\n")
    assert "line 9002, column 'v'" in cli("cluster a.csv -k 1", 1).err


def test_header_option_resolves_first_row_of_amounts(workdir):
    text = "A,180 cm,80 kg\nB,170,65\n"
    assert read_csv_text(workdir, text, header=False).points.tolist() == [[180, 80], [170, 65]]
    assert read_csv_text(workdir, text, header=True).points.tolist() == [[170, 65]]


def test_amounts_round_trip_with_original_text(cli, workdir):
    (workdir / "a.csv").write_text("u,v,w\n-$5,-3%,-2 kg\n$6,4%,1 kg\n")
    cli("cluster a.csv -k 1 -o b.csv")
    assert (workdir / "b.csv").read_text().splitlines()[1] == "-$5,-3%,'-2 kg,0"
    assert read_table("b.csv").points.tolist() == [[-5, -3, -2, 0], [6, 4, 1, 0]]


def test_trailing_minus_negates_only_decimal_numbers(cli, workdir):
    table = read_csv_text(workdir, "u;v\n2.300,25-;1,5-\n4,00;2,5-\n")
    assert table.points.tolist() == [[-2300.25, -1.5], [4, -2.5]]
    (workdir / "a.csv").write_text("grade,v\n1,5\n2-,7\n3,4\n")
    assert "line 3, column 'grade'" in cli("cluster a.csv -k 1", 1).err


def test_units_row_accepts_dash_placeholders(workdir):
    table = read_csv_text(workdir, "name,day,u,v\n-,-,-,kg\na,Mon,11,7\nb,Tue,12,5\n")
    assert table.columns == ["u", "v"]
    assert table.points.tolist() == [[11, 7], [12, 5]]


def test_units_row_is_detected_below_header_with_amount(workdir):
    table = read_csv_text(workdir, "name,100m,jump\n,s,m\na,11,7\nb,12,5\n")
    assert table.header_rows == [["name", "100m", "jump"], ["", "s", "m"]]
    assert table.points.tolist() == [[11, 7], [12, 5]]


def test_text_only_body_below_header_with_amount_is_rejected(cli, workdir):
    (workdir / "a.csv").write_text("name,100m\nAl,fast\n")
    assert "no numbers" in cli("cluster a.csv -k 1 --header", 1).err
