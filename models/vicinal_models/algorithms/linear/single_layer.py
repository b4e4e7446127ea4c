"""One layer of weights: logistic regression, the perceptron, and the Widrow-Hoff rule."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import Additive, Updatable
from vicinal_models.algorithms.dense_network import DenseNetwork
from vicinal_models.algorithms.linear import rehearsal
from vicinal_models.algorithms.linear.class_summary import ClassSummary
from vicinal_models.algorithms.linear.matrix_loss import MatrixLoss, pieces_of
from vicinal_models.algorithms.linear.sparse_descent import SparseDescent
from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError
from vicinal_models.core.fitted import Fitted, learning_curve, limited_detail
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_level, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.target_scaler import TargetScaler
from vicinal_models.features.user_units import feature_names, feature_scaler
from vicinal_models.solvers import descent_settings
from vicinal_models.solvers.convergence import report_convergence
from vicinal_models.solvers.descent_parameters import BatchSize, DescentParameters, Penalty
from vicinal_models.solvers.gradient_descent import GradientDescent
from vicinal_models.solvers.layers import Layers, logit_count
from vicinal_models.solvers.lbfgs import lbfgs
from vicinal_models.solvers.logistic_regression import fit_logistic
from vicinal_models.solvers.training_loop import run_descent

# Of the automatic rate at the start, what added rows are learned at.
_LATER_SHARE = 0.2
_MOST_SUMMARY_CELLS = 2**23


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


class SingleLayer(DenseNetwork[P], Updatable, Additive):
    """The state's `latest` has the weights that training stopped at, and `progress` its steps and later rate.

    A classifier also has a `summary` of its classes. After lopsided updates, `separation` has how well it parted
    them before the first of those.
    """

    loss: ClassVar[int]

    @classmethod
    def fit(cls, params: P, table: Table, target: Target, context: Context) -> Fitted:
        design, target_scaler = DesignMatrix.one_hot(table, target, params.scale), TargetScaler.fit(target)
        descent = cls._descent(
            params, Layers([design.width, logit_count(target.class_count)]), design, table, target, target_scaler
        )
        rate = descent.rate * (1 if params.learning_rate or cls.loss == descent_settings.PERCEPTRON else _LATER_SHARE)
        details = run_descent(descent, params.epochs, context)
        fitted = cls._fitted(params, design, target_scaler, descent, rate, details)
        return fitted._replace(state=fitted.state | _summary_state(table, target))

    @classmethod
    def _descent(
        cls,
        params: P,
        layers: Layers,
        design: DesignMatrix,
        table: Table,
        target: Target,
        target_scaler: TargetScaler,
        l2: bool = True,
    ) -> GradientDescent:
        return (SparseDescent if design.sparse_columns else GradientDescent)(
            layers,
            design.sparse(table.values) if design.sparse_columns else design.matrix(table.values, np.float32),
            target._replace(values=target_scaler.transform(target.values)),
            cls.loss,
            batch_size=params.batch_size or 1,
            rate=params.learning_rate,
            l2=getattr(params, "l2", 0) * l2,
            averaged=getattr(params, "averaged", False),
        )

    @classmethod
    def _fitted(
        cls,
        params: P,
        design: DesignMatrix,
        target_scaler: TargetScaler,
        descent: GradientDescent,
        rate: float,
        details: dict[str, Any],
    ) -> Fitted:
        state = cls.network_state(design, descent.result(), target_scaler)
        state |= {
            "latest": descent.layers.parameters.astype(np.float64),
            "progress": np.array([descent.steps, rate], np.float64),
        }
        return Fitted(params.with_scale_resolved(), state, details)

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        """Of two classes, the equation is for the second against the first."""
        model = cls.predictor(fitted, table, target)
        design, (weights, biases) = model.design, model.scoring_layers[0]
        centres, factors = feature_scaler(design)
        slopes = weights * factors
        intercepts = (biases - slopes @ centres).tolist()

        def named(line: Array) -> dict[str, float]:
            return dict(zip(feature_names(design), line.tolist(), strict=True))

        if target.class_count <= 2:
            return limited_detail("coefficients", design.width, lambda: named(slopes[-1])) | {
                "intercept": intercepts[-1]
            }
        names = list(map(str, target.labels))
        listed = limited_detail("coefficients", slopes.size, lambda: dict(zip(names, map(named, slopes), strict=True)))
        return {"intercept": dict(zip(names, intercepts, strict=True))} | listed

    def __init__(self, params: P, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        self._load_network(columns, classes, state, [])
        self._params, self._latest = params, stored_numbers(state, "latest", len(self.layers.parameters))
        self._steps, self._rate = np.abs(stored_numbers(state, "progress", 2)).tolist()
        self._summary = (
            ClassSummary.load(stored_level(state, "summary"), columns, classes) if "summary" in state else None
        )
        self._separation = stored_numbers(state, "separation", 2, classes) if "separation" in state else None

    def update(self, table: Table, target: Target, class_places: Array, context: Context) -> Fitted:
        """One pass over the new rows, in the order that they came; unless that would make it forget its classes."""
        design, places = self.design.with_new_categories(table.columns)
        latest, answering = (
            self._grown(flat, design, places, class_places, target.class_count)
            for flat in (self._latest, self.layers.parameters)
        )
        descent = self._descent(self._params, latest, design, table, target, self.target_scaler, l2=False)
        descent.resume(answering.parameters, self._steps, self._rate)
        details = learning_curve("loss", [descent.epoch(np.arange(len(table.values)))])
        fitted = self._fitted(self._params, design, self.target_scaler, descent, self._rate, details)
        if target.class_count:
            fitted = self._without_forgetting(fitted, design, answering, table, target, class_places, context)
        return fitted._replace(details=fitted.details | self.describe(fitted, table, target))

    def _without_forgetting(
        self,
        passed: Fitted,
        design: DesignMatrix,
        start: Layers,
        table: Table,
        target: Target,
        class_places: Array,
        context: Context,
    ) -> Fitted:
        """`passed` is the result of a pass from `start`. It stands if the batch is representative, or did no harm."""
        summary = self._summary or rehearsal.guessed_summary(
            self.design, self._params.scale == "standard", self._scores, self.task.class_count, table
        )
        state = passed.state | {"summary": summary.merged(ClassSummary.of(table, target), class_places).to_state()}
        has_new_class = target.class_count > self.task.class_count
        if not has_new_class and rehearsal.is_representative(target, summary.totals):
            return passed._replace(state=state)
        row_cells = len(design.columns) + design.dense_part().width + target.class_count
        old = rehearsal.Rehearsal(summary, self.design.columns, row_cells)
        if not has_new_class:
            # It is stored, so that many small falls cannot add up unnoticed.
            before = old.separation(design, start, class_places) if self._separation is None else self._separation
            state["separation"] = before
            after = old.separation(design, Layers(start.sizes, passed.state["weights"]), class_places)
            if not rehearsal.has_forgotten(before, after):
                return passed._replace(state=state)
        layers = old.refit(design, start, self._scores, class_places, table, target, self.loss, context.report)
        return Fitted(
            passed.params, state | {"weights": layers.parameters, "latest": layers.parameters}, {"rehearsed": True}
        )

    def _scores(self, values: Array) -> Array:
        return self.in_chunks(self.score, Table(self.design.columns, values), self.task.class_count)

    def _grown(self, flat: Array, design: DesignMatrix, places: Array, class_places: Array, classes: int) -> Layers:
        """The same weights, with zeros for new categories and new classes."""
        layers = Layers([design.width, logit_count(classes)])
        # Of two classes, the one line is the second's lead in log odds; or for lms its score, which is half its lead.
        lead = 2 if self.loss == descent_settings.SQUARED_ERROR else 1
        for old, new in zip(
            Layers(self.layers.sizes, flat).weights_and_biases()[0], layers.weights_and_biases()[0], strict=True
        ):
            lines = np.zeros((max(classes, 1), *old.shape[1:]))
            lines[class_places if classes else [0]] = (
                np.concatenate([-old, old]) * lead / 2 if self.task.class_count == 2 else old
            )
            new[(slice(None), places)[: new.ndim]] = np.diff(lines, axis=0) / lead if classes == 2 else lines
        return layers


def _summary_state(table: Table, target: Target) -> State:
    """For later updates. A regression needs none, and a model too large for one does without."""
    if not 0 < target.class_count * len(table.columns) <= _MOST_SUMMARY_CELLS:
        return {}
    return {"summary": ClassSummary.of(table, target).to_state()}


class Logistic(SingleLayer[LogisticParameters]):
    """Logistic regression, for two classes or many."""

    name = "logistic"
    tasks = ("classification",)
    Params = LogisticParameters
    loss = descent_settings.LOG_LOSS
    compile_variants = ({"solver": "descent"},)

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
        design, outputs = (
            DesignMatrix.one_hot(table, target, params.scale, centred=True),
            logit_count(target.class_count),
        )
        if design.sparse_columns:
            pieces = list(pieces_of(design, table.values, target.values, target.row_weights(), outputs))
            zeros = np.zeros((outputs, design.width + 1))
            lines, losses, converged = lbfgs(MatrixLoss(pieces, zeros, params.l2), zeros, params.epochs, context.report)
            squared_length = design.sparse(table.values[:1024]).squared_norms().mean()
        else:
            tiles = design.parallel_tiles(table.values)
            lines, losses, converged = fit_logistic(tiles, target, params.l2, params.epochs, context.report)
            squared_length = np.square(tiles[:64]).sum(axis=1).mean()
        layers, rate = Layers.from_coefficients(lines[-outputs:]), _LATER_SHARE / (1 + squared_length)
        state = cls.network_state(design, layers, TargetScaler()) | {
            "latest": layers.parameters,
            "progress": np.array([0, rate]),
        }
        state |= _summary_state(table, target)
        return Fitted(
            params.with_scale_resolved(), state, learning_curve("loss", losses) | report_convergence(converged, context)
        )


class Perceptron(SingleLayer[PerceptronParameters]):
    """Rosenblatt's rule: the weights move only on a mistake."""

    name = "perceptron"
    tasks = ("classification",)
    has_probabilities = False
    Params = PerceptronParameters
    loss = descent_settings.PERCEPTRON


class Lms(SingleLayer[LmsParameters]):
    """The Widrow-Hoff rule: least squares by gradient descent. Classes are taken as 1 and -1."""

    name = "lms"
    tasks = ("classification", "regression")
    has_probabilities = False
    Params = LmsParameters
    loss = descent_settings.SQUARED_ERROR
