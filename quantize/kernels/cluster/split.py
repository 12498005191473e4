"""Divisive clustering: split weighted points into boxes, one axis-aligned split at a time.

Each split goes through the mean of the box with the largest squared error along any one axis. That
is fast and deterministic, but no split is ever revised, so the boxes serve only as seeds.

Points are planar, and padded with finite values as by `get_padded_length`. The plane after the
coordinates holds the weights.
"""

from typing import Annotated, Any

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Floats, Ints, inline, requires
from ...jit.simd import (
    WIDTH,
    compress_store,
    count_bits,
    load,
    mask_bits,
    ramp,
    reduce_sum,
    splat,
    store,
    where,
)
from .nearest import find_argmin

# The columns of `extents`: the range of a box's points, and the axis across which to split it.
START, STOP, AXIS = range(3)


@inline
def _compute_moments(
    planes: Array, start: int, stop: int, dim: int, dims: int, origin: float
) -> tuple[Any, Any, Any]:
    """Return the weight of a range of points, and their first and second moments about `origin`."""
    zeroth = first = second = splat(planes.dtype.type(0), WIDTH)
    for index in range(start, stop, WIDTH):
        is_in_range = ramp(WIDTH) < stop - index
        weights = where(is_in_range, load(planes, (dims, index), WIDTH), 0)
        difference = load(planes, (dim, index), WIDTH) - origin
        zeroth += weights
        first += difference * weights
        second += difference * weights * difference
    return reduce_sum(zeroth), reduce_sum(first), reduce_sum(second)


@inline
def _measure_box(
    planes: Array, box: int, extents: Array, means: Array, priorities: Array, dims: int
) -> None:
    """Record a box's mean, its weight, the axis of its largest squared error, and its priority.

    The priority is minus that error, so that the lowest one marks the next box to split.
    """
    start, stop = extents[box, START], extents[box, STOP]
    priorities[box] = 0
    for dim in range(dims):
        # Moments about the first point stay precise when the box is far from zero.
        origin = planes[dim, start]
        moments = _compute_moments(planes, start, stop, dim, dims, origin)
        weight, first_moment, second_moment = moments
        offset = first_moment / weight
        means[dims, box] = weight
        means[dim, box] = origin + offset
        squared_error = second_moment - offset * first_moment
        if -squared_error < priorities[box]:
            priorities[box] = -squared_error
            extents[box, AXIS] = dim


@inline
def _copy_values(source: Array, count: int, target: Array, start: int) -> None:
    """Set `target[start : start + count]` to `source[:count]`, a whole vector at a time."""
    for index in range(0, count, WIDTH):
        previous = load(target, start + index, WIDTH)
        is_in_range = ramp(WIDTH) < count - index
        store(target, start + index, where(is_in_range, load(source, index, WIDTH), previous))


@inline
def _partition_points(
    planes: Array, start: int, stop: int, axis: int, threshold: float, scratch: Array
) -> int:
    """Move the points below `threshold` to the front of the range, and return where they end."""
    below_count = 0
    for step in range(len(planes)):
        # The planes go in descending order with wrap-around, so that the `axis` plane moves last.
        plane = axis - 1 - step if step < axis else axis + len(planes) - 1 - step
        below_count = 0
        above_count = 0
        for index in range(start, stop, WIDTH):
            is_in_range = ramp(WIDTH) < stop - index
            is_below = (load(planes, (axis, index), WIDTH) < threshold) & is_in_range
            is_above = is_below ^ is_in_range
            values = load(planes, (plane, index), WIDTH)
            compress_store(scratch, (0, below_count), values, is_below)
            compress_store(scratch, (1, above_count), values, is_above)
            below_count += count_bits(mask_bits(is_below))
            above_count += count_bits(mask_bits(is_above))
        _copy_values(scratch[0], below_count, planes[plane], start)
        _copy_values(scratch[1], above_count, planes[plane], start + below_count)
    return start + below_count


@kernel
@requires("count >= 1", "boxes >= 1")
def split_boxes(
    planes: Annotated[Floats, "planes >=count+16"],
    count: int,
    extents: Annotated[Ints, "boxes 3"],
    means: Annotated[Floats, "planes >=boxes"],
    priorities: Annotated[Floats, ">=boxes+16"],
    scratch: Annotated[Floats, "2 >=count+16"],
    few_dims: Annotated[int, (0, 3, 4)],
) -> int:
    """Split points into at most `len(extents)` boxes, and return the box count.

    Args:
        planes: (planes, at least count + 16) coordinates and then weights. If `few_dims` is given,
            more planes may follow. Read and written: the points are reordered box by box, so that
            neighbours in memory are neighbours in space.
        count: The number of points.
        extents: (boxes, 3) START, STOP and AXIS of each box. Written.
        means: (planes, at least boxes) mean coordinates and then the weight of each box. Written.
        priorities: (at least boxes + 16,) scratch.
        scratch: (2, at least count + 16) scratch.
        few_dims: The number of coordinates if it is compiled in, and otherwise 0.
    """
    dims = few_dims or len(planes) - 1
    for index in range(len(priorities)):
        priorities[index] = np.inf
    extents[0, START], extents[0, STOP] = 0, count
    _measure_box(planes, 0, extents, means, priorities, dims)
    box_count = 1
    while box_count < len(extents):
        box: Any = np.int64(find_argmin(priorities, box_count))
        if priorities[box] >= 0:  # No box has any error left.
            break
        start, stop = extents[box, START], extents[box, STOP]
        axis = extents[box, AXIS]
        middle = _partition_points(planes, start, stop, axis, means[axis, box], scratch)
        if middle in (start, stop):  # One side is empty, so the box's error was rounding noise.
            priorities[box] = 0
            continue
        new_box = box_count
        extents[box, STOP] = middle
        extents[new_box, START], extents[new_box, STOP] = middle, stop
        for half in (box, new_box):
            _measure_box(planes, half, extents, means, priorities, dims)
        box_count += 1
    return box_count
