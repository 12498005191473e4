"""Convert colours to k-means points, constrain the centroids' opacity, and pack them as colours.

A histogram here has five planes: red, green and blue over mid-grey, alpha, and weight. The fourth
coordinate of points and centroids is their transparency, which is 0 when opaque.
"""

from typing import Annotated

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Floats, Ints, Singles, inline, requires
from ...jit.simd import (
    BLOCK_LANES,
    WIDTH,
    allocate_on_stack,
    convert,
    count_bits,
    load,
    mask_bits,
    maximum,
    splat,
    store,
    where,
)
from ..cluster.point_blocks import WEIGHT, ClusterArrays, PointArrays, store_bounds
from ..image.perceptual import XybAxes, scaled_xyb_to_srgb, srgb_to_scaled_xyb
from ..image.pixels import (
    MID_GREY,
    TRANSPARENCY_SCALE,
    clamp_levels,
    composite_over_grey,
    extract_channel,
    opponent_to_rgb,
    rgb_to_opponent,
    round_to_int32,
)

ALPHA_PLANE = 3
WEIGHT_PLANE = 4
# `sort_colors` has space for 512 colours and one vector of padding.
SORT_CAPACITY = 512 + WIDTH

DIMS = 4
OPAQUE_DIMS = 3
# The index of the coordinate that holds transparency.
TRANSPARENCY = 3
# A transparency below OPAQUE_LIMIT rounds to opaque.
OPAQUE_LIMIT = 0.4
# The distance while no centroid is opaque. It outweighs any error, so that one always becomes so.
NO_OPAQUE_DISTANCE = 1e24
# This is added to the weight of each centroid's opaque members, so that the distance above counts
# even where that weight is 0.
EXTRA_OPAQUE_WEIGHT = 1e-3


@kernel
@requires("count + 16 <= capacity")
def unpack_colors(
    words: Annotated[Ints, "capacity"], count: int, out: Annotated[Singles, "5 capacity"]
) -> None:
    """Unpack colours into the planes of a histogram.

    Args:
        words: (capacity,), read. The packed colours, and then padding.
        count: The number of colours.
        out: (5, capacity), written, except for the plane of weights.
    """
    for offset in range(0, count, WIDTH):
        colors = load(words, offset, WIDTH)
        for channel_index in range(3):
            store(out, (channel_index, offset), composite_over_grey(colors, channel_index))
        store(out, (ALPHA_PLANE, offset), extract_channel(colors, 3))


@kernel
def embed_colors(
    bins: Annotated[Singles, "5 >=count+16"],
    count: int,
    dims: Annotated[int, (3, 4)],
    axes: XybAxes,
    out: Annotated[Singles, "dims+1 >=count+32"],
) -> None:
    """Convert a histogram's bins to weighted points for k-means.

    Args:
        bins: (5, at least count + 16), read. The histogram.
        count: The number of bins.
        dims: 3, or 4 to add the transparency T as a coordinate.
        axes: (7,), read, for scaled XYB; or empty, for the opponent rotation of RGB.
        out: (dims + 1, at least count + 32), written. The coordinates, and then the weight.
    """
    for offset in range(0, count, WIDTH):
        red = load(bins, (0, offset), WIDTH)
        green = load(bins, (1, offset), WIDTH)
        blue = load(bins, (2, offset), WIDTH)
        if len(axes):
            point = srgb_to_scaled_xyb(red, green, blue, axes)
        else:
            point = rgb_to_opponent(red, green, blue)
        for dim in range(3):
            store(out, (dim, offset), point[dim])
        if dims == 4:
            alpha = load(bins, (ALPHA_PLANE, offset), WIDTH)
            store(out, (TRANSPARENCY, offset), (255 - alpha) * TRANSPARENCY_SCALE)
        store(out, (dims, offset), load(bins, (WEIGHT_PLANE, offset), WIDTH))
    # k-means reads whole vectors, so the padding must be finite.
    for plane in range(dims + 1):
        store(out, (plane, count), splat(np.float32(0), WIDTH))


@inline
def _add_opaque_weights(points: PointArrays, block: int, opaque_weights: Array) -> None:
    """Add the weight of each opaque point in a point block to the total of its cluster."""
    for lane in range(BLOCK_LANES):
        cluster = np.uint32(points.labels[block, lane])
        is_opaque = points.values[block, TRANSPARENCY, lane] < OPAQUE_LIMIT
        # Multiplying by the condition keeps a branch out of the loop.
        opaque_weights[cluster] += points.weights[block, lane] * is_opaque


@inline
def _displace_opaque_points(points: PointArrays, block: int, displacement: float) -> None:
    """Set the transparency of a block's opaque points to −`displacement`, and refit its box."""
    transparency = load(points.values, (block, TRANSPARENCY, 0), BLOCK_LANES)
    transparency = where(transparency < OPAQUE_LIMIT, -displacement, transparency)
    store(points.values, (block, TRANSPARENCY, 0), transparency)
    store_bounds(points.bounds, block, TRANSPARENCY, DIMS, transparency)


@inline
def _fix_opacity(centroids: Array, chosen: int, relaxation: Array, distances: Array) -> None:
    """Fix a centroid as opaque, and update each centroid's distance to an opaque one."""
    centroids[TRANSPARENCY, chosen] = 0
    relaxation[TRANSPARENCY, chosen] = 0
    for centroid in range(len(distances)):
        distance = np.float32(0)
        for dim in range(OPAQUE_DIMS):
            gap = centroids[dim, centroid] - centroids[dim, chosen]
            distance += gap * gap
        distances[centroid] = min(distances[centroid], distance)


@inline
def _select_opaque_candidate(
    clusters: ClusterArrays, relaxation: Array, opaque_weights: Array, distances: Array
) -> int:
    """Return the free centroid that saves the most error by becoming opaque, or -1 if none does."""
    best_centroid = -1
    best_saving = 0.0
    for centroid in range(len(clusters.sums)):
        transparency = clusters.centroids[TRANSPARENCY, centroid]
        error_if_opaque = clusters.sums[centroid, DIMS + WEIGHT] * transparency * transparency
        opaque_weight = opaque_weights[centroid] + EXTRA_OPAQUE_WEIGHT
        error_if_translucent = opaque_weight * distances[centroid]
        saving = error_if_translucent - error_if_opaque
        is_free = relaxation[TRANSPARENCY, centroid] != 0
        if is_free and saving > best_saving:
            best_centroid = centroid
            best_saving = saving
    return best_centroid


@kernel
@requires("1 <= k <= padded", "dims == 4")
def fix_opaque_centroids(
    points: PointArrays,
    clusters: ClusterArrays,
    relaxation: Annotated[Floats, "4 padded"],
    scratch: Annotated[Floats, "2 k"],
    displacement: float,
) -> None:
    """Make some centroids opaque, and prepare k-means to keep the opaque points on them.

    An opaque pixel may only take an opaque entry, so some centroids must be exactly opaque. They
    are chosen greedily: making a centroid opaque adds error to its translucent members, while
    leaving it translucent sends its opaque members to another centroid.

    Args:
        points: Its `weights`, and the `labels` from a run of k-means, are read. The transparency
            in its `values` and `bounds` is read and written.
        clusters: The transparency of its `centroids` is read and written. Their colour, and the
            column of weights in `sums`, are read.
        relaxation: (4, padded) factors for k-means, read and written. The transparency of
            each opaque centroid gets a factor of 0, which fixes it.
        scratch: (2, k) scratch, which must be zeros.
        displacement: How far below zero to move the transparency of opaque points. That puts
            translucent centroids much further from them than opaque ones.
    """
    k = len(clusters.sums)
    # For each centroid: the weight of its opaque members, and the squared distance in colour to the
    # nearest opaque centroid.
    opaque_weights = scratch[0]
    distances = scratch[1]
    for block in range(len(points.values)):
        _add_opaque_weights(points, block, opaque_weights)
        _displace_opaque_points(points, block, displacement)
    for centroid in range(k):
        distances[centroid] = NO_OPAQUE_DISTANCE
    for centroid in range(k):
        if clusters.centroids[TRANSPARENCY, centroid] < OPAQUE_LIMIT:
            _fix_opacity(clusters.centroids, centroid, relaxation, distances)
    while True:
        chosen = _select_opaque_candidate(clusters, relaxation, opaque_weights, distances)
        if chosen < 0:
            return
        _fix_opacity(clusters.centroids, chosen, relaxation, distances)


@kernel
def pack_centroids(
    centroids: Annotated[Singles, "_ >=count+16"],
    count: int,
    axes: XybAxes,
    out: Annotated[Ints, ">=count+16"],
) -> None:
    """Round cluster centroids to the nearest packed colours.

    Args:
        centroids: (3 or 4, at least count + 16), read. The colour over mid-grey, and optionally T.
        count: The number of centroids.
        axes: Read. The perceptual space of the colour. If empty, it is in opponent coordinates.
        out: (at least count + 16,), written. A transparent colour is 0.
    """
    for offset in range(0, count, WIDTH):
        color = (
            load(centroids, (0, offset), WIDTH),
            load(centroids, (1, offset), WIDTH),
            load(centroids, (2, offset), WIDTH),
        )
        if len(axes):
            color = scaled_xyb_to_srgb(color[0], color[1], color[2], axes)
        else:
            color = opponent_to_rgb(color[0], color[1], color[2])
        alpha = splat(np.int32(255), WIDTH)
        if len(centroids) == 4:
            t = load(centroids, (3, offset), WIDTH)
            alpha = 255 - round_to_int32(clamp_levels(t * (1 / TRANSPARENCY_SCALE)))
        words = alpha << 24
        # Dividing by the opacity undoes the compositing over mid-grey.
        gain = 255 / convert(maximum(alpha, 1), np.float32)
        for channel_index in range(3):
            level = (color[channel_index] - MID_GREY) * gain + MID_GREY
            words = words | (round_to_int32(clamp_levels(level)) << (8 * channel_index))
        store(out, offset, where(alpha == 0, 0, words))


@kernel
@requires("count <= 512")
def sort_colors(words: Annotated[Ints, "count"]) -> None:
    """Sort packed colours by alpha, then by brightness, and then by value.

    Each colour's rank is the number of smaller keys, which is counted a vector at a time.

    Args:
        words: (count,), read and written. The colours, which must be distinct.
    """
    keys = allocate_on_stack(SORT_CAPACITY, np.int64)
    for offset in range(len(words)):
        word = np.int64(words[offset])
        alpha = (word >> 24) & 255
        brightness = (word & 255) * 3 + ((word >> 8) & 255) * 6 + ((word >> 16) & 255)
        keys[offset] = (alpha << 44) | (brightness << 32) | (word & 0xFFFFFFFF)
    # The padding is larger than any key, so it adds to no rank.
    store(keys, len(words), splat(np.int64(1 << 62), WIDTH))
    for offset in range(len(words)):
        rank = 0
        for other in range(0, len(words), WIDTH):
            rank += count_bits(mask_bits(load(keys, other, WIDTH) < keys[offset]))
        words[rank] = np.int32(keys[offset])
