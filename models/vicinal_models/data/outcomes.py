"""The result of reading a target: the rows that can be used, their targets, and why the others are left out."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats import arrow_types
from vicinal_formats.format import Format
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DataWarning, InputError, quote
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.data import cells
from vicinal_models.data.raw_column import RawColumn

# The reason that a model's record gives for the rows that each kind of warning left out.
_REASON_BY_WARNING_CODE = {"missing_target": "no target", "empty_rows": "empty"}


class NoTargets(InputError):
    """The error for a table in which no row has a target."""


class Outcomes(NamedTuple):
    """The target of the usable rows of a caller's table."""

    target: Target
    # The indices of those rows in the caller's table.
    rows: Array
    warnings: list[DataWarning]
    # How the target column is written.
    format: Format | None = None


def keep_rows_with_target(
    raw: RawColumn, task: Task, values: Array, has_target: Array, format: Format | None
) -> Outcomes:
    """Leave out the rows that have no target, with a warning. `values` has the encoded target of every row."""
    name = raw.name
    rows = np.flatnonzero(has_target)
    if len(rows) == 0:
        raise NoTargets(f"No row has a value in the target column {quote(name)}.", name)
    warnings = []
    left_out = len(values) - len(rows)
    if left_out:
        message = f"Left out {left_out} of {len(values)} rows, which have no {quote(name)}."
        first_row = raw.first_row + cells.first_true(~has_target)
        warnings.append(DataWarning("missing_target", message, name, first_row, left_out))
    return Outcomes(Target(values[has_target], task, name), rows, warnings, format)


def no_target(table: pa.Table, task: Task) -> Outcomes:
    """Make the outcomes of an unsupervised task. Rows that are wholly empty are left out, with a warning."""
    is_empty = _find_empty_rows(table)
    rows = np.flatnonzero(~is_empty)
    if len(rows) == 0:
        raise InputError("The table has no rows that are not empty.")
    warnings = []
    left_out = len(table) - len(rows)
    if left_out:
        message = f"Left out {left_out} of {len(table)} rows, which are empty."
        warnings.append(DataWarning("empty_rows", message, None, cells.first_true(is_empty), left_out))
    return Outcomes(Target.absent(len(rows), task), rows, warnings)


def _find_empty_rows(table: pa.Table) -> Array:
    is_empty = np.ones(len(table), bool)
    for column in table.columns:
        is_blank = pc.is_null(column, nan_is_null=True)
        if arrow_types.is_text(column.type):
            is_blank = pc.or_kleene(is_blank, pc.equal(column, ""))
        is_empty &= is_blank.to_numpy(zero_copy_only=False)
        if not is_empty.any():
            break
    return is_empty


def rows_left_out(outcomes: Outcomes, rows_read: int) -> dict[str, int]:
    """Count the rows of the caller's table that are not used, by the reason."""
    counts = {}
    for warning in outcomes.warnings:
        if warning.code in _REASON_BY_WARNING_CODE:
            counts[_REASON_BY_WARNING_CODE[warning.code]] = warning.rows
    # A weight of 0 is the only reason that gives no warning.
    counts["zero weight"] = rows_read - len(outcomes.rows) - sum(counts.values())
    return {reason: count for reason, count in counts.items() if count}
