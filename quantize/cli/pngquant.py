"""`quantize-pngquant`: the quantizer with pngquant's flags, output names and exit statuses."""

import argparse
import contextlib
import os
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .. import __version__
from ..errors import QuantizeError
from ..options.choices import MAX_COLORS
from . import run as run_command
from .arguments import Parser
from .messages import UsageError, print_error

if TYPE_CHECKING:
    from ..options import Color
    from ..result import Result

DESCRIPTION = "Run quantize with pngquant's flags, output names and exit statuses."
# pngquant's exit statuses.
BAD_USAGE = 1
READ_ERROR = 2
INVALID_VALUE = 4
NOT_OVERWRITING = 15
CANNOT_WRITE = 16
NOT_A_PNG = 25
TOO_LARGE = 98
TOO_LOW_QUALITY = 99

PNG_SIGNATURE = b"\x89PNG"
# The highest of pngquant's speeds for each of these efforts. Its default, 4, is thus "normal".
MAX_SPEED_FOR_BEST = 2
MAX_SPEED_FOR_NORMAL = 7
# At this speed, pngquant does not dither.
MAX_SPEED = 11


class InvalidValueError(UsageError):
    """A flag has an invalid value. pngquant's exit status differs from that of an unknown flag."""


class _ConversionError(Exception):
    """The conversion of one file failed. `status` is pngquant's exit status for the cause."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@contextlib.contextmanager
def _assign_exit_status(status: int) -> Iterator[None]:
    """Raise any QuantizeError from the `with` block as a `_ConversionError` with `status`."""
    try:
        yield
    except QuantizeError as error:
        raise _ConversionError(status, str(error)) from error


def main(arguments: list[str]) -> int:
    """Convert every input, and return the exit status of the last one that failed, or 0."""
    try:
        args = _parse_arguments(arguments)
        args.palette = _load_map_palette(args.map) if args.map else None
    except QuantizeError as error:
        print_error(str(error))
        return BAD_USAGE if type(error) is UsageError else INVALID_VALUE
    status = 0
    for name in args.inputs:
        try:
            output = _convert_file(name, args)
        except _ConversionError as failure:
            status = failure.status
            if args.verbose or status not in (TOO_LARGE, TOO_LOW_QUALITY):
                print_error(f"{name}: {failure}")
        else:
            if args.verbose:
                print_error(f"{name}: wrote {output}")
    return status


def run() -> None:
    """Run `main` as a program."""
    run_command(main)


def _parse_arguments(arguments: list[str]) -> argparse.Namespace:
    """Return the validated arguments. `k` is the number of colours, and `quality` is (MIN, MAX)."""
    args = _make_parser().parse_intermixed_args(_attach_flag_values(arguments))
    has_leading_number = args.inputs and args.inputs[0].isdecimal()
    if args.colors is None and has_leading_number and not os.path.exists(args.inputs[0]):
        args.colors = args.inputs.pop(0)
        args.inputs = args.inputs or ["-"]
    colors = args.colors or str(MAX_COLORS)
    args.k = _parse_bounded_int("the number of colours", colors, 2, MAX_COLORS)
    if not args.inputs:
        raise UsageError("name a PNG file, or -; see --help")
    if args.output and (args.ext or len(args.inputs) > 1):
        raise InvalidValueError("--output is for one input, without --ext")
    args.quality = _parse_quality_flag(args.quality)
    args.speed = _parse_bounded_int("--speed", args.speed, 1, MAX_SPEED)
    args.posterize = _parse_bounded_int("--posterize", args.posterize, 0, 4)
    args.floyd = 0.0 if args.nofs or args.speed == MAX_SPEED else _parse_dither_strength(args.floyd)
    return args


def _make_parser() -> Parser:
    parser = Parser("", "[options] [ncolors] [--] PNG... | -", DESCRIPTION)
    parser.prog = "quantize-pngquant"
    add = parser.add_argument
    add("inputs", nargs="*", help=argparse.SUPPRESS)
    add("-V", "--version", action="version", version=f"3.0.3 (quantize {__version__})")
    add("-f", "--force", action=argparse.BooleanOptionalAction, help="replace existing outputs")
    add("--skip-if-larger", action="store_true", help="exit with 98 if the output would be larger")
    add("-o", "--output", help="a file, or - for standard output")
    add("--ext", help="the end of the outputs' names (default: -fs8.png; -or8.png with --nofs)")
    add("--colors", metavar="N", help="the maximum number of colours, instead of ncolors")
    add("-Q", "--quality", default="0-100", help="MIN-MAX; exit with 99 below MIN")
    add("-s", "--speed", default="4", metavar="1..11", help="11 also turns dithering off")
    add("--nofs", "--ordered", action="store_true", help="do not dither")
    add("--floyd", default="1", help="--floyd=0.5 dithers at half strength")
    add("--posterize", default="0", metavar="BITS", help="low bits to drop")
    add("--map", metavar="PNG", help="take the palette from this image")
    add("--transbug", action="store_true", help="put the transparent entry last")
    add("--iebug", action="store_true", help="accepted, and without effect")
    add("--strip", action="store_true", help="leave out metadata")
    add("-v", "--verbose", action="store_true", help="print what was done")
    add("-q", "--quiet", dest="verbose", action="store_false", help=argparse.SUPPRESS)
    return parser


def _attach_flag_values(arguments: list[str]) -> list[str]:
    """Return the arguments in a form that argparse reads as pngquant does.

    argparse would otherwise parse the value of `--ext -new.png` as a flag, and the file name after
    a bare `--floyd` as its value.
    """
    attached = []
    tokens = iter(arguments)
    for token in tokens:
        if token == "--ext" and (value := next(tokens, None)) is not None:
            attached.append(f"--ext={value}")
        elif token == "--floyd":
            attached.append("--floyd=1")
        elif token:
            attached.append(token)
    return attached


def _parse_bounded_int(name: str, text: str, low: int, high: int) -> int:
    if not text.isdecimal() or not low <= int(text) <= high:
        raise InvalidValueError(f"{name} must be from {low} to {high}, not {text!r}")
    return int(text)


def _parse_dither_strength(text: str) -> float:
    if not re.fullmatch(r"\d+\.?\d*|\.\d+", text):
        raise InvalidValueError(f"--floyd must be from 0 to 1, not {text!r}")
    return min(float(text), 1)


def _parse_quality_flag(text: str) -> tuple[int, int]:
    """Return (MIN, MAX) from "MIN-MAX", "MIN-" or "-MAX". For "MAX" alone, MIN is 90% of MAX."""
    low, dash, high = text.partition("-")
    if not dash:
        max_quality = _parse_bounded_int("--quality", text, 0, 100)
        return max_quality * 9 // 10, max_quality
    max_quality = _parse_bounded_int("the MAX of --quality", high or "100", 0, 100)
    return _parse_bounded_int("the MIN of --quality", low or "0", 0, max_quality), max_quality


def _load_map_palette(path: str) -> list[Color]:
    """Return the colours of the image that `--map` names, reduced to 256 if it has more."""
    from ..api import quantize

    try:
        return [tuple(color) for color in quantize(path, MAX_COLORS).palette.tolist()]
    except QuantizeError as error:
        raise InvalidValueError(f"{path}: {error}") from error


def _convert_file(name: str, args: argparse.Namespace) -> str:
    """Quantize one input, and return the name of the output that was written."""
    from ..formats.read import read_bytes
    from ..utils.files import save_file, write_stdout

    output = args.output or _get_output_path(name, args)
    if output != "-" and os.path.exists(output) and not args.force:
        raise _ConversionError(NOT_OVERWRITING, f"{output} exists; not overwriting")
    with _assign_exit_status(READ_ERROR):
        original = read_bytes(sys.stdin.buffer if name == "-" else name)
    if not original.startswith(PNG_SIGNATURE):
        raise _ConversionError(
            NOT_A_PNG, "not a PNG file; the quantize command reads other formats"
        )
    try:
        data = _quantize_png(name, original, args)
    except _ConversionError as failure:
        # Standard output receives the original, so that a shell pipeline still gets an image.
        if output == "-" and failure.status in (TOO_LARGE, TOO_LOW_QUALITY):
            with _assign_exit_status(CANNOT_WRITE):
                write_stdout(original)
        raise
    directory = os.path.dirname(output) or os.curdir
    if not os.path.isdir(directory):  # `save_file` would create it, but pngquant does not.
        raise _ConversionError(CANNOT_WRITE, f"cannot write {output}: no directory {directory}")
    with _assign_exit_status(CANNOT_WRITE):
        if output == "-":
            write_stdout(data)
        else:
            save_file(output, data, force=True)
    return str(output)


def _get_output_path(name: str, args: argparse.Namespace) -> str:
    """Return the output's name as pngquant forms it, with a new suffix in place of ".png"."""
    if name == "-":
        return name
    suffix: str = args.ext or ("-fs8.png" if args.floyd else "-or8.png")
    return re.sub(r"(?i)\.png$", "", name) + suffix


def _quantize_png(name: str, original: bytes, args: argparse.Namespace) -> bytes:
    """Return the encoded PNG. Raise `_ConversionError` if its quality or size is rejected."""
    from ..pipeline.pixel_data import get_data_suffix

    # Nine-patch images and PICO-8 cartridges are detected by file name.
    source = name if get_data_suffix(name) else original
    with _assign_exit_status(NOT_A_PNG):
        result = _map_to_palette(source, args) if args.palette else _search_quality(source, args)
        if result is None:
            raise _ConversionError(TOO_LOW_QUALITY, "its quality is too low")
        data = result.to_bytes()
        if args.transbug and not args.palette:
            data = _move_transparent_entry_last(data, args)
    if args.skip_if_larger and len(data) >= len(original):
        raise _ConversionError(TOO_LARGE, "it would grow")
    return data


def _get_common_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of `quantize` that apply with and without `--map`."""
    effort = "normal" if args.speed <= MAX_SPEED_FOR_NORMAL else "fast"
    if args.speed <= MAX_SPEED_FOR_BEST:
        effort = "best"
    return {"effort": effort, "metadata": "strip" if args.strip else "keep"}


def _search_quality(source: str | bytes, args: argparse.Namespace) -> Result | None:
    """Return the smallest result of the requested quality, or None if that is infeasible."""
    from ..api import quantize
    from ..formats.read import read_image
    from .pngquant_quality import convert_quality_range

    bits = None
    if args.posterize:
        bits = str(8 - args.posterize) * 4  # There is a digit for each of the four channels.
    result = quantize(
        source,
        args.k,
        quality=convert_quality_range(read_image(source).first_frame, args.k, *args.quality),
        dither_strength=args.floyd,
        bits=bits,
        **_get_common_keywords(args),
    )
    return result if result.reached else None


def _map_to_palette(source: str | bytes, args: argparse.Namespace) -> Result | None:
    """Return the result in the palette of `--map`, or None if it is under the minimum quality."""
    from ..api import quantize
    from ..formats.color import to_srgb
    from ..formats.read import read_image
    from .pngquant_quality import compute_score, get_min_score

    result = quantize(
        source,
        palette=args.palette,
        dither="floyd-steinberg",
        dither_strength=args.floyd,
        dither_space="srgb",
        gamut="clip",
        **_get_common_keywords(args),
    )
    min_quality, _ = args.quality
    if not min_quality:
        return result
    before = to_srgb(read_image(source).first_frame)
    after = read_image(result.to_bytes()).first_frame
    return None if compute_score(before, after.pixels) < get_min_score(min_quality) else result


def _move_transparent_entry_last(data: bytes, args: argparse.Namespace) -> bytes:
    """Return the same image with its palette in the order that some old decoders need."""
    from ..api import quantize

    palette = quantize(data, MAX_COLORS).palette
    has_transparent_entry = palette.shape[1] == 4 and not palette[:, 3].all()
    if not has_transparent_entry:
        return data
    last_index = len(palette) - 1
    keywords = _get_common_keywords(args)
    result = quantize(data, MAX_COLORS, transparent_index=last_index, bits=8888, **keywords)
    return result.to_bytes()
