"""A closed pipe discards the report, but a failure to write an image is still an error."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import COMMAND, posix_only, snapshot_directory

pytestmark = posix_only
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")


@pytest.fixture
def closed_pipe():
    """Yield the write descriptor of a pipe that has no reader."""
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.fixture(autouse=True)
def inputs(workdir):
    shutil.copy("bird.png", "copy.png")
    np.savetxt("points.csv", np.random.default_rng(0).random((60, 2)), delimiter=",")


def run_command(arguments, **streams):
    # Without a buffer, the first `print` fails, before any later output file is written.
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    return subprocess.run([*COMMAND, *arguments.split()], env=environment, **streams)


@pytest.mark.parametrize(
    ("arguments", "expected_status", "expected_files"),
    [
        ("bird.png -o a.png --no-compare --save-palette a.gpl", 0, {"a.png", "a.gpl"}),
        ("bird.png copy.png -o out --json", 0, {"out/bird.png", "out/copy.png"}),
        ("bird.png copy.png -o out --check", 1, set()),
        ("palette bird.png --save-palette a.gpl", 0, {"a.gpl"}),
        ("cluster points.csv -k 3 --plot a.svg", 0, {"a.svg"}),
        ("elbow points.csv --plot a.svg", 0, {"a.svg"}),
        ("--help", 0, set()),
    ],
)
def test_closed_stdout_changes_neither_files_nor_status(
    workdir, closed_pipe, arguments, expected_status, expected_files
):
    input_files = set(snapshot_directory(workdir))
    process = run_command(arguments, stdout=closed_pipe, stderr=subprocess.PIPE)
    assert process.stderr == b""
    assert process.returncode == expected_status
    assert set(snapshot_directory(workdir)) - input_files == expected_files


def test_closed_stdout_is_ignored_when_the_buffer_is_flushed(closed_pipe, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = [*COMMAND, "palette", "bird.png"]
    process = subprocess.run(command, stdout=closed_pipe, stderr=subprocess.PIPE)
    assert (process.returncode, process.stderr) == (0, b"")


def test_compile_continues_after_stdout_is_closed(closed_pipe):
    code = (
        "import quantize.cli, quantize.jit.build as build;"
        "build.compile_all_variants = lambda directory, targets: (directory / 'compiled').touch();"
        "quantize.cli.run()"
    )
    command = [sys.executable, "-c", code, "compile", "--into", "kernels"]
    process = subprocess.run(command, stdout=closed_pipe, stderr=subprocess.PIPE)
    assert (process.returncode, process.stderr) == (0, b"")
    assert os.listdir("kernels") == ["compiled"]


def test_closed_stderr_does_not_affect_the_image_on_stdout(closed_pipe):
    process = run_command("bird.png -o -", stdout=subprocess.PIPE, stderr=closed_pipe)
    assert process.returncode == 0
    assert process.stdout.startswith(b"\x89PNG")


@linux_only
def test_report_write_to_full_disk_is_an_error():
    with open("/dev/full", "wb") as full_device:
        process = run_command("palette bird.png", stdout=full_device, stderr=subprocess.PIPE)
    assert process.returncode == 1
    assert b"cannot write the report: no space left on device" in process.stderr
