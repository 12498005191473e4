"""Run k-means on a colour summary with some entries fixed, and round the centroids to colours.

An entry whose cluster is dominated by a flat colour is then snapped to that exact colour.
"""

from typing import NamedTuple

import numpy as np

from ..cluster.kmeans import run_kmeans
from ..cluster.point_blocks import PointBlocks, to_planar
from ..cluster.run import DEFAULT_MAX_ITER, DEFAULT_TOL, KMeansSchedule
from ..image.palette import TRANSPARENT_COLOR, Palette
from ..image.spaces import (
    RGB,
    compute_squared_distances,
    convert_centroids_to_palette,
    embed_bins,
    embed_palette,
)
from ..jit.signature import Array
from ..kernels.palette.histogram import FULLY_OPAQUE, TRANSLUCENT, TRANSPARENT
from ..kernels.palette.spaces import fix_opaque_centroids
from ..options import PaletteOptions
from .reserved import get_reserved_colors, is_opaque
from .summary import ColorSummary

# Opaque points are displaced from translucent ones by OPAQUE_OFFSET / √(centroid count).
OPAQUE_OFFSET = 4000
# The number of Lloyd iterations after some centroids are made opaque.
OPAQUE_ITERATIONS = 2
# The fraction of a cluster's weight above which a flat colour replaces its mean.
MIN_FLAT_FRACTION = 0.55
# The same for a stroke colour, as of text. It is lower since only a stroke's interior is flat.
MIN_STROKE_FRACTION = 0.1
# A stroke colour has no other flat colour within this distance in levels, unlike a gradient band.
STROKE_ISOLATION = 12


class PaletteObjective(NamedTuple):
    """The cost that a palette minimises. The defaults give the plain squared error in RGB.

    With a rate term, clusters also merge below k wherever the bits saved outweigh the added error.
    """

    axes: Array = RGB  # the colour space in which the error is measured
    entry_cost: float | None = None  # λ times the bits of one more entry; None without a rate
    merge_tolerance: float = (
        0  # the squared distance that a textured pixel may move for the bits it saves
    )


def cluster_colors(
    summary: ColorSummary, options: PaletteOptions, objective: PaletteObjective, fixed: Palette
) -> tuple[Palette, float]:
    """Return at most k colours, and the estimated mean squared error of the pixels under them.

    The reserved colours come first, followed by as many `fixed` colours as fit in k.
    """
    k = options.k
    reserved = get_reserved_colors(options, summary.opacities)
    fixed = Palette(reserved.merge_colors(fixed)[:k]) if fixed else reserved
    if summary.opacities == TRANSPARENT:
        return fixed or Palette([TRANSPARENT_COLOR]), 0.0
    if len(fixed) >= k:
        return fixed, 0.0
    has_translucent_entry = any(color >> 24 and not is_opaque(color) for color in fixed)
    if summary.opacities & TRANSLUCENT or has_translucent_entry:
        return _cluster_points(summary, options, objective, fixed, k, dims=4)
    if TRANSPARENT_COLOR not in fixed:
        return _cluster_points(summary, options, objective, fixed, k, dims=3)
    # No visible pixel could take the transparent entry, so it is left out of k-means.
    visible = Palette(color for color in fixed if color != TRANSPARENT_COLOR)
    palette, mse = _cluster_points(summary, options, objective, visible, k - 1, dims=3)
    return Palette((TRANSPARENT_COLOR, *palette)), mse


def _cluster_points(
    summary: ColorSummary,
    options: PaletteOptions,
    objective: PaletteObjective,
    fixed: Palette,
    k: int,
    dims: int,
) -> tuple[Palette, float]:
    """Implement `cluster_colors` for `dims` = 3, or 4 with transparency."""
    effort = summary.effort
    fixed_centroids = embed_palette(fixed, dims, objective.axes)
    schedule = effort.schedule
    if objective.entry_cost is not None:
        schedule = schedule._replace(centroid_cost=objective.entry_cost)
    points = _build_points(
        summary, objective, dims, effort.relocation_bin_count or effort.bin_count
    )
    if options.init != "split" or options.restarts > 1:
        start = _initialize_centroids(points, k, fixed_centroids, options)
        schedule = schedule._replace(start=start)
    if effort.relocation_bin_count:
        start = run_kmeans(
            points, k, schedule._replace(max_iterations=0), fixed_centroids
        ).centroids
        points = _build_points(summary, objective, dims, effort.bin_count)
        schedule = schedule._replace(start=start, relocation_trial_count=0)
    run = run_kmeans(points, k, schedule, fixed_centroids)

    centroids = run.centroids
    if dims == 4 and summary.opacities & FULLY_OPAQUE and options.k > 1:
        centroids = _make_centroids_opaque(points, centroids, run.weights, len(fixed), schedule)
    palette = Palette(fixed + convert_centroids_to_palette(centroids, objective.axes)[len(fixed) :])
    if options.k > 1 and (summary.flat_weights or summary.flat_fractions):
        palette = _snap_to_flat_colors(
            palette, len(fixed), centroids, run.weights, summary, objective.axes
        )
    return palette, run.mean_squared_error


def _build_points(
    summary: ColorSummary, objective: PaletteObjective, dims: int, target_count: int
) -> PointBlocks:
    """Return about `target_count` weighted points in the objective's colour space."""
    bins = summary.get_bins(target_count)
    planes = embed_bins(bins, dims, objective.axes)
    has_rate = bins.busy_counts is not None
    if bins.busy_counts is not None:
        rate_terms = bins.busy_counts * np.float32(objective.merge_tolerance)
        planes = np.vstack([planes, rate_terms])
    return PointBlocks.from_planes(
        planes, bins.bin_count, summary.effort.schedule.box_count, has_rate
    )


def _initialize_centroids(
    points: PointBlocks, k: int, fixed: Array, options: PaletteOptions
) -> Array:
    """Return the centroids of the best run with the user's `init` and `restarts`.

    The `fixed` centroids come first, and each replaces the free centroid nearest to it.
    """
    from ..cluster.factory import create_steps

    rows = points.get_rows(np.arange(points.point_count))
    steps = create_steps(rows, points.strip_padding(points.weights), "euclidean")
    schedule = KMeansSchedule(
        start=options.init,
        max_iterations=options.max_iter or DEFAULT_MAX_ITER,
        seed=options.seed,
        restart_count=options.restarts,
        tol=DEFAULT_TOL,
    )
    free = list(run_kmeans(steps, min(k, points.point_count), schedule).centroids)
    surplus_count = max(len(free) + len(fixed) - k, 0)
    for centroid in fixed[:surplus_count]:
        distances = [((other - centroid) ** 2).sum() for other in free]
        del free[int(np.argmin(distances))]
    return np.vstack([fixed, *free])


def _make_centroids_opaque(
    points: PointBlocks,
    centroids: Array,
    weights: Array,
    fixed_count: int,
    schedule: KMeansSchedule,
) -> Array:
    """Return `centroids` with enough of them made opaque, since opaque pixels take no others."""
    count = len(centroids)
    planes = to_planar(centroids, np.float32)
    relaxation = points.build_relaxation_factors(planes, fixed_count, schedule.relaxation)
    clusters = points.allocate_clusters(planes, count)
    clusters.sums[:, 4] = weights
    scratch = np.zeros((2, count), np.float32)
    # The kernel reads the labels that the run of k-means left in the points.
    fix_opaque_centroids(points.arrays, clusters, relaxation, scratch, OPAQUE_OFFSET / count**0.5)
    points.refine_centroids(
        planes, count, relaxation, min(schedule.max_iterations, OPAQUE_ITERATIONS)
    )
    return planes[:, :count].T


def _snap_to_flat_colors(
    palette: Palette,
    fixed_count: int,
    centroids: Array,
    weights: Array,
    summary: ColorSummary,
    axes: Array,
) -> Palette:
    """Return `palette` with each entry replaced by the flat colour that dominates its cluster.

    The first `fixed_count` entries do not change. Each entry's cluster has a row of `centroids`,
    in the colour space `axes`, and an element of `weights`.
    """
    # Only a perceptual summary records flat areas as small as a stroke.
    has_strokes = bool(summary.flat_weights)
    flat_sizes = summary.flat_weights or summary.flat_fractions
    # Large flat areas are measured as fractions of the image, so the clusters must be too.
    cluster_sizes = weights if has_strokes else weights / weights.sum()
    present = set(palette)
    candidates = Palette(color for color in flat_sizes if color not in present)
    flat_colors = Palette(flat_sizes).colors.astype(np.int16)
    points = embed_palette(candidates, centroids.shape[1], axes)
    nearest_indices = compute_squared_distances(points, centroids).argmin(axis=1).tolist()

    entries = list(palette)
    snapped = set(range(fixed_count))
    for color, index in zip(candidates, nearest_indices, strict=True):
        would_lose_opacity = is_opaque(entries[index]) and not is_opaque(color)
        if index in snapped or would_lose_opacity:
            continue
        fraction = flat_sizes[color] / max(float(cluster_sizes[index]), 1e-9)
        can_be_stroke = has_strokes and fraction > MIN_STROKE_FRACTION and is_opaque(color)
        if fraction > MIN_FLAT_FRACTION or (can_be_stroke and _is_isolated(color, flat_colors)):
            entries[index] = color
            snapped.add(index)
    return Palette(entries)


def _is_isolated(color: int, flat_colors: Array) -> bool:
    """Return whether no other of the (n, 4) `flat_colors` is within STROKE_ISOLATION of `color`."""
    is_near = np.abs(flat_colors - Palette([color]).colors).max(axis=1) <= STROKE_ISOLATION
    return bool(np.count_nonzero(is_near) == 1)
