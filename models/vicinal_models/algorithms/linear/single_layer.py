"""The models with one layer of weights: logistic regression, the perceptron, and the Widrow-Hoff rule."""

from typing import Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.linear.base import UPDATE_RATE_FRACTION, DescentCheckpoint, SingleLayer, summary_state
from vicinal_models.algorithms.linear.matrix_loss import MatrixLoss, loss_chunks
from vicinal_models.compute.simd import WIDTH
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError
from vicinal_models.core.fitted import Fitted, learning_curve
from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.target_scaler import TargetScaler
from vicinal_models.solvers.convergence import report_convergence
from vicinal_models.solvers.descent_parameters import BatchSize, DescentParameters, Penalty
from vicinal_models.solvers.descent_settings import LOG_LOSS, PERCEPTRON, SQUARED_ERROR
from vicinal_models.solvers.layers import Layers, logit_count
from vicinal_models.solvers.lbfgs import lbfgs
from vicinal_models.solvers.logistic_regression import fit_logistic

# After L-BFGS, the learning rate for added rows comes from the norms of so many of the first rows.
_ROWS_FOR_NORM = 1024


class LogisticParameters(DescentParameters):
    l2: Penalty = 1.0
    solver: Literal["auto", "lbfgs", "descent"] = Field(
        "auto",
        description="The optimiser. Auto is lbfgs, or gradient descent if `batch_size` or `learning_rate` is given.",
    )
    batch_size: BatchSize | None = Field(
        None, description="The number of rows in each step of gradient descent, or all. The default is 1."
    )


class PerceptronParameters(DescentParameters):
    averaged: bool = Field(
        False, description="Whether to predict with the mean of the weights over all the steps, which is more stable."
    )


class LmsParameters(DescentParameters):
    l2: Penalty = 0.0


class Logistic(SingleLayer[LogisticParameters]):
    """Logistic regression, for two classes or many.

    It minimises the summed log loss plus `l2` / 2 times the squared weights, by L-BFGS or by gradient descent. With
    more than two classes it is multinomial: the probabilities are the softmax of one score for each class.

    Reference: Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, 2nd edition (2009), section 4.4.

    >>> table = {"hours": [0.5, 1.0, 1.5, 4.0, 4.5, 5.5], "result": ["fail"] * 3 + ["pass"] * 3}
    >>> model = client.train("exams", table, "result", algorithm="logistic")
    >>> client.predict(model, {"hours": [1.2, 5.0]}).values.tolist()
    ['fail', 'pass']
    """

    name = "logistic"
    tasks = ("classification",)
    Params = LogisticParameters
    loss = LOG_LOSS
    compile_variants = ({"solver": "descent"},)

    @classmethod
    def penalty(cls, params: LogisticParameters) -> float:
        return params.l2

    @classmethod
    def prepare(
        cls, params: LogisticParameters, columns: list[Column], task: Task
    ) -> tuple[LogisticParameters, list[Column]]:
        has_descent_options = params.batch_size is not None or params.learning_rate is not None
        if params.solver == "lbfgs" and has_descent_options:
            raise InputError("`batch_size` and `learning_rate` are for the 'descent' `solver`.")
        if params.solver == "auto":
            params = params.model_copy(update={"solver": "descent" if has_descent_options else "lbfgs"})
        return params, columns

    @classmethod
    def fit(cls, params: LogisticParameters, table: Table, target: Target, context: Context) -> Fitted:
        if params.solver == "descent":
            return super().fit(params, table, target, context)
        design = DesignMatrix.one_hot(table, target, params.scale, centred=True)
        output_count = logit_count(target.class_count)
        if design.sparse_columns:
            chunks = loss_chunks(design, table.values, target.values, target.row_weights(), output_count)
            zeros = np.zeros((output_count, design.width + 1))
            solution = lbfgs(MatrixLoss(chunks, zeros, params.l2), zeros, params.epochs, context.report)
            mean_squared_norm = design.sparse(table.values[:_ROWS_FOR_NORM]).squared_norms().mean()
        else:
            tiles = design.parallel_tiles(table.values)
            solution = fit_logistic(tiles, target, params.l2, params.epochs, context.report)
            mean_squared_norm = np.square(tiles[: _ROWS_FOR_NORM // WIDTH]).sum(axis=1).mean()

        # For two classes, `fit_logistic` also gives the first one a row, of zeros.
        layers = Layers.from_coefficients(solution.coefficients[-output_count:])
        checkpoint = DescentCheckpoint(layers.parameters, steps=0, rate=UPDATE_RATE_FRACTION / (1 + mean_squared_norm))
        state = cls.network_state(design, layers, TargetScaler()) | checkpoint.to_state() | summary_state(table, target)
        details = learning_curve("loss", solution.losses) | report_convergence(solution.converged, context)
        return Fitted(params.with_scale_resolved(), state, details)


class Perceptron(SingleLayer[PerceptronParameters]):
    """Rosenblatt's rule: the weights move only on a mistake.

    A misclassified row is added to its own class's weights, and subtracted from those of the strongest rival. Training
    stops when an epoch has no mistakes, or their number stops falling.

    Reference: Rosenblatt, The perceptron: a probabilistic model for information storage and organization in the brain
    (1958). For `averaged`, Freund and Schapire, Large margin classification using the perceptron algorithm (1999).

    >>> table = {"length": [1.0, 1.2, 1.4, 4.5, 4.7, 5.1], "kind": ["short"] * 3 + ["long"] * 3}
    >>> model = client.train("petals", table, "kind", algorithm="perceptron", calibrate=False)
    >>> client.predict(model, {"length": [1.1, 4.9]}).values.tolist()
    ['short', 'long']
    """

    name = "perceptron"
    tasks = ("classification",)
    has_probabilities = False
    Params = PerceptronParameters
    loss = PERCEPTRON

    @classmethod
    def is_averaged(cls, params: PerceptronParameters) -> bool:
        return params.averaged


class Lms(SingleLayer[LmsParameters]):
    """The Widrow-Hoff rule: least squares by gradient descent. Classes are taken as 1 and -1.

    Each step moves the weights against the gradient of one batch's squared error. It nears the same solution as
    `linear`, but it can go on learning from added rows, and so follow a target that drifts.

    Reference: Widrow and Hoff, Adaptive switching circuits (1960).

    >>> hours = np.linspace(0, 10, 50)
    >>> model = client.train("repairs", {"hours": hours}, 10 + 3 * hours, algorithm="lms")
    >>> client.predict(model, {"hours": [2.0, 5.0]}).values.round(1).tolist()
    [16.0, 25.0]
    """

    name = "lms"
    tasks = ("classification", "regression")
    has_probabilities = False
    Params = LmsParameters
    loss = SQUARED_ERROR

    @classmethod
    def penalty(cls, params: LmsParameters) -> float:
        return params.l2
