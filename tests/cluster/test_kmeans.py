"""The k-means API, against worked examples and scikit-learn."""

import itertools
import pickle
import subprocess
import sys
import tracemalloc

import numba
import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat
from scipy.sparse import csr_array
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import CORPUS, ROOT, needs_corpus

import quantize
from quantize.cluster.compiled_steps import BoundedSteps
from quantize.cluster.factory import create_steps
from quantize.jit import loader

EXAMPLE_POINTS = [(1, 2), (15, 16), (0, 0), (2, 5), (6, 6), (14, 15), (8, 8)]
METRICS = ["euclidean", "manhattan", "cosine"]
INITS = ["k-means++", "random", "uniform", "first", "split"]


def make_points(point_count=600, dims=2, centers=5, **options):
    """Return points in Gaussian clusters, the same on every call."""
    points, _ = make_blobs(point_count, dims, centers=centers, random_state=3, **options)
    return points


def test_kmeans_matches_worked_example():
    fit = quantize.kmeans(EXAMPLE_POINTS, 3, init="first", history=True)
    assert fit.history[0].distances[6].tolist() == [85, 113, 128]
    assert fit.history[1].centroids.tolist() == [[4.25, 5.25], [14.5, 15.5], [0, 0]]
    assert fit.labels.tolist() == [2, 1, 2, 0, 0, 1, 0]
    np.testing.assert_allclose(fit.centroids, [(16 / 3, 19 / 3), (14.5, 15.5), (0.5, 1)])
    assert fit.converged is True
    assert len(fit.history) == fit.n_iter + 1


@needs_corpus
def test_kmeans_matches_course_exercise_results():
    points = loadmat(CORPUS / "exercise/ex7data2.mat")["X"]
    start = [(3, 3), (6, 2), (8, 5)]
    labels = quantize.assign(points, start)
    assert labels[:5].tolist() == [0, 2, 1, 0, 0]
    updated = [(2.428301, 3.157924), (5.813503, 2.633656), (7.119387, 3.616684)]
    np.testing.assert_allclose(quantize.update_centroids(points, labels, 3), updated, atol=1e-6)
    fit = quantize.kmeans(points, 3, init=start)
    final = [(1.953995, 5.025570), (3.043671, 1.015410), (6.033667, 3.000525)]
    np.testing.assert_allclose(fit.centroids, final, atol=1e-6)
    assert fit.inertia == pytest.approx(266.6585, abs=1e-4)
    assert quantize.elbow(points, range(1, 11)).suggested == 3


@pytest.mark.parametrize(
    ("point_count", "dims", "k"),
    [(500, 1, 3), (3000, 2, 8), (2000, 5, 20), (30000, 40, 6), (9000, 100, 40)],
)
def test_labels_match_scikit_learn(point_count, dims, k):
    points = make_points(point_count, dims, cluster_std=4)
    expected = cluster.KMeans(k, init=points[:k], n_init=1).fit(points)
    actual = quantize.kmeans(pd.DataFrame(points), k, init="first")
    np.testing.assert_array_equal(actual.labels, expected.labels_)
    assert actual.n_iter == expected.n_iter_
    assert actual.inertia == pytest.approx(expected.inertia_)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_iterations_assign_then_update_without_increasing_inertia(metric, init, dtype):
    points = make_points(300, 3, cluster_std=3).astype(dtype)
    weights = np.random.default_rng(0).random(300)
    history = quantize.kmeans(points, 6, init, metric, weights, history=True).history
    for before, after in itertools.pairwise(history):
        assert after.inertia <= before.inertia * (1 + 1e-6)
        assert before.inertia == pytest.approx(before.distances.min(axis=1) @ weights, rel=1e-4)
        if len(set(before.labels)) == 6:
            updated = quantize.update_centroids(points, before.labels, 6, metric, weights)
            np.testing.assert_allclose(after.centroids, updated, atol=1e-5)


@pytest.mark.parametrize("metric", METRICS)
def test_weights_equal_repeated_rows(metric):
    points = make_points(80)
    weights = np.arange(80) % 4
    weighted = quantize.kmeans(points, 4, points[1:5], metric, weights, tol=0)
    repeated = quantize.kmeans(points.repeat(weights, axis=0), 4, points[1:5], metric, tol=0)
    np.testing.assert_allclose(weighted.centroids, repeated.centroids)


def test_update_centroids_uses_centroid_of_metric():
    points = [(1, 0), (0, 2), (0, 90)]
    labels = [0, 0, 0]
    assert quantize.update_centroids(points, labels, 1, "manhattan").tolist() == [[0, 2]]
    np.testing.assert_allclose(
        quantize.update_centroids(points, labels, 1, "cosine"), [np.array([1, 2]) / 5**0.5]
    )
    assert quantize.update_centroids(points, labels, 2)[1].tolist() == [0, 90]


@pytest.mark.parametrize(
    "decorator", [lambda function: function, numba.njit], ids=["plain", "numba"]
)
def test_custom_metric_matches_built_in_manhattan(decorator):
    metric = decorator(lambda a, b: np.abs(a - b).sum())
    points = make_points(150)
    custom = quantize.kmeans(
        points, 4, "first", metric, centre=lambda rows: np.median(rows, axis=0)
    )
    np.testing.assert_allclose(
        custom.centroids, quantize.kmeans(points, 4, "first", "manhattan").centroids
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_points_match_dense_points(metric):
    points = np.maximum(make_points(200, 30), 0)
    sparse = quantize.kmeans(csr_array(points), 5, metric=metric)
    np.testing.assert_allclose(
        sparse.centroids, quantize.kmeans(points, 5, metric=metric).centroids
    )


@pytest.mark.parametrize("metric", METRICS)
def test_empty_clusters_are_reseeded(metric):
    fit = quantize.kmeans(
        make_points() + 30, 4, [(30, 30), (-900, 1), (-900, 2), (-900, 3)], metric
    )
    assert len(set(fit.labels)) == 4


@pytest.mark.parametrize("init", INITS)
def test_kmeans_handles_duplicate_points_and_large_offsets(init):
    fit = quantize.kmeans([(1, 1), (2, 2), (1, 1)] * 5, 4, init)
    assert fit.inertia == 0
    assert fit.converged is True
    assert len(set(fit.labels)) == 2
    near, far = (quantize.kmeans(make_points() + shift, 5, init) for shift in (0, 1e9))
    np.testing.assert_array_equal(near.labels, far.labels)


def test_sparse_float32_keeps_precision_far_from_origin():
    points = (make_points(400, centers=2) + 100_000).astype(np.float32)
    dense = quantize.kmeans(np.array(points), 2).inertia
    sparse = quantize.kmeans(csr_array(points), 2).inertia
    assert sparse == pytest.approx(dense, rel=0.01)


@pytest.mark.parametrize("scale", [1e40, 1e300, 1e-60])
def test_centroids_are_invariant_to_weight_scale(scale):
    points = make_points().astype(np.float32)
    baseline, scaled = (
        quantize.kmeans(points, 5, weights=np.full(600, weight)) for weight in (1, scale)
    )
    np.testing.assert_allclose(scaled.centroids, baseline.centroids, rtol=1e-5)
    assert scaled.inertia == pytest.approx(baseline.inertia * scale, rel=1e-5)


def test_outlier_does_not_cause_early_convergence():
    points = np.vstack([[(1e9, 1e9)], make_points()])
    converged_inertia = quantize.kmeans(points, 6, "first", tol=0).inertia
    assert quantize.kmeans(points, 6, "first").inertia == pytest.approx(converged_inertia, rel=0.01)


def test_restarts_and_relocation_reduce_inertia():
    points = make_points(2000, centers=25, cluster_std=0.3)
    baseline = quantize.kmeans(points, 25, "random").inertia
    assert quantize.kmeans(points, 25, "random", restarts=10).inertia < baseline
    assert quantize.kmeans(points, 25, "random", relocate=True).inertia < 0.7 * baseline
    assert not quantize.kmeans(points, 25, "random", max_iter=2).converged


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([(1, 2), (np.nan, 1)], {}, "NaN or infinity, first in row 1"),
        ([(1, 2), (np.inf, 1)], {"metric": "cosine"}, "NaN or infinity"),
        ([(1, 2), (1,)], {}, "one length"),
        ([], {}, "non-empty"),
        ([("a", "b")] * 2, {}, "real numbers"),
        ([(1, 2)], {}, "more than the 1 points"),
        ([(1, 2), (0, 0)], {"metric": "cosine"}, "point 1 is a zero vector"),
        ([(1, 2), (1e200, 0)], {}, "overflows"),
        (EXAMPLE_POINTS, {"weights": [1, 2]}, "7 numbers"),
        (EXAMPLE_POINTS, {"init": [(1, 2)]}, "k is 2"),
        (EXAMPLE_POINTS, {"metric": "chebyshev"}, "one of"),
    ],
)
def test_kmeans_rejects_invalid_input(points, options, message):
    with pytest.raises(quantize.QuantizeError, match=message):
        quantize.kmeans(points, 2, **options)


def test_full_distance_matrix_is_never_allocated():
    points = make_points(20000)
    quantize.kmeans(points, 2)
    tracemalloc.start()
    quantize.kmeans(points, 200, max_iter=2, history=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20000 * 200


def test_elbow_suggests_k_only_for_clustered_points():
    rng = np.random.default_rng(0)
    for k, dims in [(2, 2), (4, 2), (7, 10)]:
        assert quantize.elbow(make_points(600, dims, k, cluster_std=0.5)).suggested == k
    for unclustered in (
        rng.random((900, 2)),
        rng.normal(size=(900, 2)),
        rng.normal(size=(900, 20)),
    ):
        assert quantize.elbow(unclustered).suggested is None


@parametrize_with_checks(
    [quantize.KMeans(3)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "seeding is random, as in scikit-learn"
        for kind in ("dense", "sparse")
    },
)
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_estimator_predict_matches_transform_in_pipeline():
    pipeline = make_pipeline(StandardScaler(), quantize.KMeans(5, metric="manhattan"))
    pipeline.fit(make_points())
    np.testing.assert_array_equal(
        pipeline.predict(make_points()), pipeline.transform(make_points()).argmin(axis=1)
    )


def test_cluster_text_script_groups_lines_by_topic(tmp_path):
    lines = [
        "cats purr softly",
        "cats chase mice",
        "",
        "股票市场上涨",
        "股票市场下跌",
        "!!!",
        "my cats purr",
    ]
    (tmp_path / "a.txt").write_text("\n".join(lines), "utf-8")
    command = [
        sys.executable,
        "-X",
        "utf8",
        ROOT / "scripts/cluster_text.py",
        tmp_path / "a.txt",
        "-k",
        "2",
    ]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    first, second = (line for line in process.stdout.splitlines() if line.startswith("cluster"))
    assert "3 lines: cats, purr" in first
    assert "股票" in second
    assert "line 6" in process.stderr


def test_history_round_trips_through_pickle():
    points = np.random.default_rng(0).normal(size=(200, 2))
    fit = pickle.loads(pickle.dumps(quantize.kmeans(points, 4, init="first", history=True)))
    for state in fit.history:
        distances = np.square(points[:, None] - state.centroids).sum(axis=2)
        np.testing.assert_array_equal(state.labels, distances.argmin(axis=1))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("dtype", "should_check_bounds"), [(np.float32, False), (np.float64, False), (np.float32, True)]
)
def test_bounded_assignment_matches_full_search(monkeypatch, metric, dtype, should_check_bounds):
    monkeypatch.setattr(loader, "should_check_bounds", should_check_bounds)
    rng = np.random.default_rng(0)
    # Points near a plane lie close to many cluster boundaries, so every update changes labels.
    points = (rng.normal(size=(1003, 3)) @ rng.normal(size=(3, 70))).astype(dtype)
    weights = rng.integers(0, 3, len(points))
    steps = create_steps(points, weights, metric).load_points(45)
    assert isinstance(steps, BoundedSteps)
    centroids = steps.rows[:45].copy()
    centroids[40] = centroids[2]  # The first of two equal centroids wins.
    for _ in range(12):
        assignment = steps.assign_labels(centroids)
        table = steps.metric.compute_costs(steps.rows, centroids)
        np.testing.assert_array_equal(assignment.labels, table.argmin(axis=1))
        assert assignment.inertia == pytest.approx(table.min(axis=1) @ weights, rel=1e-5)
        centroids = steps.update_centroids(centroids, assignment)


@pytest.mark.parametrize("seed", range(4))
def test_coreset_seeding_finds_small_distant_clusters(seed):
    sizes = [30000, 20000, 10000, 5, 5, 5]
    centroids = 1000 * np.eye(6)
    points = np.repeat(centroids, sizes, axis=0) + make_points(sum(sizes), 6, centers=[[0] * 6])
    fit = quantize.kmeans(points, 6, seed=seed, max_iter=1)
    assert sorted(np.bincount(fit.labels), reverse=True) == sizes


def test_estimator_accepts_all_scikit_learn_parameters(capsys):
    points = make_points()
    parameters = cluster.KMeans(5, init=points[:5], algorithm="elkan", copy_x=False).get_params()
    actual = quantize.KMeans(**parameters | {"verbose": 1}).fit(points)
    assert capsys.readouterr().out.count("Iteration") == actual.n_iter_ + 1
    np.testing.assert_array_equal(actual.labels_, cluster.KMeans(**parameters).fit(points).labels_)
    with pytest.raises(ValueError, match="algorithm"):
        quantize.KMeans(algorithm="fast").fit(points)


def test_estimator_accepts_callable_init():
    points = make_points()
    starts = []

    def sample_initial_centroids(rows, point_count, random_state):
        starts.append(rows[random_state.permutation(len(rows))[:point_count]])
        return starts[-1]

    model = quantize.KMeans(5, init=sample_initial_centroids, n_init="auto").fit(points)
    assert len(starts) == 10
    assert model.inertia_ == min(quantize.kmeans(points, 5, start).inertia for start in starts)
