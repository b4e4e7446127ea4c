"""This module connects to PostgreSQL. Its connections ignore the server's defaults, and never wait forever."""

import re
import time
from collections.abc import Callable, Generator
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

# The URL may override these libpq parameters.
_DEFAULT_PARAMETERS = {
    "connect_timeout": "3",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
    "tcp_user_timeout": "20000",
}
# Prepared statements are off, so that connections may pass through PgBouncer.
_FIXED_PARAMETERS = {"client_encoding": "utf8", "prepare_threshold": None}

_PING_TIMEOUT_SECONDS = 5
_MULTI_HOST_URL = re.compile(r"(?P<prefix>[^/]+//(?:.*@)?)(?P<hosts>[^/?@]*,[^/?@]*)(?P<suffix>[/?][^@]*)?")


def create_engine(url: str, response_timeout: Callable[[], float], **options: Any) -> sa.Engine:
    """Create an engine whose statements fail once the server has been silent for `response_timeout()` seconds."""
    address = _parse_url(url).set(drivername="postgresql+psycopg")
    # At a stricter isolation level, a writer would not see what was committed while it waited for the write lock.
    engine = sa.create_engine(address, isolation_level="READ COMMITTED", pool_pre_ping=True, **options)

    @sa.event.listens_for(engine, "do_connect")
    def connect(
        _dialect: object, _pool_entry: object, arguments: list[Any], url_parameters: dict[str, Any]
    ) -> _TimeoutConnection:
        parameters: dict[str, Any] = _DEFAULT_PARAMETERS | url_parameters | _FIXED_PARAMETERS
        if "," in url_parameters.get("host", ""):
            # Of several hosts, choose the primary.
            parameters.setdefault("target_session_attrs", "read-write")
        connection = _TimeoutConnection.connect(*arguments, **parameters)
        connection.response_timeout = response_timeout
        return connection

    return engine


def _parse_url(url: str) -> sa.URL:
    """Parse a URL that may list hosts as libpq does, `a:5432,b:5432`, which SQLAlchemy cannot read."""
    match = _MULTI_HOST_URL.fullmatch(url)
    if match is None:
        return sa.make_url(url)
    try:
        host_parameters = conninfo_to_dict(f"postgresql://{match['hosts']}")
    except psycopg.ProgrammingError:
        raise ValueError("unreadable hosts") from None
    without_hosts = sa.make_url(match["prefix"] + (match["suffix"] or ""))
    return without_hosts.update_query_dict({key: str(value) for key, value in host_parameters.items()})


class _TimeoutConnection(psycopg.Connection[Any]):
    """This connection gives up on a server that has stopped responding.

    No setting does that: a frozen server enforces no `statement_timeout`, and its kernel still answers keepalives.
    """

    response_timeout: Callable[[], float]

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(self._with_timeout(gen), *arguments, **options)

    def _with_timeout(self, operation: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Wrap one of psycopg's operations, which is a generator that yields whenever it must wait for the socket.

        psycopg resumes it ten times a second, and sends it whether the socket is ready.
        """
        last_ready = time.monotonic()
        try:
            awaited_event = next(operation)
            while True:
                ready = yield awaited_event
                if ready:
                    last_ready = time.monotonic()
                elif time.monotonic() - last_ready > self._current_timeout():
                    self.close()
                    raise psycopg.OperationalError("it has stopped answering")
                awaited_event = operation.send(ready)
        except StopIteration as finished:
            return finished.value

    def _current_timeout(self) -> float:
        # Only the pool's ping runs outside a transaction, and it waits for no lock.
        if self.autocommit:
            return min(self.response_timeout(), _PING_TIMEOUT_SECONDS)
        return self.response_timeout()
