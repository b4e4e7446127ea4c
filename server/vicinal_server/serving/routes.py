"""What each reference means, in memory, so that a prediction waits for no SQL.

A route switches to a new version only once that is loaded and warm. While the database is away, the
routes stand, and their models keep predictions.
"""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from vicinal.errors import NotFound, Unavailable, VicinalError
from vicinal_server.core.refs import Ref
from vicinal_server.process.logs import log
from vicinal_server.registry import aliases, versions
from vicinal_server.registry.database import Database
from vicinal_server.serving.cache import LoadedModel, ModelCache

POLL_SECONDS = 0.2
_KIN_KEPT = 16
_SERVING_SECONDS = 3


class _Route(NamedTuple):
    target: Ref
    revision: int  # of its name, when it was looked up


class Routes:
    def __init__(self, database: Database, cache: ModelCache) -> None:
        self._database, self._cache = database, cache
        # For bare names and aliases, which can move.
        self._routes: dict[str, _Route] = {}
        # By name: the revision at which its loaded versions were last seen to exist.
        self._checked: dict[str, int] = {}
        self._last_call = -math.inf
        self._revision = 0
        self._name_revisions: dict[str, int] = {}
        self._refreshing: set[str] = set()
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(8, thread_name_prefix="vicinal-switch")

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def peek(self, text: str, min_revision: int) -> LoadedModel | None:
        """The model, if it can be had without waiting."""
        route = self._routes.get(text)
        if route is None and ":" in text:
            ref = _parsed(text)
            route = _Route(ref, self._checked.get(ref.name, -1))
        if route is None or route.revision < min_revision or not (loaded := self._cache.peek(route.target)):
            return None
        loaded.last_used = self._last_call = time.monotonic()
        return loaded

    def find(self, text: str, min_revision: int = 0) -> LoadedModel:
        return self.peek(text, min_revision) or self.look_up(text)

    def is_serving(self) -> bool:
        return time.monotonic() - self._last_call < _SERVING_SECONDS

    def look_up(self, text: str) -> LoadedModel:
        """Ask the database what a reference means, load that, and route to it."""
        ref, tried = Ref.parse(text), None
        while True:
            with self._database.read() as connection:
                version, revision = versions.resolve(connection, ref)
            route = _Route(Ref(ref.name, version), revision)
            try:
                loaded = self.load(route.target, revision)
                break
            except NotFound:
                # It was pruned just now, so the reference has moved on.
                if route == tried:
                    raise
                tried = route
        with self._lock:
            if ref.version is None and (text not in self._routes or self._routes[text].revision < revision):
                self._routes[text] = route
        return loaded

    def load(self, ref: Ref, revision: int = 0) -> LoadedModel:
        """A fixed version that existed at `revision`. If it has been deleted since, the next poll drops it."""
        is_new = self._cache.peek(ref) is None
        loaded = self._cache.get(ref)
        if is_new:
            with self._lock:
                self._checked[ref.name] = min(revision, self._checked.get(ref.name, revision))
                routed = {route.target for route in self._routes.values()}
            # A stream of updates would fill the cache with versions that nobody asks for again.
            kin = [each for each in self._cache.versions_of(ref.name).values() if each.trained == loaded.trained]
            kin.sort(key=lambda each: each.last_used)
            self._cache.drop([each.ref for each in kin[:-_KIN_KEPT] if each.ref not in routed])
        return loaded

    def adopt(self, models: list[LoadedModel]) -> None:
        """Take over models that another service loaded. None answers before it has been seen to exist."""
        for loaded in models:
            self._cache.add(loaded)
            with self._lock:
                self._checked[loaded.ref.name] = -1

    def catch_up(self, name: str, revision: int, *, deleted: bool = True) -> None:
        """Serve by a name's state at `revision` or later. Aliases go first: they may need what is deleted."""
        with self._lock:
            stale = [
                text for text, route in self._routes.items() if route.target.name == name and route.revision < revision
            ]
        for text in stale:
            self._refresh(text)
        if deleted and self._checked.get(name, revision) < revision:
            with suppress(VicinalError):
                self._drop_deleted(name)

    def poll(self) -> None:
        """Learn of other replicas' writes. Each name is refreshed apart, so a slow load holds up no other."""
        with self._database.read() as connection:
            revision, changed = versions.changes_since(connection, self._revision)
        with self._lock:
            if revision < self._revision:
                log.warning("The database has gone back in time, as after a restore. Reloading all models.")
                self._cache.drop()
                self._routes, self._checked, self._name_revisions, revision = {}, {}, {}, 0
            self._revision = revision
            self._name_revisions |= changed
            self._routes = {text: route for text, route in self._routes.items() if self._cache.peek(route.target)}
            known = [*self._checked.items(), *((route.target.name, route.revision) for route in self._routes.values())]
            for name in {name for name, seen in known if seen < self._name_revisions.get(name, 0)} - self._refreshing:
                self._refreshing.add(name)
                self._pool.submit(self._refresh_name, name, self._name_revisions[name])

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

    def _refresh_name(self, name: str, revision: int) -> None:
        try:
            self.catch_up(name, revision)
        finally:
            with self._lock:
                self._refreshing.discard(name)

    def _refresh(self, text: str) -> None:
        try:
            with suppress(Unavailable):
                self.look_up(text)
        except Exception:
            # Its next caller looks it up, and is told why. The old version must not answer in its place.
            with self._lock:
                self._routes.pop(text, None)

    def _drop_deleted(self, name: str) -> None:
        loaded = self._cache.versions_of(name).keys()
        with self._database.read() as connection:
            existing, revision = versions.numbers_from(connection, name, min(loaded, default=2**31 - 1))
        if deleted := loaded - existing:
            self._cache.drop([Ref(name, version) for version in deleted])
        with self._lock:
            # One that was loaded meanwhile has not been checked, unless it is seen here.
            if self._cache.versions_of(name).keys() <= existing:
                self._checked[name] = revision


_parsed = lru_cache(maxsize=4096)(Ref.parse)
