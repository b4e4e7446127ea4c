"""The training rows as the tree engine reads them: each value's rank in its column, which loses no split."""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form import is_categorical
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import map_chunks
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target

_COLUMNS_AT_ONCE = 8


class Ranks(NamedTuple):
    """The rows are grouped by class. Ranks count from 1, and a column's missing values have its `gaps` rank.

    Each column lies whole, from `starts`, in the narrowest of three arrays that holds it. A category's rank
    is its code plus 1. Rank r of a numeric column is `numbers[firsts[column] + r]`.
    """

    narrow: Array
    middling: Array
    wide: Array
    starts: Array
    gaps: Array
    numbers: Array
    firsts: Array
    is_category: Array
    targets: Array  # float64, also for labels


def rank(table: Table, target: Target) -> tuple[Ranks, Array]:
    """Also gives the order that the rows were put in."""
    rows, width = table.values.shape
    order = np.argsort(target.values.astype(np.uint16), kind="stable") if target.class_count else np.arange(rows)
    is_category = is_categorical(table.columns)

    def some(start: int, stop: int) -> list[tuple[Array, Array]]:
        columns = _columns(table.values, order, start, stop)
        return [_ranked(column, is_category[start + at]) for at, column in enumerate(columns)]

    piece = min(_COLUMNS_AT_ONCE * max(1, 4096 // rows), -(-width // 2) if rows > 4096 else width)
    ranked, numbers = zip(*(column for part in map_chunks(some, width, piece) for column in part), strict=True)
    starts, arrays = np.zeros(width, np.int64), []
    for kind in (np.uint8, np.uint16, np.uint32):
        places = [place for place, column in enumerate(ranked) if column.dtype == kind]
        starts[places] = np.arange(len(places)) * rows
        arrays.append(np.concatenate([np.empty(0, kind), *(ranked[place] for place in places)]))
    gaps = np.array([len(own) + 1 for own in numbers])
    layout = starts, gaps, np.concatenate(numbers), np.cumsum(gaps - 1) - gaps, is_category
    return Ranks._make([*arrays, *layout, target.values[order].astype(np.float64)]), order


def _ranked(column: Array, is_category: bool) -> tuple[Array, Array]:
    """The ranks, and the number that each stands for. Whole numbers that lie close need no sorting."""
    ranks, (low, high, is_whole) = np.empty(len(column), np.uint32), _extent(column)
    if is_category or (is_whole and high - low < 254):
        numbers = np.arange(0 if is_category else low, high + 1, dtype=np.float64)
        _rank_whole_numbers(column, numbers[0], len(numbers) + 1, ranks)
    else:
        # NumPy's quick sort is for arrays with no NaN.
        numbers = _rank_in_order(column, np.argsort(np.fmin(column, np.inf)), ranks)
    return ranks.astype(np.min_scalar_type(len(numbers) + 1), copy=False), numbers


@kernel
def _columns(values: Array, order: Array, start: int, stop: int) -> Array:
    columns = np.empty((stop - start, len(order)))
    for at in range(len(order)):
        row = np.uint64(order[at])
        for column in range(len(columns)):
            columns[column, at] = values[row, np.uint64(start + column)]
    return columns


@kernel
def _extent(column: Array) -> tuple[float, float, bool]:
    low, high, is_whole = np.inf, -np.inf, True
    for value in column:
        low, high = value if value < low else low, value if value > high else high
        is_whole &= not value > np.floor(value)
    return (low, high, is_whole and max(-low, high) < 2**52) if low <= high else (0.0, 0.0, True)


@kernel
def _rank_whole_numbers(column: Array, low: float, gap: int, ranks: Array) -> None:
    for row in range(len(column)):
        ranks[row] = np.int32(column[row] - low + 1 if column[row] == column[row] else gap)


@kernel
def _rank_in_order(column: Array, order: Array, ranks: Array) -> Array:
    numbers, count, last = np.empty(len(column)), 0, np.nan
    for row in order:
        value = column[np.uint64(row)]
        numbers[np.uint64(count)] = value
        count += (value != last) & (value == value)
        ranks[np.uint64(row)], last = count + (value != value), value
    return numbers[:count].copy()
