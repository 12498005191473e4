"""Font fallback for characters that matplotlib's default font lacks."""

import warnings

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

import quantize
from quantize import figures
from quantize.jit import notices

POINTS = [(0, 0), (1, 1), (9, 9)]


def draw_labeled_figure(label):
    return figures.clusters(POINTS, quantize.kmeans(POINTS, 2), [label, "y"])


def test_font_missing_from_matplotlib_cache_is_used(tmp_path, monkeypatch):
    rare_character = "\U0003134a"
    builder = FontBuilder(1000)
    names = [".notdef", "rare"]
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap({ord(rare_character): "rare"})
    builder.setupGlyf({name: TTGlyphPen(None).glyph() for name in names})
    builder.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "A Rare Sans SC", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    path = str(tmp_path / "rare.ttf")
    builder.save(path)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [path])
    monkeypatch.setattr(font_manager.fontManager, "ttflist", [*font_manager.fontManager.ttflist])
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph|no installed font")
        figure = draw_labeled_figure(rare_character)
        figures.save_figure(figure, tmp_path / "a.png")
    assert figure.axes[0].xaxis.label.get_fontfamily()[-1] == "A Rare Sans SC"


def test_missing_glyph_warns_once(monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)  # It finds none.
    bundled = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    monkeypatch.setattr(notices, "listeners", [])
    with pytest.warns(RuntimeWarning, match="no installed font has 龘") as caught:
        draw_labeled_figure("龘")
    assert len(caught) == 1
