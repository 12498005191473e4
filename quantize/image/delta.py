"""Find the changed region of a frame, and composite full frames from delta frames."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..jit.signature import Array
from ..kernels.formats.lzw import KEEP, MAX_CODES, expand_codes
from .indexed import DeltaFrame, IndexedImage, Region
from .palette import TRANSPARENT_COLOR, Palette


def compute_bounding_box(mask: Array, align: int = 1) -> Region:
    """Return the smallest region that covers the true pixels of an (H, W) mask.

    Top and left are rounded down to multiples of `align`. An all-false mask gives pixel (0, 0).
    """
    rows = np.flatnonzero(mask.any(axis=1))
    columns = np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return np.s_[0:1, 0:1]
    top = int(rows[0]) // align * align
    left = int(columns[0]) // align * align
    bottom = int(rows[-1]) + 1
    right = int(columns[-1]) + 1
    return np.s_[top:bottom, left:right]


def composite_frames(
    deltas: Sequence[DeltaFrame], shape: tuple[int, int], has_transparency: bool
) -> Iterator[tuple[IndexedImage, float]]:
    """Yield each full frame as a viewer displays it, with its duration in milliseconds.

    All frames share the union of the delta palettes. Above 256 colours, indices are wider than
    uint8. `shape` is the canvas's (height, width). With `has_transparency`, entry 0, which a
    cleared canvas shows, is the transparent colour.
    """
    palette = _merge_palettes(deltas, has_transparency)
    index_by_color = {color: index for index, color in enumerate(palette)}
    canvas = np.zeros(shape, np.min_scalar_type(len(palette) - 1))
    for delta in deltas:
        # Each frame gets a new array, because the caller may still hold the previous one.
        canvas = np.zeros_like(canvas) if delta.should_clear_canvas else canvas.copy()
        if len(delta.codes):
            _draw_delta(delta, canvas, index_by_color)
        yield IndexedImage(palette, canvas), delta.duration


def _merge_palettes(deltas: Sequence[DeltaFrame], has_transparency: bool) -> Palette:
    """Return the distinct colours of `deltas`, after the transparent colour if requested."""
    palettes = dict.fromkeys(delta.palette for delta in deltas if len(delta.codes))
    first_entries = Palette([TRANSPARENT_COLOR] if has_transparency else [])
    return first_entries.merge_colors(color for palette in palettes for color in palette)


def _draw_delta(delta: DeltaFrame, canvas: Array, index_by_color: dict[int, int]) -> None:
    """Decode `delta` onto `canvas`, in place."""
    region = canvas[delta.region]
    symbols = np.empty(region.shape, np.uint8)
    string_table = np.empty((MAX_CODES, 2), np.int32)
    # The kernel requires codes that cover the region exactly, which the encoder guarantees.
    expand_codes(delta.codes.astype(np.int32), string_table, symbols.ravel())
    # Symbol 0 is KEEP, so its placeholder index is never drawn.
    indices = [0, *(index_by_color[color] for color in delta.palette)]
    index_by_symbol = np.array(indices, canvas.dtype)
    np.copyto(region, index_by_symbol.take(symbols), where=symbols != KEEP)
