"""Time whole processes on single files at 16 colours: a tiny one for start-up, and large ones."""

import sys
from pathlib import Path
from typing import Any

from inputs import BIRD, make_photo, write_png
from measure import PNGQUANT, QUANTIZE, print_table, time_process
from settings import BenchmarkSettings

PILLOW_ONE_LINER = (
    "import sys, numpy, PIL.Image as I; I.open(sys.argv[1]).quantize(16).save(sys.argv[2])"
)
START_UP_RUN_COUNT = 7
LARGE_MEGAPIXELS = (2.4, 24)


def _build_quantize_command(source: Path, output: Path) -> list[object]:
    """Return the command with which quantize reduces a file to its default of 16 colours."""
    return [*QUANTIZE, source, "--force", "-o", output]


def _build_pngquant_command(source: Path, output: Path) -> list[object]:
    """Return the command with which pngquant reduces a file to 16 colours, without dithering."""
    return [PNGQUANT, "--nofs", 16, "--force", "--output", output, source]


def _measure_start_up_rows(output: Path) -> list[list[Any]]:
    """Return a row for each peer on the bird, which is so small that start-up dominates."""
    peer_commands = {
        "Pillow one-liner": [sys.executable, "-c", PILLOW_ONE_LINER, BIRD, output],
        "pngquant": _build_pngquant_command(BIRD, output),
    }
    command = _build_quantize_command(BIRD, output)
    seconds = time_process(*command, run_count=START_UP_RUN_COUNT).seconds
    rows = []
    for name, command in peer_commands.items():
        peer_seconds = time_process(*command, run_count=START_UP_RUN_COUNT).seconds
        rows.append([name, seconds, peer_seconds, seconds / peer_seconds])
    return rows


def _measure_large_file_row(
    settings: BenchmarkSettings, megapixels: float, output: Path
) -> list[Any]:
    """Return the row that compares time, size and memory with pngquant's on one photograph."""
    pixels = make_photo(settings.paths, megapixels)
    source = write_png(pixels, settings.temporary_directory / "in.png", compress_level=1)
    usage = time_process(*_build_quantize_command(source, output))
    size = output.stat().st_size
    peer_usage = time_process(*_build_pngquant_command(source, output), run_count=1)
    peer_size = output.stat().st_size
    speed = peer_usage.seconds / usage.seconds
    size_ratio = size / peer_size
    return [megapixels, usage.seconds, speed, size_ratio, usage.megabytes, peer_usage.megabytes]


def run_suite(settings: BenchmarkSettings) -> None:
    """Print a table for start-up, and another for large files."""
    output = settings.temporary_directory / "out.png"
    print_table(
        ["the bird, beside", "ours, s", "peer, s", "ours / peer"], _measure_start_up_rows(output)
    )
    header = [
        "PNG to PNG, MP",
        "s",
        "speed over pngquant --nofs 16",
        "bytes over it",
        "peak MB",
        "its MB",
    ]
    rows = [
        _measure_large_file_row(settings, megapixels, output) for megapixels in LARGE_MEGAPIXELS
    ]
    print_table(header, rows)
