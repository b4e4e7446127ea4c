"""The one predictor. After the sweep of a tree's top, many rows walk on together, with no branch to mispredict."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vicinal_models.algorithms.trees.form import NO_RULE, Trees
from vicinal_models.algorithms.trees.layout import (
    CHILDREN_SHIFT,
    FEW_CATEGORIES,
    MANY_CATEGORIES,
    MISSING_SHIFT,
    lay_out,
)
from vicinal_models.algorithms.trees.sweep import ROWS, Tops, find_tops, sweep
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.core.schema import Column

_WALKS_AT_ONCE = 1024
_FEWEST_TO_SWEEP = 8
_NO_SKIPS = np.empty((0, 0), np.bool_)


class Walker:
    """Tree t answers for output `first + t % cycle`, unless its leaves have shares of over two classes."""

    def __init__(self, trees: Trees, columns: Sequence[Column], classes: int, first: int = 0, cycle: int = 1) -> None:
        self.layout, weights = lay_out(trees, columns, classes)
        nodes, roots, rules, spans, outputs, amounts, _ = self.layout
        self._tops, self._width = Tops(*find_tops(nodes, roots, weights)), max(classes, first + cycle)
        # Most leaves have one class. This small array then spares a look into three large ones.
        soles = np.where(spans[:, 1] - spans[:, 0] == 1, outputs[spans[:, 0]].astype(np.int16), np.int16(-1))
        self._walking = nodes, nodes.view(np.float64), rules, len(rules) > 1
        self._adding = *self._tops, soles, spans, outputs, amounts, first, cycle, self._width
        # Enough rows to repay bringing a large tree into the cache, and few enough to stay there themselves.
        fitting = 2**15 // (len(columns) + self._width // 2)
        self.chunk_rows = (
            min(max(fitting, len(nodes) // len(roots) // 2, 4 * ROWS), 16 * fitting + ROWS, 16384) // ROWS * ROWS
        )
        self.serial_rows = max(40_000 // len(roots), ROWS)

    def sums(self, values: Array, skips: Array = _NO_SKIPS) -> Array:
        """Tiles of the trees' summed answers. `skips[row, tree]` leaves one out."""
        return _sums(values, *self._walking, *self._adding, skips)

    def ends(self, values: Array) -> Array:
        """The node of the first tree at which each row ends."""
        return _ends(values, *self._walking)


@inline
def side_of(value: float, test: int, threshold: float, link: int, rules: Array) -> Any:
    code = np.int64(value if value < 2**31 else -1.0) if value > -1 else -1
    # A test of a number reads the first word of `rules`, and ignores it: that is cheaper than a branch.
    span = test if link & FEW_CATEGORIES else 1
    last = 32 * (span & 0xFFFFFFFF) - 1
    place = last if code < 0 else min(code, last)
    side = rules[np.uint64((span >> 32) + (place >> 5))] >> 2 * (place & 31) & 3
    side = side if link & FEW_CATEGORIES else np.int64(value > threshold)
    if link & MANY_CATEGORIES:
        at, count, side = test >> 32, test & 0xFFFFFFFF, NO_RULE
        while count > 1:
            at += (count >> 1) * (rules[np.uint64(at + (count >> 1))] >> 1 <= code)
            count -= count >> 1
        if count and rules[np.uint64(at)] >> 1 == code:
            side = rules[np.uint64(at)] & 1
    return side if value == value else link >> MISSING_SHIFT & 3


@inline
def _walk(
    cells: Array, nodes: Array, thresholds: Array, rules: Array, is_plain: bool, walks: Array, count: int
) -> None:
    """`walks[0]` has the rows' offsets in `cells`, and `walks[1]` their nodes, which this moves to their ends."""
    offsets, reached, going, left = walks[0], walks[1], walks[2], np.uint64(0)
    for start in range(count):
        going[left] = start
        left += np.uint64(nodes[reached[start], 1] >> 16 & 1)
    while left:
        still, left = np.int64(left), np.uint64(0)
        for at in range(still if is_plain else 0):
            walk = going[at]
            node = reached[walk]
            link = nodes[node, 1]
            side = np.int64(cells[np.uint64(offsets[walk] + (link & 0xFFFF))] > thresholds[node, 0])
            reached[walk], going[left] = (link >> 32) + side, walk
            simd.prefetch_item(nodes, 2 * ((link >> 32) + side))
            left += np.uint64(link >> CHILDREN_SHIFT >> side & 1)
        for at in range(0 if is_plain else still):
            walk = going[at]
            node = reached[walk]
            link = nodes[node, 1]
            value = cells[np.uint64(offsets[walk] + (link & 0xFFFF))]
            side = side_of(value, nodes[node, 0], thresholds[node, 0], link, rules)
            reached[walk], going[left] = np.int64(node) if side == NO_RULE else (link >> 32) + side, walk
            simd.prefetch_item(nodes, 2 * (link >> 32) + 1)
            left += np.uint64(link >> CHILDREN_SHIFT >> side & 1)


@inline
def _has_gap(cells: Array) -> bool:
    found = False
    for at in range(len(cells)):
        found |= cells[at] != cells[at]
    return found


@kernel
def _ends(values: Array, nodes: Array, thresholds: Array, rules: Array, has_categories: bool) -> Array:
    cells, walks = values.reshape(-1), np.zeros((3, len(values)), np.uint32)
    for row in range(len(values)):
        walks[0, row] = row * values.shape[1]
    _walk(cells, nodes, thresholds, rules, not (has_categories or _has_gap(cells)), walks, len(values))
    return walks[1]


@inline
def _transpose(values: Array, blocks: Array) -> None:
    for first in range(0, len(values), WIDTH):
        for column in range(values.shape[1]):
            own = simd.load_column(values, first, column, len(values) - first)
            simd.store(blocks, (first // ROWS * values.shape[1] + column) * ROWS + first % ROWS, own)


@inline
def _add(
    ends: Array,
    soles: Array,
    spans: Array,
    outputs: Array,
    amounts: Array,
    output: int,
    skips: Array,
    tree: int,
    sums: Array,
) -> None:
    """One tree's answers, at the nodes where the rows ended."""
    for block in range(len(sums)):
        first = block * WIDTH
        if not len(spans) and not len(skips) and first + WIDTH <= len(ends):
            for lane in range(WIDTH):
                sums[block, np.uint64(output), lane] += amounts[ends[first + lane]]
            continue
        for lane in range(min(WIDTH, len(ends) - first)):
            node = ends[first + lane]
            if len(skips) and skips[first + lane, tree]:
                continue
            if len(spans) and soles[node] >= 0:
                sums[block, np.uint64(soles[node]), lane] += 1
            elif len(spans):
                for entry in range(np.uint64(spans[node, 0]), np.uint64(spans[node, 1])):
                    sums[block, outputs[entry], lane] += amounts[entry]
            else:
                sums[block, output, lane] += amounts[node]


@kernel
def _sums(
    values: Array,
    nodes: Array,
    thresholds: Array,
    rules: Array,
    has_categories: bool,
    tests: Array,
    starts: Array,
    slot_nodes: Array,
    is_whole: Array,
    soles: Array,
    spans: Array,
    outputs: Array,
    amounts: Array,
    first_output: int,
    cycle: int,
    width: int,
    skips: Array,
) -> Array:
    (rows, columns), cells, count = values.shape, values.reshape(-1), len(is_whole)
    sums, is_plain = np.zeros((-(-rows // WIDTH), width, WIDTH)), not (has_categories or _has_gap(cells))
    together, sweeps = min(max(_WALKS_AT_ONCE // max(rows, 1), 1), count), rows >= _FEWEST_TO_SWEEP
    walks, slots = np.empty((3, together * rows + 1), np.uint32), np.zeros(rows + ROWS, np.uint8)
    size = -(-rows // ROWS) * sweeps * columns * ROWS
    room = np.zeros(size + 8)
    # On a cache line, or every vector would straddle two.
    skip = (64 - np.int64(room.ctypes.data) % 64) // 8
    blocks = room[skip : skip + size].reshape(-1, columns * ROWS)
    if sweeps:
        _transpose(values, blocks)
    for tree in range(together):
        for row in range(rows):
            walks[0, tree * rows + row] = row * columns
    for first in range(0, count, together):
        trees, are_done = range(first, min(first + together, count)), sweeps
        for tree in trees:
            for block in range(len(blocks)):
                sweep(blocks[block], tests, rules, starts[tree], starts[tree + 1], is_plain, slots[block * ROWS :])
            own, reached = slot_nodes[2 * starts[tree] + tree :], walks[1, (tree - first) * rows :]
            for row in range(rows):
                reached[row] = own[slots[row]]
            are_done &= is_whole[tree]
        if not are_done:
            _walk(cells, nodes, thresholds, rules, is_plain, walks, len(trees) * rows)
        for tree in trees:
            ends = walks[1, (tree - first) * rows : (tree - first + 1) * rows]
            _add(ends, soles, spans, outputs, amounts, first_output + tree % cycle, skips, tree, sums)
    return sums
