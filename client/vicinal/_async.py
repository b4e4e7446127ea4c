"""The client for asyncio. Each call runs `Client`'s own on a thread, so that the two cannot differ."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from vicinal._answers import Prediction
from vicinal._calls.base import Ref
from vicinal._cancelling import Cancellation
from vicinal._client import Client
from vicinal._jobs import Job
from vicinal._records import Model
from vicinal._security import FilePath
from vicinal.errors import Cancelled, DeadlineExceeded

P = ParamSpec("P")
T = TypeVar("T")
Run = Callable[[Callable[[], Any]], "asyncio.Future[Any]"]

_CALLS_AT_ONCE = 64
_END: Any = object()


class AsyncJob:
    """A `Job`, whose calls are awaited."""

    def __init__(self, job: Job, run: Run) -> None:
        self._job, self._run = job, run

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
        """It waits a second at a time, so that many waiters leave the threads to other calls now and then."""
        clock = asyncio.get_running_loop().time
        end = clock() + (float("inf") if timeout is None else timeout)
        while True:
            try:
                return await self._run(partial(self._job.wait, min(1, end - clock())))
            except DeadlineExceeded as error:
                if error is self._job.error:
                    raise
                if clock() >= end:
                    raise DeadlineExceeded(f"Job {self.id} is still {self.state} after {timeout:g} s.") from None


class Listing(Generic[T]):
    """Iterate over it with `async for`, or await it for a list."""

    def __init__(self, items: Iterator[T], run: Run) -> None:
        self._items, self._run = items, run

    async def __aiter__(self) -> AsyncIterator[T]:
        while (item := await self._run(partial(next, self._items, _END))) is not _END:
            yield item

    def __await__(self) -> Generator[Any, None, list[T]]:
        return self._run(partial(list, self._items)).__await__()


def _awaited(
    call: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(call)
    async def method(self: "AsyncClient", /, *arguments: P.args, **options: P.kwargs) -> T:
        return await self._run(partial(call, self._client, *arguments, **options))

    return method


class AsyncClient:
    """`Client`, with the same arguments and calls, for `async with` and `await`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._open(Client(*arguments, **options))

    @classmethod
    def local(cls, folder: FilePath) -> Self:
        client = cls.__new__(cls)
        client._open(Client.local(folder))
        return client

    def _open(self, client: Client) -> None:
        self._client, self._threads = client, ThreadPoolExecutor(_CALLS_AT_ONCE, thread_name_prefix="vicinal-client")

    def _run(self, work: Callable[[], T], cancellation: Cancellation | None = None) -> "asyncio.Future[T]":
        """Do the work on a thread. Cancelling the future cancels its RPCs."""
        own = cancellation or Cancellation()
        future = asyncio.get_running_loop().run_in_executor(self._threads, own.run, work)
        future.add_done_callback(lambda _: own.cancel() if future.cancelled() else None)
        return future

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def train(self, name: str, data: Any, target: Any, **options: Any) -> Model:
        """Cancelling the task cancels the job."""
        upload = Cancellation()
        starting = self._run(partial(self._client.start_training, name, data, target, **options), upload)
        try:
            return await AsyncJob(await asyncio.shield(starting), self._run).wait()
        except asyncio.CancelledError:
            upload.cancel()
            # If the upload was cut short, there is no job.
            with suppress(Cancelled):
                await self._run((await starting).cancel)
            raise

    async def retrain(self, ref: Ref, data: Any, **changes: Any) -> Model:
        name, settings = await self._run(partial(self._client._settings_like, ref, data, changes))
        return await self.train(name, data, **settings)

    async def start_training(self, name: str, data: Any, target: Any, **options: Any) -> AsyncJob:
        return AsyncJob(await self._run(partial(self._client.start_training, name, data, target, **options)), self._run)

    async def get_job(self, id: str) -> AsyncJob:
        return AsyncJob(await self._run(partial(self._client.get_job, id)), self._run)

    def list_jobs(self, name: str | None = None, **filters: Any) -> Listing[AsyncJob]:
        jobs = _when_first_asked(partial(self._client.list_jobs, name, **filters))
        return Listing((AsyncJob(job, self._run) for job in jobs), self._run)

    def list_models(self, name: str | None = None, **filters: Any) -> Listing[Model]:
        return Listing(_when_first_asked(partial(self._client.list_models, name, **filters)), self._run)

    def predict_stream(
        self, ref: Ref, batches: Iterable[Any] | AsyncIterable[Any], **options: Any
    ) -> Listing[Prediction]:
        if isinstance(batches, AsyncIterable):
            batches = _blocking(aiter(batches), asyncio.get_running_loop())
        # One RPC gives all the answers, so cancelling the wait for any of them ends it.
        run = partial(self._run, cancellation=Cancellation())
        return Listing(self._client.predict_stream(ref, batches, **options), run)

    close = _awaited(Client.close)
    predict = _awaited(Client.predict)
    predict_file = _awaited(Client.predict_file)
    explain = _awaited(Client.explain)
    evaluate = _awaited(Client.evaluate)
    compare = _awaited(Client.compare)
    report = _awaited(Client.report)
    neighbors = _awaited(Client.neighbors)
    add_rows = _awaited(Client.add_rows)
    remove_rows = _awaited(Client.remove_rows)
    get_model = _awaited(Client.get_model)
    delete_model = _awaited(Client.delete_model)
    set_alias = _awaited(Client.set_alias)
    rollback = _awaited(Client.rollback)
    remove_alias = _awaited(Client.remove_alias)
    history = _awaited(Client.history)
    set_tags = _awaited(Client.set_tags)
    set_retention = _awaited(Client.set_retention)
    export_model = _awaited(Client.export_model)
    import_model = _awaited(Client.import_model)
    list_algorithms = _awaited(Client.list_algorithms)
    create_key = _awaited(Client.create_key)
    list_keys = _awaited(Client.list_keys)
    revoke_key = _awaited(Client.revoke_key)
    is_ready = _awaited(Client.is_ready)


def _when_first_asked(fetch: Callable[[], Iterable[T]]) -> Iterator[T]:
    """So that the call is made on a thread, and not on the event loop."""
    yield from fetch()


def _blocking(items: AsyncIterator[T], loop: asyncio.AbstractEventLoop) -> Iterator[T]:
    async def following() -> Any:
        return await anext(items, _END)

    while (item := asyncio.run_coroutine_threadsafe(following(), loop).result()) is not _END:
        yield item
