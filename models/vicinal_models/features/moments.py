"""Each column's weight, mean, variance and range within each class, over the values that are present."""

from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import map_chunks
from vicinal_models.core.errors import check_size, require
from vicinal_models.core.schema import LARGEST
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.core.target import Target

_CELLS_PER_CHUNK = 2**17
# Merging two chunks' results has a cost for each class, which so many rows make up for.
_FEWEST_CHUNK_ROWS = 2048
_FEWEST_CHUNK_ROWS_PER_CLASS = 256
# A smaller variance is too near underflow to divide by.
_SMALLEST_VARIANCE = 1e-290
_SMALLEST_RELATIVE_VARIANCE = 1e-18


class Moments(NamedTuple):
    """Weighted statistics, each of (classes, columns). The fields' names are the keys of its stored state."""

    # The total weight of the rows in which the value is present.
    weights: Array
    means: Array
    # The weighted sum of squared deviations from the mean.
    squares: Array
    # The minimum and maximum, or LARGEST and -LARGEST where there is no value.
    lows: Array
    highs: Array

    @classmethod
    def of(cls, values: Array, target: Target | None = None, *, by_class: bool = True) -> Moments:
        """Summarise a matrix, with the target's weights. Without classes or `by_class`, all rows are one class."""
        rows, width = values.shape
        classes = target.class_count if target is not None and by_class else 0
        check_size(len(cls._fields) * classes * width, "The classes' statistics", "Use fewer columns.")
        chunk_rows = max(_CELLS_PER_CHUNK // max(width, 1), _FEWEST_CHUNK_ROWS_PER_CLASS * classes, _FEWEST_CHUNK_ROWS)
        labels = target.values if target is not None and classes else None
        weights = None if target is None else target.weights
        one_class = np.zeros(min(rows, chunk_rows), np.int32)
        unit_weights = np.ones(min(rows, chunk_rows))

        def of_chunk(start: int, stop: int) -> Moments:
            chunk_labels = one_class if labels is None else labels[start:stop]
            chunk_weights = unit_weights if weights is None else weights[start:stop]
            return cls(*_moments(values[start:stop], chunk_labels, chunk_weights, max(classes, 1)))

        return reduce(Moments.merged, map_chunks(of_chunk, rows, chunk_rows))

    @classmethod
    def load(cls, state: State, classes: int, width: int) -> Self:
        moments = cls(*(stored_numbers(state, name, classes, width) for name in cls._fields))
        require((moments.weights >= 0).all() and (moments.squares >= 0).all(), "statistics")
        return moments

    @property
    def variances(self) -> Array:
        return _per_weight(self.squares, self.weights)

    @property
    def varies(self) -> Array:
        """Whether each class has more than one value in each column."""
        return (self.lows < self.highs) & (self.variances > _SMALLEST_VARIANCE)

    def merged(self, other: Moments) -> Moments:
        """Return the moments of both sets of rows together (Chan, Golub and LeVeque, 1979)."""
        weights = self.weights + other.weights
        differences = other.means - self.means
        other_fraction = _per_weight(other.weights, weights)
        return Moments(
            weights,
            means=self.means + differences * other_fraction,
            squares=self.squares + other.squares + differences**2 * self.weights * other_fraction,
            lows=np.minimum(self.lows, other.lows),
            highs=np.maximum(self.highs, other.highs),
        )

    def pooled(self) -> Moments:
        """Return the moments of all the classes as one, as (1, columns)."""
        weights = self.weights.sum(axis=0, keepdims=True)
        lows = self.lows.min(axis=0, keepdims=True)
        highs = self.highs.max(axis=0, keepdims=True)
        means = (_per_weight(self.weights, weights) * self.means).sum(axis=0, keepdims=True)
        # Rounding must not move the mean of a constant column.
        means = np.where(lows == highs, lows, means)
        squares = (self.squares + self.weights * (self.means - means) ** 2).sum(axis=0, keepdims=True)
        return Moments(weights, means, squares, lows, highs)

    def with_new_classes(self, old_class_indices: Array, classes: int) -> Moments:
        """Return moments for so many classes, of which the present ones have these indices and the rest no rows."""
        shape = (classes, self.means.shape[1])
        grown = Moments(
            weights=np.zeros(shape),
            means=np.zeros(shape),
            squares=np.zeros(shape),
            lows=np.full(shape, LARGEST),
            highs=np.full(shape, -LARGEST),
        )
        for new, old in zip(grown, self, strict=True):
            new[old_class_indices] = old
        return grown

    def select(self, columns: Array | list[int] | slice) -> Moments:
        return Moments(*(np.ascontiguousarray(array[:, columns]) for array in self))

    def regularised(self) -> Moments:
        """Return moments in which every class has a mean and a positive variance, in the columns that vary at all.

        A class with no value takes the whole column's moments. A constant class gets the column's variance divided by
        its weight plus one, as if it had one more row from anywhere. No variance is under 1e-18 of the column's.
        """
        pooled = self.pooled()
        has_values = self.weights > 0
        filled = Moments(*(np.where(has_values, own, whole) for own, whole in zip(self, pooled, strict=True)))
        variances = np.where(filled.varies, filled.variances, pooled.variances / (filled.weights + 1))
        variances = np.maximum(variances, _SMALLEST_RELATIVE_VARIANCE * pooled.variances)
        return filled._replace(squares=variances * filled.weights)


def _per_weight(sums: Array, weights: Array) -> Array:
    """Divide by the weights, with 0 where there is no weight."""
    return np.divide(sums, weights, out=np.zeros(sums.shape), where=weights > 0)


@kernel
def _moments(values: Array, labels: Array, weights: Array, classes: int) -> tuple[Array, ...]:
    """Return the fields of `Moments`, each of (classes, columns), by one pass for the means and one for the squares.

    `values` is (rows, columns), with NaN for missing values. `labels` and `weights` have an entry for each row, and
    any further ones are ignored. Each mean lies within its range, so a constant column's squares are exactly 0.
    """
    width = values.shape[1]
    totals = np.zeros((classes, width))
    means = np.zeros((classes, width))
    squares = np.zeros((classes, width))
    lows = np.full((classes, width), LARGEST)
    highs = np.full((classes, width), -LARGEST)
    for row in range(len(values)):
        # An unsigned index needs no check for wrapping round.
        label = np.uint64(labels[row])
        weight = weights[row]
        for column in range(width):
            value = values[row, column]
            totals[label, column] += 0.0 if np.isnan(value) else weight
            means[label, column] += 0.0 if np.isnan(value) else weight * value
        for column in range(width):
            # Comparisons with NaN are false, so a missing value changes neither.
            value = values[row, column]
            lows[label, column] = value if value < lows[label, column] else lows[label, column]
            highs[label, column] = value if value > highs[label, column] else highs[label, column]
    for group in range(classes):
        for column in range(width):
            if totals[group, column] > 0:
                mean = means[group, column] / totals[group, column]
                means[group, column] = max(lows[group, column], min(mean, highs[group, column]))
    for row in range(len(values)):
        label = np.uint64(labels[row])
        weight = weights[row]
        for column in range(width):
            deviation = values[row, column] - means[label, column]
            squares[label, column] += 0.0 if np.isnan(deviation) else weight * deviation * deviation
    return totals, means, squares, lows, highs
