"""Measure mean squared error and PSNR.

A pixel's squared error is the sum over red, green and blue, in squared 8-bit levels. With alpha, it
is the mean of the errors over black and over white.
"""

import math

import numpy as np

from ..image.indexed import IndexedFrames, IndexedImage
from ..image.source import Animation, StillImage, composite_over
from ..jit.simd import WIDTH
from ..kernels.metrics.squared_error import sum_squared_errors

# The squared error between black and white.
PEAK_ERROR = 3 * 255**2


def compute_mse(image: StillImage, indexed: IndexedImage) -> float:
    """Return the mean over pixels of the squared RGB distance, in squared levels."""
    colors = indexed.palette.words
    indices = indexed.indices.ravel()
    has_alpha = image.has_alpha or not indexed.palette.is_opaque
    # The kernel needs whole vectors of pixels, and every index must be within the palette.
    tail_start = image.pixel_count // WIDTH * WIDTH
    error = sum_squared_errors(
        image.flat_pixels, image.channel_count, has_alpha, colors, indices[:tail_start]
    )
    if tail_start < image.pixel_count:
        # Sixteen copies of the last few pixels fill whole vectors.
        tail_row = np.tile(image.flat_pixels[:, tail_start * image.channel_count :], WIDTH)
        tail_indices = np.tile(indices[tail_start:], WIDTH)
        error += (
            sum_squared_errors(tail_row, image.channel_count, has_alpha, colors, tail_indices)
            / WIDTH
        )
    return error / image.pixel_count


def compute_pixel_mse(first: StillImage, second: StillImage) -> float:
    """Return the same as `compute_mse`, for two images of one size."""
    backgrounds = (0, 255) if first.has_alpha or second.has_alpha else (0,)
    error = 0
    for background in backgrounds:
        before = composite_over(first.pixels, background)
        after = composite_over(second.pixels, background)
        differences = np.subtract(before, after, dtype=np.int16).ravel()
        error += int(np.einsum("i,i", differences, differences, dtype=np.int64))
    return error / (len(backgrounds) * first.pixel_count)


def compute_pixel_psnr(source: StillImage, result: StillImage) -> float | None:
    """Return the same as `compute_psnr`, for a result without a palette."""
    return convert_mse_to_psnr(compute_pixel_mse(source, result) + source.rounding_error)


def compute_psnr(source: StillImage | Animation, indexed: IndexedFrames) -> float | None:
    """Return the PSNR over all frames in decibels, or None if the result is lossless.

    It includes the error of rounding a source of higher bit depth to 8 bits.
    """
    # The frames' errors may have been recorded while they were mapped.
    errors = list(indexed.mse_cache.values())
    if len(errors) < source.frame_count:
        pairs = zip(source.iter_images(), indexed.iter_frames(), strict=True)
        errors = [compute_mse(image, frame) for image, (frame, _) in pairs]
    return convert_mse_to_psnr(sum(errors) / len(errors) + source.first_frame.rounding_error)


def convert_mse_to_psnr(mean_error: float) -> float | None:
    """Return the PSNR in decibels for a mean squared error, or None if that is zero."""
    if not mean_error:
        return None
    return 10 * math.log10(PEAK_ERROR / mean_error)
