"""From the SDK's arguments to request messages."""

import getpass
import socket
import uuid
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, TypeVar

from vicinal.errors import InvalidArgument
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.decisions import write_by_class, write_decision
from vicinal.wire.values import write_value

M = TypeVar("M")


def request(kind: type[M], **fields: Any) -> M:
    """A message, with a request id and an actor if it takes them. A wrong type is named in the error."""
    known = kind.DESCRIPTOR.fields_by_name  # type: ignore[attr-defined]
    if "request_id" in known:
        fields["request_id"] = uuid.uuid4().hex
    if "actor" in known:
        fields["actor"] = _actor()
    for name, value in fields.items():
        try:
            kind(**{name: value})
        except (TypeError, ValueError):
            raise InvalidArgument(f"`{name}` cannot be {value!r}.") from None
    return kind(**fields)


def _actor() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):
        return socket.gethostname()


def tag_texts(tags: Mapping[str, Any] | None) -> dict[str, str]:
    return {key: str(value) for key, value in (tags or {}).items() if value is not None}


def decision(priors: Any, costs: Any, reject_cost: Any) -> api.Decision | None:
    message = api.Decision()
    for name, form, given in [
        ("priors", "'uniform', or as {'good': 0.9, 'bad': 0.1}", (priors, None, None)),
        ("costs", "costs[true][decided], as {'bad': {'good': 5}}", (None, costs, None)),
        ("reject_cost", "a number", (None, None, reject_cost)),
    ]:
        try:
            write_decision(message, *given)
        except (TypeError, ValueError):
            raise InvalidArgument(f"`{name}` cannot be read. Write it as {form}.") from None
    return message if message.ListFields() else None


def predict_options(
    probabilities: bool = False,
    priors: Any = None,
    costs: Any = None,
    reject_cost: float | None = None,
    interval: float | None = None,
    likelihoods: bool = False,
) -> dict[str, Any]:
    options: dict[str, Any] = {"probabilities": bool(probabilities), "likelihoods": bool(likelihoods)}
    if priors is not None or costs is not None or reject_cost is not None or interval is not None:
        options |= {"decision": decision(priors, costs, reject_cost), "interval": interval}
        request(api.PredictRequest, **options)
    return options


def by_class(class_weights: Any) -> api.ByClass | None:
    message = api.ByClass()
    try:
        write_by_class(message, class_weights)
    except (TypeError, ValueError):
        raise InvalidArgument("The class weights cannot be read. Write 'balanced', or {'bad': 5}.") from None
    return None if class_weights is None else message


def train_request(
    params: Mapping[str, Any] | None, column_types: Mapping[str, Any] | None, validation: Any, **fields: Any
) -> api.TrainRequest:
    for name in ("features", "keep"):
        if isinstance(fields[name], str):
            raise InvalidArgument(f"`{name}` is a list of names. Write [{fields[name]!r}].")
    columns = [_column(name, kind) for name, kind in (column_types or {}).items()]
    message = request(api.TrainRequest, column_types=columns, **fields, **_validation(validation))
    for name, value in (params or {}).items():
        try:
            write_value(message.params[name], value)
        except (TypeError, ValueError) as error:
            raise InvalidArgument(f"Parameter {name!r} cannot be {value!r}: {error}.") from None
    return message


def _column(name: str, kind: Any) -> api.Column:
    """`kind` is a type's name, or an ordinal's order: a list, ("ordinal", list) or {"ordinal": list}."""
    if isinstance(kind, str):
        return api.Column(name=str(name), type=kind)
    order = kind.get("ordinal") if isinstance(kind, Mapping) else kind
    if not isinstance(order, Sequence):
        raise InvalidArgument(f"The type of column {name!r} must be a type's name, or a list of its values in order.")
    if len(order) == 2 and order[0] == "ordinal" and isinstance(order[1], list | tuple):
        order = order[1]
    return api.Column(name=str(name), type="ordinal", categories=map(str, order))


def _validation(validation: Any) -> dict[str, Any]:
    if validation is None:
        return {"skip_validation": True}
    if isinstance(validation, float):
        return {"held_out_fraction": validation}
    if isinstance(validation, Integral) and not isinstance(validation, bool):
        return {"folds": int(validation)}
    if validation == "auto":
        return {}
    raise InvalidArgument(
        f"`validation` cannot be {validation!r}. Give 'auto', a held-out fraction, a number of folds, or None."
    )
