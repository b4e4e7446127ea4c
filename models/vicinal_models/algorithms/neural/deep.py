"""The base of the convolutional and the recurrent network, which JAX trains and NumPy serves."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from vicinal_models.algorithms.capabilities import AcceptsWeights
from vicinal_models.algorithms.neural.architecture import NUMPY_BACKEND, Architecture, InputEncoder, Weights
from vicinal_models.algorithms.neural.parameters import DeepParameters
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import check_size, require
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_array, stored_level
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task, TaskName
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.target_scaler import TargetScaler


class EpochBudget(NamedTuple):
    """The rule for the default number of epochs: enough to see about `rows_seen` rows, within two bounds."""

    rows_seen: int
    fewest: int
    most: int

    def epochs_for(self, rows: int) -> int:
        return int(np.clip(self.rows_seen // rows, self.fewest, self.most))


class NetworkParts(NamedTuple):
    """All of a deep network but its weights."""

    encoder: InputEncoder
    architecture: Architecture
    # How many rows to score at once.
    chunk_rows: int


class DeepNetwork[P: DeepParameters](TiledPredictor[P], AcceptsWeights):
    """A network that is trained on JAX. A subclass writes `fit_inputs` and `build`."""

    tasks: ClassVar[tuple[TaskName, ...]] = ("classification", "regression")
    extra = "deep"
    details_without_rows = ("converged", "learning_curve")
    epoch_budget: ClassVar[EpochBudget]

    @classmethod
    @abstractmethod
    def fit_inputs(cls, params: P, table: Table, target: Target, context: Context) -> tuple[DesignMatrix, State]:
        """Fit what turns rows into inputs: a design matrix, and any further entries for the state."""

    @classmethod
    @abstractmethod
    def build(cls, params: P, design: DesignMatrix, output_count: int, state: State) -> NetworkParts:
        """Make the network from what `fit_inputs` gave. That may have been stored since, so validate it."""

    @classmethod
    def fit(cls, params: P, table: Table, target: Target, context: Context) -> Fitted:
        epochs = params.epochs or cls.epoch_budget.epochs_for(len(table))
        params = params.model_copy(update={"epochs": epochs}).with_scale_resolved()
        design, input_state = cls.fit_inputs(params, table, target, context)
        parts = cls.build(params, design, target.task.output_count, input_state)
        weight_count = sum(math.prod(shape) for shape in parts.architecture.weight_shapes().values())
        check_size(weight_count, "The network's weights", "Make it smaller.")

        # This imports JAX, which is slow to import, and which a server that only predicts need not have.
        from vicinal_models.algorithms.neural.deep_training import train_network

        read_labelled_table = Table(table.columns, design.out_of_fold_values(table.values), table.blocks)
        target_scaler = TargetScaler.fit(target)
        scaled_target = target._replace(values=target_scaler.transform(target.values))
        weights, details = train_network(
            parts.architecture, parts.encoder, params, read_labelled_table, scaled_target, context
        )
        state = {**input_state, "view": design.to_state(), "weights": weights, **target_scaler.to_state()}
        return Fitted(params, state, details)

    def __init__(self, params: P, columns: Sequence[Column], task: Task, state: State) -> None:
        parts = self.build(params, DesignMatrix.load(state, columns), task.output_count, state)
        self.task = task
        self.chunk_rows = parts.chunk_rows
        self.encoder = parts.encoder
        self.architecture = parts.architecture
        self.weights = _load_weights(stored_level(state, "weights"), parts.architecture)
        self._target_scaler = TargetScaler.load(state)

    def score(self, table: Table) -> Array:
        # An extreme row may overflow, which is no reason to warn.
        with np.errstate(all="ignore"):
            outputs = self.architecture.forward(NUMPY_BACKEND, self.weights, self.encoder.encode(table))
        return tiling.from_rows(self._target_scaler.inverse_transform(outputs))


def _load_weights(level: State, architecture: Architecture) -> Weights:
    """Load the weights, which are stored as float32 and served in float64."""
    weights = {}
    for name, shape in architecture.weight_shapes().items():
        weights[name] = stored_array(level, name, np.float32, *shape).astype(np.float64)
        require(np.isfinite(weights[name]).all(), "weights")
    return weights
