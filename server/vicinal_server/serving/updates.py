"""Making a version from another, by adding or removing rows.

The change is computed and staged without the registry's lock. Its commit checks that no other update got in first. If
one did, it queues for its turn and starts again: so updates apply one after another, and none is lost.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
from sqlalchemy import Connection

from vicinal.errors import Aborted, NotFound, VicinalError
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import optional, read_value
from vicinal_models.core.errors import InputError
from vicinal_models.core.state import Level, pack
from vicinal_models.data.batches import Batch
from vicinal_models.serving import updating
from vicinal_models.serving.model import Model
from vicinal_models.storage.record import VERSION, Lineage, Manifest, Record
from vicinal_models.storage.review import with_added_rows
from vicinal_models.storage.stored_rows import cases_level, compacted, with_levels, without_held_out
from vicinal_server.core.refs import Ref
from vicinal_server.messages.incoming import rows_skipped
from vicinal_server.registry import aliases, lineages, segments, versions
from vicinal_server.registry.database import Database
from vicinal_server.registry.turns import UpdateTicket
from vicinal_server.serving.loaded_model import LoadedModel

# Computes a change from a model, and the serial number that its next row gets.
MakeChange = Callable[[Model, int], updating.Change]


def adding(request: api.AddRowsRequest, table: pa.Table, named: bool) -> MakeChange:
    """Return the function that adds a table's rows to a model. Unless they are `named`, its columns go by position."""
    target = optional(request, "target")
    skipped = rows_skipped(request)
    return lambda model, serial: updating.add_rows(model, table, target, not named, request.replace, serial, skipped)


def removing(request: api.RemoveRowsRequest) -> MakeChange:
    """Return the function that removes the request's ids from a model."""
    ids = [read_value(value, "An id") for value in request.ids]
    return lambda model, serial: updating.remove_rows(model, ids)


class CommittedUpdate(NamedTuple):
    version: int
    # The registry's revision.
    revision: int


class _ParentVersion(NamedTuple):
    """All that a change rests on. If any of it differs at the commit, the change is computed again."""

    stored: versions.StoredVersion
    # The newest version that comes from the same training, which need not be the parent.
    tip: lineages.LineageTip


class _PreparedChange(NamedTuple):
    """A change that is ready to commit. Only its version number, and what follows from that, is still unknown."""

    parent: _ParentVersion
    # The parent's manifest, with any added rows among its fingerprints.
    manifest: Manifest
    record: Record
    # The rows to add and remove, for a model that keeps rows.
    batch: Batch | None
    # That batch or, for any other model, the algorithm's new state.
    level: Level
    # The parent's batches after merging, by version; and whether merging dropped any of their lists of removals.
    earlier_batches: dict[int, Level]
    lost_removals: bool

    @property
    def removes_rows(self) -> bool:
        return self.batch is not None and len(self.batch.removed) > 0


class _Overtaken(Exception):
    """The change cannot be committed as it was prepared."""


class Update:
    """One update of the version that `ref` means. `load` returns a numbered version's model."""

    def __init__(
        self, database: Database, load: Callable[[Ref], LoadedModel], ref: Ref, make_change: MakeChange, actor: str
    ) -> None:
        self._database = database
        self._load = load
        self._ref = ref
        self._make_change = make_change
        self._actor = actor
        self._turn = UpdateTicket(database, ref.name)
        # The latest attempt's change and its new segments, or the error that refused it.
        self._prepared: _PreparedChange | None = None
        self._segments: dict[str, bytes] = {}
        self._refusal: Exception | None = None
        # The digests of the segments of attempts that were overtaken.
        self._abandoned: set[str] = set()

    @property
    def batch(self) -> Batch | None:
        """The rows that the update adds and removes, once it is prepared, if its model keeps rows."""
        return None if self._prepared is None else self._prepared.batch

    def apply[T](self, write: Callable[[], T]) -> T:
        """Prepare the change and call `write`, until that succeeds. `write` must call `commit` in one transaction."""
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
                    self._abandoned.update(self._segments)
                    self._segments = {}
                    self._turn.wait()
        finally:
            # If this fails, they are swept later with other leftovers.
            with suppress(VicinalError):
                segments.sweep(self._database, self._ref.name, self._abandoned)

    def commit(self, connection: Connection) -> CommittedUpdate:
        """Add the prepared version to the registry, and move the alias to it if the reference is one."""
        if self._refusal is not None:
            raise self._refusal
        change = self._prepared
        assert change is not None
        name = self._ref.name
        parent = self._find_parent(connection)
        is_current = parent == change.parent and segments.are_staged(connection, name, self._segments)
        if not (is_current and self._turn.is_first(connection)):
            raise _Overtaken

        revision = versions.bump_revision(connection, name)
        version = versions.next_number(connection, name)
        lineage = _lineage_of(change, version)
        next_serial = max(change.record.next_serial, parent.tip.next_serial)
        record = change.record.model_copy(update={"lineage": lineage, "next_serial": next_serial})
        versions.add(connection, name, _manifest_of(change, record, version), self._segments)
        has_removals = parent.tip.has_removals or change.removes_rows
        lineages.advance(connection, name, lineage.trained, lineages.LineageTip(version, next_serial, has_removals))
        if self._ref.alias:
            aliases.point(connection, self._ref, version, self._actor, force=True)
        return CommittedUpdate(version, revision)

    def _prepare(self) -> None:
        with self._database.read() as connection:
            is_first = self._turn.is_first(connection)
        if not is_first:
            self._turn.wait()
        while True:
            with self._database.read() as connection:
                parent = self._find_parent(connection)
            # If that version is pruned or rewritten meanwhile, the reference is resolved again.
            with suppress(NotFound, versions.VersionRewritten):
                self._prepared = self._compute_change(parent)
                break
        segments.stage(self._database, self._ref.name, self._segments)

    def _find_parent(self, connection: Connection) -> _ParentVersion:
        stored = versions.read(connection, self._ref)
        if self._ref.version is not None:
            newest, _ = versions.resolve(connection, Ref(stored.name))
            if newest != stored.version:
                raise Aborted(
                    f"{self._ref} is no longer the newest version: {newest} is. Nothing was changed. "
                    f"To build on the newest, give just the name."
                )
        record = stored.manifest().record
        trained_version = record.lineage.trained if record.lineage else stored.version
        tip = lineages.tip(connection, stored.name, trained_version)
        return _ParentVersion(stored, tip or lineages.LineageTip(stored.version, record.next_serial, False))

    def _compute_change(self, parent: _ParentVersion) -> _PreparedChange:
        """Compute the change, and put its new segments in `_segments`."""
        started = time.perf_counter()
        stored = parent.stored
        model = self._load(Ref(stored.name, stored.version)).model
        change = self._make_change(model, parent.tip.next_serial)
        manifest = stored.manifest()
        self._segments = {}
        with versions.translated_read_errors(stored.name, stored.version):
            read = versions.segment_reader(self._database, stored)
            earlier_batches, lost_removals = compacted(manifest, read, self._segments)
            review = manifest.state.levels.get("review")
            if change.hashes is not None and review is not None:
                review = with_added_rows(review, change.hashes, read, self._segments)
                manifest = with_levels(manifest, manifest.record, review=review)
        state = change.state if change.batch is None else change.batch.to_state()
        level = pack(state or {}, self._segments)
        provenance = {"training_seconds": time.perf_counter() - started, "vicinal_version": VERSION}
        record = change.record.model_copy(update=provenance)
        return _PreparedChange(parent, manifest, record, change.batch, level, earlier_batches, lost_removals)


def _lineage_of(change: _PreparedChange, version: int) -> Lineage:
    """Return the new version's lineage. Its `since` is the oldest version from which it can be derived."""
    parent_version = change.parent.stored.version
    parent_lineage = change.manifest.record.lineage
    if change.parent.tip.version != parent_version:
        # It branches off an older version, so the versions in between are not its ancestors.
        since = version
    elif change.lost_removals or parent_lineage is None:
        since = parent_version
    else:
        since = parent_lineage.since
    trained = parent_version if parent_lineage is None else parent_lineage.trained
    return Lineage(trained=trained, parent=parent_version, since=since)


def _manifest_of(change: _PreparedChange, record: Record, version: int) -> Manifest:
    if change.batch is None:
        return with_levels(change.manifest, record, algorithm=change.level)
    cases = cases_level(change.earlier_batches | {version: change.level})
    manifest = with_levels(change.manifest, record, cases=cases)
    return without_held_out(manifest) if change.removes_rows else manifest
