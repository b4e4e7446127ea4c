"""Staged input: a job's table or file, kept in SQL so that any replica can run the job.

An upload is "open" while its parts arrive, then "whole", then "taken" by one job until that has ended.
"""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby

import sqlalchemy as sa
from sqlalchemy import Connection

from vicinal.errors import InvalidArgument, NotFound, ResourceExhausted, VicinalError
from vicinal_server.registry.database import Database, now
from vicinal_server.registry.tables import jobs, upload_chunks, uploads

MAX_WAITING = 100
CHUNK_BYTES = 8 * 2**20
IDLE_SECONDS = 3600

_GONE = "The upload is unknown: it has expired, or has served a job already. Upload it again."


def receive(database: Database, parts: Iterable[bytes]) -> str:
    with database.write() as connection:
        if connection.execute(sa.select(sa.func.count()).where(uploads.c.state != "taken")).scalar_one() >= MAX_WAITING:
            raise ResourceExhausted(f"{MAX_WAITING} uploads await a job, which is the limit. Each expires in an hour.")
        upload = _create(connection, "open")
    try:
        size = 0
        for number, part in enumerate(parts):
            size += len(part)
            with database.write() as connection:
                _advance(connection, upload, "open", "open")
                _add(connection, upload, number, part)
            database.give_way()
        if not size:
            raise InvalidArgument("The upload is empty.")
        with database.write() as connection:
            _advance(connection, upload, "open", "whole")
    except BaseException:
        with suppress(VicinalError):
            discard(database, upload)
        raise
    return upload


def put(connection: Connection, part: bytes) -> str:
    """Stage input that came in one message, in the transaction that queues its job."""
    upload = _create(connection, "taken")
    _add(connection, upload, 0, part)
    return upload


def take(connection: Connection, upload: str) -> str:
    _advance(connection, upload, "whole", "taken")
    return upload


def parts_of(database: Database, upload: str) -> Iterator[bytes]:
    keys = _chunks(database, upload)
    # `discard` starts at the front, so an upload that has its first chunk has them all.
    if keys[:1] != [(0, 0)]:
        raise NotFound(_GONE)
    for _, chunks in groupby(keys, key=lambda key: key[0]):
        pieces = []
        for key in chunks:
            with database.read() as connection:
                pieces.append(connection.scalar(sa.select(upload_chunks.c.data).where(*_at(upload, *key))))
        if None in pieces:
            raise NotFound(_GONE)
        yield b"".join(pieces)


def discard(database: Database, upload: str) -> None:
    """A chunk at a time, so that a large upload does not hold the lock for long."""
    for key in _chunks(database, upload)[:-1]:
        with database.write() as connection:
            connection.execute(upload_chunks.delete().where(*_at(upload, *key)))
        database.give_way()
    with database.write() as connection:
        connection.execute(uploads.delete().where(uploads.c.id == upload))


def discard_leftovers(database: Database) -> None:
    """Those whose sender has gone quiet, and those whose job has ended."""
    in_work = sa.exists().where(jobs.c.upload == uploads.c.id, jobs.c.state.in_(["queued", "running"]))
    with database.read() as connection:
        dead = (uploads.c.state == "taken") | (uploads.c.touched < now(connection) - IDLE_SECONDS), ~in_work
        if connection.scalar(sa.select(uploads.c.id).where(*dead).limit(1)) is None:
            return
    with database.write() as connection:
        # Once taken, neither its sender nor a new job can use it.
        doomed = connection.scalars(uploads.update().where(*dead).values(state="taken").returning(uploads.c.id)).all()
    for upload in doomed:
        discard(database, upload)


def _create(connection: Connection, state: str) -> str:
    upload = uuid.uuid4().hex
    connection.execute(uploads.insert().values(id=upload, state=state, touched=now(connection)))
    return upload


def _advance(connection: Connection, upload: str, state: str, to: str) -> None:
    update = uploads.update().where(uploads.c.id == upload, uploads.c.state == state)
    if not connection.execute(update.values(state=to, touched=now(connection))).rowcount:
        raise NotFound(_GONE)


def _add(connection: Connection, upload: str, part: int, data: bytes) -> None:
    for chunk, start in enumerate(range(0, max(len(data), 1), CHUNK_BYTES)):
        piece = data[start : start + CHUNK_BYTES]
        connection.execute(upload_chunks.insert(), {"upload": upload, "part": part, "chunk": chunk, "data": piece})


def _chunks(database: Database, upload: str) -> list[tuple[int, int]]:
    keys = sa.select(upload_chunks.c.part, upload_chunks.c.chunk).where(upload_chunks.c.upload == upload)
    with database.read() as connection:
        return sorted((part, chunk) for part, chunk in connection.execute(keys))


def _at(upload: str, part: int, chunk: int) -> tuple[sa.ColumnElement[bool], ...]:
    return upload_chunks.c.upload == upload, upload_chunks.c.part == part, upload_chunks.c.chunk == chunk
