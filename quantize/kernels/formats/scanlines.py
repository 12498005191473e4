"""Pack and unpack rows of indices, and reverse PNG's row filters."""

from typing import Annotated

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Bytes, inline, requires
from ...jit.simd import Lanes, convert, load, minimum, splat, store, where

# PNG's filter types, by their numbers in a file.
NONE, SUB, UP, AVERAGE, PAETH = range(5)
# Every pixel is loaded and stored at this maximum size, so the arrays of `unfilter_rows` need the
# same amount of padding at their ends.
MAX_PIXEL_BYTES = 8


@inline
def _pack_group(source: Array, start: int, count: int, depth: int, out: Array, offset: int) -> None:
    """Pack `count` indices of `source[start:]` into `out[offset:]`.

    A group has up to eight indices, since eight fill exactly `depth` bytes.
    """
    word = np.int64(0)
    for x in range(count):
        index = np.int64(source[np.uint64(start + x)])
        word |= index << (depth * (7 - x))
    for byte in range((count * depth + 7) // 8):
        out[np.uint64(offset + byte)] = word >> (8 * (depth - 1 - byte))


@kernel
def pack_rows(
    indices: Annotated[Bytes, "height width"],
    depth: Annotated[int, (1, 2, 3, 4, 5, 6, 7)],
    out: Annotated[Bytes, "height >=margin+(width*depth+7)//8"],
    margin: int,
) -> None:
    """Pack each row of indices into bytes, high bits first, padding its last byte with zeros.

    Args:
        indices: (height, width) indices, below 2**depth. Read.
        depth: The bits per index.
        out: (height, at least the margin and a packed row) bytes. Written after the margin.
        margin: The number of bytes to leave unchanged at the start of each row of `out`.
    """
    group_count, remainder = divmod(indices.shape[1], 8)
    for y in range(len(indices)):
        source, target = indices[y], out[y]
        for group in range(group_count):
            _pack_group(source, 8 * group, 8, depth, target, margin + group * depth)
        _pack_group(source, 8 * group_count, remainder, depth, target, margin + group_count * depth)


@kernel
@requires("0 <= depth <= 8")
def unpack_rows(
    packed: Annotated[Bytes, "height >=(width*depth+7)//8"],
    depth: int,
    out: Annotated[Bytes, "height width"],
) -> None:
    """Unpack rows of bytes, high bits first, into one byte for each index.

    Args:
        packed: (height, at least a packed row) bytes. Read.
        depth: The bits per index. At 0, every index is 0.
        out: (height, width) indices. Written.
    """
    mask = (1 << depth) - 1
    for y in range(len(out)):
        word = 0
        unread_bits = 0  # These are the lowest bits of `word`.
        position = 0
        for x in range(out.shape[1]):
            if unread_bits < depth:
                word = (word << 8) | packed[y, position]
                unread_bits += 8
                position += 1
            unread_bits -= depth
            out[y, x] = (word >> unread_bits) & mask


@inline
def predict_paeth(left: Lanes, above: Lanes, above_left: Lanes) -> Lanes:
    """Return PNG's Paeth predictor: the neighbour nearest to `left + above - above_left`.

    The lanes are int16. In a tie, the earlier argument wins.
    """
    left_distance = abs(above - above_left)
    above_distance = abs(left - above_left)
    above_left_distance = abs(left + (above - above_left - above_left))
    nearer_above = where(above_distance <= above_left_distance, above, above_left)
    return where(left_distance <= minimum(above_distance, above_left_distance), left, nearer_above)


@inline
def _unfilter_row(
    filter_type: int, source: Array, row_above: Array, target: Array, stride: int, pixel_bytes: int
) -> None:
    """Undo SUB, AVERAGE or PAETH on one row. Each pixel depends on its left neighbour."""
    left = above_left = splat(np.int16(0), MAX_PIXEL_BYTES)
    # The `max` shows the compiler that the step is not 0, for which `range` would have to raise.
    for x in range(0, stride, max(pixel_bytes, 1)):
        above = convert(load(row_above, x, MAX_PIXEL_BYTES), np.int16)
        if filter_type == SUB:
            prediction = left
        elif filter_type == AVERAGE:
            prediction = (left + above) >> 1
        else:
            prediction = predict_paeth(left, above, above_left)
        residual = convert(load(source, x, MAX_PIXEL_BYTES), np.int16)
        pixel = (prediction + residual) & 255
        store(target, x, convert(pixel, np.uint8))
        left = pixel
        above_left = above


@kernel
@requires("1 <= pixel_bytes <= 8")
def unfilter_rows(
    filtered: Annotated[Bytes, ">=height*(stride+1)+8"],
    height: int,
    stride: int,
    pixel_bytes: int,
    out: Annotated[Bytes, "(height+1)*stride+8"],
) -> int:
    """Undo PNG's row filters. Return 1, or 0 as soon as a row has an unknown filter type.

    Args:
        filtered: The rows, each prefixed with its filter type, and then padding. Read.
        height: The number of rows.
        stride: The bytes of a row, without the filter type.
        pixel_bytes: The bytes of a pixel, or 1 if a pixel is smaller than a byte.
        out: ((height + 1) × stride + MAX_PIXEL_BYTES,) rows. The first lies above the image, must
            be zeros, and is read. The others are written.
    """
    for y in range(height):
        start = y * (stride + 1)
        filter_type = filtered[start]
        source = filtered[start + 1 :]
        row_above = out[y * stride :]
        target = out[(y + 1) * stride :]
        if filter_type > PAETH:
            return 0
        # The type is passed as a constant, so that each filter is compiled to a separate loop.
        if filter_type in (NONE, UP):
            for x in range(stride):
                target[x] = source[x] + (row_above[x] if filter_type == UP else 0)
        elif filter_type == SUB:
            _unfilter_row(SUB, source, row_above, target, stride, pixel_bytes)
        elif filter_type == AVERAGE:
            _unfilter_row(AVERAGE, source, row_above, target, stride, pixel_bytes)
        else:
            _unfilter_row(PAETH, source, row_above, target, stride, pixel_bytes)
    return 1
