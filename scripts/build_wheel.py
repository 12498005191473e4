"""Build wheels that contain compiled kernels, so that their users never wait for the compiler.

python scripts/build_wheel.py -o dist
python scripts/build_wheel.py --target linux-aarch64 --target windows-x86_64 -o dist

Any machine can build for any target. It needs the `wheels` extra.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))  # The kernels must be compiled from the source that is packed.

from quantize.jit.build import compile_all_variants  # noqa: E402
from quantize.jit.targets import PLATFORMS, WheelPlatform, get_platform_name  # noqa: E402


def run_module(*arguments: object) -> None:
    """Run `python -m` with `arguments`, hide its output, and raise if it fails."""
    command = [sys.executable, "-m", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def build_unpacked_wheel(work_directory: Path) -> Path:
    """Build a pure-Python wheel in `work_directory`, unpack it, and return its root directory."""
    run_module("build", "--wheel", "--outdir", work_directory, ROOT)
    unpacked_directory = work_directory / "unpacked"
    run_module("wheel", "unpack", "--dest", unpacked_directory, next(work_directory.glob("*.whl")))
    (wheel_root,) = unpacked_directory.iterdir()
    return wheel_root


def add_kernels(wheel_root: Path, platform: WheelPlatform) -> None:
    """Compile every kernel into an unpacked wheel, for each of the platform's targets."""
    kernel_directory = wheel_root / "quantize" / "jit" / "compiled"
    kernel_directory.mkdir(0o755)
    compile_all_variants(kernel_directory, list(platform.targets))
    shutil.rmtree(kernel_directory / "locks")


def pack_wheel(wheel_root: Path, platform: WheelPlatform, work_directory: Path) -> Path:
    """Pack a wheel in `work_directory`, tag it for the platform, and return its path."""
    packed_directory = work_directory / "packed"
    packed_directory.mkdir()
    run_module("wheel", "pack", "--dest-dir", packed_directory, wheel_root)
    untagged_wheel = next(packed_directory.iterdir())
    run_module("wheel", "tags", "--remove", "--platform-tag", platform.wheel_tag, untagged_wheel)
    return next(packed_directory.iterdir())


def build_wheel(platform: WheelPlatform, output_directory: Path) -> Path:
    """Build the platform's wheel into `output_directory`, and return its path."""
    with tempfile.TemporaryDirectory() as work_directory:
        wheel_root = build_unpacked_wheel(Path(work_directory))
        add_kernels(wheel_root, platform)
        wheel = pack_wheel(wheel_root, platform, Path(work_directory))
        output_directory.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(wheel, output_directory))


def main() -> None:
    """Build the wheel of each `--target`, and print its path and size."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--target", action="append", choices=PLATFORMS, help="default: this platform"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    args = parser.parse_args()
    if not args.target and get_platform_name() not in PLATFORMS:
        parser.error(f"there is no wheel for {get_platform_name()}; choose with --target")
    for name in args.target or [get_platform_name()]:
        wheel = build_wheel(PLATFORMS[name], args.output)
        print(f"{wheel}: {wheel.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
