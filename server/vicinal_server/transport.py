"""The service over gRPC: which thread runs each call, and how an error becomes a status."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NoReturn

import grpc
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from google.rpc import error_details_pb2, status_pb2

from vicinal.errors import Cancelled, InvalidArgument
from vicinal_models.kernels import THREADS
from vicinal_server.answering import is_quick
from vicinal_server.failures import for_caller
from vicinal_server.service import ANSWERS, API, Service

# Enough for every queued job to have a caller waiting on it, with some to spare.
_WAITING_THREADS = 256


class Transport:
    """Calls that may wait for SQL have their own threads, so that a slow database delays no loaded model."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._computing = ThreadPoolExecutor(2 * THREADS + 2, thread_name_prefix="vicinal-answer")
        self._waiting = ThreadPoolExecutor(_WAITING_THREADS, thread_name_prefix="vicinal-call")

    def add_to(self, server: grpc.aio.Server) -> None:
        handlers: dict[str, Any] = {}
        for method in API.methods:
            call, parse = self._service.calls[method.name], _parser(GetMessageClass(method.input_type))
            if method.name in ANSWERS:
                handlers[method.name] = grpc.unary_unary_rpc_method_handler(
                    self._answer(ANSWERS[method.name], call, parse)
                )
            elif method.client_streaming:
                handlers[method.name] = grpc.stream_unary_rpc_method_handler(self._stream_in(call, parse))
            elif method.server_streaming:
                handlers[method.name] = grpc.unary_stream_rpc_method_handler(self._stream_out(call, parse))
            else:
                handlers[method.name] = grpc.unary_unary_rpc_method_handler(self._unary(call, parse))
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(API.full_name, handlers)])

    def _answer(self, answer: Callable[..., Any], call: Callable[[Any], Any], parse: Callable[[bytes], Any]) -> Any:
        peek = self._service.routes.peek

        async def handle(data: bytes, context: Any) -> Any:
            try:
                request = parse(data)
                loaded = peek(request.ref, request.min_revision)
                if loaded is None:
                    return await _on(self._waiting, lambda: call(request).SerializeToString())
                if is_quick(request, len(data), loaded):
                    return answer(request, loaded).SerializeToString()
                return await _on(self._computing, lambda: answer(request, loaded).SerializeToString())
            except Exception as error:
                await _abort(context, error)

        return handle

    def _unary(self, call: Callable[[Any], Any], parse: Callable[[bytes], Any]) -> Any:
        async def handle(data: bytes, context: Any) -> Any:
            peer = context.peer()

            def run() -> Any:
                request = parse(data)
                if getattr(request, "actor", None) == "":
                    request.actor = peer[:128]
                return call(request).SerializeToString()

            try:
                return await _on(self._waiting, run)
            except Exception as error:
                await _abort(context, error)

        return handle

    def _stream_in(self, call: Callable[[Any], Any], parse: Callable[[bytes], Any]) -> Any:
        async def handle(_: Any, context: Any) -> Any:
            loop, over = asyncio.get_running_loop(), threading.Event()

            def requests() -> Iterator[Any]:
                while not over.is_set():
                    reading = asyncio.run_coroutine_threadsafe(context.read(), loop)
                    while not (over.is_set() or wait([reading], 0.1).done):
                        pass
                    if reading.done() and reading.result() is not grpc.aio.EOF:
                        yield parse(reading.result())
                    # A cancelled stream also reads as ended, a moment before this handler is cancelled.
                    elif not over.wait(0.02):
                        return
                raise Cancelled("The upload was abandoned.")

            try:
                return await _on(self._waiting, lambda: call(requests()).SerializeToString())
            except Exception as error:
                await _abort(context, error)
            finally:
                over.set()

        return handle

    def _stream_out(self, call: Callable[[Any], Any], parse: Callable[[bytes], Any]) -> Any:
        async def handle(data: bytes, context: Any) -> AsyncIterator[bytes]:
            try:
                replies = (reply.SerializeToString() for reply in call(parse(data)))
                while (reply := await _on(self._waiting, lambda: next(replies, None))) is not None:
                    yield reply
            except Exception as error:
                await _abort(context, error)

        return handle


def _on(threads: ThreadPoolExecutor, work: Callable[[], Any]) -> "asyncio.Future[Any]":
    return asyncio.get_running_loop().run_in_executor(threads, work)


def _parser(kind: Any) -> Callable[[bytes], Any]:
    def parse(data: bytes) -> Any:
        try:
            return kind.FromString(data)
        except DecodeError:
            raise InvalidArgument(f"The request is not a valid {kind.DESCRIPTOR.name}.") from None

    return parse


async def _abort(context: Any, error: Exception) -> NoReturn:
    if context.cancelled() or context.done():
        raise asyncio.CancelledError
    failure = for_caller(error)
    code = grpc.StatusCode[failure.code]
    where = {key: str(value) for key in ("column", "row") if (value := getattr(failure, key)) is not None}
    status = status_pb2.Status(code=code.value[0], message=str(failure))
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=failure.code, domain="vicinal", metadata=where))
    await context.abort(code, str(failure), (("grpc-status-details-bin", status.SerializeToString()),))
    raise AssertionError("abort raises")
