"""The PSNR tune: a least-squares palette, and each pixel's nearest entry.

This is the textbook method. Pixels become weighted points in RGB, k-means chooses the palette, and
every pixel is mapped to it, optionally with a dither. File size is not considered.
"""

from functools import cached_property, partial

from ..image.indexed import IndexedFrames, IndexedImage
from ..image.source import Animation, StillImage
from ..jit.signature import Array
from ..mapping.images import is_dithered, map_frames, map_image
from ..mapping.repair import refill_unused_entries, remap_with_accents
from ..palette.design import (
    PaletteDesign,
    PaletteDesigner,
    build_given_design,
    design_histogram_palette,
    design_least_squares_palette,
)
from ..palette.effort import get_least_squares_effort
from ..palette.histogram import build_unweighted_histogram
from ..palette.reserved import remove_unused_entries
from ..palette.summary import summarize_sample
from .base import Method


class LeastSquares(Method):
    """Minimises the squared error in RGB, with one palette for all frames."""

    can_use_lambda = False

    def quantize_source(
        self, rd_lambda: float | None = None, weights: Array | None = None
    ) -> IndexedFrames:
        """Return the quantized source. `rd_lambda` and `weights` are ignored."""
        return self._result

    @cached_property
    def _result(self) -> IndexedFrames:
        source = self.source
        settings = self.settings
        if isinstance(source, StillImage):
            return IndexedFrames.from_still(self._quantize_still(source), source.metadata)
        design = self._design_animation_palette(source)
        return map_frames(
            source, partial(map_image, design=design, options=settings.dither, jobs=settings.jobs)
        )

    def _quantize_still(self, image: StillImage) -> IndexedImage:
        options = self.settings.palette
        dither = self.settings.dither
        jobs = self.settings.jobs
        if options.user_colors:
            return map_image(image, build_given_design([image], options), dither, jobs)
        designer = self._create_designer(image)
        design = design_least_squares_palette(designer)
        mapped = remap_with_accents(image, design, designer, jobs)
        nearest = refill_unused_entries(image, mapped, options, jobs)
        if not is_dithered(image, nearest.palette, dither):
            return nearest
        dithered = map_image(image, design._replace(palette=nearest.palette), dither, jobs)
        return remove_unused_entries(dithered, options)

    def _design_animation_palette(self, animation: Animation) -> PaletteDesign:
        options = self.settings.palette
        if options.user_colors:
            return build_given_design(animation.iter_images(), options)
        if animation.frame_count == 1:
            return design_least_squares_palette(self._create_designer(animation.first_frame))
        histogram = build_unweighted_histogram(animation.iter_images(), options.padding)
        effort = get_least_squares_effort(self.settings.effort, options)
        return design_histogram_palette(histogram, options, effort)

    def _create_designer(self, image: StillImage) -> PaletteDesigner:
        options = self.settings.palette
        effort = get_least_squares_effort(self.settings.effort, options)
        return PaletteDesigner(summarize_sample(image, options, effort), options)
