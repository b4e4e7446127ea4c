"""The contract of a naive Bayes model's parts. Each part models the columns that have one sort of likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, quote
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import rows_by_class

# By a column's index in the table, and then by a parameter's name: its value for each class.
ParametersByColumn = dict[int, dict[str, list[float]]]


class ColumnModelSpec(NamedTuple):
    """Which columns a `ColumnModel` covers, and how. A column's *position* is where it comes in `indices`."""

    # All the table's columns.
    columns: Sequence[Column]
    # The indices of the model's own columns, and the name of each one's likelihood.
    indices: list[int]
    likelihoods: list[str]
    class_count: int
    smoothing: float
    histogram_bins: int

    def not_updatable(self, position: int) -> InputError:
        """Make the error for adding rows to a column whose likelihood has no sufficient statistics."""
        name = self.columns[self.indices[position]].name
        reason = f"The {self.likelihoods[position]} likelihood of column {quote(name)} needs all its rows at once."
        return InputError(f"{reason} Train again instead.", name)


class ColumnModel(ABC):
    """A model of some columns given the class. Like an algorithm, it fits plain state and is then made from that.

    Wherever a method takes `values`, they are those of all the table's columns.
    """

    # The key of its level in the stored state.
    state_key: ClassVar[str]

    @classmethod
    @abstractmethod
    def fit(cls, spec: ColumnModelSpec, values: Array, target: Target) -> State:
        """Learn from the rows."""

    @abstractmethod
    def __init__(self, spec: ColumnModelSpec, state: State) -> None:
        """Validate the state, and get ready to score."""

    @abstractmethod
    def add_log_likelihoods(self, values: Array, logs: Array) -> None:
        """Add log p(its columns | class) to `logs`, of (tiles, classes, 16). A missing value adds nothing."""

    @abstractmethod
    def updated_state(self, spec: ColumnModelSpec, values: Array, target: Target, old_class_indices: Array) -> State:
        """Return its state after further rows. `spec` has any new categories and classes that they bring."""

    def parameters(self) -> ParametersByColumn:
        """Return the fitted parameters of the columns that have any, for the model's details."""
        return {}


def parameter_by_column(name: str, indices: Sequence[int], values: Array) -> ParametersByColumn:
    """Report one parameter of each column, from its values of (columns, classes)."""
    return {index: {name: by_class.tolist()} for index, by_class in zip(indices, values, strict=True)}


def values_by_class(column: Array, target: Target) -> list[tuple[Array, Array]]:
    """Return each class's values of one column, sorted and without the missing ones, and their weights."""
    present = sorted_present_rows(column)
    weights = target.row_weights()
    rows_of_classes = [present[rows] for rows in rows_by_class(target.values[present], target.class_count)]
    return [(column[rows], weights[rows]) for rows in rows_of_classes]


def sorted_present_rows(column: Array) -> Array:
    """Return the indices of the rows that have a value, in the order of those values."""
    # NaN sorts last.
    return np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
