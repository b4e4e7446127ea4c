"""The top of each tree, for 64 rows at once.

Every row takes every one of these tests, in vectors, and moves on only if it is at that node. For a split that
many rows reach, that is far cheaper than walking them there one by one.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from vicinal_models.algorithms.trees.form import NO_RULE
from vicinal_models.algorithms.trees.layout import FEW_CATEGORIES, IS_SPLIT, MANY_CATEGORIES, MISSING_SHIFT
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel

ROWS = 64

_MOST_SPLITS = 127
# A split is worth sweeping if this share of the rows reaches it. A small tree is swept whole.
_LEAST_SHARE, _SMALL_TREE = 0.02, 63

# Adding this leaves a small whole number in the lowest bits.
_SHIFTER = 1.5 * 2**52
_BYTE, _WORD = ir.IntType(8), ir.IntType(64)


class Tops(NamedTuple):
    """A tree's top has slots from 0, for its root. The children of its i-th test have slots 2i + 1 and 2i + 2."""

    tests: Array  # (tests, 2), as nodes are, but with the node's own slot for the left child
    starts: Array  # of each tree's tests. Its slots start at `2 * starts[tree] + tree`
    nodes: Array  # in each slot
    is_whole: Array  # for each tree


@kernel
def find_tops(nodes: Array, roots: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    room = min(len(nodes) // 2, _MOST_SPLITS * len(roots))
    tests, slots = np.empty((room, 2), np.int64), np.empty(2 * room + len(roots), np.int32)
    starts, is_whole, count = np.zeros(len(roots) + 1, np.int64), np.ones(len(roots), np.bool_), 0
    for tree in range(len(roots)):
        root, first, slot = roots[tree], 2 * count + tree, 0
        is_small = (roots[tree + 1] if tree + 1 < len(roots) else len(nodes)) - root <= 2 * _SMALL_TREE + 1
        slots[first] = root
        while first + slot <= 2 * count + tree:
            node = slots[first + slot]
            link, is_common = nodes[node, 1], is_small or weights[node] >= _LEAST_SHARE * weights[root]
            if link & IS_SPLIT:
                if is_common and not link & MANY_CATEGORIES and count - starts[tree] < _MOST_SPLITS:
                    tests[count, 0], tests[count, 1] = nodes[node, 0], link & 0xFFFFFFFF | slot << 32
                    slots[2 * count + tree + 1], slots[2 * count + tree + 2] = link >> 32, (link >> 32) + 1
                    count += 1
                else:
                    is_whole[tree] = False
            slot += 1
        starts[tree + 1] = count
    return tests[:count].copy(), starts, slots[: 2 * count + len(roots)].copy(), is_whole


def _sweep(
    typing_context: Any, cells: Any, tests: Any, rules: Any, start: Any, stop: Any, is_plain: Any, slots: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cells, tests, rules, slots = (
            context.make_array(signature.args[at])(context, builder, values[at]).data for at in (0, 1, 2, 6)
        )
        numbers, words, small = (ir.VectorType(kind, ROWS) for kind in (ir.DoubleType(), _WORD, _BYTE))

        def copies(value: Any) -> Any:
            first = builder.insert_element(ir.VectorType(value.type, ROWS)(None), value, _WORD(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), ROWS)(None))

        def byte(word: Any, shift: int, mask: int = 0xFF) -> Any:
            return copies(builder.trunc(builder.and_(builder.lshr(word, _WORD(shift)), _WORD(mask)), _BYTE))

        def look_up(own: Any, test: Any) -> None:
            """Set `sides` by category. An unseen one is in no word."""
            codes = builder.bitcast(builder.fadd(own, numbers([_SHIFTER] * ROWS)), words)
            shifts = builder.and_(builder.add(codes, codes), copies(_WORD(62)))
            homes = builder.trunc(builder.lshr(codes, copies(_WORD(5))), small)
            builder.store(copies(_BYTE(NO_RULE)), sides)
            with cgutils.for_range(builder, builder.and_(test, _WORD(0xFF))) as word:
                bits = builder.load(builder.gep(rules, [builder.add(builder.lshr(test, _WORD(32)), word.index)]))
                found = builder.and_(builder.trunc(builder.lshr(copies(bits), shifts), small), copies(_BYTE(3)))
                is_home = builder.icmp_unsigned("==", homes, byte(word.index, 0))
                builder.store(builder.select(is_home, found, builder.load(sides)), sides)

        def each_test(may_be_odd: bool) -> None:
            with cgutils.for_range(builder, builder.sub(values[4], values[3])) as loop:
                place = builder.shl(builder.add(values[3], loop.index), _WORD(1))
                test, link = (builder.load(builder.gep(tests, [builder.add(place, _WORD(at))])) for at in (0, 1))
                column = builder.gep(cells, [builder.mul(builder.and_(link, _WORD(0xFFFF)), _WORD(ROWS))])
                own = builder.load(builder.bitcast(column, numbers.as_pointer()), align=8, typ=numbers)
                is_right = builder.fcmp_ordered(">", own, copies(builder.bitcast(test, ir.DoubleType())))
                side, moves = (
                    builder.zext(is_right, small),
                    builder.icmp_unsigned("==", builder.load(at), byte(link, 32)),
                )
                if may_be_odd:
                    builder.store(side, sides)
                    with builder.if_then(
                        builder.icmp_unsigned("!=", builder.and_(link, _WORD(FEW_CATEGORIES)), _WORD(0))
                    ):
                        look_up(own, test)
                    is_missing = builder.fcmp_unordered("uno", own, own)
                    side = builder.select(is_missing, byte(link, MISSING_SHIFT, 3), builder.load(sides))
                    moves = builder.and_(moves, builder.icmp_unsigned("!=", side, copies(_BYTE(NO_RULE))))
                left = byte(builder.add(builder.shl(loop.index, _WORD(1)), _WORD(1)), 0)
                builder.store(builder.select(moves, builder.add(left, side), builder.load(at)), at)

        at, sides = cgutils.alloca_once_value(builder, small(None)), cgutils.alloca_once(builder, small)
        with builder.if_else(values[5]) as (plain, otherwise):
            with plain:
                each_test(False)
            with otherwise:
                each_test(True)
        builder.store(builder.load(at), builder.bitcast(slots, small.as_pointer()), align=1)

    return types.void(cells, tests, rules, types.int64, types.int64, types.boolean, slots), emit


# `sweep(cells, tests, rules, start, stop, is_plain, slots)` takes rows as (columns, ROWS) through `tests[start:stop]`,
# and sets the slot at which each stops. `is_plain` says that there are no categories and no gaps.
sweep = intrinsic(_sweep)
