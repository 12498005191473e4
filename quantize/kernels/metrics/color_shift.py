"""Measure how far the mean colour of small windows has shifted, in CIEDE2000.

A window is centred on every pixel. The image is processed in tiles with a halo, and a tile or a
vector in which no pixel has changed is skipped. A tile's row has 64 pixels, so that one int64 holds
a bit for each, and finding the windows of one colour takes only a few bit operations.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Ints, Singles, inline
from ...jit.simd import (
    WIDTH,
    Lanes,
    allocate_on_stack,
    gather,
    load,
    mask_bits,
    maximum,
    minimum,
    ramp,
    splat,
    store,
    where,
)
from ..image.cielab import compute_ciede2000, linear_to_lab
from ..image.perceptual import srgb_to_linear
from ..image.pixels import (
    OPAQUE,
    PAD_BEFORE,
    PackedImage,
    composite_channel,
    extract_channel,
    load_words,
    round_to_int32,
)
from .texture import CELL_SIZE, CELLS_PER_VECTOR, reduce_cell_maxima

# The planes of the result.
SOLID, TINT = 0, 1
# The (height, width) of the windows that count as solid if they have one colour in the source.
SOLID_SHAPES = (5, 5), (2, 8), (8, 2)
TINT_SIDE = 7
# A tint that moves less than this in the a*b* plane is under every limit, and is reported as 0.
MIN_TINT_DISTANCE = 1.3

# The windows of one tile are centred on this many rows and columns, which a halo surrounds.
TILE_HEIGHT = 32
TILE_WIDTH = 48
HALO = 4
BUFFER_HEIGHT = TILE_HEIGHT + 2 * HALO
BUFFER_WIDTH = 64
# The bit planes of a tile: whether a pixel has changed, and whether it has the same source colour
# as its neighbour to the right, and below.
CHANGED, SAME_RIGHT, SAME_BELOW = 0, BUFFER_HEIGHT, 2 * BUFFER_HEIGHT
BIT_ROW_COUNT = 3 * BUFFER_HEIGHT


class TileBuffers(NamedTuple):
    """Scratch for one tile with its halo. The source comes first, and then the result."""

    words: Annotated[Ints, "2 41 80"]  # opaque packed colours, padded for their neighbours' loads
    linear: Annotated[Singles, "6 40 64"]  # linear red, green and blue
    column_means: Annotated[Singles, "6 1 64"]  # the means of TINT_SIDE rows of `linear`


@kernel
def measure_color_shifts(
    image: PackedImage,
    shown: PackedImage,
    previous: PackedImage,
    tile: TileBuffers,
    backgrounds: Singles,
    out: Annotated[Singles, "2 (height+3)//4 (width+15)//16*4"],
) -> None:
    """Update each cell's largest shifts, of the windows that are centred in it.

    Args:
        image: Read. The original.
        shown: Read. Its quantized form, of the same size.
        previous: Read. The result that `out` describes. Only tiles that differ from it are measured
            again. At first it is `image`, and `out` is zeros.
        tile: Scratch.
        backgrounds: Read. The whole grey levels to composite over. The largest shift counts.
        out: (2, cell rows, cell columns), read and written. The SOLID plane has the shifts of
            windows of one colour. The TINT plane has those of any window, without lightness.
    """
    _, width, height = image
    bits = allocate_on_stack(BIT_ROW_COUNT, np.int64)
    for top in range(0, height, TILE_HEIGHT):
        row_count = min(TILE_HEIGHT, height - top)
        for left in range(0, width, TILE_WIDTH):
            origin = top - HALO, left - HALO
            if not _has_changed(shown, previous, origin):
                continue
            _clear_cells(out, top, left)
            inside = (1 << min(TILE_WIDTH, width - left)) - 1
            for background in backgrounds:
                has_alpha = _load_tile(image, shown, tile, bits, origin, row_count, background)
                _prepare_tile(tile, bits, row_count)
                for row in range(HALO, HALO + row_count):
                    cell = (top + row - HALO) // CELL_SIZE, left // CELL_SIZE
                    _measure_tints(tile, bits, row, inside, out, cell)
                    for shape in range(len(SOLID_SHAPES)):
                        _measure_solids(tile, bits, row, SOLID_SHAPES[shape], inside, out, cell)
                if not has_alpha:
                    break


@inline
def _has_changed(shown: PackedImage, previous: PackedImage, origin: Any) -> bool:
    """Return whether any pixel differs in the tile whose halo starts at `origin`."""
    top, left = origin
    for y in range(max(top, 0), min(top + BUFFER_HEIGHT, shown.height)):
        for x in range(max(left, 0), min(left + BUFFER_WIDTH, shown.width), WIDTH):
            if mask_bits(load_words(shown, y, x) != load_words(previous, y, x)):
                return True
    return False


@inline
def _clear_cells(out: Array, top: int, left: int) -> None:
    for y in range(top // CELL_SIZE, min((top + TILE_HEIGHT) // CELL_SIZE, out.shape[1])):
        for x in range(left // CELL_SIZE, min((left + TILE_WIDTH) // CELL_SIZE, out.shape[2])):
            out[SOLID, y, x] = out[TINT, y, x] = 0


@inline
def _load_mirrored(image: PackedImage, y: int, x: int) -> Lanes:
    """Return 16 pixels from (y, x) on. Outside the image, they are its mirror image."""
    _, width, height = image
    row = max(min(max(y, -1 - y), 2 * height - 1 - y, height - 1), 0)
    if 0 <= x <= width - WIDTH:
        return load_words(image, row, x)
    columns = ramp(WIDTH) + x
    columns = minimum(maximum(columns, -1 - columns), 2 * width - 1 - columns)
    columns = minimum(maximum(columns, 0), width - 1)
    return gather(image.values[PAD_BEFORE + row * width :], columns, np.int32)


@inline
def _composite_words(words: Lanes, background: float) -> Lanes:
    """Return packed colours over the grey level `background`, rounded to whole levels."""
    composite = splat(np.int32(OPAQUE), WIDTH)
    for channel in range(3):
        level = round_to_int32(composite_channel(words, channel, background))
        composite += level << 8 * channel
    return composite


@inline
def _load_tile(
    image: PackedImage,
    shown: PackedImage,
    tile: TileBuffers,
    bits: Array,
    origin: Any,
    row_count: int,
    background: float,
) -> bool:
    """Fill `tile.words` and the CHANGED bits, and return whether any pixel is not opaque."""
    has_alpha = False
    for row in range(row_count + 2 * HALO):
        changed = 0
        for column in range(0, BUFFER_WIDTH, WIDTH):
            before = _load_mirrored(image, origin[0] + row, origin[1] + column)
            after = _load_mirrored(shown, origin[0] + row, origin[1] + column)
            if mask_bits(before & after & OPAQUE != OPAQUE):
                has_alpha = True
                before = _composite_words(before, background)
                after = _composite_words(after, background)
            store(tile.words, (0, row, column), before)
            store(tile.words, (1, row, column), after)
            changed |= mask_bits(before != after) << column
        bits[CHANGED + row] = changed
    return has_alpha


@inline
def _prepare_tile(tile: TileBuffers, bits: Array, row_count: int) -> None:
    """Fill `tile.linear` and the SAME_RIGHT and SAME_BELOW bits, from `tile.words`."""
    # No opaque colour is 0, so the first vector is always converted.
    converted = splat(np.int32(0), WIDTH)
    linear = _convert_to_linear(converted)
    for row in range(row_count + 2 * HALO):
        same_right = same_below = 0
        for column in range(0, BUFFER_WIDTH, WIDTH):
            before = load(tile.words, (0, row, column), WIDTH)
            is_same = before == load(tile.words, (0, row, column + 1), WIDTH)
            same_right |= mask_bits(is_same) << column
            is_same = before == load(tile.words, (0, row + 1, column), WIDTH)
            same_below |= mask_bits(is_same) << column
            for version in range(2):
                words = load(tile.words, (version, row, column), WIDTH)
                # In a flat or unchanged area the previous conversion is reused.
                if mask_bits(words != converted):
                    converted = words
                    linear = _convert_to_linear(words)
                for channel in range(3):
                    store(tile.linear, (3 * version + channel, row, column), linear[channel])
        bits[SAME_RIGHT + row] = same_right
        bits[SAME_BELOW + row] = same_below


@inline
def _convert_to_linear(words: Lanes) -> Any:
    red, green = (
        srgb_to_linear(extract_channel(words, 0)),
        srgb_to_linear(extract_channel(words, 1)),
    )
    return red, green, srgb_to_linear(extract_channel(words, 2))


@inline
def _find_full_windows(bits: Array, first_row: int, height: int, width: int, invert: int) -> int:
    """Return a bit for each column at which a window starts whose bits are all set.

    The bits are first XORed with `invert`, which is 0 or -1.
    """
    columns = -1
    for row in range(first_row, first_row + height):
        columns &= bits[row] ^ invert
    windows = columns
    for offset in range(1, width):
        windows &= columns >> offset
    return windows


@inline
def _raise_cells(out: Array, plane: int, cell: Any, column: int, shifts: Lanes, lanes: int) -> None:
    """Raise four cells to the `shifts` of the lanes whose bits are set in `lanes`."""
    is_selected = splat(np.int32(lanes), WIDTH) >> ramp(WIDTH) & 1 != 0
    maxima = reduce_cell_maxima(where(is_selected, shifts, 0))
    index = plane, cell[0], cell[1] + column // CELL_SIZE
    store(out, index, maximum(load(out, index, CELLS_PER_VECTOR), maxima))


@inline
def _compute_mean_lab(planes: Array, first_plane: int, corner: Any, shape: Any) -> Any:
    """Return the CIELAB mean of 16 windows of `shape` in three planes of linear RGB."""
    red = green = blue = splat(np.float32(0), WIDTH)
    for row in range(corner[0], corner[0] + shape[0]):
        for column in range(corner[1], corner[1] + shape[1]):
            red = red + load(planes, (first_plane, row, column), WIDTH)
            green = green + load(planes, (first_plane + 1, row, column), WIDTH)
            blue = blue + load(planes, (first_plane + 2, row, column), WIDTH)
    scale = 1 / (shape[0] * shape[1])
    return linear_to_lab(red * scale, green * scale, blue * scale)


@inline
def _measure_solids(
    tile: TileBuffers, bits: Array, row: int, shape: Any, inside: int, out: Array, cell: Any
) -> None:
    """Measure the changed windows of `shape`, centred on `row`, that had one colour."""
    height, width = shape
    top, left = row - height // 2, HALO - width // 2
    windows = _find_full_windows(bits, SAME_RIGHT + top, height, width - 1, 0)
    windows &= _find_full_windows(bits, SAME_BELOW + top, height - 1, 1, 0)
    if windows:
        windows &= ~_find_full_windows(bits, CHANGED + top, height, width, -1)
    windows = windows >> left & inside
    for column in range(0, TILE_WIDTH, WIDTH):
        lanes = windows >> column & 2**WIDTH - 1
        if lanes:
            before = _compute_mean_lab(tile.linear, 0, (top, left + column), (1, 1))
            after = _compute_mean_lab(tile.linear, 3, (top, left + column), shape)
            _raise_cells(out, SOLID, cell, column, compute_ciede2000(before, after), lanes)


@inline
def _measure_tints(
    tile: TileBuffers, bits: Array, row: int, inside: int, out: Array, cell: Any
) -> None:
    """Measure the changed squares of TINT_SIDE pixels that are centred on `row`."""
    top, left = row - TINT_SIDE // 2, HALO - TINT_SIDE // 2
    windows = ~_find_full_windows(bits, CHANGED + top, TINT_SIDE, TINT_SIDE, -1) >> left & inside
    if not windows:
        return
    for plane in range(6):
        for column in range(0, BUFFER_WIDTH, WIDTH):
            sums = load(tile.linear, (plane, top, column), WIDTH)
            for offset in range(1, TINT_SIDE):
                sums += load(tile.linear, (plane, top + offset, column), WIDTH)
            store(tile.column_means, (plane, 0, column), sums * (1 / TINT_SIDE))
    for column in range(0, TILE_WIDTH, WIDTH):
        lanes = windows >> column & 2**WIDTH - 1
        if not lanes:
            continue
        before = _compute_mean_lab(tile.column_means, 0, (0, left + column), (1, TINT_SIDE))
        _, a, b = _compute_mean_lab(tile.column_means, 3, (0, left + column), (1, TINT_SIDE))
        a_delta, b_delta = a - before[1], b - before[2]
        lanes &= mask_bits(a_delta * a_delta + b_delta * b_delta >= MIN_TINT_DISTANCE**2)
        if lanes:
            shifts = compute_ciede2000(before, (before[0], a, b))
            _raise_cells(out, TINT, cell, column, shifts, lanes)
