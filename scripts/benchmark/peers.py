"""Run quantize and its peers, which are the other quantizers, through one interface.

The `prepare_*` functions take RGB pixels and a number of colours, and return a `Quantizer`. They
convert the input beforehand, so that the conversion is not timed.
"""

import io
import subprocess
from collections.abc import Callable
from typing import Any

import numpy as np
from inputs import load_image
from measure import PNGQUANT, compute_mse
from metrics import RatePoint, measure_errors
from PIL import Image

# Quantizes one image, and returns its palette and the index of each pixel.
Quantizer = Callable[[], tuple[np.ndarray, np.ndarray]]

PNGQUANT_QUALITIES = ("0-80", "0-95")  # Its two usual settings.
OXIPNG_LEVEL = 2
SCIKIT_LEARN_TOLERANCE = 1e-4  # The default of `KMeans`.


def prepare_quantize(pixels: np.ndarray, k: int, **options: Any) -> Quantizer:
    """Return a quantizer that calls `quantize.quantize` with `options`."""
    import quantize

    def run_quantizer() -> tuple[np.ndarray, np.ndarray]:
        result = quantize.quantize(pixels, k, **options)
        return result.palette, result.indices

    return run_quantizer


def prepare_libimagequant(pixels: np.ndarray, k: int) -> Quantizer:
    """Return a quantizer that uses libimagequant, without dithering."""
    import imagequant

    height, width = pixels.shape[:2]
    rgba = Image.fromarray(pixels).convert("RGBA").tobytes()

    def run_quantizer() -> tuple[np.ndarray, np.ndarray]:
        indices, palette = imagequant.quantize_raw_rgba_bytes(
            rgba, width, height, dithering_level=0.0, max_colors=k
        )
        return np.array(palette, np.uint8).reshape(-1, 4), np.frombuffer(indices, np.uint8)

    return run_quantizer


def prepare_octree(pixels: np.ndarray, k: int) -> Quantizer:
    """Return a quantizer that uses Pillow's fast octree."""
    image = Image.fromarray(pixels)

    def run_quantizer() -> tuple[np.ndarray, np.ndarray]:
        result = image.quantize(k, Image.Quantize.FASTOCTREE)
        return np.array(result.getpalette(), np.uint8).reshape(-1, 3), np.asarray(result)

    return run_quantizer


def prepare_scikit_learn(pixels: np.ndarray, k: int, n_init: int = 1) -> Quantizer:
    """Return a quantizer that takes the best of `n_init` runs of scikit-learn's `KMeans`.

    It clusters the distinct colours, weighted by their counts, which is the same problem as
    clustering the pixels and takes less time. The centroids are rounded to 8 bits, as in a file.
    """
    from sklearn.cluster import KMeans
    from sklearn.metrics import pairwise_distances_argmin

    def run_quantizer() -> tuple[np.ndarray, np.ndarray]:
        colors = pixels.reshape(-1, 3)
        packed = colors @ np.array([1, 2**8, 2**16])
        _, first_occurrence, inverse, counts = np.unique(
            packed, return_index=True, return_inverse=True, return_counts=True
        )
        distinct = colors[first_occurrence].astype(np.float32)
        # The tolerance is relative to the variance, which `KMeans` computes without the weights.
        tolerance = SCIKIT_LEARN_TOLERANCE * colors.var(axis=0).sum() / distinct.var(axis=0).sum()
        model = KMeans(k, n_init=n_init, tol=tolerance, random_state=0)
        model.fit(distinct, sample_weight=counts)
        palette = model.cluster_centers_.round()
        return palette, pairwise_distances_argmin(distinct, palette)[inverse]

    return run_quantizer


def measure_quantizer_error(quantizer: Quantizer, pixels: np.ndarray) -> float:
    """Run a quantizer, and return the mean squared RGB distance of its result from `pixels`."""
    palette, indices = quantizer()
    return compute_mse(pixels, palette[indices.reshape(pixels.shape[:2])])


def encode_uncompressed_png(pixels: np.ndarray) -> bytes:
    """Return the pixels as a PNG file without compression."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=0)
    return file.getvalue()


def run_pngquant_and_oxipng(png: bytes, quality: str) -> bytes:
    """Return a PNG file after pngquant, at its `quality`, and oxipng."""
    import oxipng

    quantized = subprocess.check_output([PNGQUANT, "--quality", quality, "-"], input=png)
    return oxipng.optimize_from_memory(quantized, level=OXIPNG_LEVEL)


def measure_pngquant_and_oxipng(pixels: np.ndarray) -> list[RatePoint]:
    """Return the size and errors of RGBA pixels after pngquant and oxipng, at each quality."""
    source = encode_uncompressed_png(pixels)
    points = []
    for quality in PNGQUANT_QUALITIES:
        optimized = run_pngquant_and_oxipng(source, quality)
        decoded = load_image(io.BytesIO(optimized), "RGBA")
        points.append(RatePoint(len(optimized), measure_errors(pixels, decoded)))
    return points
