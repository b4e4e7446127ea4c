"""These tests cover `AsyncClient`, prediction streams, and the cancelling of calls."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vicinal
from tests.support.models import LINE, slow
from tests.support.servers import Server, wait_for


def test_the_async_client_has_every_call_of_the_client():
    def public_names(client_class):
        return {name for name in dir(client_class) if not name.startswith("_")}

    assert public_names(vicinal.AsyncClient) == public_names(vicinal.Client)


def test_the_async_client_trains_predicts_lists_and_streams(server, name):
    async def batches():
        for x in (0, 12):
            yield [[x]]

    async def use():
        async with vicinal.AsyncClient(server.address) as client:
            model = await client.train(name, LINE, "y", params={"k": 1})
            answers = await asyncio.gather(*(client.predict(name, [[x % 2 * 12]]) for x in range(200)))
            assert [answer.values[0] for answer in answers] == ["low", "high"] * 100
            assert [each async for each in client.list_models(name)] == await client.list_models(name) == [model]
            assert [each.values[0] async for each in client.predict_stream(name, batches())] == ["low", "high"]
            with pytest.raises(vicinal.NotFound):
                await client.get_model(f"{name}:9")

    asyncio.run(use())


def test_cancelling_the_task_cancels_the_job(server, name):
    async def use():
        async with vicinal.AsyncClient(server.address) as client:
            training = asyncio.create_task(client.train(name, **slow(30)))
            while not (jobs := await client.list_jobs(name)):
                await asyncio.sleep(0.02)
            with pytest.raises(vicinal.DeadlineExceeded):
                await jobs[0].wait(0)
            training.cancel()
            await asyncio.wait([training])
            assert (await jobs[0].refresh()).state == "cancelled"

    asyncio.run(use())


def test_a_stream_answers_in_order_until_the_first_error(client, name):
    client.train(name, LINE, "y", params={"k": 1})
    answers = client.predict_stream(name, ([[x % 2 * 12]] for x in range(300)), probabilities=True)
    assert [(each.values[0], each.probabilities.max()) for each in answers] == [("low", 1), ("high", 1)] * 150
    for bad, words in [([["twelve"]], "'twelve' is not a number"), (object(), "cannot be a object")]:
        stream = client.predict_stream(name, [[[0]], bad, [[0]]])
        assert next(stream).values == ["low"]
        with pytest.raises(vicinal.InvalidArgument, match=words):
            next(stream)


@pytest.mark.slow
@pytest.mark.parametrize("call", ["import", "add_rows"])
def test_a_call_whose_job_is_cancelled_is_not_retried(tmp_path, name, call):
    """The server runs no jobs, so the call waits until its job is cancelled. A retrying client would never end."""
    db = f"sqlite:///{tmp_path}/vicinal.db"
    points = np.random.default_rng(0).normal(size=(400_000, 4))
    with vicinal.Client.local(tmp_path) as local:
        local.train(name, points[:20], points[:20, 0], params={"k": 1}, validation=None)
        local.export_model(name, tmp_path / "model")
    with (
        ThreadPoolExecutor(1) as pool,
        Server(db, job_workers=0) as server,
        server.client(retry_seconds=600) as client,
    ):
        if call == "import":
            waiting = pool.submit(client.import_model, tmp_path / "model")
        else:
            waiting = pool.submit(client.add_rows, name, points, points[:, 0])
        wait_for(lambda: list(client.list_jobs(state="queued")))[0].cancel()
        assert isinstance(waiting.exception(60), vicinal.Cancelled)
