"""`vicinal serve`, which runs one serving process, or supervises several that share a port."""

import dataclasses
import ipaddress
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from vicinal.errors import FailedPrecondition, VicinalError
from vicinal.support.extras import require_extra
from vicinal.support.settings import Settings
from vicinal_server.process import allocator
from vicinal_server.process.children import ONE_BLAS_THREAD, Child, Parent
from vicinal_server.process.logs import log, write_to_stderr

_SUPERVISE_SECONDS = 0.5


def serve(**options: Any) -> None:
    """Serve until SIGTERM or SIGINT. The options are the fields of `Settings`."""
    settings = resolve_settings(Settings(**options))
    _set_up_process()
    free_port = _probe_port(settings)

    def announce(port: int) -> None:
        print(f"Vicinal is serving on {settings.address(port)}", flush=True)

    if settings.workers == 1:
        _run_here(settings, announce)
    else:
        _supervise(dataclasses.replace(settings, port=free_port), announce)


def resolve_settings(settings: Settings) -> Settings:
    """Check that the settings fit together, and return them with `needs_keys` worked out from the host."""
    wants_tls = settings.tls_cert or settings.tls_key or settings.tls_client_ca
    if wants_tls and not (settings.tls_cert and settings.tls_key):
        raise FailedPrecondition("TLS needs both --tls-cert and --tls-key.")
    if settings.cluster:
        require_extra("cluster")
    with _explaining_socket_errors(settings):
        resolved = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
    is_loopback = all(ipaddress.ip_address(address[0]).is_loopback for *_, address in resolved)
    return dataclasses.replace(settings, needs_keys=not (is_loopback or settings.tls_client_ca))


def _set_up_process() -> None:
    os.environ.update(ONE_BLAS_THREAD)
    allocator.use_one_heap()
    write_to_stderr()


def _run_here(settings: Settings, announce: Callable[[int], None]) -> None:
    # BLAS reads its number of threads when NumPy is imported, so this import must follow `_set_up_process`.
    from vicinal_server.entry_points import serving_process

    serving_process.run(settings, announce)


def _probe_port(settings: Settings) -> int:
    """Bind the port for a moment, without sharing it, and return its number.

    Serving processes share their port, so they would not notice if another server had it.
    """
    with _explaining_socket_errors(settings):
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
        with socket.create_server(address[:2], family=family) as probe:
            return probe.getsockname()[1]


@contextmanager
def _explaining_socket_errors(settings: Settings) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # A failed look-up of the host has a negative number, which only its own text explains.
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise FailedPrecondition(
            f"Cannot listen on {settings.address(settings.port)}: {reason}. Choose another --host or --port."
        ) from None


def _supervise(settings: Settings, announce: Callable[[int], None]) -> None:
    """Keep `settings.workers` serving processes alive, and pass on the signal to stop."""
    stop_requested = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop_requested.set())
    children: list[Child] = []
    try:
        # They start one after another, since the first may have the admin key to write.
        for index in range(settings.workers):
            children.append(_start_child(settings, index))
            _wait_until_ready(children[index])
        announce(settings.port)
        while not stop_requested.wait(_SUPERVISE_SECONDS):
            for index, child in enumerate(children):
                if child.process.poll() is not None:
                    log.warning("A serving process died (exit code %s). Starting another.", child.process.returncode)
                    children[index] = _start_child(settings, index)
    finally:
        for child in children:
            child.process.terminate()
        for child in children:
            child.process.wait()


def _start_child(settings: Settings, index: int) -> Child:
    """Start a serving process. Each has a port of its own for metrics."""
    if settings.metrics_port:
        settings = dataclasses.replace(settings, metrics_port=settings.metrics_port + index)
    child = Child(__name__)
    child.send(dataclasses.asdict(settings))
    return child


def _wait_until_ready(child: Child) -> None:
    message = child.replies.get()
    if message is None:
        raise FailedPrecondition("A serving process died as it started.")
    if "error" in message:
        raise FailedPrecondition(message["error"])


def _serve_as_child() -> None:
    """Serve by the settings that the parent sends, and tell it either the port or why serving failed."""
    parent = Parent()
    _set_up_process()
    try:
        _run_here(Settings(**parent.messages.get()), lambda port: parent.send({"port": port}))
    except VicinalError as error:
        parent.send({"error": str(error)})


if __name__ == "__main__":
    _serve_as_child()
