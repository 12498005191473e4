"""Output selection: choose among the original, the palette result and a file without a palette.

`select_output` is the only function that decides this. In place, a file never grows. With a target,
the result is compared with the original unless that lacks an edit or has an unsuitable format.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..errors import QuantizeError, SkipError
from ..formats import write
from ..formats.catalog import Format
from ..formats.comparison import shortlist_candidates
from ..formats.header import OriginalFile
from ..formats.metadata_stripping import is_safe_copy, make_safe_copy, strip_original
from ..image.hidden_colors import clear_hidden_colors
from ..image.palette import Palette
from ..image.source import StillImage
from ..image.timing import drop_short_frames
from ..options import Options
from .idempotence import CompliantFile
from .prepare import check_visible
from .run import PipelineResult

if TYPE_CHECKING:
    from .near_lossless import NearLosslessResult

# In place, `max_size` alone must not replace a file with a result under this SSIMULACRA2 score.
MIN_IN_PLACE_SCORE = 50
# A compliant file is replaced only if the new file is at most this fraction of its size.
MAX_SIZE_FRACTION = 0.9
# The same, for a visual result that differs from the file only in its compression.
MAX_RECOMPRESSED_FRACTION = 0.95
UNSAFE_COPY_MESSAGE = (
    "the original should be kept, but its metadata cannot be removed safely; "
    "use --metadata keep, or -k"
)


class FileKind(StrEnum):
    """How an output file stores the image. The values are those of the report's `encoding`."""

    PALETTE = "palette"  # the quantized palette and indices
    NEAR_LOSSLESS = "near-lossless"  # quantized pixels, without a palette
    LOSSLESS = "lossless"  # the prepared pixels, without a palette
    ORIGINAL = "original"  # the input's file, perhaps without its metadata


class OutputFile(NamedTuple):
    """The content of a file that is ready to be written."""

    data: bytes
    format: str
    kind: FileKind = FileKind.PALETTE
    near_lossless: "NearLosslessResult | None" = None  # noqa: UP037  # set for that kind


class OutputCandidates(NamedTuple):
    """The sources of the files to select from.

    Attributes:
        output_format: The requested output format.
        get_result: Quantizes the input. It is called at most once, and only if necessary.
        name: The prefix of the identifiers in a C header.
        compliant_file: The input's file, if it already meets the options of an in-place run.
    """

    output_format: Format
    get_result: Callable[[], PipelineResult]
    name: str
    compliant_file: CompliantFile | None = None


class SelectionPolicy(NamedTuple):
    """The user options that affect output selection."""

    in_place: bool = False  # the output replaces the input
    force: bool = False  # a result under `MIN_IN_PLACE_SCORE` is accepted
    allow_other_format: bool = False  # the original may be selected whatever its format


class Selection(NamedTuple):
    """The selected output file."""

    file: OutputFile
    reason: str | None = None  # why the original is kept, or None if it is not
    result: PipelineResult | None = None  # None if the result was not computed, or was rejected

    @property
    def direct_color_image(self) -> StillImage | None:
        """The pixels of a lossless or near-lossless file, and None for any other."""
        if self.file.near_lossless:
            return self.file.near_lossless.image
        if self.result and self.file.kind is FileKind.LOSSLESS:
            return self.result.source.first_frame
        return None


def select_output(candidates: OutputCandidates, policy: SelectionPolicy) -> Selection:
    """Return the file to write, and the reason if that is the original.

    Raises:
        QuantizeError: No candidate is acceptable.
        SkipError: In place, a second run would change the result.
    """
    output_format = candidates.output_format
    compliant = candidates.compliant_file

    def keep_original(data: bytes, reason: str) -> Selection:
        return Selection(OutputFile(data, output_format.name, FileKind.ORIGINAL), reason)

    if compliant and not compliant.can_shrink:
        return keep_original(compliant.data, compliant.reason)
    result = candidates.get_result()
    original = result.original if _is_original_eligible(result, output_format, policy) else None
    file = _select_encoding(result, candidates, has_original=original is not None)
    if policy.in_place and original and _is_marginal_recompression(file, result, original):
        file = file._replace(data=original.data)
    selection = Selection(file, None, result)
    # A palette-only format is requested for compatibility, so its size is not compared.
    is_same_format = original and original.format == output_format.name
    if (
        original
        and (output_format.has_direct_color or is_same_format)
        and file.data != original.data
    ):
        selection = _select_smaller_output(selection, original, output_format, policy)

    if compliant and len(selection.file.data) > MAX_SIZE_FRACTION * len(compliant.data):
        return keep_original(compliant.data, "encoding it again would save too little")
    replaces_input = policy.in_place and selection.file.kind is FileKind.PALETTE
    if replaces_input and (reason := _get_rejection_reason(result, policy.force)):
        assert original
        if (original_copy := make_safe_copy(original, result.options)) is None:
            raise QuantizeError(UNSAFE_COPY_MESSAGE)
        return keep_original(original_copy, reason)
    return selection


def _is_original_eligible(
    result: PipelineResult, output_format: Format, policy: SelectionPolicy
) -> bool:
    """Return whether the input's file may be written instead of the result."""
    original = result.original
    if original is None or original.has_hidden_content or result.options.output.bit_depth:
        return False
    # The original lacks the edits. It stays eligible only in place, where no file may grow.
    if result.is_edited and not policy.in_place:
        return False
    return policy.allow_other_format or original.format == output_format.name


def _is_marginal_recompression(
    file: OutputFile, result: PipelineResult, original: OriginalFile
) -> bool:
    """Return whether `file` has the palette and indices of `original`, and is barely smaller.

    A visual result is compressed with match hints, which a later run lacks. That run's file may
    be a few bytes smaller by chance, and must not replace the first.
    """
    options = result.options
    source = result.source
    if file.kind is not FileKind.PALETTE or not options.is_visual or options.target.is_lossless:
        return False
    if not isinstance(source, StillImage) or not source.stored or result.is_edited:
        return False
    indexed = result.solution.indexed.first_frame
    return (
        len(file.data) > MAX_RECOMPRESSED_FRACTION * len(original.data)
        and options.target.is_size_allowed(len(original.data))
        and result.stored_palette == source.stored.palette
        and np.array_equal(indexed.indices, source.stored.indices)
        and make_safe_copy(original, options) == original.data
    )


def _select_encoding(
    result: PipelineResult, candidates: OutputCandidates, has_original: bool
) -> OutputFile:
    """Return the smallest eligible file that meets the target, or else the palette result."""
    output_format = candidates.output_format
    options = result.options
    encode_palette = partial(_encode_result, result, output_format, candidates.name)
    encoders = _list_direct_encoders(result, output_format, has_original)
    if encoders and result.solution.is_reached:
        encoders.insert(0, encode_palette)
    shortlist = shortlist_candidates(
        encoders, lambda encode, variant: len(encode(variant).data), options
    )
    files = [encode(options) for encode in shortlist]
    allowed = [file for file in files if options.target.is_size_allowed(len(file.data))]
    return min(allowed, key=lambda file: len(file.data)) if allowed else encode_palette(options)


def _list_direct_encoders(
    result: PipelineResult, output_format: Format, has_original: bool
) -> list[Callable[[Options], OutputFile]]:
    """Return an encoder for each file without a palette that is a candidate."""
    source = result.source
    palette = result.options.palette
    target = result.options.target
    solution = result.solution
    if (
        not isinstance(source, StillImage)
        or palette.is_constrained
        or result.options.output.bit_depth
        or not output_format.has_direct_color
    ):
        return []
    if solution.is_reached and (palette.is_requested or not solution.is_palette_limited):
        return []
    # A lossless file has only 8 bits per channel, so an original with more is preferred.
    can_be_lossless = not (source.rounding_error and has_original)
    encoders: list[Callable[[Options], OutputFile]] = []
    if can_be_lossless:
        encoders.append(partial(_encode_lossless, source, output_format))
    is_lossy = target.quality is not None and not target.is_lossless
    if is_lossy and (can_be_lossless or not palette.is_requested):
        # Runs that need no such file start faster if they do not import its methods.
        from .near_lossless import find_near_lossless_result

        if found := find_near_lossless_result(result, output_format):
            encoders.append(partial(_encode_near_lossless, found, output_format))
    return encoders


def _select_smaller_output(
    encoded: Selection, original: OriginalFile, output_format: Format, policy: SelectionPolicy
) -> Selection:
    """Return `encoded` if acceptable and smaller, or else the original or a lossless file."""
    file, _, result = encoded
    assert result
    options = result.options
    keeps_metadata = options.output.should_keep_metadata
    original_copy = original.data if keeps_metadata else strip_original(original) or original.data
    # In place, a file of over 8 bits per channel was skipped already, unless `force` is set.
    has_high_depth = result.source.first_frame.rounding_error > 0
    needs_full_depth = has_high_depth and options.target.is_lossless and not policy.in_place
    # An edited image is preferred even if it missed its quality, as the original lacks the edit.
    meets_quality = result.solution.is_reached or file.kind is not FileKind.PALETTE
    is_acceptable = (meets_quality or result.is_edited) and not needs_full_depth
    is_smaller = len(file.data) < len(original_copy)
    if (is_acceptable and is_smaller) or not options.target.is_size_allowed(len(original_copy)):
        return encoded
    if keeps_metadata or is_safe_copy(original_copy, original, options.max_pixels):
        reason = "the original is no larger than the result"
        if needs_full_depth:
            reason = "it has more than 8 bits a channel, which only the original can hold"
        original_file = OutputFile(original_copy, original.format, FileKind.ORIGINAL)
        return Selection(original_file, reason, result)

    # The original is preferable, but a copy might leak its metadata.
    if isinstance(result.source, StillImage) and output_format.has_direct_color:
        lossless = _encode_lossless(result.source, output_format, options)
        size = len(lossless.data)
        if size <= len(original.data) and options.target.is_size_allowed(size):
            return encoded._replace(file=lossless)
    if options.target.max_size or (is_acceptable and len(file.data) < len(original.data)):
        return encoded
    raise QuantizeError(UNSAFE_COPY_MESSAGE)


def _get_rejection_reason(result: PipelineResult, force: bool) -> str | None:
    """Return why the result must not replace its source, or None if it may.

    Raises:
        QuantizeError: The result scores too low, and the source exceeds `max_size`.
        SkipError: A second run would change the result.
    """
    max_size = result.options.target.max_size
    score = result.solution.score
    if max_size and score is not None and score < MIN_IN_PLACE_SCORE and not force:
        shown_score = math.floor(score)  # Rounding up could show the minimum itself.
        if result.original and len(result.original.data) <= max_size:
            return f"it is already within the size, and the result would score only {shown_score}"
        raise QuantizeError(
            f"nothing fits in {max_size:,} bytes with a score of {MIN_IN_PLACE_SCORE}: "
            f"the best result scores {shown_score}; raise --max-size, or use -o or --force"
        )
    key = result.options.edits.key
    if key and Palette.from_colors([key[:3]])[0] in result.stored_palette:
        raise SkipError(
            "the result would contain the --key colour, which a second run would erase; use -o"
        )
    return None


def _encode_result(
    result: PipelineResult, output_format: Format, name: str, options: Options
) -> OutputFile:
    """Encode the palette result. `output_format` may differ from `result.format`."""
    source = result.source
    indexed = result.solution.indexed
    if output_format != result.format:
        check_visible(source, write.OPACITIES[output_format.alpha])
    min_duration = output_format.min_duration
    if not isinstance(source, StillImage) and min(source.durations) < min_duration:
        frames = indexed.iter_frames
        # Delta frames depend on each other, so none can be dropped.
        indexed = replace(
            indexed, iter_frames=lambda: drop_short_frames(frames(), min_duration), deltas=()
        )
    data = write.encode_indexed(indexed, output_format, options, source.first_frame, name)
    return OutputFile(data, output_format.name)


def _encode_lossless(source: StillImage, output_format: Format, options: Options) -> OutputFile:
    if not options.target.is_lossless:
        source = clear_hidden_colors(source)
    data = write.encode_lossless(source, output_format, options)
    return OutputFile(data, output_format.name, FileKind.LOSSLESS)


def _encode_near_lossless(
    found: NearLosslessResult, output_format: Format, options: Options
) -> OutputFile:
    data = write.encode_lossless(found.image, output_format, options)
    return OutputFile(data, output_format.name, FileKind.NEAR_LOSSLESS, found)
