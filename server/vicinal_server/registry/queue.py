"""The job queue.

A replica claims a job under a new owner token, and holds it for as long as it renews its lease. Only the
present owner can end the job, in the very commit that registers its version: so there is exactly one.
"""

import uuid
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row

from vicinal.errors import Aborted, NotFound, ResourceExhausted, VicinalError
from vicinal.v1 import model_service_pb2 as api
from vicinal_models.core.errors import quote
from vicinal_server.registry.database import now
from vicinal_server.registry.tables import jobs

Job = Row[Any]

STATES = ("queued", "running", "succeeded", "failed", "cancelled")
UNFINISHED = STATES[:2]
MAX_UNFINISHED = 200
MAX_ATTEMPTS = 3
KEPT_SECONDS = 7 * 86400


def unfinished(connection: Connection) -> dict[str, int]:
    counts = sa.select(jobs.c.state, sa.func.count()).where(jobs.c.state.in_(UNFINISHED)).group_by(jobs.c.state)
    return dict.fromkeys(UNFINISHED, 0) | {row[0]: row[1] for row in connection.execute(counts)}


def check_room(connection: Connection) -> None:
    if (waiting := sum(unfinished(connection).values())) >= MAX_UNFINISHED:
        raise ResourceExhausted(f"{waiting} jobs are waiting, which is the limit. Try again when some have ended.")


def add(connection: Connection, kind: str, name: str, request: bytes, upload: str) -> str:
    check_room(connection)
    job = uuid.uuid4().hex[:16]
    values = {"id": job, "kind": kind, "name": name, "request": request, "upload": upload}
    connection.execute(jobs.insert().values(**values, state="queued", progress=0, attempts=0, created=now(connection)))
    return job


def get(connection: Connection, job: str) -> Job:
    row = connection.execute(jobs.select().where(jobs.c.id == job)).first()
    if row is None:
        raise NotFound(f"There is no job {quote(job)}. Jobs are kept for a week after they end.")
    return row


def page(connection: Connection, name: str, state: str, before: int, size: int) -> list[Job]:
    query = jobs.select().order_by(jobs.c.number.desc()).limit(size)
    filters = [(name, jobs.c.name == name), (state, jobs.c.state == state), (before, jobs.c.number < before)]
    return list(connection.execute(query.where(*(condition for given, condition in filters if given))))


def next_up(connection: Connection, own: list[str]) -> Job | None:
    """The oldest job that is queued, or whose server has died. `own` are running here."""
    abandoned = (jobs.c.state == "running") & (jobs.c.lease_until < now(connection))
    query = jobs.select().where((jobs.c.state == "queued") | abandoned, jobs.c.id.not_in(own))
    return connection.execute(query.order_by(jobs.c.number).limit(1)).first()


def claim(connection: Connection, own: list[str], lease: float) -> Job | None:
    while (job := next_up(connection, own)) and job.attempts >= MAX_ATTEMPTS:
        fail(connection, job.id, job.owner, Aborted(f"The job's server died {job.attempts} times. Start it again."))
    if job is None:
        return None
    taken = {"state": "running", "owner": uuid.uuid4().hex, "attempts": job.attempts + 1, "progress": 0}
    update = jobs.update().where(jobs.c.id == job.id).values(**taken, lease_until=now(connection) + lease)
    return connection.execute(update.returning(*jobs.c)).one()


def _if_owned(connection: Connection, job: str, owner: str, /, **values: Any) -> bool:
    update = jobs.update().where(jobs.c.id == job, jobs.c.owner == owner, jobs.c.state == "running")
    return bool(connection.execute(update.values(**values)).rowcount)


def renew(connection: Connection, job: str, owner: str, lease: float, progress: float) -> bool:
    """False if the job has ended, or has passed to another owner."""
    return _if_owned(connection, job, owner, lease_until=now(connection) + lease, progress=progress)


def release(connection: Connection, job: str, owner: str) -> None:
    """Hand a job back at shutdown. That does not count as an attempt."""
    _if_owned(connection, job, owner, state="queued", progress=0, attempts=jobs.c.attempts - 1)


def succeed(connection: Connection, job: str, owner: str, name: str, version: int, revision: int) -> None:
    outcome = {"name": name, "version": version, "revision": revision, "progress": 1, "request": b""}
    if not _if_owned(connection, job, owner, state="succeeded", ended=now(connection), **outcome):
        raise Aborted("The job was cancelled, or has passed to another server.")


def fail(connection: Connection, job: str, owner: str, error: VicinalError) -> None:
    stored = api.JobError(code=error.code, message=str(error), column=error.column, row=error.row)
    outcome = {"error": stored.SerializeToString(), "request": b""}
    _if_owned(connection, job, owner, state="failed", ended=now(connection), **outcome)


def cancel(connection: Connection, job: str) -> Job:
    update = jobs.update().where(jobs.c.id == job, jobs.c.state.in_(UNFINISHED))
    connection.execute(update.values(state="cancelled", ended=now(connection), request=b""))
    return get(connection, job)


def forget_old(connection: Connection) -> None:
    connection.execute(jobs.delete().where(jobs.c.ended < now(connection) - KEPT_SECONDS))
