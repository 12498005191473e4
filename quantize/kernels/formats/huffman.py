"""Build a length-limited canonical Huffman code.

Lengths are limited by halving the counts until Huffman's algorithm stays within the limit. That is
simpler than finding the optimal length-limited code, and may give a slightly longer one.
"""

from typing import Annotated, Any

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Ints, inline, requires
from ...jit.simd import allocate_on_stack

# The rows of a code: each symbol's bits, reversed as they are in the stream, and its length.
BITS, LENGTH = range(2)
# A tree over the largest of deflate's alphabets has fewer nodes than this.
MAX_NODES = 2 * 288


@kernel
@requires("2 <= leaves <= symbols <= 288")
def assign_huffman_codes(
    counts: Annotated[Ints, "symbols"],
    sorted_symbols: Annotated[Ints, "leaves"],
    max_bits: int,
    code: Annotated[Ints, "2 symbols"],
) -> None:
    """Assign a code to each symbol in `sorted_symbols`.

    Args:
        counts: Read. The frequency of each symbol.
        sorted_symbols: Read. The symbols in use, by ascending frequency.
        max_bits: The maximum code length. It must suffice for all symbols.
        code: Written; must be zeroed. It has the rows BITS and LENGTH.
    """
    weights = allocate_on_stack(MAX_NODES, np.int32)
    depths = allocate_on_stack(MAX_NODES, np.int32)
    leaf_count = len(sorted_symbols)
    for leaf in range(leaf_count):
        weights[leaf] = counts[sorted_symbols[leaf]]
    while _build_tree(weights, leaf_count, depths) > max_bits:
        for leaf in range(leaf_count):
            weights[leaf] = (weights[leaf] + 1) // 2
    for leaf in range(leaf_count):
        code[LENGTH, sorted_symbols[leaf]] = depths[leaf]
    _assign_bits(code, max_bits)


@inline
def _build_tree(weights: Array, leaf_count: int, depths: Array) -> Any:
    """Write the depth of each leaf of the Huffman tree, and return the largest.

    The leaves come first in `weights`, in ascending order. The inner nodes follow, and are created
    in ascending order too, so the minimum is always at the front of one of these two queues.
    """
    parents = allocate_on_stack(MAX_NODES, np.int32)
    next_leaf = 0
    next_inner = leaf_count
    root = 2 * leaf_count - 2
    for node in range(leaf_count, root + 1):
        weights[node] = 0
        for _ in range(2):
            has_inner = next_inner < node
            has_leaf = next_leaf < leaf_count
            if has_leaf and not (has_inner and weights[next_inner] < weights[next_leaf]):
                child = next_leaf
                next_leaf += 1
            else:
                child = next_inner
                next_inner += 1
            weights[node] += weights[child]
            parents[child] = node
    depths[root] = 0
    for node in range(root - 1, -1, -1):
        depths[node] = depths[parents[node]] + 1
    return depths[0]


@inline
def _assign_bits(code: Array, max_bits: int) -> None:
    """Assign canonical codes in order of length, as in RFC 1951, section 3.2.2."""
    value = 0
    for length in range(1, max_bits + 1):
        for symbol in range(code.shape[1]):
            if code[LENGTH, symbol] == length:
                for bit in range(length):
                    code[BITS, symbol] |= (value >> bit & 1) << (length - 1 - bit)
                value += 1
        value *= 2
