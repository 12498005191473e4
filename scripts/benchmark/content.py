"""Check that a result preserves the lines, solid colours, tints and characters of its source.

The perceptual metrics average over the image, so they miss such local changes.
"""

from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from metrics import compute_flat_shift, compute_window_means
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw, ImageFont
from skimage.color import deltaE_ciede2000, rgb2lab

# A line is a horizontal or vertical run of LINE_LENGTH equal pixels whose luma differs by at least
# MIN_LINE_CONTRAST levels from that of the pixels LINE_CLEARANCE away on both sides.
LINE_LENGTH = 16
MIN_LINE_CONTRAST = 6
LINE_CLEARANCE = 2
LUMA_WEIGHTS = 0.3, 0.6, 0.1
# A line is dotted if it gains MIN_DOT_COUNT steps of at least MIN_DOT_LEVELS levels, and faded if
# it keeps less than MIN_CONTRAST_RATIO of its contrast.
MIN_DOT_COUNT = 4
MIN_DOT_LEVELS = 8
MIN_CONTRAST_RATIO = 1 / 3
# The height, width and channels of the window whose mean colour is a tint.
TINT_WINDOW = (7, 7, 1)
# The same for the windows that count as solid if they have one colour.
SOLID_WINDOWS = (5, 5, 1), (2, 8, 1), (8, 2, 1)

FONT_DIRECTORY = Path(matplotlib.get_data_path(), "fonts", "ttf")
# Most cells of a sheet hold the first character, so an encoder always has a nearby false match.
CONFUSABLE_CHARACTERS = "8B03569S"
OTHER_CHARACTER_FRACTION = 0.3
SHEET_ROWS = 24
SHEET_COLUMNS = 48


def has_damaged_line(source: np.ndarray, result: np.ndarray) -> bool:
    """Return whether a horizontal or vertical line of an RGB image became dotted or faded."""
    source = source.astype(np.int16)
    result = result.astype(np.int16)
    return _has_damaged_row(source, result) or _has_damaged_row(
        source.swapaxes(0, 1), result.swapaxes(0, 1)
    )


def _has_damaged_row(source: np.ndarray, result: np.ndarray) -> bool:
    if source.shape[1] < LINE_LENGTH:
        return False
    contrast = _compute_vertical_contrast(source)
    is_on_line = (_compute_left_differences(source) == 0) & (np.abs(contrast) >= MIN_LINE_CONTRAST)
    is_line = _get_row_windows(is_on_line).all(axis=2)
    is_dot = _compute_left_differences(result) >= MIN_DOT_LEVELS
    dot_counts = _get_row_windows(is_dot)[is_line].sum(axis=1)
    result_contrast = _get_row_windows(_compute_vertical_contrast(result))[is_line]
    contrast_ratios = result_contrast / _get_row_windows(contrast)[is_line]
    is_faded = contrast_ratios.clip(0, 1).mean(axis=1) < MIN_CONTRAST_RATIO
    return bool((dot_counts >= MIN_DOT_COUNT).any() or is_faded.any())


def _get_row_windows(values: np.ndarray) -> np.ndarray:
    """Return a view of the LINE_LENGTH values that start at each position in each row."""
    return sliding_window_view(values, LINE_LENGTH, axis=1)


def _compute_left_differences(pixels: np.ndarray) -> np.ndarray:
    """Return the largest difference, in any channel, of each pixel from the one to its left."""
    differences = np.zeros(pixels.shape[:2], pixels.dtype)
    differences[:, 1:] = np.abs(pixels[:, 1:] - pixels[:, :-1]).max(axis=2)
    return differences


def _compute_vertical_contrast(pixels: np.ndarray) -> np.ndarray:
    """Return each pixel's signed luma distance from the range of the pixels above and below it."""
    luma = pixels @ LUMA_WEIGHTS
    rows = np.arange(len(luma))
    above = luma.take(rows - LINE_CLEARANCE, axis=0, mode="clip")
    below = luma.take(rows + LINE_CLEARANCE, axis=0, mode="clip")
    return luma - luma.clip(np.minimum(above, below), np.maximum(above, below))


def compute_solid_shift(source: np.ndarray, result: np.ndarray) -> float:
    """Return the largest shift in CIEDE2000 of a window that had one colour."""
    return max(compute_flat_shift(source, result, window) for window in SOLID_WINDOWS)


def compute_tint_shift(source: np.ndarray, result: np.ndarray) -> float:
    """Return the largest shift of a window's mean colour in CIEDE2000, leaving lightness aside."""
    before = rgb2lab(compute_window_means(source, TINT_WINDOW))
    after = rgb2lab(compute_window_means(result, TINT_WINDOW))
    after[..., 0] = before[..., 0]
    return float(deltaE_ciede2000(before, after).max())


class TextStyle(NamedTuple):
    """The typography of a character sheet. `font` names a file that is bundled with Matplotlib."""

    font: str
    size: int
    foreground: str
    background: str


class CharacterSheet:
    """A page of confusable characters, beside a photograph that competes for colours."""

    def __init__(self, style: TextStyle, photo: np.ndarray) -> None:
        self._glyphs = np.array(
            [_render_glyph(character, style) for character in CONFUSABLE_CHARACTERS]
        )
        shape = SHEET_ROWS, SHEET_COLUMNS
        rng = np.random.default_rng(0)
        others = rng.integers(len(CONFUSABLE_CHARACTERS), size=shape)
        self._text = np.where(rng.random(shape) < OTHER_CHARACTER_FRACTION, others, 0)
        page = np.vstack([np.hstack(self._glyphs[line]) for line in self._text])
        square = Image.fromarray(photo).resize((len(page), len(page)))
        self.pixels = np.hstack([page, square])

    def is_legible(self, result: np.ndarray) -> bool:
        """Return whether each character of an RGB result is still closest to its own glyph."""
        _, height, width, _ = self._glyphs.shape
        for (row, column), character in np.ndenumerate(self._text):
            cell = result[row * height :, column * width :][:height, :width].astype(float)
            # The variance ignores a uniform colour shift of the cell.
            mismatches = (self._glyphs - cell).var(axis=(1, 2)).sum(axis=1)
            if mismatches.argmin() != character:
                return False
        return True


def _render_glyph(character: str, style: TextStyle) -> np.ndarray:
    cell = Image.new("RGB", (style.size, style.size + 4), style.background)
    font = ImageFont.truetype(FONT_DIRECTORY / style.font, style.size)
    ImageDraw.Draw(cell).text((1, 1), character, style.foreground, font)
    return np.asarray(cell)
