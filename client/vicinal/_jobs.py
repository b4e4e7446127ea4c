"""A training that runs on the server."""

import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from vicinal._progress import progress_bar
from vicinal._records import Model, to_model
from vicinal._transport import Transport
from vicinal.errors import Cancelled, DeadlineExceeded, NotFound, VicinalError, error_for
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import optional

_UNFINISHED = ("queued", "running")


class Job:
    """Its attributes are as of the last `refresh`, `wait` or `cancel`.

    `state` is "queued", "running", "succeeded", "failed" or "cancelled", and `progress` goes from 0 to 1.
    """

    id: str
    name: str
    state: str
    progress: float
    attempts: int
    created: datetime
    version: int | None
    error: VicinalError | None

    def __init__(self, message: api.Job, transport: Transport, saw: Callable[[str, int], None]) -> None:
        self._transport, self._saw = transport, saw
        self._update(message)

    def __repr__(self) -> str:
        return f"Job(id={self.id!r}, name={self.name!r}, state={self.state!r}, progress={self.progress:.2f})"

    def refresh(self) -> "Job":
        return self._update(self._transport.call("GetJob", api.JobRequest(id=self.id)))

    def cancel(self) -> "Job":
        """Stop it, unless it has already ended. A cancelled job registers nothing."""
        return self._update(self._transport.call("CancelJob", api.JobRequest(id=self.id)))

    def wait(self, timeout: float | None = None) -> Model:
        """The trained model, or the job's error raised. If `timeout` passes, the job goes on."""
        started = time.monotonic()
        with progress_bar(f"Training {self.name}") as show:

            def follow(messages: Iterator[api.Job]) -> api.Job:
                for message in messages:
                    show(self._update(message).progress)
                    if self.state in _UNFINISHED and timeout is not None and time.monotonic() - started >= timeout:
                        raise DeadlineExceeded(f"Job {self.id} is still {self.state} after {timeout:g} s.")
                return message

            ended = self._transport.receive("WatchJob", api.JobRequest(id=self.id), follow)
        if self.state != "succeeded":
            raise self.error or Cancelled(f"Job {self.id} was cancelled.")
        if not ended.HasField("model"):
            raise NotFound(f"Job {self.id} registered {self.name}:{self.version}, which has since been deleted.")
        return to_model(ended.model)

    def _update(self, message: api.Job) -> "Job":
        self.id, self.name, self.state = message.id, message.name, message.state
        self.progress, self.attempts = message.progress, message.attempts
        self.created, self.version = message.created.ToDatetime(UTC), optional(message, "version")
        failure = optional(message, "error")
        self.error = failure and error_for(
            failure.code, failure.message, optional(failure, "column"), optional(failure, "row")
        )
        self._saw(message.name, message.model.revision)
        return self
