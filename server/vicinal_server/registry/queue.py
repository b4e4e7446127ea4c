"""This module is the job queue, which all replicas share.

A replica claims a job under a new owner token, and keeps it for as long as its heartbeats renew the lease. If the lease
expires, another replica claims the job and runs it again. The token is a fencing token: only the current owner can
finish a job, and it does so in the transaction that adds the job's version. So a job never adds more than one.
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

# A row of the table `jobs`.
Job = Row[Any]

UNFINISHED = ("queued", "running")
FINISHED = ("succeeded", "failed", "cancelled")
STATES = UNFINISHED + FINISHED

_MAX_UNFINISHED = 200
_MAX_ATTEMPTS = 3
_RETENTION_SECONDS = 7 * 24 * 3600


def count_unfinished(connection: Connection) -> dict[str, int]:
    """Count the jobs in each of the unfinished states."""
    query = sa.select(jobs.c.state, sa.func.count()).where(jobs.c.state.in_(UNFINISHED)).group_by(jobs.c.state)
    counts = dict.fromkeys(UNFINISHED, 0)
    for state, count in connection.execute(query):
        counts[state] = count
    return counts


def check_capacity(connection: Connection) -> None:
    """Raise `ResourceExhausted` if the queue is full."""
    waiting = sum(count_unfinished(connection).values())
    if waiting >= _MAX_UNFINISHED:
        raise ResourceExhausted(f"{waiting} jobs are waiting, which is the limit. Try again when some have ended.")


def add(connection: Connection, kind: str, name: str, request: bytes, upload: str) -> str:
    """Queue a job, and return its id. `request` is the serialized message, and `upload` is the id of its input."""
    check_capacity(connection)
    job_id = uuid.uuid4().hex[:16]
    insert = jobs.insert().values(
        id=job_id,
        kind=kind,
        name=name,
        request=request,
        upload=upload,
        state="queued",
        progress=0,
        attempts=0,
        created=now(connection),
    )
    connection.execute(insert)
    return job_id


def get(connection: Connection, job_id: str) -> Job:
    job = connection.execute(jobs.select().where(jobs.c.id == job_id)).first()
    if job is None:
        raise NotFound(f"There is no job {quote(job_id)}. Jobs are kept for a week after they end.")
    return job


def page(connection: Connection, name: str, state: str, before: int, size: int) -> list[Job]:
    """List up to `size` jobs with numbers below `before`, newest first. A filter that is "" or 0 allows any job."""
    query = jobs.select()
    if name:
        query = query.where(jobs.c.name == name)
    if state:
        query = query.where(jobs.c.state == state)
    if before:
        query = query.where(jobs.c.number < before)
    return list(connection.execute(query.order_by(jobs.c.number.desc()).limit(size)))


def peek(connection: Connection, running_here: list[str]) -> Job | None:
    """Return the oldest job that is queued or whose lease has expired, other than those that this process runs."""
    is_queued = jobs.c.state == "queued"
    is_abandoned = (jobs.c.state == "running") & (jobs.c.lease_until < now(connection))
    query = jobs.select().where(is_queued | is_abandoned, jobs.c.id.not_in(running_here))
    return connection.execute(query.order_by(jobs.c.number).limit(1)).first()


def claim(connection: Connection, running_here: list[str], lease_seconds: float) -> Job | None:
    """Lease the next job under a new owner token, and return it. Jobs that have used up their attempts fail instead."""
    job = peek(connection, running_here)
    while job is not None and job.attempts >= _MAX_ATTEMPTS:
        fail(connection, job.id, job.owner, Aborted(f"The job's server died {job.attempts} times. Start it again."))
        job = peek(connection, running_here)
    if job is None:
        return None
    update = jobs.update().where(jobs.c.id == job.id)
    update = update.values(
        state="running",
        owner=uuid.uuid4().hex,
        attempts=job.attempts + 1,
        progress=0,
        lease_until=now(connection) + lease_seconds,
    )
    return connection.execute(update.returning(*jobs.c)).one()


def renew_lease(connection: Connection, job_id: str, owner: str, lease_seconds: float, progress: float) -> bool:
    """Extend a job's lease and store its progress. Return False if it has ended, or has passed to another owner."""
    return _update_if_owned(connection, job_id, owner, lease_until=now(connection) + lease_seconds, progress=progress)


def release(connection: Connection, job_id: str, owner: str) -> None:
    """Put a job back in the queue, as at a shutdown. The interrupted run does not count as an attempt."""
    _update_if_owned(connection, job_id, owner, state="queued", progress=0, attempts=jobs.c.attempts - 1)


def succeed(connection: Connection, job_id: str, owner: str, name: str, version: int, revision: int) -> None:
    """Record the version that a job made. If the owner has lost the job, raise `Aborted` to roll the version back."""
    outcome = {"name": name, "version": version, "revision": revision, "progress": 1}
    if not _update_if_owned(connection, job_id, owner, **_final_columns(connection, "succeeded"), **outcome):
        raise Aborted("The job was cancelled, or has passed to another server.")


def fail(connection: Connection, job_id: str, owner: str, error: VicinalError) -> None:
    """Record why a job failed, unless the owner has lost it."""
    message = api.JobError(code=error.code, message=str(error), column=error.column, row=error.row)
    _update_if_owned(
        connection, job_id, owner, **_final_columns(connection, "failed"), error=message.SerializeToString()
    )


def cancel(connection: Connection, job_id: str) -> Job:
    """Cancel a job unless it has ended, and return it. Its owner notices at the next heartbeat."""
    update = jobs.update().where(jobs.c.id == job_id, jobs.c.state.in_(UNFINISHED))
    connection.execute(update.values(**_final_columns(connection, "cancelled")))
    return get(connection, job_id)


def delete_expired(connection: Connection) -> None:
    """Delete the finished jobs that are past their retention period."""
    connection.execute(jobs.delete().where(jobs.c.ended < now(connection) - _RETENTION_SECONDS))


def _final_columns(connection: Connection, state: str) -> dict[str, Any]:
    """Return the values that end a job. Its request is no longer needed, and is cleared."""
    return {"state": state, "ended": now(connection), "request": b""}


def _update_if_owned(connection: Connection, job_id: str, owner: str, /, **values: Any) -> bool:
    """Update a job if it is running under this owner, and tell whether it was."""
    update = jobs.update().where(jobs.c.id == job_id, jobs.c.owner == owner, jobs.c.state == "running")
    return connection.execute(update.values(**values)).rowcount > 0
