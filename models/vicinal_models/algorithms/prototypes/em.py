"""Expectation-maximisation for mixtures: Gaussians over the numbers, times a table for each coded column."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from vicinal_models.algorithms.prototypes import gaussians
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import parallel_map, sum_chunks
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import rows_per_chunk
from vicinal_models.features.binning import Bins
from vicinal_models.solvers import densities
from vicinal_models.solvers.kmeans import kmeans
from vicinal_models.solvers.nearest_centroid import nearest_centroids

Covariance = Literal["full", "tied", "diagonal", "spherical"]

_MOST_ROUNDS = 100
# It stops once a round gains less log likelihood than this for each row.
_TOLERANCE = 1e-3


class Rows(NamedTuple):
    """One class's."""

    tiles: Array
    states: Array
    weights: Array


class Sums(NamedTuple):
    """For each component, about the means `around`."""

    masses: Array
    shifts: Array
    products: Array
    counts: Array
    log_likelihood: float
    around: Array


class Mixture(NamedTuple):
    """`covariances` is (components, d, d); (1, d, d) if tied; or (components, d) if they are diagonal."""

    log_weights: Array
    means: Array
    covariances: Array
    tables: Array

    def with_the_rest(self, logs: Array, states: Array, bins: Bins) -> Array:
        if len(states):
            densities.add_categorical(states, bins.starts, self.tables, logs)
        logs += self.log_weights[:, None]
        return logs


class Density:
    def __init__(self, mixture: Mixture, bins: Bins) -> None:
        self._mixture, self._bins, self._is_full = mixture, bins, mixture.covariances.ndim == 3
        if self._is_full:
            self._terms = (mixture.means, *gaussians.whitening(mixture.covariances))
        else:
            self._terms = densities.GaussianTerms.of(mixture.means, mixture.covariances)

    def log_joints(self, tiles: Array, states: Array, rows: int) -> Array:
        """Tiles of log p(row, component). The first `rows` rows may have gaps."""
        mixture = self._mixture
        logs = np.zeros((len(tiles), len(mixture.means), WIDTH))
        (gaussians.add_densities if self._is_full else densities.add_gaussian)(tiles, *self._terms, logs)
        if self._is_full and rows:
            gaussians.mend_gaps(tiles, rows, mixture.means, mixture.covariances, logs)
        return mixture.with_the_rest(logs, states, self._bins)


class Em(NamedTuple):
    """No covariance has an eigenvalue below its class's floor, which is the constrained maximum."""

    covariance: Covariance
    bins: Bins

    def start(self, rows: Rows, count: int, random: np.random.Generator) -> Sums:
        """From k-means on the numbers or, if there are none, from random shares."""
        if count > 1 and not rows.tiles.shape[1]:
            shares = random.dirichlet(np.ones(count), len(rows.weights)) * rows.weights[:, None]
            return self._sums(rows, np.zeros((count, 0)), lambda part: (tiling.from_rows(shares[part]), 0))
        centres = (
            kmeans(rows.tiles, rows.weights, count, random)
            if count > 1
            else tiling.take_rows(rows.tiles, np.array([0]))
        )

        def shares_of(part: slice) -> tuple[Array, float]:
            weights = tiling.pad_to_tiles(rows.weights[part])[:, None]
            if len(centres) == 1:
                return weights, 0
            nearest = nearest_centroids(_blocks(rows.tiles, part), centres).reshape(-1, 1, WIDTH)
            return (nearest == np.arange(len(centres))[:, None]) * weights, 0

        return self._sums(rows, centres, shares_of)

    def run(self, groups: Sequence[Rows], sums: Sequence[Sums], floors: Sequence[float]) -> list[Mixture]:
        """Fit some classes together, as a tied covariance needs."""
        total, previous = sum(rows.weights.sum() for rows in groups), -math.inf
        mixtures = self._maximise(sums, floors)
        for _ in range(_MOST_ROUNDS if any(len(mixture.means) > 1 for mixture in mixtures) else 0):
            sums = parallel_map(lambda pair: self.expect(*pair), list(zip(groups, mixtures, strict=True)))
            mixtures, fit = self._maximise(sums, floors), sum(own.log_likelihood for own in sums)
            if fit - previous < _TOLERANCE * total:
                break
            previous = fit
        return mixtures

    def bic(self, groups: Sequence[Rows], mixtures: Sequence[Mixture]) -> float:
        width, count = mixtures[0].means.shape[1], sum(len(mixture.means) for mixture in mixtures)
        spread = {"full": width * (width + 1) // 2, "tied": 0, "diagonal": width, "spherical": 1}[self.covariance]
        free = count * (1 + width + spread + int((self.bins.sizes - 1).sum()))
        fit = sum(self.expect(*pair).log_likelihood for pair in zip(groups, mixtures, strict=True))
        return free * math.log(max(sum(rows.weights.sum() for rows in groups), 2)) - 2 * fit

    def expect(self, rows: Rows, mixture: Mixture) -> Sums:
        log_joints = Density(mixture, self.bins).log_joints

        def shares_of(part: slice) -> tuple[Array, float]:
            logs = log_joints(_blocks(rows.tiles, part), np.ascontiguousarray(rows.states[:, part]), 0)
            return logs, gaussians.share_out(logs, tiling.pad_to_tiles(rows.weights[part]))

        return self._sums(rows, mixture.means, shares_of)

    def _sums(self, rows: Rows, around: Array, shares_of: Callable[[slice], tuple[Array, float]]) -> Sums:
        is_full, starts = self.covariance in ("full", "tied"), self.bins.starts

        def some(start: int, stop: int) -> tuple[Array | float, ...]:
            part = slice(start, stop)
            shares, fit = shares_of(part)
            counts = np.zeros((len(around), starts[-1]))
            if len(rows.states):
                states, one_class = np.ascontiguousarray(rows.states[:, part]), np.zeros(stop - start, np.int32)
                for component in range(len(around)):
                    own = np.ascontiguousarray(shares[:, component]).ravel()
                    counts[component] = densities.count_slots(states, starts, one_class, own, 1)
            return (*gaussians.scatter(_blocks(rows.tiles, part), shares, around, is_full), counts, fit)

        piece = max(2 * rows_per_chunk(around.shape[1]), 1024, len(rows.tiles) // 32 * WIDTH)
        return Sums._make([*sum_chunks(some, len(rows.weights), piece), around])

    def spreads(self, sums: Sums) -> Array:
        """Each component's covariance about its new mean."""
        masses = np.maximum(sums.masses, 1e-300)[:, None]
        steps = sums.shifts / masses
        if self.covariance in ("diagonal", "spherical"):
            return sums.products[:, 0] / masses - steps**2
        products = np.tril(sums.products) + np.tril(sums.products, -1).mT
        return products / masses[..., None] - steps[:, :, None] * steps[:, None]

    def _maximise(self, each_class: Sequence[Sums], floors: Sequence[float]) -> list[Mixture]:
        spreads = [self.spreads(sums) for sums in each_class]
        if self.covariance == "tied":
            masses = np.concatenate([sums.masses for sums in each_class])
            spreads = [self._floored(np.average(np.concatenate(spreads), 0, masses, keepdims=True), min(floors))] * len(
                spreads
            )
        else:
            spreads = [self._floored(own, floor) for own, floor in zip(spreads, floors, strict=True)]
        mixtures = []
        for sums, covariances in zip(each_class, spreads, strict=True):
            masses = np.maximum(sums.masses, 1e-300)
            tables = densities.log_probabilities(sums.counts, self.bins, 1) if len(self.bins.sizes) else sums.counts
            means = sums.around + sums.shifts / masses[:, None]
            mixtures.append(Mixture(np.log(masses) - np.log(masses.sum()), means, covariances, tables))
        return mixtures

    def _floored(self, spreads: Array, floor: float) -> Array:
        if not spreads.size:
            return spreads
        if self.covariance == "spherical":
            spreads = np.repeat(spreads.mean(axis=1, keepdims=True), spreads.shape[1], axis=1)
        if spreads.ndim == 2:
            return np.maximum(spreads, floor)
        if is_above(spreads, floor):
            return spreads
        variances, axes = np.linalg.eigh(spreads)
        variances = np.maximum(variances, np.maximum(floor, 1e-12 * variances[:, -1:]))
        return (axes * variances[:, None]) @ axes.mT


def is_above(spreads: Array, floor: float) -> bool:
    """Whether every variance, in every direction, is above `floor`."""
    if spreads.ndim == 2:
        return bool((spreads > floor).all())
    try:
        np.linalg.cholesky(spreads - floor * np.eye(spreads.shape[1]))
    except np.linalg.LinAlgError:
        return False
    return True


def _blocks(tiles: Array, rows: slice) -> Array:
    return tiles[rows.start // WIDTH : tiling.tile_count(rows.stop)]
