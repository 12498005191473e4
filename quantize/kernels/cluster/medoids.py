"""k-medoids over given candidates, by eager swaps as in FasterPAM (Schubert and Rousseeuw, 2021).

One pass over the points evaluates the swap of a candidate with every medoid, because a point that
loses its nearest medoid takes either the candidate or its second nearest.
"""

from typing import Annotated, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Doubles, Ints, Singles, inline, requires

# The rows of `MedoidScratch.slots` and `MedoidScratch.min_costs`.
NEAREST, SECOND = range(2)
# A swap must save this fraction of the total cost, so that rounding cannot cause a cycle.
MIN_GAIN = 1e-6


class MedoidScratch(NamedTuple):
    """The scratch arrays of `swap_medoids`. A slot is a position in its `medoids`.

    Attributes:
        slots: (2, n) the slots of each point's nearest and second nearest medoid.
        min_costs: (2, n) the point's costs under those two.
        changes: (k,) the change of the total cost if a candidate took each slot.
    """

    slots: Annotated[Ints, "2 n"]
    min_costs: Annotated[Singles, "2 n"]
    changes: Annotated[Doubles, "k"]


@inline
def _find_two_nearest(scratch: MedoidScratch, costs: Array, medoids: Array, point: int) -> None:
    slots, min_costs, _ = scratch
    slots[NEAREST, point] = slots[SECOND, point] = 0
    min_costs[NEAREST, point] = min_costs[SECOND, point] = np.inf
    for slot in range(len(medoids)):
        cost = costs[medoids[slot], point]
        if cost < min_costs[NEAREST, point]:
            slots[SECOND, point] = slots[NEAREST, point]
            min_costs[SECOND, point] = min_costs[NEAREST, point]
            slots[NEAREST, point] = slot
            min_costs[NEAREST, point] = cost
        elif cost < min_costs[SECOND, point]:
            slots[SECOND, point] = slot
            min_costs[SECOND, point] = cost


@inline
def _find_best_swap(scratch: MedoidScratch, candidate_costs: Array, fixed_count: int) -> int:
    """Return the slot in which a candidate lowers the total cost most, or -1 if it does in none."""
    slots, min_costs, changes = scratch
    for slot in range(len(changes)):
        changes[slot] = 0
    total = gain = 0.0
    for point in range(len(candidate_costs)):
        cost = candidate_costs[point]
        current = min_costs[NEAREST, point]
        with_candidate = min(cost, current)
        total += current
        gain += current - with_candidate
        nearest = np.uint32(slots[NEAREST, point])
        changes[nearest] += min(cost, min_costs[SECOND, point]) - with_candidate
    best_slot = -1
    min_change = gain - MIN_GAIN * total
    for slot in range(fixed_count, len(changes)):
        if changes[slot] < min_change:
            best_slot = slot
            min_change = changes[slot]
    return best_slot


@kernel
@requires("1 <= k <= m", "0 <= fixed_count <= k")
def swap_medoids(
    scratch: MedoidScratch,
    costs: Annotated[Singles, "m n"],
    medoids: Annotated[Ints, "k"],
    fixed_count: int,
) -> None:
    """Swap medoids for other candidates, until no swap lowers the total cost.

    Args:
        scratch: Written.
        costs: (m, n) the weighted cost of each point under each candidate. Read.
        medoids: (k,) indices of candidates, each less than m. Read and written.
        fixed_count: The number of leading medoids that are never swapped.
    """
    candidate_count, point_count = costs.shape
    for point in range(point_count):
        _find_two_nearest(scratch, costs, medoids, point)
    candidate = 0
    rejected_count = 0
    while rejected_count < candidate_count:
        slot = _find_best_swap(scratch, costs[candidate], fixed_count)
        rejected_count += 1
        if slot >= 0:
            medoids[slot] = candidate
            rejected_count = 1
            for point in range(point_count):
                has_lost_medoid = slot in (
                    scratch.slots[NEAREST, point],
                    scratch.slots[SECOND, point],
                )
                if has_lost_medoid or costs[candidate, point] < scratch.min_costs[SECOND, point]:
                    _find_two_nearest(scratch, costs, medoids, point)
        candidate = (candidate + 1) % candidate_count
