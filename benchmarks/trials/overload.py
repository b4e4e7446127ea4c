"""Too many calls, too large ones, and a revoked key."""

import subprocess
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import grpc
import numpy as np
import pyarrow as pa

import vicinal
from benchmarks.serving import PREDICT, calls_per_second, h2load_command
from benchmarks.trials.load import repeating
from tests.support.models import LINE
from tests.support.servers import Server, free_port
from vicinal.v1 import model_service_pb2 as api
from vicinal.v1.model_service_pb2_grpc import ModelServiceStub
from vicinal.wire.tables import MAX_MESSAGE_BYTES, write_table

MB = 2**20


def question(cells, kind=api.PredictRequest, **fields):
    request = kind(**{"ref": "m", **fields})
    write_table(request.table, None, cells)
    return request


@contextmanager
def loaded_server(db, **options):
    points = np.random.default_rng(0).normal(size=(100_000, 8))
    with Server(db, **options) as server, server.client() as client:
        client.train("m", points, points[:, 0] > 0, validation=None)
        client.predict("m", points[:1])
        yield server, client, points


@contextmanager
def flooded(server, request, in_flight, seconds, rate=None):
    with tempfile.TemporaryDirectory() as folder:
        shape = ["-D", str(seconds), "-c", "8", "-m", str(in_flight // 8), *([f"--rps={rate / 8}"] if rate else [])]
        command = h2load_command(server.address, PREDICT, request.SerializeToString(), Path(folder), shape)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as flood:
            yield lambda: flood.poll() is None


def probed(server, request, is_on):
    """A caller that never retries: the times of its admitted calls, in ms, and its statuses."""
    times, codes = [], Counter()
    with grpc.insecure_channel(server.address) as channel:
        while is_on():
            started = time.perf_counter()
            try:
                ModelServiceStub(channel).Predict(request, timeout=30)
                times.append(1000 * (time.perf_counter() - started))
            except grpc.RpcError as error:
                codes[error.code().name] += 1
    assert set(codes) <= {"CANCELLED", "UNAVAILABLE"}, codes
    return np.array(times or [np.nan]), codes.total()


def overload(db, steady_seconds, _):
    """Calls come at ten times the rate that the server can answer, with up to ten times --max-calls in flight."""
    results = []
    with loaded_server(db, metrics_port=free_port()) as (server, client, points):
        for rows in (1, 500):
            request = question(points[:rows] + 0.1)
            with tempfile.TemporaryDirectory() as folder:
                rate = calls_per_second(server.address, PREDICT, request.SerializeToString(), Path(folder), 2)
            with flooded(server, request, 1000, min(steady_seconds, 15), 10 * rate) as is_on:
                times, refused = probed(server, request, is_on)
            started = time.perf_counter()
            client.predict("m", points[:1])
            results.append(
                f"{10 * rate:,.0f} calls/s of {rows} rows: a probe got in {len(times)} times of "
                f"{len(times) + refused}, and took {np.median(times):.0f} ms (p99 {np.percentile(times, 99):.0f} ms); "
                f"first answer afterwards in {1000 * (time.perf_counter() - started):.0f} ms"
            )
        memory, request = [], question(points[:1])
        with flooded(server, request, 32, steady_seconds) as is_on:
            while is_on():
                client.predict("m", points[:100])
                memory.append(server.memory() / MB)
                time.sleep(0.2)
    tenth = max(len(memory) // 10, 1)
    first, last = np.median(memory[:tenth]), np.median(memory[-tenth:])
    return f"{'; '.join(results)}. Then {steady_seconds} s at full rate: memory {first:.0f} MB, then {last:.0f} MB"


def limits(db, times_over, _):
    """The memory is the most that the server and its workers held beyond what they had before."""
    with (
        loaded_server(db) as (server, client, points),
        Server(db.replace("vicinal.db", "idle.db"), job_workers=0) as idle,
        grpc.insecure_channel(server.address) as channel,
        idle.client() as queuing,
    ):
        stub = ModelServiceStub(channel)
        nulls = pa.table({"x": pa.Array.from_buffers(pa.null(), times_over * 2**24, [None])})
        wide = question(np.zeros((1, times_over * 20_000)))
        labels = np.arange(times_over * 10_000)
        for _ in range(200):
            queuing.start_training("m", LINE, "y")
        attempts = {
            "message": lambda: _oversized(server, times_over * MAX_MESSAGE_BYTES),
            "cells": lambda: stub.Predict(question(nulls)),
            "upload": lambda: stub.Upload(iter([api.UploadRequest(table={}, total_bytes=times_over * 2**34)])),
            "upload, expanded": lambda: stub.Upload(api.UploadRequest(table=question(nulls).table) for _ in range(128)),
            "columns": lambda: stub.Predict(wide),
            "classes": lambda: client.train("n", labels[:, None], labels, task="classification"),
            "k x rows": lambda: stub.Neighbors(question(points[: times_over * 839], api.NeighborsRequest, k=10_000)),
            "jobs": lambda: queuing.start_training("m", LINE, "y"),
        }
        return "; ".join(f"{name}: {_refusal(server, attempt)}" for name, attempt in attempts.items())


def _oversized(server, size):
    """By nghttp, which streams it: gRPC's own client would spend a second copying it first."""
    with tempfile.NamedTemporaryFile() as body:
        body.write(b"\0" + size.to_bytes(4, "big"))
        body.truncate(5 + size)
        body.flush()
        headers = ["-H", "content-type: application/grpc", "-H", "te: trailers"]
        command = ["nghttp", "-v", *headers, "-d", body.name]
        reply = subprocess.run([*command, f"http://{server.address}{PREDICT}"], capture_output=True, timeout=60).stdout
    if b"grpc-status: 8" in reply:
        raise vicinal.ResourceExhausted("The message is too large.")


def _refusal(server, attempt):
    children = server.children()

    def held():
        return server.memory() + sum(child.memory_info().rss for child in children)

    seen, started = [held()], time.perf_counter()
    with repeating(lambda: (seen.append(held()), time.sleep(0.002))):
        try:
            attempt()
        except grpc.RpcError, vicinal.ResourceExhausted, vicinal.InvalidArgument:
            return f"{1000 * (time.perf_counter() - started):.0f} ms, {(max(seen) - seen[0]) / MB:.0f} MB"
    raise AssertionError("it was not refused")


def revocation(db, keys, _):
    with Server(db) as one, Server(db) as other, one.client() as anyone:
        anyone.train("m", LINE, "y")
        waits = []
        with one.client(token=anyone.create_key("admin", "admin").token) as admin:
            for _ in range(keys):
                key = admin.create_key("app", "predict")
                with other.client(token=key.token) as app:
                    app.predict("m", [[0]])
                    started = time.perf_counter()
                    admin.revoke_key(key.id)
                    with suppress(vicinal.Unauthenticated):
                        for turn in count():
                            assert app.predict("m", [[0]]) and turn < 10**5
                    waits.append(time.perf_counter() - started)
    return f"{keys} keys, each refused by the other replica within {max(waits):.2f} s"
