"""The gRPC server: its options, its port, and the standard health and reflection services."""

from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from vicinal.errors import FailedPrecondition
from vicinal.support.settings import Settings
from vicinal.support.tls import read_pem
from vicinal.wire.tables import MAX_MESSAGE_BYTES
from vicinal_server.monitoring.calls import CallMonitor
from vicinal_server.open_inference.protocol import POOL
from vicinal_server.rpc.adapters import add_methods
from vicinal_server.rpc.interceptor import AdmissionInterceptor
from vicinal_server.scheduling.admission import AdmissionControl
from vicinal_server.scheduling.scheduler import Scheduler
from vicinal_server.service.methods import MODEL_SERVICE, SERVICES

# The names under which a health check asks whether the server is ready. "liveness" asks only whether it runs.
_READINESS_NAMES = ("", "readiness", MODEL_SERVICE.full_name)
_SERVING = health_pb2.HealthCheckResponse.SERVING
_NOT_SERVING = health_pb2.HealthCheckResponse.NOT_SERVING


class GrpcServer:
    """A server that is bound to its `port`, and takes calls once it is started."""

    def __init__(
        self, settings: Settings, scheduler: Scheduler, admission_control: AdmissionControl, monitor: CallMonitor
    ) -> None:
        interceptor = AdmissionInterceptor(admission_control, monitor)
        self._server = grpc.aio.server(interceptors=[interceptor], options=_server_options(settings))
        add_methods(self._server, scheduler, admission_control)
        self._health = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        _enable_reflection(self._server)
        self.port = _bind(self._server, settings)

    async def start(self) -> None:
        """Begin to take calls, as alive but not yet ready."""
        await self._health.set("liveness", _SERVING)
        await self.set_ready(False)
        await self._server.start()

    async def set_ready(self, is_ready: bool) -> None:
        for name in _READINESS_NAMES:
            await self._health.set(name, _SERVING if is_ready else _NOT_SERVING)

    async def stop(self, grace: float) -> None:
        """Take no more calls, and cancel those that have not ended after `grace` seconds."""
        await self._server.stop(grace)


def _server_options(settings: Settings) -> list[tuple[str, int]]:
    return [
        # Quick calls queue inside gRPC's core, where only these bound their wait. It refuses with CANCELLED.
        ("grpc.server.max_pending_requests", settings.max_calls),
        ("grpc.server.max_pending_requests_hard_limit", settings.max_calls),
        ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
        # gRPC shares ports by default, so a second server on the same one would start without an error.
        ("grpc.so_reuseport", int(settings.workers > 1)),
        ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
        # This ends the calls of a client that has vanished, and so frees their threads.
        ("grpc.keepalive_time_ms", 60_000),
    ]


def _bind(server: grpc.aio.Server, settings: Settings) -> int:
    """Bind the server to its address, with TLS if it has a certificate, and return the port."""
    address = settings.address(settings.port)
    try:
        if not settings.tls_cert:
            return server.add_insecure_port(address)
        key_and_certificate: Any = (read_pem(settings.tls_key), read_pem(settings.tls_cert))
        client_ca = read_pem(settings.tls_client_ca)
        credentials = grpc.ssl_server_credentials(
            [key_and_certificate], root_certificates=client_ca, require_client_auth=client_ca is not None
        )
        return server.add_secure_port(address, credentials)
    except RuntimeError:
        hint = "Does --tls-key belong to --tls-cert?" if settings.tls_cert else "Is it in use?"
        raise FailedPrecondition(f"Cannot listen on {address}. {hint}") from None


def _enable_reflection(server: grpc.aio.Server) -> None:
    """Serve reflection from the Open Inference Protocol's own descriptor pool, with the other services copied in."""
    for file in (MODEL_SERVICE.file, health_pb2.DESCRIPTOR, reflection_pb2.DESCRIPTOR):
        _copy_to_pool(file)
    names = [service.full_name for service in SERVICES]
    reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server, POOL)


def _copy_to_pool(file: Any) -> None:
    for dependency in file.dependencies:
        _copy_to_pool(dependency)
    POOL.AddSerializedFile(file.serialized_pb)
