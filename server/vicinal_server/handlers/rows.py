"""The handlers of AddRows and RemoveRows. Only rows that come as an upload need a job."""

from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import Connection

from vicinal.errors import InvalidArgument, VicinalError
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import read_table, to_arrow
from vicinal_models.data.batches import Batch
from vicinal_models.storage.record import Manifest
from vicinal_models.storage.stored_rows import ReadSegment, batches_of, read_batch
from vicinal_server.core.refs import Ref, check_text
from vicinal_server.handlers import jobs
from vicinal_server.handlers.backend import Backend
from vicinal_server.messages import outgoing
from vicinal_server.registry import removal, requests, segments, versions
from vicinal_server.registry.database import Database
from vicinal_server.serving import updates

_IDS_AT_ONCE = 2**15


class _NewVersion(NamedTuple):
    entry: versions.VersionEntry
    # What the name's retention rule deleted in the same transaction.
    pruned: removal.DeletedVersions


def add_rows(backend: Backend, request: api.AddRowsRequest) -> api.Model:
    ref = Ref.parse(request.ref)
    if request.HasField("upload_id"):
        job = jobs.enqueue(backend, "update", ref.name, request)
        version = jobs.wait_for_model(backend, job.id).version
        return _describe_stored(backend.database, Ref(ref.name, version))
    if not request.HasField("table"):
        raise InvalidArgument("Send the rows as `table`, or name an upload as `upload_id`.")
    names, cells = read_table(request.table)
    return _update(backend, request, ref, updates.adding(request, to_arrow(names, cells), named=names is not None))


def remove_rows(backend: Backend, request: api.RemoveRowsRequest) -> api.Model:
    return _update(backend, request, Ref.parse(request.ref), updates.removing(request))


def _update(
    backend: Backend, request: api.AddRowsRequest | api.RemoveRowsRequest, ref: Ref, make_change: updates.MakeChange
) -> api.Model:
    """Make a new version in this process, once however often the request is sent, and serve by it."""
    database = backend.database
    update = updates.Update(database, backend.routes.load, ref, make_change, check_text(request.actor, "`actor`"))
    # This stays None for a repeated request, which commits nothing.
    new_version: _NewVersion | None = None

    def commit(connection: Connection) -> int:
        nonlocal new_version
        version = update.commit(connection).version
        pruned = removal.prune(connection, ref.name)
        new_version = _NewVersion(versions.entry(connection, Ref(ref.name, version)), pruned)
        return version

    with backend.update_locks.for_name(ref.name):
        version = update.apply(lambda: requests.write_once(database, request, commit))
        if new_version is None:
            return _describe_stored(database, Ref(ref.name, version))
        entry, pruned = new_version
        # The update stands even if this fails. Its model is loaded now, while its parent's is at hand.
        with suppress(VicinalError):
            backend.routes.load(Ref(ref.name, version), entry.revision)
            backend.routes.catch_up(ref.name, entry.revision, check_deletions=bool(pruned.versions))
            segments.sweep(database, ref.name, pruned.digests)
    return _describe(entry, update.batch)


def _describe_stored(database: Database, ref: Ref) -> api.Model:
    """Describe a version that a job or an earlier call made. The ids that it added are read from the database."""
    with database.read() as connection:
        entry = versions.entry(connection, ref)

    def read_own_batch(stored: versions.StoredVersion, manifest: Manifest, read: ReadSegment) -> Batch | None:
        level = batches_of(manifest).get(stored.version)
        return None if level is None else read_batch(manifest.record, [level], read)

    return _describe(entry, versions.use_stored(database, ref, read_own_batch))


def _describe(entry: versions.VersionEntry, batch: Batch | None) -> api.Model:
    """Describe a version, with the ids of the rows in the batch that it added."""
    message = outgoing.from_entry(entry)
    if batch is None:
        return message
    ids = batch.serials if batch.ids is None else batch.ids.to_numpy(zero_copy_only=False)
    field = message.added_text_ids if ids.dtype == object else message.added_ids
    # Each piece holds the GIL, which all other calls need.
    for start in range(0, len(ids), _IDS_AT_ONCE):
        field.extend(ids[start : start + _IDS_AT_ONCE].tolist())
    return message
