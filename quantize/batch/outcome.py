"""The outcome of one file, and the totals of a run."""

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NamedTuple

from ..image.indexed import Bits

if TYPE_CHECKING:
    from .preview import Preview

# The score of a file in which no pixel has changed.
LOSSLESS_SCORE = 100.0
# For ranking, this PSNR in decibels maps to a score of 0.
ZERO_SCORE_DECIBELS = 25
# The PSNR gain that halves the RMS error, and therefore the distance from `LOSSLESS_SCORE`.
HALVING_DECIBELS = 6


@dataclass
class Outcome:
    """What happened to one file. A field is None if it does not apply.

    The fields up to `color_shift` are those of the command's JSON report.

    Attributes:
        input: The path of the input.
        output: The path of the output.
        status: "written"; "unchanged" if the same bytes were there already; "kept" if the original
            is the better file; "skipped"; or "failed".
        width: The width of the result, in pixels.
        height: The height of the result, in pixels.
        colors: The number of colours stored.
        palette: Those colours, as "#rrggbb" or "#rrggbbaa".
        original_bits: The uncompressed size of the source's pixels.
        compressed_bits: The uncompressed size of the palette and the indices.
        input_bytes: The size of the input on disk.
        output_bytes: The size of the output on disk.
        psnr: The peak signal-to-noise ratio in decibels. It is None for a lossless result.
        error: Why the file failed.
        note: Why it was kept or skipped, or what the format could not store.
        score: The estimated SSIMULACRA2 score of the worst frame, under `quality` or `max_size`.
        frames: The number of frames that an animation's file stores.
        duration: The animation's duration, in milliseconds.
        tiles: The number of distinct tiles, under `tiles`.
        config: The path of the `quantize.toml` that the command applied to the input.
        encoding: How the file is stored: "palette", "near-lossless", "lossless" or "original".
        color_shift: The largest shift of a solid colour in CIEDE2000, whenever `score` is set.
        color_names: The name of each entry of `palette`, or None where it has none.
        pixel_counts: Each entry's pixel count. An animation has them only with a given palette.
        quality: The highest quality that a lossy result with a `score` meets.
        limiting_condition: The condition of the quality target that determines `quality`.
        fps: An animation's frame rate, before duplicate frames were merged.
        bits: The terms that `original_bits` and `compressed_bits` are computed from.
        changed: Whether a file was written, or under `check` would have been.
        metadata_bytes: The part of `output_bytes` that `--metadata strip` would save.
        may_requantize: Whether it kept a palette that `--requantize` would replace.
        needs_dither: Whether a given palette has a low PSNR without dithering.
        preview: The before and after images, if a review page was requested.
    """

    input: str
    output: str | None = None
    status: str = "failed"
    width: int | None = None
    height: int | None = None
    colors: int | None = None
    palette: list[str] | None = None
    original_bits: int | None = None
    compressed_bits: int | None = None
    input_bytes: int | None = None
    output_bytes: int | None = None
    psnr: float | None = None
    error: str | None = None
    note: str | None = None
    score: float | None = None
    frames: int | None = None
    duration: int | None = None
    tiles: int | None = None
    config: str | None = None
    encoding: str | None = None
    color_shift: float | None = None
    color_names: list[str | None] | None = None
    pixel_counts: list[int] | None = None
    # `repr=False` also keeps a field out of `as_dict`.
    quality: float | None = field(default=None, repr=False)
    limiting_condition: str | None = field(default=None, repr=False)
    bits: Bits | None = field(default=None, repr=False)
    fps: float | None = field(default=None, repr=False)
    changed: bool = field(default=False, repr=False)
    metadata_bytes: int = field(default=0, repr=False)
    may_requantize: bool = field(default=False, repr=False)
    needs_dither: bool = field(default=False, repr=False)
    preview: "Preview | None" = field(default=None, repr=False)  # noqa: UP037

    @property
    def ranking_score(self) -> float:
        """The score by which files are ranked. Without `score`, it is estimated from the PSNR."""
        if self.score is not None:
            return self.score
        if self.psnr is None:
            return LOSSLESS_SCORE
        halving_count = (self.psnr - ZERO_SCORE_DECIBELS) / HALVING_DECIBELS
        return float(LOSSLESS_SCORE - LOSSLESS_SCORE * 2**-halving_count)

    def add_note(self, note: str) -> None:
        """Append to `note`, after a semicolon if there is one already."""
        self.note = f"{self.note}; {note}" if self.note else note

    def as_dict(self) -> dict[str, Any]:
        """Return the fields that the command's `--json` prints, by name."""
        return {spec.name: getattr(self, spec.name) for spec in fields(self) if spec.repr}


class FileScore(NamedTuple):
    """A score and its input path. Sorts by score, then by path."""

    score: float
    input: str


@dataclass
class BatchTotals:
    """The running totals of a run. The sizes sum the `Outcome` fields of files with an output."""

    status_counts: Counter[str] = field(default_factory=Counter)
    changed_count: int = 0  # files that were written, or under `--check` would have been
    original_bits: int = 0
    compressed_bits: int = 0
    input_bytes: int = 0
    output_bytes: int = 0
    lowest_score: FileScore | None = None  # None if no file was scored

    def add_outcome(self, outcome: Outcome) -> None:
        """Add the outcome of one file to the totals."""
        self.status_counts[outcome.status] += 1
        if outcome.changed:
            self.changed_count += 1
        if outcome.score is not None:
            score = FileScore(outcome.score, outcome.input)
            if self.lowest_score is None or score < self.lowest_score:
                self.lowest_score = score
        if outcome.output_bytes is not None:
            self.original_bits += outcome.original_bits or 0
            self.compressed_bits += outcome.compressed_bits or 0
            self.input_bytes += outcome.input_bytes or 0
            self.output_bytes += outcome.output_bytes
