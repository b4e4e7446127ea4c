"""The handlers: which thread runs each call."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from typing import Any

import grpc
from google.protobuf.message_factory import GetMessageClass

from vicinal.errors import Cancelled, Overloaded
from vicinal.wire.names import name_of
from vicinal_server.access.guard import Guard, discreetly
from vicinal_server.handlers.predictions import Question
from vicinal_server.monitoring.calls import Call
from vicinal_server.rpc.gate import CALL, MAX_OTHER_CALLS, MAX_STREAMS, Gate, abort
from vicinal_server.rpc.parsing import PIECE_BYTES, Parse, parser
from vicinal_server.rpc.threads import Computing, on
from vicinal_server.service.audit import log_change
from vicinal_server.service.service import QUESTIONS, SERVICES, Service
from vicinal_server.serving.demand import next_power_of_two


class Transport:
    """Calls that may wait for SQL have their own threads, so that a slow database delays no loaded model."""

    def __init__(self, service: Service, gate: Gate, max_calls: int) -> None:
        self._gate = gate
        self._service, self._computing = service, Computing(max_calls, max_calls + MAX_STREAMS)
        self._waiting = ThreadPoolExecutor(MAX_OTHER_CALLS + max_calls, thread_name_prefix="vicinal-call")

    def add_to(self, server: grpc.aio.Server) -> None:
        for service in SERVICES:
            handlers = {method.name: self._handler(method) for method in service.methods}
            server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service.full_name, handlers)])

    def _handler(self, method: Any) -> Any:
        name, parse = method.name, parser(GetMessageClass(method.input_type))
        if name in QUESTIONS:
            return grpc.unary_unary_rpc_method_handler(self._answering(QUESTIONS[name], parse))
        if name == "PredictStream":
            return grpc.stream_stream_rpc_method_handler(_in_turn(self._answering(QUESTIONS["Predict"], parse, False)))
        if name in ("ServerLive", "ServerReady"):
            return grpc.unary_unary_rpc_method_handler(_at_once(self._service.calls[name]))
        if method.client_streaming:
            return grpc.stream_unary_rpc_method_handler(self._stream_in(parse, computes=name == "Evaluate"))
        if method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(self._stream_out(parse))
        return grpc.unary_unary_rpc_method_handler(self._unary(parse))

    def _answering(self, question: Question, parse: Parse, may_refuse: bool = True) -> Any:
        computing = self._computing
        routes, (ref_of, demand_of, answer) = self._service.routes, question

        async def handle(data: bytes, context: Any) -> Any:
            try:
                call = CALL.get()
                if len(data) <= PIECE_BYTES:
                    request = parse(data)
                else:
                    request = await computing.parse_large(parse, data, may_refuse=may_refuse)
                ref, revision = ref_of(request)
                if call.caller.is_scoped:
                    call.caller.check_model(ref)
                if (loaded := routes.peek(ref, revision)) is None:
                    with discreetly(call.caller):
                        loaded = await on(self._waiting, lambda: routes.look_up(ref))
                call.model = loaded.ref.name
                demand = demand_of(request, len(data))
                if (reply := computing.at_once(answer, request, loaded, demand)) is not None:
                    return reply
                return await computing.run(
                    lambda: answer(request, loaded).SerializeToString(),
                    loaded,
                    demand,
                    len(data),
                    may_refuse=may_refuse,
                )
            except Overloaded as error:
                await self._gate.turn_away(context, error, len(data))
            except BaseException as error:
                await abort(context, error)

        return handle

    def _guard(self, context: Any) -> tuple[Call, Guard]:
        call = CALL.get()
        return call, Guard(self._service.calls, call.caller, call.method, context.peer())

    def _unary(self, parse: Parse) -> Any:
        async def handle(data: bytes, context: Any) -> Any:
            call, guard = self._guard(context)

            def run() -> Any:
                request = guard.checked(parse(data))
                reply = guard.call(request)
                log_change(call, request, reply)
                return reply.SerializeToString()

            try:
                return await on(self._waiting, run)
            except BaseException as error:
                await abort(context, error)

        return handle

    def _stream_in(self, parse: Parse, *, computes: bool) -> Any:
        """A call that `computes` takes turns on the cores with the batches, and stops when its caller leaves."""

        async def handle(_: Any, context: Any) -> Any:
            loop, over, guard = asyncio.get_running_loop(), threading.Event(), self._guard(context)[1]
            turn = self._computing.turn_of_its_own()

            def ready(data: bytes) -> Any:
                request = guard.checked(parse(data))
                if computes:
                    # It may now wait for its model to load, and must hold no core meanwhile.
                    turn.rest()
                    turn.flow = "Evaluate", name_of(request.ref), next_power_of_two(len(data))
                return request

            def requests() -> Iterator[Any]:
                while not over.is_set():
                    # A slow sender holds no core.
                    turn.rest()
                    reading = asyncio.run_coroutine_threadsafe(context.read(), loop)
                    while not (over.is_set() or wait([reading], 0.1).done):
                        pass
                    if reading.done() and reading.result() is not grpc.aio.EOF:
                        yield ready(reading.result())
                    # A cancelled stream also reads as ended, a moment before this handler is cancelled.
                    elif not over.wait(0.02):
                        return
                raise Cancelled("The upload was abandoned.")

            def run() -> Any:
                with turn.on_this_thread() if computes else nullcontext():
                    return guard.call(requests()).SerializeToString()

            try:
                return await on(self._waiting, run)
            except BaseException as error:
                await abort(context, error)
            finally:
                over.set()
                turn.stop()

        return handle

    def _stream_out(self, parse: Parse) -> Any:
        async def handle(data: bytes, context: Any) -> AsyncIterator[bytes]:
            try:
                replies = (reply.SerializeToString() for reply in self._guard(context)[1].stream(parse(data)))
                while (reply := await on(self._waiting, lambda: next(replies, None))) is not None:
                    yield reply
            except Exception as error:
                await abort(context, error)

        return handle


def _in_turn(answer: Callable[[bytes, Any], Awaitable[bytes]]) -> Any:
    """A stream's next request is read once the last is answered, so its sender is slowed instead of refused."""

    async def handle(_: Any, context: Any) -> None:
        call = CALL.get()
        while (data := await context.read()) is not grpc.aio.EOF:
            try:
                call.caller.check_method(call.method)
            except Exception as error:
                await abort(context, error)
            await context.write(await answer(data, context))

    return handle


def _at_once(call: Callable[[Any], Any]) -> Any:
    async def handle(data: bytes, context: Any) -> Any:
        return call(None).SerializeToString()

    return handle
