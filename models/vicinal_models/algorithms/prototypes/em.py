"""Expectation-maximisation (EM) for the mixtures of one class or of several."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.prototypes.gaussian_kernels import add_weighted_sums, to_responsibilities
from vicinal_models.algorithms.prototypes.mixture import (
    Covariance,
    Mixture,
    MixtureDensity,
    all_variances_above,
    is_matrix,
)
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import parallel_map, sum_chunks
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import from_rows, pad_to_tiles, rows_per_chunk, take_rows, tile_count
from vicinal_models.features.binning import Bins
from vicinal_models.solvers.densities import count_slots, log_probabilities
from vicinal_models.solvers.kmeans import kmeans
from vicinal_models.solvers.nearest_centroid import nearest_centroids

_MAX_ITERATIONS = 100
# EM stops once an iteration gains less log likelihood than this for each row.
_TOLERANCE = 1e-3
# A component that has lost all its rows gets this mass, so that it can be divided by.
_MIN_MASS = 1e-300
# No eigenvalue of a floored covariance is a smaller fraction of the largest, so that it can be factorised.
_MIN_RELATIVE_EIGENVALUE = 1e-12
_TABLE_SMOOTHING = 1
# Each chunk of rows makes sums of its own, so there are few chunks and none is small.
_MAX_CHUNKS = 32
_MIN_CHUNK_ROWS = 1024


class MixtureRows(NamedTuple):
    """The training rows of one class."""

    # The numeric columns, with no missing values.
    tiles: Array
    # (discrete columns, rows).
    states: Array
    weights: Array

    @property
    def width(self) -> int:
        """The number of numeric columns."""
        return self.tiles.shape[1]

    def chunk(self, start: int, stop: int) -> MixtureRows:
        """Return consecutive rows. `start` must be the first row of a block."""
        tiles = self.tiles[start // WIDTH : tile_count(stop)]
        return MixtureRows(tiles, np.ascontiguousarray(self.states[:, start:stop]), self.weights[start:stop])


class ComponentSums(NamedTuple):
    """The sufficient statistics of one class's components: sums over its rows, weighted by the responsibilities."""

    # The points that deviations are measured from, as (components, columns). Near the means, they keep precision.
    origins: Array
    # These three are described by `add_weighted_sums`.
    masses: Array
    deviation_sums: Array
    product_sums: Array
    # For the discrete columns, as (components, slots).
    slot_counts: Array
    # Of the mixture that gave the responsibilities, or 0 if they came from none.
    log_likelihood: float


# Takes a chunk of rows, and its first row's index. Returns tiles of the weighted responsibilities, of
# (blocks, components, 16), and the chunk's log likelihood.
_AssignRows = Callable[[MixtureRows, int], tuple[Array, float]]


class MixtureEm(NamedTuple):
    """The steps of EM, for one type of covariance and one set of discrete columns.

    Each class has a *variance floor*. Raising a covariance's eigenvalues to it gives the maximum of the likelihood
    under that constraint.
    """

    covariance: Covariance
    bins: Bins

    def single_component_sums(self, rows: MixtureRows) -> ComponentSums:
        """Return the statistics of one component that has all the rows."""
        return self._nearest_centroid_sums(rows, take_rows(rows.tiles, np.array([0])))

    def initial_sums(self, rows: MixtureRows, count: int, random: np.random.Generator) -> ComponentSums:
        """Share the rows among up to `count` components: by k-means or, without numeric columns, at random."""
        if rows.width:
            return self._nearest_centroid_sums(rows, kmeans(rows.tiles, rows.weights, count, random))
        responsibilities = random.dirichlet(np.ones(count), len(rows.weights)) * rows.weights[:, None]

        def assign(chunk: MixtureRows, start: int) -> tuple[Array, float]:
            return from_rows(responsibilities[start : start + len(chunk.weights)]), 0.0

        return self._sums(rows, np.zeros((count, 0)), assign)

    def run(
        self, classes: Sequence[MixtureRows], sums: Sequence[ComponentSums], floors: Sequence[float]
    ) -> list[Mixture]:
        """Iterate from initial statistics until convergence. A tied covariance needs all the classes in one run."""
        mixtures = self._maximise(sums, floors)
        if all(len(mixture.means) == 1 for mixture in mixtures):
            return mixtures
        total_weight = _total_weight(classes)
        previous = -math.inf
        for _ in range(_MAX_ITERATIONS):
            sums = parallel_map(lambda pair: self._expect(*pair), list(zip(classes, mixtures, strict=True)))
            mixtures = self._maximise(sums, floors)
            log_likelihood = sum(class_sums.log_likelihood for class_sums in sums)
            if log_likelihood - previous < _TOLERANCE * total_weight:
                break
            previous = log_likelihood
        return mixtures

    def bic(self, classes: Sequence[MixtureRows], mixtures: Sequence[Mixture]) -> float:
        """Return the BIC of some classes' mixtures, less the terms that no count of components changes."""
        width = classes[0].width
        covariance_parameters = {"full": width * (width + 1) // 2, "tied": 0, "diagonal": width, "spherical": 1}
        table_parameters = int((self.bins.sizes - 1).sum())
        # The 1 is the component's weight.
        component_parameters = 1 + width + covariance_parameters[self.covariance] + table_parameters
        free_parameters = component_parameters * sum(len(mixture.means) for mixture in mixtures)
        log_likelihood = sum(self._expect(*pair).log_likelihood for pair in zip(classes, mixtures, strict=True))
        return free_parameters * math.log(max(_total_weight(classes), 2)) - 2 * log_likelihood

    def sample_covariances(self, sums: ComponentSums) -> Array:
        """Return each component's own covariance about its new mean, as matrices or diagonals, with no floor."""
        masses = np.maximum(sums.masses, _MIN_MASS)[:, None]
        shifts = sums.deviation_sums / masses
        if not is_matrix(self.covariance):
            return sums.product_sums[:, 0] / masses - shifts**2
        products = np.tril(sums.product_sums) + np.tril(sums.product_sums, -1).mT
        return products / masses[..., None] - shifts[:, :, None] * shifts[:, None]

    def _expect(self, rows: MixtureRows, mixture: Mixture) -> ComponentSums:
        """Do the E-step for one class."""
        density = MixtureDensity(mixture, self.bins)

        def assign(chunk: MixtureRows, start: int) -> tuple[Array, float]:
            tiles = density.log_joints(chunk.tiles, chunk.states, may_have_missing=False)
            log_likelihood = to_responsibilities(tiles, pad_to_tiles(chunk.weights))
            return tiles, log_likelihood

        return self._sums(rows, mixture.means, assign)

    def _nearest_centroid_sums(self, rows: MixtureRows, centroids: Array) -> ComponentSums:
        """Return the statistics of giving each row wholly to its nearest centroid."""

        def assign(chunk: MixtureRows, start: int) -> tuple[Array, float]:
            weights = pad_to_tiles(chunk.weights)[:, None]
            if len(centroids) == 1:
                return weights, 0.0
            nearest = nearest_centroids(chunk.tiles, centroids).reshape(-1, 1, WIDTH)
            components = np.arange(len(centroids))[:, None]
            return np.where(nearest == components, weights, 0.0), 0.0

        return self._sums(rows, centroids, assign)

    def _sums(self, rows: MixtureRows, origins: Array, assign: _AssignRows) -> ComponentSums:
        """Sum the statistics a chunk at a time, so that the responsibilities of all the rows are never held at once."""
        count, width = origins.shape
        is_full = is_matrix(self.covariance)

        def sum_chunk(start: int, stop: int) -> tuple[Array | float, ...]:
            chunk = rows.chunk(start, stop)
            responsibilities, log_likelihood = assign(chunk, start)
            masses = np.zeros(count)
            deviation_sums = np.zeros((count, width))
            product_sums = np.zeros((count, width if is_full else 1, width))
            add_weighted_sums(chunk.tiles, responsibilities, origins, is_full, masses, deviation_sums, product_sums)
            return masses, deviation_sums, product_sums, self._slot_counts(chunk, responsibilities), log_likelihood

        chunk_rows = max(2 * rows_per_chunk(width), _MIN_CHUNK_ROWS, len(rows.tiles) // _MAX_CHUNKS * WIDTH)
        return ComponentSums(origins, *sum_chunks(sum_chunk, len(rows.weights), chunk_rows))

    def _slot_counts(self, rows: MixtureRows, responsibilities: Array) -> Array:
        """Count the discrete columns' states, as (components, slots), with the responsibilities as the weights."""
        counts = np.zeros((responsibilities.shape[1], self.bins.starts[-1]))
        if len(rows.states):
            one_class = np.zeros(len(rows.weights), np.int32)
            for component in range(len(counts)):
                weights = np.ascontiguousarray(responsibilities[:, component]).ravel()
                counts[component] = count_slots(rows.states, self.bins.starts, one_class, weights, 1)
        return counts

    def _maximise(self, class_sums: Sequence[ComponentSums], floors: Sequence[float]) -> list[Mixture]:
        """Do the M-step for some classes."""
        mixtures = []
        for sums, covariances in zip(class_sums, self._constrained_covariances(class_sums, floors), strict=True):
            masses = np.maximum(sums.masses, _MIN_MASS)
            log_weights = np.log(masses) - np.log(masses.sum())
            means = sums.origins + sums.deviation_sums / masses[:, None]
            if len(self.bins.sizes):
                tables = log_probabilities(sums.slot_counts, self.bins, _TABLE_SMOOTHING)
            else:
                tables = np.zeros((len(masses), 0))
            mixtures.append(Mixture(log_weights, means, covariances, tables))
        return mixtures

    def _constrained_covariances(self, class_sums: Sequence[ComponentSums], floors: Sequence[float]) -> list[Array]:
        """Return each class's covariances, of the chosen type and with no variance under the floor."""
        covariances = [self.sample_covariances(sums) for sums in class_sums]
        if self.covariance == "tied":
            masses = np.concatenate([sums.masses for sums in class_sums])
            pooled = np.average(np.concatenate(covariances), axis=0, weights=masses, keepdims=True)
            return [self._floored(pooled, min(floors))] * len(class_sums)
        return [self._floored(each, floor) for each, floor in zip(covariances, floors, strict=True)]

    def _floored(self, covariances: Array, floor: float) -> Array:
        if not covariances.size:
            return covariances
        if self.covariance == "spherical":
            covariances = np.repeat(covariances.mean(axis=1, keepdims=True), covariances.shape[1], axis=1)
        if not is_matrix(self.covariance):
            return np.maximum(covariances, floor)
        if all_variances_above(covariances, floor):
            return covariances
        eigenvalues, eigenvectors = np.linalg.eigh(covariances)
        largest = eigenvalues[:, -1:]
        eigenvalues = np.maximum(eigenvalues, np.maximum(floor, _MIN_RELATIVE_EIGENVALUE * largest))
        return (eigenvectors * eigenvalues[:, None]) @ eigenvectors.mT


def _total_weight(classes: Sequence[MixtureRows]) -> float:
    return sum(rows.weights.sum() for rows in classes)
