"""Averaged one-dependence estimators (Webb, Boughton and Wang, 2005)."""

import math
from collections.abc import Sequence

import numpy as np

from vicinal_models.base import Context, Fitted
from vicinal_models.bayes.densities import log_shares
from vicinal_models.bayes.discretiser import DiscreteParameters, discretise
from vicinal_models.bayes.generative import Generative
from vicinal_models.bayes.pairs import pair_counts
from vicinal_models.binning import Bins
from vicinal_models.kernels import Array, kernel
from vicinal_models.lanes import WIDTH
from vicinal_models.schema import Column, Table, Target
from vicinal_models.scoring import rows_at_once
from vicinal_models.state import State, stored_indexes, stored_numbers
from vicinal_models.tiles import log_sums


class Aode(Generative[DiscreteParameters]):
    """The mean of several Bayes models, in each of which all the columns depend on the class and on one column."""

    name = "aode"
    Params = DiscreteParameters

    @classmethod
    def fit(cls, params: DiscreteParameters, table: Table, target: Target, context: Context) -> Fitted:
        """`tables[class, parent's slot, child's slot]` is log p(child | parent, class); where the two slots are
        the same, it is log p(parent, class). So a parent's estimate is a plain sum over the row's slots.
        """
        bins = discretise(table, target, params.bins, context)
        context.report(0.4)
        counts = pair_counts(bins, bins.states(table.values), target)
        alone, slots = np.diagonal(counts, axis1=1, axis2=2), np.arange(bins.starts[-1])
        present = np.add.reduceat(alone.sum(axis=0), bins.starts[:-1]) + params.smoothing * target.classes * bins.sizes
        tables = log_shares(counts, bins, params.smoothing)
        tables[:, slots, slots] = np.log((alone + params.smoothing) / np.repeat(present, bins.sizes + 1))
        tables[:, :, bins.starts[1:] - 1] = 0
        state = {"totals": target.totals(), "tables": tables, "seen": alone.any(axis=0).astype(np.int32)}
        return Fitted(params, state | bins.to_state(), {"cuts": bins.described()})

    def __init__(self, params: DiscreteParameters, columns: Sequence[Column], classes: int, state: State) -> None:
        self._read_priors(state, classes)
        self._bins = Bins.load(state, columns, range(len(columns)))
        slots = self._bins.starts[-1]
        self._tables = stored_numbers(state, "tables", classes, slots, slots)
        self._seen = stored_indexes(state, "seen", 2, slots)
        self._runs, self.piece = np.arange(classes + 1) * len(columns), rows_at_once(classes * len(columns))

    def score(self, values: Array) -> Array:
        terms = _by_parent(self._bins.states(values), self._bins.starts, self._tables, self._seen, self.log_priors)
        return log_sums(terms, self._runs)


@kernel
def _by_parent(states: Array, starts: Array, tables: Array, seen: Array, log_priors: Array) -> Array:
    """Tiles with each class's terms side by side. Each value seen in training is a parent; if none is, the prior."""
    width, rows = states.shape
    terms = np.full((-(-rows // WIDTH), len(tables) * width, WIDTH), -np.inf)
    slots = np.empty(width, np.uint64)
    for row in range(rows):
        parents = 0
        for column in range(width):
            slots[column] = starts[column] + states[column, row]
            parents += seen[slots[column]]
        log_share = -math.log(max(parents, 1))
        for label in range(len(tables)):
            if not parents:
                terms[row // WIDTH, label * width, row % WIDTH] = log_priors[label]
            for column in range(width):
                parent = slots[column]
                if seen[parent]:
                    total = log_share
                    for child in slots:
                        total += tables[label, parent, child]
                    terms[row // WIDTH, label * width + column, row % WIDTH] = total
    return terms
