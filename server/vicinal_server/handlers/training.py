"""The calls that queue jobs, and follow them."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from vicinal.errors import Cancelled, InvalidArgument, NotFound, ResourceExhausted, Unavailable, VicinalError, error_for
from vicinal.support.settings import MIB
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import expanded_bytes
from vicinal.wire.values import optional
from vicinal_server.core.refs import Ref, check_name, check_tags, check_text, page_number
from vicinal_server.jobs.runner import JobRunner
from vicinal_server.messages import incoming, model_file, outgoing
from vicinal_server.registry import queue, requests, uploads, versions
from vicinal_server.registry.database import Database
from vicinal_server.serving.routes import Routes

_POLL_SECONDS = 0.1
_PAGE = 100


class JobCalls:
    def __init__(
        self, database: Database, routes: Routes, runner: JobRunner, closed: threading.Event, upload_bytes: int
    ) -> None:
        self._database, self._routes, self._runner, self._closed = database, routes, runner, closed
        self._upload_bytes = upload_bytes

    def Upload(self, parts: Iterable[api.UploadRequest]) -> api.UploadResponse:
        def checked() -> Iterator[bytes]:
            size = 0
            for number, part in enumerate(parts):
                if number == 0 and part.HasField("file"):
                    model_file.check_start(part.file)
                data = part.SerializeToString()
                size += max(len(data), expanded_bytes(part.table) if part.HasField("table") else 0)
                if max(size, part.total_bytes) > self._upload_bytes:
                    raise ResourceExhausted(
                        f"An upload may have at most {self._upload_bytes // MIB:,} MB, as sent and at 8 bytes a cell. "
                        "Send less, or raise the server's --upload-mb."
                    )
                yield data

        with self._database.read() as connection:
            queue.check_room(connection)
        return api.UploadResponse(upload_id=uploads.receive(self._database, checked()))

    def Train(self, request: api.TrainRequest) -> api.Model:
        return self._outcome(self.StartTraining(request).id)

    def StartTraining(self, request: api.TrainRequest) -> api.Job:
        if not request.WhichOneof("data"):
            raise InvalidArgument("Send the rows as `table`, or name an upload as `upload_id`.")
        try:
            check_name(request.name)
            check_tags(request.tags)
            check_text(request.actor, "`actor`")
            if request.alias:
                check_name(request.alias, "an alias")
            incoming.to_training_spec(request).check()
            wishes = api.TrainRequest()
            wishes.CopyFrom(request)
            wishes.ClearField("data")
        except Exception:
            self._drop_upload(request.upload_id)
            raise
        part = api.UploadRequest(table=request.table).SerializeToString() if request.HasField("table") else None
        return self._queue("train", request.name, request, wishes.SerializeToString(), part)

    def ImportModel(self, request: api.ImportModelRequest) -> api.Model:
        if request.name:
            check_name(request.name)
        return self.run("import", request.name, request)

    def run(self, kind: str, name: str, request: api.ImportModelRequest | api.AddRowsRequest) -> api.Model:
        """Queue a job on an upload, and wait for it."""
        return self._outcome(self._queue(kind, name, request, request.SerializeToString(), None).id)

    def GetJob(self, request: api.JobRequest) -> api.Job:
        with self._database.read() as connection:
            job = queue.get(connection, check_text(request.id, "A job's id"))
            message = outgoing.from_job(job)
            if job.state != "succeeded":
                return message
            with suppress(NotFound):
                message.model.CopyFrom(outgoing.from_entry(versions.entry(connection, Ref(job.name, job.version))))
        self._routes.catch_up(job.name, job.revision)
        return message

    def CancelJob(self, request: api.JobRequest) -> api.Job:
        with self._database.write() as connection:
            job = queue.cancel(connection, check_text(request.id, "A job's id"))
        uploads.discard(self._database, job.upload)
        return self.GetJob(request)

    def WatchJob(self, request: api.JobRequest) -> Iterator[api.Job]:
        sent, sent_at = None, 0.0
        while True:
            changes = self._runner.changes
            job = self.GetJob(request)
            if job != sent or time.monotonic() - sent_at > 1 - 2 * _POLL_SECONDS:
                sent, sent_at = job, time.monotonic()
                yield job
            if job.state not in queue.UNFINISHED:
                return
            if self._closed.is_set():
                raise Unavailable(f"The server is stopping. Job {job.id} goes on when one is back.")
            with self._runner.changed:
                if self._runner.changes == changes:
                    self._runner.changed.wait(_POLL_SECONDS)

    def ListJobs(self, request: api.ListJobsRequest) -> api.ListJobsResponse:
        state = request.state and incoming.one_of(request.state, queue.STATES, "job state")
        name = request.name and check_name(request.name)
        with self._database.read() as connection:
            jobs = queue.page(connection, name, state, page_number(request.page_token), _PAGE)
        token = str(jobs[-1].number) if len(jobs) == _PAGE else ""
        return api.ListJobsResponse(jobs=map(outgoing.from_job, jobs), next_page_token=token)

    def _queue(self, kind: str, name: str, request: Any, wishes: bytes, part: bytes | None) -> api.Job:
        def add(connection: Connection) -> str:
            if part is None:
                upload = uploads.take(connection, check_text(request.upload_id, "`upload_id`"))
            else:
                upload = uploads.put(connection, part)
            return queue.add(connection, kind, name, wishes, upload)

        job = requests.once(self._database, request, add)
        with suppress(VicinalError):
            self._runner.take_jobs()
        return self.GetJob(api.JobRequest(id=job))

    def _drop_upload(self, upload: str) -> None:
        """The rows of a refused training do not stay in the database."""
        with suppress(VicinalError):
            if check_text(upload, "`upload_id`"):
                with self._database.write() as connection:
                    uploads.take(connection, upload)
                uploads.discard(self._database, upload)

    def _outcome(self, job_id: str) -> api.Model:
        for job in self.WatchJob(api.JobRequest(id=job_id)):
            if job.HasField("model"):
                return job.model
        if job.state == "failed":
            error = job.error
            raise error_for(error.code, error.message, optional(error, "column"), optional(error, "row"))
        if job.state == "cancelled":
            raise Cancelled(f"Job {job.id} was cancelled.")
        raise NotFound(f"Job {job.id} registered {job.name}:{job.version}, which has since been deleted.")
