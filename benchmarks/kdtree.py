"""The kd-tree against nanoflann, pykdtree, SciPy and scikit-learn: in process, and through a server."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import napf
import numpy as np
import pykdtree.kdtree
import scipy.spatial
import sklearn.neighbors

from benchmarks.timing import row, start_table, take_turns, versus
from tests.support.data import public_arrays
from tests.support.models import memory, packed
from tests.support.servers import Server
from vicinal_models.algorithms.neighbors.knn import Knn
from vicinal_models.compute.parallel import THREADS
from vicinal_models.core.state import unpack
from vicinal_models.core.table import RawTable
from vicinal_models.data.batches import Batch
from vicinal_models.data.encoding import Encoder
from vicinal_models.features.steps import FeaturePipeline
from vicinal_models.serving.model import Model
from vicinal_models.serving.searching import find_neighbors
from vicinal_models.serving.warming import warm_up

K = 10
QUERIES = 100_000
PARAMS = {"k": K, "scale": "none", "metric": "euclidean"}


def data_sets():
    rng = np.random.default_rng(0)
    yield "1M x 3 normal", rng.normal(size=(1_000_000, 3)), rng.normal(size=(QUERIES, 3))
    yield "200k x 8 normal", rng.normal(size=(200_000, 8)), rng.normal(size=(QUERIES, 8))
    cities = rng.permutation(public_arrays("geonames_cities")[0])
    yield "GeoNames cities, 145k x 2", cities, cities[:QUERIES] + rng.normal(0, 0.1, (QUERIES, 2))
    houses = public_arrays("california_housing")[0]
    houses = (houses - houses.mean(0)) / houses.std(0)
    yield "California housing, 21k x 8", houses, rng.choice(houses, QUERIES) + rng.normal(0, 0.1, (QUERIES, 8))


def peer_builders(points):
    """Each gives a function from queries to distances. Every peer runs with a small and a large leaf."""

    def nanoflann(leaf):
        tree = napf.KDT(points, leaf_size=leaf, nthread=THREADS)
        return lambda queries: tree.knn_search(queries, K, THREADS)[0]

    def pykd(leaf):
        tree = pykdtree.kdtree.KDTree(points, leafsize=leaf)
        return lambda queries: tree.query(queries, K)[0]

    def scipy_tree(leaf):
        tree = scipy.spatial.KDTree(points, leaf, compact_nodes=False, balanced_tree=False)
        return lambda queries: tree.query(queries, K, workers=THREADS)[0]

    def scikit(leaf):
        tree = sklearn.neighbors.KDTree(points, leaf)

        def query(queries):
            with ThreadPoolExecutor(THREADS) as pool:
                parts = pool.map(lambda part: tree.query(part, K)[0], np.array_split(queries, THREADS))
                return np.concatenate(list(parts))

        return query

    peers = {"nanoflann": nanoflann, "pykdtree": pykd, "SciPy": scipy_tree, "scikit-learn": scikit}
    return {f"{name}, leaf {leaf}": partial(build, leaf) for name, build in peers.items() for leaf in (16, 32)}


def compare(points, queries, client):
    labels = np.arange(len(points)) % 3
    manifest, segments = packed(points, labels, params=PARAMS)
    record, state = manifest.record, unpack(manifest.state.levels["algorithm"], segments.get)
    state["cases"] = Batch(points.astype(np.float64), labels.astype(np.int32), np.arange(len(points)))

    def build():
        predictor = Knn(Knn.Params.parse(record.params), record.columns, record.make_task(), state)
        return Model(record, Encoder(record.columns), FeaturePipeline((), record.columns, {}), predictor, None)

    warm_up(build())
    built, trees = take_turns({"vicinal": build, **peer_builders(points)}, rounds=3)
    model = trees.pop("vicinal")
    client.train("bench", points, labels, params=PARAMS, validation=None)
    client.neighbors("bench", queries)

    # All the peers run a tenth of the queries, and the three fastest go on.
    trial, _ = take_turns({name: partial(query, queries[::10].copy()) for name, query in trees.items()}, rounds=1)
    contenders = {name: partial(trees[name], queries) for name in sorted(trial, key=trial.get)[:3]}
    contenders["vicinal"] = lambda: find_neighbors(model, RawTable(None, queries), K).distances
    contenders["sdk"] = lambda: client.neighbors("bench", queries).distances
    seconds, distances = take_turns(contenders)
    for name, found in distances.items():
        found = np.sqrt(found) if name.startswith("nanoflann") else found
        np.testing.assert_allclose(found, distances["vicinal"], rtol=1e-5 if points.dtype == np.float32 else 1e-12)
    ours, through_sdk = seconds.pop("vicinal"), seconds.pop("sdk")
    return {
        "Queries in process": versus(ours, seconds),
        "Queries through the SDK and a server, against peers in process": versus(through_sdk, seconds),
        "Build": versus(built.pop("vicinal"), built),
    }, memory(model) / (2 * points.size * 8 + 16 * len(points))


def main():
    results, memory = {}, {}
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(f"sqlite:///{folder}/bench.db") as server,
        server.client() as client,
    ):
        for name, points, queries in data_sets():
            for kind in ("float32", "float64"):
                results[name, kind], memory[name] = compare(points.astype(kind), queries.astype(kind), client)
    for title in next(iter(results.values())):
        start_table(title, "Data", "Input", "Vicinal", "Fastest peer", "Ratio")
        for key, cells in results.items():
            row(*key, *cells[title])
    start_table("A loaded model's memory", "Data", "Share of (2 x its rows as float64 + 16 bytes a row)")
    for name, share in memory.items():
        row(name, f"{share:.0%}")
