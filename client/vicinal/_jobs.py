"""`Job` is the caller's handle on a training that runs on the server."""

import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from vicinal._model import Model
from vicinal._progress import progress_bar
from vicinal._records import to_model
from vicinal._transport import ClientTransport
from vicinal.errors import Cancelled, DeadlineExceeded, NotFound, VicinalError, error_for
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import optional

_UNFINISHED_STATES = ("queued", "running")


class Job:
    """A training that runs on the server. Its attributes are as of the last `refresh`, `wait` or `cancel`.

    `state` is "queued", "running", "succeeded", "failed" or "cancelled", and `progress` goes from 0 to 1. A job that
    succeeded has the `version` that it registered, and one that failed has its `error`.
    """

    id: str
    name: str
    state: str
    progress: float
    attempts: int
    created: datetime
    version: int | None
    error: VicinalError | None

    def __init__(self, message: api.Job, transport: ClientTransport, note_revision: Callable[[str, int], None]) -> None:
        self._transport = transport
        self._note_revision = note_revision
        self._update(message)

    def __repr__(self) -> str:
        return f"Job(id={self.id!r}, name={self.name!r}, state={self.state!r}, progress={self.progress:.2f})"

    def refresh(self) -> Job:
        """Fetch the job's state from the server, and return this `Job`."""
        self._update(self._transport.call("GetJob", api.JobRequest(id=self.id)))
        return self

    def cancel(self) -> Job:
        """Stop the job, unless it has already ended, and return this `Job`. A cancelled job registers nothing."""
        self._update(self._transport.call("CancelJob", api.JobRequest(id=self.id)))
        return self

    def wait(self, timeout: float | None = None) -> Model:
        """Wait for the job to end, and return the trained `Model`. If the job failed, raise its error.

        If `timeout` seconds pass first, this raises `DeadlineExceeded`, and the job goes on.
        """
        started = time.monotonic()
        with progress_bar(f"Training {self.name}") as show_progress:

            def follow_to_end(messages: Iterator[api.Job]) -> api.Job:
                for message in messages:
                    self._update(message)
                    show_progress(self.progress)
                    is_overdue = timeout is not None and time.monotonic() - started >= timeout
                    if is_overdue and self.state in _UNFINISHED_STATES:
                        raise DeadlineExceeded(f"Job {self.id} is still {self.state} after {timeout:g} s.")
                return message

            last_message = self._transport.receive("WatchJob", api.JobRequest(id=self.id), follow_to_end)
        if self.state != "succeeded":
            raise self.error or Cancelled(f"Job {self.id} was cancelled.")
        if not last_message.HasField("model"):
            raise NotFound(f"Job {self.id} registered {self.name}:{self.version}, which has since been deleted.")
        return to_model(last_message.model)

    def _update(self, message: api.Job) -> None:
        self.id = message.id
        self.name = message.name
        self.state = message.state
        self.progress = message.progress
        self.attempts = message.attempts
        self.created = message.created.ToDatetime(UTC)
        self.version = optional(message, "version")
        if message.HasField("error"):
            failure = message.error
            self.error = error_for(failure.code, failure.message, optional(failure, "column"), optional(failure, "row"))
        else:
            self.error = None
        self._note_revision(message.name, message.model.revision)
