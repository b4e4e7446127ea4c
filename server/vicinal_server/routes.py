"""What each reference means, in memory, so that a prediction waits for no SQL.

A route switches to a new version only once that is loaded and warm. While the database is away, the
routes stand, and their models keep answering.
"""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from vicinal.errors import NotFound, Unavailable, VicinalError
from vicinal_server.cache import Loaded, ModelCache
from vicinal_server.refs import Ref
from vicinal_server.registry import aliases, versions
from vicinal_server.registry.database import Database

log = logging.getLogger("vicinal")

POLL_SECONDS = 0.2


class _Route(NamedTuple):
    target: Ref
    revision: int  # of its name, when it was looked up


class Routes:
    def __init__(self, database: Database, cache: ModelCache) -> None:
        self._database, self._cache = database, cache
        self._routes: dict[str, _Route] = {}
        self._revision = 0
        self._name_revisions: dict[str, int] = {}
        self._switching: set[str] = set()
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(8, thread_name_prefix="vicinal-switch")

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def peek(self, text: str, min_revision: int) -> Loaded | None:
        """The model, if it can be had without waiting."""
        route = self._routes.get(text)
        if route is None or route.revision < min_revision or not (loaded := self._cache.peek(route.target)):
            return None
        loaded.last_used = time.monotonic()
        return loaded

    def look_up(self, text: str) -> Loaded:
        """Ask the database what a reference means, load that, and route to it."""
        ref, tried = Ref.parse(text), None
        while True:
            with self._database.read() as connection:
                version, revision = versions.resolve(connection, ref)
            route = _Route(Ref(ref.name, version), revision)
            try:
                loaded = self._cache.get(route.target)
                break
            except NotFound:
                # It was pruned just now, so the reference has moved on.
                if route == tried:
                    raise
                tried = route
        with self._lock:
            # The fixed route is how a deletion is noticed.
            for key in (text, str(route.target)):
                if key not in self._routes or self._routes[key].revision < revision:
                    self._routes[key] = route
        return loaded

    def catch_up(self, name: str, revision: int) -> None:
        """After a write, so that whoever asks this replica next sees it."""
        with self._lock:
            stale = [
                text for text, route in self._routes.items() if route.target.name == name and route.revision < revision
            ]
        for text in stale:
            self._refresh(text)

    def poll(self) -> None:
        """Learn of other replicas' writes. Each switch runs apart, so a slow load holds up no other."""
        with self._database.read() as connection:
            revision, changed = versions.changes_since(connection, self._revision)
        with self._lock:
            if revision < self._revision:
                log.warning("The database has gone back in time, as after a restore. Reloading all models.")
                self._routes.clear()
                self._cache.clear()
                self._name_revisions, revision = {}, 0
            self._revision = revision
            self._name_revisions |= changed
            for text, route in list(self._routes.items()):
                if self._cache.peek(route.target) is None:
                    del self._routes[text]
                elif route.revision < self._name_revisions.get(route.target.name, 0) and text not in self._switching:
                    self._switching.add(text)
                    self._pool.submit(self._switch, text)

    def preload(self) -> None:
        """Load what the aliases point at, as far as it fits."""
        with self._database.read() as connection:
            in_use = aliases.in_use(connection)
        room = self._cache.budget
        for ref, stored_bytes in in_use:
            room -= 2 * stored_bytes
            if room < 0:
                return
            try:
                self.look_up(str(ref))
            except VicinalError as error:
                log.warning("%s could not be loaded: %s", ref, error)

    def _switch(self, text: str) -> None:
        try:
            self._refresh(text)
        finally:
            with self._lock:
                self._switching.discard(text)

    def _refresh(self, text: str) -> None:
        try:
            with suppress(Unavailable):
                self.look_up(text)
        except Exception:
            # Its next caller looks it up, and is told why. The old version must not answer in its place.
            with self._lock:
                route = self._routes.pop(text, None)
            if route is not None and text == str(route.target):
                self._cache.drop(route.target)
