"""Updates that compete: none is worked out under the registry's lock, and none starves."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from tests.support.servers import Server, wait_for
from tests.support.sql import count, sql
from vicinal.v1 import model_service_pb2 as api
from vicinal_server.core.refs import Ref
from vicinal_server.registry import erasure, segments
from vicinal_server.registry.database import Database
from vicinal_server.serving import updates
from vicinal_server.serving.cache import ModelCache

# Enough to be staged ahead of the commit.
MANY = 100_000


@pytest.fixture
def registry(db):
    """A client of a server with the lookup `m`, and a second way into its database."""
    database = Database(db)
    with Server(db) as server, server.client() as client:
        client.train("m", {"x": [-1.0]}, None)
        yield client, database
    database.close()


def add_many(database, before_working_out=lambda: None, before_writing=lambda: None):
    add = updates.adding(api.AddRowsRequest(), pa.table({"x": np.arange(MANY, dtype=float)}), named=True)

    def make_change(model, serial):
        before_working_out()
        return add(model, serial)

    def write():
        before_writing()
        with database.write() as connection:
            return update.commit(connection)[0]

    update = updates.Update(database, ModelCache(database, 0).get, Ref("m"), make_change, "")
    return update.apply(write)


def test_an_overtaken_update_starts_again_outside_the_lock_and_ahead_of_later_ones(db, registry):
    client, database = registry
    later, attempts = [], []

    def compete():
        attempts.append(client.set_tags("m:1", {"the lock": "is free"}))
        later.append(pool.submit(client.add_rows, "m", {"x": [-2.0]}))
        if len(attempts) == 1:
            later[0].result()
        else:
            wait_for(lambda: count(db, "turns") == 2)

    with ThreadPoolExecutor(2) as pool:
        assert add_many(database, compete) == 3
        assert [each.result().version for each in later] == [2, 4]
    assert (len(attempts), client.get_model("m").rows, count(db, "turns")) == (2, MANY + 3, 0)
    assert client.neighbors("m", {"x": [7.0]}, k=1).ids[0, 0] == 9


def test_a_large_update_ends_in_a_stream_of_small_ones(registry):
    client, database = registry
    attempts, small, stop = [], [], threading.Event()

    def stream():
        while not stop.is_set() and len(small) < 2000:
            small.append(client.add_rows("m", {"x": [-2.0]}))

    def be_overtaken_if_possible():
        attempts.append(before := len(small))
        if len(attempts) == 1:
            wait_for(lambda: len(small) > before + 1)

    with ThreadPoolExecutor(1) as pool:
        streaming = pool.submit(stream)
        try:
            add_many(database, be_overtaken_if_possible)
        finally:
            stop.set()
        streaming.result()
    assert (len(attempts), client.get_model("m").rows) == (2, 1 + MANY + len(small))


def test_the_turn_of_a_dead_replica_runs_out(db, registry):
    client, _ = registry
    sql(db, "INSERT INTO vicinal_turns (name, lease_until) VALUES ('m', 1e12)")
    client.train("other", {"x": [0]}, None)
    assert client.add_rows("other", {"x": [1]}).version == 2
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.add_rows, "m", {"x": [1]})
        wait_for(lambda: count(db, "turns") == 2)
        sql(db, "UPDATE vicinal_turns SET lease_until = 0 WHERE lease_until = 1e12")
        assert waiting.result().version == 2


def test_segments_that_were_swept_are_staged_again_outside_the_lock(registry):
    client, database = registry
    writes = []

    def sweep():
        writes.append(segments.sweep_leftovers(database))

    assert (add_many(database, before_writing=sweep), len(writes)) == (2, 2)
    assert client.neighbors("m", {"x": [7.0]}, k=1).ids[0, 0] == 8


def test_erasure_reaches_every_version_over_many_transactions(db, registry, monkeypatch):
    client, database = registry
    client.add_rows("m", {"x": [1234.56789, 5.0]})
    client.remove_rows("m", [1])
    for x in range(4):
        client.add_rows("m", {"x": [10.0 + x]})
    monkeypatch.setattr(erasure, "_TRANSACTION_SECONDS", 0)
    sql(db, "DELETE FROM vicinal_version_segments WHERE version = 2")
    sql(db, "DELETE FROM vicinal_versions WHERE version = 2")
    sql(db, "UPDATE vicinal_names SET erasure_due = 1")
    erasure.erase(database, "m")
    stored = b"".join(data for (data,) in sql(db, "SELECT data FROM vicinal_segments"))
    assert np.float64(1234.56789).tobytes() not in stored
    assert [client.neighbors(f"m:{version}", {"x": [2000]}, k=1).ids[0, 0] for version in range(3, 8)] == [
        2,
        3,
        4,
        5,
        6,
    ]
