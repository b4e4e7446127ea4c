"""The one driver of gradient descent: full-batch, mini-batch or online, for one layer or many."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import map_chunks
from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning, Diverged
from vicinal_models.core.fitted import learning_curve
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import random_index
from vicinal_models.features.design_matrix import ScaleParameter
from vicinal_models.solvers import backpropagation
from vicinal_models.solvers.layers import RELU, Layers

BatchSize = Annotated[int, Field(ge=1, le=2**31)] | Literal["all"]
Epochs = Annotated[int, Field(ge=1, le=1_000_000, description="The most passes over the rows.")]
Penalty = Annotated[
    float, Field(ge=0, le=1e15, description="Adds l2 / 2 times the squared weights to the summed loss.")
]

# An epoch must lower the loss by this share to count as progress.
_TOLERANCE = 1e-3
_PATIENCE = 10
# With no progress, plain descent lowers its rate this often before it stops.
_SLOWINGS = 4
_PRODUCTS_TO_SHARE = 10**7


class DescentParameters(Parameters):
    epochs: Epochs = 1000
    batch_size: BatchSize | None = Field(1, description="Rows for each step: 1 is online, and all is full-batch.")
    learning_rate: float | None = Field(None, gt=0, le=1e6, description="At first. Default: one that suits the rows.")
    scale: ScaleParameter = "auto"


def warn_not_converged(converged: bool, context: Context, advice: str = "Raise `epochs`.") -> dict[str, Any]:
    if not converged:
        context.warnings.append(DataWarning("not_converged", f"The fit did not converge. {advice}"))
    return {"converged": converged}


class Descent:
    """It changes `layers` in place."""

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
        optimiser: int = backpropagation.PLAIN,
        activation: int = RELU,
        averaged: bool = False,
    ) -> None:
        weights = target.row_weights()
        size = min(batch_size, len(matrix)) if isinstance(batch_size, int) else len(matrix)
        self.layers, self.steps, self._sizes = layers, 0.0, np.array(layers.sizes)
        self._rows = matrix, target.values.astype(np.float64), weights / weights.mean()
        self._setting = backpropagation.StepSettings(
            loss, not target.class_count, activation, optimiser, size, l2 / weights.sum()
        )
        self._memory = np.zeros((2, len(layers.flat)), np.float32)
        self._lags = np.zeros(len(layers.flat) * averaged)
        self._is_capped = rate is None and loss != backpropagation.PERCEPTRON
        self.rate = rate or self._safe_rate()

    def _safe_rate(self) -> float:
        """A batch's loss bends at most by the longest row's square over its size, plus the greatest variance."""
        if self._setting.loss == backpropagation.PERCEPTRON:
            return 1.0
        size, (lengths, greatest) = self._setting.batch_size, self._lengths_and_variance()
        bend = (5 * lengths.mean() if size == 1 else lengths.max() / size + greatest) + self._setting.decay * 32
        return float((4 if self._setting.loss == backpropagation.LOG_LOSS else 1) / bend)

    def _lengths_and_variance(self) -> tuple[Array, float]:
        """The rows' squared lengths; and, for batches, their greatest second moment in any direction."""
        matrix, _, weights = self._rows
        size, stride = self._setting.batch_size, -(-len(matrix) // 2000)
        some = np.column_stack([matrix[::stride], np.ones(len(matrix[::stride]))])
        lengths, greatest = np.square(some).sum(axis=1), 0.0
        if size > 1:
            lengths = (1 + np.einsum("ij,ij->i", matrix, matrix)) * weights
            some, axis = some * np.sqrt(weights[::stride, None]), np.ones(some.shape[1])
            for _ in range(20):
                axis = some.T @ (some @ axis / np.linalg.norm(axis)) / len(some) + 1e-30
            greatest = float(np.linalg.norm(axis))
        return lengths, greatest

    def resume(self, answering: Array, steps: float, rate: float) -> None:
        """Go on from an earlier training, whose mean weights were `answering`."""
        self.steps, self.rate = steps, rate
        if len(self._lags):
            self._lags += (self.layers.flat - answering) * steps

    def result(self) -> Layers:
        if not len(self._lags):
            return self.layers
        return Layers(self.layers.sizes, self.layers.flat - self._lags / max(self.steps, 1))

    def epoch(self, order: Array, share: float = 1) -> float:
        """One pass at a share of the rate. Returns the mean loss that the rows had on the way."""
        flat, setting, rate = self.layers.flat, self._setting, self.rate * share
        loss = self._summed_loss_of_pass(order, rate)
        self.steps += -(-len(order) // setting.batch_size) * bool(rate)
        if not (loss < 1e30 and np.abs(flat).max() < 1e15):
            raise Diverged
        return loss / float(self._rows[2][order].sum() if len(order) < len(self._rows[2]) else len(order))

    def _summed_loss_of_pass(self, order: Array, rate: float) -> float:
        """Make one pass. At a rate of 0 it only measures."""
        flat, setting = self.layers.flat, self._setting
        if not rate:
            return float(backpropagation.find_slopes(*self._rows, order, flat, self._sizes, setting, flat[:0]))
        if setting.batch_size == 1 and len(self._sizes) == 2 and setting.optimiser == backpropagation.PLAIN:
            loss = backpropagation.row_by_row(
                *self._rows, order, flat, self._lags, self.steps, rate, self._is_capped, setting
            )
            return float(loss)
        before = flat.copy()
        if setting.batch_size * len(flat) < _PRODUCTS_TO_SHARE:
            loss = backpropagation.in_batches(
                *self._rows, order, flat, self._sizes, self._memory, self.steps, rate, setting
            )
        else:
            loss = self._in_shared_batches(order, rate)
        if len(self._lags):
            self._lags += (flat - before) * self.steps
        return float(loss)

    def _in_shared_batches(self, order: Array, rate: float) -> float:
        """Each batch in parts, for several threads. The parts do not depend on how many there are."""
        flat, setting, loss = self.layers.flat, self._setting, 0.0
        count = int(np.clip(setting.batch_size // 256, 2, 8))
        slopes = np.empty((count, len(flat)), np.float32)
        for turn, start in enumerate(range(0, len(order), setting.batch_size), 1):
            rows = order[start : start + setting.batch_size]
            size = -(-len(rows) // count)

            def find(first: int, stop: int, rows: Array = rows, size: int = size) -> float:
                return backpropagation.find_slopes(
                    *self._rows, rows[first:stop], flat, self._sizes, setting, slopes[first // size]
                )

            losses = map_chunks(find, len(rows), size)
            for part in slopes[1 : len(losses)]:
                slopes[0] += part
            backpropagation.take_step(
                flat, self._sizes, slopes[0], len(rows), self._memory, self.steps + turn, rate, setting
            )
            loss += sum(losses)
        return loss

    def run(self, epochs: int, context: Context, parts: tuple[Array, Array] | None = None) -> dict[str, Any]:
        """With `parts`, it fits on the first until the second stops gaining; goes back to the best weights; and
        ends with a few slowing passes over all the rows.
        """
        everything, random = np.arange(len(self._rows[0])), np.array([context.seed], np.uint64)
        order, is_perceptron = (
            everything if parts is None else parts[0].copy(),
            self._setting.loss == backpropagation.PERCEPTRON,
        )
        is_plain, is_whole = self._setting.optimiser == backpropagation.PLAIN, self._setting.batch_size >= len(order)
        # Small steps gain little in one pass, and a small table has few of them.
        tolerance = _TOLERANCE / (1000 if is_whole and is_plain else 1)
        patience = 2 if is_plain and not is_perceptron else max(_PATIENCE, 2000 // len(order) * 10 * is_perceptron)
        losses: list[float] = []
        checks: list[float] = []
        start = self.epoch(order[:: -(-len(order) // 2000)].copy(), 0)
        best, best_epoch, best_flat, slowings, converged = math.inf, 0, self.layers.flat.copy(), 0, False
        while len(losses) < epochs and not converged:
            if not is_whole:
                _shuffle(order, random)
            losses.append(self.epoch(order, 0.25**slowings))
            checks.append(losses[-1] if parts is None else self.epoch(parts[1], 0))
            if checks[-1] < best * (1 - tolerance) - 1e-5 * start * (not is_plain):
                best, best_epoch, best_flat = checks[-1], len(losses), self.layers.flat.copy()
            elif len(losses) - best_epoch >= patience:
                slowings, best_epoch = slowings + 1, len(losses) if is_plain else best_epoch
                converged = is_perceptron or not is_plain or slowings > _SLOWINGS
            converged |= losses[-1] <= 1e-12 * start
            context.report(max(len(losses) / epochs, 0.9 - 0.9 * 0.97 ** len(losses)))
        if not is_perceptron and min(losses[-2:]) > 20 * max(start, 1):
            raise Diverged
        details = learning_curve("mistakes" if is_perceptron else "loss", losses) | {"epochs": len(losses)}
        if parts is not None:
            details["learning_curve"] |= learning_curve("held_out_loss", checks)["learning_curve"]
            self.layers.flat[:], more = best_flat, max(2, best_epoch // 4)
            for turn in range(more):
                _shuffle(everything, random)
                self.epoch(everything, (more - turn) / (2 * more))
        if is_perceptron:
            advice = "No plane was found that parts the classes, and there may be none. Try `averaged`, or logistic."
            return details | warn_not_converged(losses[-1] == 0, context, advice)
        return details | warn_not_converged(converged, context)


@kernel
def _shuffle(order: Array, random: Array) -> None:
    for at in range(len(order) - 1, 0, -1):
        other = random_index(random, at + 1)
        order[at], order[other] = order[other], order[at]
