"""Making a version from another, by adding or removing rows.

The change is worked out and staged without the registry's lock. Its commit checks that no other update got in
first. If one did, it queues for its turn and starts again: so updates apply one after another, and none is lost.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import pyarrow as pa
from sqlalchemy import Connection

from vicinal.errors import Aborted, NotFound, VicinalError
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import optional, read_value
from vicinal_models.core.errors import InputError
from vicinal_models.core.state import pack
from vicinal_models.data.batches import Batch
from vicinal_models.serving import updating
from vicinal_models.serving.model import Model
from vicinal_models.storage.record import VERSION, Lineage
from vicinal_models.storage.review import with_added_rows
from vicinal_models.storage.stored_rows import cases_level, compacted, with_levels, without_held_out
from vicinal_server.core.refs import Ref
from vicinal_server.messages.incoming import rows_skipped
from vicinal_server.registry import aliases, lineages, segments, versions
from vicinal_server.registry.database import Database
from vicinal_server.registry.turns import Turn
from vicinal_server.serving.cache import LoadedModel

T = TypeVar("T")

# From a model, and the serial number that its next row gets.
MakeChange = Callable[[Model, int], updating.Change]


def adding(request: api.AddRowsRequest, table: pa.Table, named: bool) -> MakeChange:
    target, skipped = optional(request, "target"), rows_skipped(request)
    return lambda model, serial: updating.add_rows(model, table, target, not named, request.replace, serial, skipped)


def removing(request: api.RemoveRowsRequest) -> MakeChange:
    ids = [read_value(each, "An id") for each in request.ids]
    return lambda model, serial: updating.remove_rows(model, ids)


class _Basis(NamedTuple):
    """All that a change rests on."""

    stored: versions.Stored
    tip: lineages.Tip


class _Overtaken(Exception):
    """The change cannot be committed as it was prepared."""


class Update:
    def __init__(
        self, database: Database, load: Callable[[Ref], LoadedModel], ref: Ref, make_change: MakeChange, actor: str
    ) -> None:
        self._database, self._load, self._ref = database, load, ref
        self._make_change, self._actor = make_change, actor
        self.batch: Batch | None
        self.contents: dict[str, bytes] = {}
        self._turn = Turn(database, ref.name)
        self._refusal: Exception | None = None
        # Segments of attempts that were overtaken.
        self._abandoned: set[str] = set()

    def apply(self, write: Callable[[], T]) -> T:
        """Prepare the change and call `write`, until that succeeds. It must call `commit` in one transaction."""
        try:
            with self._turn:
                while True:
                    self._refusal = None
                    try:
                        self._prepare()
                    except (VicinalError, InputError) as error:
                        # Only `commit` raises it. A repeated request finds its own rows there, and never commits.
                        self._refusal = error
                    with suppress(_Overtaken):
                        return write()
                    self._abandoned.update(self.contents)
                    self.contents = {}
                    self._turn.wait()
        finally:
            # If this fails, they are swept later with other leftovers.
            with suppress(VicinalError):
                segments.sweep(self._database, self._ref.name, self._abandoned)

    def _prepare(self) -> None:
        with self._database.read() as connection:
            is_due = self._turn.is_due(connection)
        if not is_due:
            self._turn.wait()
        while True:
            with self._database.read() as connection:
                basis = self._find_basis(connection)
            # If that version is pruned or rewritten meanwhile, the reference is asked again.
            with suppress(NotFound, versions.Rewritten):
                self._work_out(basis)
                break
        segments.stage(self._database, self._ref.name, self.contents)

    def commit(self, connection: Connection) -> tuple[int, int]:
        """Add the prepared version, and return its number and the registry's revision."""
        if self._refusal is not None:
            raise self._refusal
        basis, name = self._find_basis(connection), self._ref.name
        is_current = basis == self._basis and segments.are_staged(connection, name, self.contents)
        if not (is_current and self._turn.is_due(connection)):
            raise _Overtaken
        revision = versions.touch(connection, name)
        version, parent = versions.next_number(connection, name), basis.stored.version
        old, record = self._manifest.record.lineage, self._record
        trained, since = (old.trained, old.since) if old else (parent, parent)
        since = version if basis.tip.version != parent else parent if self._lost_removals else since
        next_serial = max(record.next_serial, basis.tip.next_serial)
        lineage = Lineage(trained=trained, parent=parent, since=since)
        record = record.model_copy(update={"lineage": lineage, "next_serial": next_serial})
        if self.batch is None:
            manifest = with_levels(self._manifest, record, algorithm=self._level)
        else:
            manifest = with_levels(self._manifest, record, cases=cases_level(self._batches | {version: self._level}))
        if self.batch is not None and len(self.batch.removed):
            manifest = without_held_out(manifest)
        versions.add(connection, name, manifest, self.contents)
        has_removals = basis.tip.has_removals or (self.batch is not None and len(self.batch.removed) > 0)
        lineages.advance(connection, name, trained, lineages.Tip(version, next_serial, has_removals))
        if self._ref.alias:
            aliases.point(connection, self._ref, version, self._actor, force=True)
        return version, revision

    def _find_basis(self, connection: Connection) -> _Basis:
        stored = versions.read(connection, self._ref)
        if self._ref.version is not None:
            newest, _ = versions.resolve(connection, Ref(stored.name))
            if newest != stored.version:
                raise Aborted(
                    f"{self._ref} is no longer the newest version: {newest} is. Nothing was changed. "
                    f"To build on the newest, give just the name."
                )
        record = stored.manifest().record
        tip = lineages.tip(connection, stored.name, record.lineage.trained if record.lineage else stored.version)
        return _Basis(stored, tip or lineages.Tip(stored.version, record.next_serial, False))

    def _work_out(self, basis: _Basis) -> None:
        stored, started = basis.stored, time.perf_counter()
        model = self._load(Ref(stored.name, stored.version)).model
        record, self.batch, state, hashes = self._make_change(model, basis.tip.next_serial)
        self._basis, self._manifest, self.contents = basis, stored.manifest(), {}
        with versions.reading(stored.name, stored.version):
            read = versions.reader(self._database, stored)
            self._batches, self._lost_removals = compacted(self._manifest, read, self.contents)
            if hashes is not None and (review := self._manifest.state.levels.get("review")):
                review = with_added_rows(review, hashes, read, self.contents)
                self._manifest = with_levels(self._manifest, self._manifest.record, review=review)
        self._level = pack(self.batch.to_state() if self.batch else state or {}, self.contents)
        made = {"training_seconds": time.perf_counter() - started, "vicinal_version": VERSION}
        self._record = record.model_copy(update=made)
