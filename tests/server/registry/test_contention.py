"""When updates compete, none is computed under the write lock, and none starves."""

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

# The segments of this many rows are staged ahead of the commit.
MANY = 100_000


@pytest.fixture
def registry(db):
    """Yield a client of a server that has the lookup model `m`, and direct access to the same database."""
    database = Database(db)
    with Server(db) as server, server.client() as client:
        client.train("m", {"x": [-1.0]}, None)
        yield client, database
    database.close()


def add_many(database, before_computing=lambda: None, before_writing=lambda: None):
    """Add `MANY` rows to `m` as another replica would, and return the version. Each attempt calls the two hooks."""
    add = updates.adding(api.AddRowsRequest(), pa.table({"x": np.arange(MANY, dtype=float)}), named=True)

    def make_change(model, serial):
        before_computing()
        return add(model, serial)

    def write():
        before_writing()
        with database.write() as connection:
            return update.commit(connection)[0]

    update = updates.Update(database, ModelCache(database, 0).get, Ref("m"), make_change, "")
    return update.apply(write)


@pytest.mark.slow
def test_an_overtaken_update_retries_outside_the_lock_and_ahead_of_later_updates(db, registry):
    client, database = registry
    competitors = []
    attempts = []

    def compete():
        # Setting a tag would block if the update held the write lock.
        attempts.append(client.set_tags("m:1", {"the lock": "is free"}))
        competitors.append(pool.submit(client.add_rows, "m", {"x": [-2.0]}))
        if len(attempts) == 1:
            # The first competitor overtakes the update.
            competitors[0].result()
        else:
            # The second must queue behind it.
            wait_for(lambda: count(db, "turns") == 2)

    with ThreadPoolExecutor(2) as pool:
        assert add_many(database, compete) == 3
        assert [competitor.result().version for competitor in competitors] == [2, 4]
    assert len(attempts) == 2
    assert client.get_model("m").rows == MANY + 3
    assert count(db, "turns") == 0
    assert client.neighbors("m", {"x": [7.0]}, k=1).ids[0, 0] == 9


@pytest.mark.slow
def test_a_stream_of_small_updates_does_not_starve_a_large_one(registry):
    client, database = registry
    attempts = []
    small_updates = []
    stop = threading.Event()

    def stream():
        while not stop.is_set() and len(small_updates) < 2000:
            small_updates.append(client.add_rows("m", {"x": [-2.0]}))

    def be_overtaken_once():
        before = len(small_updates)
        attempts.append(before)
        if len(attempts) == 1:
            wait_for(lambda: len(small_updates) > before + 1)

    with ThreadPoolExecutor(1) as pool:
        streaming = pool.submit(stream)
        try:
            add_many(database, be_overtaken_once)
        finally:
            stop.set()
        streaming.result()
    assert len(attempts) == 2
    assert client.get_model("m").rows == 1 + MANY + len(small_updates)


@pytest.mark.slow
def test_a_dead_replicas_ticket_blocks_only_its_name_and_only_until_its_lease_expires(db, registry):
    client, _ = registry
    sql(db, "INSERT INTO vicinal_turns (name, lease_until) VALUES ('m', 1e12)")
    client.train("other", {"x": [0]}, None)
    assert client.add_rows("other", {"x": [1]}).version == 2
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.add_rows, "m", {"x": [1]})
        wait_for(lambda: count(db, "turns") == 2)
        sql(db, "UPDATE vicinal_turns SET lease_until = 0 WHERE lease_until = 1e12")
        assert waiting.result().version == 2


@pytest.mark.slow
def test_segments_that_were_swept_are_staged_again_outside_the_lock(registry):
    client, database = registry
    writes = []

    def sweep():
        writes.append(segments.sweep_leftovers(database))

    assert add_many(database, before_writing=sweep) == 2
    assert len(writes) == 2
    assert client.neighbors("m", {"x": [7.0]}, k=1).ids[0, 0] == 8


@pytest.mark.slow
def test_erasure_reaches_every_version_over_many_transactions(db, registry, monkeypatch):
    client, database = registry
    client.add_rows("m", {"x": [1234.56789, 5.0]})
    client.remove_rows("m", [1])
    for x in range(4):
        client.add_rows("m", {"x": [10.0 + x]})
    monkeypatch.setattr(erasure, "_TRANSACTION_SECONDS", 0)
    # Only version 2 uses the removed row. Deleting it through the server would erase the row there.
    sql(db, "DELETE FROM vicinal_version_segments WHERE version = 2")
    sql(db, "DELETE FROM vicinal_versions WHERE version = 2")
    sql(db, "UPDATE vicinal_names SET erasure_due = 1")
    erasure.erase(database, "m")
    stored = b"".join(data for (data,) in sql(db, "SELECT data FROM vicinal_segments"))
    assert np.float64(1234.56789).tobytes() not in stored
    nearest = [client.neighbors(f"m:{version}", {"x": [2000]}, k=1).ids[0, 0] for version in range(3, 8)]
    assert nearest == [2, 3, 4, 5, 6]
