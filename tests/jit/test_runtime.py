"""The kernel cache, determinism, threads and forks."""

import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import IMAGES, make_cutout, posix_only, run_python_code, start_python

import quantize
from quantize.image.palette import Palette
from quantize.image.source import StillImage
from quantize.jit import cache, targets, variants
from quantize.kernels.formats.scanlines import pack_rows
from quantize.kernels.mapping.remap import relabel_indices, tally_indices
from quantize.mapping.nearest import remap_image

# A program that calls one small kernel, and prints its result and whether Numba was imported.
TINY_KERNEL_PROGRAM = """
import sys, numpy as np
from quantize.kernels.mapping.remap import relabel_indices
a = np.arange(4, dtype=np.uint8)
relabel_indices(a, a[::-1].copy())
print(a.tolist(), "numba" in sys.modules)
"""
# A program that prints a digest of each of five results.
DIGEST_PROGRAM = f"""
import hashlib, numpy, quantize
image = {str(IMAGES / "chelsea.png")!r}
for options in [dict(k=16), dict(k=200), dict(k=99, tune="visual"), dict(dither="atkinson")]:
    print(hashlib.md5(quantize.quantize(image, **options).to_array()).hexdigest())
translucent = numpy.random.default_rng(0).integers(0, 256, (40, 50, 4), numpy.uint8)
print(hashlib.md5(quantize.quantize(translucent, 40, tune="visual").to_array()).hexdigest())
"""


def test_cache_avoids_importing_numba_and_recovers_from_corruption(tmp_path):
    environment = {"QUANTIZE_CACHE_DIR": str(tmp_path / "cache")}
    processes = [start_python(TINY_KERNEL_PROGRAM, **environment) for _ in range(6)]
    outputs = [process.communicate()[0].strip() for process in processes]
    assert sorted(outputs) == ["[3, 2, 1, 0] False"] * 5 + ["[3, 2, 1, 0] True"]  # One compiled.
    assert run_python_code(TINY_KERNEL_PROGRAM, **environment) == "[3, 2, 1, 0] False"
    (cache_file,) = (tmp_path / "cache").glob("relabel_*")
    cache_file.write_bytes(cache_file.read_bytes()[:-9] + bytes(9))
    cache_file.write_bytes(cache_file.read_bytes()[:-1])
    assert run_python_code(TINY_KERNEL_PROGRAM, **environment) == "[3, 2, 1, 0] True"
    assert run_python_code(TINY_KERNEL_PROGRAM, **environment) == "[3, 2, 1, 0] False"


@posix_only
def test_unusable_or_shared_cache_warns_and_is_not_written(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o777)
    for directory in ("file/cache", "shared"):
        code = f"import sys; sys.stderr = sys.stdout\n{TINY_KERNEL_PROGRAM}"
        output = run_python_code(code, QUANTIZE_CACHE_DIR=str(tmp_path / directory))
        assert output.endswith("[3, 2, 1, 0] True")
        assert output.count("compiled kernels cannot be kept") == 1
    assert not list((tmp_path / "shared").iterdir())


@posix_only
def test_read_only_cache_owned_by_root_or_user_is_trusted(tmp_path, monkeypatch):
    run_python_code(TINY_KERNEL_PROGRAM, QUANTIZE_CACHE_DIR=str(tmp_path / "cache"))
    (cache_file,) = (tmp_path / "cache").glob("relabel_*")
    assert cache_file.stat().st_mode & 0o777 == 0o644
    cache_file.parent.chmod(0o555)
    if os.geteuid() == 0:
        monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert cache.read_object_code(cache_file.parent, cache_file.name)
    cache_file.chmod(0o666)
    assert not cache.read_object_code(cache_file.parent, cache_file.name)


@pytest.mark.parametrize(
    ("missing_feature", "level"),
    [("", 3), ("avx512vbmi", 2), ("avx512bw", 1), ("avx2", 0)],
)
def test_portable_targets_exclude_unsupported_features(monkeypatch, missing_feature, level):
    names = f"{targets.AVX512} avx512vbmi avx512vbmi2 avx512vnni".split()
    features = ",".join(("-" if name == missing_feature else "+") + name for name in names)
    monkeypatch.setattr(targets, "get_native_target", lambda: targets.CpuTarget("", "", features))
    monkeypatch.setattr(targets, "get_platform_name", lambda: "linux-x86_64")
    actual = targets.get_portable_targets.__wrapped__()
    all_targets = targets.PLATFORMS["linux-x86_64"].targets  # From level 3 down to level 0.
    assert actual == list(all_targets[3 - level :])


@pytest.mark.parametrize(
    ("platform", "magic"),
    [
        ("linux-aarch64", b"\x7fELF"),
        ("macos-arm64", b"\xcf\xfa\xed\xfe"),
        ("windows-x86_64", b"\x7fELF"),
    ],
)
def test_kernels_compile_for_other_platforms(platform, magic):
    from quantize.jit.compiler import compile_object

    function = relabel_indices.__wrapped__
    target = targets.PLATFORMS[platform].targets[0]
    object_file = compile_object(function, *variants.list_variants(function), "f", target)
    assert object_file.startswith(magic)


def test_unlisted_variant_raises():
    """This assertion makes every other test and example check that the variant list is complete."""
    with pytest.raises(AssertionError, match="not on the list"):
        pack_rows(np.zeros((1, 8), np.uint8), 8, np.zeros((1, 8), np.uint8), 0)
    names = {function.__name__ for function in variants.iter_kernels()}
    assert names.issuperset(name for group in variants.KERNEL_GROUPS for name in group)


def test_kernel_rejects_invalid_arrays():
    valid = np.zeros(8, np.uint8)
    for invalid in (valid[::2], valid.astype(np.int8), valid[None], list(valid)):
        with pytest.raises(TypeError):
            relabel_indices(invalid, valid)
    tally_indices(valid, np.zeros((4, 256)))
    with pytest.raises(TypeError, match=r"\(4, 255\) for '4 256'"):
        tally_indices(valid, np.zeros((4, 255)))


@pytest.mark.parametrize("entry_count", [0, 257])
def test_kernel_rejects_out_of_range_palette_size(entry_count):
    with pytest.raises(TypeError, match="requires 1 <= entries <= 256"):
        remap_image(StillImage(np.zeros((9, 9, 3), np.uint8)), Palette(range(entry_count)), jobs=1)


def test_results_do_not_depend_on_vector_instructions():
    native = run_python_code(DIGEST_PROGRAM)
    assert len(native.split()) == 5
    assert run_python_code(DIGEST_PROGRAM, NUMBA_CPU_NAME="generic") == native


@pytest.mark.parametrize(
    "options", [{}, {"k": 256}, {"tune": "visual"}, {"dither": "bayer"}], ids=str
)
def test_results_do_not_depend_on_threads(photo, options):
    image = make_cutout(np.tile(photo, (2, 2, 1)))
    with ThreadPoolExecutor(4) as pool:
        files = pool.map(
            lambda jobs: quantize.quantize(image, jobs=jobs, **options).to_bytes(), [1, 2, 3, 7]
        )
    assert len(set(files)) == 1


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_process_gives_identical_result(photo):
    image = np.tile(photo, (2, 2, 1))
    expected = quantize.quantize(image)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(quantize.quantize, [image]).get(60)
    assert pickle.loads(pickle.dumps(result)).to_bytes() == expected.to_bytes()
