"""A stream of small updates to a large model, through the SDK and a server."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import milliseconds, row, start_table, take_turns
from tests.support.servers import Server


def seconds_for(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure(width, folder):
    rng, db = np.random.default_rng(0), Path(folder, "bench.db")
    points, queries = rng.normal(size=(1_100_000, width)), rng.normal(size=(300_000 // width**2, width))
    labels = points[:, 0] > 0
    with Server(f"sqlite:///{db}") as server, server.client() as client:

        def train(name, rows):
            client.train(name, points[:rows], labels[:rows], params={"scale": "none"}, validation=None)
            client.predict(name, queries[:1])

        def add(start):
            client.add_rows("live", points[start : start + 100], labels[start : start + 100])
            client.predict("live", queries[:1])

        train("small", 100_000)
        train("fresh", len(points))
        again = seconds_for(lambda: train("live", 1_000_000))
        time.sleep(2)
        size, memory = db.stat().st_size, server.memory()
        adding = [seconds_for(lambda start=start: add(start)) for start in range(1_000_000, len(points), 100)]
        size, memory = db.stat().st_size - size, server.memory() - memory
        row(
            width,
            "Add 100 rows and answer, to training again",
            milliseconds(statistics.mean(adding)),
            milliseconds(again),
            f"{again / statistics.mean(adding):.0f}x faster",
        )
        for call in (client.predict, client.neighbors):
            seconds, found = take_turns(
                {name: lambda name=name, call=call: call(name, queries) for name in ("live", "fresh")}, 9
            )
            assert found["live"].to_pandas().equals(found["fresh"].to_pandas())
            row(
                width,
                f"`{call.__name__}` after 1,000 updates, to a fresh build",
                *map(milliseconds, seconds.values()),
                f"{seconds['live'] / seconds['fresh']:.2f}x",
            )
        loads = {"live": [], "fresh": []}
        for turn in range(6):
            server.kill()
            server.start()
            client.predict("small", queries[:1])  # so that neither pays for loading the kernels
            for name, times in sorted(loads.items(), reverse=bool(turn % 2)):
                times.append(seconds_for(lambda name=name: client.predict(name, queries[:1])))
        live, fresh = (statistics.median(times) for times in loads.values())
        row(width, "Reload, to a fresh build's", milliseconds(live), milliseconds(fresh), f"{live / fresh:.2f}x")
        row(
            width,
            "Each update, all versions kept: database; memory",
            f"{size / 1e6:.0f} kB; {memory / 1e6:.0f} kB",
            f"its rows: {(8 * width + 4) / 10:.1f} kB",
            "",
        )


def main():
    start_table("Updates to a model of 1M rows", "Columns", "Work", "Updated", "Compared with", "Ratio")
    for width in (3, 8):
        with tempfile.TemporaryDirectory() as folder:
            measure(width, folder)
