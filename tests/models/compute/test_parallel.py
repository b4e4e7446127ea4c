"""The threads that share chunks of work, and the checkpoints between the chunks."""

import subprocess
import sys

import numpy as np
import pytest

from tests.support.models import fit, neighbors, probabilities
from vicinal_models.compute import parallel
from vicinal_models.compute.pacing import Pace, Stopped, paced_by


class CountingPace(Pace):
    """A pace that counts the checkpoints, and stops the work at a given one."""

    def __init__(self, stop_at=np.inf):
        self.checkpoints = 0
        self._stop_at = stop_at

    def checkpoint(self):
        self.checkpoints += 1
        if self.checkpoints >= self._stop_at:
            raise Stopped

    def has_spare_core(self):
        return False


def test_no_chunk_begins_after_a_stop():
    done = []
    with paced_by(CountingPace(4)), pytest.raises(Stopped):
        parallel.parallel_for(lambda start, _: done.append(start), 100, 10)
    assert done == [0, 10, 20]


def test_an_error_in_any_chunk_is_raised():
    for faulty in (0, 5, 19):
        with pytest.raises(ZeroDivisionError):
            parallel.parallel_for(lambda start, _, faulty=faulty: 1 / (start - faulty), 20, 1)


@pytest.mark.parametrize(("seconds", "later_size"), [(0, 6), (np.inf, 48)])
def test_timed_chunks_cover_the_range_and_follow_the_time(monkeypatch, seconds, later_size):
    monkeypatch.setattr(parallel, "CHUNK_SECONDS", seconds)
    chunks = []
    with paced_by(CountingPace()):
        parallel.parallel_for_timed(lambda start, stop: chunks.append(range(start, stop)), 1000, 48, first=12, unit=6)
    assert [each for chunk in chunks for each in chunk] == list(range(1000))
    assert len(chunks[0]) == 12
    assert {len(chunk) for chunk in chunks[1:-1]} == {later_size}


@pytest.mark.parametrize("params", [{"index": "scan"}, {"index": "kdtree"}, {"k": "all", "weights": "distance"}])
def test_a_search_in_the_shortest_chunks_gives_the_same_bits(monkeypatch, params):
    rng = np.random.default_rng(0)
    points = rng.integers(0, 4, (3000, 8)).astype(float)
    queries = rng.integers(0, 4, (500, 8)).astype(float)
    model = fit(points, rng.integers(0, 3, 3000), params={"k": 5} | params)

    def answers():
        return [probabilities(model, queries), *neighbors(model, queries, 7)[:3]]

    expected = answers()
    monkeypatch.setattr(parallel, "CHUNK_SECONDS", 0)
    pace = CountingPace()
    with paced_by(pace):
        for found, right in zip(answers(), expected, strict=True):
            np.testing.assert_array_equal(found, right)
    assert pace.checkpoints > 10


_FORKING = """
import os, signal, threading
from vicinal_models.compute.parallel import parallel_for

def on_two_threads():
    barrier = threading.Barrier(2, timeout=30)
    parallel_for(lambda *_: barrier.wait(), 2, 1)

# Often enough that the parent's pool has idle threads, which a child would count on.
for _ in range(20):
    on_two_threads()
if (child := os.fork()) == 0:
    signal.alarm(60)
    on_two_threads()
    os._exit(0)
raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_a_forked_child_has_helper_threads(monkeypatch):
    monkeypatch.setenv("VICINAL_THREADS", "2")
    subprocess.run([sys.executable, "-c", _FORKING], check=True, timeout=120)
