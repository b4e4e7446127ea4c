"""The handlers of Predict and Neighbors."""

import pyarrow as pa

from vicinal.errors import ResourceExhausted
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.answers import Answer, write_answer
from vicinal.wire.tables import Cells, Loop, write_table
from vicinal.wire.values import optional
from vicinal_models.compute.pacing import with_checkpoints
from vicinal_models.core.errors import DataWarning
from vicinal_models.core.table import RawTable
from vicinal_models.evaluation.decision import DecisionRule
from vicinal_models.serving.predicting import Prediction, predict_rows
from vicinal_models.serving.searching import find_neighbors, neighbor_count
from vicinal_server.handlers.model_rpc import ModelRpc, read_raw_table, ref_and_revision
from vicinal_server.messages import incoming, outgoing
from vicinal_server.serving.demand import MAX_EVENT_LOOP_ROWS, Demand, demand_of, form_and_rows, next_power_of_two
from vicinal_server.serving.loaded_model import CachedRule, LoadedModel

# The limit on rows x k, or on rows x classes where probabilities are asked for.
MAX_REPLY_CELLS = 2**23

_STORED_ROWS_AT_ONCE = 1024


def predict_and_count(
    loaded: LoadedModel,
    raw: RawTable,
    probabilities: bool,
    decision: api.Decision | None,
    interval: float | None,
    likelihoods: bool,
) -> Prediction:
    """Predict for a caller's rows, and add them to the version's metrics. Predict and ModelInfer both do this."""
    model = loaded.model
    if probabilities or likelihoods:
        arrays_by_class = 2 if probabilities and likelihoods else 1
        _check_reply_size(len(raw.cells), len(model.record.classes) * arrays_by_class)
    rule = None if decision is None else _decision_rule(decision, loaded)
    prediction = predict_rows(model, raw, probabilities, rule, interval, likelihoods)
    if loaded.counters is not None:
        loaded.counters.add(prediction.table.values, prediction.estimate.values, prediction.warnings)
    return prediction


def _decision_rule(decision: api.Decision, loaded: LoadedModel) -> DecisionRule:
    """Return the rule for a call's own decision policy. The latest is kept, since a caller tends to repeat it."""
    message = decision.SerializeToString(deterministic=True)
    cached = loaded.last_rule
    if cached is None or cached.message != message:
        cached = CachedRule(message, loaded.model.rule(incoming.to_policy(decision)))
        loaded.last_rule = cached
    return cached.rule


def _predict_demand(request: api.PredictRequest, size: int) -> Demand:
    form, rows = form_and_rows(request.table, size)
    has_interval = request.HasField("interval")
    has_decision = request.HasField("decision")
    kind = ("Predict", form, request.probabilities, request.likelihoods, has_interval, has_decision)
    return demand_of(kind, rows, size)


def _predict(request: api.PredictRequest, loaded: LoadedModel) -> api.PredictResponse:
    raw = read_raw_table(request)
    probabilities = request.probabilities
    # This is `optional`, written out, since each call of a function shows in the time of one row.
    decision = request.decision if request.HasField("decision") else None
    interval = request.interval if request.HasField("interval") else None
    prediction = predict_and_count(loaded, raw, probabilities, decision, interval, request.likelihoods)

    values = prediction.estimate.values
    has_more_than_values = probabilities or prediction.warnings or prediction.extras or prediction.ids is not None
    if len(values) != 1 or has_more_than_values or not loaded.caches_replies:
        return _predict_reply(loaded, raw.cells, prediction)
    key = (type(raw.cells), values.item())
    reply = loaded.cached_replies.get(key)
    if reply is None:
        reply = _predict_reply(loaded, raw.cells, prediction)
        loaded.cached_replies[key] = reply
    return reply


def _predict_reply(loaded: LoadedModel, form: Cells, prediction: Prediction) -> api.PredictResponse:
    estimate = prediction.estimate
    answer = {
        "values": estimate.values,
        "probabilities": estimate.probabilities,
        "ids": prediction.ids,
        **prediction.extras,
    }
    # A call that is stopped on the event loop runs again, and would count its rows twice. So it has no checkpoint here.
    loop: Loop = with_checkpoints if len(estimate.values) > MAX_EVENT_LOOP_ROWS else iter
    return _build_reply(api.PredictResponse, loaded, form, answer, prediction.warnings, loop)


def _neighbors_demand(request: api.NeighborsRequest, size: int) -> Demand:
    form, rows = form_and_rows(request.table, size)
    k = next_power_of_two(request.k) if request.HasField("k") else None
    has_radius = request.HasField("radius")
    is_predictable = not (has_radius or request.rows)
    return demand_of(("Neighbors", form, k, request.rows, has_radius), rows, size, is_predictable)


def _neighbors(request: api.NeighborsRequest, loaded: LoadedModel) -> api.NeighborsResponse:
    model = loaded.model
    raw = read_raw_table(request)
    k = optional(request, "k")
    radius = optional(request, "radius")
    cells_per_neighbor = 1
    if request.rows:
        # A stored row has its features, its kept columns, its id and its target.
        cells_per_neighbor = len(model.record.columns) + len(model.record.keep) + 2
    _check_reply_size(len(raw.cells), neighbor_count(model, k, radius) * cells_per_neighbor)

    answer = find_neighbors(model, raw, k, radius, request.rows)._asdict()
    stored_rows = answer.pop("rows")
    warnings = answer.pop("warnings")
    reply = _build_reply(api.NeighborsResponse, loaded, raw.cells, answer, warnings, with_checkpoints)
    if stored_rows is not None:
        _write_stored_rows(reply, stored_rows, as_arrow=isinstance(raw.cells, pa.Table))
    return reply


def _write_stored_rows(reply: api.NeighborsResponse, rows: pa.Table, *, as_arrow: bool) -> None:
    names = tuple(rows.column_names)
    if as_arrow:
        write_table(reply.rows, names, rows)
        return
    write_table(reply.rows, names, [])
    for batch in with_checkpoints(rows.to_batches(_STORED_ROWS_AT_ONCE)):
        columns = batch.to_pydict().values()
        write_table(reply.rows, None, [list(row) for row in zip(*columns, strict=True)])


def _check_reply_size(rows: int, cells_per_row: int) -> None:
    if rows * cells_per_row > MAX_REPLY_CELLS:
        raise ResourceExhausted(
            f"The reply would have {rows:,} x {cells_per_row:,} cells; the limit is {MAX_REPLY_CELLS:,}. "
            "Send fewer rows."
        )


def _build_reply[R: (api.PredictResponse, api.NeighborsResponse)](
    reply_class: type[R], loaded: LoadedModel, form: Cells, answer: Answer, warnings: list[DataWarning], loop: Loop
) -> R:
    """Build a reply that has the arrays in the same form as the request's cells, `form`."""
    reply = reply_class.FromString(loaded.reply_prefix)
    present = {name: array for name, array in answer.items() if array is not None}
    write_answer(reply, form, present, loaded.model.record.classes, loop)
    if warnings:
        reply.warnings.extend(outgoing.from_warnings(warnings))
    return reply


PREDICT = ModelRpc(ref_and_revision, _predict_demand, _predict)
NEIGHBORS = ModelRpc(ref_and_revision, _neighbors_demand, _neighbors)
