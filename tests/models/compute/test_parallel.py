"""Checkpoints between pieces of work, and the threads that share the pieces."""

import subprocess
import sys

import numpy as np
import pytest

from tests.support.models import fit, neighbors, probabilities
from vicinal_models.compute import parallel
from vicinal_models.compute.pacing import Pace, Stopped, paced_by


class Counting(Pace):
    """It stops the work at a given checkpoint."""

    def __init__(self, last=np.inf):
        self.seen, self._last = 0, last

    def checkpoint(self):
        self.seen += 1
        if self.seen >= self._last:
            raise Stopped

    def has_spare_core(self):
        return False


def test_no_piece_begins_after_a_stop():
    done = []
    with paced_by(Counting(4)), pytest.raises(Stopped):
        parallel.parallel_for(lambda start, _: done.append(start), 100, 10)
    assert done == [0, 10, 20]


def test_a_fault_in_any_piece_is_raised():
    for faulty in (0, 5, 19):
        with pytest.raises(ZeroDivisionError):
            parallel.parallel_for(lambda start, _, faulty=faulty: 1 / (start - faulty), 20, 1)


@pytest.mark.parametrize(("seconds", "later_size"), [(0, 6), (np.inf, 48)])
def test_timed_pieces_cover_the_range_and_follow_the_time(monkeypatch, seconds, later_size):
    monkeypatch.setattr(parallel, "CHUNK_SECONDS", seconds)
    pieces = []
    with paced_by(Counting()):
        parallel.parallel_for_timed(lambda start, stop: pieces.append(range(start, stop)), 1000, 48, first=12, unit=6)
    assert [each for piece in pieces for each in piece] == list(range(1000))
    assert len(pieces[0]) == 12
    assert {len(piece) for piece in pieces[1:-1]} == {later_size}


@pytest.mark.parametrize("params", [{"index": "scan"}, {"index": "kdtree"}, {"k": "all", "weights": "distance"}])
def test_a_search_in_the_shortest_pieces_gives_the_same_bits(monkeypatch, params):
    rng = np.random.default_rng(0)
    points, queries = rng.integers(0, 4, (3000, 8)).astype(float), rng.integers(0, 4, (500, 8)).astype(float)
    model = fit(points, rng.integers(0, 3, 3000), params={"k": 5} | params)

    def answers():
        return [probabilities(model, queries), *neighbors(model, queries, 7)[:3]]

    expected = answers()
    monkeypatch.setattr(parallel, "CHUNK_SECONDS", 0)
    with paced_by(pace := Counting()):
        for found, right in zip(answers(), expected, strict=True):
            np.testing.assert_array_equal(found, right)
    assert pace.seen > 10


_FORKING = """
import os, signal, threading
from vicinal_models.kernels import spread

def on_two_threads():
    meeting = threading.Barrier(2, timeout=30)
    spread(lambda *_: meeting.wait(), 2, 1)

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
