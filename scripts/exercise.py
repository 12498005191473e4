"""The k-means exercise: cluster points in the plane, and then compress the bird.

Change the settings below, and run it again. Each run replaces the figures in OUTPUT_DIRECTORY.

    python3 scripts/bootstrap.py python scripts/exercise.py
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import quantize
from quantize import figures

# The points are drawn from isotropic Gaussian blobs.
BLOB_MEANS = [(2, 5), (3, 1), (6, 3)]
BLOB_STANDARD_DEVIATION = 0.6
POINTS_PER_BLOB = 100
# k is the length of this list.
INITIAL_CENTROIDS = [(3, 3), (6, 2), (8, 5)]
IMAGE_PATH = Path(__file__).parents[1] / "images/bird_small.png"
COLOR_COUNT = 16
ANIMATED_ITERATIONS = 10
OUTPUT_DIRECTORY = Path("exercise-output")


def save_figure(figure: Figure, name: str) -> None:
    """Save `figure` in OUTPUT_DIRECTORY, overwriting any file called `name`."""
    figures.save_figure(figure, OUTPUT_DIRECTORY / name, force=True)
    print(f"  Saved {OUTPUT_DIRECTORY / name}")


def make_points() -> np.ndarray:
    """Return (n, 2) random points, which are the same on every run."""
    rng = np.random.default_rng(0)
    blobs = [rng.normal(mean, BLOB_STANDARD_DEVIATION, (POINTS_PER_BLOB, 2)) for mean in BLOB_MEANS]
    return np.vstack(blobs)


def run_one_iteration(points: np.ndarray) -> None:
    """Run the two steps of k-means once, and print their results."""
    print("One round of k-means")
    labels = quantize.assign(points, INITIAL_CENTROIDS)
    print("  Nearest centroid of the first five points:", labels[:5].tolist())
    centroids = quantize.update_centroids(points, labels, len(INITIAL_CENTROIDS))
    print("  Centroids after the update:", centroids.round(3).tolist())


def run_to_convergence(points: np.ndarray) -> None:
    """Repeat the two steps until the centroids stop moving, and draw their paths."""
    fit = quantize.kmeans(points, len(INITIAL_CENTROIDS), init=INITIAL_CENTROIDS, history=True)
    print(f"k-means ends after {fit.n_iter} rounds, with an inertia of {fit.inertia:.1f}")
    print("  Centroids:", fit.centroids.round(3).tolist())
    save_figure(figures.clusters(points, fit), "clusters.png")
    save_figure(figures.convergence(fit), "convergence.png")
    figures.iterations(points, fit).save(
        OUTPUT_DIRECTORY / "iterations.gif", writer="quantize", dpi=80
    )


def choose_k(points: np.ndarray) -> None:
    """Try each k from 1 to 10, and draw the error against k."""
    curve = quantize.elbow(points, range(1, 11))
    print("The elbow method suggests", f"k = {curve.suggested}" if curve.suggested else "no k")
    save_figure(figures.elbow(curve), "elbow.png")


def compress_image() -> None:
    """Reduce the image to COLOR_COUNT colours, count the bits, and draw before and after."""
    result = quantize.quantize(IMAGE_PATH, k=COLOR_COUNT)
    bits = result.bits
    title = f"{IMAGE_PATH.name} in {COLOR_COUNT} colours"
    print(f"{title}: {bits.original:,} bits become {bits.compressed:,}")
    save_figure(figures.comparison(IMAGE_PATH, result), "comparison.png")
    save_figure(figures.color_space(IMAGE_PATH, result), "color-space.png")
    save_figure(figures.series(IMAGE_PATH), "series.png")
    fit = quantize.kmeans(
        quantize.load_pixels(IMAGE_PATH),
        COLOR_COUNT,
        "random",
        max_iter=ANIMATED_ITERATIONS,
        history=True,
    )
    animation = figures.iterations(IMAGE_PATH, fit)
    animation.save(OUTPUT_DIRECTORY / "bird-iterations.gif", writer="quantize", dpi=80)


def main() -> None:
    """Run the parts of the exercise in order."""
    points = make_points()
    run_one_iteration(points)
    run_to_convergence(points)
    choose_k(points)
    compress_image()


if __name__ == "__main__":
    main()
