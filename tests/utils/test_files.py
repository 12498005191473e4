"""Saving a file respects the type, the permissions and the attributes of its destination."""

import os
import stat
import sys
from pathlib import Path

import pytest
from support import make_noise, posix_only

import quantize


@pytest.fixture
def result(workdir):
    return quantize.quantize(make_noise(8, 8, 3), 2)


def test_different_file_of_equal_size_is_not_overwritten(result):
    data = bytes(len(result.to_bytes()))
    Path("a.png").write_bytes(data)
    with pytest.raises(quantize.QuantizeError, match="exists and differs"):
        result.save("a.png")
    assert Path("a.png").read_bytes() == data


def test_read_only_file_is_not_replaced_with_force(result, monkeypatch):
    Path("a.png").write_bytes(b"read-only")
    # Root can write to any file, so the permission check is simulated.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    with pytest.raises(quantize.QuantizeError, match="read-only"):
        result.save("a.png", force=True)
    assert Path("a.png").read_bytes() == b"read-only"


def test_directory_is_rejected_as_an_output_file(result):
    os.mkdir("a.png")
    with pytest.raises(quantize.QuantizeError, match="choose another output"):
        result.save("a.png", force=True)


@posix_only
def test_fifo_is_written_and_not_replaced(result):
    os.mkfifo("a.png")
    with open(os.open("a.png", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        result.save("a.png", force=True)
        assert stat.S_ISFIFO(os.stat("a.png").st_mode)
        assert reader.read() == result.to_bytes()


@posix_only
def test_replacement_is_private_until_it_gets_the_previous_mode(result, monkeypatch):
    Path("a.png").touch(0o600)
    modes = []
    monkeypatch.setattr(os, "chmod", lambda path, mode: modes.append(os.stat(path).st_mode))
    previous_umask = os.umask(0)
    try:
        result.save("a.png", force=True)
    finally:
        os.umask(previous_umask)
    assert list(map(stat.S_IMODE, modes)) == [0o600]


@pytest.mark.skipif(sys.platform != "linux", reason="needs os.setxattr")
def test_replacement_keeps_extended_attributes(result):
    Path("a.png").touch()
    try:
        os.setxattr("a.png", "user.comment", b"value")
    except OSError:
        pytest.skip("the file system has no extended attributes")
    result.save("a.png", force=True)
    assert os.getxattr("a.png", "user.comment") == b"value"


def record_temporary_path(result, monkeypatch):
    """Return the path of the temporary file through which `result` is saved as a.png."""
    paths = []
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", lambda source, target: paths.append(Path(source)))
        result.save("a.png")
    (path,) = paths
    path.unlink()
    return path


@posix_only
def test_stale_temporary_link_is_not_written_through(result, monkeypatch):
    Path("other").write_bytes(b"unrelated")
    os.link("other", record_temporary_path(result, monkeypatch))
    result.save("a.png")
    assert Path("other").read_bytes() == b"unrelated"
    assert Path("a.png").read_bytes() == result.to_bytes()


@posix_only
def test_temporary_file_is_locked_until_it_is_renamed(result, monkeypatch):
    import fcntl

    replace = os.replace

    def check_lock_and_replace(source, target):
        with open(source, "rb") as file, pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        replace(source, target)

    monkeypatch.setattr(os, "replace", check_lock_and_replace)
    result.save("a.png")
    assert Path("a.png").read_bytes() == result.to_bytes()
