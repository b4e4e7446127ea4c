"""Gradient descent, one epoch at a time: full-batch, mini-batch or online, for one layer or many."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import map_chunks
from vicinal_models.core.errors import Diverged
from vicinal_models.core.target import Target
from vicinal_models.solvers.backpropagation import FlatNetwork, NetworkWorkspace, batch_loss, minibatch_epoch
from vicinal_models.solvers.descent_settings import LOG_LOSS, PERCEPTRON, SGD, DescentSettings, TrainingRows
from vicinal_models.solvers.layers import RELU, Layers
from vicinal_models.solvers.online_descent import ROWS_PER_DECAY, online_epoch
from vicinal_models.solvers.optimisers import new_optimiser_state, take_step

POWER_ITERATIONS = 20

_ROWS_FOR_CURVATURE = 2000
# A batch that needs so many multiplications is split among the threads, in 2 to 8 parts of about this many rows.
_PRODUCTS_FOR_THREADS = 10**7
_ROWS_PER_PART = 256
# Past either of these, the descent has diverged.
_LARGEST_LOSS = 1e30
_LARGEST_PARAMETER = 1e15


class GradientDescent:
    """The state of one descent, which changes `layers` in place. `training_loop.py` runs it until it converges."""

    def __init__(
        self,
        layers: Layers,
        matrix: Any,
        target: Target,
        loss: int,
        *,
        batch_size: int | str,
        rate: float | None,
        l2: float,
        optimiser: int = SGD,
        activation: int = RELU,
        averaged: bool = False,
    ) -> None:
        """`matrix` is float32 of (rows, inputs). Without a `rate`, it takes one at which plain SGD is stable."""
        weights = target.row_weights()
        self.layers = layers
        self.rows = TrainingRows(matrix, target.values.astype(np.float64), weights / weights.mean())
        self.settings = DescentSettings(
            loss=loss,
            is_regression=target.class_count == 0,
            activation=activation,
            optimiser=optimiser,
            batch_size=min(batch_size, len(matrix)) if isinstance(batch_size, int) else len(matrix),
            weight_decay=l2 / weights.sum(),
            is_averaged=averaged,
            limits_steps=rate is None and loss != PERCEPTRON,
        )
        self.rate = rate or self._stable_rate()
        self.steps = 0.0
        self._network = FlatNetwork.of(layers)
        self._optimiser_state = new_optimiser_state(len(layers.parameters))
        # For averaging: the sum of each change times the number of steps before it. Divided by the number of steps,
        # it is how far the latest parameters are from their mean.
        self._timed_changes = np.zeros(len(layers.parameters) if averaged else 0)

    def resume(self, earlier_result: Array, steps: float, rate: float) -> None:
        """Go on from an earlier descent, which stopped at the present parameters and gave these as its `result`."""
        self.steps = steps
        self.rate = rate
        if self.settings.is_averaged:
            self._timed_changes += (self.layers.parameters - earlier_result) * steps

    def result(self) -> Layers:
        """Return the layers to predict with: the latest, or their mean over all the steps."""
        if not self.settings.is_averaged:
            return self.layers
        return Layers(self.layers.sizes, self.layers.parameters - self._timed_changes / max(self.steps, 1))

    def epoch(self, order: Array, rate_factor: float = 1.0) -> float:
        """Make one pass over the rows with these indices. Returns their mean loss, each from before its own step."""
        summed_loss = self._descend(order, self.rate * rate_factor)
        self.steps += math.ceil(len(order) / self.settings.batch_size)
        return self._checked_mean(summed_loss, order)

    def mean_loss(self, indices: Array) -> float:
        """Return the mean loss of the rows with these indices, without learning from them."""
        return self._checked_mean(self._summed_loss(indices), indices)

    def _checked_mean(self, summed_loss: float, indices: Array) -> float:
        # NaN fails both comparisons too.
        if not (summed_loss < _LARGEST_LOSS and np.abs(self.layers.parameters).max() < _LARGEST_PARAMETER):
            raise Diverged
        if len(indices) == len(self.rows.weights):
            return summed_loss / len(indices)
        return summed_loss / float(self.rows.weights[indices].sum())

    def _stable_rate(self) -> float:
        """Return the reciprocal of a bound on the curvature of one batch's loss."""
        settings = self.settings
        if settings.loss == PERCEPTRON:
            return 1.0
        if settings.batch_size == 1:
            # A row that is much longer than the mean has its own step shortened: see `limits_steps`.
            curvature = 5 * self._mean_squared_norm()
        else:
            curvature = self._largest_squared_norm() / settings.batch_size + self._largest_eigenvalue()
        curvature += settings.weight_decay * ROWS_PER_DECAY
        # The log loss has at most a quarter of the squared error's curvature.
        return float((4 if settings.loss == LOG_LOSS else 1) / curvature)

    def _sample(self) -> tuple[Array, Array]:
        """Return evenly spaced rows, with a last column of ones for the bias, and their weights."""
        stride = math.ceil(len(self.rows.matrix) / _ROWS_FOR_CURVATURE)
        sample = self.rows.matrix[::stride]
        return np.column_stack([sample, np.ones(len(sample))]), self.rows.weights[::stride]

    def _mean_squared_norm(self) -> float:
        """Estimate the rows' mean squared norm. Here and below, a row includes a 1 for the bias."""
        sample, _ = self._sample()
        return float(np.square(sample).sum(axis=1).mean())

    def _largest_squared_norm(self) -> float:
        """Return the largest of the rows' squared norms times their weights."""
        squared_norms = 1 + np.einsum("ij,ij->i", self.rows.matrix, self.rows.matrix)
        return float((squared_norms * self.rows.weights).max())

    def _largest_eigenvalue(self) -> float:
        """Estimate the largest eigenvalue of the rows' weighted second moments, by power iteration."""
        sample, weights = self._sample()
        sample = sample * np.sqrt(weights[:, None])
        vector = np.ones(sample.shape[1])
        for _ in range(POWER_ITERATIONS):
            # The tiny term keeps the vector's norm above 0.
            vector = sample.T @ (sample @ vector / np.linalg.norm(vector)) / len(sample) + 1e-30
        return float(np.linalg.norm(vector))

    @cached_property
    def _workspace(self) -> NetworkWorkspace:
        return NetworkWorkspace.make(self._network, len(self.rows.weights))

    def _summed_loss(self, indices: Array) -> float:
        unused = np.empty(0, np.float32)
        return float(batch_loss(self.rows, indices, self._network, self._workspace, self.settings, False, unused))

    def _descend(self, order: Array, rate: float) -> float:
        """Make one pass with the kernel that suits it, and return the summed loss."""
        parameters = self.layers.parameters
        settings = self.settings
        is_single_layer = len(self.layers.sizes) == 2
        if settings.batch_size == 1 and is_single_layer and settings.optimiser == SGD:
            return float(online_epoch(self.rows, order, parameters, self._timed_changes, self.steps, rate, settings))

        before = parameters.copy()
        if settings.batch_size * len(parameters) < _PRODUCTS_FOR_THREADS:
            loss = minibatch_epoch(
                self.rows, order, self._network, self._workspace, self._optimiser_state, self.steps, rate, settings
            )
        else:
            loss = self._parallel_epoch(order, rate)
        if settings.is_averaged:
            # With batches, the whole epoch's change is counted at its start.
            self._timed_changes += (parameters - before) * self.steps
        return float(loss)

    def _parallel_epoch(self, order: Array, rate: float) -> float:
        """Do what `minibatch_epoch` does, with each batch in parts. The parts do not depend on the thread count."""
        parameters, sizes, _ = self._network
        batch_size = self.settings.batch_size
        parts = int(np.clip(batch_size // _ROWS_PER_PART, 2, 8))
        gradients = np.empty((parts, len(parameters)), np.float32)
        workspaces = [NetworkWorkspace.make(self._network, math.ceil(batch_size / parts)) for _ in range(parts)]
        loss = 0.0
        step = self.steps
        for start in range(0, len(order), batch_size):
            batch = order[start : start + batch_size]
            step += 1
            loss += self._parallel_gradient(batch, workspaces, gradients)
            take_step(parameters, sizes, gradients[0], len(batch), self._optimiser_state, step, rate, self.settings)
        return loss

    def _parallel_gradient(self, batch: Array, workspaces: list[NetworkWorkspace], gradients: Array) -> float:
        """Return a batch's summed loss, and leave its gradient in `gradients[0]`. Each part has a row of those."""
        part_rows = math.ceil(len(batch) / len(workspaces))

        def of_part(start: int, stop: int) -> float:
            part = start // part_rows
            indices = batch[start:stop]
            return batch_loss(self.rows, indices, self._network, workspaces[part], self.settings, True, gradients[part])

        losses = map_chunks(of_part, len(batch), part_rows)
        for gradient in gradients[1 : len(losses)]:
            gradients[0] += gradient
        return sum(losses)
