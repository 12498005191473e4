"""Select the frames of an animation and compute their durations.

Most functions transform a stream of (frame, duration) pairs without inspecting the frames, so they
accept images, PyAV frames or frame indices.

Times and durations are in milliseconds, except those of `TimingOptions`, which are in seconds. A
*tick* is a multiple of the frame period, at which a frame may start.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import Any

from ..errors import BadValueError
from ..options import TimingOptions
from .source import DEFAULT_FRAME_MILLISECONDS, Animation, StillImage

# A function that drops frames and changes durations.
type Retiming = Callable[[Iterable[tuple[Any, float]]], Iterator[tuple[Any, float]]]
# Approximate rounding error of container timestamps, in milliseconds.
TIMESTAMP_TOLERANCE = 1.0
# Time resolution of GIF, the coarsest output format, in milliseconds.
MAX_ROUNDING_ERROR = 10.0
# In every format, browsers replace a delay <= MAX_IGNORED_DELAY ms with the default duration.
MAX_IGNORED_DELAY = 10


def get_displayed_duration(delay: float) -> float:
    """Return the duration, in milliseconds, for which browsers display a frame with `delay`."""
    return delay if delay > MAX_IGNORED_DELAY else DEFAULT_FRAME_MILLISECONDS


def select_frames[T](
    frames: Iterable[tuple[T, float]], timing: TimingOptions, source_fps: float = math.inf
) -> Iterator[tuple[T, float]]:
    """Yield the frames from `timing.start` to `timing.end`, each with its new duration.

    With a frame rate, only the last frame and those displayed at a tick are kept. `timing.max_fps`
    applies only if the frames, at `timing.fps` or else `source_fps`, would play faster.
    """
    fps = timing.fps
    unlimited_fps = fps or source_fps * timing.speed
    if timing.max_fps and timing.max_fps < unlimited_fps:
        fps = timing.max_fps
    trimmed = _trim_frames(frames, timing)
    return _decimate_frames(trimmed, fps) if fps else trimmed


def _trim_frames[T](
    frames: Iterable[tuple[T, float]], timing: TimingOptions
) -> Iterator[tuple[T, float]]:
    """Yield the frames from `timing.start` to `timing.end`, at `timing.speed`."""
    start_ms = 1000 * (timing.start or 0)
    end_ms = 1000 * (timing.end or math.inf)
    elapsed = 0.0
    for frame, duration in frames:
        visible_start = max(elapsed, start_ms) - start_ms
        visible_end = min(elapsed + duration, end_ms) - start_ms
        visible_duration = visible_end - visible_start
        is_uncut = elapsed >= start_ms and elapsed + duration <= end_ms
        elapsed += duration
        # A remainder within the tolerance at `start` or `end` is only timestamp rounding.
        if visible_duration > TIMESTAMP_TOLERANCE or is_uncut:
            yield frame, visible_duration / timing.speed
        if elapsed >= end_ms:
            return


def _decimate_frames[T](frames: Iterable[tuple[T, float]], fps: float) -> Iterator[tuple[T, float]]:
    """Yield the first frame, the last frame, and each one displayed at a tick of `fps`.

    A kept frame lasts from its first tick to that of the next one, which preserves the total
    duration. A last frame that covers no tick takes the final one.
    """
    elapsed = 0.0
    # The latest kept frame and its first tick. Its duration is known only once the next is found.
    pending: tuple[T, float] | None = None
    for (frame, duration), next_frame in pair_with_next(frames):
        is_last = next_frame is None
        start = _find_next_tick(elapsed, fps)
        end = _find_next_tick(elapsed + duration, fps)
        has_tick = start < end
        if is_last and not has_tick:
            start = _find_next_tick(end - 1000 / fps, fps)
        # Tick 0 belongs to the first frame, so any other frame there starts at its own time.
        start = start or elapsed
        elapsed += duration
        if pending is None:
            pending = frame, 0
        elif has_tick or is_last:
            previous, previous_start = pending
            if start > previous_start:
                yield previous, start - previous_start
            pending = frame, start
    if pending:
        last, last_start = pending
        yield last, elapsed - last_start


def pair_with_next[T](items: Iterable[T]) -> Iterator[tuple[T, T | None]]:
    """Yield each item with its successor, or with None if it is the last. No item may be None."""
    for item, next_item in pairwise(chain(items, [None])):
        assert item is not None
        yield item, next_item


def _find_next_tick(time: float, fps: float) -> float:
    """Return the first tick at or after `time`, allowing for timestamp rounding."""
    tick_index = math.ceil((time - TIMESTAMP_TOLERANCE) * fps / 1000)
    return tick_index * 1000 / fps


def hold_last_frame[T](
    frames: Iterable[tuple[T, float]], seconds: float
) -> Iterator[tuple[T, float]]:
    """Yield the frames, with the last one shown for `seconds` longer."""
    for (frame, duration), next_frame in pair_with_next(frames):
        is_last = next_frame is None
        yield frame, duration + 1000 * seconds if is_last else duration


def retime_animation(source: StillImage | Animation, timing: TimingOptions) -> Animation:
    """Return `source` trimmed to the range of `timing`, at its frame rate and speed.

    Untimed frames are played at `timing.fps`. Timed frames are resampled to it.
    """
    if not isinstance(source, Animation):
        raise BadValueError(
            "fps, start, end, speed, hold, bounce and plays are for animations; pass several frames"
        )
    if timing.plays is not None:
        source = replace(source, plays=timing.plays)
    if timing.fps and not source.is_timed:
        source = source.replace_durations([1000 / timing.fps] * source.frame_count)
        timing = timing._replace(fps=None)
    is_identity = timing._replace(plays=None, bounce=False) == TimingOptions()
    if is_identity:
        return source

    def retime_frames[T](frames: Iterable[tuple[T, float]]) -> Iterator[tuple[T, float]]:
        return hold_last_frame(select_frames(frames, timing), timing.hold)

    return _apply_retiming(source, retime_frames)


def _apply_retiming(source: Animation, retiming: Retiming) -> Animation:
    """Return an animation that applies `retiming` on each pass, or raise if no frame is left."""
    # Frame indices replace the frames, so that computing the durations decodes nothing.
    indexed_durations = enumerate(source.durations)
    durations = tuple(duration for _, duration in retiming(indexed_durations))
    if not durations:
        seconds = sum(source.durations) / 1000
        raise BadValueError(f"no frames are left; start must be before the end at {seconds:g} s")
    return Animation(
        lambda: retiming(source.iter_frames()),
        len(durations),
        source.plays,
        stated_durations=durations,
    )


def enforce_min_duration(source: Animation, min_duration: float) -> Animation:
    """Return the animation without frames under `min_duration`, which a browser would slow down."""
    if min(source.durations) >= min_duration:
        return source
    return _apply_retiming(source, partial(drop_short_frames, min_duration=min_duration))


def drop_short_frames[T](
    frames: Iterable[tuple[T, float]], min_duration: float
) -> Iterator[tuple[T, float]]:
    """Yield frames that all last at least `min_duration` milliseconds.

    A shorter frame is dropped, and its duration is added to the next. The first and the last frame
    are lengthened instead, and their neighbours are shortened as far as `min_duration` allows.
    """
    pending: tuple[T, float] | None = None  # the latest frame that is kept, not yet yielded
    is_pending_first = True
    carry = 0.0  # the time since that frame ended, which is negative if it was lengthened
    for (frame, duration), next_frame in pair_with_next(frames):
        is_last = next_frame is None
        carry += duration or DEFAULT_FRAME_MILLISECONDS
        if pending is None:
            pending = frame, max(carry, min_duration)
            carry -= pending[1]
        elif carry >= min_duration:
            yield pending
            pending = frame, carry
            is_pending_first = False
            carry = 0
        elif is_last:
            previous, previous_duration = pending
            combined_duration = previous_duration + carry
            if combined_duration >= 2 * min_duration or is_pending_first:
                yield previous, max(combined_duration - min_duration, min_duration)
                pending = frame, min_duration
            else:
                pending = frame, combined_duration
    if pending:
        yield pending


def has_requested_timing(source: StillImage | Animation, options: TimingOptions) -> bool:
    """Return whether `source` already satisfies `options`, within MAX_ROUNDING_ERROR."""
    if not isinstance(source, Animation) or options.start:
        return False
    if options.plays not in (None, source.plays):
        return False
    period = 1000 / options.fps if options.fps else 0
    # The last frame's duration is a remainder, and decimation keeps both frames of a pair.
    shortest = min(source.durations[:-1]) if source.frame_count > 2 else period
    end_ms = 1000 * (options.end or math.inf)
    is_too_fast = shortest <= period - MAX_ROUNDING_ERROR
    is_too_long = sum(source.durations) >= end_ms + MAX_ROUNDING_ERROR
    return not (is_too_fast or is_too_long)
