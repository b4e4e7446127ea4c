"""The loss of one layer, for L-BFGS, computed by products of dense or sparse matrices.

The solvers' own logistic regression is faster, but it takes neither sparse rows nor soft targets.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import parallel_map
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.solvers.lbfgs import Preconditioner

_CELLS_PER_CHUNK = 2**19
_MIN_CHUNK_ROWS = 256
# Each chunk's gradient is as large as the model, so only this many are held at once.
_CHUNKS_AT_ONCE = 4


class LossChunk(NamedTuple):
    """Some of the rows that a `MatrixLoss` is summed over."""

    # (rows, features), as a NumPy array or a SciPy sparse array.
    matrix: Any
    # Labels, of (rows,); or soft targets, of (rows, outputs).
    targets: Array
    row_weights: Array


class _ChunkGradient(NamedTuple):
    """One chunk's summed loss, and its gradient by the weights and by the biases."""

    loss: float
    weights: Array
    biases: Array


def loss_chunks(
    design: DesignMatrix, values: Array, targets: Array, row_weights: Array, output_count: int
) -> list[LossChunk]:
    """Transform rows of a table, in chunks that threads can share."""
    cells_per_row = len(design.columns) if design.sparse_columns else design.width
    chunk_rows = max(_CELLS_PER_CHUNK // (cells_per_row + output_count), _MIN_CHUNK_ROWS)
    chunks = []
    for start in range(0, len(values), chunk_rows):
        rows = slice(start, start + chunk_rows)
        matrix = design.sparse(values[rows]).to_csr() if design.sparse_columns else design.matrix(values[rows])
        chunks.append(LossChunk(matrix, targets[rows], row_weights[rows]))
    return chunks


def softmax_and_log_sum_exp(scores: Array) -> tuple[Array, Array]:
    """Return the probabilities for scores of (rows, classes), and the log of each row's normaliser."""
    highest = scores.max(axis=1, keepdims=True)
    exponentials = np.exp(scores - highest)
    totals = exponentials.sum(axis=1, keepdims=True)
    return exponentials / totals, (highest + np.log(totals))[:, 0]


class MatrixLoss:
    """A `SmoothLoss`: the log loss or half the squared error, plus l2 / 2 times the squared distance from `anchor`.

    Coefficients are (outputs, features + 1), and the last column has the intercepts, which pay no penalty. Two classes
    have one output.
    """

    refresh_interval: int | None = None

    def __init__(self, chunks: Sequence[LossChunk], anchor: Array, l2: float, *, squared_error: bool = False) -> None:
        self._chunks = chunks
        self._anchor = anchor
        self._is_squared_error = squared_error
        self.total_weight = float(sum(chunk.row_weights.sum() for chunk in chunks))
        # A trace of a penalty keeps the intercept of a class with no rows finite.
        self._penalties = np.append(np.full(anchor.shape[1] - 1, l2), 0) + 1e-12 * self.total_weight

    def loss_and_gradient(self, coefficients: Array) -> tuple[float, Array]:
        displacement = coefficients - self._anchor
        gradient = self._penalties * displacement
        loss = float(np.vdot(gradient, displacement)) / 2

        transposed_weights = np.ascontiguousarray(coefficients[:, :-1].T)
        of_chunk = partial(self._chunk_gradient, transposed_weights, coefficients[:, -1])
        for start in range(0, len(self._chunks), _CHUNKS_AT_ONCE):
            for part in parallel_map(of_chunk, self._chunks[start : start + _CHUNKS_AT_ONCE]):
                loss += part.loss
                gradient[:, :-1] += part.weights
                gradient[:, -1] += part.biases
        return loss, gradient

    def preconditioner(self, coefficients: Array | None) -> Preconditioner:
        """Return the Jacobi preconditioner: it divides by the Hessian's diagonal at equal class probabilities."""
        feature_squares = sum(chunk.row_weights @ (chunk.matrix * chunk.matrix) for chunk in self._chunks)
        class_count = max(len(self._anchor), 2)
        curvature = 1 if self._is_squared_error else (class_count - 1) / class_count**2
        diagonal = curvature * np.append(feature_squares, self.total_weight) + self._penalties
        return lambda gradient: gradient / diagonal

    def _chunk_gradient(self, transposed_weights: Array, biases: Array, chunk: LossChunk) -> _ChunkGradient:
        scores = chunk.matrix @ transposed_weights + biases
        targets = self._output_targets(chunk, len(biases))
        row_loss = _squared_error if self._is_squared_error else _log_loss
        losses, score_gradients = row_loss(scores, targets)
        score_gradients *= chunk.row_weights[:, None]
        return _ChunkGradient(
            loss=float(chunk.row_weights @ losses),
            weights=(chunk.matrix.T @ score_gradients).T,
            biases=score_gradients.sum(axis=0),
        )

    def _output_targets(self, chunk: LossChunk, output_count: int) -> Array:
        """Return targets of (rows, outputs). Labels are expanded only here, since that takes much memory."""
        if chunk.targets.ndim == 2:
            return chunk.targets
        # A single output is for the second class.
        output_classes = np.arange(output_count) if output_count > 1 else 1
        other_class_target = -1.0 if self._is_squared_error else 0.0
        return np.where(chunk.targets[:, None] == output_classes, 1.0, other_class_target)


def _squared_error(scores: Array, targets: Array) -> tuple[Array, Array]:
    """Return half of each row's squared error, and its gradient by the scores."""
    errors = scores - targets
    return np.square(errors).sum(axis=1) / 2, errors


def _log_loss(scores: Array, targets: Array) -> tuple[Array, Array]:
    """Return each row's cross-entropy, and its gradient by the scores."""
    if scores.shape[1] == 1:
        log_normalisers = np.logaddexp(0, scores[:, 0])
        probabilities = np.exp(scores - log_normalisers[:, None])
    else:
        probabilities, log_normalisers = softmax_and_log_sum_exp(scores)
    return log_normalisers - np.einsum("ij,ij->i", targets, scores), probabilities - targets
