"""Split a job into chunks, and run them on threads. Kernels release the GIL, so threads scale.

The pool here has no futures. A job often lasts well under a millisecond, and those of
`concurrent.futures` would add a fifth to that.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue

DEFAULT_BAND_PIXELS = 2**20


class _ThreadPool:
    """Daemon threads that run functions from one queue. They are started as they are needed."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Discard all threads and queued calls, as a forked child must: it inherits no threads."""
        self.calls: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.thread_count = 0

    def submit(self, function: Callable[[], None], call_count: int) -> None:
        """Queue `call_count` calls of `function`, and grow the pool to at least as many threads."""
        while self.thread_count < call_count:
            self.thread_count += 1
            threading.Thread(target=self._run_worker, name="quantize", daemon=True).start()
        for _ in range(call_count):
            self.calls.put(function)

    def _run_worker(self) -> None:
        while True:
            # No variable references the function, or an idle thread would keep its arrays alive.
            self.calls.get()()


_pool = _ThreadPool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def split_range(count: int, size: int) -> list[tuple[int, int]]:
    """Split `range(count)` into (start, stop) chunks of `size`. The last may be shorter."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def split_into_bands(
    height: int,
    area: int,
    should_split: bool,
    max_pixels: int = DEFAULT_BAND_PIXELS,
    min_rows: int = 1,
) -> list[tuple[int, int]]:
    """Return the (start, stop) rows of the horizontal bands into which an image is divided.

    The bands depend on the image alone, so that a result is the same for any number of threads.

    Args:
        height: The image's height in rows.
        area: The image's area in pixels.
        should_split: Whether to divide the image. If so, the target band count is even.
        max_pixels: The approximate maximum area of a band.
        min_rows: The minimum height of every band but the last.
    """
    # `-(-a // b)` divides and rounds up.
    band_count = 2 * -(-area // (2 * max_pixels)) if should_split else 1
    band_height = -(-height // band_count)
    return split_range(height, max(band_height, min_rows))


def resolve_thread_count(jobs: int | None) -> int:
    """Return `jobs`, or the number of usable cores if it is None."""
    return jobs or os.process_cpu_count() or 1


def run_parallel[T](task: Callable[[T], object], chunks: Sequence[T], jobs: int | None) -> None:
    """Call `task` on every chunk, in any order, on at most `jobs` threads including this one.

    If `jobs` is None, all usable cores are used. If a task raises, no further chunks are started
    and the exception is raised here, while other chunks may still be running.
    """
    if len(chunks) == 1:
        task(chunks[0])
        return
    pending = list(reversed(chunks))
    # Each chunk that has run adds its exception, or None.
    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def run_pending_chunks() -> None:
        while True:
            try:
                chunk = pending.pop()
            except IndexError:
                return
            try:
                task(chunk)
            except BaseException as error:
                pending.clear()
                outcomes.put(error)
                return
            outcomes.put(None)

    thread_count = min(resolve_thread_count(jobs), len(chunks))
    _pool.submit(run_pending_chunks, thread_count - 1)
    run_pending_chunks()
    # Wait for chunks and not for threads, so that a thread that is busy elsewhere delays nothing.
    for _ in chunks:
        if error := outcomes.get():
            raise error


def map_parallel[T, R](function: Callable[[T], R], items: Sequence[T], jobs: int | None) -> list[R]:
    """Return `function` of each item, in order. The calls run as in `run_parallel`."""
    results = {}

    def store_result(index: int) -> None:
        results[index] = function(items[index])

    run_parallel(store_result, range(len(items)), jobs)
    return [results[index] for index in range(len(items))]


def prefetch_items[T](items: Iterator[T], jobs: int | None) -> Iterator[T]:
    """Yield `items`, none of which may be None. Another thread computes the next one meanwhile."""
    if jobs == 1:
        yield from items
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        next_item = pool.submit(next, items, None)
        while (item := next_item.result()) is not None:
            next_item = pool.submit(next, items, None)
            yield item
