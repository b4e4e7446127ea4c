"""Printing records, for people or as JSON."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import vicinal
from vicinal._describing import as_text, facts_of, leaderboard_of


def print_json(value: Any) -> None:
    print(json.dumps(value, default=_plain, ensure_ascii=False, indent=2 if sys.stdout.isatty() else None))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) or isinstance(value, vicinal.Job):
        public = {name: part for name, part in vars(value).items() if not name.startswith("_")}
        return public | ({"ref": value.ref} if isinstance(value, vicinal.Model) else {})
    if isinstance(value, vicinal.VicinalError):
        return {"code": value.code, "message": str(value), "column": value.column, "row": value.row}
    return value.tolist() if hasattr(value, "tolist") else value.isoformat()


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[Any]]) -> None:
    lines = [[as_text(cell) for cell in row] for row in ([header] if header else []) + list(rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_warnings(warnings: "Iterable[vicinal.DataWarning]") -> None:
    for warning in warnings:
        where = (
            f" ({warning.rows} rows, from row {warning.row})"
            if warning.code in ("unseen_category", "radius_capped", "empty_rows")
            else ""
        )
        print(f"Warning: {warning}{where}", file=sys.stderr)


def print_model(model: "vicinal.Model", as_json: bool) -> None:
    print_warnings(model.warnings)
    if as_json:
        print_json(model)
        return
    print_table(None, list(facts_of(model).items()))
    if board := leaderboard_of(model):
        print()
        print_table(board[0], board[1:6])
