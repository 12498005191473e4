"""The argument parser, and the options and checks that several commands have in common."""

import argparse
from typing import Any, NoReturn

from ..options.choices import EFFORTS, INITS, MAX_PIXELS, METRICS
from .messages import UsageError

FIGURE_FORMATS = ("png", "svg", "pdf")
# The keywords of `add_argument` for each flag that several commands take.
COMMON_OPTIONS: dict[str, dict[str, Any]] = {
    "--effort": {
        "choices": EFFORTS,
        "type": str.lower,
        "help": "more effort is slower, with a better result (default: normal)",
    },
    "--seed": {"type": int, "metavar": "N", "help": "the random seed (default: 0)"},
    "--init": {"choices": INITS, "type": str.lower, "help": "how to choose the starting centroids"},
    "--max-iter": {"type": int, "metavar": "N", "help": "at most N iterations of k-means"},
    "--restarts": {"type": int, "metavar": "N", "help": "keep the best of N runs"},
    "--metric": {
        "choices": METRICS,
        "type": str.lower,
        "default": "euclidean",
        "help": "the distance between points (default: euclidean)",
    },
    "--header": {
        "action": argparse.BooleanOptionalAction,
        "help": "whether the table has a header row (default: detected)",
    },
    "--decimal": {
        "choices": (".", ","),
        "metavar": ".|,",
        "help": "the decimal mark (default: detected)",
    },
    "--variable": {"metavar": "NAME", "help": "which variable of a .mat file"},
    "--plot": {"metavar": "FILE", "help": "draw a figure: .png, .svg or .pdf"},
    "--save-palette": {
        "metavar": "FILE",
        "help": "write the palette: .gpl .hex .pal .act .json .csv .png",
    },
    "--shared-palette": {"action": "store_true", "help": "one palette for all inputs"},
    "--force": {"action": "store_true", "help": "replace an existing, different output"},
    "--json": {"action": "store_true", "help": "print one line of JSON for each input"},
    "--max-pixels": {
        "type": int,
        "metavar": "N",
        "help": f"reject larger images (default: {MAX_PIXELS:,})",
    },
}


class Parser(argparse.ArgumentParser):
    """An argument parser that raises UsageError instead of exiting, and rejects abbreviations.

    Args:
        command: The name of the subcommand, or "" for the main command.
        usage: The usage line, without the command's name.
        description: The text at the top of --help, which is printed without being wrapped.
    """

    def __init__(self, command: str, usage: str, description: str) -> None:
        super().__init__(
            prog=f"quantize {command}".strip(),
            usage=f"%(prog)s {usage}",
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
            suggest_on_error=True,
        )

    def error(self, message: str) -> NoReturn:
        """Raise a UsageError that points to --help."""
        raise UsageError(f"{message}; see {self.prog} --help")


def add_common_options(group: Any, *flags: str) -> None:
    """Add these flags of `COMMON_OPTIONS` to a parser, or to one of its argument groups."""
    for flag in flags:
        group.add_argument(flag, **COMMON_OPTIONS[flag])


def get_explicit_arguments(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return the arguments among `names` that are not None, by name.

    Passing only these as keywords preserves the library's defaults for the others.
    """
    values = {name: getattr(args, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def check_side_outputs(inputs: list[str], figure_path: str | None, *others: str | None) -> None:
    """Check the paths of a command's side outputs, such as a figure, a palette or labels.

    Args:
        inputs: The paths that must not be overwritten.
        figure_path: The path of the figure, if there is one.
        *others: The paths of the other side outputs, with None for any that is not requested.

    Raises:
        UsageError: The figure's suffix is not one of `FIGURE_FORMATS`.
        ExistingFileError: A side output would overwrite an input, or another side output.
    """
    from ..formats.catalog import get_suffix
    from ..utils.files import reject_overwrite

    if figure_path and get_suffix(figure_path) not in FIGURE_FORMATS:
        raise UsageError(f"figure {figure_path} must end in .{', .'.join(FIGURE_FORMATS)}")
    protected_paths = list(inputs)
    for path in (figure_path, *others):
        if path:
            reject_overwrite(path, *protected_paths)
            protected_paths.append(path)
