"""The report of the main command: in full for one file, a summary for many, or JSON."""

import argparse
import sys
from typing import Any, TextIO

from ..batch.job import NOT_AN_IMAGE
from ..batch.outcome import Outcome
from ..options.choices import MAX_COLORS
from ..pipeline.selection import FileKind
from .messages import EXIT_FAILURE, escape_unprintable, format_swatch, print_error
from .summary import RunSummary, format_file_name, format_row, format_size_change

COLORS_PER_LINE = 8
DEFAULT_COLORS_TIP = "the default is 16 colours; to stay close to the original, use --quality 80"


class Reporter:
    """Prints the outcomes of a run as they arrive.

    As a context manager, it shows a progress bar for several files, and prints their summary when
    the block ends without an error.

    Args:
        args: The command's arguments.
        file_count: The number of outcomes that will be added.
        is_image_stdout: Whether the image goes to stdout, so that the report must go to stderr.

    Attributes:
        config_paths: The `quantize.toml` files that applied to the outcomes so far, as keys.
    """

    def __init__(self, args: argparse.Namespace, file_count: int, is_image_stdout: bool) -> None:
        self._args = args
        self._file_count = file_count
        self._stream = sys.stderr if is_image_stdout else sys.stdout
        self.config_paths: dict[str, None] = {}
        self._summary = RunSummary(args.check)
        self._progress_bar: Any = None

    def __enter__(self) -> Reporter:
        if self._file_count > 1 and sys.stderr.isatty() and not self._args.quiet:
            from tqdm import tqdm

            tqdm.monitor_interval = 0  # Its thread would be running when the workers are forked.
            self._progress_bar = tqdm(total=self._file_count, unit=" files", leave=False)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._progress_bar is not None:
            self._progress_bar.close()
        if error_type is not None:
            return
        lines = [] if self._file_count == 1 else self._summary.format_lines()
        lines += self._summary.format_tips()
        lines += [format_row("Settings", escape_unprintable(path)) for path in self.config_paths]
        if lines:
            self._print_lines(lines)

    @property
    def exit_status(self) -> int:
        """`EXIT_FAILURE` if a file has failed, or under `--check` would change; otherwise 0."""
        has_check_failed = self._args.check and self._summary.totals.changed_count > 0
        if self._summary.totals.status_counts["failed"] or has_check_failed:
            return EXIT_FAILURE
        return 0

    def add_outcome(self, outcome: Outcome) -> None:
        """Count one file's outcome, and print its error, report or remark."""
        self._summary.add_outcome(outcome)
        if outcome.config:
            self.config_paths[outcome.config] = None
        remark = self._format_remark(outcome)
        should_print = remark or outcome.error or self._args.json
        if self._progress_bar is not None and should_print:
            self._progress_bar.clear()
        if outcome.error:
            print_error(f"{outcome.input}: {outcome.error}")
        if self._args.json:
            import json

            print(json.dumps(outcome.as_dict()), file=self._stream, flush=True)
        elif self._file_count == 1 and (outcome.bits or outcome.encoding == FileKind.NEAR_LOSSLESS):
            self._print_lines(self._format_full_report(outcome))
        elif remark:
            self._print_lines([escape_unprintable(f"{format_file_name(outcome)}: {remark}")])
        if self._progress_bar is not None:
            self._progress_bar.update()

    def add_side_output(self, label: str, path: str) -> None:
        """Print a row that names a further file that was written, such as the figure."""
        self._print_lines([format_row(label, escape_unprintable(path))])

    def _print_lines(self, format_lines: list[str]) -> None:
        """Print lines of the text report, unless `--quiet` or `--json` is set."""
        if not (self._args.quiet or self._args.json):
            print(*format_lines, sep="\n", file=self._stream, flush=True)

    def _format_remark(self, outcome: Outcome) -> str | None:
        """Return a short description of an unusual outcome, or None for a normal one."""
        is_only_file = self._file_count == 1
        is_pending = self._args.check and outcome.changed
        if outcome.status == "kept" and outcome.output != outcome.input:
            action = "would be copied" if is_pending else "copied"
            return f"kept, and {action} to {outcome.output}: {outcome.note}"
        if is_pending:
            return "would change"
        # Among many files, those that are not images are only counted.
        if outcome.note and (is_only_file or outcome.note != NOT_AN_IMAGE):
            return f"{outcome.status}: {outcome.note}"
        if is_only_file and outcome.status == "skipped":
            return f"skipped: {outcome.output} exists"
        return None

    def _format_full_report(self, outcome: Outcome) -> list[str]:
        """Return the lines of the report on a single file that was quantized."""
        args = self._args
        change = format_size_change(outcome.input_bytes or 0, outcome.output_bytes or 0, "bytes")
        psnr = "lossless" if outcome.psnr is None else f"{outcome.psnr:.2f} dB"
        name = escape_unprintable(outcome.input)
        if outcome.duration is None:
            lines = [f"{name}: {_describe_colors(outcome)}", *_format_bit_count_rows(outcome)]
        else:
            lines = [f"{name}: {_describe_animation(outcome)}", _format_frames_row(outcome)]
        lines += [format_row("On disk", change), format_row("PSNR", psnr)]
        if outcome.score is not None:
            scope = "" if outcome.frames is None else ", for the worst frame"
            lines.append(format_row("Score", f"{outcome.score:.1f} on SSIMULACRA2's scale{scope}"))
        if outcome.tiles:
            lines.append(format_row("Tiles", f"{outcome.tiles:,} distinct"))
        # Under the visual tune, an animation's colours may be those of many local palettes.
        if any(outcome.color_names or []) and not outcome.tiles:
            lines += _format_named_rows(outcome, self._stream)
        elif outcome.duration is None or outcome.score is None:
            lines += _format_palette_rows(outcome.palette or [], self._stream)
        if outcome.note:
            lines.append(format_row("Note", outcome.note))
        lines.append(self._format_output_row(outcome))
        has_explicit_goal = args.k or args.max_size or args.tune or args.palette or outcome.config
        if outcome.score is None and not outcome.tiles and not has_explicit_goal:
            lines.append(format_row("Tip", DEFAULT_COLORS_TIP))
        return lines

    def _format_output_row(self, outcome: Outcome) -> str:
        """Return the row with the output's path, which says whether it was written."""
        path = escape_unprintable(str(outcome.output))
        if not outcome.changed:
            return format_row("Output", f"{path} is unchanged")
        return format_row("To write" if self._args.check else "Wrote", path)


def _describe_colors(outcome: Outcome) -> str:
    """Return a text such as "16 colours"."""
    if not outcome.colors:
        return "near-lossless, without a palette"
    return f"{outcome.colors} {'colours' if outcome.colors > 1 else 'colour'}"


def _format_bit_count_rows(outcome: Outcome) -> list[str]:
    """Return two aligned rows that derive the uncompressed size in bits, before and after."""
    bits = outcome.bits
    if not bits:
        return []
    assert outcome.width and outcome.height
    dimensions = f"{outcome.width:,} × {outcome.height:,}"
    formula_before = f"{dimensions} × {bits.source_depth}"
    formula_after = f"{bits.colors} × {bits.color_depth} + {dimensions} × {bits.index_depth}"
    total_width = len(f"{max(bits.original, bits.compressed):,}")

    def format_sum(formula: str, total: int) -> str:
        return f"{formula:<{len(formula_after)}} = {total:>{total_width},} bits"

    return [
        format_row("Before", format_sum(formula_before, bits.original)),
        format_row(
            "After", f"{format_sum(formula_after, bits.compressed)}, a ratio of {bits.ratio:.2f}×"
        ),
    ]


def _describe_animation(outcome: Outcome) -> str:
    """Return a text such as "480 × 270 pixels, 15 frames a second, 1,621,989 bytes"."""
    parts = [f"{outcome.width:,} × {outcome.height:,} pixels"]
    if outcome.fps:
        parts.append(f"{round(outcome.fps, 1):g} frames a second")
    return ", ".join([*parts, f"{outcome.output_bytes or 0:,} bytes"])


def _format_frames_row(outcome: Outcome) -> str:
    seconds = (outcome.duration or 0) / 1000
    return format_row("Frames", f"{outcome.frames:,} stored, {seconds:g} seconds")


def _format_palette_rows(hex_codes: list[str], stream: TextIO) -> list[str]:
    """Return the rows that list a palette, with swatches if the stream can show them."""
    if len(hex_codes) > MAX_COLORS:  # A GIF with a palette for each frame has too many to list.
        return []
    cells = [format_swatch(hex_code, stream) + hex_code for hex_code in hex_codes]
    rows = []
    for start in range(0, len(cells), COLORS_PER_LINE):
        label = "Palette" if start == 0 else ""
        rows.append(format_row(label, " ".join(cells[start : start + COLORS_PER_LINE])))
    return rows


def _format_named_rows(outcome: Outcome, stream: TextIO) -> list[str]:
    """Return a row for each palette entry that is used, with its pixel count and its name."""
    counts = outcome.pixel_counts or []
    width = len(f"{max(counts):,}")
    rows: list[str] = []
    for code, count, name in zip(
        outcome.palette or [], counts, outcome.color_names or [], strict=True
    ):
        if count:
            label = escape_unprintable(name or "")
            text = f"{format_swatch(code, stream)}{code} {count:>{width},} {label}"
            rows.append(format_row("" if rows else "Palette", text.rstrip()))
    return rows
