"""Link compiled kernels with llvmlite, and call them through ctypes like ordinary functions.

Numba is imported only if a kernel is in neither the wheel nor the cache. Kernels neither allocate
nor raise: the caller passes every output and scratch array. Each entry point first validates the
preconditions and each array's dtype and shape, since a mismatch would corrupt memory.

Many kernels run for only microseconds, so the overhead of a repeated call is kept minimal.
"""

import ctypes
import functools
import os
import threading
from collections.abc import Callable
from operator import itemgetter
from typing import Any, cast

import llvmlite.binding as llvm
import numpy as np

from . import cache
from .signature import (
    INVALID_ARGUMENTS,
    Kernel,
    Parameter,
    Variant,
    get_parameters,
    get_preconditions,
    is_argument_tuple,
)
from .targets import get_native_target

# Tests set this to run the same source under `njit(boundscheck=True)`.
should_check_bounds = False

# The C type for each `Parameter.scalar_type`. An array is passed as its Python object.
_C_TYPES: dict[Any, Any] = {int: ctypes.c_int64, float: ctypes.c_double, None: ctypes.py_object}

_link_lock = threading.Lock()


def _reset_link_lock() -> None:
    """Replace the lock in a forked child, where a thread that had acquired it no longer exists."""
    global _link_lock
    _link_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_link_lock)


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Return a wrapper that runs `function` as machine code, with the GIL released.

    The wrapper takes positional arguments only. It links each variant on first use, and raises
    TypeError if the arguments do not match the annotations or the preconditions.
    """
    parameters = get_parameters(function)
    tuple_count = sum(map(is_argument_tuple, function.__annotations__.values()))
    constant_positions = [i for i, parameter in enumerate(parameters) if parameter.is_constant]
    floats_positions = [i for i, parameter in enumerate(parameters) if parameter.is_floats]
    get_constants = _make_tuple_getter(constant_positions)
    entry_points: dict[tuple[Any, ...], Callable[..., R]] = {}

    @functools.wraps(function)
    def call_kernel(*args: Any) -> R:
        if should_check_bounds:
            from .compiler import create_dispatcher

            return cast(R, create_dispatcher(function, boundscheck=True)(*args))
        # One value for each parameter: the argument tuples come first, and are concatenated.
        values = sum(args[:tuple_count], ()) + args[tuple_count:] if tuple_count else args
        # The key identifies the variant, and takes less time to build than a `Variant`.
        key = get_constants(values)
        if floats_positions:
            key = (key, values[floats_positions[0]].itemsize)
        entry_point = entry_points.get(key)
        if entry_point is None:
            entry_point = _link_kernel(function, _select_variant(parameters, values))
            entry_points[key] = entry_point
        result = entry_point(np.ndarray, *values)
        if result == INVALID_ARGUMENTS:
            raise TypeError(_format_argument_error(function, values))
        return result

    return cast(Callable[P, R], call_kernel)


def _make_tuple_getter(positions: list[int]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    """Return a function that gets the items at `positions` as a tuple, without a Python loop."""
    if len(positions) > 1:
        return itemgetter(*positions)
    # With fewer than two positions, `itemgetter` returns a tuple only if it is given a slice.
    if positions:
        return itemgetter(slice(positions[0], positions[0] + 1))
    return itemgetter(slice(0))


def _select_variant(parameters: list[Parameter], values: tuple[Any, ...]) -> Variant:
    """Return the variant that a call needs, from its value for each parameter."""
    constants = []
    float_type = ""
    for parameter, value in zip(parameters, values, strict=False):
        if parameter.is_constant:
            constants.append(int(value))
        elif parameter.is_floats and not float_type:
            float_type = f"float{8 * value.itemsize}"
    return Variant(tuple(constants), float_type)


def _link_kernel(function: Kernel, variant: Variant) -> Any:
    """Link a variant, compiling it on a cache miss, and return its ctypes entry point."""
    # A kernel without a result still returns an integer, which may be `INVALID_ARGUMENTS`.
    return_type = _C_TYPES[function.__annotations__["return"] or int]
    parameter_types = [_C_TYPES[parameter.scalar_type] for parameter in get_parameters(function)]
    # The first argument is the class `np.ndarray`.
    prototype = ctypes.CFUNCTYPE(return_type, ctypes.py_object, *parameter_types)
    with _link_lock:
        object_file = cache.find_object_file(function, variant)
        if object_file is None:
            from .build import compile_on_demand

            object_file = compile_on_demand(function, variant)
        engine = _get_execution_engine()
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_file.code))
        engine.finalize_object()
        return prototype(engine.get_function_address(object_file.symbol))


@functools.cache
def _get_execution_engine() -> Any:
    """Return the LLVM engine into which this process links all its kernels."""
    # The engine takes ownership of its target machine, so that must be a new one.
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), get_native_target().create_machine())


def _format_argument_error(function: Kernel, values: tuple[Any, ...]) -> str:
    """Return an error message that lists a rejected call's arguments and the preconditions."""
    actual = ", ".join(map(_format_argument, get_parameters(function), values, strict=True))
    required = "".join(f"; it requires {condition}" for condition in get_preconditions(function))
    return f"invalid arguments to {function.__name__}: {actual}{required}"


def _format_argument(parameter: Parameter, value: Any) -> str:
    """Return "name=value", where an array is shown by its dtype, shape and declared shape."""
    if not parameter.is_array or not isinstance(value, np.ndarray):
        return f"{parameter.name}={value}"
    layout = "" if value.flags.c_contiguous else "strided "
    return f"{parameter.name}={layout}{value.dtype}{value.shape} for {parameter.shape!r}"
