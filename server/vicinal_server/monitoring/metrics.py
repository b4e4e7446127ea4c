"""Prometheus metrics. docs/operations.md lists them."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import prometheus_client
import sqlalchemy as sa
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from vicinal.errors import FailedPrecondition, VicinalError
from vicinal_server.core.refs import Ref
from vicinal_server.jobs.runner import JobRunner
from vicinal_server.registry import queue
from vicinal_server.registry.database import Database
from vicinal_server.registry.tables import names, versions
from vicinal_server.serving.cache import ModelCache

_DATABASE_SECONDS = 2
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
_TALLIES = {
    "rows": ("Rows answered.", ()),
    "decisions": ("Rows by the class that they were given.", ("label",)),
    "declined": ("Rows declined.", ()),
    "missing_values": ("Missing values in the rows to predict.", ("column",)),
    "unseen_categories": ("Values that training never saw.", ("column",)),
}


class Metrics(Collector):
    def __init__(self, database: Database, cache: ModelCache, runner: JobRunner, host: str, port: int) -> None:
        self._database = database
        self._cache = cache
        self._runner = runner
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = prometheus_client.CollectorRegistry()
        self._seconds = prometheus_client.Histogram(
            "vicinal_call_seconds", "Calls.", ("method", "model", "code"), buckets=_BUCKETS, registry=None
        )
        self._timers: dict[tuple[str, str, str], Callable[[float], None]] = {}
        self._lock = threading.Lock()
        # The database is asked on a thread, so that a scrape can go on without its answer.
        self._asking = ThreadPoolExecutor(1, thread_name_prefix="vicinal-metrics")
        prometheus_client.ProcessCollector(registry=registry)
        registry.register(self)
        try:
            prometheus_client.start_http_server(port, host, registry)
        except OSError as error:
            raise FailedPrecondition(f"Cannot serve metrics on {host}:{port}: {error.strerror}.") from None

    def timer(self, method: str, model: str, code: str) -> Callable[[float], None]:
        labels = method, model, code
        if (observe := self._timers.get(labels)) is None:
            with self._lock:
                observe = self._timers[labels] = self._seconds.labels(*labels).observe
        return observe

    def collect(self) -> Iterator[Metric]:
        models = self._cache
        unfinished = _soon(self._asking.submit(self._catch_up))
        yield from self._seconds.collect()
        yield from self._tallies()
        yield GaugeMetricFamily("vicinal_cache_bytes", "Memory that loaded models hold.", models.used)
        yield GaugeMetricFamily("vicinal_cache_budget_bytes", "Memory that they may hold.", models.budget)
        yield GaugeMetricFamily("vicinal_cache_versions", "Versions loaded.", len(models))
        yield CounterMetricFamily("vicinal_cache_loads", "Versions brought into the cache.", models.loads)
        yield CounterMetricFamily("vicinal_cache_evictions", "Versions dropped from it.", models.loads - len(models))
        ended = CounterMetricFamily("vicinal_jobs_ended", "Jobs that ended on this process.", labels=["state"])
        for state in queue.STATES[2:]:
            ended.add_metric([state], self._runner.ended[state])
        yield ended
        jobs = GaugeMetricFamily("vicinal_jobs", "Unfinished jobs, over all replicas.", labels=["state"])
        for state, count in (unfinished or {}).items():
            jobs.add_metric([state], count)
        yield jobs
        yield GaugeMetricFamily("vicinal_database_up", "Whether the database answers.", unfinished is not None)

    def _tallies(self) -> Iterator[Metric]:
        sums: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
        for ref, tally in self._cache.counters.all().items():
            for name, labels, count in tally.counts():
                sums[name][ref.name, str(ref.version), *labels] += count
        for name, (meaning, labels) in _TALLIES.items():
            family = CounterMetricFamily(f"vicinal_{name}", meaning, labels=["model", "version", *labels])
            for values, count in sums[name].items():
                family.add_metric(values, count)
            yield family

    def _catch_up(self) -> dict[str, int]:
        """Drop the series of what any replica has deleted, and count the unfinished jobs."""
        tallies = self._cache.counters
        # Listed before the database is read, so that a new model is not taken for a deleted one.
        tallied, timed = tallies.all().keys(), self._timers.copy()
        with self._database.read() as connection:
            unfinished = queue.count_unfinished(connection)
            models, refs = _existing(connection, {ref.version for ref in tallied})
        tallies.forget(tallied - refs)
        with self._lock:
            for method, model, code in timed:
                if model and model not in models:
                    del self._timers[method, model, code]
                    self._seconds.remove(method, model, code)
        return unfinished


def _existing(connection: sa.Connection, numbers: set[int | None]) -> tuple[set[str], set[Ref]]:
    """The names that have a version, and the versions that have one of these numbers."""
    in_use = sa.select(names.c.name).where(sa.exists().where(versions.c.name == names.c.name))
    numbered = sa.select(versions.c.name, versions.c.version).where(versions.c.version.in_(numbers))
    return set(connection.scalars(in_use)), {Ref(*row) for row in connection.execute(numbered)}


def _soon(answer: Future[dict[str, int]]) -> dict[str, int] | None:
    """The database's answer, or None if it fails or is late."""
    try:
        return answer.result(_DATABASE_SECONDS)
    except (VicinalError, TimeoutError):
        answer.cancel()
        return None
