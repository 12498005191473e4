"""`quantize.KMeans` treats seeds, weights and degenerate data as scikit-learn does."""

import warnings

import numpy as np
import pytest
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning

import quantize

POINTS = np.random.default_rng(0).random((200, 2))


@pytest.mark.parametrize("integer_type", [np.int64, np.int32, np.uint8])
def test_numpy_integer_seed_equals_python_integer_seed(integer_type):
    expected = quantize.KMeans(8, random_state=3).fit(POINTS)
    actual = quantize.KMeans(8, random_state=integer_type(3)).fit(POINTS)
    np.testing.assert_array_equal(actual.cluster_centers_, expected.cluster_centers_)


@pytest.mark.parametrize("weight", [2, 0.5, np.float32(3)])
@pytest.mark.parametrize("method", ["fit", "fit_predict", "fit_transform"])
def test_scalar_sample_weight_inertia_matches_scikit_learn(method, weight):
    actual = quantize.KMeans(3, init=POINTS[:3])
    expected = cluster.KMeans(3, init=POINTS[:3])
    for model in (actual, expected):
        getattr(model, method)(POINTS, None, weight)
    assert actual.inertia_ == pytest.approx(expected.inertia_)


def test_scalar_sample_weight_scales_the_score():
    model = quantize.KMeans(3).fit(POINTS)
    subset = POINTS[:50]
    assert model.score(subset, sample_weight=2) == pytest.approx(2 * model.score(subset))


@pytest.mark.parametrize("weight", [0, -1, np.nan])
def test_invalid_scalar_sample_weight_is_rejected(weight):
    with pytest.raises(ValueError, match="finite, not negative and not all zero"):
        quantize.KMeans(3).fit(POINTS, sample_weight=weight)


@pytest.mark.parametrize("init", ["k-means++", "random", "uniform", "first", "split"])
@pytest.mark.parametrize("relocate", [False, True])
def test_too_few_distinct_points_emit_convergence_warning(init, relocate):
    duplicates = np.repeat(POINTS[:2], 10, axis=0)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\).*n_clusters \(4\)"):
        quantize.KMeans(4, init=init, relocate=relocate).fit(duplicates)


def test_exactly_enough_distinct_points_emit_no_warning():
    duplicates = np.repeat(POINTS[:4], 10, axis=0)
    with warnings.catch_warnings(action="error"):
        model = quantize.KMeans(4).fit(duplicates)
    assert len(set(model.labels_)) == 4
