"""k-medoids: choose the k of some candidates under which weighted points cost the least."""

import numpy as np

from ..jit.signature import Array
from ..kernels.cluster.medoids import MedoidScratch, swap_medoids


def improve_medoids(costs: Array, medoids: Array, fixed_count: int) -> Array:
    """Return the (k,) indices `medoids` after every swap that lowers the total cost.

    `costs` is the (m, n) weighted cost of each point under each candidate. The first `fixed_count`
    medoids stay. The result is a local minimum, which is seldom a percent above the optimum.
    """
    point_count = costs.shape[1]
    scratch = MedoidScratch(
        slots=np.empty((2, point_count), np.int32),
        min_costs=np.empty((2, point_count), np.float32),
        changes=np.empty(len(medoids)),
    )
    improved = np.array(medoids, np.int32)
    # The kernel requires every index to be a row of `costs`.
    swap_medoids(scratch, np.ascontiguousarray(costs, np.float32), improved, fixed_count)
    return improved
