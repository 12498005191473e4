"""A Dask cluster that lacks this version of quantize is reported with the cause."""

import contextlib
import os
import subprocess
import sys

import pytest
from distributed import Client
from support import COMMAND

import quantize

LOOPBACK_ARGUMENTS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# The source of a package that shadows quantize, by the installation that it simulates.
STUB_SOURCES = {
    "missing": "raise ModuleNotFoundError(\"No module named 'quantize'\")",
    "outdated": f"__version__ = '0.0.1'; __path__ = {list(quantize.__path__)!r}",
}
TIMEOUT_SECONDS = 60


@pytest.fixture
def start_cluster(workdir):
    """Yield a function that starts a scheduler and a worker, and returns the cluster's address."""
    scheduler_file = str(workdir / "scheduler.json")
    stack = contextlib.ExitStack()

    def start_process(installation, *arguments):
        environment = dict(os.environ)
        if installation in STUB_SOURCES:
            package = workdir / installation / "quantize"
            package.mkdir(parents=True)
            (package / "__init__.py").write_text(STUB_SOURCES[installation])
            environment["PYTHONPATH"] = str(package.parent)
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", scheduler_file]
        process = subprocess.Popen(
            [*command, *LOOPBACK_ARGUMENTS], env=environment, stderr=subprocess.DEVNULL
        )
        stack.enter_context(process)
        stack.callback(process.kill)

    def start_processes(scheduler="current", worker="current"):
        start_process(scheduler, "scheduler", "--port", "0")
        start_process(worker, "worker", "--nthreads", "1", "--no-nanny")
        with Client(scheduler_file=scheduler_file, timeout=TIMEOUT_SECONDS) as client:
            client.wait_for_workers(1, timeout=TIMEOUT_SECONDS)
            return client.scheduler.address

    with stack:
        yield start_processes


def assert_run_fails(command, address, *expected_phrases):
    arguments = ["bird.png", "-o", "out.png", "--scheduler", address]
    process = subprocess.run(
        [*command, *arguments], capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert process.returncode == 1
    assert process.stderr.count("\n") == 1
    for phrase in (*expected_phrases, f"install quantize {quantize.__version__}"):
        assert phrase in process.stderr
    assert not os.path.exists("out.png")


@pytest.mark.parametrize("role", ["scheduler", "worker"])
@pytest.mark.parametrize(
    ("installation", "cause"),
    [("missing", "cannot import quantize"), ("outdated", "has quantize 0.0.1")],
)
def test_wrong_installation_is_reported_at_connection(start_cluster, role, installation, cause):
    address = start_cluster(**{role: installation})
    assert_run_fails(COMMAND, address, f"Dask {role} at tcp://127.0.0.1:", cause)


@pytest.mark.parametrize(
    ("installation", "cause"),
    [("missing", "No module named 'quantize'"), ("outdated", "has quantize 0.0.1")],
)
def test_wrong_installation_on_late_worker_is_reported(start_cluster, installation, cause):
    address = start_cluster(worker=installation)
    # A worker that joins during the run has not been through the check at connection.
    code = (
        "import quantize.cli, quantize.batch.executors as executors;"
        "executors.check_cluster_versions = lambda client: None;"
        "quantize.cli.run()"
    )
    assert_run_fails([sys.executable, "-c", code], address, "Dask worker", cause)
