"""The summary of a directory run, and --requantize."""

import json

import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from support import encode_with_pillow, snapshot_directory


def write_crops(directory, photo, count, transform=lambda image: image, **save_options):
    directory.mkdir()
    for index in range(count):
        crop = Image.fromarray(photo[100:, 10 * index :][: 40 + index, :60])
        (directory / f"{index}.png").write_bytes(
            encode_with_pillow(transform(crop), **save_options)
        )


def test_summary_lists_written_files_and_rerun_reports_no_saving(cli, workdir, photo):
    write_crops(workdir / "in", photo, 3)
    text = cli("in -o out/ --quality 70").out
    assert all(f"{index}.png: " in text for index in range(3))
    text = cli("in -o out/ --quality 70").out
    assert "Nothing changed" in text
    assert "saved" not in text


def test_long_summary_lists_largest_savings_and_lowest_scores(cli, workdir, photo):
    write_crops(workdir / "in", photo, 25)
    command = "in --in-place --quality 70"
    reports = [json.loads(line) for line in cli(f"{command} --check --json", 1).out.splitlines()]
    lines = cli(command).out.splitlines()
    most_saved = max(reports, key=lambda report: report["input_bytes"] - report["output_bytes"])
    worst = min(reports, key=lambda report: report["score"])
    assert most_saved["input"] in lines[lines.index("Largest savings:") + 1]
    assert worst["input"] in lines[lines.index("Lowest scores:") + 1]
    assert len(lines) < 20


def test_large_metadata_triggers_strip_tip(cli, workdir, photo):
    png_info = PngInfo()
    png_info.add_text("Comment", "x" * 5000)
    write_crops(workdir / "in", photo, 2, pnginfo=png_info)
    assert "--metadata strip" not in cli("in -o out/ -k 16").out
    assert "--metadata strip" in cli("in --in-place -k 16").out


def test_git_lfs_pointer_is_reported_and_skipped(cli, workdir):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    (workdir / "a.png").write_text(pointer)
    for inputs in (".", "a.png"):
        assert "a.png: skipped: it is a Git LFS pointer" in cli(f"{inputs} --in-place -k 16").out


@pytest.mark.parametrize("flags", ["", "--metadata strip", "--lock fff"])
def test_requantize_is_suggested_and_idempotent(cli, workdir, photo, flags):
    write_crops(workdir / "in", photo, 3, lambda image: image.quantize(256))
    command = f"in --in-place --quality 60 {flags}"
    assert "--requantize" in cli("in --in-place --quality 60").out
    before = snapshot_directory(workdir / "in")
    cli(f"{command} --requantize")
    after = snapshot_directory(workdir / "in")
    assert all(len(after[name]) < 0.7 * len(before[name]) for name in before)
    cli(f"{command} --requantize --check")


def test_requantize_skips_previous_outputs_in_place(cli, workdir, photo):
    write_crops(workdir / "in", photo, 3)
    cli("in --in-place --quality 85")
    assert "--requantize" not in cli("in --in-place --quality 85").out
    cli("in --in-place --quality 60 --requantize --check")
    report = json.loads(cli("in/0.png -o a.png --quality 60 --requantize --json").out)
    assert report["score"] < 85
