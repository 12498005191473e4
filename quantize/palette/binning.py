"""Collect an image's colours: in bins, from a sample or all pixels, or exactly if they are few.

A bin is a box of the colour space, made by dropping `coarseness` low bits. It stores the true mean
of its pixels, so k-means on a few thousand bins approximates k-means on the pixels.
"""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..image.indexed import IndexedImage
from ..image.palette import Palette
from ..image.source import StillImage
from ..image.spaces import Bins
from ..jit.signature import Array
from ..jit.simd import get_padded_length
from ..kernels.palette import histogram as kernels
from ..kernels.palette.histogram import index_exact_colors
from ..kernels.palette.weighted_histogram import BIN_FLAT, BIN_WEIGHT, bin_weighted_colors
from ..options.tuning import Tuning

if TYPE_CHECKING:
    from ..metrics.text_detection import PaletteWeights

# The seed is multiplied by this prime, so that consecutive seeds draw unrelated samples.
SEED_MULTIPLIER = 7919
# The maximum factor by which a sample with too few visible pixels is enlarged at each retry.
MAX_SAMPLE_GROWTH = 16
# The sample count and the coarseness of the pilot run that predicts the number of bins.
PILOT_SAMPLE_COUNT = 1024
PILOT_COARSENESS = 9
# In photographs, bin count ∝ GROWTH_PER_BIT ** (bits kept) × (sample count) ** GROWTH_EXPONENT.
GROWTH_PER_BIT = 1.42
GROWTH_EXPONENT = 0.4
# Weighted bins drop at most five bits of each channel. From three on, their table also grows,
# since it is then the exact colours of flat areas that overflow it.
MAX_COARSENESS = 15
GROW_FROM_COARSENESS = 9
# Limits on `flat_weights`: its length, and its minimum weight, which is four smooth pixels.
MAX_FLAT_COLORS = 256
MIN_FLAT_WEIGHT = 4


class WeightedBins(NamedTuple):
    """The binned colours of all pixels of an image, weighted by the visibility of errors."""

    # One row per bin: mean red, green, blue and alpha; the weight; the textured pixel count.
    rows: Array
    # For each packed colour that occurs in flat areas, however small: the weight of those areas.
    flat_weights: dict[int, float]


def sample_pixels(image: StillImage, target_count: int, seed: int) -> Array:
    """Return a stratified sample of about `target_count` visible pixels, as packed colours."""
    # The kernel reads four bytes at a time.
    if image.pixels.size < 4:
        image = image.replace_pixels(np.tile(image.pixels, (4, 1, 1)))
    scrambled_seed = seed * SEED_MULTIPLIER % 2**20
    count = min(target_count, image.pixel_count)
    while True:
        samples = np.empty(get_padded_length(count), np.int32)
        visible_count = kernels.sample_pixels(image.raster, count, scrambled_seed, samples)
        if 2 * visible_count >= target_count or count == image.pixel_count:
            return samples[:visible_count]
        # Most of the image is transparent, so enlarge the sample.
        growth = min(target_count // max(visible_count, 1), MAX_SAMPLE_GROWTH)
        count = min(count * growth, image.pixel_count)


def bin_samples(samples: Array, target_count: int) -> Bins:
    """Bin the packed `samples`, at the coarseness that gives about `target_count` bins."""
    bin_ids = np.empty(len(samples), np.int32)
    coarseness = 0
    if len(samples) > max(target_count, PILOT_SAMPLE_COUNT):
        stride = len(samples) // PILOT_SAMPLE_COUNT
        bin_count = _assign_bins(samples, bin_ids, PILOT_COARSENESS, PILOT_SAMPLE_COUNT - 1, stride)
        expected_count = bin_count * (len(samples) / PILOT_SAMPLE_COUNT) ** GROWTH_EXPONENT
        extra_bits = round(math.log(target_count / expected_count, GROWTH_PER_BIT))
        coarseness = max(PILOT_COARSENESS - extra_bits, 0)
    count = _assign_bins(samples, bin_ids, coarseness, target_count)
    while len(samples) and not count:
        coarseness += 1
        count = _assign_bins(samples, bin_ids, coarseness, target_count)
    planes = np.empty((5, get_padded_length(count)), np.float32)
    sums = np.zeros(kernels.SUMS_PER_BIN * get_padded_length(count), np.int32)
    # Every bin ID is from 1 to `count`, since the last call assigned every sample.
    kernels.average_bins(samples, bin_ids, count, sums, planes)
    return Bins(planes, count)


def _assign_bins(
    samples: Array, bin_ids: Array, coarseness: int, expected_count: int, stride: int = 1
) -> int:
    """Write each sample's bin to `bin_ids`. Return the bin count, or 0 if the table overflows."""
    slots = np.zeros(4 << min(expected_count, len(samples)).bit_length(), np.int32)
    return kernels.bin_samples(samples, stride, build_channel_mask(coarseness), slots, bin_ids)


def compute_weighted_bins(
    image: StillImage, weights: PaletteWeights, target_count: int, tuning: Tuning
) -> WeightedBins:
    """Bin all visible pixels, at a coarseness that gives at most about 2 × `target_count` bins."""
    capacity = min(2 * target_count, image.pixel_count + 2)
    coarseness = 0
    while True:
        keys = np.empty(capacity, np.int32)
        sums = np.zeros((capacity, 8))
        # The kernel's hash table must never fill up, and its size must be a power of two.
        slots = np.zeros(2 << capacity.bit_length(), np.int32)
        count = bin_weighted_colors(
            image.packed,
            weights.pixels,
            weights.runs,
            build_channel_mask(coarseness),
            1 / tuning.texture_threshold,
            tuning.edge_bonus,
            slots,
            keys,
            sums,
        )
        if count >= 0:
            break
        if coarseness >= GROW_FROM_COARSENESS:
            capacity *= 2
        coarseness = min(coarseness + 3, MAX_COARSENESS)
    keys = keys[1 : count + 1]
    sums = sums[1 : count + 1]
    sums[:, :BIN_WEIGHT] /= sums[:, BIN_WEIGHT, None]
    heaviest = np.argsort(-sums[:, BIN_FLAT], kind="stable")[:MAX_FLAT_COLORS]
    flat_items = zip(keys[heaviest].tolist(), sums[heaviest, BIN_FLAT].tolist(), strict=True)
    flat_weights = {color: weight for color, weight in flat_items if weight >= MIN_FLAT_WEIGHT}
    return WeightedBins(sums[:, :BIN_FLAT], flat_weights)


def build_channel_mask(coarseness: int) -> int:
    """Return the mask that drops `coarseness` low bits from a packed colour.

    The bits are taken from blue, red and green in turn. Alpha loses as many as red.
    """
    red, green, blue = ((0xFF << (coarseness + offset) // 3) & 0xFF for offset in (1, 0, 2))
    return int.from_bytes([red, green, blue, red], "little", signed=True)


# The hash table size that `index_exact_colors` requires.
HASH_SLOT_COUNT = 2048


def index_losslessly(image: StillImage, limit: int) -> IndexedImage | None:
    """Return `image` indexed losslessly, or None if it has more than `limit` colours."""
    colors = np.empty(limit + 1, np.int32)
    indices = np.empty(image.pixel_count, np.uint8)
    slots = np.zeros(HASH_SLOT_COUNT, np.int32)
    count = index_exact_colors(image.flat_pixels, image.channel_count, slots, colors, indices)
    if not count:
        return None
    palette = Palette(colors[1 : count + 1].tolist())
    return IndexedImage(palette, indices.reshape(image.height, -1))


def collect_exact_colors(images: Iterable[StillImage], limit: int) -> Palette | None:
    """Return the distinct colours of `images`, or None if there are more than `limit`."""
    colors: Palette | None = Palette()
    for image in images:
        indexed = index_losslessly(image, limit)
        colors = merge_palettes(colors, indexed.palette if indexed else None, limit)
        if colors is None:
            break
    return colors


def merge_palettes(first: Palette | None, second: Palette | None, limit: int) -> Palette | None:
    """Return the union of two palettes. None, in or out, means more than `limit` colours."""
    if first is None or second is None:
        return None
    union = first.merge_colors(second)
    return union if len(union) <= limit else None
