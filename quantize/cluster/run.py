"""The settings (`KMeansSchedule`) and the result (`KMeansRun`) of `run_kmeans`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..jit.signature import Array

# The defaults of the public functions, which are those of scikit-learn.
DEFAULT_MAX_ITER = 300
DEFAULT_TOL = 1e-4

# Receives the inertia after an assignment step, and the number of points that were assigned.
type AssignmentCallback = Callable[[float, int], None]


def ignore_assignment(inertia: float, point_count: int) -> None:
    """Do nothing, as the default `AssignmentCallback`."""


class KMeansSchedule(NamedTuple):
    """The settings for `run_kmeans`. Some apply only to `PointBlocks`, or only to `LloydSteps`.

    Attributes:
        start: The name of a seeding method, or (k, d) centroids. `PointBlocks` have only "split".
        max_iterations: The iteration limit of Lloyd's algorithm. 0 skips the algorithm.
        box_count: The number of boxes to split the points into, for `PointBlocks.from_planes`.
        extra_centroid_count: For `PointBlocks`, the number of seeds beyond k. All seeds are refined
            for a few iterations, and then merged down to k.
        relocation_trial_count: The number of attempts to move centroids out of a local minimum.
        relaxation: For `PointBlocks`, the step factor of a centroid update. Above 1, it overshoots.
        seed: The random seed, or None to seed from the operating system.
        restart_count: For `LloydSteps`, the number of random runs from which to keep the best.
        tol: For `LloydSteps`, the convergence threshold on the centroids' squared movement, as a
            fraction of the points' variance.
        has_history: For `LloydSteps`, whether to record every iteration.
        centroid_cost: For `PointBlocks`, the weighted squared error that a centroid must save.
            Seeds that save less are merged, even below k. None exactly if there is no rate term.
        effort: For `LloydSteps`, the effort of a run on growing samples, or None for a plain run.
        on_assignment: For `LloydSteps`, the function to call after each iteration's assignment.
    """

    start: str | Array
    max_iterations: int
    box_count: int = 0
    extra_centroid_count: int = 0
    relocation_trial_count: int = 0
    relaxation: float = 1
    seed: int | None = 0
    restart_count: int = 1
    tol: float = 0
    has_history: bool = False
    centroid_cost: float | None = None
    effort: str | None = None
    on_assignment: AssignmentCallback = ignore_assignment


class KMeansRun(NamedTuple):
    """The result of `run_kmeans`. Fields that a run does not compute keep their defaults."""

    centroids: Array  # Shape (k, d). `PointBlocks` may give fewer, as for few distinct points.
    inertia: float = 0  # The weighted sum of the points' costs.
    weights: Array = np.empty(0)  # The (k,) weight of each cluster.
    costs: Array = np.empty(0)  # From `run_accelerated`: the (n,) weighted costs of the points.
    # From `PointBlocks`:
    mean_squared_error: float = 0  # The weighted mean of the squared distances.
    # From `LloydSteps`:
    labels: Array = np.empty(0, np.intp)  # The (n,) index of each point's centroid.
    iteration_count: int = 0
    has_converged: bool = False  # Whether the run met `tol` within `max_iterations`.
    history: list[Any] | None = None  # With `has_history`, every `IterationState` from the start.
