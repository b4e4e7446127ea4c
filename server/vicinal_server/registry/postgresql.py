"""Connections to PostgreSQL, which behave alike whatever the server's defaults, and never wait for ever."""

import re
import time
from collections.abc import Callable, Generator
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

_DEFAULTS = {
    "connect_timeout": "3",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
    "tcp_user_timeout": "20000",
}
_PING_SECONDS = 5
_SEVERAL_HOSTS = re.compile(r"(?P<start>[^/]+//(?:.*@)?)(?P<hosts>[^/?@]*,[^/?@]*)(?P<rest>[/?][^@]*)?")


def parse(url: str) -> sa.URL:
    """The address in a URL. It may list hosts as libpq does, `a:5432,b:5432`, which SQLAlchemy cannot read."""
    if found := _SEVERAL_HOSTS.fullmatch(url):
        try:
            hosts = conninfo_to_dict(f"postgresql://{found['hosts']}")
        except psycopg.ProgrammingError:
            raise ValueError("unreadable hosts") from None
        address = sa.make_url(found["start"] + (found["rest"] or ""))
        address = address.update_query_dict({key: str(value) for key, value in hosts.items()})
    else:
        address = sa.make_url(url)
    return address.set(drivername="postgresql+psycopg")


def create_engine(address: sa.URL, patience: Callable[[], float], **options: Any) -> sa.Engine:
    """An engine whose statements fail once the server has been silent for `patience()` seconds."""
    # A writer must see what was committed while it waited for the lock.
    engine = sa.create_engine(address, isolation_level="READ COMMITTED", pool_pre_ping=True, **options)

    @sa.event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, arguments: list[Any], given: dict[str, Any]) -> _Connection:
        # No prepared statements, so that PgBouncer may stand between.
        chosen: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "utf8", "prepare_threshold": None}
        if "," in given.get("host", ""):
            chosen.setdefault("target_session_attrs", "read-write")
        connection = _Connection.connect(*arguments, **chosen)
        connection.patience = patience
        return connection

    return engine


class _Connection(psycopg.Connection[Any]):
    """A connection that gives up on a silent server.

    No setting does that: a frozen server enforces no `statement_timeout`, and its kernel still answers keepalives.
    """

    patience: Callable[[], float]

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(self._until_silent(gen), *arguments, **options)

    def _until_silent(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Pass on psycopg's waits for the socket. It resumes each ten times a second, ready or not."""
        heard = time.monotonic()
        try:
            awaited = next(steps)
            while True:
                ready = yield awaited
                if ready:
                    heard = time.monotonic()
                elif time.monotonic() - heard > self._seconds_allowed():
                    self.close()
                    raise psycopg.OperationalError("it has stopped answering")
                awaited = steps.send(ready)
        except StopIteration as end:
            return end.value

    def _seconds_allowed(self) -> float:
        # Only the pool's ping runs outside a transaction, and it waits for no lock.
        return min(self.patience(), _PING_SECONDS) if self.autocommit else self.patience()
