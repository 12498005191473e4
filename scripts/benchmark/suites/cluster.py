"""Compare `kmeans` and `silhouette` with their peers, each with its default settings."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import faiss
import numpy as np
from inputs import load_image
from measure import print_table, time_call
from settings import BenchmarkSettings
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_score

import quantize


class Problem(NamedTuple):
    """The number of points to cluster, their dimensions, and the number of clusters."""

    point_count: int
    dims: int
    k: int


class Measurement(NamedTuple):
    """The mean time of a fit, and its mean inertia."""

    seconds: float
    inertia: float


BLOB_PROBLEMS = (
    Problem(1_000_000, 3, 16),
    Problem(200_000, 10, 64),
    Problem(100_000, 96, 100),
    Problem(100_000, 768, 100),
)
# Square patches of RGB pixels represent real features, which have no clear clusters.
PATCH_PROBLEMS = (
    Problem(200_000, 12, 64),
    Problem(100_000, 27, 1024),
    Problem(100_000, 108, 100),
    Problem(100_000, 768, 32),
)
SILHOUETTE_PROBLEMS = (Problem(5000, 10, 10), Problem(5000, 96, 10), Problem(5000, 784, 10))
SEEDS = range(3)
WARM_UP_POINTS = 20_000
# OpenMP's threads spin for a while after their work, and would slow the next tool down.
IDLE_SECONDS = 0.3


def _fit_quantize(effort: str, points: np.ndarray, k: int, seed: int) -> float:
    """Cluster the points with `kmeans`, and return the inertia."""
    return quantize.kmeans(points, k, seed=seed, effort=effort).inertia


def _fit_scikit_learn(points: np.ndarray, k: int, seed: int) -> float:
    """Cluster the points with scikit-learn, and return the inertia."""
    return KMeans(k, random_state=seed).fit(points).inertia_


def _fit_faiss(points: np.ndarray, k: int, seed: int) -> float:
    """Cluster a sample with faiss, assign all the points, and return the inertia."""
    model = faiss.Kmeans(points.shape[1], k, seed=seed, min_points_per_centroid=1)
    model.train(points)
    costs, _ = model.assign(points)
    return float(costs.sum(dtype=np.float64))


def _measure_fit(
    fit: Callable[[np.ndarray, int, int], float], points: np.ndarray, k: int
) -> Measurement:
    """Return the mean time and inertia of `fit` over all the seeds."""
    fit(points[:WARM_UP_POINTS], k, 0)  # Loading the code is not timed.
    time.sleep(IDLE_SECONDS)
    start = time.perf_counter()
    inertias = [fit(points, k, seed) for seed in SEEDS]
    seconds = (time.perf_counter() - start) / len(SEEDS)
    return Measurement(seconds, np.mean(inertias))


def _generate_blobs(problem: Problem) -> np.ndarray:
    """Return Gaussian blobs that outnumber the clusters, so no initialisation is optimal."""
    point_count, dims, k = problem
    points, _ = make_blobs(point_count, dims, centers=2 * k, cluster_std=4, random_state=0)
    return points.astype(np.float32)


def _sample_patches(images: list[np.ndarray], problem: Problem) -> np.ndarray:
    """Return square patches from random positions in the images, one in each row."""
    side = math.isqrt(problem.dims // 3)
    patch_count = problem.point_count // len(images) + 1
    rng = np.random.default_rng(0)
    patches = []
    for pixels in images:
        windows = np.lib.stride_tricks.sliding_window_view(pixels, (side, side), axis=(0, 1))
        tops, lefts = rng.integers(0, windows.shape[:2], (patch_count, 2)).T
        patches.append(windows[tops, lefts].reshape(patch_count, -1))
    return np.concatenate(patches)[: problem.point_count].astype(np.float32)


def _measure_kmeans_row(kind: str, points: np.ndarray, k: int) -> list[Any]:
    """Return the row of the table for one set of points."""
    scikit_learn = _measure_fit(_fit_scikit_learn, points, k)
    peers = {
        "normal": scikit_learn,
        "best": scikit_learn,
        "fast": _measure_fit(_fit_faiss, points, k),
    }
    row = [f"{len(points):,} × {points.shape[1]} {kind}", k, scikit_learn.seconds]
    for effort, peer in peers.items():
        measurement = _measure_fit(partial(_fit_quantize, effort), points, k)
        inertia_ratio = measurement.inertia / peer.inertia
        row.append(f"{peer.seconds / measurement.seconds:.1f}× ({inertia_ratio:.3f})")
    return row


def _generate_kmeans_rows(settings: BenchmarkSettings) -> Iterator[list[Any]]:
    for problem in BLOB_PROBLEMS:
        yield _measure_kmeans_row("blobs", _generate_blobs(problem), problem.k)
    images = [load_image(path) for path in settings.paths]
    for problem in PATCH_PROBLEMS:
        yield _measure_kmeans_row("patches", _sample_patches(images, problem), problem.k)


def _measure_silhouette_row(problem: Problem) -> list[Any]:
    points = _generate_blobs(problem).astype(np.float64)
    labels = quantize.kmeans(points, problem.k).labels
    seconds = time_call(partial(quantize.silhouette, points, labels))
    peer_seconds = time_call(partial(silhouette_score, points, labels))
    return [f"{problem.point_count:,} × {problem.dims}", seconds, peer_seconds / seconds]


def run_suite(settings: BenchmarkSettings) -> None:
    """Print a table for k-means and one for the silhouette."""
    header = ["points", "k", "scikit-learn, s", "normal over it", "best over it", "fast over faiss"]
    print_table(header, _generate_kmeans_rows(settings))
    header = ["silhouette of", "ours, s", "speed over scikit-learn"]
    print_table(header, map(_measure_silhouette_row, SILHOUETTE_PROBLEMS))
