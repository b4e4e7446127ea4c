"""Printing records, for people or as JSON."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import vicinal


def print_json(value: Any) -> None:
    print(json.dumps(value, default=_plain, ensure_ascii=False, indent=2 if sys.stdout.isatty() else None))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) or isinstance(value, vicinal.Job):
        public = {name: part for name, part in vars(value).items() if not name.startswith("_")}
        return public | ({"ref": value.ref} if isinstance(value, vicinal.Model) else {})
    if isinstance(value, vicinal.VicinalError):
        return {"code": value.code, "message": str(value), "column": value.column, "row": value.row}
    return value.tolist() if hasattr(value, "tolist") else value.isoformat()


def as_text(value: Any) -> str:
    """Control characters are spelt out, since a terminal would obey them."""
    if isinstance(value, Mapping):
        return ", ".join(f"{as_text(key)}={as_text(part)}" for key, part in value.items())
    if isinstance(value, list):
        return ", ".join(f"[{as_text(part)}]" if isinstance(part, list) else as_text(part) for part in value)
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    text = "" if value is None else str(value)
    return text if text.isprintable() else repr(text)[1:-1]


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[Any]]) -> None:
    lines = [[as_text(cell) for cell in row] for row in ([header] if header else []) + list(rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_warnings(warnings: "Iterable[vicinal.DataWarning]") -> None:
    for warning in warnings:
        where = (
            f" ({warning.rows} rows, from row {warning.row})"
            if warning.code in ("unseen_category", "radius_capped")
            else ""
        )
        print(f"Warning: {warning}{where}", file=sys.stderr)


def print_model(model: "vicinal.Model", as_json: bool) -> None:
    print_warnings(model.warnings)
    if as_json:
        print_json(model)
        return
    kinds: dict[str, list[str]] = {}
    for column in model.schema.values():
        kinds.setdefault(column.type, []).append(column.name)
    inherited = "" if model.metrics_version == model.version else f", of version {model.metrics_version}"
    facts = {
        "model": model.ref,
        "algorithm": f"{model.algorithm} ({as_text(model.params)})",
        "task": f"{model.task}{'' if model.target is None else f' of {model.target}'}, from {model.rows:,} rows",
        "update of": model.parent and f"version {model.parent}",
        "added ids": _some(model.ids),
        "classes": _some(model.classes),
        **{kind: _some(names) for kind, names in kinds.items()},
        "kept": model.keep,
        "weights": model.weight_column,
        "class weights": model.class_weights,
        "priors": model.priors,
        "costs": {f"{truth}:{to}": cost for truth, row in (model.costs or {}).items() for to, cost in row.items()},
        "reject cost": model.reject_cost is not None and as_text(model.reject_cost),
        "quality": model.metrics and f"{as_text(model.metrics)} ({model.validation}{inherited})",
        "aliases": model.aliases,
        "tags": model.tags,
        "retention": model.keep_last and f"the newest {model.keep_last} versions",
        "created": model.created,
    }
    print_table(None, [row for row in facts.items() if row[1]])


def _some(items: list[Any]) -> list[Any]:
    return items if len(items) <= 16 else [*items[:15], f"and {len(items) - 15} more"]
