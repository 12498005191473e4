"""Dither by error diffusion, sixteen rows at a time.

Each pixel depends on those to its left and above it, so a row cannot be vectorised. Instead each
lane takes one row of a strip, two pixels behind the lane above, as a diagonal wavefront. In return,
every row must be scanned from left to right.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Bytes, Flag, Ints, Singles, inline, requires
from ...jit.simd import (
    BLOCK_LANES,
    WIDTH,
    Lanes,
    allocate_on_stack,
    convert,
    gather,
    load,
    maximum,
    minimum,
    ramp,
    shuffle,
    splat,
    store,
    table_lookup,
    where,
)
from ..image.pixels import OPAQUE, Raster
from .mixing import (
    EntryLight,
    Pattern,
    broadcast_channels,
    encode_levels,
    find_nearest_indices,
    get_vector_start,
    join_channels,
    read_pattern,
    read_pixels,
    select_node,
    split_channels,
    unpack_light,
)
from .nearest import ExactColors, PaletteIndex

# The neighbours that receive a pixel's error, as positions in `DiffusionState.weights`.
RIGHT, TWO_RIGHT, BELOW_LEFT, BELOW, BELOW_RIGHT, TWO_BELOW = range(6)
# The lag in pixels of each row behind the row above, and of each strip behind the previous one.
ROW_LAG = 2
STRIP_LAG = ROW_LAG * WIDTH
# The first columns in `DiffusionState.carried` of the errors for the next two rows.
NEXT_ROW = 0
ROW_AFTER_NEXT = 4

# Flags in a gamut node's alpha byte: all colours around the node stay unchanged, or only greys.
INSIDE = 1
GREYS_INSIDE = 2

# Each step yields an index for each of sixteen rows. The buffer is flushed every BUFFER_STEPS.
BUFFER_STEPS = 64
BUFFER_SIZE = BUFFER_STEPS * WIDTH


class DiffusionState(NamedTuple):
    """The settings of error diffusion, and the errors that one band of rows carries along.

    Attributes:
        entries: (4, 256), read. The light of each palette entry.
        weights: (6,), read. The fraction of an error that goes to each neighbour, from RIGHT on.
        carried: (width + 2 × STRIP_LAG, 8), read and written. The errors that one strip passes to
            the next, by step. They are zeros at the top of an image.
        inverse_map: (64³,), read, or empty. For each cell of the RGB cube, with red varying
            fastest, the packed colour of the nearest entry with its index in place of alpha.
        max_error: The maximum error that a pixel passes on in each channel, as light.
        alpha: Whether any pixel is not opaque.
        is_linear: Whether errors are measured in linear light.
        is_small_palette: Whether there are at most sixteen entries, which then fit in a vector.
        has_second_row: Whether the weight TWO_BELOW is in use.
        width: The image's width, in pixels.
    """

    entries: EntryLight
    weights: Annotated[Singles, "6"]
    carried: Annotated[Singles, "width+64 8"]
    inverse_map: Ints
    max_error: float
    alpha: Flag
    is_linear: Flag
    is_small_palette: Flag
    has_second_row: int
    width: int


@inline
def _limit_gamut(pixels: Lanes, thresholds: Lanes, gamut: Array) -> Lanes:
    """Return packed pixels, with the opaque ones that are out of gamut replaced from the table."""
    node = gather(gamut, select_node(pixels, thresholds), np.int32)
    is_grey = ((pixels ^ (pixels >> 8)) & 0xFFFF) == 0
    flag = where(is_grey, splat(np.int32(GREYS_INSIDE), WIDTH), INSIDE)
    is_inside = ((node >> 24) & flag) != 0
    is_translucent = (pixels & OPAQUE) != OPAQUE
    return where(is_inside | is_translucent, pixels, node | OPAQUE)


@kernel
@requires("size // channels >= 16", "first >= 0", "stop * width <= size // channels")
def prepare_targets(
    raster: Raster,
    exact: ExactColors,
    pattern: Pattern,
    gamut: Ints,
    first: int,
    stop: int,
    out: Annotated[Ints, ">=(stop-first)*width+32"],
) -> None:
    """Find the colours that diffusion is to reproduce in some rows.

    Args:
        raster: Read. The image.
        exact: Read. The colours that are not dithered.
        pattern: (64, 80), read. Its low thresholds choose among the gamut table's nodes.
        gamut: (33³,), read. The gamut table, or empty to leave all colours unchanged.
        first: The first row.
        stop: The row after the last.
        out: Written from position 16 on, with one vector of padding at each end. Each pixel's
            packed target colour or, if it is not dithered, its palette index. An index is marked by
            its alpha byte of 0.
    """
    width = raster.width
    area = raster.row.shape[1] // raster.channels
    for y in range(first, stop):
        for x in range(0, width, WIDTH):
            start = get_vector_start(y, x, width, area)
            pixels, is_exact, exact_labels = read_pixels(raster, exact, start)
            if len(gamut):
                thresholds = read_pattern(pattern, y, start - y * width) & 255
                pixels = _limit_gamut(pixels, thresholds, gamut)
            store(out, WIDTH + start - first * width, where(is_exact, exact_labels, pixels))


@inline
def _look_up_plane(plane: Array, indices: Lanes, is_small_palette: int) -> Lanes:
    """Return `plane[indices]`, by a permutation instead of a slower gather if that is possible."""
    if is_small_palette:
        return table_lookup(load(plane, 0, WIDTH), indices)
    return gather(plane, indices, np.float32)


@inline
def _find_nearest_entries(
    light: Lanes, pixels: Lanes, palette_index: PaletteIndex, state: DiffusionState
) -> Any:
    """Return the indices of the entries nearest to a colour vector of light, and their light."""
    entries = state.entries
    is_small_palette = state.is_small_palette
    levels = encode_levels(light, state.is_linear)
    # The flags are compiled in, so testing them first removes this branch where it is never taken.
    if not is_small_palette and not state.alpha and len(state.inverse_map):
        # A cell is four levels wide, and the eighth rounds to the nearest level.
        red, green, blue, _ = split_channels(convert(levels * 0.25 + 0.125, np.int32))
        words = gather(state.inverse_map, red | (green << 6) | (blue << 12), np.int32)
        return (words >> 24) & 255, unpack_light(words, False, state.is_linear)
    indices = find_nearest_indices(levels, pixels, palette_index, state.alpha)
    entry_red = _look_up_plane(entries[0], indices, is_small_palette)
    entry_green = _look_up_plane(entries[1], indices, is_small_palette)
    entry_blue = _look_up_plane(entries[2], indices, is_small_palette)
    entry_t = splat(np.float32(0), WIDTH)
    if state.alpha:
        entry_t = _look_up_plane(entries[3], indices, is_small_palette)
    return indices, join_channels(entry_red, entry_green, entry_blue, entry_t)


@inline
def _shift_errors(errors: Lanes, carried: Array, step: int, column: int) -> Lanes:
    """Return a colour vector of errors, with each row's moved to the lane of the row below.

    The last row's errors are left in `carried` for the next strip, and the first row receives those
    that the previous strip left there.
    """
    store(carried, (step, column), shuffle(errors, 4, WIDTH, (15,)))
    incoming = load(carried, (step + STRIP_LAG, column), 4)
    repeated = shuffle(incoming, 4, 1, (0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0))
    moved = shuffle(errors, 4, WIDTH, (0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14))
    return where((ramp(BLOCK_LANES) & 15) == 0, repeated, moved)


@inline
def _flush_indices(buffer: Array, step: int, out: Array, top: int, height: int, width: int) -> None:
    """Copy the indices buffered up to `step` to the `height` rows of `out` from `top` on."""
    first_step = step & -BUFFER_STEPS
    for lane in range(height):
        row = out[top + lane]
        lag = 1 + ROW_LAG * lane
        for source_step in range(max(first_step, lag), min(step + 1, width + lag)):
            position = (source_step & (BUFFER_STEPS - 1)) * WIDTH + lane
            row[np.uint64(source_step - lag)] = buffer[np.uint64(position)]


@kernel
def diffuse_errors(
    palette_index: PaletteIndex,
    state: DiffusionState,
    targets: Annotated[Ints, ">=height*width+32"],
    out: Annotated[Bytes, "height width"],
) -> None:
    """Choose the indices of some rows by error diffusion.

    Args:
        palette_index: The palette to search. Its grid is updated.
        state: The settings. Its carried errors are updated, so that the next call can continue
            with the rows below if `height` is a multiple of 16.
        targets: Read. What `prepare_targets` wrote for these rows.
        out: (height, width), written. Each pixel's palette index.
    """
    width, height = state.width, len(out)
    weights = state.weights
    carried = state.carried
    max_error = splat(np.float32(state.max_error), WIDTH)
    buffer = allocate_on_stack(BUFFER_SIZE, np.uint8)
    step_count = width + STRIP_LAG
    for top in range(0, height, WIDTH):
        row_starts = (ramp(WIDTH) + top) * width + WIDTH
        row_count = min(WIDTH, height - top)
        # These are the errors of the pixels one, two and three to the left in each row.
        left1 = left2 = left3 = splat(np.float32(0), BLOCK_LANES)
        from_above = splat(np.float32(0), BLOCK_LANES)
        for step in range(step_count):
            x = step - 1 - ramp(WIDTH) * ROW_LAG
            is_inside = (x >= 0) & (x < width) & (ramp(WIDTH) < row_count)
            pixels = gather(targets, where(is_inside, row_starts + x, WIDTH), np.int32)
            is_dithered = is_inside & ((pixels & OPAQUE) != 0)

            light = unpack_light(pixels, state.alpha, state.is_linear)
            light += left2 * weights[TWO_RIGHT]
            light += from_above + left1 * weights[RIGHT]
            indices, entry_light = _find_nearest_entries(light, pixels, palette_index, state)

            buffer_row = step & (BUFFER_STEPS - 1)
            indices = where(is_dithered, indices, pixels)
            store(buffer, buffer_row * WIDTH, convert(indices, np.uint8))
            if buffer_row == BUFFER_STEPS - 1 or step == step_count - 1:
                _flush_indices(buffer, step, out, top, row_count, width)

            # A pixel that is not dithered passes on no error.
            limit = broadcast_channels(where(is_dithered, max_error, 0))
            error = minimum(maximum(light - entry_light, 0 - limit), limit)
            # The row below takes the pixel at x − 1 next, which depends only on these errors.
            below = left1 * weights[BELOW] + left2 * weights[BELOW_RIGHT]
            if state.has_second_row:
                below += _shift_errors(left3 * weights[TWO_BELOW], carried, step, ROW_AFTER_NEXT)
            from_above = _shift_errors(below + error * weights[BELOW_LEFT], carried, step, NEXT_ROW)
            left1, left2, left3 = error, left1, left2
