"""Where each `ModelRpc` is computed, by what calls of its demand have cost before.

The quickest calls run on the event loop. Other small calls have a queue for cores of their own, so that they wait for
no batch: the operating system interrupts one for them.
"""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from vicinal.errors import Overloaded
from vicinal_models.compute import pacing
from vicinal_models.compute.parallel import THREADS
from vicinal_server.scheduling.backlog import Backlog, WorkItem
from vicinal_server.scheduling.fair_queue import CoreClaim, FairQueue
from vicinal_server.serving.demand import MAX_EVENT_LOOP_ROWS, Demand, next_power_of_two
from vicinal_server.serving.loaded_model import LoadedModel

# Within these limits a call runs on the event loop, since a thread would cost more than it spares.
_MAX_EVENT_LOOP_SECONDS = 0.0003
_MAX_EVENT_LOOP_BYTES = 2**16
# Work that is still on the event loop after this long is stopped, and begun again on a thread.
_OVERRUN_SECONDS = 0.002

# A call is small if it takes next to no time, or if it has few rows and is not known to be slow.
_TINY_SECONDS = 0.001
_FEW_ROWS = 16
_SLOW_SECONDS = 0.03


class _EventLoopPace(pacing.Pace):
    """The pace of the event loop's thread. Work there gets no helpers, and is stopped if it overruns."""

    started = 0.0

    def checkpoint(self) -> None:
        if time.perf_counter() - self.started > _OVERRUN_SECONDS:
            raise pacing.Stopped

    def has_spare_core(self) -> bool:
        return False


class ComputePool:
    """The threads and cores on which models answer. It must be made and used on the event loop's thread.

    Where a method takes `may_refuse`, it then raises `Overloaded` if too much work is waiting.
    """

    def __init__(self, max_calls: int, max_threads: int) -> None:
        # A paused call keeps its thread. Threads are only made as they are needed.
        self._threads = ThreadPoolExecutor(max_threads, thread_name_prefix="vicinal-answer")
        self._batch_queue = FairQueue(THREADS)
        self._small_queue = FairQueue(THREADS + 2)
        self._backlog = Backlog(max_calls)
        self._event_loop_pace = _EventLoopPace()
        pacing.current.pace = self._event_loop_pace

    def try_on_event_loop(self, work: Callable[[], bytes], loaded: LoadedModel, demand: Demand) -> bytes | None:
        """Do the work here if it is known to be quick, and record its cost. If this returns None, it is for `run`."""
        expected = loaded.costs.get(demand, math.inf)
        if expected >= _MAX_EVENT_LOOP_SECONDS or not demand.is_predictable:
            return None
        if demand.rows > MAX_EVENT_LOOP_ROWS or demand.size > _MAX_EVENT_LOOP_BYTES:
            return None
        started = self._event_loop_pace.started = time.perf_counter()
        try:
            reply = work()
        except pacing.Stopped:
            reply = None
        seconds = time.perf_counter() - started
        # A cost falls at once and rises slowly, since most slow calls were only interrupted. An overrun counts in full.
        if expected < seconds < _OVERRUN_SECONDS:
            seconds = 0.9 * expected + 0.1 * seconds
        loaded.costs[demand] = seconds
        return reply

    async def run(
        self, work: Callable[[], bytes], loaded: LoadedModel, demand: Demand, request_bytes: int, *, may_refuse: bool
    ) -> bytes:
        """Do the work on a thread, and record its cost."""
        expected = loaded.costs.get(demand)
        is_small = _is_small(demand, expected)
        # A flow's calls are of a like size, so that a short batch does not queue behind a long one.
        flow = (loaded.ref.name, demand)
        claim = CoreClaim(self._small_queue if is_small else self._batch_queue, self._batch_queue, flow)
        is_batch = not is_small or demand.rows > _FEW_ROWS
        item = WorkItem(flow, request_bytes, is_batch, expected or 0.0)
        return await self._submit(partial(_run_and_measure, work, claim, loaded, demand), claim, item, may_refuse)

    async def parse_large(self, parse: Callable[[bytes], Any], data: bytes, *, may_refuse: bool) -> Any:
        """Parse a large request: on the event loop if that proves quick, as for a matrix, and else as a batch."""
        self._event_loop_pace.started = time.perf_counter()
        with suppress(pacing.Stopped):
            return parse(data)
        flow = ("parse", next_power_of_two(len(data)))
        claim = CoreClaim(self._batch_queue, self._batch_queue, flow)
        item = WorkItem(flow, len(data), is_batch=True, expected_seconds=0.0)
        return await self._submit(partial(parse, data), claim, item, may_refuse)

    def new_batch_claim(self) -> CoreClaim:
        """Return a claim for a call that has a thread already. It queues for a core at its first checkpoint."""
        return CoreClaim(self._batch_queue, self._batch_queue, flow=object())

    async def _submit(self, work: Callable[[], Any], claim: CoreClaim, item: WorkItem, may_refuse: bool) -> Any:
        """Do the work when its claim gets a core. If this is cancelled, the work stops at its next checkpoint."""
        if may_refuse and not self._backlog.accepts(item):
            raise Overloaded("The server has more work waiting than it can do soon. Try again.")
        self._backlog.add(item)
        try:
            future = Future[Any]()
            claim.begin(partial(self._threads.submit, _run_into_future, future, work, claim))
            result = await asyncio.wrap_future(future)
            self._backlog.record(item, claim.held_seconds)
            return result
        except asyncio.CancelledError:
            claim.stop()
            raise
        finally:
            self._backlog.remove(item)


def _is_small(demand: Demand, expected_seconds: float | None) -> bool:
    has_few_rows = demand.rows <= _FEW_ROWS
    if expected_seconds is None:
        return has_few_rows
    return expected_seconds < (_SLOW_SECONDS if has_few_rows else _TINY_SECONDS)


def _run_into_future(future: Future[Any], work: Callable[[], Any], claim: CoreClaim) -> None:
    if not future.set_running_or_notify_cancel():
        claim.release()
        return
    try:
        with claim.on_this_thread():
            result = work()
    except pacing.Stopped:
        # Nobody waits for it. If it were kept, its traceback would hold the work's arrays until a collection.
        future.set_result(None)
    except BaseException as error:
        future.set_exception(error)
    else:
        future.set_result(result)


def _run_and_measure(work: Callable[[], Any], claim: CoreClaim, loaded: LoadedModel, demand: Demand) -> Any:
    """Do the work, and record its cost. That is processor time, which a busy server does not inflate."""
    started = time.thread_time()
    try:
        result = work()
    except pacing.Stopped:
        # The whole would have taken longer still, so this can only show that a call is slow.
        seconds = time.thread_time() - started
        if seconds > max(loaded.costs.get(demand, 0), _SLOW_SECONDS):
            loaded.costs[demand] = seconds
        raise
    loaded.costs[demand] = time.thread_time() - started + claim.helper_seconds
    return result
