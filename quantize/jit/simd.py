"""Portable SIMD for kernels: fixed-length vectors, whose elements are called lanes.

The function bodies here define each operation in NumPy, and `lowering` gives Numba the same
operations as LLVM vector instructions. Vectors also take the arithmetic, bitwise and comparison
operators, where a scalar operand is converted to the vector's element type. A comparison gives a
mask, which is a vector of booleans.

Every lane is computed independently and sums have a fixed order, so results do not depend on the
width of the CPU's registers.

Lane counts, strides, offsets and element types must be compile-time constants in the caller.
"""

from typing import Any

import numpy as np

# A vector. It is a flat NumPy array in Python, and lives in registers in a kernel.
Lanes = Any
# The position of an element in an array: one integer for each axis.
type Index = int | tuple[int, ...]

# The default lane count. Sixteen 32-bit values fill an AVX-512 register.
WIDTH = 16
# The lane count of a block: four registers, whose independent dependency chains hide latency.
BLOCK_LANES = 64
CACHE_LINE_BYTES = 64


def get_padded_length(count: int) -> int:
    """Return an array length for `count` values plus `BLOCK_LANES` of padding for vector access.

    The length is a multiple of `WIDTH`. Kernels cannot call this function.
    """
    return (count + BLOCK_LANES + WIDTH - 1) // WIDTH * WIDTH


def allocate_aligned(count: int, dtype: Any) -> Any:
    """Return a flat, uninitialised array that starts on a cache line, so no vector straddles two.

    Kernels cannot call this function.
    """
    buffer = np.empty(count + CACHE_LINE_BYTES, dtype)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + count]


def _get_row_tail(array: Any, index: Index) -> Any:
    """Return a view of `array` from the element at `index` to the end of the last axis."""
    if isinstance(index, int):
        return array[index:]
    row = array[index[:-1]]
    return row[index[-1] :]


def load(array: Any, index: Index, count: int) -> Lanes:
    """Return `count` consecutive elements along the last axis, starting at `index`."""
    return _get_row_tail(array, index)[:count].copy()


def store(array: Any, index: Index, values: Lanes) -> None:
    """Write `values`, which must have the array's type, along the last axis starting at `index`."""
    _get_row_tail(array, index)[: len(values)] = values


def gather(array: Any, positions: Lanes, dtype: Any) -> Lanes:
    """Return the value of type `dtype` that starts at each of `positions` in a flat array.

    Positions count the array's elements. `dtype` may be wider than these, and then spans several.
    """
    return np.array([np.frombuffer(array[start:], dtype, 1)[0] for start in positions])


def prefetch(array: Any, index: Index) -> None:
    """Hint that the element at `index`, which may lie outside the array, will be read soon."""


def allocate_on_stack(count: int, dtype: Any) -> Any:
    """Return a small, flat, uninitialised array that lives until the kernel returns."""
    return np.empty(count, dtype)


def splat(value: Any, count: int) -> Lanes:
    """Return `count` lanes that all hold the scalar `value`, and have its type."""
    return np.full(count, value)


def ramp(count: int) -> Lanes:
    """Return the int32 lanes 0, 1, …, `count` − 1."""
    return np.arange(count, dtype=np.int32)


def convert(values: Lanes, dtype: Any) -> Lanes:
    """Return `values` converted to `dtype`. Floats truncate to integers, and integers wrap."""
    return values.astype(dtype)


def reinterpret(values: Lanes, dtype: Any) -> Lanes:
    """Return the bits of `values` as lanes of `dtype`, whose item size sets the lane count."""
    return values.view(dtype)


def shuffle(values: Lanes, groups: int, stride: int, offsets: tuple[int, ...]) -> Lanes:
    """Return the lanes at `offsets` in each of `groups` groups that start `stride` lanes apart."""
    return values[[group * stride + offset for group in range(groups) for offset in offsets]]


def table_lookup(table: Lanes, positions: Lanes) -> Lanes:
    """Return the lane of `table` that the low four bits of each position select.

    Both vectors must have 16 lanes.
    """
    return table[positions % len(table)]


def join(first: Lanes, second: Lanes) -> Lanes:
    """Return the lanes of `first` followed by those of `second`, which has the same lane count."""
    return np.concatenate([first, second])


def where(mask: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    """Return `if_true` where `mask` is set, and `if_false` elsewhere. One may be a scalar."""
    return np.where(mask, if_true, if_false)


def minimum(first: Lanes, second: Lanes) -> Lanes:
    """Return the smaller operand in each lane. One operand may be a scalar."""
    return np.minimum(first, second)


def maximum(first: Lanes, second: Lanes) -> Lanes:
    """Return the larger operand in each lane. One operand may be a scalar."""
    return np.maximum(first, second)


def add_square(sums: Lanes, values: Lanes) -> Lanes:
    """Return `sums + values * values`, as a fused multiply-add if the CPU has one.

    Unlike that of the other operations, the result's last bit may therefore depend on the CPU.
    """
    return sums + values * values


def square_root(values: Lanes) -> Lanes:
    """Return the square root of each floating-point lane."""
    return np.sqrt(values)


def pair_dot(first: Lanes, second: Lanes) -> Lanes:
    """Return the int32 dot product in each lane, reading each int32 operand as two int16."""
    products = first.view(np.int16).astype(np.int32) * second.view(np.int16)
    return products[::2] + products[1::2]


def reduce_min(values: Lanes) -> Any:
    """Return the minimum over all lanes, as a scalar."""
    return values.min()


def reduce_max(values: Lanes) -> Any:
    """Return the maximum over all lanes, as a scalar."""
    return values.max()


def reduce_sum(values: Lanes) -> Any:
    """Return the sum of all lanes, by adding the upper half to the lower until one lane is left.

    The number of lanes must be a power of two.
    """
    half = len(values) // 2
    if half == 0:
        return values[0]
    return reduce_sum(values[:half] + values[half:])


def compress_store(array: Any, index: Index, values: Lanes, mask: Lanes) -> None:
    """Write the lanes where `mask` is set to consecutive elements, starting at `index`.

    Up to `len(values)` elements may be overwritten. The number of lanes must be a multiple of 8.
    """
    store(array, index, values[mask])


def mask_bits(mask: Lanes) -> int:
    """Return an int64 whose bit i is lane i of `mask`."""
    return int((mask.astype(np.int64) << np.arange(len(mask))).sum())


def trailing_zeros(word: int) -> int:
    """Return the position of the lowest set bit of an int64, which must not be zero."""
    return (word & -word).bit_length() - 1


def count_bits(word: int) -> int:
    """Return the number of set bits in an int64."""
    return (word % 2**64).bit_count()
