"""A one-hot design matrix without its zeros, for the linear models."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.simd import WIDTH


@dataclass(frozen=True)
class SparseRows:
    """Each column of the table gives a row one entry: a scaled number, or the 1 of its category's indicator.

    `indices` and `entries` are both (rows, table columns). An unseen category has an entry of 0.
    """

    indices: Array
    entries: Array
    width: int

    def __len__(self) -> int:
        return len(self.entries)

    def product(self, weights: Array, biases: Array) -> Array:
        """rows @ weights.T + biases, as tiles."""
        return _product(self.indices, self.entries, weights, biases)

    def squared_lengths(self) -> Array:
        return np.einsum("ij,ij->i", self.entries, self.entries)

    def to_csr(self) -> Any:
        starts = np.arange(len(self) + 1) * self.entries.shape[1]
        parts = self.entries.ravel(), self.indices.ravel(), starts
        return import_module("scipy.sparse").csr_array(parts, shape=(len(self), self.width))


@kernel
def _product(indices: Array, entries: Array, weights: Array, biases: Array) -> Array:
    results = np.zeros((-(-len(entries) // WIDTH), len(weights), WIDTH))
    for output in range(len(weights)):
        for row in range(len(entries)):
            total = 0.0
            for column in range(entries.shape[1]):
                total += entries[row, column] * weights[output, indices[row, column]]
            results[row // WIDTH, output, row % WIDTH] = total + biases[output]
    return results
