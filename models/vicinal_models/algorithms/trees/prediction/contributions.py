"""Path contributions: each split on a row's path credits its column with the change in value (Saabas, 2014)."""

from functools import partial

import numpy as np

from vicinal_models.algorithms.trees.form.stored import NO_RULE
from vicinal_models.algorithms.trees.prediction.node_values import NodeValues, value_of
from vicinal_models.algorithms.trees.prediction.nodes import (
    IS_SPLIT,
    NodeTable,
    column_of,
    left_child,
    link_of,
    side_of,
)
from vicinal_models.algorithms.trees.prediction.predictor import TreePredictor
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import parallel_for

_ROWS_PER_CHUNK = 256


def path_contributions(predictor: TreePredictor, values: Array, outputs: Array) -> Array:
    """Split each row's sum for its own entry of `outputs` into (rows, columns + 1), with the roots' values last.

    No tree adds to an output before the predictor's first, so that output's contributions are all 0.
    """
    contributions = np.zeros((len(values), values.shape[1] + 1))
    add_rows = partial(
        _add_contributions,
        values,
        outputs.astype(np.int64) - predictor.outputs.first,
        predictor.nodes,
        predictor.roots,
        predictor.node_values,
        predictor.outputs.trees_per_round,
        contributions,
    )
    parallel_for(add_rows, len(values), _ROWS_PER_CHUNK)
    return contributions


@kernel
def _add_contributions(
    values: Array,
    outputs: Array,
    nodes: NodeTable,
    roots: Array,
    node_values: NodeValues,
    trees_per_round: int,
    contributions: Array,
    start: int,
    stop: int,
) -> None:
    """Add every tree's part to the rows from `start` to `stop` of `contributions`, which is (rows, columns + 1).

    `values` is (rows, columns). `outputs` is (rows,): a class of the distributions, or a tree's index in its round.
    """
    for tree in range(len(roots)):
        for row in range(start, stop):
            if node_values.is_distribution or tree % trees_per_round == outputs[row]:
                _add_path(values, row, outputs[row], nodes, roots[tree], node_values, contributions)


@inline
def _add_path(
    values: Array, row: int, label: int, nodes: NodeTable, root: int, node_values: NodeValues, contributions: Array
) -> None:
    """Follow one row down one tree. What this adds to the row's contributions sums to its final node's value."""
    node = root
    # The root's own value goes to the base, which is after the columns.
    column = values.shape[1]
    parent_value = 0.0
    while True:
        value = value_of(node_values, node, label)
        contributions[row, column] += value - parent_value
        link = link_of(nodes, node)
        if not link & IS_SPLIT:
            return
        column = column_of(link)
        side = side_of(values[row, column], nodes, node)
        if side == NO_RULE:
            return
        parent_value = value
        node = left_child(link) + side
