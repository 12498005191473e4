"""Figures of k-means: the clusters, the convergence of a fit, and the choice of k."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ..cluster.api import Fit
from ..cluster.elbow import Elbow
from ..cluster.inputs import to_dense, to_rows
from ..cluster.metrics import normalize_rows
from ..errors import BadValueError
from ..jit.signature import Array
from .canvas import GREY, NEAR_BLACK, create_figure, escape_label, get_root_figure
from .fonts import find_font_families
from .inputs import to_fit, to_points

# The size of a figure, in inches.
FIGURE_WIDTH = 6.4
CURVE_FIGURE_HEIGHT = 4.2
SCATTER_FIGURE_HEIGHT = 5.2
# The maximum sample sizes for drawing and for the principal component analysis.
MAX_DRAWN_POINTS = 20_000
MAX_PCA_POINTS = 2000
# The total area of all markers, and the limits for one marker, in square points.
TOTAL_MARKER_AREA = 6000
MIN_MARKER_AREA = 2
MAX_MARKER_AREA = 40
# The maximum k at which centroids are labelled with their indices.
MAX_LABELED_CENTROIDS = 30
# Steps of the golden ratio through a colour map keep the colours of consecutive clusters apart.
COLOR_STEP = 0.618


class Projection(NamedTuple):
    """A clustering projected to two dimensions."""

    points: Array  # (n, 2)
    paths: Array  # (states, k, 2): the centroids at each recorded state, the final one last
    axis_names: Sequence[str]  # the labels of the x and y axes


def clusters(
    points: Any, fit: Any, names: Sequence[str] | None = None, *, ax: Any = None
) -> Figure:
    """Return a scatter plot of the points, coloured by cluster, with their centroids.

    If the fit has a history, the path of each centroid is drawn too. Above two dimensions,
    everything is projected on the first two principal components.

    Args:
        points: The points that the fit was made from.
        fit: The result of `kmeans` or `quantize`, a fitted estimator, centroids or labels.
        names: The name of each column. The default is a data frame's column names.
        ax: The axes to draw on. By default the figure is new.
    """
    fit = to_fit(fit, to_points(points))
    rounds = f" after round {fit.n_iter}" if fit.n_iter else ""
    title = f"{len(fit.centroids)} clusters{rounds}, inertia {fit.inertia:.5g}"
    projection = project_fit(points, fit, names)
    x_label, y_label = projection.axis_names
    axes = prepare_axes(ax, title, x_label, y_label, SCATTER_FIGURE_HEIGHT)
    draw_clusters(axes, projection, fit.labels)
    _add_legend(axes, axes, is_own_figure=ax is None)
    return get_root_figure(axes)


def project_fit(points: Any, fit: Fit, names: Sequence[str] | None) -> Projection:
    """Return a sample of the points, and the paths of the centroids, in two dimensions."""
    columns = getattr(points, "columns", []) if names is None else names
    column_names = [escape_label(str(name)) for name in columns]
    sample, labels = _sample_points(to_points(points), fit)
    paths = np.array([state.centroids for state in fit.history or []] or [fit.centroids])
    return _project_points(sample, labels, paths, column_names)


def draw_clusters(axes: Any, projection: Projection, labels: Array) -> None:
    """Draw the sampled points, coloured by the `labels` of all points, and the centroids."""
    colors = _get_cluster_colors(projection.paths.shape[1])
    point_colors = colors[labels[:: _get_sample_step(len(labels))]]
    area = np.clip(TOTAL_MARKER_AREA / len(point_colors), MIN_MARKER_AREA, MAX_MARKER_AREA)
    axes.scatter(*projection.points.T, s=area, c=point_colors, alpha=0.6, linewidths=0)
    _draw_centroids(axes, projection.paths, colors)


def convergence(fit: Fit | ArrayLike, *, ax: Any = None) -> Figure:
    """Return a plot of the inertia in each iteration, given a fit with history or the inertias."""
    if isinstance(fit, Fit) and fit.history:
        fit = [state.inertia for state in fit.history]
    inertias = _to_inertias(fit, "a fit made with history=True")
    axes = prepare_axes(ax, "Error against iteration", "rounds", "inertia", CURVE_FIGURE_HEIGHT)
    axes.plot(inertias, "o-")
    _scale_inertia_axes(axes)
    return get_root_figure(axes)


def elbow(curve: Elbow | ArrayLike, *, ax: Any = None) -> Figure:
    """Return a plot of the inertia for each k, with the suggested k and any silhouette scores.

    `curve` is the result of `quantize.elbow`, or the inertias for k = 1, 2 and so on.
    """
    if not isinstance(curve, Elbow):
        inertias = _to_inertias(curve, "the result of quantize.elbow")
        curve = Elbow(np.arange(len(inertias)) + 1, inertias, None)
        title = "Error against k"
    else:
        title = f"Elbow at k = {curve.suggested}" if curve.suggested else "No clear elbow"
    axes = prepare_axes(ax, title, "k", "inertia", CURVE_FIGURE_HEIGHT)
    axes.plot(curve.ks, curve.inertias, "o-", label="inertia")
    if np.isfinite(curve.silhouettes).any():
        right_axes = axes.twinx()
        _draw_silhouettes(right_axes, curve)
        _add_legend(axes, right_axes, is_own_figure=ax is None)
    if curve.suggested:
        _mark_suggested_k(axes, curve)
    _scale_inertia_axes(axes)
    return get_root_figure(axes)


def _to_inertias(values: Any, alternative: str) -> Array:
    if np.ndim(values) != 1:
        raise BadValueError(f"this figure needs {alternative}, or a list of inertias")
    return np.asarray(values, float)


def prepare_axes(axes: Any, title: str, x_label: str, y_label: str, height: float) -> Any:
    """Return `axes` with these labels, or else those of a new figure, `height` inches tall."""
    axes = axes or create_figure(FIGURE_WIDTH, height).add_subplot()
    axes.set(title=title, xlabel=x_label, ylabel=y_label)
    for label in (axes.xaxis.label, axes.yaxis.label):
        label.set_fontfamily(find_font_families(label.get_text()))
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _add_legend(axes: Any, top_axes: Any, is_own_figure: bool) -> None:
    """Add a legend for both axes: below a figure of ours, or inside the axes of a caller's."""
    if is_own_figure:
        axes.figure.legend(loc="outside lower center", ncols=2, frameon=False)
        return
    groups = (each.get_legend_handles_labels()[0] for each in dict.fromkeys([axes, top_axes]))
    top_axes.legend(handles=[handle for group in groups for handle in group])


def _get_sample_step(point_count: int) -> int:
    return math.ceil(point_count / MAX_DRAWN_POINTS)


def _scale_inertia_axes(axes: Any) -> None:
    """Put the x ticks at integers, and start y at zero. The curves must be drawn already."""
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_ylim(bottom=0)


def _sample_points(points: Any, fit: Fit) -> tuple[Array, Array]:
    """Return every nth point as a dense (n, dimensions) array, and the cluster of each."""
    rows = to_rows(points)
    expected_shape = len(fit.labels), fit.centroids.shape[1]
    if rows.shape != expected_shape:
        raise BadValueError(
            f"points has shape {rows.shape}, but fit was made from {expected_shape}"
        )
    if fit.metric == "cosine":
        rows = normalize_rows(rows)  # The centroids have unit length, so the points must too.
    step = _get_sample_step(rows.shape[0])
    return to_dense(rows[::step]), fit.labels[::step]


def _project_points(points: Array, labels: Array, paths: Array, names: list[str]) -> Projection:
    """Return the points and the centroids' paths in two dimensions.

    One-dimensional data uses the cluster index as y, so each cluster has a row.
    """
    dimension_count = points.shape[1]
    if dimension_count > 2:
        return _project_on_principal_components(points, paths)
    if dimension_count == 2:
        return Projection(points, paths, names or ["x1", "x2"])
    state_count, k, _ = paths.shape
    centroid_labels = np.broadcast_to(np.arange(k), (state_count, k))
    return Projection(
        points=np.column_stack([points, labels]),
        paths=np.dstack([paths, centroid_labels]),
        axis_names=[*(names or ["x1"]), "cluster"],
    )


def _project_on_principal_components(points: Array, paths: Array) -> Projection:
    """Return the points and the paths along the first two principal components of the points."""
    mean = points.mean(axis=0)
    centered = points - mean
    step = len(points) // MAX_PCA_POINTS + 1
    _, _, components = np.linalg.svd(centered[::step], full_matrices=False)
    # A single point gives only one component, which `resize` repeats.
    basis = np.resize(components[:2], (2, points.shape[1])).T
    names = ["first principal component", "second principal component"]
    return Projection(centered @ basis, (paths - mean) @ basis, names)


def _get_cluster_colors(k: int) -> Array:
    """Return a (k, 4) RGBA colour for each cluster, from 0 to 1."""
    categorical = colormaps["tab10"]
    if k <= categorical.N:
        return np.asarray(categorical(np.arange(k)))
    # The positions stay between 0.05 and 0.95, away from the dark ends of the map.
    positions = np.arange(k) * COLOR_STEP % 0.9 + 0.05
    return np.asarray(colormaps["turbo"](positions))


def _draw_centroids(axes: Any, paths: Array, colors: Array) -> None:
    """Draw the (states, k, 2) paths of the centroids, with a marker at each end."""
    starts = paths[0]
    ends = paths[-1]
    axes.plot(paths[..., 0], paths[..., 1], ".-", color=NEAR_BLACK, linewidth=0.9, markersize=4)
    if len(paths) > 1:
        axes.scatter(*starts.T, s=45, c="white", edgecolors=NEAR_BLACK, zorder=3, label="start")
    axes.scatter(
        *ends.T, s=130, c=colors, marker="X", edgecolors=NEAR_BLACK, zorder=4, label="centroid"
    )
    if len(ends) > MAX_LABELED_CENTROIDS:
        return
    for cluster, end in enumerate(ends):
        axes.annotate(
            str(cluster), end, (7, 7), textcoords="offset points", weight="bold", color=NEAR_BLACK
        )


def _draw_silhouettes(axes: Any, curve: Elbow) -> None:
    """Draw the silhouette score for each k, on axes whose scale is at the right."""
    label = f"silhouette (sample of {curve.sample:,})" if curve.sample else "silhouette"
    axes.plot(curve.ks, curve.silhouettes, "s--", color="C1", markersize=4, label=label)
    bottom = min(np.nanmin(curve.silhouettes), 0)
    axes.set(ylabel="silhouette", ylim=(bottom, 1))
    axes.spines["top"].set_visible(False)


def _mark_suggested_k(axes: Any, curve: Elbow) -> None:
    """Draw a vertical line at the suggested k, and a ring around its inertia."""
    axes.axvline(curve.suggested, color=GREY, linestyle=":", zorder=0)
    axes.plot(
        curve.suggested,
        curve.inertias[curve.ks == curve.suggested],
        "o",
        markersize=15,
        markerfacecolor="none",
        markeredgecolor="C3",
        markeredgewidth=2,
    )
