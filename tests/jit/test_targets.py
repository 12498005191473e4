"""`NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` select the target as they do in Numba."""

import llvmlite.binding as llvm
import pytest
from support import run_python_code

from quantize.jit import targets

HOST_CPU = llvm.get_host_cpu_name()
HOST_FEATURES = llvm.get_host_cpu_features().flatten()


@pytest.fixture
def set_environment(monkeypatch):
    """Return a function that sets the two variables, where None unsets one."""
    # The cached functions must not keep a target from the modified environment.
    for name in ("get_native_target", "get_portable_targets"):
        monkeypatch.setattr(targets, name, getattr(targets, name).__wrapped__)

    def set_variables(cpu, features):
        for name, value in {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}.items():
            monkeypatch.delenv(name, raising=False)
            if value is not None:
                monkeypatch.setenv(name, value)

    return set_variables


@pytest.mark.parametrize(
    ("cpu", "features", "expected"),
    [
        (None, None, (HOST_CPU, HOST_FEATURES)),
        ("host", None, (HOST_CPU, HOST_FEATURES)),
        ("host", "-avx2", (HOST_CPU, "-avx2")),
        (None, "-avx2", (HOST_CPU, "-avx2")),
        (None, "", (HOST_CPU, "")),
        ("generic", None, ("generic", "")),
        ("generic", "+avx2", ("generic", "+avx2")),
        ("haswell", None, ("haswell", HOST_FEATURES)),
        ("haswell", "", ("haswell", "")),
    ],
    ids=lambda value: "target" if isinstance(value, tuple) else None,
)
def test_environment_selects_cpu_and_features(set_environment, cpu, features, expected):
    set_environment(cpu, features)
    target = targets.get_native_target()
    assert (target.cpu, target.features) == expected


@pytest.mark.parametrize(
    ("cpu", "features"), [("haswell", None), (None, HOST_FEATURES)], ids=["cpu", "features"]
)
def test_override_disables_wheel_targets(set_environment, cpu, features):
    set_environment(cpu, features)
    assert targets.get_portable_targets() == []


def test_host_cpu_name_keeps_wheel_targets(set_environment):
    set_environment(None, None)
    expected = targets.get_portable_targets()
    set_environment("host", None)
    assert targets.get_portable_targets() == expected


def test_kernel_runs_with_host_cpu_name():
    code = "import quantize; print(quantize.kmeans([0, 2, 10, 12], 2).inertia)"
    assert run_python_code(code, NUMBA_CPU_NAME="host") == "4.0"
