"""Averaged one-dependence estimators (AODE)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.bayes.counting import PairCounts, check_slot_counts, count_pairs, select_bins
from vicinal_models.algorithms.bayes.discretiser import discretise
from vicinal_models.algorithms.bayes.parameters import DiscreteParameters
from vicinal_models.algorithms.generative import GenerativeClassifier
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import from_rows, log_sum_exp, rows_per_chunk
from vicinal_models.core.context import Context
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_indexes, stored_level, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.features.binning import Bins
from vicinal_models.solvers.densities import count_slots, log_probabilities


class _UnpairedColumns(NamedTuple):
    """The columns with too many categories to be paired. They depend on the class alone, as in naive Bayes."""

    bins: Bins
    # log p(slot | class), as (classes, slots).
    tables: Array


class Aode(GenerativeClassifier[DiscreteParameters]):
    """Averages Bayes models in each of which all the columns depend on the class and on one other column.

    Numeric columns are first discretised. Each column in turn is the parent of all the others, which gives one estimate
    of p(row, class), and the answer uses the mean of those. A value that is missing, or that training never saw, is no
    parent. Training only counts pairs of values, with no search for a structure.

    Reference: Webb, Boughton and Wang, Not So Naive Bayes: Aggregating One-Dependence Estimators (2005).

    It learns an exclusive or, which naive Bayes cannot:

    >>> table = {"a": [0, 0, 1, 1] * 5, "b": [0, 1, 0, 1] * 5, "lamp": ["off", "on", "on", "off"] * 5}
    >>> model = client.train("switches", table, "lamp", algorithm="aode")
    >>> client.predict(model, {"a": [0, 1], "b": [1, 1]}).values.tolist()
    ['on', 'off']
    """

    name = "aode"
    Params = DiscreteParameters

    @classmethod
    def fit(cls, params: DiscreteParameters, table: Table, target: Target, context: Context) -> Fitted:
        bins = discretise(table, target, params.bins, context)
        context.report(0.4)
        states = bins.transform(table.values)
        pairs = count_pairs(bins, states, target)
        is_seen = np.diagonal(pairs.counts, axis1=1, axis2=2).any(axis=0)
        state: State = {
            "totals": target.class_totals(),
            "tables": _pair_tables(pairs, params.smoothing),
            "seen": is_seen.astype(np.int32),
        }
        unpaired = _other_indices(pairs.indices, len(table.columns))
        if unpaired:
            tables = _unpaired_tables(select_bins(bins, unpaired), states[unpaired], target, params.smoothing)
            state["unpaired"] = {"places": np.array(unpaired, np.int32), "logs": tables}
        return Fitted(params, state | bins.to_state(), {"cuts": bins.cuts_by_name()})

    def __init__(self, params: DiscreteParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        self.chunk_rows = rows_per_chunk(task.class_count * len(columns))
        self._load_priors(state, task.class_count)
        all_bins = Bins.load(state, columns, range(len(columns)))
        self._paired_bins = all_bins
        self._unpaired: _UnpairedColumns | None = None
        if "unpaired" in state:
            level = stored_level(state, "unpaired")
            unpaired = stored_indexes(level, "places", len(columns), None).tolist()
            bins = select_bins(all_bins, unpaired)
            self._unpaired = _UnpairedColumns(bins, stored_numbers(level, "logs", task.class_count, bins.starts[-1]))
            self._paired_bins = select_bins(all_bins, _other_indices(unpaired, len(columns)))
        slots = self._paired_bins.starts[-1]
        self._tables = stored_numbers(state, "tables", task.class_count, slots, slots)
        self._is_seen = stored_indexes(state, "seen", 2, slots)
        terms_per_class = max(len(self._paired_bins.sizes), 1)
        self._class_starts = np.arange(task.class_count + 1) * terms_per_class

    def score(self, table: Table) -> Array:
        bins = self._paired_bins
        terms = _parent_terms(bins.transform(table.values), bins.starts, self._tables, self._is_seen, self.log_priors)
        scores = log_sum_exp(terms, self._class_starts)
        if self._unpaired is not None:
            bins, tables = self._unpaired
            for start, states in zip(bins.starts[:-1], bins.transform(table.values), strict=True):
                scores += from_rows(tables[:, start + states].T)
        return scores


def _other_indices(indices: list[int], count: int) -> list[int]:
    return sorted(set(range(count)) - set(indices))


def _pair_tables(pairs: PairCounts, smoothing: float) -> Array:
    """Return log p(child | parent, class), as (classes, the parent's slot, the child's slot).

    The diagonal holds log p(parent, class), and a missing child has 0. So one parent's estimate of log p(row, class) is
    a plain sum over the row's slots.
    """
    if not pairs.indices:
        return pairs.counts
    bins = pairs.bins
    class_count = len(pairs.counts)
    tables = log_probabilities(pairs.counts, bins, smoothing)

    slot_counts = np.diagonal(pairs.counts, axis1=1, axis2=2)
    column_totals = np.add.reduceat(slot_counts.sum(axis=0), bins.starts[:-1]) + smoothing * class_count * bins.sizes
    slots = np.arange(bins.starts[-1])
    tables[:, slots, slots] = np.log((slot_counts + smoothing) / np.repeat(column_totals, bins.sizes + 1))
    missing_slots = bins.starts[1:] - 1
    tables[:, :, missing_slots] = 0
    return tables


def _unpaired_tables(bins: Bins, states: Array, target: Target, smoothing: float) -> Array:
    """Return log p(slot | class), as (classes, slots)."""
    check_slot_counts(bins, target.class_count)
    counts = count_slots(states, bins.starts, target.values, target.row_weights(), target.class_count)
    return log_probabilities(counts, bins, smoothing)


@kernel
def _parent_terms(states: Array, starts: Array, tables: Array, is_seen: Array, log_priors: Array) -> Array:
    """Return the log of each parent's term in the mean, as tiles of (blocks, classes * max(columns, 1), 16).

    `states`, of (columns, rows), and `starts` are from one `Bins`. `tables` is from `_pair_tables`, and `is_seen` has 1
    for each slot that can be a parent. Each class's terms are side by side, and their exponentials sum to
    p(row, class). A row with no parent gets the prior as its first term. Unused terms and the padding are -inf.
    """
    column_count, rows = states.shape
    terms_per_class = max(column_count, 1)
    blocks = (rows + WIDTH - 1) // WIDTH
    terms = np.full((blocks, len(tables) * terms_per_class, WIDTH), -np.inf)
    slots = np.empty(column_count, np.uint64)
    for row in range(rows):
        block = row // WIDTH
        lane = row % WIDTH
        parent_count = 0
        for column in range(column_count):
            slots[column] = starts[column] + states[column, row]
            parent_count += is_seen[slots[column]]
        log_weight = -math.log(max(parent_count, 1))
        for label in range(len(tables)):
            first_term = label * terms_per_class
            if parent_count == 0:
                terms[block, first_term, lane] = log_priors[label]
            for column in range(column_count):
                parent = slots[column]
                if is_seen[parent]:
                    total = log_weight
                    for child in slots:
                        total += tables[label, parent, child]
                    terms[block, first_term + column, lane] = total
    return terms
