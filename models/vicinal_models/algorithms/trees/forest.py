"""Random forests (Breiman, 2001)."""

import math
import threading
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.trees.base import NO_LIMIT, Averaged, MaxDepth, MinRows, gains_by_column, importances
from vicinal_models.algorithms.trees.form import MAX_NODES, Trees
from vicinal_models.algorithms.trees.grow import Grower
from vicinal_models.algorithms.trees.ranks import rank
from vicinal_models.algorithms.trees.splits import Rules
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

_MOST_OUT_OF_BAG = 20_000


class ForestParameters(Parameters):
    trees: int = Field(100, ge=1, le=10_000, description="How many.")
    max_depth: MaxDepth = None
    min_rows: MinRows = 1
    columns: Annotated[int, Field(ge=1)] | Literal["sqrt", "third", "all"] | None = Field(
        None, description="How many each split draws from; all is bagging. Default: sqrt, or third for regression."
    )


class RandomForest(Averaged[ForestParameters]):
    """The mean of many trees, each grown on a resample of the rows with a few columns drawn for each split."""

    name = "random_forest"
    Params = ForestParameters

    @classmethod
    def fit(cls, params: ForestParameters, table: Table, target: Target, context: Context) -> Fitted:
        """Each tree has its own seed, so threads change nothing. Weights set the rows' chances of being drawn.

        Records are drawn with all their copies, so that a row which is out of a bag has no copy in it.
        """
        width, wanted = len(table.columns), params.columns or ("sqrt" if target.class_count else "third")
        named = {"sqrt": math.isqrt(width), "third": -(-width // 3), "all": width}
        if (tries := wanted if isinstance(wanted, int) else named[wanted]) > width:
            raise InputError(f"`columns` is {tries}, but there are only {width} features.")
        ranks, order = rank(table, target)
        rules = Rules(not target.class_count, tries, params.min_rows, params.max_depth or NO_LIMIT, is_exact=False)
        records = target.take(order).record_codes()
        sizes, chances = np.bincount(records), np.empty(0)
        if target.weights is not None:
            chances = np.cumsum(np.bincount(records, target.weights[order]) / sizes)
        random, tick, own = context.random(), context.counter(params.trees), threading.local()
        seeds, watched = (
            random.integers(2**63, size=(params.trees, 2)).tolist(),
            sample_rows(_MOST_OUT_OF_BAG, len(order), random),
        )

        def grow(tree: int) -> tuple[Trees, Array, Array]:
            own.grower = getattr(own, "grower", None) or Grower(ranks, rules, target.class_count)
            counts = _bootstrap(len(sizes), chances, np.array(seeds[tree][:1], np.uint64))
            if target.records is not None:
                counts = counts[records]
            grown = own.grower.grow(counts, seeds[tree][1])
            nodes = len(grown.trees.columns) * params.trees
            check_size(nodes, "The forest's nodes", "Raise `min_rows`, or lower `trees` or `max_depth`.", MAX_NODES)
            tick()
            return grown.trees, gains_by_column(width, grown.trees, grown.gains), counts[watched] > 0

        each_tree, gains, in_bag = zip(*parallel_map(grow, range(params.trees)), strict=True)
        trees, details = Trees.joined(each_tree), importances(table.columns, np.sum(gains, axis=0))
        fitted = Fitted(params.model_copy(update={"columns": tries}), {"trees": trees._asdict()}, details)
        # A heavy row is in nearly every bag, so with weights the others would give a slanted estimate.
        if target.weights is not None or params.trees < 20:
            return fitted
        return fitted._replace(out_of_bag=partial(cls._out_of_bag, fitted, table, target, order[watched], in_bag))

    @classmethod
    def _out_of_bag(
        cls, fitted: Fitted, table: Table, target: Target, rows: Array, in_bag: tuple[Array, ...]
    ) -> tuple[Array, Estimate]:
        """Each row's answer from the trees that were grown without it."""
        forest, skips = cls.predictor(fitted, table, target), np.stack(in_bag, axis=1)
        rows, skips = rows[~skips.all(axis=1)], skips[~skips.all(axis=1)]

        def some(start: int, stop: int) -> Array:
            sums = forest._walker.sums(table.values[rows[start:stop]], skips[start:stop])
            voters = np.maximum(pad_to_tiles((~skips[start:stop]).sum(axis=1)), 1)
            return to_rows(forest._means(sums, voters[:, None]), stop - start)

        means = np.concatenate(map_chunks(some, len(rows), forest.chunk_rows))
        return rows, Estimate(means.argmax(axis=1).astype(np.int32), means) if target.class_count else Estimate(
            means[:, 0]
        )


@kernel
def _bootstrap(rows: int, cumulative_chances: Array, random: Array) -> Array:
    """How often each row is drawn."""
    counts = np.zeros(rows)
    for _ in range(rows):
        if len(cumulative_chances):
            counts[np.searchsorted(cumulative_chances, random_fraction(random) * cumulative_chances[-1])] += 1
        else:
            counts[np.uint64(random_index(random, rows))] += 1
    return counts
