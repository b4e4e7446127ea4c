"""A one-hot design matrix without its zeros, for the linear models."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.simd import WIDTH


@dataclass(frozen=True)
class SparseRows:
    """A sparse matrix in which each of the table's columns gives a row one entry (the ELLPACK format).

    That entry is a scaled number, the 1 of a category's indicator, or 0 for an unseen category.
    """

    # Both are (rows, the table's columns): the feature that each entry is for, and its value.
    indices: Array
    entries: Array
    # The number of features.
    width: int

    def __len__(self) -> int:
        return len(self.entries)

    def product(self, weights: Array, biases: Array) -> Array:
        """Return tiles of rows @ weights.T + biases."""
        return _product(self.indices, self.entries, weights, biases)

    def squared_norms(self) -> Array:
        return np.einsum("ij,ij->i", self.entries, self.entries)

    def to_csr(self) -> Any:
        """Return it as a SciPy sparse array."""
        # SciPy is slow to import, and predicting does not need it.
        from scipy.sparse import csr_array

        row_starts = np.arange(len(self) + 1) * self.entries.shape[1]
        return csr_array((self.entries.ravel(), self.indices.ravel(), row_starts), shape=(len(self), self.width))


@kernel
def _product(indices: Array, entries: Array, weights: Array, biases: Array) -> Array:
    """Return tiles of (tiles, outputs, 16), padded with 0. `weights` is (outputs, features), and `biases` (outputs,).

    Every index must be below the number of features.
    """
    results = np.zeros(((len(entries) + WIDTH - 1) // WIDTH, len(weights), WIDTH))
    for output in range(len(weights)):
        for row in range(len(entries)):
            total = 0.0
            for column in range(entries.shape[1]):
                total += entries[row, column] * weights[output, indices[row, column]]
            results[row // WIDTH, output, row % WIDTH] = total + biases[output]
    return results
