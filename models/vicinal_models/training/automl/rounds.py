"""The rounds of successive halving: first on growing samples of the rows, and then on more and more folds."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import evenly_spaced
from vicinal_models.evaluation.splitters import selection_folds, stratified_order, training_rows
from vicinal_models.training.automl.trials import Split

_FIRST_SAMPLE_ROWS = 500
_SAMPLE_GROWTH = 4
_HELD_OUT_FOR_SAMPLES = 2000
_FEWEST_HELD_OUT = 500
# Cross-validation is repeated with new folds, up to three times, until so many answers have been scored.
_ENOUGH_HELD_OUT = 5000
_MOST_REPEATS = 3


class Round(NamedTuple):
    """The splits on which each remaining candidate is tried."""

    splits: list[Split]
    # If so, it fits on a sample, and its result replaces the last round's. Otherwise its folds add to the earlier ones.
    is_sample: bool

    @property
    def fitted_rows(self) -> int:
        return len(self.splits[0].training)

    @property
    def held_out_rows(self) -> int:
        return sum(len(split.held_out) for split in self.splits)


def plan_rounds(table: Table, target: Target, seed: int) -> Iterator[Round]:
    folds = selection_folds(table, target, seed)
    last_fold = folds[-1]
    rows = training_rows(target, last_fold)
    order = rows[stratified_order(table.take(rows), target.take(rows), seed)]
    sample_size = _FIRST_SAMPLE_ROWS
    while 2 * sample_size <= len(rows):
        sample = np.sort(evenly_spaced(order, sample_size))
        yield Round([Split(sample, evenly_spaced(last_fold, _HELD_OUT_FOR_SAMPLES))], is_sample=True)
        sample_size *= _SAMPLE_GROWTH

    # First enough folds to score by, then two more, then the rest.
    first_count = math.ceil(_FEWEST_HELD_OUT / len(last_fold))
    folds_by_round = [folds[-first_count:], folds[-first_count - 2 : -first_count], folds[: -first_count - 2]]
    if not target.has_groups_or_times:
        repeats = min(_ENOUGH_HELD_OUT // len(table), _MOST_REPEATS)
        for repeat in range(1, repeats + 1):
            # The seed's lowest bit is left alone, since early stopping flips that one.
            folds_by_round.append(selection_folds(table, target, seed ^ (repeat << 1)))
    for own_folds in folds_by_round:
        if own_folds:
            yield Round([Split(training_rows(target, fold), fold) for fold in own_folds], is_sample=False)
