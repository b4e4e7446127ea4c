"""A radial basis function network (Moody and Darken, 1989)."""

from collections.abc import Sequence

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

_L2_FOR_CLASSES = 0.01


class RbfParameters(Parameters):
    hidden: int | None = Field(
        None, ge=1, le=2000, description="How many centres. Default: 3 times the rows' root, to 300."
    )
    gamma: float | None = Field(
        None, gt=0, description="A unit is exp(-gamma * squared distance). Default: by the centres' spacing."
    )
    l2: float | None = Field(
        None, ge=0, le=1e15, description="On the output layer. Default: 0.01, or by cross-validation for regression."
    )
    scale: ScaleParameter = "auto"


class RbfNetwork(DenseNetwork[RbfParameters]):
    """Bell-shaped units at k-means centres, under a linear or logistic layer."""

    name = "rbf_network"
    tasks = ("classification", "regression")
    Params = RbfParameters

    @classmethod
    def fit(cls, params: RbfParameters, table: Table, target: Target, context: Context) -> Fitted:
        design, weights = DesignMatrix.fit(table, target, params.scale, centred=True), target.row_weights()
        count = params.hidden or min(300, round(3 * len(weights) ** 0.5))
        tiles = design.parallel_tiles(design.out_of_fold_values(table.values))
        check_size(count * len(weights), "The units' outputs", "Make `hidden` smaller.", MAX_CELLS)
        centres = kmeans(tiles, weights, count, context.random())
        gaps = tiling.to_rows(tiling.squared_distances(tiling.from_rows(centres), centres), len(centres))
        gamma = params.gamma or 1 / (8 * np.median(np.sort(gaps)[:, min(2, len(centres) - 1)]) or 1)
        units = KernelPoints(centres, KernelFunction(RBF, gamma)).kernel_matrix(tiles)
        context.report(0.4)
        if target.class_count:
            l2 = _L2_FOR_CLASSES if params.l2 is None else params.l2
            lines, losses, converged = fit_logistic(units, target, l2, 1000, context.part(0.4, 1).report)
        else:
            problem, converged = LeastSquares.fit(units, target.values, weights), True
            problem = problem._replace(rows=target.record_count())
            l2 = problem.best_penalty()[0] if params.l2 is None else params.l2
            lines, losses = (
                np.append(*problem.solve(l2))[None],
                list(problem.squares_and_degrees_of_freedom(np.array([l2]))[0] / problem.total_weight),
            )
        state = cls.network_state(
            design, Layers.from_coefficients(lines[-logit_count(target.class_count) :]), TargetScaler()
        )
        settled = params.model_copy(update={"hidden": len(centres), "gamma": float(gamma), "l2": min(l2, 1e15)})
        details = learning_curve("loss", losses) | report_convergence(converged, context, "Raise `l2`.")
        return Fitted(settled.with_scale_resolved(), state | {"centres": centres}, details)

    def __init__(self, params: RbfParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        require(params.hidden and params.gamma, "parameters")
        self.design = DesignMatrix.load(state, columns)
        centres = stored_numbers(state, "centres", params.hidden, self.design.width)
        self._centres = KernelPoints(centres, KernelFunction(RBF, params.gamma or 0.0))
        self._load_layers([len(centres)], classes, state)

    def score(self, table: Table) -> Array:
        return tiling.product(self._centres.kernel_matrix(self.design.tiles(table.values)), *self.scoring_layers[0])
