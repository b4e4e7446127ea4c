"""Random forests."""

import math
import threading
from functools import partial
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.trees.base import (
    NO_LIMIT,
    AveragedTrees,
    MaxDepth,
    MinRows,
    gains_by_column,
    importance_details,
)
from vicinal_models.algorithms.trees.form.stored import MAX_NODES, Trees
from vicinal_models.algorithms.trees.growing.grower import TreeGrower
from vicinal_models.algorithms.trees.growing.ranks import rank_rows
from vicinal_models.algorithms.trees.growing.settings import GrowthSettings
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import map_chunks, parallel_map
from vicinal_models.compute.tiles import pad_to_tiles, to_rows
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError, check_size
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.data.sampling import random_fraction, random_index, sample_rows

_MAX_OUT_OF_BAG_ROWS = 20_000
_MIN_TREES_FOR_OUT_OF_BAG = 20


class ForestParameters(Parameters):
    trees: int = Field(100, ge=1, le=10_000, description="The forest has this many trees.")
    max_depth: MaxDepth = None
    min_rows: MinRows = 1
    columns: Annotated[int, Field(ge=1)] | Literal["sqrt", "third", "all"] | None = Field(
        None,
        description="Each split draws this many columns; all is bagging. The default is sqrt, or third for regression.",
    )


class _ForestMember(NamedTuple):
    tree: Trees
    column_gains: Array
    # For each row that is tracked for the out-of-bag estimate, whether this tree was grown on it.
    is_in_bag: Array


class RandomForest(AveragedTrees[ForestParameters]):
    """The mean of many trees, each grown on a resample of the rows with a few columns drawn for each split.

    In a large node, the columns are compared by a sample of their thresholds, and only the winner's is then refined.
    The trees that were grown without a row give its out-of-bag prediction, which validates the forest with no refit.

    Reference: Breiman, Random Forests, Machine Learning 45 (2001).

    >>> table = {"length": np.arange(40.0), "kind": ["short"] * 20 + ["long"] * 20}
    >>> model = client.train("petals", table, "kind", algorithm="random_forest")
    >>> client.predict(model, {"length": [3.0, 35.0]}).values.tolist()
    ['short', 'long']
    """

    name = "random_forest"
    Params = ForestParameters

    @classmethod
    def fit(cls, params: ForestParameters, table: Table, target: Target, context: Context) -> Fitted:
        column_count = len(table.columns)
        settings = GrowthSettings(
            is_regression=not target.task.has_classes,
            columns_per_split=_columns_per_split(params, column_count, target),
            min_rows=params.min_rows,
            max_depth=params.max_depth or NO_LIMIT,
            is_exact=False,
        )
        ranked, order = rank_rows(table, target)
        bootstrap = _Bootstrap(target.take(order))
        random = context.random()
        # Each tree has its own seeds, so the thread count changes nothing.
        seed_pairs = random.integers(2**63, size=(params.trees, 2)).tolist()
        tracked_rows = sample_rows(_MAX_OUT_OF_BAG_ROWS, len(order), random)
        tick = context.counter(params.trees)
        this_thread = threading.local()

        def grow_member(seeds: list[int]) -> _ForestMember:
            bootstrap_seed, growth_seed = seeds
            if not hasattr(this_thread, "grower"):
                this_thread.grower = TreeGrower(ranked, settings, target.class_count)
            counts = bootstrap.draw(bootstrap_seed)
            grown = this_thread.grower.grow(counts, growth_seed)
            expected_nodes = len(grown.tree.columns) * params.trees
            advice = "Raise `min_rows`, or lower `trees` or `max_depth`."
            check_size(expected_nodes, "The forest's nodes", advice, MAX_NODES)
            tick()
            column_gains = gains_by_column(grown.tree, grown.gains, column_count)
            return _ForestMember(grown.tree, column_gains, counts[tracked_rows] > 0)

        members = parallel_map(grow_member, seed_pairs)
        fitted = Fitted(
            params.model_copy(update={"columns": settings.columns_per_split}),
            Trees.concatenate([member.tree for member in members]).to_state(),
            importance_details(table.columns, np.sum([member.column_gains for member in members], axis=0)),
        )
        # A heavy row is in nearly every bag, so with weights the other rows would give a biased estimate.
        if target.weights is not None or params.trees < _MIN_TREES_FOR_OUT_OF_BAG:
            return fitted
        bags = [member.is_in_bag for member in members]
        return fitted._replace(out_of_bag=partial(cls._out_of_bag, fitted, table, target, order[tracked_rows], bags))

    @classmethod
    def _out_of_bag(
        cls, fitted: Fitted, table: Table, target: Target, rows: Array, bags: list[Array]
    ) -> tuple[Array, Estimate]:
        """Return those of the rows that some tree was grown without, and their answers from just those trees."""
        forest = cls.predictor(fitted, table, target)
        is_in_bag = np.stack(bags, axis=1)
        has_estimate = ~is_in_bag.all(axis=1)
        rows = rows[has_estimate]
        is_in_bag = is_in_bag[has_estimate]

        def predict_chunk(start: int, stop: int) -> Array:
            is_excluded = is_in_bag[start:stop]
            sums = forest._predictor.sum_trees(table.values[rows[start:stop]], is_excluded)
            # The tiles' padding must not divide by 0.
            tree_counts = np.maximum(pad_to_tiles((~is_excluded).sum(axis=1)), 1)
            return to_rows(forest._average(sums, tree_counts[:, None]), stop - start)

        means = np.concatenate(map_chunks(predict_chunk, len(rows), forest.chunk_rows))
        if target.task.has_classes:
            return rows, Estimate(means.argmax(axis=1).astype(np.int32), means)
        return rows, Estimate(means[:, 0])


def _columns_per_split(params: ForestParameters, column_count: int, target: Target) -> int:
    wanted = params.columns or ("sqrt" if target.task.has_classes else "third")
    if isinstance(wanted, str):
        return {"sqrt": math.isqrt(column_count), "third": math.ceil(column_count / 3), "all": column_count}[wanted]
    if wanted > column_count:
        raise InputError(f"`columns` is {wanted}, but there are only {column_count} features.")
    return wanted


class _Bootstrap:
    """Resamples of some rows, in which weights set the chances of being drawn.

    A record is drawn with all its copies, so that a row which is out of a bag has no copy in it.
    """

    def __init__(self, target: Target) -> None:
        self._records = target.record_codes()
        self._has_copies = target.records is not None
        self._is_weighted = target.weights is not None
        copy_counts = np.bincount(self._records)
        self._cumulative_weights = np.cumsum(np.bincount(self._records, target.row_weights()) / copy_counts)

    def draw(self, seed: int) -> Array:
        """Return how often each row is drawn."""
        counts = _draw_counts(self._cumulative_weights, self._is_weighted, np.array([seed], np.uint64))
        return counts[self._records] if self._has_copies else counts


@kernel
def _draw_counts(cumulative_weights: Array, is_weighted: bool, random_state: Array) -> Array:
    """Draw as many records as there are, with replacement, and return each one's count as float64 of (records,)."""
    record_count = len(cumulative_weights)
    counts = np.zeros(record_count)
    for _ in range(record_count):
        if is_weighted:
            point = random_fraction(random_state) * cumulative_weights[-1]
            counts[np.searchsorted(cumulative_weights, point)] += 1
        else:
            counts[np.uint64(random_index(random_state, record_count))] += 1
    return counts
