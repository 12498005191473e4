"""Lossy LZW: choose GIF codes that jointly minimise distortion and rate.

Each code costs about the same, whatever the length of its string. The code table, a tree of
strings, is searched for the string with the lowest D + λR per pixel. The search is depth-first,
evaluates 16 children at a time, and backtracks at most `max_backtracks` times.

Symbol n is palette entry n - 1. Symbol 0, KEEP, leaves a pixel as earlier frames drew it, at that
colour's distortion against the current source.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Ints, Singles, inline, requires
from ...jit.simd import (
    WIDTH,
    Lanes,
    convert,
    load,
    mask_bits,
    maximum,
    minimum,
    ramp,
    reduce_min,
    splat,
    store,
    trailing_zeros,
    where,
)
from ..formats.lzw import CLEAR_CODE, FIRST_STRING_CODE, KEEP, MAX_CODES, is_table_stale
from ..image.perceptual import srgb_to_scaled_xyb
from ..image.pixels import PAD_BEFORE, PackedImage, extract_channel, load_words
from ..mapping.nearest import ExactColors, PaletteIndex
from ..metrics.texture import load_cell_values
from .distortion import (
    CARRY,
    DEAD_ZONE,
    MAX_DISTORTION,
    STRICT_WEIGHT,
    WEIGHT,
    DistortionModel,
    prepare_row,
    unpack_coordinates,
)

# A string may continue into the next row, so several rows are prepared at once, as a strip. Its
# first three planes hold the targets. The next four are as in the row state of `distortion.py`.
# Errors diffuse straight down within a strip, but not into the next strip.
STRIP_WEIGHT = 3
STRIP_DEAD_ZONE = 4
STRIP_CARRY = 5
STRIP_MAX_DISTORTION = 6
KEEP_COST = 7  # the distortion of keeping the pixel, minus its dead zone
STRIP_PLANE_COUNT = 8
# The columns of `LzwCodeTree.nodes`.
CHILD_COUNT, PARENT, SYMBOL, KEEP_CHILD = range(4)
NO_NODE = -1
# The node of the empty string. No string has the clear code.
ROOT = CLEAR_CODE
# The sentinel that KEEP has as its packed coordinates.
KEEP_COORDINATES = -1
MAX_FORKS = 32
# The cost of keeping a pixel that nothing has drawn yet.
FORBIDDEN_COST = 1e30
# The weight of a pixel in a clean cell, by which the search also recognises one.
CLEAN_MARK = 2 * STRICT_WEIGHT
# The dead zone of a transparent pixel, which makes any colour there cost more than KEEP.
TRANSPARENT_DEAD_ZONE = -1e12
# The factor on the distortion of a kept pixel that would be visible as ghosting.
GHOST_FACTOR = 64
# The number of codes between checks of whether a full table should be cleared.
CHECK_INTERVAL = 256


class LzwCodeTree(NamedTuple):
    """LZW's strings as a tree, where a node's index is its code. All but `symbols` is scratch."""

    # For each node, the packed coordinates of the last symbols of its first 16 children. Further
    # children exist for the decoder, but are never chosen.
    child_coordinates: Annotated[Ints, "4096 16"]
    children: Annotated[Ints, "4096 16"]  # the codes of the same children
    # For each node: its child count, its parent, its last symbol, and its child that ends in KEEP.
    nodes: Annotated[Ints, "4096 4"]
    # The backtracking stack. For each child of a stacked node: the total distortion up to that
    # child, and then its residual errors in Y, X and B.
    fork_costs: Annotated[Singles, "33 64"]
    fork_nodes: Annotated[Ints, "33 2"]  # for each stack level, the node and its depth
    symbols: Annotated[Ints, "2 256"]  # read: each symbol's packed coordinates and packed colour


class LzwSearchSettings(NamedTuple):
    """The costs and limits of the string search."""

    code_cost: float  # λ × the bits of one code
    quadratic_penalty: float  # the coefficient of the squared distortion in a pixel's cost
    # A kept pixel counts as ghosting if (distortion - dead zone) × weight exceeds this value.
    ghost_threshold: float
    keep_penalty: float  # added to the cost of keeping any visible pixel
    max_backtracks: int  # the alternative branches that are tried for one string
    color_count: int  # the number of palette entries


@kernel
@requires("1 <= entries <= 255", "entries == color_count", "0 <= first_row < stop_row <= height")
def choose_codes(
    image: PackedImage,
    canvas: PackedImage,
    palette: PaletteIndex,
    exact_colors: ExactColors,
    model: DistortionModel,
    search: LzwSearchSettings,
    table: LzwCodeTree,
    dirty: Annotated[Singles, "_ >=width//4"],
    strip: Annotated[Singles, "8 >=2*width+16"],
    first_row: int,
    stop_row: int,
    codes: Annotated[Ints, ">=width*(stop_row-first_row)*33//32+2"],
) -> int:
    """Choose the codes of one band of the image, and return their count.

    Args:
        image: Read. The source.
        canvas: Read and written. The displayed pixels, over which the band is drawn.
        palette: The palette, prepared for search in the model's colour space. Its grid is written.
        exact_colors: Read. The colours whose flat areas must take their nearest entry.
        model: The distortion parameters. Its row state is written.
        search: Read. The costs and limits of the search.
        table: Scratch, apart from its symbols.
        dirty: Read. For each cell, 1 if its pixels may change, and 0 if they must be kept.
        strip: Scratch, initially zeros. Its length sets how many rows are prepared at once.
        first_row: The band's first row.
        stop_row: The row after its last.
        codes: Written. Codes as `kernels/formats/lzw.py` numbers them, starting with CLEAR_CODE.
    """
    width = image.width
    strip_height = (strip.shape[1] - WIDTH) // width - 1
    zero = np.float32(0)
    count = 0
    needs_reset = True
    next_code = FIRST_STRING_CODE
    previous_code = np.int64(-1)
    first_symbol = np.int64(-1)  # of the latest string
    # Pixel counts since the last reset and since the last check, and the code count at that reset.
    pixel_count = recent_count = count_at_reset = 0
    for top in range(first_row, stop_row, strip_height):
        bottom = min(top + strip_height, stop_row)
        for y in range(top, bottom):
            prepare_row(image, palette, exact_colors, model, y)
            _add_row_to_strip(image, canvas, model, search, dirty, y, strip, (y - top) * width)
        stop = (bottom - top) * width
        offset = 0
        residuals = zero, zero, zero
        while offset < stop:
            if needs_reset:
                needs_reset = False
                _clear_table(table.nodes)
                codes[count] = CLEAR_CODE
                count += 1
                next_code = FIRST_STRING_CODE
                previous_code = -1
                pixel_count = recent_count = 0
                count_at_reset = count
            # The table's next string is the previous one plus the first symbol of the coming one.
            # It may be used at once if that is also its own first symbol: LZW's KwKwK case. So it
            # is linked provisionally on that assumption, and again when the coming string is known.
            can_grow = previous_code >= 0 and next_code < MAX_CODES
            is_linked = can_grow and _link_child(table, previous_code, first_symbol, next_code)
            code, length = _find_best_string(table, strip, offset, stop, residuals, model, search)
            # The unwritten tail of `codes` temporarily holds the string's symbols.
            first_symbol = _expand_code(table.nodes, code, length, codes, count)
            symbols = codes[count : count + length]
            residuals = _draw_string(canvas, table, model, strip, top, offset, symbols, residuals)
            if is_linked:
                _unlink_child(table.nodes, previous_code, next_code)
            if can_grow:
                _link_child(table, previous_code, first_symbol, next_code)
                next_code += 1
            codes[count] = code
            count += 1
            previous_code = np.int64(code)
            offset += np.int64(length)
            pixel_count += length
            recent_count += length
            code_count = count - count_at_reset
            if code_count % CHECK_INTERVAL == 0:
                is_stale = is_table_stale(recent_count, CHECK_INTERVAL, pixel_count, code_count)
                needs_reset = next_code == MAX_CODES and is_stale
                recent_count = 0
    return count


@inline
def _add_row_to_strip(
    image: PackedImage,
    canvas: PackedImage,
    model: DistortionModel,
    search: LzwSearchSettings,
    dirty: Array,
    y: int,
    strip: Array,
    offset: int,
) -> None:
    """Copy the model's row state into `strip` from `offset`, and add the costs of KEEP.

    | Pixel                     | Cost of KEEP              | Cost of a colour              |
    |---------------------------|---------------------------|-------------------------------|
    | Transparent in the source | 0                         | Prohibitive                   |
    | Not drawn yet             | Prohibitive               | Its distortion                |
    | In a clean cell           | 0                         | Prohibitive, unless identical |
    | In a dirty cell           | The displayed distortion  | Its distortion                |
    | In a dirty cell, ghosting | The same × GHOST_FACTOR   | Its distortion                |

    In a dirty cell, either is prohibitive if it exceeds the pixel's MAX_DISTORTION.
    """
    row = model.row
    for x in range(0, image.width, WIDTH):
        source = load_words(image, y, x)
        shown = load_words(canvas, y, x)
        is_transparent = source == 0
        is_undrawn = shown == 0
        is_clean = (load_cell_values(dirty, y, x) == 0) & (shown != 0)
        shown_color = srgb_to_scaled_xyb(
            extract_channel(shown, 0),
            extract_channel(shown, 1),
            extract_channel(shown, 2),
            model.axes,
        )
        weight = load(row, (WEIGHT, x), WIDTH)
        dead_zone = load(row, (DEAD_ZONE, x), WIDTH)
        distance = splat(np.float32(0), WIDTH)
        for axis in range(3):
            target = load(row, (axis, x), WIDTH)
            distance += (target - shown_color[axis]) * (target - shown_color[axis])
            shown_level = _round_to_quarters(shown_color[axis])
            store(strip, (axis, offset + x), where(is_clean, shown_level, target))
        keep_cost = where(
            is_undrawn, FORBIDDEN_COST, distance * weight * load_cell_values(dirty, y, x)
        )
        max_distortion = where(is_clean, np.inf, load(row, (MAX_DISTORTION, x), WIDTH))
        keep_cost = _penalize_excess(keep_cost, max_distortion)
        # The remains of an earlier frame have a shape, which is visible in a smooth area at any λ.
        is_ghost = (keep_cost - dead_zone) * weight > search.ghost_threshold
        keep_cost = where(is_ghost, keep_cost * GHOST_FACTOR, keep_cost)
        # This includes transparent pixels, where the canvas is always transparent too.
        keep_cost = where(shown == source, 0, keep_cost)
        dead_zone = minimum(dead_zone, keep_cost)
        keep_cost += where(is_transparent, 0, splat(np.float32(search.keep_penalty), WIDTH))
        store(strip, (KEEP_COST, offset + x), keep_cost - dead_zone)
        store(strip, (STRIP_WEIGHT, offset + x), where(is_clean, CLEAN_MARK, weight))
        dead_zone = where(is_transparent, TRANSPARENT_DEAD_ZONE, dead_zone)
        store(strip, (STRIP_DEAD_ZONE, offset + x), dead_zone)
        store(strip, (STRIP_MAX_DISTORTION, offset + x), max_distortion)
        store(strip, (STRIP_CARRY, offset + x), where(is_clean, 0, load(row, (CARRY, x), WIDTH)))


@inline
def _penalize_excess(distortion: Lanes, max_distortion: Any) -> Lanes:
    """Return `distortion`, plus a prohibitive penalty where it exceeds `max_distortion`."""
    return where(distortion > max_distortion, distortion + STRICT_WEIGHT, distortion)


@inline
def _round_to_quarters(levels: Lanes) -> Lanes:
    """Round `levels` to quarters, like entry coordinates, so that an entry can equal them."""
    return convert(convert(levels * 4 + 0.5, np.int32), np.float32) * 0.25


@inline
def _clear_table(nodes: Array) -> None:
    """Keep only the one-symbol strings. `_choose_first_symbols` fills in the root's children."""
    for node in range(MAX_CODES):
        nodes[node, CHILD_COUNT] = WIDTH if node == ROOT else 0
        nodes[node, PARENT] = NO_NODE
        nodes[node, KEEP_CHILD] = KEEP if node == ROOT else NO_NODE
        nodes[node, SYMBOL] = node


@inline
def _link_child(table: LzwCodeTree, parent: int, symbol: int, code: int) -> Any:
    """Define `code` as the string `parent` + `symbol`. Return whether a search can reach it."""
    nodes = table.nodes
    nodes[code, PARENT] = parent
    nodes[code, SYMBOL] = symbol
    coordinates = table.symbols[0, symbol]
    child_count = nodes[parent, CHILD_COUNT]
    siblings = load(table.child_coordinates, (parent, 0), WIDTH)
    is_duplicate = mask_bits((siblings == coordinates) & (ramp(WIDTH) < child_count))
    if is_duplicate or child_count == WIDTH:
        return False
    table.child_coordinates[parent, child_count] = coordinates
    table.children[parent, child_count] = code
    nodes[parent, CHILD_COUNT] += 1
    if symbol == KEEP:
        nodes[parent, KEEP_CHILD] = code
    return True


@inline
def _unlink_child(nodes: Array, parent: int, code: int) -> None:
    """Undo the latest link, which made `code` a child of `parent`."""
    nodes[parent, CHILD_COUNT] -= 1
    if nodes[parent, KEEP_CHILD] == code:
        nodes[parent, KEEP_CHILD] = NO_NODE


@inline
def _evaluate_symbols(
    coordinates: Lanes,
    strip: Array,
    offset: Any,
    residuals: Any,
    model: DistortionModel,
    search: LzwSearchSettings,
) -> Any:
    """Return the distortion of 16 symbols at a pixel, and their errors in Y, X and B.

    `residuals` are the previous pixel's errors. KEEP diffuses no error.
    """
    color = unpack_coordinates(coordinates)
    is_keep = coordinates == KEEP_COORDINATES
    luma_gain = strip[STRIP_CARRY, offset] * np.float32(model.luma_right)
    chroma_gain = strip[STRIP_CARRY, offset] * np.float32(model.chroma_right)
    y_error = strip[0, offset] + residuals[0] * luma_gain - color[0]
    x_error = strip[1, offset] + residuals[1] * chroma_gain - color[1]
    b_error = strip[2, offset] + residuals[2] * chroma_gain - color[2]
    cost = (y_error * y_error + x_error * x_error + b_error * b_error) * strip[STRIP_WEIGHT, offset]
    cost = _penalize_excess(cost, strip[STRIP_MAX_DISTORTION, offset])
    cost = where(is_keep, strip[KEEP_COST, offset], cost - strip[STRIP_DEAD_ZONE, offset])
    cost += cost * maximum(cost, 0) * np.float32(search.quadratic_penalty)
    return cost, where(is_keep, 0, y_error), where(is_keep, 0, x_error), where(is_keep, 0, b_error)


@inline
def _choose_first_symbols(
    table: LzwCodeTree,
    strip: Array,
    start: int,
    residuals: Any,
    model: DistortionModel,
    search: LzwSearchSettings,
) -> Lanes:
    """Make the root's children the best symbol of each lane. Return which lanes have one.

    Lane i chooses among the symbols i, i + 16, i + 32 and so on.
    """
    min_costs = splat(np.float32(np.inf), WIDTH)
    best_coordinates = ramp(WIDTH)
    best_symbols = ramp(WIDTH)
    # KEEP comes first, so that it wins a tie.
    for first in range(0, search.color_count + 1, WIDTH):
        symbols = ramp(WIDTH) + first
        coordinates = load(table.symbols, (0, first), WIDTH)
        costs = _evaluate_symbols(coordinates, strip, np.uint64(start), residuals, model, search)[0]
        is_better = (costs < min_costs) & (symbols <= search.color_count)
        min_costs = where(is_better, costs, min_costs)
        best_coordinates = where(is_better, coordinates, best_coordinates)
        best_symbols = where(is_better, symbols, best_symbols)
    store(table.child_coordinates, (ROOT, 0), where(min_costs < np.inf, best_coordinates, 0))
    store(table.children, (ROOT, 0), best_symbols)
    return min_costs < np.inf


@inline
def _find_best_string(
    table: LzwCodeTree,
    strip: Array,
    start: int,
    stop: int,
    residuals: Any,
    model: DistortionModel,
    search: LzwSearchSettings,
) -> Any:
    """Return the code and the length of the best string for the strip's pixels from `start` on."""
    nodes, fork_costs, fork_nodes = table.nodes, table.fork_costs, table.fork_nodes
    is_valid_root = _choose_first_symbols(table, strip, start, residuals, model, search)
    code_cost = np.float32(search.code_cost)
    # Unsigned indices need no wraparound check.
    node = np.uint64(ROOT)
    fork = np.uint64(0)  # the number of nodes on the stack
    depth = np.int64(0)
    total = np.float32(0)  # the distortion of the string up to `node`
    backtracks_left = search.max_backtracks
    best_cost = np.float32(np.inf)  # per pixel
    best_code = np.int64(0)
    best_length = np.int64(1)
    while True:
        node, depth = _skip_clean_pixels(nodes, strip, node, start, depth, stop)
        # Evaluate all children of the node.
        coordinates = load(table.child_coordinates, (np.int64(node), 0), WIDTH)
        offset = np.uint64(start + depth)
        child_costs = _evaluate_symbols(coordinates, strip, offset, residuals, model, search)
        totals = where(ramp(WIDTH) < nodes[node, CHILD_COUNT], child_costs[0] + total, np.inf)
        if depth == 0:
            totals = where(is_valid_root, totals, np.inf)
        for axis in range(3):
            store(fork_costs, (np.int64(fork), WIDTH * (axis + 1)), child_costs[axis + 1])

        # Find the cheapest child that is worth descending into, here or at an earlier fork.
        while True:
            total = reduce_min(totals)
            lane = np.uint64(trailing_zeros(mask_bits(totals == total)))
            child = np.uint64(table.children[node, lane])
            length = np.float32(depth + 1)
            if total + code_cost < best_cost * length:
                best_cost = (total + code_cost) / length
                best_code = np.int64(child)
                best_length = depth + 1
            # This is a heuristic: a string grows only while its distortion per pixel, even without
            # the cost of its code, is below the best cost so far.
            can_improve = total < best_cost * length and start + depth + 1 < stop
            if can_improve:
                totals = where(ramp(WIDTH) == np.int32(lane), np.inf, totals)
                if nodes[child, CHILD_COUNT]:
                    break
            elif fork and backtracks_left:
                fork -= np.uint64(1)
                backtracks_left -= 1
                node = np.uint64(fork_nodes[fork, 0])
                depth = np.int64(fork_nodes[fork, 1])
                totals = load(fork_costs, (np.int64(fork), 0), WIDTH)
            else:
                return best_code, best_length

        # Descend, and push this node if another of its children may improve the cost too.
        residuals = (
            fork_costs[fork, WIDTH + np.int64(lane)],
            fork_costs[fork, 2 * WIDTH + np.int64(lane)],
            fork_costs[fork, 3 * WIDTH + np.int64(lane)],
        )
        if fork < MAX_FORKS and mask_bits(totals < best_cost * length):
            store(fork_costs, (np.int64(fork), 0), totals)
            fork_nodes[fork, 0] = node
            fork_nodes[fork, 1] = depth
            fork += np.uint64(1)
        node = child
        depth += 1


@inline
def _skip_clean_pixels(
    nodes: Array, strip: Array, node: Any, start: int, depth: Any, stop: int
) -> Any:
    """Extend a string by KEEP over clean pixels, and return its new node and depth.

    This adds no distortion, and takes a tenth of the time of a search step. The last possible KEEP
    is left to the search, which then records the string.
    """
    while strip[STRIP_WEIGHT, np.uint64(start + depth)] == CLEAN_MARK and start + depth + 1 < stop:
        child = nodes[node, KEEP_CHILD]
        if child == NO_NODE or nodes[np.uint64(child), KEEP_CHILD] == NO_NODE:
            break
        if strip[KEEP_COST, np.uint64(start + depth)] > 0:  # `keep_penalty` applies.
            break
        if strip[STRIP_WEIGHT, np.uint64(start + depth + 1)] != CLEAN_MARK:
            break
        node = np.uint64(child)
        depth += 1
    return node, depth


@inline
def _expand_code(nodes: Array, code: int, length: int, out: Array, start: int) -> Any:
    """Write the symbols of a string to `out` from `start` on, and return the first of them."""
    node = np.int64(code)
    for step in range(length - 1, -1, -1):
        out[start + step] = nodes[node, SYMBOL]
        node = np.int64(nodes[node, PARENT])
    return np.int64(out[start])


@inline
def _draw_string(
    canvas: PackedImage,
    table: LzwCodeTree,
    model: DistortionModel,
    strip: Array,
    top: int,
    offset: int,
    symbols: Array,
    residuals: Any,
) -> Any:
    """Draw `symbols` on `canvas`, and return the residual errors of the last one.

    They start at `offset` in `strip`, whose first row is row `top` of the canvas.
    """
    zero = np.float32(0)
    strip_start = PAD_BEFORE + top * canvas.width
    for position in range(offset, offset + len(symbols)):
        symbol = symbols[position - offset]
        if symbol == KEEP:
            residuals = zero, zero, zero
        else:
            canvas.values[strip_start + position] = table.symbols[1, symbol]
            residuals = _diffuse_in_strip(model, strip, position, canvas.width, symbol, residuals)
    return residuals


@inline
def _diffuse_in_strip(
    model: DistortionModel, strip: Array, offset: int, width: int, symbol: int, residuals: Any
) -> Any:
    """Diffuse the error of `symbol` at `offset` to the pixel below, and return it for the next."""
    entry = symbol - 1
    cap = np.float32(model.diffusion_cap)
    luma_gain = strip[STRIP_CARRY, offset] * np.float32(model.luma_right)
    chroma_gain = strip[STRIP_CARRY, offset] * np.float32(model.chroma_right)
    y_error = strip[0, offset] + residuals[0] * luma_gain - model.coordinates[0, entry]
    x_error = strip[1, offset] + residuals[1] * chroma_gain - model.coordinates[1, entry]
    b_error = strip[2, offset] + residuals[2] * chroma_gain - model.coordinates[2, entry]
    capped = (
        min(max(y_error, -cap), cap),
        min(max(x_error, -cap), cap),
        min(max(b_error, -cap), cap),
    )
    below = offset + width
    carry = min(strip[STRIP_CARRY, below], np.float32(1))
    for axis in range(3):
        fraction = np.float32(model.chroma_down if axis else model.luma_down)
        strip[axis, below] += capped[axis] * fraction * carry
    return capped
