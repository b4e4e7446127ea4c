"""Work stops when its caller leaves, and no call waits for another's whole batch. benchmarks/trials has the times.

The heavy calls here would take many minutes, so a test that waited for one would pass its hang limit.
"""

import asyncio
from contextlib import contextmanager

import grpc
import numpy as np
import pyarrow as pa
import pytest

import vicinal
from tests.support.calls import evaluation, method, processor_seconds, seconds_until_idle, tensors
from tests.support.models import LINE
from tests.support.servers import Server, wait_for
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import write_table

POINTS = np.random.default_rng(0).normal(size=(200_000, 4))
SLOW = {"k": "all", "weights": "distance"}


def request_for(cells, request_class=api.PredictRequest, ref="slow", **fields):
    request = request_class(ref=ref, **fields)
    write_table(request.table, None, cells)
    return request


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('sharing')}/v.db"


@pytest.fixture(scope="module")
def busy(db):
    """A server with three models.

    `slow` weighs 200,000 rows for each prediction, a search of `wide` can prune no rows, and `line` is quick.
    """
    with Server(db) as server, server.client() as client:
        client.train("slow", POINTS, POINTS[:, 0] > 0, params=SLOW, validation=None)
        wide = POINTS.reshape(-1, 20)
        client.train("wide", wide, wide[:, 0] > 0, params={"k": 5, "metric": "minkowski", "p": 3}, validation=None)
        client.train("line", LINE, "y", params={"k": 1})
        for ref, row in [("slow", POINTS[:1]), ("wide", wide[:1]), ("line", [[0]])]:
            client.explain(ref, row)
        client.evaluate("slow", POINTS[:2], [True, False])
        yield server


@pytest.fixture
def channel(busy):
    with grpc.insecure_channel(busy.address) as channel:
        yield channel


@contextmanager
def until_working(server):
    """After the block, wait until the server is computing the calls that it started."""
    before = processor_seconds(server)
    yield
    wait_for(lambda: processor_seconds(server) > before + 0.4)


HEAVY = {
    "Predict": lambda: request_for(POINTS[:60_000]),
    "PredictStream": lambda: request_for(POINTS[:60_000]),
    "Neighbors": lambda: request_for(POINTS.reshape(-1, 20) + 0.5, api.NeighborsRequest, "wide"),
    "Explain": lambda: request_for(POINTS.reshape(-1, 20)[:20_000] + 0.5, api.ExplainRequest, "wide"),
    "Evaluate": lambda: evaluation("slow", POINTS[:60_000]),
    "ModelInfer": lambda: tensors("slow", POINTS[:60_000]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", HEAVY)
def test_small_calls_overtake_heavy_ones_which_stop_when_cancelled(busy, channel, name):
    request = HEAVY[name]()
    with until_working(busy):
        heavy = [method(channel, name)(request) for _ in range(8)]
    for cells in ([[0.0]], np.zeros((1, 1)), pa.table({"x": [0.0]}), np.zeros((500, 1))):
        method(channel, "Predict")(request_for(cells, ref="line"), timeout=30).result()
    method(channel, "ModelInfer")(tensors("line", np.zeros((1, 1))), timeout=30).result()
    # A call to the busy model overtakes its batches too.
    method(channel, "Predict")(request_for(POINTS[:1]), timeout=30).result()
    assert all(call.cancel() for call in heavy)
    seconds_until_idle(busy)
    assert "Unexpected" not in busy.log()


def test_work_stops_at_its_deadline(busy, channel):
    calls = [method(channel, "Predict")(HEAVY["Predict"](), timeout=1) for _ in range(6)]
    assert {call.code() for call in calls} == {grpc.StatusCode.DEADLINE_EXCEEDED}
    seconds_until_idle(busy)


def test_cheap_searches_do_not_put_a_slow_prediction_on_the_event_loop(busy, channel):
    with busy.client() as client:
        for _ in range(10):
            client.neighbors("slow", POINTS[:256], k=1)
        with until_working(busy):
            slow = method(channel, "Predict")(request_for(POINTS[:256]))
        assert client.predict("line", [[0]]).values == ["low"]
    assert slow.cancel()
    seconds_until_idle(busy)


def test_a_flood_of_batches_does_not_shut_out_other_calls(busy, channel):
    flood = [method(channel, "Predict")(request_for(POINTS[:2000])) for _ in range(95)]
    wait_for(lambda: sum(call.done() for call in flood) >= 45)
    assert {call.code() for call in flood if call.done()} == {grpc.StatusCode.UNAVAILABLE}
    for rows in (1, 500):
        method(channel, "Predict")(request_for(np.zeros((rows, 1)), ref="line"), timeout=30).result()
    for call in flood:
        call.cancel()
    seconds_until_idle(busy)


@pytest.mark.parametrize("call", ["predict", "evaluate", "stream"])
def test_cancelling_an_async_call_stops_its_work(busy, call):
    async def use():
        async with vicinal.AsyncClient(busy.address, timeout=None) as client:

            async def stream():
                await client.predict_stream("slow", [POINTS[:1], POINTS[:60_000]])

            calls = {
                "predict": lambda: client.predict("slow", POINTS),
                "evaluate": lambda: client.evaluate("slow", POINTS, POINTS[:, 0] > 0),
                "stream": stream,
            }
            before = processor_seconds(busy)
            task = asyncio.create_task(calls[call]())
            await asyncio.to_thread(wait_for, lambda: processor_seconds(busy) > before + 0.4)
            task.cancel()
            await asyncio.to_thread(seconds_until_idle, busy)
            assert task.cancelled()
            assert (await client.predict("line", [[0]])).values == ["low"]

    asyncio.run(use())


@pytest.mark.slow
def test_sigterm_does_not_wait_for_batches_past_the_drain(busy, db):
    with Server(db, drain_seconds=0.5) as server, grpc.insecure_channel(server.address) as channel:
        method(channel, "Predict")(request_for(POINTS[:1])).result()
        with until_working(server):
            calls = [method(channel, name)(HEAVY[name]()) for name in ("Predict", "PredictStream", "Evaluate")]
        assert server.stop() == 0
        assert grpc.StatusCode.OK not in {call.code() for call in calls}
