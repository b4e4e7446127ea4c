"""Gradient descent on one layer, for tables that have columns with many categories."""

from typing import NamedTuple, cast

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.features.sparse_rows import SparseRows
from vicinal_models.solvers.descent_settings import DescentSettings
from vicinal_models.solvers.gradient_descent import POWER_ITERATIONS, GradientDescent
from vicinal_models.solvers.losses import loss_and_gradient

# Weight decay touches every weight, so it is applied only once in this many rows.
_ROWS_PER_DECAY = 32


class _SparseTrainingRows(NamedTuple):
    """`TrainingRows` with the two arrays of `SparseRows` for its matrix."""

    # Both are (rows, the table's columns), with no padding. Every index must be below the number of features.
    indices: Array
    entries: Array
    # Both are float64 of (rows,).
    targets: Array
    weights: Array


class SparseDescent(GradientDescent):
    """Plain gradient descent on `SparseRows`. A step's time depends on the rows' entries, not on the model's size."""

    @property
    def _matrix(self) -> SparseRows:
        return cast(SparseRows, self.rows.matrix)

    @property
    def _kernel_rows(self) -> _SparseTrainingRows:
        return _SparseTrainingRows(self._matrix.indices, self._matrix.entries, self.rows.targets, self.rows.weights)

    def _mean_squared_norm(self) -> float:
        return float((1 + self._matrix.squared_norms()).mean())

    def _largest_squared_norm(self) -> float:
        return float(((1 + self._matrix.squared_norms()) * self.rows.weights).max())

    def _largest_eigenvalue(self) -> float:
        matrix = self._matrix.to_csr()
        # The vector's last element is for the bias.
        vector = np.ones(self._matrix.width + 1)
        for _ in range(POWER_ITERATIONS):
            projections = self.rows.weights * (matrix @ vector[:-1] + vector[-1]) / np.linalg.norm(vector)
            # The tiny term keeps the vector's norm above 0.
            vector = np.append(projections @ matrix, projections.sum()) / len(self._matrix) + 1e-30
        return float(np.linalg.norm(vector))

    def _summed_loss(self, indices: Array) -> float:
        weights, biases = self.layers.weights_and_biases()[0]
        return float(_sparse_loss(self._kernel_rows, indices, weights, biases, self.settings))

    def _descend(self, order: Array, rate: float) -> float:
        weights, biases = self.layers.weights_and_biases()[0]
        rows = self._kernel_rows
        return float(_sparse_epoch(rows, order, weights, biases, self._timed_changes, self.steps, rate, self.settings))


@kernel
def _sparse_loss(
    rows: _SparseTrainingRows, indices: Array, weights: Array, biases: Array, settings: DescentSettings
) -> float:
    """Return the summed loss of the rows with these indices. `weights` is (outputs, features), `biases` (outputs,)."""
    outputs = np.empty(len(biases), np.float32)
    loss = 0.0
    for row in indices:
        _forward(rows, row, weights, biases, outputs)
        loss += loss_and_gradient(outputs, rows.targets[row], rows.weights[row], settings)
    return loss


@kernel
def _sparse_epoch(
    rows: _SparseTrainingRows,
    order: Array,
    weights: Array,
    biases: Array,
    timed_changes: Array,
    steps: float,
    rate: float,
    settings: DescentSettings,
) -> float:
    """Take a step for each batch of the rows in `order`, and return the sum of the losses before those steps.

    `weights`, of (outputs, features), and `biases`, of (outputs,), change in place, after `steps` earlier steps. If
    the settings ask for averaging, `timed_changes` has the flat layout of `Layers`, and stays the sum of each change
    times the number of steps before it.
    """
    output_count, width = weights.shape
    batch_size = settings.batch_size
    limits_steps = settings.limits_steps and batch_size == 1
    # For each row of a batch: its outputs, and then the gradient of its loss by them.
    gradients = np.empty((min(batch_size, len(order)), output_count), np.float32)
    steps_since_decay = 0
    loss = 0.0
    for start in range(0, len(order), batch_size):
        batch_rows = min(batch_size, len(order) - start)
        for position in range(batch_rows):
            row = order[start + position]
            _forward(rows, row, weights, biases, gradients[position])
            loss += loss_and_gradient(gradients[position], rows.targets[row], rows.weights[row], settings)

        steps_since_decay += 1
        if settings.weight_decay > 0 and steps_since_decay * batch_size >= _ROWS_PER_DECAY:
            _shrink(weights, np.float32(max(1 - steps_since_decay * rate * settings.weight_decay, 0)))
            steps_since_decay = 0

        for position in range(batch_rows):
            row = order[start + position]
            row_rate = rate / batch_rows
            if limits_steps:
                row_rate = min(row_rate, 1 / (rows.weights[row] * _squared_norm(rows, row)))
            for output in range(output_count):
                change = -row_rate * gradients[position, output]
                if change == 0:
                    continue
                biases[output] += change
                _add_row(rows, row, change, weights[output])
                if settings.is_averaged:
                    timed_changes[weights.size + output] += steps * change
                    _add_row(rows, row, steps * change, timed_changes[output * width :])
        steps += 1
    return loss


@inline
def _forward(rows: _SparseTrainingRows, row: int, weights: Array, biases: Array, outputs: Array) -> None:
    """Write the layer's values for one row to `outputs`. They are summed in float64."""
    for output in range(len(outputs)):
        total = np.float64(biases[output])
        for column in range(rows.entries.shape[1]):
            total += rows.entries[row, column] * weights[output, rows.indices[row, column]]
        outputs[output] = total


@inline
def _squared_norm(rows: _SparseTrainingRows, row: int) -> float:
    """Return a row's squared norm, with a 1 for the bias."""
    total = 1.0
    for column in range(rows.entries.shape[1]):
        total += rows.entries[row, column] * rows.entries[row, column]
    return total


@inline
def _add_row(rows: _SparseTrainingRows, row: int, factor: float, vector: Array) -> None:
    """Add a multiple of one row to a dense vector that starts with an element for each feature."""
    for column in range(rows.entries.shape[1]):
        vector[rows.indices[row, column]] += factor * rows.entries[row, column]


@inline
def _shrink(weights: Array, factor: float) -> None:
    """Multiply `weights`, of (outputs, features), in place."""
    for output in range(weights.shape[0]):
        for feature in range(weights.shape[1]):
            weights[output, feature] *= factor
