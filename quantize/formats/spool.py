"""Store frames in a temporary file, for sources that are slow to read or readable only once.

Only the rows that differ from the previous frame are stored, which keeps screen recordings small.
"""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..errors import BadValueError, make_file_error
from ..image.source import Animation, StillImage
from ..jit.signature import Array
from .header import check_size

# Total size above which the frames move from memory to disk.
MAX_BYTES_IN_MEMORY = 2**25
NO_FRAMES_MESSAGE = "there are no frames; check the input, and start and end"


class _StoredFrame(NamedTuple):
    """The in-memory record of a frame whose pixels are in the file.

    Attributes:
        offset: Byte offset of its stored rows in the file.
        is_stored: (H,) mask of the stored rows. The other rows equal those of the previous frame.
        duration: Display time, in milliseconds.
        template: A 1 × 1 image that carries the frame's metadata and other attributes.
    """

    offset: int
    shape: tuple[int, ...]
    is_stored: Array
    duration: float
    template: StillImage


class _Spool:
    """A temporary file of uncompressed rows, which is closed on garbage collection."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        # Iterators in different threads share the file's position.
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def write_frame(
        self, frame: StillImage, duration: float, previous: StillImage | None
    ) -> _StoredFrame:
        """Store the rows that differ from `previous`. All writes must precede the first read."""
        is_stored = np.ones(frame.height, bool)
        if previous and previous.pixels.shape == frame.pixels.shape:
            is_stored = (frame.scanlines != previous.scanlines).any(axis=1)
        offset = self._file.tell()
        try:
            self._file.write(frame.scanlines[is_stored].ravel().data)
        except OSError as error:
            raise make_file_error(error, "keep the frames in the temporary directory") from error
        template = frame.replace_pixels(frame.pixels[:1, :1].copy())
        return _StoredFrame(offset, frame.pixels.shape, is_stored, duration, template)

    def iter_frames(self, frames: list[_StoredFrame]) -> Iterator[tuple[StillImage, float]]:
        """Yield each frame with its duration in milliseconds."""
        pixels = np.empty(0, np.uint8)
        for frame in frames:
            rows = np.empty((np.count_nonzero(frame.is_stored), *frame.shape[1:]), np.uint8)
            with self._lock:
                self._file.seek(frame.offset)
                self._file.readinto(rows.ravel().data)
            if frame.is_stored.all():
                pixels = rows
            elif len(rows):
                pixels = pixels.copy()  # The caller may still hold the previous frame.
                pixels[frame.is_stored] = rows
            yield frame.template.replace_pixels(pixels), frame.duration


def spool_frames(
    frames: Iterable[tuple[StillImage, float]], max_pixels: int, bounce: bool = False
) -> Animation:
    """Read `frames` eagerly, and return an animation that can be iterated repeatedly.

    Args:
        frames: Each frame with its duration in milliseconds.
        max_pixels: Limit on the total pixel count of all frames.
        bounce: Whether to append the frames in reverse order. The first and the last are not
            repeated, or they would be shown twice when the animation loops.

    Raises:
        BadValueError: `frames` is empty.
        BadFileError: The frames exceed `max_pixels`.
        FileError: The temporary file cannot be written.
    """
    spool = _Spool()
    forward_frames: list[_StoredFrame] = []
    reverse_frames = []
    previous = None
    for frame_count, (frame, duration) in enumerate(frames, 1):
        check_size(frame.width, frame.height, frame_count, max_pixels)
        if bounce and previous and frame_count > 2:
            reverse_frames.append(
                spool.write_frame(previous, forward_frames[-1].duration, previous=frame)
            )
        forward_frames.append(spool.write_frame(frame, duration, previous=previous))
        previous = frame
    if not forward_frames:
        raise BadValueError(NO_FRAMES_MESSAGE)
    stored = forward_frames + reverse_frames[::-1]
    durations = tuple(frame.duration for frame in stored)
    return Animation(partial(spool.iter_frames, stored), len(stored), stated_durations=durations)
