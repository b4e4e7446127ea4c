"""Predict and Neighbors on a loaded model, from request to reply."""

import time
from typing import TypeVar

import pyarrow as pa

from vicinal.errors import ResourceExhausted
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.answers import Answer, write_answer
from vicinal.wire.tables import Cells, read_table, write_table
from vicinal.wire.values import optional
from vicinal_models.decision import Rule
from vicinal_models.problems import Notice
from vicinal_models.schema import RawTable
from vicinal_server import messages
from vicinal_server.cache import Loaded

R = TypeVar("R", api.PredictResponse, api.NeighborsResponse)

# Rows x k, or rows x classes where probabilities are asked for.
MAX_REPLY_CELLS = 2**23

_ROW_MASK = 2**31 - 1
_QUICK_ROWS = 256
_QUICK_BYTES = 2**16
_QUICK_SECONDS = 0.001


def is_quick(request: api.PredictRequest | api.NeighborsRequest, size: int, loaded: Loaded) -> bool:
    """Whether answering costs so little that handing it to a thread would cost more than it spares."""
    table = request.table
    shape = table.matrix.shape
    rows = shape[0] if shape else len(table.rows)
    if isinstance(request, api.NeighborsRequest):
        if request.rows or request.HasField("radius"):
            return False
        rows *= 1 + max(request.k, 0) // 16
    # An Arrow table counts 0 rows here: its size is not known until it is read.
    return 0 < rows <= _QUICK_ROWS and rows * loaded.seconds_per_row < _QUICK_SECONDS and size < _QUICK_BYTES


def predict(request: api.PredictRequest, loaded: Loaded) -> api.PredictResponse:
    """The reply may be shared with other calls, and must not be changed."""
    started, model, first_row = time.perf_counter(), loaded.model, request.first_row & _ROW_MASK
    names, cells = read_table(request.table, first_row)
    probabilities, likelihoods = request.probabilities, request.likelihoods
    if probabilities or likelihoods:
        _check_reply(len(cells), len(model.record.classes) * (probabilities + likelihoods))
    rule = _rule(request.decision, loaded) if request.HasField("decision") else None
    raw, interval = RawTable(names, cells, first_row), optional(request, "interval")
    (values, shares), ids, notices, extras = model.predict(raw, probabilities, rule, interval, likelihoods)
    # The commonest reply is one label and nothing else, and there are few of those: each is built once.
    is_plain = len(values) == 1 and ids is None and not (probabilities or notices or extras) and loaded.has_few_classes
    key = (type(cells), values.item()) if is_plain else None
    reply = loaded.plain_replies.get(key)
    if reply is None:
        answer = {"values": values, "probabilities": shares, "ids": ids, **extras}
        reply = _reply(api.PredictResponse, loaded, cells, answer, notices)
        if is_plain:
            loaded.plain_replies[key] = reply
    _note_cost(loaded, len(values), started)
    return reply


def _rule(decision: api.Decision, loaded: Loaded) -> Rule:
    sent, last = decision.SerializeToString(deterministic=True), loaded.last_rule
    if last is None or last[0] != sent:
        last = loaded.last_rule = sent, loaded.model.rule(messages.to_policy(decision))
    return last[1]


def neighbors(request: api.NeighborsRequest, loaded: Loaded) -> api.NeighborsResponse:
    started, model, first_row = time.perf_counter(), loaded.model, request.first_row & _ROW_MASK
    names, cells = read_table(request.table, first_row)
    k, radius = optional(request, "k"), optional(request, "radius")
    width = len(model.record.columns) + len(model.record.keep) + 2 if request.rows else 1
    _check_reply(len(cells), model.neighbor_count(k, radius) * width)
    answer = model.neighbors(RawTable(names, cells, first_row), k, radius, request.rows)._asdict()
    rows, notices = answer.pop("rows"), answer.pop("notices")
    reply = _reply(api.NeighborsResponse, loaded, cells, answer, notices)
    if rows is not None:
        is_arrow = isinstance(cells, pa.Table)
        stored = rows if is_arrow else [list(row) for row in zip(*rows.to_pydict().values(), strict=True)]
        write_table(reply.rows, tuple(rows.column_names), stored)
    _note_cost(loaded, len(cells), started)
    return reply


def _check_reply(rows: int, width: int) -> None:
    if rows * width > MAX_REPLY_CELLS:
        raise ResourceExhausted(
            f"The reply would have {rows:,} x {width:,} cells; the limit is {MAX_REPLY_CELLS:,}. Send fewer rows."
        )


def _reply(kind: type[R], loaded: Loaded, form: Cells, answer: Answer, notices: list[Notice]) -> R:
    reply = kind.FromString(loaded.reply_head)
    present = {name: array for name, array in answer.items() if array is not None}
    write_answer(reply, form, present, loaded.model.record.classes)
    if notices:
        reply.warnings.extend(messages.warnings(notices))
    return reply


def _note_cost(loaded: Loaded, rows: int, started: float) -> None:
    if 0 < rows <= _QUICK_ROWS:
        # It falls at once and rises slowly, since most slow calls were only interrupted.
        cost, usual = (time.perf_counter() - started) / rows, loaded.seconds_per_row
        loaded.seconds_per_row = cost if cost < usual else 0.9 * usual + 0.1 * cost
