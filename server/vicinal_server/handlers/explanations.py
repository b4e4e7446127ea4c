"""The handler of Explain."""

from collections.abc import Sequence
from typing import Any

from vicinal.errors import ResourceExhausted
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import write_table
from vicinal.wire.values import Array, write_map, write_scalar, write_scalars
from vicinal_models.algorithms.capabilities import MAX_LISTED_NEIGHBORS
from vicinal_models.compute.pacing import with_checkpoints
from vicinal_models.core.task import Label
from vicinal_models.serving.explaining import Explained, explain, predictions_per_row
from vicinal_models.serving.model import Model
from vicinal_models.storage.record import Record
from vicinal_server.handlers.model_rpc import ModelRpc, read_raw_table, ref_and_revision
from vicinal_server.messages import outgoing
from vicinal_server.serving.demand import Demand, demand_of, form_and_rows
from vicinal_server.serving.loaded_model import LoadedModel

MAX_REPLY_CELLS = 2**20
# A model that cannot explain itself is explained by predicting for perturbed copies of each row. These limit those.
MAX_PERTURBED_ROWS = 2**20
MAX_PERTURBED_CELLS = 2**29

# A row's evidence is reckoned as a list of neighbours. A model that has no `k` is taken to list a few items too.
_CELLS_PER_LISTED_ITEM = 4
_DEFAULT_LISTED_ITEMS = 4


def _demand(request: api.ExplainRequest, size: int) -> Demand:
    form, rows = form_and_rows(request.table, size)
    return demand_of(("Explain", form), rows, size, is_predictable=False)


def _explain(request: api.ExplainRequest, loaded: LoadedModel) -> api.ExplainResponse:
    model = loaded.model
    raw = read_raw_table(request)
    max_rows = _max_rows(model)
    if len(raw.cells) > max_rows:
        raise ResourceExhausted(f"This model can explain at most {max_rows:,} rows in one call. Send fewer.")
    explained = explain(model, raw)

    classes = model.record.classes
    reply = api.ExplainResponse(
        name=loaded.ref.name, version=loaded.version, method=explained.method, unit=explained.unit
    )
    reply.warnings.extend(outgoing.from_warnings(explained.warnings))
    for answer in with_checkpoints(explained.answers.tolist()):
        write_scalar(reply.rows.add().prediction, _to_prediction(answer, classes))
    rows = reply.rows[:]
    if explained.labels is not None:
        _write_labels(rows, "label", explained.labels, classes)
    if explained.rivals is not None:
        _write_labels(rows, "against", explained.rivals, classes)
    _write_contributions(reply, explained, model.record)
    if explained.evidence:
        for row, evidence in zip(with_checkpoints(rows), explained.evidence, strict=False):
            write_map(row.grounds, evidence)
    return reply


def _max_rows(model: Model) -> int:
    """Return how many rows one call may explain, by the size of its reply and by its work."""
    columns = len(model.record.columns)
    listed_items = min(getattr(model.predictor, "k", _DEFAULT_LISTED_ITEMS), MAX_LISTED_NEIGHBORS)
    by_reply_size = MAX_REPLY_CELLS // (columns + _CELLS_PER_LISTED_ITEM * listed_items)
    max_perturbed_rows = min(MAX_PERTURBED_ROWS, MAX_PERTURBED_CELLS // columns)
    by_work = max_perturbed_rows // max(predictions_per_row(model), 1)
    return min(by_reply_size, by_work)


def _to_prediction(answer: Any, classes: Sequence[Label]) -> Any:
    """Return a regressor's number, the label at a classifier's index, or None for a row that was declined."""
    if not classes:
        return answer
    return classes[answer] if answer >= 0 else None


def _write_labels(rows: list[Any], field: str, indices: Array, classes: Sequence[Label]) -> None:
    for row, index in zip(with_checkpoints(rows), indices.tolist(), strict=False):
        write_scalar(getattr(row, field), classes[index])


def _write_contributions(reply: api.ExplainResponse, explained: Explained, record: Record) -> None:
    """Write each row's score and its columns' contributions, if the explanation has those."""
    if explained.contributions is None or explained.scores is None:
        return
    names = tuple(column.name for column in record.columns)
    reply.columns.extend(names)
    write_scalars(reply.classes.values, record.classes)
    write_table(reply.inputs, names, explained.inputs())
    rows = with_checkpoints(reply.rows[:])
    for row, score, terms in zip(rows, explained.scores.tolist(), explained.contributions.tolist(), strict=True):
        row.score = score
        row.base = terms[-1]
        row.contributions.extend(terms[:-1])


EXPLAIN = ModelRpc(ref_and_revision, _demand, _explain)
