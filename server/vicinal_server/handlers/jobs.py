"""The handlers that follow and cancel jobs, and the functions by which other handlers queue one and wait for it."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from vicinal.errors import Cancelled, NotFound, Unavailable, VicinalError, error_for
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import optional
from vicinal_server.core.refs import Ref, check_name, check_text, page_number
from vicinal_server.handlers.backend import Backend
from vicinal_server.messages import incoming, outgoing
from vicinal_server.registry import queue, requests, uploads, versions

_POLL_SECONDS = 0.1
# WatchJob promises a message each second, and may notice only a poll or two late that one is due.
_HEARTBEAT_SECONDS = 1 - 2 * _POLL_SECONDS
_PAGE_SIZE = 100


def get_job(backend: Backend, request: api.JobRequest) -> api.Job:
    """Describe a job. If it has succeeded, this replica serves by its result before it says so."""
    with backend.database.read() as connection:
        job = queue.get(connection, check_text(request.id, "A job's id"))
        message = outgoing.from_job(job)
        if job.state != "succeeded":
            return message
        with suppress(NotFound):
            entry = versions.entry(connection, Ref(job.name, job.version))
            message.model.CopyFrom(outgoing.from_entry(entry))
    backend.routes.catch_up(job.name, job.revision)
    return message


def watch_job(backend: Backend, request: api.JobRequest) -> Iterator[api.Job]:
    """Yield a job's state whenever it changes, and at least once a second, until it has ended."""
    runner = backend.runner
    last_sent = None
    last_sent_time = 0.0
    while True:
        changes_seen = runner.ended_count
        job = get_job(backend, request)
        if job != last_sent or time.monotonic() - last_sent_time > _HEARTBEAT_SECONDS:
            last_sent = job
            last_sent_time = time.monotonic()
            yield job
        if job.state not in queue.UNFINISHED:
            return
        if backend.stopped.is_set():
            raise Unavailable(f"The server is stopping. Job {job.id} goes on when one is back.")
        with runner.job_ended:
            if runner.ended_count == changes_seen:
                runner.job_ended.wait(_POLL_SECONDS)


def list_jobs(backend: Backend, request: api.ListJobsRequest) -> api.ListJobsResponse:
    if request.state:
        incoming.one_of(request.state, queue.STATES, "job state")
    if request.name:
        check_name(request.name)
    with backend.database.read() as connection:
        jobs = queue.page(connection, request.name, request.state, page_number(request.page_token), _PAGE_SIZE)
    token = str(jobs[-1].number) if len(jobs) == _PAGE_SIZE else ""
    return api.ListJobsResponse(jobs=map(outgoing.from_job, jobs), next_page_token=token)


def cancel_job(backend: Backend, request: api.JobRequest) -> api.Job:
    with backend.database.write() as connection:
        job = queue.cancel(connection, check_text(request.id, "A job's id"))
    uploads.discard(backend.database, job.upload)
    return get_job(backend, request)


def enqueue(backend: Backend, kind: str, name: str, request: Any) -> api.Job:
    """Queue a job for a request, once however often that is sent. It has an `upload_id`, or a training's `table`."""
    stored_request = request
    inline_part = None
    if isinstance(request, api.TrainRequest):
        # The rows are kept as an upload, and not in the job's own row.
        stored_request = api.TrainRequest()
        stored_request.CopyFrom(request)
        stored_request.ClearField("data")
        if request.HasField("table"):
            inline_part = api.UploadRequest(table=request.table).SerializeToString()
    serialized_request = stored_request.SerializeToString()

    def add(connection: Connection) -> str:
        if inline_part is None:
            upload_id = uploads.take(connection, check_text(request.upload_id, "`upload_id`"))
        else:
            upload_id = uploads.put(connection, inline_part)
        return queue.add(connection, kind, name, serialized_request, upload_id)

    job_id = requests.write_once(backend.database, request, add)
    # If this fails, the next poll takes the job.
    with suppress(VicinalError):
        backend.runner.claim_jobs()
    return get_job(backend, api.JobRequest(id=job_id))


def wait_for_model(backend: Backend, job_id: str) -> api.Model:
    """Wait for a job, and return the version that it registered, or raise the error that it failed with."""
    for job in watch_job(backend, api.JobRequest(id=job_id)):
        if job.HasField("model"):
            return job.model
    if job.state == "failed":
        error = job.error
        raise error_for(error.code, error.message, optional(error, "column"), optional(error, "row"))
    if job.state == "cancelled":
        raise Cancelled(f"Job {job.id} was cancelled.")
    raise NotFound(f"Job {job.id} registered {job.name}:{job.version}, which has since been deleted.")
