"""Generate a kernel's entry point: a C function that checks its arguments and calls the kernel.

Arrays are read directly from NumPy's struct, which is a stable ABI. Querying their address, dtype
and shape in Python would take longer than many kernels run.
"""

import ast
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from .codegen import I8, I32, I64, emit_array_view
from .signature import (
    INVALID_ARGUMENTS,
    Kernel,
    Parameter,
    Variant,
    get_argument_annotations,
    get_parameters,
    get_preconditions,
    is_argument_tuple,
)

POINTER = I8.as_pointer()
POINTER_BYTES = 8
# The LLVM type for each `Parameter.scalar_type`. An array is passed as its Python object.
LLVM_TYPES: dict[Any, Any] = {int: I64, float: ir.DoubleType(), None: POINTER}

# The leading fields of NumPy's structs for an array and for a dtype. Each starts at the pointer to
# the object's class, which is the last field of Python's object header.
ARRAY_FIELDS = {
    "class": POINTER,
    "data": POINTER,
    "ndim": I32,
    "shape": I64.as_pointer(),
    "strides": POINTER,
    "base": POINTER,
    "dtype": POINTER,
    "flags": I32,
}
DTYPE_FIELDS = {
    "class": POINTER,
    "scalar_class": POINTER,
    "kind": I8,
    "char": I8,
    "byteorder": I8,
    "flags": I8,
    "num": I32,
}
# NumPy's `dtype.num` for each element type, and for a C long.
TYPE_NUMBERS = {"uint8": 2, "int16": 3, "int32": 5, "float32": 11, "float64": 12}
C_LONG_TYPE_NUMBER = 7
C_CONTIGUOUS_FLAG = 1
BIG_ENDIAN = ord(">")

# The operators that shapes and preconditions may use, with llvmlite's name for each.
ARITHMETIC = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "sdiv",
    ast.Mod: "srem",
}
COMPARISONS = {ast.Eq: "==", ast.Lt: "<", ast.LtE: "<=", ast.GtE: ">="}


def get_argument_types(function: Kernel, float_type: str) -> tuple[Any, ...]:
    """Return the Numba type of each of a kernel's arguments, given the type of its `Floats`."""
    parameters = get_parameters(function)
    parameter_types = [_get_numba_type(parameter, float_type) for parameter in parameters]
    annotations = get_argument_annotations(function).values()
    grouped = _group_by_argument(function, parameter_types)
    return tuple(
        types.BaseTuple.from_types(item, annotation) if is_argument_tuple(annotation) else item
        for annotation, item in zip(annotations, grouped, strict=True)
    )


def build_entry_module(
    function: Kernel, compiled: Any, variant: Variant, symbol: str, is_windows: bool
) -> Any:
    """Return an llvmlite module that defines a kernel's entry point.

    The entry point takes the class `np.ndarray` and then one value for each parameter. It returns
    `INVALID_ARGUMENTS` if a check fails, and otherwise the kernel's result, or 0 if there is none.

    Args:
        function: The kernel.
        compiled: Numba's `CompileResult` for the kernel.
        variant: The values to compile in.
        symbol: The name of the entry point.
        is_windows: Whether the code is to run on Windows.
    """
    context = compiled.target_context
    module = context.create_module(symbol)
    parameters = get_parameters(function)
    result_annotation = function.__annotations__["return"]
    parameter_types = [LLVM_TYPES[parameter.scalar_type] for parameter in parameters]
    prototype = ir.FunctionType(LLVM_TYPES[result_annotation or int], [POINTER, *parameter_types])

    checker = _ArgumentChecker(context, ir.Function(module, prototype, symbol), is_windows)
    values = checker.unpack_arguments(parameters, variant)
    for condition in get_preconditions(function):
        checker.check_precondition(condition)
    checker.check_shapes()

    builder = checker.builder
    result = _call_kernel(builder, compiled, _group_by_argument(function, values))
    if result_annotation is None:
        builder.ret(I64(0))
    else:
        c_type = types.float64 if result_annotation is float else types.int64
        builder.ret(context.cast(builder, result, compiled.signature.return_type, c_type))
    return module


def _get_numba_type(parameter: Parameter, float_type: str) -> Any:
    """Return the Numba type of a parameter, given the element type of `Floats`."""
    if not parameter.is_array:
        return types.float64 if parameter.scalar_type is float else types.int64
    element_type = float_type if parameter.is_floats else parameter.choices[0]
    return types.Array(getattr(types, element_type), len(parameter.shape.split()), "C")


def _group_by_argument(function: Kernel, items: list[Any]) -> list[Any]:
    """Return one item for each argument, given one for each parameter. A tuple gets a list."""
    remaining = iter(items)
    grouped = []
    for annotation in get_argument_annotations(function).values():
        if is_argument_tuple(annotation):
            grouped.append([next(remaining) for _ in annotation._fields])
        else:
            grouped.append(next(remaining))
    return grouped


def _call_kernel(builder: Any, compiled: Any, grouped_values: list[Any]) -> Any:
    """Emit a call of the compiled kernel, and return the LLVM value of its result."""
    context = compiled.target_context
    signature = compiled.signature
    arguments = [
        context.make_tuple(builder, numba_type, value) if isinstance(value, list) else value
        for numba_type, value in zip(signature.args, grouped_values, strict=True)
    ]
    callee = context.declare_function(builder.module, compiled.fndesc)
    # Kernels do not raise, so the status needs no check.
    _status, result = context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, arguments
    )
    return result


def _parse_expression(text: str) -> Any:
    """Return the syntax tree of a Python expression."""
    return ast.parse(text, mode="eval").body


class _ObjectReader:
    """Emits loads from the C struct of a Python object, whose `fields` give its layout."""

    def __init__(self, builder: Any, pointer: Any, fields: dict[str, Any]) -> None:
        self.builder = builder
        self.names = list(fields)
        layout = ir.LiteralStructType(list(fields.values()))
        class_offset = object.__basicsize__ - POINTER_BYTES
        self.start = cgutils.pointer_add(builder, pointer, class_offset, layout.as_pointer())

    def load_field(self, name: str) -> Any:
        """Emit a load of the named field, and return its LLVM value."""
        address = self.builder.gep(self.start, [I32(0), I32(self.names.index(name))])
        return self.builder.load(address)


class _ArgumentChecker:
    """Emits the start of an entry point, which returns `INVALID_ARGUMENTS` if a check fails.

    Attributes:
        builder: The IR builder, positioned where all the checks so far have passed.
        named_values: The LLVM value of each scalar parameter and each named axis length.
        axis_constraints: The (LLVM length, specification) of each axis whose check is deferred
            until every name is bound.
    """

    def __init__(self, context: Any, entry: Any, is_windows: bool) -> None:
        self.context = context
        self.entry = entry
        self.is_windows = is_windows
        self.builder = ir.IRBuilder(entry.append_basic_block())
        self.failure_block = entry.append_basic_block()
        ir.IRBuilder(self.failure_block).ret(entry.ftype.return_type(INVALID_ARGUMENTS))
        self.named_values: dict[str, Any] = {}
        self.axis_constraints: list[tuple[Any, str]] = []

    def unpack_arguments(self, parameters: list[Parameter], variant: Variant) -> list[Any]:
        """Check each parameter's type, and return its LLVM value in the form that Numba expects."""
        values = list(self.entry.args[1:])
        constants = iter(variant.constants)
        # Scalars come first, so that an axis with a scalar's name is checked against that scalar.
        for position, parameter in enumerate(parameters):
            if parameter.is_constant:
                values[position] = I64(next(constants))
            if not parameter.is_array:
                self._bind_scalar(parameter, values[position])
        for position, parameter in enumerate(parameters):
            if parameter.is_array:
                values[position] = self._unpack_array(parameter, variant, values[position])
        return values

    def check_precondition(self, condition: str) -> None:
        """Emit the check of one comparison, which may be chained."""
        comparison = _parse_expression(condition)
        left = self._emit_expression(comparison.left)
        for operator, operand in zip(comparison.ops, comparison.comparators, strict=True):
            right = self._emit_expression(operand)
            self._emit_check(left, COMPARISONS[type(operator)], right)
            left = right

    def check_shapes(self) -> None:
        """Emit the checks of the axis lengths of all the arrays that have been unpacked."""
        for length, axis_spec in self.axis_constraints:
            comparison = ">=" if axis_spec.startswith(">=") else "=="
            expected = self._emit_expression(_parse_expression(axis_spec.removeprefix(">=")))
            self._emit_check(length, comparison, expected)

    def _emit_check(self, left: Any, comparison: str, right: Any) -> None:
        """Emit a comparison of integers that returns `INVALID_ARGUMENTS` if it is false."""
        if isinstance(right, int):
            right = left.type(right)
        is_valid = self.builder.icmp_signed(comparison, left, right)
        next_block = self.entry.append_basic_block()
        self.builder.cbranch(is_valid, next_block, self.failure_block)
        self.builder.position_at_end(next_block)

    def _emit_expression(self, node: Any) -> Any:
        """Emit an expression of names and integers, and return its LLVM value."""
        if isinstance(node, ast.BinOp):
            operation = getattr(self.builder, ARITHMETIC[type(node.op)])
            return operation(self._emit_expression(node.left), self._emit_expression(node.right))
        if isinstance(node, ast.Name):
            return self.named_values[node.id]
        return I64(node.value)

    def _bind_scalar(self, parameter: Parameter, value: Any) -> None:
        """Record a scalar's value. Integers of one name, in different tuples, must be equal."""
        if parameter.name not in self.named_values:
            self.named_values[parameter.name] = value
        elif parameter.scalar_type is int:
            self._emit_check(value, "==", self.named_values[parameter.name])

    def _bind_axis(self, length: Any, axis_spec: str) -> None:
        """Record an axis length as the value of a new name, or else as a deferred constraint."""
        if axis_spec == "_":
            return
        if axis_spec.isidentifier() and axis_spec not in self.named_values:
            self.named_values[axis_spec] = length
        else:
            self.axis_constraints.append((length, axis_spec))

    def _unpack_array(self, parameter: Parameter, variant: Variant, pointer: Any) -> Any:
        """Check that an object is a C-contiguous array of the declared type; return its struct."""
        builder = self.builder
        array_type = _get_numba_type(parameter, variant.float_type)
        array = _ObjectReader(builder, pointer, ARRAY_FIELDS)
        actual_class = builder.ptrtoint(array.load_field("class"), I64)
        ndarray_class = builder.ptrtoint(self.entry.args[0], I64)
        self._emit_check(actual_class, "==", ndarray_class)
        self._check_dtype(array.load_field("dtype"), array_type.dtype.name)
        self._emit_check(array.load_field("ndim"), "==", array_type.ndim)
        self._emit_check(builder.and_(array.load_field("flags"), I32(C_CONTIGUOUS_FLAG)), "!=", 0)

        shape = []
        for axis, axis_spec in enumerate(parameter.shape.split()):
            length = builder.load(builder.gep(array.load_field("shape"), [I64(axis)]))
            self._bind_axis(length, axis_spec)
            shape.append(length)
        element_pointer = self.context.get_data_type(array_type.dtype).as_pointer()
        data = builder.bitcast(array.load_field("data"), element_pointer)
        return emit_array_view(self.context, builder, array_type, data, shape)

    def _check_dtype(self, pointer: Any, name: str) -> None:
        """Emit the check that a dtype object is the named type, and is not big-endian."""
        dtype = _ObjectReader(self.builder, pointer, DTYPE_FIELDS)
        type_number = dtype.load_field("num")
        if self.is_windows:  # On Windows, int32 may also be a C long.
            is_long = self.builder.icmp_signed("==", type_number, I32(C_LONG_TYPE_NUMBER))
            type_number = self.builder.select(is_long, I32(TYPE_NUMBERS["int32"]), type_number)
        self._emit_check(type_number, "==", TYPE_NUMBERS[name])
        self._emit_check(dtype.load_field("byteorder"), "!=", BIG_ENDIAN)
