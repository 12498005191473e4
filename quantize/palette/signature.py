"""Recognise the palettes of the visual tune by their order, so that none is quantized twice.

Stored palettes run from dark to light, except for a few leading entries. The visual tune also swaps
the last two. That costs no bytes, and survives metadata stripping.
"""

import itertools

from ..image.palette import Palette
from ..options import PaletteOptions
from .reserved import sort_palette

# The number of unlocked entries that may be out of order: background, transparent index and swap.
MAX_UNSORTED_ENTRIES = 3
# A conversion to sRGB may reorder one more entry per this number of entries.
ENTRIES_PER_REORDERING = 8
# A smaller palette cannot hold the swap after its background, so it always counts as signed.
MIN_ENTRIES = 3


def sign_palette_order(palette: Palette) -> Palette:
    """Return `palette` with its last two entries swapped."""
    if len(palette) < MIN_ENTRIES:
        return palette
    *others, second_last, last = palette
    return Palette([*others, last, second_last])


def is_signed(palette: Palette, options: PaletteOptions) -> bool:
    """Return whether the visual tune may have made this palette under these options."""
    if len(palette) < MIN_ENTRIES:
        return True
    ranks = {color: rank for rank, color in enumerate(sort_palette(palette, PaletteOptions()))}
    descents = [ranks[first] > ranks[second] for first, second in itertools.pairwise(palette)]
    max_descents = MAX_UNSORTED_ENTRIES + len(options.lock) + len(palette) // ENTRIES_PER_REORDERING
    # A constrained palette is not swapped, since its entries may have prescribed indices.
    return sum(descents) <= max_descents and (descents[-1] or options.is_constrained)
