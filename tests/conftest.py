"""Fixtures and hooks that all the tests share."""

import shutil
import signal

import numpy as np
import pytest
from support import DATA, IMAGES, read_with_pillow

from quantize.cli import main


def is_xdist_worker(config):
    return hasattr(config, "workerinput")


def pytest_configure(config):
    # A shell's background job ignores SIGINT, and the subprocesses under test would inherit that.
    if not is_xdist_worker(config):
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_sessionstart(session):
    """Compile the kernels before the whole suite, so that no test sees the first-run notice."""
    is_whole_suite = session.config.args == ["tests"]
    if is_whole_suite and not is_xdist_worker(session.config):
        main(["compile"])


@pytest.fixture(scope="session")
def photo():
    """Return the RGB pixels of a 451 × 300 photograph."""
    return read_with_pillow(IMAGES / "chelsea.png", "RGB")


@pytest.fixture(scope="session")
def bird():
    """Return the RGB pixels of a 128 × 128 photograph."""
    return read_with_pillow(IMAGES / "bird_small.png", "RGB")


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """Change to a temporary directory that holds only bird.png, and return its path."""
    shutil.copy(IMAGES / "bird_small.png", tmp_path / "bird.png")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(workdir, capfd):
    """Return a function that runs the CLI in-process, asserts `status` and returns the output."""

    def run_command(command, status=0):
        arguments = command.split() if isinstance(command, str) else list(map(str, command))
        actual = main(arguments)
        captured = capfd.readouterr()
        assert actual == status, captured
        assert "internal error" not in captured.err
        return captured

    return run_command


@pytest.fixture
def data_directory(workdir):
    """Copy the edge-case files of tests/data into the working directory, and return its path."""
    shutil.copytree(DATA, workdir, dirs_exist_ok=True)
    return workdir


@pytest.fixture
def scenes(photo, bird):
    """Return nine frames of 128 × 128 pixels: a pan, a cut, a fade and a pause."""
    pan = [photo[40:168, left : left + 128] for left in range(100, 112, 3)]
    fade = [(bird * brightness).astype(np.uint8) for brightness in (0.7, 0.4, 0.4, 0.4)]
    return [*pan, bird, *fade]
