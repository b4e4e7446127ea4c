"""Claims queued jobs, and watches over the worker that runs each: its lease, time, memory and life."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from queue import Empty

import psutil

from vicinal.errors import DeadlineExceeded, Internal, ResourceExhausted, Unavailable, VicinalError, error_for
from vicinal.support.settings import MIB, Settings
from vicinal_models.compute.parallel import THREADS
from vicinal_server.process.children import Child
from vicinal_server.process.logs import event, log
from vicinal_server.process.memory import total_memory
from vicinal_server.registry import queue, segments, uploads
from vicinal_server.registry.database import Database

_WATCH_SECONDS = 0.02
_RENEW_SECONDS = 0.4
# A worker that holds more than this between jobs is replaced.
_IDLE_BYTES = 1024 * MIB
# LightGBM's threads spin while they wait for each other. On fewer cores than threads, that took 500 times as long.
_SHORT_SPIN = {"GOMP_SPINCOUNT": "300", "KMP_BLOCKTIME": "0"}


class _Stopped(Exception):
    """The job is no longer this server's to run."""


class JobRunner:
    def __init__(self, database: Database, settings: Settings, is_serving: Callable[[], bool]) -> None:
        self._database, self._settings, self._is_serving = database, settings, is_serving
        self._slots = -(-settings.job_workers // settings.workers)
        self._idle: list[Child] = []
        self._running: dict[str, threading.Thread] = {}
        self._lock = threading.Lock()
        self._accepting = True
        self._stop_at = float("inf")
        # Told whenever a job here ends. Jobs elsewhere are polled for.
        self.changed = threading.Condition()
        self.changes = 0
        self.ended: Counter[str] = Counter()

    def prepare(self) -> None:
        """Start a worker ahead of the first job."""
        with self._lock:
            if self._accepting and self._slots and not self._idle and not self._running:
                self._idle.append(self._start_worker())

    def take_jobs(self) -> None:
        """Start as many waiting jobs as there are free workers."""
        with self._lock:
            while self._accepting and len(self._running) < self._slots:
                with self._database.read() as connection:
                    if queue.peek(connection, list(self._running)) is None:
                        return
                with self._database.write() as connection:
                    job = queue.claim(connection, list(self._running), self._settings.lease_seconds)
                if job is not None:
                    self._running[job.id] = threading.Thread(target=self._run, args=[job], daemon=True)
                    self._running[job.id].start()

    def close(self, grace: float = 0) -> None:
        """Jobs that do not end within `grace` seconds go back to the queue."""
        self._accepting, self._stop_at = False, min(self._stop_at, time.monotonic() + grace)
        with self._lock:
            threads = list(self._running.values())
        for thread in threads:
            thread.join()
        while self._idle:
            self._idle.pop().kill()

    def _start_worker(self) -> Child:
        worker = Child("vicinal_server.jobs.worker", VICINAL_THREADS=str(THREADS), **_SHORT_SPIN)
        worker.send([self._settings.db, self._settings.cluster])
        return worker

    def _run(self, job: queue.Job) -> None:
        worker = None
        try:
            with self._lock:
                self._idle = [worker for worker in self._idle if worker.process.poll() is None]
                worker = self._idle.pop() if self._idle else self._start_worker()
            failure = self._watch(job, worker)
        except _Stopped:
            failure = None
            with suppress(VicinalError), self._database.write() as connection:
                queue.release(connection, job.id, job.owner)
        except OSError as error:
            failure = ResourceExhausted(f"No worker could be started: {error.strerror}.")
        try:
            self._record(job, failure)
        except VicinalError as error:
            log.warning("Job %s could not be tidied up: %s", job.id, error)
        finally:
            with self._lock:
                del self._running[job.id]
                if worker is not None and _memory(worker) <= _IDLE_BYTES:
                    self._idle.append(worker)
                elif worker is not None:
                    worker.kill()
        with suppress(VicinalError):
            self.take_jobs()

    def _watch(self, job: queue.Job, worker: Child) -> VicinalError | None:
        """Returns why the job failed, if it did. A worker that is still at it by then is killed."""
        settings, progress = self._settings, 0.0
        most_bytes = settings.job_memory_bytes(total_memory())
        started = renewed = time.monotonic()
        _share_cores(worker, self._is_serving())
        worker.send([job.id, job.owner])
        while True:
            with suppress(Empty):
                message = worker.replies.get(timeout=_WATCH_SECONDS)
                if message is None:
                    return Internal(f"The job's worker died (exit code {worker.process.wait()}).")
                if "error" in message:
                    return error_for(*message["error"]) if message["error"] else None
                progress = message["progress"]
            now = time.monotonic()
            if _memory(worker) > most_bytes:
                worker.kill()
                return ResourceExhausted(
                    f"The job needed more than its {most_bytes // MIB:,} MB of memory. "
                    "Train on less, or raise the server's --job-memory-mb."
                )
            if now - started > settings.job_seconds:
                worker.kill()
                return DeadlineExceeded(
                    f"The job ran for more than its {settings.job_seconds:g} s. "
                    "Train on less, or raise the server's --job-seconds."
                )
            is_ours = now < self._stop_at
            if is_ours and now - renewed > _RENEW_SECONDS:
                _share_cores(worker, self._is_serving())
                is_ours, renewed = self._renew(job, progress), time.monotonic()
            if not is_ours:
                worker.kill()
                raise _Stopped

    def _renew(self, job: queue.Job, progress: float) -> bool:
        """While the database is away, the worker goes on: its commit will show whose job it is."""
        with suppress(VicinalError), self._database.write() as connection:
            if not queue.renew_lease(connection, job.id, job.owner, self._settings.lease_seconds, progress):
                ended = queue.get(connection, job.id)
                return ended.state == "succeeded" and ended.owner == job.owner
        return True

    def _record(self, job: queue.Job, failure: VicinalError | None) -> None:
        # Without the database the lease runs out, and the job is run again.
        if failure is not None and not isinstance(failure, Unavailable):
            try:
                self._fail(job, failure)
            except ResourceExhausted:
                # The disk is too full even for that, until the job's own data is gone.
                uploads.discard(self._database, job.upload)
                self._fail(job, failure)
        with self.changed:
            self.changes += 1
            self.changed.notify_all()
        with self._database.read() as connection:
            job = queue.get(connection, job.id)
        state = job.state
        self.ended[state] += 1
        event(f"Job {state}", job=job.id, model=job.name, version=job.version, code=failure and failure.code)
        if state not in queue.UNFINISHED:
            uploads.discard(self._database, job.upload)
        if state in ("failed", "cancelled"):
            segments.sweep_leftovers(self._database)

    def _fail(self, job: queue.Job, failure: VicinalError) -> None:
        with self._database.write() as connection:
            queue.fail(connection, job.id, job.owner, failure)


def _share_cores(worker: Child, with_serving: bool) -> None:
    """Keep a worker off a quarter of the cores while predictions come in.

    A low priority is not enough: a call that wakes on a busy core still waits some milliseconds.
    """
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        spared = -(-len(cores) // 4) if with_serving and len(cores) > 1 else 0
        with suppress(psutil.Error, OSError):
            for thread in psutil.Process(worker.process.pid).threads():
                os.sched_setaffinity(thread.id, cores[spared:])


def _memory(worker: Child) -> int:
    try:
        return psutil.Process(worker.process.pid).memory_info().rss if worker.process.poll() is None else 0
    except psutil.Error:
        return 0
