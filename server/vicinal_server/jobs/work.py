"""What a job does: read its staged input, make a model, and register it in one commit."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from sqlalchemy import Connection

from vicinal.errors import InvalidArgument
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import Cells, Names, read_table, to_arrow
from vicinal_models.core.context import Context, Executor
from vicinal_models.storage.record import Manifest, pack_model
from vicinal_models.training.train import train
from vicinal_server.core.refs import Ref, check_name, check_tags, check_text
from vicinal_server.messages import incoming, model_file, outgoing, specs
from vicinal_server.registry import aliases, queue, removal, segments, uploads, versions
from vicinal_server.registry.database import Database
from vicinal_server.serving import updates
from vicinal_server.serving.cache import ModelCache

Report = Callable[[float], None]
# Adds the version, and gives its number and the registry's revision.
Commit = Callable[[Connection], tuple[int, int]]

_READ, _MADE = 0.1, 0.85


class _Made(NamedTuple):
    name: str
    manifest: Manifest
    contents: Mapping[str, bytes]
    tags: Mapping[str, str]
    alias: str = ""
    actor: str = ""

    def commit(self, connection: Connection) -> tuple[int, int]:
        revision = versions.touch(connection, self.name)
        version = versions.add(connection, self.name, self.manifest, self.contents)
        if self.tags:
            versions.set_tags(connection, self.name, version, self.tags)
        if self.alias:
            aliases.point(connection, Ref(self.name, alias=self.alias), version, self.actor)
        return version, revision


def run(database: Database, job_id: str, owner: str, report: Report, cluster: str | None) -> None:
    with database.read() as connection:
        job = queue.get(connection, job_id)
    if job.state != "running" or job.owner != owner:
        return
    parts = map(api.UploadRequest.FromString, uploads.read_parts(database, job.upload))

    def register(connection: Connection, name: str, commit: Commit) -> removal.Removed:
        version, revision = commit(connection)
        pruned = removal.prune(connection, name)
        queue.succeed(connection, job_id, owner, name, version, revision)
        return pruned

    if job.kind == "update":
        name, pruned = _update(database, api.AddRowsRequest.FromString(job.request), parts, register)
    else:
        if job.kind == "train":
            made = _train(api.TrainRequest.FromString(job.request), parts, report, cluster)
        else:
            made = _import(api.ImportModelRequest.FromString(job.request), parts)
        report(_MADE)
        with segments.write_staged(database, made.name, made.contents) as connection:
            name, pruned = made.name, register(connection, made.name, made.commit)
    segments.sweep(database, name, pruned.digests)


def _update(
    database: Database,
    request: api.AddRowsRequest,
    parts: Iterable[api.UploadRequest],
    register: Callable[[Connection, str, Commit], removal.Removed],
) -> tuple[str, removal.Removed]:
    ref, make_change = Ref.parse(request.ref), updates.adding(request, *_joined(parts))
    update = updates.Update(
        database, ModelCache(database, 0).get, ref, make_change, check_text(request.actor, "`actor`")
    )

    def write() -> removal.Removed:
        with database.write() as connection:
            return register(connection, ref.name, update.commit)

    return ref.name, update.apply(write)


def _train(request: api.TrainRequest, parts: Iterable[api.UploadRequest], report: Report, cluster: str | None) -> _Made:
    with _executor(cluster) as executor:
        context = Context(request.seed, report, executor=executor).part(_READ, _MADE)
        record, state = train(incoming.to_training_spec(request), _joined(parts)[0], context)
    record.spec = specs.to_stored(request, record)
    return _Made(request.name, *pack_model(record, state), request.tags, request.alias, request.actor)


def _executor(cluster: str | None) -> AbstractContextManager[Executor]:
    if cluster is None:
        return nullcontext(Executor())
    from vicinal_server.jobs.cluster import connected

    return connected(cluster)


def _joined(parts: Iterable[api.UploadRequest]) -> tuple[pa.Table, bool]:
    """The table, and whether its columns were named."""
    names: Names = None
    pieces: list[Cells] = []
    rows = 0
    for part in parts:
        if not part.HasField("table"):
            raise InvalidArgument("Each part of a training's upload must be a `table`.")
        part_names, cells = read_table(part.table, rows)
        if pieces and (part_names, *_form(cells)) != (names, *_form(pieces[0])):
            raise InvalidArgument(f"The part that starts at row {rows} has other columns than the first.", row=rows)
        names, rows = part_names, rows + len(cells)
        pieces.append(cells)
    if isinstance(pieces[0], list):
        # Types are judged from all the rows at once.
        return to_arrow(names, [row for piece in pieces for row in piece]), names is not None
    return pa.concat_tables(to_arrow(names, piece) for piece in pieces), names is not None


def _form(cells: Cells) -> tuple[object, object]:
    if isinstance(cells, list):
        return list, len(cells[0])
    if isinstance(cells, np.ndarray):
        return cells.dtype.name, cells.shape[1]
    return pa.Table, cells.schema.types


def _import(request: api.ImportModelRequest, parts: Iterable[api.UploadRequest]) -> _Made:
    data = bytearray()
    for part in parts:
        data += part.file
    header, manifest, contents = model_file.read(data)
    try:
        outgoing.from_record(manifest.record).SerializeToString()
    except (TypeError, ValueError, RecursionError):
        raise InvalidArgument("The file is inconsistent: its record holds values that no training gives.") from None
    return _Made(check_name(request.name or header.name), manifest, contents, check_tags(header.tags))
