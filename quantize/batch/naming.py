"""Derive the path and the format of an output from the path of its input."""

import os

from ..errors import QuantizeError
from ..formats.catalog import (
    ANIMATION_SUFFIXES,
    DEFAULT_FORMAT,
    VIDEO_FORMAT,
    get_output_format,
    get_suffix,
    is_video,
)
from ..options import Options
from ..options.video import apply_default_quality, apply_video_defaults
from ..pipeline.pixel_data import get_data_suffix
from .find import InputFile
from .policy import STREAM, BatchPolicy
from .task import read_input_header


class OutputNaming:
    """The naming rules for the outputs of one run.

    An output replaces its input, is the single file given by `policy.output`, is mirrored below an
    output directory, or is written next to its input with a tag such as "-k16" in its name.

    Attributes:
        format_name: The output format for still images.
        is_default_format: Whether neither a flag nor a suffix specifies the format.
    """

    def __init__(self, policy: BatchPolicy, is_single_input: bool) -> None:
        self._policy = policy
        self._is_output_file = policy.is_output_file(is_single_input)
        if self._is_output_file:
            self.format_name = policy.resolve_format_name(str(policy.output))
        else:
            requested = None if policy.is_same_format else policy.format
            self.format_name = get_output_format(requested or DEFAULT_FORMAT.name).name
        has_format_suffix = self._is_output_file and policy.output != STREAM
        self.is_default_format = not (policy.format or policy.in_place or has_format_suffix)

    def get_format_name(self, path: str) -> str | None:
        """Return the name of the output format for `path`, or None to keep the input format."""
        if self._policy.in_place or self._policy.is_same_format:
            return None
        if self.is_default_format and is_video(path):
            return VIDEO_FORMAT.name
        return self.format_name

    def get_output_path(self, file: InputFile, options: Options) -> str:
        """Return the planned output path for `file`. `options` determine the tag."""
        output = self._policy.output
        if self._policy.in_place:
            return file.path
        if output and self._is_output_file:
            return output
        format_name = self.get_format_name(file.path)
        suffix = f".{format_name}" if format_name else os.path.splitext(file.path)[1]
        if output:
            mirrored_stem = os.path.splitext(file.path[file.root_length :])[0]
            return os.path.join(output, mirrored_stem + suffix)
        tag = _build_tag(file.path, options)
        stem, marker = _split_marker(file.path)
        return f"{stem}{tag}{marker}{suffix}"

    def is_earlier_output(self, path: str, options: Options) -> bool:
        """Return whether outputs are named with a tag, and `path` already has that tag."""
        if self._policy.output or self._policy.in_place:
            return False
        stem, _ = _split_marker(path)
        return stem.endswith(_build_tag(path, options))


def _build_tag(path: str, options: Options) -> str:
    """Return the tag that distinguishes an output from its input: "-q80", "-max50000" or "-k16"."""
    if is_video(path):
        options = apply_video_defaults(options)
    elif options.has_default_goal and _is_animation(path):
        options = apply_default_quality(options)
    target = options.target
    if target.quality is not None:
        return f"-q{target.quality:g}"
    if target.max_size:
        return f"-max{target.max_size}"
    color_count = min(len(options.palette.user_colors) or options.palette.k, options.palette.k)
    return f"-k{color_count}"


def _is_animation(path: str) -> bool:
    """Return whether the header marks the file as animated. A pipe is never opened."""
    if get_suffix(path) not in ANIMATION_SUFFIXES or not os.path.isfile(path):
        return False
    try:
        return read_input_header(path).is_animated
    except QuantizeError:  # The file's job reports the error.
        return False


def _split_marker(path: str) -> tuple[str, str]:
    """Return the stem of `path`, and the marker that must directly precede its extension.

    For example, ".9" in "button.9.png" marks a nine-patch, so the tag is inserted before it.
    """
    suffix = get_data_suffix(path)
    if suffix:
        return path[: -len(suffix)], suffix.removesuffix(".png")
    return os.path.splitext(path)[0], ""
