"""Detect and clear the colours of fully transparent pixels.

Editors erase by setting alpha to zero, so these colours may still show what was erased.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..kernels.palette.histogram import TRANSPARENT
from .source import StillImage, to_rgba

# Side, in pixels, of the transparent blocks in which detail is measured.
BLOCK_SIDE = 8
# A block has detail if the range of any channel, in levels, exceeds this.
MAX_FLAT_RANGE = 24


def clear_hidden_colors(image: StillImage) -> StillImage:
    """Return the image with every fully transparent pixel set to zero."""
    if not image.opacities & TRANSPARENT:
        return image
    return image.replace_pixels(to_rgba(image.pixels))


def has_hidden_colors(image: StillImage) -> bool:
    """Return whether the fully transparent pixels have more than one colour."""
    if not image.opacities & TRANSPARENT:
        return False
    words = image.pixels.view("<u4")
    hidden_words = words[words < 1 << 24]  # Alpha is the high byte.
    return bool(hidden_words.min() != hidden_words.max())


def has_hidden_detail(image: StillImage, margin: int) -> bool:
    """Return whether the fully transparent pixels hold image content rather than a flat fill.

    Blocks within `margin` blocks of a visible pixel are ignored.
    """
    row_count = image.height // BLOCK_SIDE
    column_count = image.width // BLOCK_SIDE
    if not (row_count and column_count and has_hidden_colors(image)):
        return False
    pixels = image.pixels[: row_count * BLOCK_SIDE, : column_count * BLOCK_SIDE]
    blocks = pixels.reshape(row_count, BLOCK_SIDE, column_count, BLOCK_SIDE, 4)
    # Reducing one axis at a time is several times faster.
    maxima = blocks.max(axis=1).max(axis=2)
    minima = blocks.min(axis=1).min(axis=2)
    is_visible = np.pad(maxima[..., 3] > 0, margin)
    window_side = 2 * margin + 1
    is_near_visible = sliding_window_view(is_visible, (window_side, window_side)).any(axis=(2, 3))
    has_detail = (maxima - minima).max(axis=2) > MAX_FLAT_RANGE
    return bool((has_detail & ~is_near_visible).any())
