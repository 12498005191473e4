"""`quantize compile`: compile every kernel now, instead of on its first use."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import FileError
from .arguments import Parser
from .messages import escape_unprintable

if TYPE_CHECKING:
    from ..jit.targets import CpuTarget

DESCRIPTION = """\
Compile the inner loops now, so that no later run has to wait. A wheel is compiled already.

examples:
  quantize compile                       for this CPU, into the cache
  quantize compile --into /opt/kernels   for any recent CPU; then set QUANTIZE_CACHE_DIR to it"""


def main(arguments: list[str]) -> int:
    """Compile the kernels into the cache or the `--into` directory, and return the exit status."""
    parser = Parser("compile", "[--into DIR]", DESCRIPTION)
    parser.add_argument(
        "--into", type=Path, metavar="DIR", help="a directory for QUANTIZE_CACHE_DIR"
    )
    args = parser.parse_args(arguments)

    from ..jit import build, cache, variants

    if not args.into and all(
        cache.find_object_file(*variant) for variant in variants.list_all_variants()
    ):
        print("Everything is compiled already.")
        return 0
    # --into is for container images, which are often built on one kind of CPU and run on another.
    targets = _choose_targets(is_portable=args.into is not None)
    directory = args.into or cache.get_cache_directory()
    reason = cache.check_cache_directory(directory)
    if reason:
        message = (
            f"{directory}: {reason}"
            if args.into
            else cache.format_unusable_message(directory, reason)
        )
        raise FileError(message)
    print(
        f"Compiling into {escape_unprintable(str(directory))}; this may take a minute.", flush=True
    )
    kernel_count = build.compile_all_variants(directory, targets)
    print(f"Done: {kernel_count} kernels.")
    return 0


def _choose_targets(is_portable: bool) -> list[CpuTarget]:
    """Return the targets of this platform's wheel if `is_portable` and this CPU supports one.

    Otherwise, return only the native target.
    """
    from ..jit import targets

    if is_portable and targets.get_portable_targets():
        return list(targets.PLATFORMS[targets.get_platform_name()].targets)
    return [targets.get_native_target()]
