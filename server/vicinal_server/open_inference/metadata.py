"""The protocol's other five calls."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from vicinal.errors import DataLoss, NotFound
from vicinal_models.storage.record import VERSION
from vicinal_server.core.refs import Ref
from vicinal_server.open_inference.infer import labelled, ref_of
from vicinal_server.open_inference.protocol import reply_of
from vicinal_server.open_inference.tensors import NAMES
from vicinal_server.registry import versions
from vicinal_server.registry.database import Database
from vicinal_server.serving.routes import Routes

_DATATYPES = {"numeric": "FP64", "sequence": "FP64", "boolean": "BOOL"}


class MetadataCalls:
    def __init__(self, database: Database, routes: Routes, is_ready: Callable[[], bool]) -> None:
        self._database, self._routes, self._is_ready = database, routes, is_ready

    def ServerLive(self, request: Any) -> Any:
        return reply_of("ServerLive")(live=True)

    def ServerReady(self, request: Any) -> Any:
        return reply_of("ServerReady")(ready=self._is_ready())

    def ServerMetadata(self, request: Any) -> Any:
        return reply_of("ServerMetadata")(name="vicinal", version=VERSION)

    def ModelReady(self, request: Any) -> Any:
        try:
            self._routes.find(ref_of(request.name, request.version))
        except (NotFound, DataLoss):
            return reply_of("ModelReady")(ready=False)
        return reply_of("ModelReady")(ready=True)

    def ModelMetadata(self, request: Any) -> Any:
        with self._database.read() as connection:
            stored = versions.read(connection, Ref.parse(ref_of(request.name, request.version)))
            numbers = versions.numbers_from(connection, stored.name, 1)[0]
        record = stored.manifest().record
        reply = reply_of("ModelMetadata")(name=stored.name, versions=map(str, sorted(numbers)), platform="vicinal")
        for column in record.columns:
            shape = [-1, -1, column.channels] if column.channels else [-1]
            reply.inputs.add(name=column.name, datatype=_DATATYPES.get(column.kind, "BYTES"), shape=shape)
        declines = record.policy.reject_cost is not None
        kind = labelled(np.zeros(1, int if record.classes else float), record, declines).dtype
        about = reply.outputs.add(name="prediction", datatype=NAMES[kind], shape=[-1]).parameters
        about["algorithm"].string_param = record.algorithm
        about["version"].string_param = str(stored.version)
        about["classes"].string_param = json.dumps(record.classes)
        if record.task == "classification":
            reply.outputs.add(name="probabilities", datatype="FP64", shape=[-1, len(record.classes)])
        if declines or record.policy.costs:
            reply.outputs.add(name="risk", datatype="FP64", shape=[-1])
        if declines:
            reply.outputs.add(name="rejected", datatype="BOOL", shape=[-1])
        return reply
