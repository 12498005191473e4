"""Find the nearest palette entry for sixteen pixels at a time, in exact integer arithmetic.

A coordinate is an int16 that counts quarter levels, shifted left by 4. A pixel is two int32 words,
(red, blue) and (green, T), so its dot product with an entry takes two instructions. An entry's
score is 256 × (|entry|² − 2 pixel·entry) + its index, in squared quarter levels. One minimum thus
finds the nearest entry and breaks ties towards the lowest index. Opaque pixels take only opaque
entries. With perceptual axes, Y, X and B replace red, green and blue.

A small palette is searched exhaustively. A large one gets a grid over the colour space, whose cells
list the few entries that can be nearest to a colour in them. That trades memory and set-up time for
a faster search. Cells are filled on first use, so a grid belongs to one thread.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Ints, Singles, inline, requires
from ...jit.simd import (
    BLOCK_LANES,
    WIDTH,
    Lanes,
    allocate_on_stack,
    convert,
    gather,
    join,
    load,
    mask_bits,
    minimum,
    pair_dot,
    ramp,
    reduce_min,
    reinterpret,
    shuffle,
    splat,
    store,
    trailing_zeros,
    where,
)
from ..cluster.nearest import list_candidates
from ..image.perceptual import XybAxes, srgb_to_scaled_xyb
from ..image.pixels import OPAQUE, composite_over_grey, compute_transparency, round_to_int32

UNITS_PER_LEVEL = 64
MAX_SCORE = 2**31 - 1

# The table has a column for each entry and one vector of padding. Its rows are −2 times the entry's
# two words; the part of its score that does not depend on the pixel; and two counts.
TABLE_WIDTH = 256 + WIDTH
RED_BLUE, GREEN_T, BASE_SCORE, COUNTS = range(4)
# The columns of the row COUNTS.
OPAQUE_ENTRIES, ALL_ENTRIES = range(2)

# Cells are 8 levels wide for opaque colours, and 16 for the sparser translucent ones, whose cells
# are numbered after the opaque ones.
OPAQUE_CELL_COUNT = 32**3
TRANSLUCENT_CELL_COUNT = 16**4
# A list holds sixteen candidates, as one vector from each of the table's first three rows.
LIST_SIZE = 3 * WIDTH
# A cell's low bits count the extra lists after its first. The high bits are the first's offset.
EXTRA_LIST_BITS = 4
EXTRA_LIST_MASK = 2**EXTRA_LIST_BITS - 1
# The maximum growth of the lists in one search: every pixel fills a cell with every entry.
MAX_LIST_GROWTH = WIDTH * 2**EXTRA_LIST_BITS * LIST_SIZE

# A grid search keeps three vectors in memory, so that it can read them lane by lane: the pixels'
# two words, and where each pixel's first list starts.
QUERY_RED_BLUE = 0
QUERY_GREEN_T = WIDTH
QUERY_LIST = 2 * WIDTH
QUERY_SIZE = 3 * WIDTH
TILE_WORDS = 2 * BLOCK_LANES

# The table of exact colours is indexed by the top 14 bits of a 32-bit product.
EXACT_SLOT_COUNT = 2**14
EXACT_HASH_SHIFT = 18

ScoreTable = Annotated[Ints, "4 272"]
EntryPlanes = Annotated[Singles, "4 272"]


class PaletteIndex(NamedTuple):
    """A palette laid out for nearest-entry searches, with one thread's grid.

    Attributes:
        table: (4, TABLE_WIDTH), read. The terms of each entry's score, opaque entries first.
        entry_planes: (4, TABLE_WIDTH), read. The same entries' red, green, blue and T.
        cells: (grid cells,), initially zero, updated. Each filled cell's offset in `lists`.
        lists: Flat, updated. The cells' candidates, after one vector whose first item counts the
            items in use and is initially zero.
        has_grid: Whether to use the grid. If not, `cells` and `lists` are ignored.
    """

    table: ScoreTable
    entry_planes: EntryPlanes
    cells: Annotated[Ints, ">=has_grid*32768"]
    lists: Ints
    has_grid: int


class ExactColors(NamedTuple):
    """A perfect hash table of the colours that always take their nearest entry.

    Attributes:
        words: (EXACT_SLOT_COUNT,), read. The packed colour in each slot.
        labels: (EXACT_SLOT_COUNT,), read. That colour's palette index.
        multiplier: A multiplier for which the colours' hashes do not collide.
    """

    words: Annotated[Ints, "16384"]
    labels: Annotated[Ints, "16384"]
    multiplier: int


@inline
def look_up_exact_colors(pixels: Lanes, exact: ExactColors) -> Any:
    """Return which packed pixels are in the table, and palette indices that are valid for those.

    Transparent pixels must be given as 0.
    """
    slots = ((pixels * exact.multiplier) >> EXACT_HASH_SHIFT) & (EXACT_SLOT_COUNT - 1)
    is_found = gather(exact.words, slots, np.int32) == pixels
    # If no pixel is found, any value is valid, which saves a slow gather.
    indices = gather(exact.labels, slots, np.int32) if mask_bits(is_found) else slots
    return is_found, indices


@inline
def pack_search_words(pixels: Lanes, is_translucent: int) -> Any:
    """Return the two words of packed pixels, which must be opaque unless `is_translucent`."""
    if not is_translucent:
        return (pixels & 0xFF00FF) << 6, (pixels & 0xFF00) >> 2
    t = compute_transparency(pixels)
    return pack_levels(
        composite_over_grey(pixels, 0),
        composite_over_grey(pixels, 1),
        composite_over_grey(pixels, 2),
        t,
    )


@inline
def pack_levels(red: Lanes, green: Lanes, blue: Lanes, t: Lanes) -> Any:
    """Return the two words for coordinates from 0 to 255, rounded to quarter levels."""
    red_blue = round_to_int32(red * 4) | (round_to_int32(blue * 4) << 16)
    green_t = round_to_int32(green * 4) | (round_to_int32(t * 4) << 16)
    return red_blue << 4, green_t << 4


@inline
def _sort_opaque_first(colors: Array, table: Array, indices: Array, ordered: Array) -> int:
    """Fill `ordered` and `indices` with the colours and their indices, and return the count.

    Both are padded with zeros. The counts are written to `table`.
    """
    count = 0
    for group in (OPAQUE_ENTRIES, ALL_ENTRIES):
        for index in range(len(colors)):
            is_opaque = (colors[index] & OPAQUE) == OPAQUE
            if is_opaque == (group == OPAQUE_ENTRIES):
                indices[count] = index
                ordered[count] = colors[index]
                count += 1
        table[COUNTS, group] = count
    if table[COUNTS, OPAQUE_ENTRIES] == 0:
        # With no opaque entry, opaque pixels must be allowed the others.
        table[COUNTS, OPAQUE_ENTRIES] = count
    for offset in range(count, TABLE_WIDTH):
        indices[offset] = 0
        ordered[offset] = 0
    return count


@kernel
@requires("1 <= entries <= 256")
def prepare_palette(
    colors: Annotated[Ints, "entries"], axes: XybAxes, table: ScoreTable, entry_planes: EntryPlanes
) -> None:
    """Lay out a palette for the search.

    Args:
        colors: (entries,), read. The packed palette.
        axes: (7,), read, to search in scaled XYB; or empty, to search in RGB.
        table: (4, TABLE_WIDTH), written. It becomes `PaletteIndex.table`.
        entry_planes: (4, TABLE_WIDTH), written. It becomes the field of the same name.
    """
    indices = allocate_on_stack(TABLE_WIDTH, np.int32)
    ordered = allocate_on_stack(TABLE_WIDTH, np.int32)
    count = _sort_opaque_first(colors, table, indices, ordered)
    for offset in range(0, count, WIDTH):
        entries = load(ordered, offset, WIDTH)
        words = pack_search_words(entries, True)
        if len(axes):
            y, x, b = srgb_to_scaled_xyb(
                composite_over_grey(entries, 0),
                composite_over_grey(entries, 1),
                composite_over_grey(entries, 2),
                axes,
            )
            words = pack_levels(y, x, b, compute_transparency(entries))
        squared_length = pair_dot(words[0], words[0]) + pair_dot(words[1], words[1])
        store(table, (BASE_SCORE, offset), squared_length + load(indices, offset, WIDTH))
        for row in (RED_BLUE, GREEN_T):
            scaled = reinterpret(words[row], np.int16) * -2
            store(table, (row, offset), reinterpret(scaled, np.int32))
            store(entry_planes, (row, offset), convert(words[row] & 0xFFFF, np.float32))
            store(entry_planes, (row + 2, offset), convert(words[row] >> 16, np.float32))


@inline
def _search_columns(red_blue: Lanes, green_t: Lanes, table: Array, start: int, stop: int) -> Lanes:
    """Return each pixel's best score among the table's columns from `start` to `stop`."""
    # Coordinates are not negative, so this is MAX_SCORE in as many lanes as there are pixels.
    best = red_blue | MAX_SCORE
    for offset in range(start, stop):
        column = np.uint64(offset)
        partial = pair_dot(red_blue, table[RED_BLUE, column]) + table[BASE_SCORE, column]
        best = minimum(best, pair_dot(green_t, table[GREEN_T, column]) + partial)
    return best


@inline
def search_all_entries(red_blue: Lanes, green_t: Lanes, table: Array, alpha: int) -> Lanes:
    """Return the best scores for any number of pixels, without the grid."""
    opaque_count = table[COUNTS, OPAQUE_ENTRIES]
    best = _search_columns(red_blue, green_t, table, 0, opaque_count)
    is_translucent = (green_t >> 16) != 0
    if alpha and mask_bits(is_translucent):
        others = _search_columns(red_blue, green_t, table, opaque_count, table[COUNTS, ALL_ENTRIES])
        best = where(is_translucent, minimum(best, others), best)
    return best


@inline
def _compute_cell_indices(red_blue: Lanes, green_t: Lanes, alpha: int) -> Lanes:
    """Return the index of each pixel's grid cell.

    It is made of the top bits of the coordinates, with red lowest: five bits each of red, green and
    blue for an opaque pixel, and four bits each of those and T for a translucent one.
    """
    red = (red_blue >> 9) & 31
    green = (green_t >> 4) & (31 << 5)
    blue = (red_blue >> 15) & (31 << 10)
    cell_indices = red | green | blue
    if alpha:
        red = (red_blue >> 10) & 15
        green = (green_t >> 6) & (15 << 4)
        blue = (red_blue >> 18) & (15 << 8)
        t = (green_t >> 14) & (15 << 12)
        translucent_indices = (red | green | blue | t) + OPAQUE_CELL_COUNT
        cell_indices = where((green_t >> 16) != 0, translucent_indices, cell_indices)
    return cell_indices


@inline
def _write_cell_box(cell: int, is_translucent: bool, dims: int, box: Array) -> None:
    """Write a cell's centre to `box`, and then its half-widths, in `dims` coordinates each."""
    cell_index = cell - OPAQUE_CELL_COUNT if is_translucent else cell
    depth = 4 if is_translucent else 5
    side = (256 >> depth) * UNITS_PER_LEVEL
    # Opaque colours are whole levels, so the last one lies a level short of the next cell.
    half_width = side // 2 if is_translucent else (side - UNITS_PER_LEVEL) // 2
    for dim in range(dims):
        if is_translucent or dim < 3:
            position = (cell_index >> (dim * depth)) & ((1 << depth) - 1)
            box[dim] = position * side + half_width
            box[dims + dim] = half_width
        else:  # T is zero throughout an opaque cell.
            box[dim] = 0
            box[dims + dim] = 0


@inline
def _fill_cell(cell: int, palette_index: PaletteIndex, alpha: int) -> None:
    """Append lists of the entries that can be nearest to a colour in `cell`, and point it there."""
    table, entry_planes, cells, lists, _ = palette_index
    box = allocate_on_stack(8, np.float32)
    distances = allocate_on_stack(TABLE_WIDTH, np.float32)
    candidates = allocate_on_stack(TABLE_WIDTH, np.int32)
    is_translucent = alpha != 0 and cell >= OPAQUE_CELL_COUNT
    dims = 4 if alpha else 3
    _write_cell_box(cell, is_translucent, dims, box)
    allowed_count = table[COUNTS, ALL_ENTRIES] if is_translucent else table[COUNTS, OPAQUE_ENTRIES]
    count = list_candidates(box, entry_planes, allowed_count, dims, distances, candidates)
    # The last list is padded with the first candidate, which changes no minimum.
    store(candidates, count, splat(candidates[0], WIDTH))
    extra_lists = (count - 1) // WIDTH
    cells[cell] = ((lists[0] + WIDTH) << EXTRA_LIST_BITS) | extra_lists
    for offset in range(0, count, WIDTH):
        for row in range(3):
            lists[0] += WIDTH
            store(lists, lists[0], gather(table[row], load(candidates, offset, WIDTH), np.int32))


@inline
def _read_cells(indices: Lanes, palette_index: PaletteIndex, alpha: int, scratch: Array) -> Lanes:
    """Return the contents of the sixteen cells at `indices`, after filling those that are empty."""
    cells, lists = palette_index.cells, palette_index.lists
    if lists[0] + WIDTH + MAX_LIST_GROWTH > len(lists):
        # The lists might overflow, so the grid is emptied.
        lists[0] = 0
        for cell in range(len(cells)):
            cells[cell] = 0
    contents = gather(cells, indices, np.int32)
    while mask_bits(contents == 0):
        store(scratch, 0, indices)
        _fill_cell(scratch[trailing_zeros(mask_bits(contents == 0))], palette_index, alpha)
        contents = gather(cells, indices, np.int32)
    return contents


@inline
def _score_list(query: Array, pixel: int, lists: Array, start: int) -> Lanes:
    """Return one pixel's scores for the sixteen candidates in the list at `start`."""
    partial = pair_dot(load(lists, start, WIDTH), query[QUERY_RED_BLUE + pixel])
    partial += load(lists, start + BASE_SCORE * WIDTH, WIDTH)
    green_t = load(lists, start + GREEN_T * WIDTH, WIDTH)
    return pair_dot(green_t, query[QUERY_GREEN_T + pixel]) + partial


@inline
def _reduce_2_pixels(query: Array, pixel: int, lists: Array) -> Lanes:
    """Return eight scores each for `pixel` and `pixel + 8`, which include their best."""
    first = _score_list(query, pixel, lists, query[QUERY_LIST + pixel])
    second = _score_list(query, pixel + 8, lists, query[QUERY_LIST + pixel + 8])
    both = join(first, second)
    low = shuffle(both, 2, 16, (0, 1, 2, 3, 4, 5, 6, 7))
    high = shuffle(both, 2, 16, (8, 9, 10, 11, 12, 13, 14, 15))
    return minimum(low, high)


@inline
def _reduce_4_pixels(query: Array, pixel: int, lists: Array) -> Lanes:
    """Return four scores each for every fourth pixel from `pixel` on, which include their best."""
    both = join(_reduce_2_pixels(query, pixel, lists), _reduce_2_pixels(query, pixel + 4, lists))
    low = shuffle(both, 2, 8, (0, 1, 2, 3, 16, 17, 18, 19))
    high = shuffle(both, 2, 8, (4, 5, 6, 7, 20, 21, 22, 23))
    return minimum(low, high)


@inline
def _reduce_pairs(first: Lanes, second: Lanes) -> Lanes:
    """Return the lesser of each neighbouring pair of scores, with the two vectors interleaved."""
    both = join(first, second)
    return minimum(shuffle(both, 4, 4, (0, 2, 16, 18)), shuffle(both, 4, 4, (1, 3, 17, 19)))


@inline
def _search_first_lists(query: Array, lists: Array, scratch: Array) -> Lanes:
    """Return each of sixteen pixels' best score in its cell's first list.

    The 16 × 16 scores are reduced as a tree: each step halves the scores of twice as many pixels.
    Lanes are paired in the order that takes one instruction with 256-bit registers.
    """
    for pixel in range(4):
        store(scratch, pixel * WIDTH, _reduce_4_pixels(query, pixel, lists))
    low = _reduce_pairs(load(scratch, 0, WIDTH), load(scratch, WIDTH, WIDTH))
    high = _reduce_pairs(load(scratch, 2 * WIDTH, WIDTH), load(scratch, 3 * WIDTH, WIDTH))
    return _reduce_pairs(low, high)


@inline
def _search_extra_lists(
    best: Lanes, extra_lists: Lanes, query: Array, lists: Array, scratch: Array
) -> Lanes:
    """Return `best`, improved for the pixels whose cells have more than sixteen candidates."""
    remaining = mask_bits(extra_lists != 0)
    if remaining:
        store(scratch, 0, extra_lists)
    while remaining:
        pixel = trailing_zeros(remaining)
        remaining &= remaining - 1
        scores = splat(np.int32(MAX_SCORE), WIDTH)
        for extra in range(scratch[pixel]):
            start = query[QUERY_LIST + pixel] + (extra + 1) * LIST_SIZE
            scores = minimum(scores, _score_list(query, pixel, lists, start))
        best = where(ramp(WIDTH) == pixel, minimum(best, reduce_min(scores)), best)
    return best


@inline
def _search_grid(red_blue: Lanes, green_t: Lanes, palette_index: PaletteIndex, alpha: int) -> Lanes:
    """Return the best scores for sixteen pixels, among the candidates of their cells."""
    query = allocate_on_stack(QUERY_SIZE, np.int32)
    scratch = allocate_on_stack(BLOCK_LANES, np.int32)
    cell_indices = _compute_cell_indices(red_blue, green_t, alpha)
    contents = _read_cells(cell_indices, palette_index, alpha, query)
    store(query, QUERY_RED_BLUE, red_blue)
    store(query, QUERY_GREEN_T, green_t)
    store(query, QUERY_LIST, contents >> EXTRA_LIST_BITS)
    best = _search_first_lists(query, palette_index.lists, scratch)
    extra_lists = contents & EXTRA_LIST_MASK
    return _search_extra_lists(best, extra_lists, query, palette_index.lists, scratch)


@inline
def find_best_scores(
    red_blue: Lanes, green_t: Lanes, palette_index: PaletteIndex, alpha: int
) -> Lanes:
    """Return the score of each of sixteen pixels' nearest entry. Its low byte is the index."""
    if palette_index.has_grid:
        return _search_grid(red_blue, green_t, palette_index, alpha)
    return search_all_entries(red_blue, green_t, palette_index.table, alpha)


@inline
def find_block_scores(
    red_blue: Lanes, green_t: Lanes, palette_index: PaletteIndex, alpha: int
) -> Lanes:
    """Return the nearest entry's score for BLOCK_LANES pixels. Its low byte is the index."""
    if not palette_index.has_grid:
        return search_all_entries(red_blue, green_t, palette_index.table, alpha)
    words = allocate_on_stack(TILE_WORDS, np.int32)
    store(words, 0, red_blue)
    store(words, BLOCK_LANES, green_t)
    for offset in range(0, BLOCK_LANES, WIDTH):
        best = _search_grid(
            load(words, offset, WIDTH),
            load(words, BLOCK_LANES + offset, WIDTH),
            palette_index,
            alpha,
        )
        store(words, offset, best)
    return load(words, 0, BLOCK_LANES)
