"""Compile a kernel to a self-contained object file that does not need Numba at run time.

Numba serves only as a front end, which translates the kernel into unoptimised LLVM IR. That is
linked with the entry point from `entry`, and then optimised and assembled for the target, which
need not be this machine. The cost of this is a reliance on some of Numba's private attributes.
"""

import contextlib
import copy
import functools
import gc
import re
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import config
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock

from . import lowering  # noqa: F401  Importing it registers the operations of `simd` with Numba.
from .entry import build_entry_module, get_argument_types
from .signature import Kernel, Variant, inline_functions
from .simd import CACHE_LINE_BYTES
from .targets import CpuTarget

# The only external functions that an object file may call.
_ALLOWED_C_FUNCTIONS = {"memset", "memcpy", "memmove"}


def compile_object(function: Kernel, variant: Variant, symbol: str, target: CpuTarget) -> bytes:
    """Return an object file for a variant of a kernel, whose only visible symbol is `symbol`.

    Raises:
        RuntimeError: The kernel calls into Numba's runtime, for instance to allocate an array.
    """
    machine = target.create_machine()
    with _configure_front_end():
        dispatcher = create_dispatcher(function, boundscheck=False)
        signature = get_argument_types(function, variant.float_type)
        dispatcher.compile(signature)
        compiled = dispatcher.overloads[signature]  # A `CompileResult` with unoptimised IR.
        entry = build_entry_module(function, compiled, variant, symbol, "windows" in target.triple)
        module = _parse_kernel_module(compiled)
        module.link_in(llvm.parse_assembly(str(entry)))
        _optimize_module(module, symbol, machine)
        module = _finalize_module(module, symbol, machine)
    if runtime_calls := _find_runtime_calls(module):
        raise RuntimeError(f"{function.__name__} must not call Numba's runtime: {runtime_calls}")
    return bytes(machine.emit_object(module))


def _parse_kernel_module(compiled: Any) -> Any:
    """Return the IR of a `CompileResult` as an LLVM module, without Numba's error handling."""
    text = compiled.library.get_llvm_str().replace("{ noinline }", "{ alwaysinline }")
    # Kernels do not raise, but LLVM cannot prove it for every CPU. Numba's error path starts by
    # taking the GIL, so declaring that unreachable drops the path.
    text = re.sub(r"declare (void @numba_gil_ensure\(.*\)).*", r"define \1 { unreachable }", text)
    return llvm.parse_assembly(text)


def _optimize_module(module: Any, symbol: str, machine: Any) -> None:
    """Optimise `module` in place for a target machine, with `symbol` as its only export."""
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    for member in [*module.functions, *module.global_variables]:
        if member.name != symbol and not member.is_declaration:
            member.linkage = "internal"
    pass_builder = _create_pass_builder(machine, speed_level=3)
    pass_builder.getModulePassManager().run(module, pass_builder)


def _finalize_module(module: Any, symbol: str, machine: Any) -> Any:
    """Return a copy of an optimised module with all calls inlined and the stack aligned."""
    # `simd.pair_dot` is marked noinline only so that the optimiser does not rewrite it.
    text = str(module).replace("noinline", "alwaysinline")
    # Otherwise spilled vectors straddle cache lines in half of all processes, which costs 30%.
    text = re.sub(rf"(@{symbol}\(.*) (#\d+)", rf"\1 alignstack({CACHE_LINE_BYTES}) \2", text)
    finished = llvm.parse_assembly(text)
    inliner = llvm.create_new_module_pass_manager()
    inliner.add_always_inliner_pass()
    inliner.run(finished, _create_pass_builder(machine, speed_level=0))
    return finished


def _create_pass_builder(machine: Any, speed_level: int) -> Any:
    """Return an LLVM pass builder for an optimisation level from 0 to 3."""
    return llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level))


def _find_runtime_calls(module: Any) -> list[str]:
    """Return the names of the functions that `module` calls but that will not be linked to it."""
    undefined = {function.name for function in module.functions if function.is_declaration}
    return sorted(name for name in undefined - _ALLOWED_C_FUNCTIONS if not name.startswith("llvm."))


@functools.cache
def create_dispatcher(function: Any, *, boundscheck: bool) -> Any:
    """Return a Numba dispatcher for a kernel or an `@inline` function.

    It wraps a copy of the function, in whose globals each `@inline` function that it calls is a
    dispatcher too. The originals stay plain Python functions. With `boundscheck`, a kernel's
    dispatcher can be called from Python, and raises IndexError on an out-of-bounds access.
    """
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        value = scope.get(name)
        if isinstance(value, FunctionType) and value in inline_functions:
            scope[name] = create_dispatcher(value, boundscheck=boundscheck)
    is_called_from_python = boundscheck and function not in inline_functions
    dispatcher = numba.njit(
        FunctionType(function.__code__, scope),
        error_model="numpy",  # Division by zero does not raise.
        boundscheck=boundscheck,
        forceinline=True,
        no_cpython_wrapper=not is_called_from_python,
        no_cfunc_wrapper=True,
        _nrt=False,  # Without Numba's runtime there is no allocation or reference counting.
        pipeline_class=Compiler if boundscheck else _FrontEnd,
    )
    # Numba would translate the function again for each constant argument, such as a counter's first
    # value. That adds a third to the time, and LLVM folds the constants anyway.
    get_template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda arguments, keywords: get_template(
        [numba.types.unliteral(argument) for argument in arguments], keywords
    )
    return dispatcher


class _FrontEnd(Compiler):  # type: ignore[misc]
    """A Numba pipeline that stops at LLVM IR.

    The default pipeline would needlessly optimise and assemble each `@inline` function separately.
    """

    def __init__(self, typing_context: Any, target_context: Any, library: Any, *rest: Any) -> None:
        library = target_context.codegen().create_library("kernel")
        library._optimize_functions = lambda *_: None
        library._optimize_final_module = lambda *_: None
        library._finalize_final_module = lambda: setattr(library, "_finalized", True)
        super().__init__(typing_context, target_context, library, *rest)
        # The context is shared with ordinary Numba functions, so only a copy may be changed.
        self.state.targetctx = copy.copy(self.state.targetctx)
        self.state.targetctx.get_executable = _get_stub_executable


def _get_stub_executable(library: Any, *_: Any) -> Any:
    """Finalise `library`, and return a stub for the callable that Numba would build from it."""
    library.finalize()
    # Numba identifies each overload by a distinct built-in function, which here is never called.
    # A method of a new list is such a function.
    return [None].append


@contextlib.contextmanager
def _configure_front_end() -> Iterator[None]:
    """Acquire Numba's compiler lock, and override its global settings for the duration."""
    settings = {"OPT": config._OptLevel(0), "LOOP_VECTORIZE": 0, "BOUNDSCHECK": 0, "DISABLE_JIT": 0}
    with global_compiler_lock:
        previous = {name: getattr(config, name) for name in settings}
        vars(config).update(settings)
        # Numba allocates millions of long-lived objects, so garbage collection would free nothing.
        was_gc_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_gc_enabled:
                gc.enable()
            vars(config).update(previous)
