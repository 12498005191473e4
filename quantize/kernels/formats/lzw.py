"""GIF's LZW compression.

`compress_lzw` codes pixels without loss, greedily taking the longest string in the table. Unlike
plain LZW, it accepts two indices for a pixel, and it keeps a full table for as long as that
compresses well. Both can shorten the output, at the cost of a search.

The lossy encoder chooses its codes together with the pixels, before the size of the colour table
is known. It numbers them as if there were 256 symbols. `pack_codes` writes such codes to a file's
bytes, and `expand_codes` decodes them.
"""

from typing import Annotated, Any

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Bytes, Ints, inline, requires

# The size of a full table, since GIF's codes have at most 12 bits.
MAX_CODES = 4096

# In the lossy encoder's numbering, this symbol leaves a pixel unchanged from the previous frame.
KEEP = 0
# In that numbering, this is GIF's clear code, which resets the table.
CLEAR_CODE = 256
# In that numbering, this is the first code for a string of several symbols.
FIRST_STRING_CODE = 258

# Number of codes between the staleness checks that `compress_lzw` makes on a full table.
CODES_PER_CHECK = 64

# The columns of `stack`: a string's code, and the position of the pixel after the string.
CODE, END = range(2)
# The columns of `links`: the code of a string without its last symbol, and that symbol.
PREFIX, SYMBOL = range(2)
# The columns of `strings`: the offset of a string's first occurrence in the output, and its length.
START, LENGTH = range(2)


@inline
def is_table_stale(recent_pixel_count: int, recent_cost: int, pixel_count: int, cost: int) -> bool:
    """Return whether a full table should be reset, because it compresses worse than it did.

    The test is `recent_pixel_count / recent_cost < pixel_count / cost`, the average since the last
    reset. Both costs have the same unit, such as bits or codes.
    """
    return recent_pixel_count * cost < pixel_count * recent_cost


@inline
def _reset_code_width(depth: int) -> tuple[int, int]:
    """Return the code width in bits, and the next free code, of an empty table."""
    # The symbols are followed by the clear code and the end code.
    return depth + 1, (1 << depth) + 2


@inline
def _advance_code_width(width: int, next_code: int) -> tuple[int, int]:
    """Return the code width in bits, and the next free code, after one more code is written.

    Each code adds a string to the table until that is full. Codes grow by a bit when the new
    string's code does not fit the old width.
    """
    if next_code == MAX_CODES:
        return width, next_code
    if next_code == 1 << width:
        width += 1
    return width, next_code + 1


@inline
def _write_code(code: int, width: int, out: Array, bit_offset: int) -> int:
    """Write a code at `bit_offset`, low bits first, and return the bit offset after it.

    The later bytes are overwritten, so only the very first byte of `out` needs to start as zero.
    """
    byte_offset = bit_offset >> 3
    shifted = code << (bit_offset & 7)
    out[byte_offset] |= shifted & 255
    out[byte_offset + 1] = (shifted >> 8) & 255
    out[byte_offset + 2] = shifted >> 16
    return bit_offset + width


@inline
def _write_end_code(clear_code: int, width: int, out: Array, bit_offset: int) -> int:
    """Write the end code at `bit_offset`, and return the length of the output in bytes."""
    end_code = clear_code + 1
    return (_write_code(end_code, width, out, bit_offset) + 7) // 8


@inline
def _find_longest_string(
    indices: Array,
    alternatives: Array,
    position: int,
    can_vary_first: bool,
    children: Array,
    stack: Array,
) -> tuple[Any, Any]:
    """Return the code of the longest string that matches the pixels at `position`, and its end.

    The search is depth first. It follows `indices`, and pushes onto `stack` each string
    that takes an alternative instead. The first pixel may do so only if `can_vary_first`.
    """
    stack[0, CODE], stack[0, END] = indices[position], position + 1
    stack[1, CODE], stack[1, END] = alternatives[position], position + 1
    stack_size = 2 if can_vary_first and alternatives[position] != indices[position] else 1
    best_code, best_end = np.int64(indices[position]), np.int64(position + 1)
    while stack_size:
        stack_size -= 1
        code, end = np.int64(stack[stack_size, CODE]), np.int64(stack[stack_size, END])
        while end < len(indices):
            alternative = alternatives[end]
            if alternative != indices[end] and children[code, alternative]:
                stack[stack_size, CODE] = children[code, alternative]
                stack[stack_size, END] = end + 1
                stack_size += 1
            child = children[code, indices[end]]
            if not child:
                break
            code = np.int64(child)
            end += 1
        if end > best_end:
            best_code, best_end = code, end
    return best_code, best_end


@inline
def _add_string(children: Array, links: Array, code: int, prefix: int, symbol: int) -> None:
    """Define `code` as the string `prefix` followed by `symbol`."""
    children[prefix, symbol] = code
    links[code, PREFIX] = prefix
    links[code, SYMBOL] = symbol


@inline
def _remove_strings(children: Array, links: Array, first_code: int) -> None:
    """Empty a full table, touching only the entries of `children` that its strings have set."""
    for code in range(first_code, MAX_CODES):
        children[links[code, PREFIX], links[code, SYMBOL]] = 0


@kernel
@requires("n >= 1", "2 <= depth <= 8")
def compress_lzw(
    indices: Annotated[Bytes, "n"],
    alternatives: Annotated[Bytes, "n"],
    depth: int,
    children: Annotated[Ints, "4096 _"],
    links: Annotated[Ints, "4096 2"],
    stack: Annotated[Ints, "4096 2"],
    out: Annotated[Bytes, ">=n*8//5+16"],
) -> int:
    """Compress pixels to a GIF code stream, and return its length in bytes.

    Args:
        indices: (n,) index of each pixel, below 2**depth. Read.
        alternatives: (n,) equivalent index, such as the transparent one for an unchanged pixel, or
            else the same as in `indices`. Read.
        depth: The bits per index, which GIF calls the minimum code size.
        children: (4096, 2**depth) scratch, which must be zeros. It holds the code of each string
            followed by each symbol, or 0 if that is not in the table.
        links: (4096, 2) scratch for the PREFIX and the SYMBOL of each string.
        stack: (4096, 2) scratch for the search.
        out: (at least n × 8 // 5 + 16,) bytes of the stream. Written.
    """
    clear_code = 1 << depth
    width, next_code = _reset_code_width(depth)
    out[0] = 0
    bit_offset = _write_code(clear_code, width, out, 0)
    position = 0
    can_vary_first = True
    # The pixel position and the bit offset of the last table reset.
    reset_position = reset_bit_offset = 0
    # The pixel at which the table filled up or was last checked, and the codes since it filled up.
    check_position = 0
    codes_since_full = 0
    while position < len(indices):
        code, position = _find_longest_string(
            indices, alternatives, position, can_vary_first, children, stack
        )
        bit_offset = _write_code(code, width, out, bit_offset)
        has_more = position < len(indices)
        is_full = next_code == MAX_CODES
        # A new string ends with the next pixel's index, so that pixel can no longer vary.
        can_vary_first = is_full
        if not is_full:
            if has_more:
                _add_string(children, links, next_code, code, indices[position])
            width, next_code = _advance_code_width(width, next_code)
            check_position = position
            codes_since_full = 0
            continue
        codes_since_full += 1
        if codes_since_full % CODES_PER_CHECK == 0 and has_more:
            recent_bits = CODES_PER_CHECK * width
            bits_since_reset = bit_offset - reset_bit_offset
            recent_pixels = position - check_position
            pixels_since_reset = position - reset_position
            if is_table_stale(recent_pixels, recent_bits, pixels_since_reset, bits_since_reset):
                bit_offset = _write_code(clear_code, width, out, bit_offset)
                width, next_code = _reset_code_width(depth)
                _remove_strings(children, links, next_code)
                reset_position, reset_bit_offset = position, bit_offset
            check_position = position
    return _write_end_code(clear_code, width, out, bit_offset)


@kernel
@requires("2 <= depth <= 8")
def pack_codes(
    codes: Annotated[Ints, "n"], indices: Ints, depth: int, out: Annotated[Bytes, ">=2*n+8"]
) -> int:
    """Write the lossy encoder's codes as a GIF code stream, and return its length in bytes.

    Args:
        codes: (n,) codes that are numbered as for 256 symbols, and start with CLEAR_CODE. Read.
        indices: (symbols,) index in the file's colour table of each symbol, below 2**depth. Read.
        depth: The bits per index, which GIF calls the minimum code size.
        out: (at least 2 × n + 8,) bytes of the stream. Written.
    """
    clear_code = 1 << depth
    width, next_code = _reset_code_width(depth)
    out[0] = 0
    bit_offset = 0
    for code in codes:
        renumbered = indices[code] if code < CLEAR_CODE else code - CLEAR_CODE + clear_code
        bit_offset = _write_code(renumbered, width, out, bit_offset)
        if code == CLEAR_CODE:
            width, next_code = _reset_code_width(depth)
        else:
            width, next_code = _advance_code_width(width, next_code)
    return _write_end_code(clear_code, width, out, bit_offset)


@kernel
def expand_codes(codes: Ints, strings: Annotated[Ints, "4096 2"], out: Bytes) -> None:
    """Decode the lossy encoder's codes to symbols.

    Args:
        codes: (n,) codes that are numbered as for 256 symbols. Read.
        strings: (4096, 2) scratch for the START and the LENGTH of each string in `out`.
        out: (pixels,) symbol of each pixel that the codes cover. Written.
    """
    position = 0
    next_code = FIRST_STRING_CODE
    for code in codes:
        if code == CLEAR_CODE:
            next_code = FIRST_STRING_CODE
            continue
        is_symbol = code < CLEAR_CODE
        length = 1 if is_symbol else strings[code, LENGTH]
        for step in range(length):
            out[position + step] = code if is_symbol else out[strings[code, START] + step]
        if next_code < MAX_CODES:
            # The new string is this one and the symbol that will follow it in the output.
            strings[next_code, START] = position
            strings[next_code, LENGTH] = length + 1
            next_code += 1
        position += length
