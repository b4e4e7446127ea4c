"""The choice of a thread for a call, and the shedding of load, without a server."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from tests.support.fuzzing import mangled
from vicinal.wire.arrow import declared_rows, write_ipc
from vicinal_models.compute import pacing
from vicinal_server.scheduling.backlog import Backlog, WorkItem
from vicinal_server.scheduling.compute_pool import ComputePool
from vicinal_server.serving.demand import demand_of


def test_a_call_that_overruns_leaves_the_event_loop_and_is_not_tried_there_again():
    demand = demand_of("Predict", 1, 100)
    loaded = SimpleNamespace(costs={demand: 1e-6})
    attempts = 0

    def endless():
        nonlocal attempts
        attempts += 1
        while True:
            pacing.checkpoint()

    async def try_three_times():
        pool = ComputePool(max_calls=100, max_threads=1)
        return [pool.try_on_event_loop(endless, loaded, demand) for _ in range(3)]

    # The pool sets this thread's pace, which must not outlast the test.
    with pacing.paced_by(pacing.UNPACED):
        assert asyncio.run(try_three_times()) == [None] * 3
    assert attempts == 1


def test_a_flood_of_batches_is_shed_but_other_flows_and_small_calls_get_in():
    backlog = Backlog(max_calls=100)
    flood = WorkItem("flood", request_bytes=100, is_batch=True, expected_seconds=10)
    for _ in range(100):
        if backlog.accepts(flood):
            backlog.add(flood)
    assert not backlog.accepts(flood)
    assert backlog.accepts(flood._replace(flow="other"))
    assert backlog.accepts(WorkItem("small", request_bytes=100, is_batch=False, expected_seconds=0.001))
    backlog.remove(flood)
    assert backlog.accepts(flood)


def test_the_rows_of_arrow_data_are_counted_from_its_headers():
    table = pa.table({"x": [1.0, 2.0, 3.0], "c": pa.array(list("aba")).dictionary_encode()})
    assert declared_rows(write_ipc(pa.concat_tables([table] * 2))) == 6
    assert declared_rows(write_ipc(pa.table({"x": pa.Array.from_buffers(pa.null(), 10**9, [None])}))) == 10**9
    assert declared_rows(write_ipc(pa.concat_tables([table] * 1000))) is None
    rng = np.random.default_rng(0)
    for _ in range(2000):
        assert (declared_rows(bytes(mangled(write_ipc(table), rng))) or 0) >= 0
