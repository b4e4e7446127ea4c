"""Callers who leave, and small calls beside heavy ones."""

import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import grpc
import numpy as np
import pyarrow as pa

from benchmarks.serving import INFER, PREDICT, h2load_command
from benchmarks.trials.overload import probed, question
from tests.support.calls import evaluation, method, seconds_until_idle, tensors
from tests.support.servers import Server
from vicinal.v1 import model_service_pb2 as api

_DRAIN_SECONDS = 1


def abandoned(db, rows, _):
    """Six callers give up on 60,000-row searches of `rows` x 30. Then six more are under way at SIGTERM."""
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(rows, 30)), rng.normal(size=(60_000, 30))
    calls = {
        "Predict": question(queries),
        "PredictStream": question(queries),
        "Neighbors": question(queries, api.NeighborsRequest),
        "Explain": question(queries[:20_000], api.ExplainRequest),
        "Evaluate": evaluation("m", queries),
        "ModelInfer": tensors("m", queries),
    }
    with (
        Server(db, drain_seconds=_DRAIN_SECONDS) as server,
        server.client() as client,
        grpc.insecure_channel(server.address) as channel,
    ):
        client.train("m", points, points[:, 0] > 0, params={"k": 5}, validation=None)
        expected = client.predict("m", queries[:10]).values.tolist()
        seconds_until_idle(server)
        waits = {}
        for name, request in calls.items():
            started = [method(channel, name)(request) for _ in range(6)]
            time.sleep(1)
            for call in started:
                call.cancel()
            waits[name] = seconds_until_idle(server)
        for call in [method(channel, "Predict")(calls["Predict"], timeout=1) for _ in range(6)]:
            call.exception()
        waits["Predict past its deadline"] = seconds_until_idle(server)
        assert client.predict("m", queries[:10]).values.tolist() == expected

        started = [method(channel, "Predict")(calls["Predict"]) for _ in range(6)]
        time.sleep(1)
        signalled = time.perf_counter()
        assert server.stop() == 0
        stopping = time.perf_counter() - signalled
    idle = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in waits.items())
    return f"Idle after: {idle}. With --drain-seconds {_DRAIN_SECONDS}, it ended {stopping:.2f} s after SIGTERM"


def fairness(db, seconds, _):
    """One-row calls in each form, beside each heavy load for `seconds`; and 500-row batches beside some."""
    rng = np.random.default_rng(0)
    points, wide = rng.normal(size=(100_000, 8)), rng.normal(size=(int(40_000 * seconds), 30))
    batch = question(points[:500] + 0.1)
    # Each load's method, request and calls in flight.
    loads = {
        'k="all"': ("Predict", question(points[:40] + 0.1, ref="all"), 6),
        "60,000-row searches": ("Predict", question(rng.normal(size=(60_000, 30)), ref="wide"), 6),
        "Explain": ("Explain", question(points[:2000] + 0.1, api.ExplainRequest), 6),
        "Explain by perturbation": ("Explain", question(points[:2000], api.ExplainRequest, ref="network"), 6),
        "Evaluate": ("Evaluate", evaluation("m", points + 0.1), 6),
        "10,000 plain rows": ("Predict", question(points[:10_000].tolist()), 6),
        "a flood of 500-row batches": ("Predict", batch, 64),
    }
    one = points[:1] + 0.1
    table = pa.table({f"x{place}": column for place, column in enumerate(one.T)})
    small = [(PREDICT, question(cells)) for cells in (one.tolist(), one, table)] + [(INFER, tensors("m", one))]
    results = []
    with Server(db) as server, server.client() as client, ThreadPoolExecutor(1) as pool:
        labels = points[:, 0] > 0
        client.train("m", points, labels, params={"k": 5}, validation=None)
        client.train("all", points, labels, params={"k": "all", "weights": "distance"}, validation=None)
        client.train("network", points[:1000], labels[:1000], algorithm="mlp", validation=None)
        client.train("wide", wide, wide[:, 0] > 0, params={"k": 5}, validation=None)
        for ref, rows in [("m", one), ("all", one), ("network", one), ("wide", wide[:1])]:
            client.explain(ref, rows)
        client.evaluate("m", points[:100], labels[:100])
        for _ in range(10):
            client.neighbors("all", one, k=1)
        for name, (called, request, in_flight) in loads.items():
            with _loaded(server, called, request, in_flight, seconds) as is_on:
                batches = pool.submit(probed, server, batch, is_on)
                times = _one_row_times(server, small, is_on)
            waits, refused = batches.result()
            results.append(
                f"{name}: one row {np.percentile(times, 99):.0f} ms (most {times.max():.0f}), "
                f"500 rows {np.percentile(waits, 99):.0f} ms ({refused} of {len(waits) + refused} refused)"
            )
    return f"p99 beside {'; '.join(results)}"


@contextmanager
def _loaded(server, name, request, in_flight, seconds):
    """The load comes from another process, so that it does not hold up the probes' own interpreter."""
    with tempfile.TemporaryDirectory() as folder:
        shape = ["-D", f"{int(1000 * seconds)}ms", "-c", "2", "-m", str(in_flight // 2)]
        path = f"/vicinal.v1.ModelService/{name}"
        command = h2load_command(server.address, path, request.SerializeToString(), Path(folder), shape)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as load:
            yield lambda: load.poll() is None
        assert load.returncode == 0


def _one_row_times(server, calls, is_on):
    """In ms, with a pause of 2 ms between calls. None may be refused."""
    times = []
    with grpc.insecure_channel(server.address) as channel:
        for path, request in cycle(calls):
            started = time.perf_counter()
            channel.unary_unary(path)(request.SerializeToString(), timeout=30)
            times.append(1000 * (time.perf_counter() - started))
            if not is_on():
                return np.array(times)
            time.sleep(0.002)
