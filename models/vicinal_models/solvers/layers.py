"""Fully connected layers: their weights, and answering with them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, Self

import numpy as np

from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute import simd
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.tiles import rows_per_chunk
from vicinal_models.core.parameters import P
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.target_scaler import TargetScaler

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


class DenseNetwork(TiledPredictor[P]):
    """It answers in float64, whatever it was trained in."""

    @staticmethod
    def state_of(view: DesignMatrix, layers: Layers, standard: TargetScaler) -> State:
        return {
            "view": view.to_state(),
            "weights": layers.flat.astype(np.float64),
            "standard": np.array(standard, np.float64),
        }

    def _open(
        self, columns: Sequence[Column], classes: int, state: State, hidden: Sequence[int], activation: int = RELU
    ) -> None:
        self.view, self.standard = (
            DesignMatrix.load(state, columns),
            TargetScaler(*stored_numbers(state, "standard", 2)),
        )
        self._open_layers([self.view.width, *hidden], classes, state, activation)
        if self.view.sparse_places:
            self.chunk_rows = rows_per_chunk(max(len(columns), *self.layers.sizes[1:]))

    def _open_layers(self, sizes: Sequence[int], classes: int, state: State, activation: int = RELU) -> None:
        sizes = [*sizes, logit_count(classes)]
        self.layers = Layers(sizes, stored_numbers(state, "weights", weight_count(sizes)))
        *self.tiers, (weights, biases) = self.layers.each()
        if classes == 2:
            weights, biases = np.vstack([0 * weights, weights]), np.append(0, biases)
        self.tiers.append((weights * self.standard.unit, biases * self.standard.unit + self.standard.centre))
        self.classes, self.chunk_rows, self._activation = classes, rows_per_chunk(max(sizes)), activation

    def score(self, values: Array) -> Array:
        tiles = self.view.product(values, *self.tiers[0])
        for weights, biases in self.tiers[1:]:
            _activate(tiles, self._activation)
            tiles = tiling.product(tiles, weights, biases)
        return tiles


@kernel
def _activate(tiles: Array, activation: int) -> None:
    for start in range(0, tiles.size, simd.WIDTH):
        sums = simd.load(tiles, start)
        if activation == RELU:
            sums = simd.maximum(sums, 0.0)
        elif activation == TANH:
            sums = tiling.tanh(sums)
        else:
            sums = simd.divide(1.0, simd.add(1.0, tiling.exp(simd.subtract(0.0, sums))))
        simd.store(tiles, start, sums)
