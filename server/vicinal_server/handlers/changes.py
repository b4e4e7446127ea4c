"""The steps that deletions, retention rules and alias moves share: commit, prune, serve by the result, and tidy up."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import Connection

from vicinal.errors import ResourceExhausted, Unavailable
from vicinal_server.core.refs import check_text
from vicinal_server.handlers.backend import Backend
from vicinal_server.registry import erasure, removal, requests, segments, versions


class CommittedChange(NamedTuple):
    """A change to a name. It is stored as a JSON list under its request's id, so the fields must keep their order."""

    # What the function that made the change returned, unless that was a `Removed`.
    result: Any
    revision: int
    # The versions that were deleted or pruned, and the digests of their segments.
    removed_versions: list[int]
    digests: list[str]


def commit_change(backend: Backend, request: Any, name: str, change: Callable[[Connection], Any]) -> CommittedChange:
    """Commit a change to a name, once however often its request is sent, with the pruning that it allows.

    `change` returns a value that suits JSON or, if it deletes versions, their `Removed`.
    """

    def write(connection: Connection) -> CommittedChange:
        revision = versions.bump_revision(connection, name)
        result = change(connection)
        pruned = removal.prune(connection, name)
        if isinstance(result, removal.DeletedVersions):
            removed_versions = sorted(result.versions + pruned.versions)
            return CommittedChange(None, revision, removed_versions, result.digests + pruned.digests)
        return CommittedChange(result, revision, pruned.versions, pruned.digests)

    committed = CommittedChange(*requests.write_once(backend.database, request, write))
    backend.routes.catch_up(name, committed.revision)
    # The change stands even if this fails: leftovers are swept later.
    with suppress(Unavailable, ResourceExhausted):
        segments.sweep(backend.database, name, committed.digests)
        if committed.removed_versions:
            erasure.erase(backend.database, name)
    return committed


def actor_of(request: Any) -> str:
    """Return who a request is from, as the alias history records it."""
    return check_text(request.actor, "`actor`")
