"""Refine the cells of a result whose local error is high, which is far faster than a new trial.

The palette gains the entries that those cells lack, and their pixels take their nearest entries.
If it is full, its cheapest merges make room.
"""

import numpy as np

from ...image.indexed import IndexedImage
from ...image.palette import Palette
from ...image.source import StillImage
from ...image.spaces import compute_squared_distances, embed_palette, get_tuned_axes
from ...jit.signature import Array
from ...jit.simd import WIDTH
from ...kernels.methods.distortion import remap_selected_pixels
from ...kernels.metrics.texture import CELL_SIZE, CELLS_PER_VECTOR
from ...mapping.nearest import SearchPalette, build_exact_table
from ...metrics.text_detection import PaletteWeights
from ...options import PaletteOptions
from ...options.tuning import Tuning
from ...palette.design import PaletteDesigner, build_rd_objective
from ...palette.effort import get_perceptual_effort
from ...palette.flat_areas import estimate_flat_fractions, select_significant_colors
from ...palette.reserved import get_reserved_colors, sort_palette
from ...palette.summary import summarize_weighted_pixels

# A colour with this pixel count in the cells may belong to a flat area or line that extends beyond
# them. Its runs are refined everywhere, or they would change colour at a cell boundary.
MIN_SHARED_PIXELS = CELL_SIZE
# The maximum number of such colours. They must fit in a palette with the transparent entry.
MAX_SHARED_COLORS = 255
# The maximum number of merges in one refinement.
MAX_MERGES = 32
# The cost of merging an entry is its squared distance from the nearest other, times its pixel count
# to this power. It is below 1, since the limits apply to every cell however rare its colour is.
MERGE_COUNT_EXPONENT = 0.5
# Stands for the cost of a merge that is made only if there is no other.
PROHIBITIVE_COST = 1e9


def refine_cells(
    image: StillImage,
    indexed: IndexedImage,
    weights: Array,
    rd_lambda: float,
    options: PaletteOptions,
    tuning: Tuning,
) -> IndexedImage:
    """Return `indexed` with every cell refined whose value in `weights` is not 0."""
    strip = StillImage(image.pixels[locate_cell_pixels(image, weights > 0)])
    axes = get_tuned_axes(tuning)
    old = indexed.palette.merge_colors()
    # The entries may exceed k for now.
    max_count = max(len(old) + min(MAX_MERGES, options.k), options.k)
    designed = add_strip_colors(
        old, strip, weights, rd_lambda, options._replace(k=max_count), tuning
    )
    extended = old.merge_colors(designed.round_colors(options.bits))
    if len(extended) > options.k:
        extended = _merge_cheapest_entries(extended, image, indexed, options, axes)
    palette = sort_palette(extended, options)

    new_indices = {color: index for index, color in enumerate(palette)}
    index_map = np.array([new_indices.get(color, -1) for color in indexed.palette], np.int32)
    indices = np.pad(indexed.indices.ravel(), (0, WIDTH))
    remap_selected_pixels(
        image.packed,
        build_exact_table(palette, find_frequent_colors(strip, MAX_SHARED_COLORS)),
        weights,
        SearchPalette(palette, image, axes).table,
        axes,
        palette.words,
        index_map,
        indices,
    )
    return IndexedImage(palette, indices[:-WIDTH].reshape(indexed.indices.shape))


def add_strip_colors(
    palette: Palette,
    strip: StillImage,
    weights: Array,
    rd_lambda: float,
    options: PaletteOptions,
    tuning: Tuning,
) -> Palette:
    """Return the colours of `palette`, and those that are worth adding for some cells.

    `strip` has the pixels of the cells whose `weights` are not 0, as `locate_cell_pixels` arranges
    them. The existing entries are fixed, so k-means can only add new ones.
    """
    strip_weights = np.pad(weights[weights > 0][None], [(0, 0), (0, CELLS_PER_VECTOR)])
    effort = get_perceptual_effort("fast", options)
    summary = summarize_weighted_pixels(
        strip, PaletteWeights(strip_weights, strip_weights), options, effort, tuning
    )
    designer = PaletteDesigner(summary, options, build_rd_objective(rd_lambda, tuning))
    return designer.design_with_fixed_colors(palette).palette


def _merge_cheapest_entries(
    palette: Palette, image: StillImage, indexed: IndexedImage, options: PaletteOptions, axes: Array
) -> Palette:
    """Return the `options.k` colours of `palette` that remain after its cheapest merges.

    A merge removes one entry of a pair, since moving the other would change its pixels too.
    """
    old_counts = indexed.count_pixels()
    counts_by_color = dict(zip(indexed.palette, old_counts, strict=True))
    # A new entry has no pixels yet, and counts as a typical one.
    typical_count = np.median(old_counts)
    counts = np.array([counts_by_color.get(color, typical_count) for color in palette])
    weights = (counts + 1) ** MERGE_COUNT_EXPONENT
    flat_colors = select_significant_colors(estimate_flat_fractions(image), None)
    weights[np.isin(palette.words, Palette(flat_colors).words)] = PROHIBITIVE_COST
    is_reserved = np.isin(palette.words, get_reserved_colors(options, image.opacities).words)

    points = embed_palette(palette, 4, axes)
    distances = compute_squared_distances(points, points)
    is_opaque = palette.colors[:, 3] == 255
    # Even a flat colour is merged before the last opaque entry, or opaque pixels would lose alpha.
    distances[is_opaque[:, None] & ~is_opaque] = PROHIBITIVE_COST**2
    np.fill_diagonal(distances, np.inf)
    is_kept = np.ones(len(palette), bool)
    for _ in range(len(palette) - options.k):
        costs = np.where(is_kept & ~is_reserved, distances.min(axis=1) * weights, np.inf)
        removed = costs.argmin()
        is_kept[removed] = False
        distances[:, removed] = np.inf
    return palette.select_entries(is_kept)


def find_frequent_colors(strip: StillImage, max_count: int) -> Palette:
    """Return the most frequent colours of `strip`, which may also fill areas outside it."""
    colors, counts = np.unique(strip.to_words(), return_counts=True)
    most_frequent = np.argsort(-counts, kind="stable")[:max_count]
    return Palette(colors[most_frequent[counts[most_frequent] >= MIN_SHARED_PIXELS]].tolist())


def locate_cell_pixels(image: StillImage, cell_mask: Array) -> tuple[Array, Array]:
    """Return the rows and columns that arrange the selected cells as an image one cell high.

    The edges of `image` are repeated to fill its last cells.
    """
    cell_rows, cell_columns = np.nonzero(cell_mask)
    offsets = np.arange(CELL_SIZE)
    rows = np.add.outer(offsets, CELL_SIZE * cell_rows).repeat(CELL_SIZE, axis=1)
    columns = np.add.outer(CELL_SIZE * cell_columns, offsets).ravel()
    return rows.clip(max=image.height - 1), columns.clip(max=image.width - 1)
