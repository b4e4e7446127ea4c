"""Predict and Neighbors on a loaded model, from request to reply."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from vicinal.errors import ResourceExhausted
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.answers import Answer, write_answer
from vicinal.wire.tables import Cells, Loop, read_table, write_table
from vicinal.wire.values import optional
from vicinal_models.compute.pacing import with_checkpoints
from vicinal_models.core.errors import DataWarning
from vicinal_models.core.table import RawTable
from vicinal_models.evaluation.decision import DecisionRule
from vicinal_models.serving.predicting import Prediction, predict_rows
from vicinal_models.serving.searching import find_neighbors, neighbor_count
from vicinal_server.messages import incoming, outgoing
from vicinal_server.serving.demand import MAX_EVENT_LOOP_ROWS, Demand, demand_of, form_and_rows, next_power_of_two
from vicinal_server.serving.loaded_model import LoadedModel

R = TypeVar("R", api.PredictResponse, api.NeighborsResponse)

# Rows x k, or rows x classes where probabilities are asked for.
MAX_REPLY_CELLS = 2**23

_ROW_MASK = 2**31 - 1
_STORED_ROWS_AT_ONCE = 1024


class Question(NamedTuple):
    """A call that one loaded model answers."""

    # The reference, and the registry's revision that it must be resolved at.
    ref_of: Callable[[Any], tuple[str, int]]
    # From the request and its size in bytes.
    demand: Callable[[Any, int], Demand]
    # The reply may be shared with other calls, and must not be changed.
    answer: Callable[[Any, LoadedModel], Any]


ref_and_revision = attrgetter("ref", "min_revision")


def _predict_demand(request: api.PredictRequest, size: int) -> Demand:
    form, rows = form_and_rows(request.table, size)
    has = request.HasField
    return demand_of(
        ("Predict", form, request.probabilities, request.likelihoods, has("interval"), has("decision")), rows, size
    )


def _neighbors_demand(request: api.NeighborsRequest, size: int) -> Demand:
    form, rows = form_and_rows(request.table, size)
    k, has_radius = next_power_of_two(request.k) if request.HasField("k") else None, request.HasField("radius")
    return demand_of(("Neighbors", form, k, request.rows, has_radius), rows, size, not (has_radius or request.rows))


def predicted(
    loaded: LoadedModel,
    raw: RawTable,
    probabilities: bool,
    decision: api.Decision | None,
    interval: float | None,
    likelihoods: bool,
) -> Prediction:
    model = loaded.model
    if probabilities or likelihoods:
        check_reply(len(raw.cells), len(model.record.classes) * (probabilities + likelihoods))
    rule = None if decision is None else _rule(decision, loaded)
    found = predict_rows(model, raw, probabilities, rule, interval, likelihoods)
    if loaded.counters:
        loaded.counters.add(found.table.values, found.estimate.values, found.warnings)
    return found


def _predict(request: api.PredictRequest, loaded: LoadedModel) -> api.PredictResponse:
    raw, probabilities = raw_table(request), request.probabilities
    decision, interval = optional(request, "decision"), optional(request, "interval")
    (values, shares), ids, warnings, extras, _ = predicted(
        loaded, raw, probabilities, decision, interval, request.likelihoods
    )
    # The commonest reply is one label and nothing else, and there are few of those: each is built once.
    is_plain = len(values) == 1 and ids is None and not (probabilities or warnings or extras) and loaded.caches_replies
    key = (type(raw.cells), values.item()) if is_plain else None
    reply = loaded.cached_replies.get(key)
    if reply is None:
        answer = {"values": values, "probabilities": shares, "ids": ids, **extras}
        # A call that is stopped on the event loop runs again, so it may not stop now that its rows are tallied.
        loop: Loop = with_checkpoints if len(values) > MAX_EVENT_LOOP_ROWS else iter
        reply = _reply(api.PredictResponse, loaded, raw.cells, answer, warnings, loop)
        if is_plain:
            loaded.cached_replies[key] = reply
    return reply


def raw_table(request: Any) -> RawTable:
    first_row = request.first_row & _ROW_MASK
    return RawTable(*read_table(request.table, first_row, with_checkpoints), first_row)


def _rule(decision: api.Decision, loaded: LoadedModel) -> DecisionRule:
    sent, last = decision.SerializeToString(deterministic=True), loaded.last_rule
    if last is None or last[0] != sent:
        last = loaded.last_rule = sent, loaded.model.rule(incoming.to_policy(decision))
    return last[1]


def _neighbors(request: api.NeighborsRequest, loaded: LoadedModel) -> api.NeighborsResponse:
    model, raw = loaded.model, raw_table(request)
    cells = raw.cells
    k, radius = optional(request, "k"), optional(request, "radius")
    width = len(model.record.columns) + len(model.record.keep) + 2 if request.rows else 1
    check_reply(len(cells), neighbor_count(model, k, radius) * width)
    answer = find_neighbors(model, raw, k, radius, request.rows)._asdict()
    rows, warnings = answer.pop("rows"), answer.pop("warnings")
    reply = _reply(api.NeighborsResponse, loaded, cells, answer, warnings, with_checkpoints)
    if rows is not None:
        _write_stored_rows(reply, rows, isinstance(cells, pa.Table))
    return reply


def _write_stored_rows(reply: api.NeighborsResponse, rows: pa.Table, as_arrow: bool) -> None:
    if as_arrow:
        write_table(reply.rows, tuple(rows.column_names), rows)
        return
    write_table(reply.rows, tuple(rows.column_names), [])
    for part in with_checkpoints(rows.to_batches(_STORED_ROWS_AT_ONCE)):
        write_table(reply.rows, None, [list(row) for row in zip(*part.to_pydict().values(), strict=True)])


PREDICT = Question(ref_and_revision, _predict_demand, _predict)
NEIGHBORS = Question(ref_and_revision, _neighbors_demand, _neighbors)


def check_reply(rows: int, width: int) -> None:
    if rows * width > MAX_REPLY_CELLS:
        raise ResourceExhausted(
            f"The reply would have {rows:,} x {width:,} cells; the limit is {MAX_REPLY_CELLS:,}. Send fewer rows."
        )


def _reply(
    kind: type[R], loaded: LoadedModel, form: Cells, answer: Answer, warnings: list[DataWarning], loop: Loop
) -> R:
    reply = kind.FromString(loaded.reply_prefix)
    present = {name: array for name, array in answer.items() if array is not None}
    write_answer(reply, form, present, loaded.model.record.classes, loop)
    if warnings:
        reply.warnings.extend(outgoing.from_warnings(warnings))
    return reply
