"""Running counts of what a model was asked and what it decided, for the server's metrics."""

import threading
from collections.abc import Iterator, Sequence

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.core.errors import DataWarning
from vicinal_models.core.task import Label

# With more columns or classes than this, they are counted together, under an empty name.
MOST_COUNTED_APART = 100


class PredictionCounters:
    """The counts of one model: its rows, its decisions, and each column's missing values and unseen categories."""

    def __init__(self, columns: Sequence[str], classes: Sequence[Label]) -> None:
        self._columns = columns
        self._classes = classes
        self._lock = threading.Lock()
        self._rows = 0
        self._missing = np.zeros(len(columns), np.int64)
        self._unseen = dict.fromkeys(columns, 0)
        # A rejected row's answer is -1, so the last entry counts those.
        self._decisions = np.zeros(len(classes) + 1, np.int64)
        # Load the kernel now, and not in the first call.
        self.add(np.empty((0, len(columns))), np.empty(0, np.int32 if classes else np.float64), ())

    def add(self, values: Array, answers: Array, warnings: Sequence[DataWarning]) -> None:
        """Count one call's encoded rows, its answers, and its warnings about unseen categories."""
        with self._lock:
            self._rows += len(values)
            _count(values, answers, self._missing, self._decisions)
            for warning in warnings:
                self._unseen[warning.column or ""] += warning.rows

    def counts(self) -> Iterator[tuple[str, tuple[str, ...], int]]:
        """Yield each count's metric name, its labels, and its value."""
        yield "rows", (), self._rows
        if self._classes:
            yield "declined", (), int(self._decisions[-1])
        yield from _by_label("decisions", self._classes, self._decisions[:-1].tolist())
        yield from _by_label("missing_values", self._columns, self._missing.tolist())
        yield from _by_label("unseen_categories", self._columns, list(self._unseen.values()))


def _by_label(name: str, labels: Sequence[Label], counts: list[int]) -> Iterator[tuple[str, tuple[str, ...], int]]:
    are_apart = len(labels) <= MOST_COUNTED_APART
    for label, count in zip(labels, counts, strict=True):
        if count:
            yield name, (str(label) if are_apart else "",), count


@kernel
def _count(values: Array, answers: Array, missing: Array, decisions: Array) -> None:
    """Add the rows, of (rows, columns), to `missing`; and a classifier's answers to `decisions`, of (classes + 1,)."""
    has_classes = len(decisions) > 1
    for row in range(len(values)):
        for column in range(len(missing)):
            if np.isnan(values[row, column]):
                missing[column] += 1
        if has_classes:
            decisions[int(answers[row])] += 1
