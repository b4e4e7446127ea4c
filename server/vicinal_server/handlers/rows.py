"""AddRows and RemoveRows. A table that came in one message is added here, without a job."""

import threading
from contextlib import suppress
from weakref import WeakValueDictionary

from sqlalchemy import Connection

from vicinal.errors import InvalidArgument, VicinalError
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import read_table, to_arrow
from vicinal_models.data.batches import Batch
from vicinal_models.storage.record import Manifest
from vicinal_models.storage.stored_rows import Read, batches_of, read_batch
from vicinal_server.core.refs import Ref, check_text
from vicinal_server.handlers.training import JobCalls
from vicinal_server.messages import outgoing
from vicinal_server.registry import removal, requests, segments, versions
from vicinal_server.registry.database import Database
from vicinal_server.serving import updates
from vicinal_server.serving.routes import Routes

_IDS_AT_ONCE = 2**15


class UpdateCalls:
    def __init__(self, database: Database, routes: Routes, jobs: JobCalls) -> None:
        self._database, self._routes, self._jobs = database, routes, jobs
        # Updates of a name take turns here, rather than work out changes that cannot all stand.
        self._name_locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def AddRows(self, request: api.AddRowsRequest) -> api.Model:
        ref = Ref.parse(request.ref)
        if request.HasField("upload_id"):
            return self._as_stored(Ref(ref.name, self._jobs.run("update", ref.name, request).version))
        if not request.HasField("table"):
            raise InvalidArgument("Send the rows as `table`, or name an upload as `upload_id`.")
        names, cells = read_table(request.table)
        return self._update(request, ref, updates.adding(request, to_arrow(names, cells), names is not None))

    def RemoveRows(self, request: api.RemoveRowsRequest) -> api.Model:
        return self._update(request, Ref.parse(request.ref), updates.removing(request))

    def _update(
        self, request: api.AddRowsRequest | api.RemoveRowsRequest, ref: Ref, make: updates.MakeChange
    ) -> api.Model:
        update = updates.Update(self._database, self._routes.load, ref, make, check_text(request.actor, "`actor`"))
        made: list[tuple[versions.Entry, removal.Removed]] = []

        def commit(connection: Connection) -> int:
            version, _ = update.commit(connection)
            pruned = removal.prune(connection, ref.name)
            made.append((versions.entry(connection, Ref(ref.name, version)), pruned))
            return version

        with self._lock:
            name_lock = self._name_locks.setdefault(ref.name, threading.Lock())
        with name_lock:
            version = update.apply(lambda: requests.once(self._database, request, commit))
            if not made:
                return self._as_stored(Ref(ref.name, version))
            ((entry, pruned),) = made
            # The update stands whatever happens here. Its model is made while its parent's is at hand.
            with suppress(VicinalError):
                self._routes.load(Ref(ref.name, version), entry.revision)
                self._routes.catch_up(ref.name, entry.revision, check_deletions=bool(pruned.versions))
                segments.sweep(self._database, ref.name, pruned.digests)
        return _with_ids(outgoing.from_entry(entry), update.batch)

    def _as_stored(self, ref: Ref) -> api.Model:
        with self._database.read() as connection:
            entry = versions.entry(connection, ref)

        def own_batch(stored: versions.Stored, manifest: Manifest, read: Read) -> Batch | None:
            level = batches_of(manifest).get(stored.version)
            return None if level is None else read_batch(manifest.record, [level], read)

        return _with_ids(outgoing.from_entry(entry), versions.use_stored(self._database, ref, own_batch))


def _with_ids(message: api.Model, batch: Batch | None) -> api.Model:
    if batch is None:
        return message
    ids = batch.serials if batch.ids is None else batch.ids.to_numpy(zero_copy_only=False)
    field = message.added_text_ids if ids.dtype == object else message.added_ids
    # In pieces, since each holds the interpreter's lock, which all other calls need.
    for start in range(0, len(ids), _IDS_AT_ONCE):
        field.extend(ids[start : start + _IDS_AT_ONCE].tolist())
    return message
