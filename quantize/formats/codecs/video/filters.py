"""Deinterlace and orient frames with FFmpeg's filter graphs."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import av
import numpy as np

# The name of one of FFmpeg's filters, and its arguments.
type Filter = tuple[str, str]
# Outputs one frame per input frame, and passes through frames that are not marked as interlaced.
DEINTERLACE = "bwdif", "mode=send_frame:deint=interlaced"


def get_frame_layout(frame: Any) -> tuple[int, int, str]:
    """Return the width, height and pixel format, which are fixed for one filter graph."""
    return frame.width, frame.height, frame.format.name


def build_filter_graph(frame: Any, filters: list[Filter]) -> Any:
    """Return a graph that chains `filters`, for frames with the layout of `frame`."""
    graph = av.filter.Graph()
    width, height, pixel_format = get_frame_layout(frame)
    source = graph.add(
        "buffer",
        video_size=f"{width}x{height}",
        pix_fmt=pixel_format,
        time_base=str(frame.time_base),
        colorspace=str(int(frame.colorspace)),
        range=str(int(frame.color_range)),
    )
    nodes = [graph.add(name, arguments) for name, arguments in filters]
    graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()
    return graph


def deinterlace_frames(frames: Iterator[Any]) -> Iterator[Any]:
    """Yield `frames`, with the interlaced ones deinterlaced."""
    for _, same_layout_frames in itertools.groupby(frames, get_frame_layout):
        graph = None
        for frame in same_layout_frames:
            if graph is None and frame.interlaced_frame:
                graph = build_filter_graph(frame, [DEINTERLACE])
            yield from _filter_frame(graph, frame) if graph else [frame]
        if graph:
            yield from _filter_frame(graph, None)


def _filter_frame(graph: Any, frame: Any) -> Iterator[Any]:
    """Push `frame`, or None to flush, into `graph`, and yield the available output frames."""
    graph.push(frame)
    with contextlib.suppress(av.BlockingIOError, av.EOFError):
        while True:
            yield graph.pull()


def build_orientation_filters(frame: Any) -> tuple[list[Filter], bool]:
    """Return the filters that apply the frame's display matrix, and whether they transpose it."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return [], False
    # A stored pixel (x, y) is shown at (x * x_to_x + y * y_to_x, x * x_to_y + y * y_to_y).
    (x_to_x, x_to_y), (y_to_x, y_to_y) = np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2]
    is_transposed = bool(abs(x_to_y) > abs(x_to_x))
    filters = [("transpose", "cclock_flip")] if is_transposed else []
    if (y_to_x if is_transposed else x_to_x) < 0:
        filters.append(("hflip", ""))
    if (x_to_y if is_transposed else y_to_y) < 0:
        filters.append(("vflip", ""))
    return filters, is_transposed
