"""Compile kernels in parallel, each only once, even if several processes need it.

Numba compiles one function at a time in a process, so helper processes, which run this module as
their main program, share the list of variants. A file lock marks each variant in progress.
"""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock, Timeout

from . import cache, notices
from .cache import ObjectFile
from .signature import Kernel, Variant
from .targets import CpuTarget, get_native_target
from .variants import KERNEL_GROUPS, list_all_variants, list_likely_variants, list_variants

MAX_HELPER_COUNT = 8  # Helper processes that compile the full list of variants.
MAX_HELPERS_PER_GROUP = 3  # Processes that compile one group of kernels during a first run.
FIRST_RUN_NOTICE = (
    "compiling for this machine, first run only; `quantize compile` compiles everything ahead"
)

# The helper processes by index in `KERNEL_GROUPS`. These references keep their standard input open;
# a helper exits when it is closed.
_group_helpers: dict[int, list[subprocess.Popen[bytes]]] = {}


def compile_on_demand(function: Kernel, variant: Variant) -> ObjectFile:
    """Return a variant's object file for this machine, and store it in the cache if possible.

    If another process is compiling the same variant, wait for its result. If the cache cannot be
    used, warn the user and compile in memory.
    """
    assert variant in list_variants(function), f"{function.__name__} {variant} is not on the list"
    directory = cache.get_cache_directory()
    target = get_native_target()
    if reason := cache.check_cache_directory(directory):
        notices.send_notice_once(cache.format_unusable_message(directory, reason), warn=True)
        return _compile_variant(function, variant, target)

    _start_group_helpers(function, directory, target)
    symbol = cache.get_symbol(function, variant, target)
    object_file = None
    try:
        with _create_file_lock(directory, symbol, blocking=True):
            object_file = cache.find_object_file(function, variant)
            if object_file is None:
                notices.send_notice_once(FIRST_RUN_NOTICE)
                object_file = _compile_variant(function, variant, target)
                cache.write_object_file(directory, object_file)
    except OSError as error:
        notices.send_notice_once(
            cache.format_unusable_message(directory, cache.describe_os_error(error)), warn=True
        )
    # There is no object file yet if the lock could not be created.
    return object_file or _compile_variant(function, variant, target)


def compile_all_variants(directory: Path, targets: list[CpuTarget]) -> int:
    """Compile every variant for each of `targets` into `directory`, and return the file count."""
    helpers = _start_helpers(directory, targets, group_index=None, max_count=MAX_HELPER_COUNT)
    # The helpers start at the front of the list, and this process at the back.
    variants = list_all_variants()[::-1]
    _compile_missing_variants(variants, directory, targets, blocking=False)
    # The second pass waits for the variants that other processes are still compiling.
    _compile_missing_variants(variants, directory, targets, blocking=True)
    for helper in helpers:
        helper.communicate()
    return len(variants) * len(targets)


def _compile_variant(function: Kernel, variant: Variant, target: CpuTarget) -> ObjectFile:
    """Compile a variant in this process. Numba is imported on the first call."""
    from .compiler import compile_object

    symbol = cache.get_symbol(function, variant, target)
    return ObjectFile(symbol, compile_object(function, variant, symbol, target))


def _create_file_lock(directory: Path, name: str, blocking: bool) -> FileLock:
    """Return an inter-process lock. Unless `blocking`, acquiring a held lock raises Timeout."""
    return FileLock(directory / "locks" / name, timeout=-1 if blocking else 0)


def _compile_missing_variants(
    variants: Iterable[tuple[Kernel, Variant]],
    directory: Path,
    targets: list[CpuTarget],
    blocking: bool,
) -> None:
    """Compile the variants missing from `directory`. Unless `blocking`, skip the locked ones."""
    for function, variant in variants:
        symbols = [cache.get_symbol(function, variant, target) for target in targets]
        # One lock covers all targets, since they share the work of Numba's front end.
        with contextlib.suppress(Timeout), _create_file_lock(directory, symbols[0], blocking):
            for symbol, target in zip(symbols, targets, strict=True):
                if not cache.read_object_code(directory, symbol):
                    cache.write_object_file(directory, _compile_variant(function, variant, target))


def _start_group_helpers(function: Kernel, directory: Path, target: CpuTarget) -> None:
    """Start helper processes on the first group that contains `function`, once per group."""
    groups = (index for index, names in enumerate(KERNEL_GROUPS) if function.__name__ in names)
    group_index = next(groups, None)
    if group_index is None or group_index in _group_helpers:
        return
    if (os.process_cpu_count() or 1) <= MAX_HELPERS_PER_GROUP + 1:
        _stop_group_helpers()
    helpers = _start_helpers(directory, [target], group_index, MAX_HELPERS_PER_GROUP)
    _group_helpers[group_index] = helpers


def _stop_group_helpers() -> None:
    """Signal the helpers of earlier groups to exit after their current kernel, to free cores."""
    for helper in itertools.chain(*_group_helpers.values()):
        assert helper.stdin
        with contextlib.suppress(OSError):  # It may have exited already.
            os.write(helper.stdin.fileno(), b"\n")


def _start_helpers(
    directory: Path, targets: list[CpuTarget], group_index: int | None, max_count: int
) -> list[subprocess.Popen[bytes]]:
    """Start and return one helper process per additional core, at most `max_count`.

    They compile the likely variants of `KERNEL_GROUPS[group_index]`, or all variants for None.
    """
    has_interpreter = sys.executable and not getattr(sys, "frozen", False)
    if not has_interpreter:
        return []
    package_parent = str(Path(__file__).parents[2])
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([package_parent, *filter(None, sys.path)]),
        "OPENBLAS_NUM_THREADS": "1",
    }
    helpers = []
    for helper_index in range(min((os.process_cpu_count() or 1) - 1, max_count)):
        arguments = json.dumps([str(directory), targets, group_index, helper_index])
        helper = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment,
        )
        helpers.append(helper)
    return helpers


def _monitor_parent(stop_event: threading.Event) -> None:
    """Set `stop_event` when the parent writes to standard input, and exit at end of file."""
    while os.read(0, 1):
        stop_event.set()
    os._exit(0)


def _run_helper(arguments: str) -> None:
    """Run a helper process. `arguments` is the JSON array from `_start_helpers`."""
    directory_name, target_fields, group_index, helper_index = json.loads(arguments)
    directory = Path(directory_name)
    targets = [CpuTarget(*fields) for fields in target_fields]
    stop_event = threading.Event()
    threading.Thread(target=_monitor_parent, args=[stop_event], daemon=True).start()
    # The workers of a batch all start helpers at once. Only one helper per index continues.
    lock = _create_file_lock(directory, f"helper-{group_index}-{helper_index}", blocking=False)
    with contextlib.suppress(Timeout), lock:
        variants = list_all_variants() if group_index is None else list_likely_variants(group_index)
        pending = itertools.takewhile(lambda _: not stop_event.is_set(), variants)
        _compile_missing_variants(pending, directory, targets, blocking=False)


if __name__ == "__main__":
    _run_helper(sys.argv[1])
