"""The CPUs that kernels are compiled for: the host, and those of each wheel."""

import functools
import os
import platform
import sys
from typing import Any, NamedTuple

import llvmlite.binding as llvm


class CpuTarget(NamedTuple):
    """An LLVM compilation target.

    Attributes:
        triple: The architecture, vendor and operating system.
        cpu: The name of a CPU model or of a level of the instruction set.
        features: Extensions to add to that CPU or to remove from it, as in "+avx2,-avx512f".
    """

    triple: str
    cpu: str
    features: str = ""

    def create_machine(self) -> Any:
        """Return a new LLVM target machine, which generates optimised code for this target."""
        if self != get_native_target():
            llvm.initialize_all_targets()
            llvm.initialize_all_asmprinters()
        triple = self.triple
        if os.name == "nt":
            triple = triple.removesuffix("-elf")  # On Windows, llvmlite adds the suffix itself.
        return llvm.Target.from_triple(triple).create_target_machine(
            self.cpu, self.features, opt=3, codemodel="jitdefault", jit=True
        )


class WheelPlatform(NamedTuple):
    """An operating system and architecture for which a wheel is built.

    Attributes:
        wheel_tag: The platform tag in the wheel's file name.
        targets: The targets whose kernels the wheel contains, fastest first.
    """

    wheel_tag: str
    targets: tuple[CpuTarget, ...]


AVX2 = "avx avx2 bmi bmi2 f16c fma lzcnt movbe"
AVX512 = f"{AVX2} avx512f avx512bw avx512cd avx512dq avx512vl"
# The features that the CPU and the operating system must support, for each of LLVM's CPU names.
IMPLIED_FEATURES = {"x86-64-v4": AVX512, "x86-64-v3": AVX2}
# The extensions of AVX-512 that CPUs have from Ice Lake and Zen 4 on.
AVX512_EXTENSIONS = "+avx512vbmi,+avx512vbmi2,+avx512vnni"


def _make_x86_targets(triple: str) -> tuple[CpuTarget, ...]:
    """Return the targets of an x86-64 wheel: two levels of AVX-512, and then AVX2."""
    return (
        CpuTarget(triple, "x86-64-v4", AVX512_EXTENSIONS),
        CpuTarget(triple, "x86-64-v4"),
        CpuTarget(triple, "x86-64-v3"),
    )


PLATFORMS = {
    "linux-x86_64": WheelPlatform(
        "manylinux2014_x86_64", _make_x86_targets("x86_64-unknown-linux-gnu")
    ),
    "linux-aarch64": WheelPlatform(
        "manylinux2014_aarch64", (CpuTarget("aarch64-unknown-linux-gnu", "generic"),)
    ),
    "macos-arm64": WheelPlatform(
        "macosx_11_0_arm64", (CpuTarget("arm64-apple-macosx11.0", "apple-m1"),)
    ),
    # LLVM's in-memory linker takes ELF on Windows too.
    "windows-x86_64": WheelPlatform("win_amd64", _make_x86_targets("x86_64-pc-windows-msvc-elf")),
}


def get_platform_name() -> str:
    """Return the host's "system-architecture" name, which need not be a key of `PLATFORMS`."""
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    machine = "x86_64" if "x86_64" in llvm.get_process_triple() else platform.machine().lower()
    return f"{system}-{machine}"


@functools.cache
def get_native_target() -> CpuTarget:
    """Return this machine's target, with `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` applied.

    As in Numba, each variable overrides its own field, except that "generic" implies no features.
    """
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu_override = _get_cpu_override()
    default_features = "" if cpu_override == "generic" else llvm.get_host_cpu_features().flatten()
    features = os.environ.get("NUMBA_CPU_FEATURES", default_features)
    return CpuTarget(llvm.get_process_triple(), cpu_override or llvm.get_host_cpu_name(), features)


def _get_cpu_override() -> str:
    """Return `NUMBA_CPU_NAME`, or "" if it is unset or "host", which LLVM does not recognise."""
    cpu = os.environ.get("NUMBA_CPU_NAME", "")
    return "" if cpu == "host" else cpu


@functools.cache
def get_portable_targets() -> list[CpuTarget]:
    """Return those targets of this platform's wheel that this CPU can run, the fastest first.

    The list is empty if `NUMBA_CPU_NAME` or `NUMBA_CPU_FEATURES` overrides the host.
    """
    is_overridden = _get_cpu_override() or "NUMBA_CPU_FEATURES" in os.environ
    if is_overridden or get_platform_name() not in PLATFORMS:
        return []
    supported = _get_enabled_features(get_native_target())
    wheel_targets = PLATFORMS[get_platform_name()].targets
    return [target for target in wheel_targets if _get_required_features(target) <= supported]


def _get_enabled_features(target: CpuTarget) -> set[str]:
    """Return the names of the features that `target.features` enables."""
    return {feature[1:] for feature in target.features.split(",") if feature.startswith("+")}


def _get_required_features(target: CpuTarget) -> set[str]:
    """Return the names of the features that a CPU needs to run the code of a wheel's target."""
    implied = IMPLIED_FEATURES.get(target.cpu, "").split()
    return _get_enabled_features(target).union(implied)
