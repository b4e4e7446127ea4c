"""What the convolutional and the recurrent network share.

A network's forward pass is written once, for either array library. JAX trains it. NumPy serves it, so that no
batch size ever waits for a compiler, and a server that only predicts needs no JAX.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from importlib import import_module
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsWeights
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import check_size, require
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_array, stored_level
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task, TaskName
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.scaling import ScaleParameter
from vicinal_models.features.target_scaler import TargetScaler

Weights = dict[str, Any]
Shapes = dict[str, tuple[int, ...]]


class Library(NamedTuple):
    xp: Any
    # (step, state, inputs) to the last state, as `jax.lax.scan` gives first.
    scan: Callable[[Callable[[Any, Any], Any], Any, Sequence[Any]], Any]
    # Of images (rows, height, width, channels), with a kernel (3, 3, channels, filters); the size stays.
    convolve: Callable[[Any, Any], Any]
    dropout: Callable[[Any], Any]


def _scan(step: Callable[[Any, Any], Any], state: Any, inputs: Sequence[Any]) -> Any:
    for each in zip(*inputs, strict=True):
        state = step(state, each)
    return state


def _convolve(images: Array, kernel: Array) -> Array:
    padded = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)])
    patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2)).transpose(0, 1, 2, 4, 5, 3)
    return np.tensordot(patches, kernel, 3)


NUMPY = Library(np, _scan, _convolve, lambda signals: signals)


class Network(Hashable, Protocol):
    """A network's shape. Its inputs are arrays with a row each."""

    def shapes(self) -> Shapes: ...

    def forward(self, library: Library, weights: Weights, *inputs: Any) -> Any: ...


def dense(weights: Weights, name: str, signals: Any) -> Any:
    return signals @ weights[name] + weights[f"{name}_bias"]


def with_biases(shapes: Shapes) -> Shapes:
    return shapes | {f"{name}_bias": shape[-1:] for name, shape in shapes.items()}


class DeepParameters(Parameters):
    epochs: int | None = Field(
        None, ge=1, le=100_000, description="Passes over the rows. Default: fewer for more rows."
    )
    batch_size: int = Field(32, ge=1, le=4096, description="Rows for each step.")
    learning_rate: float = Field(0.003, gt=0, le=1e6, description="Adam's, at its height. It then falls to 0.")
    dropout: float = Field(0.3, ge=0, le=0.9, description="The share of the last signals that each step leaves out.")
    scale: ScaleParameter = "auto"


P = TypeVar("P", bound=DeepParameters)


class Deep(TiledPredictor[P], AcceptsWeights):
    tasks: ClassVar[tuple[TaskName, ...]] = ("classification", "regression")
    extra = "deep"
    # The default epochs show about this many rows, within these bounds.
    usual_epochs: ClassVar[tuple[int, int, int]]

    network: Network
    design: DesignMatrix
    details_without_rows = ("converged", "learning_curve")

    @classmethod
    @abstractmethod
    def read_table(cls, params: P, table: Table, target: Target, context: Context) -> tuple[DesignMatrix, State]:
        """The view, and any further state that turns rows into inputs."""

    @abstractmethod
    def open(self, params: P, columns: Sequence[Column], outputs: int, state: State) -> None:
        """Set `view`, `network` and `piece`, from what `read_table` gave."""

    @abstractmethod
    def inputs(self, table: Table) -> tuple[Array, ...]: ...

    def varied(self, inputs: tuple[Array, ...], random: np.random.Generator) -> tuple[Array, ...]:
        """A training batch, changed in ways that should not matter."""
        return inputs

    @classmethod
    def fit(cls, params: P, table: Table, target: Target, context: Context) -> Fitted:
        shown, fewest, most = cls.usual_epochs
        epochs = params.epochs or int(np.clip(shown // len(table.values), fewest, most))
        params, target_scaler = (
            params.model_copy(update={"epochs": epochs}).with_scale_resolved(),
            TargetScaler.fit(target),
        )
        (design, state), untrained = cls.read_table(params, table, target, context), cls.__new__(cls)
        state["view"] = design.to_state()
        untrained.open(params, table.columns, max(target.class_count, 1), state)
        # The stored view lacks the out-of-fold effects that training needs.
        untrained.design = design
        rows = Table(table.columns, design.out_of_fold_values(table.values), table.blocks)
        check_size(
            sum(map(math.prod, untrained.network.shapes().values())), "The network's weights", "Make it smaller."
        )
        train = import_module("vicinal_models.algorithms.neural.deep_training").train
        weights, details = train(
            untrained, params, rows, target._replace(values=target_scaler.transform(target.values)), context
        )
        return Fitted(params, state | {"weights": weights} | target_scaler.to_state(), details)

    def __init__(self, params: P, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        self.open(params, columns, max(classes, 1), state)
        stored, self._weights = stored_level(state, "weights"), {}
        for name, shape in self.network.shapes().items():
            self._weights[name] = stored_array(stored, name, np.float32, *shape).astype(np.float64)
            require(np.isfinite(self._weights[name]).all(), "weights")
        self._target_scaler = TargetScaler.load(state)

    def score(self, table: Table) -> Array:
        with np.errstate(all="ignore"):
            outputs = self.network.forward(NUMPY, self._weights, *self.inputs(table))
        return tiling.from_rows(self._target_scaler.inverse_transform(outputs))
