"""`Model` describes one version. This module also puts it in words, for the terminal, the notebook and the report."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from html import escape
from typing import Any, NamedTuple

from vicinal._text import format_value
from vicinal._warnings import DataWarning
from vicinal_formats.format import Format

# How many candidates of a leaderboard the terminal and the notebook show.
TOP_CANDIDATES = 5

_MAX_ITEMS_LISTED = 16


@dataclass(frozen=True)
class Column:
    """One column that a model needs, with its type and, if it is categorical or ordinal, its categories.

    `format` says how its values are written, such as `{"decimal": ","}`. It is None for a version that Vicinal 0.1.0
    trained.
    """

    name: str
    type: str
    categories: list[str]
    format: dict[str, Any] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Model:
    """The description of one version of a model. Any call that takes a `ref` also takes a `Model`.

    `schema` has the columns that the version needs, by name and in order. `spec` has the settings that it was
    trained with, as the arguments of `train`.

    `metrics` has its scores on held-out rows, and `validation` says how those rows were chosen. `baseline` has what
    `metrics` would be if every row got the same answer.

    `rows_read` counts the rows that its training or `add_rows` was given. `rows_left_out` counts those that were not
    used, by the reason. In the `Model` that `add_rows` returns, `ids` has the ids of the new rows.
    """

    name: str
    version: int
    algorithm: str
    task: str
    params: dict[str, Any]
    metrics: dict[str, float]
    baseline: dict[str, float]
    aliases: list[str]
    warnings: list[DataWarning] = field(repr=False)
    spec: dict[str, Any] = field(repr=False)
    schema: dict[str, Column] = field(repr=False)
    target: str | None = field(repr=False)
    target_format: dict[str, Any] | None = field(repr=False)
    classes: list[Any] = field(repr=False)
    id_column: str | None = field(repr=False)
    validation: str = field(repr=False)
    details: dict[str, Any] = field(repr=False)
    rows: int = field(repr=False)
    rows_read: int | None = field(repr=False)
    rows_left_out: dict[str, int] = field(repr=False)
    data_hash: str = field(repr=False)
    seed: int = field(repr=False)
    training_seconds: float = field(repr=False)
    vicinal_version: str = field(repr=False)
    created: datetime = field(repr=False)
    tags: dict[str, str] = field(repr=False)
    keep_last: int | None = field(repr=False)
    keep: list[str] = field(repr=False)
    metrics_version: int = field(repr=False)
    parent: int | None = field(repr=False)
    priors: str | dict[Any, float] | None = field(repr=False)
    costs: dict[Any, dict[Any, float]] | None = field(repr=False)
    reject_cost: float | None = field(repr=False)
    calibrated: bool = field(repr=False)
    weight_column: str | None = field(repr=False)
    class_weights: str | dict[Any, float] | None = field(repr=False)
    ids: list[Any] = field(repr=False, compare=False)

    @property
    def ref(self) -> str:
        """The reference to exactly this version, such as "churn:3"."""
        return f"{self.name}:{self.version}"

    def _repr_html_(self) -> str:
        warnings = [("warning", warning.message) for warning in self.warnings]
        summary = _html_table([*summarize(self).items(), *warnings])
        leaderboard = leaderboard_table(self)
        if leaderboard is None:
            return summary
        return summary + _html_table([leaderboard.header, *leaderboard.rows[:TOP_CANDIDATES]])

    @property
    def _is_format_1(self) -> bool:
        """Whether the version is in storage format 1, which did not record how its columns are written."""
        return any(column.format is None for column in self.schema.values())


class LeaderboardTable(NamedTuple):
    """The candidates that `auto` tried, as a table to show, with a row for each."""

    header: list[str]
    rows: list[list[Any]]


def summarize(model: Model) -> dict[str, Any]:
    """Return the main facts about a version, by their titles. Facts that do not apply to it are left out."""
    names_by_type: dict[str, list[str]] = {}
    for column in model.schema.values():
        names_by_type.setdefault(column.type, []).append(column.name)
    of_target = "" if model.target is None else f" of {model.target}"
    costs = {f"{truth}:{decided}": cost for truth, row in (model.costs or {}).items() for decided, cost in row.items()}
    facts = {
        "model": model.ref,
        "algorithm": f"{model.algorithm} ({format_value(model.params)})",
        "task": f"{model.task}{of_target}, from {model.rows:,} rows",
        "rows": _describe_rows(model),
        "update of": f"version {model.parent}" if model.parent else None,
        "added ids": _abbreviate(model.ids),
        "classes": _abbreviate(model.classes),
        **{column_type: _abbreviate(names) for column_type, names in names_by_type.items()},
        **_describe_formats(model),
        "kept": model.keep,
        "weights": model.weight_column,
        "class weights": model.class_weights,
        "priors": model.priors,
        "costs": costs,
        # As text, a cost of 0 is not left out.
        "reject cost": format_value(model.reject_cost),
        "quality": _describe_quality(model),
        "aliases": model.aliases,
        "tags": model.tags,
        "retention": f"the newest {model.keep_last} versions" if model.keep_last else None,
        "created": model.created,
    }
    return {title: fact for title, fact in facts.items() if fact}


def describe_metrics(model: Model) -> str:
    """Return one line that has each metric beside its baseline."""
    descriptions = []
    for name, value in model.metrics.items():
        description = f"{name}={format_value(value)}"
        if name in model.baseline:
            description += f" (baseline {format_value(model.baseline[name])})"
        descriptions.append(description)
    return ", ".join(descriptions)


def leaderboard_table(model: Model) -> LeaderboardTable | None:
    """Return the candidates that `auto` tried, or None if `auto` did not pick the model."""
    entries = model.details.get("leaderboard")
    if not entries:
        return None
    main_loss = next(name for name in ("error_rate", "expected_cost", "rmse") if name in entries[0])
    losses = ["brier", main_loss] if "brier" in entries[0] else [main_loss]
    keys = ["algorithm", "params", *losses, "fitted_rows", "judged_rows", "predict_microseconds", "note"]
    loss_titles = [name.replace("_", " ") for name in losses]
    header = ["algorithm", "parameters", *loss_titles, "fitted on", "judged on", "µs a row", ""]
    rows = [[entry.get(key) for key in keys] for entry in entries]
    return LeaderboardTable(header, rows)


def _describe_quality(model: Model) -> str | None:
    if not model.metrics:
        return None
    inherited = "" if model.metrics_version == model.version else f", of version {model.metrics_version}"
    return f"{describe_metrics(model)}; from {model.validation}{inherited}"


def _describe_rows(model: Model) -> str | None:
    """Return how many rows were read, used and left out, or None if the version did not record that."""
    if model.rows_read is None:
        return None
    left_out = sum(model.rows_left_out.values())
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in model.rows_left_out.items())
    counts = f"{model.rows_read:,} read, {model.rows_read - left_out:,} used, {left_out:,} left out"
    return f"{counts} ({reasons})" if reasons else counts


def _describe_formats(model: Model) -> dict[str, str]:
    """Return a titled line for each format but the plain one, with the columns that have it."""
    formats = {name: column.format for name, column in model.schema.items()} | {model.target: model.target_format}
    names_by_description: dict[str, list[str | None]] = {}
    for name, fields in formats.items():
        # A newer server may send fields that this SDK does not know.
        known_fields = {key: value for key, value in (fields or {}).items() if hasattr(Format, key)}
        description = str(Format(**known_fields))
        if description:
            names_by_description.setdefault(description, []).append(name)
    lines = [f"{format_value(_abbreviate(names))}: {words}" for words, names in names_by_description.items()]
    if len(lines) == 1:
        return {"format": lines[0]}
    return {f"format {number}": line for number, line in enumerate(lines, 1)}


def _abbreviate(items: list[Any]) -> list[Any]:
    """Cut a long list short, and end it with a count of what was left out."""
    if len(items) <= _MAX_ITEMS_LISTED:
        return items
    shown = _MAX_ITEMS_LISTED - 1
    return [*items[:shown], f"and {len(items) - shown} more"]


def _html_table(rows: Iterable[Iterable[Any]]) -> str:
    lines = []
    for row in rows:
        cells = "".join(f'<td style="text-align: left">{escape(format_value(cell))}</td>' for cell in row)
        lines.append(f"<tr>{cells}</tr>")
    return f"<table>{''.join(lines)}</table>"
