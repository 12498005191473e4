"""Perceptual metrics from independent programs, and the comparison of sizes at equal error.

The metrics need `ssimulacra2` and `butteraugli_main` from libjxl 0.11, and the package
`flip-evaluator`.
"""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import flip_evaluator
import numpy as np
from PIL import Image
from scipy.ndimage import maximum_filter, minimum_filter, uniform_filter
from skimage.color import deltaE_ciede2000, rgb2lab

# The metrics, in the order of every array of errors. Their errors are 100 minus the SSIMULACRA2
# score, the 3-norm and the maximum of butteraugli's distance, and the mean of FLIP.
METRICS = ("SSIMULACRA2", "butteraugli", "butteraugli max", "FLIP")
FLIP_PIXELS_PER_DEGREE = 30
# The 8-bit greys over which an image with alpha is measured.
DARK_BACKGROUND = 26
LIGHT_BACKGROUND = 230
# The height, width and channels of the window that must have one colour to count as flat.
FLAT_WINDOW = (5, 5, 1)
# If quantize's lowest error exceeds the peer's, its size is multiplied by the error ratio to the
# power EXTRAPOLATION_EXPONENT.
EXTRAPOLATION_EXPONENT = 0.35
# Errors are clamped to at least the peer's divided by MAX_ERROR_RATIO, so that a lossless file has
# a finite log error.
MAX_ERROR_RATIO = 20
EPSILON = 1e-9


class RatePoint(NamedTuple):
    """One encoded file, as a point on a rate–distortion curve.

    Attributes:
        size: The file's size in bytes.
        errors: Its errors, as `measure_errors` returns them.
    """

    size: int
    errors: np.ndarray


def measure_errors(
    source: np.ndarray, result: np.ndarray, include_flat_shift: bool = False
) -> np.ndarray:
    """Return the error of `result` under each of `METRICS`. Lower is better for all of them.

    If the source has any transparency, each error is the larger of those over a dark and over a
    light background.

    Args:
        source: The original, as (height, width, 4) 8-bit RGBA.
        result: The image to measure, in the same form.
        include_flat_shift: Whether to append the largest colour shift of a flat area, in CIEDE2000.
    """
    per_background = [
        _measure_opaque_errors(*pair, include_flat_shift)
        for pair in composite_over_backgrounds(source, result)
    ]
    return np.max(per_background, axis=0)


def composite_over_backgrounds(
    source: np.ndarray, result: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return two RGBA images as RGB over a dark grey and, with transparency, a light one."""
    backgrounds = [DARK_BACKGROUND]
    if source[..., 3].min() < 255:
        backgrounds.append(LIGHT_BACKGROUND)
    return [
        (_composite_over_grey(source, grey), _composite_over_grey(result, grey))
        for grey in backgrounds
    ]


def compute_window_means(pixels: np.ndarray, window: tuple[int, int, int]) -> np.ndarray:
    """Return the mean colour around each 8-bit pixel, as sRGB from 0 to 1.

    The mean is taken in linear light, in which the eye blends a dither pattern.
    """
    # The sRGB transfer function, as a table that serves in both directions.
    encoded = np.arange(256) / 255
    linear = np.where(encoded > 0.04045, ((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)
    return np.interp(uniform_filter(linear[pixels], window), linear, encoded)


def compute_size_ratios(
    points: Sequence[RatePoint], peer_points: Sequence[RatePoint]
) -> np.ndarray:
    """Return the ratio of quantize's size to a peer's at equal error, under each of `METRICS`.

    The curve `points` is interpolated at the error of each of `peer_points`, and the result is the
    geometric mean of those ratios.
    """
    log_ratios = np.empty((len(peer_points), len(METRICS)))
    for row, peer in enumerate(peer_points):
        for metric in range(len(METRICS)):
            log_size = _interpolate_log_size(points, metric, peer.errors[metric])
            log_ratios[row, metric] = log_size - np.log(peer.size)
    return np.exp(log_ratios.mean(axis=0))


def _interpolate_log_size(points: Sequence[RatePoint], metric: int, error: float) -> float:
    """Return the natural log of the size in bytes at which a curve has `error` under a metric."""
    min_error = error / MAX_ERROR_RATIO + EPSILON
    by_error = sorted((max(point.errors[metric], min_error), point.size) for point in points)
    log_errors, log_sizes = np.log(by_error).T
    # Only the Pareto front counts: a point is dropped if a smaller file has less error.
    is_on_front = log_sizes <= np.minimum.accumulate(log_sizes)
    log_target = np.log(max(error, min_error))
    log_size = np.interp(log_target, log_errors[is_on_front], log_sizes[is_on_front])
    log_shortfall = max(log_errors[0] - log_target, 0)
    return log_size + EXTRAPOLATION_EXPONENT * log_shortfall


def _composite_over_grey(pixels: np.ndarray, grey: int) -> np.ndarray:
    """Return RGBA pixels composited over a grey background, as 8-bit RGB."""
    alpha = pixels[..., 3:] / 255
    return np.rint(pixels[..., :3] * alpha + grey * (1 - alpha)).astype(np.uint8)


def measure_ssimulacra2(source: np.ndarray, result: np.ndarray) -> float:
    """Return the SSIMULACRA2 score of RGBA pixels, the lowest over the backgrounds."""
    pairs = composite_over_backgrounds(source, result)
    return min(float(_run_metric_program("ssimulacra2", *pair)[0]) for pair in pairs)


def _measure_opaque_errors(
    source: np.ndarray, result: np.ndarray, include_flat_shift: bool
) -> list[float]:
    """Return the values of `measure_errors` for two 8-bit RGB images."""
    score = float(_run_metric_program("ssimulacra2", source, result)[0])
    butteraugli = _run_metric_program("butteraugli_main", source, result)
    butteraugli_max = float(butteraugli[0])
    butteraugli_3_norm = float(butteraugli[-1])
    mean_flip = _compute_mean_flip(source, result)
    measured = [100 - score, butteraugli_3_norm, butteraugli_max, mean_flip]
    if include_flat_shift:
        measured.append(compute_flat_shift(source, result, FLAT_WINDOW))
    return measured


def _run_metric_program(program: str, source: np.ndarray, result: np.ndarray) -> list[bytes]:
    """Run a metric's program on two RGB images, and return its output split at whitespace."""
    with tempfile.TemporaryDirectory() as directory:
        source_path = Path(directory, "source.ppm")
        result_path = Path(directory, "result.ppm")
        Image.fromarray(source).save(source_path)
        Image.fromarray(result).save(result_path)
        command = [program, source_path, result_path]
        return subprocess.run(command, capture_output=True, check=True).stdout.split()


def _compute_mean_flip(source: np.ndarray, result: np.ndarray) -> float:
    """Return the mean FLIP error between two 8-bit RGB images, from 0 to 1."""
    _error_map, mean_error, _parameters = flip_evaluator.evaluate(
        source / np.float32(255),
        result / np.float32(255),
        "LDR",
        applyMagma=False,
        parameters={"ppd": FLIP_PIXELS_PER_DEGREE},
    )
    return mean_error


def compute_flat_shift(
    source: np.ndarray, result: np.ndarray, window: tuple[int, int, int]
) -> float:
    """Return the largest shift, in CIEDE2000, of the mean of a window that had a single colour."""
    is_constant = maximum_filter(source, window) == minimum_filter(source, window)
    has_changed = maximum_filter(source != result, window)
    selected = is_constant.all(axis=2) & has_changed.any(axis=2)
    if not selected.any():
        return 0
    means = compute_window_means(result, window)[selected]
    return deltaE_ciede2000(rgb2lab(source[selected]), rgb2lab(means)).max()
