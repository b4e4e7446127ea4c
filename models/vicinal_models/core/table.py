"""The typed table that algorithms see, and the raw table that it is made from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from vicinal_models.compute.arrays import Array
from vicinal_models.core.schema import Column


class RawTable(NamedTuple):
    """A caller's table: a 2-D array, rows of Python values, or Arrow. Columns without names go by position."""

    names: tuple[str, ...] | None
    cells: Array | list[list[Any]] | pa.Table
    # The number that messages give to its first row, where it is one part of a larger table.
    first_row: int = 0


class Block(ABC):
    """The cells of all a table's columns of one type, where a cell holds more than one number.

    A new type of column adds a subclass. Splitting, hashing and explaining then work on it through these methods.
    """

    @abstractmethod
    def take(self, rows: Array | slice) -> Self:
        """Return the block of some rows."""

    @abstractmethod
    def to_matrix(self) -> Array:
        """Return float64 of (rows, any width), in which rows with equal cells are equal."""

    @abstractmethod
    def with_missing(self, is_missing: Array) -> Self:
        """Return a copy without the cells where `is_missing`, of (rows, the table's columns), is true."""


@dataclass(frozen=True)
class SequenceBlock(Block):
    """The steps of a table's sequence columns. The table's dense values hold their lengths."""

    # (rows, steps, the channels of all those columns), padded with NaN to the longest sequence.
    steps: Array
    # For each channel, the index of the column that it belongs to.
    channel_columns: Array

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.steps[rows], self.channel_columns)

    def to_matrix(self) -> Array:
        rows, steps, channels = self.steps.shape
        return self.steps.reshape(rows, steps * channels)

    def with_missing(self, is_missing: Array) -> Self:
        is_channel_missing = is_missing[:, None, self.channel_columns]
        return type(self)(np.where(is_channel_missing, np.nan, self.steps), self.channel_columns)


# Not frozen, since every prediction makes one and a frozen class is slower to make. Treat it as read-only.
@dataclass(slots=True, eq=False)
class Table:
    """Typed features: a dense matrix with one number for each cell, and a block for each richer type of column.

    `values` is C-ordered float64 of (rows, columns), with NaN for a missing value. A boolean is 0 or 1, a timestamp is
    seconds since 1970 in UTC, and a sequence is its length. A category or an ordinal is its index in
    `Column.categories`, or `categories.UNSEEN` if training never saw it.
    """

    columns: Sequence[Column]
    values: Array
    blocks: tuple[Block, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array) -> Table:
        """Return a copy of the rows with these indices."""
        blocks = tuple(block.take(rows) for block in self.blocks)
        return Table(self.columns, np.take(self.values, rows, axis=0), blocks)

    def slice(self, start: int, stop: int) -> Table:
        """Return a view of consecutive rows."""
        if not self.blocks:
            return Table(self.columns, self.values[start:stop])
        blocks = tuple(block.take(slice(start, stop)) for block in self.blocks)
        return Table(self.columns, self.values[start:stop], blocks)

    def select(self, indices: Sequence[int]) -> Table:
        """Return the columns with these sorted indices. A table that has blocks can only keep all its columns."""
        if len(indices) == len(self.columns):
            return self
        assert not self.blocks
        return Table([self.columns[index] for index in indices], np.take(self.values, indices, axis=1))

    def block[B: Block](self, kind: type[B]) -> B | None:
        """Return the block of this type, if the table has such columns."""
        return next((block for block in self.blocks if isinstance(block, kind)), None)

    def to_matrix(self) -> Array:
        """Return every number of each row side by side, for hashing and comparing whole rows."""
        if not self.blocks:
            return self.values
        return np.hstack([self.values, *(block.to_matrix() for block in self.blocks)])

    def with_missing(self, is_missing: Array) -> Table:
        """Return a copy without the cells where `is_missing`, of (rows, columns), is true."""
        # A missing sequence is an empty one.
        blank_row = np.array([0.0 if column.channels else np.nan for column in self.columns])
        blocks = tuple(block.with_missing(is_missing) for block in self.blocks)
        return Table(self.columns, np.where(is_missing, blank_row, self.values), blocks)
