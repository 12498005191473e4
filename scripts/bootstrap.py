"""Run a tool from the project's own environment in .venv, which is set up on first use.

python3 scripts/bootstrap.py quantize images/bird_small.png -k 16
python3 scripts/bootstrap.py pytest
"""

import hashlib
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
SCRIPTS_DIRECTORY = VENV / ("Scripts" if os.name == "nt" else "bin")
# The extras of the package that each tool needs, in pip's syntax.
TOOL_EXTRAS = {
    "quantize": "",
    "python": "[wheels]",
    "pytest": "[test]",
    "ruff": "[lint]",
    "mypy": "[lint]",
}
MIN_PYTHON = (3, 14)
INTERRUPTED_STATUS = 130  # The shell's exit status for SIGINT.


def _has_unsupported_python() -> bool:
    """Return whether .venv was created by a Python before `MIN_PYTHON`, which pip would reject."""
    config_path = VENV / "pyvenv.cfg"
    if not config_path.exists():
        return False
    version = re.search(r"^version\w* = (\d+)\.(\d+)", config_path.read_text("utf-8"), re.MULTILINE)
    return bool(version) and (int(version[1]), int(version[2])) < MIN_PYTHON


def install_package(extras: str) -> None:
    """Install the package with `extras`, unless that was done since pyproject.toml last changed."""
    project_hash = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:16]
    stamp = VENV / f"installed-{project_hash}{extras}"
    if stamp.exists():
        return
    print(f"Installing color-quantize{extras} into {VENV} ...", file=sys.stderr)
    is_outdated = _has_unsupported_python()
    if is_outdated or not any(VENV.glob("installed-*")):
        venv.create(VENV, clear=is_outdated, with_pip=True, symlinks=os.name != "nt")
    pip = [str(SCRIPTS_DIRECTORY / "python"), "-m", "pip", "--disable-pip-version-check", "--quiet"]
    status = subprocess.call([*pip, "install", "--editable", f".{extras}"], cwd=ROOT)
    if status != 0:
        sys.exit("The installation failed; see pip's message above.")
    stamp.touch()


def main() -> int:
    """Run the tool that the command line names, and return its exit status."""
    if sys.version_info < MIN_PYTHON:
        sys.exit("quantize needs Python 3.14 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in TOOL_EXTRAS:
        sys.exit(f"{__doc__}\nTools: {', '.join(TOOL_EXTRAS)}")
    tool, *arguments = sys.argv[1:]
    install_package(TOOL_EXTRAS[tool])
    try:
        return subprocess.call([str(SCRIPTS_DIRECTORY / tool), *arguments])
    except KeyboardInterrupt:
        return INTERRUPTED_STATUS


if __name__ == "__main__":
    sys.exit(main())
