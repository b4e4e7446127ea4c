"""Choosing a node's split: the best cut of each column that it draws, and then the best of those columns."""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form.stored import LEAF, LEFT, NO_RULE, RIGHT
from vicinal_models.algorithms.trees.growing.categories import (
    BY_BEST_SUBSET,
    BY_CODE,
    CategoryHistogram,
    order_categories,
)
from vicinal_models.algorithms.trees.growing.impurity import (
    NO_SPLIT,
    NodeStatistics,
    chance_gain,
    perfect_score,
    run_term,
    unsplit_score,
)
from vicinal_models.algorithms.trees.growing.ranks import RankedRows, read_keys
from vicinal_models.algorithms.trees.growing.settings import GrowthSettings
from vicinal_models.algorithms.trees.growing.sorted_search import (
    SortedSearchWorkspace,
    prepare_sorted_search,
    search_by_sorting,
)
from vicinal_models.algorithms.trees.growing.vector_search import VectorSearchWorkspace, refine_cut, search_by_vectors
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline
from vicinal_models.compute.simd import WIDTH
from vicinal_models.data.sampling import random_index

# The key of a missing value that goes left. It is below every rank.
MISSING_LEFT_KEY = 0.0

# Up to this many rows, trying every row's key in vectors is quicker than sorting.
_SMALL_NODE_ROWS = 96
# The most classes by whose probabilities a column's categories are ordered.
_MAX_ORDERINGS = 16
# Each further category in a node costs its column a penalty. Without that, a column of ticket numbers always wins.
_CATEGORIES_WITHOUT_PENALTY = 16


class ColumnSplits(NamedTuple):
    """What the search knows of each column while one tree grows."""

    # The column's best split in the current node.
    gains: Array
    cuts: Array
    # How its keys were made: for a numeric column, the side of the missing values; for a categorical one, the ordering.
    orderings: Array
    # C4.5's split information, times the node's weight: the denominator of the gain ratio.
    split_information: Array
    # The columns, shuffled as they are drawn.
    draw_order: Array
    # Nodes come from left to right, so a column that was constant in one is constant in all that stop by this row.
    constant_until: Array

    @classmethod
    def allocate(cls, column_count: int) -> ColumnSplits:
        return cls(
            gains=np.full(column_count, NO_SPLIT),
            cuts=np.empty(column_count),
            orderings=np.empty(column_count, np.int64),
            split_information=np.ones(column_count),
            draw_order=np.arange(column_count),
            constant_until=np.zeros(column_count, np.int64),
        )


class SplitterWorkspace(NamedTuple):
    vectors: VectorSearchWorkspace
    sorting: SortedSearchWorkspace
    histogram: CategoryHistogram
    splits: ColumnSplits
    random_state: Array


class ChosenSplit(NamedTuple):
    column: int
    cut: float
    gain: float
    # For a numeric column.
    missing_side: int
    # For a categorical column: how many categories the node has, and whether each is to get a branch.
    category_count: int
    is_multiway: bool


class _ColumnScore(NamedTuple):
    score: float
    penalty: float
    is_constant: bool


@inline
def choose_column(
    ranked: RankedRows,
    rows: Array,
    stop: int,
    keys: Array,
    node: NodeStatistics,
    settings: GrowthSettings,
    workspace: SplitterWorkspace,
) -> int:
    """Return the column to split by, or LEAF. `rows` is the node's, which end at `stop` among the tree's rows.

    More than `columns_per_split` are drawn only while none of them can split. Of equals, the first drawn wins.
    """
    splits = workspace.splits
    order = splits.draw_order
    is_small = len(keys) <= _SMALL_NODE_ROWS
    if settings.uses_entropy or (settings.is_exact and not is_small):
        prepare_sorted_search(node, workspace.sorting)
    base_score = unsplit_score(node)
    # A small node often has a split that none can beat.
    unbeatable = perfect_score(node) * (1 - 1e-12) if is_small and not settings.is_multiway else np.inf
    best_score = NO_SPLIT
    best_column = LEAF
    drawn = 0
    usable = 0
    total_gain = 0.0
    while drawn < len(order) and (drawn < settings.columns_per_split or best_column == LEAF):
        if best_score >= unbeatable:
            break
        if settings.columns_per_split < len(order) or not settings.is_exact:
            # One step of a Fisher-Yates shuffle.
            other = drawn + random_index(workspace.random_state, len(order) - drawn)
            order[drawn], order[other] = order[other], order[drawn]
        column = order[drawn]
        drawn += 1
        if stop <= splits.constant_until[column]:
            splits.gains[column] = NO_SPLIT
            continue
        score, penalty, is_constant = _search_column(ranked, column, rows, keys, node, settings, workspace)
        splits.gains[column] = score - base_score
        if is_constant:
            splits.constant_until[column] = stop
        elif score > NO_SPLIT:
            usable += 1
            total_gain = total_gain + score - base_score
            if best_column == LEAF or score - penalty > best_score + 1e-13 * abs(best_score):
                best_score = score - penalty
                best_column = column
    if settings.uses_gain_ratio:
        return _best_by_gain_ratio(splits, drawn, usable, total_gain - 1e-9 * node.total_weight, best_column)
    return best_column


@inline
def finish_split(
    ranked: RankedRows,
    column: int,
    continues_parent: bool,
    rows: Array,
    keys: Array,
    node: NodeStatistics,
    settings: GrowthSettings,
    workspace: SplitterWorkspace,
) -> ChosenSplit:
    """Fill `keys` for the chosen column, and return its final cut.

    A multiway split is made by halving its categories again and again. Its whole gain belongs to the first halving.
    """
    ordering = BY_CODE if continues_parent else workspace.splits.orderings[column]
    gain = 0.0 if continues_parent else workspace.splits.gains[column]
    cut = workspace.splits.cuts[column]
    missing_side = NO_RULE
    category_count = 0
    low, high = read_keys(ranked, column, rows, keys)
    if ranked.is_categorical[column]:
        category_count = order_categories(keys, node, ordering, workspace.histogram).category_count
        low = 0.0
        high = category_count - 1.0
        if ordering == BY_CODE:
            cut = category_count // 2 - 1.0
    elif high == ranked.missing_ranks[column]:
        missing_side = ordering
        if missing_side == LEFT:
            low, high = _move_missing_left(keys, high)
    if _samples_cuts(node, settings):
        base_score = unsplit_score(node)
        score, cut = refine_cut(keys, low, high, node, workspace.vectors, base_score + gain, cut)
        gain = score - base_score
    return ChosenSplit(column, cut, gain, missing_side, category_count, ordering == BY_CODE)


@inline
def _best_by_gain_ratio(splits: ColumnSplits, drawn: int, usable: int, total_gain: float, fallback: int) -> int:
    """Return the drawn column with the best gain ratio. As in C4.5, only those with at least the mean gain compete."""
    best_ratio = NO_SPLIT
    best_column = fallback
    for column in splits.draw_order[:drawn]:
        ratio = splits.gains[column] / max(splits.split_information[column], 1e-300)
        if splits.gains[column] * usable >= total_gain and ratio > best_ratio + 1e-12:
            best_ratio = ratio
            best_column = column
    return best_column


@inline
def _search_column(
    ranked: RankedRows,
    column: int,
    rows: Array,
    keys: Array,
    node: NodeStatistics,
    settings: GrowthSettings,
    workspace: SplitterWorkspace,
) -> _ColumnScore:
    """Find a column's best split, and note it in `workspace.splits`.

    Each attempt orders the rows in another way: with the missing values right and then left, or by another ordering
    of the categories.
    """
    splits = workspace.splits
    best_score = NO_SPLIT
    is_constant = False
    category_count = 0
    attempt = 0
    attempt_count = 1
    while attempt < attempt_count:
        low, high = read_keys(ranked, column, rows, keys)
        is_constant = low == high
        if is_constant:
            break
        ordering = RIGHT
        score = NO_SPLIT
        cut = 0.0
        branch_terms = 0.0
        if ranked.is_categorical[column]:
            attempt_count = _ordering_count(node, settings)
            ordering = _pick_ordering(attempt, attempt_count, node, settings, workspace.random_state)
            category_count, score, branch_terms = order_categories(keys, node, ordering, workspace.histogram)
            low = 0.0
            high = category_count - 1.0
        elif high == ranked.missing_ranks[column]:
            attempt_count = 2
            if attempt == 1:
                ordering = LEFT
                low, high = _move_missing_left(keys, high)
        is_binary = ordering != BY_CODE
        if is_binary:
            score, cut = _search_cuts(keys, low, high, node, settings, workspace)
        if score > best_score:
            best_score = score
            splits.cuts[column] = cut
            splits.orderings[column] = ordering
            if settings.uses_gain_ratio:
                if is_binary:
                    branch_terms = _binary_branch_terms(keys, cut, node)
                splits.split_information[column] = run_term(node.total_weight, node) - branch_terms
        attempt += 1
    penalty = 0.0
    if category_count > _CATEGORIES_WITHOUT_PENALTY and not settings.is_multiway:
        penalty = (category_count - _CATEGORIES_WITHOUT_PENALTY) * chance_gain(node)
    return _ColumnScore(best_score, penalty, is_constant)


@inline
def _search_cuts(
    keys: Array, low: float, high: float, node: NodeStatistics, settings: GrowthSettings, workspace: SplitterWorkspace
) -> tuple[float, float]:
    """Return the best score and its cut, by whichever search is quicker."""
    is_sampled = _samples_cuts(node, settings)
    has_few_cuts = len(keys) <= _SMALL_NODE_ROWS or high - low <= WIDTH
    if is_sampled or (has_few_cuts and not settings.uses_entropy):
        return search_by_vectors(keys, low, high, node, workspace.vectors, is_sampled)
    return search_by_sorting(keys, low, high, node, workspace.sorting)


@inline
def _samples_cuts(node: NodeStatistics, settings: GrowthSettings) -> bool:
    return not settings.is_exact and not settings.uses_entropy and len(node.weights) > WIDTH


@inline
def _ordering_count(node: NodeStatistics, settings: GrowthSettings) -> int:
    """Return how many orderings of a column's categories to try: one, or one for each class and then all subsets."""
    run_count = len(node.run_stops)
    if run_count > 2 and settings.is_exact and not settings.is_multiway:
        return min(run_count, _MAX_ORDERINGS) + 1
    return 1


@inline
def _pick_ordering(
    attempt: int, attempt_count: int, node: NodeStatistics, settings: GrowthSettings, random_state: Array
) -> int:
    run_count = len(node.run_stops)
    if settings.is_multiway:
        return BY_CODE
    if run_count <= 2:
        return 0
    tries_every_run = settings.is_exact and run_count <= _MAX_ORDERINGS
    run = attempt if tries_every_run else random_index(random_state, run_count)
    is_last_of_several = attempt > 0 and attempt == attempt_count - 1
    return BY_BEST_SUBSET if is_last_of_several else run


@inline
def _move_missing_left(keys: Array, missing_key: float) -> tuple[float, float]:
    """Give the missing values the lowest key, and return the new lowest and highest."""
    high = MISSING_LEFT_KEY
    for row in range(len(keys)):
        keys[row] = MISSING_LEFT_KEY if keys[row] == missing_key else keys[row]
        high = max(high, keys[row])
    return MISSING_LEFT_KEY, high


@inline
def _binary_branch_terms(keys: Array, cut: float, node: NodeStatistics) -> float:
    """Return the sum of `x_log_x` of the weights on the two sides of a cut."""
    left_weight = 0.0
    for row in range(len(keys)):
        weight = node.weights[row]
        left_weight += weight if keys[row] <= cut else 0.0
    return run_term(left_weight, node) + run_term(node.total_weight - left_weight, node)
