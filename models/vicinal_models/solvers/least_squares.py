"""Weighted ridge regression with an intercept, for any penalty, from one singular value decomposition."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import map_chunks
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import rows_per_chunk

# The Gram matrix squares the condition number. Up to this ratio of its eigenvalues, that still leaves ten digits.
_WELL_CONDITIONED = 1e6
# Taken as a difference, a residual below this fraction of the target's squares would lose too many digits.
_SMALLEST_RESIDUAL = 1e-6
# The penalties that cross-validation tries, for each unit of the rows' weight.
_PENALTIES = np.concatenate([[0], np.logspace(-8, 4, 37)])
_TILES_IN_CACHE = 24


class _Decomposition(NamedTuple):
    """The last four fields of `LeastSquares`."""

    right_vectors: Array
    singular_values: Array
    projected_target: Array
    residual_squares: float


class LeastSquares(NamedTuple):
    """A regression problem, as the decomposition U S V' of its centred and weighted columns.

    Directions in which the rows do not vary are left out.
    """

    total_weight: float
    # The number of observations, for the degrees of freedom.
    rows: int
    means: Array
    target_mean: float
    # V', as (directions, columns).
    right_vectors: Array
    singular_values: Array
    # U'y.
    projected_target: Array
    # The residual sum of squares without a penalty.
    residual_squares: float

    @classmethod
    def fit(cls, tiles: Array, targets: Array, weights: Array, rounding_errors: Array | None = None) -> Self:
        """Decompose a problem: through its Gram matrix where that is accurate enough, and otherwise by QR.

        `rounding_errors` says how far off each column's values may be. Variation within that is not fitted.
        """
        rows = _CentredRows(tiles, targets, weights)
        gram = rows.gram()
        eigenvalues, eigenvectors = np.linalg.eigh(gram[:-1, :-1])
        # A singular value up to this can come from rounding alone.
        noise = 1e-13 * np.sqrt(rows.total_weight * (rows.means @ rows.means) + max(eigenvalues[-1], 0))
        decomposition = _from_gram(rows, gram, eigenvalues, eigenvectors.T, noise)
        if decomposition is None:
            decomposition = _from_qr(rows, noise, rounding_errors)
        return cls(rows.total_weight, len(targets), rows.means, rows.target_mean, *decomposition)

    def solve(self, penalty: float) -> tuple[Array, float]:
        """Return the coefficients and the intercept. Among equally good coefficients, it picks the least norm."""
        coordinates = self.projected_target * self.singular_values / (self.singular_values**2 + penalty)
        coefficients = coordinates @ self.right_vectors
        return coefficients, float(self.target_mean - coefficients @ self.means)

    def squares_and_degrees_of_freedom(self, penalties: Array) -> tuple[Array, Array]:
        """Return, for each penalty, the residual sum of squares and the effective number of parameters."""
        shrinkage = penalties[:, None] / (self.singular_values**2 + penalties[:, None])
        squares = self.residual_squares + np.square(shrinkage * self.projected_target).sum(axis=1)
        return squares, 1 + (1 - shrinkage).sum(axis=1)

    def best_penalty(self) -> tuple[float, float]:
        """Choose a penalty by generalised cross-validation (Golub, Heath and Wahba, 1979).

        Also returns its estimate of the summed squared error. With too few rows to tell, it takes the largest.
        """
        penalties = _PENALTIES * self.total_weight
        squares, degrees_of_freedom = self.squares_and_degrees_of_freedom(penalties)
        residual_fraction = 1 - degrees_of_freedom / self.rows
        has_spare_rows = residual_fraction > 0.5 / self.rows
        errors = np.where(has_spare_rows, squares / np.maximum(residual_fraction, 1e-9) ** 2, np.inf)
        best = int(np.argmin(errors)) if errors.min() < np.inf else -1
        return float(penalties[best]), float(min(errors[best], 1e300))


class _CentredRows:
    """The matrix A of a problem's columns and then its target, centred, with each row times the root of its weight.

    A is never held whole. Each method makes one pass over the tiles, on several threads.
    """

    def __init__(self, tiles: Array, targets: Array, weights: Array) -> None:
        self._tiles = tiles
        self._targets = tiling.pad_to_tiles(targets)
        self._weights = tiling.pad_to_tiles(weights)
        width = tiles.shape[1]
        self._chunk_tiles = max(rows_per_chunk(width) // WIDTH, width // 4, len(tiles) // 64)
        self.total_weight = float(weights.sum())
        # Measured from the first row, a constant column has exactly its own value as its mean.
        first_row = np.append(tiles[0, :, 0], targets[0])
        sums = self._sum(lambda start, stop: _weighted_sums(*self._chunk(start, stop), first_row))
        self._centre = first_row + sums / self.total_weight
        self.means = self._centre[:-1]
        self.target_mean = self._centre[-1]

    def gram(self) -> Array:
        """Return A'A, of which only the lower triangle is right."""
        return self._sum(lambda start, stop: _gram(*self._chunk(start, stop), self._centre))

    def squares_along(self, directions: Array) -> float:
        """Return the sum of squares of A's rows along some directions, of (directions, columns)."""

        def of_chunk(start: int, stop: int) -> float:
            positions = tiling.product(self._tiles[start:stop], directions, -directions @ self.means)
            return float(np.einsum("tdl,tdl,tl->", positions, positions, self._weights[start:stop]))

        return self._sum(of_chunk)

    def triangular_factor(self) -> Array:
        """Return R of A = QR, from the factors of the chunks (tall-skinny QR)."""

        def of_chunk(start: int, stop: int) -> Any:
            centred = _centred(*self._chunk(start, stop), self._centre)
            return np.linalg.qr(tiling.to_rows(centred, WIDTH * (stop - start)), mode="r")

        factors = map_chunks(of_chunk, len(self._tiles), self._chunk_tiles)
        return np.asarray(np.linalg.qr(np.vstack(factors), mode="r"))

    def _chunk(self, start: int, stop: int) -> tuple[Array, Array, Array]:
        return self._tiles[start:stop], self._targets[start:stop], self._weights[start:stop]

    def _sum(self, work: Callable[[int, int], Any]) -> Any:
        return sum(map_chunks(work, len(self._tiles), self._chunk_tiles))


def _from_gram(
    rows: _CentredRows, gram: Array, eigenvalues: Array, directions: Array, noise: float
) -> _Decomposition | None:
    """Decompose from the Gram matrix's sorted eigenvalues and their directions, or return None if that loses digits."""
    is_strong = eigenvalues * _WELL_CONDITIONED > eigenvalues[-1]
    if not is_strong.any():
        return None
    # Flat directions are common, since a column's indicators sum to 1. The Gram matrix cannot tell them from nearly
    # flat ones, but the rows can.
    is_accurate = is_strong.all() or rows.squares_along(np.ascontiguousarray(directions[~is_strong])) <= noise**2
    if not is_accurate:
        return None
    singular_values = np.sqrt(eigenvalues[is_strong])
    right_vectors = directions[is_strong]
    projected_target = right_vectors @ gram[-1, :-1] / singular_values
    target_squares = gram[-1, -1]
    residual_squares = target_squares - projected_target @ projected_target
    if residual_squares > _SMALLEST_RESIDUAL * target_squares:
        return _Decomposition(right_vectors, singular_values, projected_target, residual_squares)
    return None


def _from_qr(rows: _CentredRows, noise: float, rounding_errors: Array | None) -> _Decomposition:
    """Decompose through the triangular factor, which is slower but does not square the condition number."""
    factor = rows.triangular_factor()
    target = factor[:, -1]
    left_vectors, singular_values, right_vectors = np.linalg.svd(factor[:, :-1], full_matrices=False)
    if rounding_errors is not None:
        noise = noise + rows.total_weight**0.5 * np.abs(right_vectors) @ rounding_errors / 2
    is_kept = singular_values > noise
    left_vectors = left_vectors[:, is_kept]
    projected_target = target @ left_vectors
    residual_squares = float(np.square(target - left_vectors @ projected_target).sum())
    return _Decomposition(right_vectors[is_kept], singular_values[is_kept], projected_target, residual_squares)


@inline
def _column_or_target(tiles: Array, targets: Array, tile: int, column: int) -> Any:
    """Load one tile's values of a column. The target counts as a last column."""
    if column < tiles.shape[1]:
        return tiling.load_column(tiles, tile, column)
    return simd.load(targets, tile * WIDTH)


@kernel
def _weighted_sums(tiles: Array, targets: Array, weights: Array, centre: Array) -> Array:
    """Return the weighted sum of the differences from `centre`, for each column and then the target.

    `tiles` is (tiles, columns, 16), `targets` and `weights` are (tiles, 16), and `centre` is (columns + 1,). The
    padding has finite cells and a weight of 0, so it adds nothing.
    """
    sums = np.zeros((len(centre), WIDTH))
    for tile in range(len(tiles)):
        weight = simd.load(weights, tile * WIDTH)
        for column in range(len(centre)):
            differences = simd.subtract(_column_or_target(tiles, targets, tile, column), centre[column])
            simd.store(sums, column * WIDTH, simd.multiply_add(differences, weight, simd.load(sums, column * WIDTH)))
    return sums.sum(axis=1)


@kernel
def _centred(tiles: Array, targets: Array, weights: Array, centre: Array) -> Array:
    """Return the rows of A as (tiles, columns + 1, 16), padded with 0. The arguments are as for `_weighted_sums`."""
    centred = np.empty((len(tiles), len(centre), WIDTH))
    for tile in range(len(tiles)):
        root_weight = simd.sqrt(simd.load(weights, tile * WIDTH))
        for column in range(len(centre)):
            differences = simd.subtract(_column_or_target(tiles, targets, tile, column), centre[column])
            tiling.store_column(centred, tile, column, simd.multiply(differences, root_weight))
    return centred


@kernel
def _gram(tiles: Array, targets: Array, weights: Array, centre: Array) -> Array:
    """Return A'A, of which only the lower triangle is right. The arguments are as for `_weighted_sums`."""
    gram = np.zeros((len(centre), len(centre)))
    for start in range(0, len(tiles), _TILES_IN_CACHE):
        stop = start + _TILES_IN_CACHE
        centred = _centred(tiles[start:stop], targets[start:stop], weights[start:stop], centre)
        tiling.add_cross_products(centred, centred, 0, len(centred), True, gram)
    return gram
