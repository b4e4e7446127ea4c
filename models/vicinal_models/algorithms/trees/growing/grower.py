"""Growing one tree depth first. It keeps a stack of its own, so no depth is too great."""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form.stored import LEAF
from vicinal_models.algorithms.trees.growing.categories import CategoryHistogram
from vicinal_models.algorithms.trees.growing.output import GrownTree, TreeBuffer, has_space_for, write_leaf, write_split
from vicinal_models.algorithms.trees.growing.ranks import RankedRows
from vicinal_models.algorithms.trees.growing.rows import (
    NodeWorkspace,
    TreeRows,
    partition_rows,
    select_rows,
    slice_rows,
    summarise_node,
)
from vicinal_models.algorithms.trees.growing.settings import GrowthSettings
from vicinal_models.algorithms.trees.growing.sorted_search import SortedSearchWorkspace
from vicinal_models.algorithms.trees.growing.splitter import (
    ChosenSplit,
    ColumnSplits,
    SplitterWorkspace,
    choose_column,
    finish_split,
)
from vicinal_models.algorithms.trees.growing.vector_search import VectorSearchWorkspace
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.entropy import x_log_x_table
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH

# The fields of an entry on the stack: the node's rows, its depth, and the column of the multiway split that it
# continues, or _NO_COLUMN.
_START = 0
_STOP = 1
_DEPTH = 2
_CONTINUED_COLUMN = 3

_NO_COLUMN = -1


class _GrowerWorkspace(NamedTuple):
    rows: TreeRows
    spare_rows: TreeRows
    # Padded by a vector, which the search may read.
    keys: Array
    node: NodeWorkspace
    # (rows + 1, 4): the nodes that are yet to be grown.
    stack: Array


class TreeGrower:
    """A grower of trees on one set of ranked rows. It reuses its workspace, and so serves one thread."""

    def __init__(self, ranked: RankedRows, settings: GrowthSettings, class_count: int) -> None:
        rows = len(ranked.targets)
        max_runs = max(class_count, 1)
        max_category_rank = ranked.missing_ranks[ranked.is_categorical].max(initial=0)
        self._ranked = ranked
        self._settings = settings
        self._workspace = _GrowerWorkspace(
            rows=TreeRows.allocate(rows),
            spare_rows=TreeRows.allocate(rows),
            keys=np.empty(rows + WIDTH),
            node=NodeWorkspace(
                weighted_residuals=np.empty(rows),
                run_stops=np.empty(max_runs, np.int64),
                run_sums=np.empty(max_runs),
                x_log_x_table=x_log_x_table(rows) if settings.uses_entropy else np.empty(0),
            ),
            stack=np.empty((rows + 1, 4), np.int64),
        )
        self._vectors = VectorSearchWorkspace.allocate(rows, max_runs, settings.columns_per_split)
        self._sorting = SortedSearchWorkspace.allocate(rows, max_runs)
        self._histogram = CategoryHistogram.allocate(max_category_rank, max_runs)
        self._buffer = TreeBuffer.allocate(rows, len(ranked.starts))

    def grow(self, weights: Array, seed: int) -> GrownTree:
        """Grow one tree. `weights` is in the order of the ranked rows, and a weight of 0 leaves its row out."""
        while not self._try_to_grow(weights, seed):
            self._buffer = self._buffer.with_more_rules()
        return self._buffer.copy_tree(self._settings.is_regression)

    def progress(self) -> float:
        """Return the fraction of the rows that are in leaves so far. Another thread may ask while `grow` runs."""
        return self._buffer.rows_in_leaves() / len(self._ranked.targets)

    def _try_to_grow(self, weights: Array, seed: int) -> bool:
        self._buffer.clear()
        splitter = SplitterWorkspace(
            self._vectors,
            self._sorting,
            self._histogram,
            splits=ColumnSplits.allocate(len(self._ranked.starts)),
            random_state=np.array([seed], np.uint64),
        )
        return _grow(self._ranked, weights, self._settings, self._workspace, splitter, self._buffer)


@kernel
def _grow(
    ranked: RankedRows,
    weights: Array,
    settings: GrowthSettings,
    workspace: _GrowerWorkspace,
    splitter: SplitterWorkspace,
    buffer: TreeBuffer,
) -> bool:
    """Grow a tree into the empty buffer, with `weights` of (rows,). Return False if the category rules did not fit.

    The loop is in an inlined helper, where taking a view of an array costs no reference count.
    """
    row_count = select_rows(weights, ranked.targets, workspace.rows)
    _set_entry(workspace.stack, 0, 0, row_count, 0, _NO_COLUMN)
    return _grow_from_root(ranked, settings, workspace, splitter, buffer)


@inline
def _grow_from_root(
    ranked: RankedRows,
    settings: GrowthSettings,
    workspace: _GrowerWorkspace,
    splitter: SplitterWorkspace,
    buffer: TreeBuffer,
) -> bool:
    """Grow nodes until the stack is empty. A left child is pushed last, so the nodes come in preorder."""
    stack = workspace.stack
    stack_size = 1
    while stack_size > 0:
        stack_size -= 1
        start = stack[stack_size, _START]
        stop = stack[stack_size, _STOP]
        depth = stack[stack_size, _DEPTH]
        continued_column = stack[stack_size, _CONTINUED_COLUMN]
        rows = slice_rows(workspace.rows, start, stop)
        keys = workspace.keys[: stop - start]
        summary = summarise_node(rows, settings, workspace.node)
        node = summary.statistics

        continues_parent = continued_column != _NO_COLUMN
        column = LEAF
        if continues_parent:
            column = continued_column
        elif not summary.is_pure and depth < settings.max_depth and len(keys) >= 2 * settings.min_rows:
            column = choose_column(ranked, rows.indices, stop, keys, node, settings, splitter)
            if depth == 0:
                for index in range(len(buffer.root_gains)):
                    buffer.root_gains[index] = splitter.splits.gains[index]
            depth += 1
        if column == LEAF:
            write_leaf(buffer, summary, rows.targets)
            continue

        split = finish_split(ranked, column, continues_parent, rows.indices, keys, node, settings, splitter)
        if not has_space_for(buffer, split):
            return False
        partition = partition_rows(rows, workspace.spare_rows, keys, split.cut)
        write_split(buffer, split, continues_parent, partition, ranked, splitter.histogram)

        middle = start + partition.left_count
        left_categories = split.category_count // 2
        right_categories = split.category_count - left_categories
        _set_entry(stack, stack_size, middle, stop, depth, _column_to_continue(split, right_categories))
        _set_entry(stack, stack_size + 1, start, middle, depth, _column_to_continue(split, left_categories))
        stack_size += 2
    return True


@inline
def _column_to_continue(split: ChosenSplit, child_categories: int) -> int:
    """A multiway split goes on in each child that still has several of its categories."""
    return split.column if split.is_multiway and child_categories > 1 else _NO_COLUMN


@inline
def _set_entry(stack: Array, index: int, start: int, stop: int, depth: int, continued_column: int) -> None:
    stack[index, _START] = start
    stack[index, _STOP] = stop
    stack[index, _DEPTH] = depth
    stack[index, _CONTINUED_COLUMN] = continued_column
