"""The main command: reduce the colours of files."""

import argparse
import codecs
import dataclasses
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..batch.policy import POLL_INTERVAL_SECONDS, STREAM, BatchPolicy
from ..errors import make_file_error
from ..formats.catalog import IMAGE_SUFFIXES, get_suffix
from . import side_outputs
from .messages import UsageError, convert_usage_errors
from .reduce_arguments import make_parser
from .settings import SettingsResolver, make_policy

if TYPE_CHECKING:
    from ..batch.job import JobCallbacks
    from ..batch.outcome import Outcome
    from ..batch.plan import BatchPlan
    from ..pipeline.selection import Selection

STDIN_DESCRIPTOR = 0
# The progress bar for frames appears only after this delay, so that a short job shows none.
FRAME_BAR_DELAY_SECONDS = 0.3


def main(arguments: list[str]) -> int:
    """Run the main command, and return its exit status."""
    arguments = [_escape_image_path(argument) for argument in arguments]
    return reduce_files(make_parser().parse_intermixed_args(arguments))


def _escape_image_path(argument: str) -> str:
    """Return the argument, with "./" before an existing image whose path looks like an option.

    pre-commit appends file names without "--", and "-original.png" would be parsed as `-o`.
    """
    is_option_like = argument.startswith("-") and get_suffix(argument) in IMAGE_SUFFIXES
    if is_option_like and os.path.isfile(argument):
        return os.path.join(os.curdir, argument)
    return argument


def reduce_files(
    args: argparse.Namespace,
    on_outcome: Callable[[Outcome], None] = lambda outcome: None,
    extra_outputs: tuple[str, ...] = (),
) -> int:
    """Quantize the inputs, print the report, write any side outputs, and return the exit status.

    Args:
        args: The arguments, as the parser of `make_parser` returns them.
        on_outcome: Called with the outcome of each file, in order.
        extra_outputs: Paths that the caller will write, which must not be inputs or outputs.
    """
    page_path = side_outputs.get_page_path(args)
    with convert_usage_errors():
        if not args.inputs and args.files_from is None:
            raise UsageError("no input; name an image, or see quantize --help")
        policy = make_policy(args, keeps_previews=bool(page_path))
        resolver = SettingsResolver(args, policy)
        _check_output(args, policy)

    from ..batch.plan import make_plan
    from .report import Reporter

    with convert_usage_errors():
        plan = make_plan(
            args.inputs, _read_file_list(args), resolver.options, policy, resolver.resolve_settings
        )
        figure_path = side_outputs.get_figure_path(args, plan)
        reserved_paths = (*extra_outputs, page_path) if page_path else extra_outputs
        side_outputs.check_paths(args, plan, figure_path, reserved_paths)
        review = side_outputs.start_review(page_path, args.force) if page_path else None

    selections: list[Selection] = []  # The figure is drawn from the result of a single input.
    saved_palette = side_outputs.SavedPalette()
    with Reporter(args, len(plan), policy.output == STREAM) as reporter:
        for outcome in _run_tasks(args, plan, on_result=selections.append):
            if review:
                review.add_outcome(outcome)
                # Previews are large, so only the review keeps a reference to them.
                outcome = dataclasses.replace(outcome, preview=None)
            reporter.add_outcome(outcome)
            on_outcome(outcome)
            saved_palette.add_outcome(outcome)

    if args.save_palette and not args.check:
        saved_palette.write_file(args, reporter)
    if args.chart and selections and reporter.exit_status == 0 and not args.check:
        side_outputs.write_chart(args, selections[0], reporter)
    if figure_path and selections and reporter.exit_status == 0:
        side_outputs.write_figure(args, selections[0], figure_path, reporter)
    if review and page_path:
        from ..review.write import save_page

        save_page(review, page_path, args.check, ", ".join(reporter.config_paths))
        reporter.add_side_output("Review", page_path)
    return reporter.exit_status


def _check_output(args: argparse.Namespace, policy: BatchPolicy) -> None:
    """Raise for an output that cannot be written, as far as that is detectable before planning."""
    # The plan would also reject a bad suffix, but only after NumPy has been imported.
    is_single_input = len(args.inputs) == 1 or policy.animate
    output_is_file = policy.is_output_file(is_single_input)
    if policy.output and output_is_file and not any(map(os.path.isdir, args.inputs)):
        policy.resolve_format_name(policy.output)
    if policy.output == STREAM and sys.__stdout__ is None:
        raise UsageError("standard output is closed; use -o FILE")
    if policy.output == STREAM and sys.stdout.isatty():
        raise UsageError("the image would be printed to the terminal; redirect it, or use -o FILE")


def _read_file_list(args: argparse.Namespace) -> list[str] | None:
    """Return the names in the file of `--files-from`, or None if that flag was not given."""
    path = args.files_from
    if path is None:
        return None
    try:
        with open(STDIN_DESCRIPTOR if path == STREAM else path, "rb") as file:
            text = os.fsdecode(file.read().removeprefix(codecs.BOM_UTF8))
    except OSError as error:
        raise make_file_error(error, f"read {path}") from error
    if args.null:
        names = text.split("\0")
    elif "\0" in text:
        raise UsageError(f"{path} has NUL characters; add -0, or save it as UTF-8")
    else:
        names = text.replace("\r", "\n").split("\n")
    return [name for name in names if name.strip()]


def _run_tasks(
    args: argparse.Namespace, plan: BatchPlan, on_result: Callable[[Selection], None]
) -> Iterable[Outcome]:
    """Run the plan locally or on `--scheduler`, and return its outcomes in order.

    A single local task needs no pool. Only for such a task is `on_result` called with the result.
    """
    from ..batch.job import JobCallbacks
    from ..batch.run import run_plan

    if args.scheduler:
        import logging

        logging.disable()  # Dask would add a traceback to the lost-connection error.
    if args.scheduler or len(plan) != 1:
        return run_plan(plan, scheduler=args.scheduler, allow_processes=True)
    should_show_progress = not args.quiet and sys.stderr is not None and sys.stderr.isatty()
    progress = _show_frame_progress if should_show_progress else None
    return _run_single_task(plan, JobCallbacks(on_result, progress))


def _run_single_task(plan: BatchPlan, observers: JobCallbacks) -> list[Outcome]:
    """Run the plan's only task, and return a list of its outcome.

    It runs on another thread, so that the main thread handles Ctrl-C during a long native call.
    """
    from ..batch.job import run_task

    (task,) = plan
    outcomes: list[Outcome] = []

    def run_worker() -> None:
        outcomes.append(run_task(task, plan.options, plan.policy, observers))

    worker = threading.Thread(target=run_worker, daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(POLL_INTERVAL_SECONDS)
    return outcomes


def _show_frame_progress(frames: Iterator[Any], total: int | None) -> Iterator[Any]:
    """Yield the frames, and update a progress bar. `total` is the total, if known."""
    from tqdm import tqdm

    yield from tqdm(frames, total=total, unit=" frames", leave=False, delay=FRAME_BAR_DELAY_SECONDS)
