"""The elbow method: run k-means for several k, and suggest the knee of the inertia curve.

Each k costs a full clustering. Silhouettes take quadratic time, so they come from a sample.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import BadValueError
from ..jit.signature import Array
from ..options import parse_int
from .api import build_schedule
from .factory import create_steps
from .inputs import PointsLike
from .kmeans import run_kmeans
from .knee_detection import suggest_k
from .metrics import MetricLike
from .run import DEFAULT_MAX_ITER, DEFAULT_TOL
from .sampling import sample_by_weight
from .silhouette import silhouette

DEFAULT_MAX_K = 10
# The default maximum number of points from which silhouettes are computed.
DEFAULT_SAMPLE_SIZE = 5000
# The default is smaller under a metric function, which is called for every pair of points.
CUSTOM_METRIC_SAMPLE_SIZE = 300
# A silhouette needs two clusters, and more points than clusters.
MIN_SAMPLE_SIZE = 3


class Elbow(NamedTuple):
    """The quality of the clustering at each k, and the k that it suggests.

    Attributes:
        ks: The values of k, in ascending order.
        inertias: The inertia at each k, as in `Fit`.
        suggested: The k at the knee of the inertia curve, or None if there is no clear knee.
        silhouettes: The mean silhouette at each k, or NaN where there is none, as for k = 1.
        sample: The size of the random sample for the silhouettes, or None if all points were used.
    """

    ks: Array
    inertias: Array
    suggested: int | None
    silhouettes: Array = np.empty(0)
    sample: int | None = None


def elbow(
    points: PointsLike,
    ks: Iterable[int] | None = None,
    *,
    metric: MetricLike = "euclidean",
    weights: ArrayLike | None = None,
    restarts: int = 5,
    seed: int | None = 0,
    sample: int | None = None,
    effort: str = "normal",
) -> Elbow:
    """Run k-means for each of `ks`, and return the inertias, the silhouettes and a suggested k.

    `ks` is 1 to 10 by default. Silhouettes come from at most `sample` points: by default 5,000, or
    300 under a metric function. The other arguments are as in `kmeans`.
    """
    steps = create_steps(points, weights, metric)
    point_count = len(steps.weights)
    sorted_ks = _validate_ks(ks, point_count)
    schedules = [
        build_schedule(steps, k, "k-means++", restarts, DEFAULT_MAX_ITER, DEFAULT_TOL, seed, effort)
        for k in sorted_ks
    ]
    if sample is None:
        sample = CUSTOM_METRIC_SAMPLE_SIZE if callable(metric) else DEFAULT_SAMPLE_SIZE
    sample_size = parse_int("sample", sample, MIN_SAMPLE_SIZE)
    sample_indices = _draw_sample(steps.weights, sample_size, seed)
    selection = slice(None) if sample_indices is None else sample_indices
    sample_rows = steps.rows[selection]

    inertias = []
    silhouettes = []
    for k, schedule in zip(sorted_ks, schedules, strict=True):
        run = run_kmeans(steps, k, schedule)
        inertias.append(run.inertia)
        silhouettes.append(_compute_silhouette(sample_rows, run.labels[selection], metric))
    return Elbow(
        ks=np.array(sorted_ks),
        inertias=np.array(inertias),
        suggested=suggest_k(sorted_ks, inertias, silhouettes, point_count),
        silhouettes=np.array(silhouettes),
        sample=None if sample_indices is None else sample_size,
    )


def _validate_ks(ks: Iterable[int] | None, point_count: int) -> list[int]:
    """Return the distinct values of k to try, in ascending order, or raise `BadValueError`."""
    if ks is None:
        ks = range(1, min(point_count, DEFAULT_MAX_K) + 1)
    distinct = {parse_int("k", k, 1) for k in ks} if isinstance(ks, Iterable) else set()
    if not distinct:
        raise BadValueError(f"ks must be a non-empty iterable, such as range(1, 11), not {ks!r}")
    return sorted(distinct)


def _draw_sample(weights: Array, size: int, seed: int | None) -> Array | None:
    """Return the indices of `size` random points for the silhouettes, or None to use all points.

    A silhouette takes no weights, so points of unequal weight are always drawn, by weight.
    """
    if np.ptp(weights) > 0:
        return sample_by_weight(weights, size, np.random.default_rng(seed))
    if len(weights) <= size:
        return None
    # These are the rows that scikit-learn draws for the same `sample_size` and `random_state`.
    legacy_rng = np.random.RandomState(None if seed is None else seed % 2**32)
    return legacy_rng.permutation(len(weights))[:size].copy()


def _compute_silhouette(rows: Any, labels: Array, metric: MetricLike) -> float:
    """Return the mean silhouette, or NaN if there is only one cluster or one for every point."""
    if 1 < len(np.unique(labels)) < len(labels):
        return silhouette(rows, labels, metric)
    return math.nan
