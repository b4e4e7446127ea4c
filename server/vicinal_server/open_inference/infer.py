"""ModelInfer: a prediction, from tensors to tensors."""

import json
import math
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal.errors import InvalidArgument
from vicinal.wire.arrow import column_of, table_of
from vicinal.wire.tables import check_names, check_size
from vicinal.wire.values import Array
from vicinal_models.core.errors import quote, quote_all
from vicinal_models.core.table import RawTable
from vicinal_models.storage.record import Record
from vicinal_server.handlers import predictions
from vicinal_server.open_inference.parameters import read_options
from vicinal_server.open_inference.protocol import reply_of
from vicinal_server.open_inference.tensors import read_tensor, write_tensor
from vicinal_server.serving.demand import Demand, demand_of
from vicinal_server.serving.loaded_model import LoadedModel

_REPLY = reply_of("ModelInfer")
# MLServer's names work too.
_OUTPUTS = {"predict": "prediction", "predict_proba": "probabilities"}
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_FEW_CELLS = 200


def ref_of(name: str, version: str) -> str:
    return f"{name}{':' if version.isdecimal() else '@'}{version}" if version else name


def _demand(request: Any, size: int) -> Demand:
    shape = request.inputs[0].shape if request.inputs else ()
    # Only whether there are any, so that callers cannot make up kinds without end.
    kind = "ModelInfer", len(shape) == 1, bool(request.outputs), bool(request.parameters)
    return demand_of(kind, shape[0] if shape else 0, size)


def _infer(request: Any, loaded: LoadedModel) -> Any:
    decision, interval = read_options(request)
    raws, wanted = request.raw_input_contents[:], [output.name for output in request.outputs[:]]
    raw = _table(request.inputs[:], raws, loaded.model.record)
    meant = [_OUTPUTS.get(name, name) for name in wanted]
    found = predictions.predicted(
        loaded, raw, "probabilities" in meant, decision, interval, "log_evidence" in meant or "log_likelihoods" in meant
    )
    (values, shares), extras = found.estimate, found.extras
    is_plain = len(values) == 1 and loaded.caches_replies and not (wanted or extras or found.warnings)
    key = ("tensors", bool(raws), values.item()) if is_plain else None
    reply = loaded.cached_replies.get(key)
    if reply is None:
        reply = _REPLY(model_name=loaded.ref.name, model_version=str(loaded.ref.version))
        outputs = {"prediction": labelled(values, loaded.model.record, "rejected" in extras), **extras}
        outputs |= {} if shares is None else {"probabilities": shares}
        for name, own in dict(zip(wanted or outputs, meant or outputs, strict=True)).items():
            if own not in outputs:
                known = quote_all([*outputs, *["probabilities"] * bool(loaded.model.record.classes)])
                raise InvalidArgument(f"There is no output {quote(name)}. There are: {known}.")
            write_tensor(reply, name, outputs[own], bool(raws))
            if own == "probabilities":
                reply.outputs[-1].parameters["classes"].string_param = json.dumps(loaded.model.record.classes)
        if found.warnings:
            reply.parameters["warnings"].string_param = json.dumps([each.message for each in found.warnings])
        if is_plain:
            loaded.cached_replies[key] = reply
    if request.id:
        reply = _REPLY.FromString(reply.SerializeToString())
        reply.id = request.id
    return reply


INFER = predictions.Question(lambda request: (ref_of(request.model_name, request.model_version), 0), _demand, _infer)


def labelled(values: Array, record: Record, may_decline: bool) -> Array:
    """No number can stand for a declined row, so then the labels go as text, and it gets an empty one."""
    if not record.classes:
        return values
    if may_decline or isinstance(record.classes[0], str):
        return np.array([*map(str, record.classes), ""], object)[values]
    return np.array(record.classes)[values]


def _table(inputs: list[Any], raws: list[bytes], record: Record) -> RawTable:
    if not inputs or len(raws) not in (0, len(inputs)):
        raise InvalidArgument("Send one matrix, or a tensor for each column; and raw contents for all or for none.")
    if len(inputs) == 1 and not (len(record.columns) == 1 and record.columns[0].name == inputs[0].name):
        return _matrix(read_tensor(inputs[0], raws[0] if raws else None), record)
    check_size(1, len(inputs))
    names = check_names(tuple(tensor.name for tensor in inputs))
    lists = {column.name for column in record.columns if column.channels}
    columns = [read_tensor(tensor, raws[at] if raws else None) for at, tensor in enumerate(inputs)]
    for name, column in zip(names, columns, strict=True):
        if len(column) != len(columns[0]) or (column.size != len(column) and name not in lists):
            shape = f"[{len(columns[0])}] or [{len(columns[0])}, 1]"
            raise InvalidArgument(f"Input {quote(name)} has the shape {list(column.shape)}, but needs {shape}.", name)
    columns = [column if name in lists else column.ravel() for name, column in zip(names, columns, strict=True)]
    return RawTable(names, _cells(names, columns))


def _matrix(array: Array, record: Record) -> RawTable:
    if record.columns[0].channels and len(record.columns) == 1:
        return RawTable(None, _cells(["x0"], [array]))
    # A flat tensor is one row, unless the model has one column. An image's pixels go row after row.
    is_row = array.ndim == 1 and len(record.columns) > 1
    array = array.reshape((1, -1) if is_row else (len(array), math.prod(array.shape[1:])))
    check_size(*array.shape)
    if array.dtype in _FLOATS:
        return RawTable(None, array)
    return RawTable(None, _cells([f"x{at}" for at in range(array.shape[1])], list(array.T)))


def _cells(names: Any, columns: list[Array]) -> list[list[Any]] | pa.Table:
    if sum(column.size for column in columns) <= _FEW_CELLS:
        return [list(row) for row in zip(*(column.tolist() for column in columns), strict=True)]
    flat = [column if column.ndim == 1 else column.tolist() for column in columns]
    return table_of([column_of(name, column) for name, column in zip(names, flat, strict=True)])
