"""The parts behind fair sharing, each alone: the queue for cores, the event loop's guard, and reading in pieces."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import grpc
import numpy as np
import pyarrow as pa
import pytest
from google.protobuf.message import DecodeError

import vicinal
from tests.server.rpc.test_limits import mangled
from vicinal.v1 import model_service_pb2 as api
from vicinal.v1.model_service_pb2_grpc import ModelServiceStub
from vicinal.wire.arrow import declared_rows, write_ipc
from vicinal.wire.tables import write_table
from vicinal_models.compute import pacing
from vicinal_server.rpc import parsing
from vicinal_server.rpc.cores import Cores, Turn
from vicinal_server.rpc.threads import Computing
from vicinal_server.serving.demand import demand_of


def test_flows_take_turns_and_each_is_first_come_first_served():
    cores, started = Cores(1), []
    turns = {name: Turn(cores, cores, name[0]) for name in ("a1", "a2", "a3", "b1", "b2")}
    for name, turn in turns.items():
        turn.begin(partial(started.append, name))
    turns["a2"].stop()
    turns["a1"].running_since -= 1000
    for place in range(4):
        turns[started[place]].rest()
    assert started == ["a1", "b1", "b2", "a3"]
    assert (cores.free, cores.waiting) == (1, 0)


def test_a_running_call_gives_way_at_a_checkpoint_and_can_be_stopped_while_paused():
    cores, running, passed = Cores(1), threading.Event(), threading.Event()
    long, short = Turn(cores, cores, "long"), Turn(cores, cores, "short")

    def endless():
        with long.on_this_thread():
            while True:
                pacing.checkpoint()
                running.set()

    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(endless)
        try:
            assert running.wait(60)
            short.begin(passed.set)
            assert passed.wait(60)
        finally:
            long.stop()
        assert isinstance(work.exception(60), pacing.Stopped)
    short.rest()
    assert (cores.free, cores.waiting) == (1, 0)


def test_a_wrong_guess_leaves_the_event_loop_and_is_not_repeated():
    demand, begun = demand_of("Predict", 1, 100), []
    loaded = SimpleNamespace(costs={demand: 1e-6})

    def endless(*_):
        begun.append(True)
        while True:
            pacing.checkpoint()

    async def use():
        computing = Computing(100, 1)
        return [computing.at_once(endless, None, loaded, demand) for _ in range(3)]

    with pacing.paced_by(pacing.UNPACED):
        assert asyncio.run(use()) == [None] * 3
    assert len(begun) == 1


def test_arrow_rows_are_counted_from_the_headers():
    table = pa.table({"x": [1.0, 2.0, 3.0], "c": pa.array(list("aba")).dictionary_encode()})
    assert declared_rows(write_ipc(pa.concat_tables([table] * 2))) == 6
    assert declared_rows(write_ipc(pa.table({"x": pa.Array.from_buffers(pa.null(), 10**9, [None])}))) == 10**9
    assert declared_rows(write_ipc(pa.concat_tables([table] * 1000))) is None
    rng = np.random.default_rng(0)
    for _ in range(2000):
        assert (declared_rows(bytes(mangled(write_ipc(table), rng))) or 0) >= 0


@pytest.mark.parametrize("cells", [[[1.5, "a", None, 7, True]] * 40, np.ones((20, 5))], ids=["rows", "matrix"])
def test_parsing_in_chunks_agrees_with_protobuf(monkeypatch, cells):
    monkeypatch.setattr(parsing, "PIECE_BYTES", 30)
    request = api.PredictRequest(ref="m", probabilities=True, interval=0.5, min_revision=300)
    write_table(request.table, tuple("abcde"), cells)
    parse, rng, whole = parsing.parser(api.PredictRequest), np.random.default_rng(0), request.SerializeToString()
    assert parse(whole) == request
    for _ in range(1500):
        data = bytes(mangled(whole, rng))
        try:
            expected = api.PredictRequest.FromString(data)
        except DecodeError:
            with pytest.raises(vicinal.InvalidArgument):
                parse(data)
        else:
            assert parse(data).SerializeToString() == expected.SerializeToString()


def test_a_large_table_of_plain_rows_is_answered_like_its_matrix(server, remote, name):
    points = np.random.default_rng(0).normal(size=(20_000, 4))
    remote.train(name, points[:500], points[:500, 0], params={"k": 3}, validation=None)
    request = api.PredictRequest(ref=name)
    write_table(request.table, None, points.tolist())
    with grpc.insecure_channel(server.address) as channel:
        reply = ModelServiceStub(channel).Predict(request)
    assert [each.value.number for each in reply.predictions] == remote.predict(name, points).values.tolist()
