"""The tally of each version that is served."""

import threading
from collections.abc import Callable, Iterable

from vicinal_models.serving.counters import PredictionCounters
from vicinal_models.storage.record import Record
from vicinal_server.core.refs import Ref

# A tally outlives an eviction. A stream of updates makes versions without end, so a name keeps only this many such.
_EVICTED_KEPT = 4


class CounterStore:
    def __init__(self, is_loaded: Callable[[Ref], bool]) -> None:
        self._is_loaded, self._lock = is_loaded, threading.Lock()
        # Each name's versions are in the order of their last loading.
        self._by_name: dict[str, dict[Ref, PredictionCounters]] = {}

    def of(self, ref: Ref, record: Record) -> PredictionCounters:
        """The tally for a version that is being loaded."""
        fresh = PredictionCounters([column.name for column in record.columns], list(map(str, record.classes)))
        with self._lock:
            own = self._by_name.setdefault(ref.name, {})
            tally = own.pop(ref, fresh)
            evicted = [other for other in own if not self._is_loaded(other)]
            for other in evicted[:-_EVICTED_KEPT]:
                del own[other]
            own[ref] = tally
        return tally

    def all(self) -> dict[Ref, PredictionCounters]:
        with self._lock:
            return {ref: tally for own in self._by_name.values() for ref, tally in own.items()}

    def forget(self, refs: Iterable[Ref]) -> None:
        with self._lock:
            for ref in refs:
                own = self._by_name.get(ref.name, {})
                own.pop(ref, None)
                if not own:
                    self._by_name.pop(ref.name, None)

    def clear(self) -> None:
        with self._lock:
            self._by_name.clear()
