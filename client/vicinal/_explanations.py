"""`Explanation` is the result of `explain`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal._data import InputTable
from vicinal._records import to_warning
from vicinal._text import format_value
from vicinal._warnings import DataWarning, merge_warnings
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.answers import typed_array
from vicinal.wire.values import Array, read_value


@dataclass(eq=False)
class Explanation:
    """The reasons for a model's prediction for each row of a table.

    `values` has the predictions, and `method` says how they are explained. `contributions` has a row for each row of
    the table, and a column for each of `columns`. A row's `base` plus its contributions is its entry in `scores`.
    `unit` says what a score measures.

    A classifier's score is for the class in `labels`. If it is log odds or a margin, it is measured against the class
    in `against`.

    k-NN has `neighbors` in place of contributions. A single tree also has the `paths` from its root to each row's
    leaf, and a prototype model has the nearest `prototypes`. A field that does not apply is None.
    """

    values: Array
    method: str
    unit: str
    version: int
    warnings: list[DataWarning]
    columns: list[str] = field(repr=False)
    contributions: Array | None = field(repr=False)
    base: Array | None = field(repr=False)
    scores: Array | None = field(repr=False)
    labels: Array | None = field(repr=False)
    against: Array | None = field(repr=False)
    neighbors: list[list[dict[str, Any]]] | None = field(repr=False)
    paths: list[list[str]] | None = field(repr=False)
    prototypes: list[dict[str, Any]] | None = field(repr=False)
    _classes: list[Any] = field(repr=False)
    _inputs: list[pa.Table] = field(repr=False)
    _index: Any = field(default=None, repr=False)

    def in_words(self, row: int, most: int = 5) -> str:
        """Return one row's prediction and its reasons, as a few lines of text.

        `row` counts from 0. `most` limits how many columns and neighbours are listed.
        """
        # A slice's `tolist` gives a Python value whatever the array's type is.
        value = self.values[row : row + 1].tolist()[0]
        lines = ["declined" if value is None else format_value(value)]
        if self.paths:
            lines.append(f"path: {format_value('; '.join(self.paths[row])) or 'the tree has no splits'}")
        if self.prototypes:
            nearest = self.prototypes[row]
            lines.append(f"nearest prototype, at {nearest['distance']:.4g}: {format_value(nearest['row'])}")
        lines += self._describe_neighbors(row, most)
        lines += self._describe_contributions(row, most)
        return "\n  ".join(lines)

    def to_pandas(self) -> Any:
        """Return a pandas table with a row for each row that was explained or, for k-NN, for each neighbour.

        Each column's contribution stands under its name, and its value under that name with `_value`. Then come
        `base`, `score` and `prediction`. A classifier adds the `class` that the score is for, and any class that it is
        measured `against`. With two classes, the score is always for the second, so that a sign means the same in
        every row.
        """
        import pandas

        if self.contributions is None:
            rows = [
                {"query": query, **neighbor}
                for query, neighbors in enumerate(self.neighbors or ())
                for neighbor in neighbors
            ]
            return pandas.DataFrame(rows)
        is_binary = len(self._classes) == 2 and self.unit != "membership"
        oriented = self._for_second_class() if is_binary else self
        inputs = pa.concat_tables(self._inputs)
        further_columns = {
            **{f"{name}_value": inputs[name].to_numpy() for name in self.columns},
            "base": oriented.base,
            "score": oriented.scores,
            "prediction": self.values,
            "class": oriented.labels,
            "against": oriented.against,
        }
        columns: dict[str, Any] = dict(zip(self.columns, np.asarray(oriented.contributions).T, strict=True))
        for name, column in further_columns.items():
            while name in columns:
                name += "_"
            if column is not None:
                columns[name] = column
        return pandas.DataFrame(columns, index=self._index)

    def _describe_neighbors(self, row: int, most: int) -> list[str]:
        neighbors = self.neighbors[row] if self.neighbors else []
        lines = []
        for neighbor in neighbors[:most]:
            vote = "" if neighbor["vote"] is None else f", with {neighbor['vote']:.0%} of the vote"
            target = format_value(neighbor["target"])
            lines.append(f"neighbour {format_value(neighbor['id'])} at {neighbor['distance']:.4g}: {target}{vote}")
        if len(neighbors) > most:
            lines.append(f"and {len(neighbors) - most} more neighbours")
        return lines

    def _describe_contributions(self, row: int, most: int) -> list[str]:
        """Return a line for the score, one for each of the largest contributions, and one for the sum of the rest."""
        if self.contributions is None or self.scores is None or self.base is None:
            return []
        title = self.unit
        if self.labels is not None:
            title += f" of {format_value(self.labels[row])}"
        if self.against is not None:
            title += f" against {format_value(self.against[row])}"
        lines = [f"{title}: {format_value(self.scores[row])}, from a base of {format_value(self.base[row])}"]
        contributions = self.contributions[row]
        largest_first = np.argsort(-np.abs(contributions), kind="stable")
        for index in largest_first[:most]:
            if contributions[index]:
                lines.append(f"  {contributions[index]:+10.4g}  {format_value(self.columns[index])}")
        rest = contributions[largest_first[most:]]
        if rest.any():
            lines.append(f"  {rest.sum():+10.4g}  the other {len(largest_first) - most}")
        return lines

    def _for_second_class(self) -> Explanation:
        """Return the explanation of a binary classifier with every score turned to be for the second class.

        The first class's probability is 1 minus the second's, and its log odds or margin are the negative.
        """
        assert self.contributions is not None and self.base is not None and self.scores is not None
        first_class, second_class = self._classes
        is_for_first = self.labels == first_class
        rows = len(self.values)
        sum_over_classes = 1 if self.unit == "probability" else 0
        return replace(
            self,
            contributions=np.where(is_for_first[:, None], -self.contributions, self.contributions),
            base=np.where(is_for_first, sum_over_classes - self.base, self.base),
            scores=np.where(is_for_first, sum_over_classes - self.scores, self.scores),
            labels=typed_array([second_class] * rows),
            against=None if self.against is None else typed_array([first_class] * rows),
        )


def to_explanation(replies: Sequence[api.ExplainResponse], source: InputTable) -> Explanation:
    """Join the replies for the parts of a table into one `Explanation`."""
    first = replies[0]
    rows = [row for reply in replies for row in reply.rows]

    def read_labels(field_name: str) -> Array | None:
        if not rows or not rows[0].HasField(field_name):
            return None
        return typed_array([read_value(getattr(row, field_name)) for row in rows])

    def read_evidence(key: str) -> Any:
        if not rows or key not in rows[0].grounds:
            return None
        return [read_value(row.grounds[key]) for row in rows]

    server_warnings = [to_warning(warning) for reply in replies for warning in reply.warnings]
    has_scores = bool(first.columns)
    return Explanation(
        values=typed_array([read_value(row.prediction) for row in rows]),
        method=first.method,
        unit=first.unit,
        version=first.version,
        warnings=merge_warnings([*source.warnings, *server_warnings]),
        columns=list(first.columns),
        contributions=np.array([row.contributions[:] for row in rows]) if has_scores else None,
        base=np.array([row.base for row in rows]) if has_scores else None,
        scores=np.array([row.score for row in rows]) if has_scores else None,
        labels=read_labels("label"),
        against=read_labels("against"),
        neighbors=read_evidence("neighbors"),
        paths=read_evidence("path"),
        prototypes=read_evidence("prototype"),
        _classes=[read_value(label) for label in first.classes.values],
        _inputs=[pa.ipc.open_stream(reply.inputs.arrow).read_all() for reply in replies] if has_scores else [],
        _index=source.pandas_index,
    )
