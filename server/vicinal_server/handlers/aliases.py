"""The handlers that move aliases, and list their history."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from vicinal.errors import NotFound
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import optional
from vicinal_server.core.refs import MAX_NAME_BYTES, Ref, check_name, check_text, page_number
from vicinal_server.handlers.backend import Backend
from vicinal_server.handlers.changes import actor_of, commit_change
from vicinal_server.messages import outgoing
from vicinal_server.registry import aliases, versions

_PAGE_SIZE = 1000


def set_alias(backend: Backend, request: api.SetAliasRequest) -> api.AliasMove:
    ref = Ref.parse(request.ref)
    alias = _alias_ref(ref.name, request.alias)
    _check_loads(backend, ref)

    def point(connection: Connection) -> aliases.Move:
        version, _ = versions.resolve(connection, ref)
        expected = optional(request, "expected")
        return aliases.point(connection, alias, version, actor_of(request), expected, request.force)

    return _commit_move(backend, request, alias, point)


def rollback(backend: Backend, request: api.AliasRequest) -> api.AliasMove:
    alias = _alias_ref(request.name, request.alias)
    with backend.database.read() as connection:
        version = aliases.rollback_target(connection, alias)
    if version is not None:
        _check_loads(backend, Ref(alias.name, version))

    def roll_back(connection: Connection) -> aliases.Move:
        return aliases.roll_back(connection, alias, actor_of(request), optional(request, "expected"))

    return _commit_move(backend, request, alias, roll_back)


def remove_alias(backend: Backend, request: api.AliasRequest) -> api.AliasMove:
    alias = _alias_ref(request.name, request.alias)

    def remove(connection: Connection) -> aliases.Move:
        return aliases.remove(connection, alias, actor_of(request), optional(request, "expected"))

    return _commit_move(backend, request, alias, remove)


def history(backend: Backend, request: api.HistoryRequest) -> api.HistoryResponse:
    name = check_name(request.name)
    alias = check_text(request.alias, "`alias`", MAX_NAME_BYTES)
    with backend.database.read() as connection:
        moves = aliases.history(connection, name, alias, page_number(request.page_token), _PAGE_SIZE)
    token = str(moves[-1].id) if len(moves) == _PAGE_SIZE else ""
    return api.HistoryResponse(moves=map(outgoing.from_move, moves), next_page_token=token)


def _alias_ref(name: str, alias: str) -> Ref:
    return Ref(check_name(name), alias=check_name(alias, "an alias"))


def _check_loads(backend: Backend, ref: Ref) -> None:
    """Load a version, so that no alias moves to a damaged one.

    Whether it exists is for the write to say, since a repeated request must succeed after its version has gone.
    """
    with suppress(NotFound):
        backend.routes.look_up(str(ref))


def _commit_move(
    backend: Backend, request: Any, alias: Ref, move: Callable[[Connection], aliases.Move]
) -> api.AliasMove:
    move_id = commit_change(backend, request, alias.name, lambda connection: move(connection).id).result
    with backend.database.read() as connection:
        return outgoing.from_move(aliases.get_move(connection, move_id))
