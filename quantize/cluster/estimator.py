"""The `kmeans` function as a scikit-learn estimator."""

import warnings
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..errors import BadValueError
from ..jit.signature import Array
from ..options import parse_choice, parse_int
from .api import Fit, kmeans
from .factory import create_steps
from .metrics import SPARSE_METRICS
from .run import DEFAULT_MAX_ITER, DEFAULT_TOL
from .steps import LloydSteps

try:
    from sklearn.base import (
        BaseEstimator,
        ClassNamePrefixFeaturesOutMixin,
        ClusterMixin,
        TransformerMixin,
    )
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ImportError("quantize.KMeans needs scikit-learn: pip install scikit-learn") from error

# The exclusive upper bound of a seed that is drawn from a `RandomState`: the largest int32.
SEED_LIMIT = 2**31 - 1
# The restart count for `n_init="auto"` with a random or callable `init`, as in scikit-learn.
AUTO_RESTARTS = 10
ALGORITHMS = ("lloyd", "elkan")


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn estimator that clusters with `kmeans`.

    Parameters and fitted attributes are named as in `sklearn.cluster.KMeans`. `init`, `metric`,
    `centre`, `relocate` and `effort` take the values that `kmeans` describes, and `init` also takes
    a function as in scikit-learn. `algorithm` and `copy_x` have no effect: both algorithms give the
    same clusters, and the points are never modified.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        metric: Any = "euclidean",
        centre: Any = None,
        n_init: Any = 1,
        max_iter: int = DEFAULT_MAX_ITER,
        tol: float = DEFAULT_TOL,
        relocate: bool = False,
        effort: str = "normal",
        random_state: Any = 0,
        verbose: int = 0,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.metric = metric
        self.centre = centre
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.relocate = relocate
        self.effort = effort
        self.random_state = random_state
        self.verbose = verbose
        self.copy_x = copy_x
        self.algorithm = algorithm

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric in SPARSE_METRICS
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> KMeans:
        """Cluster (n, d) points, and return this estimator. `y` is ignored."""
        rows = self._validate_points(X, reset=True)
        if rows.shape[0] < self.n_clusters:
            raise BadValueError(f"n_samples={rows.shape[0]} is below n_clusters={self.n_clusters}")
        parse_choice("algorithm", self.algorithm, ALGORITHMS)
        fit = self._run_restarts(rows, _broadcast_weights(sample_weight, rows))
        cluster_count = np.count_nonzero(np.bincount(fit.labels))
        if cluster_count < self.n_clusters:
            # The prefix is that of scikit-learn's message, so that existing warning filters match.
            message = (
                f"Number of distinct clusters ({cluster_count}) is below "
                f"n_clusters ({self.n_clusters}); X may have too few distinct points"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.cluster_centers_ = fit.centroids
        self.labels_ = fit.labels
        self.inertia_ = fit.inertia
        self.n_iter_ = fit.n_iter
        self._n_features_out = self.n_clusters
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Cluster (n, d) points, and return their (n,) labels. `y` is ignored."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Cluster (n, d) points, and return their (n, k) distances. `y` is ignored."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> Array:
        """Return the (n,) index of each point's nearest centroid."""
        steps, centroids = self._prepare_prediction(X)
        return steps.compute_labels(centroids)

    def transform(self, X: Any) -> Array:
        """Return the (n, k) distances from the points to the centroids.

        As in scikit-learn, Euclidean distances are not squared.
        """
        steps, centroids = self._prepare_prediction(X)
        costs = steps.metric.compute_costs(steps.rows[:], centroids)
        return np.sqrt(costs) if steps.metric.name == "euclidean" else costs

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of these points under the fitted centroids. `y` is ignored."""
        steps, centroids = self._prepare_prediction(X, sample_weight)
        return -steps.assign_labels(centroids).inertia

    def _run_restarts(self, rows: Any, weights: Any) -> Fit:
        """Return the run with the lowest inertia."""
        seed = self._resolve_seed()
        run = partial(
            kmeans,
            rows,
            self.n_clusters,
            metric=self.metric,
            weights=weights,
            max_iter=self.max_iter,
            tol=self.tol,
            seed=seed,
            verbose=bool(self.verbose),
            effort=self.effort,
            centre=self.centre,
            relocate=self.relocate,
        )
        if not callable(self.init):
            return run(init=self.init, restarts=self._get_restart_count())
        state = check_random_state(seed)
        starts = (
            self.init(rows, self.n_clusters, random_state=state)
            for _ in range(self._get_restart_count())
        )
        return min((run(init=start) for start in starts), key=lambda fit: fit.inertia)

    def _get_restart_count(self) -> int:
        """Return the number of runs that `n_init` specifies."""
        if self.n_init != "auto":
            return parse_int("n_init", self.n_init, 1)
        is_random = isinstance(self.init, str) and self.init == "random"
        return AUTO_RESTARTS if is_random or callable(self.init) else 1

    def _validate_points(self, points: Any, reset: bool) -> Any:
        """Return `points` validated by scikit-learn. With `reset`, record the feature names."""
        # `kmeans` converts and checks the values itself, a chunk at a time.
        return validate_data(
            self, points, accept_sparse="csr", ensure_all_finite=False, reset=reset
        )

    def _resolve_seed(self) -> int:
        """Return `random_state` if it is an integer, and otherwise a seed that is drawn from it."""
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(SEED_LIMIT))

    def _prepare_prediction(self, points: Any, weights: Any = None) -> tuple[LloydSteps, Array]:
        """Return the steps for new points, and the fitted centroids in the points' dtype."""
        check_is_fitted(self)
        rows = self._validate_points(points, reset=False)
        steps = create_steps(rows, _broadcast_weights(weights, rows), self.metric)
        return steps, steps.validate_centroids(self.cluster_centers_, "centroids")


def _broadcast_weights(sample_weight: Any, rows: Any) -> Any:
    """Return a scalar `sample_weight` repeated for each row, and any other value unchanged."""
    if isinstance(sample_weight, Real):
        return np.full(rows.shape[0], float(sample_weight))
    return sample_weight
