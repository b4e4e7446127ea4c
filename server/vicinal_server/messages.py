"""Between the API's messages and what the registry and the models hold."""

import inspect
from collections.abc import Iterable
from typing import Any, get_args

from vicinal.errors import InvalidArgument, VicinalError
from vicinal.files.options import read_options
from vicinal.v1 import model_service_pb2 as api
from vicinal.v1 import table_pb2
from vicinal.wire.decisions import write_by_class, write_decision
from vicinal.wire.values import optional, read_map, write_map, write_scalars, write_value
from vicinal_formats.format import Format, ReadOptions
from vicinal_models.algorithms.base import Algorithm
from vicinal_models.core.errors import DataWarning, quote, quote_all, suggest
from vicinal_models.core.schema import Column, Kind
from vicinal_models.core.task import TaskName
from vicinal_models.evaluation.decision import DecisionPolicy
from vicinal_models.storage.record import Record
from vicinal_models.training.spec import TrainingSpec
from vicinal_server import specs
from vicinal_server.registry.aliases import Move
from vicinal_server.registry.keys import Key
from vicinal_server.registry.queue import Job
from vicinal_server.registry.versions import Entry

_CATEGORIES_SHOWN = 1000
_MOST_REASONS, _LONGEST_REASON = 10, 60
_PLAIN_FIELDS = (
    *("algorithm", "task", "target", "id_column", "keep", "metrics", "baseline", "validation", "rows"),
    *("data_hash", "seed", "training_seconds", "vicinal_version", "weight_column", "rows_read", "rows_left_out"),
)


def to_recipe(request: api.TrainRequest) -> TrainingSpec:
    validation: Any = "auto"
    if kind := request.WhichOneof("validation"):
        validation = getattr(request, kind)
        if kind == "skip_validation":
            validation = None if validation else "auto"
    return TrainingSpec(
        target=optional(request, "target"),
        keep=tuple(request.keep),
        select_features=request.select_features,
        algorithm=request.algorithm or "knn",
        params=read_map(request.params),
        task=one_of(request.task, get_args(TaskName), "task") if request.task else None,
        features=tuple(request.features),
        column_types={column.name: _to_column(column) for column in request.column_types},
        id_column=optional(request, "id_column"),
        validation=validation,
        policy=to_policy(request.decision),
        calibrate=optional(request, "calibrate"),
        weight_column=optional(request, "weight_column"),
        group_column=optional(request, "group_column"),
        time_column=optional(request, "time_column"),
        class_weights=_by_class(request, "class_weights", ("balanced",)),
        reading=_to_options(request),
        rows_skipped=rows_skipped(request),
    )


def _to_options(request: api.TrainRequest) -> ReadOptions:
    return read_options(optional(request, "decimal"), optional(request, "date_order"), request.missing)


def rows_skipped(request: api.TrainRequest | api.AddRowsRequest) -> dict[str, int]:
    reasons = request.rows_skipped
    if len(reasons) > _MOST_REASONS or any(len(reason) > _LONGEST_REASON for reason in reasons):
        raise InvalidArgument(f"`rows_skipped` takes {_MOST_REASONS} reasons, of up to {_LONGEST_REASON} characters.")
    return dict(sorted(reasons.items()))


def to_policy(message: api.Decision) -> DecisionPolicy:
    costs: dict[str, dict[str, float]] = {}
    for entry in message.costs.entries:
        if not entry.HasField("cost"):
            raise InvalidArgument("Each entry of `costs` needs `truth`, `decided` and `cost`.")
        costs.setdefault(entry.truth, {})[entry.decided] = entry.cost
    return DecisionPolicy(
        priors=_by_class(message, "priors", ("uniform", "training")),
        costs=costs if message.HasField("costs") else None,
        reject_cost=optional(message, "reject_cost"),
    )


def _by_class(message: Any, field: str, rules: tuple[str, ...]) -> Any:
    given = optional(message, field)
    if given is None:
        return None
    if bool(given.rule) == bool(given.values):
        raise InvalidArgument(f"`{field}` needs either a number for each class, or a rule: {quote_all(rules)}.")
    return one_of(given.rule, rules, f"rule for `{field}`") if given.rule else dict(sorted(given.values.items()))


def one_of(word: str, known: tuple[str, ...], what: str) -> Any:
    if word not in known:
        raise InvalidArgument(f"There is no {what} {quote(word)}. {suggest(word, known)}")
    return word


def _to_column(message: api.Column) -> Column:
    kind = one_of(message.type, get_args(Kind), "column type")
    return Column(name=message.name, kind=kind, categories=tuple(message.categories) if kind == "ordinal" else ())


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


def from_algorithm(algorithm: type[Algorithm[Any]]) -> api.Algorithm:
    summary = (inspect.getdoc(algorithm) or "").partition("\n")[0]
    message = api.Algorithm(
        name=algorithm.name,
        summary=summary,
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
