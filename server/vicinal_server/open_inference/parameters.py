"""The parameters of a ModelInfer request and of its tensors. One that would not be honoured is refused."""

from typing import Any

from vicinal.errors import InvalidArgument
from vicinal.v1 import model_service_pb2 as api
from vicinal_models.core.errors import quote, quote_all

_OPTIONS = ("reject_cost", "interval")
# Stock clients send these unasked. They are about HTTP bodies and streams, and mean nothing to a unary gRPC call.
_OF_OTHER_TRANSPORTS = {"binary_data", "binary_data_output", "binary_data_size", "triton_enable_empty_final_response"}
# MLServer's codecs, whose tensors hold plain values.
_PLAIN_CONTENT = ("np", "pd", "str", "datetime")
# Its pandas codec writes each cell as JSON, in a column of text that has a missing value.
_JSON_CONTENT = "pd_json"


def read_options(request: Any) -> tuple[api.Decision | None, float | None]:
    """The request's decision rule and interval, if it has them."""
    for tensor in request.inputs[:]:
        if tensor.parameters:
            _check(tensor.parameters, f"input {quote(tensor.name)}", contents=(*_PLAIN_CONTENT, _JSON_CONTENT))
    for tensor in request.outputs[:]:
        if tensor.parameters:
            _check(tensor.parameters, f"output {quote(tensor.name)}")
    if not request.parameters:
        return None, None
    _check(request.parameters, "the request", _OPTIONS)
    reject_cost, interval = (_number(request.parameters, name) for name in _OPTIONS)
    return None if reject_cost is None else api.Decision(reject_cost=reject_cost), interval


def holds_json(tensor: Any) -> bool:
    return "content_type" in tensor.parameters and tensor.parameters["content_type"].string_param == _JSON_CONTENT


def _check(
    parameters: Any, owner: str, options: tuple[str, ...] = (), contents: tuple[str, ...] = _PLAIN_CONTENT
) -> None:
    for name in parameters:
        if name == "content_type":
            if (content := parameters[name].string_param) not in contents:
                raise InvalidArgument(
                    f"The content_type {quote(content)} of {owner} is not supported. These are: {quote_all(contents)}."
                )
        elif name not in options and name not in _OF_OTHER_TRANSPORTS:
            raise InvalidArgument(
                f"The parameter {quote(name)} of {owner} is not supported. A request may have: {quote_all(_OPTIONS)}."
            )


def _number(parameters: Any, name: str) -> float | None:
    if name not in parameters:
        return None
    given = parameters[name]
    kind = given.WhichOneof("parameter_choice")
    try:
        return float("" if kind in (None, "bool_param") else getattr(given, kind))
    except ValueError:
        raise InvalidArgument(f"The parameter {quote(name)} must be a number.") from None
