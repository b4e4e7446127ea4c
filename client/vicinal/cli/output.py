"""This module prints the commands' results, for people or as JSON."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import vicinal
from vicinal._text import format_value

# The warnings whose messages do not say which rows they concern.
_CODES_SHOWN_WITH_ROWS = ("unseen_category", "radius_capped", "empty_rows")


def print_json(value: Any) -> None:
    """Print a value as JSON: indented on a terminal, and on one line for a program."""
    print(json.dumps(value, default=_to_json, ensure_ascii=False, indent=2 if sys.stdout.isatty() else None))


def print_result(value: Any, text: str, as_json: bool) -> None:
    """Print a short result: the value as JSON if that was asked for, and otherwise the text."""
    if as_json:
        print_json(value)
    else:
        print(text)


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[Any]]) -> None:
    """Print rows with their columns lined up."""
    all_rows = [header, *rows] if header else rows
    lines = [[format_value(cell) for cell in row] for row in all_rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_warnings(warnings: Iterable[vicinal.DataWarning]) -> None:
    """Print warnings to standard error, which keeps them out of a result that is piped on."""
    for warning in warnings:
        line = f"Warning: {warning}"
        if warning.code in _CODES_SHOWN_WITH_ROWS:
            line += f" ({warning.rows} rows, from row {warning.row})"
        print(line, file=sys.stderr)


def print_model(model: vicinal.Model, as_json: bool) -> None:
    """Print a version's warnings and its summary, with the top of its leaderboard if it has one."""
    from vicinal._model import TOP_CANDIDATES, leaderboard_table, summarize

    print_warnings(model.warnings)
    if as_json:
        print_json(model)
        return
    print_table(None, summarize(model).items())
    leaderboard = leaderboard_table(model)
    if leaderboard is not None:
        print()
        print_table(leaderboard.header, leaderboard.rows[:TOP_CANDIDATES])


def _to_json(value: Any) -> Any:
    """Convert a record, an error, an array or a time into something that `json` can write."""
    if dataclasses.is_dataclass(value) or isinstance(value, vicinal.Job):
        fields = {name: item for name, item in vars(value).items() if not name.startswith("_")}
        if isinstance(value, vicinal.Model):
            fields["ref"] = value.ref
        return fields
    if isinstance(value, vicinal.VicinalError):
        return {"code": value.code, "message": str(value), "column": value.column, "row": value.row}
    return value.tolist() if hasattr(value, "tolist") else value.isoformat()
