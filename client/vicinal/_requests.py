"""This module builds request messages from the SDK's arguments, and names the argument that does not fit."""

import getpass
import socket
import uuid
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from vicinal.errors import InvalidArgument
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.decisions import write_by_class, write_costs
from vicinal.wire.values import write_value


def build_request[M](message_class: type[M], **fields: Any) -> M:
    """Build a message, with a new request id and the caller's name if it takes them."""
    known_fields = message_class.DESCRIPTOR.fields_by_name  # type: ignore[attr-defined]
    if "request_id" in known_fields:
        fields["request_id"] = uuid.uuid4().hex
    if "actor" in known_fields:
        fields["actor"] = _actor()
    check_fields(message_class, fields)
    return message_class(**fields)


def check_fields(message_class: type[Any], fields: Mapping[str, Any]) -> None:
    """Try each field alone, so that the error names the one that has the wrong type."""
    for name, value in fields.items():
        try:
            message_class(**{name: value})
        except TypeError, ValueError:
            raise InvalidArgument(f"`{name}` cannot be {value!r}.") from None


def _actor() -> str:
    """Return who is calling, for the registry's history."""
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except KeyError, OSError:
        return socket.gethostname()


def tags_as_text(tags: Mapping[str, Any] | None) -> dict[str, str]:
    """Return the tags with their values as text, and without those that are None."""
    return {key: str(value) for key, value in (tags or {}).items() if value is not None}


def build_decision(priors: Any, costs: Any, reject_cost: Any) -> api.Decision | None:
    """Build the message for a decision rule, or return None if no part of one is given."""
    message = api.Decision()
    try:
        write_by_class(message.priors, priors)
    except TypeError, ValueError:
        raise _unreadable("priors", "'uniform', or as {'good': 0.9, 'bad': 0.1}") from None
    try:
        write_costs(message.costs, costs)
    except TypeError, ValueError:
        raise _unreadable("costs", "costs[true][decided], as {'bad': {'good': 5}}") from None
    if reject_cost is not None:
        try:
            message.reject_cost = reject_cost
        except TypeError, ValueError:
            raise _unreadable("reject_cost", "a number") from None
    return message if message.ListFields() else None


def _unreadable(argument: str, form: str) -> InvalidArgument:
    return InvalidArgument(f"`{argument}` cannot be read. Write it as {form}.")


def predict_fields(
    probabilities: bool = False,
    priors: Any = None,
    costs: Any = None,
    reject_cost: float | None = None,
    interval: float | None = None,
    likelihoods: bool = False,
) -> dict[str, Any]:
    """Return the fields of a `PredictRequest` for the options of `predict`."""
    fields: dict[str, Any] = {"probabilities": bool(probabilities), "likelihoods": bool(likelihoods)}
    # Most calls set none of these, and skip the cost of checking them.
    if priors is not None or costs is not None or reject_cost is not None or interval is not None:
        fields["decision"] = build_decision(priors, costs, reject_cost)
        fields["interval"] = interval
        check_fields(api.PredictRequest, fields)
    return fields


def build_class_weights(class_weights: Any) -> api.ByClass | None:
    if class_weights is None:
        return None
    message = api.ByClass()
    try:
        write_by_class(message, class_weights)
    except TypeError, ValueError:
        raise InvalidArgument("The class weights cannot be read. Write 'balanced', or {'bad': 5}.") from None
    return message


def build_train_request(
    params: Mapping[str, Any] | None, column_types: Mapping[str, Any] | None, validation: Any, **fields: Any
) -> api.TrainRequest:
    """Build a `TrainRequest` that has everything but its table."""
    for name in ("features", "keep"):
        if isinstance(fields[name], str):
            raise InvalidArgument(f"`{name}` is a list of names. Write [{fields[name]!r}].")
    columns = [_build_column(name, column_type) for name, column_type in (column_types or {}).items()]
    message = build_request(api.TrainRequest, column_types=columns, **fields, **_validation_fields(validation))
    for name, value in (params or {}).items():
        try:
            write_value(message.params[name], value)
        except (TypeError, ValueError) as error:
            raise InvalidArgument(f"Parameter {name!r} cannot be {value!r}: {error}.") from None
    return message


def _build_column(name: str, column_type: Any) -> api.Column:
    """Declare a column by a type's name, or by an ordinal's order: a list, ("ordinal", list) or {"ordinal": list}."""
    if isinstance(column_type, str):
        return api.Column(name=str(name), type=column_type)
    order = column_type.get("ordinal") if isinstance(column_type, Mapping) else column_type
    if not isinstance(order, Sequence):
        raise InvalidArgument(f"The type of column {name!r} must be a type's name, or a list of its values in order.")
    if len(order) == 2 and order[0] == "ordinal" and isinstance(order[1], list | tuple):
        order = order[1]
    return api.Column(name=str(name), type="ordinal", categories=map(str, order))


def _validation_fields(validation: Any) -> dict[str, Any]:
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
