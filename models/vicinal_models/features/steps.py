"""Feature steps: fitted transforms that stand between the typed table and an algorithm.

An algorithm lists the steps that it gains from in `feature_steps`. They are fitted again in every fold, stored in the
version, and applied to every request. Explanations are added up into the user's own columns.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import NewerFormat, quote
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_level
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target


class FittedStep(NamedTuple):
    """What fitting a step returns."""

    state: State
    # The training rows as the algorithm should see them, if `transform` would leak their own targets into them.
    out_of_fold: Table | None = None


class FeatureStep(ABC):
    """One transform of a table. As with an algorithm, `fit` returns plain state and the constructor validates it."""

    # The key of its stored state.
    name: ClassVar[str]
    # The constructor sets these two: the columns that it gives, and the index of the input column behind each.
    output_columns: Sequence[Column]
    sources: Array

    @classmethod
    @abstractmethod
    def fit(cls, table: Table, target: Target, context: Context) -> FittedStep | None:
        """Learn from the rows, or return None if the table has nothing for this step to do."""

    @abstractmethod
    def __init__(self, columns: Sequence[Column], state: State) -> None:
        """Validate `state`, which may have come from any file, for a table with these columns."""

    @abstractmethod
    def transform(self, table: Table) -> Table:
        """Return a table with `output_columns`. A row's result may not depend on the rows beside it."""


class FeaturePipeline:
    """The fitted steps of one model, in order. With no steps it changes nothing."""

    def __init__(self, kinds: Sequence[type[FeatureStep]], columns: Sequence[Column], state: State) -> None:
        """Load those of the steps `kinds` that have a level in `state`."""
        for name in state:
            if all(kind.name != name for kind in kinds):
                raise NewerFormat(f"this Vicinal has no feature step {quote(name)}. Upgrade Vicinal")
        self.state = state
        self.output_columns = columns
        self._input_width = len(columns)
        self._steps: list[FeatureStep] = []
        for kind in kinds:
            if kind.name in state:
                step = kind(self.output_columns, stored_level(state, kind.name))
                self._steps.append(step)
                self.output_columns = step.output_columns

    @classmethod
    def fit(
        cls, kinds: Sequence[type[FeatureStep]], table: Table, target: Target, context: Context
    ) -> tuple[Self, Table]:
        """Fit each step on the output of the one before. Returns the pipeline, and the rows to train on."""
        input_columns = table.columns
        state: State = {}
        for kind in kinds:
            fitted = kind.fit(table, target, context)
            if fitted is None:
                continue
            state[kind.name] = fitted.state
            if fitted.out_of_fold is None:
                table = kind(table.columns, fitted.state).transform(table)
            else:
                table = fitted.out_of_fold
        return cls(kinds, input_columns, state), table

    def transform(self, table: Table) -> Table:
        for step in self._steps:
            table = step.transform(table)
        return table

    def to_input_columns(self, contributions: Array) -> Array:
        """Add up contributions of (rows, output columns) into the user's columns that those were made from."""
        if not self._steps:
            return contributions
        sources = np.arange(len(self.output_columns))
        for step in reversed(self._steps):
            sources = step.sources[sources]
        totals = np.zeros((len(contributions), self._input_width))
        np.add.at(totals.T, sources, contributions.T)
        return totals
