"""The cache of loaded models, which keeps within a memory budget.

Eviction only drops a reference, so it can fail no call that is using the model.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future

from vicinal_models.compute.pacing import UNPACED, paced_by
from vicinal_models.core.state import SEGMENT_BYTES
from vicinal_models.serving.model import Model
from vicinal_models.serving.versions import load_descendant
from vicinal_models.serving.warming import warm_up
from vicinal_models.storage.record import Lineage, Manifest
from vicinal_models.storage.stored_rows import ReadSegment, batches_of
from vicinal_server.core.refs import Ref
from vicinal_server.process import allocator
from vicinal_server.registry import versions
from vicinal_server.registry.database import Database
from vicinal_server.serving.counters import CounterStore
from vicinal_server.serving.loaded_model import LoadedModel

_MAX_CONCURRENT_LOADS = 4


class ModelCache:
    """A least-recently-used cache of versions. Each `Ref` that it takes has a version number."""

    def __init__(self, database: Database, budget: int, *, counts_predictions: bool = False) -> None:
        # The bytes that it may hold, and those that it holds.
        self.budget = budget
        self.used = 0
        # How many versions have entered it.
        self.loads = 0
        self.counters = CounterStore(lambda ref: ref in self._loaded)
        self._counts_predictions = counts_predictions
        self._database = database
        self._loaded: dict[Ref, LoadedModel] = {}
        self._loading: dict[Ref, Future[LoadedModel]] = {}
        # Versions share memory, so each part is counted once, for as long as any of them holds it.
        self._reference_counts: Counter[int] = Counter()
        # The bytes that are set aside for loads under way.
        self._reserved = 0
        self._lock = threading.Lock()
        self._load_slots = threading.Semaphore(_MAX_CONCURRENT_LOADS)
        # Returns a version only if it is loaded. Every prediction calls it, so it is the dictionary's own method.
        self.peek: Callable[[Ref], LoadedModel | None] = self._loaded.get

    def __len__(self) -> int:
        return len(self._loaded)

    def get(self, ref: Ref) -> LoadedModel:
        """Return a version, loaded and warm. However many callers wait for it, it is loaded once."""
        with self._lock:
            if loaded := self._loaded.get(ref):
                loaded.last_used = time.monotonic()
                return loaded
            is_first = ref not in self._loading
            future = self._loading.setdefault(ref, Future())
        if is_first:
            try:
                # Other calls wait for this load, so it goes on even if the one that began it is abandoned.
                with self._load_slots, paced_by(UNPACED):
                    future.set_result(versions.use_stored(self._database, ref, self._load))
            except BaseException as error:
                future.set_exception(error)
            finally:
                with self._lock:
                    del self._loading[ref]
        return future.result()

    def all(self) -> list[LoadedModel]:
        """Return every loaded model. It takes no lock, so a forked child can ask its parent's cache."""
        return list(self._loaded.copy().values())

    def versions_of(self, name: str) -> dict[int, LoadedModel]:
        """Return a name's loaded versions, by number."""
        with self._lock:
            return {loaded.version: loaded for ref, loaded in self._loaded.items() if ref.name == name}

    def add(self, loaded: LoadedModel, reserved: int = 0) -> None:
        """Put a model in, in place of the bytes that were `reserved` for its load.

        A model that is larger than the whole budget is held alone.
        """
        with self._lock:
            self._reserved -= reserved
            self.used += sum(size for part, size in loaded.memory.items() if part not in self._reference_counts)
            self._reference_counts.update(loaded.memory.keys())
            self._evict_to_budget()
            self._loaded[loaded.ref] = loaded
            self.loads += 1

    def drop(self, refs: Iterable[Ref] | None = None) -> None:
        """Evict these versions. With no `refs`, evict all, and forget their prediction counters too."""
        with self._lock:
            used_before = self.used
            for ref in list(self._loaded) if refs is None else refs:
                self._evict(ref)
            freed = used_before - self.used
        if refs is None:
            self.counters.clear()
        if freed > SEGMENT_BYTES:
            allocator.release_free_memory()

    def _load(self, stored: versions.StoredVersion, manifest: Manifest, read: ReadSegment) -> LoadedModel:
        ancestor = self._find_ancestor(stored, manifest.record.lineage) if batches_of(manifest) else None
        working_bytes = 0
        if ancestor is None:
            # While it loads, a model is held both as stored and as indexed, and a segment is on its way.
            working_bytes = 2 * stored.stored_bytes + 2 * min(stored.stored_bytes, SEGMENT_BYTES)
        self._reserve(working_bytes)
        try:
            loaded = self._build(stored, manifest, read, ancestor)
        except BaseException:
            self._reserve(-working_bytes)
            raise
        else:
            self.add(loaded, working_bytes)
            return loaded
        finally:
            if working_bytes:
                allocator.release_free_memory()

    def _build(
        self, stored: versions.StoredVersion, manifest: Manifest, read: ReadSegment, ancestor: LoadedModel | None
    ) -> LoadedModel:
        if ancestor is None:
            model = Model.load(manifest, read)
        else:
            model = load_descendant(ancestor.model, ancestor.version, manifest, read)
        warm_up(model)
        counters = None
        if self._counts_predictions:
            counters = self.counters.for_version(Ref(stored.name, stored.version), model.record)
        return LoadedModel(stored.name, stored.version, model, counters)

    def _find_ancestor(self, stored: versions.StoredVersion, lineage: Lineage | None) -> LoadedModel | None:
        """Return the nearest loaded version that this one can be derived from."""
        if lineage is None:
            return None
        if parent := self.peek(Ref(stored.name, lineage.parent)):
            return parent
        ancestors = {
            version: loaded
            for version, loaded in self.versions_of(stored.name).items()
            if lineage.since <= version < stored.version and loaded.trained_version == lineage.trained
        }
        return ancestors[max(ancestors)] if ancestors else None

    def _reserve(self, size: int) -> None:
        """Set bytes aside for a load, or give them back if `size` is negative."""
        with self._lock:
            self._reserved += size
            self._evict_to_budget()

    def _evict_to_budget(self) -> None:
        while self.used + self._reserved > self.budget and self._loaded:
            least_recent = min(self._loaded.values(), key=lambda loaded: loaded.last_used)
            self._evict(least_recent.ref)

    def _evict(self, ref: Ref) -> None:
        loaded = self._loaded.pop(ref, None)
        if loaded is None:
            return
        for part, size in loaded.memory.items():
            self._reference_counts[part] -= 1
            if not self._reference_counts[part]:
                del self._reference_counts[part]
                self.used -= size
