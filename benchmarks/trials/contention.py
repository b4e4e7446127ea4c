"""Large writes to one name, beside small writes to another."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.trials.load import repeating
from tests.support.models import LINE
from tests.support.servers import Server


def contending_updates(db, rows, postgres):
    """Two large updates at once, in a stream of small ones on the same name. Meanwhile another name is tagged."""
    rng, waits = np.random.default_rng(0), []
    with Server(db, job_workers=2) as server, server.client(timeout=600) as client:
        client.train("other", LINE, "y")
        client.train("m", rng.random((100, 4)), None)
        client.add_rows("m", rng.random((1, 4)))
        tables = [rng.random((rows, 4), np.float32) for _ in range(2)]

        def unrelated_write():
            started = time.perf_counter()
            client.set_tags("other:1", {"writes": str(len(waits))})
            waits.append(time.perf_counter() - started)
            time.sleep(0.05)

        def small_update():
            client.add_rows("m", rng.random((1, 4)))
            time.sleep(0.2)

        started = time.perf_counter()
        with repeating(unrelated_write, small_update) as counts, ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda table: client.add_rows("m", table).version, tables))
            seconds = time.perf_counter() - started
        assert client.get_model("m").rows == 101 + 2 * rows + counts[1], "an update was lost"
    return (
        f"2 updates of {rows:,} rows and {counts[1]} small ones in {seconds:.0f} s; "
        f"the longest of {len(waits)} unrelated writes took {max(waits):.2f} s"
    )
