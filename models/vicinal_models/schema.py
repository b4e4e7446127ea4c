"""The typed table that algorithms see, and the raw table that it is made from."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from vicinal_models.kernels import Array

Kind = Literal["numeric", "boolean", "categorical", "ordinal", "timestamp"]
Task = Literal["classification", "regression", "lookup"]
Label = bool | int | float | str

UNSEEN = -1.0
# Leaves room to square and sum any number without overflow.
LARGEST = 1e100

# Arrow field metadata. `ORIGIN` is FROM_FILE on text that has no type yet, MIXED on a column that held
# numbers beside text, and otherwise names a type that could not be carried.
ORIGIN = b"vicinal.origin"
FROM_FILE = b"file"
MIXED = b"mixed"


class Column(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    kind: Kind
    categories: tuple[str, ...] = ()
    # If set, every row needs a value in this range.
    range: tuple[float, float] | None = None


class RawTable(NamedTuple):
    """A caller's table: a 2-D array, rows of Python values, or Arrow. Unnamed columns go by position."""

    names: tuple[str, ...] | None
    cells: Array | list[list[Any]] | pa.Table
    first_row: int = 0


class Table(NamedTuple):
    """Features as one C-ordered float64 matrix, with NaN for a missing value.

    A boolean is 0 or 1, a timestamp is seconds since 1970 in UTC, and a category or an ordinal is its place
    in `Column.categories`. A category that training never saw is `UNSEEN`.
    """

    columns: Sequence[Column]
    values: Array

    def take(self, rows: Array) -> "Table":
        return Table(self.columns, self.values[rows])

    def select(self, places: Sequence[int]) -> "Table":
        if len(places) == len(self.columns):
            return self
        return Table([self.columns[place] for place in places], np.take(self.values, places, axis=1))


class Target(NamedTuple):
    """int32 places in the sorted labels, or float64 numbers where `classes` is 0. A lookup has zeros."""

    values: Array
    classes: int

    def take(self, rows: Array) -> "Target":
        return Target(self.values[rows], self.classes)


def origin(field: pa.Field) -> bytes | None:
    return (field.metadata or {}).get(ORIGIN)
