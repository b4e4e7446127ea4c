"""A radial basis function network (Moody and Darken, 1989)."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from vicinal_models import tiles as tiling
from vicinal_models.base import Context, Fitted, Parameters, curve
from vicinal_models.kernels import Array
from vicinal_models.linear.least_squares import LeastSquares
from vicinal_models.linear.quasi_newton import minimise
from vicinal_models.moments import Standard
from vicinal_models.neural.descent import warn_unsettled
from vicinal_models.neural.layers import Layered, Layers, outputs_for
from vicinal_models.problems import check_size, require
from vicinal_models.prototypes.kmeans import kmeans
from vicinal_models.schema import Column, Table, Target
from vicinal_models.state import State, stored_numbers
from vicinal_models.svm.similarity import RBF, Points, Similarity
from vicinal_models.view import MAX_CELLS, ScaleParameter, View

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


class RbfNetwork(Layered[RbfParameters]):
    """Bell-shaped units at k-means centres, under a linear or logistic layer."""

    name = "rbf_network"
    tasks = ("classification", "regression")
    capabilities = ("weights",)
    Params = RbfParameters

    @classmethod
    def fit(cls, params: RbfParameters, table: Table, target: Target, context: Context) -> Fitted:
        view, weights = View.fit(table, target, params.scale, centred=True), target.row_weights()
        count = params.hidden or min(300, round(3 * len(weights) ** 0.5))
        tiles = view.all_tiles(view.training_values(table.values))
        check_size(count * len(weights), "The units' outputs", "Make `hidden` smaller.", MAX_CELLS)
        centres = kmeans(tiles, weights, count, context.random())
        gaps = tiling.as_rows(tiling.squared_distances(tiling.of_rows(centres), centres), len(centres))
        gamma = params.gamma or 1 / (8 * np.median(np.sort(gaps)[:, min(2, len(centres) - 1)]) or 1)
        units = Points(centres, Similarity(RBF, gamma)).to_all(tiles)
        context.report(0.4)
        if target.classes:
            l2 = _L2_FOR_CLASSES if params.l2 is None else params.l2
            lines, losses, converged = minimise(units, target, l2, 1000, context.part(0.4, 1).report)
        else:
            problem, converged = LeastSquares.of(units, target.values, weights), True
            problem = problem._replace(rows=target.record_count())
            l2 = problem.best_penalty()[0] if params.l2 is None else params.l2
            lines, losses = (
                np.append(*problem.solve(l2))[None],
                list(problem.misfit(np.array([l2]))[0] / problem.weight),
            )
        state = cls.state_of(view, Layers.of_lines(lines[-outputs_for(target.classes) :]), Standard(0, 1))
        settled = params.model_copy(update={"hidden": len(centres), "gamma": float(gamma), "l2": min(l2, 1e15)})
        details = curve("loss", losses) | warn_unsettled(converged, context, "Raise `l2`.")
        return Fitted(settled.with_scale_settled(), state | {"centres": centres}, details)

    def __init__(self, params: RbfParameters, columns: Sequence[Column], classes: int, state: State) -> None:
        require(params.hidden and params.gamma, "parameters")
        self.view, self.standard = View.load(state, columns), Standard(*stored_numbers(state, "standard", 2))
        centres = stored_numbers(state, "centres", params.hidden, self.view.width)
        self._centres = Points(centres, Similarity(RBF, params.gamma or 0.0))
        self._open_layers([len(centres)], classes, state)

    def score(self, values: Array) -> Array:
        return tiling.product(self._centres.to_all(self.view.tiles(values)), *self.tiers[0])
