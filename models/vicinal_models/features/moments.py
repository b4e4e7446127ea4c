"""Each column's weight, mean, spread and range within each class, over the values that are present."""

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

_NO_LABELS, _NO_WEIGHTS = np.empty(0, np.int32), np.empty(0)


class Moments(NamedTuple):
    """Arrays of (classes, columns). `squares` is the weighted sum of squared deviations from the mean."""

    weights: Array
    means: Array
    squares: Array
    lows: Array
    highs: Array

    @classmethod
    def of(cls, values: Array, target: Target | None = None, *, by_class: bool = True) -> "Moments":
        classes = target.class_count if target and by_class else 0
        check_size(5 * classes * values.shape[1], "The classes' statistics", "Use fewer columns.")
        labels = target.values if target and classes else _NO_LABELS
        weights = _NO_WEIGHTS if target is None or target.weights is None else target.weights

        def some(start: int, stop: int) -> Moments:
            return cls(*_moments(values[start:stop], labels[start:stop], weights[start:stop], max(classes, 1)))

        piece = max(2**17 // max(values.shape[1], 1), 256 * classes, 2048)
        return reduce(Moments.merged, map_chunks(some, len(values), piece))

    @classmethod
    def load(cls, state: State, classes: int, width: int) -> Self:
        moments = cls(*(stored_numbers(state, name, classes, width) for name in cls._fields))
        require((moments.weights >= 0).all() and (moments.squares >= 0).all(), "statistics")
        return moments

    def merged(self, other: "Moments") -> "Moments":
        """Chan, Golub and LeVeque (1979)."""
        weights, gaps = self.weights + other.weights, other.means - self.means
        share = np.divide(other.weights, weights, out=np.zeros(weights.shape), where=weights > 0)
        squares = self.squares + other.squares + gaps**2 * self.weights * share
        lows, highs = np.minimum(self.lows, other.lows), np.maximum(self.highs, other.highs)
        return Moments(weights, self.means + gaps * share, squares, lows, highs)

    def pooled(self) -> "Moments":
        """Of all the classes as one."""
        weights = self.weights.sum(axis=0, keepdims=True)
        shares = np.divide(self.weights, weights, out=np.zeros(self.weights.shape), where=weights > 0)
        lows, highs = self.lows.min(axis=0, keepdims=True), self.highs.max(axis=0, keepdims=True)
        means = np.where(lows == highs, lows, (shares * self.means).sum(axis=0, keepdims=True))
        squares = (self.squares + self.weights * (self.means - means) ** 2).sum(axis=0, keepdims=True)
        return Moments(weights, means, squares, lows, highs)

    def among(self, class_places: Array, classes: int) -> "Moments":
        """With room for new classes."""
        grown = Moments(*_moments(np.empty((0, self.means.shape[1])), _NO_LABELS, _NO_WEIGHTS, classes))
        for array, old in zip(grown, self, strict=True):
            array[class_places] = old
        return grown

    def select(self, columns: Array | list[int] | slice) -> "Moments":
        return Moments(*(np.ascontiguousarray(array[:, columns]) for array in self))

    @property
    def variances(self) -> Array:
        return np.divide(self.squares, self.weights, out=np.zeros(self.squares.shape), where=self.weights > 0)

    @property
    def varies(self) -> Array:
        return (self.lows < self.highs) & (self.variances > 1e-290)

    def usable(self) -> "Moments":
        """With a mean and a positive variance for every class, in the columns that vary at all.

        A class with no value takes the column's own. One that is constant gets the column's variance over its
        weight plus one, as if it had one more row from anywhere. No variance is under 1e-18 of the column's.
        """
        whole = self.pooled()
        filled = Moments(*(np.where(self.weights > 0, own, pool) for own, pool in zip(self, whole, strict=True)))
        variances = np.where(filled.varies, filled.variances, whole.variances / (filled.weights + 1))
        return filled._replace(squares=np.maximum(variances, 1e-18 * whole.variances) * filled.weights)


@kernel
def _moments(values: Array, labels: Array, weights: Array, classes: int) -> tuple[Array, ...]:
    width = values.shape[1]
    totals, means, squares = np.zeros((classes, width)), np.zeros((classes, width)), np.zeros((classes, width))
    lows, highs = np.full((classes, width), LARGEST), np.full((classes, width), -LARGEST)
    for row in range(len(values)):
        label, weight = np.uint64(labels[row] if len(labels) else 0), weights[row] if len(weights) else 1.0
        for column in range(width):
            value = values[row, column]
            totals[label, column] += weight if value == value else 0.0
            means[label, column] += weight * value if value == value else 0.0
        for column in range(width):
            value = values[row, column]
            lows[label, column] = value if value < lows[label, column] else lows[label, column]
            highs[label, column] = value if value > highs[label, column] else highs[label, column]
    for group in range(classes):
        for column in range(width):
            if totals[group, column] > 0:
                mean = means[group, column] / totals[group, column]
                means[group, column] = max(lows[group, column], min(mean, highs[group, column]))
    for row in range(len(values)):
        label, weight = np.uint64(labels[row] if len(labels) else 0), weights[row] if len(weights) else 1.0
        for column in range(width):
            gap = values[row, column] - means[label, column]
            squares[label, column] += weight * gap * gap if gap == gap else 0.0
    return totals, means, squares, lows, highs
