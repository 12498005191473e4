"""Select the entries of a catalogue, such as threads or beads, that suit some images best.

This is k-medoids, with the catalogue as its candidates and the bins of a histogram as its points.
Snapping the centroids of k-means instead would waste entries, since several snap to one.
"""

import numpy as np

from ..cluster.medoids import improve_medoids
from ..image.palette import Palette
from ..jit.signature import Array
from ..kernels.palette.histogram import TRANSPARENT
from ..kernels.palette.weighted_histogram import BIN_WEIGHT
from ..options import Options
from ..options.choices import MAX_COLORS
from .distance import compute_distance_table, match_colors
from .histogram import ColorHistogram
from .reserved import is_opaque

MAX_BIN_COUNT = 2**13
# In a larger catalogue, the candidates are the entries that are nearest to the most pixels.
MAX_CANDIDATE_COUNT = 2048


def select_entries(
    catalog: Palette, histogram: ColorHistogram, count: int, locked: Palette, distance: str | None
) -> Palette:
    """Return at most `count` opaque entries of `catalog`, in its order, including `locked`.

    There are fewer only if no other entry is the nearest to any colour.
    """
    entries = locked.merge_colors(filter(is_opaque, catalog))
    if not histogram.opacities & ~TRANSPARENT:
        return locked or entries.select_entries(slice(1))
    rows = histogram.compact_rows(MAX_BIN_COUNT)
    colors = Palette.from_colors(np.rint(rows[:, :3])).words
    weights = rows[:, BIN_WEIGHT].astype(np.float32)
    labels, _ = match_colors(entries.words, colors, distance)
    entry_weights = np.bincount(labels, weights, len(entries))
    entry_weights[: len(locked)] = np.inf
    useful_count = int(np.count_nonzero(entry_weights))
    order = np.argsort(-entry_weights, kind="stable")
    candidates = entries.select_entries(order[:MAX_CANDIDATE_COUNT])
    medoids: Array = np.arange(min(count, useful_count))
    if useful_count > count:
        costs = compute_distance_table(candidates.words, colors, distance) * weights
        medoids = improve_medoids(costs, medoids, len(locked))
    selected = set(candidates.select_entries(medoids))
    return Palette(color for color in catalog.merge_colors() if color in selected)


def apply_selection(options: Options, histogram: ColorHistogram) -> Options:
    """Return `options` with the k best entries of their palette as the given palette."""
    palette = options.palette
    index = palette.transparent_index
    count = palette.k
    # As with any given palette, a transparent entry that was not requested is added after the k.
    if index is not None or (count == MAX_COLORS and histogram.opacities & TRANSPARENT):
        count -= 1
    catalog = Palette.from_colors(palette.user_colors)
    locked = Palette.from_colors(palette.lock).merge_colors()
    selected = select_entries(catalog, histogram, count, locked, options.dither.distance)
    colors = list(map(tuple, selected.colors.tolist()))
    if index is not None:
        colors += colors[-1:] * (index - len(colors))
        colors.insert(index, (0, 0, 0, 0))
    resolved = palette._replace(user_colors=tuple(colors), lock=(), needs_selection=False)
    return options._replace(palette=resolved)
