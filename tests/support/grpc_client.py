"""Calls through the generated stubs alone, as in another language, with requests written as JSON."""

from google.protobuf import json_format
from google.protobuf.message_factory import GetMessageClass

from vicinal.v1 import model_service_pb2 as api
from vicinal.v1.model_service_pb2_grpc import ModelServiceStub

_METHODS = api.DESCRIPTOR.services_by_name["ModelService"].methods_by_name
_VALUE_FIELDS = {float: "number", int: "integer", str: "text", bool: "boolean"}


def call(channel, method, **fields):
    """Call a method with a request that has these fields, and return the reply."""
    request_class = GetMessageClass(_METHODS[method].input_type)
    request = json_format.ParseDict(fields, request_class())
    return getattr(ModelServiceStub(channel), method)(request, timeout=120)


def rows(columns, *cells):
    """Return a `Table` of plain rows, as JSON. Each further argument is one row."""
    return {"columns": columns, "rows": [{"values": [_to_value(cell) for cell in row]} for row in cells]}


def _to_value(cell):
    """Return a cell as a `Value` in JSON. A dict is taken to be one already."""
    if cell is None:
        return {"null": True}
    field = _VALUE_FIELDS.get(type(cell))
    return cell if field is None else {field: cell}
