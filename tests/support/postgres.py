"""A real PostgreSQL on loopback: in a container where Docker answers, or else from local binaries."""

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
    pass


def find_binaries():
    on_path = shutil.which("pg_ctl")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    if not found:
        raise NoPostgres("no PostgreSQL: install it (Debian: apt-get install postgresql), or start Docker")
    return found[-1].resolve().parent


class Postgres:
    def __init__(self, url):
        self.url = url

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url.rpartition('/')[0]}/{name}"


class LocalPostgres(Postgres):
    """Unlike a container, it can be stopped and started again on the same port."""

    def __init__(self, parent=None):
        self.binaries, self.port = find_binaries(), free_port()
        super().__init__(f"postgresql://vicinal@127.0.0.1:{self.port}/postgres")
        self.folder = Path(tempfile.mkdtemp(prefix="vicinal-postgres-", dir=parent))
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run("initdb", "-D", "data", "-U", "vicinal", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()

    def run(self, program, *arguments, check=True):
        command = [self.binaries / program, *arguments]
        if self.user:
            # With `user=`, subprocess would really fork, which crashes beside gRPC's threads.
            command = [shutil.which("runuser") or "/usr/sbin/runuser", "-u", self.user, "--", *command]
        subprocess.run(command, cwd=self.folder, check=check, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self.run("pg_ctl", "start", "-D", "data", "-w", "-l", "log", "-o", options)

    def stop(self, check=True):
        self.run("pg_ctl", "stop", "-D", "data", "-w", "-m", "immediate", check=check)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(check=False)
        shutil.rmtree(self.folder)


def docker_answers():
    return bool(shutil.which("docker")) and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@contextmanager
def any_postgres():
    if not docker_answers():
        with LocalPostgres() as postgres:
            yield postgres
        return
    from testcontainers.postgres import PostgresContainer

    container = PostgresContainer("postgres:17", driver=None, password=uuid.uuid4().hex)
    with container.with_bind_ports(5432, ("127.0.0.1", free_port())):
        yield Postgres(container.get_connection_url())
