"""Conversions from a request's fields to what the models take."""

from typing import Any, get_args

from vicinal.errors import InvalidArgument
from vicinal.files.options import read_options
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import optional, read_map
from vicinal_models.core.errors import quote, quote_all, suggest
from vicinal_models.core.schema import Column, Kind
from vicinal_models.core.task import TaskName
from vicinal_models.evaluation.decision import DecisionPolicy
from vicinal_models.evaluation.splitters import Validation
from vicinal_models.training.spec import TrainingSpec

_MAX_SKIP_REASONS = 10
_MAX_SKIP_REASON_LENGTH = 60


def to_training_spec(request: api.TrainRequest) -> TrainingSpec:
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
        validation=_to_validation(request),
        policy=to_policy(request.decision),
        calibrate=optional(request, "calibrate"),
        weight_column=optional(request, "weight_column"),
        group_column=optional(request, "group_column"),
        time_column=optional(request, "time_column"),
        class_weights=_by_class(request, "class_weights", ("balanced",)),
        reading=read_options(optional(request, "decimal"), optional(request, "date_order"), request.missing),
        rows_skipped=rows_skipped(request),
    )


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


def rows_skipped(request: api.TrainRequest | api.AddRowsRequest) -> dict[str, int]:
    """Return how many rows of the caller's file are not in the request's table, by the reason."""
    reasons = request.rows_skipped
    if len(reasons) > _MAX_SKIP_REASONS or any(len(reason) > _MAX_SKIP_REASON_LENGTH for reason in reasons):
        raise InvalidArgument(
            f"`rows_skipped` takes {_MAX_SKIP_REASONS} reasons, of up to {_MAX_SKIP_REASON_LENGTH} characters."
        )
    return dict(sorted(reasons.items()))


def one_of(word: str, known: tuple[str, ...], what: str) -> Any:
    """Return a caller's word if it is a known one. `what` names its kind for the error, as in "column type"."""
    if word not in known:
        raise InvalidArgument(f"There is no {what} {quote(word)}. {suggest(word, known)}")
    return word


def _to_validation(request: api.TrainRequest) -> Validation:
    field = request.WhichOneof("validation")
    if field is None:
        return "auto"
    if field == "skip_validation":
        return None if request.skip_validation else "auto"
    return getattr(request, field)


def _to_column(message: api.Column) -> Column:
    kind = one_of(message.type, get_args(Kind), "column type")
    return Column(name=message.name, kind=kind, categories=tuple(message.categories) if kind == "ordinal" else ())


def _by_class(message: Any, field: str, rules: tuple[str, ...]) -> Any:
    """Read a field that has either a number for each class or the name of one of the `rules`. Unset, it is None."""
    given = optional(message, field)
    if given is None:
        return None
    if bool(given.rule) == bool(given.values):
        raise InvalidArgument(f"`{field}` needs either a number for each class, or a rule: {quote_all(rules)}.")
    if given.rule:
        return one_of(given.rule, rules, f"rule for `{field}`")
    return dict(sorted(given.values.items()))
