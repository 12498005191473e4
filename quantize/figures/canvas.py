"""Shared figure code: create and save a figure, and draw images and palettes on it."""

import io
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..formats.catalog import get_suffix
from ..image.palette import Palette
from ..image.source import composite_over, to_rgba
from ..jit.signature import Array
from ..utils.files import save_file
from .fonts import find_font_families

DPI = 150
# The colours of text and lines.
NEAR_BLACK = "#1a1a1a"
GREY = "#666666"
# The maximum side of a drawn image, in pixels. Larger images are subsampled.
MAX_DRAWN_SIDE = 1400
# The chequerboard behind transparency: the approximate number of squares along the longer side,
# and the difference between light and dark squares in 8-bit levels.
CHEQUERBOARD_SQUARES = 32
CHEQUERBOARD_CONTRAST = 40
# The options of `savefig` for each format. Without a date, a file is the same on every run.
SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}

# The maximum bar counts at which a palette chart still draws each detail.
MAX_BARS_WITH_CODES = 16
MAX_BARS_WITH_PERCENTAGES = 32
MAX_BARS_WITH_OUTLINES = 64
# Each bar extends below zero by this fraction of the tallest bar, so that rare colours show.
BAR_BASE_FRACTION = 0.3


class NotebookFigure(Figure):
    """A figure that renders as a PNG in a notebook."""

    def _repr_png_(self) -> bytes:
        return _render_figure(self, "png")

    def _ipython_display_(self) -> None:
        bundle = {"image/png": self._repr_png_(), "text/plain": repr(self)}
        import_module("IPython.display").display(bundle, raw=True)
        close_inline_figure(self)


class PagedFigure(NotebookFigure):
    """A figure that is saved to PDF as the pages of `iter_pages`, in place of itself."""

    iter_pages: Callable[[], Iterator[Figure]]


class Panel(NamedTuple):
    """An image to be drawn in a figure."""

    pixels: Array  # (H, W, 1, 3 or 4) uint8, in sRGB
    title: str  # may be empty


def create_figure(width: float, height: float, layout: Any = "constrained") -> Figure:
    """Return a white figure of `width` × `height` inches, with the `layout` engine."""
    return attach_to_pyplot(NotebookFigure((width, height), DPI, facecolor="white", layout=layout))


def attach_to_pyplot[F: Figure](figure: F) -> F:
    """Let `plt.show()` and notebooks show `figure`. Other programs load no display backend."""
    uses_pyplot = "matplotlib.pyplot" in sys.modules or "ipykernel" in sys.modules
    # A window can be created only on the main thread.
    if uses_pyplot and threading.current_thread() is threading.main_thread():
        from matplotlib import pyplot

        pyplot.figure(figure)
    return figure


def get_root_figure(axes: Any) -> Figure:
    """Return the figure that holds `axes`, even if they are in a subfigure."""
    figure: Figure = axes.get_figure(root=True)
    return figure


def close_inline_figure(figure: Figure) -> None:
    """Keep a notebook from showing `figure` a second time, at the end of the cell."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot and "inline" in pyplot.get_backend():
        pyplot.close(figure)


def save_figure(figure: Figure, path: str | os.PathLike[str], *, force: bool = False) -> None:
    """Write a figure atomically, in the format that the suffix of `path` names.

    An existing file with other content is replaced only if `force` is true.
    """
    path = os.fspath(path)
    save_file(path, _render_figure(figure, get_suffix(path)), force=force)


def _render_figure(figure: Figure, format_name: str) -> bytes:
    """Return the encoded figure. It is deterministic, so a rerun has nothing to overwrite."""
    import matplotlib

    file = io.BytesIO()
    # Without a fixed salt, the identifiers in an SVG are random.
    with matplotlib.rc_context({"svg.hashsalt": "quantize"}):
        if format_name == "pdf" and isinstance(figure, PagedFigure):
            from matplotlib.backends.backend_pdf import PdfPages

            with PdfPages(file, **SAVE_OPTIONS["pdf"]) as pages:
                for page in figure.iter_pages():
                    pages.savefig(page)
        else:
            figure.savefig(file, format=format_name, **SAVE_OPTIONS.get(format_name, {}))
    return file.getvalue()


def escape_label(text: str) -> str:
    """Return text that matplotlib will draw literally, with "?" for unprintable characters."""
    printable = "".join(char if char.isprintable() else "?" for char in text)
    return printable.replace("$", r"\$")  # A dollar sign would start a formula.


def subsample_image(pixels: Array, max_side: int = MAX_DRAWN_SIDE) -> Array:
    """Return a view of every nth row and column, such that no side exceeds `max_side` pixels.

    Averaging instead would show colours that the image does not have.
    """
    step = math.ceil(max(pixels.shape[:2]) / max_side)
    return pixels[::step, ::step]


def draw_panel(axes: Any, panel: Panel, font_size: float = 10, aspect: str = "equal") -> None:
    """Draw an image without interpolation, and its title in a font of `font_size` points.

    `aspect` is "equal" for square pixels, or "auto" to fill the axes.
    """
    axes.set_axis_off()
    pixels = _composite_chequerboard(subsample_image(panel.pixels))
    axes.imshow(pixels, interpolation="none", aspect=aspect)
    if panel.title:
        # Giving `y` skips matplotlib's automatic placement, which is slow.
        families = find_font_families(panel.title)
        axes.set_title(panel.title, fontsize=font_size, color=NEAR_BLACK, y=1, family=families)


def _composite_chequerboard(pixels: Array) -> Array:
    """Return (H, W, 3) pixels, in which a chequerboard shows through any transparency."""
    height, width = pixels.shape[:2]
    square_side = max(max(height, width) // CHEQUERBOARD_SQUARES, 1)
    rows, columns = np.ogrid[:height, :width]
    parity = (rows // square_side + columns // square_side) % 2
    return composite_over(pixels, 255 - CHEQUERBOARD_CONTRAST * parity[..., None])


def draw_palette(axes: Any, colors: Array, fractions: Array | None) -> None:
    """Draw a bar chart of a palette, with the most common colour first.

    Args:
        axes: The axes to draw in.
        colors: (n, 3 or 4) uint8.
        fractions: (n,) the fraction of the pixels that each colour has, or None if unknown.
    """
    has_fractions = fractions is not None
    if fractions is None:
        fractions = np.ones(len(colors))
    order = np.argsort(-fractions, kind="stable")
    colors = colors[order]
    fractions = fractions[order]
    base_height = BAR_BASE_FRACTION * fractions.max()
    axes.set_axis_off()
    _draw_bars(axes, colors, fractions, base_height)
    # The limits leave room for the hex codes below the bars, and for the percentages above.
    axes.set(xlim=(0, len(fractions)), ylim=(-base_height * 1.9, fractions.max() * 1.22))
    if len(fractions) <= MAX_BARS_WITH_CODES:
        _label_codes(axes, colors, top=-base_height * 1.2)
    if has_fractions and len(fractions) <= MAX_BARS_WITH_PERCENTAGES:
        _label_percentages(axes, fractions)
    elif has_fractions:
        _label_fraction_range(axes, fractions)


def _draw_bars(axes: Any, colors: Array, fractions: Array, base_height: float) -> None:
    """Draw a bar for each colour, one unit apart, from `base_height` below zero to its fraction."""
    from matplotlib.collections import PolyCollection

    has_outlines = len(fractions) <= MAX_BARS_WITH_OUTLINES
    inset = 0.08 if has_outlines else 0
    outline_width = 0.4 if has_outlines else 0
    rectangles = []
    for position, fraction in enumerate(fractions):
        left = position + inset
        right = position + 1 - inset
        bottom = -base_height
        rectangles.append([(left, bottom), (right, bottom), (right, fraction), (left, fraction)])
    bars = PolyCollection(
        rectangles, facecolors=to_rgba(colors) / 255, edgecolors=GREY, linewidths=outline_width
    )
    axes.add_collection(bars)


def _label_codes(axes: Any, colors: Array, top: float) -> None:
    """Write each colour's hex code below its bar."""
    for position, code in enumerate(Palette.from_colors(colors[:, :3]).hex):
        axes.text(position + 0.5, top, code, va="top", ha="center", fontsize=7, color=NEAR_BLACK)


def _label_percentages(axes: Any, fractions: Array) -> None:
    """Write each percentage above its bar."""
    font_size = 8 if len(fractions) <= MAX_BARS_WITH_CODES else 6
    label_gap = 0.03 * fractions.max()
    style = {"va": "bottom", "ha": "center", "fontsize": font_size, "color": NEAR_BLACK}
    for position, fraction in enumerate(fractions):
        axes.text(position + 0.5, fraction + label_gap, f"{fraction:.1%}", **style)


def _label_fraction_range(axes: Any, fractions: Array) -> None:
    """Write the largest and the smallest fraction in the top right corner."""
    largest = fractions.max()
    text = f"shares from {largest:.2%} down to {fractions.min():.2%}"
    axes.text(len(fractions), largest, text, va="top", ha="right", fontsize=8, color=NEAR_BLACK)
