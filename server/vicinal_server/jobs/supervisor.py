"""This module watches a running job: it sends the heartbeats for its lease, and enforces its time and memory limits."""

import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty

from vicinal.errors import DeadlineExceeded, Internal, ResourceExhausted, VicinalError, error_for
from vicinal.support.settings import MIB, Settings
from vicinal_server.jobs.worker_handle import WorkerHandle
from vicinal_server.process.memory import total_memory
from vicinal_server.registry import queue
from vicinal_server.registry.database import Database

_POLL_SECONDS = 0.02
_HEARTBEAT_SECONDS = 0.4


class JobInterrupted(Exception):
    """The worker was killed, because its job was cancelled or has another owner, or the server is stopping."""


class JobSupervisor:
    """A supervisor sees jobs through to their end. It keeps no state for a job, so several threads may share it."""

    def __init__(
        self, database: Database, settings: Settings, is_serving: Callable[[], bool], must_stop: Callable[[], bool]
    ) -> None:
        self._database = database
        self._settings = settings
        self._is_serving = is_serving
        self._must_stop = must_stop

    def run(self, job: queue.Job, worker: WorkerHandle) -> VicinalError | None:
        """Run a claimed job on a worker, and return why it failed, or None. This may raise `JobInterrupted`.

        Afterwards the worker is either idle or dead.
        """
        memory_limit = self._settings.job_memory_bytes(total_memory())
        progress = 0.0
        started = time.monotonic()
        last_heartbeat = started
        worker.set_affinity(self._is_serving())
        worker.submit(job)
        while True:
            with suppress(Empty):
                message = worker.receive(_POLL_SECONDS)
                if message is None:
                    return Internal(f"The job's worker died (exit code {worker.wait()}).")
                if "error" in message:
                    return None if message["error"] is None else error_for(*message["error"])
                progress = message["progress"]

            now = time.monotonic()
            failure = self._exceeded_limit(worker, memory_limit, now - started)
            if failure is not None:
                worker.kill()
                return failure

            may_continue = not self._must_stop()
            if may_continue and now - last_heartbeat > _HEARTBEAT_SECONDS:
                worker.set_affinity(self._is_serving())
                may_continue = self._send_heartbeat(job, progress)
                last_heartbeat = time.monotonic()
            if not may_continue:
                worker.kill()
                raise JobInterrupted

    def _exceeded_limit(self, worker: WorkerHandle, memory_limit: int, elapsed_seconds: float) -> VicinalError | None:
        """Return the error for a job that has exceeded its memory or time limit, or else None."""
        if worker.memory_bytes() > memory_limit:
            return ResourceExhausted(
                f"The job needed more than its {memory_limit // MIB:,} MB of memory. "
                "Train on less, or raise the server's --job-memory-mb."
            )
        if elapsed_seconds > self._settings.job_seconds:
            return DeadlineExceeded(
                f"The job ran for more than its {self._settings.job_seconds:g} s. "
                "Train on less, or raise the server's --job-seconds."
            )
        return None

    def _send_heartbeat(self, job: queue.Job, progress: float) -> bool:
        """Renew the job's lease, and tell whether its worker may continue."""
        # While the database is unavailable the worker continues, since its commit checks the owner token anyway.
        with suppress(VicinalError), self._database.write() as connection:
            if not queue.renew_lease(connection, job.id, job.owner, self._settings.lease_seconds, progress):
                # The worker may just have committed, and still be cleaning up.
                current = queue.get(connection, job.id)
                return current.state == "succeeded" and current.owner == job.owner
        return True
