"""The files that the main command writes besides the images: a palette, figures or a review page.

NumPy and matplotlib are imported only when one of them is written.
"""

import argparse
import os
from itertools import zip_longest
from typing import TYPE_CHECKING

from ..batch.policy import STREAM
from ..errors import QuantizeError
from ..formats.catalog import get_suffix
from .arguments import check_side_outputs
from .messages import UsageError, prefix_errors, print_error

if TYPE_CHECKING:
    from ..batch.outcome import Outcome
    from ..batch.plan import BatchPlan
    from ..pipeline.selection import Selection
    from ..review.collect import Review
    from .report import Reporter


def get_page_path(args: argparse.Namespace) -> str | None:
    """Return the path for the review page, or None if none is requested."""
    is_page = isinstance(args.compare, str) and get_suffix(args.compare) in ("html", "htm")
    return str(args.compare) if is_page else None


def start_review(path: str, force: bool) -> Review:
    """Return an empty review, provided that its page may be saved at `path`."""
    from ..review.collect import Review
    from ..review.write import check_replaceable

    check_replaceable(path, force)
    return Review()


def get_figure_path(args: argparse.Namespace, plan: BatchPlan) -> str | None:
    """Return the path for the before/after figure, or None if none is to be drawn.

    Raises:
        UsageError: A figure was requested, but cannot be drawn or has no name.
    """
    if get_page_path(args):  # The page has its own zoom and error map.
        return None
    is_requested = _is_figure_requested(args)
    if is_requested and (len(plan) != 1 or args.scheduler):
        raise UsageError("the figure is for one local input; --compare review.html shows many")
    if args.check or not (is_requested or _has_figure_by_default(args, plan)):
        return None
    if isinstance(args.compare, str):
        return args.compare
    (task,) = plan
    if task.output == STREAM:
        raise UsageError("with -o -, name the figure's file: --compare FILE")
    stem = os.path.splitext(task.output)[0]
    return f"{stem}-compare.png"


def _is_figure_requested(args: argparse.Namespace) -> bool:
    return bool(args.compare or args.zoom or args.error_map)


def _has_figure_by_default(args: argparse.Namespace, plan: BatchPlan) -> bool:
    """Return whether this is the plain form of the command, which draws the figure by default."""
    has_one_named_input = len(plan) == 1 and args.files_from is None
    has_default_output = not (plan.policy.output or plan.policy.in_place)
    is_disabled = args.compare is not None or args.json
    return has_one_named_input and has_default_output and not is_disabled


def check_paths(
    args: argparse.Namespace,
    plan: BatchPlan,
    figure_path: str | None,
    reserved_paths: tuple[str, ...],
) -> None:
    """Raise a QuantizeError if a side output is invalid, or would overwrite an input or output.

    Args:
        args: The command's arguments.
        plan: The tasks, whose inputs and outputs must not be overwritten.
        figure_path: The path of the figure, if there is one.
        reserved_paths: The paths of further side outputs, such as the review page.
    """
    if args.save_palette:
        from ..palette_files import get_palette_format

        get_palette_format(args.save_palette)  # It raises for an unknown suffix.
        is_given = plan.options.palette.user_colors and not plan.options.palette.needs_selection
        if not (len(plan) <= 1 or args.shared_palette or is_given):
            raise UsageError("--save-palette with several inputs needs --shared-palette")
    if args.chart:
        if len(plan) != 1 or args.scheduler:
            raise UsageError("--chart is for one local input; run the command for each")
        check_side_outputs([], args.chart)  # It raises for an unknown suffix.
    if figure_path or args.save_palette or args.chart or reserved_paths:
        other_paths = args.save_palette, args.chart, *reserved_paths
        for task in plan:
            task_paths = [task.input, *task.frames, *task.possible_outputs]
            # A catalogue must not be replaced by the few entries that were selected from it.
            if plan.options.palette.needs_selection and args.palette:
                task_paths.append(args.palette)
            check_side_outputs(task_paths, figure_path, *other_paths)


class SavedPalette:
    """The palette for `--save-palette`: that of the first outcome, with the counts of all."""

    def __init__(self) -> None:
        self._first: Outcome | None = None
        self._counts: list[int] | None = None

    def add_outcome(self, outcome: Outcome) -> None:
        """Record the outcome's palette if it is the first, and add up its pixel counts."""
        if not outcome.palette:
            return
        self._first = self._first or outcome
        if outcome.pixel_counts:
            # Only some files may have the transparent entry that is added to a given palette.
            counts = zip_longest(self._counts or [], outcome.pixel_counts, fillvalue=0)
            self._counts = [sum(pair) for pair in counts]

    def write_file(self, args: argparse.Namespace, reporter: Reporter) -> None:
        """Write the file of `--save-palette`, or warn that there is no palette."""
        first = self._first
        if not first or not first.palette:
            print_error(f"{args.save_palette} was not written, since no image was given a palette")
            return

        from ..palette_files import save_palette

        counts = self._counts and self._counts[: len(first.palette)]
        save_palette(
            first.palette,
            args.save_palette,
            force=args.force,
            names=first.color_names,
            counts=counts,
        )
        reporter.add_side_output("Palette", args.save_palette)


def write_chart(args: argparse.Namespace, selection: Selection, reporter: Reporter) -> None:
    """Draw the pattern for `--chart` and save it."""
    from ..figures.canvas import save_figure
    from ..figures.patterns import chart
    from ..result import Result

    assert selection.result
    with prefix_errors(args.chart):
        figure = chart(Result(selection.result))
    save_figure(figure, args.chart, force=args.force)
    reporter.add_side_output("Chart", args.chart)


def write_figure(
    args: argparse.Namespace, selection: Selection, path: str, reporter: Reporter
) -> None:
    """Draw the before/after figure and save it. A failure is an error only if it was requested."""
    from ..figures.canvas import save_figure
    from ..figures.compare import draw_comparison

    assert selection.result
    try:
        with prefix_errors(path):
            figure = draw_comparison(
                selection.result,
                selection.direct_color_image,
                zoom=args.zoom,
                error_map=args.error_map,
            )
            save_figure(figure, path, force=args.force)
    except QuantizeError as error:
        if _is_figure_requested(args):
            raise
        print_error(str(error))
    else:
        reporter.add_side_output("Figure", path)
