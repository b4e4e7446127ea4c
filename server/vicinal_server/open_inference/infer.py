"""The handler of ModelInfer, which is a prediction from tensors to tensors."""

import json
from typing import Any

import numpy as np

from vicinal.errors import InvalidArgument
from vicinal.wire.values import Array
from vicinal_models.core.errors import quote, quote_all
from vicinal_models.serving.predicting import Prediction
from vicinal_models.storage.record import Record
from vicinal_server.handlers.model_rpc import ModelRpc
from vicinal_server.handlers.predictions import predict_and_count
from vicinal_server.open_inference.inputs import read_inputs
from vicinal_server.open_inference.parameters import read_options
from vicinal_server.open_inference.protocol import reply_class, to_ref
from vicinal_server.open_inference.tensors import write_tensor
from vicinal_server.serving.demand import Demand, demand_of
from vicinal_server.serving.loaded_model import LoadedModel

_InferResponse = reply_class("ModelInfer")
# MLServer's names for outputs, which work too.
_OUTPUT_ALIASES = {"predict": "prediction", "predict_proba": "probabilities"}


def decode_predictions(values: Array, record: Record, may_decline: bool) -> Array:
    """Return a regressor's numbers, or the labels at a classifier's indices.

    No number can stand for a declined row. So if there may be any, the labels go as text, and theirs is empty.
    """
    if not record.classes:
        return values
    if may_decline or isinstance(record.classes[0], str):
        # A declined row's index is -1, which picks the last text.
        texts = np.array([*map(str, record.classes), ""], object)
        return texts[values]
    return np.array(record.classes)[values]


def _ref_of(request: Any) -> tuple[str, int]:
    # The protocol has no field for a revision.
    return to_ref(request.model_name, request.model_version), 0


def _demand(request: Any, size: int) -> Demand:
    shape = request.inputs[0].shape if request.inputs else ()
    # Only the presence of outputs and parameters counts, so that callers cannot make up kinds without end.
    kind = ("ModelInfer", len(shape) == 1, bool(request.outputs), bool(request.parameters))
    return demand_of(kind, shape[0] if shape else 0, size)


def _infer(request: Any, loaded: LoadedModel) -> Any:
    decision, interval = read_options(request)
    raw_contents = request.raw_input_contents[:]
    raw = read_inputs(request.inputs[:], raw_contents, loaded.model.record)
    # From each name that the caller asks for to Vicinal's own name for that output.
    requested = {output.name: _OUTPUT_ALIASES.get(output.name, output.name) for output in request.outputs[:]}
    own_names = requested.values()
    likelihoods = "log_evidence" in own_names or "log_likelihoods" in own_names
    prediction = predict_and_count(loaded, raw, "probabilities" in own_names, decision, interval, likelihoods)

    as_raw = bool(raw_contents)
    values = prediction.estimate.values
    if len(values) != 1 or requested or prediction.extras or prediction.warnings or not loaded.caches_replies:
        reply = _build_reply(loaded, prediction, requested, as_raw)
    else:
        key = ("tensors", as_raw, values.item())
        reply = loaded.cached_replies.get(key)
        if reply is None:
            reply = _build_reply(loaded, prediction, requested, as_raw)
            loaded.cached_replies[key] = reply
    if request.id:
        # A cached reply is shared, so the id goes into a copy.
        reply = _InferResponse.FromString(reply.SerializeToString())
        reply.id = request.id
    return reply


def _build_reply(loaded: LoadedModel, prediction: Prediction, requested: dict[str, str], as_raw: bool) -> Any:
    """Build a reply with the `requested` outputs or, if there are none, with all that the prediction has."""
    record = loaded.model.record
    estimate = prediction.estimate
    labels = decode_predictions(estimate.values, record, may_decline="rejected" in prediction.extras)
    outputs = {"prediction": labels, **prediction.extras}
    if estimate.probabilities is not None:
        outputs["probabilities"] = estimate.probabilities

    reply = _InferResponse(model_name=loaded.ref.name, model_version=str(loaded.version))
    for name in requested or outputs:
        own_name = requested.get(name, name)
        if own_name not in outputs:
            raise _unknown_output(name, list(outputs), record)
        write_tensor(reply, name, outputs[own_name], as_raw)
        if own_name == "probabilities":
            reply.outputs[-1].parameters["classes"].string_param = json.dumps(record.classes)
    if prediction.warnings:
        reply.parameters["warnings"].string_param = json.dumps([warning.message for warning in prediction.warnings])
    return reply


def _unknown_output(name: str, computed: list[str], record: Record) -> InvalidArgument:
    known = computed
    if record.classes and "probabilities" not in computed:
        known = [*computed, "probabilities"]
    return InvalidArgument(f"There is no output {quote(name)}. There are: {quote_all(known)}.")


INFER = ModelRpc(_ref_of, _demand, _infer)
