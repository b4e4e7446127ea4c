"""The statistics that a linear classifier keeps of its classes, from which rehearsal draws synthetic rows."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import require
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_level, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import evenly_spaced, rows_by_class
from vicinal_models.features.moments import Moments
from vicinal_models.features.scaling import categorical_mask

_ROWS_FOR_CORRELATION = 500
_MAX_FACTORS = 32
_SUBSPACE_ITERATIONS = 2
_ROWS_FOR_MOMENTS = 10_000
# A class that would have fewer rows than this in the sample for the moments is not sampled, but taken whole.
_MIN_SAMPLED_CLASS_ROWS = 500


class ClassSummary(NamedTuple):
    """A generative model of each class's rows.

    The numeric columns are Gaussian, with each class's own means and variances, and one correlation matrix for all
    classes. Each categorical column is independent of the others. The fields' names are the keys of its stored state.
    """

    # Each class's total weight.
    totals: Array
    # Those of the numeric columns.
    moments: Moments
    # Loadings of (factors, numeric columns). The correlation is factors.T @ factors, with its diagonal raised to 1.
    factors: Array
    # By the index of each categorical column: weights of (classes, 1 + categories), with missing values first.
    counts: dict[int, Array]

    @classmethod
    def of(cls, table: Table, target: Target) -> Self:
        """Summarise labelled rows."""
        is_numeric = ~categorical_mask(table.columns)
        moments = _sampled_moments(table, target).select(is_numeric)
        sample = evenly_spaced(np.arange(len(table)), _ROWS_FOR_CORRELATION)
        residuals = np.nan_to_num(table.values[sample][:, is_numeric] - moments.means[target.values[sample]])
        counts = {index: _category_counts(table, target, index) for index in _categorical_indices(table.columns)}
        return cls(target.class_totals(), moments, _correlation_factors(residuals), counts)

    def to_state(self) -> State:
        counts = {str(index): column_counts for index, column_counts in self.counts.items()}
        return {"totals": self.totals, "moments": self.moments._asdict(), "factors": self.factors, "counts": counts}

    @classmethod
    def load(cls, state: State, columns: Sequence[Column], class_count: int) -> Self:
        stored_counts = stored_level(state, "counts")
        counts = {
            index: stored_numbers(stored_counts, str(index), class_count, 1 + len(columns[index].categories))
            for index in _categorical_indices(columns)
        }
        totals = stored_numbers(state, "totals", class_count)
        require(all((weights >= 0).all() for weights in (totals, *counts.values())), "counts")
        numeric_count = len(columns) - len(counts)
        moments = Moments.load(stored_level(state, "moments"), class_count, numeric_count)
        factors = stored_numbers(state, "factors", min(numeric_count, _MAX_FACTORS), numeric_count)
        return cls(totals, moments, factors, counts)

    def merged(self, later: ClassSummary, old_class_indices: Array) -> ClassSummary:
        """Return the summary of its rows and later ones together, with its own correlation.

        The later rows may have more classes and categories. `old_class_indices` has each old class's index there.
        """
        totals = later.totals.copy()
        totals[old_class_indices] += self.totals
        counts = {}
        for index, old_counts in self.counts.items():
            counts[index] = later.counts[index].copy()
            counts[index][old_class_indices, : old_counts.shape[1]] += old_counts
        moments = self.moments.with_new_classes(old_class_indices, len(totals)).merged(later.moments)
        return ClassSummary(totals, moments, self.factors, counts)

    def draw(self, columns: Sequence[Column], labels: Array, random: np.random.Generator) -> Array:
        """Draw a row of the table for each label, as (labels, columns)."""
        values = np.empty((len(labels), len(columns)))
        values[:, ~categorical_mask(columns)] = self._draw_numbers(labels, random)
        for index, column_counts in self.counts.items():
            for label, rows in enumerate(rows_by_class(labels, len(column_counts))):
                values[rows, index] = _draw_categories(column_counts[label], len(rows), random)
        return values

    def _draw_numbers(self, labels: Array, random: np.random.Generator) -> Array:
        moments = self.moments
        # A class of very few rows needs a prior, which is one more row with the pooled variance.
        pooled_variances = moments.squares.sum(axis=0) / np.maximum(moments.weights.sum(axis=0), 1e-300)
        deviations = np.sqrt((moments.squares + pooled_variances) / (moments.weights + 1))
        # A column that a class never had stays missing.
        means = np.where(moments.weights > 0, moments.means, np.nan)

        unique_variances = np.maximum(1 - np.square(self.factors).sum(axis=0), 0)
        noise = random.standard_normal((len(labels), len(self.factors))) @ self.factors
        noise += random.standard_normal(noise.shape) * np.sqrt(unique_variances)
        return means[labels] + deviations[labels] * noise


def _categorical_indices(columns: Sequence[Column]) -> list[int]:
    return np.flatnonzero(categorical_mask(columns)).tolist()


def _category_counts(table: Table, target: Target, index: int) -> Array:
    """Return the weight of each class's rows in each category of one column, with missing values first."""
    slot_count = 1 + len(table.columns[index].categories)
    codes = table.values[:, index]
    slots = np.where(codes >= 0, codes + 1, 0).astype(np.intp)
    cells = target.values.astype(np.intp) * slot_count + slots
    return np.bincount(cells, target.row_weights(), target.class_count * slot_count).reshape(-1, slot_count)


def _draw_categories(counts: Array, size: int, random: np.random.Generator) -> Array:
    """Draw category codes in proportion to one class's counts. The first count is that of NaN."""
    cumulative = np.cumsum(counts)
    codes = np.searchsorted(cumulative, random.random(size) * cumulative[-1]) - 1
    return np.where(codes < 0, np.nan, codes)


def _sampled_moments(table: Table, target: Target) -> Moments:
    """Return each class's moments. A large table's common classes are sampled, so that training is not slowed."""
    if len(table) <= 2 * _ROWS_FOR_MOMENTS:
        return Moments.of(table.values, target)
    stride = len(table) // _ROWS_FOR_MOMENTS
    starts = np.arange(0, len(table) - stride + 1, stride)
    # Without the jitter, the stride could fall in step with rows that are sorted or periodic.
    sampled_rows = starts + np.random.default_rng(0).integers(0, stride, len(starts))

    is_rare = np.bincount(target.values, minlength=target.class_count) < _MIN_SAMPLED_CLASS_ROWS * stride
    common_rows = sampled_rows[~is_rare[target.values[sampled_rows]]]
    rare_rows = np.flatnonzero(is_rare[target.values])
    rows = np.append(common_rows, rare_rows)
    sample = target.take(rows)
    # A sampled row stands for all the rows of its stride.
    weights = sample.row_weights() * np.where(is_rare[sample.values], 1, stride)
    return Moments.of(table.values[rows], sample._replace(weights=weights))


def _correlation_factors(residuals: Array) -> Array:
    """Return the loadings of the leading principal components of the columns' correlation, as (factors, columns).

    With many columns, it finds their subspace by a randomised range finder (Halko, Martinsson and Tropp, 2011).
    """
    width = residuals.shape[1]
    norms = np.linalg.norm(residuals, axis=0)
    normalised = np.divide(residuals, norms, out=np.zeros(residuals.shape), where=norms > 0)
    if width <= _MAX_FACTORS:
        basis = np.eye(width)
    else:
        basis = np.random.default_rng(0).standard_normal((width, _MAX_FACTORS))
        for _ in range(_SUBSPACE_ITERATIONS):
            basis = np.linalg.qr(normalised.T @ (normalised @ basis))[0]
    projected = normalised @ basis
    variances, rotation = np.linalg.eigh(projected.T @ projected)
    loadings = basis @ (rotation * np.sqrt(np.maximum(variances, 0)))
    return np.ascontiguousarray(loadings.T)
