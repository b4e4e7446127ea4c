"""Fully connected layers: their parameters and activation functions."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, Self

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel

Activation = Literal["relu", "tanh", "sigmoid"]
# The activation functions, as kernels take them. An output layer has the identity.
RELU, TANH, SIGMOID, IDENTITY = range(4)
ACTIVATIONS = {"relu": RELU, "tanh": TANH, "sigmoid": SIGMOID}


def logit_count(classes: int) -> int:
    """Return the size of the output layer. Two classes need only one output, the second's lead over the first."""
    return classes if classes > 2 else 1


def parameter_count(sizes: Sequence[int]) -> int:
    """Count the weights and biases of a network with these `Layers.sizes`."""
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


class Layers:
    """The weights and biases of a feed-forward network, in one flat array."""

    def __init__(self, sizes: Sequence[int], parameters: Array | None = None) -> None:
        """By default, the parameters are float32 zeros."""
        # The number of inputs, and then the number of units in each layer.
        self.sizes = list(sizes)
        # For each layer in turn: its weights, as (outputs, inputs), and then its biases.
        self.parameters = np.zeros(parameter_count(sizes), np.float32) if parameters is None else parameters

    @classmethod
    def from_coefficients(cls, coefficients: Array) -> Self:
        """Make one layer from a matrix of (outputs, inputs + 1), whose last column has the intercepts."""
        weights = coefficients[:, :-1]
        outputs, inputs = weights.shape
        return cls([inputs, outputs], np.concatenate([weights.ravel(), coefficients[:, -1]]))

    def weights_and_biases(self) -> list[tuple[Array, Array]]:
        """Return each layer's weights and biases, as views of `parameters`."""
        layers = []
        rest = self.parameters
        for inputs, outputs in pairwise(self.sizes):
            weights, biases, rest = np.split(rest, [inputs * outputs, (inputs + 1) * outputs])
            layers.append((weights.reshape(outputs, inputs), biases))
        return layers


@kernel
def activate(tiles: Array, activation: int) -> None:
    """Apply RELU, TANH or SIGMOID in place to every cell of `tiles`, of (tiles, units, 16), with the padding."""
    for start in range(0, tiles.size, simd.WIDTH):
        sums = simd.load(tiles, start)
        if activation == RELU:
            outputs = simd.maximum(sums, 0.0)
        elif activation == TANH:
            outputs = tiling.tanh(sums)
        else:
            outputs = simd.divide(1.0, simd.add(1.0, tiling.exp(simd.subtract(0.0, sums))))
        simd.store(tiles, start, outputs)
