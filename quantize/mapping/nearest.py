"""Map every pixel to its nearest palette entry, and prepare palettes for the kernels' searches."""

import functools
from typing import NamedTuple

import numpy as np

from ..image.indexed import IndexedImage
from ..image.palette import TRANSPARENT_COLOR, Palette
from ..image.source import StillImage
from ..image.spaces import RGB
from ..jit.signature import Array
from ..jit.simd import BLOCK_LANES, allocate_aligned
from ..kernels.mapping import nearest as search
from ..kernels.mapping.remap import RUN, remap_runs
from ..kernels.palette.histogram import HASH_MULTIPLIER
from ..utils.threads import resolve_thread_count, run_parallel, split_range

# A grid is faster for large palettes, on images large enough to hit each cell many times.
GRID_MIN_COLORS = 57
GRID_MIN_PIXELS = 40_000
# A grid holds one list for each cell, plus EXTRA_LIST_COUNT for the cells that need several.
EXTRA_LIST_COUNT = 4096

# Work is counted in comparisons of a pixel with an entry. A pixel costs PIXEL_OVERHEAD besides its
# comparisons, and with the grid at most MAX_PIXEL_WORK in all.
PIXEL_OVERHEAD = 8
MAX_PIXEL_WORK = 64
# The minimum work for a thread. With less, waking it takes longer than it saves.
MIN_THREAD_WORK = 2_000_000

# The kernel's errors are in squared quarter levels. This is their number per squared level.
ERROR_SCALE = 16

_NO_GRID = np.zeros(1, np.int32)


class SearchPalette:
    """A palette that is laid out for the search kernels. Threads can share it."""

    def __init__(self, palette: Palette, image: StillImage, axes: Array = RGB) -> None:
        """Prepare to search `palette` for the pixels of `image`, in the colour space `axes`."""
        self.table = np.empty((4, search.TABLE_WIDTH), np.int32)
        self.entry_planes = np.empty((4, search.TABLE_WIDTH), np.float32)
        search.prepare_palette(palette.words, axes, self.table, self.entry_planes)
        self.alpha = image.has_alpha
        self.is_grid_faster = (
            len(palette) >= GRID_MIN_COLORS and image.pixel_count >= GRID_MIN_PIXELS
        )

    def create_index(self, allow_grid: bool = True) -> search.PaletteIndex:
        """Return a `PaletteIndex` for one thread, with an empty grid if that speeds it up.

        A caller that will search for few pixels or none can skip the grid with `allow_grid=False`.
        """
        if not (self.is_grid_faster and allow_grid):
            return search.PaletteIndex(
                self.table, self.entry_planes, _NO_GRID, _NO_GRID, has_grid=False
            )
        cell_count = search.OPAQUE_CELL_COUNT
        if self.alpha:
            cell_count += search.TRANSLUCENT_CELL_COUNT
        cells = np.zeros(cell_count, np.int32)
        lists = allocate_aligned((cell_count + EXTRA_LIST_COUNT) * search.LIST_SIZE, np.int32)
        lists[0] = 0
        return search.PaletteIndex(self.table, self.entry_planes, cells, lists, has_grid=True)


class RemapResult(NamedTuple):
    """An image mapped to its nearest entries, with its largest errors in squared levels."""

    image: IndexedImage
    run_errors: Array  # each run's largest error and its position, as `remap_runs` packs them
    largest_error: float

    def count_runs_above(self, error: float) -> int:
        """Return the number of runs in which some pixel's error exceeds `error`."""
        return int(np.count_nonzero(self._compare_errors(error)))

    def find_worst_pixels(self, min_error: float, count: int) -> Array:
        """Return the flat positions of up to `count` pixels whose error exceeds `min_error`.

        Each is the worst of its run, and they are in order of descending error.
        """
        runs = np.flatnonzero(self._compare_errors(min_error))
        worst_first = np.argsort(-self.run_errors[runs], kind="stable")
        runs = runs[worst_first[:count]]
        positions = runs * RUN + self.run_errors[runs] % RUN
        # An image smaller than a block was repeated, so a position may lie in one of its copies.
        return np.asarray(positions % self.image.indices.size)

    def _compare_errors(self, error: float) -> Array:
        """Return, for each run, whether some pixel's error exceeds `error`."""
        return self.run_errors >= (int(error * ERROR_SCALE) + 1) * RUN


def remap_image(image: StillImage, palette: Palette, jobs: int | None) -> RemapResult:
    """Return the image with each pixel mapped to its nearest entry, and the largest errors.

    At most `jobs` threads are used, or as many as there are cores if that is None.
    """
    search_palette = SearchPalette(palette, image)
    raster = image.raster
    if image.pixel_count < BLOCK_LANES:
        # The kernel needs BLOCK_LANES pixels, so the image is repeated to fill one.
        raster = raster._replace(row=np.resize(raster.row, (1, BLOCK_LANES * image.channel_count)))
    indices = np.empty(max(image.pixel_count, BLOCK_LANES), np.uint8)
    run_errors = np.empty(-(-len(indices) // RUN), np.int32)
    span_maxima: list[int] = []

    def map_runs(span: tuple[int, int]) -> None:
        palette_index = search_palette.create_index()
        span_maxima.append(remap_runs(raster, palette_index, indices, run_errors, *span))

    work = image.pixel_count * min(len(palette) + PIXEL_OVERHEAD, MAX_PIXEL_WORK)
    thread_count = _choose_thread_count(work, jobs)
    run_parallel(map_runs, _split_runs(len(run_errors), work, thread_count), thread_count)
    indexed = IndexedImage(palette, indices[: image.pixel_count].reshape(image.height, -1))
    return RemapResult(indexed, run_errors, largest_error=max(span_maxima) // RUN / ERROR_SCALE)


def _choose_thread_count(work: int, jobs: int | None) -> int:
    """Return the number of threads to use, so that each has at least MIN_THREAD_WORK to do."""
    if work < 2 * MIN_THREAD_WORK:
        return 1
    return min(resolve_thread_count(jobs), work // MIN_THREAD_WORK)


def _split_runs(run_count: int, work: int, thread_count: int) -> list[tuple[int, int]]:
    """Return the (first, stop) runs for each thread.

    The first span is the calling thread's. It is longer than the others, because that thread
    starts while the worker threads are still waking up.
    """
    worker_count = thread_count - 1
    first_length = run_count * (work + MIN_THREAD_WORK * worker_count) // (work * thread_count)
    remaining = run_count - first_length
    others = split_range(remaining, remaining // max(worker_count, 1) + 1)
    shifted = [(first_length + start, first_length + stop) for start, stop in others]
    return [(0, first_length), *shifted]


@functools.lru_cache(16)
def build_exact_table(palette: Palette, flat_colors: Palette) -> search.ExactColors:
    """Return a hash table of the nearest entries to the transparent colour and `flat_colors`."""
    visible_colors = (word for word in flat_colors if word >> 24)
    colors = Palette([TRANSPARENT_COLOR]).merge_colors(visible_colors)
    if set(palette).issuperset(colors):
        indices = np.array([palette.index(color) for color in colors])
    else:
        indices = remap_image(StillImage(colors.colors[None]), palette, 1).image.indices[0]
    multiplier, slots = _find_perfect_hash(colors.words)
    # An empty slot holds 1. No pixel equals that, since every transparent pixel is 0.
    table = np.ones((2, search.EXACT_SLOT_COUNT), np.int32)
    table[:, slots] = colors.words, indices
    return search.ExactColors(words=table[0], labels=table[1], multiplier=multiplier)


def _find_perfect_hash(words: Array) -> tuple[int, Array]:
    """Return a multiplier that hashes distinct packed colours to distinct slots, and the slots."""
    multiplier = HASH_MULTIPLIER
    while True:
        slots = (words.view(np.uint32) * np.uint32(multiplier)) >> search.EXACT_HASH_SHIFT
        if len(set(slots.tolist())) == len(words):
            return multiplier, slots
        # This linear congruential generator keeps the multiplier odd.
        multiplier = (multiplier * 69069 + 2) % 2**32
