"""The distances by which pixels are matched to a given palette."""

import numpy as np

from ..jit.signature import Array
from ..jit.simd import WIDTH
from ..kernels.mapping.distance import tabulate_distances
from ..utils.threads import split_range

# The approximate number of distances that are held at one time.
MAX_TABLE_SIZE = 2**20


def compute_distance_table(entries: Array, colors: Array, distance: str | None) -> Array:
    """Return the (m, n) distances between m and n packed colours, whose alpha is ignored.

    They are in CIEDE2000 if `distance` is "ciede2000", and otherwise squared RGB distances.
    """
    vectors = np.pad(colors, (0, -len(colors) % WIDTH)).reshape(-1, WIDTH)
    table = np.empty((len(entries), vectors.size), np.float32)
    tabulate_distances(entries, vectors, table, distance == "ciede2000")
    return table[:, : len(colors)]


def match_colors(entries: Array, colors: Array, distance: str | None) -> tuple[Array, Array]:
    """Return the index of the nearest of `entries` for each packed colour, and its distance."""
    labels = np.empty(len(colors), np.intp)
    costs = np.empty(len(colors), np.float32)
    for start, stop in split_range(len(colors), MAX_TABLE_SIZE // len(entries) + 1):
        table = compute_distance_table(entries, colors[start:stop], distance)
        labels[start:stop] = table.argmin(axis=0)
        costs[start:stop] = table.min(axis=0)
    return labels, costs
