"""The routing table: which version each reference means, in memory, so that a prediction waits for no SQL.

A route switches to a new version only once that is loaded and warm. While the database is away, the routes stand, and
their models keep answering. Every write to a name raises its *revision*, by which a stale route is known.
"""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from vicinal.errors import NotFound, Unavailable, VicinalError
from vicinal_server.core.refs import MAX_VERSION, Ref
from vicinal_server.process.logs import log
from vicinal_server.registry import aliases, versions
from vicinal_server.registry.database import Database
from vicinal_server.serving.cache import ModelCache
from vicinal_server.serving.loaded_model import LoadedModel

# How often a replica asks the database for the others' writes.
POLL_SECONDS = 0.2

_REFRESH_THREADS = 8
# Of the versions that come from one training, so many stay loaded, besides those that a route leads to.
_RELATED_VERSIONS_KEPT = 16
# The process counts as serving for this long after a prediction.
_SERVING_SECONDS = 3
# It is below every revision, so a version that has it answers no call until it has been seen to exist.
_NEVER_VERIFIED = -1

_parse_ref = lru_cache(maxsize=4096)(Ref.parse)


class _Route(NamedTuple):
    target: Ref
    # The revision of its name when it was looked up.
    revision: int


class Routes:
    """The way from a reference, as a caller writes it, to a loaded model."""

    def __init__(self, database: Database, cache: ModelCache) -> None:
        self._database = database
        self._cache = cache
        # For bare names and aliases, which can move.
        self._routes: dict[str, _Route] = {}
        # By name: the revision at which its loaded versions were last seen to exist.
        self._verified: dict[str, int] = {}
        # The registry's revision at the last poll, and the latest that is known of each name.
        self._revision = 0
        self._name_revisions: dict[str, int] = {}
        self._refreshing: set[str] = set()
        self._last_call = -math.inf
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(_REFRESH_THREADS, thread_name_prefix="vicinal-switch")

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def peek(self, text: str, min_revision: int) -> LoadedModel | None:
        """Return the model that a reference means at `min_revision` or later, if it can be had without waiting."""
        route = self._routes.get(text)
        if route is None and ":" in text:
            ref = _parse_ref(text)
            route = _Route(ref, self._verified.get(ref.name, _NEVER_VERIFIED))
        if route is None or route.revision < min_revision:
            return None
        loaded = self._cache.peek(route.target)
        if loaded is not None:
            loaded.last_used = self._last_call = time.monotonic()
        return loaded

    def find(self, text: str, min_revision: int = 0) -> LoadedModel:
        """Return the model that a reference means, from memory if it is there."""
        return self.peek(text, min_revision) or self.look_up(text)

    def is_serving(self) -> bool:
        """Tell whether predictions have come in lately."""
        return time.monotonic() - self._last_call < _SERVING_SECONDS

    def look_up(self, text: str) -> LoadedModel:
        """Ask the database what a reference means, load that, and route to it."""
        ref = Ref.parse(text)
        last_tried = None
        while True:
            with self._database.read() as connection:
                version, revision = versions.resolve(connection, ref)
            route = _Route(Ref(ref.name, version), revision)
            try:
                loaded = self.load(route.target, revision)
                break
            except NotFound:
                # It was pruned just now, so the reference has moved on.
                if route == last_tried:
                    raise
                last_tried = route
        with self._lock:
            if ref.version is None and (text not in self._routes or self._routes[text].revision < revision):
                self._routes[text] = route
        return loaded

    def load(self, ref: Ref, revision: int = 0) -> LoadedModel:
        """Load a numbered version that existed at `revision`. If it has been deleted since, the next poll drops it."""
        is_new = self._cache.peek(ref) is None
        loaded = self._cache.get(ref)
        if is_new:
            with self._lock:
                self._verified[ref.name] = min(revision, self._verified.get(ref.name, revision))
                routed = {route.target for route in self._routes.values()}
            self._drop_old_relatives(loaded, routed)
        return loaded

    def adopt(self, models: list[LoadedModel]) -> None:
        """Take over models that another service loaded. None answers before it has been seen to exist."""
        for loaded in models:
            self._cache.add(loaded)
            with self._lock:
                self._verified[loaded.ref.name] = _NEVER_VERIFIED

    def catch_up(self, name: str, revision: int, *, check_deletions: bool = True) -> None:
        """Serve by a name's state at `revision` or later. Aliases go first, since they may need what is deleted."""
        with self._lock:
            stale = [
                text for text, route in self._routes.items() if route.target.name == name and route.revision < revision
            ]
        for text in stale:
            self._refresh_route(text)
        if check_deletions and self._verified.get(name, revision) < revision:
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
                self._routes = {}
                self._verified = {}
                self._name_revisions = {}
                revision = 0
            self._revision = revision
            self._name_revisions |= changed
            self._routes = {text: route for text, route in self._routes.items() if self._cache.peek(route.target)}
            for name in self._stale_names() - self._refreshing:
                self._refreshing.add(name)
                self._pool.submit(self._refresh_name, name, self._name_revisions[name])

    def preload(self) -> None:
        """Load what the aliases point at, as far as it fits in the cache."""
        with self._database.read() as connection:
            in_use = aliases.in_use(connection)
        free_bytes = self._cache.budget
        for ref, stored_bytes in in_use:
            # With its index, a model is reckoned at twice its stored size.
            free_bytes -= 2 * stored_bytes
            if free_bytes < 0:
                return
            try:
                self.look_up(str(ref))
            except VicinalError as error:
                log.warning("%s could not be loaded: %s", ref, error)

    def _drop_old_relatives(self, loaded: LoadedModel, routed: set[Ref]) -> None:
        """Keep a stream of updates from filling the cache with versions that nobody asks for again."""
        of_name = self._cache.versions_of(loaded.ref.name).values()
        relatives = [other for other in of_name if other.trained_version == loaded.trained_version]
        relatives.sort(key=lambda other: other.last_used)
        self._cache.drop([other.ref for other in relatives[:-_RELATED_VERSIONS_KEPT] if other.ref not in routed])

    def _stale_names(self) -> set[str]:
        """Return the names that have changed since one of their routes or loaded versions was last checked."""
        seen = list(self._verified.items())
        seen += [(route.target.name, route.revision) for route in self._routes.values()]
        return {name for name, revision in seen if revision < self._name_revisions.get(name, 0)}

    def _refresh_name(self, name: str, revision: int) -> None:
        try:
            self.catch_up(name, revision)
        finally:
            with self._lock:
                self._refreshing.discard(name)

    def _refresh_route(self, text: str) -> None:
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
            existing, revision = versions.numbers_from(connection, name, min(loaded, default=MAX_VERSION))
        if deleted := loaded - existing:
            self._cache.drop([Ref(name, version) for version in deleted])
        with self._lock:
            # A version that was loaded meanwhile has not been verified, unless it is seen here.
            if self._cache.versions_of(name).keys() <= existing:
                self._verified[name] = revision
