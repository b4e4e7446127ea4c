"""A real Dask scheduler and workers, each a process of its own on loopback."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import distributed

from tests.support.servers import free_port

SCHEDULER = ["--no-dashboard"]
WORKER = ["--nthreads=1", "--no-nanny", "--no-dashboard"]


@contextmanager
def dask_cluster(count, env=None, protocol="tcp", security=None):
    """Gives a client, and the workers' processes."""
    port = free_port()
    address = f"{protocol}://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(*arguments):
            local = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", f"--protocol={protocol}"]
            command = [sys.executable, "-m", "dask", *arguments, *local]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, env=env))
            stack.callback(process.kill)
            return process

        start("scheduler", f"--port={port}", *SCHEDULER)
        workers = [start("worker", address, *WORKER) for _ in range(count)]
        client = stack.enter_context(distributed.Client(address, timeout=120, security=security, set_as_default=False))
        client.wait_for_workers(count, 120)
        yield client, workers
