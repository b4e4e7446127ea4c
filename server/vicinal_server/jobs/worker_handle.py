"""This module is the server's side of a worker process. `worker.py` is the other side, and describes their messages."""

import math
import os
from contextlib import suppress
from typing import Any

import psutil

from vicinal.support.settings import Settings
from vicinal_models.compute.parallel import THREADS
from vicinal_server.process.children import Child
from vicinal_server.registry.queue import Job

# LightGBM's threads spin while they wait for each other. On fewer cores than threads, a fit takes 500 times as long.
_SHORT_SPIN_ENVIRONMENT = {"GOMP_SPINCOUNT": "300", "KMP_BLOCKTIME": "0"}
_SERVING_CORE_FRACTION = 0.25


class WorkerHandle:
    """A handle starts a worker process, hands it jobs, and measures and limits it."""

    def __init__(self, settings: Settings) -> None:
        self._child = Child("vicinal_server.jobs.worker", VICINAL_THREADS=str(THREADS), **_SHORT_SPIN_ENVIRONMENT)
        self._child.send([settings.db, settings.cluster])

    def submit(self, job: Job) -> None:
        self._child.send([job.id, job.owner])

    def receive(self, timeout: float) -> dict[str, Any] | None:
        """Return the worker's next message, or None if it has exited. After `timeout` seconds, raise `queue.Empty`."""
        return self._child.replies.get(timeout=timeout)

    def is_alive(self) -> bool:
        return self._child.process.poll() is None

    def wait(self) -> int:
        """Wait for the worker to exit, and return its exit code."""
        return self._child.process.wait()

    def kill(self) -> None:
        self._child.kill()

    def memory_bytes(self) -> int:
        """Return the worker's resident memory, which is 0 once it has exited."""
        if not self.is_alive():
            return 0
        try:
            return psutil.Process(self._child.process.pid).memory_info().rss
        except psutil.Error:
            return 0

    def set_affinity(self, is_serving: bool) -> None:
        """Keep the worker off a quarter of the cores while the server is serving predictions, or else allow it all.

        A low priority is not enough: a call that wakes on a busy core still waits some milliseconds.
        """
        if not hasattr(os, "sched_setaffinity"):
            return
        cores = sorted(os.sched_getaffinity(0))
        if is_serving and len(cores) > 1:
            reserved = math.ceil(len(cores) * _SERVING_CORE_FRACTION)
            cores = cores[reserved:]
        with suppress(psutil.Error, OSError):
            for thread in psutil.Process(self._child.process.pid).threads():
                os.sched_setaffinity(thread.id, cores)
