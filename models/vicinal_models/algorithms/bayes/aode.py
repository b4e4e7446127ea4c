"""Averaged one-dependence estimators (Webb, Boughton and Wang, 2005)."""

import math
from collections.abc import Sequence

import numpy as np

from vicinal_models.algorithms.bayes.discretiser import DiscreteParameters, discretise
from vicinal_models.algorithms.bayes.pairs import PairCounts, pair_counts, some_bins
from vicinal_models.algorithms.generative import GenerativeClassifier
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import from_rows, log_sum_exp, rows_per_chunk
from vicinal_models.core.context import Context
from vicinal_models.core.errors import check_size
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_indexes, stored_level, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.features.binning import Bins
from vicinal_models.solvers.densities import log_probabilities


class Aode(GenerativeClassifier[DiscreteParameters]):
    """The mean of several Bayes models, in each of which all the columns depend on the class and on one column."""

    name = "aode"
    Params = DiscreteParameters

    @classmethod
    def fit(cls, params: DiscreteParameters, table: Table, target: Target, context: Context) -> Fitted:
        """`tables[class, parent's slot, child's slot]` is log p(child | parent, class); where the two slots are
        the same, it is log p(parent, class). So a parent's estimate is a plain sum over the row's slots.

        A column that is `unpaired` depends on the class alone.
        """
        bins = discretise(table, target, params.bins, context)
        context.report(0.4)
        states = bins.transform(table.values)
        pairs = pair_counts(bins, states, target)
        seen = np.diagonal(pairs.counts, axis1=1, axis2=2).any(axis=0).astype(np.int32)
        state: State = {"totals": target.class_totals(), "tables": _pair_tables(pairs, params.smoothing), "seen": seen}
        if unpaired := sorted(set(range(len(table.columns))) - set(pairs.places)):
            logs = _naive_logs(some_bins(bins, unpaired), states[unpaired], target, params.smoothing)
            state["unpaired"] = {"places": np.array(unpaired, np.int32), "logs": logs}
        return Fitted(params, state | bins.to_state(), {"cuts": bins.cuts_by_name()})

    def __init__(self, params: DiscreteParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        self._load_priors(state, classes)
        self._bins = Bins.load(state, columns, range(len(columns)))
        self._unpaired: tuple[Bins, Array] | None = None
        if "unpaired" in state:
            stored = stored_level(state, "unpaired")
            places = stored_indexes(stored, "places", len(columns), None).tolist()
            bins = some_bins(self._bins, places)
            self._unpaired = bins, stored_numbers(stored, "logs", classes, bins.starts[-1])
            self._bins = some_bins(self._bins, sorted(set(range(len(columns))) - set(places)))
        slots, terms = self._bins.starts[-1], max(len(self._bins.sizes), 1)
        self._tables = stored_numbers(state, "tables", classes, slots, slots)
        self._seen = stored_indexes(state, "seen", 2, slots)
        self._runs, self.chunk_rows = np.arange(classes + 1) * terms, rows_per_chunk(classes * len(columns))

    def score(self, table: Table) -> Array:
        terms = _by_parent(
            self._bins.transform(table.values), self._bins.starts, self._tables, self._seen, self.log_priors
        )
        scores = log_sum_exp(terms, self._runs)
        if self._unpaired:
            bins, logs = self._unpaired
            for start, states in zip(bins.starts, bins.transform(table.values), strict=False):
                scores += from_rows(logs[:, start + states].T)
        return scores


def _pair_tables(pairs: PairCounts, smoothing: float) -> Array:
    places, bins, counts = pairs
    if not places:
        return counts
    alone, slots = np.diagonal(counts, axis1=1, axis2=2), np.arange(bins.starts[-1])
    present = np.add.reduceat(alone.sum(axis=0), bins.starts[:-1]) + smoothing * len(counts) * bins.sizes
    tables = log_probabilities(counts, bins, smoothing)
    tables[:, slots, slots] = np.log((alone + smoothing) / np.repeat(present, bins.sizes + 1))
    tables[:, :, bins.starts[1:] - 1] = 0
    return tables


def _naive_logs(bins: Bins, states: Array, target: Target, smoothing: float) -> Array:
    """log p(slot | class), as (classes, slots)."""
    slots = int(bins.starts[-1])
    check_size(
        target.class_count * slots, "A count for each class and category", "Leave out columns with many categories."
    )
    cells = target.values.astype(np.intp) * slots + bins.starts[:-1, None] + states
    counts = np.bincount(cells.ravel(), np.tile(target.row_weights(), len(states)), target.class_count * slots)
    return log_probabilities(counts.reshape(-1, slots), bins, smoothing)


@kernel
def _by_parent(states: Array, starts: Array, tables: Array, seen: Array, log_priors: Array) -> Array:
    """Tiles with each class's terms side by side. Each value seen in training is a parent; if none is, the prior."""
    width, rows = states.shape
    run = max(width, 1)
    terms = np.full((-(-rows // WIDTH), len(tables) * run, WIDTH), -np.inf)
    slots = np.empty(width, np.uint64)
    for row in range(rows):
        parents = 0
        for column in range(width):
            slots[column] = starts[column] + states[column, row]
            parents += seen[slots[column]]
        log_share = -math.log(max(parents, 1))
        for label in range(len(tables)):
            if not parents:
                terms[row // WIDTH, label * run, row % WIDTH] = log_priors[label]
            for column in range(width):
                parent = slots[column]
                if seen[parent]:
                    total = log_share
                    for child in slots:
                        total += tables[label, parent, child]
                    terms[row // WIDTH, label * run + column, row % WIDTH] = total
    return terms
