"""A running service: its parts, and the background tasks that keep them up to date."""

import threading
import time
from collections.abc import Callable

from vicinal.errors import VicinalError
from vicinal.support.settings import Settings
from vicinal_server.access.keyring import Keyring
from vicinal_server.handlers.backend import Backend, NameLocks
from vicinal_server.jobs.runner import JobRunner
from vicinal_server.process.logs import log, trace_of
from vicinal_server.process.memory import total_memory
from vicinal_server.registry import erasure, queue, requests, segments, uploads
from vicinal_server.registry.database import Database
from vicinal_server.service.dispatch import Dispatcher
from vicinal_server.serving.cache import ModelCache
from vicinal_server.serving.routes import POLL_SECONDS, Routes

_TIDY_SECONDS = 30
_ERASE_SECONDS = 1
# Rewriting a large model is slow, so erasure pauses for this many times as long as it worked.
_ERASE_PAUSE_FACTOR = 10


class Service:
    """All of Vicinal but a transport. A server and `Client.local` each make one, and call its `dispatcher`."""

    def __init__(self, settings: Settings, *, logs_changes: bool = True) -> None:
        self.database = Database(settings.db)
        self.database.migrate()
        self.keyring = Keyring(self.database, required=settings.needs_keys)
        cache_bytes = settings.cache_bytes(total_memory())
        self.cache = ModelCache(self.database, cache_bytes, counts_predictions=settings.metrics_port is not None)
        self.routes = Routes(self.database, self.cache)
        self.runner = JobRunner(self.database, settings, self.routes.is_serving)
        # A server sets this while it reports itself ready.
        self.ready = threading.Event()
        self._stopped = threading.Event()
        backend = Backend(
            settings=settings,
            database=self.database,
            keyring=self.keyring,
            routes=self.routes,
            runner=self.runner,
            update_locks=NameLocks(),
            ready=self.ready,
            stopped=self._stopped,
        )
        self.dispatcher = Dispatcher(backend, logs_changes=logs_changes)
        self._background_threads = [
            self._start_repeating(self.routes.poll, POLL_SECONDS),
            self._start_repeating(self.keyring.poll, POLL_SECONDS),
            self._start_repeating(self.runner.claim_jobs, POLL_SECONDS),
            self._start_repeating(self.tidy, _TIDY_SECONDS),
            self._start_repeating(self.erase, _ERASE_SECONDS),
        ]

    def stop_jobs(self, grace: float = 0) -> None:
        """Give running jobs `grace` seconds to end, and then tell those who watch them to try another replica."""
        self.database.begin_shutdown(grace)
        self.runner.close(grace)
        self._stopped.set()

    def close(self) -> None:
        self.stop_jobs()
        for thread in self._background_threads:
            thread.join()
        self.routes.close()
        self.database.close()

    def tidy(self) -> None:
        """Delete abandoned uploads and segments, and old request ids and jobs."""
        uploads.discard_leftovers(self.database)
        segments.sweep_leftovers(self.database)
        with self.database.write() as connection:
            requests.delete_expired(connection)
            queue.delete_expired(connection)

    def erase(self) -> None:
        """Erase from the database the removed rows that no version answers with any more."""
        for name in erasure.pending_names(self.database):
            started = time.monotonic()
            erasure.erase(self.database, name)
            self._stopped.wait(_ERASE_PAUSE_FACTOR * (time.monotonic() - started))

    def _start_repeating(self, task: Callable[[], None], seconds: float) -> threading.Thread:
        thread = threading.Thread(target=self._repeat, args=(task, seconds), daemon=True)
        thread.start()
        return thread

    def _repeat(self, task: Callable[[], None], seconds: float) -> None:
        """Run a task at intervals until the service stops. Only the first of a run of failures is logged."""
        is_failing = False
        while True:
            try:
                task()
                is_failing = False
            except Exception as error:
                if not is_failing:
                    cause = error if isinstance(error, VicinalError) else trace_of(error)
                    log.warning("%s failed: %s", task.__qualname__, cause)
                is_failing = True
            if self._stopped.wait(seconds):
                return
