"""Loaded models, within a memory budget. Eviction only drops a reference, so it can fail no call."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import write_scalars
from vicinal_models.compute.pacing import UNPACED, paced_by
from vicinal_models.core.state import SEGMENT_BYTES
from vicinal_models.evaluation.decision import DecisionRule
from vicinal_models.serving.counters import PredictionCounters
from vicinal_models.serving.memory import memory_by_holder
from vicinal_models.serving.model import Model
from vicinal_models.serving.versions import load_descendant
from vicinal_models.serving.warming import warm_up
from vicinal_models.storage.record import Lineage, Manifest
from vicinal_models.storage.stored_rows import Read, batches_of
from vicinal_server.core.refs import Ref
from vicinal_server.process import allocator
from vicinal_server.registry import versions
from vicinal_server.registry.database import Database
from vicinal_server.serving.counters import CounterStore

_LOADS_AT_ONCE = 4
# What the interpreter and the allocator keep for a model, beyond what it counts itself.
_OVERHEAD_BYTES = 16_000


class LoadedModel:
    def __init__(self, stored: versions.Stored, model: Model, tally: PredictionCounters | None) -> None:
        self.ref = Ref(stored.name, stored.version)
        self.model, self.tally = model, tally
        self.holdings = memory_by_holder(model) | {id(self): _OVERHEAD_BYTES}
        lineage = model.record.lineage
        self.trained = lineage.trained if lineage else stored.version
        self.last_used = time.monotonic()
        # The seconds that a call takes, by its `Demand`. The first of each runs on a thread.
        self.costs: dict[object, float] = {}
        # Predict and Neighbors replies begin with the same fields.
        head = api.PredictResponse(name=stored.name, version=stored.version)
        write_scalars(head.classes.values, model.record.classes)
        self.reply_head = head.SerializeToString()
        self.has_few_classes = 0 < len(model.record.classes) <= 32
        self.plain_replies: dict[object, Any] = {}
        # The last policy that a call brought, as it was sent, and its rule.
        self.last_rule: tuple[bytes, DecisionRule] | None = None


class ModelCache:
    def __init__(self, database: Database, budget: int, *, keeps_tallies: bool = False) -> None:
        self.budget, self.loads, self._keeps_tallies = budget, 0, keeps_tallies
        self.counters = CounterStore(lambda ref: ref in self._loaded)
        self._database = database
        self._loaded: dict[Ref, LoadedModel] = {}
        self._loading: dict[Ref, Future[LoadedModel]] = {}
        # Versions share memory, so each part is counted once, for as long as any of them holds it.
        self._holders: Counter[int] = Counter()
        self.used = self._reserved = 0
        self._lock = threading.Lock()
        self._turns = threading.Semaphore(_LOADS_AT_ONCE)
        self.peek: Callable[[Ref], LoadedModel | None] = self._loaded.get

    def get(self, ref: Ref) -> LoadedModel:
        """A fixed version, loaded and warm. However many callers wait for it, it is loaded once."""
        with self._lock:
            if loaded := self._loaded.get(ref):
                loaded.last_used = time.monotonic()
                return loaded
            is_first = ref not in self._loading
            arrival = self._loading.setdefault(ref, Future())
        if is_first:
            try:
                # Other calls wait for this load, so it goes on even if the one that began it is abandoned.
                with self._turns, paced_by(UNPACED):
                    arrival.set_result(versions.use_stored(self._database, ref, self._load))
            except BaseException as error:
                arrival.set_exception(error)
            finally:
                with self._lock:
                    del self._loading[ref]
        return arrival.result()

    def __len__(self) -> int:
        return len(self._loaded)

    def all(self) -> list[LoadedModel]:
        """Every loaded model. It takes no lock, so a forked child can ask its parent's cache."""
        return list(self._loaded.copy().values())

    def add(self, loaded: LoadedModel) -> None:
        self._make_room(0, loaded)

    def versions_of(self, name: str) -> dict[int, LoadedModel]:
        with self._lock:
            return {ref.version or 0: loaded for ref, loaded in self._loaded.items() if ref.name == name}

    def drop(self, refs: Iterable[Ref] | None = None) -> None:
        """These, or all."""
        with self._lock:
            before = self.used
            for ref in list(self._loaded) if refs is None else refs:
                self._evict(ref)
            freed = before - self.used
        if refs is None:
            self.counters.clear()
        if freed > SEGMENT_BYTES:
            allocator.give_back()

    def _load(self, stored: versions.Stored, manifest: Manifest, read: Read) -> LoadedModel:
        ancestor = self._ancestor(stored, manifest.record.lineage) if batches_of(manifest) else None
        # While it loads, a model is held as stored and as indexed, and a segment is on its way.
        working_room = 0 if ancestor else 2 * stored.stored_bytes + 2 * min(stored.stored_bytes, SEGMENT_BYTES)
        self._make_room(working_room)
        loaded = None
        try:
            if ancestor:
                model = load_descendant(ancestor.model, ancestor.ref.version or 0, manifest, read)
            else:
                model = Model.load(manifest, read)
            warm_up(model)
            tally = self.counters.of(Ref(stored.name, stored.version), model.record) if self._keeps_tallies else None
            loaded = LoadedModel(stored, model, tally)
            return loaded
        finally:
            self._make_room(-working_room, loaded)
            if working_room:
                allocator.give_back()

    def _ancestor(self, stored: versions.Stored, lineage: Lineage | None) -> LoadedModel | None:
        """The nearest loaded version that this one can be made from."""
        if lineage is None:
            return None
        if parent := self.peek(Ref(stored.name, lineage.parent)):
            return parent
        others = self.versions_of(stored.name)
        fitting = [
            each
            for each in others
            if lineage.since <= each < stored.version and others[each].trained == lineage.trained
        ]
        return others[max(fitting)] if fitting else None

    def _make_room(self, reserve: int, newcomer: LoadedModel | None = None) -> None:
        """Evict the least recently used. A model larger than the whole budget is held alone."""
        with self._lock:
            self._reserved += reserve
            if newcomer:
                self.used += sum(size for part, size in newcomer.holdings.items() if part not in self._holders)
                self._holders.update(newcomer.holdings.keys())
            while self.used + self._reserved > self.budget and self._loaded:
                self._evict(min(self._loaded.values(), key=lambda loaded: loaded.last_used).ref)
            if newcomer:
                self._loaded[newcomer.ref] = newcomer
                self.loads += 1

    def _evict(self, ref: Ref) -> None:
        loaded = self._loaded.pop(ref, None)
        for part, size in loaded.holdings.items() if loaded else ():
            self._holders[part] -= 1
            if not self._holders[part]:
                del self._holders[part]
                self.used -= size
