"""This module stores uploads: the tables and files that jobs read. They are in SQL so that any replica can run a job.

An upload consists of *parts*, one for each message that the client sent, and each part is stored in *chunks*. Its state
is "open" while the parts arrive, then "whole", and then "taken" by one job until that has ended.
"""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from vicinal.errors import InvalidArgument, NotFound, ResourceExhausted, VicinalError
from vicinal_server.registry import queue
from vicinal_server.registry.database import Database, now
from vicinal_server.registry.tables import SqlCondition, jobs, upload_chunks, uploads
from vicinal_server.registry.throttle import pause_briefly

# An upload that no job has taken expires after this long without activity.
EXPIRY_SECONDS = 3600

_MAX_WAITING = 100
_CHUNK_BYTES = 8 * 2**20
_UNKNOWN_UPLOAD = "The upload is unknown: it has expired, or has served a job already. Upload it again."

_UploadState = Literal["open", "whole", "taken"]


class _ChunkKey(NamedTuple):
    part: int
    chunk: int


def receive(database: Database, parts: Iterable[bytes]) -> str:
    """Store a stream of parts, each in a transaction of its own, and return the upload's id."""
    with database.write() as connection:
        waiting = connection.execute(sa.select(sa.func.count()).where(uploads.c.state != "taken")).scalar_one()
        if waiting >= _MAX_WAITING:
            raise ResourceExhausted(f"{_MAX_WAITING} uploads await a job, which is the limit. Each expires in an hour.")
        upload_id = _create(connection, "open")
    try:
        total_bytes = 0
        for part_number, data in enumerate(parts):
            total_bytes += len(data)
            with database.write() as connection:
                # This is the sender's heartbeat, which keeps the upload from expiring.
                _transition(connection, upload_id, "open", "open")
                _insert_part(connection, upload_id, part_number, data)
            pause_briefly(database)
        if total_bytes == 0:
            raise InvalidArgument("The upload is empty.")
        with database.write() as connection:
            _transition(connection, upload_id, "open", "whole")
    except BaseException:
        with suppress(VicinalError):
            discard(database, upload_id)
        raise
    return upload_id


def put(connection: Connection, part: bytes) -> str:
    """Store input that came in a single message, in the transaction that queues its job. Return the upload's id."""
    upload_id = _create(connection, "taken")
    _insert_part(connection, upload_id, 0, part)
    return upload_id


def take(connection: Connection, upload_id: str) -> str:
    """Reserve a complete upload for one job, and return its id."""
    _transition(connection, upload_id, "whole", "taken")
    return upload_id


def read_parts(database: Database, upload_id: str) -> Iterator[bytes]:
    """Yield an upload's parts in order. If it is discarded meanwhile, this raises `NotFound`."""
    keys = _chunk_keys(database, upload_id)
    # `discard` deletes from the front, so an upload that has its first chunk has them all.
    if not keys or keys[0] != _ChunkKey(part=0, chunk=0):
        raise NotFound(_UNKNOWN_UPLOAD)
    for _, part_keys in groupby(keys, key=lambda key: key.part):
        chunks = []
        for key in part_keys:
            with database.read() as connection:
                chunks.append(connection.scalar(sa.select(upload_chunks.c.data).where(_is_chunk(upload_id, key))))
        if None in chunks:
            raise NotFound(_UNKNOWN_UPLOAD)
        yield b"".join(chunks)


def discard(database: Database, upload_id: str) -> None:
    """Delete an upload, one chunk to a transaction, so that a large one does not hold the write lock for long."""
    for key in _chunk_keys(database, upload_id)[:-1]:
        with database.write() as connection:
            connection.execute(upload_chunks.delete().where(_is_chunk(upload_id, key)))
        pause_briefly(database)
    with database.write() as connection:
        # This cascades to the last chunk.
        connection.execute(uploads.delete().where(uploads.c.id == upload_id))


def discard_leftovers(database: Database) -> None:
    """Delete the uploads that have expired, and those whose job has ended."""
    has_unfinished_job = sa.exists().where(jobs.c.upload == uploads.c.id, jobs.c.state.in_(queue.UNFINISHED))
    # There is usually none, which can be seen without the write lock.
    with database.read() as connection:
        is_taken = uploads.c.state == "taken"
        is_expired = uploads.c.touched < now(connection) - EXPIRY_SECONDS
        is_leftover = (is_taken | is_expired) & ~has_unfinished_job
        if connection.scalar(sa.select(uploads.c.id).where(is_leftover).limit(1)) is None:
            return
    with database.write() as connection:
        # Once an upload is taken, neither its sender nor a new job can use it.
        take_all = uploads.update().where(is_leftover).values(state="taken")
        upload_ids = connection.scalars(take_all.returning(uploads.c.id)).all()
    for upload_id in upload_ids:
        discard(database, upload_id)


def _create(connection: Connection, state: _UploadState) -> str:
    upload_id = uuid.uuid4().hex
    connection.execute(uploads.insert().values(id=upload_id, state=state, touched=now(connection)))
    return upload_id


def _transition(connection: Connection, upload_id: str, old_state: _UploadState, new_state: _UploadState) -> None:
    """Change an upload's state and record the activity. If it is not in `old_state`, raise `NotFound`."""
    update = uploads.update().where(uploads.c.id == upload_id, uploads.c.state == old_state)
    if connection.execute(update.values(state=new_state, touched=now(connection))).rowcount == 0:
        raise NotFound(_UNKNOWN_UPLOAD)


def _insert_part(connection: Connection, upload_id: str, part_number: int, data: bytes) -> None:
    # An empty part is stored as one empty chunk.
    starts = range(0, max(len(data), 1), _CHUNK_BYTES)
    for chunk_number, start in enumerate(starts):
        chunk = data[start : start + _CHUNK_BYTES]
        row = {"upload": upload_id, "part": part_number, "chunk": chunk_number, "data": chunk}
        connection.execute(upload_chunks.insert(), row)


def _chunk_keys(database: Database, upload_id: str) -> list[_ChunkKey]:
    query = sa.select(upload_chunks.c.part, upload_chunks.c.chunk).where(upload_chunks.c.upload == upload_id)
    with database.read() as connection:
        return sorted(_ChunkKey(*row) for row in connection.execute(query))


def _is_chunk(upload_id: str, key: _ChunkKey) -> SqlCondition:
    columns = upload_chunks.c
    return sa.and_(columns.upload == upload_id, columns.part == key.part, columns.chunk == key.chunk)
