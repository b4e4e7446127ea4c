"""One pass of gradient descent over the rows, in float32: in batches through any layers, or row by row through one."""

import math
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, inline_fastmath, kernel
from vicinal_models.compute.tiles import dot
from vicinal_models.solvers.layers import RELU, TANH

LOG_LOSS, SQUARES, PERCEPTRON = range(3)
PLAIN, MOMENTUM, ADAM = range(3)

_F = np.float32
_ROWS_AT_ONCE = 512
# Smaller numbers would decay into subnormal ones, which are very slow.
_NEGLIGIBLE = _F(1e-18)


class StepSettings(NamedTuple):
    loss: int
    is_numeric: bool
    activation: int
    optimiser: int
    batch_size: int
    decay: float  # the penalty, for each row


@inline
def to_errors(outputs: Array, target: float, weight: float, setting: StepSettings) -> float:
    """Turn one row's outputs into the loss's slopes, and return the loss. A perceptron's counts mistakes."""
    label, count, loss = int(target), len(outputs), 0.0
    sign = 2 * label - 1
    if setting.loss == SQUARES:
        for at in range(count):
            wanted = target if setting.is_numeric else sign if count == 1 else 2 * (at == label) - 1
            loss, outputs[at] = loss + (outputs[at] - wanted) ** 2 / 2, (outputs[at] - wanted) * weight
    elif setting.loss == PERCEPTRON and count == 1:
        loss = 0.0 if sign * outputs[0] > 0 else 1.0
        outputs[0] = -sign * weight * loss
    elif setting.loss == PERCEPTRON:
        rival = int(label == 0)
        for at in range(count):
            rival = at if at != label and outputs[at] > outputs[rival] else rival
        loss = 0.0 if outputs[label] > outputs[rival] else 1.0
        for at in range(count):
            outputs[at] = weight * loss * ((at == rival) - np.int64(at == label))
    elif count == 1:
        lead = sign * outputs[0]
        small = math.exp(-min(abs(lead), 40.0))
        loss, outputs[0] = math.log1p(small) + max(-lead, 0), -sign * weight * (small if lead > 0 else 1) / (1 + small)
    else:
        top, total = outputs[0], 0.0
        for at in range(count):
            top = max(top, outputs[at])
        loss = top - outputs[label]
        for at in range(count):
            outputs[at] = math.exp(max(outputs[at] - top, _F(-30)))
            total += outputs[at]
        for at in range(count):
            outputs[at] = (outputs[at] / total - (at == label)) * weight
        loss += math.log(total)
    return loss * weight


@kernel
def row_by_row(
    matrix: Array,
    targets: Array,
    weights: Array,
    order: Array,
    flat: Array,
    lags: Array,
    steps: float,
    rate: float,
    is_capped: bool,
    setting: StepSettings,
) -> float:
    """Plain descent on one layer. If `is_capped`, no step overshoots its own row.

    Unless `lags` is empty, it sums each change times the steps before it, from which the mean weights follow.
    """
    width = matrix.shape[1]
    outputs, loss = np.empty(len(flat) // (width + 1), _F), 0.0
    biases = len(outputs) * width
    for turn in range(len(order)):
        simd.prefetch_whole(matrix[order[min(turn + 4, len(order) - 1)]])
        row = matrix[order[turn]]
        for at in range(len(outputs)):
            outputs[at] = dot(row, flat[at * width :]) + flat[biases + at]
        loss += to_errors(outputs, targets[order[turn]], weights[order[turn]], setting)
        own = min(rate, 1 / (weights[order[turn]] * (1 + dot(row, row)))) if is_capped else rate
        # The penalty is paid every few rows, since float32 would lose one row's share.
        keep = _F(max(1 - 32 * rate * setting.decay, 0) if turn % 32 == 31 else 1)
        for at in range(len(outputs)):
            change, line = _F(-own * outputs[at]), flat[at * width :]
            if change or keep < 1:
                for column in range(width):
                    line[column] = keep * line[column] + change * row[column]
                flat[biases + at] += change
                for column in range(width if len(lags) else 0):
                    lags[at * width + column] += (steps + turn) * change * row[column]
                if len(lags):
                    lags[biases + at] += (steps + turn) * change
    return loss


@inline_fastmath
def _add_and_activate(sums: Array, biases: Array, activation: int) -> None:
    for row in range(len(sums)):
        for at in range(len(biases)):
            total = sums[row, at] + biases[at]
            sums[row, at] = max(total, _F(0)) if activation == RELU else total
        for at in range(len(biases) if activation > RELU else 0):
            total = sums[row, at]
            sums[row, at] = math.tanh(total) if activation == TANH else _F(0.5) + math.tanh(total / _F(2)) / _F(2)


@inline_fastmath
def _through_activation(errors: Array, outputs: Array, activation: int) -> None:
    for at in range(len(errors)):
        own = outputs[at]
        slope = _F(own > 0) if activation == RELU else _F(1) - own * own if activation == TANH else own * (_F(1) - own)
        errors[at] *= slope


@inline_fastmath
def _move(
    flat: Array, slopes: Array, means: Array, squares: Array, share: Any, decay: Any, rate: Any, kind: int
) -> None:
    """Adam's (Kingma and Ba, 2015) corrections for its start are in `rate`."""
    share, decay, rate = _F(share), _F(decay), _F(rate)
    for at in range(len(flat)):
        slope = slopes[at] * share + decay * flat[at]
        slope = slope if abs(slope) > _NEGLIGIBLE else _NEGLIGIBLE
        if kind == ADAM:
            means[at] = _F(0.9) * means[at] + _F(0.1) * slope
            squares[at] = _F(0.999) * squares[at] + _F(0.001) * slope * slope
            slope = means[at] / (math.sqrt(squares[at]) + _F(1e-8))
        elif kind == MOMENTUM:
            means[at] = _F(0.9) * means[at] + slope
            slope += _F(0.9) * means[at]
        flat[at] -= rate * slope


@kernel
def find_slopes(
    matrix: Array,
    targets: Array,
    weights: Array,
    rows: Array,
    flat: Array,
    sizes: Array,
    setting: StepSettings,
    slopes: Array,
) -> float:
    """The rows' summed loss; and, unless `slopes` is empty, its gradient, by backpropagation."""
    depth, room, loss = len(sizes) - 1, min(len(rows), _ROWS_AT_ONCE), 0.0
    # Where each layer's weights start in `flat`, and its inputs in `signals` and `errors`.
    starts, firsts = np.zeros(depth + 1, np.int64), np.zeros(depth + 2, np.int64)
    for layer in range(depth + 1):
        firsts[layer + 1] = firsts[layer] + room * sizes[layer]
        starts[layer] = starts[layer - 1] + (sizes[layer - 1] + 1) * sizes[layer] if layer else 0
    signals, errors = np.empty(firsts[-1], _F), np.empty(firsts[-1], _F)
    further = np.empty(len(slopes) * (len(rows) > room), _F)
    for start in range(0, len(rows), max(room, 1)):
        count, found = min(room, len(rows) - start), further if start else slopes
        outputs = _part(signals, 0, count, sizes[0])
        for at in range(count):
            simd.prefetch_whole(matrix[rows[start + min(at + 2, count - 1)]])
            source, copy = matrix[rows[start + at]], outputs[at]
            for column in range(len(source)):
                copy[column] = source[column]
        for layer in range(depth):
            own = _part(flat, starts[layer], sizes[layer + 1], sizes[layer])
            outputs = np.dot(outputs, own.T, _part(signals, firsts[layer + 1], count, sizes[layer + 1]))
            biases = flat[starts[layer] + own.size : starts[layer + 1]]
            _add_and_activate(outputs, biases, setting.activation if layer + 1 < depth else -1)
        for at in range(count):
            loss += to_errors(outputs[at], targets[rows[start + at]], weights[rows[start + at]], setting)
        above = outputs
        for layer in range(depth - 1 if len(slopes) else -1, -1, -1):
            inputs, shape = _part(signals, firsts[layer], count, sizes[layer]), (sizes[layer + 1], sizes[layer])
            np.dot(above.T, inputs, _part(found, starts[layer], *shape))
            for_biases = found[starts[layer + 1] - sizes[layer + 1] : starts[layer + 1]]
            for_biases[:] = 0
            for at in range(count):
                for unit in range(len(for_biases)):
                    for_biases[unit] += above[at, unit]
            if layer:
                above = np.dot(
                    above, _part(flat, starts[layer], *shape), _part(errors, firsts[layer], count, sizes[layer])
                )
                _through_activation(above.reshape(-1), inputs.reshape(-1), setting.activation)
        if start:
            slopes += further
    return loss


@kernel
def _part(cells: Array, start: int, rows: int, columns: int) -> Array:
    return cells[start : start + rows * columns].reshape(rows, columns)


@kernel
def take_step(
    flat: Array, sizes: Array, slopes: Array, rows: int, memory: Array, steps: float, rate: float, setting: StepSettings
) -> None:
    """`slopes` are summed over `rows`. `memory` is the optimiser's, of (2, weights). Biases pay no penalty."""
    rate *= math.sqrt(1 - 0.999**steps) / (1 - 0.9**steps) if setting.optimiser == ADAM else 1
    first = 0
    for layer in range(len(sizes) - 1):
        for count, decay in ((sizes[layer] * sizes[layer + 1], setting.decay), (sizes[layer + 1], 0.0)):
            own = slice(first, first + count)
            _move(flat[own], slopes[own], memory[0][own], memory[1][own], 1 / rows, decay, rate, setting.optimiser)
            first += count


@kernel
def in_batches(
    matrix: Array,
    targets: Array,
    weights: Array,
    order: Array,
    flat: Array,
    sizes: Array,
    memory: Array,
    steps: float,
    rate: float,
    setting: StepSettings,
) -> float:
    slopes, loss = np.empty_like(flat), 0.0
    for start in range(0, len(order), setting.batch_size):
        rows, steps = order[start : start + setting.batch_size], steps + 1
        loss += find_slopes(matrix, targets, weights, rows, flat, sizes, setting, slopes)
        take_step(flat, sizes, slopes, len(rows), memory, steps, rate, setting)
    return loss
