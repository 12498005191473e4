"""Compress rows of pixels to a zlib stream."""

from typing import NamedTuple

import deflate
import numpy as np

from .....image.indexed import NO_MATCHES
from .....jit.signature import Array
from .....kernels.formats import deflate as parsing
from .....kernels.formats import matches as matching
from .....kernels.formats.matches import END, PADDING, START, WINDOW_SIZE
from .....utils.threads import run_parallel, split_range
from .blocks import DeflateBlock, count_symbols, split_into_blocks
from .symbols import estimate_costs, estimate_initial_counts, get_alphabet
from .writer import BitWriter, CodedBlock

# This header declares deflate with a 32 KiB window, at the highest level.
ZLIB_HEADER = b"\x78\xda"
# An empty stored block consists of a header of zero bits, padding to a byte, and LEN and NLEN.
STORED_HEADER_BITS = 3
EMPTY_STORED_LENGTHS = b"\0\0\xff\xff"
# Upper bound on the size of a dynamic block header.
MAX_HEADER_BYTES = 320

# The input is split into segments for parallel compression. The run limit is approximate. The
# segments depend only on the data, so the output is the same for any thread count.
MAX_SEGMENT_BYTES = 2**22
MAX_SEGMENT_RUNS = 2**19
# The first parse proceeds in chunks of at least MIN_CHUNK_MATCHES matches. Each takes its costs
# from the symbol counts of those before it, which decay by COUNT_DECAY per chunk.
MIN_CHUNK_MATCHES = 1024
MAX_CHUNK_COUNT = 64
COUNT_DECAY = 0.65
# The total weight, in symbols, of the initial estimate in those counts.
PRIOR_WEIGHT = 300


class _DeflateEffort(NamedTuple):
    """The search limits of one effort level."""

    probes: tuple[int, int]  # `max_probes` and `covered_probes` of `MatchFinder`
    hinted_probes: tuple[int, int]  # the same if there are hints
    skip_margin: int  # as in `parse_block`
    reparse_count: int  # iterations that parse each block again, with the costs of its own symbols


EFFORTS = {
    "thorough": _DeflateEffort((16, 4), hinted_probes=(6, 4), skip_margin=-4, reparse_count=0),
    "best": _DeflateEffort((256, 256), hinted_probes=(256, 256), skip_margin=24, reparse_count=2),
}
# The parses of a block in each such iteration, of which the smallest is kept.
PASSES_PER_BLOCK = 3


def compress_zlib(
    rows: Array, stride: int, effort: str, jobs: int | None, hints: Array = NO_MATCHES
) -> bytes:
    """Return the zlib stream of `rows`.

    Args:
        rows: (n,) uint8, the concatenated rows.
        stride: The bytes in a row, which is the distance of a match with the row above.
        effort: Either "thorough" or "best".
        jobs: The maximum thread count, or None for all cores.
        hints: (n, 3) int32, the START, END and DISTANCE of likely matches, in ascending order.
    """
    padded = np.concatenate([rows, np.zeros(PADDING, np.uint8)])
    # The divisions round up, to give the fewest segments of about equal size.
    run_count = _count_runs(rows)
    segment_count = max(-(-len(rows) // MAX_SEGMENT_BYTES), -(-run_count // MAX_SEGMENT_RUNS))
    segments = split_range(len(rows), -(-len(rows) // segment_count))
    hint_starts = hints[:, START].astype(np.int64)
    compressed = {}

    def compress_span(span: tuple[int, int]) -> None:
        start, stop = span
        # Positions count from the window before the segment, which keeps them within 32 bits.
        origin = max(start - WINDOW_SIZE, 0)
        first_hint, stop_hint = hint_starts.searchsorted([start, stop])
        span_hints = hints[first_hint:stop_hint] - np.array([origin, origin, 0], np.int32)
        parser = _Lz77Parser(padded[origin : stop + PADDING], stride, span_hints, EFFORTS[effort])
        blocks = parser.encode_blocks(start - origin, stop - origin)
        compressed[span] = _write_segment(blocks, stop - start, is_last=stop == len(rows))

    run_parallel(compress_span, segments, jobs)
    checksum = deflate.adler32(rows.data).to_bytes(4)
    return b"".join([ZLIB_HEADER, *(compressed[span] for span in segments), checksum])


class _Lz77Parser:
    """Parses any range of a buffer, whose matches are found only once."""

    def __init__(self, data: Array, stride: int, hints: Array, effort: _DeflateEffort) -> None:
        """Find the matches in `data`, which ends with PADDING bytes that are not compressed."""
        self._data = data
        self._effort = effort
        self._matches = _find_matches(data, stride, hints, effort)
        self._max_ends = np.maximum.accumulate(self._matches[:, END])
        self._scratch = np.empty((2, len(data) + parsing.SCRATCH_MARGIN), np.int32)

    def encode_blocks(self, start: int, stop: int) -> list[CodedBlock]:
        """Return the blocks for the bytes from `start` to `stop`."""
        blocks = split_into_blocks(self._parse_adaptively(start, stop), start)
        coded = [CodedBlock.from_tokens(block.tokens) for block in blocks]
        for iteration in range(self._effort.reparse_count):
            if iteration:
                blocks = split_into_blocks(np.concatenate([block.tokens for block in coded]), start)
            coded = [self._reparse_block(block) for block in blocks]
        return coded

    def _parse_adaptively(self, start: int, stop: int) -> Array:
        """Return the tokens of one pass, in which the costs follow the symbols parsed so far."""
        chunk_matches = max(len(self._matches) // MAX_CHUNK_COUNT, MIN_CHUNK_MATCHES)
        boundaries = self._matches[chunk_matches::chunk_matches, START].tolist()
        chunk_stops = [*sorted({position for position in boundaries if position > start}), stop]
        prior = estimate_initial_counts(self._data[start:stop])
        counts = count_symbols(self._parse_range(start, chunk_stops[0], prior)).astype(float)
        prior *= PRIOR_WEIGHT / prior.sum()
        chunks = []
        for chunk_stop in chunk_stops:
            tokens = self._parse_range(start, chunk_stop, counts + prior)
            counts = counts * COUNT_DECAY + count_symbols(tokens)
            start = chunk_stop
            if chunk_stop < stop and tokens[-1] > 0:
                # The boundary may have truncated the last match, so the next chunk parses it again.
                start -= int(tokens[-1]) & parsing.LENGTH_MASK
                tokens = tokens[:-1]
            chunks.append(tokens)
        return np.concatenate(chunks)

    def _reparse_block(self, block: DeflateBlock) -> CodedBlock:
        """Return the smallest of several parses, each of which uses the previous one's costs."""
        counts = count_symbols(block.tokens)
        passes = []
        for _ in range(PASSES_PER_BLOCK):
            tokens = self._parse_range(block.start, block.stop, counts)
            passes.append(CodedBlock.from_tokens(tokens))
            counts = passes[-1].counts
        return min(passes, key=CodedBlock.count_bits)

    def _parse_range(self, start: int, stop: int, counts: Array) -> Array:
        """Return the minimum-cost tokens for a byte range, given symbol frequencies `counts`."""
        # With a key of the array's dtype, NumPy does not convert the whole array.
        first_match = self._max_ends.searchsorted(np.int32(start))
        first_token = parsing.parse_block(
            estimate_costs(counts),
            self._data,
            start,
            stop,
            self._matches[first_match:],
            get_alphabet().symbols,
            self._effort.skip_margin,
            self._scratch,
        )
        return self._scratch[parsing.TOKEN, first_token : stop - start + 1].copy()


def _find_matches(data: Array, stride: int, hints: Array, effort: _DeflateEffort) -> Array:
    """Return the (n, 3) matches in all of `data` but its last PADDING bytes."""
    max_probes, covered_probes = effort.hinted_probes if len(hints) else effort.probes
    finder = matching.MatchFinder(
        data,
        # Position -WINDOW_SIZE is outside every window, so it terminates a chain.
        heads=np.full((2, 2**matching.HASH_BITS), -WINDOW_SIZE, np.int32),
        chains=np.empty((2, WINDOW_SIZE), np.int32),
        run_offsets=np.empty(WINDOW_SIZE, np.int32),
        match_ends=np.zeros(WINDOW_SIZE, np.int32),
        hints=hints,
        size=len(data) - PADDING,
        stride=stride,
        max_probes=max_probes,
        covered_probes=covered_probes,
    )
    capacity = matching.MATCHES_PER_RUN * _count_runs(data) + matching.SPARE_MATCHES
    matches = np.empty((capacity, 3), np.int32)
    return matches[: matching.find_matches(finder, matches)]


def _count_runs(data: Array) -> int:
    return int(np.count_nonzero(data[1:] != data[:-1])) + 1


def _write_segment(blocks: list[CodedBlock], size: int, is_last: bool) -> bytes:
    """Return the deflate stream of one segment, whose `blocks` cover `size` input bytes."""
    # No code is longer than two bytes, and no match costs more than its literals could.
    writer = BitWriter(capacity=2 * size + MAX_HEADER_BYTES * (len(blocks) + 1))
    for block in blocks:
        writer.write_block(block, is_final=is_last and block is blocks[-1])
    if is_last:
        return writer.to_bytes()
    # An empty stored block ends on a whole byte, so that the next segment can be appended.
    return writer.to_bytes(zero_bits=STORED_HEADER_BITS) + EMPTY_STORED_LENGTHS
