"""The whole service, from request messages to replies. gRPC and `Client.local` both call it."""

import threading
import time
from collections.abc import Callable
from typing import Any

from vicinal.errors import VicinalError
from vicinal.support.settings import Settings
from vicinal.v1 import model_service_pb2 as api
from vicinal_server.access.keyring import Keyring
from vicinal_server.handlers import predictions
from vicinal_server.handlers.evaluation import QualityCalls
from vicinal_server.handlers.explanations import EXPLAIN
from vicinal_server.handlers.models import RegistryCalls
from vicinal_server.handlers.rows import UpdateCalls
from vicinal_server.handlers.training import JobCalls
from vicinal_server.jobs.runner import JobRunner
from vicinal_server.open_inference.infer import INFER
from vicinal_server.open_inference.metadata import MetadataCalls
from vicinal_server.open_inference.protocol import INFERENCE
from vicinal_server.process.logs import log, trace_of
from vicinal_server.process.memory import total_memory
from vicinal_server.registry import erasure, queue, requests, segments, uploads
from vicinal_server.registry.database import Database
from vicinal_server.serving.cache import ModelCache
from vicinal_server.serving.routes import POLL_SECONDS, Routes

API = api.DESCRIPTOR.services_by_name["ModelService"]
SERVICES = (API, INFERENCE)
QUESTIONS = {
    "Predict": predictions.PREDICT,
    "Neighbors": predictions.NEIGHBORS,
    "Explain": EXPLAIN,
    "ModelInfer": INFER,
}

_TIDY_SECONDS = 30
_ERASE_SECONDS = 1


class Service:
    """`calls` has a blocking function for each RPC, by name."""

    def __init__(self, settings: Settings) -> None:
        database = self.database = Database(settings.db)
        database.migrate()
        self.keyring = Keyring(database, required=settings.needs_keys)
        self.cache = ModelCache(
            database, settings.cache_bytes(total_memory()), counts_predictions=settings.metrics_port is not None
        )
        routes = self.routes = Routes(database, self.cache)
        self.runner = JobRunner(database, settings, routes.is_serving)
        self.is_ready, self._closed = False, threading.Event()
        jobs = JobCalls(database, routes, self.runner, self._closed, settings.upload_bytes)
        groups = (
            RegistryCalls(database, routes),
            jobs,
            QualityCalls(database, routes),
            UpdateCalls(database, routes, jobs),
            MetadataCalls(database, routes, lambda: self.is_ready),
            self.keyring,
        )
        methods = [method.name for service in SERVICES for method in service.methods]
        self.calls: dict[str, Callable[[Any], Any]] = {name: self._asking(each) for name, each in QUESTIONS.items()}
        self.calls |= {name: getattr(group, name) for group in groups for name in methods if hasattr(group, name)}
        chores = [
            (routes.poll, POLL_SECONDS),
            (self.keyring.poll, POLL_SECONDS),
            (self.runner.take_jobs, POLL_SECONDS),
            (self.tidy, _TIDY_SECONDS),
            (self.erase, _ERASE_SECONDS),
        ]
        self._chores = [threading.Thread(target=self._repeat, args=chore, daemon=True) for chore in chores]
        for chore in self._chores:
            chore.start()

    def stop_jobs(self, grace: float = 0) -> None:
        """Give running jobs `grace` seconds, and then send their watchers elsewhere."""
        self.database.hurry(grace)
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

    def _asking(self, question: predictions.Question) -> Callable[[Any], Any]:
        find, (ref_of, _, answer) = self.routes.find, question
        return lambda request: answer(request, find(*ref_of(request)))

    def _repeat(self, chore: Callable[[], None], seconds: float) -> None:
        failing = False
        while True:
            try:
                chore()
                failing = False
            except Exception as error:
                if not failing:
                    cause = error if isinstance(error, VicinalError) else trace_of(error)
                    log.warning("%s failed: %s", chore.__qualname__, cause)
                failing = True
            if self._closed.wait(seconds):
                return
