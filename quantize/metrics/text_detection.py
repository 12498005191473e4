"""Detect text and line art, where an error must be small relative to the local contrast.

Masking treats such areas as texture, which hides errors. But a small error can turn a faint
character into another, or break a line. A *text cell* contains strokes and has runs of one colour
around it. Photographs have few text cells, because their noise breaks the runs.
"""

from typing import NamedTuple

import numpy as np

from ..image.source import StillImage
from ..jit.signature import Array
from ..kernels.metrics.text_detection import MIN_CONTRAST, measure_chroma, measure_strokes
from ..kernels.metrics.texture import CELL_SIZE
from .masking import allocate_cell_plane, apply_box_blur

# The minimum fraction of the pixels in and around a text cell that lie in runs.
MIN_RUN_FRACTION = 0.15
# An opaque image with this fraction of its pixels in runs is classified as screen content. Any of
# its cells with a contrast of at least HIGH_CONTRAST_THRESHOLD levels is then a text cell.
SCREEN_RUN_FRACTION = 0.4
HIGH_CONTRAST_THRESHOLD = 48
# The minimum cost, in bits, of losing the contrast of one pixel of a stroke, and of a line.
STROKE_BITS = 400
LINE_BITS = 2000
# A tint is pale if its chroma lies between these levels. Near grey, a small error changes the hue.
PALE_CHROMA = 3, 40
# The minimum weight of a text cell with a pale tint, divided by λ.
TINT_WEIGHT = 0.9


class PaletteWeights(NamedTuple):
    """The weight of each cell's pixels in palette design."""

    pixels: Array
    runs: Array  # the minimum weight of pixels that lie in a run of one colour


class TextMap(NamedTuple):
    """Planes of cells that locate an image's text and line art. Contrasts are in levels."""

    strokes: Array  # the largest contrast in each text cell, and 0 in other cells
    lines: Array  # the contrast of the faintest line in each text cell, and 0 without one
    tints: Array  # 1 for a text cell with a pale tint, or less to lower its floor; else 0

    @property
    def text_fraction(self) -> float:
        """The fraction of the cells that are text cells."""
        return np.count_nonzero(self.strokes) / self.strokes.size

    def apply_weight_floors(self, weights: Array, rd_lambda: float) -> Array:
        """Return `weights`, raised so that losing a faint stroke or a tint raises D + λR."""
        stroke_floors = _compute_floors(self.strokes, STROKE_BITS * rd_lambda)
        tint_floors = self.tints * np.float32(TINT_WEIGHT * rd_lambda)
        return np.maximum(weights, np.maximum(stroke_floors, tint_floors))

    def compute_palette_weights(self, weights: Array, rd_lambda: float) -> PaletteWeights:
        """Return `weights`, raised so that a palette keeps every stroke, tint and line."""
        # A line is also lost if its background shifts towards it, so its weight is blurred.
        line_floors = apply_box_blur(_compute_floors(self.lines, LINE_BITS * rd_lambda))
        return PaletteWeights(self.apply_weight_floors(weights, rd_lambda), line_floors)


def build_text_map(image: StillImage, should_preserve_text: bool) -> TextMap:
    """Return the text map of `image`, or an empty one if `should_preserve_text` is False."""
    if should_preserve_text:
        return detect_text(image)
    zeros = np.zeros_like(allocate_cell_plane(image.packed))
    return TextMap(strokes=zeros, lines=zeros, tints=zeros > 0)


def detect_text(image: StillImage) -> TextMap:
    """Return the text map of `image`."""
    return classify_text(image, measure_text_features(image))


def measure_text_features(image: StillImage) -> Array:
    """Return five planes of cells: run fraction, stroke contrast, line contrast and two chromas.

    A cell's values depend only on the pixels within one cell of it.
    """
    features = np.empty((5, *allocate_cell_plane(image.packed).shape), np.float32)
    measure_strokes(image.packed, *features[:3])
    measure_chroma(image.packed, features[3:])
    return features


def classify_text(image: StillImage, features: Array) -> TextMap:
    """Return the text map of `image`, given its planes from `measure_text_features`."""
    run_fractions, strokes, lines = features[:3]
    is_text = (strokes >= MIN_CONTRAST) & (apply_box_blur(run_fractions) >= MIN_RUN_FRACTION)
    is_screen_content = (
        run_fractions.sum() * CELL_SIZE**2 >= SCREEN_RUN_FRACTION * image.pixel_count
    )
    # Transparent surroundings are runs too, but screen recordings have no transparency.
    if is_screen_content and not image.has_alpha:
        # In a screen recording, the codec's ringing breaks the runs just where there is text.
        is_text |= strokes >= HIGH_CONTRAST_THRESHOLD
    return TextMap(strokes * is_text, lines * is_text, _detect_pale_tints(features[3:]) & is_text)


def _detect_pale_tints(chromas: Array) -> Array:
    """Return a mask of the cells in and around which the mean colour is a pale tint."""
    # Blurring cancels the colour fringes of subpixel text, which are not a tint.
    squared_chroma = np.square(apply_box_blur(chromas)).sum(axis=0)
    min_chroma, max_chroma = PALE_CHROMA
    return np.asarray((squared_chroma > min_chroma**2) & (squared_chroma < max_chroma**2))


def _compute_floors(contrasts: Array, cost: float) -> Array:
    """Return the weights at which an error equal to each contrast costs `cost`; 0 if none."""
    return np.divide(cost, np.square(contrasts), np.zeros_like(contrasts), where=contrasts > 0)
