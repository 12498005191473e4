"""Options for site builds: unchanged names, a size check, colour profiles and the hook's files."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import yaml
from PIL import Image, ImageCms
from support import DATA, ROOT, encode_with_pillow, posix_only, read_with_pillow

import quantize

SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture
def assets(workdir, bird):
    """Write a directory with one image in each of four formats."""
    directory = workdir / "assets"
    directory.mkdir()
    (directory / "a.PNG").write_bytes(encode_with_pillow(bird))
    (directory / "a.jpeg").write_bytes(encode_with_pillow(bird, "JPEG", comment="secret"))
    (directory / "b.webp").write_bytes(encode_with_pillow(bird, "WEBP", lossless=True))
    (directory / "c.gif").write_bytes(encode_with_pillow(bird, "GIF"))
    return directory


@pytest.mark.parametrize("options", ["", "--quality 80", "--shared-palette"])
def test_format_same_keeps_names_and_formats(cli, assets, workdir, options):
    cli(f"assets -o dist --format same {options}")
    assert sorted(os.listdir("dist")) == sorted(os.listdir(assets))
    for name in os.listdir(assets):
        assert Image.open(f"dist/{name}").format == Image.open(assets / name).format
    np.testing.assert_array_equal(Image.open("dist/a.jpeg"), Image.open(assets / "a.jpeg"))
    assert b"secret" not in (workdir / "dist/a.jpeg").read_bytes()
    cli(f"assets -o dist --format same {options} --check")


@pytest.mark.parametrize(
    ("options", "message"), [("--crop 9x9+0+0", "cannot be edited"), ("--max-size 500", "exceed")]
)
def test_format_same_does_not_copy_a_file_that_violates_the_options(cli, assets, options, message):
    assert message in cli(f"assets/a.jpeg -o dist/ --format same {options}", 1).err
    assert not os.path.exists("dist/a.jpeg")


def test_format_same_does_not_copy_hidden_pixels(cli):
    arguments = [DATA / "cropped-clap.avif", "-o", "dist/", "--format", "same"]
    assert "hidden pixels" in cli(arguments, 1).err


def test_report_names_outputs_whose_suffix_changes(cli, assets):
    for check, status in (("--check", 1), ("", 0)):
        report = cli(f"assets/b.webp bird.png -o dist {check}", status).out
        assert f"b.webp → {os.path.join('dist', 'b.png')}: " in report
        assert "bird.png: " in report
        assert "1 changed; to keep links working, use --format same" in report


def test_check_reports_a_copy_as_kept(cli, assets):
    report = cli("assets -o dist --format same --check", 1).out
    assert report.count(": would change") == 3
    assert "a.jpeg: kept, and would be copied" in report


def test_check_fails_for_a_skipped_file_over_the_size_limit(cli, assets):
    size = (assets / "a.jpeg").stat().st_size
    cli(f"assets/a.jpeg --in-place --max-size {size} --check")
    cli(f"assets/a.jpeg --in-place --max-size {size - 1}")
    assert (
        "exceed the limit" in cli(f"assets/a.jpeg --in-place --max-size {size - 1} --check", 1).err
    )


@pytest.mark.parametrize("options", [{"k": 16}, {"quality": 80}, {"quality": 100}], ids=str)
def test_srgb_converts_the_pixels_and_drops_the_profile(options):
    # This profile swaps red and blue.
    profile = (
        SRGB_PROFILE.replace(b"rXYZ", b"tXYZ").replace(b"bXYZ", b"rXYZ").replace(b"tXYZ", b"bXYZ")
    )
    data = encode_with_pillow(np.full((9, 9, 3), (255, 0, 0), np.uint8), icc_profile=profile)
    converted = quantize.quantize(data, color_profile="srgb", **options).to_bytes()
    assert b"iCCP" not in converted
    assert read_with_pillow(converted, "RGB")[0, 0].tolist() == [0, 0, 255]


def test_srgb_in_place_drops_the_profile_once(cli, workdir, bird):
    (workdir / "a.png").write_bytes(encode_with_pillow(bird, icc_profile=SRGB_PROFILE))
    cli("a.png --in-place -k 16")
    assert b"iCCP" in (workdir / "a.png").read_bytes()
    cli("a.png --in-place --max-size 1MB --color-profile srgb")
    assert b"iCCP" not in (workdir / "a.png").read_bytes()
    cli("a.png --in-place --max-size 1MB --color-profile srgb --check")


def get_recipe(marker):
    """Return the line of the page on site builds that contains `marker`, without its prompt."""
    page = (ROOT / "docs/sites.md").read_text("utf-8")
    return re.search(rf"^(?:\$| *- run:) (.*{re.escape(marker)}.*)", page, re.MULTILINE)[1]


@pytest.fixture
def run_shell(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), os.pathsep)
    return lambda command: subprocess.run(["sh", "-e", "-c", command]).returncode


@posix_only
def test_ci_recipe_checks_the_files_of_the_hook(cli, assets, run_shell):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    recipe = get_recipe("--check")
    assert re.findall(r"\*\.(\w+)", recipe) == hook["types_or"]
    assert hook["entry"].removeprefix("quantize") in recipe
    assert run_shell("git init -q; git add assets") == 0
    assert run_shell(recipe) == 1
    assert run_shell(f"{hook['entry']} assets/a.PNG assets/b.webp assets/c.gif") == 0
    assert run_shell(recipe) == 0


@posix_only
def test_pngquant_link_takes_the_arguments_of_mkdocs_material_and_imagemin(workdir, run_shell):
    assert run_shell(get_recipe("mkdir -p bin")) == 0
    assert (
        run_shell("bin/pngquant --force --skip-if-larger --output a.png --speed 3 --strip bird.png")
        == 0
    )
    assert run_shell("bin/pngquant - --quality 60-80 <bird.png >b.png") == 0
    assert [Image.open(name).mode for name in ("a.png", "b.png")] == ["P", "P"]
