"""Side outputs and `quantize.toml` files never overwrite a protected file."""

import json
import os
from pathlib import Path

import pytest
from support import (
    encode_with_pillow,
    insert_png_chunks,
    make_noise,
    posix_only,
    snapshot_directory,
)

from quantize.cli import pngquant

PNG = encode_with_pillow(make_noise(20, 20, 3), compress_level=0)
IN_PLACE = "--in-place -k 2 --json"


def write_files(contents_by_path):
    for path, contents in contents_by_path.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(contents.encode() if isinstance(contents, str) else contents)


@pytest.fixture
def inputs(workdir):
    """Write a small image and a small table, and return the working directory."""
    rows = "".join(f"{x},{y}\n" for x, y in make_noise(12, 2))
    write_files({"a.png": PNG, "a.csv": f"x,y\n{rows}"})
    return workdir


@pytest.mark.parametrize(
    "command",
    [
        "a.png -o out.png --save-palette existing.hex",
        "a.png -o out.png --compare existing.png",
        "palette a.png --save-palette existing.hex",
        "palette a.png --plot existing.png",
        "cluster a.csv -k 2 -o existing.csv",
        "cluster a.csv -k 2 --plot existing.png",
        "elbow a.csv --max-k 3 --plot existing.png",
    ],
)
def test_side_output_replaces_an_existing_file_only_with_force(cli, inputs, command):
    path = Path(command.split()[-1])
    path.write_bytes(b"unrelated")
    assert "exists and differs" in cli(command, 1).err
    assert path.read_bytes() == b"unrelated"
    cli(f"{command} --force")
    assert path.read_bytes() != b"unrelated"


@pytest.mark.parametrize(
    "command",
    [
        "a.png -o out.png --compare a.png",
        "a.png -o out.png --compare out.png",
        "a.png -o out.png --compare side.png --save-palette side.png",
        "palette a.png --plot a.png",
        "cluster a.csv -k 2 -o a.csv",
        "elbow a.png --max-k 3 --plot a.png",
    ],
)
def test_side_output_never_replaces_an_input_or_another_output(cli, inputs, command):
    before = snapshot_directory(inputs)
    assert "would overwrite" in cli(f"{command} --force", 2).err
    assert snapshot_directory(inputs) == before


@posix_only
def test_review_page_is_not_written_through_a_link_to_an_input(cli, inputs):
    os.symlink("a.png", "review.html")
    assert "would overwrite" in cli("a.png -o out.png --compare review.html --force", 2).err
    assert Path("a.png").read_bytes() == PNG


@pytest.mark.parametrize("flag", ["--compare side.png", "--save-palette side.hex"])
def test_check_writes_no_side_output(cli, inputs, flag):
    cli("a.png -o out.png")
    before = snapshot_directory(inputs)
    cli(f"a.png -o out.png --check {flag}")
    assert snapshot_directory(inputs) == before


def test_outer_exclusion_applies_inside_a_nested_project(cli):
    write_files({"quantize.toml": 'exclude = "art"', "art/quantize.toml": "k = 4"})
    write_files({"art/a.png": PNG})
    cli(f"art/a.png {IN_PLACE}")
    assert Path("art/a.png").read_bytes() == PNG


@posix_only
@pytest.mark.parametrize("setting", ["exclude", "[[rule]]\nk = 3\nmatch"], ids=["exclude", "rule"])
@pytest.mark.parametrize(
    ("pattern", "path"), [("link.png", "link.png"), ("art", "linked_directory/a.png")]
)
def test_config_pattern_matches_either_side_of_a_symlink(cli, setting, pattern, path):
    write_files({"quantize.toml": f'{setting} = "{pattern}"', "art/a.png": PNG})
    os.symlink("art/a.png", "link.png")
    os.symlink("art", "linked_directory")
    reports = map(json.loads, cli(f"{path} {IN_PLACE}").out.splitlines())
    assert [report["colors"] for report in reports] == ([] if setting == "exclude" else [3])


def test_file_under_a_rule_keeps_its_metadata_in_place(cli):
    data = insert_png_chunks(PNG, (b"tEXt", b"Copyright\0someone"))
    write_files({"quantize.toml": '[[rule]]\nmatch = "a.png"\nk = 3', "a.png": data})
    assert json.loads(cli(f"a.png {IN_PLACE}").out)["colors"] == 3
    assert b"someone" in Path("a.png").read_bytes()


def test_shared_palette_is_rejected_across_projects_with_different_settings(cli, workdir):
    write_files({"first/a.png": PNG, "second/a.png": PNG, "second/quantize.toml": "bits = 4"})
    before = snapshot_directory(workdir)
    assert "equal settings" in cli(f"first second {IN_PLACE} --shared-palette", 2).err
    assert snapshot_directory(workdir) == before


@pytest.mark.parametrize(("flags", "is_retained"), [([], True), (["--strip"], False)])
def test_pngquant_removes_metadata_only_with_strip(workdir, flags, is_retained):
    write_files({"a.png": insert_png_chunks(PNG, (b"tEXt", b"Copyright\0someone"))})
    assert pngquant.main([*flags, "a.png"]) == 0
    assert (b"someone" in Path("a-fs8.png").read_bytes()) == is_retained


def test_pngquant_map_below_the_minimum_quality_leaves_the_input_unchanged(inputs):
    write_files({"map.png": encode_with_pillow(make_noise(1, 2, 3))})
    arguments = "--map map.png --quality 90-100 --force --ext .png a.png"
    assert pngquant.main(arguments.split()) == 99
    assert Path("a.png").read_bytes() == PNG


def test_palette_rule_cancels_the_bits_flag(cli):
    write_files({"quantize.toml": '[[rule]]\nmatch = "a.png"\npalette = ["#123456", "#fedcba"]'})
    write_files({"a.png": PNG})
    report = json.loads(cli("a.png -o out.png --bits 2 --json").out)
    assert sorted(report["palette"]) == ["#123456", "#fedcba"]
