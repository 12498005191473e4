"""A histogram of the colours of many images, which merges with others in bounded memory."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ..image.source import StillImage
from ..jit.signature import Array
from ..kernels.metrics.texture import CELL_SIZE
from ..kernels.palette.weighted_histogram import BIN_WEIGHT
from ..metrics.masking import compute_error_weights
from ..metrics.text_detection import PaletteWeights, build_text_map
from ..options import Color
from ..options.tuning import DEFAULT_TUNING, Tuning
from .binning import WeightedBins, build_channel_mask, compute_weighted_bins
from .flat_areas import estimate_flat_fractions, find_padding_color

# The target number of bins for one image in an unweighted histogram.
IMAGE_BIN_COUNT = 2**13
# Blocks are compacted to MAX_ROWS rows once they exceed 4 × MAX_ROWS rows or MAX_BLOCKS blocks.
MAX_ROWS = 2**16
MAX_BLOCKS = 256
# Flat-colour totals are truncated to the largest MAX_FLAT_COLORS once they exceed twice that.
MAX_FLAT_COLORS = 1024
# One histogram serves every λ of a search, so text and line art are weighted for this λ.
TYPICAL_LAMBDA = 4


class ColorHistogram(NamedTuple):
    """Binned colours and flat areas. It holds no image, so it can be sent to another process."""

    # Arrays with the columns of `WeightedBins.rows`. Only perceptual ones have textured pixels.
    blocks: tuple[Array, ...] = ()
    area: int = 0  # in pixels
    opacities: int = 0  # as `StillImage.opacities`, for all the images together
    flat_pixels: Mapping[int, float] = {}  # the estimated area of each large flat colour
    flat_weights: Mapping[int, float] = {}  # as in `WeightedBins`; only in perceptual ones
    padding: int | None = None  # the packed colour of the padding, if any image has padding

    def merge_histogram(self, other: ColorHistogram) -> ColorHistogram:
        """Return the combined histogram of `self` and `other`."""
        blocks = self.blocks + other.blocks
        if len(blocks) > MAX_BLOCKS or sum(map(len, blocks)) > 4 * MAX_ROWS:
            blocks = (_compact_blocks(blocks, MAX_ROWS),)
        return ColorHistogram(
            blocks,
            self.area + other.area,
            self.opacities | other.opacities,
            _add_totals(self.flat_pixels, other.flat_pixels),
            _add_totals(self.flat_weights, other.flat_weights),
            self.padding or other.padding,
        )

    def compact_rows(self, limit: int) -> Array:
        """Return all the colours in at most `limit` rows, with the columns of the blocks."""
        return _compact_blocks(self.blocks, limit)


def build_unweighted_histogram(
    images: Iterable[StillImage], padding: Color | None = None
) -> ColorHistogram:
    """Return the histogram in which every visible pixel counts once.

    No sample is taken, since it would miss the accents.
    """
    histogram = ColorHistogram()
    for image in images:
        ones = np.ones((image.height // CELL_SIZE + 1, image.width // CELL_SIZE + 4), np.float32)
        weights = PaletteWeights(ones, ones)
        rows = compute_weighted_bins(image, weights, IMAGE_BIN_COUNT, DEFAULT_TUNING).rows
        bins = WeightedBins(rows[:, : BIN_WEIGHT + 1], {})
        histogram = histogram.merge_histogram(_build_histogram(image, bins, padding))
    return histogram


def build_perceptual_histogram(
    images: Iterable[StillImage],
    bin_count: int,
    padding: Color | None,
    should_preserve_text: bool = True,
    tuning: Tuning = DEFAULT_TUNING,
) -> ColorHistogram:
    """Return the histogram in which pixels are weighted by the visibility of errors."""
    histogram = ColorHistogram()
    for image in images:
        text_map = build_text_map(image, should_preserve_text)
        weights = text_map.compute_palette_weights(
            compute_error_weights(image, tuning), TYPICAL_LAMBDA
        )
        bins = compute_weighted_bins(image, weights, bin_count, tuning)
        histogram = histogram.merge_histogram(_build_histogram(image, bins, padding))
    return histogram


def _build_histogram(
    image: StillImage, bins: WeightedBins, padding: Color | None
) -> ColorHistogram:
    fractions = estimate_flat_fractions(image)
    return ColorHistogram(
        blocks=(bins.rows,),
        area=image.pixel_count,
        opacities=image.opacities,
        flat_pixels={
            color: fraction * image.pixel_count // 1 for color, fraction in fractions.items()
        },
        flat_weights=bins.flat_weights,
        padding=find_padding_color(image, padding),
    )


def _compact_blocks(blocks: tuple[Array, ...], limit: int) -> Array:
    """Return the rows of all `blocks`, merged into coarser bins until at most `limit` remain."""
    rows = np.concatenate(blocks)
    for coarseness in range(0, 24, 2):
        colors = np.rint(rows[:, :BIN_WEIGHT]).astype(np.uint8, "C").view(np.int32)
        bin_ids = np.unique(colors.ravel() & build_channel_mask(coarseness), return_inverse=True)[1]
        weights = rows[:, BIN_WEIGHT]
        totals = np.bincount(bin_ids, weights)
        means = [np.bincount(bin_ids, levels * weights) / totals for levels in rows.T[:BIN_WEIGHT]]
        rates = [np.bincount(bin_ids, pixels) for pixels in rows.T[BIN_WEIGHT + 1 :]]
        rows = np.column_stack([*means, totals, *rates])
        if len(rows) <= limit:
            break
    return rows


def _add_totals(first: Mapping[int, float], second: Mapping[int, float]) -> dict[int, float]:
    """Return the sum of two per-colour totals, truncated to the largest if it grows too long."""
    total = dict(first)
    for color, amount in second.items():
        total[color] = total.get(color, 0) + amount
    if len(total) <= 2 * MAX_FLAT_COLORS:
        return total
    return dict(sorted(total.items(), key=lambda item: -item[1])[:MAX_FLAT_COLORS])
