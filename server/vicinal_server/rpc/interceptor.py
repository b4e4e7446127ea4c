"""The interceptor through which every gRPC call enters. It asks admission control before the message is read."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import grpc
from grpc_health.v1 import health_pb2

from vicinal.errors import VicinalError
from vicinal_server.access.permissions import ADMIN, ANY_KEY
from vicinal_server.monitoring.calls import CallMonitor, CallRecord
from vicinal_server.rpc.status import abort
from vicinal_server.scheduling.admission import AdmissionControl
from vicinal_server.scheduling.fair_queue import traffic
from vicinal_server.service.methods import METHODS, Admission

# The interceptor and a call's handler run in the same task, and share its record through this.
CURRENT_CALL: ContextVar[CallRecord] = ContextVar("call")


class _AdmissionRule(NamedTuple):
    name: str
    full_name: str
    permission: str
    admission: Admission


def _rule_for_path(path: str, permission: str, admission: Admission) -> _AdmissionRule:
    full_name = path.removeprefix("/")
    _, _, name = full_name.rpartition("/")
    return _AdmissionRule(name, full_name, permission, admission)


# gRPC's own health and reflection services are not in the table of methods.
_HEALTH_SERVICE = health_pb2.DESCRIPTOR.services_by_name["Health"]
_REFLECTION_PATH = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"

_PROBE_PATHS = {
    *(f"/{_HEALTH_SERVICE.full_name}/{method.name}" for method in _HEALTH_SERVICE.methods),
    *(f"/{method.full_name}" for method in METHODS.values() if method.admission is Admission.PROBE),
}
_RULES = {
    f"/{method.full_name}": _AdmissionRule(method.name, method.full_name, method.permission, method.admission)
    for method in METHODS.values()
}
_RULES[_REFLECTION_PATH] = _rule_for_path(_REFLECTION_PATH, ANY_KEY, Admission.REGISTRY)


class AdmissionInterceptor(grpc.aio.ServerInterceptor):
    """It lets health checks straight through. Any other call is measured, and then admitted or refused."""

    def __init__(self, admission_control: AdmissionControl, monitor: CallMonitor) -> None:
        self._admission_control = admission_control
        self._monitor = monitor

    async def intercept_service(self, continuation: Callable[..., Any], handler_call_details: Any) -> Any:
        traffic.last_arrival = time.perf_counter()
        handler = await continuation(handler_call_details)
        path = handler_call_details.method
        if handler is None or path in _PROBE_PATHS:
            return handler
        # A method that someone adds to the server without a rule is for admins only.
        rule = _RULES.get(path) or _rule_for_path(path, ADMIN, Admission.REGISTRY)
        headers = dict(handler_call_details.invocation_metadata)
        call = self._monitor.begin(rule.name, rule.full_name, headers)
        CURRENT_CALL.set(call)
        try:
            self._admission_control.admit(call, headers.get("authorization", ""), rule.permission, rule.admission)
        except VicinalError as error:
            return _refusing_handler(call, error)
        return handler


def _refusing_handler(call: CallRecord, error: VicinalError) -> Any:
    async def refuse(_: Any, context: Any) -> None:
        await abort(call, context, error)

    # Whatever the method's real shape, a handler for a stream is called before any message is read.
    return grpc.stream_unary_rpc_method_handler(refuse)
