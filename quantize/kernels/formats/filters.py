"""Apply PNG's row filters: one type to every row, or the best type for each row.

The adaptive strategies try all five types on a row, and estimate from that row alone how well each
would compress. That is much faster than deflating every candidate, but it is only a heuristic.
"""

from typing import Annotated

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Bytes, Ints, inline, requires
from ...jit.simd import Lanes, convert, load, store
from .scanlines import AVERAGE, NONE, PAETH, SUB, UP, predict_paeth

FILTER_TYPE_COUNT = 5
# A strategy is a filter type, or one of these. They select, for each row, the type that minimizes
# the number of distinct adjacent byte pairs, or the entropy.
FEWEST_PAIRS, LEAST_ENTROPY = 5, 6
# The number of bytes filtered per step, and so the padding that arrays need at their ends.
VECTOR_BYTES = 32
# Interleaved histograms avoid a dependency between increments in a run of equal bytes. The count
# must be a power of two.
HISTOGRAM_COUNT = 4


@inline
def _load_int16(rows: Array, offset: int) -> Lanes:
    """Return VECTOR_BYTES bytes at `offset` as int16, so that sums and differences do not wrap."""
    return convert(load(rows, offset, VECTOR_BYTES), np.int16)


@inline
def _filter_row(
    filter_type: int, rows: Array, start: int, stride: int, pixel_bytes: int, target: Array
) -> None:
    """Write to `target` the residuals of the row whose first byte is `rows[start]`."""
    padded_stride = stride + pixel_bytes
    for x in range(0, stride, VECTOR_BYTES):
        offset = start + x
        residual = _load_int16(rows, offset)
        left = _load_int16(rows, offset - pixel_bytes)
        above = _load_int16(rows, offset - padded_stride)
        if filter_type == SUB:
            residual -= left
        elif filter_type == UP:
            residual -= above
        elif filter_type == AVERAGE:
            residual -= (left + above) >> 1
        elif filter_type == PAETH:
            above_left = _load_int16(rows, offset - padded_stride - pixel_bytes)
            residual -= predict_paeth(left, above, above_left)
        store(target, x, convert(residual, np.uint8))


@inline
def _count_distinct_pairs(row: Array, stride: int, generation: int, generations: Array) -> int:
    """Return the number of distinct pairs of neighbouring bytes in a row.

    `generations[pair]` is set to `generation`, which is unique per call to avoid clearing.
    """
    pair_count = 0
    for x in range(1, stride):
        pair = (np.uint64(row[x - 1]) << np.uint64(8)) | np.uint64(row[x])
        pair_count += generations[pair] != generation  # Branchless, for speed.
        generations[pair] = generation
    return pair_count


@inline
def _compute_entropy_cost(row: Array, stride: int, histograms: Array, log_table: Array) -> int:
    """Return −Σ count × log(count) over the byte values of a row, in the units of `log_table`.

    That is the row's entropy, less a term that is the same for all rows of one length.
    """
    for offset in range(HISTOGRAM_COUNT * 256):
        histograms[offset] = 0
    for x in range(stride):
        histogram = np.uint64(x & (HISTOGRAM_COUNT - 1))
        histograms[(histogram << np.uint64(8)) | np.uint64(row[x])] += 1
    cost = 0
    for value in range(256):
        count = 0
        for part in range(HISTOGRAM_COUNT):
            count += histograms[value + 256 * part]
        cost -= count * log_table[min(count, len(log_table) - 1)]
    return cost


@kernel
@requires("1 <= pixel_bytes <= 8")
def filter_rows(
    rows: Annotated[Bytes, ">=(height+1)*(stride+pixel_bytes)+32"],
    height: int,
    stride: int,
    pixel_bytes: int,
    strategy: int,
    scratch: Annotated[Ints, "65536"],
    log_table: Ints,
    out: Annotated[Bytes, ">=height*(stride+1)+32"],
) -> None:
    """Filter the rows of an image into the bytes that PNG deflates.

    Args:
        rows: (at least (height + 1) × (stride + pixel_bytes) + VECTOR_BYTES,) bytes. A row of zeros
            comes first, and a pixel of zeros precedes each row. Read.
        height: The number of rows in the image.
        stride: The bytes of a row, without the pixel of zeros.
        pixel_bytes: The bytes of a pixel, or 1 if a pixel is smaller than a byte.
        strategy: A filter type for all rows, or FEWEST_PAIRS or LEAST_ENTROPY.
        scratch: (65536,) scratch, which must be zeros.
        log_table: (counts,) fixed-point logarithm to use for each count. The last serves for all
            larger counts. Read.
        out: (at least height × (stride + 1) + VECTOR_BYTES,) filtered rows, each prefixed with its
            filter type. Written.
    """
    is_adaptive = strategy > PAETH
    for y in range(height):
        start = (y + 1) * (stride + pixel_bytes) + pixel_bytes
        target = out[y * (stride + 1) + 1 :]
        best_type = strategy
        if is_adaptive:
            min_cost = 1 << 62  # Exceeds the cost of any row.
            for filter_type in range(NONE, FILTER_TYPE_COUNT):
                _filter_row(filter_type, rows, start, stride, pixel_bytes, target)
                if strategy == FEWEST_PAIRS:
                    generation = FILTER_TYPE_COUNT * y + filter_type + 1
                    cost = _count_distinct_pairs(target, stride, generation, scratch)
                else:
                    cost = _compute_entropy_cost(target, stride, scratch, log_table)
                if cost < min_cost:
                    best_type = filter_type
                    min_cost = cost
        _filter_row(best_type, rows, start, stride, pixel_bytes, target)
        out[y * (stride + 1)] = best_type
