"""A batch run overwrites, degrades and publishes only what its arguments permit."""

import base64
import json
import os
import re
import shutil
import struct
from pathlib import Path

import pytest
from PIL import Image
from support import (
    DATA,
    decode_frames,
    encode_with_pillow,
    make_noise,
    posix_only,
    read_with_pillow,
    snapshot_directory,
)

PNG = encode_with_pillow(make_noise(20, 20, 3), compress_level=0)
# No palette image of this noise is smaller, so a quality target keeps the original.
JPEG = encode_with_pillow(make_noise(60, 60, 3), "JPEG", quality=5)
UNRELATED = b"unrelated content"


def write_file(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)


def encode_animation():
    """Return a GIF file with three frames of noise."""
    first, *rest = (Image.fromarray(make_noise(32, 32, 3, seed=index)) for index in range(3))
    return encode_with_pillow(first, "GIF", save_all=True, append_images=rest, duration=100)


def encode_padded_gif(padding_fraction):
    """Return a 16-colour GIF animation with about this fraction of redundant bytes appended."""
    frames = [make_noise(48, 48, seed=seed) // 16 * 17 for seed in range(3)]
    first, *rest = map(Image.fromarray, frames)
    data = encode_with_pillow(first, "GIF", save_all=True, append_images=rest, duration=100)
    return data + bytes(int(len(data) * padding_fraction))


@pytest.mark.parametrize(("padding_fraction", "expected_status"), [(0, "kept"), (0.04, "written")])
def test_compliant_gif_is_replaced_only_for_10_percent_saving(
    cli, padding_fraction, expected_status
):
    data = encode_padded_gif(padding_fraction)
    write_file("a.gif", data)
    cli("a.gif -o smaller.gif -k 16")
    saving = 1 - os.path.getsize("smaller.gif") / len(data)
    assert 0.05 < saving < 0.15
    assert json.loads(cli("a.gif --in-place -k 16 --json").out)["status"] == expected_status
    assert (Path("a.gif").read_bytes() == data) == (expected_status == "kept")


@pytest.mark.parametrize("force_flag", ["", "--force"])
@pytest.mark.parametrize("flags", ["-o out/a.png", "-o out/ --format png", "-o out/b.png"])
def test_named_format_leaves_neighbouring_jpegs_unchanged(cli, flags, force_flag):
    write_file("a.jpg", JPEG)
    for name in ("out/a.jpg", "out/b.jpg"):
        write_file(name, UNRELATED)
    report = json.loads(cli(f"a.jpg {flags} --quality 80 --json {force_flag}").out)
    assert Path("out/a.jpg").read_bytes() == Path("out/b.jpg").read_bytes() == UNRELATED
    assert Path(report["output"]).read_bytes().startswith(b"\x89PNG")


def test_kept_copy_replaces_only_its_own_path_and_only_with_force(cli):
    write_file("a.jpg", JPEG)
    for name in ("out/a.jpg", "out/a.png"):
        write_file(name, UNRELATED)
    assert "exists and differs" in cli("a.jpg -o out/ --quality 80", 1).err
    assert snapshot_directory("out") == {"a.jpg": UNRELATED, "a.png": UNRELATED}
    cli("a.jpg -o out/ --quality 80 --force")
    assert snapshot_directory("out") == {"a.jpg": JPEG, "a.png": UNRELATED}


def test_kept_original_is_not_copied_without_an_output(cli, workdir):
    write_file("a.jpg", JPEG)
    write_file("a-q80.jpg", UNRELATED)
    before = snapshot_directory(workdir)
    assert json.loads(cli("a.jpg --quality 80 --force --json").out)["status"] == "kept"
    assert snapshot_directory(workdir) == before


def test_kept_copy_does_not_strip_its_own_input(cli, workdir):
    write_file(
        "a.jpg", encode_with_pillow(make_noise(60, 60, 3), "JPEG", quality=5, comment=b"SECRET")
    )
    before = snapshot_directory(workdir)
    assert json.loads(cli("a.jpg -o ./ --quality 80 --force --json").out)["status"] == "kept"
    assert snapshot_directory(workdir) == before


@posix_only
@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_kept_copy_is_not_written_through_a_link_to_another_input(cli, workdir, create_link):
    write_file("a.jpg", JPEG)
    os.mkdir("out")
    create_link(workdir / "bird.png", "out/a.jpg")
    expected = Path("bird.png").read_bytes()
    assert "is an input" in cli("a.jpg bird.png -o out --quality 80 --force", 1).err
    assert Path("bird.png").read_bytes() == expected


def test_animation_in_its_own_format_does_not_overwrite_its_input(cli, workdir):
    write_file("a.gif", encode_animation())
    before = snapshot_directory(workdir)
    assert "is an input" in cli("a.gif -o ./ -k 2 --force", 1).err
    assert snapshot_directory(workdir) == before


def test_misnamed_animation_does_not_overwrite_its_input(cli):
    data = encode_animation()
    write_file("a.jpg", data)
    cli("a.jpg -o ./ -k 2 --force")
    assert Path("a.jpg").read_bytes() == data


def test_outputs_that_collide_only_in_the_input_format_are_rejected(cli):
    write_file("first/a.gif", encode_animation())
    write_file("second/a.mp4", b"The suffix selects GIF as the output format.")
    assert "would both be written" in cli("first second/a.mp4 -o out -k 2 --force", 2).err
    assert not os.path.exists("out")


@posix_only
def test_file_and_its_symlink_are_rewritten_once(cli):
    write_file("a.png", PNG)
    os.symlink("a.png", "link.png")
    assert len(cli("a.png link.png --in-place -k 2 --json").out.splitlines()) == 1


def test_animate_does_not_overwrite_a_later_frame(cli, workdir):
    write_file("1.png", PNG)
    write_file("2.png", encode_with_pillow(make_noise(20, 20, 3, seed=1)))
    before = snapshot_directory(workdir)
    assert "is an input" in cli("1.png 2.png --animate -o 2.png -k 2 --force", 1).err
    assert snapshot_directory(workdir) == before


def test_animate_omits_excluded_frames_and_its_previous_output(cli):
    for index in range(3):
        write_file(f"in/{index}.png", encode_with_pillow(make_noise(20, 20, 3, seed=index)))
    write_file("quantize.toml", b'exclude = "1.png"')
    for _ in range(2):
        cli("in --animate -o in/out.gif -k 4")
        assert len(decode_frames(Path("in/out.gif").read_bytes())) == 2


def test_check_writes_no_image_to_standard_output(cli):
    assert cli("bird.png -o - -k 2 --check", 1).out == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--in-place", "-k2", "-o", "out.png"], "cannot be combined"),
        (["--in-place", "-k2", "--format", "gif"], "cannot be combined"),
        (["--in-place", "-k2", "--skip-existing"], "cannot be combined"),
        (["--in-place", "--palette", "bw", "--output-palette", "bw"], "cannot be combined"),
        (["--in-place", "-k2", "--tiles", "8x8"], "cannot be combined"),
        (["-o", ""], "path is empty"),
    ],
)
def test_invalid_destination_is_rejected_before_any_write(cli, workdir, arguments, message):
    before = snapshot_directory(workdir)
    assert message in cli(["bird.png", *arguments], 2).err
    assert snapshot_directory(workdir) == before


def test_in_place_skips_a_file_with_an_undecoded_band(cli):
    shutil.copy(DATA / "rgb-plus-band.tiff", "a.tiff")
    report = json.loads(cli("a.tiff --in-place -k 2 --force --metadata strip --json").out)
    assert report["status"] == "skipped"
    assert Path("a.tiff").read_bytes() == (DATA / "rgb-plus-band.tiff").read_bytes()


def test_in_place_skips_a_file_whose_profile_cannot_be_stored(cli):
    shutil.copy(DATA / "p3.bmp", "a.bmp")
    assert "profile cannot be copied" in cli("a.bmp --in-place -k 2 --force").out
    assert Path("a.bmp").read_bytes() == (DATA / "p3.bmp").read_bytes()


def test_in_place_skips_a_file_whose_alpha_cannot_be_stored(cli):
    pixels = make_noise(8, 8, 4).tobytes()
    masks = 0xFF0000, 0xFF00, 0xFF, 0xFF000000
    # This is a BITMAPV4HEADER with bit fields. Pillow does not write an alpha mask.
    header = struct.pack("<I2i2H2I16x4I52x", 108, 8, 8, 1, 32, 3, len(pixels), *masks)
    offset = 14 + len(header)
    data = struct.pack("<2sI4xI", b"BM", offset + len(pixels), offset) + header + pixels
    write_file("a.bmp", data)
    assert "cannot hold its alpha" in cli("a.bmp --in-place -k 2 --force").out
    assert Path("a.bmp").read_bytes() == data


@pytest.mark.parametrize(
    ("data", "flags"),
    [(encode_animation(), "-k 256"), (encode_padded_gif(0.5), "--max-size 1MB")],
    ids=["local palettes", "within the size limit"],
)
def test_compliant_gif_is_not_quantized_again(cli, data, flags):
    write_file("a.gif", data)
    assert "already has a palette" in cli(f"a.gif --in-place {flags}").out
    assert Path("a.gif").read_bytes() == data


def test_pattern_does_not_match_files_in_the_output_directory(cli):
    write_file("out/other.png", PNG)
    cli("**/*.png -o out -k 2")
    assert sorted(snapshot_directory("out")) == ["bird.png", "other.png"]


@pytest.mark.parametrize("path", ["../bird.png", "{workdir}/bird.png"])
def test_listed_path_is_written_inside_the_output_directory(cli, workdir, monkeypatch, path):
    write_file("nested/list", path.format(workdir=workdir).encode())
    monkeypatch.chdir("nested")
    cli("--files-from list -o out -k 2 --force")
    assert sorted(snapshot_directory(workdir)) == ["bird.png", "nested/list", "nested/out/bird.png"]


def test_existing_name_with_brackets_is_not_expanded(cli):
    for name in ("a[1].png", "a1.png"):
        write_file(name, PNG)
    cli("a[1].png --in-place -k 2")
    assert Path("a1.png").read_bytes() == PNG
    assert Path("a[1].png").read_bytes() != PNG


@posix_only
def test_exclude_matches_the_name_of_a_symlink(cli):
    os.symlink("bird.png", "link.png")
    assert "all were excluded" in cli("link.png --in-place -k 2 --exclude link.png").out


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("art/*", "art/.a.png"),
        ("a.png", ".cache/a.png"),
        (r"art\\[id\]\a.png", "art/[id]/a.png"),
    ],
    ids=["hidden file", "hidden directory", "separators and escapes"],
)
def test_exclude_matches_hidden_names_and_mixed_backslashes(cli, pattern, path):
    write_file(path, PNG)
    cli([path, "--in-place", "-k", "2", "--exclude", pattern])
    assert Path(path).read_bytes() == PNG


def test_shared_palette_trial_does_not_quantize_an_input(cli):
    write_file("in/a.png", PNG)
    cli("bird.png -o in/b.png -k 4")
    cli("in -o expected --shared-palette -k 4")
    cli("in --in-place --shared-palette -k 4")
    assert read_with_pillow("in/a.png").tobytes() == read_with_pillow("expected/a.png").tobytes()


def test_review_page_omits_pixels_outside_the_crop(cli):
    cli("bird.png -o out.png -k 2 --crop 20x20+0+0 --compare review.html")
    page = Path("review.html").read_text("utf-8")
    images = re.findall(r'id="\w+-\d+">data:[^,]+,([^<]+)', page)
    assert {read_with_pillow(base64.b64decode(text)).shape for text in images} == {(20, 20, 4)}


def test_animation_at_the_requested_rate_is_not_retimed_in_place(cli):
    data = encode_animation()
    write_file("a.gif", data)
    assert "already has a palette" in cli("a.gif --in-place -k 256 --fps 10").out
    assert Path("a.gif").read_bytes() == data


def test_normal_map_without_a_target_is_not_copied_over_another_input(cli):
    normal_map = read_with_pillow(DATA / "wall-normal.png", "RGB")
    write_file("a.jpg", encode_with_pillow(normal_map, "JPEG", quality=98, subsampling=0))
    write_file("out/a.jpg", JPEG)
    write_file("list", b"a.jpg\nout/a.jpg\n")
    cli("--files-from list -o out --force")
    assert Path("out/a.jpg").read_bytes() == JPEG
    assert read_with_pillow("out/a.png").tobytes() == read_with_pillow("a.jpg").tobytes()
