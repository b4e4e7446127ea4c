"""The handlers of the protocol's five calls about the server and its models."""

import json
from typing import Any

import numpy as np

from vicinal.errors import DataLoss, NotFound
from vicinal_models.storage.record import VERSION, Record
from vicinal_server.core.refs import Ref
from vicinal_server.handlers.backend import Backend
from vicinal_server.open_inference.infer import decode_predictions
from vicinal_server.open_inference.protocol import reply_class, to_ref
from vicinal_server.open_inference.tensors import DATATYPE_NAMES
from vicinal_server.registry import versions

# A column of any other type is sent as text.
_INPUT_DATATYPES = {"numeric": "FP64", "sequence": "FP64", "boolean": "BOOL"}
# In a shape, this stands for a dimension of any length.
_ANY_LENGTH = -1


def server_live(backend: Backend, request: Any) -> Any:
    return reply_class("ServerLive")(live=True)


def server_ready(backend: Backend, request: Any) -> Any:
    return reply_class("ServerReady")(ready=backend.ready.is_set())


def server_metadata(backend: Backend, request: Any) -> Any:
    return reply_class("ServerMetadata")(name="vicinal", version=VERSION)


def model_ready(backend: Backend, request: Any) -> Any:
    """Tell whether a version can answer, by loading it."""
    try:
        backend.routes.find(to_ref(request.name, request.version))
    except NotFound, DataLoss:
        return reply_class("ModelReady")(ready=False)
    return reply_class("ModelReady")(ready=True)


def model_metadata(backend: Backend, request: Any) -> Any:
    """Describe a version's input and output tensors, and list its name's versions."""
    with backend.database.read() as connection:
        stored = versions.read(connection, Ref.parse(to_ref(request.name, request.version)))
        numbers, _ = versions.numbers_from(connection, stored.name, 1)
    record = stored.manifest().record
    reply = reply_class("ModelMetadata")(name=stored.name, versions=map(str, sorted(numbers)), platform="vicinal")
    for column in record.columns:
        shape = [_ANY_LENGTH, _ANY_LENGTH, column.channels] if column.channels else [_ANY_LENGTH]
        reply.inputs.add(name=column.name, datatype=_INPUT_DATATYPES.get(column.kind, "BYTES"), shape=shape)
    _add_outputs(reply, record, stored.version)
    return reply


def _add_outputs(reply: Any, record: Record, version: int) -> None:
    may_decline = record.policy.reject_cost is not None
    example = decode_predictions(np.zeros(1, int if record.classes else float), record, may_decline)
    prediction = reply.outputs.add(name="prediction", datatype=DATATYPE_NAMES[example.dtype], shape=[_ANY_LENGTH])
    # Clients disagree on the model's own field for parameters, so these facts go with its first output.
    prediction.parameters["algorithm"].string_param = record.algorithm
    prediction.parameters["version"].string_param = str(version)
    prediction.parameters["classes"].string_param = json.dumps(record.classes)
    if record.task == "classification":
        reply.outputs.add(name="probabilities", datatype="FP64", shape=[_ANY_LENGTH, len(record.classes)])
    if may_decline or record.policy.costs:
        reply.outputs.add(name="risk", datatype="FP64", shape=[_ANY_LENGTH])
    if may_decline:
        reply.outputs.add(name="rejected", datatype="BOOL", shape=[_ANY_LENGTH])
