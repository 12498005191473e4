"""Encode a dirty region as independent bands, any of which can be encoded again."""

from typing import NamedTuple

import numpy as np

from ...image.source import strip_padding
from ...jit.signature import Array
from ...kernels.formats.lzw import CLEAR_CODE, FIRST_STRING_CODE, KEEP
from ...kernels.image.pixels import PackedImage
from ...kernels.metrics.texture import CELL_SIZE
from ...palette.design import PaletteDesign
from ...utils.threads import split_into_bands
from ..base import MethodSettings
from ..rate_distortion.distortion import MAX_BANDED_LAMBDA
from .canvas import DirtyRegion, FrameCanvas
from .lzw import Band, choose_codes

# A region with more dirty pixels than this is split into bands, which are encoded in parallel.
MIN_BANDED_PIXELS = 60_000
# The maximum pixel count of a band. Each band starts a new code table.
MAX_BAND_PIXELS = 2**19
# The same for a region that is mostly texture, which fills the table many times in a band anyway.
MAX_TEXTURED_BAND_PIXELS = 2**17
# The same if bands may be repaired. Such small ones take up to 1.5% more bytes at an equal score.
MAX_REPAIRABLE_BAND_PIXELS = 2**15
# A region counts as texture up to this fraction of text cells.
MAX_TEXTURED_TEXT_FRACTION = 0.06
# It gets the smaller bands only above this fraction of dirty cells.
MIN_TEXTURED_DIRTY_FRACTION = 0.5
# In a moving chart, KEEP adds the edges of the previous frame to those of the new one. Redrawing is
# therefore tried too, for a region with flat areas of which this fraction is dirty.
MIN_REDRAW_DIRTY_FRACTION = 0.2
# The number of such regions until the next comparison. It doubles while the same strategy wins.
MIN_COMPARISON_INTERVAL = 2
MAX_COMPARISON_INTERVAL = 32


class CodedRegion(NamedTuple):
    """A dirty region, with its palette, its codes and the pixels that they display."""

    region: DirtyRegion
    design: PaletteDesign
    codes_by_band: dict[Band, Array]
    drawn: PackedImage
    is_redrawn: bool  # whether its codes avoid KEEP

    @property
    def code_count(self) -> int:
        """The number of codes in all bands."""
        return sum(map(len, self.codes_by_band.values()))

    def join_codes(self) -> Array:
        """Return the codes of all bands, or none if every pixel is kept."""
        codes = np.concatenate([self.codes_by_band[band] for band in sorted(self.codes_by_band)])
        # Every colour in a string has first occurred as a literal code.
        is_color = (codes != KEEP) & (codes != CLEAR_CODE) & (codes < FIRST_STRING_CODE)
        return codes if is_color.any() else np.empty(0, np.uint16)


class RegionEncoder:
    """Encodes the regions of successive frames, either preferring KEEP or avoiding it."""

    def __init__(self, settings: MethodSettings, can_repair: bool) -> None:
        self._settings = settings
        self._max_textured_pixels = (
            MAX_REPAIRABLE_BAND_PIXELS if can_repair else MAX_TEXTURED_BAND_PIXELS
        )
        self._should_redraw = False
        self._interval = MIN_COMPARISON_INTERVAL
        self._countdown = 0

    def encode_region(
        self, region: DirtyRegion, base: FrameCanvas, design: PaletteDesign, rd_lambda: float
    ) -> CodedRegion:
        """Return `region`, encoded over `base` with the strategy that has recently been smaller."""
        is_textured = region.text_map.text_fraction <= MAX_TEXTURED_TEXT_FRACTION
        dirty_fraction = region.dirty.mean()
        max_pixels = (
            self._max_textured_pixels
            if is_textured and dirty_fraction > MIN_TEXTURED_DIRTY_FRACTION
            else MAX_BAND_PIXELS
        )
        bands = _split_region(region, rd_lambda, max_pixels)

        def run_strategy(should_redraw: bool) -> CodedRegion:
            drawn = base.copy_region(region)
            codes = choose_codes(
                region, drawn, design, rd_lambda, should_redraw, bands, self._settings
            )
            return CodedRegion(region, design, codes, drawn, should_redraw)

        # In a key frame, nothing can be kept.
        is_moving = MIN_REDRAW_DIRTY_FRACTION <= dirty_fraction < 1
        if is_textured or not design.flat_colors or not is_moving:
            return run_strategy(should_redraw=False)
        coded = run_strategy(self._should_redraw)
        self._countdown -= 1
        if self._countdown > 0:
            return coded
        alternative = run_strategy(not self._should_redraw)
        if alternative.code_count < coded.code_count:
            coded = alternative
            self._should_redraw = coded.is_redrawn
            self._interval = MIN_COMPARISON_INTERVAL
        self._countdown = self._interval
        self._interval = min(2 * self._interval, MAX_COMPARISON_INTERVAL)
        return coded

    def repair_bands(
        self,
        coded: CodedRegion,
        region: DirtyRegion,
        base: FrameCanvas,
        design: PaletteDesign,
        rd_lambda: float,
    ) -> CodedRegion:
        """Return `coded` with only those bands encoded again that contain `region.failing` cells.

        `region` must have the same bounds, and `design` must begin with the same entries.
        """
        drawn = base.copy_region(region)
        dirty = region.dirty.copy()
        bands = []
        for start, stop in coded.codes_by_band:
            cell_rows = slice(start // CELL_SIZE, -(-stop // CELL_SIZE))
            if region.failing[cell_rows].any():
                bands.append((start, stop))
            else:
                strip_padding(drawn)[start:stop] = strip_padding(coded.drawn)[start:stop]
                dirty[cell_rows] = coded.region.dirty[cell_rows]
        region = region._replace(dirty=dirty)
        is_redrawn = coded.is_redrawn
        codes = choose_codes(region, drawn, design, rd_lambda, is_redrawn, bands, self._settings)
        return CodedRegion(region, design, coded.codes_by_band | codes, drawn, is_redrawn)


def _split_region(region: DirtyRegion, rd_lambda: float, max_pixels: int) -> list[Band]:
    """Return the bands of `region`, which consist of whole rows of cells."""
    image = region.image
    is_large = region.dirty.sum() * CELL_SIZE**2 > MIN_BANDED_PIXELS
    is_banded = is_large and rd_lambda <= MAX_BANDED_LAMBDA
    cell_bands = split_into_bands(len(region.dirty), image.pixel_count, is_banded, max_pixels)
    return [(CELL_SIZE * start, min(CELL_SIZE * stop, image.height)) for start, stop in cell_bands]
