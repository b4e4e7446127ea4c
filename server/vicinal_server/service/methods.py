"""The table of methods: the handler of each RPC, and all the facts about it that the proto does not have.

Every transport builds its routes from this table, and hands each call to `Dispatcher.dispatch`. So a new RPC needs an
entry in the proto, a handler, and a line here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from google.protobuf.message_factory import GetMessageClass

from vicinal.v1 import model_service_pb2 as api
from vicinal_server.access.permissions import ADMIN, ANY_KEY, NO_KEY, PREDICT, PROMOTE, ROWS, TRAIN, Caller
from vicinal_server.handlers import aliases, evaluation, explanations, jobs, keys, models, predictions, rows, training
from vicinal_server.handlers.backend import Backend
from vicinal_server.handlers.model_rpc import ModelRpc
from vicinal_server.open_inference import infer, metadata
from vicinal_server.open_inference.protocol import INFERENCE
from vicinal_server.service import authorization

MODEL_SERVICE = api.DESCRIPTOR.services_by_name["ModelService"]
SERVICES = (MODEL_SERVICE, INFERENCE)

_DESCRIPTORS = {method.name: method for service in SERVICES for method in service.methods}


class Admission(StrEnum):
    """Which limit on concurrent calls a call counts against, and where a server runs it."""

    # A health check. It has no limit, is not measured, and runs on the event loop.
    PROBE = auto()
    # A `ModelRpc`. It counts against --max-calls, and runs on the event loop or the compute pool, by its cost.
    PREDICTION = auto()
    # A stream whose every message is a `ModelRpc`. Once it is admitted, it is slowed down and never refused.
    STREAM = auto()
    # A call that may wait for SQL or for a job. It has a thread of its own.
    REGISTRY = auto()
    # The same, for a call that also computes much. It shares the cores with batch predictions.
    BATCH = auto()


class Idempotence(StrEnum):
    """Why it is safe to send a call twice. Every call must be, since the SDK retries them all."""

    READ_ONLY = auto()
    # The request has a `request_id`, and the handler commits through `registry.requests.once`.
    REQUEST_ID = auto()
    # A repeat changes nothing more, or at most leaves an upload that nobody uses and that expires.
    INHERENT = auto()


class Audit(StrEnum):
    """What is recorded of a call that succeeds."""

    NONE = auto()
    # It gets a "Changed" line in the log, and its time is measured under its model's name.
    CHANGE = auto()
    # The same line, but its time has no model's name. The model may not exist afterwards, and its series go with it.
    CHANGE_NO_MODEL = auto()


@dataclass(frozen=True, slots=True)
class Method:
    """One RPC. Its messages, and whether they stream, come from the proto's method of the same name."""

    name: str
    handler: Callable[[Backend, Any], Any] | ModelRpc
    permission: str
    admission: Admission
    idempotence: Idempotence
    audit: Audit = Audit.NONE
    # A further rule on who may send which request. The models that a request names are always checked.
    check: Callable[[Backend, Caller, Any], None] | None = None
    # For a listing: how to get a page that has only what a scoped key may see.
    scoped_page: Callable[[Caller, Any, authorization.FetchPage], Any] | None = None

    @property
    def full_name(self) -> str:
        """The name with its service's, as in `vicinal.v1.ModelService/Predict`."""
        return f"{_DESCRIPTORS[self.name].containing_service.full_name}/{self.name}"

    @property
    def request_class(self) -> Any:
        return GetMessageClass(_DESCRIPTORS[self.name].input_type)

    @property
    def reply_class(self) -> Any:
        return GetMessageClass(_DESCRIPTORS[self.name].output_type)

    @property
    def streams_requests(self) -> bool:
        return _DESCRIPTORS[self.name].client_streaming

    @property
    def streams_replies(self) -> bool:
        return _DESCRIPTORS[self.name].server_streaming


# fmt: off
_TABLE = (
    # Using a model.
    Method("Predict", predictions.PREDICT, PREDICT, Admission.PREDICTION, Idempotence.READ_ONLY),
    Method("PredictStream", predictions.PREDICT, PREDICT, Admission.STREAM, Idempotence.READ_ONLY),
    Method("Neighbors", predictions.NEIGHBORS, ROWS, Admission.PREDICTION, Idempotence.READ_ONLY),
    Method("Explain", explanations.EXPLAIN, ROWS, Admission.PREDICTION, Idempotence.READ_ONLY),
    Method("Evaluate", evaluation.evaluate, ROWS, Admission.BATCH, Idempotence.READ_ONLY),
    Method("GetValidation", evaluation.get_validation, ROWS, Admission.REGISTRY, Idempotence.READ_ONLY),

    # Making a version.
    Method("Upload", training.upload, TRAIN, Admission.REGISTRY, Idempotence.INHERENT),
    Method("Train", training.train, TRAIN, Admission.REGISTRY, Idempotence.REQUEST_ID, Audit.CHANGE,
           check=authorization.check_training_alias),
    Method("StartTraining", training.start_training, TRAIN, Admission.REGISTRY, Idempotence.REQUEST_ID,
           Audit.CHANGE_NO_MODEL, check=authorization.check_training_alias),
    Method("ImportModel", training.import_model, TRAIN, Admission.REGISTRY, Idempotence.REQUEST_ID, Audit.CHANGE,
           check=authorization.check_import_name),
    Method("AddRows", rows.add_rows, TRAIN, Admission.REGISTRY, Idempotence.REQUEST_ID, Audit.CHANGE,
           check=authorization.check_update_alias),
    Method("RemoveRows", rows.remove_rows, TRAIN, Admission.REGISTRY, Idempotence.REQUEST_ID, Audit.CHANGE,
           check=authorization.check_update_alias),

    # Jobs.
    Method("GetJob", jobs.get_job, TRAIN, Admission.REGISTRY, Idempotence.READ_ONLY,
           check=authorization.check_job_in_scope),
    Method("WatchJob", jobs.watch_job, TRAIN, Admission.REGISTRY, Idempotence.READ_ONLY,
           check=authorization.check_job_in_scope),
    Method("CancelJob", jobs.cancel_job, TRAIN, Admission.REGISTRY, Idempotence.INHERENT, Audit.CHANGE_NO_MODEL,
           check=authorization.check_job_in_scope),
    Method("ListJobs", jobs.list_jobs, TRAIN, Admission.REGISTRY, Idempotence.READ_ONLY,
           scoped_page=authorization.scoped_page_of_jobs),

    # Versions.
    Method("ListAlgorithms", models.list_algorithms, ANY_KEY, Admission.REGISTRY, Idempotence.READ_ONLY),
    Method("ListModels", models.list_models, ANY_KEY, Admission.REGISTRY, Idempotence.READ_ONLY,
           scoped_page=authorization.scoped_page_of_models),
    Method("GetModel", models.get_model, ANY_KEY, Admission.REGISTRY, Idempotence.READ_ONLY),
    Method("ExportModel", models.export_model, ROWS, Admission.REGISTRY, Idempotence.READ_ONLY),
    Method("SetTags", models.set_tags, TRAIN, Admission.REGISTRY, Idempotence.REQUEST_ID, Audit.CHANGE),
    Method("SetRetention", models.set_retention, ADMIN, Admission.REGISTRY, Idempotence.REQUEST_ID, Audit.CHANGE),
    Method("DeleteModel", models.delete_model, ADMIN, Admission.REGISTRY, Idempotence.REQUEST_ID,
           Audit.CHANGE_NO_MODEL),

    # Aliases.
    Method("SetAlias", aliases.set_alias, PROMOTE, Admission.REGISTRY, Idempotence.REQUEST_ID, Audit.CHANGE),
    Method("Rollback", aliases.rollback, PROMOTE, Admission.REGISTRY, Idempotence.REQUEST_ID, Audit.CHANGE),
    Method("RemoveAlias", aliases.remove_alias, PROMOTE, Admission.REGISTRY, Idempotence.REQUEST_ID, Audit.CHANGE),
    Method("History", aliases.history, ANY_KEY, Admission.REGISTRY, Idempotence.READ_ONLY),

    # Keys. CreateKey is safe to repeat if its request has the token, as the SDK's does.
    Method("CreateKey", keys.create_key, ADMIN, Admission.REGISTRY, Idempotence.INHERENT, Audit.CHANGE,
           check=authorization.check_key_is_unscoped),
    Method("ListKeys", keys.list_keys, ADMIN, Admission.REGISTRY, Idempotence.READ_ONLY,
           check=authorization.check_key_is_unscoped),
    Method("RevokeKey", keys.revoke_key, ADMIN, Admission.REGISTRY, Idempotence.INHERENT, Audit.CHANGE,
           check=authorization.check_key_is_unscoped),

    # The Open Inference Protocol.
    Method("ModelInfer", infer.INFER, PREDICT, Admission.PREDICTION, Idempotence.READ_ONLY),
    Method("ModelMetadata", metadata.model_metadata, ANY_KEY, Admission.REGISTRY, Idempotence.READ_ONLY),
    Method("ModelReady", metadata.model_ready, ANY_KEY, Admission.REGISTRY, Idempotence.READ_ONLY),
    Method("ServerMetadata", metadata.server_metadata, ANY_KEY, Admission.REGISTRY, Idempotence.READ_ONLY),
    Method("ServerLive", metadata.server_live, NO_KEY, Admission.PROBE, Idempotence.READ_ONLY),
    Method("ServerReady", metadata.server_ready, NO_KEY, Admission.PROBE, Idempotence.READ_ONLY),
)
# fmt: on

METHODS = {method.name: method for method in _TABLE}
