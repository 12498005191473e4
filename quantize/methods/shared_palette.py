"""Design one palette for many images, from colour statistics that can be merged."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..image.palette import Palette
from ..image.source import StillImage
from ..options import Options
from ..options.choices import MAX_COLORS
from ..options.tuning import DEFAULT_TUNING
from ..palette.binning import collect_exact_colors, merge_palettes
from ..palette.design import (
    PaletteDesigner,
    build_rd_objective,
    design_histogram_palette,
    design_rd_palette,
)
from ..palette.effort import get_least_squares_effort, get_perceptual_effort
from ..palette.histogram import (
    ColorHistogram,
    build_perceptual_histogram,
    build_unweighted_histogram,
)
from ..palette.reserved import build_user_palette, find_exact_palette
from ..palette.summary import summarize_histogram
from .rate_distortion import DEFAULT_PALETTE_LAMBDA


class ColorStatistics(NamedTuple):
    """The colours of a set of images. The defaults describe the empty set."""

    histogram: ColorHistogram = ColorHistogram()
    own_colors: Palette | None = Palette()  # every distinct colour; None if there are over 256

    def merge_statistics(self, other: ColorStatistics) -> ColorStatistics:
        """Return the statistics of both sets of images together."""
        colors = merge_palettes(self.own_colors, other.own_colors, MAX_COLORS)
        return ColorStatistics(self.histogram.merge_histogram(other.histogram), colors)


def compute_color_statistics(
    iter_images: Callable[[], Iterator[StillImage]], options: Options
) -> ColorStatistics:
    """Return the colour statistics of the images. `iter_images` is called for two passes."""
    padding = options.palette.padding
    if options.is_visual:
        bins = get_perceptual_effort(options.effort, options.palette).bin_count
        histogram = build_perceptual_histogram(iter_images(), bins, padding)
    else:
        histogram = build_unweighted_histogram(iter_images(), padding)
    return ColorStatistics(histogram, collect_exact_colors(iter_images(), MAX_COLORS))


def design_shared_palette(statistics: ColorStatistics, options: Options) -> Palette:
    """Return the given palette, else the exact colours if they fit, else a k-means palette."""
    histogram, colors = statistics
    palette_options = options.palette
    if palette_options.user_colors:
        return build_user_palette(palette_options.user_colors, palette_options, histogram.opacities)
    exact = colors and find_exact_palette(colors, palette_options)
    if exact:
        return exact
    if not options.is_visual:
        effort = get_least_squares_effort(options.effort, palette_options)
        return design_histogram_palette(histogram, palette_options, effort).palette
    summary = summarize_histogram(histogram, get_perceptual_effort(options.effort, palette_options))
    objective = build_rd_objective(DEFAULT_PALETTE_LAMBDA, DEFAULT_TUNING)
    return design_rd_palette(PaletteDesigner(summary, palette_options, objective)).palette
