"""Dither with a Bayer or blue-noise threshold pattern, for any palette.

A table over the RGB cube gives each colour a mix of up to four entries, and the pattern picks one
of them for each pixel. Pixels do not affect each other, but building the table has a fixed cost for
each palette.
"""

import functools

import numpy as np

from ..image.palette import Palette
from ..image.source import StillImage
from ..image.spaces import compute_squared_distances
from ..jit.signature import Array
from ..jit.simd import WIDTH
from ..kernels.image.pixels import OPAQUE
from ..kernels.mapping import ordered_dither as kernels
from ..kernels.mapping.mixing import MIX_SLOT_COUNT, NODES_PER_AXIS, find_mixes
from ..kernels.mapping.nearest import ExactColors
from ..options import DitherOptions
from .gamut import LUMINANCE, build_gamut_table
from .mixing import MixingSettings, build_rgb_cube, build_threshold_pattern, compute_entry_light
from .nearest import SearchPalette

# Below this median spacing in levels, entries are too dense for the mix table's 8-level nodes.
FINE_SPACING = 16
# The spacing of an entry that has no different neighbour, in levels. No distance is larger.
MAX_SPACING = 512

NODE_COUNT = NODES_PER_AXIS**3
# To be sorted, a slot is packed into an int32. From the high bits down, it holds the rank of its
# entry's luminance, the entry's index, and its weight in units of 1 / WEIGHT_SCALE.
RANK_SHIFT = 22
INDEX_SHIFT = 14
WEIGHT_MASK = 2**INDEX_SHIFT - 1
WEIGHT_SCALE = 8192
# The right shift that turns a weight into a threshold from 0 to 256.
WEIGHT_TO_BOUND_SHIFT = 5
# The pairs that a sorting network for four values compares, in order.
SORTING_NETWORK = ((0, 1), (2, 3), (0, 2), (1, 3), (1, 2))

_NO_MIXES = np.empty((2, 0), np.int32)


class OrderedDither:
    """The tables for dithering one image, shared by the threads that process its bands."""

    def __init__(
        self, image: StillImage, mixing: MixingSettings, exact: ExactColors, options: DitherOptions
    ) -> None:
        palette = mixing.palette
        self.image = image
        self.palette = palette
        self.exact = exact
        self.pattern = build_threshold_pattern(str(options.name), options.strength)
        self.search_palette = SearchPalette(palette, image)
        self.spacing = _compute_spacing(palette)
        is_fine = not mixing.is_fixed and np.median(self.spacing[: len(palette)]) < FINE_SPACING
        self.mixes = _NO_MIXES if is_fine else _build_mix_table(mixing)
        # The palette is searched only for pixels that the table does not cover.
        self.needs_search = image.has_alpha or bool(is_fine)

    def dither_rows(self, first: int, stop: int, out: Array) -> None:
        """Write the indices of rows `first` to `stop` to `out`, which has the image's shape."""
        kernels.apply_pattern(
            self.image.raster,
            self.search_palette.create_index(allow_grid=self.needs_search),
            self.exact,
            self.pattern,
            self.mixes,
            self.palette.words,
            self.spacing,
            first,
            stop,
            out.ravel(),
        )


@functools.lru_cache(8)
def _compute_spacing(palette: Palette) -> Array:
    """Return each entry's distance to the nearest different one in levels, padded to 256 values."""
    entries = compute_entry_light(palette, is_linear=False)[:, : len(palette)].T
    distances = np.sqrt(compute_squared_distances(entries, entries))
    nearest = np.where(distances > 0, distances, MAX_SPACING).min(axis=1)
    return np.resize(nearest.astype(np.float32), 256)


@functools.lru_cache(8)
def _build_mix_table(mixing: MixingSettings) -> Array:
    """Return the (2, NODE_COUNT) table of mixes that `kernels.apply_pattern` takes."""
    entries = compute_entry_light(mixing.palette, mixing.is_linear)
    indices, weights = _find_node_mixes(mixing, entries)
    slots = _sort_slots(indices, weights, entries)

    table = np.zeros((2, NODE_COUNT), np.int32)
    for position, slot in enumerate(slots):
        table[kernels.MIX_INDICES] |= ((slot >> INDEX_SHIFT) & 255) << (8 * position)
    cumulative_weight = np.zeros(NODE_COUNT, np.int32)
    half_step = 1 << (WEIGHT_TO_BOUND_SHIFT - 1)
    for position, slot in enumerate(slots[:-1]):
        cumulative_weight += slot & WEIGHT_MASK
        bound = (cumulative_weight + half_step) >> WEIGHT_TO_BOUND_SHIFT
        table[kernels.MIX_BOUNDS] |= bound << (kernels.BOUND_BITS * position)
    return table


def _find_node_mixes(mixing: MixingSettings, entries: Array) -> tuple[Array, Array]:
    """Return each node's palette indices and weights, as (MIX_SLOT_COUNT, NODE_COUNT) arrays."""
    palette = mixing.palette
    # With an empty palette, the gamut table leaves every node's colour as it is.
    gamut_palette = palette if mixing.should_limit_gamut else Palette()
    nodes = build_gamut_table(gamut_palette, mixing.is_linear, mixing.should_compress_gamut)
    colors = np.pad(nodes | OPAQUE, (0, -NODE_COUNT % WIDTH))
    indices = np.empty((len(colors) // WIDTH, MIX_SLOT_COUNT * WIDTH), np.int32)
    weights = np.empty(indices.shape, np.float32)
    # The nodes are searched like a large opaque image, for which a large palette gets a grid.
    palette_index = SearchPalette(palette, build_rgb_cube()).create_index()
    spacing = _compute_spacing(palette)
    find_mixes(palette_index, colors, entries, spacing, mixing.is_linear, indices, weights)
    return _transpose_blocks(indices), _transpose_blocks(weights)


def _transpose_blocks(blocks: Array) -> Array:
    """Return the kernel's blocks of sixteen mixes as one row for each slot, without the padding."""
    rows = blocks.reshape(-1, MIX_SLOT_COUNT, WIDTH).transpose(1, 0, 2).reshape(MIX_SLOT_COUNT, -1)
    return rows[:, :NODE_COUNT]


def _sort_slots(indices: Array, weights: Array, entries: Array) -> list[Array]:
    """Return the packed slots of every mix, ordered from its darkest entry to its lightest.

    In that order, the patterns of neighbouring mixes line up.
    """
    dark_to_light = np.argsort(LUMINANCE @ entries[:3], kind="stable")
    ranks = np.argsort(dark_to_light).astype(np.int32)
    fixed_weights = np.rint(weights * WEIGHT_SCALE).astype(np.int32)
    slots = list((ranks[indices] << RANK_SHIFT) | (indices << INDEX_SHIFT) | fixed_weights)
    for first, second in SORTING_NETWORK:
        darker = np.minimum(slots[first], slots[second])
        lighter = np.maximum(slots[first], slots[second])
        slots[first], slots[second] = darker, lighter
    return slots
