"""From a request's fields to what the models take."""

from typing import Any, get_args

from vicinal.errors import InvalidArgument
from vicinal.files.options import read_options
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import optional, read_map
from vicinal_formats.format import ReadOptions
from vicinal_models.core.errors import quote, quote_all, suggest
from vicinal_models.core.schema import Column, Kind
from vicinal_models.core.task import TaskName
from vicinal_models.evaluation.decision import DecisionPolicy
from vicinal_models.training.spec import TrainingSpec

_MOST_REASONS, _LONGEST_REASON = 10, 60


def to_training_spec(request: api.TrainRequest) -> TrainingSpec:
    validation: Any = "auto"
    if kind := request.WhichOneof("validation"):
        validation = getattr(request, kind)
        if kind == "skip_validation":
            validation = None if validation else "auto"
    return TrainingSpec(
        target=optional(request, "target"),
        keep=tuple(request.keep),
        select_features=request.select_features,
        algorithm=request.algorithm or "knn",
        params=read_map(request.params),
        task=one_of(request.task, get_args(TaskName), "task") if request.task else None,
        features=tuple(request.features),
        column_types={column.name: _to_column(column) for column in request.column_types},
        id_column=optional(request, "id_column"),
        validation=validation,
        policy=to_policy(request.decision),
        calibrate=optional(request, "calibrate"),
        weight_column=optional(request, "weight_column"),
        group_column=optional(request, "group_column"),
        time_column=optional(request, "time_column"),
        class_weights=_by_class(request, "class_weights", ("balanced",)),
        reading=_to_options(request),
        rows_skipped=rows_skipped(request),
    )


def _to_options(request: api.TrainRequest) -> ReadOptions:
    return read_options(optional(request, "decimal"), optional(request, "date_order"), request.missing)


def rows_skipped(request: api.TrainRequest | api.AddRowsRequest) -> dict[str, int]:
    reasons = request.rows_skipped
    if len(reasons) > _MOST_REASONS or any(len(reason) > _LONGEST_REASON for reason in reasons):
        raise InvalidArgument(f"`rows_skipped` takes {_MOST_REASONS} reasons, of up to {_LONGEST_REASON} characters.")
    return dict(sorted(reasons.items()))


def to_policy(message: api.Decision) -> DecisionPolicy:
    costs: dict[str, dict[str, float]] = {}
    for entry in message.costs.entries:
        if not entry.HasField("cost"):
            raise InvalidArgument("Each entry of `costs` needs `truth`, `decided` and `cost`.")
        costs.setdefault(entry.truth, {})[entry.decided] = entry.cost
    return DecisionPolicy(
        priors=_by_class(message, "priors", ("uniform", "training")),
        costs=costs if message.HasField("costs") else None,
        reject_cost=optional(message, "reject_cost"),
    )


def _by_class(message: Any, field: str, rules: tuple[str, ...]) -> Any:
    given = optional(message, field)
    if given is None:
        return None
    if bool(given.rule) == bool(given.values):
        raise InvalidArgument(f"`{field}` needs either a number for each class, or a rule: {quote_all(rules)}.")
    return one_of(given.rule, rules, f"rule for `{field}`") if given.rule else dict(sorted(given.values.items()))


def one_of(word: str, known: tuple[str, ...], what: str) -> Any:
    if word not in known:
        raise InvalidArgument(f"There is no {what} {quote(word)}. {suggest(word, known)}")
    return word


def _to_column(message: api.Column) -> Column:
    kind = one_of(message.type, get_args(Kind), "column type")
    return Column(name=message.name, kind=kind, categories=tuple(message.categories) if kind == "ordinal" else ())
