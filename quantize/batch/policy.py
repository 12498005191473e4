"""Where the outputs of a run are written, and which files they may replace.

Importing this module does not import NumPy, so the command can check its arguments quickly.
"""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..errors import BadValueError
from ..formats.catalog import (
    DEFAULT_FORMAT,
    FORMAT_ALIASES,
    FORMATS,
    LOSSY_FORMATS,
    get_output_format,
    get_suffix,
)
from ..options import Options
from ..options.groups import IN_PLACE_CONSTRAINTS

# The name of standard input or standard output.
STREAM = "-"
# The value of `format` with which each output has the name and the format of its input.
SAME_FORMAT = "same"
# The timeout of each blocking wait, because on Windows a wait without one ignores Ctrl-C.
POLL_INTERVAL_SECONDS = 0.2
# An output path with one of these suffixes denotes a file, even if its format is rejected.
_FILE_SUFFIXES = (*FORMATS, *FORMAT_ALIASES, *LOSSY_FORMATS)


class FileSettings(NamedTuple):
    """The settings that a project's `quantize.toml` gives one input."""

    options: Options | None = None  # None to use the options of the run
    config_path: str | None = None  # None if there is no `quantize.toml`


# Returns the settings for the path of an input, or None if the input is excluded.
type ResolveSettings = Callable[[str], FileSettings | None]


class BatchPolicy(NamedTuple):
    """The options that concern files, as opposed to images. Each has the name of its flag.

    Attributes:
        output: A file, a directory or `STREAM`. If it is None, outputs go beside their inputs.
        format: The output format as given, possibly an alias or `SAME_FORMAT`; None by default.
        force: Whether an existing output with other contents may be replaced.
        in_place: Whether each input is replaced by its result.
        skip_existing: Whether to skip the inputs whose output exists.
        check: Whether to write nothing, and only report what would change.
        shared_palette: Whether all files get one palette.
        exclude: Patterns for the files and directories to skip.
        animate: Whether the inputs are the frames of one animation.
        keeps_previews: Whether each outcome carries its images, for the page of `--compare`.
    """

    output: str | None = None
    format: str | None = None
    force: bool = False
    in_place: bool = False
    skip_existing: bool = False
    check: bool = False
    shared_palette: bool = False
    exclude: Sequence[str] = ()
    animate: bool = False
    should_keep_previews: bool = False

    @property
    def is_same_format(self) -> bool:
        """Whether each output keeps its input's suffix and format."""
        return (self.format or "").lower() == SAME_FORMAT

    def validate_options(self, options: Options, has_explicit_k: bool) -> None:
        """Raise BadValueError if a field is invalid, or conflicts with another or with `options`.

        `has_explicit_k` is whether the user specified the number of colours.
        """
        if self.format and not self.is_same_format:
            get_output_format(self.format)  # It raises for an unknown format.
        if self.in_place:
            self._validate_in_place(options, has_explicit_k)
        if self.output == "":
            raise BadValueError("the output path is empty; name a file or a directory")

    def _validate_in_place(self, options: Options, has_explicit_k: bool) -> None:
        """Raise BadValueError for anything that cannot be combined with `in_place`."""
        if self.output or self.format or self.skip_existing:
            raise BadValueError(
                "--in-place cannot be combined with -o, --format or --skip-existing"
            )
        layout_options = {
            "--output-palette": options.output.palette,
            "--tiles": options.tiles.size,
            "--bit-depth": options.output.bit_depth,
            "--min-region": options.min_region,
            "a --palette of more than -k colours": options.palette.needs_selection,
        }
        for flag, value in layout_options.items():
            if value:
                raise BadValueError(f"--in-place cannot be combined with {flag}; use -o")
        timing = options.timing
        cumulative_edits = {
            "--start": timing.start,
            "--speed": timing.speed != 1,
            "--hold": timing.hold,
            "--bounce": timing.bounce,
            "--crop": options.edits.crop,
            "--rotate by an angle": options.edits.rotate not in (None, "auto"),
        }
        for flag, is_requested in cumulative_edits.items():
            if is_requested:
                raise BadValueError(
                    f"--in-place cannot be combined with {flag}, which each run reapplies; use -o"
                )
        has_explicit_goal = has_explicit_k or options.has_target or options.palette.user_colors
        if not has_explicit_goal:
            raise BadValueError(
                "--in-place needs an explicit -k, --quality, --max-size or --palette"
            )

    def apply_constraints(self, options: Options) -> Options:
        """Return `options` with the pipeline constraints that `in_place` implies, if it is set."""
        if not self.in_place:
            return options
        output = options.output._replace(metadata=options.output.metadata or "keep")
        return options._replace(output=output, constraints=IN_PLACE_CONSTRAINTS)

    def is_output_file(self, is_single_input: bool) -> bool:
        """Return whether `output` is a file or the stream, rather than a directory or None.

        A nonexistent path with an unknown suffix, such as "out.v2", is treated as a file if
        `is_single_input`, and otherwise as a directory.

        Raises:
            BadValueError: There are several inputs, and `output` can only be a file.
        """
        output = self.output
        if output is None or _is_directory(output):
            return False
        suffix = get_suffix(output)
        must_be_file = output == STREAM or suffix in _FILE_SUFFIXES or os.path.exists(output)
        if is_single_input:
            return must_be_file or bool(suffix)
        if must_be_file:
            raise BadValueError(f"several inputs cannot all go to {output}; name a directory")
        return False

    def resolve_format_name(self, output_file: str) -> str:
        """Return the name of a file's format: by its suffix, else `format`, else the default.

        Raises:
            BadValueError: The suffix is not that of an output format, or contradicts `format`.
        """
        if self.is_same_format:
            if output_file != STREAM:
                raise BadValueError(f"--format same needs -o DIRECTORY, not the file {output_file}")
            return DEFAULT_FORMAT.name
        name = get_output_format(get_suffix(output_file) or self.format or DEFAULT_FORMAT.name).name
        if self.format and get_output_format(self.format).name != name:
            raise BadValueError(f"--format {self.format} contradicts the suffix of {output_file}")
        return name


def _is_directory(output: str) -> bool:
    """Return whether `output` is an existing directory, or ends with a path separator."""
    if output == STREAM:
        return False
    return output.endswith(("/", os.sep)) or os.path.isdir(output)
