"""Sixteen float64 values as one Numba value.

The operations are generic LLVM vector instructions, so they run on any processor. They round exactly
as scalar arithmetic does: nothing is reordered, and only `multiply_add` is fused.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 16

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEXES = ir.VectorType(ir.IntType(32), WIDTH)
_INT = ir.IntType(64)


class Lanes(types.Type):  # type: ignore[misc]
    """Numba's name for the vector."""


LANES = Lanes("Lanes")
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _instruction(result: Any, emit: Callable[..., Any]) -> Any:
    """An intrinsic of two arguments, from a function that emits its IR."""

    def typer(typing_context: Any, first: Any, second: Any) -> Any:
        return result(first, second), lambda context, builder, signature, values: emit(builder, *values)

    return intrinsic(typer)


def _unary(result: Any, emit: Callable[..., Any]) -> Any:
    def typer(typing_context: Any, only: Any) -> Any:
        return result(only), lambda context, builder, signature, values: emit(builder, *values)

    return intrinsic(typer)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _wide(builder: Any, value: Any) -> Any:
    """A float64 stands for sixteen copies of itself."""
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, _INT(0))
    return builder.shuffle_vector(first, first, _INDEXES(None))


def _ternary(emit: Callable[..., Any]) -> Any:
    def typer(typing_context: Any, first: Any, second: Any, third: Any) -> Any:
        return LANES(first, second, third), lambda context, builder, signature, values: emit(builder, *values)

    return intrinsic(typer)


def _lanewise(emit: Callable[..., Any], result: Any = LANES) -> Any:
    return _instruction(result, lambda builder, a, b: emit(builder, _wide(builder, a), _wide(builder, b)))


def _mask(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    return builder.zext(builder.bitcast(builder.fcmp_ordered(comparison, a, b), ir.IntType(WIDTH)), _INT)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _VECTOR.as_pointer())


def _load(typing_context: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8, typ=_VECTOR)

    return LANES(array, types.int64), emit


def _store(typing_context: Any, array: Any, start: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return types.void(array, types.int64, LANES), emit


def _load_column(typing_context: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, (_, first, place, rows) = context.make_array(matrix)(context, builder, values[0]), values
        width = builder.extract_value(array.shape, 1)
        start = builder.gep(array.data, [builder.add(builder.mul(first, width), place)])
        result = _VECTOR(None)
        for lane in map(_INT, range(WIDTH)):
            offset = builder.select(builder.icmp_signed("<", lane, rows), builder.mul(lane, width), _INT(0))
            result = builder.insert_element(result, builder.load(builder.gep(start, [offset])), lane)
        return result

    return LANES(matrix, types.int64, types.int64, types.int64), emit


def _fetch(builder: Any, data: Any, place: Any) -> None:
    address, word = builder.bitcast(builder.gep(data, [place]), cgutils.voidptr_t), ir.IntType(32)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, word(0), word(3), word(1))


def _prefetch(typing_context: Any, matrix: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        array = context.make_array(matrix)(context, builder, values[0])
        width = builder.extract_value(array.shape, 1)
        start = builder.mul(values[1], width)
        for place in (start, builder.sub(builder.add(start, width), _INT(1))):
            _fetch(builder, array.data, place)

    return types.void(matrix, types.int64), emit


def _prefetch_item(typing_context: Any, array: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _fetch(builder, context.make_array(array)(context, builder, values[0]).data, values[1])

    return types.void(array, types.int64), emit


def _prefetch_whole(typing_context: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        array = context.make_array(row)(context, builder, values[0])
        start, size = builder.bitcast(array.data, cgutils.voidptr_t), builder.mul(array.nitems, array.itemsize)
        with cgutils.for_range_slice(builder, _INT(0), builder.add(size, _INT(56)), _INT(64)) as (offset, _):
            _fetch(builder, start, offset)

    return types.void(row), emit


def _two_to(builder: Any, powers: Any) -> Any:
    """Adding 2^52 leaves the biased exponent in the lowest bits, from where it is shifted into place."""
    words = ir.VectorType(_INT, WIDTH)
    biased = builder.bitcast(builder.fadd(powers, _VECTOR([2.0**52 + 1023] * WIDTH)), words)
    return builder.bitcast(builder.shl(biased, words([52] * WIDTH)), _VECTOR)


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _partners(builder: Any, lanes: Any, flip: int) -> Any:
    return builder.shuffle_vector(lanes, lanes, _INDEXES([lane ^ flip for lane in range(WIDTH)]))


def _across(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        for flip in (8, 4, 2, 1):
            lanes = combine(builder, _partners(builder, lanes, flip), lanes)
        return builder.extract_element(lanes, _INT(0))

    return _unary(types.float64, emit)


def _network(builder: Any, lanes: Any, flips: tuple[int, ...]) -> Any:
    """Stages of Batcher's bitonic sort: in each, a lane is put in order with lane `lane ^ flip`."""
    for flip in flips:
        other = _partners(builder, lanes, flip)
        pick = _INDEXES([lane if lane < lane ^ flip else WIDTH + lane for lane in range(WIDTH)])
        lanes = builder.shuffle_vector(_lesser(builder, lanes, other), _greater(builder, lanes, other), pick)
    return lanes


def _merged_half(half: Callable[..., Any]) -> Any:
    return _lanewise(lambda builder, a, b: _network(builder, half(builder, a, _partners(builder, b, 15)), (8, 4, 2, 1)))


# `load(array, start)` and `store(array, start, lanes)` index a C-ordered float64 array as if it were flat.
load = intrinsic(_load)
store = intrinsic(_store)
# `load_column(matrix, row, column, count)` goes down a column. Lanes past `count` repeat the first.
load_column = intrinsic(_load_column)
# `prefetch(matrix, row)` starts to bring both ends of a row into the cache.
prefetch = intrinsic(_prefetch)
# `prefetch_item(array, place)` does so for one item, by its flat place; `prefetch_whole(array)` for all.
prefetch_item = intrinsic(_prefetch_item)
prefetch_whole = intrinsic(_prefetch_whole)
splat = _unary(LANES, _wide)

add = _lanewise(lambda builder, a, b: builder.fadd(a, b))
subtract = _lanewise(lambda builder, a, b: builder.fsub(a, b))
multiply = _lanewise(lambda builder, a, b: builder.fmul(a, b))
divide = _lanewise(lambda builder, a, b: builder.fdiv(a, b))
power = _lanewise(lambda builder, a, b: _call(builder, f"llvm.pow.v{WIDTH}f64", _VECTOR, a, b))
multiply_add = _ternary(lambda builder, a, b, c: _call(builder, f"llvm.fmuladd.v{WIDTH}f64", _VECTOR, a, b, c))
absolute = _unary(LANES, lambda builder, a: _call(builder, f"llvm.fabs.v{WIDTH}f64", _VECTOR, a))
root = _unary(LANES, lambda builder, a: _call(builder, f"llvm.sqrt.v{WIDTH}f64", _VECTOR, a))
rounded = _unary(LANES, lambda builder, a: _call(builder, f"llvm.rint.v{WIDTH}f64", _VECTOR, a))
# Of whole numbers from -1022 to 1023.
two_to = _unary(LANES, _two_to)

# Where either is NaN, these two give their second argument.
minimum = _lanewise(_lesser)
maximum = _lanewise(_greater)
smallest = _across(_lesser)
total = _across(lambda builder, a, b: builder.fadd(a, b))

# Sorting, for lanes with no NaN. Of two sorted vectors, the halves are the 16 least and greatest, sorted.
sort = _unary(LANES, lambda builder, a: _network(builder, a, (1, 3, 1, 7, 2, 1, 15, 4, 2, 1)))
lower_half = _merged_half(_lesser)
upper_half = _merged_half(_greater)

# Comparisons give one bit per lane, clear for NaN.
below = _lanewise(lambda builder, a, b: _mask(builder, "<", a, b), types.int64)
at_most = _lanewise(lambda builder, a, b: _mask(builder, "<=", a, b), types.int64)
count_bits = _unary(types.int64, lambda builder, mask: _call(builder, "llvm.ctpop.i64", _INT, mask))
lowest_bit = _unary(types.int64, lambda builder, mask: _call(builder, "llvm.cttz.i64", _INT, mask, ir.IntType(1)(0)))

# `where(mask, a, b)` takes `a` in the lanes whose bit is set, and `b` in the others.
where = _ternary(
    lambda builder, mask, a, b: builder.select(
        builder.bitcast(builder.trunc(mask, ir.IntType(WIDTH)), ir.VectorType(ir.IntType(1), WIDTH)),
        _wide(builder, a),
        _wide(builder, b),
    )
)
