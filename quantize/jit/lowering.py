"""Implement the operations of `simd` for Numba, as LLVM vector instructions.

Importing this module registers them. Each `@define_operation` names an operation and infers its
result type, and the decorated function emits the instructions. `simd` documents their semantics.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from . import simd
from .codegen import I1, I8, I16, I32, I64, CallSite, Vector, define_operation, emit_array_view

# The number of lanes that are permuted at a time. An 8-lane permutation is one instruction on any
# CPU that has vectors of that length.
PERMUTE_LANES = 8

# Each binary operation, with its name for `CallSite.emit_binary`.
COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}
ARITHMETIC = {
    operator.add: "add",
    operator.iadd: "add",
    operator.sub: "sub",
    operator.isub: "sub",
    operator.mul: "mul",
    operator.imul: "mul",
    operator.truediv: "div",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.xor: "xor",
    operator.lshift: "shl",
    operator.rshift: "shr",
    simd.minimum: "min",
    simd.maximum: "max",
}
BINARY_PATTERNS = (Vector, Vector), (Vector, types.Number), (types.Number, Vector)


def _get_vector_type(*arg_types: Any) -> Vector | None:
    """Return the type of the vectors among `arg_types`, or None if they differ or there is none."""
    vectors = {arg_type for arg_type in arg_types if isinstance(arg_type, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _define_binary(function: Any, name: str) -> None:
    """Register a lane-wise operation on two vectors, or on a vector and a scalar."""

    def infer_type(*arg_types: Any) -> Vector | None:
        vector = _get_vector_type(*arg_types)
        if vector is not None and function in COMPARISONS:
            return Vector(types.boolean, vector.count)
        return vector

    @define_operation(function, infer_type, *BINARY_PATTERNS)
    def emit_operation(call: CallSite) -> Any:
        vector: Any = _get_vector_type(*call.arg_types)
        operands = call.get_operand(0, vector), call.get_operand(1, vector)
        return call.emit_binary(name, vector.dtype, *operands)


def _define_reduction(function: Any, name: str) -> None:
    """Register an operation that combines the two halves of a vector until one lane is left."""

    @define_operation(function, lambda values: values.dtype)
    def emit_operation(call: CallSite) -> Any:
        vector = call.args[0]
        while vector.type.count > 1:
            half = vector.type.count // 2
            lower = call.slice(vector, 0, half)
            upper = call.slice(vector, half, half)
            vector = call.emit_binary(name, call.return_type, lower, upper)
        return call.builder.extract_element(vector, I32(0))


for _function, _name in [*COMPARISONS.items(), *ARITHMETIC.items()]:
    _define_binary(_function, _name)
_define_reduction(simd.reduce_min, "min")
_define_reduction(simd.reduce_max, "max")
_define_reduction(simd.reduce_sum, "add")


@define_operation(simd.load, lambda array, index, count: Vector(array.dtype, count.literal_value))
def _emit_load(call: CallSite) -> Any:
    return call.builder.load(call.get_vector_pointer(call.return_type), align=1)


@define_operation(
    simd.store, lambda array, index, values: types.none if array.dtype == values.dtype else None
)
def _emit_store(call: CallSite) -> None:
    call.builder.store(call.args[2], call.get_vector_pointer(call.arg_types[2]), align=1)


@define_operation(simd.gather, lambda array, positions, dtype: Vector(dtype.dtype, positions.count))
def _emit_gather(call: CallSite) -> Any:
    """Emit LLVM's masked gather, with every lane enabled."""
    builder = call.builder
    positions = call.args[1]
    count = call.return_type.count
    itemsize = call.arg_types[0].dtype.bitwidth // 8
    if call.context.enable_boundscheck:
        elements_per_lane = call.return_type.dtype.bitwidth // 8 // itemsize
        for lane in range(count):
            position = builder.sext(builder.extract_element(positions, I32(lane)), I64)
            call.get_element_pointer([position], checked_count=elements_per_lane)

    result_type = call.llvm_return_type
    base = call.get_element_pointer([I64(0)], checked_count=1)
    # llvmlite rejects a vector of indices, so it replaces a scalar one in the finished instruction.
    pointers = builder.gep(base, [I32(0)])
    pointers.indices = [positions]
    pointers.type = ir.VectorType(result_type.element.as_pointer(), count)
    alignment = I32(1)
    all_lanes = ir.VectorType(I1, count)(1)
    fallback = result_type(None)
    name = f"llvm.masked.gather.v{count}{result_type.element.intrinsic_name}.v{count}p0"
    return call.call_function(name, result_type, [pointers, alignment, all_lanes, fallback])


@define_operation(simd.prefetch, lambda array, index: types.none)
def _emit_prefetch(call: CallSite) -> None:
    """Emit a prefetch, whose address is never bounds-checked."""
    address = call.get_element_pointer(call.get_indices(), checked_count=0)
    for_reading = I32(0)
    highest_locality = I32(3)
    data_cache = I32(1)
    args = [address, for_reading, highest_locality, data_cache]
    call.call_function("llvm.prefetch.p0", ir.VoidType(), args)


@define_operation(simd.allocate_on_stack, lambda count, dtype: types.Array(dtype.dtype, 1, "C"))
def _emit_stack_array(call: CallSite) -> Any:
    """Emit a stack allocation at the start of the function, so that a loop does not repeat it."""
    count = call.arg_types[0].literal_value
    element_type = call.context.get_data_type(call.return_type.dtype)
    with call.builder.goto_entry_block():
        data = call.builder.alloca(element_type, count)
    data.align = simd.CACHE_LINE_BYTES
    return emit_array_view(call.context, call.builder, call.return_type, data, [I64(count)])


@define_operation(simd.splat, lambda value, count: Vector(value, count.literal_value))
def _emit_splat(call: CallSite) -> Any:
    return call.get_operand(0, call.return_type)


@define_operation(simd.ramp, lambda count: Vector(types.int32, count.literal_value))
def _emit_ramp(call: CallSite) -> Any:
    return call.llvm_return_type(list(range(call.return_type.count)))


def _get_cast_instruction(source: Any, target: Any) -> str:
    """Return the name of the LLVM instruction that converts one Numba scalar type to another."""
    is_source_float = isinstance(source, types.Float)
    is_target_float = isinstance(target, types.Float)
    if is_source_float and is_target_float:
        return "fpext" if target.bitwidth > source.bitwidth else "fptrunc"
    if is_source_float:
        return "fptosi"
    if is_target_float:
        return "sitofp" if source.signed else "uitofp"
    if target.bitwidth < source.bitwidth:
        return "trunc"
    return "sext" if source.signed else "zext"


@define_operation(simd.convert, lambda values, dtype: Vector(dtype.dtype, values.count))
def _emit_convert(call: CallSite) -> Any:
    source = call.arg_types[0].dtype
    target = call.return_type.dtype
    if source == target:
        return call.args[0]
    instruction = getattr(call.builder, _get_cast_instruction(source, target))
    return instruction(call.args[0], call.llvm_return_type)


def _infer_reinterpret_type(values: Vector, dtype: Any) -> Vector:
    """Return the type of a vector of `dtype` that has as many bits as `values`."""
    return Vector(dtype.dtype, values.count * values.dtype.bitwidth // dtype.dtype.bitwidth)


@define_operation(simd.reinterpret, _infer_reinterpret_type)
def _emit_reinterpret(call: CallSite) -> Any:
    return call.builder.bitcast(call.args[0], call.llvm_return_type)


def _infer_shuffle_type(values: Vector, groups: Any, stride: Any, offsets: Any) -> Vector:
    """Return the type of a vector with one lane for each offset in each group."""
    return Vector(values.dtype, groups.literal_value * len(offsets))


@define_operation(simd.shuffle, _infer_shuffle_type)
def _emit_shuffle(call: CallSite) -> Any:
    """Emit a shuffle, whose order comes from the literal types of the arguments."""
    _, groups, stride, offsets = call.arg_types
    order = [
        group * stride.literal_value + offset.literal_value
        for group in range(groups.literal_value)
        for offset in offsets
    ]
    return call.shuffle(call.args[0], order)


@define_operation(simd.table_lookup, lambda table, positions: Vector(table.dtype, positions.count))
def _emit_lookup(call: CallSite) -> Any:
    """Emit a table lookup of 16 positions, as two lookups of eight."""
    table, positions = call.args
    halves = [
        _emit_half_lookup(call, table, call.slice(positions, start, PERMUTE_LANES))
        for start in (0, PERMUTE_LANES)
    ]
    return call.shuffle(halves[0], range(2 * PERMUTE_LANES), halves[1])


def _emit_half_lookup(call: CallSite, table: Any, positions: Any) -> Any:
    """Look up eight positions in both halves of a 16-lane table, and select by `half_bit`."""
    builder = call.builder
    within_half = builder.and_(positions, positions.type(PERMUTE_LANES - 1))
    from_lower = call.permute(call.slice(table, 0, PERMUTE_LANES), within_half)
    from_upper = call.permute(call.slice(table, PERMUTE_LANES, PERMUTE_LANES), within_half)
    half_bit = builder.and_(positions, positions.type(PERMUTE_LANES))
    is_lower = builder.icmp_signed("==", half_bit, positions.type(0))
    return builder.select(is_lower, from_lower, from_upper)


@define_operation(simd.join, lambda first, second: Vector(first.dtype, 2 * first.count))
def _emit_join(call: CallSite) -> Any:
    first, second = call.args
    return call.shuffle(first, range(call.return_type.count), second)


@define_operation(simd.where, lambda mask, *choices: _get_vector_type(*choices))
def _emit_select(call: CallSite) -> Any:
    if_true = call.get_operand(1, call.return_type)
    if_false = call.get_operand(2, call.return_type)
    return call.builder.select(call.args[0], if_true, if_false)


@define_operation(abs, _get_vector_type, (Vector,))
def _emit_abs(call: CallSite) -> Any:
    if isinstance(call.return_type.dtype, types.Float):
        return call.call_intrinsic("fabs", call.args[0])
    minimum_is_poison = I1(0)
    return call.call_intrinsic("abs", call.args[0], minimum_is_poison)


@define_operation(simd.square_root, _get_vector_type)
def _emit_square_root(call: CallSite) -> Any:
    return call.call_intrinsic("sqrt", call.args[0])


@define_operation(simd.add_square, _get_vector_type)
def _emit_add_square(call: CallSite) -> Any:
    """Emit a multiply-add that LLVM is free to fuse."""
    sums, values = call.args
    return call.call_intrinsic("fmuladd", values, values, sums)


@define_operation(simd.pair_dot, _get_vector_type)
def _emit_pair_dot(call: CallSite) -> Any:
    """Emit a call of a function that multiplies pairs of int16 and adds the products.

    The code generator matches exactly that instruction sequence to one machine instruction, but the
    optimiser would rewrite it. So the function is not inlined until the optimiser has run.
    """
    vector_type = call.llvm_return_type
    prototype = ir.FunctionType(vector_type, [vector_type, vector_type])
    name = f"pair_dot{2 * vector_type.count}"
    function = cgutils.get_or_insert_function(call.builder.module, prototype, name)
    if function.is_declaration:
        _emit_pair_dot_body(function, vector_type)
    operands = [call.get_operand(0, call.return_type), call.get_operand(1, call.return_type)]
    return call.builder.call(function, operands)


def _emit_pair_dot_body(function: Any, vector_type: Any) -> None:
    """Define the function that `_emit_pair_dot` calls, for an LLVM vector type of int32."""
    function.linkage = "linkonce_odr"
    function.attributes.add("noinline")
    function.attributes.add("nounwind")
    builder = ir.IRBuilder(function.append_basic_block())
    count = 2 * vector_type.count
    narrow = [builder.bitcast(arg, ir.VectorType(I16, count)) for arg in function.args]
    wide = [builder.sext(operand, ir.VectorType(I32, count)) for operand in narrow]
    products = builder.mul(*wide)
    even = builder.shuffle_vector(products, products, vector_type(list(range(0, count, 2))))
    odd = builder.shuffle_vector(products, products, vector_type(list(range(1, count, 2))))
    builder.ret(builder.add(even, odd))


@define_operation(simd.compress_store, lambda array, index, values, mask: types.none)
def _emit_compress_store(call: CallSite) -> None:
    """Emit a compressing store, which permutes eight lanes at a time by an order from a table.

    LLVM's intrinsic for this is scalarised on a CPU without AVX-512.
    """
    builder = call.builder
    _, _, values, mask = call.args
    orders = call.context.insert_const_bytes(builder.module, _build_compress_table(), "orders")
    orders = builder.bitcast(orders, ir.VectorType(I8, PERMUTE_LANES).as_pointer())
    destination = call.get_element_pointer(call.get_indices(), checked_count=values.type.count)
    for start in range(0, values.type.count, PERMUTE_LANES):
        part = call.slice(values, start, PERMUTE_LANES)
        part_mask = call.slice(mask, start, PERMUTE_LANES)
        mask_bits = builder.zext(builder.bitcast(part_mask, I8), I64)
        order = builder.load(builder.gep(orders, [mask_bits]), align=1)
        compressed = call.permute(part, builder.zext(order, ir.VectorType(I32, PERMUTE_LANES)))
        builder.store(compressed, builder.bitcast(destination, part.type.as_pointer()), align=1)
        destination = builder.gep(destination, [call.call_intrinsic("ctpop", mask_bits)])


def _build_compress_table() -> bytes:
    """Return eight lane indices for each 8-bit mask: the set lanes first, and then the others."""
    orders = bytearray()
    for mask in range(2**PERMUTE_LANES):
        orders.extend(lane for lane in range(PERMUTE_LANES) if mask & (1 << lane))
        orders.extend(lane for lane in range(PERMUTE_LANES) if not mask & (1 << lane))
    return bytes(orders)


@define_operation(simd.mask_bits, lambda mask: types.int64)
def _emit_mask_bits(call: CallSite) -> Any:
    word = call.builder.bitcast(call.args[0], ir.IntType(call.arg_types[0].count))
    return call.builder.zext(word, I64)


@define_operation(simd.trailing_zeros, lambda word: types.int64)
def _emit_trailing_zeros(call: CallSite) -> Any:
    zero_is_poison = I1(0)
    return call.call_intrinsic("cttz", call.args[0], zero_is_poison)


@define_operation(simd.count_bits, lambda word: types.int64)
def _emit_population_count(call: CallSite) -> Any:
    return call.call_intrinsic("ctpop", call.args[0])
