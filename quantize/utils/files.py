"""Write files with overwrite protection, and test whether two paths name the same file."""

import contextlib
import os
import stat
import sys
import unicodedata

from ..errors import ExistingFileError, FileError, make_file_error
from .atomic import write_atomically


class FileChangedError(FileError):
    """A file was changed by another process after it was read, and so was not replaced."""


def has_contents(path: str, data: bytes) -> bool:
    """Return whether the file at `path` can be read and contains exactly `data`."""
    try:
        if os.path.getsize(path) != len(data):
            return False
        with open(path, "rb") as file:
            return file.read() == data
    except OSError:
        return False


def save_file(
    path: str,
    data: bytes,
    *,
    force: bool = False,
    dry_run: bool = False,
    expected: bytes | None = None,
) -> bool:
    """Write `data` to `path` unless it is there already, and return whether the file changed.

    Args:
        path: A file, device or pipe. Symbolic links are followed, and missing directories created.
        data: The new contents.
        force: Whether an existing file with other contents may be replaced.
        dry_run: Whether to write nothing, and only return whether the contents differ.
        expected: If given, the file is replaced only if it still contains these bytes.

    Raises:
        ExistingFileError: The file has other contents, and `force` is not set.
        FileChangedError: The file no longer contains `expected`.
        FileError: The path cannot be written.
    """
    try:
        existing = os.stat(path) if os.path.exists(path) else None
        if existing and stat.S_ISDIR(existing.st_mode):
            raise FileError(f"{path} is a directory; choose another output")
        is_regular_file = existing is not None and stat.S_ISREG(existing.st_mode)
        if is_regular_file and has_contents(path, data):
            return False
        if dry_run:
            return True
        if existing and not is_regular_file:  # A device or a pipe cannot be replaced.
            with open(path, "wb") as file:
                file.write(data)
            return True
        if existing:
            _check_replaceable(path, force)
        _write_regular_file(path, data, existing, expected)
    except FileError:
        raise
    except OSError as error:
        raise make_file_error(error, f"write {path}") from error
    return True


def write_stdout(data: bytes) -> None:
    """Write `data` to standard output, and raise a FileError on any failure, even a closed pipe."""
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            stream.write(data)
    except OSError as error:
        raise make_file_error(error, "write to standard output") from error


def _check_replaceable(path: str, force: bool) -> None:
    """Raise a FileError unless the existing file at `path` may be replaced."""
    if not force:
        raise ExistingFileError(f"{path} exists and differs; replace it with --force (force=True)")
    if not os.access(path, os.W_OK):
        raise FileError(f"{path} is read-only; make it writable")


def _write_regular_file(
    path: str, data: bytes, existing: os.stat_result | None, expected: bytes | None
) -> None:
    """Write a file atomically. If `expected` is given, the file must still have those contents."""

    def check_unchanged() -> None:
        if expected is not None and not has_contents(path, expected):
            raise FileChangedError(
                "another program changed it during the run, so it was left as it is"
            )

    # Renaming onto a symbolic link would replace the link, and not the file that it points to.
    target = os.path.realpath(path) if os.path.islink(path) else path
    directory = os.path.dirname(target)
    if directory and not os.path.isdir(directory):
        os.makedirs(directory, exist_ok=True)
    write_atomically(target, data, replaced=existing, before_rename=check_unchanged)


def is_same_file(first: str, second: str) -> bool:
    """Return whether two paths name the same file, or would do so once it has been created."""
    try:
        return os.path.samefile(first, second)
    except OSError:
        first = os.path.realpath(first)
        second = os.path.realpath(second)
        if first == second:
            return True
        return make_path_key(first) == make_path_key(second) and is_case_insensitive(first)


def is_case_insensitive(path: str) -> bool:
    """Return whether the file system at `path`, which need not exist yet, ignores letter case.

    Nothing is written. The test looks up an entry of the nearest suitable directory with its case
    swapped.
    """
    directory = os.path.dirname(os.path.abspath(path))
    parent = os.path.dirname(directory)
    while parent != directory:
        with contextlib.suppress(OSError):
            names = set(os.listdir(directory))
            for name in names:
                if name.swapcase() not in names:
                    return os.path.lexists(os.path.join(directory, name.swapcase()))
        directory = parent
        parent = os.path.dirname(directory)
    return False


def make_path_key(path: str) -> str:
    """Return a key that is equal for paths that differ only in case or Unicode normalisation.

    Some file systems treat such paths as one.
    """
    return unicodedata.normalize("NFC", path).casefold()


def reject_overwrite(output: str, *inputs: str) -> None:
    """Raise ExistingFileError if `output` names the same file as any of `inputs`."""
    for source in inputs:
        if is_same_file(output, source):
            raise ExistingFileError(f"{output} would overwrite {source}; choose another name")
