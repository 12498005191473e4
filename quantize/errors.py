"""The exceptions that the package raises for expected failures.

Each also derives from the built-in exception that a caller would expect, such as `ValueError`.
"""


class QuantizeError(Exception):
    """Base of every expected error. Its message gives the cause and the remedy."""


class BadValueError(QuantizeError, ValueError):
    """An option, an array or a table is invalid."""


class FileError(QuantizeError, OSError):
    """A file cannot be read or written."""


class BadFileError(FileError, BadValueError):
    """A file was read, but its content is invalid or unsupported."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or a directory does not exist."""


class ExistingFileError(FileError, FileExistsError):
    """An output would replace a protected file."""


class SkipError(Exception):
    """Raised to skip an input of a batch. The message becomes `Outcome.note`."""


def make_file_error(error: OSError, action: str) -> FileError:
    """Return a `FileError` with the message "cannot ACTION: CAUSE", for the caller to raise.

    Args:
        error: The operating system's error, which gives the cause.
        action: What was attempted, such as "read a.png".
    """
    error_type = MissingFileError if isinstance(error, FileNotFoundError) else FileError
    cause = error.strerror or str(error)
    return error_type(f"cannot {action}: {cause.lower()}")
