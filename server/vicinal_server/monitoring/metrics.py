"""This module serves the Prometheus metrics, which docs/operations.md lists."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from vicinal.errors import FailedPrecondition, VicinalError
from vicinal_server.jobs.runner import JobRunner
from vicinal_server.registry import queue, versions
from vicinal_server.registry.database import Database
from vicinal_server.serving.cache import ModelCache

_DATABASE_TIMEOUT_SECONDS = 2
_DURATION_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
# Each counter of a version's predictions has its help text, and its labels besides `model` and `version`.
_PREDICTION_COUNTERS = {
    "rows": ("Rows answered.", ()),
    "decisions": ("Rows by the class that they were given.", ("label",)),
    "declined": ("Rows declined.", ()),
    "missing_values": ("Missing values in the rows to predict.", ("column",)),
    "unseen_categories": ("Values that training never saw.", ("column",)),
}


class Metrics(Collector):
    """This serves the metrics over HTTP on `host` and `port`, from the moment that it is made."""

    def __init__(self, database: Database, cache: ModelCache, runner: JobRunner, host: str, port: int) -> None:
        self._database = database
        self._cache = cache
        self._runner = runner
        # The database is queried on a thread, so that a scrape can go on without its answer.
        self._database_thread = ThreadPoolExecutor(1, thread_name_prefix="vicinal-metrics")

        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._call_seconds = prometheus_client.Histogram(
            "vicinal_call_seconds", "Calls.", ("method", "model", "code"), buckets=_DURATION_BUCKETS, registry=None
        )
        # The histogram is slow to look up a series, so each one's `observe` method is kept here by its labels.
        self._observers: dict[tuple[str, str, str], Callable[[float], None]] = {}
        self._series_lock = threading.Lock()

        collectors = prometheus_client.CollectorRegistry()
        prometheus_client.ProcessCollector(registry=collectors)
        collectors.register(self)
        try:
            prometheus_client.start_http_server(port, host, collectors)
        except OSError as error:
            raise FailedPrecondition(f"Cannot serve metrics on {host}:{port}: {error.strerror}.") from None

    def observe_call(self, method: str, model: str, code: str, seconds: float) -> None:
        """Add a call's duration to the histogram."""
        labels = (method, model, code)
        observe = self._observers.get(labels)
        if observe is None:
            with self._series_lock:
                observe = self._call_seconds.labels(*labels).observe
                self._observers[labels] = observe
        observe(seconds)

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics for one scrape."""
        unfinished_jobs = self._try_sync_with_database()
        is_database_up = unfinished_jobs is not None
        yield from self._call_seconds.collect()
        yield from self._prediction_metrics()
        yield from self._cache_metrics()
        yield from self._job_metrics(unfinished_jobs or {})
        yield GaugeMetricFamily("vicinal_database_up", "Whether the database answers.", is_database_up)

    def _prediction_metrics(self) -> Iterator[Metric]:
        totals: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
        for ref, counters in self._cache.counters.all().items():
            for name, label_values, count in counters.counts():
                totals[name][ref.name, str(ref.version), *label_values] += count
        for name, (help_text, label_names) in _PREDICTION_COUNTERS.items():
            family = CounterMetricFamily(f"vicinal_{name}", help_text, labels=["model", "version", *label_names])
            for label_values, count in totals[name].items():
                family.add_metric(label_values, count)
            yield family

    def _cache_metrics(self) -> Iterator[Metric]:
        cache = self._cache
        yield GaugeMetricFamily("vicinal_cache_bytes", "Memory that loaded models hold.", cache.used)
        yield GaugeMetricFamily("vicinal_cache_budget_bytes", "Memory that they may hold.", cache.budget)
        yield GaugeMetricFamily("vicinal_cache_versions", "Versions loaded.", len(cache))
        yield CounterMetricFamily("vicinal_cache_loads", "Versions brought into the cache.", cache.loads)
        yield CounterMetricFamily("vicinal_cache_evictions", "Versions dropped from it.", cache.loads - len(cache))

    def _job_metrics(self, unfinished_jobs: dict[str, int]) -> Iterator[Metric]:
        ended = CounterMetricFamily("vicinal_jobs_ended", "Jobs that ended on this process.", labels=["state"])
        for state in queue.FINISHED:
            ended.add_metric([state], self._runner.ended_by_state[state])
        yield ended
        unfinished = GaugeMetricFamily("vicinal_jobs", "Unfinished jobs, over all replicas.", labels=["state"])
        for state, count in unfinished_jobs.items():
            unfinished.add_metric([state], count)
        yield unfinished

    def _try_sync_with_database(self) -> dict[str, int] | None:
        """Return the result of `_sync_with_database`, or None if the database fails or is too slow."""
        future = self._database_thread.submit(self._sync_with_database)
        try:
            return future.result(_DATABASE_TIMEOUT_SECONDS)
        except VicinalError, TimeoutError:
            future.cancel()
            return None

    def _sync_with_database(self) -> dict[str, int]:
        """Drop the series of the models that any replica has deleted, and return the counts of unfinished jobs."""
        counters = self._cache.counters
        # The series are listed before the database is read, so that a new model is not taken for a deleted one.
        counted_versions = counters.all().keys()
        call_series = self._observers.copy()
        with self._database.read() as connection:
            unfinished_jobs = queue.count_unfinished(connection)
            existing_names = versions.names_in_use(connection)
            existing_versions = versions.with_numbers(connection, {ref.version for ref in counted_versions})
        counters.forget(counted_versions - existing_versions)
        with self._series_lock:
            for method, model, code in call_series:
                if model and model not in existing_names:
                    del self._observers[method, model, code]
                    self._call_seconds.remove(method, model, code)
        return unfinished_jobs
