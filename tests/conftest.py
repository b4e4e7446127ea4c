import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

import vicinal
from tests.support.data import SHARED, public_table
from tests.support.postgres import NoPostgres, any_postgres
from tests.support.servers import Server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A case that has one of these as a parameter starts PostgreSQL or JAX.
SLOW_PARAMETERS = {"postgresql", "cnn", "rnn"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Leave the cases that need PostgreSQL or a deep network out of the quick tier."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        has_slow_parameter = any(value in SLOW_PARAMETERS for value in parameters if isinstance(value, str))
        if has_slow_parameter or {"postgres", "local_postgres"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def unavailable(reason):
    """What a developer's machine may lack, CI must have."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def public():
    if not SHARED.is_dir():
        unavailable("the public data sets are not in ../shared/data")
    return public_table


@pytest.fixture(scope="session")
def postgres():
    try:
        with any_postgres() as server:
            yield server
    except NoPostgres as reason:
        unavailable(str(reason))


def new_database(kind, request, folder):
    return f"sqlite:///{folder}/vicinal.db" if kind == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path):
    """An empty database of each kind."""
    return new_database(request.param, request, tmp_path)


@pytest.fixture(scope="session")
def shared_server(request, tmp_path_factory):
    """A function from a kind of database to the one server on it that tests share."""
    servers = {}

    def get(kind):
        if kind not in servers:
            servers[kind] = Server(new_database(kind, request, tmp_path_factory.mktemp(kind)))
        return servers[kind]

    yield get
    for server in servers.values():
        server.kill()


@pytest.fixture(scope="session")
def server(shared_server):
    return shared_server("sqlite")


@pytest.fixture(scope="session")
def remote(server):
    with server.client() as client:
        yield client


@pytest.fixture(scope="session")
def local(tmp_path_factory):
    with vicinal.Client.local(tmp_path_factory.mktemp("local")) as client:
        yield client


@pytest.fixture(params=["local", "sqlite", "postgresql"])
def client(request, shared_server):
    """Every way to reach the service."""
    if request.param == "local":
        yield request.getfixturevalue("local")
    else:
        with shared_server(request.param).client() as client:
            yield client


@pytest.fixture
def name():
    return f"m{uuid.uuid4().hex[:10]}"


@pytest.fixture
def file(tmp_path):
    """A function that saves a text, under a path that could be taken for a pattern or a partition."""

    def save(text, encoding="utf-8"):
        path = tmp_path / "year=1" / "a [*] file.csv"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return save
