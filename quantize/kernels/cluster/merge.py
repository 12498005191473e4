"""Ward's method: merge the two clusters whose union adds the least squared error, until k remain.

It is greedy and deterministic, and its time grows with the square of the number of clusters. Each
cluster caches its best partner, and searches again only when its cached cost is the lowest.

With a rate term, merging minimises the rate–distortion cost D + λR instead. Each cluster then
carries λ times the bits that its pixels cost, per unit of weight. That is a squared distance, and
it is subtracted from the squared distance between two means.
"""

from typing import Annotated, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Flag, Floats, Ints, inline, requires
from ...jit.simd import WIDTH, Lanes, load, ramp, reduce_min, splat, where
from .nearest import find_argmin, select_min_index


class _MergeState(NamedTuple):
    """The clusters while they are being merged.

    Attributes:
        means: Planes of the coordinates, the inverse weight and optionally the rate term. A first
            coordinate of infinity marks padding, or a cluster that has been absorbed.
        costs: The cost of merging each cluster with its partner.
        partners: The later cluster with which each one merges at the least cost.
        size: The number of clusters at the start.
        dims: The number of coordinates.
        has_rate: 1 if there is a rate term, and otherwise 0.
    """

    means: Array
    costs: Array
    partners: Array
    size: int
    dims: int
    has_rate: int


@inline
def _compute_merge_costs(clusters: _MergeState, cluster: int, first: int) -> Lanes:
    """Return the cost of merging `cluster` with each of the 16 clusters from `first` on."""
    means, dims = clusters.means, clusters.dims
    difference = load(means, (0, first), WIDTH) - means[0, cluster]
    distance = difference * difference
    for dim in range(1, dims):
        difference = load(means, (dim, first), WIDTH) - means[dim, cluster]
        distance += difference * difference
    inverse_weight = means[dims, cluster]
    other_inverse_weights = load(means, (dims, first), WIDTH)
    inverse_sums = other_inverse_weights + inverse_weight
    if clusters.has_rate:
        # It is the lighter cluster's pixels that move, so its rate term counts the most.
        rate = means[dims + 1, cluster] * inverse_weight
        other_rates = load(means, (dims + 1, first), WIDTH) * other_inverse_weights
        distance -= (other_rates + rate) / inverse_sums
    return distance / inverse_sums


@inline
def _find_partner(clusters: _MergeState, cluster: int) -> None:
    """Record the best partner of `cluster`, and the cost of merging the two.

    Only later clusters are tried, since each earlier one tries this one in its own search.
    """
    minimum = splat(clusters.means.dtype.type(np.inf), WIDTH)
    partners = ramp(WIDTH)
    for first in range(cluster + 1, clusters.size, WIDTH):
        costs = _compute_merge_costs(clusters, cluster, first)
        is_lower = costs < minimum
        minimum = where(is_lower, costs, minimum)
        partners = where(is_lower, ramp(WIDTH) + first, partners)
    clusters.costs[cluster] = reduce_min(minimum)
    clusters.partners[cluster] = select_min_index(minimum, partners)


@inline
def _merge_pair(clusters: _MergeState, kept: int, absorbed: int) -> None:
    """Make `kept` the union of two clusters, and mark the other as absorbed."""
    means, dims = clusters.means, clusters.dims
    # This is the absorbed cluster's fraction of the joint weight, from the inverses of the weights.
    fraction = means[dims, kept] / (means[dims, kept] + means[dims, absorbed])
    for dim in range(dims):
        means[dim, kept] += fraction * (means[dim, absorbed] - means[dim, kept])
    if clusters.has_rate:
        means[dims + 1, kept] += fraction * (means[dims + 1, absorbed] - means[dims + 1, kept])
    means[dims, kept] = fraction * means[dims, absorbed]
    means[0, absorbed] = np.inf
    clusters.costs[absorbed] = np.inf


@inline
def _compact_means(means: Array, count: int, dims: int) -> int:
    """Move the coordinates of the remaining clusters to the front, and return their number."""
    remaining_count = 0
    for cluster in range(count):
        if means[0, cluster] != np.inf:
            for dim in range(dims):
                means[dim, remaining_count] = means[dim, cluster]
            remaining_count += 1
    for cluster in range(remaining_count, count):
        means[0, cluster] = np.inf
    return remaining_count


@kernel
@requires("count >= 1", "1 <= min_count <= k")
def merge_clusters(
    means: Annotated[Floats, "_ >=count+16"],
    count: int,
    k: int,
    min_count: int,
    costs: Annotated[Floats, "padded"],
    links: Annotated[Ints, "3 padded"],
    few_dims: Annotated[int, (0, 3, 4)],
    has_rate: Flag,
    centroid_cost: float,
) -> int:
    """Merge clusters until at most `k` remain, and return how many do.

    Args:
        means: (dims + 1 + has_rate, padded) planes of the coordinates, the weight and any rate
            term. Clusters of infinite weight neither move nor merge with each other. Read and
            written: the remaining coordinates end up at the front, in their original order, and the
            other planes are left undefined.
        count: The number of clusters at the start.
        k: The maximum number that may remain.
        min_count: With a rate term, the number at which merging stops in any case.
        costs: (padded,) scratch.
        links: (3, padded) scratch.
        few_dims: `dims` if it is compiled in, and otherwise 0.
        has_rate: 1 if `means` has a rate term, and otherwise 0.
        centroid_cost: With a rate term, merging continues below `k` clusters while a merge adds
            less weighted squared error than this.
    """
    dims = few_dims or len(means) - 1 - has_rate
    partners = links[0]
    # The merge count at each cluster's latest partner search, and at its latest merge.
    searched_at = links[1]
    changed_at = links[2]
    for cluster in range(means.shape[1]):
        costs[cluster] = np.inf
        searched_at[cluster] = 0
        changed_at[cluster] = 0
        if cluster < count:
            means[dims, cluster] = 1 / means[dims, cluster]
        else:
            means[0, cluster] = np.inf
    clusters = _MergeState(means, costs, partners, count, dims, has_rate)
    for cluster in range(count):
        _find_partner(clusters, cluster)

    merge_count = 0
    min_remaining = min_count if has_rate else k
    while count - merge_count > min_remaining:
        cluster = int(find_argmin(costs, count))
        cost_limit = np.inf if count - merge_count > k else centroid_cost
        if costs[cluster] >= cost_limit:
            break
        partner = partners[cluster]
        # Merging never brings a cluster closer to a third, so a stale cost is a lower bound, and
        # need not be recomputed until it is the lowest.
        is_cost_current = changed_at[partner] <= searched_at[cluster]
        if is_cost_current:
            _merge_pair(clusters, cluster, partner)
            merge_count += 1
            changed_at[cluster] = merge_count
            changed_at[partner] = merge_count
        searched_at[cluster] = merge_count
        _find_partner(clusters, cluster)
    return _compact_means(means, count, dims)
