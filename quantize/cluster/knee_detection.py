"""Find the knee of the curve of inertia against k.

On log-log axes, points without clusters give a straight line. A knee's sharpness is the slope
before it divided by the slope after it. A sharp knee is enough to suggest a k, while a mild one
also needs good silhouettes. These are heuristics, so there may be no result.
"""

import math

# The sharpness from which a knee is accepted regardless of the silhouettes.
CLEAR_SHARPNESS = 2.3
# The sharpness that touching clusters give. A uniform square gives it too, but its silhouettes are
# below the next two thresholds.
MILD_SHARPNESS = 1.35
GOOD_SILHOUETTE = 0.55
FAIR_SILHOUETTE = 0.45
# The minimum drop of the silhouette after a mild knee. Without clusters, it stays constant.
MIN_SILHOUETTE_DROP = 0.1
# The maximum ratio of the inertia at a knee to the inertia at the previous k.
MAX_INERTIA_RATIO = 0.9
# The number of k values after a knee over which the slope and the silhouette drop are measured.
LOOKAHEAD_COUNT = 3
# The lower clamp on the slope after a knee, where the curve may be flat or even rise.
MIN_SLOPE = 1e-3
# An inertia of at most this fraction of the first one counts as zero.
NEGLIGIBLE_INERTIA = 1e-12


def suggest_k(
    ks: list[int], inertias: list[float], silhouettes: list[float], point_count: int
) -> int | None:
    """Return the k at the knee of the curve, or None if there is no clear knee.

    `ks` is ascending. `inertias` and `silhouettes` have one value per k, with NaN for an undefined
    silhouette. `point_count` is the number of points that were clustered.
    """
    for k, inertia in zip(ks, inertias, strict=True):
        is_exact_fit = inertia <= NEGLIGIBLE_INERTIA * inertias[0]
        if is_exact_fit and k <= point_count // 2:
            return k  # There are just k distinct points.
    knees = _find_knees(ks, inertias, silhouettes)
    if not knees:
        return None
    sharpest = max(reversed(knees), key=knees.__getitem__)  # In a tie, the larger k wins.
    if knees[sharpest] >= CLEAR_SHARPNESS:
        return ks[sharpest]
    mild_knees = [index for index, sharpness in knees.items() if sharpness >= MILD_SHARPNESS]
    selected = _select_mild_knee(mild_knees, silhouettes)
    return None if selected is None else ks[selected]


def _find_knees(ks: list[int], inertias: list[float], silhouettes: list[float]) -> dict[int, float]:
    """Return the sharpness at each index of `ks` that could be a knee, in index order."""
    log_ks = [math.log(k) for k, inertia in zip(ks, inertias, strict=True) if inertia]
    log_inertias = [math.log(inertia) for inertia in inertias if inertia]
    last = len(log_ks) - 1

    def compute_slope(start: int, stop: int) -> float:
        """Return the negated log-log slope between two indices."""
        return (log_inertias[start] - log_inertias[stop]) / (log_ks[stop] - log_ks[start])

    knees = {}
    for index in range(1, last):
        has_inertia_drop = inertias[index] < MAX_INERTIA_RATIO * inertias[index - 1]
        # The last knee has only one step after it, which a poor local minimum can flatten.
        is_reliable = index < last - 1 or _is_best_silhouette(silhouettes, index)
        if has_inertia_drop and is_reliable:
            slope_after = compute_slope(index, min(index + LOOKAHEAD_COUNT, last))
            knees[index] = compute_slope(index - 1, index) / max(slope_after, MIN_SLOPE)
    return knees


def _is_best_silhouette(silhouettes: list[float], index: int) -> bool:
    """Return whether the silhouette at `index` is the maximum, and at least FAIR_SILHOUETTE."""
    is_exceeded = any(other > silhouettes[index] for other in silhouettes)
    return silhouettes[index] >= FAIR_SILHOUETTE and not is_exceeded


def _select_mild_knee(mild_knees: list[int], silhouettes: list[float]) -> int | None:
    """Return the index of the mild knee that the silhouettes support, or None if there is none."""
    supported = [index for index in mild_knees if _has_distinct_clusters(silhouettes, index)]
    if not supported:
        return None
    # A knee can span several k, and the last of them is where the curve becomes straight.
    index = supported[0]
    while index + 1 in mild_knees and silhouettes[index + 1] >= FAIR_SILHOUETTE:
        index += 1
    return index


def _has_distinct_clusters(silhouettes: list[float], index: int) -> bool:
    """Return whether the silhouette at `index` reaches GOOD_SILHOUETTE and drops afterwards."""
    peak = max(silhouettes[index], silhouettes[index - 1])
    trough = min(silhouettes[index : index + LOOKAHEAD_COUNT + 1])
    return silhouettes[index] >= GOOD_SILHOUETTE and peak - trough >= MIN_SILHOUETTE_DROP
