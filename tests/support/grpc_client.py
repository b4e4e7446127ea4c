"""Calls through the generated stubs alone, with requests typed as JSON."""

from google.protobuf import json_format
from google.protobuf.message_factory import GetMessageClass

from vicinal.v1 import model_service_pb2 as api
from vicinal.v1.model_service_pb2_grpc import ModelServiceStub


def call(channel, method, **fields):
    kind = GetMessageClass(api.DESCRIPTOR.services_by_name["ModelService"].methods_by_name[method].input_type)
    return getattr(ModelServiceStub(channel), method)(json_format.ParseDict(fields, kind()), timeout=120)


def rows(columns, *cells):
    def value(cell):
        field = {float: "number", int: "integer", str: "text", bool: "boolean"}.get(type(cell))
        return {field: cell} if field else {"null": True} if cell is None else cell

    return {"columns": columns, "rows": [{"values": [value(cell) for cell in row]} for row in cells]}
