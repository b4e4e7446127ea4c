"""A recurrent network, for sequences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsSequences
from vicinal_models.algorithms.neural.architecture import (
    ArrayBackend,
    InputEncoder,
    Tensor,
    Weights,
    WeightShapes,
    dense_layer,
    with_biases,
)
from vicinal_models.algorithms.neural.deep import DeepNetwork, EpochBudget, NetworkParts
from vicinal_models.algorithms.neural.parameters import DeepParameters, PeakLearningRate
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.tiles import to_rows
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError, require
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.core.table import SequenceBlock, Table
from vicinal_models.core.target import Target
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.scaling import ColumnStatistics, Scaler

_CHUNK_ROWS = 256


class RnnParameters(DeepParameters):
    cell: Literal["simple", "gru", "lstm"] = Field("gru", description="The kind of recurrent unit.")
    hidden: int = Field(64, ge=1, le=2048, description="The number of recurrent units.")
    channels: int = Field(
        1, ge=1, description="If the table has no list column, this many consecutive columns make one step."
    )
    learning_rate: PeakLearningRate = 0.01


class _CellState(NamedTuple):
    """What a recurrent cell carries from step to step. Both fields are (rows, hidden)."""

    hidden: Tensor
    # Only the LSTM uses it.
    memory: Tensor


# Each cell takes the array namespace, its state, and the projections of the step's input and of the hidden state.
# A projection has one block of `hidden` columns for each of the cell's gates, and one for its candidate state.


def _simple_step(xp: Any, state: _CellState, from_input: Tensor, from_hidden: Tensor) -> _CellState:
    return state._replace(hidden=xp.tanh(from_input + from_hidden))


def _gru_step(xp: Any, state: _CellState, from_input: Tensor, from_hidden: Tensor) -> _CellState:
    size = state.hidden.shape[1]
    update_gate, reset_gate = xp.split(_sigmoid(xp, (from_input + from_hidden)[:, size:]), 2, axis=1)
    candidate = xp.tanh(from_input[:, :size] + reset_gate * from_hidden[:, :size])
    return state._replace(hidden=update_gate * state.hidden + (1 - update_gate) * candidate)


def _lstm_step(xp: Any, state: _CellState, from_input: Tensor, from_hidden: Tensor) -> _CellState:
    input_logits, forget_logits, output_logits, candidate = xp.split(from_input + from_hidden, 4, axis=1)
    # The 1 makes a new network remember more than it forgets.
    kept = _sigmoid(xp, forget_logits + 1) * state.memory
    memory = kept + _sigmoid(xp, input_logits) * xp.tanh(candidate)
    return _CellState(_sigmoid(xp, output_logits) * xp.tanh(memory), memory)


def _sigmoid(xp: Any, logits: Tensor) -> Tensor:
    """Return the logistic function, in a form that cannot overflow."""
    return (1 + xp.tanh(logits / 2)) / 2


class _RecurrentCell(NamedTuple):
    """One kind of recurrent unit."""

    step: Callable[[Any, _CellState, Tensor, Tensor], _CellState]
    # The number of blocks in its projections.
    block_count: int


_CELLS = {
    "simple": _RecurrentCell(_simple_step, block_count=1),
    "gru": _RecurrentCell(_gru_step, block_count=3),
    "lstm": _RecurrentCell(_lstm_step, block_count=4),
}


class _RecurrentInputs(NamedTuple):
    """A recurrent network's inputs."""

    # (rows, steps, channels). Steps past a row's length are padding.
    steps: Tensor
    # (rows,).
    lengths: Tensor
    # (rows, features): those that bypass the recurrent layer.
    static_features: Tensor


@dataclass(frozen=True)
class _RecurrentArchitecture:
    """A recurrent layer, and then a hidden layer on its last state, its mean state and the static features."""

    cell: _RecurrentCell
    channels: int
    hidden: int
    static_feature_count: int
    output_count: int

    def weight_shapes(self) -> WeightShapes:
        """`entry` projects a step's input, and `loop` the hidden state. `exit` is the output layer."""
        projection_width = self.cell.block_count * self.hidden
        layers: WeightShapes = {
            "entry": (self.channels, projection_width),
            "dense": (2 * self.hidden + self.static_feature_count, self.hidden),
            "exit": (self.hidden, self.output_count),
        }
        return with_biases(layers) | {"loop": (self.hidden, projection_width)}

    def forward(self, backend: ArrayBackend, weights: Weights, inputs: Sequence[Tensor]) -> Tensor:
        xp = backend.xp
        steps, lengths, static_features = inputs

        def advance(carry: tuple[_CellState, Tensor], slices: Sequence[Tensor]) -> tuple[_CellState, Tensor]:
            state, hidden_sum = carry
            step, is_present = slices
            after = self.cell.step(xp, state, dense_layer(weights, "entry", step), state.hidden @ weights["loop"])
            # Padding leaves the hidden state as it was. The memory needs no mask, since no real step comes later.
            hidden = xp.where(is_present, after.hidden, state.hidden)
            return _CellState(hidden, after.memory), hidden_sum + xp.where(is_present, after.hidden, 0)

        zeros = xp.zeros((len(steps), self.hidden))
        # As (steps, rows, 1).
        mask = xp.arange(steps.shape[1])[:, None, None] < lengths[:, None]
        last, hidden_sum = backend.scan(advance, (_CellState(zeros, zeros), zeros), (steps.swapaxes(0, 1), mask))
        mean_hidden = hidden_sum / xp.maximum(lengths, 1)[:, None]
        features = xp.concatenate([last.hidden, mean_hidden, static_features], axis=1)
        activations = xp.maximum(dense_layer(weights, "dense", backend.dropout(features)), 0)
        return dense_layer(weights, "exit", activations)


class _SequenceColumnEncoder(InputEncoder):
    """Reads the steps from a table's sequence columns. The static features are its dense values, with the lengths."""

    def __init__(self, design: DesignMatrix, channel_scaler: Scaler) -> None:
        self._design = design
        self._channel_scaler = channel_scaler
        self._sequence_columns = [index for index, column in enumerate(design.columns) if column.channels]

    def encode(self, table: Table) -> Sequence[Array]:
        sequences = table.block(SequenceBlock)
        assert sequences is not None
        # A missing value becomes 0, which is its channel's mean unless the scale is "none".
        steps = np.nan_to_num(self._channel_scaler.transform(sequences.steps))
        lengths = table.values[:, self._sequence_columns].max(axis=1)
        return _RecurrentInputs(steps, lengths, to_rows(self._design.tiles(table.values), len(table)))


class _RowAsSequenceEncoder(InputEncoder):
    """Cuts each row's features into steps, for a table without sequence columns. There are no static features."""

    def __init__(self, design: DesignMatrix, channels: int) -> None:
        self._design = design
        self._channels = channels

    def encode(self, table: Table) -> Sequence[Array]:
        rows = len(table)
        step_count = self._design.width // self._channels
        steps = to_rows(self._design.tiles(table.values), rows).reshape(rows, step_count, self._channels)
        return _RecurrentInputs(steps, np.full(rows, step_count), np.empty((rows, 0)))


class Rnn(DeepNetwork[RnnParameters], AcceptsSequences):
    """A recurrent network, for a list column of any length, or for rows that are sequences.

    One layer of simple, GRU or LSTM units reads the steps in order. Its last and its mean state, with the row's other
    columns, go through dropout and one fully connected hidden layer. It is trained by AdamW.

    Reference: Goodfellow, Bengio and Courville, Deep Learning (2016), chapter 10.

    >>> walks = {"steps": [[0, 1, 2, 3], [5, 3, 1], [2, 4], [9, 8, 6, 5, 1]] * 10, "trend": ["up", "down"] * 20}
    >>> model = client.train("walks", walks, "trend", algorithm="rnn", validation=None)
    >>> client.predict(model, {"steps": [[0, 1, 2, 4], [9, 7, 6, 4, 1]]}).values.tolist()
    ['up', 'down']
    """

    name = "rnn"
    Params = RnnParameters
    epoch_budget = EpochBudget(rows_seen=100_000, fewest=5, most=40)

    @classmethod
    def fit_inputs(
        cls, params: RnnParameters, table: Table, target: Target, context: Context
    ) -> tuple[DesignMatrix, State]:
        design = DesignMatrix.fit(table, target, params.scale)
        sequences = table.block(SequenceBlock)
        if sequences is None:
            if design.width % params.channels != 0:
                raise InputError(f"`channels` is {params.channels}, which does not divide the {design.width} features.")
            return design, {}
        channels = sequences.steps.shape[2]
        statistics = ColumnStatistics.weighted(sequences.steps.reshape(-1, channels))
        is_category = np.zeros(channels, bool)
        scaler = Scaler.fit(statistics, is_category, "none" if params.scale == "none" else "standard")
        return design, {"channel_scales": np.array(scaler)}

    @classmethod
    def build(cls, params: RnnParameters, design: DesignMatrix, output_count: int, state: State) -> NetworkParts:
        encoder: InputEncoder
        channels = sum(column.channels for column in design.columns)
        if channels > 0:
            channel_scaler = Scaler(*stored_numbers(state, "channel_scales", 2, channels))
            encoder = _SequenceColumnEncoder(design, channel_scaler)
            static_feature_count = design.width
        else:
            channels = params.channels
            require(design.width % channels == 0, "parameters")
            encoder = _RowAsSequenceEncoder(design, channels)
            static_feature_count = 0
        cell = _CELLS[params.cell]
        architecture = _RecurrentArchitecture(cell, channels, params.hidden, static_feature_count, output_count)
        return NetworkParts(encoder, architecture, _CHUNK_ROWS)
