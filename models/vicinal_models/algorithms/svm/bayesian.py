"""The Bayesian SVM: tuning its parameters, and predicting from its posterior. `variational.py` has the model."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsWeights, IntervalPredictor
from vicinal_models.algorithms.svm.kernel_parameters import (
    KernelParameters,
    OptionalPositive,
    fit_design,
    resolve_gamma,
)
from vicinal_models.algorithms.svm.variational import (
    InducingFeatures,
    VariationalPosterior,
    infer_posterior,
    squared_norms,
)
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import parallel_map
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
from vicinal_models.solvers.kmeans import kmeans
from vicinal_models.solvers.layers import logit_count

_MAX_ITERATIONS = 300
# With no more rows than this, the classes are not worth splitting among the threads.
_MAX_SERIAL_ROWS = 500

# Tuning uses a sample of the rows, and the decision functions of the largest classes.
_TUNING_ROWS = 1500
_TUNING_CLASSES = 4
# The fraction of the progress that tuning takes.
_TUNING_PROGRESS = 0.6
_INITIAL_C = 4.0
# A trial multiplies one parameter by one of these. It is accepted if it raises the ELBO by more than the least gain.
_TRIAL_FACTORS = (2.5, 0.4)
_MIN_ELBO_GAIN = 0.5
_MAX_TRIALS = 40
# A trial starts from the best latent scales so far, so it needs fewer iterations than the first run.
_COLD_ITERATIONS = 30
_WARM_ITERATIONS = 8


class BayesianSvmParameters(KernelParameters):
    kernel: Literal["rbf", "linear", "polynomial", "poly"] = Field(
        "rbf", description="The kernel function measures the similarity of two rows. `poly` is short for `polynomial`."
    )
    gamma: OptionalPositive = Field(
        None,
        description="A higher value makes the kernel function sharper. By default the variational bound tunes it.",
    )
    c: OptionalPositive = Field(
        None, description="This is the variance of the prior. By default the variational bound tunes it."
    )
    inducing_points: int = Field(
        100, ge=1, le=2000, description="The decision function is represented at this many k-means centres."
    )

    def prior_variance(self) -> float:
        """Return `c`, from parameters in which it has been resolved, as a stored model's has."""
        require(self.c, "parameters")
        assert self.c is not None
        return self.c


class BayesianSvm(TiledPredictor[BayesianSvmParameters], AcceptsWeights, IntervalPredictor):
    """A support vector classifier with a posterior distribution, which tunes its own kernel and gives its uncertainty.

    It reads the hinge loss as a likelihood, puts a Gaussian process prior on the decision function, and approximates
    the posterior by variational inference over inducing points. `gamma` and `c` are tuned to maximise the evidence
    lower bound (ELBO). With more than two classes, each has a decision function against the rest.

    Reference: Wenzel, Galy-Fajou, Deutsch and Kloft, Bayesian nonlinear support vector machines for big data (2017).

    >>> table = {"length": [1.0, 1.2, 1.4, 4.5, 4.7, 5.1], "kind": ["short"] * 3 + ["long"] * 3}
    >>> model = client.train("petals", table, "kind", algorithm="bayesian_svm")
    >>> answer = client.predict(model, {"length": [1.1, 4.9]}, interval=0.9)
    >>> answer.values.tolist()
    ['short', 'long']
    >>> (answer.lower < answer.upper).tolist()
    [True, True]
    """

    name = "bayesian_svm"
    tasks = ("classification",)
    Params = BayesianSvmParameters
    details_without_rows = ("converged", "learning_curve")

    @classmethod
    def fit(cls, params: BayesianSvmParameters, table: Table, target: Target, context: Context) -> Fitted:
        design = fit_design(params, table, target)
        outputs = logit_count(target.class_count)
        advice = "Use fewer `inducing_points`."
        check_size(len(table) * params.inducing_points, "The rows' features", advice, MAX_CELLS // 4)
        check_size(outputs * params.inducing_points**2, "The classes' covariances", advice)
        tiles = design.parallel_tiles(design.out_of_fold_values(table.values))
        row_weights = target.row_weights()
        centres = kmeans(tiles, row_weights, params.inducing_points, context.random())
        # Of two classes, only the second has a decision function.
        classes = range(target.class_count - outputs, target.class_count)
        inference = _ClassInference(tiles, target.values, row_weights, centres, classes)

        names_to_tune = _names_to_tune(params)
        initial = {"gamma": resolve_gamma(params, design, table), "c": params.c or _INITIAL_C}
        params = params.model_copy(update=initial).with_scale_resolved()
        if names_to_tune and target.class_count > 1:
            params = _tune(params, names_to_tune, inference.for_tuning(target.class_totals(), context), context)

        basis = inference.basis(params)
        report_iteration = context.part(_TUNING_PROGRESS, 1).counter(outputs * _MAX_ITERATIONS)
        posteriors = inference.run(basis, _MAX_ITERATIONS, on_iteration=report_iteration)
        state: State = {
            "view": design.to_state(),
            "centres": centres,
            "whitener": basis.whitener,
            "means": np.array([posterior.mean for posterior in posteriors]),
            "roots": np.array([posterior.covariance_factor for posterior in posteriors], order="C"),
        }
        details = learning_curve("bound", max((posterior.elbos for posterior in posteriors), key=len))
        details |= report_convergence(all(posterior.converged for posterior in posteriors), context, "Lower `c`.")
        return Fitted(params, state, details)

    def __init__(self, params: BayesianSvmParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        self._design = DesignMatrix.load(state, columns)
        centres = stored_numbers(state, "centres", None, self._design.width)
        require(len(centres), "parameters")
        feature_count = len(centres) + 1
        outputs = logit_count(task.class_count)
        whitener = stored_numbers(state, "whitener", feature_count, len(centres))
        self._basis = InducingFeatures(centres, params.kernel_function(), params.prior_variance(), whitener)
        self._means = stored_numbers(state, "means", outputs, feature_count)
        self._covariance_factors = stored_numbers(state, "roots", outputs, feature_count, feature_count)
        self._zero_biases = np.zeros(max(feature_count, outputs))
        self.chunk_rows = tiling.rows_per_chunk(max(feature_count, self._design.width))

    def score(self, table: Table) -> Array:
        """Return each class's log probability against the rest: the probit of its function, over the posterior."""
        # SciPy is slow to import, and a server starts without it.
        from scipy.special import log_ndtr

        means, variances = self._predictive_moments(table)
        return log_ndtr(np.nan_to_num(means / np.sqrt(1 + variances)))

    def interval(self, table: Table, level: float) -> tuple[Array, Array]:
        """Return a credible interval for the probability of each row's most probable class, against the rest."""
        # SciPy is slow to import, and a server starts without it.
        from scipy.special import ndtr, ndtri

        def bounds_of(chunk: Table) -> Array:
            means, variances = np.broadcast_arrays(*self._predictive_moments(chunk))
            best_class = np.argmax(means / np.sqrt(1 + variances), axis=1, keepdims=True)
            mean = np.take_along_axis(means, best_class, axis=1)
            half_width = ndtri((1 + level) / 2) * np.sqrt(np.take_along_axis(variances, best_class, axis=1))
            return ndtr(np.nan_to_num(np.concatenate([mean - half_width, mean + half_width], axis=1)))

        lower, upper = np.ascontiguousarray(self.in_chunks(bounds_of, table, 2).T)
        return lower, upper

    def _predictive_moments(self, table: Table) -> tuple[Array, Array]:
        """Return tiles of the mean and the variance of each class's function. Two classes share one variance."""
        # A row that is far enough away overflows. The callers count the NaN that results as 0.
        with np.errstate(all="ignore"):
            features, residual_variances = self._basis.transform(self._design.tiles(table.values))
            means = tiling.product(features, self._means, self._zero_biases)
            variances = [
                residual_variances + squared_norms(tiling.product(features, factor, self._zero_biases))
                for factor in self._covariance_factors
            ]
        if self.task.class_count == 2:
            means = np.concatenate([-means, means], axis=1)
        return means, np.stack(variances, axis=1)


class _ClassInference(NamedTuple):
    """Training rows, from which to infer the decision function of each of `classes` against the rest."""

    tiles: Array
    labels: Array
    row_weights: Array
    inducing_points: Array
    classes: Sequence[int]

    def for_tuning(self, class_totals: Array, context: Context) -> _ClassInference:
        """Return the same for a sample of the rows, and for only the largest classes."""
        rows = sample_rows(_TUNING_ROWS, len(self.labels), context.random(1))
        tiles = self.tiles if len(rows) == len(self.labels) else tiling.take_as_tiles(self.tiles, rows)
        largest = sorted(self.classes, key=lambda label: -class_totals[label])[:_TUNING_CLASSES]
        return _ClassInference(tiles, self.labels[rows], self.row_weights[rows], self.inducing_points, largest)

    def basis(self, params: BayesianSvmParameters) -> InducingFeatures:
        return InducingFeatures.fit(self.inducing_points, params.kernel_function(), params.prior_variance())

    def run(
        self,
        basis: InducingFeatures,
        max_iterations: int,
        warm_start: Sequence[VariationalPosterior] | None = None,
        on_iteration: Callable[[], None] = lambda: None,
    ) -> list[VariationalPosterior]:
        """Return each class's posterior. The latent scales start from those of `warm_start`, or else from 1."""
        row_count = len(self.labels)
        feature_tiles, variance_tiles = basis.transform(self.tiles)
        features = tiling.to_rows(feature_tiles, row_count)
        residual_variances = variance_tiles.ravel()[:row_count]

        def infer_class(index: int) -> VariationalPosterior:
            signs = np.where(self.labels == self.classes[index], 1.0, -1.0)
            scales = np.ones(row_count) if warm_start is None else warm_start[index].latent_scales
            return infer_posterior(
                features, residual_variances, signs, self.row_weights, scales, max_iterations, on_iteration
            )

        indices = range(len(self.classes))
        if row_count <= _MAX_SERIAL_ROWS:
            return [infer_class(index) for index in indices]
        return parallel_map(infer_class, indices)


def _names_to_tune(params: BayesianSvmParameters) -> list[str]:
    """Return the parameters that the caller left out, of those that the kernel function uses."""
    names = []
    if params.c is None:
        names.append("c")
    if params.gamma is None and not params.is_linear:
        names.append("gamma")
    return names


def _tune(
    params: BayesianSvmParameters, names: Sequence[str], inference: _ClassInference, context: Context
) -> BayesianSvmParameters:
    """Climb the ELBO by a pattern search. A move is repeated while it helps, and the search ends when none does."""
    posteriors = inference.run(inference.basis(params), _COLD_ITERATIONS)
    moves = deque((name, factor) for name in names for factor in _TRIAL_FACTORS)
    failures_in_a_row = 0
    for trial in range(_MAX_TRIALS):
        name, factor = moves[0]
        trial_params = params.model_copy(update={name: getattr(params, name) * factor})
        trial_posteriors = inference.run(inference.basis(trial_params), _WARM_ITERATIONS, warm_start=posteriors)
        if _total_elbo(trial_posteriors) > _total_elbo(posteriors) + _MIN_ELBO_GAIN:
            params = trial_params
            posteriors = trial_posteriors
            failures_in_a_row = 0
        else:
            failures_in_a_row += 1
            if failures_in_a_row == len(moves):
                break
            moves.rotate(-1)
        context.report(_TUNING_PROGRESS * (1 - 0.9**trial))
    return params


def _total_elbo(posteriors: Sequence[VariationalPosterior]) -> float:
    return sum(posterior.elbos[-1] for posterior in posteriors)
