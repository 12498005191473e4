"""Search for a near-lossless file, where a palette misses the quality or barely reaches it."""

from typing import NamedTuple

from ..formats.catalog import Format
from ..formats.write import adapt_color_space
from ..image.source import StillImage
from ..methods.base import Method, MethodSettings
from ..methods.near_lossless.patches import PatchedPalette
from ..methods.near_lossless.residuals import ResidualQuantizer
from ..methods.near_lossless.signature import sign_pixels
from ..metrics.quality import Measurement, QualityTarget
from ..metrics.text_detection import detect_text
from ..options import DitherOptions, Options, PaletteOptions
from ..options.choices import MAX_COLORS
from ..search.quality import search_quality
from .run import PipelineResult

# From this fraction of text cells on, a patched palette is usually smaller than residuals are.
MIN_PATCHED_TEXT_FRACTION = 0.1
# Patches repair small areas, so they raise a palette's score by at most about this many points.
MAX_PATCHED_SCORE_GAIN = 2


class NearLosslessResult(NamedTuple):
    """An image without a palette that meets the quality target."""

    image: StillImage
    source: StillImage  # the original pixels, in the same colour space
    measurement: Measurement


def find_near_lossless_result(
    result: PipelineResult, output_format: Format
) -> NearLosslessResult | None:
    """Return the still image of `result` at its quality, or None if no method reaches that."""
    options = result.options
    assert options.target.quality is not None
    target = QualityTarget.from_quality(options.target.quality)
    source = adapt_color_space(result.source.first_frame, output_format)
    for method in _list_methods(source, result, target, output_format):
        unsigned, measurement, _ = search_quality(
            method, target, allow_early_stop=isinstance(method, PatchedPalette)
        )
        image = sign_pixels(unsigned, options.palette) if measurement.has_reached(target) else None
        if image and not _has_key_color(image, options):
            return NearLosslessResult(image, source, measurement)
    return None


def _list_methods(
    source: StillImage, result: PipelineResult, target: QualityTarget, output_format: Format
) -> list[Method[StillImage]]:
    """Return the methods to try, in order of their likely file size."""
    options = result.options
    palette = PaletteOptions(k=MAX_COLORS, padding=options.palette.padding)
    settings = MethodSettings(palette, DitherOptions(), options.effort, options.jobs)
    # WebP has an equivalent predictor, but libwebp finds it only at its highest effort.
    can_filter = output_format.has_row_filters or options.effort == "best"
    methods: list[Method[StillImage]] = [ResidualQuantizer(source, settings, can_filter)]
    score = result.solution.score or 0
    can_reach_score = (
        score >= target.score - MAX_PATCHED_SCORE_GAIN or options.palette.k < MAX_COLORS
    )
    if can_reach_score and detect_text(source).text_fraction >= MIN_PATCHED_TEXT_FRACTION:
        methods.insert(0, PatchedPalette(source, settings))
    return methods


def _has_key_color(image: StillImage, options: Options) -> bool:
    """Return whether a second run in place would erase some pixels of `image`."""
    key = options.edits.key
    if not key or not options.constraints.require_idempotence:
        return False
    return image.apply_color_key(key) is not image
