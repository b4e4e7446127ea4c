"""Finding a node's best cut without sorting, by scoring sixteen cuts in each pass over its rows.

This is for Gini and squared error. It is exact for a small node, or one with few distinct keys. For a large node in a
forest, it scores a sample of the cuts, and `refine_cut` later closes in on the best cut of the winning column.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.growing.impurity import MIN_WEIGHT_FRACTION, NO_SPLIT, NodeStatistics
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline
from vicinal_models.compute.simd import WIDTH

_LANE_NUMBERS = np.arange(float(WIDTH))
# A node samples one more vector of cuts for every so many rows, while the workspace has space.
_ROWS_PER_SAMPLED_VECTOR = 128

# The rows of `VectorSearchWorkspace.window`.
_KEYS = 0
_WEIGHTED_TARGETS = 1
_WEIGHTS = 2


class VectorSearchWorkspace(NamedTuple):
    sampled_cuts: Array
    # Constants: a 0 for each run, and a 1 for each row.
    zeros: Array
    ones: Array
    # (3, rows): the rows whose keys are still in question while a cut is refined, and where their runs stop.
    window: Array
    window_run_stops: Array
    # For each run, the sum of the weighted targets to the left of the window.
    left_run_sums: Array

    @classmethod
    def allocate(cls, rows: int, max_runs: int, columns_per_split: int) -> VectorSearchWorkspace:
        # The fewer columns a node tries, the more cuts it samples in each, since a poor choice then costs more.
        if columns_per_split > 4:
            sampled_vectors = 1
        elif max_runs > 1:
            sampled_vectors = 2
        else:
            sampled_vectors = 3
        padded_rows = rows + WIDTH
        return cls(
            sampled_cuts=np.empty(sampled_vectors * WIDTH),
            zeros=np.zeros(max_runs),
            ones=np.ones(padded_rows),
            window=np.empty((3, padded_rows)),
            window_run_stops=np.empty(max_runs, np.int64),
            left_run_sums=np.empty(max_runs),
        )


class _RowsOutside(NamedTuple):
    """The totals of a node's rows that are not scanned, because they lie left of every cut that is being scored."""

    left_run_sums: Array
    left_weight: float
    left_count: float
    # The count of all the node's rows.
    node_count: int


@inline
def search_by_vectors(
    keys: Array, low: float, high: float, node: NodeStatistics, workspace: VectorSearchWorkspace, is_sampled: bool
) -> tuple[float, float]:
    """Return the best score and its cut, of all the cuts or of a sample. Of equal scores, the lowest cut wins.

    `keys` is (rows,), from `low` to `high`, and must be followed in memory by 16 entries of padding.
    """
    candidates = workspace.sampled_cuts[: _sample_size(keys, workspace)] if is_sampled else keys
    # If there are few whole numbers from `low` to `high`, they are the candidates, and cover every cut.
    is_narrow = high - low <= len(candidates)
    if is_sampled and not is_narrow:
        _sample_cuts(keys, low, high, candidates)
    candidate_count = int(high - low) if is_narrow else len(candidates)
    nothing_outside = _RowsOutside(workspace.zeros, 0.0, 0.0, len(keys))
    best_score = NO_SPLIT
    best_cut = 0.0
    for start in range(0, candidate_count, WIDTH):
        cuts = simd.add(_lane_numbers(), low + start) if is_narrow else _load_cuts(candidates, start, high)
        score, cut = _best_of_vector(cuts, keys, high, node, nothing_outside, workspace.ones)
        if score > best_score or (score == best_score and cut < best_cut):
            best_score = score
            best_cut = cut
    return best_score, best_cut


@inline
def refine_cut(
    keys: Array,
    low: float,
    high: float,
    node: NodeStatistics,
    workspace: VectorSearchWorkspace,
    best_score: float,
    best_cut: float,
) -> tuple[float, float]:
    """Improve on the best cut of a sample, and return the new score and cut. `keys` is as in `search_by_vectors`.

    `lower` and `upper` are always the nearest cuts already tried on either side of the best. Each round keeps only the
    rows strictly between them, in the window, and scores sixteen cuts there.
    """
    sampled_cuts = workspace.sampled_cuts[: _sample_size(keys, workspace)]
    if high - low <= len(sampled_cuts):
        return best_score, best_cut
    _sample_cuts(keys, low, high, sampled_cuts)
    lower = low - 1
    upper = high
    for cut in sampled_cuts:
        lower = max(lower, cut if cut < best_cut else lower)
        upper = min(upper, cut if cut > best_cut else upper)
    for run in range(len(node.run_stops)):
        workspace.left_run_sums[run] = 0
    outside = _RowsOutside(workspace.left_run_sums, 0.0, 0.0, len(keys))

    # The loop ends once the best cut is the only whole number between the two.
    while upper - lower > 2:
        keys, outside = _narrow_window(keys, node, lower, upper, outside, workspace)
        node = _window_statistics(node, workspace)
        stride = np.ceil((upper - lower - 1) / WIDTH)
        has_few_rows = len(keys) <= WIDTH
        evenly_spaced = simd.multiply_add(_lane_numbers(), simd.splat(stride), simd.splat(lower + stride))
        cuts = _load_cuts(keys, 0, upper) if has_few_rows else evenly_spaced
        score, cut = _best_of_vector(cuts, keys, upper, node, outside, workspace.ones)
        if score >= best_score:
            best_score = score
            best_cut = cut
        if has_few_rows or stride == 1:
            break
        lower = max(lower, _highest_below(cuts, best_cut))
        upper = min(upper, _lowest_above(cuts, best_cut))
    return best_score, best_cut


# Choosing the cuts.


@inline
def _lane_numbers() -> Any:
    return simd.load(_LANE_NUMBERS, 0)


@inline
def _load_cuts(candidates: Array, start: int, high: float) -> Any:
    """Return sixteen candidates. Lanes that were read from the padding get `high`, which is never a valid cut."""
    is_inside = simd.less(_lane_numbers(), float(len(candidates) - start))
    return simd.where(is_inside, simd.load(candidates, start), high)


@inline
def _sample_size(keys: Array, workspace: VectorSearchWorkspace) -> int:
    wanted = (1 + len(keys) // _ROWS_PER_SAMPLED_VECTOR) * WIDTH
    return min(len(workspace.sampled_cuts), wanted)


@inline
def _sample_cuts(keys: Array, low: float, high: float, cuts: Array) -> None:
    """Fill `cuts` with the keys of evenly spaced rows, and with the two outermost cuts."""
    count = len(cuts) - 2
    stride = len(keys) / count
    for index in range(count):
        cuts[index] = keys[np.uint64(np.int64((index + 0.5) * stride))]
    cuts[count] = low
    cuts[count + 1] = high - 1


@inline
def _highest_below(cuts: Any, limit: float) -> float:
    negated = simd.where(simd.less(cuts, limit), simd.subtract(0.0, cuts), np.inf)
    return -simd.reduce_min(negated)


@inline
def _lowest_above(cuts: Any, limit: float) -> float:
    return simd.reduce_min(simd.where(simd.less(limit, cuts), cuts, np.inf))


# The window.


@inline
def _zero_unless(condition: bool, number: float) -> float:
    """Select without a branch, by multiplying by 0 or 1. The processor could not predict these conditions."""
    return number * condition


@inline
def _narrow_window(
    keys: Array,
    node: NodeStatistics,
    lower: float,
    upper: float,
    outside: _RowsOutside,
    workspace: VectorSearchWorkspace,
) -> tuple[Array, _RowsOutside]:
    """Copy the rows with `lower < key < upper` to the window, and add those to their left to the rows outside.

    Returns the window's keys and the new totals. The rows may already be in the window, and are then moved in place.
    """
    window = workspace.window
    left_weight = outside.left_weight
    left_count = 0
    kept = 0
    start = np.uint64(0)
    for run in range(len(node.run_stops)):
        stop = np.uint64(node.run_stops[run])
        left_sum = 0.0
        for row in range(start, stop):
            key = keys[row]
            weighted_target = node.weighted_targets[row]
            weight = node.weights[row]
            is_left = key <= lower
            left_sum += _zero_unless(is_left, weighted_target)
            left_weight += _zero_unless(is_left, weight)
            left_count += int(is_left)
            # Branchless compaction.
            window[_KEYS, np.uint64(kept)] = key
            window[_WEIGHTED_TARGETS, np.uint64(kept)] = weighted_target
            window[_WEIGHTS, np.uint64(kept)] = weight
            kept += int((lower < key) & (key < upper))
        workspace.window_run_stops[run] = kept
        outside.left_run_sums[run] += left_sum
        start = stop
    totals = _RowsOutside(outside.left_run_sums, left_weight, outside.left_count + left_count, outside.node_count)
    return window[_KEYS, :kept], totals


@inline
def _window_statistics(node: NodeStatistics, workspace: VectorSearchWorkspace) -> NodeStatistics:
    """Return statistics with the window's rows, and the whole node's totals."""
    return NodeStatistics(
        workspace.window[_WEIGHTED_TARGETS],
        workspace.window[_WEIGHTS],
        workspace.window_run_stops[: len(node.run_stops)],
        node.run_sums,
        node.total_weight,
        node.is_regression,
        node.min_rows,
        node.uses_entropy,
        node.x_log_x_table,
    )


# Scoring sixteen cuts. Each vector has a lane for each cut.


@inline
def _best_of_vector(
    cuts: Any, keys: Array, high: float, node: NodeStatistics, outside: _RowsOutside, ones: Array
) -> tuple[float, float]:
    """Return the best score of the cuts below `high`, or NO_SPLIT, and the lowest cut that has it."""
    left_terms = simd.splat(0.0)
    right_terms = simd.splat(0.0)
    left_weights = simd.splat(0.0)
    start = 0
    for run in range(len(node.run_stops)):
        stop = node.run_stops[run]
        initial = outside.left_run_sums[run]
        if node.is_regression:
            left_sums, left_weights = _left_sums_and_weights(cuts, keys, node, initial, outside.left_weight)
        else:
            left_sums = _left_sums(cuts, keys, node.weighted_targets, start, stop, initial)
            left_weights = simd.add(left_weights, left_sums)
        right_sums = simd.subtract(node.run_sums[run], left_sums)
        left_terms = simd.multiply_add(left_sums, left_sums, left_terms)
        right_terms = simd.multiply_add(right_sums, right_sums, right_terms)
        start = stop

    is_valid = simd.less(cuts, high) & simd.less(0.0, left_weights)
    if node.min_rows > 1:
        left_counts = _left_sums(cuts, keys, ones, 0, len(keys), outside.left_count)
        is_valid &= simd.less_equal(float(node.min_rows), left_counts)
        is_valid &= simd.less_equal(left_counts, float(outside.node_count - node.min_rows))

    min_weight = MIN_WEIGHT_FRACTION * node.total_weight
    right_weights = simd.maximum(simd.subtract(node.total_weight, left_weights), min_weight)
    # The two sides' fractions are put over one denominator, which saves a division.
    numerators = simd.multiply_add(left_terms, right_weights, simd.multiply(right_terms, left_weights))
    scores = simd.divide(numerators, simd.multiply(left_weights, right_weights))
    losses = simd.where(is_valid, simd.subtract(0.0, scores), np.inf)
    least_loss = simd.reduce_min(losses)
    best_cuts = simd.where(simd.less_equal(losses, least_loss), cuts, np.inf)
    return -least_loss, simd.reduce_min(best_cuts)


@inline
def _add_if_left(sums: Any, cuts: Any, key: float, number: float) -> Any:
    return simd.where(simd.less_equal(key, cuts), simd.add(sums, number), sums)


@inline
def _left_sums(cuts: Any, keys: Array, numbers: Array, start: int, stop: int, initial: float) -> Any:
    """Sum the numbers of the rows from `start` to `stop` that go left. Two sums take turns, so neither waits."""
    even_sums = simd.splat(initial)
    odd_sums = simd.splat(0.0)
    row = np.uint64(start)
    one = np.uint64(1)
    while row + one < np.uint64(stop):
        even_sums = _add_if_left(even_sums, cuts, keys[row], numbers[row])
        odd_sums = _add_if_left(odd_sums, cuts, keys[row + one], numbers[row + one])
        row += one + one
    # If no row is left over, an infinite key goes left of no cut.
    last_row = np.uint64(max(stop - 1, 0))
    last_key = keys[last_row] if row < np.uint64(stop) else np.inf
    return simd.add(_add_if_left(even_sums, cuts, last_key, numbers[last_row]), odd_sums)


@inline
def _left_sums_and_weights(
    cuts: Any, keys: Array, node: NodeStatistics, initial_sum: float, initial_weight: float
) -> tuple[Any, Any]:
    """Sum the weighted targets, and the weights, of all the rows that go left."""
    sums = simd.splat(initial_sum)
    weights = simd.splat(initial_weight)
    for row in range(len(keys)):
        sums = _add_if_left(sums, cuts, keys[row], node.weighted_targets[row])
        weights = _add_if_left(weights, cuts, keys[row], node.weights[row])
    return sums, weights
