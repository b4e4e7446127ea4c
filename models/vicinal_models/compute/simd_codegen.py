"""The Numba type of a SIMD vector, and the decorators with which `simd.py` turns LLVM IR into operations on it.

Only `simd.py` needs this module. An *emitter* is a function `emit(builder, *operands)` that runs at compile time: it
takes llvmlite's IR builder and the operands' IR values, and returns the result's IR value.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from vicinal_models.compute.jit import Function

# The number of lanes. The sorting networks and reductions in `simd.py` are written for exactly this many.
LANE_COUNT = 16

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
FLOAT_LANES = ir.VectorType(ir.DoubleType(), LANE_COUNT)

_LANE_INDICES = ir.VectorType(INT32, LANE_COUNT)


class Float64x16(types.Type):  # type: ignore[misc]
    """Numba's type for sixteen float64 values in registers. Such a value cannot be passed to or from Python."""


VECTOR = Float64x16("float64x16")


def _vector_model(manager: Any, numba_type: Float64x16) -> Any:
    return extending.models.PrimitiveModel(manager, numba_type, FLOAT_LANES)


extending.register_model(Float64x16)(_vector_model)


def intrinsic(define: Function) -> Function:
    """Apply Numba's own decorator, for an operation that needs its operands' Numba types, as those on arrays do."""
    return extending.intrinsic(define)


def operation(result_type: Any) -> Callable[[Function], Function]:
    """Turn an emitter `emit(builder, a, b)` into an operation that compiled code calls as `emit(a, b)`."""

    def decorate(emit: Function) -> Function:
        def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            return emit(builder, *operands)

        # Numba reads the operands' names from the wrapped emitter, and passes the typing context in `builder`'s place.
        @functools.wraps(emit)
        def define(typing_context: Any, *operand_types: Any) -> Any:
            return result_type(*operand_types), generate

        return intrinsic(define)

    return decorate


def vector_operation(result_type: Any) -> Callable[[Function], Function]:
    """Do as `operation` does, for an emitter whose operands are all vectors. Any float64 is broadcast first."""

    def decorate(emit: Function) -> Function:
        @functools.wraps(emit)
        def emit_on_vectors(builder: Any, *operands: Any) -> Any:
            return emit(builder, *(broadcast(builder, operand) for operand in operands))

        return operation(result_type)(emit_on_vectors)

    return decorate


def broadcast(builder: Any, value: Any) -> Any:
    """Emit a vector with a float64 in every lane. A vector is returned as it is."""
    if value.type == FLOAT_LANES:
        return value
    in_first_lane = builder.insert_element(FLOAT_LANES(None), value, INT64(0))
    return shuffle(builder, in_first_lane, in_first_lane, [0] * LANE_COUNT)


def shuffle(builder: Any, first: Any, second: Any, sources: list[int]) -> Any:
    """Emit a vector whose lane i is lane `sources[i]` of the two vectors laid end to end."""
    return builder.shuffle_vector(first, second, _LANE_INDICES(sources))


def call_llvm(builder: Any, name: str, result_type: Any, *operands: Any) -> Any:
    """Emit a call to one of LLVM's intrinsic functions."""
    function_type = ir.FunctionType(result_type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), operands)


def call_lanewise(builder: Any, name: str, *vectors: Any) -> Any:
    """Emit a call to the vector form of one of LLVM's mathematical functions, such as "sqrt"."""
    return call_llvm(builder, f"llvm.{name}.v{LANE_COUNT}f64", FLOAT_LANES, *vectors)


def array_struct(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """Return the fields of an array operand: `data`, `shape`, `nitems` and `itemsize`."""
    return context.make_array(array_type)(context, builder, array)


def vector_pointer(builder: Any, data: Any, index: Any) -> Any:
    """Emit the address of `data[index]`, as a pointer to a vector."""
    return builder.bitcast(builder.gep(data, [index]), FLOAT_LANES.as_pointer())


def prefetch_address(builder: Any, data: Any, index: Any) -> None:
    """Emit a hint that `data[index]` will soon be read. It never faults, even outside the array."""
    address = builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t)
    for_reading = INT32(0)
    into_every_cache_level = INT32(3)
    as_data = INT32(1)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, into_every_cache_level, as_data)
