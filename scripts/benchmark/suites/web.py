"""Compare quantize's file sizes with those of other web formats: lossless WebP, and AVIF.

AVIF is written without chroma subsampling, which suits graphics, and is compared at the SSIMULACRA2
score of quantize's file. Lossless WebP has no error, so its size is compared directly.
"""

from concurrent.futures import ProcessPoolExecutor
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from inputs import load_image
from measure import compute_geometric_mean, print_table
from metrics import measure_ssimulacra2
from peers import encode_uncompressed_png
from PIL import Image
from settings import BenchmarkSettings

import quantize

QUALITY = 80
AVIF_QUALITIES = (20, 40, 60, 75, 90, 100)


def _encode_with_pillow(pixels: np.ndarray, format_name: str, **options: Any) -> bytes:
    """Return the encoded file of RGBA `pixels`, without an alpha channel if they are opaque."""
    is_opaque = pixels[..., 3].min() == 255
    file = BytesIO()
    Image.fromarray(pixels[..., :3] if is_opaque else pixels).save(file, format_name, **options)
    return file.getvalue()


def _compute_score(pixels: np.ndarray, data: bytes) -> float:
    return measure_ssimulacra2(pixels, load_image(BytesIO(data), "RGBA"))


def _interpolate_avif_size(pixels: np.ndarray, score: float) -> float:
    """Return AVIF's size at a score, or its size at the nearest score that it can reach."""
    files = [
        _encode_with_pillow(pixels, "AVIF", quality=quality, subsampling="4:4:4", max_threads=1)
        for quality in AVIF_QUALITIES
    ]
    scores = np.maximum.accumulate([_compute_score(pixels, file) for file in files])
    return float(np.exp(np.interp(score, scores, np.log([len(file) for file in files]))))


def _compare_image(path: Path) -> list[float]:
    """Return the size ratios of quantize's PNG to each peer format, and then those of its WebP."""
    pixels = load_image(path, "RGBA")
    lossless_size = len(_encode_with_pillow(pixels, "WEBP", lossless=True))
    result = quantize.quantize(encode_uncompressed_png(pixels), quality=QUALITY, jobs=1)
    png = result.to_bytes()
    avif_size = _interpolate_avif_size(pixels, _compute_score(pixels, png))
    sizes = [len(png), len(result.to_bytes("webp"))]
    return [size / peer_size for size in sizes for peer_size in (lossless_size, avif_size)]


def run_suite(settings: BenchmarkSettings) -> None:
    """Print a table with a row for each directory, and one for each `--group`."""
    with ProcessPoolExecutor() as pool:
        ratios = dict(zip(settings.paths, pool.map(_compare_image, settings.paths), strict=True))
    rows = []
    for name, paths in settings.paths_by_row.items():
        columns = np.transpose([ratios[path] for path in paths])
        rows.append(
            [name, len(paths), *(f"{compute_geometric_mean(column):.2f}" for column in columns)]
        )
    comparisons = ["PNG over lossless WebP", "over AVIF", "WebP over lossless WebP", "over AVIF"]
    print_table([f"our bytes at quality {QUALITY}", "images", *comparisons], rows)
