"""Loaded models, within a memory budget. Eviction only drops a reference, so it can fail no call."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import write_scalars
from vicinal_models.model import Model
from vicinal_models.problems import DamagedModel
from vicinal_models.state import SEGMENT_BYTES
from vicinal_server import allocator
from vicinal_server.refs import Ref
from vicinal_server.registry import segments, versions
from vicinal_server.registry.database import Database

_LOADS_AT_ONCE = 4
# What the interpreter and the allocator keep for a model, beyond what it counts itself.
_OVERHEAD_BYTES = 16_000


class Loaded:
    def __init__(self, stored: versions.Stored, model: Model) -> None:
        self.ref = Ref(stored.name, stored.version)
        self.model = model
        self.size = model.memory() + _OVERHEAD_BYTES
        self.last_used = time.monotonic()
        # Unknown at first, so the first call runs on a thread.
        self.seconds_per_row = float("inf")
        # Predict and Neighbors replies begin with the same fields.
        head = api.PredictResponse(name=stored.name, version=stored.version)
        write_scalars(head.classes.values, model.record.classes)
        self.reply_head = head.SerializeToString()
        self.has_few_classes = 0 < len(model.record.classes) <= 32
        self.plain_replies: dict[object, api.PredictResponse] = {}


class ModelCache:
    def __init__(self, database: Database, budget: int) -> None:
        self.budget = budget
        self._database = database
        self._loaded: dict[Ref, Loaded] = {}
        self._loading: dict[Ref, Future[Loaded]] = {}
        self._reserved = 0
        self._lock = threading.Lock()
        self._turns = threading.Semaphore(_LOADS_AT_ONCE)
        self.peek: Callable[[Ref], Loaded | None] = self._loaded.get

    def get(self, ref: Ref) -> Loaded:
        """A fixed version, loaded and warm. However many callers wait for it, it is loaded once."""
        with self._lock:
            if loaded := self._loaded.get(ref):
                loaded.last_used = time.monotonic()
                return loaded
            is_first = ref not in self._loading
            arrival = self._loading.setdefault(ref, Future())
        if is_first:
            try:
                with self._turns:
                    arrival.set_result(self._load(ref))
            except Exception as error:
                arrival.set_exception(error)
            finally:
                with self._lock:
                    del self._loading[ref]
        return arrival.result()

    def drop(self, ref: Ref) -> None:
        with self._lock:
            self._loaded.pop(ref, None)
        allocator.give_back()

    def clear(self) -> None:
        with self._lock:
            self._loaded.clear()

    def _load(self, ref: Ref) -> Loaded:
        with self._database.read() as connection:
            stored = versions.read(connection, ref)
        # While it loads, a model is held as stored and as indexed, and a segment is on its way.
        working_room = 2 * stored.stored_bytes + 2 * min(stored.stored_bytes, SEGMENT_BYTES)
        self._make_room(working_room)
        loaded = None
        try:
            with versions.reading(stored.name, stored.version):
                model = Model.load(stored.manifest(), lambda digest: read_segment(self._database, ref, digest))
            model.warm()
            loaded = Loaded(stored, model)
            return loaded
        finally:
            self._make_room(-working_room, loaded)
            allocator.give_back()

    def _make_room(self, reserve: int, newcomer: Loaded | None = None) -> None:
        """Evict the least recently used. A model larger than the whole budget is held alone."""
        with self._lock:
            self._reserved += reserve
            excess = sum(loaded.size for loaded in self._loaded.values()) + self._reserved - self.budget
            excess += newcomer.size if newcomer else 0
            while excess > 0 and self._loaded:
                oldest = min(self._loaded.values(), key=lambda loaded: loaded.last_used)
                excess -= self._loaded.pop(oldest.ref).size
            if newcomer:
                self._loaded[newcomer.ref] = newcomer


def read_segment(database: Database, ref: Ref, digest: str) -> bytes:
    data = segments.read(database, ref.name, digest)
    if data is None:
        with database.read() as connection:
            versions.resolve(connection, ref)  # NotFound, if it was deleted while it was being read
        raise DamagedModel(f"segment {digest[:12]} is missing")
    return data
