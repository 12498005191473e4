"""Build deflate's Huffman codes, and write blocks of tokens as a bitstream."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from .....jit.signature import Array
from .....kernels.formats import deflate as kernels
from .....kernels.formats.deflate import FIRST_DISTANCE_SYMBOL
from .....kernels.formats.huffman import LENGTH, assign_huffman_codes
from .blocks import count_symbols
from .symbols import END_OF_BLOCK, get_alphabet, get_extra_bit_counts

# The longest code for a literal, a match length or a distance, in bits.
MAX_CODE_BITS = 15
DYNAMIC_BLOCK_TYPE = 2
# A block header codes the code lengths with a third Huffman code. This is that code's limit in
# bits, and the order in which the header lists its lengths.
MAX_HEADER_CODE_BITS = 7
HEADER_SYMBOL_ORDER = 16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15
# Minimum number of code lengths that a header lists for each of the three codes.
MIN_LITERAL_CODES = 257
MIN_DISTANCE_CODES = 1
MIN_HEADER_CODES = 4

# (value, bit count). The value is written least significant bit first.
type BitField = tuple[int, int]
# (code length or repeat symbol, extra value, extra bit count) in a block header.
_HeaderSymbol = tuple[int, int, int]


class _RepeatCode(NamedTuple):
    """A header symbol for a run of equal code lengths. Its extra bits count from `min_run`."""

    symbol: int
    min_run: int
    extra_bits: int


REPEAT_PREVIOUS = _RepeatCode(symbol=16, min_run=3, extra_bits=2)
REPEAT_FEW_ZEROS = _RepeatCode(symbol=17, min_run=3, extra_bits=3)
REPEAT_MANY_ZEROS = _RepeatCode(symbol=18, min_run=11, extra_bits=7)


def build_huffman_code(counts: Array, max_bits: int) -> Array:
    """Return rows BITS and LENGTH of the code for frequencies `counts`. Unused symbols get 0."""
    counts = counts.astype(np.int32)
    if np.count_nonzero(counts) < 2:  # A complete code needs at least two symbols.
        counts[:2] = np.maximum(counts[:2], 1)
    sorted_symbols = counts.argsort(kind="stable")[-np.count_nonzero(counts) :]
    code = np.zeros((2, len(counts)), np.int32)
    assign_huffman_codes(counts, sorted_symbols.astype(np.int32), max_bits, code)
    return code


def _encode_block_header(code: Array, is_final: bool) -> BitField:
    """Return the header of a dynamic block, given the `code` of a `CodedBlock`."""
    literal_lengths = _strip_trailing_zeros(code[LENGTH, :FIRST_DISTANCE_SYMBOL].tolist())
    distance_lengths = _strip_trailing_zeros(code[LENGTH, FIRST_DISTANCE_SYMBOL:].tolist())
    symbols = _encode_runs(literal_lengths + distance_lengths)
    counts = np.bincount([symbol for symbol, _, _ in symbols], minlength=len(HEADER_SYMBOL_ORDER))
    codes, lengths = build_huffman_code(counts, MAX_HEADER_CODE_BITS).tolist()
    listed_lengths = _strip_trailing_zeros([lengths[symbol] for symbol in HEADER_SYMBOL_ORDER])
    listed_lengths += [0] * (MIN_HEADER_CODES - len(listed_lengths))

    fields = [
        (int(is_final), 1),
        (DYNAMIC_BLOCK_TYPE, 2),
        (len(literal_lengths) - MIN_LITERAL_CODES, 5),
        (len(distance_lengths) - MIN_DISTANCE_CODES, 5),
        (len(listed_lengths) - MIN_HEADER_CODES, 4),
    ]
    fields += [(length, 3) for length in listed_lengths]
    for symbol, extra_value, extra_bits in symbols:
        code_bits = lengths[symbol]
        fields.append((codes[symbol] | (extra_value << code_bits), code_bits + extra_bits))
    return _concatenate_fields(fields)


def _concatenate_fields(fields: list[BitField]) -> BitField:
    joined_value = 0
    joined_bit_count = 0
    for value, bit_count in fields:
        joined_value |= value << joined_bit_count
        joined_bit_count += bit_count
    return joined_value, joined_bit_count


def _strip_trailing_zeros(lengths: list[int]) -> list[int]:
    return list(bytes(lengths).rstrip(b"\0"))


def _encode_runs(lengths: list[int]) -> list[_HeaderSymbol]:
    """Return the code lengths as header symbols, with repeat symbols for their runs."""
    symbols = []
    for length, run in groupby(lengths):
        remaining = len(list(run))
        single = length, 0, 0
        if length:  # Any length but 0 must be written once before it can be repeated.
            symbols.append(single)
            remaining -= 1
        while remaining >= REPEAT_PREVIOUS.min_run:
            repeat = _select_repeat_code(length, remaining)
            extra_value = min(remaining - repeat.min_run, (1 << repeat.extra_bits) - 1)
            symbols.append((repeat.symbol, extra_value, repeat.extra_bits))
            remaining -= repeat.min_run + extra_value
        symbols += [single] * remaining
    return symbols


def _select_repeat_code(length: int, run: int) -> _RepeatCode:
    """Return the repeat symbol that covers the most of a run of the code length `length`."""
    if length:
        return REPEAT_PREVIOUS
    return REPEAT_MANY_ZEROS if run >= REPEAT_MANY_ZEROS.min_run else REPEAT_FEW_ZEROS


class CodedBlock(NamedTuple):
    """The tokens of a block, with the Huffman codes that are built for them."""

    tokens: Array
    counts: Array  # the symbol frequencies
    code: Array  # the Huffman codes of both alphabets, concatenated along axis 1

    @classmethod
    def from_tokens(cls, tokens: Array) -> CodedBlock:
        """Return a block with Huffman codes built for `tokens`."""
        counts = count_symbols(tokens)
        counts[END_OF_BLOCK] = 1
        literal_code = build_huffman_code(counts[:FIRST_DISTANCE_SYMBOL], MAX_CODE_BITS)
        distance_code = build_huffman_code(counts[FIRST_DISTANCE_SYMBOL:], MAX_CODE_BITS)
        return cls(tokens, counts, np.concatenate([literal_code, distance_code], axis=1))

    def count_bits(self) -> int:
        """Return the size of the block in bits, with its header."""
        _, header_bits = _encode_block_header(self.code, is_final=False)
        symbol_bits = get_extra_bit_counts() + self.code[LENGTH]
        return header_bits + int(self.counts @ symbol_bits)


class BitWriter:
    """A buffer of a fixed capacity in bytes, to which bits are appended in deflate's order."""

    def __init__(self, capacity: int) -> None:
        self._buffer = np.zeros(capacity, np.uint8)
        self._bit_count = 0

    def write_block(self, block: CodedBlock, is_final: bool) -> None:
        """Append a dynamic block."""
        self._write_field(_encode_block_header(block.code, is_final))
        self._bit_count = kernels.write_tokens(
            get_alphabet(), block.tokens, block.code, self._buffer, self._bit_count
        )
        self._write_field(block.code[:, END_OF_BLOCK].tolist())

    def to_bytes(self, zero_bits: int = 0) -> bytes:
        """Return the written bits followed by `zero_bits` zeros, padded to a whole byte."""
        return self._buffer[: (self._bit_count + zero_bits + 7) // 8].tobytes()

    def _write_field(self, field: BitField) -> None:
        value, field_bits = field
        start, bits_in_use = divmod(self._bit_count, 8)
        merged = value << bits_in_use | int(self._buffer[start])
        size = (bits_in_use + field_bits + 7) // 8
        self._buffer.data[start : start + size] = merged.to_bytes(size, "little")
        self._bit_count += field_bits
