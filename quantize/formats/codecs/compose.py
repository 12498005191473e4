"""Compose full frames from the sub-frames that GIF and APNG store."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...image.source import to_pillow, to_rgba
from ...jit.signature import Array

# The disposal methods, numbered as in APNG. Once a sub-frame has been shown, its rectangle is
# left unchanged, cleared to transparent, or restored to its previous content.
DISPOSE_NONE, DISPOSE_BACKGROUND, DISPOSE_PREVIOUS = range(3)


class SubFrame(NamedTuple):
    """A rectangle of pixels that an animation draws on its canvas at (`left`, `top`).

    Attributes:
        duration: Display time, in milliseconds.
        disposal: The disposal method that applies after `duration`.
        is_blended: Whether it is composited over the canvas instead of replacing the rectangle.
        data: The compressed pixels.
        transparent_index: The transparent palette entry of a GIF sub-frame.
    """

    left: int
    top: int
    width: int
    height: int
    duration: float
    disposal: int
    is_blended: bool
    data: bytearray
    transparent_index: int | None = None


def compose_frames(
    subframes: list[SubFrame], width: int, height: int, decode: Callable[[SubFrame], Array]
) -> Iterator[tuple[Array, float]]:
    """Yield each full frame as (height, width, 4) pixels, with its duration in milliseconds.

    As in browsers, the canvas starts out transparent, and a sub-frame is clipped to it. `decode`
    returns the pixels of a sub-frame, and is not called for one that lies entirely outside.
    """
    canvas = np.zeros((height, width, 4), np.uint8)
    for subframe in subframes:
        rows = slice(subframe.top, subframe.top + subframe.height)
        columns = slice(subframe.left, subframe.left + subframe.width)
        # The caller may keep a frame, so a canvas is never changed once it has been yielded.
        previous = canvas
        canvas = previous.copy()
        backdrop = previous[rows, columns]
        if backdrop.size:
            visible_height, visible_width = backdrop.shape[:2]
            pixels = decode(subframe)[:visible_height, :visible_width]
            # Colours under transparency are kept, so that later stages can detect them.
            pixels = np.ascontiguousarray(pixels) if pixels.shape[2] == 4 else to_rgba(pixels)
            canvas[rows, columns] = (
                _composite_over(backdrop, pixels) if subframe.is_blended else pixels
            )
        yield canvas, subframe.duration
        if subframe.disposal == DISPOSE_PREVIOUS:
            canvas = previous
        elif subframe.disposal == DISPOSE_BACKGROUND:
            canvas = canvas.copy()
            canvas[rows, columns] = 0


def _composite_over(backdrop: Array, source: Array) -> Array:
    """Return `source` composited over `backdrop`. All three are (H, W, 4) uint8."""
    alpha = source[..., 3:]
    # Adding one wraps 255 to 0, so one comparison finds the values from 1 to 254.
    has_partial_alpha = (alpha + np.uint8(1) > 1).any()
    if not has_partial_alpha:
        return np.where(alpha, source.view(np.int32), backdrop.view(np.int32)).view(np.uint8)
    result = to_pillow(backdrop.copy()).copy()
    result.alpha_composite(to_pillow(source))
    return np.asarray(result)
