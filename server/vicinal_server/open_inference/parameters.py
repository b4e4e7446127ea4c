"""The parameters of a ModelInfer request and of its tensors. One that would be ignored is refused."""

from contextlib import suppress
from typing import Any

from vicinal.errors import InvalidArgument
from vicinal.v1 import model_service_pb2 as api
from vicinal_models.core.errors import quote, quote_all

_REQUEST_OPTIONS = ("reject_cost", "interval")
# Stock clients send these unasked. They are about HTTP bodies and streams, and mean nothing to a unary gRPC call.
_HARMLESS = {"binary_data", "binary_data_output", "binary_data_size", "triton_enable_empty_final_response"}

# The content types of MLServer's codecs whose tensors hold plain values.
_PLAIN_CONTENT_TYPES = ("np", "pd", "str", "datetime")
# Its pandas codec writes each cell as JSON, in a column of text that has a missing value.
_JSON_CONTENT_TYPE = "pd_json"
_INPUT_CONTENT_TYPES = (*_PLAIN_CONTENT_TYPES, _JSON_CONTENT_TYPE)


def read_options(request: Any) -> tuple[api.Decision | None, float | None]:
    """Check all of a request's parameters, and return its decision policy and its interval's level, if it has them."""
    for tensor in request.inputs[:]:
        if tensor.parameters:
            _check_parameters(tensor.parameters, f"input {quote(tensor.name)}", (), _INPUT_CONTENT_TYPES)
    for tensor in request.outputs[:]:
        if tensor.parameters:
            _check_parameters(tensor.parameters, f"output {quote(tensor.name)}", (), _PLAIN_CONTENT_TYPES)
    if not request.parameters:
        return None, None
    _check_parameters(request.parameters, "the request", _REQUEST_OPTIONS, _PLAIN_CONTENT_TYPES)
    reject_cost = _read_number(request.parameters, "reject_cost")
    decision = None if reject_cost is None else api.Decision(reject_cost=reject_cost)
    return decision, _read_number(request.parameters, "interval")


def holds_json(tensor: Any) -> bool:
    """Tell whether each of a tensor's texts is a JSON value."""
    parameters = tensor.parameters
    return "content_type" in parameters and parameters["content_type"].string_param == _JSON_CONTENT_TYPE


def _check_parameters(parameters: Any, owner: str, options: tuple[str, ...], content_types: tuple[str, ...]) -> None:
    """Refuse all but the given options and content types. `owner` names what has the parameters, for the error."""
    for name in parameters:
        if name == "content_type":
            content_type = parameters[name].string_param
            if content_type not in content_types:
                raise InvalidArgument(
                    f"The content_type {quote(content_type)} of {owner} is not supported. "
                    f"These are: {quote_all(content_types)}."
                )
        elif name not in options and name not in _HARMLESS:
            raise InvalidArgument(
                f"The parameter {quote(name)} of {owner} is not supported. "
                f"A request may have: {quote_all(_REQUEST_OPTIONS)}."
            )


def _read_number(parameters: Any, name: str) -> float | None:
    """Return a parameter that is a number, or text that spells one. It is None if absent."""
    if name not in parameters:
        return None
    parameter = parameters[name]
    field = parameter.WhichOneof("parameter_choice")
    if field not in (None, "bool_param"):
        with suppress(ValueError):
            return float(getattr(parameter, field))
    raise InvalidArgument(f"The parameter {quote(name)} must be a number.")
