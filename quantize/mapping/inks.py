"""Dither for a few coloured inks on paper, as on a panel of e-paper.

Real inks are not neutral, so a dither would mix dots of colour into greys, and into text. Here the
neutral pixels take a dither of black and white alone, and high-contrast neutral text takes none.
Error diffusion also forms worm artefacts in pale areas, so their dots are redistributed.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..image.indexed import IndexedImage
from ..image.palette import Palette
from ..image.source import StillImage, to_rgba
from ..jit.signature import Array
from ..jit.simd import WIDTH
from ..kernels.metrics.texture import CELL_SIZE
from ..metrics.masking import apply_box_blur, upsample_cells
from ..metrics.text_detection import HIGH_CONTRAST_THRESHOLD, detect_text
from ..options import DitherOptions
from .diffusion import DIFFUSION_WEIGHTS
from .dither import dither_image
from .mixing import generate_blue_noise

# The maximum number of inks, and the minimum channel spread of a coloured ink, in levels.
MAX_INKS = 8
MIN_INK_SPREAD = 40
# The maximum channel spread of a neutral pixel. Greys in screenshots are seldom exact.
MAX_NEUTRAL_SPREAD = 6
# Dots are redistributed where the lowest channel has this minimum level and maximum local range.
MIN_PALE_LEVEL = 205
MAX_SMOOTH_CONTRAST = 12
# The number of blur passes that estimate each ink's density. Fewer would keep the worm artefacts.
BLUR_PASS_COUNT = 6
# The radius, in pixels, of the window that gives a text pixel's local minimum and maximum.
TEXT_RADIUS = 2
# A text pixel is black below this fraction of that range. Exceeding 0.5 keeps thin strokes.
TEXT_THRESHOLD = 0.58


def find_black_and_white(palette: Palette) -> Array | None:
    """Return the indices of black and white if all the other inks are coloured, or else None."""
    colors = palette.colors
    is_opaque = colors[:, 3] == 255
    neutrals = np.flatnonzero(is_opaque & (np.ptp(colors[:, :3], axis=1) < MIN_INK_SPREAD))
    if len(neutrals) != 2 or not 2 < np.count_nonzero(is_opaque) <= MAX_INKS:
        return None
    return neutrals[np.argsort(colors[neutrals, :3].sum(axis=1))].astype(np.uint8)


def dither_with_inks(
    image: StillImage, palette: Palette, neutrals: Array, options: DitherOptions, jobs: int | None
) -> IndexedImage:
    """Return `image` dithered to `palette`, where `neutrals` indexes black and white."""
    red, green, blue, alpha = np.moveaxis(to_rgba(image.pixels), 2, 0)
    lowest = np.minimum(np.minimum(red, green), blue)
    spread = np.maximum(np.maximum(red, green), blue) - lowest
    # Pure white and the paper's own colour have no dots, and must get none.
    is_pale = (lowest >= MIN_PALE_LEVEL) & (lowest < 255) & (alpha == 255)
    is_pale &= image.to_words() != palette[neutrals[1]]
    local_contrast = _reduce_window(lowest, np.max) - _reduce_window(lowest, np.min)
    is_pale &= local_contrast <= MAX_SMOOTH_CONTRAST

    def compute_indices(source: StillImage, entries: Palette) -> Array:
        indices = dither_image(source, entries, Palette(), options, jobs).indices
        if options.name in DIFFUSION_WEIGHTS and is_pale.any():
            return _redistribute_dots(indices, is_pale)
        return indices

    indices = compute_indices(image, palette)
    is_neutral = (spread <= MAX_NEUTRAL_SPREAD) & (alpha == 255)
    if is_neutral.any():
        is_white = compute_indices(
            image.replace_pixels(green[..., None]), palette.select_entries(neutrals)
        )
        is_white = _threshold_text(image, green, is_white)
        indices = np.where(is_neutral, neutrals[is_white], indices)
    return IndexedImage(palette, indices)


def _threshold_text(image: StillImage, levels: Array, is_white: Array) -> Array:
    """Return `is_white`, with a threshold on the grey `levels` in place of the dither in text."""
    is_high_contrast = detect_text(image).strokes >= HIGH_CONTRAST_THRESHOLD
    if not is_high_contrast.any():
        return is_white
    darkest = _reduce_window(levels, np.min)
    lightest = _reduce_window(levels, np.max)
    # A closing or an opening erases thin strokes, and leaves the edges of large areas as they are.
    is_dark_stroke = _reduce_window(lightest, np.min) - levels >= HIGH_CONTRAST_THRESHOLD
    is_light_stroke = levels - _reduce_window(darkest, np.max) >= HIGH_CONTRAST_THRESHOLD
    is_text = _reduce_window(is_dark_stroke | is_light_stroke, np.max)
    is_text &= upsample_cells(is_high_contrast, levels.shape)
    contrast = lightest - darkest
    is_light = levels >= darkest + TEXT_THRESHOLD * contrast
    return np.where(is_text & (contrast >= HIGH_CONTRAST_THRESHOLD), is_light, is_white)


def _redistribute_dots(indices: Array, is_selected: Array) -> Array:
    """Return `indices` with the selected pixels redrawn as blue noise of the same ink densities."""
    height, width = indices.shape
    used = np.unique(indices[is_selected])
    masks = np.array([is_selected & (indices == ink) for ink in used], np.uint8)
    masks = np.pad(masks, ((0, 0), (0, -height % CELL_SIZE), (0, -width % WIDTH)))
    counts = sum(
        masks[:, y::CELL_SIZE, x::CELL_SIZE] for y in range(CELL_SIZE) for x in range(CELL_SIZE)
    )
    # The most frequent ink goes last, so that the others take the best spaced part of the pattern.
    order = np.argsort(np.sum(counts, axis=(1, 2)), kind="stable")
    cumulative = apply_box_blur(np.asarray(counts)[order], BLUR_PASS_COUNT).cumsum(axis=0)
    fractions = cumulative[:-1] / cumulative[-1].clip(1e-9)
    pattern = generate_blue_noise()
    thresholds = pattern[np.ix_(np.arange(height) % len(pattern), np.arange(width) % len(pattern))]
    ranks = np.zeros(indices.shape, np.uint8)
    for fraction in fractions:
        ranks += thresholds > upsample_cells(fraction, indices.shape)
    return np.where(is_selected, used[order][ranks], indices)


def _reduce_window(levels: Array, reduce: Callable[..., Array]) -> Array:
    """Apply `reduce`, np.min or np.max, to the `levels` within TEXT_RADIUS of each pixel."""
    levels = np.pad(levels, TEXT_RADIUS, "edge")
    for axis in (0, 1):
        windows = sliding_window_view(levels, 2 * TEXT_RADIUS + 1, axis)
        levels = reduce(np.moveaxis(windows, 2, 0), axis=0)
    return levels
