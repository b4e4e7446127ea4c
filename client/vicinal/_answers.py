"""Predictions and neighbours: asking for them, in parts where the table is large, and what comes back."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from vicinal._cancelling import Cancellation, in_flight
from vicinal._data import Source, parts
from vicinal._progress import progress_bar
from vicinal._records import DataWarning, to_warning
from vicinal.errors import InvalidArgument, ResourceExhausted
from vicinal.wire.answers import Answer, Reply, read_answer, read_classes
from vicinal.wire.tables import Cells
from vicinal.wire.values import Array

# The first part is small: its reply tells which version answers, and how large an answer is.
_FIRST_ROWS = 800
_REPLY_BYTES = 8 * 2**20
_PARTS_IN_FLIGHT = 2


@dataclass(eq=False)
class Prediction:
    """One answer for each row. `probabilities` and `log_likelihoods` have a column for each of `classes`.

    A row that was declined is True in `rejected`, and None in `values`. `risk` is the expected cost of what
    was done, where there are costs. What was not asked for is None.
    """

    values: Array
    probabilities: Array | None
    classes: Array | None
    ids: Array | None
    version: int
    warnings: list[DataWarning]
    rejected: Array
    risk: Array | None = None
    lower: Array | None = None
    upper: Array | None = None
    log_likelihoods: Array | None = None
    log_evidence: Array | None = None
    _could_decline: bool = field(default=False, repr=False)
    _index: Any = field(default=None, repr=False)

    def columns(self) -> dict[str, Array]:
        columns = {
            "id": self.ids,
            "prediction": self.values,
            "rejected": self.rejected if self._could_decline else None,
        }
        columns |= {name: getattr(self, name) for name in ("risk", "lower", "upper", "log_evidence")}
        for prefix, matrix in [("probability", self.probabilities), ("log_likelihood", self.log_likelihoods)]:
            if matrix is not None and self.classes is not None:
                labels = self.classes.tolist()
                columns |= {f"{prefix}_{label}": column for label, column in zip(labels, matrix.T, strict=True)}
        return {name: column for name, column in columns.items() if column is not None}

    def to_arrow(self) -> pa.Table:
        columns = self.columns()
        if self.classes is not None:
            # Their type holds even if every row was declined.
            columns["prediction"] = pa.array(self.values, pa.array(self.classes).type)
        return pa.table(columns)

    def to_pandas(self) -> Any:
        """A row for each answer, with the index of the pandas table that was asked about."""
        import pandas

        return pandas.DataFrame(self.columns(), index=self._index)


class Neighbors:
    """Arrays with one row for each query, nearest first. For a radius the rows differ in length.

    `targets` is None for a lookup. `rows` has each neighbour as a dict, if they were asked for. For a radius,
    `truncated` says for each query whether more rows lay within it than were returned.
    """

    def __init__(self, answer: Answer, classes: Array | None, version: int, warnings: list[DataWarning]) -> None:
        self._answer, self._classes = answer, classes
        self.version, self.warnings = version, warnings
        self.ids, self.distances = self._by_query(answer["ids"]), self._by_query(answer["distances"])
        self.rows = self._by_query(answer["rows"]) if "rows" in answer else None
        self.truncated: Array | None = answer.get("truncated")

    def __repr__(self) -> str:
        return f"Neighbors(ids={self.ids!r}, distances={self.distances!r}, version={self.version})"

    @cached_property
    def targets(self) -> Array | None:
        return self._by_query(self._labelled()) if "targets" in self._answer else None

    def _labelled(self) -> Array:
        targets: Array = self._answer["targets"]
        return targets if self._classes is None else self._classes[targets]

    def _by_query(self, array: Array) -> Array:
        if "counts" not in self._answer:
            return array
        counts = self._answer["counts"].tolist()
        return np.fromiter((array[start:stop] for start, stop in pairwise(accumulate(counts, initial=0))), object)

    def columns(self) -> dict[str, Array]:
        """One row for each neighbour of each query. A stored column whose name is taken gets `row_` before it."""
        answer = self._answer
        counts = answer["counts"] if "counts" in answer else np.full(len(self.ids), self.ids.shape[1])
        query = np.repeat(np.arange(len(counts)), counts)
        columns = {"query": query, "rank": np.arange(len(query)) - (np.cumsum(counts) - counts)[query] + 1}
        columns |= {"id": answer["ids"].ravel(), "distance": answer["distances"].ravel()}
        if "targets" in answer:
            columns["target"] = self._labelled().ravel()
        rows = answer["rows"].ravel() if "rows" in answer else []
        for name in rows[0] if len(rows) else ():
            columns[f"row_{name}" if name in columns else name] = np.array([row[name] for row in rows], object)
        return columns

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self.columns()).infer_objects()


class Gathered(NamedTuple):
    answer: Answer
    classes: Array | None
    version: int
    warnings: list[DataWarning]
    row_labels: Any = None

    def about(self, source: Source) -> "Gathered":
        """With what only the SDK knows of the rows."""
        if source.row_labels is None and not source.warnings:
            return self
        return self._replace(warnings=[*source.warnings, *self.warnings], row_labels=source.row_labels)

    def prediction(self) -> Prediction:
        answer, classes, version, warnings, index = self
        others = dict(answer)
        values, rejected = others.pop("values"), np.zeros(len(answer["values"]), bool)
        if (could_decline := "rejected" in others) and classes is not None:
            rejected = others.pop("rejected").astype(bool)
            values, classes_or_none = np.where(rejected, -1, values.astype(int)), np.append(classes, [None])
            values = classes_or_none[values]
        elif classes is not None:
            values = classes[values]
        shares, ids = others.pop("probabilities", None), others.pop("ids", None)
        return Prediction(
            values,
            shares,
            classes,
            ids,
            version,
            warnings,
            rejected,
            **others,
            _could_decline=could_decline,
            _index=index,
        )


def one_reply(reply: Reply) -> Gathered:
    classes, places = read_classes(reply)
    return Gathered(read_answer(reply, places), classes, reply.version, [to_warning(each) for each in reply.warnings])


def gather(ask: Callable[[str, Cells, int], Reply], ref: str, source: Source) -> Gathered:
    """Call `ask(ref, cells, first_row)` for each part of the table. One version answers them all."""
    cells = source.cells
    first = cells if isinstance(cells, list) or len(cells) == 1 else next(parts(cells[:_FIRST_ROWS]))[1]
    while True:
        try:
            reply = ask(ref, first, 0)
            break
        except ResourceExhausted:
            if len(first) <= 1:
                raise
            first = first[: len(first) // 4 + (len(first) < 4)]
        except InvalidArgument as error:
            if error.column is not None and error.column in source.ragged_keys:
                raise source.ragged_error(error.column) from None
            raise
    whole = one_reply(reply)
    if isinstance(cells, list) and first is cells:
        return whole
    head, classes, warnings = whole.answer, whole.classes, whole.warnings

    answers = [head]
    if len(first) < len(cells):
        pinned = f"{reply.name}:{reply.version}"
        most_rows = max(1, _REPLY_BYTES * len(first) // reply.ByteSize())
        if "counts" in head or len(first) < _FIRST_ROWS:
            # Answers for a radius vary in size, and are limited by the most that they could have.
            most_rows = min(most_rows, len(first))

        # If one part fails, or the caller gives up, the parts in flight are cancelled rather than awaited.
        cancellation = Cancellation()

        def answer_part(part: tuple[int, Cells]) -> Gathered:
            return one_reply(cancellation.run(partial(ask, pinned, part[1], part[0])))

        rest = list(parts(cells, len(first), most_rows))
        with (
            ThreadPoolExecutor(_PARTS_IN_FLIGHT) as pool,
            in_flight(cancellation.cancel),
            progress_bar(f"Asking {pinned}") as show,
        ):
            for more in (pool.map if len(rest) > 1 else map)(answer_part, rest):
                answers.append(more.answer)
                warnings = merged_warnings(warnings + more.warnings)
                show(len(answers) / (len(rest) + 1))
    joined = {name: _joined([answer[name] for answer in answers], name == "ids") for name in head}
    return Gathered(joined, classes, reply.version, warnings)


def _joined(arrays: list[Array], are_ids: bool) -> Array:
    """One array that the caller owns and may change."""
    if are_ids and all(array.dtype.kind == "i" for array in arrays):
        return np.concatenate(arrays, dtype=np.int64)
    return np.concatenate(arrays)


def merged_warnings(warnings: list[DataWarning]) -> list[DataWarning]:
    merged: dict[tuple[str, str | None], DataWarning] = {}
    for warning in warnings:
        earlier = merged.get((warning.code, warning.column))
        merged[warning.code, warning.column] = (
            replace(earlier, rows=earlier.rows + warning.rows) if earlier else warning
        )
    return list(merged.values())
