"""Dominant colours: a least-squares palette, and the fraction of pixels for each entry."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..errors import BadValueError
from ..formats.color import to_srgb
from ..image.palette import Palette
from ..image.source import StillImage
from ..jit.signature import Array
from ..mapping.nearest import remap_image
from ..options import Options
from .base import MethodSettings
from .exact import build_exact_result
from .least_squares import LeastSquares
from .shared_palette import compute_color_statistics, design_shared_palette


class DominantColors(NamedTuple):
    """(n, 3) uint8 sRGB colours, and their (n,) fractions of the visible pixels, largest first."""

    palette: Array
    shares: Array

    @property
    def hex(self) -> list[str]:
        """The colours as #rrggbb."""
        return Palette.from_colors(self.palette).hex


def compute_dominant_colors(
    iter_images: Callable[[], Iterator[StillImage]], options: Options, ignore_background: bool
) -> DominantColors:
    """Return the dominant colours of all images. `iter_images` is called once per pass."""

    def iter_visible_parts() -> Iterator[StillImage]:
        parts = (_extract_visible_pixels(image, ignore_background) for image in iter_images())
        return (part for part in parts if part.pixel_count)

    first_two = list(islice(iter_visible_parts(), 2))
    if not first_two:
        raise BadValueError("every pixel is transparent, so there are no colours to report")
    if len(first_two) == 1:
        (image,) = first_two
        settings = MethodSettings(options.palette, options.dither, options.effort, options.jobs)
        exact = build_exact_result(
            image, options.palette, preserve_indices=False, jobs=options.jobs
        )
        indexed = (exact or LeastSquares(image, settings).quantize_source()).first_frame
        palette = indexed.palette
        counts = indexed.count_pixels()
    else:
        palette = design_shared_palette(
            compute_color_statistics(iter_visible_parts, options), options
        )
        remapped = (remap_image(part, palette, options.jobs).image for part in iter_visible_parts())
        counts = np.sum([indexed.count_pixels() for indexed in remapped], axis=0)
    largest_first = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return DominantColors(palette.colors[largest_first, :3], counts[largest_first] / counts.sum())


def _extract_visible_pixels(image: StillImage, ignore_background: bool) -> StillImage:
    """Return the pixels to count, as opaque sRGB.

    Their alpha exceeds half the image's maximum. `ignore_background` excludes a plain background.
    """
    pixels = to_srgb(image).pixels
    if not (image.has_alpha or ignore_background):
        return StillImage(np.ascontiguousarray(pixels))
    is_counted = np.ones(pixels.shape[:2], bool)
    if image.has_alpha:
        alpha = pixels[..., 3]
        is_counted = alpha > alpha.max() // 2
    if ignore_background:
        from ..image.background import detect_background  # SciPy is slow to import.

        is_counted &= ~detect_background(pixels)
    return StillImage(np.ascontiguousarray(pixels[is_counted][None, :, :3]))
