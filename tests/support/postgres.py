"""This module starts a real PostgreSQL on loopback: in a container if Docker runs, or else from local binaries."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.servers import free_port


class NoPostgres(Exception):
    """PostgreSQL is not installed."""


def find_binaries():
    """Return the folder of PostgreSQL's programs. Debian does not put them on the path."""
    on_path = shutil.which("pg_ctl")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    if not found:
        raise NoPostgres("no PostgreSQL: install it (Debian: apt-get install postgresql), or start Docker")
    return found[-1].resolve().parent


class Postgres:
    """This is a running server. `url` leads to a database on it, as a superuser."""

    def __init__(self, url):
        self.url = url

    def new_database(self):
        """Create an empty database, and return its URL."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url.rpartition('/')[0]}/{name}"


class LocalPostgres(Postgres):
    """This server runs from local binaries. Unlike a container, it can be stopped and restarted on the same port."""

    def __init__(self, parent=None):
        self.binaries = find_binaries()
        self.port = free_port()
        super().__init__(f"postgresql://vicinal@127.0.0.1:{self.port}/postgres")
        self.folder = Path(tempfile.mkdtemp(prefix="vicinal-postgres-", dir=parent))
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run("initdb", "-D", "data", "-U", "vicinal", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()

    def run(self, program, *arguments, check=True):
        """Run one of PostgreSQL's programs in the server's folder."""
        command = [self.binaries / program, *arguments]
        if self.user:
            # With `user=`, subprocess would really fork, which crashes beside gRPC's threads.
            command = [shutil.which("runuser") or "/usr/sbin/runuser", "-u", self.user, "--", *command]
        subprocess.run(command, cwd=self.folder, check=check, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self.run("pg_ctl", "start", "-D", "data", "-w", "-l", "log", "-o", options)

    def stop(self, check=True):
        """Stop the server at once, as a crash would."""
        self.run("pg_ctl", "stop", "-D", "data", "-w", "-m", "immediate", check=check)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(check=False)
        shutil.rmtree(self.folder)


def is_docker_running():
    """Tell whether a Docker engine is running."""
    if shutil.which("docker") is None:
        return False
    return subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@contextmanager
def any_postgres():
    """Yield a running server, of whichever kind this machine can start."""
    if not is_docker_running():
        with LocalPostgres() as postgres:
            yield postgres
        return
    from testcontainers.postgres import PostgresContainer

    container = PostgresContainer("postgres:17", driver=None, password=uuid.uuid4().hex)
    with container.with_bind_ports(5432, ("127.0.0.1", free_port())):
        yield Postgres(container.get_connection_url())
