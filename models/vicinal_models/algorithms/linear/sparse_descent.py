"""Gradient descent on one layer, for rows that are sparse."""

from typing import cast

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.features.sparse_rows import SparseRows
from vicinal_models.solvers.descent_settings import DescentSettings
from vicinal_models.solvers.gradient_descent import POWER_ITERATIONS, GradientDescent
from vicinal_models.solvers.losses import loss_and_gradient

# The penalty touches every weight, so it is paid only once in this many rows.
_ROWS_BETWEEN_PENALTIES = 32


class SparseDescent(GradientDescent):
    """Its matrix is `SparseRows`. A step costs time by the rows' entries, not by the number of weights."""

    @property
    def _matrix(self) -> SparseRows:
        return cast(SparseRows, self.rows.matrix)

    def _mean_squared_norm(self) -> float:
        return float((1 + self._matrix.squared_norms()).mean())

    def _largest_squared_norm(self) -> float:
        return float(((1 + self._matrix.squared_norms()) * self.rows.weights).max())

    def _largest_eigenvalue(self) -> float:
        matrix, axis = self._matrix.to_csr(), np.ones(self._matrix.width + 1)
        for _ in range(POWER_ITERATIONS):
            along = self.rows.weights * (matrix @ axis[:-1] + axis[-1]) / np.linalg.norm(axis)
            axis = np.append(along @ matrix, along.sum()) / len(self._matrix) + 1e-30
        return float(np.linalg.norm(axis))

    def _summed_loss(self, indices: Array) -> float:
        """At a rate of 0, a pass only measures."""
        return self._descend(indices, 0.0)

    def _descend(self, order: Array, rate: float) -> float:
        slopes, biases = self.layers.weights_and_biases()[0]
        is_capped = self.settings.limits_steps and self.settings.batch_size == 1
        data = self._matrix.indices, self._matrix.entries, self.rows.targets, self.rows.weights, order
        return float(_pass(*data, slopes, biases, self._timed_changes, self.steps, rate, is_capped, self.settings))


@kernel
def _pass(
    indices: Array,
    entries: Array,
    targets: Array,
    weights: Array,
    order: Array,
    slopes: Array,
    biases: Array,
    lags: Array,
    steps: float,
    rate: float,
    is_capped: bool,
    setting: DescentSettings,
) -> float:
    """As `online_epoch`, in batches of any size."""
    outputs, width = slopes.shape
    errors, loss, unpaid_steps = np.empty((min(setting.batch_size, len(order)), outputs), np.float32), 0.0, 0
    for start in range(0, len(order), setting.batch_size):
        rows = order[start : start + setting.batch_size]
        for at, row in enumerate(rows):
            for output in range(outputs):
                total = float(biases[output])
                for column in range(entries.shape[1]):
                    total += entries[row, column] * slopes[output, indices[row, column]]
                errors[at, output] = total
            loss += loss_and_gradient(errors[at], targets[row], weights[row], setting)
        if not rate:
            continue
        unpaid_steps += 1
        if setting.weight_decay and unpaid_steps * setting.batch_size >= _ROWS_BETWEEN_PENALTIES:
            keep, unpaid_steps = np.float32(max(1 - unpaid_steps * rate * setting.weight_decay, 0)), 0
            for output in range(outputs):
                for column in range(width):
                    slopes[output, column] *= keep
        for at, row in enumerate(rows):
            own_rate = rate / len(rows)
            if is_capped:
                length = 1.0
                for entry in entries[row]:
                    length += entry * entry
                own_rate = min(own_rate, 1 / (weights[row] * length))
            for output in range(outputs):
                change = -own_rate * errors[at, output]
                if not change:
                    continue
                biases[output] += change
                for column in range(entries.shape[1]):
                    slopes[output, indices[row, column]] += change * entries[row, column]
                if len(lags):
                    lags[slopes.size + output] += steps * change
                    for column in range(entries.shape[1]):
                        lags[output * width + indices[row, column]] += steps * change * entries[row, column]
        steps += 1
    return loss
