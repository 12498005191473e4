"""k-means on large tables, which iterates on growing samples."""

import json
import os
import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import make_blobs

import quantize
from quantize.cluster import lazy_rows
from quantize.cluster.factory import create_steps
from quantize.cluster.sampling import Sampler

EFFORTS = ["fast", "normal", "best"]
SCIPY_METRICS = {"euclidean": "sqeuclidean", "manhattan": "cityblock", "cosine": "cosine"}


def make_points(point_count=40_000, dims=5, centers=20):
    """Return float32 points in overlapping clusters, the same on every call."""
    points, _ = make_blobs(point_count, dims, centers=centers, cluster_std=3, random_state=1)
    return points.astype(np.float32)


def assert_exact_fit(fit, points, weights=1):
    """Assert that the labels and the inertia are those of the centroids, over all the points."""
    distances = cdist(points, fit.centroids, SCIPY_METRICS[fit.metric])
    labelled = distances[np.arange(len(points)), fit.labels]
    np.testing.assert_allclose(labelled, distances.min(axis=1), rtol=1e-4, atol=1e-6)
    assert fit.inertia == pytest.approx((labelled * weights).sum(), rel=1e-4)


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("metric", SCIPY_METRICS)
@pytest.mark.parametrize(("dims", "k"), [(3, 6), (70, 45)])
def test_labels_and_inertia_are_exact_over_all_points(effort, metric, dims, k):
    points = make_points(24_000, dims)
    # The seed equals that of `kmeans`, which must not correlate its samples with the weights.
    weights = 1e5 * np.random.default_rng(0).integers(0, 4, len(points)) * (points[:, 0] > -5)
    fit = quantize.kmeans(points, k, metric=metric, weights=weights, effort=effort, max_iter=8)
    assert_exact_fit(fit, points, weights)


@pytest.mark.parametrize(("effort", "max_ratio"), [("fast", 1.02), ("normal", 1.005), ("best", 1)])
def test_inertia_is_near_that_of_scikit_learn(effort, max_ratio):
    points = make_points(60_000)
    expected = np.mean([cluster.KMeans(12, random_state=s).fit(points).inertia_ for s in range(3)])
    fit = quantize.kmeans(points, 12, effort=effort)
    assert fit.converged
    assert fit.inertia <= max_ratio * expected


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_points_have_exact_labels_and_dense_inertia(metric):
    points = np.maximum(make_points(24_000, 30), 0)
    fit = quantize.kmeans(csr_array(points), 8, metric=metric)
    assert_exact_fit(fit, points)
    assert fit.inertia <= 1.03 * quantize.kmeans(points, 8, metric=metric).inertia


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("init", ["k-means++", "split"])
@pytest.mark.parametrize("seed", range(3))
def test_distant_points_of_any_magnitude_get_their_own_clusters(effort, init, seed):
    points = make_points(100_000).astype(float)
    groups = [[7], [500, 70_000], [900, 40_000, 99_999]]
    for axis, (group, distance) in enumerate(zip(groups, [1e9, 1e6, 3e3], strict=True)):
        points[group, axis] += distance
    labels = quantize.kmeans(points, 10, init, seed=seed, effort=effort).labels
    assert [np.flatnonzero(labels == labels[group[0]]).tolist() for group in groups] == groups


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("metric", SCIPY_METRICS)
@pytest.mark.parametrize("k", [1, 2, 5])
def test_two_distinct_points_are_clustered(effort, metric, k):
    points = np.tile([(1.0, 2.0), (-1.0, -2.0)], (15_000, 1))
    fit = quantize.kmeans(points, k, metric=metric, effort=effort)
    assert fit.centroids.shape == (k, 2)
    assert len(set(fit.labels)) == min(k, 2)
    assert_exact_fit(fit, points)


@pytest.mark.parametrize("dims", [4, 80])
def test_result_does_not_depend_on_thread_count(monkeypatch, dims):
    points = make_points(70_000, dims)
    fits = []
    for thread_count in (1, 5):
        monkeypatch.setattr(os, "process_cpu_count", lambda count=thread_count: count)
        fits.append(quantize.kmeans(points, 40))
    np.testing.assert_array_equal(fits[0].centroids, fits[1].centroids)
    assert fits[0].inertia == fits[1].inertia


def test_split_seeding_ignores_the_seed():
    first, second = (quantize.kmeans(make_points(), 6, "split", seed=seed) for seed in (1, None))
    np.testing.assert_array_equal(first.centroids, second.centroids)


@pytest.mark.parametrize("options", [{"tol": 0}, {"history": True}, {"init": "first"}], ids=str)
def test_exercise_options_iterate_on_all_points(capsys, options):
    fit = quantize.kmeans(make_points(), 6, verbose=True, **options)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == fit.n_iter + 1
    assert not any("estimated" in line for line in lines)


@pytest.mark.parametrize("options", [{"effort": "best"}, {"tol": 1e-9}], ids=str)
def test_best_effort_and_low_tolerance_end_at_the_cluster_means(options):
    points = make_points()
    fit = quantize.kmeans(points, 6, **options)
    movement = np.square(quantize.update_centroids(points, fit.labels, 6) - fit.centroids).sum()
    assert movement <= 1e-4 * points.var(axis=0).mean()


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("max_iter", [1, 2, 5])
def test_max_iter_limits_the_iterations_of_all_stages(effort, max_iter):
    points = np.random.default_rng(0).random((60_000, 8))
    fit = quantize.kmeans(points, 8, max_iter=max_iter, effort=effort)
    assert 1 <= fit.n_iter <= max_iter
    assert_exact_fit(fit, points)
    assert max_iter > 1 or not fit.converged


def test_verbose_estimator_gives_same_result_and_names_its_samples(capsys):
    points = make_points()
    expected = quantize.KMeans(6).fit(points, sample_weight=8)
    actual = quantize.KMeans(6, verbose=1).fit(points, sample_weight=8)
    np.testing.assert_array_equal(actual.labels_, expected.labels_)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == actual.n_iter_
    _, inertia, source = lines[-1].split(", ")
    assert float(inertia.removeprefix("inertia ")) == pytest.approx(actual.inertia_, rel=0.05)
    assert source.startswith("estimated from")


@pytest.mark.parametrize(
    "options",
    [{}, {"effort": "best", "max_iter": 6}, {"tol": 0, "max_iter": 2}, {"metric": "cosine"}],
    ids=str,
)
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_memory_mapped_array_is_not_loaded_whole(monkeypatch, tmp_path, options, dtype):
    monkeypatch.setattr(lazy_rows, "MAX_LOADED_BYTES", 2**21)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 1)
    points = make_points(60_000, 256).astype(dtype)
    np.save(tmp_path / "points.npy", points)
    mapped = np.load(tmp_path / "points.npy", mmap_mode="r")
    quantize.kmeans(mapped[:20_000], 4, **options)  # This imports the modules, which takes memory.
    tracemalloc.start()
    fit = quantize.kmeans(mapped, 4, **options)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < points.size * fit.centroids.itemsize / 4
    assert_exact_fit(fit, points)


@pytest.mark.parametrize(
    ("value", "metric", "message"),
    [(np.nan, "euclidean", "first in row 150000"), (0, "cosine", "point 150000 is a zero")],
)
def test_error_names_the_first_invalid_row(value, metric, message):
    points = make_points(300_000)
    points[[150_000, 290_000]] = value
    with pytest.raises(quantize.QuantizeError, match=message):
        quantize.kmeans(points, 3, metric=metric)


def test_streamed_update_matches_weighted_means():
    points = make_points(200_000)
    weights = np.geomspace(1, 1e6, len(points))  # Each chunk has its own weight scale.
    steps = create_steps(points, weights, "euclidean")
    assignment = steps.assign_labels(points[:3])
    members = [assignment.labels == label for label in range(3)]
    expected = [np.average(points[mask], axis=0, weights=weights[mask]) for mask in members]
    np.testing.assert_allclose(steps.update_centroids(points[:3], assignment), expected, atol=1e-4)


def test_samples_are_nested_and_unbiased():
    rng = np.random.default_rng(0)
    weights = rng.random(100_000)
    sampler = Sampler(weights, rng.lognormal(size=len(weights)), rng)
    small, large = sampler.draw_sample(5000), sampler.draw_sample(40_000)
    assert np.isin(small.indices, large.indices).all()
    assert large.weights.sum() == pytest.approx(weights.sum(), rel=0.03)


def test_commands_take_effort_and_plot_does_not_change_the_clusters(cli, workdir):
    points = make_points(20_000, 2)
    np.save(workdir / "points.npy", points)
    report = json.loads(cli("cluster points.npy -k 4 --effort fast --json --plot a.png").out)
    assert report["labels"] == quantize.kmeans(points, 4, effort="fast").labels.tolist()
    curve = json.loads(cli("elbow points.npy -k 3 --effort fast --json").out)
    assert curve["inertias"] == quantize.elbow(points, [1, 2, 3], effort="fast").inertias.tolist()
