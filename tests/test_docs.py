"""The manual's commands and examples run, and it covers every option."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest
from support import IMAGES, ROOT, posix_only

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE_BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES_WITH_CODE = [page for page in PAGES if CODE_BLOCK.search(page.read_text("utf-8"))]


@posix_only
@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(IMAGES, tmp_path / "images", ignore=shutil.ignore_patterns("*-k[0-9]*"))
    (tmp_path / "scripts").symlink_to(ROOT / "scripts")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), os.pathsep)
    namespace = {}
    for language, code in CODE_BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, namespace)
        else:
            subprocess.run(["sh", "-e", "-c", code], check=True)


@pytest.mark.parametrize("command", ["", "palette", "cluster", "elbow"])
def test_every_option_is_documented(command):
    usage = subprocess.check_output([sys.executable, "-m", "quantize", *command.split(), "-h"])
    options = set(re.findall(r"--[a-z][a-z-]+[a-z]\b", usage.decode())) - {"--help", "--version"}
    page = "tables.md" if command in ("cluster", "elbow") else "command.md"
    documented = set(re.findall(r"--[a-z-]+", (ROOT / "docs" / page).read_text("utf-8")))
    assert options <= documented


def list_anchors(page):
    """Return the anchor of each heading in a Markdown page."""
    titles = re.findall("^#+ (.*)", page.read_text("utf-8").lower(), re.MULTILINE)
    return [re.sub(r"[^\w-]", "", title.replace(" ", "-")) for title in titles]


def test_local_links_resolve():
    for page in PAGES:
        for link in re.findall(r'(?:\]\(|src=")(?!https:)([^)"]+)', page.read_text("utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / (name or page.name)
            assert target.exists(), (page, link)
            if anchor:
                assert anchor in list_anchors(target)


def test_exercise_script_can_be_edited_and_rerun(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    script = ROOT / "scripts/exercise.py"
    source = script.read_text("utf-8")
    for color_count, bits in [(16, "65,920"), (4, "32,864")]:
        edited = source.replace("COLOR_COUNT = 16", f"COLOR_COUNT = {color_count}")
        exec(edited, {"__name__": "__main__", "__file__": str(script)})
        assert f"393,216 bits become {bits}" in capsys.readouterr().out
    assert len(list(tmp_path.glob("exercise-output/*.png"))) == 6
