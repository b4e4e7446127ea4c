"""The base of the algorithms that predict through fully connected layers."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from vicinal_models.algorithms.capabilities import AcceptsWeights
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.tiles import rows_per_chunk
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.target_scaler import TargetScaler
from vicinal_models.solvers.layers import RELU, Layers, activate, logit_count, parameter_count


class DenseNetwork[P: Parameters](TiledPredictor[P], AcceptsWeights):
    """A design matrix and then fully connected layers. It predicts in float64, whatever it was trained in.

    A subclass's `fit` builds its state with `network_state`, and its constructor calls `_load_network`.
    """

    details_without_rows: ClassVar[tuple[str, ...]] = ("converged", "epochs", "learning_curve")

    design: DesignMatrix
    target_scaler: TargetScaler
    # The layers as they were trained.
    layers: Layers
    # Each layer's weights and biases as `score` uses them. The last scores each class, or is in the target's units.
    scoring_layers: list[tuple[Array, Array]]

    @staticmethod
    def network_state(design: DesignMatrix, layers: Layers, target_scaler: TargetScaler) -> State:
        return {"view": design.to_state(), "weights": layers.parameters.astype(np.float64), **target_scaler.to_state()}

    def _load_network(
        self, columns: Sequence[Column], classes: int, state: State, hidden: Sequence[int], activation: int = RELU
    ) -> None:
        """Load everything that `network_state` stored, for a network with hidden layers of these sizes."""
        self.design = DesignMatrix.load(state, columns)
        self._load_layers([self.design.width, *hidden], classes, state, activation)
        if self.design.sparse_columns:
            # A sparse row has one entry for each column, however wide the design matrix is.
            self.chunk_rows = rows_per_chunk(max(len(columns), *self.layers.sizes[1:]))

    def _load_layers(self, sizes: Sequence[int], classes: int, state: State, activation: int = RELU) -> None:
        """Load the layers and the target's scaler. `sizes` has the inputs and hidden layers, but not the outputs."""
        sizes = [*sizes, logit_count(classes)]
        self.target_scaler = TargetScaler.load(state)
        self.layers = Layers(sizes, stored_numbers(state, "weights", parameter_count(sizes)))
        *hidden_layers, (weights, biases) = self.layers.weights_and_biases()
        if classes == 2:
            # The one output is the second class's lead, so the first class scores 0.
            weights = np.vstack([np.zeros_like(weights), weights])
            biases = np.append(0, biases)
        output_layer = (weights * self.target_scaler.deviation, self.target_scaler.inverse_transform(biases))
        self.scoring_layers = [*hidden_layers, output_layer]
        self.chunk_rows = rows_per_chunk(max(sizes))
        self._activation = activation

    def score(self, table: Table) -> Array:
        tiles = self.design.product(table.values, *self.scoring_layers[0])
        for weights, biases in self.scoring_layers[1:]:
            activate(tiles, self._activation)
            tiles = tiling.product(tiles, weights, biases)
        return tiles
