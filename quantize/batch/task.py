"""The description of one file's job, which is small enough to send to another process."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import BadFileError, QuantizeError
from ..formats.catalog import (
    DEFAULT_FORMAT,
    FORMAT_ALIASES,
    FORMATS,
    IMAGE_SUFFIXES,
    MATLAB_SUFFIX,
    TABLE_SUFFIXES,
    VIDEO_FORMAT,
    get_suffix,
)
from ..formats.header import Header, NotAnImageError
from ..formats.read import open_image
from ..options import Options
from .find import Origin
from .policy import STREAM

_UNLIMITED_PIXELS = 2**62


class Destination(NamedTuple):
    """The final output path and format of a task."""

    path: str
    format_name: str


class Task(NamedTuple):
    """One input, and the output that is planned from its path alone.

    Attributes:
        input: The input path, or `STREAM`.
        output: The planned output path, or `STREAM`. `resolve_destination` returns the final one.
        format_name: The planned output format, or None to keep the input format.
        origin: How the input was specified.
        size: The input size in bytes, or 0 for a pipe or a missing file.
        can_copy_original: Whether an original in another format may be selected as the output.
        is_default_format: Whether no format was requested, so that an animation keeps its format.
        error: The message to fail with, if the output would replace an input.
        frames: Under `--animate`, the paths of all frames. `input` is the first.
        options: The options from the input's `quantize.toml`, if they replace those of the run.
        config_path: The path of that `quantize.toml`, if there is one.
    """

    input: str
    output: str
    format_name: str | None
    origin: Origin
    size: int
    can_copy_original: bool = False
    is_default_format: bool = False
    error: str | None = None
    frames: Sequence[str] = ()
    options: Options | None = None
    config_path: str | None = None

    @property
    def is_image_candidate(self) -> bool:
        """Whether the input should be opened, judging by its origin and its suffix."""
        if self.origin is not Origin.DISCOVERED:
            return True
        return has_image_name(self.input) or get_suffix(self.input) == MATLAB_SUFFIX

    @property
    def can_keep_format(self) -> bool:
        """Whether the input may be an animation that is written in its own format."""
        input_format = FORMATS.get(get_suffix(self.input), DEFAULT_FORMAT)
        return (
            self.is_default_format and input_format.has_animation and input_format != DEFAULT_FORMAT
        )

    @property
    def possible_outputs(self) -> list[str]:
        """Every path that the job may write, whatever the input contains."""
        if self.can_copy_original or self.can_keep_format:
            return [self.output, self.get_input_format_path()]
        return [self.output]

    def get_input_format_path(self) -> str:
        """Return the output path to use if the output is in the input format."""
        suffix = get_suffix(self.input)
        input_format = FORMAT_ALIASES.get(suffix, suffix)
        if self.output == STREAM or input_format == self.format_name:
            return self.output
        stem = os.path.splitext(self.output)[0]
        original_suffix = os.path.splitext(self.input)[1]
        return stem + original_suffix

    def resolve_destination(self, header: Header) -> Destination:
        """Return the final output path and format, given the `header` of the input."""
        if self.is_default_format:
            is_stream = self.output == STREAM
            if is_stream and header.is_frame_source:
                return Destination(STREAM, VIDEO_FORMAT.name)
            is_writable_animation = header.is_animated and header.format in FORMATS
            # A misnamed input would give the output a suffix that does not match its format.
            is_misnamed = not is_stream and get_suffix(self.input) != header.format
            if is_writable_animation and not is_misnamed:
                return Destination(self.get_input_format_path(), header.format)
        return Destination(self.output, self.format_name or header.format)

    def list_output_paths(self, header: Header) -> list[str]:
        """Return the paths that the job may write, given the `header` of the input."""
        outputs = [self.resolve_destination(header).path]
        if self.can_copy_original:
            outputs.append(self.get_input_format_path())
        return outputs

    def is_non_image(self, error: QuantizeError) -> bool:
        """Return whether a read `error` means that the input is not an image, and is skipped.

        An explicitly named file, or one with an image suffix, fails instead.
        """
        if self.origin is Origin.NAMED or has_image_name(self.input):
            return False
        if get_suffix(self.input) in ("", MATLAB_SUFFIX):
            return isinstance(error, NotAnImageError)
        # The suffix denotes another file type. Text can start with an image signature by chance,
        # and then reads as a damaged image.
        return isinstance(error, BadFileError)

    def format_error(self, error: QuantizeError) -> str:
        """Return the message for `error`, with a pointer to `quantize cluster` for a table."""
        if isinstance(error, NotAnImageError) and get_suffix(self.input) in TABLE_SUFFIXES:
            return f"{error}; to cluster the rows of a table, use `quantize cluster`"
        return str(error)


def read_input_header(path: str) -> Header:
    """Return the header of a file, for planning only. Its job enforces `max_pixels` later."""
    with open_image(path, _UNLIMITED_PIXELS) as header:
        return header


def has_image_name(path: str) -> bool:
    """Return whether `path` has the suffix of an image format."""
    # macOS stores the attributes of a file NAME in a file ._NAME, which has the same suffix.
    return get_suffix(path) in IMAGE_SUFFIXES and not os.path.basename(path).startswith("._")
