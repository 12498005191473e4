"""Run a batch: `quantize_files` for Python callers, and `run_plan`, which the command shares."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Unpack

from ..keywords import ImageKeywords, expand_image_keywords, parse_image_keywords
from ..utils.threads import resolve_thread_count
from .job import run_task
from .outcome import Outcome
from .plan import BatchPlan, make_plan
from .policy import BatchPolicy
from .shared_palette import apply_shared_palette
from .task import Task

# `concurrent.futures` is imported lazily, since a single file needs no pool.
if TYPE_CHECKING:
    from concurrent.futures import Executor

    from .executors import WorkerPool

# Small files spend most of their time holding the GIL, so a run of many small files uses processes.
MIN_FILES_FOR_PROCESSES = 48
MAX_FILE_BYTES_FOR_PROCESSES = 2**22


@expand_image_keywords
def quantize_files(
    inputs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    output: str | os.PathLike[str] | None = None,
    k: int | None = None,
    *,
    format: str | None = None,
    force: bool = False,
    in_place: bool = False,
    skip_existing: bool = False,
    check: bool = False,
    shared_palette: bool = False,
    exclude: str | Sequence[str] = (),
    animate: bool = False,
    executor: "Executor | None" = None,  # noqa: UP037
    scheduler: str | None = None,
    **keywords: Unpack[ImageKeywords],
) -> Iterator[Outcome]:
    """Quantize files, directories and patterns like the command, and yield an outcome per file.

    The arguments are validated immediately, and the files are processed as the iterator is
    consumed: on local threads, on `executor`, or on the Dask cluster at `scheduler`. A file that
    cannot be processed raises no exception, and yields an outcome with the status "failed".

    `output` is a directory, or a file if there is one input. The keywords from `format` to
    `animate` match the command's flags. `k` and the keywords from `effort` on match `quantize`.

    >>> [outcome.status for outcome in quantize_files("images/coffee.png", "out/", check=True)]
    ['written']
    """
    options = parse_image_keywords(k, keywords)
    policy = BatchPolicy(
        output=None if output is None else os.fspath(output),
        format=format,
        force=force,
        in_place=in_place,
        skip_existing=skip_existing,
        check=check,
        shared_palette=shared_palette,
        exclude=[exclude] if isinstance(exclude, str) else list(exclude),
        animate=animate,
    )
    policy.validate_options(options, has_explicit_k=k is not None)
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    names = [os.fsdecode(path) for path in paths]
    plan = make_plan(names, None, options, policy)
    return run_plan(plan, executor, scheduler)


def run_plan(
    plan: BatchPlan,
    executor: Executor | None = None,
    scheduler: str | None = None,
    allow_processes: bool = False,
) -> Iterator[Outcome]:
    """Run the tasks of a plan, and yield their outcomes in its order.

    Args:
        plan: The tasks, with their options and policy.
        executor: The executor to use in place of a local pool. It is not shut down.
        scheduler: The address of a Dask scheduler, which takes precedence over `executor`.
        allow_processes: Whether the local pool may use processes. Library calls must not start
            them, since they do not own the calling process.
    """
    from .dispatch import WorkerFailure, map_tasks

    with _open_pool(plan, executor, scheduler, allow_processes) as pool:
        options = plan.options
        if plan.policy.shared_palette:
            options = apply_shared_palette(options, plan.policy, partial(map_tasks, plan, pool))
        for task, result in map_tasks(plan, pool, partial(run_task, policy=plan.policy), options):
            if isinstance(result, WorkerFailure):
                yield Outcome(task.input, error=result.message, config=task.config_path)
            else:
                yield _restore_planned_paths(result, task)


def _open_pool(
    plan: BatchPlan, executor: Executor | None, scheduler: str | None, allow_processes: bool
) -> contextlib.AbstractContextManager[WorkerPool]:
    """Return a context manager for the pool that the arguments of `run_plan` select."""
    from .executors import WorkerPool, open_dask_pool, open_local_pool

    if scheduler:
        return open_dask_pool(scheduler)
    worker_count = resolve_thread_count(plan.options.jobs)
    if executor is not None:
        return contextlib.nullcontext(WorkerPool(executor, worker_count))
    has_many_files = len(plan) >= MIN_FILES_FOR_PROCESSES
    has_only_small_files = plan.largest_input_bytes <= MAX_FILE_BYTES_FOR_PROCESSES
    prefers_processes = worker_count > 1 and has_many_files and has_only_small_files
    return open_local_pool(worker_count, use_processes=allow_processes and prefers_processes)


def _restore_planned_paths(outcome: Outcome, task: Task) -> Outcome:
    """Return `outcome` with the planned paths, since remote workers receive absolute ones."""
    output = outcome.output
    if output and os.path.isabs(output) and not os.path.isabs(task.output):
        output = os.path.relpath(output)
    return dataclasses.replace(outcome, input=task.input, output=output)
