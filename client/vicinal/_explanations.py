"""What `explain` gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal._answers import merged_warnings
from vicinal._data import Source
from vicinal._describing import as_text
from vicinal._records import DataWarning, to_warning
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.answers import typed_array
from vicinal.wire.values import Array, read_value


@dataclass(eq=False)
class Explanation:
    """For each row, `base` plus its `contributions`, one for each of `columns`, is its `scores`, in `unit`.

    A score is for the class in `labels` and, if it is log odds or a margin, `against` another. k-NN has `neighbors`
    instead; a single tree also has `paths`, and a prototype model `prototypes`. What does not apply is None.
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
        """One row's answer, with at most so many columns and neighbours."""
        value = self.values[row : row + 1].tolist()[0]
        lines = ["declined" if value is None else as_text(value)]
        if self.paths:
            lines.append(f"path: {as_text('; '.join(self.paths[row])) or 'the tree has no splits'}")
        if self.prototypes:
            nearest = self.prototypes[row]
            lines.append(f"nearest prototype, at {nearest['distance']:.4g}: {as_text(nearest['row'])}")
        for each in (neighbors := self.neighbors[row] if self.neighbors else [])[:most]:
            vote = "" if each["vote"] is None else f", with {each['vote']:.0%} of the vote"
            lines.append(f"neighbour {as_text(each['id'])} at {each['distance']:.4g}: {as_text(each['target'])}{vote}")
        lines += [f"and {len(neighbors) - most} more neighbours"] * (len(neighbors) > most)
        if self.contributions is not None and self.scores is not None and self.base is not None:
            of = "" if self.labels is None else f" of {as_text(self.labels[row])}"
            of += "" if self.against is None else f" against {as_text(self.against[row])}"
            lines.append(f"{self.unit}{of}: {as_text(self.scores[row])}, from a base of {as_text(self.base[row])}")
            own = self.contributions[row]
            order = np.argsort(-np.abs(own), kind="stable")
            lines += [f"  {own[at]:+10.4g}  {as_text(self.columns[at])}" for at in order[:most] if own[at]]
            lines += [f"  {own[order[most:]].sum():+10.4g}  the other {len(order) - most}"] * bool(
                own[order[most:]].any()
            )
        return "\n  ".join(lines)

    def to_pandas(self) -> Any:
        """A row for each row; or, where there are no contributions, a row for each neighbour.

        Each column's contribution stands under its name, and its value under that name with `_value`. Then come
        `base`, `score` and `prediction`; and for a classifier the `class` that the score is for, and any that it is
        `against`. Of two classes, that is always the second, so that a sign means the same in every row.
        """
        import pandas

        if self.contributions is None:
            rows = [{"query": at, **each} for at, own in enumerate(self.neighbors or ()) for each in own]
            return pandas.DataFrame(rows)
        fixed = self._for_second_class() if len(self._classes) == 2 and self.unit != "membership" else self
        inputs = pa.concat_tables(self._inputs)
        others = {f"{name}_value": inputs[name].to_numpy() for name in self.columns}
        others |= {"base": fixed.base, "score": fixed.scores, "prediction": self.values}
        others |= {"class": fixed.labels, "against": fixed.against}
        columns: dict[str, Any] = dict(zip(self.columns, np.asarray(fixed.contributions).T, strict=True))
        for name, column in others.items():
            while name in columns:
                name += "_"
            if column is not None:
                columns[name] = column
        return pandas.DataFrame(columns, index=self._index)

    def _for_second_class(self) -> "Explanation":
        """The first class's probability is 1 less the second's, and its log odds or margin are the negative."""
        assert self.contributions is not None and self.base is not None and self.scores is not None
        is_first, rows = self.labels == self._classes[0], len(self.values)
        total = 1 if self.unit == "probability" else 0
        return replace(
            self,
            contributions=np.where(is_first[:, None], -self.contributions, self.contributions),
            base=np.where(is_first, total - self.base, self.base),
            scores=np.where(is_first, total - self.scores, self.scores),
            labels=typed_array([self._classes[1]] * rows),
            against=None if self.against is None else typed_array([self._classes[0]] * rows),
        )


def to_explanation(replies: Sequence[api.ExplainResponse], source: Source) -> Explanation:
    first, rows = replies[0], [row for reply in replies for row in reply.rows]

    def labels(name: str) -> Array | None:
        return (
            typed_array([read_value(getattr(row, name)) for row in rows]) if rows and rows[0].HasField(name) else None
        )

    def grounds(name: str) -> Any:
        return [read_value(row.grounds[name]) for row in rows] if rows and name in rows[0].grounds else None

    has_scores = bool(first.columns)
    return Explanation(
        values=typed_array([read_value(row.prediction) for row in rows]),
        method=first.method,
        unit=first.unit,
        version=first.version,
        warnings=merged_warnings(
            [*source.warnings, *(to_warning(each) for reply in replies for each in reply.warnings)]
        ),
        columns=list(first.columns),
        contributions=np.array([row.contributions[:] for row in rows]) if has_scores else None,
        base=np.array([row.base for row in rows]) if has_scores else None,
        scores=np.array([row.score for row in rows]) if has_scores else None,
        labels=labels("label"),
        against=labels("against"),
        neighbors=grounds("neighbors"),
        paths=grounds("path"),
        prototypes=grounds("prototype"),
        _classes=[read_value(label) for label in first.classes.values],
        _inputs=[pa.ipc.open_stream(reply.inputs.arrow).read_all() for reply in replies if has_scores],
        _index=source.row_labels,
    )
