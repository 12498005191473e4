"""Design a palette: fix the colours that must be exact, and let k-means choose the others.

Large flat areas always get an entry. Under the PSNR tune, small flat areas and accents get theirs
within an error tolerance, since every fixed entry is one that k-means cannot use.
"""

import functools
import operator
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..image.palette import Palette
from ..image.source import StillImage
from ..image.spaces import get_tuned_axes
from ..kernels.palette.histogram import FULLY_OPAQUE, TRANSPARENT
from ..kernels.palette.weighted_histogram import BIN_WEIGHT
from ..options import PaletteOptions
from ..options.tuning import Tuning
from .accents import choose_accents, find_missed_colors
from .clustering import PaletteObjective, cluster_colors
from .effort import PaletteEffort
from .flat_areas import partition_flat_colors
from .histogram import ColorHistogram
from .reserved import (
    build_user_palette,
    extend_palette,
    get_reserved_colors,
    is_opaque,
    sort_palette,
)
from .summary import MIN_HISTOGRAM_POINTS, ColorSummary, summarize_histogram

# Small flat areas and accents together may raise the mean squared error by the larger of a
# fraction of it and an amount in squared levels.
RELATIVE_TOLERANCE = 0.05
ABSOLUTE_TOLERANCE = 30
# The minimum number of entries that accents leave to k-means.
MIN_FREE_ENTRIES = 2


class PaletteDesign(NamedTuple):
    """A palette, with the results of its design that mapping needs."""

    palette: Palette
    mse: float = 0  # the estimated mean squared error; 0 if k-means did not run
    flat_colors: Palette = (
        Palette()
    )  # the colours whose flat areas take their nearest entry, undithered
    fixed: Palette = Palette()  # the flat colours and accents that k-means may not move
    max_mse: float = 0  # the largest mean squared error within the error tolerance


class PaletteDesigner(NamedTuple):
    """Designs palettes for one colour summary."""

    summary: ColorSummary
    options: PaletteOptions
    objective: PaletteObjective = PaletteObjective()

    def design_with_fixed_colors(self, fixed: Palette) -> PaletteDesign:
        """Return the design in which the `fixed` colours are entries and k-means fits the rest."""
        palette, mse = cluster_colors(self.summary, self.options, self.objective, fixed)
        max_mse = mse + max(mse * RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE)
        return PaletteDesign(palette, mse, fixed=fixed, max_mse=max_mse)

    def select_flat_colors(self) -> tuple[Palette, Palette]:
        """Return the large flat colours, which always get an entry, and the small ones."""
        fractions = self.summary.flat_fractions
        if not fractions:
            return Palette(), Palette()
        reserved = get_reserved_colors(self.options, self.summary.opacities)
        unreserved = {color: fractions[color] for color in fractions if color not in reserved}
        free_count = self.options.k - len(reserved)
        large, small = partition_flat_colors(unreserved, free_count)
        has_opaque_pixels = self.summary.opacities & FULLY_OPAQUE
        has_opaque_entry = any(map(is_opaque, reserved + large))
        if len(large) == free_count and has_opaque_pixels and not has_opaque_entry:
            # Opaque pixels need an opaque entry, however few they are.
            large = large.select_entries(slice(-1))
        return large, small

    def add_fixed_colors(self, base: PaletteDesign, candidates: Palette) -> PaletteDesign:
        """Return `base` with a prefix of `candidates` fixed, or `base` itself if none fits."""
        reserved = get_reserved_colors(self.options)
        free_count = self.options.k - len(reserved) - len(base.fixed) - MIN_FREE_ENTRIES
        return self.fix_prefix(base, candidates, min(free_count, len(candidates)))

    def fix_prefix(self, base: PaletteDesign, candidates: Palette, count: int) -> PaletteDesign:
        """Fix the first `count` candidates, halving `count` until `base.max_mse` is met."""
        while count > 0:
            design = self.design_with_fixed_colors(
                base.fixed.merge_colors(candidates.select_entries(slice(count)))
            )
            if design.mse <= base.max_mse:
                return design._replace(max_mse=base.max_mse)
            count //= 2
        return base


def build_given_design(images: Iterable[StillImage], options: PaletteOptions) -> PaletteDesign:
    """Return the user's palette, with a transparent entry if any of the images needs one."""
    opacities = functools.reduce(operator.or_, (image.opacities for image in images))
    palette = build_user_palette(options.user_colors, options, opacities)
    return PaletteDesign(palette, flat_colors=palette)


def design_least_squares_palette(designer: PaletteDesigner) -> PaletteDesign:
    """Return the least-squares palette that keeps flat areas exact."""
    design = _design_with_flat_colors(designer)
    return design._replace(palette=sort_palette(design.palette, designer.options))


def _design_with_flat_colors(designer: PaletteDesigner) -> PaletteDesign:
    """Return the design with every large flat colour fixed, and the small ones that fit."""
    large, small = designer.select_flat_colors()
    design = designer.design_with_fixed_colors(large.merge_colors(small) if small else large)
    # An error this small is within any tolerance, so the base design is not needed.
    if small and design.mse > ABSOLUTE_TOLERANCE:
        base = designer.design_with_fixed_colors(large)
        if design.mse <= base.max_mse:
            design = design._replace(max_mse=base.max_mse)
        else:
            design = designer.fix_prefix(base, small, len(small) // 2)
    return design._replace(flat_colors=Palette(designer.summary.flat_fractions))


def design_histogram_palette(
    histogram: ColorHistogram, options: PaletteOptions, effort: PaletteEffort
) -> PaletteDesign:
    """Return the least-squares palette for many images, with their accents.

    For one image, accents are found after mapping instead; see `mapping/repair.py`.
    """
    designer = PaletteDesigner(summarize_histogram(histogram, effort), options)
    if histogram.opacities == TRANSPARENT:
        return design_least_squares_palette(designer)
    design = _design_with_flat_colors(designer)
    rows = histogram.compact_rows(MIN_HISTOGRAM_POINTS)
    colors = np.rint(rows[:, :BIN_WEIGHT]).astype(np.uint8)
    accents = choose_accents(find_missed_colors(colors, design.palette, design.mse), options)
    palette = designer.add_fixed_colors(design, accents).palette
    if options.bits:  # Rounding merges entries, which frees them for the most frequent colours.
        most_frequent = rows[np.argsort(-rows[:, BIN_WEIGHT], kind="stable"), :BIN_WEIGHT]
        opaque = most_frequent[most_frequent[:, 3] == 255]
        palette = extend_palette(palette, Palette.from_colors(opaque.round()), options)
    return design._replace(palette=sort_palette(palette, options))


def build_rd_objective(rd_lambda: float, tuning: Tuning) -> PaletteObjective:
    """Return the objective D + λR for a palette, with D in the perceptual colour space."""
    return PaletteObjective(
        axes=get_tuned_axes(tuning),
        entry_cost=rd_lambda * tuning.entry_bits,
        merge_tolerance=rd_lambda * tuning.merge_tolerance,
    )


def design_rd_palette(designer: PaletteDesigner) -> PaletteDesign:
    """Return the palette that minimises the designer's D + λR, with flat colours fixed.

    No error tolerance applies, since the visual tune does not optimise the mean squared error.
    """
    summary = designer.summary
    large, small = designer.select_flat_colors()
    design = designer.design_with_fixed_colors(large.merge_colors(small))
    flat_entries = (color for color in design.palette if color in summary.flat_weights)
    return design._replace(
        palette=sort_palette(design.palette, designer.options),
        flat_colors=Palette(summary.flat_fractions).merge_colors(flat_entries),
    )
