"""`Neighbors` is the result of `neighbors`."""

from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from vicinal._warnings import DataWarning
from vicinal.wire.answers import Answer
from vicinal.wire.values import Array


class Neighbors:
    """The stored rows that are nearest to each query, as arrays with one row for each query, nearest first.

    `ids` and `distances` identify the neighbours and say how far they are. `targets` has their labels or values, and
    is None for a lookup, which has no target. If they were asked for, `rows` has each neighbour as a dict.

    After a search by radius, the arrays' rows differ in length, and `truncated` says for each query whether more rows
    lay within the radius than were returned.
    """

    def __init__(self, arrays: Answer, classes: Array | None, version: int, warnings: list[DataWarning]) -> None:
        self._arrays = arrays
        self._classes = classes
        self.version = version
        self.warnings = warnings
        self.ids = self._group_by_query(arrays["ids"])
        self.distances = self._group_by_query(arrays["distances"])
        self.rows = self._group_by_query(arrays["rows"]) if "rows" in arrays else None
        self.truncated: Array | None = arrays.get("truncated")

    def __repr__(self) -> str:
        return f"Neighbors(ids={self.ids!r}, distances={self.distances!r}, version={self.version})"

    @cached_property
    def targets(self) -> Array | None:
        return self._group_by_query(self._decode_targets()) if "targets" in self._arrays else None

    def columns(self) -> dict[str, Array]:
        """Return one-dimensional arrays by column name, with an entry for each neighbour of each query.

        The columns are `query`, `rank`, `id`, `distance` and `target`, and then the stored rows' own, if those were
        asked for. A stored column whose name is taken gets `row_` before it.
        """
        arrays = self._arrays
        counts = arrays["counts"] if "counts" in arrays else np.full(len(self.ids), self.ids.shape[1])
        queries = np.repeat(np.arange(len(counts)), counts)
        query_starts = np.cumsum(counts) - counts
        columns = {
            "query": queries,
            "rank": np.arange(len(queries)) - query_starts[queries] + 1,
            "id": arrays["ids"].ravel(),
            "distance": arrays["distances"].ravel(),
        }
        if "targets" in arrays:
            columns["target"] = self._decode_targets().ravel()
        if "rows" in arrays and arrays["rows"].size:
            rows = arrays["rows"].ravel()
            for name in rows[0]:
                title = f"row_{name}" if name in columns else name
                columns[title] = np.array([row[name] for row in rows], object)
        return columns

    def to_pandas(self) -> Any:
        """Return `columns()` as a pandas table."""
        import pandas

        return pandas.DataFrame(self.columns()).infer_objects()

    def _decode_targets(self) -> Array:
        """Return the targets, with labels in place of class indices."""
        targets: Array = self._arrays["targets"]
        return targets if self._classes is None else self._classes[targets]

    def _group_by_query(self, array: Array) -> Array:
        """Cut the flat array of a search by radius into one array for each query. Others have that shape already."""
        if "counts" not in self._arrays:
            return array
        bounds = accumulate(self._arrays["counts"].tolist(), initial=0)
        return np.fromiter((array[start:stop] for start, stop in pairwise(bounds)), object)
