"""Split a parse into blocks, where new Huffman codes save more than their header costs."""

import itertools
from typing import NamedTuple

import numpy as np

from .....jit.signature import Array
from .....kernels.formats import deflate as kernels
from .....kernels.formats.deflate import FIRST_DISTANCE_SYMBOL, SYMBOL_COUNT
from .symbols import get_alphabet

# Block boundaries lie between groups of tokens. These bound the size and the number of groups.
MIN_GROUP_TOKENS = 64
MAX_GROUP_COUNT = 128
# A header is estimated as HEADER_BITS + HEADER_BITS_PER_SYMBOL × the number of symbols in use.
HEADER_BITS = 120
HEADER_BITS_PER_SYMBOL = 3.5


class DeflateBlock(NamedTuple):
    """A range of the input that has its own Huffman codes."""

    start: int
    stop: int
    tokens: Array  # a parse of it


def count_symbols(tokens: Array) -> Array:
    """Return the frequency of each symbol in `tokens`."""
    counts, _ = _count_by_group(tokens, 1)
    return np.asarray(counts[0])


def split_into_blocks(tokens: Array, start: int) -> list[DeflateBlock]:
    """Return the blocks for `tokens`, the first of which is at byte offset `start`."""
    group_count = min(len(tokens) // MIN_GROUP_TOKENS + 1, MAX_GROUP_COUNT)
    counts, sizes = _count_by_group(tokens, group_count)
    # Element n of `cumulative` and of `positions` is the prefix sum over the first n groups.
    cumulative = np.cumulative_sum(counts, axis=0, dtype=np.int32, include_initial=True)
    positions = list(itertools.accumulate(sizes.tolist(), initial=start))
    # Only the symbols in use affect an estimate, and they are usually a third of all.
    is_used = cumulative[-1] > 0
    is_used[[0, FIRST_DISTANCE_SYMBOL]] = True  # Neither alphabet may be empty.
    literal_count = np.count_nonzero(is_used[:FIRST_DISTANCE_SYMBOL])
    splits = _find_splits(cumulative[:, is_used], int(literal_count), 0, group_count)
    boundaries = [0, *splits, group_count]
    offsets = [group * len(tokens) // group_count for group in range(group_count + 1)]
    return [
        DeflateBlock(positions[first], positions[stop], tokens[offsets[first] : offsets[stop]])
        for first, stop in itertools.pairwise(boundaries)
    ]


def _count_by_group(tokens: Array, group_count: int) -> tuple[Array, Array]:
    """Return the symbol frequencies and the byte size of each of `group_count` token groups."""
    counts = np.zeros((group_count, SYMBOL_COUNT), np.int32)
    sizes = np.empty(group_count, np.int32)
    kernels.count_symbols(tokens, get_alphabet().symbols, counts, sizes)
    return counts, sizes


def _find_splits(cumulative: Array, literal_count: int, first: int, stop: int) -> list[int]:
    """Return the group indices of the block boundaries, by recursive bisection at the best one."""
    before = _estimate_bits(cumulative[first + 1 : stop + 1] - cumulative[first], literal_count)
    after = _estimate_bits(cumulative[stop] - cumulative[first + 1 : stop + 1], literal_count)
    after[-1] = 0  # Splitting at `stop` leaves one block, which needs no second header.
    split = first + 1 + int(np.argmin(before + after))
    if split == stop:
        return []
    earlier = _find_splits(cumulative, literal_count, first, split)
    return [*earlier, split, *_find_splits(cumulative, literal_count, split, stop)]


def _estimate_bits(counts: Array, literal_count: int) -> Array:
    """Return, for each row of counts, the entropy of its symbols plus the bits of a header.

    The first `literal_count` columns are the alphabet of literals and lengths.
    """
    alphabet_totals = np.add.reduceat(counts, [0, literal_count], axis=1)
    entropy = _sum_n_log_n(alphabet_totals) - _sum_n_log_n(counts)
    header = HEADER_BITS + HEADER_BITS_PER_SYMBOL * np.count_nonzero(counts, axis=1)
    # Rounding keeps the last bits of the logarithm, which differ between CPUs, out of the result.
    return np.asarray(np.rint(entropy + header))


def _sum_n_log_n(counts: Array) -> Array:
    return np.asarray((counts * np.log2(np.maximum(counts, 1))).sum(axis=1))
