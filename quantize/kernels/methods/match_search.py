"""The parts of a lossy match search that do not depend on what a pixel's symbol means.

Each *key* hashes the rounded values of the next few pixels. A bucket holds the latest 16 positions
with that hash, which is one vector of candidates.
"""

from typing import Any

import numpy as np

from ...jit.signature import Array, inline
from ...jit.simd import (
    WIDTH,
    Lanes,
    convert,
    load,
    mask_bits,
    ramp,
    reduce_min,
    reinterpret,
    shuffle,
    splat,
    store,
    where,
)
from ..cluster.nearest import select_min_index
from ..formats.matches import DEFLATE_MAX_MATCH
from ..palette.histogram import HASH_MULTIPLIER

BUCKET_BITS = 11
# The pixels hashed at each end of a match. Its interior was already hashed at its source.
HASHED_END_LENGTH = 4
# A match of this length ends the search at its position.
GOOD_MATCH_LENGTH = 32


@inline
def approximate_log2(values: Lanes) -> Lanes:
    """Return the logarithms of positive values, to within 0.09."""
    # A float's bits, read as an integer, are close to its logarithm.
    float_bits = reinterpret(convert(values, np.float32), np.int32)
    return convert(float_bits, np.float32) * 2.0**-23 - 127


@inline
def hash_windows(rounded: Array, length: int, width: int, out: Array) -> None:
    """Write to `out` the bucket of the `length` values of `rounded` from each column on."""
    for x in range(0, width, WIDTH):
        mixed = splat(np.int32(0), WIDTH)
        for ahead in range(length):
            mixed = (mixed + load(rounded, x + ahead, WIDTH)) * HASH_MULTIPLIER
        store(out, x, mixed >> 32 - BUCKET_BITS & 2**BUCKET_BITS - 1)


@inline
def insert_in_buckets(buckets: Array, hashes: Array, position: int, x: int) -> None:
    """Prepend `position` to column `x`'s bucket for each key, evicting the oldest."""
    for key in range(len(buckets)):
        bucket = buckets[key, np.uint64(hashes[key, np.uint64(x)])]
        older = load(bucket, 0, WIDTH)
        older = shuffle(older, 1, 1, (0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14))
        store(bucket, 0, where(ramp(WIDTH) == 0, position, older))


@inline
def select_best_match(costs: Lanes, lengths: Lanes, distances: Lanes, max_cost: Any) -> Any:
    """Return the cost, length and distance of the cheapest of 16 matches.

    A match of length 0 does not count. If all have that length, the cost is `max_cost`.
    """
    if not mask_bits(lengths > 0):
        return max_cost, np.int64(0), np.int64(0)
    distance = select_min_index(costs, distances)
    best_length = reduce_min(where(distances == distance, lengths, DEFLATE_MAX_MATCH))
    return reduce_min(costs), np.int64(best_length), np.int64(distance)
