"""Lloyd's algorithm in Python, with its assignment and update steps as separate calls.

`LloydSteps` works in NumPy, for any metric. Its subclasses do the same work in threads under a
built-in metric, and `create_steps` in `factory` selects one.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..errors import BadValueError
from ..jit.signature import Array
from ..kernels.cluster.lloyd import iterate_lloyd
from ..utils.threads import split_range
from .inputs import check_magnitude, to_dense, to_rows
from .metrics import DistanceMetric, normalize_rows
from .point_blocks import to_planar
from .run import AssignmentCallback, KMeansRun, KMeansSchedule, ignore_assignment
from .seeding import choose_seeds
from .split import merge_boxes_to_seeds, split_points

# The approximate number of values from which the variance that scales `tol` is estimated.
VARIANCE_VALUES = 2**18
# The cap on that variance, as a multiple of the mean cost of a point. A distant outlier inflates
# the variance, and would otherwise end the run immediately.
MAX_VARIANCE_PER_COST = 1000
# The number of points whose costs are computed at a time, which avoids an n × k table.
BLOCK_POINTS = 1024
# The "split" seeding makes BASE_BOXES + BOXES_PER_CENTROID × k boxes.
BASE_BOXES = 48
BOXES_PER_CENTROID = 2
# The fraction of a centroid's latest movement by which an accelerated step passes its mean.
MOMENTUM = 0.7
# The default `min_gain` of `run_accelerated`, which suffices to compare two sets of centroids.
DEFAULT_MIN_GAIN = 3e-4


@dataclass(frozen=True, eq=False)
class IterationState:
    """The state of a run at its start, or after one of its iterations."""

    centroids: Array  # Shape (k, d).
    inertia: float  # The weighted sum of the costs, with every point at its nearest centroid.
    _steps: LloydSteps = field(repr=False)

    @cached_property
    def labels(self) -> Array:
        """The (n,) index of each point's nearest centroid."""
        return self._steps.compute_labels(self.centroids)

    @property
    def distances(self) -> Array:
        """The (n, k) table of costs, which under the Euclidean metric are squared distances."""
        return self._steps.metric.compute_costs(self._steps.rows[:], self.centroids)


class Assignment(NamedTuple):
    """The result of an assignment step. The next step on the same points may overwrite it."""

    labels: Array  # The (n,) index of each point's nearest centroid.
    costs: Array  # The (n,) weighted costs of the points, up to a common factor.
    inertia: float  # The weighted sum of the costs, in the units of the user's weights.


class LloydSteps:
    """The steps of k-means on one set of points, under any metric.

    Attributes:
        rows: The (n, d) points, dense or sparse. Under the cosine metric they have length 1.
        weights: The (n,) weights, scaled to at most 2 so that no sum overflows.
        weight_scale: The factor that restores the user's weights: a power of two, so it is exact.
        metric: The cost of a point, and the centroid of a cluster.
    """

    def __init__(self, rows: Any, weights: Array, metric: DistanceMetric) -> None:
        _, exponent = np.frexp(weights.max())
        self.weight_scale = 2.0 ** (exponent - 1)
        self.rows = rows
        self.weights = weights if self.weight_scale == 1 else weights / self.weight_scale
        self.metric = metric

    def validate_centroids(self, centroids: Any, name: str) -> Array:
        """Return a validated (k, d) copy of `centroids`, which errors refer to as `name`."""
        rows = np.array(to_rows(centroids, name), self.rows.dtype)
        dims = self.rows.shape[1]
        if rows.shape[1] != dims:
            raise BadValueError(f"{name} have {rows.shape[1]} columns, but the points {dims}")
        check_magnitude(rows, name)
        return normalize_rows(rows, "centroid") if self.metric.name == "cosine" else rows

    def assign_labels(self, centroids: Array) -> Assignment:
        """Return the assignment of each point to its nearest centroid, the first in a tie."""
        labels = []
        min_costs = []
        for start, stop in split_range(len(self.weights), BLOCK_POINTS):
            table = self.metric.compute_costs(self.rows[start:stop], centroids)
            labels.append(table.argmin(axis=1))
            min_costs.append(table.min(axis=1))
        costs = np.concatenate(min_costs) * self.weights
        return Assignment(np.concatenate(labels), costs, float(costs.sum() * self.weight_scale))

    def compute_labels(self, centroids: Array) -> Array:
        """Return the (n,) index of each point's nearest centroid, as a new array."""
        return self.assign_labels(centroids).labels.astype(np.intp)

    def compute_cost_table(self, centroids: Array) -> Array:
        """Return the (m, n) unweighted costs of the points under m centroids, in a new array.

        The costs may all be scaled by one factor.
        """
        return self.metric.compute_costs(self.rows, centroids).T

    def select_points(self, selection: Array | slice, weights: Array, k: int = 1) -> LloydSteps:
        """Return the steps for some of the points, in memory, with new `weights`.

        Those are in the units of `self.weights`. `k` is the centroid count of a long run on the
        points, and affects only the speed.
        """
        steps = self._create_steps(self.rows[selection], weights, k)
        steps.weight_scale *= self.weight_scale
        return steps

    def _create_steps(self, rows: Any, weights: Array, k: int) -> LloydSteps:
        return type(self)(rows, weights, self.metric)

    def load_points(self, k: int) -> LloydSteps:
        """Return the fastest steps for many iterations with k centroids on all the points."""
        return self

    @property
    def max_loaded_count(self) -> int:
        """The maximum number of points for `select_points`."""
        return len(self.weights)

    @property
    def merge_exponent(self) -> int:
        """The power of the cluster weights with which Ward's method suits the metric.

        Ward's cost is weight × distance², and the square of a Manhattan cost has the weight twice.
        """
        return 2 if self.metric.name == "manhattan" else 1

    def get_rows(self, indices: Array) -> Array:
        """Return the dense (m, d) coordinates of the points at (m,) `indices`."""
        return to_dense(self.rows[indices])

    def update_centroids(self, centroids: Array, assignment: Assignment) -> Array:
        """Return the next (k, d) centroids, given the latest `assignment`, made for `centroids`."""
        updated, empty_indices = self.compute_centroids(centroids, assignment.labels)
        return self.reseed_empty_clusters(updated, empty_indices, assignment.costs)

    def group_members(self, labels: Array, k: int) -> list[Array]:
        """Return the indices of the points in each of k clusters, without those of weight 0."""
        indices = np.flatnonzero(self.weights)
        by_cluster = indices[np.argsort(labels[indices], kind="stable")]
        starts = np.searchsorted(labels[by_cluster], np.arange(1, k))
        return np.split(by_cluster, starts)

    def compute_centroids(self, centroids: Array, labels: Array) -> tuple[Array, Array]:
        """Return the (k, d) centroids of the labelled clusters, and the indices of the empty ones.

        An empty cluster keeps its row of `centroids`.
        """
        updated = centroids.copy()
        clusters = self.group_members(labels, len(centroids))
        # A user's function must see the weights as they were given.
        scale = self.weight_scale if self.metric.name == "custom" else 1
        for cluster, members in enumerate(clusters):
            if len(members):
                weights = self.weights[members] * scale
                updated[cluster] = self.metric.compute_centroid(self.rows[members], weights)
        return updated, np.flatnonzero([len(members) == 0 for members in clusters])

    def reseed_empty_clusters(self, centroids: Array, empty_indices: Array, costs: Array) -> Array:
        """Return `centroids` with those at `empty_indices` moved to the highest-cost points."""
        if not len(empty_indices):
            return centroids
        centroids = centroids.copy()
        costs = costs.copy()
        for cluster in empty_indices:
            position = costs.argmax(keepdims=True)
            if costs[position] > 0:  # Otherwise there are fewer distinct points than clusters.
                centroids[cluster] = self.get_rows(position)[0]
                costs[position] = 0
        return centroids

    def choose_seeds(
        self, k: int, schedule: KMeansSchedule, fixed: Array | None, rng: Any
    ) -> Array:
        """Return (k, d) seeds by the method that the schedule names. `fixed` is not used."""
        if schedule.start == "split":
            seeds = self._compute_split_seeds(k)
        else:
            seeds = choose_seeds(str(schedule.start), self, k, rng)
        return self.validate_centroids(seeds, "the initial centroids")

    def _compute_split_seeds(self, k: int) -> Array:
        """Return (k, d) seeds by splitting and merging. Too few distinct ones are repeated."""
        indices = np.flatnonzero(self.weights)
        weighted_rows = np.column_stack([to_dense(self.rows[indices]), self.weights[indices]])
        planes = to_planar(weighted_rows, self.rows.dtype)
        boxes = split_points(planes, len(indices), BASE_BOXES + BOXES_PER_CENTROID * k)
        seeds = merge_boxes_to_seeds(boxes, k, None)
        return seeds.planes[:-1].T[np.arange(k) % seeds.size]

    def run_lloyd(self, centroids: Array, fixed_count: int, schedule: KMeansSchedule) -> KMeansRun:
        """Run Lloyd's algorithm from (k, d) `centroids`. `fixed_count` is not used."""
        assignment = self.assign_labels(centroids)
        history = [IterationState(centroids, assignment.inertia, self)]
        variance = self._estimate_mean_variance() if schedule.tol else 0.0
        total_weight = float(self.weights.sum() * self.weight_scale)
        schedule.on_assignment(assignment.inertia, len(self.weights))

        def run_iteration(_: None) -> float:
            """Update and assign, and return the centroids' squared movement minus the tolerance."""
            nonlocal centroids, assignment
            updated = self.update_centroids(centroids, assignment)
            movement = float(np.square(updated - centroids, dtype=np.float64).sum())
            centroids = updated
            if movement:
                assignment = self.assign_labels(centroids)
            schedule.on_assignment(assignment.inertia, len(self.weights))
            if schedule.has_history:
                history.append(IterationState(centroids, assignment.inertia, self))
            max_variance = MAX_VARIANCE_PER_COST * assignment.inertia / total_weight
            return movement - schedule.tol * min(variance, max_variance)

        iteration_count, has_converged = iterate_lloyd(run_iteration, None, schedule.max_iterations)
        return KMeansRun(
            centroids,
            inertia=assignment.inertia,
            labels=assignment.labels.astype(np.intp),
            iteration_count=iteration_count,
            has_converged=has_converged,
            history=history if schedule.has_history else None,
        )

    def run_accelerated(
        self,
        centroids: Array,
        fixed_count: int,
        max_iterations: int,
        min_gain: float = DEFAULT_MIN_GAIN,
        on_assignment: AssignmentCallback = ignore_assignment,
    ) -> KMeansRun:
        """Run Lloyd's algorithm with momentum, which needs far fewer iterations.

        The run ends with an update, once the inertia falls by at most the fraction `min_gain`. The
        result's other fields describe the assignment before that. `fixed_count` is not used.
        """
        means = centroids
        assignment = Assignment(np.empty(0), np.empty(0), np.inf)

        def run_iteration(_: None) -> float:
            """Assign and update, and return by how much the gain exceeds `min_gain`."""
            nonlocal centroids, means, assignment
            previous_means, previous_inertia = means, assignment.inertia
            assignment = self.assign_labels(centroids)
            on_assignment(assignment.inertia, len(self.weights))
            means = self.update_centroids(centroids, assignment)
            gain = previous_inertia - assignment.inertia
            # The first step mostly corrects the seeds, and a loss means that momentum overshot.
            has_momentum = 0 < gain < np.inf
            centroids = self._add_momentum(previous_means, means) if has_momentum else means
            return abs(gain) - min_gain * assignment.inertia

        iteration_count, has_converged = iterate_lloyd(run_iteration, None, max_iterations)
        return KMeansRun(
            means,
            weights=np.bincount(assignment.labels, self.weights, len(means)),
            inertia=assignment.inertia,
            costs=assignment.costs.copy(),
            iteration_count=iteration_count,
            has_converged=has_converged,
        )

    def _add_momentum(self, previous: Array, current: Array) -> Array:
        """Return the centroids that continue the movement from `previous` to `current`."""
        centroids: Array = current + MOMENTUM * (current - previous)
        return normalize_rows(centroids) if self.metric.name == "cosine" else centroids

    def _compute_inertia(self, chunk_costs: list[float]) -> float:
        """Return the inertia under the user's weights and metric, from a subclass's costs."""
        inertia = float(self.weight_scale) * sum(chunk_costs)
        # Between unit vectors, cosine distance is half the squared distance.
        return inertia / 2 if self.metric.name == "cosine" else inertia

    def _normalize_means(self, means: Array, centroids: Array) -> Array:
        """Return the (k, d) `means` that replace `centroids`, with length 1 under cosine."""
        if self.metric.name != "cosine":
            return means
        # Members that cancel out have no direction, so their centroid stays where it is.
        has_direction = means.any(axis=1, keepdims=True)
        return np.asarray(normalize_rows(np.where(has_direction, means, centroids)))

    def _estimate_mean_variance(self) -> float:
        """Return the mean of the columns' variances, estimated from evenly spaced rows."""
        point_count, dims = self.rows.shape
        spacing = point_count * dims // VARIANCE_VALUES + 1
        sample = to_dense(self.rows[::spacing])
        return float(sample.var(axis=0, dtype=np.float64).mean())
