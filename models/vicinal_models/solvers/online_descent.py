"""Online gradient descent on one layer: a step for every row, in float32."""

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.tiles import dot
from vicinal_models.solvers.descent_settings import DescentSettings, TrainingRows
from vicinal_models.solvers.losses import loss_and_gradient

# Weight decay is applied once in so many rows, since float32 would round one row's part of it away.
ROWS_PER_DECAY = 32

_PREFETCHED_ROWS = 4


@kernel
def online_epoch(
    rows: TrainingRows,
    order: Array,
    parameters: Array,
    timed_changes: Array,
    steps: float,
    rate: float,
    settings: DescentSettings,
) -> float:
    """Take a step for each row whose index is in `order`, and return the sum of the losses before those steps.

    `parameters` is one layer's, as `Layers` lays them out, after `steps` earlier steps. If the settings ask for
    averaging, `timed_changes` has the same shape, and stays the sum of each change times the number of steps before it.
    """
    matrix, targets, row_weights = rows
    width = matrix.shape[1]
    outputs = np.empty(len(parameters) // (width + 1), np.float32)
    first_bias = len(outputs) * width
    loss = 0.0
    for turn in range(len(order)):
        simd.prefetch_whole(matrix[order[min(turn + _PREFETCHED_ROWS, len(order) - 1)]])
        index = order[turn]
        row = matrix[index]
        for output in range(len(outputs)):
            outputs[output] = dot(row, parameters[output * width :]) + parameters[first_bias + output]
        loss += loss_and_gradient(outputs, targets[index], row_weights[index], settings)

        row_rate = rate
        if settings.limits_steps:
            row_rate = min(rate, 1 / (row_weights[index] * (1 + dot(row, row))))
        kept = np.float32(1)
        if turn % ROWS_PER_DECAY == ROWS_PER_DECAY - 1:
            kept = np.float32(max(1 - ROWS_PER_DECAY * rate * settings.weight_decay, 0))
        for output in range(len(outputs)):
            change = np.float32(-row_rate * outputs[output])
            weights = parameters[output * width :]
            if change != 0 or kept < 1:
                for column in range(width):
                    weights[column] = kept * weights[column] + change * row[column]
                parameters[first_bias + output] += change
                if settings.is_averaged:
                    for column in range(width):
                        timed_changes[output * width + column] += (steps + turn) * change * row[column]
                    timed_changes[first_bias + output] += (steps + turn) * change
    return loss
