"""Figures of palettes, and of many images at once."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..api import quantize
from ..errors import BadValueError
from ..formats.arrays import is_color_list
from ..formats.read import ImageLike, read_image
from ..image.source import to_rgba
from ..jit.signature import Array
from .canvas import (
    NEAR_BLACK,
    Panel,
    create_figure,
    draw_palette,
    draw_panel,
    escape_label,
    get_root_figure,
    subsample_image,
)
from .inputs import read_first_frame, to_image_like, to_weighted_colors

# The maximum pixel sample size for the RGB cube.
MAX_DRAWN_PIXELS = 6000
# The sampling stride, modulo the pixel count. A large prime visits no pixel twice.
SAMPLE_STRIDE = 2654435761
# The maximum palette size that is drawn with large markers in the RGB cube.
MAX_LARGE_MARKERS = 32
# The longest side of a thumbnail on a contact sheet, in pixels.
THUMBNAIL_SIDE = 320
# The limits of an image's height divided by its width, for the cells of a grid.
MIN_CELL_ASPECT = 0.3
MAX_CELL_ASPECT = 2
# The height of the title above each cell of a grid, in inches.
CELL_TITLE_HEIGHT = 0.45


def palette(colors: Any, image: ImageLike | None = None, *, ax: Any = None) -> Figure:
    """Return a bar chart of colours and their fractions, below `image` if it is given.

    `colors` is the result of `dominant_colors`, `quantize` or `kmeans`, or an array of colours.
    `ax` is the axes to draw on, without an image.
    """
    weighted = to_weighted_colors(colors)
    if image is None:
        ax = ax or create_figure(width=7.2, height=2).add_subplot()
    elif ax is None:
        figure = create_figure(width=7.2, height=6.2)
        image_axes, ax = figure.subplots(2, 1, height_ratios=(3, 1))
        draw_panel(image_axes, Panel(read_first_frame(image).pixels, title=""))
    else:
        raise BadValueError("ax has room only for the palette; omit image, and use imshow for it")
    draw_palette(ax, *weighted)
    return get_root_figure(ax)


def color_space(image: ImageLike, result: Any, *, ax: Any = None) -> Figure:
    """Return a 3-D plot of the RGB cube, with a sample of the image's pixels and the palette.

    `image` may have a row for each pixel. `result` is as for `palette`, and `ax` is a 3-D axes.
    """
    if ax is not None and ax.name != "3d":
        raise BadValueError(f'ax must have projection="3d", not {ax.name!r}')
    source = read_image(
        to_image_like(np.asarray(image)[None] if is_color_list(image) else image)
    ).first_frame
    sample_size = min(source.pixel_count, MAX_DRAWN_PIXELS)
    positions = np.arange(sample_size) * SAMPLE_STRIDE % source.pixel_count
    pixels = _select_visible_rgb(source.gather_colors(positions))
    colors = to_weighted_colors(result).colors
    entries = _select_visible_rgb(to_rgba(colors))

    axes: Any = ax or create_figure(width=6.4, height=6).add_subplot(projection="3d")
    axes.computed_zorder = False  # The order of the calls keeps the palette in front of the pixels.
    axes.scatter(*pixels.T, c=pixels / 255, s=3, linewidths=0, depthshade=False)
    area = 110 if len(entries) <= MAX_LARGE_MARKERS else 30
    axes.scatter(*entries.T, c=entries / 255, s=area, edgecolors=NEAR_BLACK, depthshade=False)
    axes.set(xlabel="red", ylabel="green", zlabel="blue")
    axes.set(xlim=(0, 255), ylim=(0, 255), zlim=(0, 255))
    axes.set_box_aspect(None, zoom=0.9)
    axes.set_title(f"Pixels in RGB space, and the {len(colors)} palette colours")
    return get_root_figure(axes)


def series(image: ImageLike, ks: Iterable[int] = (2, 4, 8, 16, 32), **options: Any) -> Figure:
    """Return a grid of the original image and its result for each number of colours in `ks`.

    Each result is titled with its size in bits and its PSNR. `options` are passed to `quantize`.
    """
    source = read_first_frame(image)
    original_bits = source.pixel_count * source.color_bits
    panels = [Panel(source.pixels, f"Original\n{original_bits:,} bits")]
    for k in ks:
        result = quantize(source.pixels, k, **options)
        indexed = result._pipeline_result.solution.indexed
        title = f"k = {k}\n{result.bits.compressed:,} bits"
        if result.psnr:
            title += f", {result.psnr:.1f} dB"
        pixels = indexed.first_frame.palette.table[subsample_image(result.indices)]
        panels.append(Panel(pixels, title))
    return _draw_grid(panels, max_columns=3, cell_width=3, font_size=10)


def contact_sheet(pairs: Iterable[tuple[ImageLike, ImageLike, str, str]]) -> Figure:
    """Return a grid of thumbnails, with three pairs of images in each row.

    Each item of `pairs` is (image before, image after, title before, title after).
    """
    panels = []
    for before, after, title_before, title_after in pairs:
        panels.append(_make_thumbnail(before, title_before))
        panels.append(_make_thumbnail(after, title_after))
    return _draw_grid(panels, max_columns=6, cell_width=2.1, font_size=8)


def _select_visible_rgb(colors: Array) -> Array:
    """Return the red, green and blue of those (n, 4) colours that are not transparent."""
    return np.asarray(colors[colors[:, 3] > 0, :3])


def _make_thumbnail(image: ImageLike, title: str) -> Panel:
    """Return a small copy of an image, with a title that is drawn literally, line by line."""
    # A view would keep the whole image in memory.
    pixels = subsample_image(read_first_frame(image).pixels, THUMBNAIL_SIDE).copy()
    lines = [escape_label(line) for line in title.split("\n")]
    return Panel(pixels, "\n".join(lines))


def _draw_grid(
    panels: Sequence[Panel], max_columns: int, cell_width: float, font_size: float
) -> Figure:
    """Return a figure with the panels in rows, in cells that have the median shape of the images.

    `cell_width` is in inches, and `font_size` is in points. Without panels, the figure is blank.
    """
    column_count = max(min(max_columns, len(panels)), 1)
    row_count = max(math.ceil(len(panels) / column_count), 1)
    aspects = [panel.pixels.shape[0] / panel.pixels.shape[1] for panel in panels]
    median_aspect = np.median(aspects) if aspects else 1
    cell_aspect = float(np.clip(median_aspect, MIN_CELL_ASPECT, MAX_CELL_ASPECT))
    cell_height = cell_width * cell_aspect + CELL_TITLE_HEIGHT
    figure = create_figure(column_count * cell_width, row_count * cell_height)
    for position, panel in enumerate(panels, 1):
        draw_panel(figure.add_subplot(row_count, column_count, position), panel, font_size)
    return figure
