"""The adapters between gRPC's method handlers and the scheduler. There is one for each shape of call."""

from collections.abc import AsyncIterator
from typing import Any

import grpc

from vicinal.errors import Overloaded
from vicinal_server.rpc.interceptor import CURRENT_CALL
from vicinal_server.rpc.parsing import make_parser
from vicinal_server.rpc.status import abort
from vicinal_server.scheduling.admission import AdmissionControl
from vicinal_server.scheduling.scheduler import Codec, Scheduler
from vicinal_server.service.methods import METHODS, SERVICES, Admission, Method


def add_methods(server: grpc.aio.Server, scheduler: Scheduler, admission_control: AdmissionControl) -> None:
    """Give a server a handler for each method of Vicinal's services."""
    for service in SERVICES:
        handlers = {
            name: _MethodAdapter(METHODS[name], scheduler, admission_control).to_grpc_handler()
            for name in service.methods_by_name
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service.full_name, handlers)])


class _MethodAdapter:
    """The gRPC side of one method. It takes and gives bytes, so that the scheduler chooses where they are parsed."""

    def __init__(self, method: Method, scheduler: Scheduler, admission_control: AdmissionControl) -> None:
        self._method = method
        self._scheduler = scheduler
        self._admission_control = admission_control
        self._codec = Codec(make_parser(method.request_class), method.reply_class.SerializeToString)

    def to_grpc_handler(self) -> Any:
        method = self._method
        if method.admission is Admission.PROBE:
            return grpc.unary_unary_rpc_method_handler(self._probe)
        if method.admission is Admission.PREDICTION:
            return grpc.unary_unary_rpc_method_handler(self._model_rpc)
        if method.admission is Admission.STREAM:
            return grpc.stream_stream_rpc_method_handler(self._model_rpc_stream)
        if method.streams_requests:
            return grpc.stream_unary_rpc_method_handler(self._request_stream)
        if method.streams_replies:
            return grpc.unary_stream_rpc_method_handler(self._reply_stream)
        return grpc.unary_unary_rpc_method_handler(self._unary)

    async def _model_rpc(self, data: bytes, context: Any) -> bytes:
        call = CURRENT_CALL.get()
        try:
            return await self._scheduler.run_model_rpc(call, self._method, self._codec, data)
        except Overloaded as error:
            # This is recorded first, since the caller may leave during the delay.
            call.failure = error
            await self._admission_control.delay_refusal(self._method.admission, len(data), context.time_remaining())
            await abort(call, context, error)
        except BaseException as error:
            await abort(call, context, error)

    async def _model_rpc_stream(self, _: Any, context: Any) -> None:
        """Answer each request in turn. The next is read only once the last is answered, which paces the sender."""
        while (data := await context.read()) is not grpc.aio.EOF:
            await context.write(await self._model_rpc(data, context))

    async def _probe(self, data: bytes, context: Any) -> bytes:
        return self._scheduler.run_probe(self._method, self._codec)

    async def _unary(self, data: bytes, context: Any) -> bytes:
        call = CURRENT_CALL.get()
        try:
            return await self._scheduler.run_unary(call, self._method, self._codec, data, context.peer())
        except BaseException as error:
            await abort(call, context, error)

    async def _request_stream(self, _: Any, context: Any) -> bytes:
        async def read() -> bytes | None:
            data = await context.read()
            return None if data is grpc.aio.EOF else data

        call = CURRENT_CALL.get()
        try:
            return await self._scheduler.run_request_stream(call, self._method, self._codec, read, context.peer())
        except BaseException as error:
            await abort(call, context, error)

    async def _reply_stream(self, data: bytes, context: Any) -> AsyncIterator[bytes]:
        call = CURRENT_CALL.get()
        try:
            async for reply in self._scheduler.run_reply_stream(call, self._method, self._codec, data, context.peer()):
                yield reply
        except Exception as error:
            await abort(call, context, error)
