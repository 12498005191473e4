"""Quantize to a palette, and patch the cells that fail with colours from further palettes.

Stored without its palette, a quantized screenshot takes about 1.6 times the bytes. That is still
far fewer than its residuals take, and the number of colours is then unlimited.
"""

from functools import cached_property

import numpy as np

from ...image.indexed import IndexedImage
from ...image.palette import TRANSPARENT_COLOR, Palette
from ...image.source import StillImage
from ...jit.signature import Array
from ...kernels.metrics.texture import CELL_SIZE
from ...metrics.masking import allocate_cell_plane
from ...options.tuning import DEFAULT_TUNING
from ..base import Method, Refinement
from ..rate_distortion.method import RateDistortion
from ..rate_distortion.refinement import find_frequent_colors, locate_cell_pixels, refine_cells

# The maximum fraction of the cells in one patch, and in a patch that is only a precaution. Patched
# cells lose their lossy matches.
MAX_REQUIRED_FRACTION = 0.1
MAX_PRECAUTIONARY_FRACTION = 0.01
# The maximum number of colours that a patch takes over from the result. The other entries are free.
MAX_REUSED_COLORS = 192


class PatchedPalette(Method[StillImage]):
    """The rate–distortion method, with a refinement that is not limited by the palette's size."""

    can_use_weights = True

    def quantize_source(
        self, rd_lambda: float | None = None, weights: Array | None = None
    ) -> StillImage:
        """Return the pixels of the rate–distortion method's result."""
        indexed = self._palette_method.quantize_source(rd_lambda, weights)
        return self.source.first_frame.replace_pixels(indexed.first_frame.to_pixels())

    def refine_result(self, result: StillImage, refinement: Refinement) -> StillImage | None:
        """Return `result` with the cells refined as an image of their own, with its own palette."""
        cell_mask = refinement.cell_mask
        max_fraction = (
            MAX_REQUIRED_FRACTION if refinement.is_required else MAX_PRECAUTIONARY_FRACTION
        )
        if cell_mask.mean() > max_fraction:
            return None
        image = self.source.first_frame
        coordinates = locate_cell_pixels(image, cell_mask)
        strip = StillImage(image.pixels[coordinates])
        # Colours that the rest of the image has too can still be part of a match.
        reused = find_frequent_colors(StillImage(result.pixels[coordinates]), MAX_REUSED_COLORS)
        initial = IndexedImage(
            reused or Palette([TRANSPARENT_COLOR]), np.zeros((strip.height, strip.width), np.uint8)
        )
        weights = np.zeros_like(allocate_cell_plane(strip.packed))
        weights[:, : strip.width // CELL_SIZE] = 1
        palette, indices = refine_cells(
            strip, initial, weights, refinement.rd_lambda, self.settings.palette, DEFAULT_TUNING
        )
        pixels = result.pixels.copy()
        pixels[coordinates] = palette.colors[indices, : result.channel_count]
        return result.replace_pixels(pixels)

    @property
    def lambda_scale(self) -> float:
        """The factor of the rate–distortion method."""
        return self._palette_method.lambda_scale

    @cached_property
    def _palette_method(self) -> RateDistortion:
        return RateDistortion(self.source, self.settings, has_lz77=True)
