"""Deflate's symbols, and estimates of their costs.

The kernels index their tables by item: the 256 literals come first, each match length is at
`LENGTH_OFFSET + length`, and each distance is at `DISTANCE_OFFSET + distance`.
"""

import functools

import numpy as np

from .....jit.signature import Array
from .....kernels.formats.deflate import (
    DISTANCE_OFFSET,
    FIRST_DISTANCE_SYMBOL,
    LENGTH_OFFSET,
    SYMBOL_COUNT,
    TABLE_SIZE,
    DeflateAlphabet,
    TokenCosts,
)
from .....kernels.formats.matches import DEFLATE_MAX_MATCH, DEFLATE_MIN_MATCH, WINDOW_SIZE

END_OF_BLOCK = 256
FIRST_LENGTH_SYMBOL = 257
MAX_LENGTH_SYMBOL = 285

# The scale of the fixed-point costs.
COST_UNITS_PER_BIT = 8
# This is added to each count, so that a symbol that has not occurred yet has a finite cost.
PSEUDOCOUNT = 0.4
# The estimated length of a symbol's code is clamped to this range.
MIN_ESTIMATED_BITS = 1
MAX_ESTIMATED_BITS = 14
# The initial estimate counts the literals in the first INITIAL_SAMPLE_BYTES, and gives each length
# and distance symbol INITIAL_MATCH_FRACTION of their total.
INITIAL_SAMPLE_BYTES = 2**18
INITIAL_MATCH_FRACTION = 1 / 64


def estimate_initial_counts(data: Array) -> Array:
    """Return approximate symbol frequencies for the first parse of `data`."""
    sample = data[:INITIAL_SAMPLE_BYTES]
    # A byte that repeats the previous one will probably be part of a match.
    starts_run = sample[1:] != sample[:-1]
    counts = np.bincount(sample[1:][starts_run], minlength=SYMBOL_COUNT) + 1.0
    counts[FIRST_LENGTH_SYMBOL:] = counts.sum() * INITIAL_MATCH_FRACTION
    return counts


def estimate_costs(counts: Array) -> TokenCosts:
    """Return the fixed-point token costs for the symbol frequencies `counts`."""
    smoothed = counts + PSEUDOCOUNT
    counts_by_alphabet = smoothed[:FIRST_DISTANCE_SYMBOL], smoothed[FIRST_DISTANCE_SYMBOL:]
    code_bits = np.concatenate([np.log2(part.sum() / part) for part in counts_by_alphabet])
    bits = code_bits.clip(MIN_ESTIMATED_BITS, MAX_ESTIMATED_BITS) + get_extra_bit_counts()
    costs = np.rint(bits * COST_UNITS_PER_BIT).astype(np.int32)
    distance_costs = costs[FIRST_DISTANCE_SYMBOL:]
    order = np.argsort(distance_costs, kind="stable")
    return TokenCosts(
        items=costs[get_alphabet().symbols[:DISTANCE_OFFSET]],
        distances=distance_costs[order],
        ranks=np.argsort(order).astype(np.int32),
    )


@functools.cache
def get_extra_bit_counts() -> Array:
    """Return the number of bits that follow the code of each symbol."""
    bits = np.zeros(SYMBOL_COUNT, np.int64)
    bits[get_alphabet().symbols] = get_alphabet().extra_bits
    return bits


@functools.cache
def get_alphabet() -> DeflateAlphabet:
    """Return deflate's symbol and extra bits for every item."""
    table = np.zeros((3, TABLE_SIZE), np.int32)
    symbols, extra_bits, extra_values = table
    symbols[:LENGTH_OFFSET] = range(LENGTH_OFFSET)  # A literal is its symbol.

    length_items = slice(LENGTH_OFFSET + DEFLATE_MIN_MATCH, LENGTH_OFFSET + DEFLATE_MAX_MATCH + 1)
    length_count = DEFLATE_MAX_MATCH - DEFLATE_MIN_MATCH + 1
    table[:, length_items] = _build_log_buckets(length_count, FIRST_LENGTH_SYMBOL, mantissa_bits=2)
    distance_items = slice(DISTANCE_OFFSET + 1, DISTANCE_OFFSET + WINDOW_SIZE + 1)
    table[:, distance_items] = _build_log_buckets(
        WINDOW_SIZE, FIRST_DISTANCE_SYMBOL, mantissa_bits=1
    )

    # The longest match has a separate symbol, without extra bits.
    symbols[LENGTH_OFFSET + DEFLATE_MAX_MATCH] = MAX_LENGTH_SYMBOL
    extra_bits[LENGTH_OFFSET + DEFLATE_MAX_MATCH] = 0
    extra_values[LENGTH_OFFSET + DEFLATE_MAX_MATCH] = 0
    return DeflateAlphabet(symbols, extra_bits, extra_values)


def _build_log_buckets(value_count: int, first_symbol: int, mantissa_bits: int) -> Array:
    """Return rows of symbols, extra bit counts and extra values for `range(value_count)`.

    Deflate codes a length or a distance like a floating-point number. The symbol encodes the
    position of the leading one and the next `mantissa_bits`. The rest are extra bits.
    """
    values = np.arange(value_count)
    _, bit_lengths = np.frexp(values)
    extra_bits = np.maximum(bit_lengths - 1 - mantissa_bits, 0)
    symbols = first_symbol + (extra_bits << mantissa_bits) + (values >> extra_bits)
    extra_values = values & ((1 << extra_bits) - 1)
    return np.array([symbols, extra_bits, extra_values])
