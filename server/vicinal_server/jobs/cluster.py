"""The executor for a Dask cluster. Dask runs whatever reaches its scheduler, so its network must be private."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import distributed

from vicinal.errors import FailedPrecondition, ResourceExhausted
from vicinal_models.core.context import Context, Executor
from vicinal_models.core.errors import DataWarning
from vicinal_models.storage.record import VERSION

T = TypeVar("T")

_WAIT_SECONDS = 20


class Cluster(Executor):
    def __init__(self, client: distributed.Client) -> None:
        self._client, self.slots = client, max(sum(client.nthreads().values()), 1)

    def map(self, work: Callable[[Any, Context], T], items: Sequence[Any], context: Context) -> list[T]:
        """The work holds the table. As a task of its own, it is sent once, and survives a worker's death."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = self._client.submit(_Sealed.same, _Sealed(work), pure=False)
            tasks = [
                self._client.submit(_run, shared, _Sealed((item, context.seed, context.objective)), VERSION, pure=False)
                for item in items
            ]
        try:
            for done, _ in enumerate(distributed.as_completed(tasks, loop=self._client.loop), 1):
                context.report(done / len(tasks))
            outcomes = [task.result() for task in tasks]
        except distributed.KilledWorker:
            raise ResourceExhausted(
                "A task killed several of the cluster's workers. They may need more memory."
            ) from None
        finally:
            self._client.cancel([shared, *tasks])
        for result, data_warnings in outcomes:
            if isinstance(result, Exception):
                raise result
            context.warnings += data_warnings
        return [result for result, _ in outcomes]


class _Sealed:
    """Keeps Dask from looking inside, where it would rebuild tuples and call what they start with."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def same(self) -> "_Sealed":
        return self


class _Released(Exception):
    pass


def _run(work: _Sealed, task: _Sealed, version: str) -> tuple[Any, list[DataWarning]]:
    """An error is returned and not raised, since Dask would log it with the values that it quotes."""
    if version != VERSION:
        return FailedPrecondition(f"The cluster has Vicinal {VERSION}, and the server {version}. Install the same."), []
    item, seed, objective = task.content
    worker = distributed.get_worker()
    state = worker.state.tasks[worker.get_current_task()]

    def report(fraction: float) -> None:
        # A cancelled job's process is killed, upon which the scheduler releases its tasks.
        if state.state == "cancelled":
            raise _Released

    context = Context(seed, report, objective)
    try:
        return work.content(item, context), context.warnings
    except _Released:
        raise
    except Exception as error:
        return error, []


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    try:
        client = distributed.Client(address, timeout=_WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise FailedPrecondition(f"The training cluster at {address} cannot be reached: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError:
            raise FailedPrecondition(f"The training cluster at {address} has no workers.") from None
        yield Cluster(client)
