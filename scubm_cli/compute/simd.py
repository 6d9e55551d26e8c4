"""A 16-lane float32 vector type for numba kernels.

Numba does not vectorise the kernels' short loops and searches. These operations are portable LLVM, which splits them to
fit the processor's registers. Nothing checks bounds: arrays must be C-contiguous and padded with `round_up`.

Call the operations only from compiled code, and omit their first parameter (`context` or `builder`), as in
`load(array, index)`. Vectors also support +, +=, -, * and /.
"""

import operator
from collections.abc import Callable
from itertools import batched
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_jitable, register_model

LANES = 16
ROW_GROUP = 8  # The rows of one `multiply_rows`, whose length must also be a multiple of this.
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)
_BYTES = ir.VectorType(ir.IntType(8), 4 * LANES)
_FMA_FLAGS = ("contract",)
_LOG2_E = 1.4426950408889634
_LN_2 = 0.6931471805599453
_ROUNDING_BIAS = 1.5 * 2**23 + 127  # Adding this to a float32 leaves its nearest integer, plus 127, in the low bits.


def round_up(size: int, multiple: int = LANES) -> int:
    """Return the smallest multiple of `multiple` that is at least `size`."""
    return -(-size // multiple) * multiple


@register_jitable
def allocate_aligned(*shape: int) -> np.ndarray:
    """Return an uninitialised float32 array of `shape`, aligned so that no vector straddles two cache lines."""
    size = 1
    for length in shape:
        size *= length
    buffer = np.empty(size + LANES, np.float32)
    start = -int(buffer.ctypes.data % 64) % 64 // 4
    return buffer[start : start + size].reshape(shape)


@register_jitable
def allocate_aligned_zeros(*shape: int) -> np.ndarray:
    """Like `allocate_aligned`, but filled with zeros."""
    zeros = allocate_aligned(*shape)
    zeros.fill(0)
    return zeros


class _VectorType(types.Type):
    pass


_vector = _VectorType("float32x16")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _define_intrinsic(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that turns an LLVM emitter of one to three `parameters` into an intrinsic."""

    def decorate_emitter(emit: Callable[..., Any]) -> Any:
        typing_result = result(*parameters), lambda context, builder, signature, values: emit(builder, *values)
        # Numba inspects the typing function's signature, so each arity has its own lambda.
        typing_functions = (
            lambda context, a: typing_result,
            lambda context, a, b: typing_result,
            lambda context, a, b, c: typing_result,
        )
        return intrinsic(typing_functions[len(parameters) - 1])

    return decorate_emitter


def _emit_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any, pointee: Any = _FLOATS) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


@intrinsic
def load(context: Any, array: Any, index: Any) -> Any:
    """Return the 16 values of `array` that start at the flat `index`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_emit_pointer(context, builder, array, *values[:2]), align=4)

    return _vector(array, types.int64), emit


@intrinsic
def store(context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` to `array`, starting at the flat `index`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _emit_pointer(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.int64, _vector), emit


@intrinsic
def prefetch(context: Any, array: Any, index: Any) -> Any:
    """Start fetching the values at `index` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_emit_pointer(context, builder, array, *values[:2]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        # The constants mean a read access, maximum locality and the data cache.
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(array, types.int64), emit


def _emit_shuffle(builder: Any, vector: Any, lanes: list[int], second: Any = None) -> Any:
    return builder.shuffle_vector(vector, second or vector, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


@_define_intrinsic(_vector, types.float32)
def splat(builder: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""
    return _emit_shuffle(builder, builder.insert_element(_FLOATS(None), value, ir.IntType(32)(0)), [0] * LANES)


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _define_reduction(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) >= 1:
            low, high = list(range(half)), list(range(half, 2 * half))
            vector = combine(builder, _emit_shuffle(builder, vector, low), _emit_shuffle(builder, vector, high))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return _define_intrinsic(types.float32, _vector)(emit)


maximum = _define_intrinsic(_vector, _vector, _vector)(_emit_maximum)
minimum = _define_intrinsic(_vector, _vector, _vector)(
    lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)
)
reduce_max = _define_reduction(_emit_maximum)
reduce_add = _define_reduction(ir.IRBuilder.fadd)


@intrinsic
def transpose(context: Any, array: Any, starts: Any, index: Any, out: Any) -> Any:
    """Fill the first 16 rows of `out`, so that column k holds the 16 values of `array` at `starts[k] + index`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, start_array, shift, target = values
        data = context.make_array(starts)(context, builder, start_array).data
        offsets = (builder.add(builder.load(cgutils.gep(builder, data, row)), shift) for row in range(LANES))
        rows = [builder.load(_emit_pointer(context, builder, array, source, offset), align=4) for offset in offsets]
        for bit in (8, 4, 2, 1):  # Swap this bit of the row index and the lane index.
            lanes = [lane + (LANES - bit if lane & bit else 0) for lane in range(LANES)]
            rows = [
                _emit_shuffle(builder, rows[row & ~bit], [lane + (row & bit) for lane in lanes], rows[row | bit])
                for row in range(LANES)
            ]
        for row, vector in enumerate(rows):
            builder.store(vector, _emit_pointer(context, builder, out, target, cgutils.intp_t(row * LANES)), 4)

    return types.void(array, starts, types.int64, out), emit


def _emit_horizontal_sums(builder: Any, vectors: list[Any]) -> Any:
    """Return the vector of the sums of eight 8-lane `vectors`. The first two rounds stay within 128-bit halves."""
    for lanes in ([0, 8, 1, 9, 4, 12, 5, 13], [0, 1, 8, 9, 4, 5, 12, 13], [0, 1, 2, 3, 8, 9, 10, 11]):
        partners = [lane + (2 if len(vectors) > 2 else 4) for lane in lanes]
        vectors = [
            builder.fadd(_emit_shuffle(builder, first, lanes, second), _emit_shuffle(builder, first, partners, second))
            for first, second in batched(vectors, 2, strict=True)
        ]
    return vectors[0]


@intrinsic
def multiply_rows(context: Any, matrix: Any, indices: Any, start: Any, vector: Any, out: Any) -> Any:
    """Set `out[k]` to the dot product of `matrix[indices[k]]` and `vector`, for 8 values of k from `start`."""
    floats = ir.VectorType(ir.FloatType(), ROW_GROUP)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows = context.make_array(matrix)(context, builder, values[0])
        width = builder.extract_value(rows.shape, 1)
        index_data = builder.gep(context.make_array(indices)(context, builder, values[1]).data, [values[2]])
        row_pointers = []
        for k in range(ROW_GROUP):
            index = builder.zext(builder.load(cgutils.gep(builder, index_data, k)), cgutils.intp_t)
            row_pointers.append(builder.gep(rows.data, [builder.mul(index, width)]))
        sums = [cgutils.alloca_once_value(builder, floats(None)) for _ in row_pointers]
        with cgutils.for_range_slice(builder, cgutils.intp_t(0), width, cgutils.intp_t(ROW_GROUP)) as (column, _):
            factors = builder.load(_emit_pointer(context, builder, vector, values[3], column, floats), align=4)
            for row_pointer, total in zip(row_pointers, sums, strict=True):
                row = builder.load(builder.bitcast(builder.gep(row_pointer, [column]), floats.as_pointer()), align=4)
                product = builder.fmul(row, factors, flags=_FMA_FLAGS)
                builder.store(builder.fadd(builder.load(total), product, flags=_FMA_FLAGS), total)
        products = _emit_horizontal_sums(builder, list(map(builder.load, sums)))
        builder.store(products, _emit_pointer(context, builder, out, values[4], values[2], floats), align=4)

    return types.void(matrix, indices, types.int64, vector, out), emit


def _define_operator(symbol: Any, instruction: Callable[..., Any]) -> None:
    apply = _define_intrinsic(_vector, _vector, _vector)(
        lambda builder, a, b: instruction(builder, a, b, flags=_FMA_FLAGS)
    )
    # The outer lambda receives types. It returns the implementation for two vectors, and None for other types.
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _vector else None)


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.iadd, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)


@_define_intrinsic(types.int64, _vector, _vector)
def compare_greater_equal(builder: Any, a: Any, b: Any) -> Any:
    """Return a bit mask in which bit k is set if a[k] >= b[k]."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">=", a, b), ir.IntType(LANES)), ir.IntType(64))


@_define_intrinsic(types.int64, types.int64)
def count_bits(builder: Any, bits: Any) -> Any:
    """Return the number of set bits in `bits`."""
    return builder.ctpop(bits)


@_define_intrinsic(types.int64, types.int64)
def count_trailing_zeros(builder: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit in `bits`, or 64 if there is none."""
    return builder.cttz(bits, cgutils.false_bit)


@_define_intrinsic(_vector, _vector, _vector, _vector)
def add_byte_products(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """Read the operands as 32 pairs of bytes, and add each pair's saturated dot product to the 32 int16 of `sums`."""
    wide_type = ir.VectorType(ir.IntType(32), 2 * LANES)

    def emit_products(parity: int) -> Any:
        lanes = list(range(parity, 4 * LANES, 2))
        a, b = (_emit_shuffle(builder, builder.bitcast(operand, _BYTES), lanes) for operand in (unsigned, signed))
        return builder.mul(builder.zext(a, wide_type), builder.sext(b, wide_type))

    products = builder.add(emit_products(0), emit_products(1))
    for comparison, limit in ((">", -32768), ("<", 32767)):
        limits = wide_type([limit] * 2 * LANES)
        products = builder.select(builder.icmp_signed(comparison, products, limits), products, limits)
    return builder.bitcast(builder.add(builder.bitcast(sums, _SHORTS), builder.trunc(products, _SHORTS)), _FLOATS)


@_define_intrinsic(_vector, _vector, types.boolean)
def convert_from_int16(builder: Any, sums: Any, is_upper_half: Any) -> Any:
    """Read `sums` as 32 int16, and return the values of one half as float32."""
    shorts = builder.bitcast(sums, _SHORTS)
    lower, upper = (_emit_shuffle(builder, shorts, list(range(start, start + LANES))) for start in (0, LANES))
    return builder.sitofp(builder.select(is_upper_half, upper, lower), _FLOATS)


@_define_intrinsic(_vector, _vector)
def convert_from_int32(builder: Any, sums: Any) -> Any:
    """Read each lane of `sums` as int32, and return its value as float32."""
    return builder.sitofp(builder.bitcast(sums, _INTEGERS), _FLOATS)


@_define_intrinsic(_vector, _vector)
def _compute_power_of_two(builder: Any, shifted: Any) -> Any:
    """Return 2ⁿ, where the low bits of each lane of `shifted` hold n + 127."""
    return builder.bitcast(builder.shl(builder.bitcast(shifted, _INTEGERS), _INTEGERS([23] * LANES)), _FLOATS)


@register_jitable
def exp(x: Any) -> Any:
    """Return eˣ for x <= 80, to a relative error of 1e-5. `x` is clamped at −60 to avoid slow denormal numbers."""
    x = maximum(x, splat(-60.0))
    rounding_bias = splat(_ROUNDING_BIAS)
    shifted = x * splat(_LOG2_E) + rounding_bias
    reduced = x - (shifted - rounding_bias) * splat(_LN_2)
    series = reduced * splat(1 / 720) + splat(1 / 120)
    series = series * reduced + splat(1 / 24)
    series = series * reduced + splat(1 / 6)
    series = series * reduced + splat(1 / 2)
    series = series * reduced + splat(1.0)
    return (series * reduced + splat(1.0)) * _compute_power_of_two(shifted)


@_define_intrinsic(_vector, _vector, _vector)
def _compute_exponent(builder: Any, x: Any, lower_bound: Any) -> Any:
    """Return floor(log₂(x / lower_bound)), as int32."""
    difference = builder.sub(builder.bitcast(x, _INTEGERS), builder.bitcast(lower_bound, _INTEGERS))
    return builder.bitcast(builder.ashr(difference, _INTEGERS([23] * LANES)), _FLOATS)


@register_jitable
def log(x: Any) -> Any:
    """Return the natural logarithm of `x`, from 1e-37 to 1e37, to float32 precision."""
    exponent = convert_from_int32(_compute_exponent(x, splat(0.5**0.5)))
    reduced = x * _compute_power_of_two(splat(_ROUNDING_BIAS) - exponent)  # From 1 / √2 to √2.
    ratio = (reduced - splat(1.0)) / (reduced + splat(1.0))
    square = ratio * ratio
    series = ((square * splat(2 / 7) + splat(2 / 5)) * square + splat(2 / 3)) * square + splat(2.0)
    return exponent * splat(_LN_2) + series * ratio
