"""A model in the server's memory, with what the server keeps beside it in order to answer quickly."""

import time
from typing import Any, NamedTuple

from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import write_scalars
from vicinal_models.evaluation.decision import DecisionRule
from vicinal_models.serving.counters import PredictionCounters
from vicinal_models.serving.memory import memory_by_holder
from vicinal_models.serving.model import Model
from vicinal_server.core.refs import Ref
from vicinal_server.serving.demand import Demand

# What the interpreter and the allocator keep for a model, beyond what it counts itself.
_OVERHEAD_BYTES = 16_000
_MAX_CLASSES_WITH_CACHED_REPLIES = 32


class CachedRule(NamedTuple):
    """A decision rule, and the serialized `Decision` message that it was made from."""

    message: bytes
    rule: DecisionRule


class LoadedModel:
    """One version, loaded and warm. `counters` is None unless the server exports metrics."""

    def __init__(self, name: str, version: int, model: Model, counters: PredictionCounters | None) -> None:
        self.ref = Ref(name, version)
        self.version = version
        self.model = model
        self.counters = counters
        # The bytes that it holds, by the `id` of the object that holds them, since versions share some.
        self.memory = memory_by_holder(model) | {id(self): _OVERHEAD_BYTES}
        lineage = model.record.lineage
        # The version that a training made, from which updates led to this one.
        self.trained_version = lineage.trained if lineage else version
        self.last_used = time.monotonic()
        # The seconds that a call takes, by its demand. The first call of each demand runs on a thread.
        self.costs: dict[Demand, float] = {}

        # Predict and Neighbors replies begin with the same fields, which are serialized once.
        prefix = api.PredictResponse(name=name, version=version)
        write_scalars(prefix.classes.values, model.record.classes)
        self.reply_prefix = prefix.SerializeToString()
        # The commonest reply is one label and nothing else. Where there are few of those, each is built once.
        self.caches_replies = 0 < len(model.record.classes) <= _MAX_CLASSES_WITH_CACHED_REPLIES
        self.cached_replies: dict[object, Any] = {}
        # For the latest call that brought a decision policy of its own.
        self.last_rule: CachedRule | None = None
