"""Records in words, for the terminal, the notebook and the report."""

from collections.abc import Mapping
from datetime import datetime
from html import escape
from typing import TYPE_CHECKING, Any

from vicinal_formats.format import Format

if TYPE_CHECKING:
    from vicinal._records import Model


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


def facts_of(model: "Model") -> dict[str, Any]:
    kinds: dict[str, list[str]] = {}
    for column in model.schema.values():
        kinds.setdefault(column.type, []).append(column.name)
    inherited = "" if model.metrics_version == model.version else f", of version {model.metrics_version}"
    facts = {
        "model": model.ref,
        "algorithm": f"{model.algorithm} ({as_text(model.params)})",
        "task": f"{model.task}{'' if model.target is None else f' of {model.target}'}, from {model.rows:,} rows",
        "rows": _rows_in_words(model),
        "update of": model.parent and f"version {model.parent}",
        "added ids": _some(model.ids),
        "classes": _some(model.classes),
        **{kind: _some(names) for kind, names in kinds.items()},
        **_formats_in_words(model),
        "kept": model.keep,
        "weights": model.weight_column,
        "class weights": model.class_weights,
        "priors": model.priors,
        "costs": {f"{truth}:{to}": cost for truth, row in (model.costs or {}).items() for to, cost in row.items()},
        "reject cost": model.reject_cost is not None and as_text(model.reject_cost),
        "quality": model.metrics and f"{quality_of(model)}; from {model.validation}{inherited}",
        "aliases": model.aliases,
        "tags": model.tags,
        "retention": model.keep_last and f"the newest {model.keep_last} versions",
        "created": model.created,
    }
    return {name: fact for name, fact in facts.items() if fact}


def quality_of(model: "Model") -> str:
    """Each metric beside its baseline."""
    return ", ".join(
        f"{name}={as_text(value)}" + (f" (baseline {as_text(model.baseline[name])})" if name in model.baseline else "")
        for name, value in model.metrics.items()
    )


def _rows_in_words(model: "Model") -> str | None:
    if model.rows_read is None:
        return None
    left_out = sum(model.rows_left_out.values())
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in model.rows_left_out.items())
    counts = f"{model.rows_read:,} read, {model.rows_read - left_out:,} used, {left_out:,} left out"
    return f"{counts} ({reasons})" if reasons else counts


def _formats_in_words(model: "Model") -> dict[str, str]:
    """A line for each format but the plain one, with the columns that have it."""
    formats = {name: column.format for name, column in model.schema.items()} | {model.target: model.target_format}
    columns: dict[str, list[str | None]] = {}
    for name, fields in formats.items():
        known = {key: value for key, value in (fields or {}).items() if hasattr(Format, key)}
        if words := str(Format(**known)):
            columns.setdefault(words, []).append(name)
    lines = [f"{as_text(_some(names))}: {words}" for words, names in columns.items()]
    return {f"format {number}" if len(lines) > 1 else "format": line for number, line in enumerate(lines, 1)}


def _some(items: list[Any]) -> list[Any]:
    return items if len(items) <= 16 else [*items[:15], f"and {len(items) - 15} more"]


def leaderboard_of(model: "Model") -> list[list[Any]]:
    """A header and its rows; or nothing, if the model won no race."""
    if not (entries := model.details.get("leaderboard")):
        return []
    loss = next(name for name in ("error_rate", "expected_cost", "rmse") if name in entries[0])
    losses = ["brier", loss] if "brier" in entries[0] else [loss]
    fields = ["algorithm", "params", *losses, "fitted_rows", "judged_rows", "predict_microseconds", "note"]
    titles = [name.replace("_", " ") for name in losses]
    header = ["algorithm", "parameters", *titles, "fitted on", "judged on", "µs a row", ""]
    return [header, *([entry.get(name) for name in fields] for entry in entries)]


def as_html(model: "Model") -> str:
    def table(rows: Any) -> str:
        cell = '<td style="text-align: left">'
        lines = ("".join(f"{cell}{escape(as_text(each))}</td>" for each in row) for row in rows)
        return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"

    warnings = [("warning", each.message) for each in model.warnings]
    return table([*facts_of(model).items(), *warnings]) + table(leaderboard_of(model)[:6])
