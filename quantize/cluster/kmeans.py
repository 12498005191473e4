"""The driver of k-means, for an image's colours and a table's rows alike.

Lloyd's algorithm finds only a local minimum. Relocation and restarts spend more time to find a
better one. A large table runs in the stages of `stages` instead.
"""

from typing import TYPE_CHECKING

import numpy as np

from ..jit.signature import Array
from .point_blocks import PointBlocks
from .relocation import relocate_centroids
from .run import KMeansRun, KMeansSchedule

if TYPE_CHECKING:
    from .steps import LloydSteps

DETERMINISTIC_SEEDING = ("first", "split")


def run_kmeans(
    points: PointBlocks | LloydSteps, k: int, schedule: KMeansSchedule, fixed: Array | None = None
) -> KMeansRun:
    """Seed k centroids, relocate them and run Lloyd's algorithm. Return the best restart.

    `PointBlocks` run the whole loop in one kernel, under the Euclidean metric. `LloydSteps` run one
    iteration per call, under any metric.

    For `PointBlocks`, `fixed` holds (m, d) centroids that do not move. They count towards k and
    come first in the result. If `schedule.start` is an array, it must begin with them.
    """
    start = schedule.start
    fixed_count = 0 if fixed is None else len(fixed)
    trial_count = schedule.relocation_trial_count

    if not schedule.effort:
        points = points.load_points(k)

    def run_once(rng: np.random.Generator | None) -> KMeansRun:
        if schedule.effort:
            from .stages import StagedRun  # Palette design starts faster without it.

            assert not isinstance(points, PointBlocks)
            return StagedRun(points, k, schedule, rng or np.random.default_rng(0)).find_centroids()
        seeds = points.choose_seeds(k, schedule, fixed, rng) if isinstance(start, str) else start
        if trial_count:
            assert rng is not None
            seeds = relocate_centroids(points, seeds, fixed_count, trial_count, rng)
        if not schedule.max_iterations:
            return KMeansRun(seeds)
        return points.run_lloyd(seeds, fixed_count, schedule)

    has_random_seeds = isinstance(start, str) and start not in DETERMINISTIC_SEEDING
    if not has_random_seeds and not trial_count:
        # Restarts would be identical. With no generator, `numpy.random` is not imported either.
        return run_once(None)
    rng = np.random.default_rng(schedule.seed)
    runs = (run_once(rng) for _ in range(schedule.restart_count))
    return min(runs, key=lambda run: run.inertia)
