"""`vicinal serve`: one serving process, or several that share a port."""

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


def serve(**options: object) -> None:
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    settings = settled(Settings(**given))
    _set_up_process()
    port = _free_port(settings)

    def announce(port: int) -> None:
        print(f"Vicinal is serving on {settings.address(port)}", flush=True)

    if settings.workers == 1:
        _run(settings, announce)
    else:
        _supervise(dataclasses.replace(settings, port=port), announce)


def settled(settings: Settings) -> Settings:
    if bool(settings.tls_cert) != bool(settings.tls_key) or (settings.tls_client_ca and not settings.tls_cert):
        raise FailedPrecondition("TLS needs both --tls-cert and --tls-key.")
    if settings.cluster:
        require_extra("cluster")
    with _explained(settings):
        found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
    is_private = all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)
    return dataclasses.replace(settings, needs_keys=not (is_private or settings.tls_client_ca))


def _set_up_process() -> None:
    # BLAS reads this when NumPy is imported, so the server's modules are imported after it.
    os.environ.update(ONE_BLAS_THREAD)
    allocator.use_one_heap()
    write_to_stderr()


def _run(settings: Settings, announce: Callable[[int], None]) -> None:
    from vicinal_server.rpc import server

    server.run(settings, announce)


def _free_port(settings: Settings) -> int:
    """Bind for a moment, alone. Workers share their port, and would share another server's just as well."""
    with _explained(settings):
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
        with socket.create_server(address[:2], family=family) as probe:
            return probe.getsockname()[1]


@contextmanager
def _explained(settings: Settings) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise FailedPrecondition(
            f"Cannot listen on {settings.address(settings.port)}: {reason}. Choose another --host or --port."
        ) from None


def _supervise(settings: Settings, announce: Callable[[int], None]) -> None:
    """Keep `settings.workers` serving processes alive, and pass on the signal to stop."""

    def start(place: int) -> Child:
        child, first_port = Child(__name__), settings.metrics_port
        child.send(dataclasses.asdict(settings) | {"metrics_port": first_port and first_port + place})
        return child

    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    children: list[Child] = []
    try:
        # One after another, since the first may have the admin key to write.
        for place in range(settings.workers):
            children.append(start(place))
            if (outcome := children[-1].replies.get()) != settings.port:
                raise FailedPrecondition(outcome or "A serving process died as it started.")
        announce(settings.port)
        while not stopping.wait(0.5):
            for place, child in enumerate(children):
                if child.process.poll() is not None:
                    log.warning("A serving process died (exit code %s). Starting another.", child.process.returncode)
                    children[place] = start(place)
    finally:
        for child in children:
            child.process.terminate()
        for child in children:
            child.process.wait()


def _serve_for_parent() -> None:
    parent = Parent()
    _set_up_process()
    try:
        _run(Settings(**parent.messages.get()), parent.send)
    except VicinalError as error:
        parent.send(str(error))


if __name__ == "__main__":
    _serve_for_parent()
