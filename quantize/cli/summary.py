"""The summary of a run over many files, and the tips printed at the end of a run."""

import heapq
import os

from ..batch.job import NOT_AN_IMAGE
from ..batch.outcome import BatchTotals, Outcome
from ..batch.policy import STREAM
from .messages import escape_unprintable

# The width of the column of labels, in characters.
LABEL_WIDTH = 9
# The maximum number of written files that are listed in full.
MAX_LISTED_FILES = 20
# The length of the "Largest savings" and "Lowest scores" lists, which replace a longer list.
TOP_COUNT = 5
# The minimum number of indexed inputs for the `--requantize` tip.
MIN_INDEXED_FILES = 3
# The `--metadata strip` tip requires both this fraction of the output and this size.
MIN_METADATA_FRACTION = 0.2
MIN_METADATA_BYTES = 1000


class RunSummary:
    """Aggregates a run's outcomes in bounded memory."""

    def __init__(self, is_dry_run: bool) -> None:
        self.totals = BatchTotals()
        self._is_dry_run = is_dry_run
        self._non_image_count = 0
        self._requantizable_count = 0
        self._renamed_count = 0
        self._metadata_bytes = 0
        self._needs_dither = False
        self._first_written: list[Outcome] = []
        self._largest_savings: list[Outcome] = []
        self._lowest_scores: list[Outcome] = []

    def add_outcome(self, outcome: Outcome) -> None:
        """Add one file's outcome to the totals and the lists."""
        self.totals.add_outcome(outcome)
        if outcome.note == NOT_AN_IMAGE:
            self._non_image_count += 1
        if outcome.may_requantize:
            self._requantizable_count += 1
        self._renamed_count += _has_new_suffix(outcome)
        self._metadata_bytes += outcome.metadata_bytes
        self._needs_dither |= outcome.needs_dither
        if outcome.status != "written":
            return
        if len(self._first_written) < MAX_LISTED_FILES:
            self._first_written.append(outcome)
        candidates = [*self._largest_savings, outcome]
        self._largest_savings = heapq.nlargest(TOP_COUNT, candidates, key=_get_saved_bytes)
        candidates = [*self._lowest_scores, outcome]
        self._lowest_scores = heapq.nsmallest(
            TOP_COUNT, candidates, key=lambda file: file.ranking_score
        )

    def format_lines(self) -> list[str]:
        """Return the files that were written, the counts by status, and the totals."""
        totals = self.totals
        lines = [*self._format_written_files(), self._format_status_counts()]
        if self._renamed_count:
            text = f"{self._renamed_count:,} changed; to keep links working, use --format same"
            lines.append(format_row("Suffixes", text))
        if not totals.changed_count:
            return [*lines, "  Nothing changed."] if totals.status_counts else lines
        if totals.original_bits:
            change = format_size_change(totals.original_bits, totals.compressed_bits, "bits")
            lines.append(format_row("Raw size", change))
        if totals.input_bytes:
            change = format_size_change(totals.input_bytes, totals.output_bytes, "bytes")
            lines.append(format_row("On disk", change))
        if totals.lowest_score:
            score, name = totals.lowest_score
            lines.append(format_row("Score", f"lowest {score:.1f}, for {escape_unprintable(name)}"))
        return lines

    def format_tips(self) -> list[str]:
        """Return a row for each option that would have improved the result substantially."""
        tips = []
        if self._needs_dither:
            tips.append(
                "the palette lacks many of the image's colours; try --dither floyd-steinberg"
            )
        fraction = self._metadata_bytes / max(self.totals.output_bytes, 1)
        if fraction >= MIN_METADATA_FRACTION and self._metadata_bytes >= MIN_METADATA_BYTES:
            tips.append(f"{fraction:.0%} of the output is metadata; --metadata strip leaves it out")
        if self._requantizable_count >= MIN_INDEXED_FILES:
            tips.append(
                f"{self._requantizable_count:,} files already had a palette, and kept it; "
                "--requantize quantizes them again"
            )
        return [format_row("Tip", tip) for tip in tips]

    def _format_written_files(self) -> list[str]:
        """Return the lines that name the written files, or the notable ones if they are many."""
        if self.totals.status_counts["written"] > MAX_LISTED_FILES:
            return [
                "Largest savings:",
                *map(_format_file_line, self._largest_savings),
                "Lowest scores:",
                *map(_format_file_line, self._lowest_scores),
            ]
        if self._is_dry_run or not self._first_written:  # A dry run has named them already.
            return []
        return ["Written:", *map(_format_file_line, self._first_written)]

    def _format_status_counts(self) -> str:
        """Return the line that counts the files by status, the most frequent first."""
        counts = self.totals.status_counts.copy()
        counts["skipped"] -= self._non_image_count
        non_image_label = "not an image" if self._non_image_count == 1 else "not images"
        counts[non_image_label] = self._non_image_count
        if self._is_dry_run:
            counts["would change"] = counts.pop("written", 0)
        parts = [f"{count:,} {status}" for status, count in counts.most_common() if count]
        if not parts:
            return "No files found, or all were excluded."
        return f"{counts.total():,} files: {', '.join(parts)}"


def _get_saved_bytes(outcome: Outcome) -> int:
    return (outcome.input_bytes or 0) - (outcome.output_bytes or 0)


def _format_file_line(outcome: Outcome) -> str:
    """Return a line such as "  a.png: 1,000 → 250 bytes, score 81.2"."""
    quality = "lossless" if outcome.psnr is None else f"{outcome.psnr:.1f} dB"
    if outcome.score is not None:
        quality = f"score {outcome.score:.1f}"
    sizes = f"{outcome.input_bytes:,} → {outcome.output_bytes:,} bytes"
    return f"  {escape_unprintable(format_file_name(outcome))}: {sizes}, {quality}"


def _has_new_suffix(outcome: Outcome) -> bool:
    if outcome.output in (None, STREAM) or outcome.status == "skipped":
        return False
    return os.path.splitext(outcome.input)[1] != os.path.splitext(outcome.output or "")[1]


def format_file_name(outcome: Outcome) -> str:
    """Return the input's path, followed by the output's if their suffixes differ."""
    return f"{outcome.input} → {outcome.output}" if _has_new_suffix(outcome) else outcome.input


def format_row(label: str, text: str) -> str:
    """Return an indented line of the report, with its label in a column."""
    return f"  {label:<{LABEL_WIDTH}}{text}"


def format_size_change(before: int, after: int, unit: str) -> str:
    """Return a text such as "1,000 → 250 bytes, 750 saved (75%)"."""
    difference = abs(before - after)
    direction = "saved" if after <= before else "more"
    text = f"{before:,} → {after:,} {unit}, {difference:,} {direction}"
    if before:
        text += f" ({difference / before:.0%})"
    return text
