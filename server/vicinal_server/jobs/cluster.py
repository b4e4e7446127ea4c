"""This module runs a job's fits on a Dask cluster. Dask runs whatever reaches it, so its network must be private."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import distributed

from vicinal.errors import FailedPrecondition, ResourceExhausted
from vicinal_models.core.context import Context, Executor
from vicinal_models.core.errors import DataWarning
from vicinal_models.storage.record import VERSION

_CONNECT_TIMEOUT_SECONDS = 20


class _Opaque:
    """This wrapper hides a value from Dask, which would otherwise rebuild tuples and call what they start with."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _TaskOutcome(NamedTuple):
    """This is a task's result or its error. An error is not raised, since Dask would log the values that it quotes."""

    result: Any = None
    warnings: Sequence[DataWarning] = ()
    error: Exception | None = None


class _TaskCancelled(Exception):
    """This stops a task whose job has ended."""


class DaskExecutor(Executor):
    """This executor runs each item as a task on a Dask cluster."""

    def __init__(self, client: distributed.Client) -> None:
        self._client = client
        self.slots = max(sum(client.nthreads().values()), 1)

    def map[T](self, work: Callable[[Any, Context], T], items: Sequence[Any], context: Context) -> list[T]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # `work` holds the table. As a task of its own, it is sent only once, and survives a worker's death.
            shared_work = self._client.submit(_identity, _Opaque(work), pure=False)
            tasks = []
            for item in items:
                arguments = _Opaque((item, context.seed, context.objective))
                tasks.append(self._client.submit(_run_task, shared_work, arguments, VERSION, pure=False))
        try:
            for completed, _ in enumerate(distributed.as_completed(tasks, loop=self._client.loop), start=1):
                context.report(completed / len(tasks))
            outcomes: list[_TaskOutcome] = [task.result() for task in tasks]
        except distributed.KilledWorker:
            raise ResourceExhausted(
                "A task killed several of the cluster's workers. They may need more memory."
            ) from None
        finally:
            self._client.cancel([shared_work, *tasks])

        for outcome in outcomes:
            if outcome.error is not None:
                raise outcome.error
            context.warnings += outcome.warnings
        return [outcome.result for outcome in outcomes]


@contextmanager
def connect(address: str) -> Iterator[DaskExecutor]:
    """Connect to the scheduler at `address`, and wait until it has a worker."""
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise FailedPrecondition(f"The training cluster at {address} cannot be reached: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT_SECONDS)
        except TimeoutError:
            raise FailedPrecondition(f"The training cluster at {address} has no workers.") from None
        yield DaskExecutor(client)


def _identity(value: _Opaque) -> _Opaque:
    return value


def _run_task(work: _Opaque, arguments: _Opaque, server_version: str) -> _TaskOutcome:
    """Apply the work to one item. This runs on a Dask worker."""
    if server_version != VERSION:
        message = f"The cluster has Vicinal {VERSION}, and the server {server_version}. Install the same."
        return _TaskOutcome(error=FailedPrecondition(message))
    item, seed, objective = arguments.value
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def stop_if_cancelled(_fraction: float) -> None:
        # When a job is cancelled, its process is killed, and the scheduler then cancels its tasks.
        if task.state == "cancelled":
            raise _TaskCancelled

    context = Context(seed, stop_if_cancelled, objective)
    try:
        result = work.value(item, context)
    except _TaskCancelled:
        raise
    except Exception as error:
        return _TaskOutcome(error=error)
    return _TaskOutcome(result, context.warnings)
