"""The multilayer perceptron."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.dense_network import DenseNetwork
from vicinal_models.algorithms.neural.parameters import LayerSizes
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
from vicinal_models.solvers.descent_parameters import BatchSize, DescentParameters, Epochs, Penalty
from vicinal_models.solvers.descent_settings import ADAM, LOG_LOSS, MOMENTUM, SQUARED_ERROR
from vicinal_models.solvers.gradient_descent import GradientDescent
from vicinal_models.solvers.layers import ACTIVATIONS, Activation, Layers, logit_count, parameter_count
from vicinal_models.solvers.training_loop import run_descent

_OPTIMISERS = {"adam": ADAM, "momentum": MOMENTUM}
_DEFAULT_LEARNING_RATES = {"adam": 0.003, "momentum": 0.02}
# The default batch size gives about so many steps in an epoch, within these bounds.
_STEPS_PER_EPOCH = 20
_MIN_BATCH_SIZE = 16
_MAX_BATCH_SIZE = 200


class MlpParameters(DescentParameters):
    hidden: LayerSizes = Field([100], description="The number of units in each hidden layer.")
    activation: Activation = Field("relu", description="The activation function of the hidden units.")
    optimizer: Literal["adam", "momentum"] = Field(
        "adam", description="The optimiser is Adam, or gradient descent with a Nesterov momentum of 0.9."
    )
    epochs: Epochs = 500
    batch_size: BatchSize | None = Field(
        None, description="The number of rows in each step, or all. The default is 16 to 200, and grows with the table."
    )
    learning_rate: float | None = Field(
        None, gt=0, le=1e6, description="The size of the steps. The default is 0.003 for adam, and 0.02 for momentum."
    )
    l2: Penalty = 0.1
    early_stopping: bool = Field(
        True, description="Whether to stop when the loss on held-out rows stops falling. It needs 300 rows or more."
    )


class Mlp(DenseNetwork[MlpParameters]):
    """A neural network of fully connected layers.

    Backpropagation minimises the log loss, or the squared error of the standardised target, with an L2 penalty. By
    default it takes mini-batch steps with Adam, and stops early by the loss on held-out rows.

    Reference: Rumelhart, Hinton and Williams, Learning representations by back-propagating errors (1986).

    >>> points = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    >>> signs = np.where(points[:, 0] * points[:, 1] > 0, "same", "opposite")
    >>> model = client.train("xor", points, signs, algorithm="mlp", params={"hidden": [32]})
    >>> client.predict(model, [[0.7, 0.7], [0.7, -0.7]]).values.tolist()
    ['same', 'opposite']
    """

    name = "mlp"
    tasks = ("classification", "regression")
    Params = MlpParameters

    @classmethod
    def fit(cls, params: MlpParameters, table: Table, target: Target, context: Context) -> Fitted:
        design = DesignMatrix.fit(table, target, params.scale)
        target_scaler = TargetScaler.fit(target)
        sizes = [design.width, *params.hidden, logit_count(target.class_count)]
        check_size(parameter_count(sizes), "The network's weights", "Make `hidden` smaller.")
        layers = _glorot_layers(sizes, context.random())

        batch_size = params.batch_size or _default_batch_size(len(table))
        learning_rate = params.learning_rate or _DEFAULT_LEARNING_RATES[params.optimizer]
        descent = GradientDescent(
            layers,
            design.matrix(design.out_of_fold_values(table.values), np.float32),
            target._replace(values=target_scaler.transform(target.values)),
            LOG_LOSS if target.task.has_classes else SQUARED_ERROR,
            batch_size=batch_size,
            rate=learning_rate,
            l2=params.l2,
            optimiser=_OPTIMISERS[params.optimizer],
            activation=ACTIVATIONS[params.activation],
        )
        split = early_stopping_split(table, target, context.seed) if params.early_stopping else None
        details = run_descent(descent, params.epochs, context, split)

        resolved = params.model_copy(update={"batch_size": batch_size, "learning_rate": learning_rate})
        return Fitted(resolved.with_scale_resolved(), cls.network_state(design, layers, target_scaler), details)

    def __init__(self, params: MlpParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        self._load_network(columns, task.class_count, state, params.hidden, ACTIVATIONS[params.activation])


def _default_batch_size(rows: int) -> int:
    return int(np.clip(rows // _STEPS_PER_EPOCH, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE))


def _glorot_layers(sizes: Sequence[int], random: np.random.Generator) -> Layers:
    """Make layers with the uniform initialisation of Glorot and Bengio (2010), for the biases too."""
    layers = Layers(sizes)
    for weights, biases in layers.weights_and_biases():
        fan_out, fan_in = weights.shape
        limit = (6 / (fan_in + fan_out)) ** 0.5
        weights[:] = random.uniform(-limit, limit, weights.shape)
        biases[:] = random.uniform(-limit, limit, len(biases))
    return layers
