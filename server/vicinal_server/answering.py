"""Predict and Neighbors on a loaded model, from request to reply."""

import time

from vicinal.errors import ResourceExhausted
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.answers import Answer, Reply, write_answer
from vicinal.wire.tables import read_table
from vicinal_models.problems import Notice
from vicinal_models.schema import RawTable
from vicinal_server import messages
from vicinal_server.cache import Loaded

# Rows x k, or rows x classes where probabilities are asked for.
MAX_REPLY_CELLS = 2**23

_QUICK_ROWS = 256
_QUICK_BYTES = 2**16
_QUICK_SECONDS = 0.001


def is_quick(request: api.PredictRequest | api.NeighborsRequest, size: int, loaded: Loaded) -> bool:
    """Whether answering costs so little that handing it to a thread would cost more than it spares."""
    table = request.table
    shape = table.matrix.shape
    rows = shape[0] if shape else len(table.rows)
    if isinstance(request, api.NeighborsRequest):
        rows *= 1 + max(request.k, 0) // 16
    # An Arrow table counts 0 rows here: its size is not known until it is read.
    return 0 < rows <= _QUICK_ROWS and rows * loaded.seconds_per_row < _QUICK_SECONDS and size < _QUICK_BYTES


def predict(request: api.PredictRequest, loaded: Loaded) -> api.PredictResponse:
    started, model = time.perf_counter(), loaded.model
    raw = _read(request)
    if request.probabilities:
        _check_reply(len(raw.cells), len(model.record.classes))
    (values, probabilities), ids, notices = model.predict(raw, request.probabilities)
    answer = {"values": values}
    if probabilities is not None:
        answer["probabilities"] = probabilities
    if ids is not None:
        answer["ids"] = ids
    reply = api.PredictResponse.FromString(loaded.reply_head)
    _finish(reply, raw, answer, notices, loaded, started)
    return reply


def neighbors(request: api.NeighborsRequest, loaded: Loaded) -> api.NeighborsResponse:
    started, model = time.perf_counter(), loaded.model
    raw = _read(request)
    k = model.neighbor_count(request.k if request.HasField("k") else None)
    _check_reply(len(raw.cells), k)
    ids, distances, targets, notices = model.neighbors(raw, k)
    reply = api.NeighborsResponse.FromString(loaded.reply_head)
    _finish(reply, raw, {"ids": ids, "distances": distances, "targets": targets}, notices, loaded, started)
    return reply


def _read(request: api.PredictRequest | api.NeighborsRequest) -> RawTable:
    first_row = request.first_row & 0x7FFFFFFF
    return RawTable(*read_table(request.table, first_row), first_row)


def _check_reply(rows: int, width: int) -> None:
    if rows * width > MAX_REPLY_CELLS:
        raise ResourceExhausted(
            f"The reply would have {rows:,} x {width:,} cells; the limit is {MAX_REPLY_CELLS:,}. Send fewer rows."
        )


def _finish(reply: Reply, raw: RawTable, answer: Answer, notices: list[Notice], loaded: Loaded, started: float) -> None:
    write_answer(reply, raw.cells, answer, loaded.model.record.classes)
    if notices:
        reply.warnings.extend(messages.warnings(notices))
    if 0 < (rows := len(raw.cells)) <= _QUICK_ROWS:
        # It falls at once and rises slowly, since most slow calls were only interrupted.
        cost, usual = (time.perf_counter() - started) / rows, loaded.seconds_per_row
        loaded.seconds_per_row = cost if cost < usual else 0.9 * usual + 0.1 * cost
