"""Between the API's messages and what the registry and the models hold."""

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
from vicinal_server.registry.versions import Entry

_CATEGORIES_SHOWN = 1000
_PLAIN_FIELDS = (
    *("algorithm", "task", "target", "id_column", "keep", "metrics", "baseline", "validation", "rows"),
    *("data_hash", "seed", "training_seconds", "vicinal_version", "weight_column", "rows_read", "rows_left_out"),
)


def from_warnings(warnings: Iterable[DataWarning]) -> list[table_pb2.Warning]:
    return [table_pb2.Warning(**notice._asdict()) for notice in warnings]


def from_record(record: Record) -> api.Model:
    plain = {name: getattr(record, name) for name in _PLAIN_FIELDS}
    message = api.Model(
        **plain, warnings=from_warnings(record.warnings), target_format=_from_format(record.target_format)
    )
    if record.lineage:
        message.metrics_version, message.parent = record.lineage.trained, record.lineage.parent
    for column in record.columns:
        categories = column.categories[:_CATEGORIES_SHOWN]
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


def _from_format(format: Format | None) -> api.Format | None:
    return None if format is None else api.Format(**format.as_dict())


def from_entry(entry: Entry) -> api.Model:
    stored = entry.stored
    try:
        message = from_record(stored.manifest().record)
    except VicinalError as error:
        # It must still be listed, to be found and deleted.
        unreadable = from_warnings([DataWarning("unreadable", str(error))])
        message = api.Model(algorithm=stored.algorithm, task=stored.task, warnings=unreadable)
    identity = api.Model(name=stored.name, version=stored.version, created=_time(stored.created))
    message.MergeFrom(identity)
    message.metrics_version = message.metrics_version or stored.version
    message.MergeFrom(
        api.Model(aliases=entry.aliases, tags=entry.tags, keep_last=entry.keep_last, revision=entry.revision)
    )
    return message


def from_move(move: Move) -> api.AliasMove:
    fields = ("name", "alias", "action", "version", "previous", "actor", "revision")
    return api.AliasMove(time=_time(move.time), **{field: getattr(move, field) for field in fields})


def from_job(job: Job) -> api.Job:
    fields = ("id", "name", "state", "progress", "attempts", "version")
    return api.Job(
        created=_time(job.created),
        ended=job.ended and _time(job.ended),
        error=job.error and api.JobError.FromString(job.error),
        **{field: getattr(job, field) for field in fields},
    )


def from_key(key: Key) -> api.Key:
    grant: Any = {"permissions": key.permissions.split(), "models": key.models.split()}
    times: Any = {"created": _time(key.created), "revoked": key.revoked and _time(key.revoked)}
    return api.Key(id=key.id, label=key.label, **grant, **times)


def _time(seconds: float) -> dict[str, int]:
    return {"seconds": int(seconds), "nanos": int(seconds % 1 * 1000) * 1_000_000}


def from_algorithm(algorithm: Offer) -> api.Algorithm:
    message = api.Algorithm(
        name=algorithm.name,
        summary=algorithm.summary,
        tasks=algorithm.tasks,
        capabilities=algorithm.capabilities,
        unavailable=algorithm.unavailable(),
    )
    for name, schema in algorithm.Params.model_json_schema()["properties"].items():
        parameter = message.params.add(name=name, accepts=_in_words(schema), description=schema["description"])
        write_value(parameter.default_value, schema["default"])
    return message


def _in_words(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return ", ".join(_in_words(each) for each in schema["anyOf"] if each.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return ", ".join(map(str, schema.get("enum") or [schema["const"]]))
    if schema["type"] == "array":
        return "a list"
    if schema["type"] == "object":
        return "a map by column name"
    bounds = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "to", "exclusiveMaximum": "below"}
    return " ".join(
        [schema["type"], *(f"{word} {schema[key]}" for key, word in bounds.items() if schema.get(key, 2**31) < 2**30)]
    )
