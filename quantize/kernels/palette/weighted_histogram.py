"""Bin all of an image's colours, weighted by error visibility, with a proxy for their bit cost."""

from typing import Annotated

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Doubles, Ints, Singles, inline, requires
from ...jit.simd import (
    WIDTH,
    Lanes,
    allocate_on_stack,
    convert,
    load,
    mask_bits,
    maximum,
    minimum,
    ramp,
    shuffle,
    splat,
    store,
    trailing_zeros,
    where,
)
from ..image.pixels import PackedImage, composite_over_grey, extract_channel, load_words
from ..metrics.text_detection import is_in_run
from ..metrics.texture import load_cell_values
from .histogram import find_hash_slot

# The sums of a bin. The first four are its weighted red, green, blue and alpha.
BIN_WEIGHT = 4
BIN_RATE = 5  # a proxy for its bits: the pixels that differ from their left, more for hard edges
BIN_FLAT = 6  # the weight of its pixels that equal their neighbours to the left and above
# The step from the left neighbour, in levels, from which an edge counts as fully hard.
HARD_EDGE_LEVELS = 48


@kernel
@requires("capacity >= 2")
def bin_weighted_colors(
    image: PackedImage,
    weights: Annotated[Singles, "_ >=width//4"],
    run_weights: Annotated[Singles, "_ >=width//4"],
    mask: int,
    rate_per_level: float,
    edge_bonus: float,
    slots: Annotated[Ints, ">=capacity"],
    keys: Annotated[Ints, "capacity"],
    sums: Annotated[Doubles, "capacity 8"],
) -> int:
    """Add every visible pixel to a bin. Return the number of bins, or -1 if they overflow.

    Args:
        image: Read. The image.
        weights: Read. The weight of each cell's pixels.
        run_weights: Read. The minimum weight of a cell's pixels that lie in a run of one colour.
        mask: The bits of a colour that make its bin's key. A flat pixel's key is its whole colour.
        rate_per_level: The BIN_RATE contribution per level of difference from the left neighbour.
        edge_bonus: The additional BIN_RATE contribution of a pixel on a hard edge.
        slots: Scratch. A hash table of zeros, whose length is a power of two.
        keys: Written, from position 1 on. Each bin's key.
        sums: Written, from row 1 on; zeros on entry. Each bin's sums, as named above.
    """
    _, width, height = image
    # The terms that sixteen pixels add to their bins, as one plane for each sum.
    terms = allocate_on_stack(128, np.float32)
    lane_keys = allocate_on_stack(WIDTH, np.int32)
    hash_shift = 32 - trailing_zeros(len(slots))
    bin_count = 0
    for y in range(height):
        x = 0
        while x < width:
            start = x
            words = load_words(image, y, x)
            left = load_words(image, y, x - 1)
            is_same_above = words == load_words(image, max(y - 1, 0), x)
            is_flat = (words == left) & is_same_above
            if y:
                # A copy of the row above takes almost no bits, whatever its colours are.
                is_copy = is_same_above & (left == load_words(image, y - 1, x - 1))
                left = where(is_copy, words, left)
            weight = _load_weights(image, weights, run_weights, y, x)
            lanes = mask_bits((ramp(WIDTH) < width - x) & (words != 0))
            x += WIDTH
            if mask_bits(is_flat) == 2**WIDTH - 1 and x <= width:
                # One lane represents the whole run.
                while x + WIDTH <= width and not mask_bits(load_words(image, y, x) != words):
                    x += WIDTH
                lanes &= 1
                weight = weight * (x - start)
            _store_terms(terms, words, left, weight, is_flat, rate_per_level, edge_bonus)
            # After this transposition, one vector holds all the terms of a pixel.
            store(terms, 0, shuffle(load(terms, 0, 128), 16, 1, (0, 16, 32, 48, 64, 80, 96, 112)))
            store(lane_keys, 0, where(is_flat, words, words & mask))
            while lanes:
                lane = trailing_zeros(lanes)
                lanes &= lanes - 1
                slot = find_hash_slot(keys, slots, lane_keys[lane], hash_shift)
                if slots[slot] == 0:
                    bin_count += 1
                    if bin_count == len(keys):
                        return -1
                    slots[slot] = bin_count
                    keys[bin_count] = lane_keys[lane]
                bin_start = int(slots[slot]), 0
                pixel_terms = convert(load(terms, 8 * lane, 8), np.float64)
                store(sums, bin_start, load(sums, bin_start, 8) + pixel_terms)
    return bin_count


@inline
def _load_weights(image: PackedImage, weights: Array, run_weights: Array, y: int, x: int) -> Lanes:
    weight = load_cell_values(weights, y, x)
    run_weight = load_cell_values(run_weights, y, x)
    if mask_bits(run_weight > weight):
        return where(is_in_run(image, y, x), maximum(weight, run_weight), weight)
    return weight


@inline
def _store_terms(
    terms: Array,
    words: Lanes,
    left: Lanes,
    weight: Lanes,
    is_flat: Lanes,
    rate_per_level: float,
    edge_bonus: float,
) -> None:
    """Write the terms that each of sixteen pixels adds to the sums of its bin."""
    step = splat(np.float32(0), WIDTH)
    for channel_index in range(4):
        level = (
            composite_over_grey(words, channel_index)
            if channel_index < 3
            else extract_channel(words, 3)
        )
        store(terms, channel_index * WIDTH, level * weight)
        step = maximum(
            step, abs(extract_channel(words, channel_index) - extract_channel(left, channel_index))
        )
    hardness = minimum(step * (1 / HARD_EDGE_LEVELS), 1)
    store(terms, BIN_WEIGHT * WIDTH, weight)
    store(terms, BIN_RATE * WIDTH, minimum(step * rate_per_level, 1) + hardness * edge_bonus)
    store(terms, BIN_FLAT * WIDTH, where(is_flat, weight, 0))
    store(terms, (BIN_FLAT + 1) * WIDTH, splat(np.float32(0), WIDTH))
