"""What the registry says about models, aliases and algorithms."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from vicinal._describing import as_html
from vicinal._specs import to_spec
from vicinal.v1 import model_service_pb2 as api
from vicinal.v1 import table_pb2
from vicinal.wire.decisions import read_by_class, read_costs
from vicinal.wire.values import optional, read_map, read_value


@dataclass(frozen=True)
class DataWarning:
    """`row` is the first row that it concerns, from 0, and `rows` how many it concerns."""

    code: str
    message: str
    column: str | None
    row: int | None
    rows: int

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Column:
    """`format` says how its values are written, such as {"decimal": ","}. It is None for a version from 0.1.0."""

    name: str
    type: str
    categories: list[str]
    format: dict[str, Any] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Model:
    """One version. `schema` has the columns that it needs, by name and in order.

    `baseline` has what `metrics` would be if every row got the same answer. `spec` has the settings that it was
    trained with, as the arguments of `train`.

    `rows_read` counts the rows that its training or `add_rows` was given, and `rows_left_out` those that were not
    used, by the reason.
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
    # From `add_rows`: the ids of the new rows.
    ids: list[Any] = field(repr=False, compare=False)

    @property
    def ref(self) -> str:
        return f"{self.name}:{self.version}"

    def _repr_html_(self) -> str:
        return as_html(self)


@dataclass(frozen=True)
class AliasMove:
    """`action` is "set", "rollback" or "remove". The alias went from `previous` to `version`."""

    name: str
    alias: str
    action: str
    version: int | None
    previous: int | None
    actor: str
    time: datetime


@dataclass(frozen=True)
class Parameter:
    name: str
    accepts: str
    default: Any
    description: str


@dataclass(frozen=True)
class Algorithm:
    name: str
    summary: str
    tasks: list[str]
    capabilities: list[str]
    params: dict[str, Parameter]
    # If the server cannot train it: why, and what to install.
    unavailable: str | None


@dataclass(frozen=True)
class Key:
    """With no `models`, it is for all. Only `create_key` gives its `token`."""

    id: str
    label: str
    permissions: list[str]
    models: list[str]
    created: datetime
    revoked: datetime | None
    token: str | None = field(repr=False)


def to_key(message: api.Key) -> Key:
    times = message.created.ToDatetime(UTC), message.revoked.ToDatetime(UTC) if message.HasField("revoked") else None
    return Key(
        message.id, message.label, list(message.permissions), list(message.models), *times, message.token or None
    )


def to_warning(message: table_pb2.Warning) -> DataWarning:
    where = optional(message, "column"), optional(message, "row")
    return DataWarning(message.code, message.message, *where, message.rows)


def _to_format(message: api.Format | None) -> dict[str, Any] | None:
    if message is None:
        return None
    return {own.name: list(value) if own.name == "missing" else value for own, value in message.ListFields()}


def _to_column(message: api.Column) -> Column:
    return Column(message.name, message.type, list(message.categories), _to_format(optional(message, "format")))


def to_model(message: api.Model) -> Model:
    classes = [read_value(label) for label in message.classes.values]
    labels = {str(label): label for label in classes}
    return Model(
        name=message.name,
        version=message.version,
        algorithm=message.algorithm,
        task=message.task,
        params=read_map(message.params),
        metrics=dict(sorted(message.metrics.items())),
        baseline=dict(sorted(message.baseline.items())),
        spec=to_spec(message.spec, labels),
        aliases=list(message.aliases),
        warnings=[to_warning(warning) for warning in message.warnings],
        schema={each.name: _to_column(each) for each in message.schema},
        target=optional(message, "target"),
        target_format=_to_format(optional(message, "target_format")),
        classes=classes,
        id_column=optional(message, "id_column"),
        validation=message.validation,
        details=read_map(message.details),
        rows=message.rows,
        rows_read=optional(message, "rows_read"),
        rows_left_out=dict(sorted(message.rows_left_out.items())),
        data_hash=message.data_hash,
        seed=message.seed,
        training_seconds=message.training_seconds,
        vicinal_version=message.vicinal_version,
        created=message.created.ToDatetime(UTC),
        tags=dict(sorted(message.tags.items())),
        keep_last=optional(message, "keep_last"),
        keep=list(message.keep),
        metrics_version=message.metrics_version,
        parent=optional(message, "parent"),
        priors=read_by_class(message.decision.priors, labels),
        costs=read_costs(message.decision.costs, labels),
        reject_cost=optional(message.decision, "reject_cost"),
        calibrated=message.calibrated,
        weight_column=optional(message, "weight_column"),
        class_weights=read_by_class(message.class_weights, labels),
        ids=[*message.added_ids, *message.added_text_ids],
    )


def to_move(message: api.AliasMove) -> AliasMove:
    versions = optional(message, "version"), optional(message, "previous")
    time = message.time.ToDatetime(UTC)
    return AliasMove(message.name, message.alias, message.action, *versions, message.actor, time)


def to_algorithm(message: api.Algorithm) -> Algorithm:
    params = {
        each.name: Parameter(each.name, each.accepts, read_value(each.default_value), each.description)
        for each in message.params
    }
    return Algorithm(
        message.name,
        message.summary,
        list(message.tasks),
        list(message.capabilities),
        params,
        message.unavailable or None,
    )
