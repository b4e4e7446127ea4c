"""A recurrent network, for sequences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsSequences
from vicinal_models.algorithms.neural.deep import Deep, DeepParameters, Library, Shapes, Weights, dense, with_biases
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.tiles import to_rows
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError, require
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.core.table import SequenceBlock, Table
from vicinal_models.core.target import Target
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.scaling import ColumnStatistics, Scaler

_GATES = {"simple": 1, "gru": 3, "lstm": 4}


class RnnParameters(DeepParameters):
    cell: Literal["simple", "gru", "lstm"] = Field("gru", description="The kind of recurrent unit.")
    hidden: int = Field(64, ge=1, le=2048, description="How many of them.")
    channels: int = Field(1, ge=1, description="With no list column: how many columns, in turn, make one step.")
    learning_rate: float = Field(0.01, gt=0, le=1e6, description="Adam's, at its height. It then falls to 0.")


@dataclass(frozen=True)
class _Network:
    """Its answer is from the last state, the mean state, and the row's other columns."""

    cell: str
    channels: int
    hidden: int
    others: int
    outputs: int

    def shapes(self) -> Shapes:
        gates, summary = _GATES[self.cell] * self.hidden, 2 * self.hidden + self.others
        layers: Shapes = {
            "entry": (self.channels, gates),
            "dense": (summary, self.hidden),
            "exit": (self.hidden, self.outputs),
        }
        return with_biases(layers) | {"loop": (self.hidden, gates)}

    def forward(self, library: Library, weights: Weights, *inputs: Any) -> Any:
        xp, (steps, lengths, others) = library.xp, inputs

        def gate(sums: Any) -> Any:
            return (1 + xp.tanh(sums / 2)) / 2

        def advance(carried: Any, now: Any) -> Any:
            (state, store, total), (step, is_real) = carried, now
            new, old = dense(weights, "entry", step), state @ weights["loop"]
            if self.cell == "simple":
                after = xp.tanh(new + old)
            elif self.cell == "gru":
                keep, reset = xp.split(gate((new + old)[:, self.hidden :]), 2, axis=1)
                after = keep * state + (1 - keep) * xp.tanh(new[:, : self.hidden] + reset * old[:, : self.hidden])
            else:
                write, forget, show, content = xp.split(new + old, 4, axis=1)
                store = gate(forget + 1) * store + gate(write) * xp.tanh(content)
                after = gate(show) * xp.tanh(store)
            return xp.where(is_real, after, state), store, total + xp.where(is_real, after, 0)

        start, is_real = (
            xp.zeros((len(steps), self.hidden)),
            xp.arange(steps.shape[1])[:, None, None] < lengths[:, None],
        )
        state, _, total = library.scan(advance, (start, start, start), (steps.swapaxes(0, 1), is_real))
        summary = xp.concatenate([state, total / xp.maximum(lengths, 1)[:, None], others], axis=1)
        return dense(weights, "exit", xp.maximum(dense(weights, "dense", library.dropout(summary)), 0))


class Rnn(Deep[RnnParameters], AcceptsSequences):
    """A recurrent network, for a list column of any length, or for rows that are sequences."""

    name = "rnn"
    Params = RnnParameters
    usual_epochs = 100_000, 5, 40

    @classmethod
    def read_table(
        cls, params: RnnParameters, table: Table, target: Target, context: Context
    ) -> tuple[DesignMatrix, State]:
        design = DesignMatrix.fit(table, target, params.scale)
        sequences = table.block(SequenceBlock)
        if sequences is None:
            if design.width % params.channels:
                raise InputError(f"`channels` is {params.channels}, which does not divide the {design.width} features.")
            return design, {}
        channels = sequences.steps.shape[2]
        statistics = ColumnStatistics.weighted(sequences.steps.reshape(-1, channels))
        scaler = Scaler.fit(statistics, np.zeros(channels, bool), "none" if params.scale == "none" else "standard")
        return design, {"channel_scales": np.array(scaler)}

    def open(self, params: RnnParameters, columns: Sequence[Column], outputs: int, state: State) -> None:
        self.design, channels = DesignMatrix.load(state, columns), sum(column.channels for column in columns)
        self._lists = [place for place, column in enumerate(columns) if column.channels]
        if channels:
            self._centres, self._factors = stored_numbers(state, "channel_scales", 2, channels)
        require(channels or self.design.width % params.channels == 0, "parameters")
        self._channels, self.chunk_rows = channels or params.channels, 256
        self.network = _Network(params.cell, self._channels, params.hidden, self.design.width * bool(channels), outputs)

    def inputs(self, table: Table) -> tuple[Array, ...]:
        """A missing value in a sequence is its channel's mean."""
        rows, values = len(table), table.values
        sequences = table.block(SequenceBlock)
        plain = to_rows(self.design.tiles(values), rows)
        if sequences is None:
            steps = plain.reshape(rows, self.design.width // self._channels, self._channels)
            return steps, np.full(rows, steps.shape[1]), plain[:, :0]
        steps = sequences.steps
        return np.nan_to_num((steps - self._centres) * self._factors), values[:, self._lists].max(axis=1), plain
