"""A version's spec: the TrainRequest that made it, less its name and data. Sending it again trains alike."""

from typing import Any

from google.protobuf import json_format

from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.decisions import write_by_class, write_decision
from vicinal.wire.values import write_map
from vicinal_models.storage.record import Record

# These belong to one call, and are no settings.
_NOT_SETTINGS = ("name", "data", "alias", "tags", "request_id", "actor", "rows_skipped")


def to_stored(request: api.TrainRequest, record: Record) -> dict[str, Any]:
    """With the task filled in, since other rows might suggest another."""
    spec = api.TrainRequest()
    spec.CopyFrom(request)
    for field in _NOT_SETTINGS:
        spec.ClearField(field)
    spec.algorithm, spec.task = request.algorithm or record.algorithm, record.task
    return json_format.MessageToDict(spec, preserving_proto_field_name=True)


def of_record(record: Record) -> api.TrainRequest:
    """Raises ValueError if what is stored is no spec."""
    if record.spec is None:
        return _reconstructed(record)
    try:
        return json_format.ParseDict(record.spec, api.TrainRequest(), ignore_unknown_fields=True)
    except json_format.ParseError as error:
        raise ValueError(str(error)) from None


def _reconstructed(record: Record) -> api.TrainRequest:
    """A version of format 1 stored no spec, but its record has what its settings led to."""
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
