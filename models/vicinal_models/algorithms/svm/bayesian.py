"""The Bayesian SVM: Polson and Scott's (2011) latent-variable form, with the variational inference over inducing
points of Wenzel, Galy-Fajou, Deutsch and Kloft (2017).

The inducing values are whitened, so each row has features f and the function is f.w, with a standard normal prior
on w. What the inducing points cannot express stays as each row's own variance.
"""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsWeights, IntervalPredictor
from vicinal_models.algorithms.svm.svm import KernelParameters, Positive, design_and_gamma
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import parallel_map
from vicinal_models.compute.tiles import rows_per_chunk
from vicinal_models.core.context import Context
from vicinal_models.core.errors import check_size, require
from vicinal_models.core.fitted import Fitted, learning_curve
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.data.sampling import sample_rows
from vicinal_models.features.design_matrix import MAX_CELLS, DesignMatrix
from vicinal_models.solvers.convergence import report_convergence
from vicinal_models.solvers.kernel_functions import LINEAR, KernelFunction, KernelPoints, norms_and_diagonal
from vicinal_models.solvers.kmeans import kmeans
from vicinal_models.solvers.layers import logit_count

_ROWS_TO_TUNE, _CLASSES_TO_TUNE = 1500, 4
_MOST_ROUNDS, _TOLERANCE = 300, 1e-4


class BayesianSvmParameters(KernelParameters):
    kernel: Literal["rbf", "linear", "polynomial", "poly"] = Field("rbf", description="The similarity between rows.")
    gamma: Positive = Field(None, description="The kernel's sharpness. Default: tuned by the variational bound.")
    c: Positive = Field(None, description="The prior's variance. Default: tuned by the variational bound.")
    inducing_points: int = Field(100, ge=1, le=2000, description="How many k-means centres carry the function.")


class _Basis:
    """From rows to their features, with a last one of 1 for the intercept; and their own variances."""

    def __init__(self, centres: Array, similarity: KernelFunction, c: float, whitener: Array | None = None) -> None:
        self._points, self._similarity, self._c = KernelPoints(centres, similarity), similarity, c
        if whitener is None:
            among = tiling.to_rows(self._points.kernel_matrix(tiling.from_rows(centres)), len(centres))
            among += np.eye(len(centres)) * (1e-6 * np.trace(among) / len(centres) or 1)
            whitener = np.vstack([np.linalg.inv(np.linalg.cholesky(among)) * math.sqrt(c), np.zeros(len(centres))])
        self.whitener, self._ones = whitener, np.append(np.zeros(len(centres)), 1)

    def of(self, tiles: Array) -> tuple[Array, Array]:
        features = tiling.product(self._points.kernel_matrix(tiles), self.whitener, self._ones)
        whole = self._c * norms_and_diagonal(tiles, self._similarity)[1].reshape(len(tiles), tiles.shape[2]) + 1
        return features, np.fmax(whole - _squares(features), 0)


def _squares(tiles: Array) -> Array:
    return np.einsum("bcl,bcl->bl", tiles, tiles)


class _Posterior(NamedTuple):
    mean: Array
    root: Array  # the covariance is root.T @ root
    bounds: list[float]
    scales: Array  # the root of each row's expected squared distance from its margin
    converged: bool


def _infer(features: Array, variances: Array, signs: Array, weights: Array, scales: Array, rounds: int) -> _Posterior:
    """Coordinate ascent on the bound. Each update is exact."""
    bounds: list[float] = []
    for _ in range(rounds):
        scaled = features * np.sqrt(weights / scales)[:, None]
        factor = np.linalg.cholesky(scaled.T @ scaled + np.eye(features.shape[1]))
        root = import_module("scipy.linalg").lapack.dtrtri(factor, lower=1)[0]
        mean = root.T @ (root @ (features.T @ (weights * signs * (1 + 1 / scales))))
        margins, spread = signs * (features @ mean), features @ root.T
        scales = np.sqrt((1 - margins) ** 2 + np.einsum("ij,ij->i", spread, spread) + variances + 1e-12)
        divergence = (np.square(root).sum() + mean @ mean - len(mean)) / 2 + np.log(np.diag(factor)).sum()
        bounds.append(float(weights @ (margins - 1 - scales) - divergence))
        if converged := len(bounds) > 1 and bounds[-1] - bounds[-2] < _TOLERANCE * abs(bounds[-1]):
            break
    return _Posterior(mean, root, bounds, scales, converged)


class BayesianSvm(TiledPredictor[BayesianSvmParameters], AcceptsWeights, IntervalPredictor):
    """An SVM with a posterior: it tunes its own kernel, and knows how unsure it is. Each class meets the rest."""

    name = "bayesian_svm"
    tasks = ("classification",)
    Params = BayesianSvmParameters
    details_without_rows = ("converged", "learning_curve")

    @classmethod
    def fit(cls, params: BayesianSvmParameters, table: Table, target: Target, context: Context) -> Fitted:
        (design, gamma), weights, outputs = (
            design_and_gamma(params, table, target),
            target.row_weights(),
            logit_count(target.class_count),
        )
        advice = "Use fewer `inducing_points`."
        check_size(len(weights) * params.inducing_points, "The rows' features", advice, MAX_CELLS // 4)
        check_size(outputs * params.inducing_points**2, "The classes' covariances", advice)
        tiles = design.parallel_tiles(design.out_of_fold_values(table.values))
        labels = range(target.class_count - outputs, target.class_count)
        centres = kmeans(tiles, weights, params.inducing_points, context.random())

        def infer(tried: BayesianSvmParameters, rows: Array, starts: dict[int, Array], rounds: int) -> list[_Posterior]:
            own = tiles if len(rows) == len(weights) else tiling.take_as_tiles(tiles, rows)
            features, variances = _Basis(centres, tried.similarity(), tried.c or 1).of(own)
            given = tiling.to_rows(features, len(rows)), variances.ravel()[: len(rows)]

            def one(label: int) -> _Posterior:
                return _infer(
                    *given, np.where(target.values[rows] == label, 1.0, -1), weights[rows], starts[label], rounds
                )

            return parallel_map(one, list(starts)) if len(rows) > 500 else list(map(one, starts))

        # From the usual values, a step at a time, for as long as the bound rises.
        some = sample_rows(_ROWS_TO_TUNE, len(weights), context.random(1))
        best = params.model_copy(update={"gamma": gamma, "c": params.c or 4.0}).with_scale_resolved()
        names = ["c"] * (not params.c) + ["gamma"] * (not params.gamma and best.similarity().kind != LINEAR)
        tuned = sorted(labels, key=lambda label: -target.class_totals()[label])[:_CLASSES_TO_TUNE]
        if names and target.class_count > 1:
            found = infer(best, some, dict.fromkeys(tuned, np.ones(len(some))), 30)
            moves, failures = [(name, factor) for name in names for factor in (2.5, 0.4)], 0
            for turn in range(40):
                (name, factor), starts = moves[0], {label: own.scales for label, own in zip(tuned, found, strict=True)}
                tried = best.model_copy(update={name: getattr(best, name) * factor})
                other = infer(tried, some, starts, 8)
                if sum(own.bounds[-1] for own in other) > sum(own.bounds[-1] for own in found) + 0.5:
                    best, found, failures = tried, other, 0
                elif (failures := failures + 1) == len(moves):
                    break
                else:
                    moves.append(moves.pop(0))
                context.report(0.6 * (1 - 0.9**turn))
        found = infer(best, np.arange(len(weights)), dict.fromkeys(labels, np.ones(len(weights))), _MOST_ROUNDS)
        state = {
            "view": design.to_state(),
            "centres": centres,
            "whitener": _Basis(centres, best.similarity(), best.c or 1).whitener,
            "means": np.array([own.mean for own in found]),
            "roots": np.array([own.root for own in found], order="C"),
        }
        details = learning_curve("bound", max((own.bounds for own in found), key=len))
        return Fitted(
            best, state, details | report_convergence(all(own.converged for own in found), context, "Lower `c`.")
        )

    def __init__(self, params: BayesianSvmParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        self._design, outputs = DesignMatrix.load(state, columns), logit_count(classes)
        centres = stored_numbers(state, "centres", None, self._design.width)
        size = len(centres) + 1
        require(params.c and len(centres), "parameters")
        self._basis = _Basis(
            centres, params.similarity(), params.c or 1, stored_numbers(state, "whitener", size, size - 1)
        )
        self._means, self._roots = (
            stored_numbers(state, "means", outputs, size),
            stored_numbers(state, "roots", outputs, size, size),
        )
        self._zeros = np.zeros(max(size, outputs))
        self.chunk_rows = rows_per_chunk(max(size, self._design.width))

    def _beliefs(self, values: Array) -> tuple[Array, Array]:
        """Tiles of the mean and the variance of each class's function."""
        with np.errstate(all="ignore"):
            features, own = self._basis.of(self._design.tiles(values))
            means = tiling.product(features, self._means, self._zeros)
            variances = np.stack(
                [own + _squares(tiling.product(features, root, self._zeros)) for root in self._roots], 1
            )
        return (
            (np.concatenate([-means, means], axis=1), variances) if self.task.class_count == 2 else (means, variances)
        )

    def score(self, table: Table) -> Array:
        means, variances = self._beliefs(table.values)
        return import_module("scipy.special").log_ndtr(np.nan_to_num(means / np.sqrt(1 + variances)))

    def interval(self, table: Table, level: float) -> tuple[Array, Array]:
        """A credible interval for the probability that the row is of its most probable class, and of no other."""
        special = import_module("scipy.special")

        def bounds(chunk: Table) -> Array:
            means, variances = np.broadcast_arrays(*self._beliefs(chunk.values))
            best = np.argmax(means / np.sqrt(1 + variances), axis=1, keepdims=True)
            reach = special.ndtri((1 + level) / 2) * np.sqrt(np.take_along_axis(variances, best, 1))
            return special.ndtr(np.nan_to_num(np.take_along_axis(means, best, 1) + reach * [[-1], [1]]))

        lower, upper = np.ascontiguousarray(self.in_chunks(bounds, table, 2).T)
        return lower, upper
