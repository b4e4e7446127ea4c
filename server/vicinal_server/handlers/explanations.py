"""Explain on a loaded model, from request to reply."""

from vicinal.errors import ResourceExhausted
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import write_table
from vicinal.wire.values import write_map, write_scalar, write_scalars
from vicinal_models.algorithms.capabilities import MAX_LISTED_NEIGHBORS
from vicinal_models.compute.pacing import with_checkpoints
from vicinal_models.serving.explaining import explain, predictions_per_row
from vicinal_server.handlers import predictions
from vicinal_server.messages import outgoing
from vicinal_server.serving.demand import Demand, demand_of, form_and_rows
from vicinal_server.serving.loaded_model import LoadedModel

MAX_REPLY_CELLS = 2**20
MAX_TRIALS, MAX_TRIAL_CELLS = 2**20, 2**29


def _explain(request: api.ExplainRequest, loaded: LoadedModel) -> api.ExplainResponse:
    model, raw = loaded.model, predictions.raw_table(request)
    columns, labels = [column.name for column in model.record.columns], model.record.classes
    trials, listed = predictions_per_row(model), 4 * min(getattr(model.predictor, "k", 4), MAX_LISTED_NEIGHBORS)
    most = min(
        MAX_REPLY_CELLS // (len(columns) + listed), min(MAX_TRIALS, MAX_TRIAL_CELLS // len(columns)) // max(trials, 1)
    )
    if len(raw.cells) > most:
        raise ResourceExhausted(f"This model can explain at most {most:,} rows in one call. Send fewer.")
    found = explain(model, raw)
    reply = api.ExplainResponse(name=loaded.ref.name, version=loaded.ref.version, method=found.method, unit=found.unit)
    reply.warnings.extend(outgoing.from_warnings(found.warnings))
    for answer in with_checkpoints(found.answers.tolist()):
        write_scalar(reply.rows.add().prediction, answer if not labels else labels[answer] if answer >= 0 else None)
    rows = reply.rows[:]
    for field, places in [("label", found.labels), ("against", found.rivals)]:
        for row, place in zip(with_checkpoints(rows), () if places is None else places.tolist(), strict=False):
            write_scalar(getattr(row, field), labels[place])
    if found.contributions is not None and found.scores is not None:
        reply.columns.extend(columns)
        write_scalars(reply.classes.values, labels)
        write_table(reply.inputs, tuple(columns), found.inputs())
        for row, score, (*shares, base) in zip(
            with_checkpoints(rows), found.scores.tolist(), found.contributions.tolist(), strict=True
        ):
            row.score, row.base = score, base
            row.contributions.extend(shares)
    for row, grounds in zip(with_checkpoints(rows), found.evidence or (), strict=False):
        write_map(row.grounds, grounds)
    return reply


def _demand(request: api.ExplainRequest, size: int) -> Demand:
    form, rows = form_and_rows(request.table, size)
    return demand_of(("Explain", form), rows, size, is_predictable=False)


EXPLAIN = predictions.Question(predictions.ref_and_revision, _demand, _explain)
