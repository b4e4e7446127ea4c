"""Conversions from what the registry and the models hold to the messages of replies."""

from collections.abc import Iterable
from typing import Any

from vicinal.errors import VicinalError
from vicinal.v1 import model_service_pb2 as api
from vicinal.v1 import table_pb2
from vicinal.wire.decisions import write_by_class, write_decision
from vicinal.wire.values import write_map, write_scalars, write_value
from vicinal_formats.format import Format
from vicinal_models.core.errors import DataWarning
from vicinal_models.storage.record import Record
from vicinal_models.training.strategy import Offer
from vicinal_server.messages import specs
from vicinal_server.registry.aliases import Move
from vicinal_server.registry.keys import Key
from vicinal_server.registry.queue import Job
from vicinal_server.registry.versions import VersionEntry

_MAX_CATEGORIES_SHOWN = 1000
# The fields of a `Record` that have the same name and form in the `Model` message.
_COPIED_FIELDS = (
    "algorithm",
    "task",
    "target",
    "id_column",
    "keep",
    "metrics",
    "baseline",
    "validation",
    "rows",
    "data_hash",
    "seed",
    "training_seconds",
    "vicinal_version",
    "weight_column",
    "rows_read",
    "rows_left_out",
)

_WORDS_FOR_BOUNDS = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "to", "exclusiveMaximum": "below"}
# A parameter's bound from here up only guards against overflow, and would tell a user nothing.
_SMALLEST_HIDDEN_BOUND = 2**30


def from_warnings(warnings: Iterable[DataWarning]) -> list[table_pb2.Warning]:
    return [table_pb2.Warning(**warning._asdict()) for warning in warnings]


def from_record(record: Record) -> api.Model:
    """Describe what a version's training recorded. `from_entry` adds what the registry knows of it."""
    copied = {name: getattr(record, name) for name in _COPIED_FIELDS}
    message = api.Model(
        **copied, warnings=from_warnings(record.warnings), target_format=_from_format(record.target_format)
    )
    if record.lineage:
        message.metrics_version = record.lineage.trained
        message.parent = record.lineage.parent
    for column in record.columns:
        categories = column.categories[:_MAX_CATEGORIES_SHOWN]
        message.schema.add(
            name=column.name, type=column.kind, categories=categories, format=_from_format(column.format)
        )
    write_decision(message.decision, **record.policy.model_dump())
    write_by_class(message.class_weights, record.class_weights)
    message.spec.CopyFrom(specs.of_record(record))
    message.calibrated = record.calibration is not None
    write_map(message.params, record.params)
    write_map(message.details, record.details)
    write_scalars(message.classes.values, record.classes)
    return message


def from_entry(entry: VersionEntry) -> api.Model:
    """Describe a version in the registry."""
    stored = entry.stored
    try:
        message = from_record(stored.manifest().record)
    except VicinalError as error:
        # An unreadable version must still be listed, so that it can be found and deleted.
        unreadable = from_warnings([DataWarning("unreadable", str(error))])
        message = api.Model(algorithm=stored.algorithm, task=stored.task, warnings=unreadable)
    from_registry = api.Model(
        name=stored.name,
        version=stored.version,
        created=_timestamp(stored.created),
        aliases=entry.aliases,
        tags=entry.tags,
        keep_last=entry.keep_last,
        revision=entry.revision,
    )
    message.MergeFrom(from_registry)
    if not message.metrics_version:
        message.metrics_version = stored.version
    return message


def from_move(move: Move) -> api.AliasMove:
    return api.AliasMove(
        name=move.name,
        alias=move.alias,
        action=move.action,
        version=move.version,
        previous=move.previous,
        actor=move.actor,
        revision=move.revision,
        time=_timestamp(move.time),
    )


def from_job(job: Job) -> api.Job:
    return api.Job(
        id=job.id,
        name=job.name,
        state=job.state,
        progress=job.progress,
        attempts=job.attempts,
        version=job.version,
        created=_timestamp(job.created),
        ended=_timestamp(job.ended),
        error=api.JobError.FromString(job.error) if job.error else None,
    )


def from_key(key: Key) -> api.Key:
    return api.Key(
        id=key.id,
        label=key.label,
        permissions=key.permissions.split(),
        models=key.models.split(),
        created=_timestamp(key.created),
        revoked=_timestamp(key.revoked),
    )


def from_algorithm(offer: Offer) -> api.Algorithm:
    message = api.Algorithm(
        name=offer.name,
        summary=offer.summary,
        tasks=offer.tasks,
        capabilities=offer.capabilities,
        unavailable=offer.unavailable(),
    )
    for name, schema in offer.Params.model_json_schema()["properties"].items():
        parameter = message.params.add(name=name, accepts=_describe_values(schema), description=schema["description"])
        write_value(parameter.default_value, schema["default"])
    return message


def _from_format(format: Format | None) -> api.Format | None:
    return None if format is None else api.Format(**format.as_dict())


def _timestamp(seconds: float | None) -> dict[str, int] | None:
    """Return the fields of a `Timestamp`, to the millisecond, for seconds since the epoch."""
    if seconds is None:
        return None
    milliseconds = int(seconds % 1 * 1000)
    return {"seconds": int(seconds), "nanos": milliseconds * 1_000_000}


def _describe_values(schema: dict[str, Any]) -> str:
    """Say in words which values a parameter's JSON schema accepts, as in "integer from 1 to 64"."""
    if "anyOf" in schema:
        return ", ".join(_describe_values(option) for option in schema["anyOf"] if option.get("type") != "null")
    if "enum" in schema:
        return ", ".join(map(str, schema["enum"]))
    if "const" in schema:
        return str(schema["const"])
    if schema["type"] == "array":
        return "a list"
    if schema["type"] == "object":
        return "a map by column name"
    words = [schema["type"]]
    for bound, word in _WORDS_FOR_BOUNDS.items():
        if bound in schema and schema[bound] < _SMALLEST_HIDDEN_BOUND:
            words.append(f"{word} {schema[bound]}")
    return " ".join(words)
