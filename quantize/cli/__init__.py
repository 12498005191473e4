"""The command line: choose a command, run it, and turn its errors into messages and a status.

Each command is a module with a function `main`, which takes the arguments and returns the exit
status. Commands import NumPy and its dependants inside functions, after validating their arguments,
so that --help and usage errors are fast.
"""

import gc
import os
import sys
from collections.abc import Callable
from importlib import import_module

from ..errors import QuantizeError
from ..jit import notices
from . import messages
from .messages import ReportStream, UsageError, print_error

# The commands that are chosen by a first argument of their name.
SUBCOMMANDS = ("palette", "cluster", "elbow", "compile")
DEFAULT_COMMAND = "reduce"
# The net number of allocations that starts a garbage collection. It is far above Python's default,
# because imports make many objects and no garbage.
GC_THRESHOLD = 200_000

type Command = Callable[[list[str]], int]


def _dispatch_command(arguments: list[str]) -> int:
    """Run the subcommand that the first argument names, or else the default; return its status."""
    if arguments and arguments[0] in SUBCOMMANDS:
        name, *arguments = arguments
    else:
        name = DEFAULT_COMMAND
    command: Command = import_module(f".{name}", __name__).main
    return command(arguments)


def main(arguments: list[str], command: Command = _dispatch_command) -> int:
    """Run a command and return its exit status. Expected errors are printed, and not raised."""
    try:
        status = command(arguments)
        sys.stdout.flush()  # A failure to write the report must be caught here.
        return status
    except SystemExit as exit:  # argparse raises it after --help and --version.
        return int(exit.code or 0)
    except UsageError as error:
        print_error(str(error))
        return messages.EXIT_USAGE
    except QuantizeError as error:
        print_error(str(error))
        return messages.EXIT_FAILURE
    except KeyboardInterrupt:
        print_error("interrupted; the files already written are complete")
        return messages.EXIT_INTERRUPTED
    except MemoryError:
        print_error("out of memory; free some, or use a smaller input")
        return messages.EXIT_FAILURE
    except OSError as error:
        reason = error.strerror or str(error)
        print_error(f"cannot write the report: {reason.lower()}")
        return messages.EXIT_FAILURE


def run(command: Command = _dispatch_command) -> None:
    """Run a command on `sys.argv` as the whole program, and end the process with its status.

    Unlike `main`, this changes settings of the whole process, and skips what a short-lived process
    does not need.
    """
    # The matrices are small, so a BLAS thread pool would only add start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(GC_THRESHOLD)
    _open_closed_streams()
    _set_stream_encodings()
    sys.stdout = ReportStream(sys.stdout)
    sys.stderr = ReportStream(sys.stderr)
    _route_notices_and_warnings()
    status = main(sys.argv[1:], command)
    _exit_immediately(status)


def _open_closed_streams() -> None:
    """Open the null device for each standard stream that was closed when the process started.

    Otherwise the next file to be opened would get that stream's descriptor.
    """
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def _set_stream_encodings() -> None:
    """Configure standard output and standard error so that no character fails to encode."""
    # Windows would encode a redirected stream in its legacy code page, which lacks most characters.
    needs_utf8 = sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ
    encoding = "utf-8" if needs_utf8 else None
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding=encoding, errors="replace")  # type: ignore[union-attr]


def _route_notices_and_warnings() -> None:
    """Print the compiler's notices unless --quiet is given, and hide warnings unless -W is."""
    if "-q" in sys.argv or "--quiet" in sys.argv:
        notices.listeners.append(lambda message: None)
    else:
        notices.listeners.append(print_error)
    if not sys.warnoptions:
        import warnings

        warnings.simplefilter("ignore")


def _exit_immediately(status: int) -> None:
    """End the process without waiting for other threads, or for the interpreter to clean up."""
    # After Ctrl-C, a thread may still be writing. None can be if this module was never imported.
    atomic = sys.modules.get("quantize.utils.atomic")
    if atomic:
        atomic.abandon_writes()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)
