"""One serving process: it listens, reports its health, and drains when told to stop."""

import asyncio
import logging
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from vicinal.errors import FailedPrecondition
from vicinal.wire.tables import MAX_MESSAGE_BYTES
from vicinal_server.service import API, Service
from vicinal_server.settings import Settings
from vicinal_server.transport import Transport

log = logging.getLogger("vicinal")

_READINESS = ("", "readiness", API.full_name)


def run(settings: Settings, announce: Callable[[int], None]) -> None:
    """Serve until SIGTERM or SIGINT. `announce` is given the port once the server is ready."""
    new_loop = None
    if sys.platform != "win32":
        import uvloop

        new_loop = uvloop.new_event_loop
    service = Service(settings)
    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            runner.run(_serve(service, settings, announce))
    finally:
        service.close()


async def _serve(service: Service, settings: Settings, announce: Callable[[int], None]) -> None:
    server = grpc.aio.server(
        options=[
            ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
            # Otherwise a second server would share the port without a word.
            ("grpc.so_reuseport", int(settings.workers > 1)),
            ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
            # So that the calls of a client that has vanished end, and free their threads.
            ("grpc.keepalive_time_ms", 60_000),
        ]
    )
    Transport(service).add_to(server)
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([API.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    try:
        port = server.add_insecure_port(settings.address(settings.port))
    except RuntimeError:
        raise FailedPrecondition(f"Cannot listen on {settings.address(settings.port)}. Is it in use?") from None

    async def set_ready(ready: bool) -> None:
        status = health_pb2.HealthCheckResponse.SERVING if ready else health_pb2.HealthCheckResponse.NOT_SERVING
        for name in _READINESS:
            await checks.set(name, status)

    stopping, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        with suppress(NotImplementedError):
            loop.add_signal_handler(number, stopping.set)
    await checks.set("liveness", health_pb2.HealthCheckResponse.SERVING)
    await set_ready(False)
    await server.start()
    try:
        await asyncio.to_thread(service.routes.preload)
        await asyncio.to_thread(service.runner.prepare)
        await set_ready(True)
        announce(port)
        await stopping.wait()
        log.info("Stopping: calls and jobs under way have %g s to end.", settings.drain_seconds)
        await set_ready(False)
        await asyncio.sleep(settings.drain_delay)
    finally:
        grace = settings.drain_seconds
        await asyncio.gather(server.stop(grace + 1), asyncio.to_thread(service.stop_jobs, grace))
