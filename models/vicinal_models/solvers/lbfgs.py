"""L-BFGS, preconditioned by the curvature that the problem really has.

SciPy's L-BFGS cannot be given that curvature, and with correlated columns it takes many times the steps.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from vicinal_models.compute.arrays import Array

# How many of the latest steps shape the next one.
_HISTORY = 12
# It has converged once the next step is expected to gain less than this fraction of the loss; or less than the second
# fraction, where rounding leaves no step that gains anything.
_TOLERANCE = 1e-8
_STALLED_TOLERANCE = 1e-5
# Armijo's condition: a step must gain this fraction of what the gradient predicts.
_SUFFICIENT_DECREASE = 1e-4
_SHORTEST_STEP = 1e-12

# Multiplies a gradient by an approximate inverse of the Hessian.
Preconditioner = Callable[[Array], Array]


class SmoothLoss(Protocol):
    """What L-BFGS minimises: a loss that is summed over weighted rows."""

    total_weight: float
    # After how many steps the preconditioner is worked out again, if ever.
    refresh_interval: int | None

    def loss_and_gradient(self, coefficients: Array) -> tuple[float, Array]: ...

    def preconditioner(self, coefficients: Array | None) -> Preconditioner:
        """Return the preconditioner at these coefficients, or without them the one to start with."""


class LbfgsResult(NamedTuple):
    coefficients: Array
    # The mean loss before each step.
    losses: list[float]
    converged: bool


class _CorrectionPair(NamedTuple):
    """What one step showed about the Hessian: s, y and s'y in Nocedal's notation."""

    step: Array
    gradient_change: Array
    curvature: float


class _Point(NamedTuple):
    """Where a line search ended."""

    step: Array
    loss: float
    gradient: Array


def lbfgs(problem: SmoothLoss, coefficients: Array, max_steps: int, report: Callable[[float], None]) -> LbfgsResult:
    """Minimise a loss, starting from these coefficients, which may have any shape."""
    loss, gradient = problem.loss_and_gradient(coefficients)
    precondition = problem.preconditioner(None)
    history: deque[_CorrectionPair] = deque(maxlen=_HISTORY)
    losses = []
    for iteration in range(max_steps):
        losses.append(loss / problem.total_weight)
        if problem.refresh_interval and iteration > 0 and iteration % problem.refresh_interval == 0:
            precondition = problem.preconditioner(coefficients)
            history.clear()
        direction = _search_direction(gradient, history, precondition)
        expected_gain = -float(np.vdot(gradient, direction))
        # The second term is for separable classes, whose loss tends to 0.
        if expected_gain <= _TOLERANCE * (loss + 1e-3 * problem.total_weight):
            return LbfgsResult(coefficients, losses, True)
        point = _line_search(problem, coefficients, direction, loss, expected_gain)
        if point is None:
            return LbfgsResult(coefficients, losses, bool(expected_gain <= _STALLED_TOLERANCE * loss))
        gradient_change = point.gradient - gradient
        curvature = float(np.vdot(point.step, gradient_change))
        if curvature > 0:
            history.append(_CorrectionPair(point.step, gradient_change, curvature))
        coefficients = coefficients + point.step
        loss = point.loss
        gradient = point.gradient
        report(1 - 0.97**iteration)
    return LbfgsResult(coefficients, losses, False)


def _line_search(
    problem: SmoothLoss, coefficients: Array, direction: Array, loss: float, expected_gain: float
) -> _Point | None:
    """Backtrack from a full step until the loss falls by enough. Returns None if no step is short enough for that."""
    length = 1.0
    while length >= _SHORTEST_STEP:
        step = length * direction
        new_loss, new_gradient = problem.loss_and_gradient(coefficients + step)
        if new_loss <= loss - _SUFFICIENT_DECREASE * length * expected_gain:
            return _Point(step, new_loss, new_gradient)
        length /= 3
    return None


def _search_direction(gradient: Array, history: deque[_CorrectionPair], precondition: Preconditioner) -> Array:
    """Return the quasi-Newton direction, by the two-loop recursion (Nocedal, 1980)."""
    direction = -gradient
    alphas = []
    for pair in reversed(history):
        alpha = np.vdot(pair.step, direction) / pair.curvature
        direction -= alpha * pair.gradient_change
        alphas.append(alpha)
    direction = precondition(direction)
    if history:
        latest = history[-1]
        direction *= latest.curvature / np.vdot(latest.gradient_change, precondition(latest.gradient_change))
    for pair, alpha in zip(history, reversed(alphas), strict=True):
        beta = np.vdot(pair.gradient_change, direction) / pair.curvature
        direction += (alpha - beta) * pair.step
    return direction
