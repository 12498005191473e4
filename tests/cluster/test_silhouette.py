"""Silhouette scores, and the choice of k by the elbow."""

import json

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import scale

import quantize
from quantize.jit import loader


def compute_chebyshev_distance(first, second):
    return abs(first - second).max()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", compute_chebyshev_distance])
@pytest.mark.parametrize(("point_count", "dims"), [(5, 2), (301, 7), (70, 300), (600, 200)])
def test_silhouette_matches_scikit_learn(metric, point_count, dims):
    points, labels = make_blobs(point_count, dims, centers=3, cluster_std=6, random_state=0)
    labels[0] = -1  # A cluster of one.
    expected = pytest.approx(silhouette_score(points, labels, metric=metric), abs=1e-9)
    assert quantize.silhouette(points, labels.astype(str), metric=metric) == expected
    if metric in ("euclidean", "cosine"):
        assert quantize.silhouette(csr_array(points), labels, metric=metric) == expected


def test_silhouette_keeps_precision_for_distant_high_dimensional_clusters():
    rng = np.random.default_rng(0)
    labels = np.arange(90) % 3
    points = rng.normal(size=(90, 300)) + np.array([0, 1, 1e9])[labels, None]
    table = squareform(pdist(points))
    expected = silhouette_score(table, labels, metric="precomputed")
    assert quantize.silhouette(points, labels) == pytest.approx(expected, abs=1e-9)


def test_silhouette_kernel_stays_in_bounds(monkeypatch):
    monkeypatch.setattr(loader, "should_check_bounds", True)
    assert quantize.silhouette([0, 0, 0, 4, 4], [0, 0, 0, 1, 1]) == 1


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2], [0, 1], ["a", None, "a"]])
def test_silhouette_rejects_invalid_labels(labels):
    with pytest.raises(quantize.QuantizeError, match=r"labels|clusters"):
        quantize.silhouette([1, 2, 3], labels)


def test_elbow_suggests_three_clusters_for_iris():
    iris = load_iris().data
    for points in (iris, scale(iris), iris[:, 2:]):
        assert {quantize.elbow(points, seed=seed).suggested for seed in range(3)} == {3}


@pytest.mark.parametrize("shape", [(100, 1), (100, 2), (150, 4), (1000, 2)])
def test_single_gaussian_has_no_elbow(shape):
    for seed in range(5):
        assert quantize.elbow(np.random.default_rng(seed).normal(size=shape)).suggested is None


def test_elbow_reports_sample_size_for_large_table(cli):
    points, labels = make_blobs(6000, centers=[(0, 0), (30, 0)], random_state=0)
    np.save("a.npy", points)
    report = json.loads(cli("elbow a.npy -k 2 --seed 4 --json").out)
    expected = silhouette_score(points, labels, sample_size=5000, random_state=4)
    assert report["silhouettes"] == [None, pytest.approx(expected)]
    assert report["sample"] == 5000
    output = cli("elbow a.npy -k 2 --seed 4").out
    assert f"{expected:.4f}" in output
    assert "sample of 5,000 rows" in output
