"""The life of one serving process: it starts the service and its transport, gets ready, and drains on a signal."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from vicinal.errors import FailedPrecondition
from vicinal.support.settings import Settings
from vicinal_server.monitoring.calls import CallMonitor
from vicinal_server.process.logs import log
from vicinal_server.rpc.server import GrpcServer
from vicinal_server.scheduling.admission import AdmissionControl
from vicinal_server.scheduling.scheduler import Scheduler
from vicinal_server.service.service import Service

# How long a thread that runs Python may keep the event loop waiting for the GIL. A call needs the GIL many times.
_GIL_SWITCH_SECONDS = 0.0002
# The drain ends with a moment to tell those who watch jobs that the server is stopping, and another to exit.
_NOTIFY_SECONDS = 0.2
_EXIT_SECONDS = 0.2


def run(settings: Settings, announce: Callable[[int], None]) -> None:
    """Serve until SIGTERM or SIGINT. `announce` is given the port once the server is ready."""
    loop_factory = None
    if sys.platform != "win32":
        import uvloop

        loop_factory = uvloop.new_event_loop
    sys.setswitchinterval(_GIL_SWITCH_SECONDS)
    service = Service(settings)
    try:
        _set_up_keys(service, settings)
        with asyncio.Runner(loop_factory=loop_factory) as runner:
            runner.run(_serve(service, settings, announce))
    finally:
        service.close()


def _set_up_keys(service: Service, settings: Settings) -> None:
    """Make the first key if that is asked for, and refuse to serve strangers without any."""
    if settings.admin_key_file:
        service.keyring.ensure_admin_key(Path(settings.admin_key_file))
    if settings.needs_keys and not service.keyring.has_keys:
        raise FailedPrecondition(
            f"Anyone who reaches {settings.host} could use this server, so it needs authentication. Start it with "
            "--admin-key-file FILE, which makes a first key and writes it there; or with --tls-client-ca."
        )
    if settings.needs_keys and not settings.tls_cert:
        log.warning("Keys and rows reach %s unencrypted, unless a proxy in front has TLS.", settings.host)


def _start_monitoring(service: Service, settings: Settings) -> CallMonitor:
    """Start the metrics and the traces that are asked for. Their libraries are imported only then."""
    metrics = None
    if settings.metrics_port is not None:
        from vicinal_server.monitoring.metrics import Metrics

        metrics = Metrics(service.database, service.cache, service.runner, settings.metrics_host, settings.metrics_port)
    traces = None
    if settings.otlp_endpoint:
        from vicinal_server.monitoring.traces import Traces

        traces = Traces(settings.otlp_endpoint)
    return CallMonitor(metrics, traces)


async def _serve(service: Service, settings: Settings, announce: Callable[[int], None]) -> None:
    monitor = _start_monitoring(service, settings)
    admission_control = AdmissionControl(service.keyring, monitor, settings.max_calls)
    scheduler = Scheduler(service.dispatcher, settings.max_calls)
    server = GrpcServer(settings, scheduler, admission_control, monitor)
    stop_requested = _event_set_by_signals()
    await server.start()

    getting_ready = asyncio.create_task(_get_ready(service, server, announce))
    waiting_for_stop = asyncio.create_task(stop_requested.wait())
    try:
        await asyncio.wait([getting_ready, waiting_for_stop], return_when=asyncio.FIRST_COMPLETED)
        if getting_ready.done():
            # This raises if getting ready failed.
            getting_ready.result()
        else:
            getting_ready.cancel()
        await waiting_for_stop
        log.info("Stopping: calls and jobs under way have %g s to end.", settings.drain_seconds)
        service.ready.clear()
        await server.set_ready(False)
        await asyncio.sleep(settings.drain_delay)
    finally:
        seconds_left = await _drain(service, server, settings.drain_seconds)
    _exit_within(max(seconds_left, _EXIT_SECONDS))


def _event_set_by_signals() -> asyncio.Event:
    event = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # Windows has no such handlers.
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, event.set)
    return event


async def _get_ready(service: Service, server: GrpcServer, announce: Callable[[int], None]) -> None:
    await asyncio.to_thread(service.routes.preload)
    await asyncio.to_thread(service.runner.prestart_worker)
    # A full collection holds the GIL while it visits every object, and most of those live as long as the process.
    gc.collect()
    gc.freeze()
    service.ready.set()
    await server.set_ready(True)
    announce(server.port)


async def _drain(service: Service, server: GrpcServer, seconds: float) -> float:
    """Let the calls and jobs under way end, within so many seconds. Return how many of those are left."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + seconds
    job_grace = max(seconds - _NOTIFY_SECONDS - _EXIT_SECONDS, 0)
    await asyncio.gather(server.stop(job_grace + _NOTIFY_SECONDS), asyncio.to_thread(service.stop_jobs, job_grace))
    return deadline - loop.time()


def _exit_within(seconds: float) -> None:
    """End the process, if it has not ended by itself in that time.

    Python waits for its threads, and one that loads a model cannot be interrupted.
    Nothing is lost by ending it: no caller is left, and each write is one transaction.
    """
    timer = threading.Timer(seconds, os._exit, [0])
    timer.daemon = True
    timer.start()
