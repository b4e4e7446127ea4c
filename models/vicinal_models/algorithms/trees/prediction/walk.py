"""Walking rows down trees.

Many walks take one step each in turn. No branch then depends on the side that a row takes, and the memory reads of
different walks overlap.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form.stored import NO_RULE
from vicinal_models.algorithms.trees.prediction.nodes import (
    LINK,
    NodeTable,
    child_split_bit,
    column_of,
    left_child,
    link_of,
    side_of,
    split_bit,
    threshold_of,
)
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline


class Walks(NamedTuple):
    """Walks in progress, each of one row down one tree. The arrays are uint32 of (walks,)."""

    # Where the walk's row starts in the flattened table.
    row_offsets: Array
    # The node that the walk has reached.
    nodes: Array
    # Scratch space: the indices of the walks that have not yet ended.
    active: Array


@inline
def needs_only_thresholds(cells: Array, nodes: NodeTable) -> bool:
    """Return whether there are no categorical splits and no missing values, so that every test is one comparison."""
    if nodes.has_categorical_splits:
        return False
    # With no early exit, the loop is vectorised.
    has_missing = False
    for index in range(len(cells)):
        has_missing |= np.isnan(cells[index])
    return not has_missing


@inline
def finish_walks(cells: Array, nodes: NodeTable, walks: Walks, count: int, only_thresholds: bool) -> None:
    """Move the first `count` walks on, each to a leaf or to a split with no rule for its row.

    `cells` is the flattened table. The list of active walks is kept by branchless compaction: every walk is written
    at the end of the list, and the list's length grows by 1 only if that walk goes on.
    """
    active_count = np.uint64(0)
    for walk in range(count):
        walks.active[active_count] = walk
        active_count += np.uint64(split_bit(link_of(nodes, walks.nodes[walk])))
    while active_count > 0:
        if only_thresholds:
            active_count = _step_by_thresholds(cells, nodes, walks, np.int64(active_count))
        else:
            active_count = _step(cells, nodes, walks, np.int64(active_count))


@inline
def _step_by_thresholds(cells: Array, nodes: NodeTable, walks: Walks, active_count: int) -> Any:
    """Move each active walk down one level, and return how many are still active."""
    still_active = np.uint64(0)
    for index in range(active_count):
        walk = walks.active[index]
        node = walks.nodes[walk]
        link = link_of(nodes, node)
        value = cells[np.uint64(walks.row_offsets[walk] + column_of(link))]
        side = np.int64(value > threshold_of(nodes, node))
        child = left_child(link) + side
        walks.nodes[walk] = child
        walks.active[still_active] = walk
        simd.prefetch_item(nodes.flat_words, 2 * child)
        still_active += np.uint64(child_split_bit(link, side))
    return still_active


@inline
def _step(cells: Array, nodes: NodeTable, walks: Walks, active_count: int) -> Any:
    """Do as `_step_by_thresholds` does, for any split and any value."""
    still_active = np.uint64(0)
    for index in range(active_count):
        walk = walks.active[index]
        node = walks.nodes[walk]
        link = link_of(nodes, node)
        value = cells[np.uint64(walks.row_offsets[walk] + column_of(link))]
        side = side_of(value, nodes, node)
        walks.nodes[walk] = np.int64(node) if side == NO_RULE else left_child(link) + side
        walks.active[still_active] = walk
        simd.prefetch_item(nodes.flat_words, 2 * left_child(link) + LINK)
        still_active += np.uint64(child_split_bit(link, side))
    return still_active
