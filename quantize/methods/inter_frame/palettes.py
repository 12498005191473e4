"""Design the palettes of inter-frame encoding: a local one per frame, or a global one."""

import numpy as np

from ...image.palette import TRANSPARENT_COLOR, Palette
from ...image.source import Animation, StillImage
from ...jit.signature import Array
from ...metrics.masking import compute_error_weights
from ...metrics.text_detection import PaletteWeights, build_text_map
from ...options import PaletteOptions
from ...options.tuning import DEFAULT_TUNING
from ...palette.design import PaletteDesign, PaletteDesigner, build_rd_objective, design_rd_palette
from ...palette.effort import get_perceptual_effort
from ...palette.histogram import build_perceptual_histogram
from ...palette.summary import ColorSummary, summarize_histogram, summarize_weighted_pixels
from ..base import MethodSettings
from ..rate_distortion.refinement import add_strip_colors, locate_cell_pixels
from .canvas import DirtyRegion

# Prevents a colour cast: above this λ, the palette's λ grows half as fast as the frame's.
COARSE_PALETTE_LAMBDA = 16
# The weight factor of a clean cell in a local palette. It is already displayed, in the colours of
# an earlier palette.
CLEAN_CELL_WEIGHT = np.float32(0.02)
# One of GIF's 256 symbols, KEEP, leaves a pixel unchanged. It also represents transparency.
MAX_VISIBLE_COLORS = 255
# A repair has k // RESERVED_ENTRY_DIVISOR entries reserved for it.
RESERVED_ENTRY_DIVISOR = 16


def design_local_palette(
    region: DirtyRegion, rd_lambda: float, settings: MethodSettings, should_reserve_entries: bool
) -> PaletteDesign:
    """Return the palette for the dirty cells of one frame.

    With `should_reserve_entries`, it has fewer than k entries, so that a repair can append some.
    """
    options = _reserve_keep_symbol(settings.palette, region.image)
    if should_reserve_entries:
        options = options._replace(k=options.k - options.k // RESERVED_ENTRY_DIVISOR)
    effort = get_perceptual_effort(settings.effort, options)
    pixels, runs = region.text_map.compute_palette_weights(region.weights, rd_lambda)
    weights = PaletteWeights(pixels * (region.dirty + CLEAN_CELL_WEIGHT), runs * region.dirty)
    summary = summarize_weighted_pixels(region.image, weights, options, effort, DEFAULT_TUNING)
    return _design_palette(summary, options, rd_lambda)


def extend_local_palette(
    design: PaletteDesign,
    region: DirtyRegion,
    cell_mask: Array,
    rd_lambda: float,
    settings: MethodSettings,
) -> PaletteDesign:
    """Return `design` with entries appended for some cells of `region`, so its codes stay valid."""
    image = region.image
    options = _reserve_keep_symbol(settings.palette, image)
    strip = StillImage(image.pixels[locate_cell_pixels(image, cell_mask)])
    weights = region.weights * cell_mask
    old = design.palette
    designed = add_strip_colors(old, strip, weights, rd_lambda, options, DEFAULT_TUNING)
    added = Palette(color for color in designed if color != TRANSPARENT_COLOR and color not in old)
    max_count = options.k - 1 if image.has_alpha else options.k
    return design._replace(palette=Palette((*old, *added)[: max(max_count, len(old))]))


def design_global_palette(
    source: StillImage | Animation, rd_lambda: float, settings: MethodSettings
) -> PaletteDesign:
    """Return the one palette for all frames."""
    first = source.first_frame
    options = _reserve_keep_symbol(settings.palette, first)
    effort = get_perceptual_effort(settings.effort, options)
    if source.frame_count == 1:
        text_map = build_text_map(first, settings.should_preserve_text)
        weights = text_map.compute_palette_weights(compute_error_weights(first), rd_lambda)
        summary = summarize_weighted_pixels(first, weights, options, effort, DEFAULT_TUNING)
    else:
        histogram = build_perceptual_histogram(
            source.iter_images(), effort.bin_count, options.padding, settings.should_preserve_text
        )
        summary = summarize_histogram(histogram, effort)
    return _design_palette(summary, options, rd_lambda)


def _reserve_keep_symbol(options: PaletteOptions, image: StillImage) -> PaletteOptions:
    """Return `options` with `k` capped to leave a symbol for KEEP. `k` counts transparency."""
    max_k = MAX_VISIBLE_COLORS + 1 if image.has_alpha else MAX_VISIBLE_COLORS
    return options._replace(k=min(options.k, max_k))


def _design_palette(
    summary: ColorSummary, options: PaletteOptions, rd_lambda: float
) -> PaletteDesign:
    """Return a design without the transparent entry, but with at least one colour."""
    palette_lambda = min(rd_lambda, (rd_lambda + COARSE_PALETTE_LAMBDA) / 2)
    objective = build_rd_objective(palette_lambda, DEFAULT_TUNING)
    design = design_rd_palette(PaletteDesigner(summary, options, objective))
    visible = Palette(color for color in design.palette if color != TRANSPARENT_COLOR)
    return design._replace(palette=visible or Palette.from_colors([(0, 0, 0)]))
