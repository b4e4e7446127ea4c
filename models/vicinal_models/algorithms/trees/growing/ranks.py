"""The training rows as the engine reads them: each value's rank in its column. Unlike binning, this loses no split."""

from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import map_chunks
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.features.scaling import categorical_mask

_COLUMNS_PER_CHUNK = 8
_ROWS_OF_SMALL_TABLE = 4096
# Whole numbers that span less than this are ranked by subtraction. Their ranks, and a missing value's, fit in a byte.
_MAX_SPAN_WITHOUT_SORTING = 254
_MAX_EXACT_INTEGER = 2**52


class RankedRows(NamedTuple):
    """The ranks of the training rows, column by column. A classifier's rows are sorted by class.

    Ranks count from 1, and a category's rank is its code plus 1. Missing values have the highest rank of their column.
    """

    # Each column lies whole in the narrowest of these three that can hold its ranks.
    ranks_uint8: Array
    ranks_uint16: Array
    ranks_uint32: Array
    # For each column, where it starts in that array.
    starts: Array
    # For each column, the rank of its missing values.
    missing_ranks: Array
    # Rank r of a numeric column stands for `values[value_offsets[column] + r]`.
    values: Array
    value_offsets: Array
    is_categorical: Array
    # float64 of (rows,), also for labels.
    targets: Array


class _RankedColumn(NamedTuple):
    ranks: Array
    # The value that each rank stands for, from rank 1.
    values: Array


class _ValueRange(NamedTuple):
    low: float
    high: float
    has_only_integers: bool


def rank_rows(table: Table, target: Target) -> tuple[RankedRows, Array]:
    """Return the ranked rows, and the index in the table of each of them."""
    rows, column_count = table.values.shape
    # NumPy's stable sort of 16-bit numbers is a radix sort.
    order = np.argsort(target.values.astype(np.uint16), kind="stable") if target.task.has_classes else np.arange(rows)
    is_categorical = categorical_mask(table.columns)

    def rank_columns(start: int, stop: int) -> list[_RankedColumn]:
        columns = _gather_columns(table.values, order, start, stop)
        return [_rank_column(values, is_categorical[index]) for index, values in enumerate(columns, start)]

    chunks = map_chunks(rank_columns, column_count, _columns_per_chunk(rows, column_count))
    columns = [column for chunk in chunks for column in chunk]
    starts = np.zeros(column_count, np.int64)

    def pack_columns(dtype: type) -> Array:
        """Join the columns whose ranks have this type, and note where each starts."""
        indices = [index for index, column in enumerate(columns) if column.ranks.dtype == dtype]
        starts[indices] = np.arange(len(indices)) * rows
        return np.concatenate([np.empty(0, dtype), *(columns[index].ranks for index in indices)])

    value_counts = np.array([len(column.values) for column in columns])
    first_values = np.cumsum(value_counts) - value_counts
    ranked = RankedRows(
        ranks_uint8=pack_columns(np.uint8),
        ranks_uint16=pack_columns(np.uint16),
        ranks_uint32=pack_columns(np.uint32),
        starts=starts,
        missing_ranks=value_counts + 1,
        values=np.concatenate([column.values for column in columns]),
        value_offsets=first_values - 1,
        is_categorical=is_categorical,
        targets=target.values[order].astype(np.float64),
    )
    return ranked, order


@inline
def read_keys(ranked: RankedRows, column: int, rows: Array, keys: Array) -> tuple[float, float]:
    """Write these rows' ranks in one column to `keys`, and return the lowest and the highest."""
    start = ranked.starts[column]
    if ranked.missing_ranks[column] < 2**8:
        return _read_ranks(ranked.ranks_uint8, start, rows, keys)
    if ranked.missing_ranks[column] < 2**16:
        return _read_ranks(ranked.ranks_uint16, start, rows, keys)
    return _read_ranks(ranked.ranks_uint32, start, rows, keys)


@inline
def _read_ranks(ranks: Array, start: int, rows: Array, keys: Array) -> tuple[float, float]:
    low = np.int64(2**32)
    high = np.int64(0)
    for index in range(len(rows)):
        rank = np.int64(ranks[np.uint64(start + rows[index])])
        keys[index] = rank
        low = min(low, rank)
        high = max(high, rank)
    return float(low), float(high)


def _columns_per_chunk(rows: int, column_count: int) -> int:
    """A short table needs more columns to make a chunk worth a thread. A long one gets at least two chunks."""
    if rows > _ROWS_OF_SMALL_TABLE:
        return min(_COLUMNS_PER_CHUNK, -(-column_count // 2))
    return min(_COLUMNS_PER_CHUNK * (_ROWS_OF_SMALL_TABLE // rows), column_count)


def _rank_column(column: Array, is_categorical: bool) -> _RankedColumn:
    ranks = np.empty(len(column), np.uint32)
    low, high, has_only_integers = _value_range(column)
    if is_categorical or (has_only_integers and high - low < _MAX_SPAN_WITHOUT_SORTING):
        values = np.arange(0 if is_categorical else low, high + 1, dtype=np.float64)
        _rank_by_subtraction(column, values[0], len(values) + 1, ranks)
    else:
        # NumPy's quickest sort is for arrays with no NaN, so `fmin` turns those into infinity.
        values = _rank_sorted(column, np.argsort(np.fmin(column, np.inf)), ranks)
    missing_rank = len(values) + 1
    return _RankedColumn(ranks.astype(np.min_scalar_type(missing_rank), copy=False), values)


@kernel
def _gather_columns(values: Array, order: Array, start: int, stop: int) -> Array:
    """Return `values[order, start:stop].T`, as a new array of (stop - start, rows)."""
    columns = np.empty((stop - start, len(order)))
    for position in range(len(order)):
        row = np.uint64(order[position])
        for column in range(len(columns)):
            columns[column, position] = values[row, np.uint64(start + column)]
    return columns


@kernel
def _value_range(column: Array) -> _ValueRange:
    """Return the range of a column of (rows,). Missing values are ignored, since every comparison is false."""
    low = np.inf
    high = -np.inf
    has_fraction = False
    for value in column:
        low = value if value < low else low
        high = value if value > high else high
        has_fraction |= value > np.floor(value)
    are_all_missing = low > high
    if are_all_missing:
        low = 0.0
        high = 0.0
    return _ValueRange(low, high, not has_fraction and max(-low, high) < _MAX_EXACT_INTEGER)


@kernel
def _rank_by_subtraction(column: Array, low: float, missing_rank: int, ranks: Array) -> None:
    """Fill `ranks` for a column of whole numbers from `low` up. Both are (rows,)."""
    for row in range(len(column)):
        value = column[row]
        ranks[row] = np.int32(missing_rank if np.isnan(value) else value - low + 1)


@kernel
def _rank_sorted(column: Array, order: Array, ranks: Array) -> Array:
    """Fill `ranks`, and return the distinct values. All are (rows,), and `order` sorts with missing values last."""
    distinct = np.empty(len(column))
    count = 0
    previous = np.nan
    for row in order:
        value = column[np.uint64(row)]
        is_missing = np.isnan(value)
        # Branchless compaction.
        distinct[np.uint64(count)] = value
        count += int((value != previous) & (not is_missing))
        ranks[np.uint64(row)] = count + int(is_missing)
        previous = value
    return distinct[:count].copy()
