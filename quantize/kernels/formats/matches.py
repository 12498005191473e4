"""Find the LZ77 matches in rows of pixels, with hash chains that skip the interior of runs.

A general compressor spends its time searching the long runs that make up most of an image. But a
match that extends past a run must copy from a run that ends in the same way. So only the last two
bytes of each run are searched, and a match that is found there is extended backwards into the run.

A match is recorded once, as the maximal range of bytes at its distance. The parse may use any part.
The matches of a lossy parse are passed as hints, so the chains need not be searched to their depth.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Bytes, Ints, inline, requires
from ...jit.simd import load, mask_bits, reduce_min, reinterpret, trailing_zeros

# Deflate's limits on the distance and the length of a match, in bytes.
WINDOW_SIZE = 32768
DEFLATE_MIN_MATCH = 3
DEFLATE_MAX_MATCH = 258

# The number of bytes per vector comparison.
COMPARE_WIDTH = 32
# Required padding after the data, in bytes, because whole vectors are read up to its end.
PADDING = 64
# No chain is searched while a recorded match has at least NICE_LENGTH bytes remaining, as in a
# repeated row. From GOOD_LENGTH bytes on, `MatchFinder.covered_probes` applies.
NICE_LENGTH = 258
GOOD_LENGTH = 16
# Each position is in two hash chains. The short key is its next three bytes. The long key, for
# matches too deep in that chain, is its next eight bytes and its offset in its run.
SHORT_KEY, LONG_KEY = range(2)
HASH_BITS = 16
# A large odd number, which spreads every bit of a key into the top bits of the product.
HASH_MULTIPLIER = 0x2545F4914F6CDD1D

# The columns of a list of matches. END is the position after the last byte.
START, END, DISTANCE = range(3)
# The capacity of the list is MATCHES_PER_RUN for each run so far, plus SPARE_MATCHES.
MATCHES_PER_RUN = 6
SPARE_MATCHES = 64


class MatchFinder(NamedTuple):
    """The input and the hash tables of a match search.

    Attributes:
        data: Read. The bytes to compress, and PADDING more.
        heads: Scratch. For each key, the latest position with each hash. Initially -WINDOW_SIZE.
        chains: Scratch. For each key and position modulo WINDOW_SIZE, the previous position.
        run_offsets: Scratch. For each position modulo WINDOW_SIZE, its offset in its run.
        match_ends: Scratch. For each distance, the end of its last match. Initially 0.
        hints: Read. Sorted ranges that are likely to be matches. Any values are safe.
        size: The number of bytes to compress.
        stride: The bytes in a row, which is the distance to the byte above.
        max_probes: The maximum number of candidates to test per chain.
        covered_probes: The same, at a position that a recorded match covers already.
    """

    data: Annotated[Bytes, ">=size+64"]
    heads: Annotated[Ints, "2 65536"]
    chains: Annotated[Ints, "2 32768"]
    run_offsets: Annotated[Ints, "32768"]
    match_ends: Annotated[Ints, "32768"]
    hints: Annotated[Ints, "_ 3"]
    size: int
    stride: int
    max_probes: int
    covered_probes: int


@kernel
@requires("stride >= 1")
def find_matches(finder: MatchFinder, matches: Annotated[Ints, "_ 3"]) -> int:
    """Write each match's START, END and DISTANCE to `matches`, by START. Return the count."""
    data, size, hints = finder.data, finder.size, finder.hints
    count = 0
    capacity = SPARE_MATCHES
    run_start = 0
    max_end = 0
    hint_index = 0
    while run_start < size:
        run_end = _find_run_end(data, run_start, size)
        capacity = min(capacity + MATCHES_PER_RUN, len(matches))
        if run_end - run_start > DEFLATE_MIN_MATCH and count < capacity:
            count = _insert_match(matches, count, run_start + 1, run_end, 1)
        # The row above is often the cheapest source, at any depth in its chain.
        count, end = _try_distance(finder, run_start, finder.stride, matches, count, capacity)
        max_end = max(max_end, end)
        while hint_index < len(hints) and hints[np.uint64(hint_index), END] <= run_start:
            hint_index += 1
        if hint_index < len(hints) and hints[np.uint64(hint_index), START] <= run_start:
            distance = int(hints[np.uint64(hint_index), DISTANCE])
            count, end = _try_distance(finder, run_start, distance, matches, count, capacity)
            max_end = max(max_end, end)
        for position in range(max(run_start, run_end - 2), run_end):
            _insert_position(finder, position, run_start)
            remaining = max_end - position
            if remaining < NICE_LENGTH:
                probes = finder.max_probes if remaining < GOOD_LENGTH else finder.covered_probes
                count, end = _search_chains(
                    finder, position, run_start, probes, matches, count, capacity
                )
                max_end = max(max_end, end)
        run_start = run_end
    return int(count)


@inline
def _try_distance(
    finder: MatchFinder, position: int, distance: int, matches: Array, count: Any, capacity: Any
) -> Any:
    """Record any new match at `distance` through `position`. Return the new count and its end."""
    data = finder.data
    is_in_window = 1 < distance <= min(position, WINDOW_SIZE - 1)
    if not is_in_window or finder.match_ends[np.uint64(distance)] > position or count >= capacity:
        return count, position
    end = _find_match_end(data, position, distance, finder.size)
    if end == position:
        return count, position
    start = position
    min_start = max(position - DEFLATE_MAX_MATCH, distance)
    while start > min_start and data[np.uint64(start - 1)] == data[np.uint64(start - 1 - distance)]:
        start -= 1
    if end - start < DEFLATE_MIN_MATCH:
        return count, position
    finder.match_ends[np.uint64(distance)] = end
    return _insert_match(matches, count, start, end, distance), end


@inline
def _search_chains(
    finder: MatchFinder,
    position: int,
    run_start: int,
    probe_count: int,
    matches: Array,
    count: Any,
    capacity: Any,
) -> Any:
    """Record the useful matches through `position`. Return the new count and their maximum end.

    Distance, and so cost, increases along a chain. A match is therefore useful only if it ends
    later than all previous ones, or starts earlier, or ends later than all that start as early.
    """
    data = finder.data
    max_end = position + DEFLATE_MIN_MATCH - 1
    min_start = position
    min_start_end = max_end
    for key in range(2):
        candidate = int(finder.chains[key, np.uint64(position & (WINDOW_SIZE - 1))])
        for _ in range(probe_count):
            distance = position - candidate
            if distance >= WINDOW_SIZE or count >= capacity:
                break
            slot = np.uint64(candidate & (WINDOW_SIZE - 1))
            candidate = int(finder.chains[key, slot])
            start = max(position - finder.run_offsets[slot], run_start)
            threshold = max_end if start > min_start else min_start_end
            if start < min_start:
                threshold = position + DEFLATE_MIN_MATCH - 1
            # Comparing one byte rejects most candidates.
            if data[np.uint64(threshold)] != data[np.uint64(threshold - distance)]:
                continue
            end = int(finder.match_ends[np.uint64(distance)])
            is_recorded = end > position
            if not is_recorded:
                end = _find_match_end(data, position, distance, finder.size)
            if end <= threshold:
                continue
            if not is_recorded:
                count = _insert_match(matches, count, start, end, distance)
                finder.match_ends[np.uint64(distance)] = end
            max_end = max(max_end, end)
            if start <= min_start:
                min_start = start
                min_start_end = end
    return count, max_end


@inline
def _insert_match(matches: Array, count: Any, start: Any, end: Any, distance: Any) -> Any:
    """Insert a match into the first `count` sorted `matches`, and return the new count."""
    row = count
    while row > 0 and matches[np.uint64(row - 1), START] > start:
        for column in range(3):
            matches[np.uint64(row), column] = matches[np.uint64(row - 1), column]
        row -= 1
    matches[np.uint64(row), START] = start
    matches[np.uint64(row), END] = end
    matches[np.uint64(row), DISTANCE] = distance
    return count + 1


@inline
def _insert_position(finder: MatchFinder, position: int, run_start: int) -> None:
    """Insert `position` at the heads of its two hash chains."""
    word = np.int64(reduce_min(reinterpret(load(finder.data, position, 8), np.int64)))
    slot = np.uint64(position & (WINDOW_SIZE - 1))
    run_offset = position - run_start
    finder.run_offsets[slot] = run_offset
    for key in range(2):
        value = word & 0xFFFFFF if key == SHORT_KEY else (word ^ word >> 32) + (run_offset << 40)
        bucket = np.uint64((value * HASH_MULTIPLIER >> 64 - HASH_BITS) & 2**HASH_BITS - 1)
        finder.chains[key, slot] = finder.heads[key, bucket]
        finder.heads[key, bucket] = position


@inline
def _find_match_end(data: Array, start: int, distance: int, stop: int) -> Any:
    """Return the first position from `start` that differs from `distance` before it, or `stop`."""
    end = start
    while end < stop:
        earlier = load(data, end - distance, COMPARE_WIDTH)
        differences = mask_bits(load(data, end, COMPARE_WIDTH) != earlier)
        if differences:
            return min(end + trailing_zeros(differences), stop)
        end += COMPARE_WIDTH
    return stop


@inline
def _find_run_end(data: Array, position: int, stop: int) -> Any:
    """Return the position after the run of equal bytes that starts at `position`."""
    if data[np.uint64(position)] == data[np.uint64(position + 1)]:
        return _find_match_end(data, position + 1, 1, stop)
    return position + 1
