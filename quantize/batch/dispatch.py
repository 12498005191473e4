"""Submit a plan's tasks to a worker pool, and collect the results in order.

Tasks are submitted in chunks, which amortises the submission overhead over several small files.
The number of pending chunks is bounded, so memory does not grow with the file count.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, wait
from functools import partial
from typing import Any, NamedTuple

from ..errors import QuantizeError
from ..options import Options
from .executors import WorkerPool
from .plan import BatchPlan
from .policy import POLL_INTERVAL_SECONDS
from .remote import InstallationError, submit_remote
from .task import Task

# A chunk is submitted once its file count or its total input size reaches these limits.
MAX_CHUNK_FILES = 32
MAX_CHUNK_BYTES = 2**22
# Chunks are made small enough to reach this count, so that a short run uses every worker.
CHUNKS_PER_WORKER = 16
# Submission blocks while the pending chunk count per worker exceeds this limit.
PENDING_CHUNKS_PER_WORKER = 4
# Larger files may use all cores. Smaller ones get one thread, as other files occupy the cores.
MULTITHREADED_FILE_BYTES = 2**22


class WorkerFailure(NamedTuple):
    """The result of a task whose worker failed."""

    message: str


class _PendingChunk(NamedTuple):
    """Submitted tasks, and the future for their results."""

    tasks: list[Task]
    future: Future[list[Any]]


def map_tasks[T](
    plan: BatchPlan, pool: WorkerPool, function: Callable[[Task, Options], T], options: Options
) -> Iterator[tuple[Task, T | WorkerFailure]]:
    """Run `function(task, options)` in `pool` for each task, and yield (task, result) pairs.

    Pairs are yielded in plan order. Closing the iterator cancels chunks that have not started.

    Raises:
        QuantizeError: A worker process was killed, or the scheduler connection was lost.
        InstallationError: A Dask worker lacks this version of quantize, or one of its dependencies.
    """
    files_per_chunk = min(len(plan) // (CHUNKS_PER_WORKER * pool.worker_count) + 1, MAX_CHUNK_FILES)
    pending: deque[_PendingChunk] = deque()
    try:
        for tasks in _iter_chunks(plan, files_per_chunk):
            future = _submit_chunk(pool, function, tasks, options)
            pending.append(_PendingChunk(tasks, future))
            if len(pending) > PENDING_CHUNKS_PER_WORKER * pool.worker_count:
                yield from _collect_results(pending.popleft(), pool.is_remote)
        while pending:
            yield from _collect_results(pending.popleft(), pool.is_remote)
    except BrokenExecutor as error:
        raise QuantizeError("a worker process was killed; resume with --skip-existing") from error
    except Exception as error:
        if not pool.is_remote:
            raise
        if isinstance(error, ImportError):
            raise InstallationError.from_cause(
                f"a Dask worker cannot run the job: {error}"
            ) from error
        raise QuantizeError("the Dask scheduler was lost; resume with --skip-existing") from error
    finally:
        for chunk in pending:
            chunk.future.cancel()


def _iter_chunks(tasks: Iterable[Task], max_files: int) -> Iterator[list[Task]]:
    """Group `tasks` into lists that end on reaching `max_files` or `MAX_CHUNK_BYTES`."""
    chunk: list[Task] = []
    chunk_bytes = 0
    for task in tasks:
        chunk.append(task)
        chunk_bytes += task.size
        if len(chunk) >= max_files or chunk_bytes >= MAX_CHUNK_BYTES:
            yield chunk
            chunk = []
            chunk_bytes = 0
    if chunk:
        yield chunk


def _submit_chunk[T](
    pool: WorkerPool, function: Callable[[Task, Options], T], tasks: list[Task], options: Options
) -> Future[list[T]]:
    if not pool.is_remote:
        return pool.executor.submit(_run_chunk, function, tasks, options)
    # A remote worker has a different working directory.
    remote_tasks = [_make_paths_absolute(task) for task in tasks]
    return submit_remote(pool.executor, partial(_run_chunk, function, remote_tasks, options))


def _run_chunk[T](
    function: Callable[[Task, Options], T], tasks: list[Task], options: Options
) -> list[T]:
    """Return the result of `function` for each task. Runs on a worker."""
    single_thread_options = options._replace(jobs=1)
    results = []
    for task in tasks:
        is_large = task.size > MULTITHREADED_FILE_BYTES
        results.append(function(task, options if is_large else single_thread_options))
    return results


def _collect_results(chunk: _PendingChunk, is_remote: bool) -> Iterable[tuple[Task, Any]]:
    """Wait for a chunk, and return each of its tasks with a result or a `WorkerFailure`."""
    while not chunk.future.done():
        wait([chunk.future], POLL_INTERVAL_SECONDS)
    try:
        results = chunk.future.result()
    except Exception as error:
        # On a cluster, any other error aborts the run and is translated by `map_tasks`. The
        # exception class is compared by name, since Dask is optional.
        if is_remote and type(error).__name__ != "KilledWorker":
            raise
        failure = WorkerFailure(f"its worker failed ({error!r}); run it again")
        return [(task, failure) for task in chunk.tasks]
    return zip(chunk.tasks, results, strict=True)


def _make_paths_absolute(task: Task) -> Task:
    return task._replace(
        input=os.path.abspath(task.input),
        output=os.path.abspath(task.output),
        frames=[os.path.abspath(path) for path in task.frames],
    )
