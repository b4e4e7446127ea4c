"""Several servers on one database, their caches, and starting and stopping."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import vicinal
from tests.support.models import LINE, constant, memory, slow
from tests.support.servers import Server, has_ended, wait_for
from tests.support.sql import count
from vicinal.v1 import model_service_pb2 as api
from vicinal.v1.model_service_pb2_grpc import ModelServiceStub
from vicinal_server.core.refs import Ref
from vicinal_server.registry.database import Database
from vicinal_server.serving.cache import ModelCache


@pytest.mark.slow
def test_replicas_migrate_at_once_and_all_follow_an_alias(db):
    with ExitStack() as stack:
        servers = [stack.enter_context(Server(db, wait=False, job_workers=int(index == 0))) for index in range(3)]
        for server in servers:
            server.wait_until_ready()
        writer, *readers = (stack.enter_context(server.client()) for server in servers)
        writer.train("m", constant("v1"), "y", alias="live")
        assert [reader.predict("m@live", [[0]]).version for reader in readers] == [1, 1]
        writer.train("m", constant("v2"), "y", alias="live")
        for reader in readers:
            wait_for(lambda reader=reader: reader.predict("m@live", [[0]]).values[0] == "v2")
        writer.delete_model("m:1", force=True)

        def is_gone():
            try:
                readers[0].predict("m:1", [[0]])
            except vicinal.NotFound:
                return True

        wait_for(is_gone)


@pytest.mark.slow
def test_a_client_reads_its_own_writes_on_any_replica_and_fails_over(db):
    with Server(db) as first, Server(db) as second, vicinal.Client(f"{first.address},{second.address}") as client:
        for version in range(1, 9):
            client.train("m", constant(f"v{version}"), "y", validation=None)
            assert [client.predict("m", [[0]]).version for _ in range(2)] == [version] * 2
            client.set_alias("m", "live")
            assert [client.predict("m@live", [[0]]).version for _ in range(2)] == [version] * 2
        assert "Job" in first.log() and "Job" in second.log()
        first.kill()
        assert [client.rollback("m", "live").version for _ in range(3)] == [7, 6, 5]


@pytest.mark.slow
def test_the_cache_loads_once_for_many_callers_and_drops_the_least_recently_used(tmp_path):
    points = np.random.default_rng(0).normal(size=(50_000, 4))
    with vicinal.Client.local(tmp_path) as client:
        for _ in range(12):
            client.train("m", points, points[:, 0], validation=None)
    database = Database(f"sqlite:///{tmp_path}/vicinal.db")
    favourite, *others = (Ref("m", version) for version in range(1, 13))
    cache = ModelCache(database, 8 * memory(ModelCache(database, 0).get(favourite).model))
    with ThreadPoolExecutor(8) as pool:
        (loaded,) = set(pool.map(cache.get, [favourite] * 8))
    for ref in others:
        cache.get(ref)
        assert cache.get(favourite) is loaded
    cached = [ref for ref in others if cache.peek(ref)]
    assert 2 <= len(cached) <= 7 and cached == others[-len(cached) :]
    database.close()


@pytest.mark.slow
def test_eviction_fails_no_call_even_when_no_model_fits(db):
    points = np.random.default_rng(0).normal(size=(30_000, 4))
    with Server(db, cache_mb=1) as server, server.client(retry_seconds=0) as client:
        for version in range(1, 5):
            client.train("m", points, np.full(len(points), version + 0.5), validation=None)
        versions = np.random.default_rng(1).integers(1, 5, 200)
        with ThreadPoolExecutor(8) as pool:
            answers = pool.map(lambda version: client.predict(f"m:{version}", points[:3]).values[0], versions)
            assert list(answers) == (versions + 0.5).tolist()


@pytest.mark.slow
def test_sigterm_turns_readiness_off_and_lets_work_end(db):
    with (
        Server(db, drain_delay=3, drain_seconds=60) as server,
        server.client(retry_seconds=0) as client,
        grpc.insecure_channel(server.address) as channel,
    ):

        def serving(service):
            reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
            return reply.status == reply.SERVING

        assert serving("readiness")
        job = client.start_training("m", **slow(2))
        server.process.send_signal(signal.SIGTERM)
        wait_for(lambda: not serving("readiness"))
        assert serving("liveness")
        assert (job.wait().version, job.attempts) == (1, 1)
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log()


@pytest.mark.slow
def test_an_upload_that_stalls_or_is_abandoned_leaves_nothing_and_does_not_delay_stopping(db):
    release = threading.Event()

    def stalling():
        yield api.UploadRequest(table={"columns": ["x"]})
        release.wait(120)

    with Server(db, drain_seconds=0) as server, grpc.insecure_channel(server.address) as channel:
        abandoned, _stalled = (ModelServiceStub(channel).Upload.future(stalling()) for _ in range(2))
        wait_for(lambda: count(db, "upload_chunks") == 2)
        abandoned.cancel()
        wait_for(lambda: count(db, "uploads") == 1, 20)
        assert server.stop() == 0
        release.set()
        assert "Traceback" not in server.log()


@pytest.mark.slow
def test_workers_share_a_port_are_replaced_and_die_with_their_parent(db):
    with Server(db, workers=2) as server:
        with server.client() as client:
            client.train("m", LINE, "y")
        serving = [child for child in server.children() if child.ppid() == server.process.pid]
        assert len(serving) == 2
        serving[0].kill()
        for _ in range(10):
            with server.client() as client:
                assert client.predict("m", [[0]]).values[0] == "low"
        wait_for(
            lambda: sum(child.ppid() == server.process.pid and not has_ended(child) for child in server.children()) == 2
        )
        assert "Address already in use" in second_server(db, server.port, "--workers=2").stderr
        family = server.children()
        server.kill()
        wait_for(lambda: all(map(has_ended, family)), 20)


def second_server(db, port, *options):
    """Run a server that is expected to exit with an error."""
    command = [sys.executable, "-m", "vicinal", "serve", f"--db={db}", f"--port={port}", *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_a_second_server_on_a_port_exits_with_an_error(server):
    done = second_server(server.db, server.port)
    assert done.returncode == 1 and f"Cannot listen on {server.address}" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "url", ["sqlite://", "mysql://u:hunter2@127.0.0.1/d", "sqlite:////no/such/folder/db", "hunter2"]
)
def test_a_database_that_cannot_be_used_is_an_error_without_the_password(url):
    done = second_server(url, 0)
    assert done.returncode == 1 and done.stderr.startswith("Error: The database") and "hunter2" not in done.stderr


@pytest.mark.slow
def test_it_serves_where_no_cache_can_be_written(tmp_path):
    # No folder can be made below a file, even by root. So it is as in a read-only install with no home folder.
    (tmp_path / "file").touch()
    env = os.environ | {"HOME": str(tmp_path / "file"), "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": ""}
    with Server(f"sqlite:///{tmp_path}/db", env=env) as server, server.client() as client:
        assert client.predict(client.train("m", LINE, "y"), [[0]]).values[0] == "low"
