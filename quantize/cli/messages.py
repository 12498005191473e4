"""Exit statuses, error messages, report streams and colour swatches, which all commands share."""

import contextlib
import errno
import os
import sys

from ..errors import BadValueError, QuantizeError

# Importing `typing` for this would slow the command's start.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import TextIO

EXIT_FAILURE = 1
EXIT_USAGE = 2
EXIT_INTERRUPTED = 130  # 128 + SIGINT, as shells report it

# Windows reports a write to a closed pipe as EINVAL.
CLOSED_PIPE_ERRNOS = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)

# A 256-colour terminal has a cube of 6 × 6 × 6 colours, which starts at this entry.
_CUBE_START = 16
_CUBE_SIDE = 6
# The midpoints between the cube's levels, which are 0, 95, 135, 175, 215 and 255.
_CUBE_THRESHOLDS = (48, 115, 155, 195, 235)


class UsageError(BadValueError):
    """The command's arguments are invalid, so it exits with `EXIT_USAGE`."""


class ReportStream:
    """A proxy for a text stream that discards text once the reader has closed the pipe.

    Other errors, such as a full disk, are raised. So are all errors of binary writes through
    `buffer` or `fileno`, because a truncated image is a failure.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._is_pipe_closed = False

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        """Write or discard `text`, and return its length."""
        self._call_stream_method(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        """Flush the stream, unless its pipe is closed."""
        self._call_stream_method(self._stream.flush)

    def _call_stream_method(self, method: Callable[..., object], *arguments: str) -> None:
        if self._is_pipe_closed:
            return
        try:
            method(*arguments)
        except OSError as error:
            if error.errno not in CLOSED_PIPE_ERRNOS:
                raise
            self._is_pipe_closed = True


@contextlib.contextmanager
def convert_usage_errors() -> Iterator[None]:
    """Raise any QuantizeError from the `with` block as a UsageError."""
    try:
        yield
    except QuantizeError as error:
        raise UsageError(str(error)) from error


@contextlib.contextmanager
def prefix_errors(name: str) -> Iterator[None]:
    """Prepend `name` to the message of any QuantizeError from the `with` block."""
    try:
        yield
    except QuantizeError as error:
        raise type(error)(f"{name}: {error}") from error


def escape_unprintable(text: str) -> str:
    """Return the text with its unprintable characters escaped as in a Python string.

    A file's name may contain control characters, which a terminal would interpret.
    """
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_error(message: str) -> None:
    """Print an error or a notice on standard error. A failure to print it is ignored."""
    with contextlib.suppress(OSError):
        print(f"quantize: {escape_unprintable(message)}", file=sys.stderr, flush=True)


def format_swatch(hex_code: str, stream: TextIO) -> str:
    """Return text that shows a block of a colour and a space, or "" if the stream cannot show it.

    Args:
        hex_code: The colour, as "#rrggbb" or "#rrggbbaa". Its alpha is ignored.
        stream: The stream that the text will be printed to.
    """
    terminal = os.environ.get("TERM", "")
    if not stream.isatty() or os.environ.get("NO_COLOR") or terminal == "dumb":
        return ""
    red, green, blue = bytes.fromhex(hex_code[1:7])
    is_windows_terminal = "WT_SESSION" in os.environ
    if os.environ.get("COLORTERM") in ("truecolor", "24bit") or is_windows_terminal:
        set_background = f"\x1b[48;2;{red};{green};{blue}m"
    elif "256color" in terminal:
        set_background = f"\x1b[48;5;{_find_nearest_cube_index(red, green, blue)}m"
    else:
        return ""
    reset = "\x1b[0m"
    return f"{set_background}  {reset} "


def _find_nearest_cube_index(red: int, green: int, blue: int) -> int:
    """Return the index of the nearest colour in the cube of a 256-colour terminal."""
    offset = 0
    for level in (red, green, blue):
        step = sum(level >= threshold for threshold in _CUBE_THRESHOLDS)
        offset = offset * _CUBE_SIDE + step
    return _CUBE_START + offset
