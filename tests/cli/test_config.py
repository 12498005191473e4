"""A project's quantize.toml: discovery, precedence and errors."""

import contextlib
import json
import os
import shutil

import pytest
import yaml
from support import IMAGES, ROOT, posix_only, read_with_pillow, snapshot_directory

from quantize.cli.config import has_config

CONFIG = """\
quality = 60
exclude = ["vendor"]

[[rule]]
match = "textures/**"
quality = 100

[[rule]]
match = ["textures/ui/*.png", "sprite.png"]
k = 4
"""
IMAGE_PATHS = "a.png", "vendor/b.png", "Textures/c.png", "Textures/ui/d.png", "art/textures/e.png"


def write_images(paths):
    """Copy bird_small.png to each path."""
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(IMAGES / "bird_small.png", path)


@pytest.fixture
def project(workdir):
    (workdir / ".git").mkdir()
    (workdir / "quantize.toml").write_text(CONFIG)
    write_images([workdir / name for name in IMAGE_PATHS])
    return workdir


def collect_reports(cli, command):
    lines = cli(f"{command} --json").out.splitlines()
    return {os.path.basename(line["input"]): line for line in map(json.loads, lines)}


@pytest.mark.parametrize(
    "flags", ["", "-k 16", "--max-size 4kB --force", "--palette bw", "--bits 4"]
)
def test_matching_rules_override_the_flags(cli, project, bird, flags):
    reports = collect_reports(cli, f". --in-place {flags}")
    assert "b.png" not in reports
    assert (read_with_pillow("Textures/c.png", "RGB") == bird).all()
    assert reports["d.png"]["colors"] == 4
    assert reports["e.png"]["palette"] == reports["a.png"]["palette"]
    assert reports["a.png"]["config"] == "quantize.toml"


def test_flags_override_top_level_settings(cli, project):
    assert 60 <= collect_reports(cli, "a.png")["a.png"]["score"] < 70
    assert collect_reports(cli, "a.png --quality 75")["a.png"]["score"] >= 75
    assert collect_reports(cli, "a.png -k 8")["a.png"]["colors"] == 8
    assert collect_reports(cli, "a.png --no-config")["a.png"]["colors"] == 16
    assert collect_reports(cli, "Textures/ui/d.png")["d.png"]["output"].endswith("d-k4.png")


def test_config_is_found_above_the_working_directory(cli, project, monkeypatch):
    monkeypatch.chdir("Textures")
    assert os.path.join("..", "quantize.toml") in cli("c.png -o x.png").out
    assert collect_reports(cli, "ui/d.png")["d.png"]["colors"] == 4
    os.rmdir("../.git")
    assert collect_reports(cli, "c.png")["c.png"]["score"] == 100
    os.remove("../quantize.toml")
    assert collect_reports(cli, "c.png")["c.png"]["config"] is None


@pytest.mark.parametrize(
    "inputs", ["project", ".", "{root}/project", "project/**/*.png", "--files-from list", "link"]
)
def test_protection_does_not_depend_on_the_working_directory(cli, workdir, bird, inputs):
    paths = [workdir / "project" / name for name in IMAGE_PATHS]
    write_images(paths)
    (workdir / "project/quantize.toml").write_text(CONFIG)
    (workdir / "project/vendor/.git").mkdir()  # A submodule is still part of the project.
    (workdir / "list").write_text("\n".join(map(str, paths)))
    os.symlink("project", "link")
    reports = collect_reports(cli, f"{inputs.format(root=workdir)} --in-place --quality 70")
    assert "b.png" not in reports
    assert (read_with_pillow("project/Textures/c.png", "RGB") == bird).all()
    assert reports["d.png"]["colors"] == 4
    assert os.path.samefile(reports["a.png"]["config"], "project/quantize.toml")
    assert reports["a.png"]["score"] < 80


def test_each_input_uses_its_nearest_config(cli, workdir):
    write_images([workdir / name for name in ("one/a.png", "one/inner/b.png", "two/c.png")])
    write_images([workdir / "one/inner/raw.png"])
    (workdir / "one/quantize.toml").write_text('k = 2\nexclude = "raw.png"')
    (workdir / "one/inner/quantize.toml").write_text("k = 3")
    (workdir / "two/quantize.toml").write_text("k = 5")
    assert "--shared-palette needs equal" in cli("one two -o out --shared-palette", 2).err
    reports = collect_reports(cli, "one two --in-place")
    colors = {name: report["colors"] for name, report in reports.items() if name.endswith("png")}
    assert colors == {"a.png": 2, "b.png": 3, "c.png": 5}


def test_input_outside_any_project_uses_the_working_directory_config(
    cli, project, tmp_path_factory
):
    outside = tmp_path_factory.mktemp("outside") / "x.png"
    write_images([outside])
    assert collect_reports(cli, f"{outside} -o out/")["x.png"]["config"] == "quantize.toml"


@posix_only
def test_link_from_outside_gets_the_rules_of_its_target(cli, project, bird, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "mask.png").symlink_to(project / "Textures/c.png")
    (outside / "vendored.png").symlink_to(project / "vendor/b.png")
    with contextlib.chdir(outside):
        assert set(collect_reports(cli, "mask.png vendored.png --in-place -k 4")) == {"mask.png"}
    assert (read_with_pillow("Textures/c.png", "RGB") == bird).all()


@posix_only
def test_exclude_applies_inside_a_linked_directory(cli, project, monkeypatch, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    write_images([outside / "x.png"])
    (project / "vendor/linked").symlink_to(outside)
    monkeypatch.chdir("vendor/linked")
    monkeypatch.setenv("PWD", str(project / "vendor/linked"))
    assert not collect_reports(cli, "x.png --in-place -k 4")


@posix_only
def test_config_of_another_user_in_a_shared_directory_is_ignored(cli, project, monkeypatch):
    project.chmod(0o1777)
    assert collect_reports(cli, "a.png")["a.png"]["config"] == "quantize.toml"
    other_user = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other_user)
    assert not has_config(str(project))
    project.chmod(0o755)
    assert has_config(str(project))


def test_matching_rules_combine_key_by_key(cli, project, bird):
    with open("quantize.toml", "a") as file:
        file.write('[[rule]]\nmatch = "*.png"\neffort = "fast"\n')
    reports = collect_reports(cli, ". --in-place")
    assert (read_with_pillow("Textures/c.png", "RGB") == bird).all()
    assert reports["d.png"]["colors"] == 4


def test_conflict_between_rules_stops_the_run(cli, project):
    rules = '[[rule]]\nmatch = "e.png"\nlock = "000,111,222"\n[[rule]]\nmatch = "art"\nk = 2\n'
    (project / "quantize.toml").write_text(rules)
    before = snapshot_directory(project)
    assert "rule 1 and 2: 3 reserved" in cli(". --in-place -k 16", 2).err
    assert snapshot_directory(project) == before


@pytest.mark.parametrize("lower", ["fit", "fill", "pad"])
@pytest.mark.parametrize("higher", ["fit", "fill", "pad"])
def test_size_settings_cancel_each_other(cli, workdir, lower, higher):
    (workdir / "quantize.toml").write_text(f'{lower} = "20x20"')
    assert collect_reports(cli, f"bird.png --{higher} 40x40")["bird.png"]["width"] == 40


@pytest.mark.parametrize("flag", ["--lock ff00ff", "--bits 4", "--transparent-index 0"])
def test_lossless_rule_cancels_palette_constraints(cli, project, bird, flag):
    cli(f"Textures/c.png -o out.png --fit 128x128 --rotate 180 {flag}")
    assert (read_with_pillow("out.png", "RGB") == bird[::-1, ::-1]).all()


def test_hook_uses_config_and_defaults_to_lossless(cli, project, bird):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    arguments = " ".join(hook["entry"].split()[1:] + hook.get("args", []))
    cli(f"{arguments} a.png vendor/b.png")
    assert (read_with_pillow("a.png", "RGB") != bird).any()
    os.remove("quantize.toml")
    cli(f"{arguments} vendor/b.png")
    assert (read_with_pillow("vendor/b.png", "RGB") == bird).all()


@pytest.mark.parametrize("name", ["icon.png", "-icon.png", "-original.png", "--x/-k.png"])
def test_hook_runs_with_user_args_and_any_file_name(cli, workdir, bird, name):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    write_images([workdir / name])
    # A user's `args` replace those of the hook.
    output = cli([*hook["entry"].split()[1:], "--effort", "best", "--json", name]).out
    assert json.loads(output)["score"] == 100
    assert (read_with_pillow(name, "RGB") == bird).all()


def test_palette_path_is_relative_to_config(cli, project, monkeypatch):
    (project / "inks.hex").write_text("000000\nff0000\n")
    (project / "quantize.toml").write_text('\ufeffPalette = "inks.hex"\r\n', "utf-8")
    monkeypatch.chdir("vendor")
    assert collect_reports(cli, "b.png")["b.png"]["palette"] == ["#000000", "#ff0000"]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("quality = 80\nmax-size = 50kB", "line 2"),
        ("qualty = 80", "qualty"),
        ("quality = 180", "quality"),
        ("quality = true", "quality"),
        ('requantize = "no"', "requantize"),
        ('palette = "missing.gpl"', "palette"),
        ("in_place = true", "in_place"),
        ("force = true", "force"),
        ('output = "x"', "output"),
        ("exclude = [1]", "exclude"),
        ("[rule]\nk = 4", "[[rule]]"),
        ("[[rule]]\nk = 4", "rule 1: it needs a match"),
        ('[[rule]]\nmatch = "none"\nk = 2\nlock = "000,111,222"', "rule 1: 3 reserved"),
    ],
)
def test_invalid_config_is_reported_before_processing(cli, project, text, expected_message):
    (project / "quantize.toml").write_text(text)
    before = snapshot_directory(project)
    error = cli(". --in-place -k 16", 2).err
    assert "quantize.toml" in error
    assert expected_message in error
    assert snapshot_directory(project) == before
