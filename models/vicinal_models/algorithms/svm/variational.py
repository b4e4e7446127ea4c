"""Variational inference for a two-class Bayesian SVM, over inducing points.

The decision function has a Gaussian process prior, whose covariance is `c` times the kernel function, plus 1 for the
intercept. Its values at the inducing points are whitened. So each row has features f, the function is f.w, and the
weights w have a standard normal prior. What the inducing points cannot express is each row's *residual variance*.

With one latent scale for each row, the hinge loss is a mixture of Gaussians (Polson and Scott, Data augmentation for
support vector machines, 2011). Given the scales, the posterior of the weights is Gaussian.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.simd import WIDTH
from vicinal_models.solvers.kernel_functions import KernelFunction, KernelPoints, norms_and_diagonal

# Inference stops when an iteration raises the evidence lower bound by less than this fraction.
_TOLERANCE = 1e-4
# Added to the kernel matrix's diagonal, as a fraction of its mean, so that it has a Cholesky factor.
_JITTER = 1e-6
# This keeps a latent scale above 0, since it is divided by.
_MIN_SQUARED_SCALE = 1e-12


class InducingFeatures:
    """The map from rows to their whitened features: one for each inducing point, and a last of 1 for the intercept."""

    def __init__(self, points: Array, function: KernelFunction, prior_variance: float, whitener: Array) -> None:
        # (points + 1, points). It multiplies a row's kernel values, and its last row is 0.
        self.whitener = whitener
        self._points = KernelPoints(points, function)
        self._function = function
        self._prior_variance = prior_variance
        self._biases = np.append(np.zeros(len(points)), 1)

    @classmethod
    def fit(cls, points: Array, function: KernelFunction, prior_variance: float) -> Self:
        """Whiten by the inverse Cholesky factor of the inducing points' own kernel matrix."""
        count = len(points)
        kernel_tiles = KernelPoints(points, function).kernel_matrix(tiling.from_rows(points))
        kernel_matrix = tiling.to_rows(kernel_tiles, count)
        jitter = _JITTER * np.trace(kernel_matrix) / count or 1
        kernel_matrix += np.eye(count) * jitter
        inverse_factor = np.linalg.inv(np.linalg.cholesky(kernel_matrix))
        whitener = np.vstack([inverse_factor * math.sqrt(prior_variance), np.zeros(count)])
        return cls(points, function, prior_variance, whitener)

    def transform(self, tiles: Array) -> tuple[Array, Array]:
        """Return the rows' features, as (tiles, points + 1, 16), and their residual variances, as (tiles, 16)."""
        features = tiling.product(self._points.kernel_matrix(tiles), self.whitener, self._biases)
        _, diagonal = norms_and_diagonal(tiles, self._function)
        prior_variances = self._prior_variance * diagonal.reshape(len(tiles), WIDTH) + 1
        return features, np.fmax(prior_variances - squared_norms(features), 0)


def squared_norms(tiles: Array) -> Array:
    """Return each row's squared norm, as (tiles, 16)."""
    return np.einsum("bcl,bcl->bl", tiles, tiles)


class VariationalPosterior(NamedTuple):
    """The Gaussian posterior of one decision function's weights, and how it was reached."""

    mean: Array
    # The covariance is `covariance_factor.T @ covariance_factor`.
    covariance_factor: Array
    # For each row, the root of the expected square of (1 - its margin). Another run can start from these.
    latent_scales: Array
    # The evidence lower bound (ELBO) after each iteration.
    elbos: list[float]
    converged: bool


def infer_posterior(
    features: Array,
    residual_variances: Array,
    signs: Array,
    row_weights: Array,
    latent_scales: Array,
    max_iterations: int,
    on_iteration: Callable[[], None],
) -> VariationalPosterior:
    """Maximise the ELBO by coordinate ascent, starting from `latent_scales`. Each update is exact, so it never falls.

    `features` is (rows, features), and the other arrays are (rows,). `signs` has each row's class as 1 or -1.
    `on_iteration` reports progress, and raises if the job was cancelled or is out of time.
    """
    # SciPy is slow to import, and a server starts without it.
    from scipy.linalg.lapack import dtrtri

    elbos: list[float] = []
    converged = False
    for _ in range(max_iterations):
        on_iteration()
        # Given the scales, the weights' posterior is that of a weighted ridge regression.
        scaled = features * np.sqrt(row_weights / latent_scales)[:, None]
        precision_factor = np.linalg.cholesky(scaled.T @ scaled + np.eye(features.shape[1]))
        covariance_factor, _ = dtrtri(precision_factor, lower=1)
        right_side = features.T @ (row_weights * signs * (1 + 1 / latent_scales))
        mean = covariance_factor.T @ (covariance_factor @ right_side)

        # Given that posterior, each scale follows from the mean and the variance of its row's margin.
        margins = signs * (features @ mean)
        projected = features @ covariance_factor.T
        variances = np.einsum("ij,ij->i", projected, projected)
        latent_scales = np.sqrt((1 - margins) ** 2 + variances + residual_variances + _MIN_SQUARED_SCALE)

        covariance_trace = np.square(covariance_factor).sum()
        kl_divergence = (covariance_trace + mean @ mean - len(mean)) / 2 + np.log(np.diag(precision_factor)).sum()
        elbos.append(float(row_weights @ (margins - 1 - latent_scales) - kl_divergence))
        converged = len(elbos) > 1 and elbos[-1] - elbos[-2] < _TOLERANCE * abs(elbos[-1])
        if converged:
            break
    return VariationalPosterior(mean, covariance_factor, latent_scales, elbos, converged)
