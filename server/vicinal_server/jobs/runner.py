"""This module claims queued jobs, runs them on a pool of worker processes, and records how they ended."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from vicinal.errors import ResourceExhausted, Unavailable, VicinalError
from vicinal.support.settings import MIB, Settings
from vicinal_server.jobs.supervisor import JobInterrupted, JobSupervisor
from vicinal_server.jobs.worker_handle import WorkerHandle
from vicinal_server.process.logs import event, log
from vicinal_server.registry import queue, segments, uploads
from vicinal_server.registry.database import Database

# A worker that holds more memory than this after a job is not reused.
_MAX_IDLE_BYTES = 1024 * MIB


class JobRunner:
    """A runner runs one server process's share of the jobs. Each running job has a worker process and a thread."""

    def __init__(self, database: Database, settings: Settings, is_serving: Callable[[], bool]) -> None:
        self._database = database
        self._settings = settings
        self._supervisor = JobSupervisor(database, settings, is_serving, self._must_stop)
        # The job workers are divided among the server's processes.
        self._max_running = math.ceil(settings.job_workers / settings.workers)
        self._is_accepting = True
        self._shutdown_deadline = math.inf

        # This lock guards the idle workers and the threads of the running jobs, which are listed by job id.
        self._lock = threading.Lock()
        self._idle_workers: list[WorkerHandle] = []
        self._job_threads: dict[str, threading.Thread] = {}

        # Whenever a job ends here, `ended_count` rises and `job_ended` is notified. Jobs elsewhere must be polled for.
        self.job_ended = threading.Condition()
        self.ended_count = 0
        # This counts the runs that have ended here, by the state that each left its job in.
        self.ended_by_state: Counter[str] = Counter()

    def prestart_worker(self) -> None:
        """Start a worker ahead of the first job, so that the job need not wait for its imports."""
        with self._lock:
            has_workers = bool(self._idle_workers or self._job_threads)
            if self._is_accepting and self._max_running > 0 and not has_workers:
                self._idle_workers.append(WorkerHandle(self._settings))

    def claim_jobs(self) -> None:
        """Claim and start waiting jobs, until there are none or all workers are busy."""
        with self._lock:
            while self._is_accepting and len(self._job_threads) < self._max_running:
                running_here = list(self._job_threads)
                # The queue is usually empty, which can be seen without the write lock.
                with self._database.read() as connection:
                    if queue.peek(connection, running_here) is None:
                        return
                with self._database.write() as connection:
                    job = queue.claim(connection, running_here, self._settings.lease_seconds)
                if job is not None:
                    thread = threading.Thread(target=self._run_job, args=[job], daemon=True)
                    self._job_threads[job.id] = thread
                    thread.start()

    def close(self, grace: float = 0) -> None:
        """Stop claiming jobs, and end the workers. Jobs that do not end within `grace` seconds go back to the queue."""
        self._is_accepting = False
        self._shutdown_deadline = min(self._shutdown_deadline, time.monotonic() + grace)
        with self._lock:
            threads = list(self._job_threads.values())
        for thread in threads:
            thread.join()
        while self._idle_workers:
            self._idle_workers.pop().kill()

    def _must_stop(self) -> bool:
        return time.monotonic() >= self._shutdown_deadline

    def _run_job(self, job: queue.Job) -> None:
        """Run a claimed job, record how it ended, and look for the next. This is the body of the job's thread."""
        worker = None
        failure = None
        try:
            worker = self._acquire_worker()
            failure = self._supervisor.run(job, worker)
        except JobInterrupted:
            # This has no effect if the job was cancelled or has another owner.
            with suppress(VicinalError), self._database.write() as connection:
                queue.release(connection, job.id, job.owner)
        except OSError as error:
            failure = ResourceExhausted(f"No worker could be started: {error.strerror}.")

        try:
            self._finish(job, failure)
        except VicinalError as error:
            log.warning("Job %s could not be tidied up: %s", job.id, error)
        finally:
            self._free_slot(job, worker)

        with suppress(VicinalError):
            self.claim_jobs()

    def _acquire_worker(self) -> WorkerHandle:
        """Return an idle worker that is still alive, or else start one."""
        with self._lock:
            self._idle_workers = [worker for worker in self._idle_workers if worker.is_alive()]
            if self._idle_workers:
                return self._idle_workers.pop()
            return WorkerHandle(self._settings)

    def _free_slot(self, job: queue.Job, worker: WorkerHandle | None) -> None:
        """Make room for another job, and keep this one's worker for it unless that has grown too large."""
        with self._lock:
            del self._job_threads[job.id]
            if worker is None:
                return
            if worker.memory_bytes() <= _MAX_IDLE_BYTES:
                self._idle_workers.append(worker)
            else:
                worker.kill()

    def _finish(self, job: queue.Job, failure: VicinalError | None) -> None:
        """Record any failure, wake the job's waiters, and delete what it left. A worker records a success itself."""
        # If the database was unavailable, the job has not failed: its lease expires, and it is run again.
        if failure is not None and not isinstance(failure, Unavailable):
            self._record_failure(job, failure)
        with self.job_ended:
            self.ended_count += 1
            self.job_ended.notify_all()

        with self._database.read() as connection:
            current = queue.get(connection, job.id)
        self.ended_by_state[current.state] += 1
        code = None if failure is None else failure.code
        event(f"Job {current.state}", job=current.id, model=current.name, version=current.version, code=code)

        if current.state in queue.FINISHED:
            uploads.discard(self._database, current.upload)
        if current.state in ("failed", "cancelled"):
            segments.sweep_leftovers(self._database)

    def _record_failure(self, job: queue.Job, failure: VicinalError) -> None:
        def write() -> None:
            with self._database.write() as connection:
                queue.fail(connection, job.id, job.owner, failure)

        try:
            write()
        except ResourceExhausted:
            # The disk is too full even for that, until the job's own input is deleted.
            uploads.discard(self._database, job.upload)
            write()
