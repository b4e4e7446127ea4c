"""How a deep network is described, without importing JAX.

A forward pass is written once, against an `ArrayBackend`. JAX trains it. NumPy serves it, so that no batch size ever
waits for a compiler, and a server that only predicts needs no JAX.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.table import Table

# An array of either backend.
Tensor = Any
# A network's weights and biases, and their shapes, by the names under which they are stored.
Weights = dict[str, Tensor]
WeightShapes = dict[str, tuple[int, ...]]


class ArrayBackend(NamedTuple):
    """The operations in which training and serving differ."""

    # The array namespace: `numpy` or `jax.numpy`.
    xp: Any
    # scan(step, carry, inputs) runs `carry = step(carry, slices)` along the inputs' first axis, and returns the carry.
    scan: Callable[[Callable[[Any, Any], Any], Any, Sequence[Tensor]], Any]
    # Convolves images of (rows, height, width, channels) with (3, 3, channels, filters). Zero padding keeps the size.
    convolve: Callable[[Tensor, Tensor], Tensor]
    # Does nothing when serving.
    dropout: Callable[[Tensor], Tensor]


class Architecture(Hashable, Protocol):
    """A network's layers, without their weights. JAX compiles one training step for all that are equal."""

    def weight_shapes(self) -> WeightShapes: ...

    def forward(self, backend: ArrayBackend, weights: Weights, inputs: Sequence[Tensor]) -> Tensor:
        """Return the outputs, as (rows, outputs), for what an `InputEncoder` gave."""


class InputEncoder(ABC):
    """Turns a table's rows into a network's inputs."""

    @abstractmethod
    def encode(self, table: Table) -> Sequence[Array]:
        """Return the inputs, as arrays whose first axis is the rows."""

    def encode_for_training(self, table: Table, random: np.random.Generator) -> Sequence[Array]:
        """Return the inputs for one training batch. An encoder overrides this to add data augmentation."""
        return self.encode(table)


def dense_layer(weights: Weights, name: str, inputs: Tensor) -> Tensor:
    """Apply the fully connected layer with this name, without an activation function."""
    return inputs @ weights[name] + weights[f"{name}_bias"]


def with_biases(shapes: WeightShapes) -> WeightShapes:
    """Add a bias for each output of each of these layers."""
    return shapes | {f"{name}_bias": shape[-1:] for name, shape in shapes.items()}


def _numpy_scan(step: Callable[[Any, Any], Any], carry: Any, inputs: Sequence[Array]) -> Any:
    for slices in zip(*inputs, strict=True):
        carry = step(carry, slices)
    return carry


def _numpy_convolve(images: Array, filters: Array) -> Array:
    padded = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    # As (rows, height, width, 3, 3, channels), whose last three axes match the filters' first three.
    patches = windows.transpose(0, 1, 2, 4, 5, 3)
    return np.tensordot(patches, filters, axes=3)


NUMPY_BACKEND = ArrayBackend(np, _numpy_scan, _numpy_convolve, dropout=lambda activations: activations)
