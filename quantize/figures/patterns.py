"""A chart to stitch or bead from: a numbered grid with a symbol for each colour, and a legend.

Symbols are black on pale cells, so a chart is as readable when it is printed in black and white.
Lengths are in inches, from the top left corner of a page.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from ..errors import BadValueError
from ..formats.read import ImageLike
from ..image.palette import Palette
from ..image.source import composite_over
from ..jit.signature import Array
from ..result import Result
from ..utils.threads import split_range
from .canvas import DPI, GREY, NEAR_BLACK, PagedFigure, attach_to_pyplot, escape_label
from .fonts import find_font_families
from .inputs import to_result

MAX_SIDE_CELLS = 500
# Glyphs of matplotlib's own font, the most distinct first. Further colours get pairs of letters.
SYMBOLS = "•×○■/▲+◇●=☆♥□Z▽\\◆S#★T♣∩E◐?4H∞%K♠N7→Y@A↑&3LΩ$R☾W≈M9F◢Pπ5U√G¶Jλ2B♪Q§D"
PAIR_LETTERS = "abdefghkmnprstuy"
SYMBOL_FONT = FontProperties(family="DejaVu Sans")
# The side of a cell, and the maximum side of a symbol as a fraction of that.
CELL_SIDE = 0.135
SYMBOL_FRACTION = 0.68
# Every MAJOR_CELLS cells, a grid line is bold and numbered.
MAJOR_CELLS = 10
# A cell shows its colour at this opacity, over white.
TINT_OPACITY = 0.4
# The page is A4, and its content also fits on US Letter.
PAGE_SIZE = 8.27, 11.69
PAGE_COLUMNS, PAGE_ROWS = 50, 70
MARGIN = 0.75
HEADING_BASELINE = 0.45
PREVIEW_HEIGHT = 3.6
LEGEND_ROW_HEIGHT = 0.2
LEGEND_WIDTH = 3.45
# A longer name is set in a smaller font, and one of twice this length is cut.
MAX_NAME_LENGTH = 28
FONT_SIZE = 8


class _LegendEntry(NamedTuple):
    """One colour of the pattern."""

    symbol: str
    code: str  # as "#rrggbb"
    name: str
    cell_count: int


class _Pattern(NamedTuple):
    """The cells and the colours of a chart."""

    cells: Array  # (H, W) indices into `legend`, or -1 where a cell is empty
    pixels: Array  # (H, W, 3) uint8, over white
    legend: list[_LegendEntry]


def chart(result: Result | ImageLike) -> Figure:
    """Return a pattern with a cell for each pixel. `save_figure` splits it over pages in a PDF."""
    pattern = _build_pattern(to_result(result))
    row_count, column_count = pattern.cells.shape
    grid_width = max(column_count * CELL_SIDE, 2 * LEGEND_WIDTH)
    legend_columns = int(grid_width // LEGEND_WIDTH)
    legend_top = 2 * MARGIN + row_count * CELL_SIDE
    legend_height = math.ceil(len(pattern.legend) / legend_columns) * LEGEND_ROW_HEIGHT
    size = grid_width + 2 * MARGIN, legend_top + legend_height + MARGIN
    figure = attach_to_pyplot(PagedFigure(size, DPI, facecolor="white"))
    figure.iter_pages = lambda: _iter_pages(pattern)
    canvas = _add_canvas(figure, _describe_pattern(pattern))
    _draw_grid(canvas, pattern, range(row_count), range(column_count))
    _draw_legend(canvas, pattern.legend, legend_top, legend_columns)
    return figure


def _build_pattern(result: Result) -> _Pattern:
    """Return the pattern of a still result, with the simplest symbols for the commonest colours."""
    if result.durations is not None:
        raise BadValueError("a chart needs a still image, not an animation; pass one frame")
    height, width = result.indices.shape
    if max(height, width) > MAX_SIDE_CELLS:
        raise BadValueError(
            f"a chart has a cell for each pixel, and at most {MAX_SIDE_CELLS} on a side, but the "
            f"image is {width:,} x {height:,}; scale it down, such as with --fit 100x100"
        )
    palette = Palette.from_colors(result.palette)
    # Tile palettes repeat colours, which share the symbol of the first.
    first_indices = np.array([palette.index(color) for color in palette])
    counts = np.bincount(first_indices, result.pixel_counts, len(palette)).astype(int)
    used = np.flatnonzero((counts > 0) & (palette.colors[:, 3] > 0))
    pairs = map("".join, itertools.product(PAIR_LETTERS, repeat=2))
    symbols = dict(
        zip(
            used[np.argsort(-counts[used], kind="stable")],
            itertools.chain(SYMBOLS, pairs),
            strict=False,
        )
    )
    codes, names = palette.hex, result.color_names
    legend = [_LegendEntry(symbols[i], codes[i], names[i] or "", counts[i]) for i in used]
    legend_indices = np.full(len(palette), -1)
    legend_indices[used] = np.arange(len(used))
    cells = legend_indices[first_indices][result.indices]
    return _Pattern(cells, composite_over(result.to_array(), 255), legend)


def _describe_pattern(pattern: _Pattern) -> str:
    row_count, column_count = pattern.cells.shape
    filled_count = np.count_nonzero(pattern.cells >= 0)
    noun = "colour" if len(pattern.legend) == 1 else "colours"
    return (
        f"{column_count} × {row_count} cells, {filled_count:,} filled, {len(pattern.legend)} {noun}"
    )


def _iter_pages(pattern: _Pattern) -> Iterator[Figure]:
    """Yield a page with a preview and the legend, any more of the legend, and then the grid."""
    row_count, column_count = pattern.cells.shape
    sections = list(
        itertools.product(
            _split_cells(row_count, PAGE_ROWS), _split_cells(column_count, PAGE_COLUMNS)
        )
    )
    page, canvas = _create_page(_describe_pattern(pattern))
    _draw_preview(canvas, pattern, sections)
    remaining = pattern.legend
    top = MARGIN + PREVIEW_HEIGHT + 2 * LEGEND_ROW_HEIGHT
    while True:
        capacity = 2 * int((MARGIN + PAGE_ROWS * CELL_SIDE - top) // LEGEND_ROW_HEIGHT)
        _draw_legend(canvas, remaining[:capacity], top, column_count=2)
        yield page
        remaining = remaining[capacity:]
        if not remaining:
            break
        page, canvas = _create_page("Legend, continued")
        top = MARGIN
    for number, (rows, columns) in enumerate(sections, 1):
        page, canvas = _create_page(
            f"Part {number} of {len(sections)}: columns {columns.start + 1} to {columns.stop}, "
            f"rows {rows.start + 1} to {rows.stop}"
        )
        _draw_grid(canvas, pattern, rows, columns)
        yield page


def _split_cells(count: int, size: int) -> list[range]:
    return [range(start, stop) for start, stop in split_range(count, size)]


def _create_page(heading: str) -> tuple[Figure, Any]:
    page = Figure(PAGE_SIZE, DPI, facecolor="white")
    return page, _add_canvas(page, heading)


def _add_canvas(figure: Figure, heading: str) -> Any:
    """Return axes that cover `figure` in inches, with `heading` at their top."""
    width, height = figure.get_size_inches()
    canvas = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0), autoscale_on=False)
    canvas.set_axis_off()
    canvas.text(MARGIN, HEADING_BASELINE, heading, fontsize=10, color=NEAR_BLACK)
    return canvas


def _draw_pixels(canvas: Any, pixels: Array, cell_side: float) -> None:
    """Draw an image at the top left of the page's content."""
    bottom, right = MARGIN + np.array(pixels.shape[:2]) * cell_side
    extent = MARGIN, right, bottom, MARGIN
    canvas.imshow(pixels, extent=extent, interpolation="none", aspect="auto")


def _draw_preview(canvas: Any, pattern: _Pattern, sections: list[tuple[range, range]]) -> None:
    """Draw the finished image, with the outline and the number of each part of the grid."""
    row_count, column_count = pattern.cells.shape
    side = min(PREVIEW_HEIGHT / row_count, PAGE_COLUMNS * CELL_SIDE / column_count)
    _draw_pixels(canvas, pattern.pixels, side)
    box = {"facecolor": "white", "linewidth": 0, "pad": 1}
    for number, (rows, columns) in enumerate(sections, 1):
        corner = MARGIN + columns.start * side, MARGIN + rows.start * side
        size = len(columns) * side, len(rows) * side
        canvas.add_patch(Rectangle(corner, *size, fill=False, linewidth=0.6))
        if len(sections) > 1:
            x, y = np.add(corner, 0.03)
            canvas.text(x, y, str(number), va="top", fontsize=FONT_SIZE, bbox=box)


def _draw_grid(canvas: Any, pattern: _Pattern, rows: range, columns: range) -> None:
    """Draw a rectangle of the cells, with their symbols, the grid lines and their numbers."""
    section = np.s_[rows.start : rows.stop, columns.start : columns.stop]
    tints = 255 - TINT_OPACITY * (255 - pattern.pixels[section])
    _draw_pixels(canvas, tints.astype(np.uint8), CELL_SIDE)
    cells = pattern.cells[section]
    for index in np.unique(cells[cells >= 0]):
        y, x = MARGIN + (np.array(np.nonzero(cells == index)) + 0.5) * CELL_SIDE
        _draw_symbols(canvas, pattern.legend[index].symbol, x, y)

    right, bottom = MARGIN + np.array([len(columns), len(rows)]) * CELL_SIDE
    for numbers, draw_lines, end in (
        (columns, canvas.vlines, bottom),
        (rows, canvas.hlines, right),
    ):
        lines = np.arange(numbers.start, numbers.stop + 1)
        is_major = (lines % MAJOR_CELLS == 0) | (lines == numbers.stop)
        positions = MARGIN + (lines - numbers.start) * CELL_SIDE
        draw_lines(positions, MARGIN, end, color=GREY, linewidth=0.3)
        draw_lines(positions[is_major], MARGIN, end, color="black", linewidth=1)
    style = {"fontsize": FONT_SIZE - 1, "ha": "center", "va": "center"}
    for number, x in _list_numbered_cells(columns):
        for y in (MARGIN - 0.09, bottom + 0.11):
            canvas.text(x, y, number, **style)
    for number, y in _list_numbered_cells(rows):
        for x in (MARGIN - 0.14, right + 0.14):
            canvas.text(x, y, number, **style)


def _list_numbered_cells(cells: range) -> list[tuple[str, float]]:
    """Return the number, from 1, and the centre of the first cell and of every tenth."""
    return [
        (str(cell + 1), MARGIN + (offset + 0.5) * CELL_SIDE)
        for offset, cell in enumerate(cells)
        if offset == 0 or (cell + 1) % MAJOR_CELLS == 0
    ]


def _draw_symbols(canvas: Any, symbol: str, x: Any, y: Any) -> None:
    """Draw `symbol` centred on each point, as a marker, which a PDF or an SVG stores only once."""
    glyph = TextPath((0, 0), escape_label(symbol), size=1, prop=SYMBOL_FONT)
    box = glyph.get_extents()
    marker = glyph.transformed(Affine2D().translate(*-box.get_points().mean(axis=0)))
    # matplotlib scales every marker to its size, but a dot must stay smaller than a disc.
    points = 72 * CELL_SIDE * min(1.25 * max(box.size), SYMBOL_FRACTION)
    style = {"color": "black", "linestyle": "none", "markeredgewidth": 0}
    canvas.plot(x, y, marker=marker, markersize=points, **style)


def _draw_legend(canvas: Any, entries: list[_LegendEntry], top: float, column_count: int) -> None:
    """Draw a row for each entry: its symbol, a swatch, its name, its code and its cell count."""
    row_count = math.ceil(len(entries) / column_count)
    for index, entry in enumerate(entries):
        column, row = divmod(index, row_count)
        left = MARGIN + column * LEGEND_WIDTH
        middle = top + (row + 0.5) * LEGEND_ROW_HEIGHT
        for offset, color in enumerate(["white", entry.code]):
            corner = left + offset * CELL_SIDE, middle - CELL_SIDE / 2
            square = Rectangle(
                corner, CELL_SIDE, CELL_SIDE, facecolor=color, edgecolor="black", linewidth=0.4
            )
            canvas.add_patch(square)
        _draw_symbols(canvas, entry.symbol, [left + CELL_SIDE / 2], [middle])
        name = entry.name
        if len(name) > 2 * MAX_NAME_LENGTH:
            name = name[: 2 * MAX_NAME_LENGTH - 1] + "…"
        name_size = FONT_SIZE * min(MAX_NAME_LENGTH / max(len(name), 1), 1)
        label = escape_label(name)
        families = find_font_families(label)
        canvas.text(left + 0.36, middle, label, va="center", fontsize=name_size, family=families)
        canvas.text(left + 2.2, middle, entry.code, va="center", fontsize=FONT_SIZE, color=GREY)
        count = f"{entry.cell_count:,}"
        canvas.text(left + 3.2, middle, count, va="center", ha="right", fontsize=FONT_SIZE)
