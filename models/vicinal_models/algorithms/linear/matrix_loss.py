"""The loss of one layer over dense or sparse matrices, for L-BFGS."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import parallel_map
from vicinal_models.features.design_matrix import DesignMatrix

_CELLS_AT_ONCE = 2**19
# Each thread's gradient is as large as the model, so only this many are held at once.
_PIECES_AT_ONCE = 4


class Piece(NamedTuple):
    """Some rows. `wanted` has their labels, or else a target for each output."""

    matrix: Any
    wanted: Array
    weights: Array


def pieces_of(design: DesignMatrix, values: Array, wanted: Array, weights: Array, outputs: int) -> Iterator[Piece]:
    row_cells = len(design.columns) if design.sparse_columns else design.width
    size = max(_CELLS_AT_ONCE // (row_cells + outputs), 256)
    for start in range(0, len(values), size):
        own = slice(start, start + size)
        matrix = design.sparse(values[own]).to_csr() if design.sparse_columns else design.matrix(values[own])
        yield Piece(matrix, wanted[own], weights[own])


def softmax(scores: Array) -> tuple[Array, Array]:
    """Each row's probabilities, and the log of its normaliser."""
    top = scores.max(axis=1, keepdims=True)
    powers = np.exp(scores - top)
    totals = powers.sum(axis=1, keepdims=True)
    return powers / totals, (top + np.log(totals))[:, 0]


class MatrixLoss:
    """The log loss, or the squared error from classes of 1 and -1; plus l2 / 2 times the slopes' squared distance
    from `anchor`. Lines are each output's slopes, and last its intercept. Two classes have one output.
    """

    refresh_interval: int | None = None

    def __init__(self, pieces: Sequence[Piece], anchor: Array, l2: float, *, squared_error: bool = False) -> None:
        self._pieces, self._anchor, self._squared_error = pieces, anchor, squared_error
        self.total_weight = float(sum(piece.weights.sum() for piece in pieces))
        # The trace of a penalty keeps a class with no rows from running off.
        self._penalties = np.append(np.full(anchor.shape[1] - 1, l2), 0) + 1e-12 * self.total_weight

    def loss_and_gradient(self, coefficients: Array) -> tuple[float, Array]:
        gradient = self._penalties * (coefficients - self._anchor)
        loss, slopes = (
            float(np.vdot(gradient, coefficients - self._anchor)) / 2,
            np.ascontiguousarray(coefficients[:, :-1].T),
        )

        def of_piece(piece: Piece) -> tuple[float, Array, Array]:
            losses, errors = self._errors(piece.matrix @ slopes + coefficients[:, -1], piece.wanted)
            errors *= piece.weights[:, None]
            return float(piece.weights @ losses), (piece.matrix.T @ errors).T, errors.sum(axis=0)

        for start in range(0, len(self._pieces), _PIECES_AT_ONCE):
            for own, for_slopes, for_intercepts in parallel_map(
                of_piece, self._pieces[start : start + _PIECES_AT_ONCE]
            ):
                loss += own
                gradient[:, :-1] += for_slopes
                gradient[:, -1] += for_intercepts
        return loss, gradient

    def _errors(self, scores: Array, wanted: Array) -> tuple[Array, Array]:
        """Each row's loss, and its gradient by the scores."""
        outputs = scores.shape[1]
        if wanted.ndim == 1:
            is_own = wanted[:, None] == (np.arange(outputs) if outputs > 1 else 1)
            wanted = np.where(is_own, 1.0, -1.0 if self._squared_error else 0.0)
        if self._squared_error:
            return np.square(scores - wanted).sum(axis=1) / 2, scores - wanted
        if outputs == 1:
            normalisers = np.logaddexp(0, scores[:, 0])
            probabilities = np.exp(scores - normalisers[:, None])
        else:
            probabilities, normalisers = softmax(scores)
        return normalisers - np.einsum("ij,ij->i", wanted, scores), probabilities - wanted

    def preconditioner(self, coefficients: Array | None) -> Callable[[Array], Array]:
        """By the Hessian's diagonal, as it is when all classes are equally probable."""
        squares = sum(piece.weights @ (piece.matrix * piece.matrix) for piece in self._pieces)
        classes = max(len(self._anchor), 2)
        bend = 1 if self._squared_error else (classes - 1) / classes**2
        diagonal = bend * np.append(squares, self.total_weight) + self._penalties
        return lambda gradient: gradient / diagonal
