"""Making a version from another, by adding or removing rows.

The change is worked out without the registry's lock. If another update got in first, it is worked out
again on that one's version, under the lock: so updates apply one after another, and none is lost.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
from sqlalchemy import Connection

from vicinal.errors import Aborted, NotFound
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import optional, read_value
from vicinal_models import updating
from vicinal_models.batches import Batch
from vicinal_models.model import Model
from vicinal_models.record import VERSION, Lineage
from vicinal_models.state import pack
from vicinal_models.stored_rows import cases_level, compacted, with_levels, without_held_out
from vicinal_server.cache import Loaded
from vicinal_server.messages import rows_skipped
from vicinal_server.refs import Ref
from vicinal_server.registry import aliases, lineages, segments, versions
from vicinal_server.registry.database import Database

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


class Update:
    def __init__(
        self, database: Database, load: Callable[[Ref], Loaded], ref: Ref, make_change: MakeChange, actor: str
    ) -> None:
        self._database, self._load, self._ref = database, load, ref
        self._make_change, self._actor = make_change, actor
        self.batch: Batch | None
        self.contents: dict[str, bytes] = {}

    def prepare(self) -> None:
        while True:
            with self._database.read() as connection:
                basis = self._find_basis(connection)
            # If that version is pruned or rewritten meanwhile, the reference is asked again.
            with suppress(NotFound, versions.Rewritten):
                self._work_out(basis)
                break
        segments.stage(self._database, self._ref.name, self.contents)

    def commit(self, connection: Connection) -> tuple[int, int]:
        """The new version and the registry's revision."""
        basis, name = self._find_basis(connection), self._ref.name
        if basis != self._basis:
            self._work_out(basis)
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
        record, self.batch, state = self._make_change(model, basis.tip.next_serial)
        self._basis, self._manifest, self.contents = basis, stored.manifest(), {}
        with versions.reading(stored.name, stored.version):
            read = versions.reader(self._database, stored)
            self._batches, self._lost_removals = compacted(self._manifest, read, self.contents)
        self._level = pack(self.batch.to_state() if self.batch else state or {}, self.contents)
        made = {"training_seconds": time.perf_counter() - started, "vicinal_version": VERSION}
        self._record = record.model_copy(update=made)
