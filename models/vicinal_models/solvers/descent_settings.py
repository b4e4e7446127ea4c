"""What the kernels of gradient descent take: the rows to learn from, and the settings that stay the same throughout."""

from typing import NamedTuple

from vicinal_models.compute.arrays import Array

# The losses.
LOG_LOSS, SQUARED_ERROR, PERCEPTRON = range(3)
# The optimisers.
SGD, MOMENTUM, ADAM = range(3)


class TrainingRows(NamedTuple):
    """The rows that gradient descent learns from."""

    # float32 of (rows, inputs).
    matrix: Array
    # float64 of (rows,), also where they are labels.
    targets: Array
    # float64 of (rows,), with a mean of 1.
    weights: Array


class DescentSettings(NamedTuple):
    """The choices that make one kind of gradient descent."""

    loss: int
    is_regression: bool
    # That of the hidden layers: see `layers.py`.
    activation: int
    optimiser: int
    batch_size: int
    # The L2 penalty for each unit of the rows' weight.
    weight_decay: float
    # Whether the result is the mean of the parameters over all the steps, as in the averaged perceptron.
    is_averaged: bool
    # Whether an online step is shortened where it would overshoot its own row's target.
    limits_steps: bool
