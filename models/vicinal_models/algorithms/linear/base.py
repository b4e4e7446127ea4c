"""What the single-layer models share: fitting by gradient descent, and updating with new rows."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from vicinal_models.algorithms.capabilities import Additive, Updatable
from vicinal_models.algorithms.dense_network import DenseNetwork
from vicinal_models.algorithms.linear.class_summary import ClassSummary
from vicinal_models.algorithms.linear.equations import layer_equations
from vicinal_models.algorithms.linear.rehearsal import ClassSeparation, Rehearsal, estimate_summary, is_representative
from vicinal_models.algorithms.linear.sparse_descent import SparseDescent
from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.fitted import Fitted, learning_curve
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_level, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.target_scaler import TargetScaler
from vicinal_models.solvers.descent_parameters import DescentParameters
from vicinal_models.solvers.descent_settings import PERCEPTRON, SQUARED_ERROR
from vicinal_models.solvers.gradient_descent import GradientDescent
from vicinal_models.solvers.layers import Layers, logit_count
from vicinal_models.solvers.training_loop import run_descent

# Added rows are learned at this fraction of the automatic learning rate.
UPDATE_RATE_FRACTION = 0.2

_MAX_SUMMARY_CELLS = 2**23


class DescentCheckpoint(NamedTuple):
    """The point from which an update resumes gradient descent."""

    # The parameters that training stopped at. An averaged model predicts with their mean over the steps instead.
    latest: Array
    steps: float
    # The learning rate for added rows.
    rate: float

    def to_state(self) -> State:
        """Return its entries in an algorithm's state."""
        return {"latest": self.latest.astype(np.float64), "progress": np.array([self.steps, self.rate], np.float64)}

    @classmethod
    def load(cls, state: State, parameter_count: int) -> DescentCheckpoint:
        steps, rate = np.abs(stored_numbers(state, "progress", 2)).tolist()
        return cls(stored_numbers(state, "latest", parameter_count), steps, rate)


class _UpdateBatch(NamedTuple):
    """The rows of an update, and how the model must grow for their new categories and classes."""

    table: Table
    target: Target
    # With indicators for the new categories.
    design: DesignMatrix
    # The new index of each old feature, and of each old class.
    old_feature_indices: Array
    old_class_indices: Array


class SingleLayer[P: DescentParameters](DenseNetwork[P], Updatable, Additive):
    """A model with one layer of weights. A subclass chooses the loss.

    The state has the network and a `DescentCheckpoint`. A classifier also has a `summary` of its classes for rehearsal.
    After unrepresentative updates, `separation` is its `ClassSeparation` from before the first of them.
    """

    # One of the losses in `descent_settings.py`.
    loss: ClassVar[int]

    @classmethod
    def penalty(cls, params: P) -> float:
        """Return the L2 penalty that these parameters ask for."""
        return 0.0

    @classmethod
    def is_averaged(cls, params: P) -> bool:
        """Return whether the model predicts with the mean of its weights over all the steps."""
        return False

    @classmethod
    def fit(cls, params: P, table: Table, target: Target, context: Context) -> Fitted:
        design = DesignMatrix.one_hot(table, target, params.scale)
        target_scaler = TargetScaler.fit(target)
        scaled_target = target._replace(values=target_scaler.transform(target.values))
        layers = Layers([design.width, logit_count(target.class_count)])
        descent = cls._descent(params, layers, design, table, scaled_target, cls.penalty(params))
        update_rate = descent.rate
        if params.learning_rate is None and cls.loss != PERCEPTRON:
            update_rate *= UPDATE_RATE_FRACTION

        details = run_descent(descent, params.epochs, context)
        state = cls._descent_state(design, target_scaler, descent, update_rate) | summary_state(table, target)
        return Fitted(params.with_scale_resolved(), state, details)

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        model = cls.predictor(fitted, table, target)
        weights, biases = model.scoring_layers[0]
        return layer_equations(model.design, weights, biases, target.task)

    def __init__(self, params: P, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        self._params = params
        self._load_network(columns, task.class_count, state, hidden=[])
        self._checkpoint = DescentCheckpoint.load(state, len(self.layers.parameters))
        self._summary: ClassSummary | None = None
        if "summary" in state:
            self._summary = ClassSummary.load(stored_level(state, "summary"), columns, task.class_count)
        self._separation: ClassSeparation | None = None
        if "separation" in state:
            self._separation = ClassSeparation(*stored_numbers(state, "separation", 2, task.class_count))

    def update(self, table: Table, target: Target, old_class_indices: Array, context: Context) -> Fitted:
        """Make one pass over the new rows, in their order. A classifier rehearses instead if it would forget."""
        design, old_feature_indices = self.design.with_new_categories(table.columns)
        batch = _UpdateBatch(table, target, design, old_feature_indices, old_class_indices)
        start = self._grown_layer(self.layers.parameters, batch)
        fitted = self._one_pass(start, batch)
        if self.task.has_classes:
            fitted = self._without_forgetting(fitted, start, batch, context)
        return fitted._replace(details=fitted.details | self.describe(fitted, table, target))

    @classmethod
    def _descent(
        cls, params: P, layers: Layers, design: DesignMatrix, table: Table, scaled_target: Target, l2: float
    ) -> GradientDescent:
        """Set up a descent that changes `layers`, on sparse rows if the table has columns with many categories."""
        descent_class = SparseDescent if design.sparse_columns else GradientDescent
        matrix = design.sparse(table.values) if design.sparse_columns else design.matrix(table.values, np.float32)
        return descent_class(
            layers,
            matrix,
            scaled_target,
            cls.loss,
            batch_size=params.batch_size or 1,
            rate=params.learning_rate,
            l2=l2,
            averaged=cls.is_averaged(params),
        )

    @classmethod
    def _descent_state(
        cls, design: DesignMatrix, target_scaler: TargetScaler, descent: GradientDescent, update_rate: float
    ) -> State:
        checkpoint = DescentCheckpoint(descent.layers.parameters, descent.steps, update_rate)
        return cls.network_state(design, descent.result(), target_scaler) | checkpoint.to_state()

    def _one_pass(self, start: Layers, batch: _UpdateBatch) -> Fitted:
        """Resume the descent for one epoch. `start` has the weights that the model predicts with."""
        checkpoint = self._checkpoint
        latest = self._grown_layer(checkpoint.latest, batch)
        scaled_target = batch.target._replace(values=self.target_scaler.transform(batch.target.values))
        # The penalty is for the whole training set. Charging it again for each batch would wear the weights away.
        descent = self._descent(self._params, latest, batch.design, batch.table, scaled_target, l2=0.0)
        descent.resume(start.parameters, checkpoint.steps, checkpoint.rate)
        loss = descent.epoch(np.arange(len(batch.table)))
        state = self._descent_state(batch.design, self.target_scaler, descent, checkpoint.rate)
        return Fitted(self._params.with_scale_resolved(), state, learning_curve("loss", [loss]))

    def _without_forgetting(self, one_pass: Fitted, start: Layers, batch: _UpdateBatch, context: Context) -> Fitted:
        """Keep the result of a pass from `start` if the batch is representative or did no harm, or else rehearse."""
        summary = self._summary
        if summary is None:
            is_standardised = self._params.scale == "standard"
            summary = estimate_summary(
                self.design, self._scores, self.task, batch.table, is_standardised=is_standardised
            )
        merged = summary.merged(ClassSummary.of(batch.table, batch.target), batch.old_class_indices)
        state = one_pass.state | {"summary": merged.to_state()}
        has_new_class = batch.target.class_count > self.task.class_count
        if not has_new_class and is_representative(batch.target, summary.totals):
            return one_pass._replace(state=state)

        rehearsal = Rehearsal(summary, self.design.columns, batch.design, batch.target.task, batch.old_class_indices)
        if not has_new_class:
            # The baseline is stored, so that many small falls cannot add up unnoticed.
            baseline = rehearsal.separation(start) if self._separation is None else self._separation
            state["separation"] = np.array(baseline)
            after_pass = rehearsal.separation(Layers(start.sizes, one_pass.state["weights"]))
            if not after_pass.is_worse_than(baseline):
                return one_pass._replace(state=state)

        layers = rehearsal.refit(start, self._scores, batch.table, batch.target, self.loss, context)
        state |= {"weights": layers.parameters, "latest": layers.parameters}
        return Fitted(one_pass.params, state, {"rehearsed": True})

    def _scores(self, values: Array) -> Array:
        """Return this model's scores for a table's values, as (rows, classes)."""
        return self.in_chunks(self.score, Table(self.design.columns, values), self.task.class_count)

    def _grown_layer(self, parameters: Array, batch: _UpdateBatch) -> Layers:
        """Copy parameters of this model's shape to the updated shape, with zeros for new categories and classes."""
        coefficients = np.column_stack(Layers(self.layers.sizes, parameters).weights_and_biases()[0])
        if self.task.has_classes:
            coefficients = self._with_new_classes(coefficients, batch)
        grown = Layers([batch.design.width, len(coefficients)])
        weights, biases = grown.weights_and_biases()[0]
        weights[:, batch.old_feature_indices] = coefficients[:, :-1]
        biases[:] = coefficients[:, -1]
        return grown

    def _with_new_classes(self, coefficients: Array, batch: _UpdateBatch) -> Array:
        """Turn coefficients with a row for each old output into those with a row for each new output."""
        # Two classes have one output. For LMS it is the second class's score, which is half of its lead over the
        # first's. For the other losses it is that lead itself.
        lead_per_output = 2 if self.loss == SQUARED_ERROR else 1
        if self.task.class_count == 2:
            coefficients = np.concatenate([-coefficients, coefficients]) * lead_per_output / 2
        by_class = np.zeros((batch.target.class_count, coefficients.shape[1]))
        by_class[batch.old_class_indices] = coefficients
        if batch.target.class_count == 2:
            return np.diff(by_class, axis=0) / lead_per_output
        return by_class


def summary_state(table: Table, target: Target) -> State:
    """Return the state's entry for rehearsal. A regression needs none, and a model too large for one does without."""
    if not target.task.has_classes or target.class_count * len(table.columns) > _MAX_SUMMARY_CELLS:
        return {}
    return {"summary": ClassSummary.of(table, target).to_state()}
