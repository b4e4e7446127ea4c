"""Putting a node's categories in an order, so that a subset of them can be found as a cut.

For regression or two classes, the best subset is a cut in the order of the categories' means (Breiman et al., 1984).
For more classes, several orders are tried. A missing value counts as one more category.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.growing.impurity import NO_SPLIT, NodeStatistics, run_start, run_term, side_score
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline
from vicinal_models.compute.simd import lowest_bit

# An *ordering* of 0 or more is a run, and sorts the categories by their means in that run. There are two others.
# This one puts the best of all subsets first, if there are few enough categories to try them all.
BY_BEST_SUBSET = -1
# This one keeps the order of the codes, for a multiway split.
BY_CODE = -2

_MAX_CATEGORIES_FOR_ALL_SUBSETS = 10


class CategoryHistogram(NamedTuple):
    """A workspace for the categories of one column in one node. The first three arrays are indexed by rank."""

    # All 0 between uses.
    weights: Array
    # The sums of weighted targets, which become the means to sort by. `order_categories` leaves positions here.
    sums: Array
    # Counts of rows or, in the search of all subsets, indices in `present`.
    counts: Array
    # The ranks that the node has.
    present: Array
    # (categories + 1, runs), for the search of all subsets: each category's run sums, and then the subset's.
    run_sums: Array

    @classmethod
    def allocate(cls, max_rank: int, max_runs: int) -> CategoryHistogram:
        return cls(
            weights=np.zeros(max_rank + 1),
            sums=np.empty(max_rank + 1),
            counts=np.empty(max_rank + 1, np.int64),
            present=np.empty(max_rank + 1, np.int64),
            run_sums=np.empty((_MAX_CATEGORIES_FOR_ALL_SUBSETS + 1, max_runs)),
        )


class OrderedCategories(NamedTuple):
    category_count: int
    # Only for BY_CODE: the score of a branch for each category, and the sum of `x_log_x` of the branches' weights.
    multiway_score: float
    branch_terms: float


@inline
def order_categories(
    keys: Array, node: NodeStatistics, ordering: int, histogram: CategoryHistogram
) -> OrderedCategories:
    """Replace each rank in `keys`, of (rows,), by its category's position in the ordering, counted from 0."""
    weights = histogram.weights
    sums = histogram.sums
    count = 0
    for row in range(len(keys)):
        row_rank = _rank_of(keys[row])
        # Branchless compaction.
        histogram.present[np.uint64(count)] = row_rank
        count += int(weights[row_rank] == 0)
        weights[row_rank] += node.weights[row]
    present = histogram.present[:count]
    for rank in present:
        sums[rank] = 0

    multiway_score = 0.0
    branch_terms = 0.0
    if ordering >= 0:
        for row in range(run_start(node, ordering), node.run_stops[ordering]):
            sums[_rank_of(keys[np.uint64(row)])] += node.weighted_targets[np.uint64(row)]
    elif ordering == BY_CODE:
        multiway_score, branch_terms = _score_multiway(keys, node, histogram, count)
    elif 2 < count <= _MAX_CATEGORIES_FOR_ALL_SUBSETS:
        _mark_best_subset(keys, node, histogram, count)

    for rank in present:
        sums[rank] /= weights[rank]
        weights[rank] = 0
    _shell_sort(present, sums)
    for position in range(count):
        sums[present[position]] = position
    for row in range(len(keys)):
        keys[row] = sums[_rank_of(keys[row])]
    return OrderedCategories(count, multiway_score, branch_terms)


@inline
def sort_by_rank(histogram: CategoryHistogram, count: int) -> None:
    """Sort `histogram.present` by rank again, after `order_categories`. The categories keep their positions."""
    # The weights are all 0, so the ranks themselves decide.
    _shell_sort(histogram.present[:count], histogram.weights)


@inline
def position_of(histogram: CategoryHistogram, rank: int) -> float:
    """Return the key that the last ordering gave to a category."""
    return histogram.sums[rank]


@inline
def _rank_of(key: float) -> Any:
    """Turn a key into an index. The processor converts to a signed integer more quickly."""
    return np.uint64(np.int64(key))


@inline
def _shell_sort(ranks: Array, values: Array) -> None:
    """Sort ranks in place by `values[rank]`, and equal values by rank. Unlike NumPy's sort, this allocates nothing."""
    count = len(ranks)
    stride = 1
    while 3 * stride + 1 < count // 2:
        stride = 3 * stride + 1
    while stride > 0:
        for start in range(stride, count):
            rank = ranks[start]
            position = start
            while position >= stride:
                earlier = ranks[np.uint64(position - stride)]
                value = values[np.uint64(rank)]
                earlier_value = values[np.uint64(earlier)]
                if earlier_value < value or (earlier_value == value and earlier < rank):
                    break
                ranks[np.uint64(position)] = earlier
                position -= stride
            ranks[np.uint64(position)] = rank
        stride //= 3


@inline
def _score_multiway(keys: Array, node: NodeStatistics, histogram: CategoryHistogram, count: int) -> tuple[float, float]:
    """Return the score by entropy of a branch for each category, and the branch terms. It leaves `sums` at 0.

    As in C4.5, at least two of the branches must have `min_rows`.
    """
    branch_terms = 0.0
    for rank in histogram.present[:count]:
        branch_terms += run_term(histogram.weights[rank], node)
        histogram.counts[rank] = 0
    terms = 0.0
    large_branches = 0
    start = 0
    for stop in node.run_stops:
        for row in range(start, stop):
            rank = int(keys[row])
            histogram.sums[rank] += node.weighted_targets[row]
            histogram.counts[rank] += 1
            large_branches += int(histogram.counts[rank] == node.min_rows)
        # A category's first row takes its term and clears its sum, so that its other rows add 0.
        for row in range(start, stop):
            rank = int(keys[row])
            terms += run_term(histogram.sums[rank], node)
            histogram.sums[rank] = 0
        start = stop
    score = terms - branch_terms if large_branches >= 2 else NO_SPLIT
    return score, branch_terms


@inline
def _mark_best_subset(keys: Array, node: NodeStatistics, histogram: CategoryHistogram, count: int) -> None:
    """Give the categories of the best subset a mean of -1, so that they sort before the others, whose mean is 0."""
    run_sums = histogram.run_sums
    run_count = len(node.run_stops)
    for index in range(count + 1):
        for run in range(run_count):
            run_sums[index, run] = 0
    index_of_rank = histogram.counts
    for index in range(count):
        index_of_rank[histogram.present[index]] = index
    for run in range(run_count):
        for row in range(run_start(node, run), node.run_stops[run]):
            run_sums[index_of_rank[int(keys[row])], run] += node.weighted_targets[row]

    subset = _best_subset(run_sums, count, node)
    for index in range(count):
        if _has_member(subset, index):
            rank = histogram.present[index]
            histogram.sums[rank] = -histogram.weights[rank]


@inline
def _has_member(subset: int, index: int) -> bool:
    """A subset is a bit set, with a bit for each category."""
    return (subset >> index & 1) == 1


@inline
def _best_subset(run_sums: Array, count: int, node: NodeStatistics) -> int:
    """Return the best subset to send left. `run_sums[count]` starts at 0, and holds the current subset's sums.

    The subsets come in the order of a Gray code, in which step i adds or removes the one category `lowest_bit(i)`.
    The last category always stays right, since a subset and its complement are the same split.
    """
    best_score = NO_SPLIT
    best_subset = 0
    subset = 0
    for step in range(1, 1 << (count - 1)):
        changed = lowest_bit(step)
        subset ^= 1 << changed
        was_added = _has_member(subset, changed)
        left_terms = 0.0
        right_terms = 0.0
        left_weight = 0.0
        for run in range(len(node.run_stops)):
            change = run_sums[changed, run]
            run_sums[count, run] += change if was_added else -change
            left_sum = run_sums[count, run]
            left_terms += run_term(left_sum, node)
            right_terms += run_term(node.run_sums[run] - left_sum, node)
            left_weight += left_sum
        right_weight = node.total_weight - left_weight
        score = side_score(left_terms, left_weight, node) + side_score(right_terms, right_weight, node)
        if score > best_score:
            best_score = score
            best_subset = subset
    return best_subset
