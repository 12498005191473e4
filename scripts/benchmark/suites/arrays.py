"""Compare speed and squared error with libimagequant's, on arrays in a warm process.

Each quantizer goes through all the images in turn, so that none is still in the CPU's cache when it
is timed. Each directory has its own rows, since images with flat areas take longer than photos.
"""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import peers
from inputs import load_image
from measure import compute_geometric_mean, print_table
from settings import BenchmarkSettings

BASELINE = "libimagequant"
QUANTIZERS = {
    BASELINE: peers.prepare_libimagequant,
    "fast": partial(peers.prepare_quantize, effort="fast"),
    "normal": partial(peers.prepare_quantize, effort="normal"),
    "best": partial(peers.prepare_quantize, effort="best"),
    "Pillow's fast octree": peers.prepare_octree,
}
PALETTE_SIZES = (16, 256)
PASS_COUNT = 3
# The lower bound of an error, in squared levels. A ratio of two smaller errors is meaningless.
ERROR_FLOOR = 0.1


def _time_quantizer(quantizer: peers.Quantizer) -> float:
    start = time.perf_counter()
    quantizer()
    return time.perf_counter() - start


def _measure_quantizer(name: str, images: list[np.ndarray], k: int) -> tuple[float, float]:
    """Return the geometric means of a quantizer's median time and its error, over the images."""
    quantizers = [QUANTIZERS[name](pixels, k) for pixels in images]
    errors = list(map(peers.measure_quantizer_error, quantizers, images, strict=True))
    passes = [list(map(_time_quantizer, quantizers)) for _ in range(PASS_COUNT)]
    seconds = compute_geometric_mean(np.median(passes, axis=0))
    return seconds, compute_geometric_mean(np.maximum(errors, ERROR_FLOOR))


def _generate_rows(directory: str, images: list[np.ndarray]) -> Iterator[list[Any]]:
    """Yield a row of the table for each palette size and quantizer."""
    for k in PALETTE_SIZES:
        measured = {name: _measure_quantizer(name, images, k) for name in QUANTIZERS}
        peer_seconds, peer_error = measured[BASELINE]
        for name, (seconds, error) in measured.items():
            yield [directory, k, name, 1000 * seconds, peer_seconds / seconds, error / peer_error]


def run_suite(settings: BenchmarkSettings) -> None:
    """Print a table for each directory."""
    header = ["directory", "k", "quantizer", "ms", "speed over libimagequant", "error over it"]
    for directory, paths in settings.paths_by_directory.items():
        print_table(header, _generate_rows(directory, [load_image(path) for path in paths]))
