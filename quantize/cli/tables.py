"""The table options and table loading that `cluster` and `elbow` share."""

import argparse
from typing import TYPE_CHECKING

from ..options import parse_int
from .arguments import Parser, add_common_options, get_explicit_arguments
from .messages import prefix_errors, print_error

if TYPE_CHECKING:
    from ..cluster.scaling import ColumnScaling
    from ..jit.signature import Array
    from ..tables.cells import PointTable
    from ..tables.read import TableReadOptions


def add_table_options(parser: Parser) -> None:
    """Add the options for reading and scaling a table."""
    group = parser.add_argument_group("the table")
    group.add_argument(
        "--columns",
        metavar="A,B,...",
        help="names, or numbers from 1 (default: all columns but text and identifiers)",
    )
    group.add_argument(
        "--scale",
        choices=("none", "standard", "minmax"),
        type=str.lower,
        default="none",
        help="scale the columns first (default: none)",
    )
    group.add_argument(
        "--drop-missing", action="store_true", help="leave out rows with an empty or NA cell"
    )
    group.add_argument(
        "--encoding",
        type=_parse_encoding,
        metavar="NAME",
        help="the encoding of a text file (default: UTF-8)",
    )
    group.add_argument("--sheet", metavar="NAME", help="which sheet of an .xlsx file")
    add_common_options(group, "--variable", "--header", "--decimal")


def _parse_encoding(name: str) -> str:
    """Return `name` if it is that of a text encoding, for use as an argparse type."""
    try:
        "".encode(name)
    except LookupError, ValueError:
        raise argparse.ArgumentTypeError(
            f"{name!r} is not an encoding, such as cp1252 or gbk"
        ) from None
    return name


def check_integer_arguments(args: argparse.Namespace, *names: str) -> None:
    """Raise an error if one of the named options is below 1, or below 0 for the seed."""
    for name, value in get_explicit_arguments(args, *names).items():
        minimum = 0 if name == "seed" else 1
        parse_int(name, value, minimum)


def make_read_options(args: argparse.Namespace) -> TableReadOptions:
    """Return the options for reading a table that were given on the command line."""
    from ..tables.read import TableReadOptions

    return TableReadOptions(**get_explicit_arguments(args, *TableReadOptions._fields))


def load_table(args: argparse.Namespace) -> tuple[PointTable, Array, ColumnScaling | None]:
    """Return the table, its points after --scale, and the scaling if there is one.

    Notes on dropped rows and columns, and a warning if one column dominates, go to standard error.
    """
    from ..cluster.inputs import check_magnitude
    from ..cluster.scaling import find_dominant_column, fit_scaling
    from ..tables.read import read_table

    with prefix_errors(args.data):
        table = read_table(args.data, make_read_options(args))
        check_magnitude(table.points)
    for note in table.notes:
        print_error(f"{args.data}: {note}")
    if args.scale != "none":
        scaling = fit_scaling(table.points, args.scale)
        return table, scaling.scale_rows(table.points), scaling
    dominant = find_dominant_column(table.points)
    if dominant:
        index, variance_fraction = dominant
        print_error(
            f"{args.data}: the column {table.columns[index]!r} makes up {variance_fraction:.1%} of "
            "the variance; if the columns' units differ, add --scale standard"
        )
    return table, table.points, None
