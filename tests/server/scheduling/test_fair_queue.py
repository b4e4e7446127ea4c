"""The queue for cores, without a server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from vicinal_models.compute import pacing
from vicinal_server.scheduling.fair_queue import CoreClaim, FairQueue


def test_flows_take_turns_and_each_is_first_come_first_served():
    queue = FairQueue(cores=1)
    started = []
    claims = {name: CoreClaim(queue, queue, flow=name[0]) for name in ("a1", "a2", "a3", "b1", "b2")}
    for name, claim in claims.items():
        claim.begin(partial(started.append, name))
    claims["a2"].stop()
    # Flow "a" now seems to have had the core for a long time.
    claims["a1"].running_since -= 1000
    for index in range(4):
        claims[started[index]].release()
    assert started == ["a1", "b1", "b2", "a3"]
    assert (queue.free, queue.waiting) == (1, 0)


def test_a_running_call_yields_its_core_at_a_checkpoint_and_can_be_stopped_while_paused():
    queue = FairQueue(cores=1)
    long = CoreClaim(queue, queue, flow="long")
    short = CoreClaim(queue, queue, flow="short")
    long_is_running = threading.Event()
    short_has_started = threading.Event()

    def endless():
        with long.on_this_thread():
            while True:
                pacing.checkpoint()
                long_is_running.set()

    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(endless)
        try:
            assert long_is_running.wait(60)
            short.begin(short_has_started.set)
            assert short_has_started.wait(60)
        finally:
            long.stop()
        assert isinstance(work.exception(60), pacing.Stopped)
    short.release()
    assert (queue.free, queue.waiting) == (1, 0)
