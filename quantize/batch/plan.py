"""Build the tasks of a run from the input arguments, and validate them before any job starts.

A run may have a million files, so a plan stores only each input's path and a few numbers, in flat
arrays, and rebuilds the `Task` objects on every iteration.
"""

import os
import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..errors import BadValueError
from ..formats.catalog import FORMATS, is_video
from ..formats.palettes.named import SPECTRA_CODES
from ..options import Options
from ..utils.files import is_same_file
from .collisions import find_duplicate_tasks, hash_output_path
from .find import InputFile, Origin, filter_excluded, find_inputs, is_pattern, iter_listed_inputs
from .naming import OutputNaming
from .policy import STREAM, BatchPolicy, FileSettings, ResolveSettings
from .task import Task, has_image_name

# Numbers in frame names are zero-padded to this width, so that they sort by value.
_SORT_KEY_DIGITS = 20
_DEFAULT_SETTINGS = FileSettings()


def make_plan(
    names: list[str],
    listed_paths: list[str] | None,
    options: Options,
    policy: BatchPolicy,
    resolve_settings: ResolveSettings = lambda path: _DEFAULT_SETTINGS,
) -> BatchPlan:
    """Find the inputs of a run, and return its plan. Nothing is written.

    Args:
        names: Files, directories and patterns, or `STREAM`.
        listed_paths: The paths that `--files-from` lists, or None without that flag.
        options: The options for the images.
        policy: Where the outputs go. It must have been validated.
        resolve_settings: Applies the exclusions and the options of each input's project.

    Raises:
        BadValueError: The inputs conflict with `policy`, or two of them have the same output.
    """
    for name in names:
        if "\0" in name:
            raise BadValueError(f"input path {name!r} contains a NUL character; remove it")
    directories = [name for name in names if os.path.isdir(name)]
    if directories and not (policy.output or policy.in_place):
        raise BadValueError(f"{directories[0]} is a directory; add -o DIRECTORY or --in-place")
    has_one_name = len(names) == 1 and listed_paths is None
    is_one_file = has_one_name and not directories and not is_pattern(names[0])
    is_single_input = is_one_file or policy.animate  # All frames form one input.

    if policy.animate and not policy.is_output_file(is_single_input=True):
        raise BadValueError("--animate makes one file; name it with -o, such as -o out.gif")
    if STREAM in names:
        is_only_input = len(names) == 1 and is_single_input
        if not (is_only_input and policy.is_output_file(is_single_input=True)):
            raise BadValueError("standard input must be the only input, with -o FILE or -o -")

    if policy.shared_palette and is_single_input and not options.palette.user_colors:
        # Only the frames of one file share the palette, which the pipeline handles itself.
        options = options._replace(palette=options.palette._replace(is_shared=True))
        policy = policy._replace(shared_palette=False)
    if policy.shared_palette and options.has_target:
        raise BadValueError("several files cannot share a palette under --quality or --max-size")

    files = chain(find_inputs(names, policy.output), iter_listed_inputs(listed_paths or []))
    included = filter_excluded(files, policy.exclude)
    options = policy.apply_constraints(options)
    return BatchPlan(included, options, policy, is_single_input, resolve_settings)


class BatchPlan:
    """The ordered, deduplicated tasks of a run. It can be iterated repeatedly."""

    def __init__(
        self,
        files: Iterable[InputFile],
        options: Options,
        policy: BatchPolicy,
        is_single_input: bool,
        resolve_settings: ResolveSettings,
    ) -> None:
        self.options = options
        self.policy = policy
        self._naming = OutputNaming(policy, is_single_input)
        _check_device_options(options, self._naming.format_name)

        self._frames: list[str] = []
        if policy.animate:
            included = (file for file in files if resolve_settings(file.path))
            self._frames = _list_animation_frames(included, str(policy.output))
            files = [InputFile(self._frames[0], 0, Origin.NAMED)]

        self._inputs = _InputTable()
        input_ids = array("q")
        output_hashes = array("q")
        for file in files:
            settings = resolve_settings(file.path)
            if settings is None:
                continue
            file_options = settings.options or options
            is_named = file.origin is Origin.NAMED
            if not is_named and self._naming.is_earlier_output(file.path, file_options):
                continue
            status = _get_file_status(file.path)
            self._inputs.add_file(file, status.size, settings)
            input_ids.append(status.id)
            output = self._naming.get_output_path(file, file_options)
            output_hashes.append(hash_output_path(output, policy.in_place))
        input_ids.extend(_get_file_status(path).id for path in self._frames)

        self.largest_input_bytes = max(self._inputs.sizes, default=0)
        self._sorted_input_ids = np.sort(input_ids)
        self._duplicate_indices = find_duplicate_tasks(
            self._iter_all_tasks(), np.asarray(output_hashes)
        )

    def __len__(self) -> int:
        return len(self._inputs) - len(self._duplicate_indices)

    def __iter__(self) -> Iterator[Task]:
        for index, task in enumerate(self._iter_all_tasks()):
            if index not in self._duplicate_indices:
                yield self._guard_against_overwrite(task)

    def _iter_all_tasks(self) -> Iterator[Task]:
        """Yield a task for each input, duplicates included."""
        naming = self._naming
        has_output = self.policy.output is not None
        can_copy = has_output and naming.is_default_format and not self.policy.animate
        # Standard input is read as one file, even under --animate.
        frames = [] if self._frames == [STREAM] else self._frames
        for file, size, settings in self._inputs:
            options = settings.options or self.options
            yield Task(
                input=file.path,
                output=naming.get_output_path(file, options),
                format_name=naming.get_format_name(file.path),
                origin=file.origin,
                size=size,
                can_copy_original=can_copy and options.has_target and not is_video(file.path),
                is_default_format=naming.is_default_format,
                frames=frames,
                options=settings.options,
                config_path=settings.config_path,
            )

    def _guard_against_overwrite(self, task: Task) -> Task:
        """Return `task`, with `error` set if it might overwrite an input without `in_place`."""
        if self.policy.in_place:
            return task
        for output in task.possible_outputs:
            if not self._is_input(output):
                continue
            # No copy is written if its path is the original's own path.
            is_only_for_copy = output != task.output and not task.can_keep_format
            if is_only_for_copy and is_same_file(output, task.input):
                continue
            error = f"{output} is an input; choose another output, or use --in-place"
            task = task._replace(error=error)
        if task.is_default_format and self.policy.output:
            # Pixel data, such as a normal map, may be copied even without `can_copy_original`. If
            # the copy would replace another input, the planned format is written instead.
            copy_path = task.get_input_format_path()
            if self._is_input(copy_path) and not is_same_file(copy_path, task.input):
                return task._replace(is_default_format=False)
        return task

    def _is_input(self, path: str) -> bool:
        """Return whether `path` resolves to one of the inputs, by any name or link."""
        status = _get_file_status(path)
        if status is _NO_FILE:
            return False
        ids = self._sorted_input_ids
        index = int(ids.searchsorted(status.id))
        return index < len(ids) and bool(ids[index] == status.id)


class _InputTable:
    """Input files with their sizes in bytes and their settings, in 22 bytes each plus the path."""

    def __init__(self) -> None:
        self._paths = bytearray()  # Each ends in a NUL, which no path can contain.
        self._root_lengths = array("I")
        self._origins = bytearray()
        self._settings: list[FileSettings] = []  # Files with equal settings share one object.
        self.sizes = array("q")

    def add_file(self, file: InputFile, size: int, settings: FileSettings) -> None:
        self._paths += os.fsencode(file.path) + b"\0"
        self._root_lengths.append(file.root_length)
        self._origins.append(file.origin)
        self._settings.append(settings)
        self.sizes.append(size)

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[tuple[InputFile, int, FileSettings]]:
        origins_by_value = {origin.value: origin for origin in Origin}
        rows = zip(self._root_lengths, self._origins, self.sizes, self._settings, strict=True)
        start = 0
        for root_length, origin_value, size, settings in rows:
            stop = self._paths.index(b"\0", start)
            path = os.fsdecode(bytes(self._paths[start:stop]))
            yield InputFile(path, root_length, origins_by_value[origin_value]), size, settings
            start = stop + 1


class _FileStatus(NamedTuple):
    """The identity and the size of a file."""

    id: int  # a hash that is equal for all paths to the file
    size: int  # in bytes


_NO_FILE = _FileStatus(id=0, size=0)


def _get_file_status(path: str) -> _FileStatus:
    """Return the status of a file, or `_NO_FILE` for the stream or if it cannot be examined."""
    if path == STREAM:
        return _NO_FILE
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return _NO_FILE
    return _FileStatus(hash(f"{status.st_dev}:{status.st_ino}"), status.st_size)


def _check_device_options(options: Options, format_name: str) -> None:
    """Raise BadValueError if `--codes` or `--planes` was given for a format that ignores them."""
    # The palette "epaper-6" implies its codes, whatever the format.
    has_explicit_codes = options.output.codes not in ((), SPECTRA_CODES)
    if (has_explicit_codes or options.output.planes) and not FORMATS[format_name].is_raw:
        raise BadValueError(
            f"--codes and --planes are for .bin and .h, not .{format_name}; write one of those"
        )


def _list_animation_frames(files: Iterable[InputFile], output: str) -> list[str]:
    """Return the paths of the frames for `--animate`, in natural order.

    Files without an image suffix, and `output` itself, are omitted unless named explicitly.
    """
    paths = [
        path
        for path, _, origin in files
        if origin is Origin.NAMED or (has_image_name(path) and not is_same_file(path, output))
    ]
    if not paths:
        raise BadValueError("--animate found no frames; name images, or a directory of them")
    return sorted(paths, key=_get_natural_sort_key)


def _get_natural_sort_key(path: str) -> str:
    """Return a key that ignores case, and sorts "frame2" before "frame10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(_SORT_KEY_DIGITS), path.lower())
