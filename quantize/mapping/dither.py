"""Dither an image: give each area a mix of palette entries that has the right colour on average.

This module resolves the options, chooses between error diffusion and ordered dithering, and divides
the rows among threads.
"""

import numpy as np

from ..image.indexed import IndexedImage
from ..image.palette import Palette
from ..image.source import StillImage
from ..jit.simd import WIDTH
from ..options import DitherOptions
from ..utils.threads import run_parallel, split_into_bands, split_range
from .diffusion import DIFFUSION_WEIGHTS, ErrorDiffusion
from .mixing import SMALL_PALETTE_SIZE, MixingSettings
from .nearest import build_exact_table
from .ordered_dither import OrderedDither

# The area above which an image is diffused in parallel bands of rows.
DIFFUSION_SPLIT_PIXELS = 2**18
# The minimum height of such a band. It must be at least `diffusion.WARM_UP_ROWS`.
MIN_BAND_ROWS = 128
# The area above which ordered dithering runs in ORDERED_BAND_COUNT parallel bands.
ORDERED_SPLIT_PIXELS = 2**16
ORDERED_BAND_COUNT = 4


def dither_image(
    image: StillImage,
    palette: Palette,
    flat_colors: Palette,
    options: DitherOptions,
    jobs: int | None,
) -> IndexedImage:
    """Return `image` dithered to `palette`, except pixels equal to an entry or a flat colour."""
    is_small = len(palette) <= SMALL_PALETTE_SIZE
    is_fixed = options.gamut is not None  # Only a palette that the user gave has a gamut rule.
    mixing = MixingSettings(
        palette=palette,
        # Few colours must mix in linear light to keep the brightness. With more it hardly matters,
        # and a bright pixel's error would speckle its dark neighbours.
        is_linear=options.space == "linear" if options.space else is_small,
        is_fixed=is_fixed,
        # A larger palette that was made for the image covers nearly all of its colours.
        should_limit_gamut=is_small or is_fixed,
        should_compress_gamut=options.gamut == "map",
    )
    exact = build_exact_table(palette, palette.merge_colors(flat_colors))

    ditherer: ErrorDiffusion | OrderedDither
    if options.name in DIFFUSION_WEIGHTS:
        ditherer = ErrorDiffusion(image, mixing, exact, options, jobs)
        should_split = image.pixel_count > DIFFUSION_SPLIT_PIXELS
        row_bands = split_into_bands(
            image.height, image.pixel_count, should_split, min_rows=MIN_BAND_ROWS
        )
    else:
        ditherer = OrderedDither(image, mixing, exact, options)
        # In an image narrower than a vector, the kernel also writes to the rows below its band.
        should_split = image.pixel_count > ORDERED_SPLIT_PIXELS and image.width >= WIDTH
        band_count = ORDERED_BAND_COUNT if should_split else 1
        row_bands = split_range(image.height, -(-image.height // band_count))
    indices = np.empty((image.height, image.width), np.uint8)
    run_parallel(lambda band: ditherer.dither_rows(*band, indices), row_bands, jobs)
    return IndexedImage(palette, indices)
