"""One layer of weights: logistic regression, the perceptron, and the Widrow-Hoff rule."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from pydantic import Field

from vicinal_models.base import Context, Fitted, curve, shown
from vicinal_models.kernels import Array
from vicinal_models.linear.quasi_newton import minimise
from vicinal_models.moments import Standard
from vicinal_models.neural import passes
from vicinal_models.neural.descent import BatchSize, Descent, DescentParameters, Penalty, warn_unsettled
from vicinal_models.neural.layers import Layered, Layers, outputs_for
from vicinal_models.problems import InputError
from vicinal_models.schema import Column, Table, Target, Task
from vicinal_models.state import State, stored_numbers
from vicinal_models.view import View

# Of the automatic rate at the start, what added rows are learned at.
_LATER_SHARE = 0.2


class LogisticParameters(DescentParameters):
    l2: Penalty = 1.0
    solver: Literal["auto", "lbfgs", "descent"] = Field(
        "auto", description="Auto is lbfgs, or gradient descent if `batch_size` or `learning_rate` is given."
    )
    batch_size: BatchSize | None = Field(None, description="For descent, the rows for each step, or all. Default: 1.")


class PerceptronParameters(DescentParameters):
    averaged: bool = Field(False, description="Answer with the mean of all the weights on the way, which is steadier.")


class LmsParameters(DescentParameters):
    l2: Penalty = 0.0


P = TypeVar("P", bound=DescentParameters)


class SingleLayer(Layered[P]):
    """The state's `latest` has the weights that training stopped at, and `progress` its steps and later rate."""

    capabilities = ("weights", "update")
    explains = "sum"
    loss: ClassVar[int]

    @classmethod
    def fit(cls, params: P, table: Table, target: Target, context: Context) -> Fitted:
        view, standard = View.fit(table, target, params.scale), Standard.of(target)
        descent = cls._descent(params, Layers([view.width, outputs_for(target.classes)]), view, table, target, standard)
        rate = descent.rate * (1 if params.learning_rate or cls.loss == passes.PERCEPTRON else _LATER_SHARE)
        details = descent.run(params.epochs, context)
        return cls._fitted(params, view, standard, descent, rate, details)

    @classmethod
    def _descent(
        cls, params: P, layers: Layers, view: View, table: Table, target: Target, standard: Standard, l2: bool = True
    ) -> Descent:
        return Descent(
            layers,
            view.matrix(table.values, np.float32),
            target._replace(values=standard.to(target.values)),
            cls.loss,
            batch_size=params.batch_size or 1,
            rate=params.learning_rate,
            l2=getattr(params, "l2", 0) * l2,
            averaged=getattr(params, "averaged", False),
        )

    @classmethod
    def _fitted(
        cls, params: P, view: View, standard: Standard, descent: Descent, rate: float, details: dict[str, Any]
    ) -> Fitted:
        state = cls.state_of(view, descent.result(), standard)
        state |= {
            "latest": descent.layers.flat.astype(np.float64),
            "progress": np.array([descent.steps, rate], np.float64),
        }
        return Fitted(params.with_scale_settled(), state, details)

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        """Of two classes, the equation is for the second against the first."""
        model = cls.predictor(fitted, table, target)
        lines = [model.view.equation(*line) for line in zip(*model.tiers[0], strict=True)]
        if target.classes <= 2:
            return {"coefficients": lines[-1][0], "intercept": lines[-1][1]}
        names = list(map(str, target.labels))
        slopes, intercepts = (dict(zip(names, each, strict=True)) for each in zip(*lines, strict=True))
        return {"intercept": intercepts} | shown("coefficients", len(lines) * model.view.width, lambda: slopes)

    def __init__(self, params: P, columns: Sequence[Column], classes: int, state: State) -> None:
        self._open(columns, classes, state, [])
        self._params, self._latest = params, stored_numbers(state, "latest", len(self.layers.flat))
        self._steps, self._rate = np.abs(stored_numbers(state, "progress", 2)).tolist()

    def updated(self, table: Table, target: Target, class_places: Array, context: Context) -> Fitted:
        """One pass over the new rows, in the order that they came."""
        view, places = self.view.grown(table.columns)

        def grown(flat: Array) -> Layers:
            layers = Layers([view.width, outputs_for(target.classes)])
            for old, new in zip(Layers(self.layers.sizes, flat).each()[0], layers.each()[0], strict=True):
                lines = np.zeros((max(target.classes, 1), *old.shape[1:]))
                lines[class_places if target.classes else [0]] = (
                    np.concatenate([-old / 2, old / 2]) * (1 + (self.loss == passes.SQUARES))
                    if self.classes == 2
                    else old
                )
                if target.classes == 2:
                    lines = np.diff(lines, axis=0) / (1 + (self.loss == passes.SQUARES))
                new[(slice(None), places)[: new.ndim]] = lines
            return layers

        descent = self._descent(self._params, grown(self._latest), view, table, target, self.standard, l2=False)
        descent.resume(grown(self.layers.flat).flat, self._steps, self._rate)
        loss = descent.epoch(np.arange(len(table.values)))
        fitted = self._fitted(self._params, view, self.standard, descent, self._rate, curve("loss", [loss]))
        return fitted._replace(details=fitted.details | self.describe(fitted, table, target))


class Logistic(SingleLayer[LogisticParameters]):
    """Logistic regression, for two classes or many."""

    name = "logistic"
    tasks = ("classification",)
    Params = LogisticParameters
    loss = passes.LOG_LOSS

    @classmethod
    def prepare(
        cls, params: LogisticParameters, columns: list[Column], task: Task
    ) -> tuple[LogisticParameters, list[Column]]:
        descends = bool(params.batch_size or params.learning_rate)
        if params.solver == "lbfgs" and descends:
            raise InputError("`batch_size` and `learning_rate` are for the 'descent' `solver`.")
        solver = params.solver if params.solver != "auto" else "descent" if descends else "lbfgs"
        return params.model_copy(update={"solver": solver}), columns

    @classmethod
    def fit(cls, params: LogisticParameters, table: Table, target: Target, context: Context) -> Fitted:
        if params.solver == "descent":
            return super().fit(params, table, target, context)
        view = View.fit(table, target, params.scale, centred=True)
        tiles = view.all_tiles(table.values)
        lines, losses, converged = minimise(tiles, target, params.l2, params.epochs, context.report)
        layers = Layers.of_lines(lines[-outputs_for(target.classes) :])
        rate = _LATER_SHARE / (1 + np.square(tiles[:64]).sum(axis=1).mean())
        state = cls.state_of(view, layers, Standard(0, 1)) | {"latest": layers.flat, "progress": np.array([0, rate])}
        return Fitted(params.with_scale_settled(), state, curve("loss", losses) | warn_unsettled(converged, context))


class Perceptron(SingleLayer[PerceptronParameters]):
    """Rosenblatt's rule: the weights move only on a mistake."""

    name = "perceptron"
    tasks = ("classification",)
    has_probabilities = False
    Params = PerceptronParameters
    loss = passes.PERCEPTRON


class Lms(SingleLayer[LmsParameters]):
    """The Widrow-Hoff rule: least squares by gradient descent. Classes are taken as 1 and -1."""

    name = "lms"
    tasks = ("classification", "regression")
    has_probabilities = False
    Params = LmsParameters
    loss = passes.SQUARES
