"""The visual tune with one palette, for stills and where inter-frame encoding does not apply."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ...image.indexed import IndexedFrames, IndexedImage
from ...image.palette import Palette
from ...image.source import Animation, StillImage
from ...jit.signature import Array
from ...mapping.images import can_mix_entries, map_frames, map_image
from ...mapping.repair import remap_with_accents
from ...metrics.masking import compute_error_weights, detect_fades
from ...metrics.text_detection import PaletteWeights, TextMap, build_text_map
from ...options.tuning import DEFAULT_TUNING, Tuning
from ...palette.design import (
    PaletteDesign,
    PaletteDesigner,
    build_given_design,
    build_rd_objective,
    design_rd_palette,
)
from ...palette.effort import get_perceptual_effort
from ...palette.histogram import build_perceptual_histogram
from ...palette.reserved import find_used_palette
from ...palette.signature import sign_palette_order
from ...palette.summary import ColorSummary, summarize_histogram, summarize_weighted_pixels
from ..base import Method, MethodSettings, Refinement
from . import DEFAULT_PALETTE_LAMBDA
from .distortion import LAMBDA_TO_MSE_RATIO, build_distortion_model
from .lz77 import LossyParse, choose_indices, find_background
from .refinement import refine_cells

# Without a target, indices for a given palette are chosen at this λ.
GIVEN_PALETTE_LAMBDA = 2.4
# Without a target, a palette up to this `k` is checked for missed accents. A larger palette has
# enough entries for them, and a search detects them by their local error.
MAX_K_FOR_ACCENTS = 64
# Maps the fraction of text cells to `lambda_scale`. Fitted to the final λ of searches.
LAMBDA_SCALES = {0.06: 0.41, 0.08: 1.5, 0.24: 4}
# The factor for an image of at most MAX_ICON_PIXELS, whose edges count as text but are not.
ICON_LAMBDA_SCALE = 1.2
MAX_ICON_PIXELS = 64 * 64
# The maximum ratio of refined cells to text cells. Refined cells lose their matches, which costs
# little up to this ratio, because text cells hold most of a screenshot's bytes.
MAX_REFINED_RATIO = 0.06
# In any image, this fraction of the cells may be refined if they exceed a limit.
MAX_REPAIRED_FRACTION = 0.08
# So may this number of cells. In an icon, one failing cell and its neighbours exceed that fraction.
MAX_REPAIRED_CELLS = 16
# In a photograph, that suffices for local errors up to about this multiple of their limit.
PHOTO_REPAIRABLE_RATIO = 1.3
# Prevents bands in gradients of alpha, which the metrics barely detect. Maps a fade's masking
# weight to its maximum λ. The weight is highest without noise, where fine steps take few bytes.
MAX_FADE_LAMBDAS = {3.4: 4, 4: 1}


class RateDistortion(Method):
    """Minimises D + λR, first for the palette and then for the indices."""

    def __init__(
        self,
        source: StillImage | Animation,
        settings: MethodSettings,
        has_lz77: bool,
        tuning: Tuning = DEFAULT_TUNING,
    ) -> None:
        """Prepare to quantize. `has_lz77` is whether the output format compresses with LZ77."""
        super().__init__(source, settings)
        self.has_lz77 = has_lz77
        self.tuning = tuning
        self.can_use_weights = isinstance(source, StillImage)

    def quantize_source(
        self, rd_lambda: float | None = None, weights: Array | None = None
    ) -> IndexedFrames:
        """Return the quantized source. If `rd_lambda` is None, the palette's error sets λ."""
        source = self.source
        if isinstance(source, Animation):
            design, index_lambda = self._design_palette(
                rd_lambda, lambda _: self._animation_summary
            )
            return map_frames(source, lambda frame: self._map_frame(frame, design, index_lambda))

        floors = self._text_map
        if weights is None:
            weights = self.base_weights
        else:
            # The caller measures and repairs each tint, which takes fewer bytes than its floor.
            floors = floors._replace(tints=np.zeros_like(floors.tints))
        if rd_lambda and self.settings.should_preserve_text:
            weights = self._raise_fade_weights(weights, rd_lambda)
        summarize = partial(self._summarize_still, weights, floors)
        design, index_lambda = self._design_palette(rd_lambda, summarize)
        parse = self._map_image(source, design, index_lambda, weights, self._text_map)
        return self._finalize_still(parse.image, parse.matches)

    def refine_result(self, result: IndexedFrames, refinement: Refinement) -> IndexedFrames | None:
        """Return a still after `refinement`, or None if a new trial is likely to be smaller."""
        options = self.settings.palette
        if options.user_colors or self.settings.dither.is_named or not self.can_use_weights:
            return None
        max_fraction = MAX_REFINED_RATIO * self._text_map.text_fraction
        if refinement.is_required:
            max_fraction = max(
                max_fraction, MAX_REPAIRED_FRACTION, MAX_REPAIRED_CELLS / refinement.cell_mask.size
            )
        elif len(result.first_frame.palette) == options.k:
            return None
        if refinement.cell_mask.mean() > max_fraction:
            return None
        image = self.source.first_frame
        weights = self.base_weights * refinement.cell_mask
        refined = refine_cells(
            image, result.first_frame, weights, refinement.rd_lambda, options, self.tuning
        )
        return self._finalize_still(refined, result.match_hints)

    @property
    def lambda_scale(self) -> float:
        """The factor for text and line art, whose weight floors maintain quality as λ grows."""
        if self.source.frame_count > 1:
            return 1
        scale = np.interp(self._text_map.text_fraction, [*LAMBDA_SCALES], [*LAMBDA_SCALES.values()])
        if self.source.first_frame.pixel_count <= MAX_ICON_PIXELS:
            return ICON_LAMBDA_SCALE
        return float(scale)

    @property
    def repairable_error_ratio(self) -> float:
        """The ratio for an opaque still photograph, and 1 for any other source."""
        if self.source.first_frame.has_alpha:  # A higher λ would cause bands in soft shadows.
            return 1
        # In text, a higher λ would save too few bytes.
        is_photo = self.can_use_weights and self._text_map.text_fraction <= min(LAMBDA_SCALES)
        return PHOTO_REPAIRABLE_RATIO if is_photo else 1

    def disable_quality_floors(self) -> RateDistortion:
        """Return this method without text preservation."""
        settings = self.settings._replace(should_preserve_text=False)
        return RateDistortion(self.source, settings, self.has_lz77, self.tuning)

    def _raise_fade_weights(self, weights: Array, rd_lambda: float) -> Array:
        """Return `weights`, raised so that λ is in effect limited to MAX_FADE_LAMBDAS in fades."""
        is_fade = self._fade_mask
        if not is_fade.any():
            return weights
        base = self.base_weights[is_fade]
        max_lambdas = np.interp(base, [*MAX_FADE_LAMBDAS], [*MAX_FADE_LAMBDAS.values()])
        raised = weights.copy()
        # An edge beside a fade does not mask its bands, so the weight is at least 1.
        raised[is_fade] *= np.maximum(rd_lambda / max_lambdas, 1) * np.maximum(1 / base, 1)
        return raised

    def _finalize_still(self, indexed: IndexedImage, match_hints: Array) -> IndexedFrames:
        """Return `indexed` as a still, without unused entries and in its final palette order."""
        options = self.settings.palette
        palette = indexed.palette if options.user_colors else find_used_palette(indexed, options)
        if not options.is_constrained:
            background = find_background(indexed) if self.has_lz77 else Palette()
            palette = sign_palette_order(background.merge_colors(palette))
        if palette != indexed.palette:
            indexed = indexed.remap_indices(palette)
        return IndexedFrames.from_still(indexed, self.source.first_frame.metadata, match_hints)

    @cached_property
    def _fade_mask(self) -> Array:
        return detect_fades(self.source.first_frame, self.base_weights)

    @cached_property
    def base_weights(self) -> Array:
        """The masking weight of each cell of the first frame, under this tuning."""
        return compute_error_weights(self.source.first_frame, self.tuning)

    @cached_property
    def _text_map(self) -> TextMap:
        return build_text_map(self.source.first_frame, self.settings.should_preserve_text)

    @cached_property
    def _animation_summary(self) -> ColorSummary:
        options = self.settings.palette
        effort = get_perceptual_effort(self.settings.effort, options)
        frames = self.source.iter_images()
        histogram = build_perceptual_histogram(
            frames,
            effort.bin_count,
            options.padding,
            self.settings.should_preserve_text,
            self.tuning,
        )
        return summarize_histogram(histogram, effort)

    def _summarize_still(self, weights: Array, text_map: TextMap, rd_lambda: float) -> ColorSummary:
        """Return the summary of a still image, for a palette at `rd_lambda`."""
        options = self.settings.palette
        floored = text_map.compute_palette_weights(self.base_weights, rd_lambda)
        # Reweighting must scale the floors too, or it would have no effect in text.
        factors = weights / self.base_weights
        raised = PaletteWeights(floored.pixels * factors, floored.runs * factors)
        effort = get_perceptual_effort(self.settings.effort, options)
        return summarize_weighted_pixels(
            self.source.first_frame, raised, options, effort, self.tuning
        )

    def _design_palette(
        self, rd_lambda: float | None, summarize: Callable[[float], ColorSummary]
    ) -> tuple[PaletteDesign, float]:
        """Return the design, and the λ for its indices. `summarize` takes the palette's λ."""
        options = self.settings.palette
        if options.user_colors:
            return build_given_design(self.source.iter_images(), options), GIVEN_PALETTE_LAMBDA
        palette_lambda = rd_lambda or DEFAULT_PALETTE_LAMBDA
        objective = build_rd_objective(palette_lambda, self.tuning)
        designer = PaletteDesigner(summarize(palette_lambda), options, objective)
        design = design_rd_palette(designer)
        if rd_lambda:
            return design, rd_lambda
        # Without a target, no measurement would detect a missed accent.
        if isinstance(self.source, StillImage) and options.k <= MAX_K_FOR_ACCENTS:
            mapped = remap_with_accents(self.source, design, designer, self.settings.jobs)
            design = design._replace(palette=mapped.image.palette)
        return design, max(DEFAULT_PALETTE_LAMBDA, LAMBDA_TO_MSE_RATIO * design.mse)

    def _map_frame(
        self, frame: StillImage, design: PaletteDesign, rd_lambda: float
    ) -> IndexedImage:
        weights = compute_error_weights(frame, self.tuning)
        text_map = build_text_map(frame, self.settings.should_preserve_text)
        return self._map_image(frame, design, rd_lambda, weights, text_map).image

    def _map_image(
        self,
        image: StillImage,
        design: PaletteDesign,
        rd_lambda: float,
        weights: Array,
        text_map: TextMap,
    ) -> LossyParse:
        """Return the indices of `image`. A named dither replaces the choice by D + λR."""
        dither = self.settings.dither
        effort = self.settings.effort
        jobs = self.settings.jobs
        if dither.is_named or not can_mix_entries(image, design.palette):
            return LossyParse(map_image(image, design, dither, jobs))
        model = build_distortion_model(
            image, design, rd_lambda, weights, text_map, dither, self.tuning
        )
        # Without LZ77, the rate does not depend on the indices.
        rate_lambda = rd_lambda if self.has_lz77 else 0.0
        return choose_indices(image, design, model, rate_lambda, effort, self.tuning, jobs)
