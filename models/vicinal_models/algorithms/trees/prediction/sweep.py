"""Sweeping the top of a tree, for a block of 64 rows at once.

Every row takes every test of the top, in vectors, and moves to a child only if it is at that split's slot. A slot is
one byte, so the slots of a whole block fit in one 512-bit register. Numba cannot express that, so the sweep is written
as LLVM IR.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from vicinal_models.algorithms.trees.form.stored import NO_RULE, SIDE_MASK
from vicinal_models.algorithms.trees.prediction.nodes import (
    BITMAP_WORD_SHIFT,
    COLUMN_MASK,
    HALF_BITS,
    HAS_RULE_BITMAP,
    LINK,
    MISSING_SIDE_SHIFT,
    SIDES_PER_WORD,
    TEST,
)
from vicinal_models.algorithms.trees.prediction.tops import SLOT_SHIFT
from vicinal_models.compute.simd_codegen import array_struct, intrinsic

BLOCK_ROWS = 64

# The magic-number conversion: adding this to a small whole float leaves that number in the lowest bits of the sum.
_FLOAT_TO_INTEGER_MAGIC = 1.5 * 2**52
_BYTE_MASK = 0xFF

_BYTE = ir.IntType(8)
_WORD = ir.IntType(64)
_BYTES = ir.VectorType(_BYTE, BLOCK_ROWS)
_WORDS = ir.VectorType(_WORD, BLOCK_ROWS)
_FLOATS = ir.VectorType(ir.DoubleType(), BLOCK_ROWS)
_LANE_INDICES = ir.VectorType(ir.IntType(32), BLOCK_ROWS)


@intrinsic
def sweep(
    typing_context: Any, block: Any, splits: Any, rules: Any, start: Any, stop: Any, only_thresholds: Any, slots: Any
) -> Any:
    """Take a block of rows through one top, `splits[start:stop]`, and write the slot at which each row stops.

    `block` is float64 of (columns * 64,), column by column. `slots` is uint8 with at least 64 entries, all of which
    are written, padding included. `only_thresholds` promises that there are no categories and no missing values.
    """

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        def data_of(argument: int) -> Any:
            return array_struct(context, builder, signature.args[argument], operands[argument]).data

        emitter = _SweepEmitter(builder, block=data_of(0), splits=data_of(1), rules=data_of(2))
        first_split, stop_split, is_simple = operands[3:6]
        with builder.if_else(is_simple) as (simple, general):
            with simple:
                emitter.emit_loop(first_split, stop_split, only_thresholds=True)
            with general:
                emitter.emit_loop(first_split, stop_split, only_thresholds=False)
        emitter.store_slots(data_of(6))

    return types.void(block, splits, rules, types.int64, types.int64, types.boolean, slots), generate


class _SweepEmitter:
    """Emits the instructions of one sweep. Each vector has a lane for each row of the block."""

    def __init__(self, builder: Any, block: Any, splits: Any, rules: Any) -> None:
        self._builder = builder
        self._block = block
        self._splits = splits
        self._rules = rules
        # Two variables: each row's slot, which starts at the root's, and its side at the current split.
        self._slots = cgutils.alloca_once_value(builder, _BYTES(None))
        self._sides = cgutils.alloca_once(builder, _BYTES)

    def emit_loop(self, start: Any, stop: Any, only_thresholds: bool) -> None:
        """Emit the loop over a top's splits."""
        builder = self._builder
        with cgutils.for_range(builder, builder.sub(stop, start)) as loop:
            split = builder.add(start, loop.index)
            test = self._load_word(split, TEST)
            link = self._load_word(split, LINK)
            values = self._load_column(builder.and_(link, _WORD(COLUMN_MASK)))
            threshold = self._broadcast(builder.bitcast(test, ir.DoubleType()))
            sides = builder.zext(builder.fcmp_ordered(">", values, threshold), _BYTES)
            moves = builder.icmp_unsigned("==", builder.load(self._slots), self._broadcast_field(link, SLOT_SHIFT))
            if not only_thresholds:
                sides = self._general_sides(values, test, link, sides)
                has_rule = builder.icmp_unsigned("!=", sides, self._broadcast(_BYTE(NO_RULE)))
                moves = builder.and_(moves, has_rule)
            left_slot = builder.add(builder.shl(loop.index, _WORD(1)), _WORD(1))
            child_slots = builder.add(self._broadcast_field(left_slot, 0), sides)
            builder.store(builder.select(moves, child_slots, builder.load(self._slots)), self._slots)

    def store_slots(self, destination: Any) -> None:
        builder = self._builder
        builder.store(builder.load(self._slots), builder.bitcast(destination, _BYTES.as_pointer()), align=1)

    def _general_sides(self, values: Any, test: Any, link: Any, threshold_sides: Any) -> Any:
        """Emit the sides for a split that may be categorical, and for values that may be missing."""
        builder = self._builder
        builder.store(threshold_sides, self._sides)
        is_categorical = builder.icmp_unsigned("!=", builder.and_(link, _WORD(HAS_RULE_BITMAP)), _WORD(0))
        with builder.if_then(is_categorical):
            self._look_up_categories(values, test)
        is_missing = builder.fcmp_unordered("uno", values, values)
        missing_sides = self._broadcast_field(link, MISSING_SIDE_SHIFT, SIDE_MASK)
        return builder.select(is_missing, missing_sides, builder.load(self._sides))

    def _look_up_categories(self, values: Any, rule_span: Any) -> None:
        """Set the sides from a bitmap, one word at a time. An unseen category is in no word, and so has no rule."""
        builder = self._builder
        codes = builder.bitcast(builder.fadd(values, _FLOATS([_FLOAT_TO_INTEGER_MAGIC] * BLOCK_ROWS)), _WORDS)
        doubled_codes = builder.add(codes, codes)
        bit_of_code = builder.and_(doubled_codes, self._broadcast(_WORD(2 * (SIDES_PER_WORD - 1))))
        word_of_code = builder.trunc(builder.lshr(codes, self._broadcast(_WORD(BITMAP_WORD_SHIFT))), _BYTES)
        first_word = builder.lshr(rule_span, _WORD(HALF_BITS))
        word_count = builder.and_(rule_span, _WORD(_BYTE_MASK))
        builder.store(self._broadcast(_BYTE(NO_RULE)), self._sides)
        with cgutils.for_range(builder, word_count) as loop:
            word = builder.load(builder.gep(self._rules, [builder.add(first_word, loop.index)]))
            shifted = builder.trunc(builder.lshr(self._broadcast(word), bit_of_code), _BYTES)
            sides = builder.and_(shifted, self._broadcast(_BYTE(SIDE_MASK)))
            is_in_word = builder.icmp_unsigned("==", word_of_code, self._broadcast_field(loop.index, 0))
            builder.store(builder.select(is_in_word, sides, builder.load(self._sides)), self._sides)

    def _load_word(self, split: Any, word: int) -> Any:
        """Emit `splits[split, word]`."""
        builder = self._builder
        index = builder.add(builder.shl(split, _WORD(1)), _WORD(word))
        return builder.load(builder.gep(self._splits, [index]))

    def _load_column(self, column: Any) -> Any:
        """Emit the block's 64 values in one column."""
        builder = self._builder
        address = builder.gep(self._block, [builder.mul(column, _WORD(BLOCK_ROWS))])
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=8, typ=_FLOATS)

    def _broadcast(self, value: Any) -> Any:
        """Emit a vector with a scalar of any type in every lane."""
        in_first_lane = self._builder.insert_element(ir.VectorType(value.type, BLOCK_ROWS)(None), value, _WORD(0))
        return self._builder.shuffle_vector(in_first_lane, in_first_lane, _LANE_INDICES(None))

    def _broadcast_field(self, word: Any, shift: int, mask: int = _BYTE_MASK) -> Any:
        """Emit a vector of bytes with `word >> shift & mask` in every lane."""
        builder = self._builder
        field = builder.and_(builder.lshr(word, _WORD(shift)), _WORD(mask))
        return self._broadcast(builder.trunc(field, _BYTE))
