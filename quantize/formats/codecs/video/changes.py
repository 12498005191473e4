"""Find the rows in which a video frame differs from the previous one, and copy them out.

Converting to RGB takes far longer than comparing, and a screen recording changes in few rows.
"""

from typing import Any

import av
import numpy as np

from ....jit.signature import Array

# The formats with one byte for each sample, in separate planes.
PLANAR_FORMATS = ("yuv420p", "yuvj420p", "yuv422p", "yuv444p")
# The attributes of a frame, besides its samples, on which its conversion depends.
COLOR_ATTRIBUTES = ("colorspace", "color_range", "color_primaries", "color_trc", "chroma_location")
# The distance in rows over which the interpolation of chroma spreads a sample.
FILTER_RADIUS = 8
# Ranges are aligned to this row count, so that the scaler is reconfigured less often.
ROW_ALIGNMENT = 16


def find_changed_yuv_rows(previous: Any, frame: Any) -> range:
    """Return a range of rows outside which two PyAV frames of one layout have equal RGB."""
    is_planar = frame.format.name in PLANAR_FORMATS and frame.height % 2 == 0
    if not is_planar or any(
        getattr(previous, name) != getattr(frame, name) for name in COLOR_ATTRIBUTES
    ):
        return range(frame.height)
    is_changed = np.zeros(frame.height, bool)
    for old, new in zip(_view_planes(previous), _view_planes(frame), strict=True):
        is_changed |= (old != new).any(axis=1).repeat(frame.height // len(new))
    rows = np.flatnonzero(is_changed)
    if not len(rows):
        return range(0)
    return extend_rows(range(rows[0], rows[-1] + 1), frame.height)


def extend_rows(rows: range, height: int) -> range:
    """Return `rows`, extended by at least FILTER_RADIUS on each side but within `height`."""
    start = (rows.start - FILTER_RADIUS) // ROW_ALIGNMENT * ROW_ALIGNMENT
    stop = -(-(rows.stop + FILTER_RADIUS) // ROW_ALIGNMENT) * ROW_ALIGNMENT
    return range(max(start, 0), min(stop, height))


def copy_rows(frame: Any, rows: range) -> Any:
    """Return a new frame with `rows` of a planar `frame`. Both bounds must be even."""
    band = av.VideoFrame(frame.width, len(rows), frame.format.name)
    for name in COLOR_ATTRIBUTES:
        setattr(band, name, getattr(frame, name))
    for source, target in zip(_view_planes(frame), _view_planes(band), strict=True):
        start = rows.start * len(source) // frame.height
        target[:] = source[start : start + len(target)]
    return band


def _view_planes(frame: Any) -> list[Array]:
    return [
        np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes
    ]
