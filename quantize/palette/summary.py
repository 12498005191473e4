"""The colours that a palette is designed from, reduced to a few thousand weighted points."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..cluster.point_blocks import to_planar
from ..image.source import StillImage
from ..image.spaces import Bins
from ..jit.signature import Array
from ..kernels.palette.weighted_histogram import BIN_RATE
from ..options import PaletteOptions
from ..options.tuning import Tuning
from .binning import bin_samples, compute_weighted_bins, sample_pixels
from .effort import PaletteEffort
from .flat_areas import estimate_flat_fractions, find_padding_color, select_significant_colors
from .histogram import ColorHistogram

if TYPE_CHECKING:
    from ..metrics.text_detection import PaletteWeights

# The lower bound on a histogram's point limit, which keeps its accents in separate bins.
MIN_HISTOGRAM_POINTS = 2**14
# The sample size is divided by the non-flat fraction of the image, clamped to this minimum.
MIN_DETAILED_FRACTION = 0.15


class ColorSummary(NamedTuple):
    """The input of palette design, for one image or many."""

    # Maps a target count to weighted visible colours. Perceptual bins of one image ignore it.
    get_bins: Callable[[int], Bins]
    effort: PaletteEffort
    opacities: int  # as `StillImage.opacities`
    flat_fractions: dict[int, float]  # the area of each significant flat colour, largest first
    flat_weights: Mapping[int, float]  # as in `WeightedBins`; empty unless it is perceptual


def summarize_sample(
    image: StillImage, options: PaletteOptions, effort: PaletteEffort
) -> ColorSummary:
    """Return the summary of an unweighted sample of the pixels of `image`."""
    flat_fractions = _find_flat_colors(image, options)
    # Samples from flat areas add no information, and the rest of the image needs a full sample.
    detailed_fraction = max(1 - sum(flat_fractions.values()), MIN_DETAILED_FRACTION)
    samples = sample_pixels(image, int(effort.sample_count / detailed_fraction), options.seed)
    return ColorSummary(partial(bin_samples, samples), effort, image.opacities, flat_fractions, {})


def summarize_weighted_pixels(
    image: StillImage,
    weights: PaletteWeights,
    options: PaletteOptions,
    effort: PaletteEffort,
    tuning: Tuning,
) -> ColorSummary:
    """Return the perceptual summary of all pixels of `image`, weighted by `weights`."""
    rows, flat_weights = compute_weighted_bins(image, weights, effort.bin_count, tuning)
    bins = _convert_to_bins(rows)
    flat_fractions = _find_flat_colors(image, options)
    return ColorSummary(lambda _: bins, effort, image.opacities, flat_fractions, flat_weights)


def summarize_histogram(histogram: ColorHistogram, effort: PaletteEffort) -> ColorSummary:
    """Return the summary of many images. It is perceptual if their histogram is."""

    def get_bins(target_count: int) -> Bins:
        return _convert_to_bins(histogram.compact_rows(max(target_count, MIN_HISTOGRAM_POINTS)))

    areas = {color: pixels / histogram.area for color, pixels in histogram.flat_pixels.items()}
    fractions = select_significant_colors(areas, histogram.padding)
    return ColorSummary(get_bins, effort, histogram.opacities, fractions, histogram.flat_weights)


def _find_flat_colors(image: StillImage, options: PaletteOptions) -> dict[int, float]:
    padding = find_padding_color(image, options.padding)
    return select_significant_colors(estimate_flat_fractions(image), padding)


def _convert_to_bins(rows: Array) -> Bins:
    planes = to_planar(rows, np.float32)
    rates = planes[BIN_RATE] if len(planes) > BIN_RATE else None
    return Bins(planes[:BIN_RATE], len(rows), rates)
