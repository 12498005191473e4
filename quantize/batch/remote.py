"""Run calls on a Dask cluster, and verify that its processes have this version of quantize."""

import pickle
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

from .. import __version__
from ..errors import QuantizeError

VERSION_ATTRIBUTE = "quantize:__version__"
# An unrelated directory named quantize imports as a namespace package, without a version.
IMPORT_ERRORS = (ImportError, AttributeError)


class InstallationError(QuantizeError):
    """A process of the cluster cannot run this version of quantize."""

    @classmethod
    def from_cause(cls, cause: str) -> InstallationError:
        """Return an error whose message is `cause`, followed by the remedy."""
        return cls(f"{cause}; install quantize {__version__} on the scheduler and every worker")


def check_cluster_versions(client: Any) -> None:
    """Raise InstallationError unless the scheduler and its current workers have this version."""
    from pkgutil import resolve_name

    # `Client.get_versions` reads package metadata, which a source tree on PYTHONPATH lacks.
    try:
        scheduler_result = client.run_on_scheduler(resolve_name, VERSION_ATTRIBUTE)
    except IMPORT_ERRORS as error:
        scheduler_result = error
    _check_version(f"scheduler at {client.scheduler.address}", scheduler_result)
    worker_results = client.run(resolve_name, VERSION_ATTRIBUTE, on_error="return")
    for address, result in worker_results.items():
        _check_version(f"worker at {address}", result)


def _check_version(process_name: str, result: str | Exception) -> None:
    """Check a process's version or import error. A lost connection is left for Dask to handle."""
    if isinstance(result, IMPORT_ERRORS):
        cause = f"the Dask {process_name} cannot import quantize ({result})"
        raise InstallationError.from_cause(cause)
    if isinstance(result, str) and result != __version__:
        raise InstallationError.from_cause(f"the Dask {process_name} has quantize {result}")


def submit_remote[T](executor: Executor, call: Callable[[], T]) -> Future[T]:
    """Submit `call`. The future raises ImportError if its worker cannot run this version.

    A worker may join after `check_cluster_versions`, or lack a dependency. If Dask itself fails to
    unpickle a task there, the future never completes. So the call is sent as bytes, and unpickled
    inside the task, where an error is reported like any other.
    """
    return executor.submit(pickle.loads, pickle.dumps(_VersionedCall(call)))


class _VersionedCall:
    """An object that unpickles to the result of a call, after a check of the version."""

    def __init__(self, call: Callable[[], object]) -> None:
        self._call = call

    def __reduce__(self) -> tuple[Any, ...]:
        # The call is pickled separately, because another version may fail to unpickle it.
        return _run_call, (__version__, pickle.dumps(self._call))


def _run_call(client_version: str, pickled_call: bytes) -> object:
    """Run a call on a worker. Other versions invoke this, so keep its name and parameters."""
    if client_version != __version__:
        raise ImportError(f"it has quantize {__version__}")
    call = pickle.loads(pickled_call)
    return call()
