"""The inner step of the scan: a small float32 matrix product that stays in registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

# Those of the processor that Numba compiles for, which need not be this one. Cached kernels go by the same.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Twelve accumulators fill the registers: of 16 floats with AVX-512, and of 8 or fewer elsewhere.
TILE_POINTS = 32 if "+avx512f" in _FEATURES.split(",") else 16
TILE_QUERIES = 6

_FLOATS = ir.VectorType(ir.FloatType(), TILE_POINTS)
_INT = ir.IntType(64)


def _tile(typing_context: Any, points: Any, queries: Any, thresholds: Any, sums: Any, masks: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        points, queries, thresholds, sums, masks = (array.data for array in arrays)
        depth = builder.extract_value(arrays[1].shape, 0)

        def vector_at(data: Any, row: Any) -> Any:
            return builder.bitcast(builder.gep(data, [builder.mul(row, _INT(TILE_POINTS))]), _FLOATS.as_pointer())

        def copies_of(data: Any, place: Any) -> Any:
            first = builder.insert_element(_FLOATS(None), builder.load(builder.gep(data, [place])), _INT(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), TILE_POINTS)(None))

        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_FLOATS, [_FLOATS] * 3), f"llvm.fmuladd.v{TILE_POINTS}f32"
        )
        start = builder.load(vector_at(points, depth), align=4, typ=_FLOATS)
        totals = [cgutils.alloca_once_value(builder, start) for _ in range(TILE_QUERIES)]
        with cgutils.for_range(builder, depth) as loop:
            coordinates = builder.load(vector_at(points, loop.index), align=4, typ=_FLOATS)
            for query, total in enumerate(totals):
                factor = copies_of(queries, builder.add(builder.mul(loop.index, _INT(TILE_QUERIES)), _INT(query)))
                builder.store(builder.call(fused, [coordinates, factor, builder.load(total)]), total)
        passed = _INT(0)
        for query, total in enumerate(totals):
            builder.store(builder.load(total), vector_at(sums, _INT(query)), align=4)
            within = builder.fcmp_ordered("<=", builder.load(total), copies_of(thresholds, _INT(query)))
            mask = builder.zext(builder.bitcast(within, ir.IntType(TILE_POINTS)), _INT)
            builder.store(mask, builder.gep(masks, [_INT(query)]))
            any_within = builder.zext(builder.icmp_unsigned("!=", mask, _INT(0)), _INT)
            passed = builder.or_(passed, builder.shl(any_within, _INT(query)))
        return passed

    return types.int64(points, queries, thresholds, sums, masks), emit


# `points` is (depth + 1, TILE_POINTS) and `queries` is (depth, TILE_QUERIES). This sets
# `sums = points[-1] + queries.T @ points[:-1]`, and `masks[q]` to a bit for each of `sums[q]` that is within
# `thresholds[q]`. It returns a bit for each query that has any.
tile = intrinsic(_tile)
