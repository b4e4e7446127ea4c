"""SIMD operations for kernels, on *vectors* of sixteen float64 *lanes*.

Only compiled code can call them. The first parameter of each (`builder` or `typing_context`) is the compiler's, and a
caller leaves it out: `simd.add(a, b)`. Except in `store`, a float64 may stand for a vector with it in every lane; an
integer may not. A *mask* is an int64 whose bit i is about lane i. No index is checked.

The operations are generic LLVM vector instructions, so they run on any processor. They round exactly as scalar
arithmetic does: nothing is reordered, and only `multiply_add` is fused.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from vicinal_models.compute import simd_codegen as codegen
from vicinal_models.compute.jit import Function
from vicinal_models.compute.simd_codegen import FLOAT_LANES, INT64, VECTOR, intrinsic, operation, vector_operation

WIDTH = codegen.LANE_COUNT

_FLOAT_BYTES = 8
_CACHE_LINE_BYTES = 64
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023

# Each stage of a reduction or a sorting network pairs lane i with lane `i ^ stage`, so 15 reverses the lanes.
_REVERSE = WIDTH - 1
_HALVING_STAGES = (8, 4, 2, 1)
# Batcher's bitonic sort. It sorts runs of 2, 4, 8 and then 16 lanes, in 1, 2, 3 and 4 stages.
_SORT_STAGES = (1, 3, 1, 7, 2, 1, 15, 4, 2, 1)


# Memory. Arrays must be C-ordered. Those that are loaded from or stored to must hold float64, at any alignment.


@intrinsic
def load(typing_context: Any, array: Any, start: Any) -> Any:
    """Return the vector whose lane i is `array.flat[start + i]`."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        data = codegen.array_struct(context, builder, array, operands[0]).data
        return builder.load(codegen.vector_pointer(builder, data, operands[1]), align=_FLOAT_BYTES, typ=FLOAT_LANES)

    return VECTOR(array, types.int64), generate


@intrinsic
def store(typing_context: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write lane i to `array.flat[start + i]`."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        data = codegen.array_struct(context, builder, array, operands[0]).data
        builder.store(operands[2], codegen.vector_pointer(builder, data, operands[1]), align=_FLOAT_BYTES)

    return types.void(array, types.int64, VECTOR), generate


@intrinsic
def load_column(typing_context: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    """Return the vector whose lane i is `matrix[row + i, column]`. Lanes from `count` on repeat lane 0."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        array = codegen.array_struct(context, builder, matrix, operands[0])
        first_row, column_index, row_count = operands[1:]
        width = builder.extract_value(array.shape, 1)
        first_cell = builder.gep(array.data, [builder.add(builder.mul(first_row, width), column_index)])
        vector = FLOAT_LANES(None)
        for lane in map(INT64, range(WIDTH)):
            has_row = builder.icmp_signed("<", lane, row_count)
            offset = builder.select(has_row, builder.mul(lane, width), INT64(0))
            vector = builder.insert_element(vector, builder.load(builder.gep(first_cell, [offset])), lane)
        return vector

    return VECTOR(matrix, types.int64, types.int64, types.int64), generate


@intrinsic
def prefetch_row_ends(typing_context: Any, matrix: Any, row: Any) -> Any:
    """Start to bring the first and the last element of `matrix[row]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        array = codegen.array_struct(context, builder, matrix, operands[0])
        width = builder.extract_value(array.shape, 1)
        first = builder.mul(operands[1], width)
        last = builder.sub(builder.add(first, width), INT64(1))
        codegen.prefetch_address(builder, array.data, first)
        codegen.prefetch_address(builder, array.data, last)

    return types.void(matrix, types.int64), generate


@intrinsic
def prefetch_item(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to bring `array.flat[index]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        data = codegen.array_struct(context, builder, array, operands[0]).data
        codegen.prefetch_address(builder, data, operands[1])

    return types.void(array, types.int64), generate


@intrinsic
def prefetch_whole(typing_context: Any, array: Any) -> Any:
    """Start to bring every element of a small array into the cache."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        fields = codegen.array_struct(context, builder, array, operands[0])
        first_byte = builder.bitcast(fields.data, cgutils.voidptr_t)
        # An array that starts in the middle of a cache line may reach into one more.
        stop = builder.add(builder.mul(fields.nitems, fields.itemsize), INT64(_CACHE_LINE_BYTES - _FLOAT_BYTES))
        with cgutils.for_range_slice(builder, INT64(0), stop, INT64(_CACHE_LINE_BYTES)) as (offset, _):
            codegen.prefetch_address(builder, first_byte, offset)

    return types.void(array), generate


# Arithmetic, with IEEE 754's rules for NaN and the infinities unless a docstring says otherwise.


@vector_operation(VECTOR)
def splat(builder: Any, number: Any) -> Any:
    """Return the vector with a float64 in every lane."""
    return number


@vector_operation(VECTOR)
def add(builder: Any, a: Any, b: Any) -> Any:
    """Return `a[i] + b[i]` in each lane."""
    return builder.fadd(a, b)


@vector_operation(VECTOR)
def subtract(builder: Any, a: Any, b: Any) -> Any:
    """Return `a[i] - b[i]` in each lane."""
    return builder.fsub(a, b)


@vector_operation(VECTOR)
def multiply(builder: Any, a: Any, b: Any) -> Any:
    """Return `a[i] * b[i]` in each lane."""
    return builder.fmul(a, b)


@vector_operation(VECTOR)
def divide(builder: Any, a: Any, b: Any) -> Any:
    """Return `a[i] / b[i]` in each lane."""
    return builder.fdiv(a, b)


@vector_operation(VECTOR)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a[i] * b[i] + c[i]` in each lane. It is rounded once if the processor has FMA, and otherwise twice."""
    return codegen.call_lanewise(builder, "fmuladd", a, b, c)


@vector_operation(VECTOR)
def power(builder: Any, base: Any, exponent: Any) -> Any:
    """Return `base[i] ** exponent[i]` in each lane. It is slow: each lane calls the C library's `pow`."""
    return codegen.call_lanewise(builder, "pow", base, exponent)


@vector_operation(VECTOR)
def absolute(builder: Any, a: Any) -> Any:
    """Return `abs(a[i])` in each lane."""
    return codegen.call_lanewise(builder, "fabs", a)


@vector_operation(VECTOR)
def sqrt(builder: Any, a: Any) -> Any:
    """Return `sqrt(a[i])` in each lane."""
    return codegen.call_lanewise(builder, "sqrt", a)


@vector_operation(VECTOR)
def rint(builder: Any, a: Any) -> Any:
    """Return the whole number nearest to `a[i]` in each lane. A half goes to the even one."""
    return codegen.call_lanewise(builder, "rint", a)


@vector_operation(VECTOR)
def power_of_two(builder: Any, exponents: Any) -> Any:
    """Return `2 ** exponents[i]` in each lane. Each must be a whole number from -1022 to 1023."""
    integer_lanes = ir.VectorType(INT64, WIDTH)
    # The magic-number conversion: adding 2^52 to a small whole number leaves it as an integer in the lowest bits.
    magic_number = FLOAT_LANES([2.0**_MANTISSA_BITS + _EXPONENT_BIAS] * WIDTH)
    biased_exponents = builder.bitcast(builder.fadd(exponents, magic_number), integer_lanes)
    in_exponent_field = builder.shl(biased_exponents, integer_lanes([_MANTISSA_BITS] * WIDTH))
    return builder.bitcast(in_exponent_field, FLOAT_LANES)


@vector_operation(VECTOR)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """Return `a[i] if a[i] < b[i] else b[i]` in each lane. So where either is NaN, the result is `b[i]`."""
    return _emit_minimum(builder, a, b)


@vector_operation(VECTOR)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Return `a[i] if a[i] > b[i] else b[i]` in each lane. So where either is NaN, the result is `b[i]`."""
    return _emit_maximum(builder, a, b)


# Masks.


@vector_operation(types.int64)
def less(builder: Any, a: Any, b: Any) -> Any:
    """Return the mask whose bit i is set if `a[i] < b[i]`. It is clear where either is NaN."""
    return _emit_mask(builder, "<", a, b)


@vector_operation(types.int64)
def less_equal(builder: Any, a: Any, b: Any) -> Any:
    """Return the mask whose bit i is set if `a[i] <= b[i]`. It is clear where either is NaN."""
    return _emit_mask(builder, "<=", a, b)


@operation(VECTOR)
def where(builder: Any, mask: Any, a: Any, b: Any) -> Any:
    """Return `a[i]` in each lane whose bit is set, and `b[i]` in the others. Bits from 16 up are ignored."""
    is_set = builder.bitcast(builder.trunc(mask, ir.IntType(WIDTH)), ir.VectorType(ir.IntType(1), WIDTH))
    return builder.select(is_set, codegen.broadcast(builder, a), codegen.broadcast(builder, b))


@operation(types.int64)
def count_bits(builder: Any, mask: Any) -> Any:
    """Return how many of a 64-bit integer's bits are set."""
    return codegen.call_llvm(builder, "llvm.ctpop.i64", INT64, mask)


@operation(types.int64)
def lowest_bit(builder: Any, mask: Any) -> Any:
    """Return the index of a 64-bit integer's lowest set bit, or 64 if it has none."""
    zero_is_undefined = ir.IntType(1)(0)
    return codegen.call_llvm(builder, "llvm.cttz.i64", INT64, mask, zero_is_undefined)


# Operations across the lanes.


@vector_operation(types.float64)
def reduce_sum(builder: Any, vector: Any) -> Any:
    """Return the sum of the lanes. The order is fixed: the upper half is added to the lower until one lane is left."""
    return _emit_reduction(builder, vector, ir.IRBuilder.fadd)


@vector_operation(types.float64)
def reduce_min(builder: Any, vector: Any) -> Any:
    """Return the least of the lanes, none of which may be NaN."""
    return _emit_reduction(builder, vector, _emit_minimum)


@vector_operation(VECTOR)
def sort(builder: Any, vector: Any) -> Any:
    """Return the lanes in ascending order. None may be NaN."""
    return _emit_sorting_network(builder, vector, _SORT_STAGES)


@vector_operation(VECTOR)
def lower_half(builder: Any, a: Any, b: Any) -> Any:
    """Return the 16 least of the 32 lanes of two sorted vectors, in ascending order. None may be NaN."""
    return _emit_bitonic_merge(builder, a, b, _emit_minimum)


@vector_operation(VECTOR)
def upper_half(builder: Any, a: Any, b: Any) -> Any:
    """Return the 16 greatest of the 32 lanes of two sorted vectors, in ascending order. None may be NaN."""
    return _emit_bitonic_merge(builder, a, b, _emit_maximum)


def _emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_mask(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered(comparison, a, b), ir.IntType(WIDTH))
    return builder.zext(bits, INT64)


def _emit_butterfly(builder: Any, vector: Any, stage: int) -> Any:
    """Emit a butterfly shuffle, in which lane i changes places with lane `i ^ stage`."""
    return codegen.shuffle(builder, vector, vector, [lane ^ stage for lane in range(WIDTH)])


def _emit_reduction(builder: Any, vector: Any, combine: Function) -> Any:
    for stage in _HALVING_STAGES:
        vector = combine(builder, _emit_butterfly(builder, vector, stage), vector)
    return builder.extract_element(vector, INT64(0))


def _emit_sorting_network(builder: Any, vector: Any, stages: tuple[int, ...]) -> Any:
    """Emit compare-and-swap stages. Of each pair of lanes, the first gets the minimum and the second the maximum."""
    for stage in stages:
        partners = _emit_butterfly(builder, vector, stage)
        minima = _emit_minimum(builder, vector, partners)
        maxima = _emit_maximum(builder, vector, partners)
        sources = [lane if lane < lane ^ stage else WIDTH + lane for lane in range(WIDTH)]
        vector = codegen.shuffle(builder, minima, maxima, sources)
    return vector


def _emit_bitonic_merge(builder: Any, a: Any, b: Any, choose: Function) -> Any:
    """Emit half of a merge. Choosing between `a` and `b` reversed gives a bitonic sequence, which four stages sort."""
    bitonic = choose(builder, a, _emit_butterfly(builder, b, _REVERSE))
    return _emit_sorting_network(builder, bitonic, _HALVING_STAGES)
