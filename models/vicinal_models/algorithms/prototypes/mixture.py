"""A mixture's parameters and its density.

Each component is a Gaussian over the numeric columns, times an independent table for each discrete column.
"""

from typing import Literal, NamedTuple

import numpy as np

from vicinal_models.algorithms.prototypes.gaussian_kernels import (
    FullGaussianTerms,
    add_full_gaussian,
    marginalise_missing,
)
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import product
from vicinal_models.features.binning import Bins
from vicinal_models.solvers.densities import GaussianTerms, add_categorical, add_gaussian

Covariance = Literal["full", "tied", "diagonal", "spherical"]


def is_matrix(covariance: Covariance) -> bool:
    """Return whether this type of covariance is kept as a matrix. The others are kept as their diagonals."""
    return covariance in ("full", "tied")


def all_variances_above(covariances: Array, floor: float) -> bool:
    """Return whether every covariance, shaped as in `Mixture`, has a variance above `floor` in every direction."""
    if covariances.ndim == 2:
        return bool((covariances > floor).all())
    try:
        np.linalg.cholesky(covariances - floor * np.eye(covariances.shape[1]))
    except np.linalg.LinAlgError:
        return False
    return True


class Mixture(NamedTuple):
    """The parameters of some components. The fields' names are the keys of its stored state."""

    # (components,).
    log_weights: Array
    # (components, numeric columns).
    means: Array
    # (components, columns, columns) if full; (1, columns, columns) if tied; and otherwise (components, columns).
    covariances: Array
    # The log probability of each state of the discrete columns, as (components, slots).
    tables: Array


class MixtureDensity:
    """A mixture that is ready to score rows.

    Rows come as `tiles` of their numeric columns, and as `states` of (discrete columns, rows). Results are new tiles of
    (blocks, components, 16).
    """

    def __init__(self, mixture: Mixture, bins: Bins) -> None:
        self._mixture = mixture
        self._bins = bins
        self._terms: FullGaussianTerms | GaussianTerms
        if mixture.covariances.ndim == 3:
            self._terms = FullGaussianTerms.of(mixture.means, mixture.covariances)
        else:
            self._terms = GaussianTerms.of(mixture.means, mixture.covariances)

    def log_joints(self, tiles: Array, states: Array, *, may_have_missing: bool = True) -> Array:
        """Return log p(row, component). Missing values are marginalised out."""
        logs = np.zeros((len(tiles), len(self._mixture.means), WIDTH))
        if isinstance(self._terms, GaussianTerms):
            add_gaussian(tiles, *self._terms, logs)
        else:
            add_full_gaussian(tiles, *self._terms, logs)
            if may_have_missing:
                marginalise_missing(tiles, states.shape[1], self._mixture.means, self._mixture.covariances, logs)
        self._add_tables_and_weights(states, logs)
        return logs

    def scores(self, tiles: Array, states: Array) -> Array:
        """Return `log_joints`, give or take a term that is the same for all of a row's components."""
        return self.log_joints(tiles, states)

    def _add_tables_and_weights(self, states: Array, logs: Array) -> None:
        if len(states):
            add_categorical(states, self._bins.starts, self._mixture.tables, logs)
        logs += self._mixture.log_weights[:, None]


class TiedMixtureDensity(MixtureDensity):
    """The density of components that share a covariance. Its quadratic term is shared too, so scores are linear."""

    def __init__(self, mixture: Mixture, bins: Bins) -> None:
        super().__init__(mixture, bins)
        assert isinstance(self._terms, FullGaussianTerms)
        whitener = self._terms.whiteners[0]
        whitened_means = mixture.means @ whitener.T
        self._coefficients = whitened_means @ whitener
        self._intercepts = -np.square(whitened_means).sum(axis=1) / 2

    def scores(self, tiles: Array, states: Array) -> Array:
        logs = product(tiles, self._coefficients, self._intercepts)
        marginalise_missing(tiles, states.shape[1], self._mixture.means, self._mixture.covariances, logs)
        self._add_tables_and_weights(states, logs)
        return logs
