"""Measure time, memory and squared error, and print the results as Markdown tables."""

import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

QUANTIZE = (sys.executable, "-m", "quantize")
PNGQUANT = Path(sysconfig.get_path("scripts"), "pngquant")
MIN_TIMED_CALLS = 2
EPSILON = 1e-9  # The lower bound of a geometric mean's terms, since zero has no logarithm.

# A program that runs its arguments as a command, and prints the seconds and the peak megabytes. A
# process's peak memory starts at its parent's, so it is started from this small intermediate one.
_MONITOR = """
import os, subprocess, sys, time
bytes_per_unit = 1 if sys.platform == "darwin" else 1024
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss * bytes_per_unit / 1e6)
sys.exit(status != 0)
"""


class ResourceUsage(NamedTuple):
    """The resources that a process used.

    Attributes:
        seconds: The wall-clock time.
        megabytes: The peak resident memory.
    """

    seconds: float
    megabytes: float


def time_call(function: Callable[[], Any], min_total_seconds: float = 0.15) -> float:
    """Return the median seconds per call, after a warm-up, over at least `min_total_seconds`."""
    function()
    times: list[float] = []
    while len(times) < MIN_TIMED_CALLS or sum(times) < min_total_seconds:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def time_process(*command: object, run_count: int = 3, stdin: bytes | None = None) -> ResourceUsage:
    """Run `command` `run_count` times, and return the usage of the fastest run."""
    monitored = [sys.executable, "-S", "-c", _MONITOR, *map(str, command)]
    usages = []
    for _ in range(run_count):
        output = subprocess.run(monitored, input=stdin, stdout=subprocess.PIPE, check=True).stdout
        seconds, megabytes = map(float, output.split())
        usages.append(ResourceUsage(seconds, megabytes))
    return min(usages)


def compute_geometric_mean(values: Iterable[float]) -> float:
    """Return the geometric mean of some non-negative values."""
    return float(np.exp(np.mean(np.log(np.maximum(list(values), EPSILON)))))


def compute_mse(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean over all pixels of the squared RGB distance, in 8-bit levels squared."""
    differences = first[..., :3].astype(np.float32) - second[..., :3]
    return 3 * float(np.square(differences).mean(dtype=np.float64))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table. Each row appears as soon as `rows` yields it."""
    print()
    print("|", " | ".join(header), "|")
    print("|" + "---|" * len(header))
    for row in rows:
        print("|", " | ".join(map(_format_cell, row)), "|", flush=True)


def _format_cell(value: Any) -> str:
    """Return a value as text. A float below 100 gets three significant digits."""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return str(value)
