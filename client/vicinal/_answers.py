"""Predictions and neighbours: asking for them, in parts where the table is large, and what comes back."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vicinal._data import Source, parts
from vicinal._progress import progress_bar
from vicinal._records import DataWarning, to_warning
from vicinal.errors import InvalidArgument
from vicinal.wire.answers import Answer, Reply, read_answer, read_classes
from vicinal.wire.tables import Cells
from vicinal.wire.values import Array

# The first part is small: its reply tells which version answers, and how large an answer is.
_FIRST_ROWS = 800
_REPLY_BYTES = 4 * 2**20
_PARTS_IN_FLIGHT = 3


@dataclass(eq=False)
class Prediction:
    """One answer for each row. `probabilities` has a column for each of `classes`."""

    values: Array
    probabilities: Array | None
    classes: Array | None
    ids: Array | None
    version: int
    warnings: list[DataWarning]

    def columns(self) -> dict[str, Array]:
        columns = {} if self.ids is None else {"id": self.ids}
        columns["prediction"] = self.values
        if self.probabilities is not None and self.classes is not None:
            for place, label in enumerate(self.classes.tolist()):
                columns[f"probability_{label}"] = self.probabilities[:, place]
        return columns

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self.columns())


@dataclass(eq=False)
class Neighbors:
    """Arrays with one row for each query, nearest first."""

    ids: Array
    distances: Array
    version: int
    warnings: list[DataWarning]
    _targets: Array = field(repr=False)
    _classes: Array | None = field(repr=False)

    @cached_property
    def targets(self) -> Array:
        return self._targets if self._classes is None else self._classes[self._targets]

    def columns(self) -> dict[str, Array]:
        """One row for each neighbour of each query."""
        query, rank = np.indices(self.ids.shape).reshape(2, -1)
        found = {"id": self.ids, "distance": self.distances, "target": self.targets}
        return {"query": query, "rank": rank + 1} | {name: array.ravel() for name, array in found.items()}

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self.columns())


class Gathered(NamedTuple):
    answer: Answer
    classes: Array | None
    version: int
    warnings: list[DataWarning]

    def prediction(self) -> Prediction:
        answer, classes, version, warnings = self
        values = answer["values"] if classes is None else classes[answer["values"]]
        return Prediction(values, answer.get("probabilities"), classes, answer.get("ids"), version, warnings)

    def neighbors(self) -> Neighbors:
        answer, classes, version, warnings = self
        return Neighbors(answer["ids"], answer["distances"], version, warnings, answer["targets"], classes)


def gather(ask: Callable[[str, Cells, int], Reply], ref: str, source: Source) -> Gathered:
    """Call `ask(ref, cells, first_row)` for each part of the table. One version answers them all."""
    cells = source.cells
    first = cells if isinstance(cells, list) or len(cells) == 1 else next(parts(cells[:_FIRST_ROWS]))[1]
    try:
        reply = ask(ref, first, 0)
    except InvalidArgument as error:
        if error.column is not None and error.column in source.ragged_keys:
            raise source.ragged_error(error.column) from None
        raise
    classes, places = read_classes(reply)
    warnings = [to_warning(warning) for warning in reply.warnings]
    head = read_answer(reply, places)
    if isinstance(cells, list):
        return Gathered(head, classes, reply.version, warnings)

    answers = [head]
    if len(first) < len(cells):
        pinned = f"{reply.name}:{reply.version}"
        most_rows = max(1, _REPLY_BYTES * len(first) // reply.ByteSize())

        def answer_part(part: tuple[int, Cells]) -> tuple[Answer, list[DataWarning]]:
            reply = ask(pinned, part[1], part[0])
            return read_answer(reply, places), [to_warning(warning) for warning in reply.warnings]

        rest = list(parts(cells, len(first), most_rows))
        with ThreadPoolExecutor(_PARTS_IN_FLIGHT) as pool, progress_bar(f"Asking {pinned}") as show:
            for answer, more in (pool.map if len(rest) > 1 else map)(answer_part, rest):
                answers.append(answer)
                warnings = _merged(warnings + more)
                show(len(answers) / (len(rest) + 1))
    joined = {name: _joined([answer[name] for answer in answers], name == "ids") for name in head}
    return Gathered(joined, classes, reply.version, warnings)


def _joined(arrays: list[Array], are_ids: bool) -> Array:
    """One array that the caller owns and may change."""
    if are_ids and all(array.dtype.kind == "i" for array in arrays):
        return np.concatenate(arrays, dtype=np.int64)
    return np.concatenate(arrays)


def _merged(warnings: list[DataWarning]) -> list[DataWarning]:
    merged: dict[tuple[str, str | None], DataWarning] = {}
    for warning in warnings:
        earlier = merged.get((warning.code, warning.column))
        merged[warning.code, warning.column] = (
            replace(earlier, rows=earlier.rows + warning.rows) if earlier else warning
        )
    return list(merged.values())
