"""The rows of the tree that is being grown: summarising those of a node, and partitioning them between its children."""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.growing.impurity import NodeStatistics
from vicinal_models.algorithms.trees.growing.settings import GrowthSettings
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline
from vicinal_models.compute.tiles import sum_of
from vicinal_models.features.binning import count_below

# Every key is below `1 << _KEY_BITS`.
_KEY_BITS = 32


class TreeRows(NamedTuple):
    """Rows with their weights and targets. Each node's lie together and, for a classifier, stay sorted by class."""

    # The rows' indices in `RankedRows`.
    indices: Array
    weights: Array
    targets: Array

    @classmethod
    def allocate(cls, rows: int) -> TreeRows:
        # Branchless compaction writes one entry past the last that it keeps.
        return cls(np.empty(rows + 1, np.int32), np.empty(rows + 1), np.empty(rows + 1))


class NodeWorkspace(NamedTuple):
    """The arrays behind a node's `NodeStatistics`."""

    weighted_residuals: Array
    run_stops: Array
    run_sums: Array
    x_log_x_table: Array


class NodeSummary(NamedTuple):
    statistics: NodeStatistics
    # Whether all the targets are equal.
    is_pure: bool
    # Only for regression.
    mean: float


class Partition(NamedTuple):
    left_count: int
    highest_left_key: int
    lowest_right_key: int


@inline
def select_rows(weights: Array, targets: Array, rows: TreeRows) -> int:
    """Fill `rows` with those whose weight is positive, by branchless compaction, and return their count."""
    count = 0
    for index in range(len(weights)):
        rows.indices[count] = index
        rows.weights[count] = weights[index]
        rows.targets[count] = targets[index]
        count += int(weights[index] > 0)
    return count


@inline
def slice_rows(rows: TreeRows, start: int, stop: int) -> TreeRows:
    return TreeRows(rows.indices[start:stop], rows.weights[start:stop], rows.targets[start:stop])


@inline
def summarise_node(rows: TreeRows, settings: GrowthSettings, workspace: NodeWorkspace) -> NodeSummary:
    """Return the statistics of a node's rows. They are views, which the next node or partition overwrites."""
    if settings.is_regression:
        total_weight, mean, is_pure = _centre_targets(rows, workspace)
        weighted_targets = workspace.weighted_residuals
        run_count = 1
    else:
        total_weight, run_count = _find_class_runs(rows, workspace)
        weighted_targets = rows.weights
        mean = 0.0
        is_pure = run_count == 1
    statistics = NodeStatistics(
        weighted_targets,
        rows.weights,
        workspace.run_stops[:run_count],
        workspace.run_sums[:run_count],
        total_weight,
        settings.is_regression,
        settings.min_rows,
        settings.uses_entropy,
        workspace.x_log_x_table,
    )
    return NodeSummary(statistics, is_pure, mean)


class _CentredTargets(NamedTuple):
    total_weight: float
    mean: float
    are_equal: bool


@inline
def _centre_targets(rows: TreeRows, workspace: NodeWorkspace) -> _CentredTargets:
    """Write a single run of weighted residuals. Targets are taken relative to the first, so no digits are lost."""
    count = len(rows.targets)
    first = rows.targets[0]
    total_weight = 0.0
    total_offset = 0.0
    differ = False
    for row in range(count):
        total_weight += rows.weights[row]
        total_offset += rows.weights[row] * (rows.targets[row] - first)
        differ |= rows.targets[row] != first
    mean_offset = total_offset / total_weight
    run_sum = 0.0
    for row in range(count):
        weighted_residual = rows.weights[row] * (rows.targets[row] - first - mean_offset)
        workspace.weighted_residuals[row] = weighted_residual
        run_sum += weighted_residual
    workspace.run_stops[0] = count
    workspace.run_sums[0] = run_sum
    return _CentredTargets(total_weight, first + mean_offset, not differ)


@inline
def _find_class_runs(rows: TreeRows, workspace: NodeWorkspace) -> tuple[float, int]:
    """Write a run for each class that is present, and return the total weight and the number of runs."""
    count = len(rows.targets)
    total_weight = 0.0
    run_count = 0
    start = 0
    while start < count:
        stop = start + count_below(rows.targets, start, count - start, rows.targets[start] + 0.5)
        class_weight = sum_of(rows.weights, start, stop)
        workspace.run_stops[run_count] = stop
        workspace.run_sums[run_count] = class_weight
        total_weight += class_weight
        run_count += 1
        start = stop
    return total_weight, run_count


@inline
def partition_rows(rows: TreeRows, spare: TreeRows, keys: Array, cut: float) -> Partition:
    """Move the rows with keys up to the cut before the others. Each side keeps its order.

    It is two branchless compactions at once: of the left rows in place, and of the right rows into `spare`.
    """
    left_count = np.uint64(0)
    right_count = np.uint64(0)
    highest_left = np.int64(-1)
    lowest_right = np.int64(1 << _KEY_BITS)
    for position in range(len(keys)):
        index = rows.indices[position]
        weight = rows.weights[position]
        target = rows.targets[position]
        key = np.int64(keys[position])
        rows.indices[left_count] = index
        rows.weights[left_count] = weight
        rows.targets[left_count] = target
        spare.indices[right_count] = index
        spare.weights[right_count] = weight
        spare.targets[right_count] = target
        goes_left = np.int64(keys[position] <= cut)
        left_count += np.uint64(goes_left)
        right_count += np.uint64(1 - goes_left)
        # Two masks spoil the key for the side that it is not on: one makes it -1, and the other too large.
        all_ones_if_right = goes_left - 1
        high_bit_if_left = goes_left << _KEY_BITS
        highest_left = max(highest_left, key | all_ones_if_right)
        lowest_right = min(lowest_right, key | high_bit_if_left)
    for position in range(np.int64(right_count)):
        destination = left_count + np.uint64(position)
        rows.indices[destination] = spare.indices[position]
        rows.weights[destination] = spare.weights[position]
        rows.targets[destination] = spare.targets[position]
    return Partition(int(np.int64(left_count)), int(highest_left), int(lowest_right))
