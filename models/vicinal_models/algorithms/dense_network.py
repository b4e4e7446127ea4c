"""The base of the algorithms that answer through fully connected layers."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from vicinal_models.algorithms.capabilities import AcceptsWeights
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.tiles import rows_per_chunk
from vicinal_models.core.parameters import P
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.target_scaler import TargetScaler
from vicinal_models.solvers.layers import RELU, Layers, activate, logit_count, weight_count


class DenseNetwork(TiledPredictor[P], AcceptsWeights):
    """It answers in float64, whatever it was trained in."""

    details_without_rows: ClassVar[tuple[str, ...]] = ("converged", "epochs", "learning_curve")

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
        self.chunk_rows, self._activation = rows_per_chunk(max(sizes)), activation

    def score(self, table: Table) -> Array:
        tiles = self.view.product(table.values, *self.tiers[0])
        for weights, biases in self.tiers[1:]:
            activate(tiles, self._activation)
            tiles = tiling.product(tiles, weights, biases)
        return tiles
