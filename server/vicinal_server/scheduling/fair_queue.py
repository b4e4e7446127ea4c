"""Fair queueing of calls for a fixed number of cores.

Calls are grouped into *flows*. A free core goes to the flow that has had the least time, and within it to the oldest
call. A running call offers its core at each checkpoint, so no flow waits for more than a piece of another's work.
"""

import itertools
import threading
import time
from bisect import insort
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from operator import attrgetter

from vicinal_models.compute.pacing import Pace, Stopped, paced_by
from vicinal_models.compute.parallel import THREADS

# A call keeps its core at least this long, since a change of threads has a cost of its own.
_TIME_SLICE_SECONDS = 0.002
# The event loop needs the GIL many times for each small call, and a loop in Python is slow to give it up. So such a
# loop releases it at this interval. That slows the loop, so it does so only for a while after another call has arrived.
_GIL_YIELD_SECONDS = 0.0001
_RECENT_ARRIVAL_SECONDS = 0.05

_sequence_numbers = itertools.count()


class _Traffic:
    # When the latest call reached the event loop, by `time.perf_counter`. Each transport sets it.
    last_arrival = 0.0


traffic = _Traffic()


class _Flow:
    def __init__(self, virtual_time: float) -> None:
        # It advances by the seconds for which the flow's calls hold a core.
        self.virtual_time = virtual_time
        self.running = 0
        # The oldest is first.
        self.waiting: list[CoreClaim] = []


class FairQueue:
    """The queue for a number of cores, of which one flow may have at most `THREADS`."""

    def __init__(self, cores: int) -> None:
        # How many cores are free, and how many claims are waiting.
        self.free = cores
        self.waiting = 0
        self._flows: dict[Hashable, _Flow] = {}
        # A new flow starts level with the last one served, so that it can save up no time while it is idle.
        self._virtual_time = 0.0
        self._lock = threading.Lock()

    def request(self, claim: CoreClaim) -> None:
        """Queue a claim, which gives up any core that it has. Its `wake` is called when it gets one."""
        with self._lock:
            if claim.is_stopped:
                raise Stopped
            self._take_core_from(claim)
            flow = self._flows.setdefault(claim.flow, _Flow(self._virtual_time))
            insort(flow.waiting, claim, key=attrgetter("sequence_number"))
            self.waiting += 1
            self._assign_free_cores()

    def release(self, claim: CoreClaim) -> None:
        """Take back a claim's core, if it has one."""
        with self._lock:
            self._take_core_from(claim)
            self._forget_if_idle(claim.flow)
            self._assign_free_cores()

    def withdraw(self, claim: CoreClaim) -> bool:
        """Take a claim out of the queue, and return whether it was there."""
        with self._lock:
            flow = self._flows.get(claim.flow)
            if flow is None or claim not in flow.waiting:
                return False
            flow.waiting.remove(claim)
            self.waiting -= 1
            self._forget_if_idle(claim.flow)
            return True

    def borrow(self) -> bool:
        """Take a core that no claim wants, and return whether there was one."""
        with self._lock:
            if not self.free or self.waiting:
                return False
            self.free -= 1
            return True

    def give_back(self) -> None:
        """Return a borrowed core."""
        with self._lock:
            self.free += 1
            self._assign_free_cores()

    def _take_core_from(self, claim: CoreClaim) -> None:
        if claim.running_since is None:
            return
        seconds = time.perf_counter() - claim.running_since
        flow = self._flows[claim.flow]
        flow.virtual_time += seconds
        flow.running -= 1
        claim.held_seconds += seconds
        claim.running_since = None
        self.free += 1

    def _forget_if_idle(self, key: Hashable) -> None:
        flow = self._flows.get(key)
        if flow is not None and not flow.running and not flow.waiting:
            del self._flows[key]

    def _assign_free_cores(self) -> None:
        while self.free and self.waiting:
            eligible = [flow for flow in self._flows.values() if flow.waiting and flow.running < THREADS]
            if not eligible:
                return
            flow = min(eligible, key=attrgetter("virtual_time"))
            claim = flow.waiting.pop(0)
            self._virtual_time = max(self._virtual_time, flow.virtual_time)
            flow.running += 1
            self.free -= 1
            self.waiting -= 1
            claim.running_since = time.perf_counter()
            claim.wake()


class CoreClaim(Pace):
    """One call's claim on a core of `queue`. Its parallel loops get helpers on the idle cores of `helper_queue`."""

    def __init__(self, queue: FairQueue, helper_queue: FairQueue, flow: Hashable) -> None:
        # This may change only while the claim neither has a core nor waits for one.
        self.flow = flow
        self.sequence_number = next(_sequence_numbers)
        self.is_stopped = False
        # When it got its core, or None while it has none.
        self.running_since: float | None = None
        # How long it has had a core in all, and the processor time of its helpers.
        self.held_seconds = 0.0
        self.helper_seconds = 0.0
        self._queue = queue
        self._helper_queue = helper_queue
        self._created = time.perf_counter()
        self._last_gil_yield = self._created
        self._start: Callable[[], object] | None = None
        self._resumed: threading.Event | None = None

    def begin(self, start: Callable[[], object]) -> None:
        """Call `start` once there is a core, so that a call needs no thread while it waits for its first."""
        self._start = start
        self._queue.request(self)

    def wake(self) -> None:
        """Resume the call from its checkpoint, or start it."""
        if self._resumed is not None:
            self._resumed.set()
        elif self._start is not None:
            start = self._start
            self._start = None
            start()

    def checkpoint(self) -> None:
        running_since = self.running_since
        now = time.perf_counter()
        are_calls_arriving = traffic.last_arrival > max(self._created, now - _RECENT_ARRIVAL_SECONDS)
        if are_calls_arriving and now - self._last_gil_yield > _GIL_YIELD_SECONDS:
            time.sleep(0)
            self._last_gil_yield = time.perf_counter()
        if running_since is None or (self._queue.waiting and now - running_since > _TIME_SLICE_SECONDS):
            self._resumed = threading.Event()
            self._queue.request(self)
            self._resumed.wait()
        if self.is_stopped:
            raise Stopped

    def release(self) -> None:
        """Give up the core, for good or until the next checkpoint."""
        self._queue.release(self)

    def stop(self) -> None:
        """Make the next checkpoint raise `Stopped`, from any thread. Work that has not begun is dropped."""
        self.is_stopped = True
        if self._queue.withdraw(self):
            self._start = None
            self.wake()

    @contextmanager
    def on_this_thread(self) -> Iterator[None]:
        """Make this thread's checkpoints those of the claim, and release its core at the end."""
        try:
            with paced_by(self):
                yield
        finally:
            self.release()

    def has_spare_core(self) -> bool:
        return self._helper_queue.free > 0 and not self._helper_queue.waiting

    def assist(self, take_piece: Callable[[], bool]) -> None:
        if not self._helper_queue.borrow():
            return
        started = time.thread_time()
        try:
            with paced_by(_HelperPace(self)):
                while not self._helper_queue.waiting and not self.is_stopped and take_piece():
                    pass
        finally:
            self.helper_seconds += time.thread_time() - started
            self._helper_queue.give_back()


class _HelperPace(Pace):
    """The pace within a helper's piece. It stops with its call, but never pauses, since its call is waiting for it."""

    def __init__(self, claim: CoreClaim) -> None:
        self._claim = claim

    def checkpoint(self) -> None:
        if self._claim.is_stopped:
            raise Stopped

    def has_spare_core(self) -> bool:
        return False
