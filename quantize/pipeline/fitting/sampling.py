"""Select a few frames that represent an animation, and measure its total activity.

The encoded size of a frame correlates with its *activity*, the difference from the previous frame.
A screen recording is mostly idle, so frames are sampled in proportion to their activity.
"""

import itertools
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...errors import BadValueError
from ...formats.catalog import Format
from ...formats.spool import NO_FRAMES_MESSAGE
from ...image.source import Animation, StillImage
from ...metrics.masking import compute_cell_differences
from ...options import Options
from ..clip import Clip
from ..prepare import match_frame_size, prepare_frame, prepare_source
from ..reading import LoadedInput

# The distance, in frames, to a sample's earlier reference, which predicts the size at a lower fps.
LONG_GAP = 4
# A cell's activity is log(1 + mean squared difference / CHANGE_UNIT).
CHANGE_UNIT = 30
# The activity per cell of an unchanged frame.
IDLE_ACTIVITY = 1e-3
# The sample limit is frame count / FRAMES_PER_SAMPLE, clamped. At least half as many are taken.
FRAMES_PER_SAMPLE = 20
SAMPLE_LIMITS = 4, 10
# A long video is decoded only in segments, which total about MAX_DECODED_PIXELS unless that would
# make them shorter than MIN_SEGMENT_SECONDS.
SEGMENT_COUNT = 10
MAX_DECODED_PIXELS = 1e9
MIN_SEGMENT_SECONDS = 1.5

type TimedFrames = Iterable[tuple[StillImage, float]]


class FrameSample(NamedTuple):
    """One frame, with the reference frames that it may be encoded against."""

    # The frame `LONG_GAP` earlier (or the earliest available), the previous frame, and this frame.
    images: tuple[StillImage, StillImage, StillImage]
    activity: float
    long_activity: float  # the sum over the long gap
    weight: int  # the number of equal activity intervals that it represents


class ClipStatistics(NamedTuple):
    """The statistics of an animation at its full size and frame rate, before encoding."""

    first: StillImage
    samples: list[FrameSample]  # empty if there is only one frame
    activity: float  # summed over all frames
    duration: float  # in seconds
    fps: float  # excluding idle periods
    source_fps: float  # the rate from which a lower rate selects its frames


def compute_clip_statistics(
    loaded: LoadedInput, options: Options, format: Format, decoded: StillImage | Animation | None
) -> ClipStatistics:
    """Return the statistics of a video or another animation, prepared according to `options`.

    `decoded` holds the prepared frames, if they are available already.
    """
    content = loaded.content
    if isinstance(content, Clip):
        if decoded:
            first, samples, activity = _sample_frames([decoded.iter_frames()], decoded.frame_count)
        else:
            pixel_count = loaded.source_pixel_count
            first, samples, activity = _sample_video(content, pixel_count, options, format)
        timing = options.timing
        rates = content.get_fps(timing), content.video.fps * timing.speed
        return ClipStatistics(first, samples, activity, content.get_duration(timing), *rates)
    source = decoded or prepare_source(content, options, format)
    assert isinstance(source, Animation)
    first, samples, activity = _sample_frames([source.iter_frames()], source.frame_count)
    duration = sum(source.durations) / 1000
    return ClipStatistics(first, samples, activity, duration, source.fps, source.fps)


def _sample_video(
    clip: Clip, pixel_count: int, options: Options, format: Format
) -> tuple[StillImage, list[FrameSample], float]:
    """Return the result of `_sample_frames` for a video with `pixel_count` pixels per frame."""
    timing = options.timing
    time_ranges = _select_time_ranges(clip, pixel_count)
    decoded_seconds = sum(end - start for start, end in time_ranges)
    prepared = clip.map_frames(lambda frame: prepare_frame(frame, options, format))
    timings = (timing._replace(start=start, end=end) for start, end in time_ranges)
    segments = (prepared.iter_frames(options._replace(timing=timing)) for timing in timings)
    frame_count = decoded_seconds / timing.speed * clip.get_fps(timing)
    first, samples, activity = _sample_frames(segments, frame_count)
    activity *= clip.source_duration / decoded_seconds
    return first, samples, activity * 2 if timing.bounce else activity


def _select_time_ranges(clip: Clip, pixel_count: int) -> list[tuple[float, float]]:
    """Return (start, end) in seconds for the whole clip, or for evenly spaced segments of it."""
    length = max(
        MAX_DECODED_PIXELS / (SEGMENT_COUNT * pixel_count * clip.video.fps), MIN_SEGMENT_SECONDS
    )
    interval = clip.source_duration / SEGMENT_COUNT
    # Each seek decodes from a key frame on, so narrow gaps would save nothing.
    if interval < 2 * length:
        return [(clip.start, clip.end)]
    margin = (interval - length) / 2
    starts = (clip.start + interval * index + margin for index in range(SEGMENT_COUNT))
    return [(start, start + length) for start in starts]


def _sample_frames(
    segments: Iterable[TimedFrames], count: float
) -> tuple[StillImage, list[FrameSample], float]:
    """Return the first frame, the samples and the total activity of about `count` frames."""
    sampler = _ActivitySampler(int(np.clip(count / FRAMES_PER_SAMPLE, *SAMPLE_LIMITS)))
    first = None
    for segment in segments:
        recent: deque[StillImage] = deque(maxlen=LONG_GAP)
        activities: deque[float] = deque(maxlen=LONG_GAP)
        for frame, _ in segment:
            first = first or frame
            frame = match_frame_size(first, frame)
            if recent:
                activities.append(_compute_activity(recent[-1], frame))
                # Shallow copies drop the cached packed pixels, which are large.
                images = replace(recent[0]), replace(recent[-1]), replace(frame)
                sampler.add_frame(FrameSample(images, activities[-1], sum(activities), weight=0))
            recent.append(frame)
    if first is None:
        raise BadValueError(NO_FRAMES_MESSAGE)
    return first, sampler.get_samples(), sampler.activity


def _compute_activity(previous: StillImage, frame: StillImage) -> float:
    """Return the activity of `frame` relative to `previous`, summed over its cells."""
    changes = compute_cell_differences(previous.packed, frame.packed)
    # Rounding keeps the last bits of the logarithm, which differ between CPUs, out of the result.
    changed = np.log1p(changes / CHANGE_UNIT).sum(dtype=np.float64).round()
    return float(changed + IDLE_ACTIVITY * changes.size)


class _ActivitySampler:
    """Systematic sampling from a stream: one frame is selected per `_step` of activity.

    Whenever the count exceeds `limit`, the step doubles and every second sample is dropped.
    """

    def __init__(self, limit: int) -> None:
        self.activity = 0.0
        self._limit = limit
        self._step = 0.0
        self._selected: list[FrameSample] = []  # Item n is the frame at n + 1 steps.

    def add_frame(self, sample: FrameSample) -> None:
        self.activity += sample.activity
        self._step = self._step or sample.activity
        while (len(self._selected) + 1) * self._step <= self.activity:
            self._selected.append(sample)
            if len(self._selected) > self._limit:
                self._selected = self._selected[1::2]
                self._step *= 2

    def get_samples(self) -> list[FrameSample]:
        """Return each distinct selected frame, weighted by the number of times it was selected."""
        groups = (list(group) for _, group in itertools.groupby(self._selected, id))
        return [group[0]._replace(weight=len(group)) for group in groups]
