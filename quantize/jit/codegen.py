"""Numba extensions: a vector type, and a decorator that defines operations as LLVM IR.

Two kinds of type occur here. Numba's types describe a kernel's variables, and LLVM's describe the
values that the emitted instructions compute.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model
from numba.np.arrayobj import populate_array

I1, I8, I16, I32, I64 = (ir.IntType(width) for width in (1, 8, 16, 32, 64))
COMPARISON_NAMES = ("<", "<=", ">", ">=", "==", "!=")


class Vector(types.Type):  # type: ignore[misc]
    """The Numba type of `count` lanes of the element type `dtype`."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype = types.unliteral(dtype)
        self.count = count
        super().__init__(f"Vector({self.dtype}, {count})")


class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    """Tells Numba to represent a `Vector` as an LLVM vector."""

    def __init__(self, manager: Any, vector: Vector) -> None:
        element_type = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element_type, vector.count))


register_model(Vector)(VectorModel)


def emit_array_view(
    context: Any, builder: Any, array_type: Any, data: Any, shape: list[Any]
) -> Any:
    """Emit and return Numba's struct for a C-contiguous array that views the memory at `data`."""
    itemsize = context.get_constant(types.intp, array_type.dtype.bitwidth // 8)
    strides = [itemsize]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(array_type)(context, builder)
    populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
    return array._getvalue()


class CallSite:
    """One use of an operation in a kernel, with methods that emit instructions at that point.

    Unless a method says otherwise, it returns the LLVM value that its instructions compute.

    Attributes:
        context: Numba's target context.
        builder: The IR builder, positioned at the call.
        args: The LLVM value of each argument.
        arg_types: The Numba type of each argument.
        return_type: The Numba type of the result.
        llvm_return_type: The LLVM type of the result.
    """

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context = context
        self.builder = builder
        self.args = args
        self.arg_types = signature.args
        self.return_type = signature.return_type
        self.llvm_return_type = context.get_value_type(self.return_type)

    def get_operand(self, position: int, vector: Vector) -> Any:
        """Return argument `position` as a vector. A scalar is cast and broadcast to `vector`."""
        value = self.args[position]
        value_type = self.arg_types[position]
        if isinstance(value_type, Vector):
            return value
        scalar = self.context.cast(self.builder, value, value_type, vector.dtype)
        return self.broadcast(scalar, vector.count)

    def broadcast(self, scalar: Any, count: int) -> Any:
        """Return a vector of `count` copies of a scalar."""
        single = self.builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, I32(0))
        return self.shuffle(single, [0] * count)

    def shuffle(self, vector: Any, order: Sequence[int], second: Any = None) -> Any:
        """Return the lanes that `order` lists. Those of `second` are numbered after `vector`'s."""
        mask = ir.VectorType(I32, len(order))(list(order))
        return self.builder.shuffle_vector(vector, second or vector, mask)

    def slice(self, vector: Any, start: int, count: int) -> Any:
        """Return `count` consecutive lanes of a vector, starting at lane `start`."""
        return self.shuffle(vector, range(start, start + count))

    def permute(self, vector: Any, order: Any) -> Any:
        """Return the lanes of `vector` in the order given by the run-time vector `order`."""
        permuted = vector
        for lane in range(vector.type.count):
            source_lane = self.builder.extract_element(order, I32(lane))
            element = self.builder.extract_element(vector, source_lane)
            permuted = self.builder.insert_element(permuted, element, I32(lane))
        return permuted

    def emit_binary(self, name: str, dtype: Any, first: Any, second: Any) -> Any:
        """Apply a binary operation to two vectors whose elements have the Numba type `dtype`.

        `name` is "min", "max", "shr", a comparison, or the builder's method for an instruction. A
        floating-point instruction is named without its leading "f".
        """
        builder = self.builder
        is_float = isinstance(dtype, types.Float)
        is_signed = getattr(dtype, "signed", False)
        if name in ("min", "max"):
            take_first = self.emit_binary("<" if name == "min" else ">", dtype, first, second)
            return builder.select(take_first, first, second)
        if name in COMPARISON_NAMES:
            if is_float:
                return builder.fcmp_ordered(name, first, second)
            compare = builder.icmp_signed if is_signed else builder.icmp_unsigned
            return compare(name, first, second)
        if name == "shr":
            name = "ashr" if is_signed else "lshr"
        instruction = getattr(builder, f"f{name}" if is_float else name)
        return instruction(first, second)

    def call_function(self, name: str, return_type: Any, args: Sequence[Any]) -> Any:
        """Call the named LLVM function, and declare it first if necessary."""
        prototype = ir.FunctionType(return_type, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self.builder.module, prototype, name)
        return self.builder.call(function, args)

    def call_intrinsic(self, name: str, *args: Any) -> Any:
        """Call an overloaded LLVM intrinsic that returns the type of its first argument."""
        return_type = args[0].type
        if isinstance(return_type, ir.VectorType):
            suffix = f"v{return_type.count}{return_type.element.intrinsic_name}"
        else:
            suffix = return_type.intrinsic_name
        return self.call_function(f"llvm.{name}.{suffix}", return_type, args)

    def get_indices(self) -> list[Any]:
        """Return the second argument, an integer or a tuple, as a list of one index per axis."""
        if isinstance(self.arg_types[1], types.BaseTuple):
            index_types = self.arg_types[1]
            values = cgutils.unpack_tuple(self.builder, self.args[1])
        else:
            index_types = [self.arg_types[1]]
            values = [self.args[1]]
        return [
            self.context.cast(self.builder, value, index_type, types.intp)
            for value, index_type in zip(values, index_types, strict=True)
        ]

    def get_element_pointer(self, indices: list[Any], checked_count: int) -> Any:
        """Return the address of an element of the array that is the first argument.

        With bounds checks on, `checked_count` elements starting at `indices` must be in the array.
        """
        context, builder = self.context, self.builder
        array_type = self.arg_types[0]
        array = context.make_array(array_type)(context, builder, self.args[0])
        if context.enable_boundscheck and checked_count:
            # Numba's check lets negative indices wrap around, so require the top bits to be zero.
            for index in indices:
                cgutils.do_boundscheck(context, builder, builder.lshr(index, I64(62)), I64(1))
            last = [*indices[:-1], builder.add(indices[-1], I64(checked_count - 1))]
            cgutils.get_item_pointer(
                context, builder, array_type, array, last, wraparound=False, boundscheck=True
            )
        return cgutils.get_item_pointer(context, builder, array_type, array, indices)

    def get_vector_pointer(self, vector: Vector) -> Any:
        """Return the address that the first two arguments give, as a pointer to a vector."""
        address = self.get_element_pointer(self.get_indices(), vector.count)
        return self.builder.bitcast(address, self.context.get_value_type(vector).as_pointer())


# Emits the instructions of an operation, and returns the LLVM value of its result, or None.
type Emitter = Callable[[CallSite], Any]


def define_operation(
    function: Any, result_type: Callable[..., Any], *patterns: Any
) -> Callable[[Emitter], Emitter]:
    """Return a decorator that registers an emitter as Numba's implementation of `function`.

    Args:
        function: The Python function or operator that kernels call.
        result_type: Maps the Numba types of the arguments to that of the result, or to None if the
            operation does not apply to them.
        *patterns: The tuples of argument types to register the emitter for. By default, all.
    """

    def infer_signature(template: Any, arg_types: Any, keywords: Any) -> Any:
        result = result_type(*arg_types)
        # Calling a Numba type gives the signature that returns that type.
        return None if result is None else result(*arg_types)

    # With `prefer_literal`, the type of a constant argument carries its value.
    members = {"key": function, "generic": infer_signature, "prefer_literal": True}
    infer_global(function)(type("Template", (AbstractTemplate,), members))

    def register_emitter(emit: Emitter) -> Emitter:
        def lower_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            result = emit(CallSite(context, builder, signature, args))
            return context.get_dummy_value() if result is None else result

        for pattern in patterns or [(types.VarArg(types.Any),)]:
            lower_builtin(function, *pattern)(lower_call)
        return emit

    return register_emitter
