"""Summing the values that rows get from any number of stored trees."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form.stored import Trees
from vicinal_models.algorithms.trees.prediction.node_values import START, STOP, NodeValues, compute_node_values
from vicinal_models.algorithms.trees.prediction.nodes import NodeTable, link_nodes
from vicinal_models.algorithms.trees.prediction.sweep import BLOCK_ROWS, sweep
from vicinal_models.algorithms.trees.prediction.tops import TreeTops, find_tops, first_slot
from vicinal_models.algorithms.trees.prediction.walk import Walks, finish_walks, needs_only_thresholds
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.core.schema import Column

# A small batch goes through several trees at a time, so that about this many walks overlap.
_WALKS_AT_ONCE = 1024
_MIN_ROWS_TO_SWEEP = 8
# A batch that needs fewer walks than this is not worth a second thread.
_MAX_SERIAL_WALKS = 40_000
_CELLS_IN_CACHE = 2**15
_MAX_CHUNK_ROWS = 16384
_CACHE_LINE_BYTES = 64
_FLOAT_BYTES = 8

_UNUSED_MASK = np.empty((0, 0), np.bool_)


class TreeOutputs(NamedTuple):
    """Which output each tree adds to: tree t to `first + t % trees_per_round`. A distribution adds to its classes."""

    first: int
    trees_per_round: int
    width: int


class TreePredictor:
    """Validated trees, laid out for prediction. Several threads may use one at once."""

    def __init__(
        self,
        trees: Trees,
        columns: Sequence[Column],
        *,
        leaf_classes: int = 0,
        first_output: int = 0,
        trees_per_round: int = 1,
    ) -> None:
        """Lay out the trees. `leaf_classes` is 0 if leaves have values. `TreeOutputs` explains the other two."""
        linked = link_nodes(trees, columns)
        self.nodes = linked.nodes
        self.roots = linked.roots
        self.preorder = linked.preorder
        self.node_values, node_weights = compute_node_values(trees, linked, leaf_classes)
        self.outputs = TreeOutputs(first_output, trees_per_round, max(leaf_classes, first_output + trees_per_round))
        tops = find_tops(linked.words, self.roots, node_weights)
        # Numba takes plain tuples from Python in half the time of named ones, which counts when there is one row.
        self._plain_tuples = tuple(tuple(part) for part in (self.nodes, tops, self.node_values, self.outputs))
        # These two are for `TiledPredictor`.
        self.chunk_rows = self._choose_chunk_rows(len(columns))
        self.serial_rows = max(_MAX_SERIAL_WALKS // self.tree_count, BLOCK_ROWS)

    @property
    def tree_count(self) -> int:
        return len(self.roots)

    def sum_trees(self, values: Array, is_excluded: Array | None = None) -> Array:
        """Return new tiles with the sums of the trees' values. `is_excluded`, of (rows, trees), leaves some out."""
        has_exclusions = is_excluded is not None
        mask = is_excluded if has_exclusions else _UNUSED_MASK
        return _sum_trees(values, *self._plain_tuples, has_exclusions, mask)

    def final_nodes(self, values: Array) -> Array:
        """Return the node of the first tree at which each row stops."""
        return _final_nodes(values, self.nodes)

    def _choose_chunk_rows(self, column_count: int) -> int:
        """Return enough rows to repay bringing a large tree into the cache, and few enough to stay there too."""
        rows_in_cache = _CELLS_IN_CACHE // (column_count + self.outputs.width // 2)
        leaves_per_tree = len(self.preorder) // self.tree_count // 2
        wanted = max(rows_in_cache, leaves_per_tree, 4 * BLOCK_ROWS)
        allowed = min(wanted, 16 * rows_in_cache + BLOCK_ROWS, _MAX_CHUNK_ROWS)
        return allowed // BLOCK_ROWS * BLOCK_ROWS


@kernel
def _final_nodes(values: Array, nodes: NodeTable) -> Array:
    """Walk each row of `values`, of (rows, columns), from node 0. Return uint32 of (rows,)."""
    rows, column_count = values.shape
    cells = values.reshape(-1)
    buffer = np.zeros((3, rows), np.uint32)
    walks = Walks(buffer[0], buffer[1], buffer[2])
    for row in range(rows):
        walks.row_offsets[row] = row * column_count
    finish_walks(cells, nodes, walks, rows, needs_only_thresholds(cells, nodes))
    return walks.nodes


@kernel
def _sum_trees(
    values: Array,
    node_fields: Any,
    top_fields: Any,
    value_fields: Any,
    output_fields: Any,
    has_exclusions: bool,
    is_excluded: Array,
) -> Array:
    """Return tiles of (tiles, outputs, 16) for `values`, of (rows, columns). The last tile's padding is 0.

    The four `fields` arguments are plain tuples of the named ones that the first lines rebuild. `is_excluded` is
    (rows, trees), and is read only if `has_exclusions`. Each row's sum takes the trees in order, so it does not depend
    on the batch.
    """
    nodes = NodeTable(*node_fields)
    tops = TreeTops(*top_fields)
    node_values = NodeValues(*value_fields)
    outputs = TreeOutputs(*output_fields)
    rows, column_count = values.shape
    tree_count = len(tops.is_whole_tree)
    cells = values.reshape(-1)
    only_thresholds = needs_only_thresholds(cells, nodes)
    sums = np.zeros((-(-rows // WIDTH), outputs.width, WIDTH))

    # Without a sweep there are no blocks, and every row stays in slot 0, at the root.
    is_swept = rows >= _MIN_ROWS_TO_SWEEP
    block_count = -(-rows // BLOCK_ROWS) if is_swept else 0
    block_cells = column_count * BLOCK_ROWS
    buffer = np.zeros(block_count * block_cells + _CACHE_LINE_BYTES // _FLOAT_BYTES)
    # The blocks start on a cache line, or every vector would straddle two.
    padding = (_CACHE_LINE_BYTES - np.int64(buffer.ctypes.data) % _CACHE_LINE_BYTES) // _FLOAT_BYTES
    blocks = buffer[padding : padding + block_count * block_cells].reshape(-1, block_cells)
    if is_swept:
        _transpose_into_blocks(values, blocks)
    slots = np.zeros(rows + BLOCK_ROWS, np.uint8)

    group_size = min(max(_WALKS_AT_ONCE // max(rows, 1), 1), tree_count)
    walk_buffer = np.empty((3, group_size * rows + 1), np.uint32)
    walks = Walks(walk_buffer[0], walk_buffer[1], walk_buffer[2])
    for member in range(group_size):
        for row in range(rows):
            walks.row_offsets[member * rows + row] = row * column_count

    for first_tree in range(0, tree_count, group_size):
        stop_tree = min(first_tree + group_size, tree_count)
        are_all_finished = is_swept
        for tree in range(first_tree, stop_tree):
            _sweep_top(blocks, tops, tree, nodes.rules, only_thresholds, slots)
            _start_walks(tops, tree, slots, rows, walks.nodes, (tree - first_tree) * rows)
            are_all_finished &= tops.is_whole_tree[tree]
        if not are_all_finished:
            finish_walks(cells, nodes, walks, (stop_tree - first_tree) * rows, only_thresholds)
        for tree in range(first_tree, stop_tree):
            first_walk = (tree - first_tree) * rows
            final_nodes = walks.nodes[first_walk : first_walk + rows]
            output = outputs.first + tree % outputs.trees_per_round
            _add_tree(final_nodes, node_values, output, tree, has_exclusions, is_excluded, sums)
    return sums


@inline
def _transpose_into_blocks(values: Array, blocks: Array) -> None:
    """Copy rows into `blocks`, of (blocks, columns * 64), in which a column's 64 values lie together."""
    rows, column_count = values.shape
    for first_row in range(0, rows, WIDTH):
        block = first_row // BLOCK_ROWS
        lane = first_row % BLOCK_ROWS
        for column in range(column_count):
            vector = simd.load_column(values, first_row, column, rows - first_row)
            simd.store(blocks, (block * column_count + column) * BLOCK_ROWS + lane, vector)


@inline
def _sweep_top(blocks: Array, tops: TreeTops, tree: int, rules: Array, only_thresholds: bool, slots: Array) -> None:
    """Write each row's slot in one tree's top. `slots` is padded to whole blocks."""
    for block in range(len(blocks)):
        block_slots = slots[block * BLOCK_ROWS :]
        sweep(blocks[block], tops.splits, rules, tops.starts[tree], tops.starts[tree + 1], only_thresholds, block_slots)


@inline
def _start_walks(tops: TreeTops, tree: int, slots: Array, rows: int, walk_nodes: Array, first_walk: int) -> None:
    """Put each row's walk of one tree at the node in the row's slot."""
    slot_nodes = tops.slot_nodes[first_slot(tops.starts, tree) :]
    start_nodes = walk_nodes[first_walk:]
    for row in range(rows):
        start_nodes[row] = slot_nodes[slots[row]]


@inline
def _add_tree(
    final_nodes: Array,
    node_values: NodeValues,
    output: int,
    tree: int,
    has_exclusions: bool,
    is_excluded: Array,
    sums: Array,
) -> None:
    """Add to the tiles one tree's values, at the nodes where the rows stopped."""
    rows = len(final_nodes)
    is_simple = not node_values.is_distribution and not has_exclusions
    for tile in range(len(sums)):
        first_row = tile * WIDTH
        if is_simple and first_row + WIDTH <= rows:
            # A loop of a fixed length with no branch is unrolled.
            for lane in range(WIDTH):
                sums[tile, np.uint64(output), lane] += node_values.values[final_nodes[first_row + lane]]
            continue
        for lane in range(min(WIDTH, rows - first_row)):
            node = final_nodes[first_row + lane]
            if has_exclusions and is_excluded[first_row + lane, tree]:
                continue
            if not node_values.is_distribution:
                sums[tile, output, lane] += node_values.values[node]
            elif node_values.pure_labels[node] >= 0:
                sums[tile, np.uint64(node_values.pure_labels[node]), lane] += 1
            else:
                spans = node_values.spans
                for entry in range(np.uint64(spans[node, START]), np.uint64(spans[node, STOP])):
                    sums[tile, node_values.labels[entry], lane] += node_values.values[entry]
