"""Compare quantize's PNG sizes with those from pngquant and oxipng, at equal perceptual error.

The suite also checks with the independent metrics whether `--quality` meets its targets.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from inputs import load_image
from measure import compute_geometric_mean, print_table
from metrics import METRICS, RatePoint, compute_size_ratios, measure_errors
from peers import encode_uncompressed_png, measure_pngquant_and_oxipng
from settings import BenchmarkSettings

import quantize


class ErrorLimits(NamedTuple):
    """The largest errors with which a result still meets a quality target.

    Attributes:
        ssimulacra2_error: 100 minus the SSIMULACRA2 score, with a tolerance of two points.
        butteraugli_max: The maximum of butteraugli's distance.
        flat_shift: The colour shift of a flat area, in CIEDE2000.
    """

    ssimulacra2_error: float
    butteraugli_max: float
    flat_shift: float


class Comparison(NamedTuple):
    """The results for one image.

    Attributes:
        size_ratios: The ratio of quantize's size to that of pngquant and oxipng, per metric.
        pass_rate: The fraction of `ERROR_LIMITS` that quantize's results satisfy, from 0 to 1.
    """

    size_ratios: np.ndarray
    pass_rate: float


# The qualities at which quantize's rate–distortion curve is sampled.
QUALITIES = (60, 70, 80, 90, 94)
ERROR_LIMITS = {
    70: ErrorLimits(ssimulacra2_error=32, butteraugli_max=5.0, flat_shift=4.0),
    80: ErrorLimits(ssimulacra2_error=22, butteraugli_max=3.5, flat_shift=3.0),
    90: ErrorLimits(ssimulacra2_error=12, butteraugli_max=2.2, flat_shift=2.0),
}


def _is_within_limits(point: RatePoint, limits: ErrorLimits) -> bool:
    """Return whether `point`, whose errors must include the flat shift, is within `limits`."""
    ssimulacra2_error, _butteraugli_3_norm, butteraugli_max, _flip, flat_shift = point.errors
    return (
        ssimulacra2_error <= limits.ssimulacra2_error
        and butteraugli_max <= limits.butteraugli_max
        and flat_shift <= limits.flat_shift
    )


def _compare_image(effort: str, path: Path) -> Comparison:
    """Compress one image at every quality and with the peers, and return the comparison."""
    pixels = load_image(path, "RGBA")
    source = encode_uncompressed_png(pixels)

    def measure_point(include_flat_shift: bool = False, **options: Any) -> RatePoint:
        data = quantize.quantize(source, effort=effort, jobs=1, **options).to_bytes()
        decoded = load_image(BytesIO(data), "RGBA")
        return RatePoint(len(data), measure_errors(pixels, decoded, include_flat_shift))

    by_quality = {
        quality: measure_point(include_flat_shift=quality in ERROR_LIMITS, quality=quality)
        for quality in QUALITIES
    }
    passes = [
        _is_within_limits(by_quality[quality], limits) for quality, limits in ERROR_LIMITS.items()
    ]
    curve = [*by_quality.values(), measure_point(tune="visual", k=256)]
    size_ratios = compute_size_ratios(curve, measure_pngquant_and_oxipng(pixels))
    return Comparison(size_ratios, np.mean(passes))


def _format_row(name: str, comparisons: list[Comparison]) -> list[Any]:
    """Return the row of the table for a set of images."""
    by_image = [comparison.size_ratios for comparison in comparisons]
    mean_by_metric = [compute_geometric_mean(ratios) for ratios in np.transpose(by_image)]
    worst_image = max(compute_geometric_mean(ratios) for ratios in by_image)
    pass_rate = np.mean([comparison.pass_rate for comparison in comparisons])
    ratio_cells = [f"{ratio:.2f}" for ratio in [*mean_by_metric, worst_image]]
    return [name, len(comparisons), *ratio_cells, f"{pass_rate:.0%}"]


def run_suite(settings: BenchmarkSettings) -> None:
    """Print a table with a row for each directory, and one for each `--group`."""
    # Starting with the largest images keeps the workers evenly busy until the end.
    largest_first = sorted(settings.paths, key=lambda path: -load_image(path).size)
    with ProcessPoolExecutor() as pool:
        results = pool.map(partial(_compare_image, settings.effort), largest_first)
        comparisons = dict(zip(largest_first, results, strict=True))

    rows = [
        _format_row(name, [comparisons[path] for path in paths])
        for name, paths in settings.paths_by_row.items()
    ]
    title = f"bytes over pngquant plus oxipng, {settings.effort}"
    print_table([title, "images", *METRICS, "worst image", "targets met"], rows)
