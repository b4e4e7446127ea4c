"""One serving process: it listens, reports its health, and drains when told to stop."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from vicinal.errors import FailedPrecondition
from vicinal.support.settings import Settings
from vicinal.support.tls import read_pem
from vicinal.wire.tables import MAX_MESSAGE_BYTES
from vicinal_server.monitoring.calls import Watcher
from vicinal_server.open_inference.protocol import POOL
from vicinal_server.process.logs import log
from vicinal_server.rpc.gate import Gate
from vicinal_server.rpc.transport import Transport
from vicinal_server.service.service import API, SERVICES, Service

_READINESS = ("", "readiness", API.full_name)
# How long a thread that runs Python may keep the event loop waiting for the GIL. A call needs the GIL many times.
_SWITCH_SECONDS = 0.0002
# The end of the drain: for the callers who follow jobs to be told so, and then for the process to tidy up.
_FAREWELL_SECONDS = _EXIT_SECONDS = 0.2


def run(settings: Settings, announce: Callable[[int], None]) -> None:
    """Serve until SIGTERM or SIGINT. `announce` is given the port once the server is ready."""
    new_loop = None
    if sys.platform != "win32":
        import uvloop

        new_loop = uvloop.new_event_loop
    sys.setswitchinterval(_SWITCH_SECONDS)
    service = Service(settings)
    try:
        _check_keys(service, settings)
        with asyncio.Runner(loop_factory=new_loop) as runner:
            runner.run(_serve(service, settings, announce))
    finally:
        service.close()


def _check_keys(service: Service, settings: Settings) -> None:
    if settings.admin_key_file:
        service.keyring.start_with(Path(settings.admin_key_file))
    if settings.needs_keys and not service.keyring.has_keys:
        raise FailedPrecondition(
            f"Anyone who reaches {settings.host} could use this server, so it needs authentication. Start it with "
            "--admin-key-file FILE, which makes a first key and writes it there; or with --tls-client-ca."
        )
    if settings.needs_keys and not settings.tls_cert:
        log.warning("Keys and rows reach %s unencrypted, unless a proxy in front has TLS.", settings.host)


def _watcher(service: Service, settings: Settings) -> Watcher:
    metrics = traces = None
    if settings.metrics_port is not None:
        from vicinal_server.monitoring.metrics import Metrics

        metrics = Metrics(service.database, service.cache, service.runner, settings.metrics_host, settings.metrics_port)
    if settings.otlp_endpoint:
        from vicinal_server.monitoring.traces import Traces

        traces = Traces(settings.otlp_endpoint)
    return Watcher(metrics, traces)


def _listen(server: grpc.aio.Server, settings: Settings) -> int:
    address = settings.address(settings.port)
    try:
        if not settings.tls_cert:
            return server.add_insecure_port(address)
        pair: Any = read_pem(settings.tls_key), read_pem(settings.tls_cert)
        clients = read_pem(settings.tls_client_ca)
        return server.add_secure_port(address, grpc.ssl_server_credentials([pair], clients, clients is not None))
    except RuntimeError:
        cause = "Does --tls-key belong to --tls-cert?" if settings.tls_cert else "Is it in use?"
        raise FailedPrecondition(f"Cannot listen on {address}. {cause}") from None


def _enable_reflection(server: grpc.aio.Server) -> None:
    def copy(file: Any) -> None:
        for needed in file.dependencies:
            copy(needed)
        POOL.AddSerializedFile(file.serialized_pb)

    for file in (API.file, health_pb2.DESCRIPTOR, reflection_pb2.DESCRIPTOR):
        copy(file)
    names = [*(service.full_name for service in SERVICES), health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(names, server, POOL)


async def _serve(service: Service, settings: Settings, announce: Callable[[int], None]) -> None:
    gate = Gate(service.keyring, settings.max_calls, _watcher(service, settings))
    server = grpc.aio.server(
        interceptors=[gate],
        options=[
            # Quick calls queue inside gRPC's core, where only these bound their wait. It refuses with CANCELLED.
            ("grpc.server.max_pending_requests", settings.max_calls),
            ("grpc.server.max_pending_requests_hard_limit", settings.max_calls),
            ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
            # Otherwise a second server would share the port without a word.
            ("grpc.so_reuseport", int(settings.workers > 1)),
            ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
            # So that the calls of a client that has vanished end, and free their threads.
            ("grpc.keepalive_time_ms", 60_000),
        ],
    )
    Transport(service, gate, settings.max_calls).add_to(server)
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    _enable_reflection(server)
    port = _listen(server, settings)

    async def set_ready(ready: bool) -> None:
        status = health_pb2.HealthCheckResponse.SERVING if ready else health_pb2.HealthCheckResponse.NOT_SERVING
        service.is_ready = ready
        for name in _READINESS:
            await checks.set(name, status)

    stopping, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        with suppress(NotImplementedError):
            loop.add_signal_handler(number, stopping.set)
    await checks.set("liveness", health_pb2.HealthCheckResponse.SERVING)
    await set_ready(False)
    await server.start()

    async def get_ready() -> None:
        await asyncio.to_thread(service.routes.preload)
        await asyncio.to_thread(service.runner.prepare)
        # A full collection holds the GIL while it visits every object, and most of those live as long as the process.
        gc.collect()
        gc.freeze()
        await set_ready(True)
        announce(port)

    starting, signalled = asyncio.create_task(get_ready()), asyncio.create_task(stopping.wait())
    try:
        await asyncio.wait([starting, signalled], return_when=asyncio.FIRST_COMPLETED)
        if not starting.cancel():
            starting.result()
        await signalled
        log.info("Stopping: calls and jobs under way have %g s to end.", settings.drain_seconds)
        await set_ready(False)
        await asyncio.sleep(settings.drain_delay)
    finally:
        deadline = loop.time() + settings.drain_seconds
        grace = max(settings.drain_seconds - _FAREWELL_SECONDS - _EXIT_SECONDS, 0)
        await asyncio.gather(server.stop(grace + _FAREWELL_SECONDS), asyncio.to_thread(service.stop_jobs, grace))
    _exit_within(max(deadline - loop.time(), _EXIT_SECONDS))


def _exit_within(seconds: float) -> None:
    """End the process, if it has not ended by itself in that time.

    Python waits for its threads, and one that loads a model cannot be interrupted.
    Nothing is lost by ending it: no caller is left, and each write is one transaction.
    """
    timer = threading.Timer(seconds, os._exit, [0])
    timer.daemon = True
    timer.start()
