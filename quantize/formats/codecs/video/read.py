"""Read the header of a video, and any part of it at any size and frame rate."""

import contextlib
import importlib.util
from collections.abc import Iterator
from typing import BinaryIO

from ....errors import BadFileError, QuantizeError
from ....image.source import Animation, StillImage
from ....image.timing import select_frames
from ....options import TimingOptions
from ....options.video import MAX_VIDEO_FPS
from ...header import DecodeRequest, Header, NotAnImageError, Video, check_size
from ...spool import spool_frames

MISSING_PYAV_MESSAGE = "reading video needs PyAV: pip install av"


def require_video(file: BinaryIO) -> None:
    """Raise `NotAnImageError` unless FFmpeg detects a video in a file of no known signature."""
    message = "not a supported image; use PNG, JPEG, WebP, AVIF, GIF, BMP, TIFF, PNM or TGA"
    if not importlib.util.find_spec("av"):
        raise NotAnImageError(f"{message}; {MISSING_PYAV_MESSAGE}")
    from .container import is_video_file

    if not is_video_file(file):
        raise NotAnImageError(message)


def read_header(file: BinaryIO, max_pixels: int) -> Header:
    """Return the header of the main video stream in `file`."""
    if not importlib.util.find_spec("av"):
        raise QuantizeError(MISSING_PYAV_MESSAGE)
    from .container import open_stream
    from .convert import FrameConverter
    from .decode import decode_timed_frames, read_margins
    from .duration import find_end_time

    with _translate_errors(), open_stream(file) as stream:
        context = stream.codec_context
        width, height = read_margins(stream).compute_cropped_size(context.width, context.height)
        # The average rate of a recording that pauses is far below its rate during motion.
        fps = float(max(stream.average_rate or 0, stream.guessed_rate or 0)) or MAX_VIDEO_FPS
        pixel_aspect = float(stream.sample_aspect_ratio or 1)

    def measure_duration(end: float | None) -> float:
        with _translate_errors():
            return find_end_time(file, end)

    def iter_frames(
        request: DecodeRequest, timing: TimingOptions
    ) -> Iterator[tuple[StillImage, float]]:
        converter = FrameConverter(request, pixel_aspect, max_pixels)
        with _translate_errors(), open_stream(file) as stream:
            decoded = decode_timed_frames(stream, timing.start, timing.end)
            for frame, duration in select_frames(decoded, timing, fps):
                check_size(frame.width, frame.height, 1, max_pixels)
                yield converter.convert_frame(frame), duration

    def decode_animation(request: DecodeRequest) -> Animation:
        measure_duration(None)  # It raises if the file is truncated.
        return spool_frames(iter_frames(request, TimingOptions(max_fps=MAX_VIDEO_FPS)), max_pixels)

    video = Video(fps, measure_duration, iter_frames)
    return Header("video", width, height, True, decode_animation, video=video)


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    """Raise FFmpeg's errors as `BadFileError`. The file may be damaged or just unsupported."""
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise BadFileError(
            f"FFmpeg cannot read this video ({error.strerror}); "
            "check that it plays to the end, and convert it to H.264 in MP4"
        ) from error
