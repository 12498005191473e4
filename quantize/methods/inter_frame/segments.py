"""Split an animation into segments that start with key frames, and encode them in parallel.

A key frame redraws every pixel, which would flicker in a static area. So a segment starts only
where the whole image moves or the scene changes. The boundaries depend on the frames alone, and the
result is the same for any thread count.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from ...metrics.masking import compute_cell_differences
from ...utils.threads import resolve_thread_count
from .canvas import NOISE_THRESHOLD
from .lookahead import PreparedFrame

MIN_SEGMENT_FRAMES = 8
# A cell of at least this masking weight has one colour, which a key frame draws without flicker.
FLAT_WEIGHT = 4.1
# The maximum fraction of the other cells that are static at a boundary. A logo covers more.
MAX_STATIC_FRACTION = 0.003
# A delta frame would keep most pixels of a cell whose weighted change is below this multiple of λ.
REUSABLE_CHANGE_PER_LAMBDA = 8
# The fraction of the cells that may be reusable at a boundary, for each frame of the segment that
# it ends. This is about the fraction by which key frames enlarge the file.
REUSABLE_FRACTION_PER_FRAME = 0.01
# The limits on the frames that are prepared but not yet encoded, which take 9 bytes a pixel.
MAX_PENDING_PIXELS = 2**25
PENDING_FRAMES_PER_THREAD = 32

type FrameFunction[T] = Callable[[PreparedFrame], T]


def encode_segments[T](
    frames: Iterable[PreparedFrame],
    create_encoder: Callable[[PreparedFrame], FrameFunction[T]],
    rd_lambda: float,
    jobs: int | None,
) -> Iterator[T]:
    """Yield each frame's result, in order.

    Args:
        frames: Read on the calling thread, ahead of the results.
        create_encoder: Takes a segment's first frame. Returns the function that encodes it, and
            then the segment's other frames.
        rd_lambda: The typical λ of the frames.
        jobs: The maximum number of segments to encode at once, or None for one on each core.
    """
    thread_count = resolve_thread_count(jobs)
    marked_frames = _mark_boundaries(frames, rd_lambda)
    if thread_count > 1:
        yield from _encode_on_threads(marked_frames, create_encoder, thread_count)
        return
    for frame, starts_segment in marked_frames:
        if starts_segment:
            encode_frame = create_encoder(frame)
        yield encode_frame(frame)


def _encode_on_threads[T](
    marked_frames: Iterable[tuple[PreparedFrame, bool]],
    create_encoder: Callable[[PreparedFrame], FrameFunction[T]],
    thread_count: int,
) -> Iterator[T]:
    """Yield the results in order. Each segment has one thread, which keeps its frames in order."""
    running = threading.Semaphore(thread_count)
    pending: deque[Future[T]] = deque()

    def run_encoder(encode_frame: FrameFunction[T], frame: PreparedFrame) -> T:
        with running:
            return encode_frame(frame)

    try:
        for frame, starts_segment in marked_frames:
            if starts_segment:
                encode_frame = create_encoder(frame)
                # The previous executor's thread exits once it has finished its queue.
                executor = ThreadPoolExecutor(1)
            pending.append(executor.submit(run_encoder, encode_frame, frame))
            frame_limit = MAX_PENDING_PIXELS // frame.image.pixel_count + 1
            max_pending = min(frame_limit, PENDING_FRAMES_PER_THREAD * thread_count)
            while pending and (len(pending) > max_pending or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _mark_boundaries(
    frames: Iterable[PreparedFrame], rd_lambda: float
) -> Iterator[tuple[PreparedFrame, bool]]:
    """Yield each frame, with whether it starts a segment."""
    previous = None
    segment_length = 0
    for frame in frames:
        starts_segment = not previous or _is_boundary(previous, frame, segment_length, rd_lambda)
        if starts_segment:
            segment_length = 0
        segment_length += not frame.is_repeat
        previous = frame
        yield frame, starts_segment


def _is_boundary(
    previous: PreparedFrame, frame: PreparedFrame, segment_length: int, rd_lambda: float
) -> bool:
    """Return whether a segment of `segment_length` distinct frames should end before `frame`."""
    # A frame with transparency depends on whether the canvas before it must be cleared.
    if segment_length < MIN_SEGMENT_FRAMES or frame.is_repeat or frame.image.has_alpha:
        return False
    changes = compute_cell_differences(previous.image.packed, frame.image.packed)
    is_detailed = frame.base_weights < FLAT_WEIGHT
    detailed_count = np.count_nonzero(is_detailed)
    static_count = np.count_nonzero(is_detailed & (changes <= NOISE_THRESHOLD))
    is_reusable = changes * frame.base_weights < REUSABLE_CHANGE_PER_LAMBDA * rd_lambda
    reusable_count = np.count_nonzero(is_detailed & is_reusable)
    return bool(
        static_count < MAX_STATIC_FRACTION * detailed_count
        and reusable_count < REUSABLE_FRACTION_PER_FRAME * segment_length * detailed_count
    )
