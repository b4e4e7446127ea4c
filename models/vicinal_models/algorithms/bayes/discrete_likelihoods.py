"""The naive Bayes likelihoods that are fitted by counting: categorical, histogram and Bernoulli."""

import numpy as np

from vicinal_models.algorithms.bayes.column_model import (
    ColumnModel,
    ColumnModelSpec,
    ParametersByColumn,
    parameter_by_column,
)
from vicinal_models.algorithms.bayes.counting import check_slot_counts
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import map_chunks
from vicinal_models.core.errors import require
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.core.target import Target
from vicinal_models.features.binning import NO_CUTS, Bins, equal_frequency_cuts
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.solvers import densities

_MIN_CHUNK_ROWS = 4000
_MIN_BIN_WIDTH = 1e-300
# A Bernoulli column's slots are off, on and missing.
_BERNOULLI_SLOTS = 3


class CountedColumns(ColumnModel):
    """The smoothed frequencies of categories or of a histogram's bins. A bin's is divided by its width."""

    state_key = "counts"

    @classmethod
    def fit(cls, spec: ColumnModelSpec, values: Array, target: Target) -> State:
        cuts: list[Array] = []
        log_widths: list[float] = []
        for index, likelihood in zip(spec.indices, spec.likelihoods, strict=True):
            if likelihood == "histogram":
                cuts.append(equal_frequency_cuts(values[:, index], spec.histogram_bins))
                log_widths += _log_bin_widths(values[:, index], cuts[-1])
            elif spec.columns[index].states is None:
                # A number with a Bernoulli likelihood is on when it is above 0.
                cuts.append(np.zeros(1))
            else:
                cuts.append(NO_CUTS)
        bins = Bins(spec.columns, spec.indices, cuts)
        counts = _count_slots(bins, values, target)
        return bins.to_state() | {"counts": counts, "log_widths": np.array(log_widths, np.float64)}

    def __init__(self, spec: ColumnModelSpec, state: State) -> None:
        self._spec = spec
        self._bins = bins = Bins.load(state, spec.columns, spec.indices)
        self._counts = stored_numbers(state, "counts", spec.class_count, bins.starts[-1])
        require(self._counts.min() >= 0, "counts")
        is_histogram_bin = np.repeat([likelihood == "histogram" for likelihood in spec.likelihoods], bins.sizes + 1)
        missing_slots = bins.starts[1:] - 1
        is_histogram_bin[missing_slots] = False
        self._log_widths = stored_numbers(state, "log_widths", int(is_histogram_bin.sum()))
        self._tables = densities.log_probabilities(self._counts, bins, spec.smoothing)
        self._tables[:, is_histogram_bin] -= self._log_widths

    def add_log_likelihoods(self, values: Array, logs: Array) -> None:
        densities.add_categorical(self._bins.transform(values), self._bins.starts, self._tables, logs)

    def updated_state(self, spec: ColumnModelSpec, values: Array, target: Target, old_class_indices: Array) -> State:
        """Add the rows to the counts. A histogram keeps its bins, and new categories come after a column's old ones."""
        bins = Bins(spec.columns, spec.indices, self._bins.cuts)
        counts = _count_slots(bins, values, target)
        for old_start, new_start, size in zip(self._bins.starts[:-1], bins.starts[:-1], self._bins.sizes, strict=True):
            counts[old_class_indices, new_start : new_start + size] += self._counts[:, old_start : old_start + size]
        return bins.to_state() | {"counts": counts, "log_widths": self._log_widths}


class BernoulliColumns(CountedColumns):
    """Bernoulli likelihoods. They are counted like categories, but scored by a comparison, with no binning."""

    state_key = "switches"

    def __init__(self, spec: ColumnModelSpec, state: State) -> None:
        super().__init__(spec, state)
        require((self._bins.sizes == 2).all(), "cuts")
        self._design = DesignMatrix.of_numeric_columns(spec.columns, spec.indices)
        self._log_off = np.ascontiguousarray(self._tables[:, 0::_BERNOULLI_SLOTS])
        self._log_on = np.ascontiguousarray(self._tables[:, 1::_BERNOULLI_SLOTS])

    def add_log_likelihoods(self, values: Array, logs: Array) -> None:
        densities.add_bernoulli(self._design.tiles(values), self._log_off, self._log_on, logs)

    def parameters(self) -> ParametersByColumn:
        return parameter_by_column("p", self._spec.indices, np.exp(self._log_on).T)


def _log_bin_widths(column: Array, cuts: Array) -> list[float]:
    """Return the log of each bin's width.

    The outer bins reach past the outermost values by half the smallest spacing, so that whole numbers get equal widths.
    """
    if not len(cuts):
        return [0.0]
    distinct = np.unique(column[~np.isnan(column)])
    margin = np.diff(distinct).min() / 2
    widths = np.diff([distinct[0] - margin, *cuts, distinct[-1] + margin])
    return np.log(np.maximum(widths, _MIN_BIN_WIDTH)).tolist()


def _count_slots(bins: Bins, values: Array, target: Target) -> Array:
    """Return the weight of each class's rows in each slot, as (classes, slots)."""
    check_slot_counts(bins, target.class_count)
    weights = target.row_weights()

    def count_chunk(start: int, stop: int) -> Array:
        states = bins.transform(values[start:stop])
        labels = target.values[start:stop]
        return densities.count_slots(states, bins.starts, labels, weights[start:stop], target.class_count)

    # Each chunk makes counts of its own, so it gets at least as many rows as there are counts.
    chunk_rows = max(_MIN_CHUNK_ROWS, target.class_count * int(bins.starts[-1]))
    return np.sum(map_chunks(count_chunk, len(values), chunk_rows), axis=0)
