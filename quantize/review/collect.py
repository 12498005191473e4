"""Keep the outcomes that the review page shows, in bounded memory."""

import bisect
import dataclasses
import math
from typing import NamedTuple

from ..batch.job import NOT_AN_IMAGE
from ..batch.outcome import LOSSLESS_SCORE, BatchTotals, Outcome

# The limit on the number of files listed.
MAX_ROWS = 50_000
# Limits on the count and the total size of the previews. A lone preview has a higher size limit.
MAX_PREVIEWS = 300
MAX_PREVIEW_BYTES = 16_000_000
MAX_SINGLE_PREVIEW_BYTES = 100_000_000


class ReviewRow(NamedTuple):
    """One listed file. Rows sort by ascending `rank`, then in run order."""

    rank: float
    run_index: int
    outcome: Outcome


class Review:
    """The totals of a run, and its lowest-ranked outcomes."""

    def __init__(self) -> None:
        self.totals = BatchTotals()
        self.preview_count = 0  # including discarded previews
        self.oversized_count = 0  # previews over `MAX_SINGLE_PREVIEW_BYTES`
        self.grown_count = 0  # files whose output is larger than their input
        self._rows: list[ReviewRow] = []
        self._preview_rows: list[ReviewRow] = []
        self._preview_bytes = 0
        self._evicted_rank: float | None = None  # the lowest rank of any evicted preview

    def add_outcome(self, outcome: Outcome) -> None:
        """Add the outcome of one file."""
        self.totals.add_outcome(outcome)
        if outcome.input_bytes and (outcome.output_bytes or 0) > outcome.input_bytes:
            self.grown_count += 1
        row = ReviewRow(_compute_rank(outcome), self.totals.status_counts.total(), outcome)
        stripped_outcome = dataclasses.replace(outcome, preview=None, palette=None)
        self._rows.append(row._replace(outcome=stripped_outcome))
        if len(self._rows) >= 2 * MAX_ROWS:  # Sorting in batches amortises its cost.
            self._rows = sorted(self._rows)[:MAX_ROWS]
        if outcome.preview:
            self.preview_count += 1
            if _get_preview_size(row) <= MAX_SINGLE_PREVIEW_BYTES:
                self._keep_preview(row)
            else:
                self.oversized_count += 1

    def list_rows(self) -> list[ReviewRow]:
        """Return the rows by ascending rank. Only rows with a preview retain their palette."""
        preview_rows = {row.run_index: row for row in self._preview_rows}
        return [preview_rows.get(row.run_index, row) for row in sorted(self._rows)[:MAX_ROWS]]

    def _keep_preview(self, row: ReviewRow) -> None:
        """Retain `row` with its preview, and evict the highest ranks until the limits are met."""
        # A small preview may fit after a larger, lower-ranked one was evicted. Retaining it would
        # falsify the page's statement that it has the images of the worst files.
        if self._evicted_rank is not None and row.rank >= self._evicted_rank:
            return
        bisect.insort(self._preview_rows, row)
        self._preview_bytes += _get_preview_size(row)
        while self._is_over_preview_limit():
            evicted = self._preview_rows.pop()
            self._preview_bytes -= _get_preview_size(evicted)
            self._evicted_rank = evicted.rank

    def _is_over_preview_limit(self) -> bool:
        """Return whether the count or total size is over its limit. A lone preview never is."""
        preview_count = len(self._preview_rows)
        return preview_count > MAX_PREVIEWS or (
            preview_count > 1 and self._preview_bytes > MAX_PREVIEW_BYTES
        )


def _get_preview_size(row: ReviewRow) -> int:
    assert row.outcome.preview
    return row.outcome.preview.byte_count


def _compute_rank(outcome: Outcome) -> float:
    """Return the sort key of an outcome. Lower values need review more urgently."""
    if outcome.status == "failed":
        return -math.inf
    if outcome.note == NOT_AN_IMAGE:
        return math.inf
    if outcome.status == "skipped":
        return LOSSLESS_SCORE + 1  # It has no result, so it follows even the lossless ones.
    # A damaged area or a shifted colour hardly lowers the score, but does lower the quality.
    return outcome.ranking_score if outcome.quality is None else outcome.quality
