"""Prometheus metrics. docs/operations.md lists them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from vicinal.errors import FailedPrecondition, VicinalError
from vicinal_server.registry import queue
from vicinal_server.service import Service

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
_TALLIES = {
    "rows": ("Rows answered.", ()),
    "decisions": ("Rows by the class that they were given.", ("label",)),
    "declined": ("Rows declined.", ()),
    "missing_values": ("Missing values in the rows to predict.", ("column",)),
    "unseen_categories": ("Values that training never saw.", ("column",)),
}


class Metrics(Collector):
    def __init__(self, service: Service, host: str, port: int) -> None:
        self._service = service
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = prometheus_client.CollectorRegistry()
        seconds = prometheus_client.Histogram(
            "vicinal_call_seconds", "Calls.", ("method", "model", "code"), buckets=_BUCKETS, registry=registry
        )
        self.timer: Callable[..., Callable[[float], None]] = cache(lambda *labels: seconds.labels(*labels).observe)
        prometheus_client.ProcessCollector(registry=registry)
        registry.register(self)
        try:
            prometheus_client.start_http_server(port, host, registry)
        except OSError as error:
            raise FailedPrecondition(f"Cannot serve metrics on {host}:{port}: {error.strerror}.") from None

    def collect(self) -> Iterator[Metric]:
        service, models = self._service, self._service.cache
        sums: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
        for model, tally in models.tallies():
            for name, labels, count in tally.counts():
                sums[name][model, *labels] += count
        for name, (meaning, labels) in _TALLIES.items():
            family = CounterMetricFamily(f"vicinal_{name}", meaning, labels=["model", *labels])
            for values, count in sums[name].items():
                family.add_metric(values, count)
            yield family
        yield GaugeMetricFamily("vicinal_cache_bytes", "Memory that loaded models hold.", models.used)
        yield GaugeMetricFamily("vicinal_cache_budget_bytes", "Memory that they may hold.", models.budget)
        yield GaugeMetricFamily("vicinal_cache_versions", "Versions loaded.", len(models))
        yield CounterMetricFamily("vicinal_cache_loads", "Versions brought into the cache.", models.loads)
        yield CounterMetricFamily("vicinal_cache_evictions", "Versions dropped from it.", models.loads - len(models))
        ended = CounterMetricFamily("vicinal_jobs_ended", "Jobs that ended on this process.", labels=["state"])
        for state in queue.STATES[2:]:
            ended.add_metric([state], service.runner.ended[state])
        yield ended
        jobs = GaugeMetricFamily("vicinal_jobs", "Unfinished jobs, over all replicas.", labels=["state"])
        with suppress(VicinalError), service.database.read() as connection:
            for state, count in queue.unfinished(connection).items():
                jobs.add_metric([state], count)
        yield jobs
        yield GaugeMetricFamily("vicinal_database_up", "Whether the database answers.", bool(jobs.samples))
