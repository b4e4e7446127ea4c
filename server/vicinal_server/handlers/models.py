"""The calls that read and change the registry."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import Connection

from vicinal.errors import InvalidArgument, NotFound, ResourceExhausted, Unavailable
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import optional
from vicinal_models.core.state import checked_segment
from vicinal_models.storage.stored_rows import flattened
from vicinal_models.training.offered import offers
from vicinal_server.core.refs import Ref, check_name, check_tags, check_text, page_number
from vicinal_server.messages import model_file, outgoing
from vicinal_server.registry import aliases, erasure, removal, requests, segments, versions
from vicinal_server.registry.database import Database
from vicinal_server.serving.routes import Routes

_DEFAULT_PAGE, _LONGEST_PAGE = 100, 1000
_FILE_PART_BYTES = 2**20


class _Changed(NamedTuple):
    outcome: Any
    revision: int
    removed: list[int]
    digests: list[str]


class RegistryCalls:
    def __init__(self, database: Database, routes: Routes) -> None:
        self._database, self._routes = database, routes

    def ListAlgorithms(self, request: api.ListAlgorithmsRequest) -> api.ListAlgorithmsResponse:
        return api.ListAlgorithmsResponse(algorithms=map(outgoing.from_algorithm, offers().values()))

    def GetModel(self, request: api.GetModelRequest) -> api.Model:
        with self._database.read() as connection:
            return outgoing.from_entry(versions.entry(connection, Ref.parse(request.ref)))

    def ListModels(self, request: api.ListModelsRequest) -> api.ListModelsResponse:
        equal = {
            "name": request.name and check_name(request.name),
            "algorithm": check_text(request.algorithm, "`algorithm`"),
            "task": check_text(request.task, "`task`"),
        }
        after = None
        if request.page_token:
            name, _, version = request.page_token.rpartition(":")
            after = Ref(check_text(name, "`page_token`", 512), min(page_number(version or "?"), 2**31 - 1))
        size = min(request.page_size or _DEFAULT_PAGE, _LONGEST_PAGE)
        with self._database.read() as connection:
            entries, last = versions.page(connection, equal, check_tags(request.tags), after, size)
        token = "" if last is None else str(last)
        return api.ListModelsResponse(models=map(outgoing.from_entry, entries), next_page_token=token)

    def ExportModel(self, request: api.GetModelRequest) -> Iterator[api.FilePart]:
        with self._database.read() as connection:
            entry = versions.entry(connection, Ref.parse(request.ref))
        stored = entry.stored
        header = model_file.Header(name=stored.name, version=stored.version, tags=entry.tags)
        manifest, read = stored.manifest(), versions.reader(self._database, stored)
        if manifest.record.lineage:
            ref = Ref(stored.name, stored.version)
            manifest, flat = versions.use_stored(self._database, ref, lambda _, whole, read: flattened(whole, read))
            read = flat.__getitem__
        contents = (checked_segment(read(digest), digest) for digest in sorted(manifest.state.digests()))
        with versions.reading(stored.name, stored.version):
            for piece in model_file.write(header, manifest.to_bytes(), contents):
                for start in range(0, len(piece), _FILE_PART_BYTES):
                    yield api.FilePart(data=piece[start : start + _FILE_PART_BYTES])

    def DeleteModel(self, request: api.DeleteModelRequest) -> api.Deleted:
        ref = Ref.parse(request.ref)
        if ref.alias or request.all == (ref.version is not None):
            raise InvalidArgument(
                f"To delete one version, name it by number, as in {ref.name}:1. "
                f"To delete all of them, give the bare name {ref.name} and `all`."
            )

        def delete(connection: Connection) -> removal.Removed:
            versions.resolve(connection, ref)
            return removal.delete(connection, ref.name, ref.version, request.force, _actor(request))

        changed = self._change(request, ref.name, delete)
        return api.Deleted(versions=changed.removed, revision=changed.revision)

    def SetRetention(self, request: api.SetRetentionRequest) -> api.Deleted:
        name, keep_last = check_name(request.name), optional(request, "keep_last")
        if keep_last is not None and keep_last < 1:
            raise InvalidArgument(f"`keep_last` is {keep_last}, but must be at least 1. Leave it out to keep all.")

        def set_rule(connection: Connection) -> None:
            versions.resolve(connection, Ref(name))
            removal.set_retention(connection, name, keep_last)

        changed = self._change(request, name, set_rule)
        return api.Deleted(versions=changed.removed, revision=changed.revision)

    def SetTags(self, request: api.SetTagsRequest) -> api.Model:
        ref = Ref.parse(request.ref)

        def tag(connection: Connection) -> int:
            version, _ = versions.resolve(connection, ref)
            versions.set_tags(connection, ref.name, version, request.tags, request.remove)
            return version

        version = requests.once(self._database, request, tag)
        return self.GetModel(api.GetModelRequest(ref=f"{ref.name}:{version}"))

    def SetAlias(self, request: api.SetAliasRequest) -> api.AliasMove:
        ref = Ref.parse(request.ref)
        alias = Ref(ref.name, alias=check_name(request.alias, "an alias"))
        self._prove_loads(ref)

        def move(connection: Connection) -> aliases.Move:
            version, _ = versions.resolve(connection, ref)
            expected = optional(request, "expected")
            return aliases.point(connection, alias, version, _actor(request), expected, request.force)

        return self._move(request, alias, move)

    def Rollback(self, request: api.AliasRequest) -> api.AliasMove:
        alias, expected = _alias(request), optional(request, "expected")
        with self._database.read() as connection:
            version = aliases.rollback_target(connection, alias)
        if version is not None:
            self._prove_loads(Ref(alias.name, version))
        return self._move(
            request, alias, lambda connection: aliases.roll_back(connection, alias, _actor(request), expected)
        )

    def RemoveAlias(self, request: api.AliasRequest) -> api.AliasMove:
        alias, expected = _alias(request), optional(request, "expected")
        return self._move(
            request, alias, lambda connection: aliases.remove(connection, alias, _actor(request), expected)
        )

    def History(self, request: api.HistoryRequest) -> api.HistoryResponse:
        name, alias = check_name(request.name), check_text(request.alias, "`alias`", 512)
        with self._database.read() as connection:
            moves = aliases.history(connection, name, alias, page_number(request.page_token), _LONGEST_PAGE)
        token = str(moves[-1].id) if len(moves) == _LONGEST_PAGE else ""
        return api.HistoryResponse(moves=map(outgoing.from_move, moves), next_page_token=token)

    def _prove_loads(self, ref: Ref) -> None:
        """No alias moves to a damaged version. Whether it exists is for the write to say, which may be a repeat."""
        with suppress(NotFound):
            self._routes.look_up(str(ref))

    def _move(self, request: Any, alias: Ref, move: Callable[[Connection], aliases.Move]) -> api.AliasMove:
        changed = self._change(request, alias.name, lambda connection: move(connection).id)
        with self._database.read() as connection:
            return outgoing.from_move(aliases.get_move(connection, changed.outcome))

    def _change(self, request: Any, name: str, change: Callable[[Connection], Any]) -> _Changed:
        """Commit a change to a name, once, with the pruning that it allows. Then serve by it."""

        def write(connection: Connection) -> _Changed:
            revision = versions.touch(connection, name)
            outcome = change(connection)
            removed, digests = removal.prune(connection, name)
            if isinstance(outcome, removal.Removed):
                return _Changed(None, revision, sorted(outcome.versions + removed), outcome.digests + digests)
            return _Changed(outcome, revision, removed, digests)

        changed = _Changed(*requests.once(self._database, request, write))
        self._routes.catch_up(name, changed.revision)
        # The change stands even if this fails: leftovers are swept later.
        with suppress(Unavailable, ResourceExhausted):
            segments.sweep(self._database, name, changed.digests)
            if changed.removed:
                erasure.erase(self._database, name)
        return changed


def _alias(request: api.AliasRequest) -> Ref:
    return Ref(check_name(request.name), alias=check_name(request.alias, "an alias"))


def _actor(request: Any) -> str:
    return check_text(request.actor, "`actor`")
