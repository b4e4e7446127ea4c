"""The typed table that algorithms see, and the raw table that it is made from."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from vicinal_formats.format import Format
from vicinal_models.kernels import Array

Kind = Literal["numeric", "boolean", "categorical", "ordinal", "timestamp", "sequence"]
Task = Literal["classification", "regression", "clustering", "lookup"]
Label = bool | int | float | str

UNSUPERVISED = ("clustering", "lookup")
# Leaves room to square and sum any number without overflow.
LARGEST = 1e100


class Column(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    kind: Kind
    categories: tuple[str, ...] = ()
    # For a sequence: how many values each step has.
    channels: int = Field(0, ge=0, le=20_000)
    # If set, every row needs a value in this range.
    range: tuple[float, float] | None = None
    # How its values are written. Versions of format 1 have none, and keep their release's rules.
    format: Format | None = None

    @property
    def states(self) -> int | None:
        """How many values it can take, if they are codes from 0."""
        if self.kind in ("categorical", "ordinal"):
            return len(self.categories)
        return 2 if self.kind == "boolean" else None


class RawTable(NamedTuple):
    """A caller's table: a 2-D array, rows of Python values, or Arrow. Unnamed columns go by position."""

    names: tuple[str, ...] | None
    cells: Array | list[list[Any]] | pa.Table
    first_row: int = 0


class Table(NamedTuple):
    """Features as one C-ordered float64 matrix, with NaN for a missing value.

    A boolean is 0 or 1, a timestamp is seconds since 1970 in UTC, and a category or an ordinal is its place
    in `Column.categories`. A category that training never saw is `categories.UNSEEN`.
    `sequences.py` has the form of a list column.
    """

    columns: Sequence[Column]
    values: Array

    def take(self, rows: Array) -> "Table":
        return Table(self.columns, np.take(self.values, rows, axis=0))

    def select(self, places: Sequence[int]) -> "Table":
        if len(places) == len(self.columns):
            return self
        return Table([self.columns[place] for place in places], np.take(self.values, places, axis=1))


class Target(NamedTuple):
    """int32 places in the sorted `labels`, or float64 numbers where there are none. With no target, zeros.

    A fold may have no row of some class. `weights` are positive, and None if all are 1.
    """

    values: Array
    labels: Sequence[Label] = ()
    name: str = ""
    weights: Array | None = None
    # At most one of these, as numbers: validation keeps a group together, and holds out only later times.
    groups: Array | None = None
    times: Array | None = None
    # A number that each row shares with its copies, which validation keeps together. None if there are no copies.
    records: Array | None = None

    @property
    def classes(self) -> int:
        return len(self.labels)

    def take(self, rows: Array) -> "Target":
        others = (
            None if each is None else each[rows] for each in (self.weights, self.groups, self.times, self.records)
        )
        return Target(self.values[rows], self.labels, self.name, *others)

    def record_codes(self) -> Array:
        """Each row's record, numbered from 0 in the order in which they first come."""
        if self.records is None:
            return np.arange(len(self.values))
        _, firsts, codes = np.unique(self.records, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(firsts))[codes]

    def record_count(self) -> int:
        """The number of rows, with the copies of a record counted once."""
        return len(self.values if self.records is None else np.unique(self.records))

    def row_weights(self) -> Array:
        return np.ones(len(self.values)) if self.weights is None else self.weights

    def totals(self) -> Array:
        """The weight of each class."""
        return np.bincount(self.values, self.weights, self.classes).astype(np.float64)


class Estimate(NamedTuple):
    values: Array  # as in `Target`
    # (rows, classes), if asked for. An algorithm with no probabilities gives scores, the highest for its label.
    probabilities: Array | None = None

    @classmethod
    def joined(cls, parts: Sequence["Estimate"]) -> "Estimate":
        return cls(*(None if each[0] is None else np.concatenate(each) for each in zip(*parts, strict=True)))  # type: ignore[arg-type]


def respelled(names: Sequence[str], wanted: Iterable[str | None]) -> list[str]:
    """A name that alone differs from a wanted one only in its spelling is spelt as that one."""
    known = set(filter(None, wanted))
    if not (absent := {_name_key(name): name for name in sorted(known.difference(names))}):
        return list(names)
    keys = [None if name in known else _name_key(name) for name in names]
    counts = Counter(keys)
    return [absent.get(key, name) if key and counts[key] == 1 else name for name, key in zip(names, keys, strict=True)]


def _name_key(name: str) -> str:
    """Case and spacing make no difference. pandas calls an unnamed column 3, where Vicinal calls it x3."""
    key = " ".join(name.split()).casefold()
    return f"x{key}" if key.isdecimal() else key


def unnamed_width(names: Iterable[str | None]) -> int | None:
    """How many columns a training table had, if they had no names, and these are some of them with the last."""
    places = [re.fullmatch("x([0-9]{1,5})", _name_key(name)) for name in names if name is not None]
    return max(int(place[1]) for place in places if place) + 1 if places and all(places) else None
