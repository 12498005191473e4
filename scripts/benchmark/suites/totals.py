"""Compare the total bytes of whole directories, and the files for which no palette is enough."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from measure import print_table
from peers import run_pngquant_and_oxipng
from settings import BenchmarkSettings

import quantize

QUALITIES = 80, 90
PNGQUANT_QUALITY = "0-80"


class FileSizes(NamedTuple):
    """The sizes of one image's files, in bytes."""

    actual: int
    peer: int
    lossless: int | None  # None if a palette reaches the quality


def _measure_file(quality: int, data: bytes) -> FileSizes:
    """Return the sizes for a PNG file, which both tools get as it is."""
    result = quantize.quantize(data, quality=quality, jobs=1)
    lossless = None
    if not result.reached:
        lossless = len(quantize.quantize(data, quality=100, jobs=1).to_bytes())
    peer = len(run_pngquant_and_oxipng(data, PNGQUANT_QUALITY))
    return FileSizes(len(result.to_bytes()), peer, lossless)


def _measure_row(name: str, paths: list[Path], quality: int) -> list[Any]:
    """Return the row for the distinct PNG files among `paths`."""
    files = {path.read_bytes() for path in paths if path.suffix.lower() == ".png"}
    with ProcessPoolExecutor() as pool:
        sizes = list(pool.map(partial(_measure_file, quality), files))
    total_ratio = sum(size.actual for size in sizes) / sum(size.peer for size in sizes)
    ratios = [size.actual / size.lossless for size in sizes if size.lossless]
    summary = [sum(ratios) / len(ratios), max(ratios)] if ratios else ["", ""]
    return [name, len(files), quality, total_ratio, len(ratios), *summary]


def run_suite(settings: BenchmarkSettings) -> None:
    """Print a table with a row for each directory and quality."""
    header = ["directory", "files", "quality", f"total / pngquant {PNGQUANT_QUALITY} + oxipng"]
    header += ["beyond a palette", "mean / lossless", "worst / lossless"]
    rows = settings.paths_by_row.items()
    print_table(header, (_measure_row(*row, quality) for row in rows for quality in QUALITIES))
