"""The whole service, from request messages to replies. gRPC and `Client.local` both call it."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from vicinal.errors import VicinalError
from vicinal.v1 import model_service_pb2 as api
from vicinal_server import answering
from vicinal_server.cache import ModelCache
from vicinal_server.job_calls import JobCalls
from vicinal_server.jobs.runner import JobRunner
from vicinal_server.registry import erasure, queue, requests, segments, uploads
from vicinal_server.registry.database import Database
from vicinal_server.registry_calls import RegistryCalls
from vicinal_server.routes import POLL_SECONDS, Routes
from vicinal_server.settings import Settings
from vicinal_server.update_calls import UpdateCalls

log = logging.getLogger("vicinal")

API = api.DESCRIPTOR.services_by_name["ModelService"]
ANSWERS: dict[str, Callable[..., Any]] = {"Predict": answering.predict, "Neighbors": answering.neighbors}

_TIDY_SECONDS = 30
_ERASE_SECONDS = 1


class Service:
    """`calls` has a blocking function for each RPC, by name."""

    def __init__(self, settings: Settings) -> None:
        self.database = Database(settings.db)
        self.database.migrate()
        self.routes = Routes(self.database, ModelCache(self.database, settings.cache_bytes))
        self.runner = JobRunner(self.database, settings, self.routes.is_serving)
        self._closed = threading.Event()
        jobs = JobCalls(self.database, self.routes, self.runner, self._closed)
        groups = (RegistryCalls(self.database, self.routes), jobs, UpdateCalls(self.database, self.routes, jobs))
        self.calls: dict[str, Callable[[Any], Any]] = {name: self._loading(answer) for name, answer in ANSWERS.items()}
        self.calls |= {
            name: getattr(group, name) for group in groups for name in API.methods_by_name if hasattr(group, name)
        }
        chores = [
            (self.routes.poll, POLL_SECONDS),
            (self.runner.take_jobs, POLL_SECONDS),
            (self.tidy, _TIDY_SECONDS),
            (self.erase, _ERASE_SECONDS),
        ]
        self._chores = [threading.Thread(target=self._repeat, args=chore, daemon=True) for chore in chores]
        for chore in self._chores:
            chore.start()

    def stop_jobs(self, grace: float = 0) -> None:
        """Give running jobs `grace` seconds, and then send their watchers elsewhere."""
        self.runner.close(grace)
        self._closed.set()

    def close(self) -> None:
        self.stop_jobs()
        for chore in self._chores:
            chore.join()
        self.routes.close()
        self.database.close()

    def tidy(self) -> None:
        uploads.discard_leftovers(self.database)
        segments.sweep_leftovers(self.database)
        with self.database.write() as connection:
            requests.forget_old(connection)
            queue.forget_old(connection)

    def erase(self) -> None:
        """Catch up with retention rules. Rewriting a large model is slow, so this rests ten times as long."""
        for name in erasure.due(self.database):
            started = time.monotonic()
            erasure.erase(self.database, name)
            self._closed.wait(10 * (time.monotonic() - started))

    def _loading(self, answer: Callable[..., Any]) -> Callable[[Any], Any]:
        routes = self.routes
        return lambda request: answer(
            request, routes.peek(request.ref, request.min_revision) or routes.look_up(request.ref)
        )

    def _repeat(self, chore: Callable[[], None], seconds: float) -> None:
        failing = False
        while True:
            try:
                chore()
                failing = False
            except Exception as error:
                if not failing:
                    log.warning("%s failed: %s", chore.__name__, error, exc_info=not isinstance(error, VicinalError))
                failing = True
            if self._closed.wait(seconds):
                return
