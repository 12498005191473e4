"""Measure quantize and its peers in the same run, and print Markdown tables.

python scripts/benchmark arrays photos/
python scripts/benchmark look graphics/ photos/ --held-out --group 'icons-*,emoji-*'
"""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from inputs import DEFAULT_IMAGES, find_image_paths
from settings import BenchmarkSettings

# Each suite is a module in `suites/` with a function `run_suite(settings)`.
SUITES = {
    "look": "bytes over pngquant plus oxipng at equal quality, and whether --quality is met",
    "totals": "the bytes of whole directories over pngquant plus oxipng, and over lossless",
    "web": "bytes over lossless WebP, and over AVIF at an equal score",
    "content": "how often characters, lines, solid colours and tints survive --quality",
    "error": "squared error against scikit-learn",
    "arrays": "speed and error at each effort against libimagequant",
    "dither": "speed against Pillow's Floyd-Steinberg",
    "directories": "speed on directories against pngquant",
    "files": "start-up, large files and memory",
    "cluster": "k-means and silhouettes against scikit-learn and faiss",
    "tiles": "palettes for tiles against tilequant",
    "gif": "bytes over gifski at equal quality, and speed; give it video files",
}


def parse_arguments() -> argparse.Namespace:
    """Return the options on the command line."""
    parser = argparse.ArgumentParser(
        "benchmark",
        description=__doc__,
        epilog="\n".join(f"{name:<13}{text}" for name, text in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suite", choices=SUITES, metavar="SUITE")
    add("images", nargs="*", type=Path, help="directories or files (default: images/)")
    add("--held-out", action="store_true", help="only each directory's 2nd, 4th, … file by name")
    add("--every", type=int, default=1, metavar="N", help="and of those, only every Nth")
    add("--effort", default="normal", help="for look")
    add(
        "--group",
        action="append",
        default=[],
        metavar="GLOB,…",
        help="for look, web: an additional row",
    )
    add("--graphics", type=Path, metavar="DIR", help="for directories: the inputs of --quality")
    add("--icons", type=Path, nargs="+", metavar="PATH", help="for directories: real icons")
    return parser.parse_intermixed_args()


def select_images(sources: list[Path], held_out: bool, step: int) -> dict[str, list[Path]]:
    """Return the input files, grouped by the name of their directory.

    `held_out` selects every second file of a directory, and `step` then subsamples those. A file
    that is listed in `sources` is always included.
    """
    by_directory: dict[str, list[Path]] = {}
    for source in sources:
        paths = find_image_paths([source])
        if source.is_dir():
            directory = source
            if held_out:
                paths = paths[1::2]
            paths = paths[::step]
        else:
            directory = source.parent
        by_directory.setdefault(directory.resolve().name, []).extend(paths)
    return by_directory


def main() -> None:
    """Run the suite that the command line names."""
    args = parse_arguments()
    by_directory = select_images(args.images or [DEFAULT_IMAGES], args.held_out, args.every)
    with tempfile.TemporaryDirectory() as temporary_directory:
        settings = BenchmarkSettings(
            paths_by_directory=by_directory,
            temporary_directory=Path(temporary_directory),
            effort=args.effort,
            groups=args.group,
            graphics=args.graphics,
            icons=args.icons,
        )
        # Only this suite is imported, so that only its peers need to be installed.
        import_module(f"suites.{args.suite}").run_suite(settings)


if __name__ == "__main__":
    main()
