"""Compare the command's speed on directories with pngquant's, as whole processes on all cores."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import oxipng
from inputs import add_oval_alpha, find_image_paths, load_image, write_png
from measure import PNGQUANT, QUANTIZE, print_table, time_process
from PIL import Image
from settings import BenchmarkSettings

PHOTO_COUNT = 48
ICON_COUNT = 5000
ICON_SIDES = (16, 24, 32, 48, 64, 128)  # In pixels, for icons that are made from photographs.
CORE_COUNT = os.cpu_count() or 1
# The approximate number of pngquant processes per core, among which the files are divided.
PNGQUANT_RUNS_PER_CORE = 10


class Case(NamedTuple):
    """One row of the table.

    Attributes:
        directory: The directory of PNG files that both programs are given.
        quantize_options: The options of quantize.
        pngquant_options: The options of pngquant.
        should_run_oxipng: Whether oxipng is run on pngquant's results, and counted in its time.
    """

    directory: Path
    quantize_options: str
    pngquant_options: str
    should_run_oxipng: bool = False


def _write_images(directory: Path, images: Iterable[np.ndarray], min_file_count: int = 0) -> Path:
    """Write `images` into `directory`, add hard links up to `min_file_count`, and return it."""
    files = [write_png(pixels, directory / f"{index}.png") for index, pixels in enumerate(images)]
    for index in range(len(files), min_file_count):
        os.link(files[index % len(files)], directory / f"{index}.png")
    return directory


def _generate_icons(settings: BenchmarkSettings) -> Iterator[np.ndarray]:
    """Yield the RGBA icons of `--icons`, or else oval thumbnails of the input images."""
    if settings.icons:
        for path in find_image_paths(settings.icons):
            yield load_image(path, "RGBA")
        return
    for path in settings.paths:
        photo = Image.fromarray(load_image(path))
        for side in ICON_SIDES:
            yield add_oval_alpha(np.asarray(photo.resize((side, side))))


def _time_quantize(case: Case) -> float:
    """Return the time of the faster of two runs of quantize, since the first may compile."""
    command = [*QUANTIZE, case.directory, *case.quantize_options.split()]
    outputs = [case.directory.with_name("out0"), case.directory.with_name("out1")]
    times = [time_process(*command, "-o", output, run_count=1).seconds for output in outputs]
    for output in outputs:
        shutil.rmtree(output)
    return min(times)


def _time_pngquant(case: Case) -> float:
    """Return the time of pngquant on all cores, plus that of oxipng if the case includes it."""
    inputs = sorted(case.directory.iterdir())
    files_per_run = len(inputs) // (PNGQUANT_RUNS_PER_CORE * CORE_COUNT) + 1
    xargs = ["xargs", "-0", f"-P{CORE_COUNT}", f"-n{files_per_run}"]
    command = [*xargs, PNGQUANT, *case.pngquant_options.split()]
    seconds = time_process(*command, stdin=b"\0".join(map(bytes, inputs)), run_count=1).seconds
    outputs = set(case.directory.iterdir()).difference(inputs)  # pngquant writes beside its inputs.
    if case.should_run_oxipng:
        seconds += _time_oxipng(outputs)
    for path in outputs:
        path.unlink()
    return seconds


def _time_oxipng(paths: Iterable[Path]) -> float:
    """Return the time that oxipng takes to recompress some files in place, on all cores."""
    with ProcessPoolExecutor(CORE_COUNT) as pool:
        list(pool.map(abs, range(CORE_COUNT)))  # Start the workers before the timer.
        start = time.perf_counter()
        list(pool.map(partial(oxipng.optimize, level=2), paths))
        return time.perf_counter() - start


def _prepare_cases(settings: BenchmarkSettings) -> list[Case]:
    """Write directories of photographs, icons and graphics, and return the cases that use them."""
    temporary_directory = settings.temporary_directory
    photos = _write_images(
        temporary_directory / "photos", map(load_image, settings.paths), PHOTO_COUNT
    )
    icons = _write_images(temporary_directory / "icons", _generate_icons(settings), ICON_COUNT)
    graphics_paths = find_image_paths([settings.graphics]) if settings.graphics else settings.paths
    graphics = _write_images(
        temporary_directory / "graphics", (load_image(path, "RGBA") for path in graphics_paths)
    )
    return [
        Case(graphics, "--quality 80", "--quality 0-80", should_run_oxipng=True),
        Case(photos, "--quality 70", "--quality 0-80", should_run_oxipng=True),
        Case(icons, "--quality 80", "--quality 0-80", should_run_oxipng=True),
        Case(photos, "--tune visual -k 256", "256"),
        Case(photos, "-k 16", "--nofs 16"),
        Case(icons, "-k 16", "--nofs 16"),
    ]


def _measure_row(case: Case) -> list[Any]:
    """Time both programs, and return the case's row of the table."""
    seconds = _time_quantize(case)
    peer_seconds = _time_pngquant(case)
    name = f"{len(os.listdir(case.directory)):,} {case.directory.name}, `{case.quantize_options}`"
    peer = f"`pngquant {case.pngquant_options}`"
    if case.should_run_oxipng:
        peer += ", then oxipng"
    return [name, peer, seconds, peer_seconds, peer_seconds / seconds]


def run_suite(settings: BenchmarkSettings) -> None:
    """Print the table."""
    header = ["directory", "peer", "ours, s", "peer, s", "speed-up"]
    print_table(header, map(_measure_row, _prepare_cases(settings)))
