"""One step of an optimiser, in float32: plain SGD, Nesterov momentum, or Adam (Kingma and Ba, 2015)."""

import math

import numpy as np
from numpy import float32

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline_fastmath, kernel
from vicinal_models.solvers.descent_settings import ADAM, MOMENTUM, DescentSettings

_MOMENTUM = 0.9
_ADAM_BETA_1 = 0.9
_ADAM_BETA_2 = 0.999
_ADAM_EPSILON = 1e-8
# A smaller gradient would decay into subnormal numbers, which are very slow.
_SMALLEST_GRADIENT = float32(1e-18)


def new_optimiser_state(parameter_count: int) -> Array:
    """Return (2, parameters): the running means of the gradient and of its square. Momentum uses only the first."""
    return np.zeros((2, parameter_count), np.float32)


@kernel
def take_step(
    parameters: Array,
    sizes: Array,
    gradient: Array,
    rows: int,
    state: Array,
    step: float,
    rate: float,
    settings: DescentSettings,
) -> None:
    """Update `parameters` and the optimiser's `state` in place. `step` counts from 1.

    `parameters` and `sizes` are those of `Layers`. `gradient` has the same shape, and is the sum over so many `rows`,
    without the penalty. Weights decay, and biases do not.
    """
    if settings.optimiser == ADAM:
        # Adam's bias correction, for running means that start at 0.
        rate *= math.sqrt(1 - _ADAM_BETA_2**step) / (1 - _ADAM_BETA_1**step)
    start = 0
    for layer in range(len(sizes) - 1):
        weights = (sizes[layer] * sizes[layer + 1], settings.weight_decay)
        biases = (sizes[layer + 1], 0.0)
        for count, decay in (weights, biases):
            part = slice(start, start + count)
            means = state[0][part]
            squares = state[1][part]
            _update(parameters[part], gradient[part], means, squares, 1 / rows, decay, rate, settings.optimiser)
            start += count


@inline_fastmath
def _update(
    parameters: Array,
    summed_gradient: Array,
    means: Array,
    squares: Array,
    per_row: float,
    decay: float,
    rate: float,
    optimiser: int,
) -> None:
    """Update parameters that share one weight decay. Every number is made float32, which keeps the loop vectorised."""
    per_row32 = float32(per_row)
    decay32 = float32(decay)
    rate32 = float32(rate)
    for index in range(len(parameters)):
        gradient = summed_gradient[index] * per_row32 + decay32 * parameters[index]
        gradient = gradient if abs(gradient) > _SMALLEST_GRADIENT else _SMALLEST_GRADIENT
        direction = gradient
        if optimiser == ADAM:
            means[index] = float32(_ADAM_BETA_1) * means[index] + float32(1 - _ADAM_BETA_1) * gradient
            squares[index] = float32(_ADAM_BETA_2) * squares[index] + float32(1 - _ADAM_BETA_2) * gradient * gradient
            direction = means[index] / (math.sqrt(squares[index]) + float32(_ADAM_EPSILON))
        elif optimiser == MOMENTUM:
            means[index] = float32(_MOMENTUM) * means[index] + gradient
            direction = gradient + float32(_MOMENTUM) * means[index]
        parameters[index] -= rate32 * direction
