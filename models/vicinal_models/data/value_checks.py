"""Checking an encoded matrix for numbers that are out of range, and for categories that training never saw."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal_formats.categories import UNSEEN
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import map_chunks
from vicinal_models.core.errors import DataWarning, InputError, cell_error, quote
from vicinal_models.core.schema import LARGEST, Column
from vicinal_models.core.table import RawTable
from vicinal_models.data import cells

_ROWS_AT_ONCE = 2**14


class ValueChecker:
    """The last step of encoding. One quick pass clears most tables, and only the rest are searched for the cause."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._has_categories = np.array([column.kind in ("categorical", "ordinal") for column in columns])
        self._ranges = [(index, column.range) for index, column in enumerate(columns) if column.range]

    def check(self, values: Array, raw: RawTable, positions: Sequence[int]) -> list[DataWarning]:
        """Raise an error for the first bad number, or return a warning for each column that has unseen categories.

        An unseen ordinal has no rank, so it is set to missing in `values`. Messages quote the cells of `raw`, in which
        the columns have these `positions`.
        """
        for index, (low, high) in self._ranges:
            is_inside = (values[:, index] >= low) & (values[:, index] <= high)
            if not is_inside.all():
                row = cells.first_true(~is_inside)
                raise _out_of_range(self._columns[index].name, raw.first_row + row, values[row, index], low, high)

        if len(values) <= _ROWS_AT_ONCE:
            has_problem = _has_huge_or_unseen(values, self._has_categories)
        else:
            has_problem = self._has_problem_in_any_chunk(values)
        if not has_problem:
            return []
        self._refuse_huge_numbers(values, raw, positions)
        return self._handle_unseen_categories(values, raw, positions)

    def _has_problem_in_any_chunk(self, values: Array) -> bool:
        def check_chunk(start: int, stop: int) -> bool:
            return _has_huge_or_unseen(values[start:stop], self._has_categories)

        return any(map_chunks(check_chunk, len(values), _ROWS_AT_ONCE))

    def _refuse_huge_numbers(self, values: Array, raw: RawTable, positions: Sequence[int]) -> None:
        huge_cells = np.argwhere(np.abs(values) > LARGEST)
        if len(huge_cells) == 0:
            return
        row, index = huge_cells[0].tolist()
        problem = "is infinite" if np.isinf(values[row, index]) else f"is beyond the limit of {LARGEST:g}"
        reason = f"{problem}. Send a finite number, or null for a missing value."
        raise cell_error(self._columns[index].name, raw.first_row + row, _raw_cell(raw, row, positions[index]), reason)

    def _handle_unseen_categories(self, values: Array, raw: RawTable, positions: Sequence[int]) -> list[DataWarning]:
        warnings = []
        for index in np.flatnonzero(self._has_categories).tolist():
            rows = np.flatnonzero(values[:, index] == UNSEEN).tolist()
            if not rows:
                continue
            column = self._columns[index]
            if column.kind == "ordinal":
                values[rows, index] = np.nan
            example = _raw_cell(raw, rows[0], positions[index])
            message = f"Column {quote(column.name)} has a value that the model does not know: {quote(example)}."
            warnings.append(DataWarning("unseen_category", message, column.name, raw.first_row + rows[0], len(rows)))
        return warnings


def _out_of_range(name: str, row: int, value: float, low: float, high: float) -> InputError:
    problem = f"is not from {low:g} to {high:g}, as the metric needs."
    if np.isnan(value):
        return cell_error(name, row, None, f"{problem} Leave the row out, or set another `metric`.")
    advice = "Check that the columns are not swapped, or set another `metric`."
    return cell_error(name, row, float(value), f"{problem} {advice}")


def _raw_cell(raw: RawTable, row: int, position: int) -> Any:
    """Return one cell of the caller's table as a Python value."""
    if isinstance(raw.cells, pa.Table):
        return raw.cells.column(position)[row].as_py()
    return np.asarray(raw.cells[row], object)[position]


@kernel
def _has_huge_or_unseen(values: Array, has_categories: Array) -> bool:
    """Return whether any value is beyond `LARGEST`, or is `UNSEEN` in a column that has categories.

    `values` is C-ordered (rows, columns), and `has_categories` is (columns,). The loops have no early exit, which lets
    them use vector instructions.
    """
    found = False
    for value in values.reshape(-1):
        found |= abs(value) > LARGEST
    for column in range(len(has_categories)):
        if has_categories[column]:
            for row in range(len(values)):
                found |= values[row, column] == UNSEEN
    return found
