"""Exact 5-NN batches in many dimensions, against oneDAL, scikit-learn and FAISS flat."""

import tempfile
from functools import partial

import faiss
import numpy as np
import sklearn.neighbors
import sklearnex.neighbors

from benchmarks.timing import milliseconds, row, start_table, take_turns, versus
from tests.support.data import fashion_mnist, public_arrays
from tests.support.models import fit
from tests.support.servers import Server
from vicinal_models.compute.parallel import THREADS
from vicinal_models.core.table import RawTable
from vicinal_models.serving.searching import find_neighbors


def data_sets():
    yield "Fashion-MNIST", fashion_mnist("train")[0], fashion_mnist("t10k")[0][:2000]
    for name in ("zip", "satellite", "spambase", "vowel"):
        points, queries = (public_arrays(f"{name}.{part}")[0] for part in ("train", "test"))
        if name == "spambase":
            points, queries = points / points.std(0), queries / points.std(0)
        yield name, points, queries
    yield (
        "Japanese vowels' frames",
        *(public_arrays(f"japanese_vowels.{part}")[0][:, -12:] for part in ("train", "test")),
    )
    rng = np.random.default_rng(0)
    for rows, width in [(100_000, 16), (50_000, 64), (20_000, 256)]:
        yield "noise", rng.normal(size=(rows, width)), rng.normal(size=(2000, width))


def peers(points, queries):
    found = {}
    for name, library in [("oneDAL", sklearnex.neighbors), ("scikit-learn", sklearn.neighbors)]:
        for algorithm in ("brute", "kd_tree") if points.shape[1] < 64 and len(points) < 10_000 else ("brute",):
            model = library.NearestNeighbors(n_neighbors=5, algorithm=algorithm, n_jobs=THREADS).fit(points)
            found[f"{name}, {algorithm}"] = lambda model=model: model.kneighbors(queries)[0]
    flat = faiss.IndexFlatL2(points.shape[1])
    flat.add(points)
    return found | {"FAISS flat": lambda: np.sqrt(flat.search(queries, 5)[0])}


def main():
    start_table(
        "Exact 5-NN in many dimensions",
        "Data",
        "Index",
        "Vicinal",
        "Fastest peer",
        "Ratio",
        "Through the SDK",
        "One query",
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(f"sqlite:///{folder}/bench.db") as server,
        server.client() as client,
    ):
        for name, *arrays in data_sets():
            # float32 is the peers' quickest; Vicinal gives the same rows' float64 distances.
            points, queries = (np.ascontiguousarray(array, np.float32) for array in arrays)
            model = fit(points, None)
            client.train("wide", points, None)
            contenders = peers(points, queries) | {
                "vicinal": lambda model=model, queries=queries: (
                    find_neighbors(model, RawTable(None, queries), 5).distances
                ),
                "sdk": partial(lambda queries: client.neighbors("wide", queries).distances, queries),
                "one": lambda model=model, queries=queries: [
                    find_neighbors(model, RawTable(None, each[None]), 5) for each in queries[:50]
                ],
            }
            take_turns({name: contenders[name] for name in ("vicinal", "sdk")}, 1)
            seconds, distances = take_turns(contenders, 3 if points.size > 10**6 * 3 else 9)
            del distances["one"]
            tolerance = {"rtol": 2e-3, "atol": 2e-3 * np.abs(points).max()}
            for peer, found in distances.items():
                if not np.allclose(found, distances["vicinal"], **tolerance):
                    assert peer == "oneDAL, kd_tree", f"{peer} gives other distances"
                    print(f"<!-- {peer} misses neighbours on {name}, and is left out -->")
                    del seconds[peer]
            ours, sdk, one = (seconds.pop(each) for each in ("vicinal", "sdk", "one"))
            shape = f"{name}, {len(points):,} x {points.shape[1]}, {len(queries):,} queries"
            row(shape, model.record.details["index"], *versus(ours, seconds), milliseconds(sdk), milliseconds(one / 50))
