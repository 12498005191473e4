"""Store and find compiled kernels, either inside an installed wheel or in a cache directory.

Each variant is one file, named after its entry point's symbol, that holds a checksum and then the
object code. The cache holds code that will be run, so it is used only if no one but this user or
root can write to it.
"""

import functools
import os
import stat
import zlib
from pathlib import Path
from typing import NamedTuple

from ..utils.atomic import write_atomically
from .signature import Kernel, Variant
from .targets import CpuTarget, get_native_target, get_portable_targets

# The precompiled kernels of a wheel. A source tree has no such directory.
WHEEL_DIRECTORY = Path(__file__).with_name("compiled")
# A path that cannot exist: the cache directory of a user without a home directory, as in a
# container that runs under an arbitrary user ID.
NO_HOME_DIRECTORY = Path(os.devnull, "~")
CHECKSUM_BYTES = 8  # The length of the result of `_compute_digest`.


class ObjectFile(NamedTuple):
    """A compiled variant of a kernel.

    Attributes:
        symbol: The name of its entry point, which is also the name of its file.
        code: The contents of the object file, as LLVM emitted them.
    """

    symbol: str
    code: bytes


def get_symbol(function: Kernel, variant: Variant, target: CpuTarget) -> str:
    """Return a variant's symbol, which changes with everything that its machine code depends on."""
    key = _compute_digest(f"{_compute_source_key()}{function.__module__}{variant}{target}".encode())
    return f"{function.__name__}_{key.hex()}"


def get_cache_directory() -> Path:
    """Return `QUANTIZE_CACHE_DIR` if it is set, or else the platform's usual cache directory."""
    if configured := os.environ.get("QUANTIZE_CACHE_DIR"):
        return Path(configured)
    from platformdirs import user_cache_dir

    try:
        return Path(user_cache_dir("color-quantize"))
    except RuntimeError:
        return NO_HOME_DIRECTORY


def find_object_file(function: Kernel, variant: Variant) -> ObjectFile | None:
    """Return the fastest usable object file of `variant`, from the wheel or else the cache."""
    if WHEEL_DIRECTORY.is_dir():
        object_file = _find_in_directory(WHEEL_DIRECTORY, function, variant, get_portable_targets())
        if object_file is not None:
            return object_file
    targets = [get_native_target(), *get_portable_targets()]
    return _find_in_directory(get_cache_directory(), function, variant, targets)


def read_object_code(directory: Path, symbol: str) -> bytes | None:
    """Return the code of `symbol`, or None if its file is missing, corrupt or untrusted."""
    try:
        with open(directory / symbol, "rb") as file:
            if not _is_trusted(directory, file.fileno()):
                return None
            checksum = file.read(CHECKSUM_BYTES)
            code = file.read()
    except OSError:
        return None
    return code if checksum == _compute_checksum(symbol, code) else None


def write_object_file(directory: Path, object_file: ObjectFile) -> None:
    """Store an object file in `directory`, writable only by its owner."""
    symbol, code = object_file
    write_atomically(str(directory / symbol), _compute_checksum(symbol, code) + code, mode=0o644)


def check_cache_directory(directory: Path) -> str | None:
    """Create `directory` if necessary. Return the reason if it cannot store kernels, else None."""
    if directory == NO_HOME_DIRECTORY:
        return "this user has no home directory"
    try:
        directory.mkdir(mode=0o755, parents=True, exist_ok=True)
        if _is_writable_by_others(directory.stat()):
            return "other users can write to it"
    except FileExistsError:
        return "it is not a directory"
    except OSError as error:
        return describe_os_error(error)
    if not os.access(directory, os.W_OK):
        return "it is read-only, and lacks a kernel"
    return None


def describe_os_error(error: OSError) -> str:
    """Return the system's description of an error, in lower case to fit within a message."""
    return (error.strerror or str(error)).lower()


def format_unusable_message(directory: Path, reason: str) -> str:
    """Return the message for an unusable cache directory, with `reason` and the remedy."""
    location = "" if directory == NO_HOME_DIRECTORY else f" in {directory}"
    return f"compiled kernels cannot be kept{location}: {reason}; set QUANTIZE_CACHE_DIR"


def _find_in_directory(
    directory: Path, function: Kernel, variant: Variant, targets: list[CpuTarget]
) -> ObjectFile | None:
    """Return the object file for the first of `targets` that `directory` has, or None."""
    for target in targets:
        symbol = get_symbol(function, variant, target)
        if code := read_object_code(directory, symbol):
            return ObjectFile(symbol, code)
    return None


def _compute_digest(data: bytes) -> bytes:
    """Return an 8-byte hash that is the same in every version of Python and needs no `hashlib`."""
    return zlib.crc32(data).to_bytes(4) + zlib.adler32(data).to_bytes(4)


def _compute_checksum(symbol: str, code: bytes) -> bytes:
    """Return the checksum at the start of a cached file. It covers the file's name as well."""
    return _compute_digest(symbol.encode() + code)


@functools.cache
def _compute_source_key() -> str:
    """Return a string that changes with any source file in `jit/` or `kernels/`.

    It also holds the size of Python's object header, which is compiled into every entry point.
    """
    jit_directory = Path(__file__).parent
    jit_paths = sorted(jit_directory.glob("*.py"))
    kernel_paths = sorted(jit_directory.parent.glob("kernels/*/*.py"), key=str)
    source = b"".join(path.read_bytes() for path in jit_paths + kernel_paths)
    return f"{_compute_digest(source).hex()}{object.__basicsize__}"


def _is_trusted(directory: Path, descriptor: int) -> bool:
    """Return whether the file `descriptor`, opened in `directory`, is safe to execute."""
    if directory == WHEEL_DIRECTORY:
        return True
    return not any(map(_is_writable_by_others, (directory.stat(), os.fstat(descriptor))))


def _is_writable_by_others(status: os.stat_result) -> bool:
    """Return whether anyone but this user or root may write to a file. Windows is not checked."""
    if not hasattr(os, "geteuid"):
        return False
    has_other_owner = status.st_uid not in (0, os.geteuid())
    is_shared = bool(status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))
    return has_other_owner or is_shared
