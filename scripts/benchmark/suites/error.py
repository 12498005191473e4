"""Compare quantize's squared error with that of scikit-learn's k-means, for each directory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import peers
from inputs import load_image
from measure import compute_geometric_mean, print_table
from settings import BenchmarkSettings


class Case(NamedTuple):
    """One column of the table: a palette size, quantize's effort, and scikit-learn's `n_init`."""

    k: int
    effort: str
    n_init: int


CASES = (Case(16, "normal", 1), Case(256, "normal", 1), Case(16, "best", 10))


def _measure_error_ratio(pixels: np.ndarray, case: Case) -> float:
    """Return the ratio of quantize's mean squared error to scikit-learn's, for one image."""
    quantizer = peers.prepare_quantize(pixels, case.k, effort=case.effort)
    peer = peers.prepare_scikit_learn(pixels, case.k, case.n_init)
    error = peers.measure_quantizer_error(quantizer, pixels)
    return error / peers.measure_quantizer_error(peer, pixels)


def _generate_rows(paths_by_directory: dict[str, list[Path]]) -> Iterator[list[Any]]:
    """Yield a row for each directory, with the mean and the largest ratio in each case."""
    for directory, paths in paths_by_directory.items():
        images = [load_image(path) for path in paths]
        cells = []
        for case in CASES:
            ratios = [_measure_error_ratio(pixels, case) for pixels in images]
            cells.append(f"{compute_geometric_mean(ratios):.3f} ({max(ratios):.2f})")
        yield [directory, len(images), *cells]


def run_suite(settings: BenchmarkSettings) -> None:
    """Print the table."""
    case_names = [f"k={case.k}, {case.effort}, over n_init={case.n_init}" for case in CASES]
    header = ["error over scikit-learn's (worst image)", "images", *case_names]
    print_table(header, _generate_rows(settings.paths_by_directory))
