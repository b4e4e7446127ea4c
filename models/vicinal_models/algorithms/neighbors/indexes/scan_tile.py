"""The inner step of the scan: a small float32 matrix product that stays in registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

# The features of the processor that Numba compiles for, which need not be this one. The kernel cache goes by the same.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Twelve accumulators fill the registers: of 16 floats with AVX-512, and of 8 or fewer elsewhere.
TILE_POINTS = 32 if "+avx512f" in _FEATURES.split(",") else 16
TILE_QUERIES = 6

_FLOATS = ir.VectorType(ir.FloatType(), TILE_POINTS)
_FLOAT_BYTES = 4
_INT64 = ir.IntType(64)


@intrinsic  # type: ignore[untyped-decorator]
def multiply_tile(typing_context: Any, points: Any, queries: Any, thresholds: Any, sums: Any, masks: Any) -> Any:
    """Set `sums = points[-1] + queries.T @ points[:-1]`, and compare each query's sums with its threshold.

    `points` is (depth + 1, TILE_POINTS), `queries` is (depth, TILE_QUERIES), and `sums` is (TILE_QUERIES, TILE_POINTS).
    They and `thresholds` are C-ordered float32. Bit p of the int64 `masks[q]` is set if `sums[q, p] <= thresholds[q]`,
    and bit q of the result is set if `masks[q]` has any. Only compiled code can call it, without `typing_context`.
    """
    return types.int64(points, queries, thresholds, sums, masks), _emit_tile


def _emit_tile(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    points, queries, thresholds, sums, masks = (
        context.make_array(array_type)(context, builder, operand)
        for array_type, operand in zip(signature.args, operands, strict=True)
    )
    totals = _emit_product(builder, points, queries)
    query_mask = _INT64(0)
    for query, total in enumerate(totals):
        builder.store(total, _row_pointer(builder, sums, _INT64(query)), align=_FLOAT_BYTES)
        is_within = builder.fcmp_ordered("<=", total, _emit_broadcast(builder, thresholds, _INT64(query)))
        point_mask = builder.zext(builder.bitcast(is_within, ir.IntType(TILE_POINTS)), _INT64)
        builder.store(point_mask, builder.gep(masks.data, [_INT64(query)]))
        has_any = builder.zext(builder.icmp_unsigned("!=", point_mask, _INT64(0)), _INT64)
        query_mask = builder.or_(query_mask, builder.shl(has_any, _INT64(query)))
    return query_mask


def _emit_product(builder: Any, points: Any, queries: Any) -> list[Any]:
    """Emit the loop over the depth, and return each query's vector of sums."""
    depth = builder.extract_value(queries.shape, 0)
    multiply_add = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_FLOATS, [_FLOATS] * 3), f"llvm.fmuladd.v{TILE_POINTS}f32"
    )
    squared_norms = builder.load(_row_pointer(builder, points, depth), align=_FLOAT_BYTES, typ=_FLOATS)
    accumulators = [cgutils.alloca_once_value(builder, squared_norms) for _ in range(TILE_QUERIES)]
    with cgutils.for_range(builder, depth) as loop:
        coordinates = builder.load(_row_pointer(builder, points, loop.index), align=_FLOAT_BYTES, typ=_FLOATS)
        row_start = builder.mul(loop.index, _INT64(TILE_QUERIES))
        for query, accumulator in enumerate(accumulators):
            factor = _emit_broadcast(builder, queries, builder.add(row_start, _INT64(query)))
            total = builder.call(multiply_add, [coordinates, factor, builder.load(accumulator)])
            builder.store(total, accumulator)
    return [builder.load(accumulator) for accumulator in accumulators]


def _row_pointer(builder: Any, matrix: Any, row: Any) -> Any:
    """Emit a vector pointer to one row of a matrix that has TILE_POINTS columns."""
    first_cell = builder.gep(matrix.data, [builder.mul(row, _INT64(TILE_POINTS))])
    return builder.bitcast(first_cell, _FLOATS.as_pointer())


def _emit_broadcast(builder: Any, array: Any, index: Any) -> Any:
    """Emit the vector with `array.flat[index]` in every lane."""
    value = builder.load(builder.gep(array.data, [index]))
    in_first_lane = builder.insert_element(_FLOATS(None), value, _INT64(0))
    all_zeros = ir.VectorType(ir.IntType(32), TILE_POINTS)(None)
    return builder.shuffle_vector(in_first_lane, in_first_lane, all_zeros)
