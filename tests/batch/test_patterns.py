"""Patterns mean the same in --exclude, in `exclude` and in a rule's `match`."""

import json
import os
import unicodedata

import pytest
from support import encode_with_pillow, make_noise, posix_only, run_tool

from quantize.batch.patterns import PathPatterns

DECOMPOSED = unicodedata.normalize("NFD", "données")
# Each case has the patterns, a path that they match, and a path that they do not match.
CASES = [
    (["données/**"], f"{DECOMPOSED}/a.png", "donnees/a.png"),
    ([DECOMPOSED], "x/DONNÉES/a.png", "x/a.png"),
    (["#raw"], "x/#raw/a.png", "raw/a.png"),
    (["art [old]/**"], "art [old]/a.png", "art/a.png"),
    (["frame[0-4].png"], "frame3.png", "frame7.png"),
    (["frame[^0-4].png"], "frame7.png", "frame3.png"),
    ([r"app/\[id\]"], "app/[id]/a.png", "app/i/a.png"),
    ([r"app\[id]\*.png"], "app/[id]/a.png", "app/a.png"),
    ([r"art\masks"], "art/masks/a.png", "art/a.png"),
    ([r"\!raw"], "!raw/a.png", "raw/a.png"),
    (["vendor", "!keep.png"], "vendor/keep.png", "keep.png"),
    (["vendor/**", "!keep.png"], "vendor/x/keep.png", "vendor/keep.png"),
    (["*.png", "!art/*.png"], "art/x/a.png", "art/a.png"),
    (["{masks, maps}/*.{png,gif}"], "maps/a.png", "art/a.png"),
    (["{a,b}.png"], "{a,b}.png", "c.png"),
    (["./art/"], "art/a.png", "x/art/a.png"),
    (["a.png/"], "a.png/b.png", "x/a.png"),
    ([" art "], "art/a.png", "artist/a.png"),
    (["art//x"], "art/x/a.png", "x/art/x/a.png"),
    (["../project/art"], "art/a.png", "x/art/a.png"),
    (["raw, masks"], "x/masks/a.png", "x/a.png"),
    (["ROOT/art"], "art/a.png", "x/art/a.png"),
]


@pytest.mark.parametrize("origin", ["flag", "exclude", "rule"])
@pytest.mark.parametrize(("patterns", "matching_path", "other_path"), CASES)
def test_pattern_protects_only_matching_files(
    cli, workdir, origin, patterns, matching_path, other_path
):
    project = workdir / "project"
    data = encode_with_pillow(make_noise(20, 20, 3), compress_level=0)
    for path in (project / matching_path, project / other_path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    patterns = [pattern.replace("ROOT", str(project)) for pattern in patterns]
    arguments = ["project", "--in-place", "-k", "2"]
    if origin == "flag":
        patterns = [pattern.replace("../", f"../{workdir.name}/") for pattern in patterns]
        arguments += [f"--exclude={pattern}" for pattern in patterns]
    else:
        key = "exclude" if origin == "exclude" else "[[rule]]\nk = 3\nmatch"
        (project / "quantize.toml").write_text(f"{key} = {json.dumps(patterns)}")
    reports = map(json.loads, cli([*arguments, "--json"]).out.splitlines())
    colors = {os.path.relpath(report["input"], project): report["colors"] for report in reports}
    assert colors.get(matching_path) == (3 if origin == "rule" else None)
    assert colors[other_path] == 2


@pytest.mark.parametrize(
    "patterns",
    ["a", "/a", "a/", "a/*", "a/**", "**/b", "a/**/x.png", "*/x.png", "*.png !b", "* !a !x.png",
     "a/** !a/b", "a/* !a/b", "b/x.png", "?/b", "[ab]/x.png !a/*", "**", "**/b/** !x.png"],
)  # fmt: skip
def test_patterns_agree_with_git(tmp_path, patterns):
    paths = ["x.png", "a/x.png", "b/x.png", "a/b/x.png", "a/b/y.png", "b/a/x.png", "c/b/a/y.png"]
    for path in paths:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    run_tool("git", "init", "-q", tmp_path)
    flags = [f"--exclude={pattern}" for pattern in patterns.split()]
    expected = run_tool("git", "ls-files", "--others", *flags, cwd=tmp_path).stdout.decode().split()
    compiled = PathPatterns(patterns.split(), str(tmp_path))
    assert {path for path in paths if not compiled.is_match(str(tmp_path / path))} == set(expected)


@pytest.mark.parametrize(
    ("pattern", "cause"), [("!bird.png", "starts with !"), ("{a,b}" * 20, "alternatives")]
)
def test_invalid_pattern_aborts_run(cli, pattern, cause):
    assert cause in cli([".", "--in-place", "-k", "2", f"--exclude={pattern}"], 2).err


@pytest.mark.parametrize("path", ["art/a.png", "{root}/art/a.png", "../{name}/art/a.png"])
def test_exclude_applies_to_directories_in_a_named_path(cli, workdir, path):
    os.renames("bird.png", "art/a.png")
    path = path.format(root=workdir, name=workdir.name)
    assert "all were excluded" in cli(f"{path} --in-place -k 2 --exclude art").out


@posix_only
def test_exclude_protects_the_target_of_a_link(cli, workdir):
    os.renames("bird.png", "vendor/a.png")
    os.symlink("vendor/a.png", "link.png")
    assert "all were excluded" in cli(". --in-place -k 2 --exclude vendor").out


def test_blank_pattern_matches_nothing(tmp_path):
    assert not PathPatterns(["", " "], str(tmp_path)).is_match(str(tmp_path / "a.png"))
