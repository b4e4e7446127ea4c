"""Serving beside a training, and many or large models."""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

from benchmarks.trials.load import repeating
from tests.support.grpc_client import call
from tests.support.models import constant, packed, slow
from tests.support.servers import Server, wait_for
from vicinal_server.registry import versions
from vicinal_server.registry.database import Database

MIB = 2**20


def register(db, name, model, copies):
    """Quicker than training each."""
    database = Database(db)
    database.migrate()
    with database.write() as connection:
        versions.bump_revision(connection, name)
        for _ in range(copies):
            versions.add(connection, name, *model)
    database.close()


def training_beside_serving(db, seconds, postgres):
    points = np.random.default_rng(0).normal(size=(100_000, 8))
    with Server(db) as server, server.client() as client:
        client.train("m", points, points[:, 0] > 0)

        def p99():
            times = []

            def ask():
                started = time.perf_counter()
                client.predict("m", points[len(times) % len(points), None])
                times.append(time.perf_counter() - started)

            with repeating(ask):
                time.sleep(seconds)
            return np.percentile(times, 99) * 1000

        idle = p99()
        job = client.start_training("long", **slow(20 * seconds))
        wait_for(lambda: job.refresh().progress > 0.3)
        busy = p99()
        assert job.cancel().state == "cancelled", "the training ended too soon to tell"
    return f"p99 {busy:.2f} ms beside a long training, {idle:.2f} ms idle: {busy / idle:.1f}x"


def small_cache(db, count, postgres):
    rng, budget = np.random.default_rng(0), count // 10 * 2
    for name in range(count // 10):
        # Loaded, they take 2 MB on average.
        points = rng.normal(size=(rng.integers(10_000, 42_000), 8))
        register(db, f"m{name}", packed(points, np.full(len(points), name + 0.5)), 10)
    with Server(db, cache_mb=budget) as server, server.client(retry_seconds=0) as client:

        def ask(key):
            assert client.predict(f"m{key // 10}:{key % 10 + 1}", points[:1]).values[0] == key // 10 + 0.5

        ask(0)
        base = peak = server.memory()
        keys = [*range(count)] * 3
        random.Random(0).shuffle(keys)
        with ThreadPoolExecutor(4) as pool:
            for _ in pool.map(ask, keys):
                peak = max(peak, server.memory())
    return (
        f"{count:,} models, {len(keys):,} calls, no errors; memory grew by at most {(peak - base) / MIB:.0f} MB "
        f"on a budget of {budget} MB ({(peak - base) / MIB / budget:.0%})"
    )


def many_versions(db, count, postgres):
    model = packed(constant("v"), "y")
    register(db, "m", model, 100)
    with Server(db) as server, grpc.insecure_channel(server.address) as channel:

        def page_time(**filters):
            times = []
            for _ in range(40):
                started = time.perf_counter()
                assert len(call(channel, "ListModels", **filters).models) == 100
                times.append(time.perf_counter() - started)
            return statistics.median(times) * 1000

        few = page_time()
        register(db, "m", model, count - 100)
        starts = [{}, {"page_token": f"m:{count - 100}"}]
        many = max(page_time(**start, **only) for start in starts for only in ({}, {"name": "m"}, {"algorithm": "knn"}))
    return (
        f"a page of 100 takes at most {many:.1f} ms among {count:,} versions, {few:.1f} ms among 100: {many / few:.1f}x"
    )


def large_model(db, megabytes, postgres):
    points = np.random.default_rng(0).standard_normal((megabytes * MIB // 256, 32))
    points *= 0.6 ** np.arange(32)
    queries, timer = points[:: len(points) // 100].copy(), time.monotonic()
    with Server(db) as server, server.client() as client:
        client.train("large", points, points[:, 0] > 0, params={"scale": "none"})
        trained = time.monotonic() - timer
        expected = np.arange(len(points))[:: len(points) // 100]
        del points
    restored = postgres.new_database()
    postgres.run("pg_dump", "--format=custom", "--compress=0", "--file=dump", db)
    postgres.run("pg_restore", f"--dbname={restored}", "dump")
    for url in (db, restored):
        with Server(url) as server, server.client() as client:
            timer = time.monotonic()
            assert np.array_equal(client.neighbors("large", queries).ids[:, 0], expected)
            loaded = time.monotonic() - timer
    return (
        f"{megabytes:,} MB of rows: sent, trained and stored in {trained:.0f} s, loaded in {loaded:.0f} s; "
        "the same answers after a restart, and after pg_dump and pg_restore"
    )
