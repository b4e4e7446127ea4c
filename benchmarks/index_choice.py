"""How well `index="auto"` chooses."""

import numpy as np

from benchmarks.timing import milliseconds, row, start_table, take_turns
from tests.support.data import public_arrays
from tests.support.models import fit, neighbors


def data_sets():
    rng = np.random.default_rng(1)
    for rows in (3000, 30_000, 500_000):
        for width in (6, 9, 12, 16):
            yield f"noise, {rows:,} x {width}", rng.normal(size=(rows + 1000, width))
    for rank in (3, 6, 10):
        surface = np.sin(rng.normal(size=(101_000, rank)) @ rng.normal(size=(rank, 48)) / rank)
        yield f"a surface of {rank} dimensions, 100,000 x 48", surface
    for name in ("california_housing", "satellite.train", "spambase.train", "zip.train"):
        points = rng.permutation(public_arrays(name)[0])
        yield name, points / points.std(0)


def main():
    start_table("Choosing the index: 1,000 queries", "Data", "kd-tree", "Scan", "Chosen", "To the quicker")
    for name, points in data_sets():
        queries, points = points[:1000], points[1000:]
        models = {index: fit(points, None, params={"index": index}) for index in ("kdtree", "scan")}
        seconds, _ = take_turns(
            {index: lambda model=model, queries=queries: neighbors(model, queries) for index, model in models.items()}
        )
        chosen = fit(points, None).record.details["index"]
        row(name, *map(milliseconds, seconds.values()), chosen, f"{seconds[chosen] / min(seconds.values()):.1f}x")
