"""Near-optimal LZ77 parsing for deflate, and the counting and writing of its tokens.

The parse is a shortest path through the bytes, found by dynamic programming: each position relaxes
the edges of its literal and its matches. For each length, only the match with the cheapest distance
is considered, sixteen lengths at a time.

A token is a match, as `length + (distance << LENGTH_BITS)`, or a literal, as `-1 - byte`. Costs are
integers, in whatever fraction of a bit the caller's tables use.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Bytes, Ints, inline, requires
from ...jit.simd import (
    WIDTH,
    allocate_on_stack,
    load,
    mask_bits,
    maximum,
    ramp,
    reinterpret,
    splat,
    store,
    trailing_zeros,
    where,
)
from .huffman import BITS, LENGTH
from .matches import DEFLATE_MAX_MATCH, DEFLATE_MIN_MATCH, DISTANCE, END, START, WINDOW_SIZE

# A table of costs, symbols or codes has an entry for each literal, length and distance. These are
# the offsets of the last two parts, and the size of the table.
LENGTH_OFFSET = 256
DISTANCE_OFFSET = 544
TABLE_SIZE = DISTANCE_OFFSET + WINDOW_SIZE + 1
# Both of deflate's alphabets share one numbering, with the distance symbols last.
FIRST_DISTANCE_SYMBOL = 288
DISTANCE_SYMBOL_COUNT = 32
SYMBOL_COUNT = FIRST_DISTANCE_SYMBOL + DISTANCE_SYMBOL_COUNT

LENGTH_BITS = 9
LENGTH_MASK = 2**LENGTH_BITS - 1
# The token of any literal during the parse: it has a length of 1 and no distance.
LITERAL = 1
# The cost of a position that no path has reached yet.
INFINITE_COST = 2**30
# The rows of the parse's scratch, and the number of its columns beyond the block's size.
COST, TOKEN = range(2)
SCRATCH_MARGIN = 288


class DeflateAlphabet(NamedTuple):
    """For each literal, length and distance: its symbol, and the count and value of extra bits."""

    symbols: Annotated[Ints, "33313"]
    extra_bits: Annotated[Ints, "33313"]
    extra_values: Annotated[Ints, "33313"]


class TokenCosts(NamedTuple):
    """The cost of each token, including its extra bits.

    Attributes:
        items: The cost of each literal, and from LENGTH_OFFSET on that of each length.
        distances: The costs of the distance symbols, in ascending order.
        ranks: For each distance symbol, the index of its cost in `distances`.
    """

    items: Annotated[Ints, "544"]
    distances: Annotated[Ints, "32"]
    ranks: Annotated[Ints, "32"]


@kernel
@requires("0 <= start < stop")
def parse_block(
    costs: TokenCosts,
    data: Annotated[Bytes, ">=stop"],
    start: int,
    stop: int,
    matches: Annotated[Ints, "_ 3"],
    symbols: Annotated[Ints, "33313"],
    skip_margin: int,
    scratch: Annotated[Ints, "2 >=stop-start+288"],
) -> int:
    """Find the minimum-cost tokens for a block, and return the column of the first in `scratch`.

    Args:
        costs: Read. The cost of each token.
        data: Read. The bytes to compress.
        start: The position of the block's first byte.
        stop: The position after its last byte.
        matches: Read. As `find_matches` lists them, with all that overlap the block.
        symbols: Read. The symbol of each literal, length and distance.
        skip_margin: A position is skipped if the next two cost at most its cost minus
            `skip_margin`. At 0, most of every long match is skipped, and the output grows by 0.5%.
            A negative value skips more.
        scratch: Written. Row TOKEN receives the tokens, the last in column `stop - start`.
    """
    size = stop - start
    for position in range(0, size + WIDTH + 2, WIDTH):
        store(scratch, (COST, position), splat(np.int32(INFINITE_COST), WIDTH))
    scratch[COST, 0] = 0
    # For each rank of distance symbol, the match that ends last among those that have started.
    ends = allocate_on_stack(DISTANCE_SYMBOL_COUNT, np.int32)
    distances = allocate_on_stack(DISTANCE_SYMBOL_COUNT, np.int32)
    store(ends, 0, splat(np.int32(0), DISTANCE_SYMBOL_COUNT))
    match_index = np.uint64(0)
    match_count = np.uint64(len(matches))
    position = np.int64(0)
    while position < size:
        while match_index < match_count and matches[match_index, START] <= start + position:
            symbol = symbols[np.uint64(DISTANCE_OFFSET + matches[match_index, DISTANCE])]
            rank = np.uint64(costs.ranks[np.uint64(symbol - FIRST_DISTANCE_SYMBOL)])
            end = min(matches[match_index, END], stop) - start
            if end > ends[rank]:
                ends[rank] = end
                distances[rank] = matches[match_index, DISTANCE]
            match_index += np.uint64(1)
        _relax_matches(scratch, position, ends, distances, costs)
        literal = np.uint64(data[np.uint64(start + position)])
        cost = scratch[COST, np.uint64(position)] + costs.items[literal]
        position += 1
        if cost < scratch[COST, np.uint64(position)]:
            scratch[COST, np.uint64(position)] = cost
            scratch[TOKEN, np.uint64(position)] = LITERAL
        position = _find_next_position(scratch[COST], position, size, skip_margin)
    return int(_backtrack_tokens(data[start:], scratch[TOKEN], size))


@inline
def _relax_matches(
    scratch: Array, position: int, ends: Array, distances: Array, costs: TokenCosts
) -> None:
    """Update the cost and the token of each position that a match from `position` makes cheaper."""
    cost = scratch[COST, np.uint64(position)]
    all_ends = load(ends, 0, DISTANCE_SYMBOL_COUNT)
    length = np.int64(DEFLATE_MIN_MATCH)
    while length <= DEFLATE_MAX_MATCH:
        rank_mask = mask_bits(all_ends >= np.int32(position + length))
        if not rank_mask:
            break
        rank = np.uint64(trailing_zeros(rank_mask))
        full_length = min(ends[rank] - position, DEFLATE_MAX_MATCH)
        base_cost = np.int32(cost + costs.distances[rank])
        for first in range(length, full_length + 1, WIDTH):
            lengths = ramp(WIDTH) + np.int32(first)
            new_costs = load(costs.items, LENGTH_OFFSET + first, WIDTH) + base_cost
            old_costs = load(scratch, (COST, position + first), WIDTH)
            is_better = (new_costs < old_costs) & (lengths <= np.int32(full_length))
            tokens = lengths + np.int32(distances[rank] << LENGTH_BITS)
            tokens = where(is_better, tokens, load(scratch, (TOKEN, position + first), WIDTH))
            store(scratch, (COST, position + first), where(is_better, new_costs, old_costs))
            store(scratch, (TOKEN, position + first), tokens)
        length = full_length + 1


@inline
def _find_next_position(costs: Array, position: Any, size: int, skip_margin: int) -> Any:
    """Return the first position from `position` that is not skipped, or a value >= `size`.

    Skipping loses little, because a match can start a byte or two later, usually at no extra cost.
    """
    while position < size:
        next_costs = maximum(load(costs, position + 1, WIDTH), load(costs, position + 2, WIDTH))
        visit_mask = mask_bits(load(costs, position, WIDTH) - np.int32(skip_margin) < next_costs)
        if visit_mask:
            return position + trailing_zeros(visit_mask)
        position += WIDTH
    return position


@inline
def _backtrack_tokens(data: Array, tokens: Array, size: int) -> Any:
    """Move the tokens of the best path to the end of `tokens[: size + 1]`. Return their start."""
    position = np.int64(size)
    write_index = position  # Always >= `position`, so no unread token is overwritten.
    while position > 0:
        token = np.int64(tokens[position])
        position -= token & LENGTH_MASK
        tokens[write_index] = -1 - np.int64(data[position]) if token == LITERAL else token
        write_index -= 1
    return write_index + 1


@inline
def _get_item_indices(token: int) -> tuple[int, int]:
    """Return the indices of a match's length and distance in a table of size TABLE_SIZE."""
    return LENGTH_OFFSET + (token & LENGTH_MASK), DISTANCE_OFFSET + (token >> LENGTH_BITS)


@kernel
@requires("groups >= 1")
def count_symbols(
    tokens: Ints,
    symbols: Annotated[Ints, "33313"],
    counts: Annotated[Ints, "groups 320"],
    sizes: Annotated[Ints, "groups"],
) -> None:
    """Count the symbols and the bytes in each of `len(counts)` equal, consecutive token groups.

    Args:
        tokens: Read. Matches and literals.
        symbols: Read. The symbol of each literal, length and distance.
        counts: Written; must be zeroed. The symbol frequencies of each group.
        sizes: Written. The number of bytes that each group covers.
    """
    group_count = len(counts)
    for group in range(group_count):
        size = 0
        start = group * len(tokens) // group_count
        stop = (group + 1) * len(tokens) // group_count
        for token in tokens[start:stop]:
            if token < 0:
                counts[group, np.uint64(-1 - token)] += 1
                size += 1
            else:
                length_item, distance_item = _get_item_indices(token)
                counts[group, np.uint64(symbols[length_item])] += 1
                counts[group, np.uint64(symbols[distance_item])] += 1
                size += token & LENGTH_MASK
        sizes[group] = size


@inline
def _encode_item(alphabet: DeflateAlphabet, code: Array, item: int) -> Any:
    """Return the bits for a literal, a length or a distance, lowest first, and the bit count."""
    symbol = alphabet.symbols[item]
    code_bits = np.int64(code[LENGTH, symbol])
    extra = np.int64(alphabet.extra_values[item]) << code_bits
    return code[BITS, symbol] | extra, code_bits + alphabet.extra_bits[item]


@kernel
def write_tokens(
    alphabet: DeflateAlphabet,
    tokens: Ints,
    code: Annotated[Ints, "2 320"],
    out: Bytes,
    bit_offset: int,
) -> int:
    """Append `tokens` to a deflate stream, and return the bit offset after them.

    Args:
        alphabet: Read. The symbol and the extra bits of each item.
        tokens: Read. Matches and literals.
        code: Read. The Huffman codes of both alphabets, in the rows BITS and LENGTH.
        out: Read and written. The stream, which must be zero from `bit_offset` on and have eight
            bytes of padding after its end.
        bit_offset: The number of bits that are in the stream already.
    """
    for token in tokens:
        if token < 0:
            word, bit_count = _encode_item(alphabet, code, -1 - token)
        else:
            length_item, distance_item = _get_item_indices(token)
            word, bit_count = _encode_item(alphabet, code, length_item)
            distance_word, distance_bits = _encode_item(alphabet, code, distance_item)
            word |= distance_word << bit_count
            bit_count += distance_bits
        # One store of eight bytes holds any token, together with the bits of the unfinished byte.
        byte_offset = bit_offset >> 3
        merged = (word << (bit_offset & 7)) | out[byte_offset]
        store(out, byte_offset, reinterpret(splat(merged, 1), np.uint8))
        bit_offset += bit_count
    return bit_offset
