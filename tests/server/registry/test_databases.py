"""Databases that are old, set up unusually, or frozen."""

import sqlite3
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import psycopg
import pytest
import sqlalchemy as sa

import vicinal
from tests.conftest import unavailable
from tests.server.monitoring.test_monitoring import scraped
from tests.support.models import LINE
from tests.support.postgres import LocalPostgres, NoPostgres
from tests.support.servers import Server, free_port, wait_for
from vicinal_server.registry.database import Database


def run(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def refusal_at_start(db):
    command = [sys.executable, "-m", "vicinal", "serve", f"--db={db}", "--port=0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    return line


@pytest.fixture(scope="module")
def own_postgres():
    """One whose processes are on this machine."""
    try:
        with LocalPostgres() as postgres:
            yield postgres
    except NoPostgres as reason:
        unavailable(str(reason))


@contextmanager
def frozen(postgres):
    """Its sockets stay open, and the kernel goes on answering for them."""
    leader = psutil.Process(int((postgres.folder / "data/postmaster.pid").read_text().split()[0]))
    leader.suspend()
    family = [leader, *leader.children()]
    try:
        for process in family:
            process.suspend()
        yield
    finally:
        for process in reversed(family):
            process.resume()


def test_an_old_sqlite_is_refused_with_the_cure(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(vicinal.FailedPrecondition, match=r"needs 3\.35 or later\. Upgrade"):
        vicinal.Client.local(tmp_path)


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_a_writer_sees_what_was_committed_while_it_waited(postgres, level):
    db = postgres.new_database()
    run(db, f"ALTER DATABASE {db.rpartition('/')[2]} SET default_transaction_isolation = '{level}'")
    first, second = Database(db), Database(db)
    first.migrate()
    count_up = sa.text("UPDATE vicinal_counter SET revision = revision + 1 RETURNING revision")

    def write():
        with second.write() as connection:
            return connection.scalar(count_up)

    with ThreadPoolExecutor(1) as thread:
        with first.write() as connection:
            revision = connection.scalar(count_up)
            later = thread.submit(write)
            wait_for(lambda: connection.scalar(sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted")))
        assert later.result() == revision + 1
    first.close()
    second.close()


@pytest.mark.parametrize("granted", ["USAGE", "CREATE"])
def test_a_role_without_its_privileges_is_told_in_one_line(postgres, granted):
    db, role = postgres.new_database(), f"role_{uuid.uuid4().hex}"
    run(
        db,
        f"CREATE ROLE {role} LOGIN PASSWORD 'hunter2'",
        "REVOKE ALL ON SCHEMA public FROM PUBLIC",
        f"GRANT {granted} ON SCHEMA public TO {role}",
    )
    line = refusal_at_start(f"postgresql://{role}:hunter2@{db.rpartition('@')[2]}")
    assert "grant it USAGE and CREATE" in line and "hunter2" not in line


def encoded_database(postgres, encoding):
    name = f"test_{uuid.uuid4().hex}"
    run(postgres.url, f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    return f"{postgres.url.rpartition('/')[0]}/{name}"


def test_sql_ascii_keeps_any_text(postgres):
    with Server(encoded_database(postgres, "SQL_ASCII")) as server, server.client() as client:
        client.train("m", LINE, "y", tags={"city": "東京"}, alias="live")
        assert client.get_model("m@live").tags == {"city": "東京"}
        assert client.predict("m@live", [[0]]).values == ["low"]


def test_text_that_the_encoding_lacks_is_refused_with_the_cure(postgres):
    database = Database(encoded_database(postgres, "LATIN1"))
    with pytest.raises(vicinal.FailedPrecondition, match="ENCODING 'UTF8'"), database.read() as connection:
        connection.execute(sa.select(sa.literal("東京")))
    database.close()


@pytest.mark.parametrize("hosts", ["127.0.0.1:{closed},{open}", "{open},[::1]:{closed}"])
def test_a_url_may_list_hosts(postgres, hosts):
    login, _, place = postgres.new_database().rpartition("@")
    address, _, name = place.partition("/")
    database = Database(f"{login}@{hosts.format(closed=free_port(), open=address)}/{name}?application_name=listed")
    with database.read() as connection:
        assert connection.scalar(sa.text("SHOW application_name")) == "listed"
    database.close()


@pytest.mark.parametrize("place", ["127.0.0.1:{port},127.0.0.1:{port}/d", "127.0.0.1:x,[/d", "127.0.0.1:{port}/d?a=b"])
def test_a_url_that_leads_nowhere_is_one_line(place):
    line = refusal_at_start(f"postgresql://u:hunter2@{place.format(port=free_port())}")
    assert line.startswith("Error: The database") and "hunter2" not in line


def test_a_statement_gives_up_on_a_frozen_server(own_postgres):
    database = Database(own_postgres.url)
    database.hurry(0)
    with (
        pytest.raises(vicinal.Unavailable, match="stopped answering"),
        database.read() as connection,
        frozen(own_postgres),
    ):
        connection.execute(sa.select(1))
    with database.read() as connection:
        assert connection.scalar(sa.select(1)) == 1
    database.close()


def test_a_frozen_server_hangs_no_call_scrape_or_shutdown(own_postgres):
    port = free_port()
    with (
        Server(own_postgres.new_database(), metrics_port=port, drain_seconds=1) as server,
        server.client(retry_seconds=0) as client,
    ):
        client.predict(client.train("m", LINE, "y"), [[0]])
        with frozen(own_postgres):
            found = scraped(port)
            assert (found["vicinal_database_up",], found["vicinal_rows_total", "1", "m"]) == (0, 1)
            with pytest.raises(vicinal.Unavailable):
                client.get_model("m")
            assert client.predict("m:1", [[0]]).values == ["low"]
            assert server.stop() == 0
