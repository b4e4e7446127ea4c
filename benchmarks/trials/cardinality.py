"""Training on a column with many categories."""

import time

import psutil

from tests.support.servers import Server
from tests.support.shops import shops

MIB = 2**20
ALGORITHMS = ("logistic", "linear", "svm", "mlp", "lvq")
MOST_MB = 200


def many_categories(db, rows, postgres):
    """A fifth as many shops as rows, and the shop sets the target. Each algorithm gets a fresh server."""
    results = []
    for algorithm in ALGORITHMS:
        with Server(db) as server, server.client() as client:
            # A small training first, so that the idle worker has its libraries and kernels loaded.
            _train(server, client, algorithm, 1500)
            idle, started = max(_memories(server)), time.monotonic()
            model, peak = _train(server, client, algorithm, rows)
            seconds, growth = time.monotonic() - started, (peak - idle) / MIB
        metric = "r2" if algorithm == "linear" else "accuracy"
        assert growth < MOST_MB and model.metrics[metric] > 0.9, (algorithm, growth, model.metrics)
        results.append(f"{algorithm} {growth:.0f} MB, {seconds:.1f} s, {metric} {model.metrics[metric]:.3f}")
    return f"{rows:,} rows of {rows // 5:,} categories, above an idle worker: {'; '.join(results)}"


def _train(server, client, algorithm, rows):
    """The model, and the most memory that a worker held meanwhile."""
    frame, effects = shops(rows, rows // 5)
    job = client.start_training(
        algorithm, frame, effects if algorithm == "linear" else effects > 0, algorithm=algorithm
    )
    peak = 0
    while job.refresh().state in ("queued", "running"):
        peak = max(peak, *_memories(server))
        time.sleep(0.005)
    return job.wait(), max(peak, *_memories(server))


def _memories(server):
    yield 0
    for worker in server.children():
        try:
            yield worker.memory_info().rss
        except psutil.NoSuchProcess:
            continue
