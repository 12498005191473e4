"""The chart to stitch or bead from."""

import re

import numpy as np
import pytest
from matplotlib import font_manager
from PIL import Image
from support import make_catalog, make_cutout

import quantize
from quantize.figures import patterns


def test_symbols_are_distinct_and_in_the_font():
    font = font_manager.get_font(font_manager.findfont(patterns.SYMBOL_FONT))
    assert len(set(patterns.SYMBOLS)) == len(patterns.SYMBOLS)
    assert all(font.get_char_index(ord(symbol)) for symbol in patterns.SYMBOLS)


def test_each_visible_cell_has_the_symbol_of_its_color(bird):
    result = quantize.quantize(make_cutout(bird)[::4, ::4], 5, palette=make_catalog())
    (canvas,) = quantize.figures.chart(result).axes
    grid_lines, legend_lines = canvas.lines[:5], canvas.lines[5:]
    cells = np.full(result.indices.shape, 5)
    for index, (line, key) in enumerate(zip(grid_lines, legend_lines, strict=True)):
        x, y = ((line.get_xydata() - patterns.MARGIN) // patterns.CELL_SIDE).astype(int).T
        cells[y, x] = index
        np.testing.assert_array_equal(line.get_marker().vertices, key.get_marker().vertices)
    np.testing.assert_array_equal(cells, result.indices)
    texts = {text.get_text() for text in canvas.texts}
    assert {*map(str, result.pixel_counts[:5]), "1", "10", "30"} <= texts


@pytest.mark.parametrize(("shape", "page_count"), [((1, 1), 2), ((2, 101), 6), ((71, 1), 3)])
def test_pdf_has_a_page_for_each_part_and_for_the_legend(tmp_path, shape, page_count):
    pixels = make_catalog(np.prod(shape)).reshape(*shape, 3)
    k = 256 if shape[1] > 100 else 2
    quantize.figures.save_figure(
        quantize.figures.chart(quantize.quantize(pixels, k)), tmp_path / "a.pdf"
    )
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "a.pdf").read_bytes())) == page_count


def test_command_draws_names_literally(cli, workdir, bird):
    Image.fromarray(bird[::8, ::8]).save("a.png")
    quantize.save_palette("000,fff", "a.csv", names=["$\\bad{$ <script>", "White --> x"])
    cli("a.png -o b.png --palette a.csv --chart a.svg")
    svg = (workdir / "a.svg").read_text()
    assert "White" in svg
    assert "<script>" not in svg


def test_chart_of_large_image_or_animation_is_rejected(bird):
    with pytest.raises(quantize.QuantizeError, match="--fit"):
        quantize.figures.chart(quantize.quantize(np.zeros((2, 501), np.uint8)))
    with pytest.raises(quantize.QuantizeError, match="animation"):
        quantize.figures.chart(quantize.quantize([bird, bird[::-1]], 2))
