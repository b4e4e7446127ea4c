"""The prediction counters of each version that is served, which the server's metrics export."""

import threading
from collections.abc import Callable, Iterable

from vicinal_models.serving.counters import PredictionCounters
from vicinal_models.storage.record import Record
from vicinal_server.core.refs import Ref

# Counters outlive an eviction. A stream of updates makes versions without end, so a name keeps only this many such.
_EVICTED_VERSIONS_KEPT = 4


class CounterStore:
    """The counters of every loaded version, and of each name's latest evicted ones."""

    def __init__(self, is_loaded: Callable[[Ref], bool]) -> None:
        self._is_loaded = is_loaded
        self._lock = threading.Lock()
        # Each name's versions are in the order of their last loading.
        self._by_name: dict[str, dict[Ref, PredictionCounters]] = {}

    def for_version(self, ref: Ref, record: Record) -> PredictionCounters:
        """Return the counters for a version that is being loaded: its earlier ones, if they were kept."""
        fresh = PredictionCounters([column.name for column in record.columns], list(map(str, record.classes)))
        with self._lock:
            by_ref = self._by_name.setdefault(ref.name, {})
            counters = by_ref.pop(ref, fresh)
            evicted = [other for other in by_ref if not self._is_loaded(other)]
            for other in evicted[:-_EVICTED_VERSIONS_KEPT]:
                del by_ref[other]
            by_ref[ref] = counters
        return counters

    def all(self) -> dict[Ref, PredictionCounters]:
        with self._lock:
            return {ref: counters for by_ref in self._by_name.values() for ref, counters in by_ref.items()}

    def forget(self, refs: Iterable[Ref]) -> None:
        with self._lock:
            for ref in refs:
                by_ref = self._by_name.get(ref.name, {})
                by_ref.pop(ref, None)
                if not by_ref:
                    self._by_name.pop(ref.name, None)

    def clear(self) -> None:
        with self._lock:
            self._by_name.clear()
