"""The distances between all pairs of points, for the silhouette.

They are summed by cluster as they are computed, so the time is quadratic but the memory is not.
"""

from typing import Annotated

from ...jit.loader import kernel
from ...jit.signature import Array, Doubles, Flag, Ints, inline
from ...jit.simd import Lanes, load, splat, square_root, store
from .assignment import add_difference

# The number of points in a group: as many as can keep their running distances in registers.
GROUP_SIZE = 32


@inline
def _compute_distances(point: Array, groups: Array, group: int, manhattan: int) -> Lanes:
    """Return the Manhattan or Euclidean distance from each member of a group to one point."""
    distances = splat(0.0, GROUP_SIZE)
    for dim in range(len(point)):
        difference = load(groups, (group, dim, 0), GROUP_SIZE) - point[dim]
        distances = add_difference(distances, difference, manhattan)
    return distances if manhattan else square_root(distances)


@kernel
def sum_distances(
    groups: Annotated[Doubles, "groups dims 32"],
    rows: Annotated[Doubles, "_ dims"],
    starts: Annotated[Ints, "k+1"],
    sums: Annotated[Doubles, "groups k 32"],
    manhattan: Flag,
) -> None:
    """Sum the distances from each of some points to all the members of each cluster.

    Args:
        groups: (groups, dims, 32) coordinates of the points to measure from. Read.
        rows: (n, dims) coordinates of all the points, sorted by cluster. Read.
        starts: (k + 1,) first row of each cluster, and then n. Read.
        sums: (groups, k, 32) sums of distances. Written.
        manhattan: 1 for Manhattan distances, and 0 for Euclidean ones, which are not squared.
    """
    for group in range(len(groups)):
        for cluster in range(sums.shape[1]):
            totals = splat(0.0, GROUP_SIZE)
            for row in range(starts[cluster], starts[cluster + 1]):
                totals += _compute_distances(rows[row], groups, group, manhattan)
            store(sums, (group, cluster, 0), totals)
