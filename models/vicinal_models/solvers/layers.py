"""Fully connected layers: their weights and activation functions."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, Self

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel

Activation = Literal["relu", "tanh", "sigmoid"]
RELU, TANH, SIGMOID = range(3)
ACTIVATIONS = {"relu": RELU, "tanh": TANH, "sigmoid": SIGMOID}


def logit_count(classes: int) -> int:
    """Two classes need only the second's lead over the first."""
    return classes if classes > 2 else 1


def weight_count(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


class Layers:
    """`flat` has each layer's weights, as (outputs, inputs), and then its biases."""

    def __init__(self, sizes: Sequence[int], flat: Array | None = None) -> None:
        self.sizes, self.flat = list(sizes), np.zeros(weight_count(sizes), np.float32) if flat is None else flat

    @classmethod
    def of_lines(cls, lines: Array) -> Self:
        """One layer, from each output's slopes followed by its intercept."""
        return cls([lines.shape[1] - 1, len(lines)], np.concatenate([lines[:, :-1].ravel(), lines[:, -1]]))

    def each(self) -> list[tuple[Array, Array]]:
        """Views of `flat`."""
        found, rest = [], self.flat
        for inputs, outputs in pairwise(self.sizes):
            weights, biases, rest = np.split(rest, [inputs * outputs, (inputs + 1) * outputs])
            found.append((weights.reshape(outputs, inputs), biases))
        return found


@kernel
def activate(tiles: Array, activation: int) -> None:
    for start in range(0, tiles.size, simd.WIDTH):
        sums = simd.load(tiles, start)
        if activation == RELU:
            sums = simd.maximum(sums, 0.0)
        elif activation == TANH:
            sums = tiling.tanh(sums)
        else:
            sums = simd.divide(1.0, simd.add(1.0, tiling.exp(simd.subtract(0.0, sums))))
        simd.store(tiles, start, sums)
