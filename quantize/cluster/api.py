"""The public k-means functions: a full run, and its assignment and update steps separately."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..errors import BadValueError
from ..jit.signature import Array
from ..options import INITS, METRICS, parse_choice, parse_float, parse_int
from ..options.choices import EFFORTS
from .factory import create_steps
from .inputs import PointsLike, to_dense
from .kmeans import run_kmeans
from .metrics import MetricLike
from .run import DEFAULT_MAX_ITER, DEFAULT_TOL, KMeansSchedule
from .steps import IterationState, LloydSteps

# The number of attempts to leave a local minimum that `relocate=True` makes in each restart.
RELOCATION_TRIALS = 40
# The same for `effort="best"`.
BEST_RELOCATION_TRIALS = 18
# Samples are used only from this number of points on, in all and for each cluster.
MIN_STAGED_POINTS = 20_000
MIN_STAGED_POINTS_PER_CLUSTER = 4


@dataclass(frozen=True, eq=False)
class Fit:
    """The clustering that `kmeans` found.

    Attributes:
        centroids: The (k, d) cluster centroids.
        labels: The (n,) index of each point's centroid.
        inertia: The weighted sum of the distances from the points to their centroids. Euclidean
            distances are squared.
        n_iter: The number of iterations that were run, on samples or on all points.
        converged: Whether the run met its stopping rule within `max_iter` iterations.
        history: With `history=True`, the initial state and that after each iteration. Else None.
        metric: The name of the metric, or "custom" for a function.
    """

    centroids: Array
    labels: Array
    inertia: float
    n_iter: int
    converged: bool
    history: list[IterationState] | None
    metric: str


def kmeans(
    points: PointsLike,
    k: int,
    init: str | ArrayLike = "k-means++",
    metric: MetricLike = "euclidean",
    weights: ArrayLike | None = None,
    restarts: int = 1,
    max_iter: int = DEFAULT_MAX_ITER,
    tol: float = DEFAULT_TOL,
    seed: int | None = 0,
    history: bool = False,
    *,
    centre: Callable[..., ArrayLike] | None = None,
    relocate: bool = False,
    effort: str = "normal",
    verbose: bool = False,
) -> Fit:
    """Cluster points by Lloyd's algorithm, and return the run with the lowest inertia.

    A table of 20,000 points or more is clustered on growing samples, unless it has initial
    centroids, `history` or `tol=0`. The labels and the inertia are exact in either case.

    Args:
        points: (n, d) numbers, as an array, nested lists, a data frame or a SciPy sparse matrix.
        k: The number of clusters.
        init: "k-means++", "random", "uniform", "first", "split", or (k, d) initial centroids.
        metric: "euclidean", "manhattan", "cosine", or a function that returns the distance between
            two points.
        weights: The (n,) weights of the points. By default they are equal.
        restarts: The number of runs. A deterministic configuration runs only once.
        max_iter: The maximum number of iterations in a run.
        tol: A run stops when the centroids' squared movement is at most this times the points'
            variance.
        seed: The random seed, or None to seed from the operating system.
        history: Whether to record every iteration in the result.
        centre: With a metric function, a function that replaces the mean. It receives a
            cluster's points, and their weights if `weights` is given.
        relocate: Whether to move the initial centroids out of local minima. It needs a built-in
            metric.
        effort: "fast", "normal" or "best". "fast" uses smaller samples. "best" relocates centroids,
            and iterates on all points until `tol` is met.
        verbose: Whether to print the inertia of each iteration.

    >>> kmeans([(0, 0), (0, 2), (9, 9)], 2, init="first").labels.tolist()
    [0, 0, 1]
    """
    # A history computes its tables lazily, after the caller may have modified `points`.
    steps = create_steps(points, weights, metric, centre, copy=history)
    schedule = build_schedule(steps, k, init, restarts, max_iter, tol, seed, effort, history)
    if relocate:
        if steps.metric.name == "custom":
            raise BadValueError(f"relocate needs one of the metrics {', '.join(METRICS)}")
        schedule = schedule._replace(relocation_trial_count=RELOCATION_TRIALS)
    if verbose:
        printer = partial(_print_iteration, itertools.count(), len(steps.weights))
        schedule = schedule._replace(on_assignment=printer)
    run = run_kmeans(steps, k, schedule)
    return Fit(
        centroids=run.centroids,
        labels=run.labels,
        inertia=run.inertia,
        n_iter=run.iteration_count,
        converged=run.has_converged,
        history=run.history,
        metric=steps.metric.name,
    )


def _print_iteration(
    counter: Iterator[int], total_count: int, inertia: float, point_count: int
) -> None:
    """Print a line in scikit-learn's format, which names any sample that `inertia` comes from."""
    source = "" if point_count == total_count else f", estimated from {point_count:,} points"
    print(f"Iteration {next(counter)}, inertia {inertia}{source}.")


def can_use_stages(point_count: int, k: int, init: object, tol: float) -> bool:
    """Return whether `kmeans` clusters on samples, given a built-in metric and no history."""
    is_large = point_count >= max(MIN_STAGED_POINTS, MIN_STAGED_POINTS_PER_CLUSTER * k)
    return is_large and isinstance(init, str) and init != "first" and tol > 0


def build_schedule(
    steps: LloydSteps,
    k: int,
    init: str | ArrayLike,
    restarts: int,
    max_iter: int,
    tol: float,
    seed: int | None,
    effort: str,
    history: bool = False,
) -> KMeansSchedule:
    """Return the schedule for these arguments of `kmeans`, or raise `BadValueError`."""
    point_count = len(steps.weights)
    if parse_int("k", k, 1) > point_count:
        raise BadValueError(f"k={k} is more than the {point_count} points; lower k")
    start: str | Array
    if isinstance(init, str):
        start = parse_choice("init", init, INITS)
    else:
        start = steps.validate_centroids(init, "the initial centroids")
        if len(start) != k:
            raise BadValueError(f"init has {len(start)} centroids, but k is {k}")
    tol = parse_float("tol", tol, 0, np.inf)
    effort = parse_choice("effort", effort, EFFORTS)
    # Sample weights and merged means would not suit a user's own distance and centre.
    is_built_in = steps.metric.name != "custom"
    is_staged = is_built_in and not history and can_use_stages(point_count, k, start, tol)
    should_relocate = is_built_in and effort == "best"
    return KMeansSchedule(
        start,
        max_iterations=parse_int("max_iter", max_iter, 1),
        relocation_trial_count=BEST_RELOCATION_TRIALS if should_relocate else 0,
        has_history=history,
        effort=effort if is_staged else None,
        seed=None if seed is None else parse_int("seed", seed, 0),
        restart_count=parse_int("restarts", restarts, 1),
        tol=tol,
    )


def assign(points: PointsLike, centroids: ArrayLike, metric: MetricLike = "euclidean") -> Array:
    """Return the (n,) index of each point's nearest centroid, the lowest in a tie.

    This is one assignment step of k-means. `points` and `metric` are as in `kmeans`.
    """
    steps = create_steps(points, None, metric)
    return steps.compute_labels(steps.validate_centroids(centroids, "centroids"))


def update_centroids(
    points: PointsLike,
    labels: ArrayLike,
    k: int,
    metric: MetricLike = "euclidean",
    weights: ArrayLike | None = None,
    *,
    centre: Callable[..., ArrayLike] | None = None,
) -> Array:
    """Return the (k, d) centroids of the clusters given by (n,) `labels` from 0 to k − 1.

    This is one update step of k-means. An empty cluster gets the point that is furthest from its
    centroid. The other arguments are as in `kmeans`.
    """
    validated = create_steps(points, weights, metric, centre)
    labels = np.asarray(labels)
    point_count = len(validated.weights)
    k = parse_int("k", k, 1)
    if labels.shape != (point_count,) or not np.isin(labels, np.arange(k)).all():
        raise BadValueError(f"labels must be {point_count} integers from 0 to {k - 1}, since k={k}")
    # The compiled steps can update only from an assignment that they made themselves.
    steps = LloydSteps(validated.rows, validated.weights * validated.weight_scale, validated.metric)
    placeholders = np.repeat(to_dense(steps.rows[:1]), k, axis=0)
    centroids, empty_indices = steps.compute_centroids(placeholders, labels)
    if not len(empty_indices):
        return centroids
    costs = np.zeros(point_count)
    for centroid, members in zip(centroids, steps.group_members(labels, k), strict=True):
        costs[members] = steps.metric.compute_costs(steps.rows[members], centroid[None])[:, 0]
    return steps.reseed_empty_clusters(centroids, empty_indices, costs)
