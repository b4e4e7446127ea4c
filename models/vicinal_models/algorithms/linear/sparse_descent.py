"""Gradient descent on one layer, for rows that are sparse."""

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.solvers.backpropagation import StepSettings, to_errors
from vicinal_models.solvers.gradient_descent import Descent

# The penalty touches every weight, so it is paid only once in this many rows.
_ROWS_BETWEEN_PENALTIES = 32


class SparseDescent(Descent):
    """Its matrix is `SparseRows`. A step costs time by the rows' entries, not by the number of weights."""

    def _lengths_and_variance(self) -> tuple[Array, float]:
        rows, _, weights = self._rows
        lengths = 1 + rows.squared_lengths()
        if self._setting.batch_size == 1:
            return lengths, 0.0
        matrix, axis = rows.to_csr(), np.ones(rows.width + 1)
        for _ in range(20):
            along = weights * (matrix @ axis[:-1] + axis[-1]) / np.linalg.norm(axis)
            axis = np.append(along @ matrix, along.sum()) / len(rows) + 1e-30
        return lengths * weights, float(np.linalg.norm(axis))

    def _summed_loss_of_pass(self, order: Array, rate: float) -> float:
        rows, targets, weights = self._rows
        (slopes, biases), lags = self.layers.each()[0], self._lags
        is_capped = self._is_capped and self._setting.batch_size == 1
        data = rows.indices, rows.entries, targets, weights, order
        return float(_pass(*data, slopes, biases, lags, self.steps, rate, is_capped, self._setting))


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
    setting: StepSettings,
) -> float:
    """As `passes.row_by_row`, in batches of any size."""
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
            loss += to_errors(errors[at], targets[row], weights[row], setting)
        if not rate:
            continue
        unpaid_steps += 1
        if setting.decay and unpaid_steps * setting.batch_size >= _ROWS_BETWEEN_PENALTIES:
            keep, unpaid_steps = np.float32(max(1 - unpaid_steps * rate * setting.decay, 0)), 0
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
