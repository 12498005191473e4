"""Filter and deflate the rows of a PNG, with the filter strategy that compresses them best.

Compressing the whole image with every strategy would be slow. Instead, a sample of the rows is
compressed at a fast level, and only the most promising strategies are run in full.
"""

from typing import NamedTuple

import deflate
import numpy as np

from ....image.indexed import NO_MATCHES
from ....jit.signature import Array
from ....kernels.formats.filters import FEWEST_PAIRS, LEAST_ENTROPY, VECTOR_BYTES, filter_rows
from ....kernels.formats.matches import DISTANCE, START
from ....kernels.formats.scanlines import AVERAGE, NONE, PAETH, SUB, UP
from ..packing import pack_indices

# A strategy is either one filter for all rows, or a heuristic that picks a filter for each row.
STRATEGIES = NONE, SUB, UP, AVERAGE, PAETH, FEWEST_PAIRS, LEAST_ENTROPY
# For indices below effort "best". No filter wins nine times in ten, and otherwise nearly always
# this heuristic, on a gradient.
INDEX_STRATEGIES = NONE, FEWEST_PAIRS
# The fixed-point log2 of the counts from 1 on, in 64ths of a bit, for the entropy heuristic.
LOG2_TABLE = np.rint(np.log2(np.arange(1, 2**13)) * 64).astype(np.int32)

# libdeflate's level for each effort. From 10 on it parses optimally, at several times the cost.
LIBDEFLATE_LEVELS = {"estimate": 4, "thorough": 11, "best": 12}
# Residuals of the Average filter take 1% more bytes at this level, in half the time.
THOROUGH_AVERAGE_LEVEL = 10
# Minimum input size for `deflater`. Below it, fixed overhead dominates the running time.
MIN_DEFLATER_BYTES = 2**13

# Approximate size, by effort, of the sample, which consists of evenly spaced bands of rows.
SAMPLE_BYTES = {"estimate": 2**15, "thorough": 2**16, "best": 2**20}
SAMPLE_BAND_COUNT = 4
MIN_BAND_ROWS = 12
SAMPLE_LEVEL = 7
# The estimates are approximate, so candidates close to the best are also compressed in full, at
# effort "best" or for a small image.
MAX_SHORTLIST_LENGTH = 3
MAX_SHORTLIST_SIZE_RATIO = 1.12
SMALL_IMAGE_BYTES = 2**13


class _FilterCandidate(NamedTuple):
    """A choice of filter strategy and bit depth. Candidates sort by their estimated size."""

    estimated_bytes: float
    strategy: int
    depth: int


def compress_smallest(
    rows_by_depth: dict[int, Array],
    pixel_bytes: int,
    effort: str,
    jobs: int | None,
    is_indexed: bool,
    match_hints: Array = NO_MATCHES,
) -> tuple[int, bytes]:
    """Return the bit depth that compresses best, and the zlib stream for it.

    Args:
        rows_by_depth: The image as (H, row bytes) uint8, at each bit depth to try.
        pixel_bytes: The size of a pixel, rounded up to whole bytes.
        effort: One of "estimate", "thorough" and "best".
        jobs: The maximum thread count, or None for all cores.
        is_indexed: Whether the pixels are indices into a palette.
        match_hints: As in `IndexedFrames`. They apply only where a pixel is one byte.
    """
    strategies = INDEX_STRATEGIES if is_indexed and effort != "best" else STRATEGIES
    candidates = sorted(
        _FilterCandidate(_estimate_size(rows, pixel_bytes, strategy, effort), strategy, depth)
        for depth, rows in rows_by_depth.items()
        for strategy in strategies
    )
    is_small = min(rows.size for rows in rows_by_depth.values()) < SMALL_IMAGE_BYTES
    shortlist_length = MAX_SHORTLIST_LENGTH if effort == "best" or is_small else 1
    max_estimate = MAX_SHORTLIST_SIZE_RATIO * candidates[0].estimated_bytes
    streams = {}
    for candidate in candidates[:shortlist_length]:
        if candidate.estimated_bytes > max_estimate:
            break
        rows = rows_by_depth[candidate.depth]
        hints = match_hints if candidate.depth == 8 else NO_MATCHES
        streams[candidate] = _compress_rows(
            rows, pixel_bytes, candidate.strategy, hints, effort, jobs
        )
    best = min(streams, key=lambda candidate: len(streams[candidate]))
    return best.depth, streams[best]


def _estimate_size(rows: Array, pixel_bytes: int, strategy: int, effort: str) -> float:
    """Return the compressed size of `rows` under `strategy`, extrapolated from a sample."""
    sample = _sample_rows(rows, SAMPLE_BYTES[effort])
    filtered = apply_filters(sample, pixel_bytes, strategy)
    return len(deflate.zlib_compress(filtered.data, SAMPLE_LEVEL)) * len(rows) / len(sample)


def _sample_rows(rows: Array, sample_bytes: int) -> Array:
    """Return evenly spaced bands of about `sample_bytes` in all, or all rows if they are few."""
    height, row_bytes = rows.shape
    band_rows = max(sample_bytes // (SAMPLE_BAND_COUNT * row_bytes), MIN_BAND_ROWS)
    if height <= SAMPLE_BAND_COUNT * band_rows:
        return rows
    center_rows = (2 * np.arange(SAMPLE_BAND_COUNT) + 1) * height // (2 * SAMPLE_BAND_COUNT)
    top_rows = center_rows - band_rows // 2
    row_indices: Array = np.add.outer(top_rows, np.arange(band_rows)).ravel()
    return rows[row_indices]


def apply_filters(rows: Array, pixel_bytes: int, strategy: int) -> Array:
    """Return the filtered rows as flat bytes, each prefixed with its filter type."""
    if strategy == NONE:
        return pack_indices(rows, 8, margin=1).ravel()
    height, row_bytes = rows.shape
    # The kernel requires a row of zeros above the image, and a pixel of zeros before each row.
    padded = np.zeros((height + 1) * (row_bytes + pixel_bytes) + VECTOR_BYTES, np.uint8)
    padded_rows = padded[:-VECTOR_BYTES].reshape(height + 1, -1)
    padded_rows[1:, pixel_bytes:] = rows
    filtered = np.empty(height * (row_bytes + 1) + VECTOR_BYTES, np.uint8)
    scratch = np.zeros(2**16, np.int32)
    filter_rows(padded, height, row_bytes, pixel_bytes, strategy, scratch, LOG2_TABLE, filtered)
    return filtered[:-VECTOR_BYTES]


def _compress_rows(
    rows: Array, pixel_bytes: int, strategy: int, match_hints: Array, effort: str, jobs: int | None
) -> bytes:
    filtered = apply_filters(rows, pixel_bytes, strategy)
    # `deflater` relies on runs of equal bytes, which multi-byte pixels do not produce.
    if pixel_bytes > 1 or len(filtered) < MIN_DEFLATER_BYTES or effort == "estimate":
        is_thorough_average = effort == "thorough" and strategy == AVERAGE
        level = THOROUGH_AVERAGE_LEVEL if is_thorough_average else LIBDEFLATE_LEVELS[effort]
        return bytes(deflate.zlib_compress(filtered.data, level))
    from .deflater.encoder import compress_zlib

    width = rows.shape[1]
    return compress_zlib(filtered, width + 1, effort, jobs, _add_filter_bytes(match_hints, width))


def _add_filter_bytes(matches: Array, width: int) -> Array:
    """Return `matches`, in rows of `width` pixels, for rows that start with a filter type."""
    starts = matches[:, START]
    rows = starts // width
    source_rows = (starts - matches[:, DISTANCE]) // width
    return np.asarray(matches + np.stack([rows + 1, rows + 1, rows - source_rows], axis=1))
