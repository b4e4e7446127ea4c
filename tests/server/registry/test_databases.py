"""These tests cover databases that are old, set up unusually, or frozen."""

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
from tests.server.monitoring.scraping import scrape
from tests.support.models import LINE
from tests.support.postgres import LocalPostgres, NoPostgres
from tests.support.servers import Server, free_port, wait_for
from vicinal_server.registry.database import Database


def execute(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def startup_error(db):
    """Start a server that must fail, and return the one line that it prints."""
    command = [sys.executable, "-m", "vicinal", "serve", f"--db={db}", "--port=0"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert process.returncode == 1
    (line,) = process.stderr.splitlines()
    return line


@pytest.fixture(scope="module")
def local_postgres():
    """Yield a PostgreSQL that is not in a container, so that its processes can be suspended."""
    try:
        with LocalPostgres() as postgres:
            yield postgres
    except NoPostgres as reason:
        unavailable(str(reason))


@contextmanager
def frozen(postgres):
    """Suspend PostgreSQL's processes. Their sockets stay open, and the kernel goes on answering keepalives."""
    pid = int((postgres.folder / "data/postmaster.pid").read_text().split()[0])
    postmaster = psutil.Process(pid)
    # It is suspended first, so that it starts no child after they have been listed.
    postmaster.suspend()
    processes = [postmaster, *postmaster.children()]
    try:
        for process in processes:
            process.suspend()
        yield
    finally:
        for process in reversed(processes):
            process.resume()


def test_an_old_sqlite_is_refused_with_advice(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(vicinal.FailedPrecondition, match=r"needs 3\.35 or later\. Upgrade"):
        vicinal.Client.local(tmp_path)


@pytest.mark.parametrize("isolation_level", ["repeatable read", "serializable"])
def test_a_writer_sees_what_was_committed_while_it_waited(postgres, isolation_level):
    db = postgres.new_database()
    execute(db, f"ALTER DATABASE {db.rpartition('/')[2]} SET default_transaction_isolation = '{isolation_level}'")
    first = Database(db)
    second = Database(db)
    first.migrate()
    increment = sa.text("UPDATE vicinal_counter SET revision = revision + 1 RETURNING revision")

    def write():
        with second.write() as connection:
            return connection.scalar(increment)

    with ThreadPoolExecutor(1) as thread:
        with first.write() as connection:
            revision = connection.scalar(increment)
            later = thread.submit(write)
            wait_for(lambda: connection.scalar(sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted")))
        assert later.result() == revision + 1
    first.close()
    second.close()


@pytest.mark.parametrize("granted", ["USAGE", "CREATE"])
def test_a_role_without_its_privileges_is_told_in_one_line(postgres, granted):
    db = postgres.new_database()
    role = f"role_{uuid.uuid4().hex}"
    execute(
        db,
        f"CREATE ROLE {role} LOGIN PASSWORD 'hunter2'",
        "REVOKE ALL ON SCHEMA public FROM PUBLIC",
        f"GRANT {granted} ON SCHEMA public TO {role}",
    )
    line = startup_error(f"postgresql://{role}:hunter2@{db.rpartition('@')[2]}")
    assert "grant it USAGE and CREATE" in line
    assert "hunter2" not in line


def encoded_database(postgres, encoding):
    """Create a database with this encoding, and return its URL."""
    name = f"test_{uuid.uuid4().hex}"
    execute(postgres.url, f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    return f"{postgres.url.rpartition('/')[0]}/{name}"


def test_sql_ascii_keeps_any_text(postgres):
    with Server(encoded_database(postgres, "SQL_ASCII")) as server, server.client() as client:
        client.train("m", LINE, "y", tags={"city": "東京"}, alias="live")
        assert client.get_model("m@live").tags == {"city": "東京"}
        assert client.predict("m@live", [[0]]).values == ["low"]


def test_text_that_the_encoding_lacks_is_refused_with_advice(postgres):
    database = Database(encoded_database(postgres, "LATIN1"))
    with pytest.raises(vicinal.FailedPrecondition, match="ENCODING 'UTF8'"), database.read() as connection:
        connection.execute(sa.select(sa.literal("東京")))
    database.close()


@pytest.mark.parametrize("hosts", ["127.0.0.1:{closed},{open}", "{open},[::1]:{closed}"])
def test_a_url_may_list_hosts(postgres, hosts):
    login, _, location = postgres.new_database().rpartition("@")
    address, _, name = location.partition("/")
    database = Database(f"{login}@{hosts.format(closed=free_port(), open=address)}/{name}?application_name=listed")
    with database.read() as connection:
        assert connection.scalar(sa.text("SHOW application_name")) == "listed"
    database.close()


@pytest.mark.slow
@pytest.mark.parametrize(
    "location", ["127.0.0.1:{port},127.0.0.1:{port}/d", "127.0.0.1:x,[/d", "127.0.0.1:{port}/d?a=b"]
)
def test_a_bad_or_unreachable_url_is_refused_in_one_line(location):
    line = startup_error(f"postgresql://u:hunter2@{location.format(port=free_port())}")
    assert line.startswith("Error: The database")
    assert "hunter2" not in line


def test_a_statement_gives_up_on_a_frozen_server(local_postgres):
    database = Database(local_postgres.url)
    database.begin_shutdown(0)
    with (
        pytest.raises(vicinal.Unavailable, match="stopped answering"),
        database.read() as connection,
        frozen(local_postgres),
    ):
        connection.execute(sa.select(1))
    with database.read() as connection:
        assert connection.scalar(sa.select(1)) == 1
    database.close()


def test_a_frozen_server_hangs_no_call_scrape_or_shutdown(local_postgres):
    port = free_port()
    with (
        Server(local_postgres.new_database(), metrics_port=port, drain_seconds=1) as server,
        server.client(retry_seconds=0) as client,
    ):
        client.predict(client.train("m", LINE, "y"), [[0]])
        with frozen(local_postgres):
            samples = scrape(port)
            assert samples[("vicinal_database_up",)] == 0
            assert samples["vicinal_rows_total", "1", "m"] == 1
            with pytest.raises(vicinal.Unavailable):
                client.get_model("m")
            assert client.predict("m:1", [[0]]).values == ["low"]
            assert server.stop() == 0
