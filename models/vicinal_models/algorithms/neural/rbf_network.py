"""The radial basis function network."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.dense_network import DenseNetwork
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import check_size, require
from vicinal_models.core.fitted import Fitted, learning_curve
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.features.design_matrix import MAX_CELLS, DesignMatrix
from vicinal_models.features.scaling import ScaleParameter
from vicinal_models.features.target_scaler import TargetScaler
from vicinal_models.solvers.convergence import report_convergence
from vicinal_models.solvers.kernel_functions import RBF, KernelFunction, KernelPoints
from vicinal_models.solvers.kmeans import kmeans
from vicinal_models.solvers.layers import Layers, logit_count
from vicinal_models.solvers.least_squares import LeastSquares
from vicinal_models.solvers.logistic_regression import fit_logistic

_MAX_DEFAULT_CENTRES = 300
_DEFAULT_LOGISTIC_L2 = 0.01
_MAX_L2 = 1e15
_MAX_LBFGS_STEPS = 1000
# The fraction of a fit's progress that the hidden layer counts for.
_HIDDEN_LAYER_PROGRESS = 0.4


class RbfParameters(Parameters):
    hidden: int | None = Field(
        None,
        ge=1,
        le=2000,
        description="The number of centres. The default is 3 times the square root of the number of rows, up to 300.",
    )
    gamma: float | None = Field(
        None,
        gt=0,
        description="Each unit gives exp(-gamma * squared distance). The default suits the spacing of the centres.",
    )
    l2: float | None = Field(
        None,
        ge=0,
        le=_MAX_L2,
        description="The penalty on the output layer's squared weights. "
        "The default is 0.01 for classification, and is chosen by generalised cross-validation for regression.",
    )
    scale: ScaleParameter = "auto"


class _OutputLayerFit(NamedTuple):
    """The output layer, and how its fit went."""

    layer: Layers
    l2: float
    losses: list[float]
    converged: bool


class RbfNetwork(DenseNetwork[RbfParameters]):
    """Gaussian units at k-means centres, followed by a linear or logistic layer.

    The centres are found without the target, and all the units have one width. Only the output layer is then fitted,
    by ridge regression or by logistic regression.

    Reference: Moody and Darken, Fast learning in networks of locally-tuned processing units (1989).

    >>> x = np.linspace(-3, 3, 100)
    >>> model = client.train("wave", {"x": x}, np.sin(x), algorithm="rbf_network", params={"hidden": 10})
    >>> client.predict(model, {"x": [-1.571, 0.524]}).values.round(1).tolist()
    [-1.0, 0.5]
    """

    name = "rbf_network"
    tasks = ("classification", "regression")
    Params = RbfParameters

    @classmethod
    def fit(cls, params: RbfParameters, table: Table, target: Target, context: Context) -> Fitted:
        design = DesignMatrix.fit(table, target, params.scale, centred=True)
        centre_count = params.hidden or min(_MAX_DEFAULT_CENTRES, round(3 * len(table) ** 0.5))
        check_size(centre_count * len(table), "The units' outputs", "Make `hidden` smaller.", MAX_CELLS)
        tiles = design.parallel_tiles(design.out_of_fold_values(table.values))
        centres = kmeans(tiles, target.row_weights(), centre_count, context.random())
        gamma = params.gamma or _default_gamma(centres)
        activations = KernelPoints(centres, KernelFunction(RBF, gamma)).kernel_matrix(tiles)
        context.report(_HIDDEN_LAYER_PROGRESS)

        if target.task.has_classes:
            output = _fit_logistic_layer(activations, target, params.l2, context.part(_HIDDEN_LAYER_PROGRESS, 1))
        else:
            output = _fit_ridge_layer(activations, target, params.l2)

        resolved = params.model_copy(update={"hidden": len(centres), "gamma": gamma, "l2": min(output.l2, _MAX_L2)})
        state = cls.network_state(design, output.layer, TargetScaler()) | {"centres": centres}
        details = learning_curve("loss", output.losses) | report_convergence(output.converged, context, "Raise `l2`.")
        return Fitted(resolved.with_scale_resolved(), state, details)

    def __init__(self, params: RbfParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        # A fit resolves both, so only a damaged model lacks either.
        centre_count = params.hidden or 0
        gamma = params.gamma or 0.0
        require(centre_count > 0 and gamma > 0, "parameters")
        self.task = task
        self.design = DesignMatrix.load(state, columns)
        centres = stored_numbers(state, "centres", centre_count, self.design.width)
        self._hidden_layer = KernelPoints(centres, KernelFunction(RBF, gamma))
        self._load_layers([centre_count], task.class_count, state)

    def score(self, table: Table) -> Array:
        activations = self._hidden_layer.kernel_matrix(self.design.tiles(table.values))
        weights, biases = self.scoring_layers[0]
        return tiling.product(activations, weights, biases)


def _default_gamma(centres: Array) -> float:
    """Return the gamma at which a unit's standard deviation is twice the median distance to a second-nearest centre."""
    squared_distances = tiling.to_rows(tiling.squared_distances(tiling.from_rows(centres), centres), len(centres))
    # Each centre is first in its own sorted row.
    second_nearest = np.sort(squared_distances)[:, min(2, len(centres) - 1)]
    squared_spacing = float(np.median(second_nearest))
    return 1 / (8 * squared_spacing) if squared_spacing > 0 else 1.0


def _fit_logistic_layer(activations: Array, target: Target, l2: float | None, context: Context) -> _OutputLayerFit:
    if l2 is None:
        l2 = _DEFAULT_LOGISTIC_L2
    solution = fit_logistic(activations, target, l2, _MAX_LBFGS_STEPS, context.report)
    # For two classes, `fit_logistic` also gives the first one a row, of zeros.
    layer = Layers.from_coefficients(solution.coefficients[-logit_count(target.class_count) :])
    return _OutputLayerFit(layer, l2, solution.losses, solution.converged)


def _fit_ridge_layer(activations: Array, target: Target, l2: float | None) -> _OutputLayerFit:
    problem = LeastSquares.fit(activations, target.values, target.row_weights())
    # Copies of a record add weight, but no degrees of freedom.
    problem = problem._replace(rows=target.record_count())
    if l2 is None:
        l2, _ = problem.best_penalty()
    coefficients, intercept = problem.solve(l2)
    layer = Layers.from_coefficients(np.append(coefficients, intercept)[None])
    residual_squares, _ = problem.squares_and_degrees_of_freedom(np.array([l2]))
    return _OutputLayerFit(layer, l2, [residual_squares[0] / problem.total_weight], converged=True)
