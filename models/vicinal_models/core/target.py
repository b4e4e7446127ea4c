"""What a model learns from beside the features, and what it answers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.task import REGRESSION, Label, SupervisedTask, Task


class Target(NamedTuple):
    """Each row's target, with the row's weight and whatever validation must know about it."""

    # Encoded as `task` says. A fold may have no row of some class. Without a target, the shape is (rows, 0).
    values: Array
    task: Task = REGRESSION
    name: str = ""
    # Positive, and None if all are 1.
    weights: Array | None = None
    # At most one of these two, as numbers: validation keeps a group together, and holds out only later times.
    groups: Array | None = None
    times: Array | None = None
    # A number that each row shares with its copies, which validation keeps together. None if there are no copies.
    records: Array | None = None

    @classmethod
    def absent(cls, rows: int, task: Task) -> Target:
        """Make the target of an unsupervised task, which has rows but no values."""
        return cls(np.empty((rows, 0)), task)

    @property
    def labels(self) -> Sequence[Label]:
        return self.task.labels

    @property
    def class_count(self) -> int:
        return len(self.task.labels)

    @property
    def has_groups_or_times(self) -> bool:
        """Whether rows depend on each other, so that validation cannot hold them out at random."""
        return self.groups is not None or self.times is not None

    def take(self, rows: Array) -> Target:
        """Return a copy of the rows with these indices."""

        def take_from(array: Array | None) -> Array | None:
            return None if array is None else array[rows]

        return Target(
            self.values[rows],
            self.task,
            self.name,
            weights=take_from(self.weights),
            groups=take_from(self.groups),
            times=take_from(self.times),
            records=take_from(self.records),
        )

    def stored_values(self) -> Array:
        """Return one number a row, as stored rows and hashes need. The stored format has 0 where there is no target."""
        if isinstance(self.task, SupervisedTask):
            return self.values
        return np.zeros(len(self.values))

    def record_codes(self) -> Array:
        """Return each row's record, numbered from 0 in the order in which the records first come."""
        if self.records is None:
            return np.arange(len(self.values))
        _, first_rows, sorted_codes = np.unique(self.records, return_index=True, return_inverse=True)
        rank_by_first_row = np.argsort(np.argsort(first_rows))
        return rank_by_first_row[sorted_codes]

    def record_count(self) -> int:
        """Count the rows, with the copies of a record counted once."""
        if self.records is None:
            return len(self.values)
        return len(np.unique(self.records))

    def row_weights(self) -> Array:
        """Return the weights as an array, even if all are 1."""
        return np.ones(len(self.values)) if self.weights is None else self.weights

    def class_totals(self) -> Array:
        """Return the total weight of each class."""
        return np.bincount(self.values, self.weights, self.class_count).astype(np.float64)


class Estimate(NamedTuple):
    """A model's answers for some rows."""

    # Encoded as the task says.
    values: Array
    # (rows, classes), if asked for. An algorithm without probabilities gives scores, the highest for its answer.
    probabilities: Array | None = None

    @classmethod
    def concatenate(cls, parts: Sequence[Estimate]) -> Estimate:
        """Join the answers for several sets of rows. Either all have probabilities, or none has."""
        values = np.concatenate([part.values for part in parts])
        probabilities = [part.probabilities for part in parts if part.probabilities is not None]
        return cls(values, np.concatenate(probabilities) if probabilities else None)
