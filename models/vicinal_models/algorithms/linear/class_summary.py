"""What a linear classifier remembers of its classes, from which it can draw rows like those it has learned."""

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

_ROWS_FOR_CORRELATION, _MOST_FACTORS = 500, 32
_ROWS_FOR_MOMENTS, _FEWEST_OF_A_CLASS = 10_000, 500


def _is_number(columns: Sequence[Column]) -> Array:
    return np.array([column.kind != "categorical" for column in columns])


def _categorical(columns: Sequence[Column]) -> list[int]:
    return np.flatnonzero(~_is_number(columns)).tolist()


class ClassSummary(NamedTuple):
    """In each class, the numbers are Gaussian with a correlation that all classes share, and each categorical
    column is independent.
    """

    totals: Array  # each class's weight
    moments: Moments  # of the numeric columns
    factors: Array  # the correlation is factors.T @ factors, plus what makes its diagonal 1
    counts: dict[int, Array]  # for each categorical column: (classes, 1 + categories), with missing values first

    @classmethod
    def of(cls, table: Table, target: Target) -> Self:
        is_number = _is_number(table.columns)
        moments = _sampled_moments(table, target).select(is_number)
        some = evenly_spaced(np.arange(len(table.values)), _ROWS_FOR_CORRELATION)
        deviations = np.nan_to_num(table.values[some][:, is_number] - moments.means[target.values[some]])
        counts = {}
        for place in _categorical(table.columns):
            size, codes = 1 + len(table.columns[place].categories), table.values[:, place]
            cells = target.values.astype(np.intp) * size + np.where(codes >= 0, codes + 1, 0).astype(np.intp)
            counts[place] = np.bincount(cells, target.row_weights(), target.class_count * size).reshape(-1, size)
        return cls(target.class_totals(), moments, _factors(deviations), counts)

    def to_state(self) -> State:
        counts = {str(place): own for place, own in self.counts.items()}
        return {"totals": self.totals, "moments": self.moments._asdict(), "factors": self.factors, "counts": counts}

    @classmethod
    def load(cls, state: State, columns: Sequence[Column], classes: int) -> Self:
        numbers, stored = int(_is_number(columns).sum()), stored_level(state, "counts")
        counts = {
            place: stored_numbers(stored, str(place), classes, 1 + len(columns[place].categories))
            for place in _categorical(columns)
        }
        totals = stored_numbers(state, "totals", classes)
        require(all((own >= 0).all() for own in (totals, *counts.values())), "counts")
        moments = Moments.load(stored_level(state, "moments"), classes, numbers)
        return cls(totals, moments, stored_numbers(state, "factors", min(numbers, _MOST_FACTORS), numbers), counts)

    def merged(self, later: "ClassSummary", class_places: Array) -> "ClassSummary":
        """With that of later rows, among whose classes its own have `class_places`. The correlation stays."""
        totals, counts = later.totals.copy(), {place: own.copy() for place, own in later.counts.items()}
        totals[class_places] += self.totals
        for place, own in self.counts.items():
            counts[place][class_places, : own.shape[1]] += own
        moments = self.moments.with_new_classes(class_places, len(totals)).merged(later.moments)
        return ClassSummary(totals, moments, self.factors, counts)

    def draw(self, columns: Sequence[Column], labels: Array, random: np.random.Generator) -> Array:
        """A row of the table for each label."""
        values, is_number, moments = np.empty((len(labels), len(columns))), _is_number(columns), self.moments
        # A class of very few rows borrows one more row's worth of the variance within all classes.
        pooled = moments.squares.sum(axis=0) / np.maximum(moments.weights.sum(axis=0), 1e-300)
        deviations = np.sqrt((moments.squares + pooled) / (moments.weights + 1))
        unshared = np.sqrt(np.maximum(1 - np.square(self.factors).sum(axis=0), 0))
        noise = random.standard_normal((len(labels), len(self.factors))) @ self.factors
        noise += random.standard_normal(noise.shape) * unshared
        means = np.where(moments.weights > 0, moments.means, np.nan)
        values[:, is_number] = means[labels] + deviations[labels] * noise
        for place, counts in self.counts.items():
            for label, rows in enumerate(rows_by_class(labels, len(counts))):
                running = np.cumsum(counts[label])
                codes = np.searchsorted(running, random.random(len(rows)) * running[-1]) - 1
                values[rows, place] = np.where(codes < 0, np.nan, codes)
        return values


def _sampled_moments(table: Table, target: Target) -> Moments:
    """From a sample of a large table's common classes, weighted up, so that training is not slowed."""
    rows = len(table.values)
    if rows <= 2 * _ROWS_FOR_MOMENTS:
        return Moments.of(table.values, target)
    stride = rows // _ROWS_FOR_MOMENTS
    # Jittered, since a fixed stride could fall in step with rows that are sorted or periodic.
    starts = np.arange(0, rows - stride + 1, stride)
    sampled = starts + np.random.default_rng(0).integers(0, stride, len(starts))
    is_rare = np.bincount(target.values, minlength=target.class_count) < _FEWEST_OF_A_CLASS * stride
    some = np.append(sampled[~is_rare[target.values[sampled]]], np.flatnonzero(is_rare[target.values]))
    own = target.take(some)
    weights = own.row_weights() * np.where(is_rare[own.values], 1, stride)
    return Moments.of(table.values[some], own._replace(weights=weights))


def _factors(deviations: Array) -> Array:
    """The strongest directions of the columns' correlation, by a randomised range finder (Halko et al., 2011)."""
    width = deviations.shape[1]
    lengths = np.linalg.norm(deviations, axis=0)
    unit = np.divide(deviations, lengths, out=np.zeros(deviations.shape), where=lengths > 0)
    axes = np.eye(width, min(width, _MOST_FACTORS))
    if width > _MOST_FACTORS:
        axes = np.random.default_rng(0).standard_normal(axes.shape)
        for _ in range(2):
            axes = np.linalg.qr(unit.T @ (unit @ axes))[0]
    along = unit @ axes
    variances, rotation = np.linalg.eigh(along.T @ along)
    return np.ascontiguousarray((axes @ (rotation * np.sqrt(np.maximum(variances, 0)))).T)
