"""One pass of gradient descent over the rows, in float32: in batches through any layers, or row by row through one."""

import math
from typing import NamedTuple

import numpy as np

from vicinal_models import lanes
from vicinal_models.kernels import Array, kernel, loose, step
from vicinal_models.neural.layers import RELU, TANH

LOG_LOSS, SQUARES, PERCEPTRON = range(3)
PLAIN, MOMENTUM, ADAM = range(3)

_F = np.float32
_ROWS_AT_ONCE = 512
# Smaller numbers would decay into subnormal ones, which are very slow.
_NEGLIGIBLE = _F(1e-18)


class Setting(NamedTuple):
    loss: int
    is_numeric: bool
    activation: int
    optimiser: int
    batch_size: int
    decay: float  # the penalty, for each row


@step
def _errors(outputs: Array, target: float, weight: float, setting: Setting) -> float:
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


@loose
def _dot(first: Array, second: Array) -> float:
    total = _F(0)
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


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
    setting: Setting,
) -> float:
    """Plain descent on one layer. If `is_capped`, no step overshoots its own row.

    Unless `lags` is empty, it sums each change times the steps before it, from which the mean weights follow.
    """
    width = matrix.shape[1]
    outputs, loss = np.empty(len(flat) // (width + 1), _F), 0.0
    biases = len(outputs) * width
    for turn in range(len(order)):
        lanes.prefetch(matrix, order[min(turn + 6, len(order) - 1)])
        row = matrix[order[turn]]
        for at in range(len(outputs)):
            outputs[at] = _dot(row, flat[at * width :]) + flat[biases + at]
        loss += _errors(outputs, targets[order[turn]], weights[order[turn]], setting)
        own = min(rate, 1 / (weights[order[turn]] * (1 + _dot(row, row)))) if is_capped else rate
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


@loose
def _add_and_activate(sums: Array, biases: Array, activation: int) -> None:
    for row in range(len(sums)):
        for at in range(len(biases)):
            total = sums[row, at] + biases[at]
            sums[row, at] = max(total, _F(0)) if activation == RELU else total
        for at in range(len(biases) if activation > RELU else 0):
            total = sums[row, at]
            sums[row, at] = math.tanh(total) if activation == TANH else _F(0.5) + math.tanh(total / _F(2)) / _F(2)


@loose
def _through_activation(errors: Array, outputs: Array, activation: int) -> None:
    for at in range(len(errors)):
        own = outputs[at]
        slope = _F(own > 0) if activation == RELU else _F(1) - own * own if activation == TANH else own * (_F(1) - own)
        errors[at] *= slope


@loose
def _move(
    flat: Array, slopes: Array, means: Array, squares: Array, share: float, decay: float, rate: float, kind: int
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
    setting: Setting,
) -> float:
    """With a rate of 0 it only measures the loss. `memory` is the optimiser's, of (2, weights)."""
    depth, room = len(sizes) - 1, min(setting.batch_size if rate else len(order), _ROWS_AT_ONCE)
    starts = np.zeros(depth + 1, np.int64)
    for layer in range(depth):
        starts[layer + 1] = starts[layer] + (sizes[layer] + 1) * sizes[layer + 1]
    signals = [np.empty((room, size), _F) for size in sizes]
    errors = [np.empty((room, size), _F) for size in sizes[:-1]] + [signals[-1]]
    slopes, further, loss = np.empty_like(flat), np.empty_like(flat), 0.0
    for batch in range(0, len(order), setting.batch_size if rate else max(len(order), 1)):
        stop = min(batch + setting.batch_size, len(order)) if rate else len(order)
        for start in range(batch, stop, room):
            rows, found = order[start : min(start + room, stop)], slopes if start == batch else further
            count, inputs = len(rows), signals[0]
            for at in range(count):
                lanes.prefetch(matrix, rows[min(at + 4, count - 1)])
                for column in range(sizes[0]):
                    inputs[at, column] = matrix[np.uint64(rows[at]), column]
            for layer in range(depth):
                middle = starts[layer + 1] - sizes[layer + 1]
                own = flat[starts[layer] : middle].reshape(sizes[layer + 1], sizes[layer])
                sums = np.dot(signals[layer][:count], own.T, signals[layer + 1][:count])
                _add_and_activate(
                    sums, flat[middle : starts[layer + 1]], setting.activation if layer + 1 < depth else -1
                )
            for at in range(count):
                loss += _errors(sums[at], targets[rows[at]], weights[rows[at]], setting)
            for layer in range(depth - 1 if rate else -1, -1, -1):
                middle, above = starts[layer + 1] - sizes[layer + 1], errors[layer + 1][:count]
                np.dot(above.T, signals[layer][:count], found[starts[layer] : middle].reshape(-1, sizes[layer]))
                for_biases = found[middle : starts[layer + 1]]
                for_biases[:] = 0
                for at in range(count):
                    for unit in range(len(for_biases)):
                        for_biases[unit] += above[at, unit]
                if layer:
                    below = np.dot(above, flat[starts[layer] : middle].reshape(-1, sizes[layer]), errors[layer][:count])
                    _through_activation(below.reshape(-1), signals[layer].reshape(-1), setting.activation)
            if rate and start != batch:
                slopes += further
        steps += 1
        corrected = rate * math.sqrt(1 - 0.999**steps) / (1 - 0.9**steps) if setting.optimiser == ADAM else rate
        for layer in range(depth if rate else 0):
            middle = starts[layer + 1] - sizes[layer + 1]
            for first, last, decay in ((starts[layer], middle, setting.decay), (middle, starts[layer + 1], 0.0)):
                parts = flat[first:last], slopes[first:last], memory[0, first:last], memory[1, first:last]
                _move(parts[0], parts[1], parts[2], parts[3], 1 / (stop - batch), decay, corrected, setting.optimiser)
    return loss
