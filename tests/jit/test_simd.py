"""Each vector operation, compiled, against its NumPy definition."""

import numba
import numpy as np
import pytest

import quantize.jit.lowering  # noqa: F401
from quantize.jit import simd
from quantize.jit.simd import load, store

# Each case takes two vectors of int32, a and b, and one of float32, f. All have 16 lanes.
CASES = {
    "arithmetic": lambda a, b, f: (a + b) * 3 - (a & 255 | b ^ 7) + (a >> 3) + (b << 2) + abs(b),
    "floats": lambda a, b, f: simd.convert(simd.square_root(abs(f)) * 100 / (f * f + 1), np.int32),
    "select": lambda a, b, f: simd.where(a < b, simd.minimum(a, 5), simd.maximum(b, a)),
    "pair_dot": lambda a, b, f: simd.pair_dot(a, b),
    "shuffle": lambda a, b, f: simd.shuffle(simd.join(a, b), 8, 4, (3, 0)),
    "reductions": lambda a, b, f: simd.ramp(16) + simd.reduce_min(a) - simd.reduce_max(b),
    "reduce_sum": lambda a, b, f: simd.reinterpret(simd.splat(simd.reduce_sum(f), 16), np.int32),
    "trailing_zeros": lambda a, b, f: simd.ramp(16) + simd.trailing_zeros(simd.mask_bits(a > b)),
}


@pytest.mark.parametrize("name", CASES)
def test_compiled_operation_matches_numpy(name):
    operation = numba.njit(CASES[name])
    rng = np.random.default_rng(0)

    @numba.njit
    def run_operation(a, b, f, out):
        store(out, 0, operation(load(a, 0, 16), load(b, 0, 16), load(f, 0, 16)))

    for _ in range(20):
        a, b = rng.integers(-(2**27), 2**27, (2, 16), np.int32)
        f = rng.normal(size=16).astype(np.float32)
        out = np.empty(16, np.int32)
        run_operation(a, b, f, out)
        np.testing.assert_array_equal(out, CASES[name](a, b, f))


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_compress_store_packs_the_selected_lanes(dtype):
    @numba.njit
    def run_operation(values, out):
        simd.compress_store(out, 1, load(values, 0, 16), load(values, 0, 16) > 0)

    for values in np.random.default_rng(0).integers(-9, 9, (50, 16)).astype(dtype):
        out = np.zeros(17, dtype)
        run_operation(values, out)
        selected = values[values > 0]
        assert out[: 1 + len(selected)].tolist() == [0, *selected]


@pytest.mark.parametrize("offset", [-1, 5])
def test_vector_access_is_bounds_checked(offset):
    load_minimum = numba.njit(boundscheck=True)(
        lambda array, offset: simd.reduce_min(load(array, offset, 16))
    )
    assert load_minimum(np.arange(20), 4) == 4
    with pytest.raises(IndexError):
        load_minimum(np.arange(20), offset)
