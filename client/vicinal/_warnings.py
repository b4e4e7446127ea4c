"""Warnings about a table, which a call returns beside its result."""

from collections.abc import Iterable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class DataWarning:
    """A warning about the data, which did not stop the call.

    `code` is a fixed name for programs to test, and `message` is for people. `column` is the column that it concerns,
    if there is one. `row` is the first row that it concerns, counting from 0, and `rows` is how many it concerns.
    """

    code: str
    message: str
    column: str | None
    row: int | None
    rows: int

    def __str__(self) -> str:
        return self.message


def merge_warnings(warnings: Iterable[DataWarning]) -> list[DataWarning]:
    """Merge the warnings that have the same code and column into the first of them, and add up their rows."""
    merged: dict[tuple[str, str | None], DataWarning] = {}
    for warning in warnings:
        key = (warning.code, warning.column)
        if key in merged:
            merged[key] = replace(merged[key], rows=merged[key].rows + warning.rows)
        else:
            merged[key] = warning
    return list(merged.values())
