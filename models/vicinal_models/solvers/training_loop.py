"""Running gradient descent to convergence: shuffling, lowering the learning rate, and early stopping."""

import math
from typing import Any

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import Diverged
from vicinal_models.core.fitted import learning_curve
from vicinal_models.data.sampling import shuffle
from vicinal_models.solvers.convergence import report_convergence
from vicinal_models.solvers.descent_settings import PERCEPTRON, SGD, DescentSettings
from vicinal_models.solvers.gradient_descent import GradientDescent

# An epoch counts as progress if it lowers the best loss by this fraction.
_TOLERANCE = 1e-3
# So many epochs without progress are a plateau.
_PATIENCE = 10
_SGD_PATIENCE = 2
# On a plateau, plain SGD multiplies its learning rate by this, so many times, before it stops.
_RATE_CUT = 0.25
_MOST_RATE_CUTS = 4
_ROWS_FOR_INITIAL_LOSS = 2000
# As multiples of the initial loss: one that is as good as 0, and one that shows divergence.
_NEGLIGIBLE_LOSS = 1e-12
_DIVERGED_LOSS = 20


class _PlateauSchedule:
    """Decides from each epoch's loss when to lower the learning rate, and when to stop."""

    def __init__(self, settings: DescentSettings, rows: int, initial_loss: float) -> None:
        is_sgd = settings.optimiser == SGD
        self._tolerance = _TOLERANCE
        if is_sgd and settings.batch_size >= rows:
            # A single step gains little.
            self._tolerance /= 1000
        self._least_gain = 0.0 if is_sgd else 1e-5 * initial_loss
        if settings.loss == PERCEPTRON:
            # A small table has few steps in an epoch, so it gets more epochs.
            self._patience = _PATIENCE * max(1, 2000 // rows)
            self._most_cuts = 0
        elif is_sgd:
            self._patience = _SGD_PATIENCE
            self._most_cuts = _MOST_RATE_CUTS
        else:
            self._patience = _PATIENCE
            self._most_cuts = 0
        self._best_loss = math.inf
        self._plateaus = 0
        self._epochs_without_progress = 0

    @property
    def rate_factor(self) -> float:
        return _RATE_CUT**self._plateaus

    @property
    def has_converged(self) -> bool:
        return self._plateaus > self._most_cuts

    def observe(self, loss: float) -> bool:
        """Take the latest epoch's loss, and return whether it is progress."""
        if loss < self._best_loss * (1 - self._tolerance) - self._least_gain:
            self._best_loss = loss
            self._epochs_without_progress = 0
            return True
        self._epochs_without_progress += 1
        if self._epochs_without_progress >= self._patience:
            self._plateaus += 1
            self._epochs_without_progress = 0
        return False


def run_descent(
    descent: GradientDescent, epochs: int, context: Context, split: tuple[Array, Array] | None = None
) -> dict[str, Any]:
    """Run a descent until it converges, for at most so many epochs. Returns entries for the model's details.

    `split` asks for early stopping, and has the indices of the rows to learn from and of those to hold out. When the
    held-out loss stops falling, the descent goes back to its best parameters, and ends with a few epochs on all rows.
    """
    all_rows = np.arange(len(descent.rows.weights))
    order = all_rows if split is None else split[0].copy()
    random_state = np.array([context.seed], np.uint64)
    stride = math.ceil(len(order) / _ROWS_FOR_INITIAL_LOSS)
    initial_loss = descent.mean_loss(order[::stride].copy())
    schedule = _PlateauSchedule(descent.settings, len(order), initial_loss)

    losses: list[float] = []
    watched_losses: list[float] = []
    best_parameters = descent.layers.parameters.copy()
    best_epoch = 0
    converged = False
    while len(losses) < epochs and not converged:
        if descent.settings.batch_size < len(order):
            shuffle(order, random_state)
        losses.append(descent.epoch(order, schedule.rate_factor))
        watched_losses.append(losses[-1] if split is None else descent.mean_loss(split[1]))
        is_progress = schedule.observe(watched_losses[-1])
        if is_progress:
            best_parameters = descent.layers.parameters.copy()
            best_epoch = len(losses)
        converged = schedule.has_converged or losses[-1] <= _NEGLIGIBLE_LOSS * initial_loss
        # Most descents stop long before the last epoch.
        context.report(max(len(losses) / epochs, 0.9 - 0.9 * 0.97 ** len(losses)))

    is_perceptron = descent.settings.loss == PERCEPTRON
    if not is_perceptron and min(losses[-2:]) > _DIVERGED_LOSS * max(initial_loss, 1):
        raise Diverged
    details = learning_curve("mistakes" if is_perceptron else "loss", losses) | {"epochs": len(losses)}
    if split is not None:
        details["learning_curve"] |= learning_curve("held_out_loss", watched_losses)["learning_curve"]
        descent.layers.parameters[:] = best_parameters
        _anneal(descent, all_rows, max(2, best_epoch // 4), random_state)
    if is_perceptron:
        advice = "No plane was found that parts the classes, and there may be none. Try `averaged`, or logistic."
        return details | report_convergence(losses[-1] == 0, context, advice)
    return details | report_convergence(converged, context)


def _anneal(descent: GradientDescent, order: Array, epochs: int, random_state: Array) -> None:
    """Run some epochs, with a learning rate that falls linearly from half of the first one towards 0."""
    for epoch in range(epochs):
        shuffle(order, random_state)
        descent.epoch(order, (epochs - epoch) / (2 * epochs))
