"""Dispatch for an event loop: it takes an admitted call's bytes, and runs each step on the thread that suits it."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from typing import Any, NamedTuple

from vicinal.errors import Cancelled
from vicinal.wire.names import model_name_of
from vicinal_server.access.permissions import Caller
from vicinal_server.handlers.model_rpc import ModelRpc
from vicinal_server.monitoring.calls import CallRecord
from vicinal_server.scheduling.admission import MAX_REGISTRY_CALLS, MAX_STREAMS
from vicinal_server.scheduling.compute_pool import ComputePool
from vicinal_server.scheduling.fair_queue import CoreClaim
from vicinal_server.service.audit import changed_model
from vicinal_server.service.dispatch import Dispatcher
from vicinal_server.service.methods import Admission, Audit, Method
from vicinal_server.serving.demand import next_power_of_two

# Returns the bytes of a stream's next request, or None at its end.
ReadRequest = Callable[[], Coroutine[Any, Any, bytes | None]]

# A request up to this size is parsed in one step, which may be on the event loop.
MAX_SMALL_REQUEST_BYTES = 2**18

# A thread that waits for a stream's next request looks this often whether its call has ended.
_READ_POLL_SECONDS = 0.1
# A cancelled stream reads as if it were complete, up to this long before its call is cancelled.
_CANCELLATION_LAG_SECONDS = 0.02

_PROBER = Caller("", [])


class Codec(NamedTuple):
    """How a transport turns one method's bytes into a request, and its reply into bytes."""

    # It must have checkpoints for more than `MAX_SMALL_REQUEST_BYTES`, and none for less.
    parse: Callable[[bytes], Any]
    serialize: Callable[[Any], bytes]


class Scheduler:
    """The threads of one serving process, which all its transports share. It must be made on the event loop's thread.

    It has a method for each shape of call. `peer` is the caller's address.
    """

    def __init__(self, dispatcher: Dispatcher, max_calls: int) -> None:
        self._dispatcher = dispatcher
        self._compute_pool = ComputePool(max_calls, max_threads=max_calls + MAX_STREAMS)
        # Whatever may wait for SQL runs on these, so that a slow database delays no loaded model.
        self._blocking_threads = ThreadPoolExecutor(MAX_REGISTRY_CALLS + max_calls, thread_name_prefix="vicinal-call")

    def run_probe(self, method: Method, codec: Codec) -> bytes:
        """Answer a health check at once. It has no caller, and its request has no fields."""
        return codec.serialize(self._dispatcher.dispatch(_PROBER, method, method.request_class()))

    async def run_model_rpc(self, call: CallRecord, method: Method, codec: Codec, data: bytes) -> bytes:
        """Answer one request of a `ModelRpc`. A quick one for a loaded model never leaves the event loop."""
        rpc = method.handler
        assert isinstance(rpc, ModelRpc)
        size = len(data)
        if size <= MAX_SMALL_REQUEST_BYTES:
            request = codec.parse(data)
        else:
            request = await self._compute_pool.parse_large(codec.parse, data, may_refuse=_may_refuse(method))
        loaded = self._dispatcher.peek_model(call.caller, method, request)
        if loaded is None:
            loaded = await self._on_thread(self._dispatcher.find_model, call.caller, method, request)
        call.model = loaded.ref.name

        def answer() -> bytes:
            return codec.serialize(rpc.answer(request, loaded))

        demand = rpc.demand(request, size)
        reply = self._compute_pool.try_on_event_loop(answer, loaded, demand)
        if reply is None:
            reply = await self._compute_pool.run(answer, loaded, demand, size, may_refuse=_may_refuse(method))
        return reply

    async def run_unary(self, call: CallRecord, method: Method, codec: Codec, data: bytes, peer: str) -> bytes:
        """Answer any other call that has one request and one reply."""
        claim = self._compute_pool.new_batch_claim()
        return await self._dispatch_on_thread(call, method, codec, lambda: codec.parse(data), peer, claim)

    async def run_request_stream(
        self, call: CallRecord, method: Method, codec: Codec, read: ReadRequest, peer: str
    ) -> bytes:
        """Answer a call that has a stream of requests. Each is read when the handler asks for it."""
        loop = asyncio.get_running_loop()
        claim = self._compute_pool.new_batch_claim()
        ended = threading.Event()

        def requests() -> Iterator[Any]:
            while True:
                # A slow sender holds no core.
                claim.release()
                data = _read_from_thread(read, loop, ended)
                if data is None:
                    return
                request = codec.parse(data)
                if method.admission is Admission.BATCH:
                    # The handler may now wait for its model to load, and must hold no core meanwhile.
                    claim.release()
                    claim.flow = (method.name, model_name_of(request.ref), next_power_of_two(len(data)))
                yield request

        try:
            return await self._dispatch_on_thread(call, method, codec, requests, peer, claim)
        finally:
            ended.set()

    async def run_reply_stream(
        self, call: CallRecord, method: Method, codec: Codec, data: bytes, peer: str
    ) -> AsyncIterator[bytes]:
        """Answer a call that has a stream of replies. It holds a thread only while it makes the next one."""

        def serialized_replies() -> Iterator[bytes]:
            for reply in self._dispatcher.dispatch(call.caller, method, codec.parse(data), peer):
                yield codec.serialize(reply)

        replies = serialized_replies()
        while (reply := await self._on_thread(next, replies, None)) is not None:
            yield reply

    async def _dispatch_on_thread(
        self,
        call: CallRecord,
        method: Method,
        codec: Codec,
        get_request: Callable[[], Any],
        peer: str,
        claim: CoreClaim,
    ) -> bytes:
        """Dispatch a call that has one reply. A batch queues for a core by `claim`, and stops if its caller leaves."""

        def run() -> bytes:
            with claim.on_this_thread() if method.admission is Admission.BATCH else nullcontext():
                request = get_request()
                reply = self._dispatcher.dispatch(call.caller, method, request, peer)
                if method.audit is not Audit.NONE:
                    call.model = changed_model(request, reply)
                    call.is_timed_by_model = method.audit is Audit.CHANGE
                return codec.serialize(reply)

        try:
            return await self._on_thread(run)
        finally:
            claim.stop()

    def _on_thread[T](self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """Call a function that may block. If the caller gives up while it is still queued, it is dropped."""
        return asyncio.get_running_loop().run_in_executor(self._blocking_threads, function, *arguments)


def _may_refuse(method: Method) -> bool:
    """Tell whether a request may be shed. A stream has one request in hand at a time, so it is slowed down instead."""
    return method.admission is not Admission.STREAM


def _read_from_thread(read: ReadRequest, loop: asyncio.AbstractEventLoop, ended: threading.Event) -> bytes | None:
    """Wait for a stream's next request, or return None if it is complete. Raise if its call has `ended` instead."""
    if not ended.is_set():
        future = asyncio.run_coroutine_threadsafe(read(), loop)
        while not future.done() and not ended.is_set():
            wait([future], _READ_POLL_SECONDS)
        data = future.result() if future.done() else None
        if data is not None:
            return data
        if not ended.wait(_CANCELLATION_LAG_SECONDS):
            return None
    raise Cancelled("The upload was abandoned.")
