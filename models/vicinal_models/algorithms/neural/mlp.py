"""The multilayer perceptron."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from vicinal_models.algorithms.dense_network import DenseNetwork
from vicinal_models.core.context import Context
from vicinal_models.core.errors import check_size
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.evaluation.splitters import early_stopping_split
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.target_scaler import TargetScaler
from vicinal_models.solvers import descent_settings
from vicinal_models.solvers.descent_parameters import BatchSize, DescentParameters, Epochs, Penalty
from vicinal_models.solvers.gradient_descent import GradientDescent
from vicinal_models.solvers.layers import ACTIVATIONS, Activation, Layers, logit_count, parameter_count
from vicinal_models.solvers.training_loop import run_descent

_RATES = {"adam": 0.003, "momentum": 0.02}


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, int) else given


Sizes = Annotated[
    list[Annotated[int, Field(ge=1, le=10_000)]], BeforeValidator(_as_list), Field(min_length=1, max_length=100)
]


class MlpParameters(DescentParameters):
    hidden: Sizes = Field([100], description="The units in each hidden layer.")
    activation: Activation = Field("relu", description="Of the hidden units.")
    optimizer: Literal["adam", "momentum"] = Field("adam", description="Momentum is Nesterov's, of 0.9.")
    epochs: Epochs = 500
    batch_size: BatchSize | None = Field(
        None, description="Rows for each step, or all. Default: 16 to 200, by the rows."
    )
    learning_rate: float | None = Field(None, gt=0, le=1e6, description="Default: 0.003 for adam, 0.02 for momentum.")
    l2: Penalty = 0.1
    early_stopping: bool = Field(True, description="Stop by the loss on held-out rows, if there are 300 rows or more.")


class Mlp(DenseNetwork[MlpParameters]):
    """A neural network of fully connected layers."""

    name = "mlp"
    tasks = ("classification", "regression")
    Params = MlpParameters

    @classmethod
    def fit(cls, params: MlpParameters, table: Table, target: Target, context: Context) -> Fitted:
        design, target_scaler, random = (
            DesignMatrix.fit(table, target, params.scale),
            TargetScaler.fit(target),
            context.random(),
        )
        sizes = [design.width, *params.hidden, logit_count(target.class_count)]
        check_size(parameter_count(sizes), "The network's weights", "Make `hidden` smaller.")
        layers = Layers(sizes)
        for weights, biases in layers.weights_and_biases():
            # Glorot and Bengio (2010).
            reach = (6 / sum(weights.shape)) ** 0.5
            weights[:], biases[:] = (
                random.uniform(-reach, reach, weights.shape),
                random.uniform(-reach, reach, len(biases)),
            )
        size = params.batch_size or int(np.clip(len(table.values) // 20, 16, 200))
        params = params.model_copy(
            update={"batch_size": size, "learning_rate": params.learning_rate or _RATES[params.optimizer]}
        )
        descent = GradientDescent(
            layers,
            design.matrix(design.out_of_fold_values(table.values), np.float32),
            target._replace(values=target_scaler.transform(target.values)),
            descent_settings.LOG_LOSS if target.class_count else descent_settings.SQUARED_ERROR,
            batch_size=size,
            rate=params.learning_rate,
            l2=params.l2,
            optimiser=descent_settings.ADAM if params.optimizer == "adam" else descent_settings.MOMENTUM,
            activation=ACTIVATIONS[params.activation],
        )
        parts = early_stopping_split(table, target, context.seed) if params.early_stopping else None
        details = run_descent(descent, params.epochs, context, parts)
        return Fitted(params.with_scale_resolved(), cls.network_state(design, layers, target_scaler), details)

    def __init__(self, params: MlpParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        self._load_network(columns, classes, state, params.hidden, ACTIVATIONS[params.activation])
