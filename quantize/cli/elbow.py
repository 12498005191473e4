"""`quantize elbow`: print the k-means error for each k, and suggest a k."""

import argparse
import json
import math
from typing import TYPE_CHECKING, NamedTuple

from ..formats.catalog import get_suffix
from ..options import MAX_PIXELS
from .arguments import Parser, add_common_options, check_side_outputs, get_explicit_arguments
from .messages import UsageError, convert_usage_errors, prefix_errors
from .tables import add_table_options, check_integer_arguments, load_table

if TYPE_CHECKING:
    from ..cluster.elbow import Elbow
    from ..jit.signature import Array

DESCRIPTION = """\
Run k-means for each k, and suggest the k at which the error stops falling quickly.

examples:
  quantize elbow points.csv --plot elbow.png
  quantize elbow customers.xlsx --scale standard --drop-missing
  quantize elbow bird.png --max-k 32"""
TABLE_SUFFIXES = ("csv", "tsv", "txt", "xlsx", "npy")
# The default --max-k. Tables seldom hold more groups, and 16 colours are a common small palette.
TABLE_MAX_K = 10
IMAGE_MAX_K = 16
# The approximate histogram size for an image, small enough to run k-means for every k.
IMAGE_BIN_COUNT = 2**13
# The silhouette sample size for an image, in pixels. Silhouettes take quadratic time.
IMAGE_SAMPLE_SIZE = 2000
# The length of the longest bar in characters, which keeps a line within 80 columns.
BAR_WIDTH = 40


class _ElbowInput(NamedTuple):
    """The points to cluster, with the settings and labels that differ for a table and an image."""

    points: Array
    weights: Array | None
    default_max_k: int
    silhouette_sample: int | None  # None selects the library's default.
    error_name: str
    point_name: str


def main(arguments: list[str]) -> int:
    """Run the command with the `arguments` that follow its name, and return the exit status."""
    args = _parse_arguments(arguments)
    from ..cluster.elbow import elbow

    data = _load_image_input(args) or _load_table_input(args)
    max_k = min(args.max_k or data.default_max_k, len(data.points))
    settings = get_explicit_arguments(args, "metric", "effort", "restarts", "seed")
    with prefix_errors(args.data):
        curve = elbow(
            data.points,
            range(1, max_k + 1),
            weights=data.weights,
            sample=data.silhouette_sample,
            **settings,
        )
    if args.json:
        _print_json(curve, args.data)
    else:
        _print_curve(curve, data.error_name, data.point_name)
    if args.plot:
        from .. import figures

        figures.save_figure(figures.elbow(curve), args.plot, force=args.force)
    return 0


def _parse_arguments(arguments: list[str]) -> argparse.Namespace:
    """Return the parsed `arguments`, or raise UsageError before any input is read."""
    parser = Parser("elbow", "IMAGE|DATA [options]", DESCRIPTION)
    parser.add_argument(
        "data", metavar="IMAGE|DATA", help="a file, or - for a table on standard input"
    )
    parser.add_argument(
        "-k",
        "--max-k",
        type=int,
        metavar="N",
        help="try k from 1 to N (default: 10; 16 for an image)",
    )
    add_common_options(parser, "--metric", "--effort", "--restarts", "--seed")
    add_common_options(parser, "--plot", "--force", "--json", "--max-pixels")
    add_table_options(parser)
    args = parser.parse_args(arguments)
    with convert_usage_errors():
        check_integer_arguments(args, "max_k", "restarts", "seed", "max_pixels")
        check_side_outputs([args.data], args.plot)
    return args


def _load_table_input(args: argparse.Namespace) -> _ElbowInput:
    """Return the rows of a table, scaled according to --scale."""
    _, points, _ = load_table(args)
    return _ElbowInput(
        points=points,
        weights=None,
        default_max_k=TABLE_MAX_K,
        silhouette_sample=None,
        error_name="inertia",
        point_name="rows",
    )


def _load_image_input(args: argparse.Namespace) -> _ElbowInput | None:
    """Return an image's colours, weighted by their pixel fractions, or None for a table."""
    import numpy as np

    from ..errors import BadValueError
    from ..formats.catalog import IMAGE_SUFFIXES
    from ..formats.header import NotAnImageError
    from ..formats.read import read_image
    from ..palette.histogram import build_unweighted_histogram

    if args.data == "-" or args.variable or get_suffix(args.data) in TABLE_SUFFIXES:
        return None
    with prefix_errors(args.data):
        try:
            source = read_image(args.data, args.max_pixels or MAX_PIXELS)
        except NotAnImageError:
            if get_suffix(args.data) in IMAGE_SUFFIXES:
                raise
            return None
        histogram = build_unweighted_histogram(source.iter_images())
        bins = histogram.compact_rows(IMAGE_BIN_COUNT)
        if not len(bins):
            raise BadValueError("every pixel is transparent, so there are no colours to cluster")
    if args.scale != "none":
        raise UsageError(f"--scale {args.scale} is for tables; an image's channels share one unit")
    # Each bin holds three colour channels, alpha and a weight.
    colors = bins[:, :3].astype(np.float32)
    weights = bins[:, 4]
    return _ElbowInput(
        points=colors,
        weights=weights / weights.sum(),
        default_max_k=IMAGE_MAX_K,
        silhouette_sample=IMAGE_SAMPLE_SIZE,
        error_name="mean error",
        point_name="pixels",
    )


def _print_json(curve: Elbow, source: str) -> None:
    """Print the curve as one line of JSON, with null where a silhouette is not defined."""
    silhouettes = [None if math.isnan(score) else score for score in curve.silhouettes.tolist()]
    report = {
        "input": source,
        "ks": curve.ks.tolist(),
        "inertias": curve.inertias.tolist(),
        "silhouettes": silhouettes,
        "sample": curve.sample,
        "suggested": curve.suggested,
    }
    print(json.dumps(report))


def _print_curve(curve: Elbow, error_name: str, point_name: str) -> None:
    """Print the error, the silhouette and a bar for each k, and then the suggested k."""
    max_inertia = curve.inertias.max() or 1  # Identical points have no error at any k.
    print(f"{'k':>3} {error_name:>13}  silhouette")
    for k, inertia, score in zip(curve.ks, curve.inertias, curve.silhouettes, strict=True):
        bar = "#" * round(BAR_WIDTH * inertia / max_inertia)
        score_text = "-" if math.isnan(score) else f"{score:.4f}"
        print(f"{k:>3} {inertia:>13.7g}  {score_text:>10}  {bar}".rstrip())
    if curve.sample:
        print(f"Silhouettes are those of a random sample of {curve.sample:,} {point_name}.")
    print(f"Suggested k: {curve.suggested}" if curve.suggested else "No clear elbow.")
