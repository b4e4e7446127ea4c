"""Load shedding: how much work may wait for the cores before more is refused."""

from collections.abc import Hashable
from typing import NamedTuple

from vicinal_models.compute.parallel import THREADS

# A flow's calls are accepted while a new one would wait for less than this.
_MAX_WAIT_SECONDS = 0.05
# A flow may have this many calls however long they wait, since a few callers with large batches are no overload.
_MIN_FLOW_CALLS = 2 * THREADS + 18
# Short batches are held to fewer, which keeps their wait short too.
_MIN_SHORT_BATCHES = 2 * THREADS + 3
_SHORT_BATCH_SECONDS = 0.05
# The limit on the bytes of all batches' requests. It applies once there are `_MIN_SHORT_BATCHES` of them.
_MAX_BATCH_BYTES = 256 * 2**20


class WorkItem(NamedTuple):
    """What the backlog needs to know of one call."""

    flow: Hashable
    request_bytes: int
    is_batch: bool
    # What such a call has cost before, or 0 if that is not known.
    expected_seconds: float


class _FlowBacklog:
    """The calls of one flow that are running or waiting, and a moving average of how long one holds a core."""

    def __init__(self, mean_seconds: float) -> None:
        self.calls = 0
        self.mean_seconds = mean_seconds


class Backlog:
    """The calls that are running on the compute pool or waiting for it. Only the event loop's thread uses it."""

    def __init__(self, max_calls: int) -> None:
        self._flows: dict[Hashable, _FlowBacklog] = {}
        self._batches = 0
        self._batch_bytes = 0
        # Batches leave half of `max_calls` for small calls, unless that would leave too few for them.
        self._max_batches = max(max_calls // 2, min(max_calls - 1, _MIN_FLOW_CALLS))

    def accepts(self, item: WorkItem) -> bool:
        """Tell whether a call could be done soon enough to be worth queueing."""
        flow = self._flows.get(item.flow) or _FlowBacklog(item.expected_seconds)
        queued_seconds = flow.calls * flow.mean_seconds
        if not item.is_batch:
            return flow.calls < _MIN_FLOW_CALLS or queued_seconds / THREADS < _MAX_WAIT_SECONDS
        if self._batches >= _MIN_SHORT_BATCHES and self._batch_bytes + item.request_bytes > _MAX_BATCH_BYTES:
            return False
        if self._batches >= self._max_batches:
            # A flow's first call still gets in, so that one flood cannot shut out the other flows.
            return flow.calls == 0
        is_short = 0 < flow.mean_seconds < _SHORT_BATCH_SECONDS
        if flow.calls < (_MIN_SHORT_BATCHES if is_short else _MIN_FLOW_CALLS):
            return True
        # The flows share the cores evenly.
        return queued_seconds * len(self._flows) / THREADS < _MAX_WAIT_SECONDS

    def add(self, item: WorkItem) -> None:
        if item.flow not in self._flows:
            self._flows[item.flow] = _FlowBacklog(item.expected_seconds)
        self._flows[item.flow].calls += 1
        if item.is_batch:
            self._batches += 1
            self._batch_bytes += item.request_bytes

    def record(self, item: WorkItem, seconds: float) -> None:
        """Note how long a call, which has not yet been removed, held a core."""
        flow = self._flows[item.flow]
        flow.mean_seconds = 0.8 * flow.mean_seconds + 0.2 * seconds if flow.mean_seconds else seconds

    def remove(self, item: WorkItem) -> None:
        flow = self._flows[item.flow]
        flow.calls -= 1
        if flow.calls == 0:
            del self._flows[item.flow]
        if item.is_batch:
            self._batches -= 1
            self._batch_bytes -= item.request_bytes
