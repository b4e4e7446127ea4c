"""Where each question is computed, by its measured cost; and how long a queue may grow before it is refused.

The quickest calls run on the event loop. Other small calls have cores of their own to queue for, so that they wait
for no batch: the operating system interrupts one for them.
"""

import asyncio
import math
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from vicinal.errors import Overloaded
from vicinal_models.compute import pacing
from vicinal_models.compute.parallel import THREADS
from vicinal_server.rpc.cores import Cores, Turn
from vicinal_server.rpc.parsing import Parse
from vicinal_server.serving.demand import MAX_EVENT_LOOP_ROWS, Demand, next_power_of_two
from vicinal_server.serving.loaded_model import LoadedModel

# A call runs on the event loop if a thread would cost more than it spares. It is moved off if it overruns.
_QUICK_SECONDS, _QUICK_BYTES, _OVERRUN_SECONDS = 0.0003, 2**16, 0.002
# A call is small if it takes next to no time, or if it has few rows and is not known to be slow.
_TINY_SECONDS = 0.001
_FEW_ROWS, _FEW_ROWS_SECONDS = 16, 0.03

_LONGEST_WAIT = 0.05
# So many calls of a flow are always admitted, since a few callers with large batches are no overload.
_FEW_CALLS = 2 * THREADS + 18
# Short batches are held to fewer, which keeps their wait short too.
_FEW_SHORT_BATCHES, _SHORT_SECONDS = 2 * THREADS + 3, 0.05
_MOST_BYTES = 256 * 2**20


class _OnLoop(pacing.Pace):
    """The pace of the event loop's thread: work there gets no helpers, and is stopped if it overruns."""

    started = 0.0

    def checkpoint(self) -> None:
        if time.perf_counter() - self.started > _OVERRUN_SECONDS:
            raise pacing.Stopped

    def has_spare_core(self) -> bool:
        return False


class _Backlog:
    """The calls of one flow that are running or waiting, and how long one usually holds a core."""

    def __init__(self, usual_seconds: float) -> None:
        self.calls, self.usual_seconds = 0, usual_seconds

    def note(self, seconds: float) -> None:
        self.usual_seconds = 0.8 * self.usual_seconds + 0.2 * seconds if self.usual_seconds else seconds


class Computing:
    """It is made and used on the event loop's thread."""

    def __init__(self, max_calls: int, most_threads: int) -> None:
        # A paused call keeps its thread. Threads are only made as they are needed.
        self._threads = ThreadPoolExecutor(most_threads, thread_name_prefix="vicinal-answer")
        self._batch_cores, self._small_cores = Cores(THREADS), Cores(THREADS + 2)
        self._backlogs: dict[Hashable, _Backlog] = {}
        # Batches leave half of the room for small calls.
        self._batches, self._most_batches = 0, max(max_calls // 2, min(max_calls - 1, _FEW_CALLS))
        self._bytes = 0
        self._on_loop = pacing.current.pace = _OnLoop()

    def at_once(
        self, answer: Callable[[Any, LoadedModel], Any], request: Any, loaded: LoadedModel, demand: Demand
    ) -> bytes | None:
        """The reply, if it can be had on the event loop. Otherwise the call is for `run`."""
        usual = loaded.costs.get(demand, math.inf)
        if (
            usual >= _QUICK_SECONDS
            or not demand.is_predictable
            or demand.rows > MAX_EVENT_LOOP_ROWS
            or demand.size > _QUICK_BYTES
        ):
            return None
        started = self._on_loop.started = time.perf_counter()
        try:
            reply: bytes | None = answer(request, loaded).SerializeToString()
        except pacing.Stopped:
            reply = None
        seconds = time.perf_counter() - started
        # It falls at once and rises slowly, since most slow calls were only interrupted. An overrun counts in full.
        loaded.costs[demand] = 0.9 * usual + 0.1 * seconds if usual < seconds < _OVERRUN_SECONDS else seconds
        return reply

    async def parse_large(self, parse: Parse, data: bytes, *, may_refuse: bool) -> Any:
        """A large request. It is parsed on the event loop if that proves quick, as it does for a matrix or Arrow."""
        self._on_loop.started = time.perf_counter()
        with suppress(pacing.Stopped):
            return parse(data)
        turn = Turn(self._batch_cores, self._batch_cores, ("parse", next_power_of_two(len(data))))
        return await self._in_turn(lambda: parse(data), turn, len(data), None, is_batch=True, may_refuse=may_refuse)

    async def run(
        self, work: Callable[[], Any], loaded: LoadedModel, demand: Demand, size: int, *, may_refuse: bool
    ) -> Any:
        """Answer a question on a thread, and record its cost."""
        usual = loaded.costs.get(demand)
        is_small = _is_small(demand, usual)
        # A flow's calls are of a like size, so that a short batch does not queue behind a long one.
        turn = Turn(self._small_cores if is_small else self._batch_cores, self._batch_cores, (loaded.ref.name, demand))
        measured, is_batch = partial(_measured, work, turn, loaded, demand), not is_small or demand.rows > _FEW_ROWS
        return await self._in_turn(measured, turn, size, usual, is_batch=is_batch, may_refuse=may_refuse)

    async def _in_turn(
        self, work: Callable[[], Any], turn: Turn, size: int, usual: float | None, *, is_batch: bool, may_refuse: bool
    ) -> Any:
        """Admit the work, and do it when it gets a core. If this is cancelled, it stops at its next checkpoint."""
        backlog = self._backlogs.get(turn.flow) or _Backlog(usual or 0.0)
        if may_refuse and not self._has_room(backlog, size, is_batch):
            raise Overloaded("The server has more work waiting than it can do soon. Try again.")
        self._backlogs[turn.flow] = backlog
        self._count(backlog, size, is_batch, 1)
        try:
            outcome = Future[Any]()
            turn.begin(partial(self._threads.submit, _work_into, outcome, work, turn))
            result = await asyncio.wrap_future(outcome)
            backlog.note(turn.held_seconds)
            return result
        except asyncio.CancelledError:
            turn.stop()
            raise
        finally:
            self._count(backlog, size, is_batch, -1)
            if not backlog.calls:
                del self._backlogs[turn.flow]

    def turn_of_its_own(self) -> Turn:
        """For a call that has a thread already. It queues for a core at its first checkpoint."""
        return Turn(self._batch_cores, self._batch_cores, object())

    def _count(self, backlog: _Backlog, size: int, is_batch: bool, change: int) -> None:
        backlog.calls += change
        if is_batch:
            self._batches += change
            self._bytes += change * size

    def _has_room(self, backlog: _Backlog, size: int, is_batch: bool) -> bool:
        if not is_batch:
            return backlog.calls < _FEW_CALLS or backlog.calls * backlog.usual_seconds / THREADS < _LONGEST_WAIT
        if self._batches >= _FEW_SHORT_BATCHES and self._bytes + size > _MOST_BYTES:
            return False
        if self._batches >= self._most_batches:
            return not backlog.calls
        few = _FEW_SHORT_BATCHES if 0 < backlog.usual_seconds < _SHORT_SECONDS else _FEW_CALLS
        if backlog.calls < few:
            return True
        # The flows share the cores evenly.
        wait = backlog.calls * backlog.usual_seconds * len(self._backlogs) / THREADS
        return wait < _LONGEST_WAIT


def _is_small(demand: Demand, usual: float | None) -> bool:
    has_few_rows = demand.rows <= _FEW_ROWS
    if usual is None:
        return has_few_rows
    return usual < (_FEW_ROWS_SECONDS if has_few_rows else _TINY_SECONDS)


def _work_into(outcome: "Future[Any]", work: Callable[[], Any], turn: Turn) -> None:
    if not outcome.set_running_or_notify_cancel():
        turn.rest()
        return
    try:
        with turn.on_this_thread():
            result = work()
    except pacing.Stopped:
        # Nobody waits for it. Kept, its traceback would hold the work's arrays until a collection.
        outcome.set_result(None)
    except BaseException as error:
        outcome.set_exception(error)
    else:
        outcome.set_result(result)


def _measured(work: Callable[[], Any], turn: Turn, loaded: LoadedModel, demand: Demand) -> Any:
    """Do the work, and record its cost. That is processor time, which a busy server does not inflate."""
    started = time.thread_time()
    try:
        result = work()
    except pacing.Stopped:
        # The whole would have taken longer still, so this can only show that a call is slow.
        if (seconds := time.thread_time() - started) > max(loaded.costs.get(demand, 0), _FEW_ROWS_SECONDS):
            loaded.costs[demand] = seconds
        raise
    loaded.costs[demand] = time.thread_time() - started + turn.helper_seconds
    return result


def on(threads: ThreadPoolExecutor, work: Callable[[], Any]) -> "asyncio.Future[Any]":
    """If the caller gives up while the work is still queued, it is dropped."""
    return asyncio.get_running_loop().run_in_executor(threads, work)
