"""The arguments of the main command, in the groups and the order of its --help."""

from .. import __version__
from ..formats.catalog import FORMATS
from ..formats.palettes.named import NAMED_PALETTES
from ..options.choices import (
    BIT_DEPTHS,
    COLOR_DISTANCES,
    COLOR_PROFILES,
    DITHER_SPACES,
    DITHERS,
    GAMUTS,
    METADATA,
    RESAMPLINGS,
    ROTATIONS,
    TUNES,
)
from .arguments import Parser, add_common_options

DESCRIPTION = """\
Reduce the colours of images.

examples:
  quantize bird.png -k 16                       16 colours, with a before/after figure
  quantize photo.png -o small.png --quality 80  the smallest file at quality 80
  quantize assets/ --in-place --quality 80      shrink every image in a directory
  quantize demo.mp4 -o demo.gif --max-size 2MB  the best GIF within 2 MB

other commands, each with its own --help:
  quantize palette IMAGE... [-k N]              list the dominant colours
  quantize cluster DATA -k N                    k-means on a table of points
  quantize elbow IMAGE|DATA                     suggest a number of clusters
  quantize compile                              compile ahead, so that no run waits"""


def make_parser() -> Parser:
    """Return the parser of the main command.

    An option that is not given is None or False, so that the defaults are the library's.
    """
    parser = Parser("", "INPUT... [options]", DESCRIPTION)
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="files, directories, patterns, or - for standard input",
    )
    parser.add_argument("--version", action="version", version=f"quantize {__version__}")
    _add_quality_options(parser)
    _add_edit_options(parser)
    _add_animation_options(parser)
    _add_palette_options(parser)
    _add_tile_options(parser)
    _add_output_options(parser)
    _add_batch_options(parser)
    _add_kmeans_options(parser)
    return parser


def _add_quality_options(parser: Parser) -> None:
    group = parser.add_argument_group("quality and size")
    add = group.add_argument
    add(
        "-k",
        "--colors",
        dest="k",
        type=int,
        metavar="N",
        help="at most N colours in a palette, 1 to 256; a GIF may have one for each frame "
        "(default: 16 for a still; 256 with --quality, --max-size or --tune visual)",
    )
    add(
        "--tune",
        choices=TUNES,
        type=str.lower,
        help="psnr minimises the squared error (default); visual balances appearance and size",
    )
    add(
        "--quality",
        metavar="Q|MIN-MAX",
        help="write the smallest file with this perceptual score, 0 to 100; try 80. "
        "A range aims for MAX and accepts down to MIN",
    )
    add(
        "--max-size", metavar="SIZE", help="write the best-looking file within a size, such as 50kB"
    )
    add_common_options(group, "--effort")
    add(
        "--default-quality",
        metavar="Q",
        help="like --quality, but quantize.toml and other flags override it",
    )
    add(
        "--requantize",
        action="store_true",
        help="also apply --quality to files that already have a palette",
    )
    add("--dither", choices=DITHERS, type=str.lower, metavar="NAME", help=", ".join(DITHERS))
    add("--dither-strength", type=float, metavar="0..1", help="how much to dither (default: 1)")
    add(
        "--dither-space",
        choices=DITHER_SPACES,
        type=str.lower,
        help="the colour space for dithering (default: linear up to 16 colours, srgb above)",
    )
    add(
        "--gamut",
        choices=GAMUTS,
        type=str.lower,
        help="when dithering to --palette, map colours into its gamut (default) or clip them",
    )


def _add_edit_options(parser: Parser) -> None:
    add = parser.add_argument_group("image").add_argument
    add("--crop", metavar="WxH+X+Y", help="keep this rectangle, before any scaling")
    add("--fit", metavar="WxH", help="scale down to fit")
    add("--fill", metavar="WxH", help="exactly this size: scale to cover it, and crop the middle")
    add("--pad", metavar="WxH", help="exactly this size: scale to fit, and pad")
    add(
        "--resample",
        choices=RESAMPLINGS,
        type=str.lower,
        help="the scaling filter (default: nearest for pixel art, else lanczos)",
    )
    add(
        "--rotate",
        choices=ROTATIONS,
        type=str.lower,
        help="degrees clockwise; auto rotates to match the requested size",
    )
    add(
        "--background",
        metavar="COLOR",
        help="replace transparency with this colour, and pad with it "
        "(default padding: transparent if the image has alpha, else white)",
    )
    add("--key", metavar="COLOR", help="make pixels of exactly this colour transparent")


def _add_animation_options(parser: Parser) -> None:
    add = parser.add_argument_group("animation and video").add_argument
    add("--animate", action="store_true", help="make one animation from the inputs, sorted by name")
    add(
        "--fps",
        type=float,
        metavar="N",
        help="frames a second (default: the source's; at most 15 for video)",
    )
    add("--start", metavar="TIME", help="start at this time, in seconds or MM:SS.s")
    add("--end", metavar="TIME", help="end at this time")
    add("--speed", type=float, metavar="N", help="play N times as fast")
    add("--hold", metavar="SECONDS", help="show the last frame this much longer")
    add("--bounce", action="store_true", help="play forwards, then backwards")
    add("--plays", type=int, metavar="N", help="how many times it plays; 0 loops for ever")


def _add_palette_options(parser: Parser) -> None:
    group = parser.add_argument_group("palette")
    add = group.add_argument
    add(
        "--palette",
        metavar="FILE|NAME|HEX,...",
        help=f"map to this palette, or to its best -k colours; names: {', '.join(NAMED_PALETTES)}",
    )
    add(
        "--color-distance",
        choices=COLOR_DISTANCES,
        type=str.lower,
        help="how pixels are matched to --palette (default: ciede2000 if -k selects from it)",
    )
    add("--min-region", type=int, metavar="N", help="merge away regions of fewer than N pixels")
    add("--chart", metavar="FILE", help="write a pattern to work from: .pdf, .svg or .png")
    add(
        "--output-palette",
        metavar="FILE|NAME|HEX,...",
        help="map to --palette, but store these colours instead",
    )
    add(
        "--lock",
        metavar="HEX,...",
        help="colours that the palette must hold, first and in this order",
    )
    add("--transparent-index", type=int, metavar="N", help="reserve this entry for transparency")
    add("--bits", metavar="565", help="bits for red, green and blue in the palette")
    add_common_options(group, "--shared-palette", "--save-palette")


def _add_tile_options(parser: Parser) -> None:
    add = parser.add_argument_group("tiles").add_argument
    add("--tiles", metavar="WxH", help="each tile of this size uses one palette")
    add("--palettes", type=int, metavar="N", help="N palettes of -k colours each")
    add("--max-tiles", type=int, metavar="N", help="at most N distinct tiles")
    add("--flips", action="store_true", help="mirrored tiles count as one")


def _add_output_options(parser: Parser) -> None:
    group = parser.add_argument_group("output")
    add = group.add_argument
    add("-o", "--output", metavar="PATH", help="a file, a directory, or - for standard output")
    add(
        "--format",
        metavar="F",
        help=f"the output format for a directory or standard output: "
        f"{', '.join(FORMATS)}, or same to keep each name and format (default: png)",
    )
    add("--bit-depth", choices=BIT_DEPTHS, help="for .png and .bmp: the bits for each index")
    add("--codes", metavar="N,...", help="for .bin and .h: the number to store for each colour")
    add(
        "--planes",
        action="store_true",
        help="for .bin and .h: store each bit of the code in its own plane",
    )
    add_common_options(group, "--force")
    add(
        "--metadata",
        choices=METADATA,
        type=str.lower,
        help="text, EXIF, XMP and private chunks (default: keep with --in-place, else strip)",
    )
    add(
        "--color-profile",
        choices=COLOR_PROFILES,
        type=str.lower,
        help="srgb converts the pixels and drops the colour profile (default: keep)",
    )
    add("--in-place", action="store_true", help="replace the inputs, where that makes them smaller")
    # `compare` is a path, True for the default path, False for no figure, or None if not given.
    add(
        "--compare",
        nargs="?",
        const=True,
        metavar="FILE",
        help="draw the before/after figure; FILE.html is a review page for any number of inputs",
    )
    add(
        "--no-compare",
        dest="compare",
        action="store_false",
        default=None,
        help="do not draw the figure",
    )
    add("--zoom", action="store_true", help="add a magnified crop to the figure")
    add("--error-map", action="store_true", help="add a map of the error to the figure")
    add_common_options(group, "--json")
    add("-q", "--quiet", action="store_true", help="print errors only")


def _add_batch_options(parser: Parser) -> None:
    group = parser.add_argument_group("many files")
    add = group.add_argument
    add("--files-from", metavar="FILE", help="read input names from a file or -, one to a line")
    add("-0", "--null", action="store_true", help="the names in --files-from are separated by NUL")
    add(
        "--exclude",
        action="append",
        metavar="PATTERN",
        help="skip matching files and directories, as in .gitignore; may be repeated",
    )
    add(
        "--skip-existing",
        action="store_true",
        help="skip inputs whose output exists, to resume a run",
    )
    add("--check", action="store_true", help="write no image; exit 1 if any file would change")
    add("--no-config", action="store_true", help="do not read quantize.toml")
    add("-j", "--jobs", type=int, metavar="N", help="cores to use (default: all)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add_common_options(group, "--max-pixels")


def _add_kmeans_options(parser: Parser) -> None:
    group = parser.add_argument_group("k-means")
    add_common_options(group, "--seed", "--init", "--max-iter", "--restarts")
