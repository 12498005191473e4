"""Pack the colours of all tiles into the palettes losslessly, where that is possible.

This is bin packing with overlapping items, which is NP-hard and often defeats greedy packing. It is
solved by local search with breakout weights (Morris, 1993): a palette takes the colours with the
highest weighted demand from its tiles, and a tile with missing colours gains weight.
"""

import numpy as np

from ...jit.signature import Array

# The maximum number of restarts, and of iterations in each.
MAX_RESTARTS = 12
MAX_ITERATIONS = 250
# The approximate limit on restarts × colour sets × colours, so a large problem has fewer restarts.
MAX_WORK = 2**21
# The factor on all tile weights in each iteration, so that old conflicts lose influence.
WEIGHT_DECAY = 0.97
# The amplitude, in missing colours, of the noise that breaks ties between a tile's palettes.
TIE_NOISE = 0.5
# Added to the demand for a palette's current colours, so that they win ties.
INCUMBENT_BONUS = 1e-9


def pack_colors(tile_colors: Array, palette_count: int, capacity: int, seed: int) -> Array | None:
    """Return which colours each palette has, as (palettes, colours) booleans, or None on failure.

    `tile_colors` is (tiles, colours) booleans. `capacity` is the colour count of one palette.
    """
    if tile_colors.sum(axis=1).max() > capacity or tile_colors.shape[1] > palette_count * capacity:
        return None
    sets = _find_maximal_sets(tile_colors)
    rng = np.random.default_rng(seed)
    restart_count = min(MAX_WORK // (sets.size + 1) + 1, MAX_RESTARTS)
    for _ in range(restart_count):
        initial = _pack_greedily(sets, palette_count, capacity, rng)
        packed = _run_local_search(sets, initial, capacity, rng)
        if packed is not None:
            return packed
    return None


def _find_maximal_sets(tile_colors: Array) -> Array:
    """Return the distinct colour sets that are not subsets of another, as rows of 0 and 1."""
    sets = np.unique(tile_colors, axis=0).astype(np.float32)
    # Each set counts as one of its own supersets.
    superset_counts = [np.count_nonzero(sets @ colors == colors.sum()) for colors in sets]
    return np.asarray(sets[np.equal(superset_counts, 1)])


def _pack_greedily(
    sets: Array, palette_count: int, capacity: int, rng: np.random.Generator
) -> Array:
    """Return greedily filled palettes, as rows of 0 and 1.

    Each in turn takes the most similar unplaced colour set that fits, until none does.
    """
    has_color = np.zeros((palette_count, sets.shape[1]), np.float32)
    sizes = sets.sum(axis=1)
    is_unplaced = np.ones(len(sets), bool)
    for palette in has_color:
        while True:
            overlaps = sets @ palette
            is_unplaced &= overlaps < sizes
            free_count = capacity - palette.sum()
            can_fit = is_unplaced & (sizes - overlaps <= free_count)
            if not can_fit.any():
                break
            similarity = overlaps / sizes + rng.random(len(sets)) / sizes.max()
            best = np.where(can_fit, similarity, -1).argmax()
            palette[sets[best] > 0] = 1
    return has_color


def _run_local_search(
    sets: Array, has_color: Array, capacity: int, rng: np.random.Generator
) -> Array | None:
    """Return palettes that hold every set, as `pack_colors` does, or None after MAX_ITERATIONS.

    Args:
        sets: (sets, colours) of 0 and 1. Each row's colours must share a palette.
        has_color: (palettes, colours) of 0 and 1. The initial palettes.
        capacity: The colour count of one palette.
        rng: The source of the noise that breaks ties.
    """
    weights = np.ones(len(sets))
    for _ in range(MAX_ITERATIONS):
        missing_counts = sets @ (1 - has_color.T)  # for each set and each palette
        is_unplaced = missing_counts.min(axis=1) > 0
        if not is_unplaced.any():
            return np.asarray(has_color > 0)
        weights *= WEIGHT_DECAY
        weights[is_unplaced] += 1
        noise = TIE_NOISE * rng.random(missing_counts.shape)
        assignment = (missing_counts + noise).argmin(axis=1)
        is_member = assignment == np.arange(len(has_color))[:, None]
        demand = np.where(is_member, weights, 0) @ sets  # for each palette and each colour
        demand += INCUMBENT_BONUS * has_color
        top_colors = np.argsort(-demand, axis=1, kind="stable")[:, :capacity]
        has_color = np.zeros_like(has_color)
        np.put_along_axis(has_color, top_colors, 1, axis=1)
    return None
