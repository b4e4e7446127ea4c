"""The records that the registry's calls return, and the functions that build them from reply messages."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from vicinal._model import Column, Model
from vicinal._specs import to_spec
from vicinal._warnings import DataWarning
from vicinal.v1 import model_service_pb2 as api
from vicinal.v1 import table_pb2
from vicinal.wire.decisions import read_by_class, read_costs
from vicinal.wire.values import optional, read_map, read_value


@dataclass(frozen=True)
class AliasMove:
    """One change to an alias, which went from version `previous` to `version`.

    `action` is "set", "rollback" or "remove". `actor` says who made the change, and `time` when.
    """

    name: str
    alias: str
    action: str
    version: int | None
    previous: int | None
    actor: str
    time: datetime


@dataclass(frozen=True)
class Parameter:
    """One parameter of an algorithm. `accepts` says in words which values it takes."""

    name: str
    accepts: str
    default: Any
    description: str


@dataclass(frozen=True)
class Algorithm:
    """An algorithm that the server knows, with the tasks that it suits and its parameters by name.

    If the server cannot train it, `unavailable` says why, and what to install. Otherwise that is None.
    """

    name: str
    summary: str
    tasks: list[str]
    capabilities: list[str]
    params: dict[str, Parameter]
    unavailable: str | None


@dataclass(frozen=True)
class Key:
    """An API key, with what it allows.

    If `models` is empty, the key is for all models. `token` is the secret, which only `create_key` returns.
    """

    id: str
    label: str
    permissions: list[str]
    models: list[str]
    created: datetime
    revoked: datetime | None
    token: str | None = field(repr=False)


def to_key(message: api.Key) -> Key:
    return Key(
        id=message.id,
        label=message.label,
        permissions=list(message.permissions),
        models=list(message.models),
        created=message.created.ToDatetime(UTC),
        revoked=message.revoked.ToDatetime(UTC) if message.HasField("revoked") else None,
        token=message.token or None,
    )


def to_warning(message: table_pb2.Warning) -> DataWarning:
    return DataWarning(
        code=message.code,
        message=message.message,
        column=optional(message, "column"),
        row=optional(message, "row"),
        rows=message.rows,
    )


def _to_format(message: api.Format | None) -> dict[str, Any] | None:
    """Return the fields of a format that are set."""
    if message is None:
        return None
    fields = {descriptor.name: value for descriptor, value in message.ListFields()}
    if "missing" in fields:
        fields["missing"] = list(fields["missing"])
    return fields


def _to_column(message: api.Column) -> Column:
    return Column(message.name, message.type, list(message.categories), _to_format(optional(message, "format")))


def to_model(message: api.Model) -> Model:
    classes = [read_value(label) for label in message.classes.values]
    labels_by_text = {str(label): label for label in classes}
    return Model(
        name=message.name,
        version=message.version,
        algorithm=message.algorithm,
        task=message.task,
        params=read_map(message.params),
        metrics=dict(sorted(message.metrics.items())),
        baseline=dict(sorted(message.baseline.items())),
        spec=to_spec(message.spec, labels_by_text),
        aliases=list(message.aliases),
        warnings=[to_warning(warning) for warning in message.warnings],
        schema={column.name: _to_column(column) for column in message.schema},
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
        priors=read_by_class(message.decision.priors, labels_by_text),
        costs=read_costs(message.decision.costs, labels_by_text),
        reject_cost=optional(message.decision, "reject_cost"),
        calibrated=message.calibrated,
        weight_column=optional(message, "weight_column"),
        class_weights=read_by_class(message.class_weights, labels_by_text),
        ids=[*message.added_ids, *message.added_text_ids],
    )


def to_alias_move(message: api.AliasMove) -> AliasMove:
    return AliasMove(
        name=message.name,
        alias=message.alias,
        action=message.action,
        version=optional(message, "version"),
        previous=optional(message, "previous"),
        actor=message.actor,
        time=message.time.ToDatetime(UTC),
    )


def to_algorithm(message: api.Algorithm) -> Algorithm:
    params = {
        param.name: Parameter(param.name, param.accepts, read_value(param.default_value), param.description)
        for param in message.params
    }
    return Algorithm(
        name=message.name,
        summary=message.summary,
        tasks=list(message.tasks),
        capabilities=list(message.capabilities),
        params=params,
        unavailable=message.unavailable or None,
    )
