"""The client for asyncio. Each call runs `Client`'s own call on a thread, so that the two cannot differ."""

import asyncio
import math
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial, wraps
from typing import Any, Concatenate, Self

from vicinal._calls.base import Ref
from vicinal._cancellation import Cancellation
from vicinal._client import Client
from vicinal._jobs import Job
from vicinal._model import Model
from vicinal._predictions import Prediction
from vicinal._security import FilePath
from vicinal.errors import Cancelled, DeadlineExceeded

# Runs blocking work on a thread, and returns its future.
RunOnThread = Callable[[Callable[[], Any]], "asyncio.Future[Any]"]

_MAX_THREADS = 64
_WAIT_SLICE_SECONDS = 1
# Stands for the end of an iterator, since a future cannot carry StopIteration.
_END: Any = object()


class AsyncJob:
    """A `Job` for asyncio. It has the same attributes, and its `refresh`, `cancel` and `wait` are awaited."""

    def __init__(self, job: Job, run: RunOnThread) -> None:
        self._job = job
        self._run = run

    def __getattr__(self, name: str) -> Any:
        return getattr(self._job, name)

    def __repr__(self) -> str:
        return f"Async{self._job!r}"

    async def refresh(self) -> Self:
        await self._run(self._job.refresh)
        return self

    async def cancel(self) -> Self:
        await self._run(self._job.cancel)
        return self

    async def wait(self, timeout: float | None = None) -> Model:
        """Wait for the job to end, and return the trained `Model`, as `Job.wait` does."""
        clock = asyncio.get_running_loop().time
        deadline = math.inf if timeout is None else clock() + timeout
        while True:
            # Waiting in slices lets other calls have the threads now and then, however many jobs are awaited.
            seconds = min(_WAIT_SLICE_SECONDS, deadline - clock())
            try:
                return await self._run(partial(self._job.wait, seconds))
            except DeadlineExceeded as error:
                if error is self._job.error:
                    raise
                if clock() >= deadline:
                    raise DeadlineExceeded(f"Job {self.id} is still {self.state} after {timeout:g} s.") from None


class AsyncResults[T]:
    """The items that a call gives. Iterate over them with `async for`, or await them for a list."""

    def __init__(self, items: Iterator[T], run: RunOnThread) -> None:
        self._items = items
        self._run = run

    async def __aiter__(self) -> AsyncIterator[T]:
        while (item := await self._run(partial(next, self._items, _END))) is not _END:
            yield item

    def __await__(self) -> Generator[Any, None, list[T]]:
        return self._run(partial(list, self._items)).__await__()


def _make_async[**P, T](
    call: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]]:
    """Turn a method of `Client` into a method of `AsyncClient` that has the same signature and docstring."""

    @wraps(call)
    async def method(self: AsyncClient, /, *arguments: P.args, **options: P.kwargs) -> T:
        return await self._run(partial(call, self._client, *arguments, **options))

    return method


class AsyncClient:
    """The client for asyncio. It has the same arguments and calls as `Client`, for `async with` and `await`.

    Cancelling the task that awaits a call cancels that call. `list_models`, `list_jobs` and `predict_stream` give
    their items to `async for`, or as a list to `await`.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._open(Client(*arguments, **options))

    @classmethod
    def local(cls, folder: FilePath) -> Self:
        """Return a client that needs no server, as `Client.local` does."""
        client = cls.__new__(cls)
        client._open(Client.local(folder))
        return client

    def _open(self, client: Client) -> None:
        self._client = client
        self._threads = ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="vicinal-client")

    def _run[T](self, work: Callable[[], T], cancellation: Cancellation | None = None) -> asyncio.Future[T]:
        """Do the work on a thread. Cancelling the future cancels its RPCs."""
        scope = cancellation or Cancellation()

        def pass_on_cancellation(done: asyncio.Future[T]) -> None:
            if done.cancelled():
                scope.cancel()

        future = asyncio.get_running_loop().run_in_executor(self._threads, scope.run, work)
        future.add_done_callback(pass_on_cancellation)
        return future

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def train(self, name: str, data: Any, target: Any, **options: Any) -> Model:
        """Train a new version and return its `Model`, as `Client.train` does. Cancelling the task cancels the job."""
        upload = Cancellation()
        starting = self._run(partial(self._client.start_training, name, data, target, **options), upload)
        try:
            # The shield keeps `starting` alive after a cancellation, since only it can tell which job to cancel.
            job = await asyncio.shield(starting)
            return await AsyncJob(job, self._run).wait()
        except asyncio.CancelledError:
            upload.cancel()
            # If the upload was cut short, there is no job.
            with suppress(Cancelled):
                job = await starting
                await self._run(job.cancel)
            raise

    async def retrain(self, ref: Ref, data: Any, **changes: Any) -> Model:
        """Train a new version with the settings of `ref`, as `Client.retrain` does."""
        name, settings = await self._run(partial(self._client._retraining_settings, ref, data, changes))
        return await self.train(name, data, **settings)

    async def start_training(self, name: str, data: Any, target: Any, **options: Any) -> AsyncJob:
        """Queue a training without waiting for it, as `Client.start_training` does."""
        job = await self._run(partial(self._client.start_training, name, data, target, **options))
        return AsyncJob(job, self._run)

    async def get_job(self, id: str) -> AsyncJob:
        """Return the job that has this `id`, as `Client.get_job` does."""
        job = await self._run(partial(self._client.get_job, id))
        return AsyncJob(job, self._run)

    def list_jobs(self, name: str | None = None, **filters: Any) -> AsyncResults[AsyncJob]:
        """List the last week's jobs, as `Client.list_jobs` does."""
        jobs = _fetch_lazily(partial(self._client.list_jobs, name, **filters))
        return AsyncResults((AsyncJob(job, self._run) for job in jobs), self._run)

    def list_models(self, name: str | None = None, **filters: Any) -> AsyncResults[Model]:
        """List the registry's versions, as `Client.list_models` does."""
        return AsyncResults(_fetch_lazily(partial(self._client.list_models, name, **filters)), self._run)

    def predict_stream(
        self, ref: Ref, batches: Iterable[Any] | AsyncIterable[Any], **options: Any
    ) -> AsyncResults[Prediction]:
        """Predict batches over one call, as `Client.predict_stream` does. `batches` may be an async iterable."""
        if isinstance(batches, AsyncIterable):
            batches = _to_blocking_iterator(aiter(batches), asyncio.get_running_loop())
        # One RPC gives all the answers, so cancelling the wait for any of them ends it.
        run = partial(self._run, cancellation=Cancellation())
        return AsyncResults(self._client.predict_stream(ref, batches, **options), run)

    close = _make_async(Client.close)
    predict = _make_async(Client.predict)
    predict_file = _make_async(Client.predict_file)
    explain = _make_async(Client.explain)
    evaluate = _make_async(Client.evaluate)
    compare = _make_async(Client.compare)
    report = _make_async(Client.report)
    neighbors = _make_async(Client.neighbors)
    add_rows = _make_async(Client.add_rows)
    remove_rows = _make_async(Client.remove_rows)
    get_model = _make_async(Client.get_model)
    delete_model = _make_async(Client.delete_model)
    set_alias = _make_async(Client.set_alias)
    rollback = _make_async(Client.rollback)
    remove_alias = _make_async(Client.remove_alias)
    history = _make_async(Client.history)
    set_tags = _make_async(Client.set_tags)
    set_retention = _make_async(Client.set_retention)
    export_model = _make_async(Client.export_model)
    import_model = _make_async(Client.import_model)
    list_algorithms = _make_async(Client.list_algorithms)
    create_key = _make_async(Client.create_key)
    list_keys = _make_async(Client.list_keys)
    revoke_key = _make_async(Client.revoke_key)
    is_ready = _make_async(Client.is_ready)


def _fetch_lazily[T](fetch: Callable[[], Iterable[T]]) -> Iterator[T]:
    """Put off a call until its first item is needed, so that it is made on a thread and not on the event loop."""
    yield from fetch()


def _to_blocking_iterator[T](items: AsyncIterator[T], loop: asyncio.AbstractEventLoop) -> Iterator[T]:
    """Let a thread iterate over items that an async iterator makes on the event loop."""

    async def next_item() -> Any:
        return await anext(items, _END)

    while (item := asyncio.run_coroutine_threadsafe(next_item(), loop).result()) is not _END:
        yield item
