"""The losses of gradient descent, for one row at a time.

Each function takes the output layer's values, of (outputs,), and overwrites them with the gradient of the weighted
loss. Two classes have one output, which is the second's lead over the first.
"""

import math

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline
from vicinal_models.solvers.descent_settings import PERCEPTRON, SQUARED_ERROR, DescentSettings

# Exponents stop here, since the gradients would otherwise become subnormal numbers, which are very slow.
_LARGEST_MARGIN = 40.0
_LOWEST_LOGIT = np.float32(-30)


@inline
def loss_and_gradient(outputs: Array, target: float, weight: float, settings: DescentSettings) -> float:
    """Return one row's weighted loss, and replace `outputs` with its gradient. A label must be a valid class."""
    label = int(target)
    if settings.loss == SQUARED_ERROR:
        loss = _squared_error(outputs, target, weight, settings.is_regression)
    elif settings.loss == PERCEPTRON and len(outputs) == 1:
        loss = _binary_perceptron(outputs, label, weight)
    elif settings.loss == PERCEPTRON:
        loss = _multiclass_perceptron(outputs, label, weight)
    elif len(outputs) == 1:
        loss = _binary_log_loss(outputs, label, weight)
    else:
        loss = _softmax_log_loss(outputs, label, weight)
    return loss * weight


@inline
def _squared_error(outputs: Array, target: float, weight: float, is_regression: bool) -> float:
    """Return half the squared error. A classifier aims for 1 at the row's own class, and -1 at the others."""
    loss = 0.0
    for output in range(len(outputs)):
        if is_regression:
            wanted = target
        elif len(outputs) == 1:
            wanted = 2 * target - 1
        else:
            wanted = 1.0 if output == target else -1.0
        error = outputs[output] - wanted
        loss += error**2 / 2
        outputs[output] = error * weight
    return loss


@inline
def _binary_perceptron(outputs: Array, label: int, weight: float) -> float:
    """Return 1 for a mistake, and otherwise 0."""
    sign = 2 * label - 1
    if sign * outputs[0] > 0:
        outputs[0] = 0
        return 0.0
    outputs[0] = -sign * weight
    return 1.0


@inline
def _multiclass_perceptron(outputs: Array, label: int, weight: float) -> float:
    """Return 1 for a mistake, and otherwise 0. A mistake moves only the row's own class and its strongest rival."""
    rival = 1 if label == 0 else 0
    for output in range(len(outputs)):
        if output != label and outputs[output] > outputs[rival]:
            rival = output
    is_correct = outputs[label] > outputs[rival]
    for output in range(len(outputs)):
        outputs[output] = 0
    if is_correct:
        return 0.0
    outputs[rival] = weight
    outputs[label] = -weight
    return 1.0


@inline
def _binary_log_loss(outputs: Array, label: int, weight: float) -> float:
    """Return the logistic loss, in a form that cannot overflow."""
    sign = 2 * label - 1
    margin = sign * outputs[0]
    lesser_odds = math.exp(-min(abs(margin), _LARGEST_MARGIN))
    # Divided by 1 + lesser_odds, this is the probability of the wrong class.
    wrong_odds = lesser_odds if margin > 0 else 1.0
    outputs[0] = -sign * weight * wrong_odds / (1 + lesser_odds)
    return math.log1p(lesser_odds) + max(-margin, 0)


@inline
def _softmax_log_loss(outputs: Array, label: int, weight: float) -> float:
    """Return the cross-entropy of the outputs' softmax."""
    highest = outputs[0]
    for output in range(len(outputs)):
        highest = max(highest, outputs[output])
    shortfall = highest - outputs[label]
    total = 0.0
    for output in range(len(outputs)):
        outputs[output] = math.exp(max(outputs[output] - highest, _LOWEST_LOGIT))
        total += outputs[output]
    for output in range(len(outputs)):
        wanted = 1.0 if output == label else 0.0
        outputs[output] = (outputs[output] / total - wanted) * weight
    return shortfall + math.log(total)
