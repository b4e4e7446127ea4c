"""The compose file: in Docker where there is an engine, and as plain processes anywhere."""

import logging
import os
import re
import subprocess
import sys

import psycopg
import pytest
import yaml
from distributed.system import MEMORY_LIMIT
from distributed.worker_memory import parse_memory_limit

import vicinal
from tests.support.data import ROOT
from tests.support.models import LINE
from tests.support.postgres import LocalPostgres, is_docker_running
from tests.support.servers import Server, free_port

pytestmark = pytest.mark.slow

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_ports_are_published_on_loopback_and_dask_has_none():
    ports = {name: service.get("ports", []) for name, service in SERVICES.items()}
    assert all(port.startswith("127.0.0.1:") for each in ports.values() for port in each)
    assert {name for name in ports if ports[name]} == {"vicinal", "envoy", "prometheus"}


def test_the_dask_workers_share_most_of_the_memory_however_many_cores_there_are():
    trainer = SERVICES["trainer"]
    default = re.search(r"--memory-limit=\$\{\w+:-(.+?)\}", " ".join(trainer["command"]))[1]
    limit = parse_memory_limit(default, nthreads=1, total_cores=64, logger=logging.getLogger())
    assert 0.5 * MEMORY_LIMIT < trainer["scale"] * limit < MEMORY_LIMIT


@pytest.mark.skipif(is_docker_running(), reason="the containers themselves are tested")
def test_its_settings_serve_and_a_backup_restores(tmp_path):
    def make_secrets():
        subprocess.run([ROOT / "deploy/make-secrets", tmp_path], check=True)
        return [(tmp_path / name).read_text().strip() for name in ("db-password", "admin-key")]

    password, key = make_secrets()
    assert make_secrets() == [password, key] and password != key
    with LocalPostgres() as postgres:
        old, new = postgres.new_database(), postgres.new_database()
        with psycopg.connect(postgres.url, autocommit=True) as connection:
            connection.execute(f"ALTER USER vicinal PASSWORD '{password}'")
            (postgres.folder / "data/pg_hba.conf").write_text("host all all 127.0.0.1/32 scram-sha-256\n")
            connection.execute("SELECT pg_reload_conf()")
        given = SERVICES["vicinal"]["environment"]
        env = os.environ | {name: value.replace("/secrets", str(tmp_path)) for name, value in given.items()}
        env |= {"VICINAL_METRICS_HOST": "127.0.0.1", "VICINAL_METRICS_PORT": str(free_port()), "VICINAL_CLUSTER": ""}
        with Server(old, env=env) as server, server.client(token=key) as client:
            check = [sys.executable, "-m", *SERVICES["vicinal"]["healthcheck"]["test"][1:], "--server", server.address]
            assert subprocess.run(check, capture_output=True).returncode == 0
            client.train("m", LINE, "y", alias="live")
            dump = subprocess.run([postgres.binaries / "pg_dump", "-Fc", old], env=env, capture_output=True).stdout
        assert subprocess.run(check, capture_output=True).returncode == 1
        subprocess.run(
            [postgres.binaries / "pg_restore", "--clean", "--if-exists", "-d", new], input=dump, env=env, check=True
        )
        with Server(new, env=env) as server, server.client(token=key) as client, server.client() as stranger:
            assert client.predict("m@live", [[0]]).values == ["low"]
            with pytest.raises(vicinal.Unauthenticated):
                stranger.predict("m@live", [[0]])


@pytest.mark.skipif(not is_docker_running(), reason="no Docker engine answers")
@pytest.mark.timeout(3600)
def test_compose_up_gives_a_server_and_its_key(monkeypatch, name):
    from testcontainers.compose import DockerCompose

    monkeypatch.setenv("COMPOSE_PROJECT_NAME", name)
    monkeypatch.setenv("VICINAL_PORT", port := str(free_port()))
    with DockerCompose(ROOT, build=True, services=["vicinal"]) as compose:
        key = compose.exec_in_container(["cat", "/secrets/admin-key"], "vicinal")[0]
        with vicinal.Client(f"127.0.0.1:{port}", key) as client:
            client.train("m", LINE, "y")
            assert client.predict("m", [[0]]).values == ["low"]
