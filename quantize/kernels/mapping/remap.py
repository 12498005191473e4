"""Give every pixel the index of its nearest palette entry, and renumber and count indices."""

from typing import Annotated

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Bytes, Doubles, Ints, inline, requires
from ...jit.simd import (
    BLOCK_LANES,
    convert,
    load,
    mask_bits,
    maximum,
    pair_dot,
    prefetch,
    ramp,
    reduce_max,
    splat,
    store,
)
from ..image.pixels import OPAQUE, Raster, load_pixel_block
from .nearest import PaletteIndex, find_block_scores, pack_search_words

# The length in pixels of a run, for which the largest error is recorded. A position in a run
# fills the byte in which a search's score holds the palette index.
RUN = 256
PREFETCH_PIXELS = 1024
CACHE_LINE_BYTES = 64
# The number of pixels per palette entry that `count_unused_entries` samples before it searches.
SAMPLES_PER_ENTRY = 64
# No packed colour has this value, since it takes more than 32 bits.
NO_COLOR = 2**32


@kernel
@requires("size // channels >= 64", "first >= 0", "(stop - 1) * 256 < size // channels")
def remap_runs(
    raster: Raster,
    palette_index: PaletteIndex,
    indices: Annotated[Bytes, "size//channels"],
    run_errors: Annotated[Ints, ">=stop"],
    first: int,
    stop: int,
) -> int:
    """Map some runs of pixels to their nearest entries, and return the largest of `run_errors`.

    Args:
        raster: Read. The image, of at least BLOCK_LANES pixels.
        palette_index: The palette to search. Its grid is updated.
        indices: (pixels,), written for these runs. Each pixel's palette index.
        run_errors: (runs,), written for these runs. RUN times the run's largest squared error, in
            squared quarter levels, plus the position in the run of the pixel that has it.
        first: The first run to map.
        stop: The run after the last.
    """
    row, channels, alpha, _ = raster
    overall_largest = 0
    # The most recent block of BLOCK_LANES pixels that had a single colour.
    flat_color = np.int64(NO_COLOR)
    flat_index = np.uint8(0)
    flat_error = np.int32(0)
    for run in range(first, stop):
        run_start = run * RUN
        largest = splat(np.int32(0), BLOCK_LANES)
        for start in range(run_start, min(run_start + RUN, len(indices)), BLOCK_LANES):
            # The last block overlaps the one before it instead of passing the end of the image.
            x = min(start, len(indices) - BLOCK_LANES)
            # On a worker thread the memory is in another core's cache, which is slow to reach.
            prefetch(indices, x + PREFETCH_PIXELS)
            for line in range(channels):
                prefetch(row, (0, (x + PREFETCH_PIXELS) * channels + CACHE_LINE_BYTES * line))
            pixels = load_pixel_block(row, 0, x, channels)
            color = reduce_max(pixels)
            is_flat = not mask_bits(pixels != color)
            if is_flat and color == flat_color:
                # Such blocks need no search, which halves the time for a screenshot.
                store(indices, x, splat(np.uint8(flat_index), BLOCK_LANES))
                largest = maximum(largest, flat_error | (ramp(BLOCK_LANES) + (x - run_start)))
                continue
            has_translucent = alpha and mask_bits((pixels & OPAQUE) != OPAQUE)
            red_blue, green_t = pack_search_words(pixels, has_translucent)
            scores = find_block_scores(red_blue, green_t, palette_index, alpha)
            store(indices, x, convert(scores, np.uint8))
            # A score lacks only the pixel's squared length to be its squared error.
            errors = scores + pair_dot(red_blue, red_blue) + pair_dot(green_t, green_t)
            # Pixels that overlap the previous run have negative positions, so max() drops them.
            positions = ramp(BLOCK_LANES) + (x - run_start)
            largest = maximum(largest, (errors & -RUN) | positions)
            if is_flat:
                flat_color = np.int64(color)
                flat_index = indices[x]
                flat_error = reduce_max(errors & -RUN)
        run_errors[run] = reduce_max(largest)
        overall_largest = max(overall_largest, run_errors[run])
    return overall_largest


@kernel
@requires("1 <= entries <= 256")
def relabel_indices(indices: Bytes, new_indices: Annotated[Bytes, "entries"]) -> None:
    """Renumber palette indices in place.

    Args:
        indices: (pixels,), read and written. Each must be less than `entries`.
        new_indices: (entries,), read. The replacement for each index.
    """
    for position in range(len(indices)):
        indices[position] = new_indices[indices[position]]


@inline
def _has_index(index: int, indices: Array) -> bool:
    position = 0
    while position + BLOCK_LANES <= len(indices):
        if mask_bits(load(indices, position, BLOCK_LANES) == index):
            return True
        position += BLOCK_LANES
    while position < len(indices):
        if indices[position] == index:
            return True
        position += 1
    return False


@kernel
@requires("1 <= entries <= 256")
def count_unused_entries(indices: Bytes, used: Annotated[Bytes, "entries"]) -> int:
    """Mark the palette entries that some pixel uses, and return the number of unused ones.

    Common indices appear in a sparse sample, so only the others are searched for.

    Args:
        indices: (pixels,), read. Each must be less than `entries`.
        used: (entries,), zeros on entry. Set to 1 for each index that occurs.
    """
    stride = max(len(indices) // (SAMPLES_PER_ENTRY * len(used)), 1)
    for position in range(0, len(indices), stride):
        used[indices[position]] = 1
    unused_count = 0
    for index in range(len(used)):
        if used[index] or _has_index(index, indices):
            used[index] = 1
        else:
            unused_count += 1
    return unused_count


@kernel
def tally_indices(indices: Bytes, counts: Annotated[Doubles, "4 256"]) -> None:
    """Count how often each index occurs.

    Args:
        indices: (pixels,), read.
        counts: (4, 256), added to. A column's sum is that index's count. The rows are used in
            turn, so that repeats of one index do not all wait on one counter.
    """
    for position in range(len(indices)):
        counts[position & 3, indices[position]] += 1
