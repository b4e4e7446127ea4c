"""This module starts a real Dask scheduler and its workers, each as a process of its own on loopback."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import distributed

from tests.support.servers import free_port

START_TIMEOUT_SECONDS = 120


@contextmanager
def dask_cluster(worker_count, env=None, protocol="tcp", security=None):
    """Yield a Dask client and the workers' processes. All the processes are killed on exit."""
    port = free_port()
    address = f"{protocol}://127.0.0.1:{port}"
    shared_options = ["--no-dashboard", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", f"--protocol={protocol}"]
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *shared_options]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, env=env))
            stack.callback(process.kill)
            return process

        start("scheduler", f"--port={port}")
        # Without a nanny, a worker that a test kills stays dead.
        workers = [start("worker", address, "--nthreads=1", "--no-nanny") for _ in range(worker_count)]
        client = distributed.Client(address, timeout=START_TIMEOUT_SECONDS, security=security, set_as_default=False)
        stack.enter_context(client)
        client.wait_for_workers(worker_count, START_TIMEOUT_SECONDS)
        yield client, workers
