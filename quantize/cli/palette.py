"""`quantize palette`: print the dominant colours of images, with their pixel fractions."""

import argparse
import json
import sys
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from ..batch.policy import STREAM
from ..errors import BadValueError, QuantizeError
from ..keywords import make_options
from ..palette_files import get_palette_format, save_palette
from .arguments import Parser, add_common_options, check_side_outputs
from .messages import (
    EXIT_FAILURE,
    UsageError,
    convert_usage_errors,
    escape_unprintable,
    format_swatch,
    prefix_errors,
    print_error,
)

if TYPE_CHECKING:
    from ..image.source import StillImage
    from ..methods.dominant import DominantColors

DESCRIPTION = """\
Print an image's dominant colours, largest share first. Transparent pixels do not count.

examples:
  quantize palette photo.jpg -k 6
  quantize palette products/ --ignore-background --json
  quantize palette photo.jpg --save-palette photo.gpl --plot colours.png"""
DEFAULT_COLOR_COUNT = 6


def main(arguments: list[str]) -> int:
    """Print a palette for each input, or one for all, and return the exit status.

    An input that cannot be read is reported, and does not stop the other palettes.
    """
    args = _parse_arguments(arguments)
    files = _find_image_files(args.inputs)
    # Each group of files gets one palette, under a title.
    groups = [(name, [name]) for name in files]
    if args.shared_palette:
        groups = [(", ".join(args.inputs), files)]
    is_single_file = files == args.inputs[:1]
    should_print_titles = not (is_single_file or args.shared_palette)
    with convert_usage_errors():
        options = make_options(vars(args))
        _check_outputs(args, files, palette_count=len(groups))

    from ..methods.dominant import compute_dominant_colors

    # The images are read once for each pass, but standard input can be read only once.
    stdin_bytes = sys.stdin.buffer.read() if STREAM in args.inputs else b""
    status = 0
    for title, names in groups:
        read_images = partial(_read_images, names, stdin_bytes, options.max_pixels)
        try:
            dominant = compute_dominant_colors(read_images, options, args.ignore_background)
        except QuantizeError as error:
            print_error(str(error))
            status = EXIT_FAILURE
            continue
        if args.json:
            _print_json(dominant, title)
        else:
            _print_colors(dominant, title if should_print_titles else None)
        if args.save_palette:
            save_palette(dominant.palette, args.save_palette, force=args.force)
        if args.plot:
            from ..figures import palette, save_figure

            pixels = next(read_images()).pixels if len(names) == 1 else None
            save_figure(palette(dominant, pixels), args.plot, force=args.force)
    return status


def _parse_arguments(arguments: list[str]) -> argparse.Namespace:
    """Return the parsed arguments, which name at least one input."""
    parser = Parser("palette", "IMAGE... [options]", DESCRIPTION)
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="IMAGE",
        help="files, directories, patterns, or - for standard input",
    )
    parser.add_argument(
        "-k",
        "--colors",
        dest="k",
        type=int,
        default=DEFAULT_COLOR_COUNT,
        metavar="N",
        help=f"the number of colours (default: {DEFAULT_COLOR_COUNT})",
    )
    parser.add_argument(
        "--ignore-background",
        action="store_true",
        help="leave out a plain background that reaches the border",
    )
    add_common_options(parser, "--shared-palette", "--save-palette", "--plot", "--force", "--json")
    add_common_options(parser, "--effort", "--seed", "--max-pixels")
    args = parser.parse_intermixed_args(arguments)
    if not args.inputs:
        parser.error("name an image")
    return args


def _find_image_files(inputs: list[str]) -> list[str]:
    """Return the files that the inputs name, and the images in the directories and patterns."""
    from ..batch.find import Origin, find_inputs
    from ..batch.task import has_image_name

    found = find_inputs(inputs, output=None)
    files = [
        file.path for file in found if file.origin is Origin.NAMED or has_image_name(file.path)
    ]
    if not files:
        raise BadValueError(f"found no images in {', '.join(inputs)}")
    return files


def _check_outputs(args: argparse.Namespace, files: list[str], palette_count: int) -> None:
    """Raise a QuantizeError if `--save-palette` or `--plot` is invalid for these inputs."""
    if palette_count > 1 and (args.save_palette or args.plot):
        raise UsageError("--save-palette and --plot with several images need --shared-palette")
    check_side_outputs(files, args.plot, args.save_palette)
    if args.save_palette:
        get_palette_format(args.save_palette)  # It raises for an unknown suffix.


def _read_images(names: list[str], stdin_bytes: bytes, max_pixels: int) -> Iterator[StillImage]:
    """Yield every frame of the named inputs, reading one file at a time."""
    from ..formats.read import read_image

    for name in names:
        with prefix_errors(name):
            source = read_image(stdin_bytes if name == STREAM else name, max_pixels)
            yield from source.iter_images()


def _print_json(dominant: DominantColors, title: str) -> None:
    """Print the colours and their pixel fractions as one line of JSON."""
    record = {"input": title, "palette": dominant.hex, "shares": dominant.shares.tolist()}
    print(json.dumps(record))


def _print_colors(dominant: DominantColors, title: str | None) -> None:
    """Print a line for each colour, indented below the title if there is one."""
    indent = ""
    if title is not None:
        print(escape_unprintable(title))
        indent = "  "
    for hex_code, fraction in zip(dominant.hex, dominant.shares, strict=True):
        print(f"{indent}{format_swatch(hex_code, sys.stdout)}{hex_code} {fraction:6.1%}")
