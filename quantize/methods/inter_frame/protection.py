"""Relax the protection of text in an animation as its quality falls.

At full strength, the weight floors make the errors of text independent of λ, and so its bytes too.
"""

import numpy as np

from ...metrics.text_detection import TextMap
from ..rate_control import estimate_initial_lambda

# The quality below which a target that measures cells replaces the weight floors of lines.
MIN_LINE_QUALITY = 70
# Maps a quality to the factor on the contrast of strokes and lines. A higher contrast allows a
# larger error, and has a lower weight floor. A size search needs this to be continuous.
# From a factor of 1.2 on, faint characters can turn into others.
CONTRAST_FACTORS = {50: 1, 40: 1.5, 30: 2.5, 0: 8}


def relax_text_map(text_map: TextMap, rd_lambda: float, are_cells_measured: bool) -> TextMap:
    """Return `text_map` for frames at the quality whose typical λ is `rd_lambda`."""
    strokes, lines, tints = text_map
    lambdas = [estimate_initial_lambda(quality) for quality in CONTRAST_FACTORS]
    factor = np.float32(np.interp(rd_lambda, lambdas, [*CONTRAST_FACTORS.values()]))
    if are_cells_measured and rd_lambda > estimate_initial_lambda(MIN_LINE_QUALITY):
        lines = np.zeros_like(lines)
    return TextMap(strokes * factor, lines * factor, tints / factor**2)
