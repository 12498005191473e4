"""Fit the visual tune's constants in `Tuning` on some images, and report on others.

python scripts/tune.py fit/ --report other/ --steps 1500

The objective is the ratio of quantize's size to that of pngquant plus oxipng at equal perceptual
quality, under four metrics, with most weight on the least favourable. It runs the rate–distortion
method on still images, which exercises every field of `Tuning`, and fits only those fields.

The optimiser is simultaneous perturbation stochastic approximation (Spall, 1992): each step
evaluates a random perturbation in both directions on a crop of one image, and moves in the better
direction. It needs the `benchmark` extra, and the metrics' programs on the PATH.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter

sys.path.insert(0, str(Path(__file__).with_name("benchmark")))
from inputs import find_image_paths, load_image
from metrics import METRICS, RatePoint, measure_errors
from peers import measure_pngquant_and_oxipng

from quantize.formats import write
from quantize.formats.catalog import FORMATS
from quantize.image.source import StillImage, pack_pixels
from quantize.keywords import make_options
from quantize.methods.base import MethodSettings
from quantize.methods.rate_distortion.method import RateDistortion
from quantize.metrics.ssimulacra2 import Ssimulacra2Scorer
from quantize.options.tuning import DEFAULT_TUNING, Tuning

# Upper bounds by field of `Tuning`: fractions, axis scales and diffusion coefficients.
UPPER_BOUNDS = {"fine_fraction": 1, "red_green": 18, "blue_yellow": 1.2, "edge_blend_fraction": 3}
UPPER_BOUNDS |= dict.fromkeys(("luma_right", "chroma_right", "luma_down", "chroma_down"), 0.8)
MAXIMA = np.array([UPPER_BOUNDS.get(name, np.inf) for name in Tuning._fields])
# For each metric, the exponent p of the approximation size ∝ error^−p.
SIZE_EXPONENTS = np.array([0.62, 0.48, 0.45, 0.52])
# Each metric's weight in the objective. Butteraugli's maximum is the noisiest, so it gets less.
METRIC_WEIGHTS = np.array([1, 1, 0.5, 1])
CROP_SHAPE = (144, 320)
# The iteration count, initial value and bounds of the search for the λ that matches a peer's score.
LAMBDA_ITERATION_COUNT = 4
INITIAL_LAMBDA = 2.0
LAMBDA_LIMITS = (0.05, 100)
# The perturbation size and the step size, in the logarithms of the constants.
PERTURBATION = 0.25
LEARNING_RATE = 0.275
BATCH_SIZE = 8
# The weight of the latest batch in the exponential moving average that smooths the result.
SMOOTHING_FACTOR = 0.08


class Case(NamedTuple):
    """A crop of an image, with the sizes and errors that the peers reach on it."""

    pixels: np.ndarray
    peers: list[RatePoint]


def make_case(path: Path) -> Case:
    """Return the case for the crop of an image with the most horizontal detail."""
    pixels = load_image(path, "RGBA")
    differences = np.abs(np.diff(pixels.astype(np.float32), axis=1, prepend=0)).sum(axis=2)
    activity = uniform_filter(differences.clip(0, 8), CROP_SHAPE, mode="constant")
    row, column = np.unravel_index(activity.argmax(), activity.shape)
    height, width = CROP_SHAPE
    top = max(row - height // 2, 0)
    left = max(column - width // 2, 0)
    crop = pixels[top : top + height, left : left + width].copy()
    return Case(crop, measure_pngquant_and_oxipng(crop))


def measure_size_ratios(case: Case, tuning: Tuning) -> np.ndarray:
    """Return the ratio of quantize's size to the peers' at equal error, under each metric.

    λ is set to give a peer's SSIMULACRA2 score. Any remaining error ratio is converted to size.
    """
    options = make_options({"tune": "visual", "jobs": 1})
    image = StillImage(case.pixels)
    settings = MethodSettings(options.palette, options.dither, options.effort, options.jobs)
    method = RateDistortion(image, settings, has_lz77=True, tuning=tuning)
    scorer = Ssimulacra2Scorer(image)
    rd_lambda = INITIAL_LAMBDA
    log_ratios = []
    for peer in case.peers:
        for _ in range(LAMBDA_ITERATION_COUNT):
            indexed = method.quantize_source(rd_lambda)
            pixels = indexed.first_frame.palette.colors[indexed.first_frame.indices]
            score_error = 101 - scorer.compute_score(pack_pixels(pixels))
            rd_lambda = np.clip(
                rd_lambda * ((1 + peer.errors[0]) / score_error) ** 2, *LAMBDA_LIMITS
            )
        error_ratios = np.maximum(measure_errors(case.pixels, pixels) / (peer.errors + 1e-9), 0.2)
        size = len(write.encode_indexed(indexed, FORMATS["png"], options))
        log_ratios.append(np.log(size / peer.size) + SIZE_EXPONENTS * np.log(error_ratios))
    return np.exp(np.mean(log_ratios, axis=0))


def make_tuning(log_values: np.ndarray) -> Tuning:
    """Return the constants whose logarithms are `log_values`, to three significant digits."""
    return Tuning(*(float(f"{value:.3g}") for value in np.minimum(np.exp(log_values), MAXIMA)))


def estimate_gradient(case: Case, log_values: np.ndarray, seed: int) -> np.ndarray:
    """Return a noisy estimate of the objective's gradient, from one two-sided perturbation."""
    signs = np.random.default_rng(seed).choice([-1, 0, 1], len(log_values))
    log_ratios_up = np.log(
        measure_size_ratios(case, make_tuning(log_values + PERTURBATION * signs))
    )
    log_ratios_down = np.log(
        measure_size_ratios(case, make_tuning(log_values - PERTURBATION * signs))
    )
    # This is a soft maximum: a metric with a larger size ratio gets more weight.
    weights = np.exp(4 * (log_ratios_up + log_ratios_down)) * METRIC_WEIGHTS
    return signs * np.clip((log_ratios_up - log_ratios_down) @ weights / weights.sum(), -0.1, 0.1)


def fit_tuning(cases: list[Case], step_count: int, pool: ProcessPoolExecutor) -> Tuning:
    """Return the constants after `step_count` steps from `DEFAULT_TUNING`, printing progress."""
    log_values = mean = np.log(DEFAULT_TUNING)
    for start in range(0, step_count, BATCH_SIZE):
        seeds = range(start, start + BATCH_SIZE)
        batch = [cases[seed % len(cases)] for seed in seeds]
        log_values = log_values - LEARNING_RATE * sum(
            pool.map(estimate_gradient, batch, [log_values] * BATCH_SIZE, seeds)
        )
        log_values = np.minimum(log_values, np.log(MAXIMA))
        mean = mean + SMOOTHING_FACTOR * (log_values - mean)
        if start % (10 * BATCH_SIZE) == 0:
            print(start, make_tuning(mean), flush=True)
    return make_tuning(mean)


def print_report(title: str, cases: list[Case], tuning: Tuning, pool: ProcessPoolExecutor) -> None:
    """Print the geometric mean of the size ratios under each metric."""
    ratios = list(pool.map(measure_size_ratios, cases, [tuning] * len(cases)))
    means = np.exp(np.log(ratios).mean(axis=0))
    cells = [f"{metric} {mean:.3f}" for metric, mean in zip(METRICS, means, strict=True)]
    print(title, *cells, sep="  ")


def main() -> None:
    """Fit on the images of the command line, and report before and after."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="+", type=Path, help="files or directories to fit on")
    parser.add_argument("--report", nargs="+", type=Path, required=True, help="others to report on")
    parser.add_argument("--steps", type=int, default=1500)
    args = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        training = list(pool.map(make_case, find_image_paths(args.images)))
        held_out = list(pool.map(make_case, find_image_paths(args.report)))
        print_report("Before:", held_out, DEFAULT_TUNING, pool)
        tuning = fit_tuning(training, args.steps, pool)
        print(tuning)
        print_report("After: ", held_out, tuning, pool)


if __name__ == "__main__":
    main()
