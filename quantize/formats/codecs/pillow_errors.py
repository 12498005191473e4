"""Run Pillow's decoders with strict settings, and translate the errors that they raise."""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterator

from PIL import Image, ImageFile, UnidentifiedImageError

from ...errors import BadFileError, QuantizeError
from ..header import make_damaged_error, make_unsupported_error

# Called after a Pillow failure. If it identifies the cause, it raises a more precise error.
type DiagnoseCallback = Callable[[], None]

# Matches the messages of Pillow's plugins for a valid file of an unsupported variant.
UNSUPPORTED_PATTERN = re.compile(
    "unsupported|not supported|cannot handle|unknown .*mode", re.IGNORECASE
)
# Matches the messages that they use only for a premature end of file.
TRUNCATED_PATTERN = re.compile("image file is truncated|truncated file read", re.IGNORECASE)


class _StrictSettings:
    """A context in which Pillow rejects truncated files and applies no pixel limit of its own.

    Both settings are global to the process. The first thread to enter overrides them, and the last
    to leave restores them.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active_count = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._active_count == 0:
                self._saved_max_pixels = Image.MAX_IMAGE_PIXELS
                self._saved_load_truncated = ImageFile.LOAD_TRUNCATED_IMAGES
                Image.MAX_IMAGE_PIXELS = None
                ImageFile.LOAD_TRUNCATED_IMAGES = False
            self._active_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._active_count -= 1
            if self._active_count == 0:
                self._restore_settings()

    def reset_after_fork(self) -> None:
        """Reset the state in a child process, which does not inherit the decoding threads."""
        self._lock = threading.Lock()
        if self._active_count:
            self._active_count = 0
            self._restore_settings()

    def _restore_settings(self) -> None:
        Image.MAX_IMAGE_PIXELS = self._saved_max_pixels
        ImageFile.LOAD_TRUNCATED_IMAGES = self._saved_load_truncated


_strict_settings = _StrictSettings()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_strict_settings.reset_after_fork)


@contextlib.contextmanager
def guard_decoding(
    format_name: str | None, diagnose: DiagnoseCallback | None = None
) -> Iterator[None]:
    """Apply the strict settings within the block, and translate errors into `BadFileError`.

    `format_name` is used in error messages, and is None if unknown.
    """
    try:
        with _strict_settings:
            yield
    except QuantizeError, MemoryError:
        raise
    except Exception as error:  # Pillow's plugins raise many exception types on bad data.
        if diagnose is not None:
            diagnose()
        format_name = format_name or "image"
        if UNSUPPORTED_PATTERN.search(str(error)):
            raise make_unsupported_error(format_name, f"a variant ({error})") from error
        if TRUNCATED_PATTERN.search(str(error)):
            raise make_damaged_error(format_name, error) from error
        # Any other failure may also be a valid variant that the decoder lacks.
        cause = "its header was rejected" if type(error) is UnidentifiedImageError else error
        raise BadFileError(
            f"cannot decode this {format_name} file ({cause}); "
            "if another program opens it, save it from there as a plain PNG"
        ) from error
