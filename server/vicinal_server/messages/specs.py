"""A version's spec: the `TrainRequest` that made it, without its name and data. Sent again, it trains alike."""

from typing import Any

from google.protobuf import json_format

from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.decisions import write_by_class, write_decision
from vicinal.wire.values import write_map
from vicinal_models.storage.record import Record

# These fields belong to one call, and are not settings.
_NOT_SETTINGS = ("name", "data", "alias", "tags", "request_id", "actor", "rows_skipped")


def to_stored(request: api.TrainRequest, record: Record) -> dict[str, Any]:
    """Return a request's spec as JSON. The task is filled in, since other rows might suggest another."""
    spec = api.TrainRequest()
    spec.CopyFrom(request)
    for field in _NOT_SETTINGS:
        spec.ClearField(field)
    spec.algorithm = request.algorithm or record.algorithm
    spec.task = record.task
    return json_format.MessageToDict(spec, preserving_proto_field_name=True)


def of_record(record: Record) -> api.TrainRequest:
    """Return a version's spec. It raises `ValueError` if what is stored is not one."""
    if record.spec is None:
        return _reconstruct(record)
    try:
        return json_format.ParseDict(record.spec, api.TrainRequest(), ignore_unknown_fields=True)
    except json_format.ParseError as error:
        raise ValueError(str(error)) from None


def _reconstruct(record: Record) -> api.TrainRequest:
    """Make a spec for a version of format 1. It stored none, but its record has what its settings led to."""
    spec = api.TrainRequest(
        target=record.target,
        algorithm=record.algorithm,
        task=record.task,
        features=[column.name for column in record.columns],
        id_column=record.id_column,
        keep=record.keep,
        seed=record.seed,
        weight_column=record.weight_column,
    )
    if record.calibration:
        spec.calibrate = True
    write_map(spec.params, record.params)
    write_decision(spec.decision, **record.policy.model_dump())
    write_by_class(spec.class_weights, record.class_weights)
    for column in record.columns:
        if column.kind != "numeric":
            order = column.categories if column.kind == "ordinal" else ()
            spec.column_types.add(name=column.name, type=column.kind, categories=order)
    return spec
