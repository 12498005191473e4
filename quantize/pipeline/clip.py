"""A time range of a video, which is decoded only once its size and frame rate are chosen."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..errors import BadValueError
from ..formats.header import DecodeRequest, ProgressCallback, Video, check_size
from ..formats.spool import spool_frames
from ..image.geometry import compute_scale
from ..image.source import Animation, StillImage
from ..image.timing import hold_last_frame
from ..options import Options, TimingOptions
from ..options.video import MAX_VIDEO_FPS
from ..utils.threads import prefetch_items


class Clip(NamedTuple):
    """A time range of an open video. `start` and `end` are in seconds of source time."""

    video: Video
    start: float
    end: float
    progress: ProgressCallback | None
    transforms: tuple[Callable[[StillImage], StillImage], ...] = ()  # applied to frames in order

    @classmethod
    def from_video(
        cls, video: Video, timing: TimingOptions, progress: ProgressCallback | None
    ) -> Clip:
        """Return the range of `video` from `timing.start` to `timing.end`."""
        start = timing.start or 0
        end = video.get_end_time(timing.end)
        if end <= start:
            raise BadValueError(
                f"there are no frames after start={start:g}; the video ends at {end:.1f} s"
            )
        return cls(video, start, end, progress)

    @property
    def source_duration(self) -> float:
        """The duration in seconds, at the source's speed."""
        return self.end - self.start

    def map_frames(self, transform: Callable[[StillImage], StillImage]) -> Clip:
        """Return a clip that applies `transform` to each frame as it is decoded."""
        return self._replace(transforms=(*self.transforms, transform))

    def iter_frames(self, options: Options) -> Iterator[tuple[StillImage, float]]:
        """Decode the frames that `options` select, and yield each with its duration in ms."""
        request = DecodeRequest(partial(compute_scale, options=options.edits), options.edits.crop)
        frames = self.video.iter_frames(request, _apply_default_fps(options.timing))
        for frame, duration in prefetch_items(frames, options.jobs):
            for transform in self.transforms:
                frame = transform(frame)
            yield frame, duration

    def decode_animation(self, options: Options) -> Animation:
        """Decode the whole clip at the size and with the timing of `options`."""
        timing = options.timing
        frame_count = math.ceil(self.get_duration(timing) * self.get_fps(timing))

        def check_frame(frame: StillImage) -> StillImage:
            # Checking the expected total fails at the first frame, before the rest are decoded.
            check_size(frame.width, frame.height, frame_count, options.max_pixels)
            return frame

        frames = self.map_frames(check_frame).iter_frames(options)
        if self.progress:
            frames = self.progress(frames, frame_count)
        animation = spool_frames(
            hold_last_frame(frames, timing.hold), options.max_pixels, timing.bounce
        )
        return replace(animation, plays=timing.plays or 0)

    def get_duration(self, timing: TimingOptions) -> float:
        """Return the duration in seconds at `timing.speed`, without `hold` or `bounce`."""
        return self.source_duration / timing.speed

    def get_fps(self, timing: TimingOptions) -> float:
        """Return the maximum frame rate of the clip under `timing`."""
        timing = _apply_default_fps(timing)
        limits = (limit for limit in (timing.fps, timing.max_fps) if limit)
        return min(self.video.fps * timing.speed, *limits)


def _apply_default_fps(timing: TimingOptions) -> TimingOptions:
    """Return `timing` with `max_fps` set to the default, unless it specifies a rate."""
    return timing if timing.fps or timing.max_fps else timing._replace(max_fps=MAX_VIDEO_FPS)
