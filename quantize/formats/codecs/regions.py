"""Crop animation frames to their changed regions, and convert their durations to ticks."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ...image.delta import compute_bounding_box
from ...image.indexed import IndexedFrames, IndexedImage
from ...image.palette import TRANSPARENT_COLOR, Palette
from ...jit.signature import Array
from ...options.choices import MAX_COLORS

# Identical frames are merged only below this duration, which APNG's 16-bit delay holds exactly.
MAX_MERGED_MILLISECONDS = 65535
# A region's unchanged pixels are made transparent if less than this fraction of it has changed.
MAX_CHANGED_FRACTION_TO_BLEND = 0.6


class ChangedRegion(NamedTuple):
    """The rectangle in which a frame differs from the previous one.

    `duration` is in milliseconds. If `is_blended`, `image` is composited over the previous frame.
    Otherwise it replaces the rectangle.
    """

    image: IndexedImage
    left: int
    top: int
    duration: float
    is_blended: bool


def convert_to_ticks[Frame](
    frames: Iterable[tuple[Frame, float]], tick_milliseconds: float
) -> Iterator[tuple[Frame, int]]:
    """Yield each frame with its duration converted from milliseconds to whole ticks.

    The start and the end are rounded rather than the duration, so that errors do not accumulate.
    """
    start = 0.0
    for frame, duration in frames:
        end = start + duration
        yield (
            frame,
            _round_to_ticks(end, tick_milliseconds) - _round_to_ticks(start, tick_milliseconds),
        )
        start = end


def _round_to_ticks(milliseconds: float, tick_milliseconds: float) -> int:
    """Round a time to ticks. Halves always round up, or a frame could lose a whole tick."""
    return math.floor(round(milliseconds / tick_milliseconds, 6) + 0.5)


def can_blend(indexed: IndexedFrames) -> bool:
    """Return whether unchanged pixels may be stored as an added transparent palette entry.

    This applies to an opaque animation from inter-frame encoding, if its palette is not full.
    """
    palette = indexed.first_frame.palette
    is_inter_frame_animation = bool(indexed.deltas) and indexed.plays is not None
    return is_inter_frame_animation and palette.is_opaque and len(palette) < MAX_COLORS


def append_transparent_entry(palette: Palette) -> Palette:
    """Return the palette of a blended region, whose added last entry is transparent."""
    return Palette((*palette, TRANSPARENT_COLOR))


def iter_changed_regions(indexed: IndexedFrames, align: int = 1) -> Iterator[ChangedRegion]:
    """Yield the changed region of each frame, with its left and top at multiples of `align`.

    The first region is the whole frame. After inter-frame encoding, a frame without any change
    has no region, and extends the previous one.
    """
    is_blending_allowed = can_blend(indexed)
    frames = indexed.iter_frames()
    previous, duration = next(frames)
    full_mask = np.ones(previous.indices.shape, bool)
    # A region is yielded one frame late, since the next frame may still extend it.
    pending = _crop_to_changes(previous, full_mask, duration, align, is_blending_allowed)
    for frame, duration in frames:
        changed = frame.indices != previous.indices
        is_repeat = bool(indexed.deltas) and not changed.any()
        merged_duration = pending.duration + duration
        if is_repeat and merged_duration < MAX_MERGED_MILLISECONDS:
            pending = pending._replace(duration=merged_duration)
            continue
        yield pending
        pending = _crop_to_changes(frame, changed, duration, align, is_blending_allowed)
        previous = frame
    yield pending


def _crop_to_changes(
    frame: IndexedImage, changed: Array, duration: float, align: int, is_blending_allowed: bool
) -> ChangedRegion:
    """Return the part of the frame within the bounding box of the (H, W) mask `changed`."""
    rows, columns = compute_bounding_box(changed, align)
    palette = frame.palette
    indices = frame.indices[rows, columns]
    changed = changed[rows, columns]
    is_blended = is_blending_allowed and bool(changed.mean() < MAX_CHANGED_FRACTION_TO_BLEND)
    if is_blended:
        transparent_index = np.uint8(len(palette))
        indices = np.where(changed, indices, transparent_index)
        palette = append_transparent_entry(palette)
    return ChangedRegion(
        IndexedImage(palette, indices), columns.start, rows.start, duration, is_blended
    )
