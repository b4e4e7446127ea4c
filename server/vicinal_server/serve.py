"""`vicinal serve`: one serving process, or several that share a port."""

import dataclasses
import ipaddress
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable

from vicinal.errors import FailedPrecondition, VicinalError
from vicinal_server import allocator
from vicinal_server.children import ONE_BLAS_THREAD, Child, Parent
from vicinal_server.settings import Settings

log = logging.getLogger("vicinal")


def serve(**options: object) -> None:
    settings = Settings(**{name: value for name, value in options.items() if value is not None})  # type: ignore[arg-type]
    _set_up_process()
    address, port = _free_address(settings)
    if not address.is_loopback:
        log.warning("Vicinal has no authentication yet: anyone who reaches %s can use it.", settings.host)

    def announce(port: int) -> None:
        print(f"Vicinal is serving on {settings.address(port)}", flush=True)

    if settings.workers == 1:
        _run(settings, announce)
    else:
        _supervise(dataclasses.replace(settings, port=port), announce)


def _set_up_process() -> None:
    # BLAS reads this when NumPy is imported, so the server's modules are imported after it.
    os.environ.update(ONE_BLAS_THREAD)
    allocator.use_one_heap()
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)


def _run(settings: Settings, announce: Callable[[int], None]) -> None:
    from vicinal_server import server

    server.run(settings, announce)


def _free_address(settings: Settings) -> tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]:
    """Bind for a moment, alone. Workers share their port, and would share another server's just as well."""
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
        with socket.create_server(address[:2], family=family) as probe:
            host, port = probe.getsockname()[:2]
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise FailedPrecondition(
            f"Cannot listen on {settings.address(settings.port)}: {reason}. Choose another --host or --port."
        ) from None
    return ipaddress.ip_address(host), port


def _supervise(settings: Settings, announce: Callable[[int], None]) -> None:
    """Keep `settings.workers` serving processes alive, and pass on the signal to stop."""

    def start() -> Child:
        child = Child(__name__)
        child.send(dataclasses.asdict(settings))
        return child

    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    children = [start() for _ in range(settings.workers)]
    try:
        for child in children:
            if (outcome := child.replies.get()) != settings.port:
                raise FailedPrecondition(outcome or "A serving process died as it started.")
        announce(settings.port)
        while not stopping.wait(0.5):
            for place, child in enumerate(children):
                if child.process.poll() is not None:
                    log.warning("A serving process died (exit code %s). Starting another.", child.process.returncode)
                    children[place] = start()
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
