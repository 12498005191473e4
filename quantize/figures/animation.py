"""Animate k-means step by step, and write any matplotlib animation as a small GIF, PNG or WebP."""

import io
import os
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.animation import AbstractMovieWriter, FuncAnimation, writers

from ..api import quantize
from ..cluster.api import Fit
from ..errors import BadValueError
from ..formats.arrays import is_array
from ..formats.catalog import get_output_format, get_suffix
from ..jit.signature import Array
from .canvas import Panel, close_inline_figure, create_figure, draw_panel, get_root_figure
from .clustering import SCATTER_FIGURE_HEIGHT, draw_clusters, prepare_axes, project_fit
from .inputs import read_first_frame, to_levels, to_recovered_pixels

STEP_MILLISECONDS = 500
# The side of the figure for an image, in inches.
IMAGE_FIGURE_SIDE = 4


class _NotebookAnimation(FuncAnimation):
    """An animation that a notebook shows with controls, in place of its figure."""

    def _repr_html_(self) -> str:
        html = self.to_jshtml()
        close_inline_figure(vars(self)["_fig"])
        return html


def iterations(data: Any, fit: Fit, *, ax: Any = None) -> FuncAnimation:
    """Return an animation of a fit with `history=True`: its start, and then each round.

    `data` is the points, or the image whose pixels they are. `ax` is the axes to draw on.
    """
    if not isinstance(fit, Fit) or not fit.history:
        raise BadValueError("this animation needs a fit made with history=True")
    history = fit.history
    is_image = isinstance(data, str | bytes | os.PathLike) or hasattr(data, "getbands")
    is_image = is_image or (is_array(data) and len(data) != len(fit.labels))
    axes, draw_state = (_prepare_image if is_image else _prepare_points)(data, fit, ax)

    def draw_frame(index: int) -> None:
        for artist in (*axes.collections, *axes.lines, *axes.texts, *axes.images):
            artist.remove()
        draw_state(index)
        step = f"Round {index} of {fit.n_iter}" if index else "Start"
        axes.set_title(f"{step}: inertia {history[index].inertia:.5g}")

    figure = get_root_figure(axes)
    draw_frame(len(history) - 1)  # It has every centroid's whole path, and so sets the limits.
    axes.set_autoscale_on(False)
    return _NotebookAnimation(figure, draw_frame, len(history), interval=STEP_MILLISECONDS)


def _prepare_points(points: Any, fit: Fit, axes: Any) -> tuple[Any, Callable[[int], None]]:
    """Return the axes, and a function that draws the clusters in one state of the history."""
    history = fit.history or []
    projection = project_fit(points, fit, None)
    x_label, y_label = projection.axis_names
    axes = prepare_axes(axes, "", x_label, y_label, SCATTER_FIGURE_HEIGHT)

    def draw_state(index: int) -> None:
        paths = projection.paths[: index + 1]
        draw_clusters(axes, projection._replace(paths=paths), history[index].labels)

    return axes, draw_state


def _prepare_image(data: Any, fit: Fit, axes: Any) -> tuple[Any, Callable[[int], None]]:
    """Return the axes, and a function that draws the image in the centroids of one state."""
    history = fit.history or []
    shape = to_recovered_pixels(fit, read_first_frame(data)).shape
    # One conversion gives all the states the same scale.
    palettes = to_levels([state.centroids for state in history])
    axes = axes or create_figure(IMAGE_FIGURE_SIDE, IMAGE_FIGURE_SIDE).add_subplot()

    def draw_state(index: int) -> None:
        draw_panel(axes, Panel(palettes[index][history[index].labels].reshape(shape), title=""))

    return axes, draw_state


@writers.register("quantize")
class AnimationWriter(AbstractMovieWriter):
    """A matplotlib movie writer for GIF, PNG and WebP. Like matplotlib's, it replaces its file.

    Args:
        fps: Frames per second.
        metadata: Ignored, like `codec` and `bitrate`, which `Animation.save` may pass.
        **options: Keywords of `quantize.quantize`, such as `quality` or `max_size`.
    """

    def __init__(
        self,
        fps: float = 5,
        metadata: Any = None,
        codec: Any = None,
        bitrate: Any = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self._duration = 1000 / fps
        self._options = options
        self._frames: list[bytes] = []
        self.fps = fps  # type: ignore[assignment]

    @classmethod
    def isAvailable(cls) -> bool:
        """Return True, since no external program is needed."""
        return True

    def setup(self, fig: Any, outfile: Any, dpi: float | None = None) -> None:
        """Start an animation, or raise `QuantizeError` if the suffix of `outfile` has none."""
        self._format = get_output_format(get_suffix(os.fspath(outfile)))
        if not self._format.has_animation:
            raise BadValueError(
                f"{self._format.name} cannot hold an animation; write gif, png or webp"
            )
        super().setup(fig, outfile, dpi)
        self._frames = []

    def grab_frame(self, **savefig_kwargs: Any) -> None:
        """Add the figure as a frame, which is held compressed."""
        file = io.BytesIO()
        self.fig.savefig(file, **savefig_kwargs, format="rgba", dpi=self.dpi)
        self._frames.append(zlib.compress(file.getbuffer(), level=1))

    def finish(self) -> None:
        """Quantize the frames, and write the file."""
        if not self._frames:  # matplotlib calls this after an error too, which must not be hidden.
            return
        options = {"format": self._format.name, "duration": self._duration, **self._options}
        quantize(self._iter_frames(), **options).save(self.outfile, force=True)

    def _iter_frames(self) -> Iterator[Array]:
        width, height = self.frame_size
        for frame in self._frames:
            yield np.frombuffer(zlib.decompress(frame), np.uint8).reshape(height, width, 4)
