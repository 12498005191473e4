"""Convert pngquant quality values to SSIMULACRA2 scores.

A pngquant quality is a limit on the squared error, whereas a score is perceptual. The same error
scores far higher in a screenshot than in a photograph, so the conversion depends on the image.
"""

import bisect

import numpy as np

from ..formats.catalog import DEFAULT_FORMAT
from ..image.indexed import IndexedImage
from ..image.source import StillImage, pack_pixels
from ..keywords import make_options
from ..metrics.mse import compute_mse
from ..metrics.ssimulacra2 import Ssimulacra2Scorer
from ..pipeline.reading import LoadedInput
from ..pipeline.run import run_pipeline

# By pngquant's quality: the mean squared error of the PSNR tune at the colour count that pngquant
# selects. These are the lower quartiles over 33 screenshots, deltas and photographs.
MSE_BY_QUALITY = {0: 90, 10: 45, 40: 23, 65: 11, 80: 6.2, 90: 2.4, 95: 1.2, 100: 0.1}
# SSIMULACRA2 points added to the estimated score of pngquant's result to get the target.
SCORE_MARGIN = 1
# The highest lossy target. Above it, the score barely discriminates between results.
MAX_TARGET_SCORE = 96
# By pngquant's minimum quality: the score below which a result is rejected.
MIN_SCORE_BY_QUALITY = {0: 0, 40: 30, 65: 50, 80: 62, 90: 74, 95: 82, 100: 100}
# The candidate palette sizes, each about a fifth larger than the one before.
PALETTE_SIZES = sorted({round(2 ** (step / 4)) for step in range(4, 33)})


def convert_quality_range(
    image: StillImage, k: int, min_quality: int, max_quality: int
) -> tuple[float, float]:
    """Return the minimum and target scores for pngquant's quality range with `k` colours."""
    if min_quality == 100:
        return 100, 100
    target = float(MAX_TARGET_SCORE)
    if max_quality < 100:
        estimate = _estimate_score(image, k, max_quality)
        target = float(np.clip(estimate + SCORE_MARGIN, 0, MAX_TARGET_SCORE))
    return min(get_min_score(min_quality), target), target


def get_min_score(min_quality: int) -> float:
    """Return the lowest score that pngquant's minimum quality allows."""
    return _interpolate_table(MIN_SCORE_BY_QUALITY, min_quality)


def compute_score(image: StillImage, pixels: np.ndarray) -> float:
    """Return the score of (H, W, 3 or 4) `pixels`, with `image` as the reference."""
    return Ssimulacra2Scorer(image).compute_score(pack_pixels(pixels))


def _estimate_score(image: StillImage, k: int, quality: int) -> float:
    """Return the score of a result made as pngquant makes it: the fewest colours, dithered."""
    error_tolerance = _interpolate_table(MSE_BY_QUALITY, quality)

    def reduce_colors(color_count: int, dither: str) -> IndexedImage:
        options = make_options({"k": color_count, "dither": dither, "dither_space": "srgb"})
        result = run_pipeline(LoadedInput(image, image.pixel_count), options, DEFAULT_FORMAT)
        return result.solution.indexed.first_frame

    def is_within_tolerance(color_count: int) -> bool:
        return compute_mse(image, reduce_colors(color_count, "none")) <= error_tolerance

    sizes = [*(size for size in PALETTE_SIZES if size < k), k]
    # The search excludes k, which is the result if no smaller size is within the tolerance.
    position = bisect.bisect_left(sizes[:-1], True, key=is_within_tolerance)
    min_color_count = sizes[position]
    # pngquant dithers only where that helps.
    results = (reduce_colors(min_color_count, dither) for dither in ("none", "floyd-steinberg"))
    return max(compute_score(image, result.to_pixels()) for result in results)


def _interpolate_table(table: dict[int, float] | dict[int, int], quality: int) -> float:
    """Return the value at `quality`, by linear interpolation between the table's entries."""
    return float(np.interp(quality, list(table), list(table.values())))
