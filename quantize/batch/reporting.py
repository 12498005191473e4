"""Populate an `Outcome` with the measurements and the notes for a result."""

import math

from ..formats.read import read_image
from ..formats.write import build_encoder_settings
from ..image.source import Animation, StillImage
from ..metrics.mse import compute_pixel_psnr, compute_psnr, convert_mse_to_psnr
from ..options import Options
from ..pipeline.reading import can_requantize
from ..pipeline.run import PipelineResult
from ..pipeline.selection import FileKind, OutputFile, Selection
from .losses import FormatLosses
from .outcome import LOSSLESS_SCORE, Outcome

# Below this PSNR in decibels, a photograph mapped to a given palette needs dithering.
MIN_UNDITHERED_PSNR = 20


def report_result(
    outcome: Outcome, selection: Selection, losses: FormatLosses, options: Options
) -> None:
    """Populate `outcome` for the selected file, except the fields that `OutputWriter` sets.

    `options` are those that the user gave, before `resolve_options`.
    """
    file, reason, result = selection
    outcome.encoding = file.kind.value
    if result:
        _report_target(outcome, result, file)
    elif options.has_target:
        outcome.score = LOSSLESS_SCORE
        outcome.color_shift = 0.0
    if reason:
        outcome.add_note(reason)
        return

    assert result
    for note in losses.list_notes():
        outcome.add_note(note)
    if file.kind is FileKind.LOSSLESS:
        outcome.add_note(f"it is stored without {'a palette' if losses.has_depth_loss else 'loss'}")
        outcome.psnr = convert_mse_to_psnr(result.source.first_frame.rounding_error)
        return
    if near_lossless := file.near_lossless:
        if result.options.palette.is_requested:
            outcome.add_note("it is stored near-losslessly, without a palette")
        outcome.psnr = compute_pixel_psnr(near_lossless.source, near_lossless.image)
        return

    if result.format.is_raw:
        outcome.add_note(_format_layout_note(result))
    _report_palette(outcome, result)
    _report_timing(outcome, result, file)
    color_psnr = compute_psnr(result.source, result.solution.indexed)
    # A result that is exact but for its alpha must not be reported as lossless.
    outcome.psnr = color_psnr or convert_mse_to_psnr(losses.measure_alpha_error())
    outcome.needs_dither = _needs_dither(result.options, color_psnr)
    outcome.tiles = _count_tiles(result, options)


def _report_target(outcome: Outcome, result: PipelineResult, file: OutputFile) -> None:
    """Set the measurements of the selected file, with a note if the palette result failed."""
    solution = result.solution
    # A near-lossless file meets the quality, so it needs a note only if a palette was requested.
    needs_note = not file.near_lossless or result.options.palette.is_requested
    if result.data_kind:
        outcome.add_note(f"it is {result.data_kind}, so its pixels must not change")
    elif not solution.is_reached and needs_note:
        outcome.add_note(_format_quality_note(result))
    outcome.may_requantize = _has_retained_palette(result)
    measurement = file.near_lossless.measurement if file.near_lossless else solution.measurement
    if not measurement:
        return
    if file.kind in (FileKind.LOSSLESS, FileKind.ORIGINAL):
        outcome.score = LOSSLESS_SCORE
        outcome.color_shift = 0.0
        return
    outcome.score = measurement.score
    outcome.color_shift = round(measurement.max_solid_shift, 3)
    outcome.quality = measurement.quality
    outcome.limiting_condition = measurement.limiting_condition


def _report_palette(outcome: Outcome, result: PipelineResult) -> None:
    """Set the palette of an indexed result, and its size in bits before and after."""
    bits = result.bits
    outcome.bits = bits
    outcome.colors = bits.colors
    outcome.palette = result.stored_palette.hex
    outcome.color_names = result.color_names
    # Counting maps every frame again, which would double the time for an ordinary animation.
    if isinstance(result.source, StillImage) or result.options.palette.user_colors:
        outcome.pixel_counts = result.count_pixels().tolist()
    outcome.original_bits = bits.original
    outcome.compressed_bits = bits.compressed


def _report_timing(outcome: Outcome, result: PipelineResult, file: OutputFile) -> None:
    """Set the frame count, the duration and the frame rate, if the source is an animation."""
    source = result.source
    if not isinstance(source, Animation):
        return
    # Each encoder merges duplicate frames differently, so the count is read from the file.
    outcome.frames = read_image(file.data, result.options.max_pixels).frame_count
    tick_duration = result.format.tick_duration
    outcome.duration = round(sum(source.durations) / tick_duration) * tick_duration
    outcome.fps = source.fps
    if dropped_count := result.dropped_frame_count:
        total_count = source.frame_count + dropped_count
        outcome.add_note(
            f"{dropped_count:,} of {total_count:,} frames were dropped to fit the size limit"
        )


def _format_layout_note(result: PipelineResult) -> str:
    """Return a note on how a headerless format packs the indices, which its file cannot record."""
    from ..formats.codecs.raw import compute_layout

    settings = build_encoder_settings(result.options)
    plane_count, depth = compute_layout(result.bits.colors, settings)
    layout = f"{plane_count} planes of 1 bit" if plane_count > 1 else f"{depth} bits each"
    return f"the indices are stored in {layout}"


def _needs_dither(options: Options, result_psnr: float | None) -> bool:
    """Return whether an undithered, user-given palette has a PSNR under `MIN_UNDITHERED_PSNR`."""
    is_user_palette = bool(options.palette.user_colors) and not options.palette.is_shared
    # A selection is usually a pattern, and a ramp is not meant to reproduce the colours.
    is_plain_match = options.dither.distance in (None, "rgb") and not options.min_region
    is_undithered = options.dither.name is None and not options.is_visual and is_plain_match
    has_low_psnr = result_psnr is not None and result_psnr < MIN_UNDITHERED_PSNR
    return is_user_palette and is_undithered and has_low_psnr


def _count_tiles(result: PipelineResult, options: Options) -> int | None:
    """Return the number of distinct tiles in the fullest frame, or None if it is not tiled."""
    if not options.tiles.size:
        return None
    from ..image.tiling import count_distinct_tiles

    frames = (frame for frame, _ in result.solution.indexed.iter_frames())
    return max(
        count_distinct_tiles(frame.indices, options.palette.k, options.tiles) for frame in frames
    )


def _has_retained_palette(result: PipelineResult) -> bool:
    """Return whether the image kept a palette that `--requantize` would replace."""
    source = result.source
    options = result.options
    if options.requantize or options.target.quality is None or result.data_kind:
        return False
    if not isinstance(source, StillImage) or not source.has_source_palette:
        return False
    is_lossless = result.solution.score == LOSSLESS_SCORE
    return is_lossless and can_requantize(source, options, result.format.name)


def _format_quality_note(result: PipelineResult) -> str:
    """Return a note on which quality criterion failed, and which `--quality` range would pass."""
    target = result.options.target
    solution = result.solution
    color_count = result.options.palette.k
    limit = f"{target.max_size:,} bytes" if solution.is_size_limited else f"{color_count} colours"
    requested = f"quality {target.min_quality:g}"
    measurement = solution.measurement
    # Quality 100 requests a lossless result, so no lossy range is suggested.
    if not measurement or target.is_lossless:
        return f"{limit} cannot reach {requested}"
    score = math.floor(measurement.score)
    if measurement.score < target.min_quality:
        note = f"{limit} cannot reach {requested}: the best score found is {score}"
    elif measurement.limiting_condition == "colour shift":
        note = f"{limit} score {score}, but one colour shifts too far for {requested}"
    else:
        note = f"{limit} score {score}, but one area has too much error for {requested}"
    minimum = math.floor(measurement.quality)
    if minimum <= 0:
        return note
    return f"{note} (--quality {minimum}-{target.quality:g} would accept that)"
