"""`quantize cluster`: run k-means on the rows of a table, and report the result.

Centroids are reported in the table's units. Distances and inertia are those of the scaled points.
"""

import argparse
import json
import math
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from ..formats.catalog import get_suffix
from ..options import INITS, parse_float
from .arguments import Parser, add_common_options, check_side_outputs, get_explicit_arguments
from .messages import (
    UsageError,
    convert_usage_errors,
    escape_unprintable,
    prefix_errors,
    print_error,
)
from .tables import add_table_options, check_integer_arguments, load_table, make_read_options

if TYPE_CHECKING:
    from ..cluster.api import Fit
    from ..cluster.scaling import ColumnScaling
    from ..cluster.steps import IterationState
    from ..jit.signature import Array
    from ..tables.cells import PointTable

DESCRIPTION = """\
Cluster the rows of a CSV, TSV, .xlsx, .npy or .mat file. Rows and clusters count from 0.

examples:
  quantize cluster points.csv -k 3 --plot clusters.png -o labels.csv
  quantize cluster customers.xlsx -k 5 --scale standard --drop-missing -o labels.xlsx
  quantize cluster homework.csv --init '3,3;6,2;8,5' --trace"""
OUTPUT_FORMATS = ("csv", "tsv", "txt", "xlsx")
# A trace is for checking an exercise by hand, so each iteration should fit on about one screen.
MAX_TRACED_ROWS = 50
# Significant digits of a coordinate. Large ones get more, so that they need no exponent.
SIGNIFICANT_DIGITS = 7
LARGE_VALUE_THRESHOLD = 1e5
LARGE_VALUE_DIGITS = 13


class TableClustering(NamedTuple):
    """A table, the result of k-means on it, and the scaling that was applied in between."""

    table: PointTable
    fit: Fit
    scaling: ColumnScaling | None

    def unscale_centroids(self, centroids: Array) -> Array:
        """Return `centroids` in the table's own units."""
        return self.scaling.unscale_rows(centroids) if self.scaling else centroids

    def align_to_rows(self, values: Array) -> list[Any]:
        """Return `values`, one for each point, with None inserted for each dropped row."""
        remaining = iter(values.tolist())
        return [
            next(remaining) if complete else None for complete in self.table.is_complete.tolist()
        ]

    def get_row_indices(self) -> Array:
        """Return the zero-based table row index of each point."""
        return self.table.is_complete.nonzero()[0]


def main(arguments: list[str]) -> int:
    """Run the command with the `arguments` that follow its name, and return the exit status."""
    args = _parse_arguments(arguments)
    clustering = _cluster_table(args)
    if args.json:
        _print_json(clustering, args.data, args.scale, args.trace)
    else:
        if args.trace:
            _print_trace(clustering)
        _print_summary(clustering)
    if args.output:
        _save_labels(args, clustering.table, clustering.fit.labels)
    if args.plot:
        _save_plot(args, clustering)
    return 0


def _parse_arguments(arguments: list[str]) -> argparse.Namespace:
    """Return the parsed `arguments`, or raise UsageError before any input is read."""
    parser = Parser("cluster", "DATA -k N [options]", DESCRIPTION)
    parser.add_argument("data", metavar="DATA", help="a file, or - for standard input")
    _add_kmeans_options(parser)
    add_table_options(parser)
    _add_output_options(parser)
    args = parser.parse_args(_attach_negative_centroids(arguments))
    if args.k is None and args.init in INITS:
        parser.error("give the number of clusters with -k, or their centroids with --init")
    with convert_usage_errors():
        check_integer_arguments(args, "k", "restarts", "max_iter", "seed")
        parse_float("tol", args.tol or 0, 0, math.inf)
        check_side_outputs([args.data, args.init], args.plot, args.output)
        if args.output and get_suffix(args.output) not in OUTPUT_FORMATS:
            raise UsageError(f"-o {args.output} must be .csv, .tsv or .xlsx; or use --json")
    return args


def _add_kmeans_options(parser: Parser) -> None:
    group = parser.add_argument_group("k-means")
    group.add_argument("-k", type=int, metavar="N", help="the number of clusters")
    group.add_argument(
        "--init",
        type=_parse_init,
        default="k-means++",
        metavar="START",
        help=f"centroids like '3,3;6,2', a file of them, or one of {', '.join(INITS)} "
        "(default: k-means++)",
    )
    add_common_options(group, "--metric", "--effort", "--restarts", "--max-iter", "--seed")
    group.add_argument(
        "--tol",
        type=float,
        metavar="X",
        help="stop when the centroids move less than this (default: 1e-4)",
    )
    group.add_argument("--relocate", action="store_true", help="move centroids out of local minima")


def _add_output_options(parser: Parser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="write the table with a cluster column: .csv, .tsv or .xlsx",
    )
    group.add_argument(
        "--trace", action="store_true", help="print each round: distances, members and centroids"
    )
    add_common_options(group, "--plot", "--force", "--json")


def _parse_init(text: str) -> str:
    """Return the name of a method in lower case, and a path or centroids as they were typed."""
    return text.lower() if text.lower() in INITS else text


def _attach_negative_centroids(arguments: list[str]) -> list[str]:
    """Return `arguments` with "--init -3,3" joined into "--init=-3,3".

    argparse would parse centroids that start with a minus sign as an option.
    """
    joined: list[str] = []
    for argument in arguments:
        is_init_value = joined[-1:] == ["--init"]
        if is_init_value and re.match(r"-[\d.]", argument):
            joined[-1] = f"--init={argument}"
        else:
            joined.append(argument)
    return joined


def _cluster_table(args: argparse.Namespace) -> TableClustering:
    from ..cluster.api import can_use_stages, kmeans
    from ..cluster.run import DEFAULT_TOL

    table, points, scaling = load_table(args)
    init = args.init
    k = args.k
    if init not in INITS:
        init = _load_initial_centroids(args, table.columns)
        k = len(init)
        if scaling:
            init = scaling.scale_rows(init)
    settings = get_explicit_arguments(
        args, "metric", "restarts", "max_iter", "seed", "tol", "relocate", "effort"
    )
    # A history would slow a large table down, and give it other clusters than without --plot.
    is_staged = can_use_stages(len(points), k, init, settings.get("tol", DEFAULT_TOL))
    needs_history = args.trace or (bool(args.plot) and not is_staged)
    with prefix_errors(args.data):
        fit = kmeans(points, k, init, history=needs_history, **settings)
    _warn_empty_clusters(args.data, points, fit.labels, k)
    return TableClustering(table, fit, scaling)


def _load_initial_centroids(args: argparse.Namespace, columns: list[str]) -> Array:
    """Return the centroids that --init gives, in the table's units."""
    from ..tables.centroids import load_centroids

    with convert_usage_errors(), prefix_errors(f"--init {args.init}"):
        centroids = load_centroids(args.init, columns, make_read_options(args))
        if args.k not in (None, len(centroids)):
            raise UsageError(f"these are {len(centroids)} centroids, but -k is {args.k}")
    return centroids


def _warn_empty_clusters(source: str, points: Array, labels: Array, k: int) -> None:
    """Print a warning with the number of empty clusters, if there are any."""
    import numpy as np

    empty_count = k - np.count_nonzero(np.bincount(labels))
    if not empty_count:
        return
    distinct_count = len(np.unique(points, axis=0))
    if distinct_count >= k:
        cause = ""
    elif distinct_count == 1:
        cause = "there is only one distinct point, so "
    else:
        cause = f"there are only {distinct_count} distinct points, so "
    print_error(f"{source}: {cause}{empty_count} of the {k} clusters stayed empty; lower -k")


def _save_labels(args: argparse.Namespace, table: PointTable, labels: Array) -> None:
    """Write the table with its labels to the file that -o names."""
    from ..tables.write import encode_labelled_table
    from ..utils.files import save_file

    format_name = get_suffix(args.output)
    # Converting a tab-separated .tsv or .txt to .csv implies the default CSV separator.
    is_csv_conversion = format_name == "csv" and get_suffix(args.data) != "csv"
    if is_csv_conversion and table.style.separator == "\t":
        table = table._replace(style=table.style._replace(separator=""))
    with prefix_errors(args.data):
        data = encode_labelled_table(table, labels, format_name)
    save_file(args.output, data, force=args.force)


def _save_plot(args: argparse.Namespace, clustering: TableClustering) -> None:
    """Draw the clusters to the file that --plot names, in the table's units where possible."""
    from dataclasses import replace

    from ..figures import clusters, save_figure

    table, fit, scaling = clustering
    points = table.points
    names = table.columns
    # A projection or a direction is meaningful only in the space that was clustered.
    needs_clustered_space = len(names) > 2 or fit.metric == "cosine"
    if scaling and needs_clustered_space:
        points = scaling.scale_rows(points)
        names = [f"{name} (scaled)" for name in names]
    elif scaling:
        history = [
            replace(state, centroids=scaling.unscale_rows(state.centroids))
            for state in fit.history or []
        ]
        fit = replace(fit, centroids=scaling.unscale_rows(fit.centroids), history=history)
    save_figure(clusters(points, fit, names), args.plot, force=args.force)


def _print_json(clustering: TableClustering, source: str, scale: str, trace: bool) -> None:
    """Print the result as one line of JSON, which includes every iteration if `trace` is set."""
    fit = clustering.fit
    report = {
        "input": source,
        "columns": clustering.table.columns,
        "k": len(fit.centroids),
        "metric": fit.metric,
        "scale": scale,
        **_get_state_fields(clustering, fit),
        "n_iter": fit.n_iter,
        "converged": fit.converged,
    }
    if trace:
        report["history"] = [
            _get_state_fields(clustering, state)
            | {"distances": clustering.align_to_rows(state.distances)}
            for state in fit.history or []
        ]
    print(json.dumps(report))


def _get_state_fields(clustering: TableClustering, state: Fit | IterationState) -> dict[str, Any]:
    """Return the JSON fields that the final result and each iteration have in common."""
    return {
        "centroids": clustering.unscale_centroids(state.centroids).tolist(),
        "labels": clustering.align_to_rows(state.labels),
        "inertia": state.inertia,
    }


def _print_summary(clustering: TableClustering) -> None:
    """Print how k-means ended, and the size and centroid of each cluster."""
    table, fit, scaling = clustering
    outcome = "converged" if fit.converged else "not converged"
    inertia = f"inertia {fit.inertia:.7g}"
    if scaling:
        inertia += " after scaling"
    iterations = "1 round" if fit.n_iter == 1 else f"{fit.n_iter} rounds"
    print(f"{len(table.points):,} points; {outcome} after {iterations}; {inertia}")
    rows = [["cluster", "points", escape_unprintable(f"centroid ({', '.join(table.columns)})")]]
    for cluster, centroid in enumerate(clustering.unscale_centroids(fit.centroids)):
        size = (fit.labels == cluster).sum()
        rows.append([str(cluster), f"{size:,}", _format_point(centroid)])
    _print_table(rows)


def _print_trace(clustering: TableClustering) -> None:
    """Print the initial centroids, then the assignment and update steps of each iteration."""
    fit = clustering.fit
    assert fit.history
    distance = "squared distance" if fit.metric == "euclidean" else f"{fit.metric} distance"
    if clustering.scaling:
        distance += ", after scaling,"
    print("Start:", *map(_format_point, clustering.unscale_centroids(fit.history[0].centroids)))
    for step, (state, next_state) in enumerate(pairwise(fit.history), 1):
        print(f"\nRound {step}: {distance} to each centroid; the inertia is {state.inertia:.7g}")
        _print_assignment(clustering, state)
        _print_update(clustering, state.labels, next_state.centroids)
    print()


def _print_assignment(clustering: TableClustering, state: IterationState) -> None:
    """Print the distance to each centroid and the label, for the first `MAX_TRACED_ROWS` points."""
    points = clustering.table.points
    row_indices = clustering.get_row_indices()
    distance_names = [f"to {cluster}" for cluster in range(len(state.centroids))]
    rows = [["row", "point", *distance_names, "cluster"]]
    for index, distances in enumerate(state.distances[:MAX_TRACED_ROWS]):
        point = _format_point(points[index])
        distance_cells = [f"{distance:.6g}" for distance in distances]
        rows.append([str(row_indices[index]), point, *distance_cells, str(state.labels[index])])
    _print_table(rows)
    if len(points) > MAX_TRACED_ROWS:
        print(f"  and {len(points) - MAX_TRACED_ROWS:,} more rows; --json has them all")


def _print_update(clustering: TableClustering, labels: Array, new_centroids: Array) -> None:
    """Print the members of each cluster, and its updated centroid."""
    row_indices = clustering.get_row_indices()
    for cluster, centroid in enumerate(clustering.unscale_centroids(new_centroids)):
        members = row_indices[labels == cluster]
        member_list = " ".join(map(str, members[:MAX_TRACED_ROWS])) or "none"
        if len(members) > MAX_TRACED_ROWS:
            member_list += " ..."
        print(f"  cluster {cluster}: rows {member_list}; new centroid {_format_point(centroid)}")


def _format_point(coordinates: Iterable[float]) -> str:
    """Return a point as text such as "(1.5, 2)"."""
    texts = []
    for value in coordinates:
        digits = SIGNIFICANT_DIGITS if abs(value) < LARGE_VALUE_THRESHOLD else LARGE_VALUE_DIGITS
        texts.append(f"{value:.{digits}g}")
    return f"({', '.join(texts)})"


def _print_table(rows: list[list[str]]) -> None:
    """Print `rows` indented, with each column aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [cell.rjust(width) for cell, width in zip(row, widths, strict=True)]
        print("  " + "  ".join(cells))
