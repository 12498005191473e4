"""The main command on one file, and its overwrite rules."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.io import savemat
from support import (
    COMMAND,
    encode_with_pillow,
    make_cutout,
    make_noise,
    normalize_rgba,
    posix_only,
    read_with_pillow,
    snapshot_directory,
)

import quantize
from quantize.cli import main


def test_default_run_reports_bit_counts_and_writes_figure(cli, workdir):
    report = cli("bird.png -k 16").out
    for text in ("= 393,216 bits", "16 × 24 + 128 × 128 × 4 =  65,920 bits", "5.97×", "PSNR", "#"):
        assert text in report
    files = snapshot_directory(workdir)
    assert set(files) == {"bird.png", "bird-k16.png", "bird-k16-compare.png"}
    assert f"{len(files['bird-k16.png']):,} bytes" in report
    cli("bird.png -k 16")
    assert snapshot_directory(workdir) == files


def test_json_report_has_expected_fields_and_statuses(cli, workdir):
    report = json.loads(cli("bird.png --json").out)
    assert list(report)[:13] == [
        "input", "output", "status", "width", "height", "colors", "palette", "original_bits",
        "compressed_bits", "input_bytes", "output_bytes", "psnr", "error",
    ]  # fmt: skip
    assert report["status"] == "written"
    assert report["colors"] == 16
    assert report["compressed_bits"] == 65920
    assert set(snapshot_directory(workdir)) == {"bird.png", "bird-k16.png"}
    assert json.loads(cli("bird.png --json").out)["status"] == "unchanged"
    assert json.loads(cli("bird-k16.png -o a.qnt --json").out)["psnr"] is None
    cli("a.qnt -o back.png -q")
    assert (workdir / "back.png").read_bytes() == (workdir / "bird-k16.png").read_bytes()


@pytest.mark.parametrize(
    ("command", "expected_status", "expected_message"),
    [
        ("missing.png", 1, "missing.png: cannot read it: no such file"),
        ("empty.png", 1, "empty"),
        ("text.png", 1, "not a supported image"),
        ("bird.png -k 300", 2, "from 1 to 256"),
        ("bird.png -k many", 2, "invalid int"),
        ("bird.png -o x.JPG", 2, "JPEG has no palette"),
        ("bird.png -o x.png --format gif", 2, "contradicts"),
        ("bird.png --in-place --palette gray4 --output-palette gameboy", 2, "use -o"),
        ("bird.png --in-place", 2, "explicit -k"),
        ("bird.png -o bird.png --force", 1, "is an input"),
        ("bird.png -o text.png", 1, "--force"),
        ("bird.png -o text.png/a.png", 1, "cannot write"),
        ("bird.png --compare bird.png --force", 2, "would overwrite"),
        ("bird.png -o a.png --save-palette a.png", 2, "would overwrite"),
        ("bird.png --max-pixels 100", 1, "--max-pixels"),
        ("bird.png --max-size 20", 1, "nothing fits"),
        ("bird.png --palette nowhere.gpl", 2, "nowhere.gpl"),
        ("bird.png text.png -o a.png", 2, "name a directory"),
        (". -k 8", 2, "-o DIRECTORY or --in-place"),
        ("", 2, "no input"),
    ],
)
def test_errors_are_one_line_and_change_nothing(
    cli, workdir, command, expected_status, expected_message
):
    (workdir / "empty.png").touch()
    (workdir / "text.png").write_text("hello")
    before = snapshot_directory(workdir)
    (line,) = cli(command, expected_status).err.splitlines()
    assert expected_message in line
    assert snapshot_directory(workdir) == before


@posix_only
def test_links_to_the_input_are_not_written_through(cli, workdir):
    os.symlink("bird.png", "soft.png")
    os.link("bird.png", "hard.png")
    for name in ("soft.png", "hard.png"):
        assert "is an input" in cli(f"bird.png -o {name} --force", 1).err


@posix_only
def test_in_place_keeps_mode_owner_links_and_format(cli, workdir, bird):
    os.chmod("bird.png", 0o640)
    owner = (12, 34) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown("bird.png", *owner)
    os.symlink("bird.png", "link.png")
    jpeg = encode_with_pillow(bird, "JPEG")
    (workdir / "photo.png").write_bytes(jpeg)
    (workdir / "bitmap.png").write_bytes(encode_with_pillow(bird, "BMP"))
    assert "JPEG cannot hold a palette" in cli("link.png photo.png bitmap.png --in-place -k 8").out
    status = os.stat("bird.png")
    assert status.st_mode & 0o777 == 0o640
    assert (status.st_uid, status.st_gid) == owner
    assert os.path.islink("link.png")
    assert Image.open("bird.png").mode == "P"
    assert Image.open("bitmap.png").format == "BMP"
    assert (workdir / "photo.png").read_bytes() == jpeg


def test_kept_original_is_copied_with_its_suffix_without_metadata(cli, workdir):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "SECRET"
    exif[ExifTags.Base.Orientation] = 6
    for suffix, format_name in (("jpg", "JPEG"), ("webp", "WEBP")):
        data = encode_with_pillow(
            make_noise(90, 60, 3), format_name, quality=5, exif=exif, xmp=b"SECRET"
        )
        (workdir / f"in.{suffix}").write_bytes(data)
        report = json.loads(cli(f"in.{suffix} -o out/ --quality 90 --json").out)
        assert report["status"] == "kept"
        assert report["output"] == os.path.join("out", f"in.{suffix}")
        copy = (workdir / report["output"]).read_bytes()
        assert b"SECRET" not in copy
        assert Image.open(report["output"]).getexif()[ExifTags.Base.Orientation] == 6
        np.testing.assert_array_equal(read_with_pillow(copy), read_with_pillow(data))


@pytest.mark.parametrize("suffix", ["png", "webp"])
@pytest.mark.parametrize("channels", [[0, 1, 2], [0, 1, 2, 3], [1, 1, 1, 3]])
def test_infeasible_quality_is_stored_losslessly(cli, workdir, photo, channels, suffix):
    pixels = make_cutout(photo)[..., channels]
    (workdir / "in.png").write_bytes(encode_with_pillow(pixels, compress_level=1))
    report = json.loads(cli(f"in.png -o out.{suffix} --quality 99 --json").out)
    assert "cannot reach quality 99" in report["note"]
    assert report["score"] == 100
    np.testing.assert_array_equal(
        read_with_pillow(f"out.{suffix}"), normalize_rgba(read_with_pillow("in.png"))
    )
    assert report["output_bytes"] < len(encode_with_pillow(pixels, optimize=True))
    range_report = json.loads(cli(f"in.png -o ranged.{suffix} --quality 60-99 --json").out)
    assert range_report["colors"] > 200
    assert 75 < range_report["score"] < 99
    assert range_report["note"] is None
    assert range_report["output_bytes"] < report["output_bytes"]


def test_report_suggests_quality_and_includes_score(cli):
    assert "--quality 80" in cli("bird.png -o a.png").out
    assert "--quality" not in cli("bird.png -o a.png -k 16").out
    assert "Score" in cli("bird.png -o b.png --quality 70").out
    assert json.loads(cli("bird.png -o c.png --tune visual --json").out)["colors"] > 200


def test_report_notes_transparency_lost_by_format(cli, workdir, bird):
    (workdir / "soft.png").write_bytes(encode_with_pillow(make_cutout(bird)))
    assert "GIF has no partial transparency" in cli("soft.png -o a.gif").out
    assert "BMP has no alpha" in cli("soft.png -o a.bmp").out


def test_mat_file_is_read_as_image(cli, workdir, bird):
    savemat("bird.mat", {"A": bird})
    cli("bird.mat -o a.png")
    assert (workdir / "a.png").read_bytes() == quantize.quantize(bird).to_bytes()


def test_control_characters_in_names_are_escaped(cli):
    assert "\x1b" not in cli(["a\x1b[2J\n.png"], 1).err


@pytest.mark.parametrize(
    ("term", "colors", "code"),
    [("xterm", "truecolor", "48;2;"), ("xterm-256color", "", "48;5;"), ("vt100", "", "")],
)
def test_swatches_match_terminal_color_support(workdir, capsys, monkeypatch, term, colors, code):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for name, value in {"NO_COLOR": "", "TERM": term, "COLORTERM": colors}.items():
        monkeypatch.setenv(name, value)
    assert main(["bird.png", "--no-compare"]) == 0
    swatch_count = 16 if code else 0
    assert capsys.readouterr().out.count(f"\x1b[{code}") == swatch_count


def test_stdin_image_is_written_to_stdout(workdir):
    process = subprocess.run(
        [*COMMAND, "-", "--format", "gif"],
        input=(workdir / "bird.png").read_bytes(),
        capture_output=True,
    )
    assert process.stdout == quantize.quantize("bird.png").to_bytes("gif")
    assert b"393,216" in process.stderr


@posix_only
def test_image_write_to_closed_pipe_fails(workdir):
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run(
        [*COMMAND, "bird.png", "-o", "-"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert process.returncode == 1
    assert b"broken pipe" in process.stderr
    assert process.stderr.count(b"\n") == 1


def run_after_setup(setup, arguments):
    """Run the command in a new process, after the Python statements in `setup`."""
    code = f"import os, resource, signal, quantize.cli; {setup}; quantize.cli.run()"
    return subprocess.run([sys.executable, "-c", code, *arguments.split()], capture_output=True)


@posix_only
def test_full_disk_leaves_input_unchanged(workdir):
    before = snapshot_directory(workdir)
    process = run_after_setup(
        "resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))", "bird.png --in-place -k 16"
    )
    assert process.returncode == 1
    assert snapshot_directory(workdir) == before
    assert b"cannot write bird.png" in process.stderr


@posix_only
def test_read_only_directory_reports_permission_denied(workdir):
    (workdir / "locked").mkdir(0o555)
    workdir.chmod(0o755)
    # Root may write anywhere, so the process drops its privileges after loading everything.
    setup = "quantize.cli.main('bird.png -o a.png'.split()); os.geteuid() or os.setuid(65534)"
    process = run_after_setup(setup, "bird.png -o locked/a.png")
    assert process.returncode == 1
    assert snapshot_directory(workdir / "locked") == {}
    assert b"locked/a.png: permission denied" in process.stderr


@posix_only
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_signal_during_write_leaves_input_unchanged(cli, workdir, name):
    before = snapshot_directory(workdir)
    setup = (
        f"import time; os.fsync = lambda _: (os.kill(os.getpid(), signal.{name}), time.sleep(20))"
    )
    process = run_after_setup(setup, "bird.png --in-place -k 16")
    assert (workdir / "bird.png").read_bytes() == before["bird.png"]
    if name == "SIGINT":
        assert process.returncode == 130
        assert snapshot_directory(workdir) == before
        assert b"interrupted" in process.stderr
    else:
        assert process.returncode == -signal.SIGKILL
        assert len(snapshot_directory(workdir)) == 2
        cli("bird.png --in-place -k 16")
        assert list(snapshot_directory(workdir)) == ["bird.png"]


def test_bmp_conversion_is_written_even_if_larger(cli, workdir, bird):
    (workdir / "a.jpg").write_bytes(encode_with_pillow(bird, "JPEG", quality=10))
    cli("a.jpg -o a.bmp --quality 60")
    assert Image.open("a.bmp").mode == "P"


@posix_only
def test_pipe_is_read_by_path(workdir):
    command = [*COMMAND, "/dev/stdin", "--quality", "60", "-o", "a.png", "--json"]
    report = json.loads(subprocess.check_output(command, input=(workdir / "bird.png").read_bytes()))
    assert report["status"] == "written"
    assert report["input_bytes"] == os.path.getsize("bird.png")


def test_threads_load_jpeg_and_png_codecs_concurrently(workdir, bird):
    for index in range(8):
        (workdir / f"{index}.png").write_bytes(
            encode_with_pillow(bird, "PNG" if index % 3 else "JPEG")
        )
    assert b"9 written" in subprocess.check_output([*COMMAND, ".", "-o", "out/", "-j", "4"])


def test_file_name_with_leading_hyphen_is_accepted(cli, workdir):
    os.rename("bird.png", "-a.png")
    cli("-k 4 --no-compare -- -a.png")
    assert os.path.exists("-a-k4.png")
    assert "#" in cli("palette -- -a.png").out


@posix_only
@pytest.mark.parametrize(("output", "status"), [("a.png", 0), ("-", 2)])
def test_closed_stdout_fails_only_for_image_output(workdir, output, status):
    command = [*COMMAND, "bird.png", "-o", output]
    process = subprocess.run(command, preexec_fn=lambda: os.close(1), stderr=subprocess.PIPE)
    assert process.returncode == status
    error_line_count = 0 if status == 0 else 1
    assert process.stderr.count(b"\n") == error_line_count


def test_animation_keeps_its_format(cli, workdir, bird):
    quantize.quantize([bird, bird[::-1]]).save("a.gif")
    cli("a.gif -k 8 --no-compare")
    cli("a.gif -k 8 -o out/")
    cli("a.gif -k 8 -o other/ --format png")
    assert {"a-k8.gif", "out/a.gif", "other/a.png"} < set(snapshot_directory(workdir))
    assert Image.open("a-k8.gif").format == "GIF"


def test_several_notes_are_all_reported(cli, workdir, bird):
    (workdir / "soft.png").write_bytes(encode_with_pillow(make_cutout(bird)))
    note = json.loads(cli("soft.png -o a.gif -k 8 --quality 99 --json").out)["note"]
    assert "cannot reach quality 99" in note
    assert "no partial transparency" in note


def test_api_output_never_exceeds_input_size(photo):
    small = quantize.quantize(photo, 200, effort="best", tune="visual").to_bytes()
    for data in (small, encode_with_pillow(make_noise(64, 64, 3).repeat(2, axis=0), optimize=True)):
        assert len(quantize.quantize(data, quality=80).to_bytes()) <= len(data)
    assert not quantize.quantize(photo, quality=80, max_size="8kB").reached


@pytest.mark.parametrize("name", ["points.mat", "points.csv"])
def test_table_input_suggests_cluster_command(cli, workdir, name):
    savemat("points.mat", {"X": np.eye(30, 2)})
    (workdir / "points.csv").write_text("x,y\n1,2\n3,4\n")
    assert "quantize cluster" in cli(f"{name} -k 3", 1).err
