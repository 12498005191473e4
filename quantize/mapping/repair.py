"""Repair a palette once every pixel is mapped: add the accents it missed, and use every entry.

The palette may come from a sample. This pass over all pixels finds the colours that it missed.
"""

import numpy as np

from ..image.indexed import IndexedImage
from ..image.palette import Palette
from ..image.source import StillImage
from ..jit.signature import Array
from ..options import PaletteOptions
from ..palette import accents
from ..palette.design import PaletteDesign, PaletteDesigner
from ..palette.reserved import extend_palette, get_reserved_colors, sort_palette
from .nearest import RemapResult, remap_image

# The number of worst pixels examined per entry, as accents and as replacements for unused entries.
ACCENT_CANDIDATES = 16
REFILL_CANDIDATES = 64
# High-error pixels are outliers if halving the threshold multiplies their count by at most this.
MAX_GROWTH = 1.3
# Any other accent needs an error of CLUSTERED_ACCENT_OVER_MSE × the mean squared error, and
# MIN_SIMILAR_COUNT pixels of its 3 × 3 window within the squared distance SIMILAR_DISTANCE.
CLUSTERED_ACCENT_OVER_MSE = 250
MIN_SIMILAR_COUNT = 3
SIMILAR_DISTANCE = 20**2


def remap_with_accents(
    image: StillImage, design: PaletteDesign, designer: PaletteDesigner, jobs: int | None
) -> RemapResult:
    """Return each pixel's nearest entry. A palette that lacks accents is designed again first."""
    options = designer.options
    mapped = remap_image(image, design.palette, jobs)
    if mapped.largest_error <= accents.compute_accent_threshold(design.mse):
        return mapped
    positions = _find_accent_positions(image, mapped, design.mse, ACCENT_CANDIDATES * options.k)
    candidates = accents.choose_accents(image.gather_colors(positions), options)
    extended = designer.add_fixed_colors(design, candidates)
    if extended is design:
        return mapped
    return remap_image(image, sort_palette(extended.palette, options), jobs)


def _find_accent_positions(image: StillImage, mapped: RemapResult, mse: float, limit: int) -> Array:
    """Return the flat positions of at most `limit` pixels that are accents, worst first."""
    # In a photograph, the number of high-error pixels grows smoothly as the threshold is lowered.
    for threshold in (mapped.largest_error / 2, mapped.largest_error / 4):
        growth_limit = MAX_GROWTH * mapped.count_runs_above(threshold)
        has_outliers = mapped.count_runs_above(threshold / 2) <= growth_limit
        if has_outliers and threshold > accents.ACCENT_ERROR / 2:
            return mapped.find_worst_pixels(threshold, limit)
    # A marker or a line has neighbours of its own colour; a glint or a fringe has none.
    threshold = max(accents.ACCENT_ERROR, CLUSTERED_ACCENT_OVER_MSE * mse)
    positions = mapped.find_worst_pixels(threshold, limit)
    offsets = np.add.outer([-image.width, 0, image.width], [-1, 0, 1]).ravel()
    neighbours = image.gather_colors((positions[:, None] + offsets) % image.pixel_count).astype(
        np.int32
    )
    middle = neighbours[:, 4:5]
    is_similar = np.square(neighbours - middle).sum(axis=2) < SIMILAR_DISTANCE
    return np.asarray(positions[is_similar.sum(axis=1) >= MIN_SIMILAR_COUNT])


def refill_unused_entries(
    image: StillImage, mapped: RemapResult, options: PaletteOptions, jobs: int | None
) -> IndexedImage:
    """Return the image in k entries that are all used, or in fewer if no more would help.

    Unused entries go to the worst pixels. Each iteration lowers the error, so the loop ends.
    """
    while True:
        indexed = mapped.image
        used = indexed.find_used_entries()
        # Searching the bytes is quicker than `used.all()`, which matters for a small image.
        if len(used) == options.k and b"\0" not in used.tobytes():
            return indexed
        kept = indexed.palette.select_entries(used).merge_colors(
            get_reserved_colors(options, image.opacities)
        )
        additions = _find_worst_colors(image, mapped, options)
        if not additions or len(kept) >= options.k:
            break
        mapped = remap_image(image, extend_palette(kept, additions, options), jobs)
        if set(additions).isdisjoint(
            mapped.image.palette.select_entries(mapped.image.find_used_entries())
        ):
            break
    return indexed.remap_indices(sort_palette(kept, options))


def _find_worst_colors(image: StillImage, mapped: RemapResult, options: PaletteOptions) -> Palette:
    """Return the colours of the worst pixels, rounded to `bits`, that the palette lacks."""
    colors = image.gather_colors(mapped.find_worst_pixels(0, REFILL_CANDIDATES * options.k))
    candidates = accents.select_distinct_colors(colors, options.k, min_distance=0)
    present = set(mapped.image.palette)
    return Palette(color for color in candidates.round_colors(options.bits) if color not in present)
