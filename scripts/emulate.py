"""Run the ARM and Windows wheels under emulation, and compare their results with this machine's.

python scripts/build_wheel.py --target linux-aarch64 --target windows-x86_64 -o dist
python scripts/emulate.py dist --work /tmp/emulated

It needs Linux on x86-64 with qemu-user, Wine and micromamba. Each wheel runs the bird, a batch in
place and an animation without the compiler, and must give the same digests as a native run.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
CHECKS_SCRIPT = Path(__file__).with_name("emulated_checks.py")
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
# Many small files go to worker processes, and the report has characters beyond any code page.
BATCH_ARGUMENTS = ["-m", "quantize", "icons", "--in-place", "-k", "8", "-j", "2"]
ICON_COUNT = 50
TIMEOUT_SECONDS = 600
ERROR_TAIL_LENGTH = 3000


class Interpreter(NamedTuple):
    """A Python that can import quantize.

    Attributes:
        command: The command line that starts it, including any emulator.
        environment: The environment variables that it needs.
    """

    command: list[object]
    environment: dict[str, str]


def run_command(*command: object, **options: Any) -> str:
    """Run a command and return its standard output. If it fails, exit with the end of its output.

    The options are those of `subprocess.run`.
    """
    arguments = [str(argument) for argument in command]
    process = subprocess.run(arguments, capture_output=True, stdin=subprocess.DEVNULL, **options)
    if process.returncode != 0:
        output = (process.stdout + process.stderr).decode(errors="replace")
        sys.exit(f"{command[:3]} failed:\n{output[-ERROR_TAIL_LENGTH:]}")
    return process.stdout.decode()


def install_python(prefix: Path, conda_arguments: list[str]) -> None:
    """Install another platform's Python from conda-forge at `prefix`, unless it is there."""
    if prefix.exists():
        return
    create = ["micromamba", "create", "-y", "-c", "conda-forge", "-p", prefix]
    environment = os.environ | {"CONDA_OVERRIDE_GLIBC": "2.36"}
    run_command(*create, f"python={PYTHON_VERSION}", *conda_arguments, env=environment)


def install_wheel(wheel: Path, site: Path, platform_tags: list[str]) -> None:
    """Replace the directory `site` with a wheel and its dependencies, for another platform."""
    shutil.rmtree(site, ignore_errors=True)
    pip_install = [sys.executable, "-m", "pip", "install", "--only-binary=:all:"]
    platforms = [f"--platform={tag}" for tag in platform_tags]
    run_command(
        *pip_install, f"--python-version={PYTHON_VERSION}", *platforms, "--target", site, wheel
    )


def set_up_arm(wheels: Path, directory: Path) -> Interpreter:
    """Install the ARM wheel and a Python into `directory`, and return that Python under qemu."""
    wheel = next(wheels.glob("*aarch64.whl"))
    prefix = directory / "python"
    site = directory / "site"
    tags = [f"manylinux{glibc}_aarch64" for glibc in ("2014", "_2_24", "_2_26", "_2_27", "_2_28")]
    install_python(prefix, ["--platform=linux-aarch64", "sysroot_linux-aarch64"])
    install_wheel(wheel, site, tags)
    sysroot = next(prefix.glob("aarch64-*/sysroot"))
    command = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", sysroot, prefix / "bin/python"]
    return Interpreter(command, {"PYTHONPATH": str(site)})


def set_up_windows(wheels: Path, directory: Path) -> Interpreter:
    """Install the Windows wheel and a Python into `directory`, and return it under Wine."""
    wheel = next(wheels.glob("*win_amd64.whl"))
    prefix = directory / "python"
    site = directory / "site"
    install_python(prefix, ["--platform=win-64"])
    install_wheel(wheel, site, ["win_amd64"])
    environment = {
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",
        "WINEDEBUG": "-all",
        "WINEPREFIX": str(directory / "wine"),
        # Wine shows the root of the file system as drive Z.
        "PYTHONPATH": f"Z:{site}",
        "WINEPATH": f"Z:{prefix / 'Library/bin'}",
    }
    # Python's process pool hangs if Wine reports Windows 7, which is its default.
    run_command("wine", "winecfg", "-v", "win10", env=os.environ | environment)
    return Interpreter(["wine", prefix / "python.exe"], environment)


def copy_inputs(directory: Path) -> None:
    """Replace `directory` with one that holds the checks and the images that they need."""
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(ROOT / "images", directory / "images")
    shutil.copy(ROOT / "images/chelsea.png", directory / "photo.png")
    (directory / "icons").mkdir()
    for index in range(ICON_COUNT):
        shutil.copy(ROOT / "images/bird_small.png", directory / f"icons/{index}.png")
    shutil.copy(CHECKS_SCRIPT, directory / "checks.py")


def run_checks(python: Interpreter, directory: Path) -> list[str]:
    """Run a batch and the checks in `directory`, and return the lines that are to be compared.

    These are the digests, and then one line that says whether the compiler was imported.
    """
    copy_inputs(directory)
    options = {"cwd": directory, "env": os.environ | python.environment, "timeout": TIMEOUT_SECONDS}
    report = run_command(*python.command, *BATCH_ARGUMENTS, **options)
    lines = run_command(*python.command, "checks.py", **options).splitlines()
    assert f"{ICON_COUNT} written" in report, report
    assert "→" in report, report
    return [line for line in lines if line.startswith(("digest", "compiler"))]


def main() -> int:
    """Check both wheels, print the lines that differ, and return the exit status."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("wheels", type=Path, help="the directory that holds them")
    parser.add_argument(
        "--work", type=Path, required=True, help="for the environments, which are reused"
    )
    args = parser.parse_args()
    work_directory = args.work.resolve()

    # The native run may have to compile, but a wheel must not.
    *native_digests, _ = run_checks(Interpreter([sys.executable], {}), work_directory / "here")
    expected = [*native_digests, "compiler False"]
    status = 0
    for name, set_up_platform in {"arm": set_up_arm, "windows": set_up_windows}.items():
        python = set_up_platform(args.wheels.resolve(), work_directory / name)
        lines = run_checks(python, work_directory / name / "run")
        mismatches = [
            line
            for line, expected_line in zip(lines, expected, strict=True)
            if line != expected_line
        ]
        counts = f"{name}: {len(lines) - len(mismatches)} passed, {len(mismatches)} failed"
        print(counts, *mismatches, sep="\n", flush=True)
        if mismatches:
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
