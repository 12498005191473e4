"""The executors that a batch can run on: local threads, local processes, or a Dask cluster."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import NamedTuple

from ..errors import BadValueError, FileError
from ..utils.atomic import abandon_writes
from .remote import check_cluster_versions

CONNECT_TIMEOUT_SECONDS = 4
# The timeout for a Dask cluster's first worker, as a multiple of `CONNECT_TIMEOUT_SECONDS`.
WORKER_TIMEOUT_FACTOR = 4
# The limit that `ProcessPoolExecutor` has on Windows, which bounds the handles in one wait.
MAX_WINDOWS_PROCESSES = 61


class WorkerPool(NamedTuple):
    """An executor, with the properties that determine how tasks are submitted to it."""

    executor: Executor
    worker_count: int  # the expected number of concurrent tasks
    is_remote: bool = False  # a Dask cluster, whose workers may be on other machines


@contextlib.contextmanager
def open_local_pool(worker_count: int, use_processes: bool) -> Iterator[WorkerPool]:
    """Yield a pool of local threads or processes.

    On an exception, such as Ctrl-C, queued work is cancelled and running work is not awaited.
    """
    create_executor = _create_process_executor if use_processes else ThreadPoolExecutor
    executor = create_executor(worker_count)
    try:
        yield WorkerPool(executor, worker_count)
    except BaseException:
        executor.shutdown(wait=False, cancel_futures=True)
        raise
    executor.shutdown()


def _create_process_executor(worker_count: int) -> Executor:
    """Return an executor whose worker processes exit with this process."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    if sys.platform == "win32":
        worker_count = min(worker_count, MAX_WINDOWS_PROCESSES)
    start_method = "fork" if sys.platform == "linux" else "spawn"
    context = multiprocessing.get_context(start_method)
    return ProcessPoolExecutor(worker_count, context, initializer=_initialize_worker)


def _initialize_worker() -> None:
    """Ignore SIGINT, which the parent process handles, and exit when the parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Wait for the parent process to exit, then remove partially written files and exit."""
    import multiprocessing

    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        abandon_writes()
        os._exit(1)


@contextlib.contextmanager
def open_dask_pool(address: str) -> Iterator[WorkerPool]:
    """Yield the Dask cluster whose scheduler is at `address`. Each thread counts as a worker.

    Raises:
        BadValueError: Dask is not installed.
        FileError: The scheduler cannot be reached, or has no workers.
        InstallationError: The scheduler or a worker lacks this version of quantize.
    """
    try:
        from distributed import Client
    except ImportError:
        raise BadValueError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FileError(
            f"cannot reach a Dask scheduler at {address}; check the address, and that it is running"
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_FACTOR * CONNECT_TIMEOUT_SECONDS)
        except TimeoutError:
            raise FileError(f"the scheduler at {address} has no workers; start some") from None
        check_cluster_versions(client)
        # Jobs read and write files, so Dask must not reuse the result of an identical call.
        executor = client.get_executor(pure=False)
        thread_count = sum(client.nthreads().values())
        yield WorkerPool(executor, thread_count, is_remote=True)
