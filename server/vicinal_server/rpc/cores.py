"""Fair queueing of calls on a fixed number of cores.

Calls are grouped into flows. A free core goes to the flow that has had the least time, and within it to the oldest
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
_SLICE_SECONDS = 0.002
# The event loop needs the GIL many times for each small call, and a loop in Python is slow to give it up. So such a
# loop lets go of it this often, but only for a while after another call has arrived, since that slows the loop.
_YIELD_SECONDS, _BUSY_SECONDS = 0.0001, 0.05

_arrivals = itertools.count()


class _Traffic:
    # When the latest call reached the event loop, by `time.perf_counter`.
    last_arrival = 0.0


traffic = _Traffic()


class _Flow:
    def __init__(self, served: float) -> None:
        # The seconds of a core that it has had, on the scale of `Cores._clock`.
        self.served = served
        self.running = 0
        self.waiting: list[Turn] = []


class Cores:
    """A number of cores, of which one flow may have at most `THREADS`."""

    def __init__(self, count: int) -> None:
        self.count = self.free = count
        self.waiting = 0
        self._flows: dict[Hashable, _Flow] = {}
        # A new flow starts level with the last one served, so that it can save up no time while idle.
        self._clock = 0.0
        self._lock = threading.Lock()

    def request(self, turn: "Turn") -> None:
        """Queue a call. Its `wake` is called when it has a core."""
        with self._lock:
            if turn.is_stopped:
                raise Stopped
            self._give_up(turn)
            flow = self._flows.setdefault(turn.flow, _Flow(self._clock))
            insort(flow.waiting, turn, key=attrgetter("arrival"))
            self.waiting += 1
            self._hand_out()

    def release(self, turn: "Turn") -> None:
        with self._lock:
            self._give_up(turn)
            self._forget_if_idle(turn.flow)
            self._hand_out()

    def withdraw(self, turn: "Turn") -> bool:
        """Take a call out of the queue. Returns whether it was there."""
        with self._lock:
            flow = self._flows.get(turn.flow)
            if flow is None or turn not in flow.waiting:
                return False
            flow.waiting.remove(turn)
            self.waiting -= 1
            self._forget_if_idle(turn.flow)
            return True

    def borrow(self) -> bool:
        """Take a core that no call wants, if there is one."""
        with self._lock:
            if not self.free or self.waiting:
                return False
            self.free -= 1
            return True

    def give_back(self) -> None:
        with self._lock:
            self.free += 1
            self._hand_out()

    def _give_up(self, turn: "Turn") -> None:
        if turn.running_since is not None:
            flow, held = self._flows[turn.flow], time.perf_counter() - turn.running_since
            flow.served += held
            flow.running -= 1
            turn.held_seconds += held
            turn.running_since = None
            self.free += 1

    def _forget_if_idle(self, key: Hashable) -> None:
        flow = self._flows.get(key)
        if flow and not (flow.running or flow.waiting):
            del self._flows[key]

    def _hand_out(self) -> None:
        while self.free and self.waiting:
            ready = [flow for flow in self._flows.values() if flow.waiting and flow.running < THREADS]
            if not ready:
                return
            flow = min(ready, key=attrgetter("served"))
            turn = flow.waiting.pop(0)
            self._clock = max(self._clock, flow.served)
            flow.running += 1
            self.free -= 1
            self.waiting -= 1
            turn.running_since = time.perf_counter()
            turn.wake()


class Turn(Pace):
    """One call's claim on the cores. Its helper threads borrow from `spare`."""

    def __init__(self, cores: Cores, spare: Cores, flow: Hashable) -> None:
        self._cores, self._spare, self.flow, self.arrival = cores, spare, flow, next(_arrivals)
        self.is_stopped = False
        self.running_since: float | None = None
        # How long it has had a core, and the processor time of its helpers.
        self.held_seconds = self.helper_seconds = 0.0
        self._created = self._last_yield = time.perf_counter()
        self._start: Callable[[], object] | None = None
        self._paused: threading.Event | None = None

    def begin(self, start: Callable[[], object]) -> None:
        """Call `start` once there is a core, so that a call needs no thread while it waits for its first."""
        self._start = start
        self._cores.request(self)

    def wake(self) -> None:
        if self._paused:
            self._paused.set()
        elif self._start:
            start, self._start = self._start, None
            start()

    def checkpoint(self) -> None:
        since, now = self.running_since, time.perf_counter()
        are_calls_arriving = traffic.last_arrival > max(self._created, now - _BUSY_SECONDS)
        if are_calls_arriving and now - self._last_yield > _YIELD_SECONDS:
            time.sleep(0)
            self._last_yield = time.perf_counter()
        if since is None or (self._cores.waiting and now - since > _SLICE_SECONDS):
            self._paused = threading.Event()
            self._cores.request(self)
            self._paused.wait()
        if self.is_stopped:
            raise Stopped

    def rest(self) -> None:
        """Give up the core, for good or until the next checkpoint."""
        self._cores.release(self)

    def stop(self) -> None:
        """From any thread: make the next checkpoint raise `Stopped`. Work that has not begun is dropped."""
        self.is_stopped = True
        if self._cores.withdraw(self):
            self._start = None
            self.wake()

    @contextmanager
    def on_this_thread(self) -> Iterator[None]:
        try:
            with paced_by(self):
                yield
        finally:
            self.rest()

    def has_spare_core(self) -> bool:
        return self._spare.free > 0 and not self._spare.waiting

    def assist(self, take_piece: Callable[[], bool]) -> None:
        if not self._spare.borrow():
            return
        started = time.thread_time()
        try:
            with paced_by(_Helper(self)):
                while not self._spare.waiting and not self.is_stopped and take_piece():
                    pass
        finally:
            self.helper_seconds += time.thread_time() - started
            self._spare.give_back()


class _Helper(Pace):
    """The pace within a helper's piece. It stops with its call, but never pauses: its call is waiting for it."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn

    def checkpoint(self) -> None:
        if self._turn.is_stopped:
            raise Stopped

    def has_spare_core(self) -> bool:
        return False
