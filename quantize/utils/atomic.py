"""Replace a file atomically, so that a killed process or a full disk leaves no partial file.

The data goes to a temporary file, which is then renamed. The temporary file's name depends on the
target alone, so that a rerun removes what a killed process left behind. A writer locks its
temporary file, which distinguishes it from such a stale file.
"""

import contextlib
import os
import stat
import sys
import threading
from collections.abc import Callable
from importlib.util import source_hash

TEMPORARY_SUFFIX = ".quantize-tmp"
# The permissions of a replacement until it has been given those of the file that it replaces.
PRIVATE_MODE = 0o600

# The temporary files of the writes that are in progress, on any thread.
_pending_paths: set[str] = set()
_abandon_event = threading.Event()


def write_atomically(
    path: str,
    data: bytes,
    *,
    mode: int = 0o666,
    replaced: os.stat_result | None = None,
    before_rename: Callable[[], None] = lambda: None,
) -> None:
    """Create or replace the file at `path`, so that it has either all of `data` or none of it.

    Args:
        path: The file to write. Its directory must exist.
        data: The new contents.
        mode: The permissions of a new file, before the umask is applied.
        replaced: The status of the file that is at `path` now. If it is given, the new file takes
            that file's permissions, owner and extended attributes, and is synced to the disk.
        before_rename: Called immediately before the rename. It may raise to cancel the write.
    """
    temporary_path = _get_temporary_path(path)
    _pending_paths.add(temporary_path)
    try:
        descriptor = _create_locked_file(temporary_path, PRIVATE_MODE if replaced else mode)
        # The file is renamed or removed while it is open, since closing it releases the lock.
        with open(descriptor, "wb") as file:
            try:
                file.write(data)
                file.flush()
                if replaced:
                    _copy_extended_attributes(path, temporary_path)
                    _copy_owner_and_mode(replaced, temporary_path)
                    os.fsync(file.fileno())
                if sys.platform == "win32":  # Windows cannot rename an open file.
                    file.close()
                before_rename()
                os.replace(temporary_path, path)
            except BaseException:
                _try_remove_file(temporary_path)
                raise
    finally:
        _pending_paths.discard(temporary_path)


def abandon_writes() -> None:
    """Remove the temporary files of all threads and allow no more, just before the process ends."""
    _abandon_event.set()
    for temporary_path in list(_pending_paths):
        _try_remove_file(temporary_path)


def _get_temporary_path(path: str) -> str:
    """Return the path of the hidden temporary file for `path`, in the same directory."""
    directory, name = os.path.split(path)
    name_hash = source_hash(os.fsencode(name)).hex()
    return os.path.join(directory, f".{name_hash}{TEMPORARY_SUFFIX}")


def _try_remove_file(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def _create_locked_file(temporary_path: str, mode: int) -> int:
    """Create an empty file at `temporary_path`, lock it, and return its descriptor.

    Raises:
        InterruptedError: `abandon_writes` has been called.
    """
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    while not _abandon_event.is_set():
        try:
            descriptor = os.open(temporary_path, flags, mode)
        except FileExistsError:
            _remove_stale_file(temporary_path)
            continue
        if _lock_file(descriptor, temporary_path):
            return descriptor
        # Another writer treated the file as stale before it was locked, and removed it.
        os.close(descriptor)
    raise InterruptedError("interrupted")


def _remove_stale_file(temporary_path: str) -> None:
    """Wait until no writer has locked the file at `temporary_path`, and remove it if it remains."""
    with contextlib.suppress(FileNotFoundError):
        can_be_locked = sys.platform != "win32" and stat.S_ISREG(os.lstat(temporary_path).st_mode)
        if not can_be_locked:
            os.unlink(temporary_path)
            return
        with open(temporary_path, "rb") as file:
            if _lock_file(file.fileno(), temporary_path):
                os.unlink(temporary_path)


def _lock_file(descriptor: int, path: str) -> bool:
    """Wait for the lock on an open file, and return whether it is still the file at `path`."""
    if sys.platform != "win32":
        import fcntl

        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        return os.path.samestat(os.fstat(descriptor), os.lstat(path))
    except FileNotFoundError:
        return False


def _copy_extended_attributes(source: str, target: str) -> None:
    """Copy those extended attributes that this user is allowed to set. Only Linux is supported."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # Not every file system has them.
            for name in os.listxattr(source):
                with contextlib.suppress(PermissionError):
                    os.setxattr(target, name, os.getxattr(source, name))


def _copy_owner_and_mode(status: os.stat_result, path: str) -> None:
    """Give a file the permissions in `status`, and the group and owner too if that is allowed."""
    if sys.platform != "win32":
        # Only root may change the owner, so the group is first set by itself.
        with contextlib.suppress(PermissionError):
            os.chown(path, -1, status.st_gid)
        with contextlib.suppress(PermissionError):
            os.chown(path, status.st_uid, status.st_gid)
    os.chmod(path, stat.S_IMODE(status.st_mode))
