"""Predict and Neighbors on a loaded model, from request to reply."""

import time
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from vicinal.errors import ResourceExhausted
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.answers import Answer, write_answer
from vicinal.wire.tables import Cells, read_table, write_table
from vicinal.wire.values import optional
from vicinal_models.decision import Rule
from vicinal_models.model import Prediction
from vicinal_models.problems import Notice
from vicinal_models.schema import RawTable
from vicinal_server import messages
from vicinal_server.cache import Loaded

R = TypeVar("R", api.PredictResponse, api.NeighborsResponse)

# Rows x k, or rows x classes where probabilities are asked for.
MAX_REPLY_CELLS = 2**23

_ROW_MASK = 2**31 - 1
_QUICK_ROWS = 256
_QUICK_SECONDS = 0.0003


class Question(NamedTuple):
    """A call that one loaded model answers."""

    # The reference, and the registry's revision that it must be resolved at.
    ref_of: Callable[[Any], tuple[str, int]]
    # Whether answering costs so little that handing it to a thread would cost more than it spares.
    is_quick: Callable[[Any, Loaded], bool]
    # The reply may be shared with other calls, and must not be changed.
    answer: Callable[[Any, Loaded], Any]


ref_and_revision = attrgetter("ref", "min_revision")


def are_quick(rows: int, loaded: Loaded) -> bool:
    return 0 < rows <= _QUICK_ROWS and rows * loaded.seconds_per_row < _QUICK_SECONDS


def _is_quick(request: api.PredictRequest | api.NeighborsRequest, loaded: Loaded) -> bool:
    table = request.table
    shape = table.matrix.shape
    # An Arrow table counts 0 rows here: its size is not known until it is read.
    rows = shape[0] if shape else len(table.rows)
    if isinstance(request, api.NeighborsRequest):
        if request.rows or request.HasField("radius"):
            return False
        rows *= 1 + max(request.k, 0) // 16
    return are_quick(rows, loaded)


def predicted(
    loaded: Loaded,
    raw: RawTable,
    probabilities: bool,
    decision: api.Decision | None,
    interval: float | None,
    likelihoods: bool,
) -> Prediction:
    started, model = time.perf_counter(), loaded.model
    if probabilities or likelihoods:
        check_reply(len(raw.cells), len(model.record.classes) * (probabilities + likelihoods))
    rule = None if decision is None else _rule(decision, loaded)
    found = model.predict(raw, probabilities, rule, interval, likelihoods)
    if loaded.tally:
        loaded.tally.add(found.encoded, found.estimate.values, found.notices)
    _note_cost(loaded, len(raw.cells), started)
    return found


def _predict(request: api.PredictRequest, loaded: Loaded) -> api.PredictResponse:
    raw, probabilities = raw_table(request), request.probabilities
    decision, interval = optional(request, "decision"), optional(request, "interval")
    (values, shares), ids, notices, extras, _ = predicted(
        loaded, raw, probabilities, decision, interval, request.likelihoods
    )
    # The commonest reply is one label and nothing else, and there are few of those: each is built once.
    is_plain = len(values) == 1 and ids is None and not (probabilities or notices or extras) and loaded.has_few_classes
    key = (type(raw.cells), values.item()) if is_plain else None
    reply = loaded.plain_replies.get(key)
    if reply is None:
        answer = {"values": values, "probabilities": shares, "ids": ids, **extras}
        reply = _reply(api.PredictResponse, loaded, raw.cells, answer, notices)
        if is_plain:
            loaded.plain_replies[key] = reply
    return reply


def raw_table(request: Any) -> RawTable:
    first_row = request.first_row & _ROW_MASK
    return RawTable(*read_table(request.table, first_row), first_row)


def _rule(decision: api.Decision, loaded: Loaded) -> Rule:
    sent, last = decision.SerializeToString(deterministic=True), loaded.last_rule
    if last is None or last[0] != sent:
        last = loaded.last_rule = sent, loaded.model.rule(messages.to_policy(decision))
    return last[1]


def _neighbors(request: api.NeighborsRequest, loaded: Loaded) -> api.NeighborsResponse:
    started, model, raw = time.perf_counter(), loaded.model, raw_table(request)
    cells = raw.cells
    k, radius = optional(request, "k"), optional(request, "radius")
    width = len(model.record.columns) + len(model.record.keep) + 2 if request.rows else 1
    check_reply(len(cells), model.neighbor_count(k, radius) * width)
    answer = model.neighbors(raw, k, radius, request.rows)._asdict()
    rows, notices = answer.pop("rows"), answer.pop("notices")
    reply = _reply(api.NeighborsResponse, loaded, cells, answer, notices)
    if rows is not None:
        is_arrow = isinstance(cells, pa.Table)
        stored = rows if is_arrow else [list(row) for row in zip(*rows.to_pydict().values(), strict=True)]
        write_table(reply.rows, tuple(rows.column_names), stored)
    _note_cost(loaded, len(cells), started)
    return reply


PREDICT = Question(ref_and_revision, _is_quick, _predict)
NEIGHBORS = Question(ref_and_revision, _is_quick, _neighbors)


def check_reply(rows: int, width: int) -> None:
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
