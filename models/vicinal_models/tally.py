"""Running counts of what a model was asked and what it decided, from which drift can be read."""

import threading
from collections.abc import Iterator, Sequence

import numpy as np

from vicinal_models.kernels import Array, kernel
from vicinal_models.problems import Notice
from vicinal_models.schema import Label

# Past this many columns or classes, they are counted together, under an empty name.
MOST_APART = 100


class Tally:
    def __init__(self, columns: Sequence[str], classes: Sequence[Label]) -> None:
        self._columns, self._classes, self._lock = columns, classes, threading.Lock()
        # The last of the decisions is for declined rows.
        self._missing, self._decisions = np.zeros(len(columns), np.int64), np.zeros(len(classes) + 1, np.int64)
        self._unseen = dict.fromkeys(columns, 0)
        self._rows = 0
        self.add(np.empty((0, len(columns))), np.empty(0, np.int32 if classes else np.float64), ())

    def add(self, encoded: Array, answers: Array, notices: Sequence[Notice]) -> None:
        with self._lock:
            self._rows += len(encoded)
            _count(encoded, answers, self._missing, self._decisions)
            for notice in notices:
                self._unseen[notice.column or ""] += notice.rows

    def counts(self) -> Iterator[tuple[str, tuple[str, ...], int]]:
        """Each count's name, its labels, and its value."""
        yield "rows", (), self._rows
        if self._classes:
            yield "declined", (), int(self._decisions[-1])
        for name, labels, counts in [
            ("decisions", self._classes, self._decisions[:-1].tolist()),
            ("missing_values", self._columns, self._missing.tolist()),
            ("unseen_categories", self._columns, list(self._unseen.values())),
        ]:
            for label, count in zip(labels, counts, strict=True):
                if count:
                    yield name, (str(label) if len(labels) <= MOST_APART else "",), count


@kernel
def _count(encoded: Array, answers: Array, missing: Array, decisions: Array) -> None:
    for row in range(len(encoded)):
        for column in range(len(missing)):
            missing[column] += encoded[row, column] != encoded[row, column]
        if len(decisions) > 1:
            decisions[int(answers[row])] += 1
