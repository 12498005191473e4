"""Expand the files, directories, patterns and lists that the user gave into input files."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import takewhile
from pathlib import PurePath
from typing import NamedTuple

from ..utils.atomic import TEMPORARY_SUFFIX as TEMPORARY_SUFFIX

# Skipped like hidden directories, because a package manager owns its contents.
PACKAGES_DIRECTORY = "node_modules"

# The device and inode numbers of a directory, or None if it cannot be examined.
type _DirectoryId = tuple[int, int] | None


class Origin(IntEnum):
    """How an input was specified, which determines what happens if it is not an image."""

    # From a directory, or a pattern with no fixed suffix. Opened only if it has an image suffix.
    DISCOVERED = 0
    # From a list, or a pattern with a fixed suffix. Always opened; a non-image may be skipped.
    LISTED = 1
    # Named explicitly. Fails if it is not an image.
    NAMED = 2


class InputFile(NamedTuple):
    """A file that may be an image.

    `path[:root_length]` is the root directory of the search. The remainder of `path` is mirrored
    below the output directory.
    """

    path: str
    root_length: int
    origin: Origin


def is_pattern(name: str) -> bool:
    """Return whether `name` has wildcards, and is not the literal name of an existing file."""
    return _has_wildcards(name) and not os.path.lexists(name)


def find_inputs(names: Iterable[str], output: str | None) -> Iterator[InputFile]:
    """Expand file names, directories and patterns into input files, in a deterministic order.

    Directories are searched recursively, but the search does not enter `output`. A pattern without
    matches is yielded as a file, so that it is reported as missing.
    """
    output_id = _get_directory_id(output) if output else None
    for name in names:
        if os.path.isdir(name):
            yield from _walk_directory(name, _get_prefix_length(name), {output_id})
            continue
        matches = _expand_pattern(name, output) if is_pattern(name) else []
        if matches:
            yield from _iter_pattern_inputs(name, matches, output_id)
        else:
            root_length = len(name) - len(os.path.basename(name))
            yield InputFile(name, root_length, Origin.NAMED)


def iter_listed_inputs(names: list[str]) -> Iterator[InputFile]:
    """Yield the files of a `--files-from` list.

    Their root is the current directory. If any name is absolute or contains "..", all are made
    absolute, and the root is their common parent.
    """
    # The output of `find` has directories as well as the files in them.
    files = [name for name in names if not os.path.isdir(name)]
    if any(map(_can_escape_current_directory, names)):
        normalize = os.path.abspath
        directories = {os.path.dirname(normalize(name)) for name in files}
        root_length = _get_prefix_length(os.path.commonpath(directories)) if directories else 0
    else:
        normalize = os.path.normpath
        root_length = 0
    for name in files:
        yield InputFile(normalize(name), root_length, Origin.LISTED)


def filter_excluded(files: Iterable[InputFile], patterns: Sequence[str]) -> Iterator[InputFile]:
    """Return the files that no `--exclude` pattern matches, by path or by link target.

    A pattern with a slash is relative to the current directory, or to the root of the search.
    """
    if not patterns:
        return iter(files)
    from .patterns import PathPatterns

    exclusions = PathPatterns(patterns, os.curdir)

    def is_excluded(file: InputFile) -> bool:
        root = _get_pattern_root(file)
        return any(
            exclusions.is_match(resolve(file.path), resolve(root))
            for resolve in (os.path.abspath, os.path.realpath)
        )

    return (file for file in files if not is_excluded(file))


def _get_pattern_root(file: InputFile) -> str:
    """Return the directory below which the components of the file's path may match a pattern."""
    if file.origin is not Origin.NAMED:
        return file.path[: file.root_length]
    # Every typed component may match, so the root is only the anchor and any leading "..".
    path = PurePath(os.path.normpath(file.path))
    parent_parts = takewhile(lambda part: part == os.pardir, path.parts)
    return os.path.join(path.anchor, *parent_parts)


def _expand_pattern(pattern: str, output: str | None) -> list[str]:
    """Return the sorted matches, without those in `output` unless the pattern points into it."""
    matches = sorted(glob.glob(str(PurePath(pattern)), recursive=True))
    if not output:
        return matches
    output_prefix = os.path.join(os.path.abspath(output), "")
    if os.path.abspath(pattern).startswith(output_prefix):
        return matches
    return [match for match in matches if not os.path.abspath(match).startswith(output_prefix)]


def _iter_pattern_inputs(
    pattern: str, matches: list[str], output_id: _DirectoryId
) -> Iterator[InputFile]:
    """Yield the files among the `matches` of `pattern`, and those below matched directories."""
    literal_parts = takewhile(lambda part: not _has_wildcards(part), PurePath(pattern).parts)
    root = os.path.join(*literal_parts, "")
    suffix = os.path.splitext(pattern)[1]
    has_fixed_suffix = bool(suffix) and not _has_wildcards(suffix)
    origin = Origin.LISTED if has_fixed_suffix else Origin.DISCOVERED
    includes_packages = PACKAGES_DIRECTORY in pattern
    for match in matches:
        if PACKAGES_DIRECTORY in PurePath(match).parts and not includes_packages:
            continue
        if not _is_inside_root(match, root):
            continue
        if not os.path.isdir(match):
            yield InputFile(match, len(root), origin)
        elif "**" not in pattern:  # A recursive pattern has matched the contents already.
            yield from _walk_directory(match, len(root), {output_id})


def _walk_directory(
    directory: str, root_length: int, excluded_ids: set[_DirectoryId]
) -> Iterator[InputFile]:
    """Yield the files below `directory`, depth first and sorted by name.

    `excluded_ids` identifies the directories not to enter: the output directory, and the ancestors
    of `directory`, which terminates symbolic link cycles.
    """
    excluded_ids = excluded_ids | {_get_directory_id(directory)}
    root = directory[:root_length]
    try:
        with os.scandir(directory) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:
        # The job for this path fails and reports the cause.
        yield InputFile(directory, root_length, Origin.NAMED)
        return
    for entry in entries:
        if entry.is_symlink() and not _can_follow_link(entry.path, root):
            continue
        if entry.is_file():
            if not entry.name.endswith(TEMPORARY_SUFFIX):
                yield InputFile(entry.path, root_length, Origin.DISCOVERED)
            continue
        is_searchable = entry.is_dir() and not _is_ignored_directory(entry.name)
        if is_searchable and _get_directory_id(entry.path) not in excluded_ids:
            yield from _walk_directory(entry.path, root_length, excluded_ids)


def _can_follow_link(path: str, root: str) -> bool:
    """Return whether the symbolic link at `path` has an existing target inside `root`."""
    return os.path.exists(path) and _is_inside_root(path, root)


def _is_inside_root(path: str, root: str) -> bool:
    """Return whether no link in `path` leads out of `root`, or into an ignored directory of it."""
    real_path = os.path.realpath(path)
    has_links = real_path != os.path.abspath(path)
    if not has_links:
        return True
    real_root = os.path.realpath(root)
    if not PurePath(real_path).is_relative_to(real_root):
        return False
    directories = PurePath(real_path).relative_to(real_root).parts[:-1]
    return not any(map(_is_ignored_directory, directories))


def _get_directory_id(path: str) -> _DirectoryId:
    """Return an identifier that is equal for all paths to one directory."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _get_prefix_length(directory: str) -> int:
    """Return the length of a directory's path with one trailing separator."""
    return len(os.path.join(directory, ""))


def _is_ignored_directory(name: str) -> bool:
    return name.startswith(".") or name == PACKAGES_DIRECTORY


def _has_wildcards(name: str) -> bool:
    return glob.escape(name) != name


def _can_escape_current_directory(path: str) -> bool:
    return os.path.isabs(path) or os.pardir in path.split(os.sep)
