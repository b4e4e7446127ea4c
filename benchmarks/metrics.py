"""The other metrics, radius queries and mixed tables: through the SDK, against scikit-learn in process."""

import tempfile

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.timing import row, start_table, take_turns, versus
from tests.support.data import public_arrays, public_table
from tests.support.servers import Server
from vicinal_models.compute.parallel import THREADS

KM = 6371.0088
TWO_WAYS = ("kd_tree", "brute")


def same_distances(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6)


def race(title, ours, peers, same):
    ours()
    seconds, results = take_turns({"vicinal": ours, **peers}, 3)
    for name in peers:
        same(results["vicinal"], results[name])
    row(title, *versus(seconds.pop("vicinal"), seconds))


def by_metric(client, title, points, queries, params, algorithms, **options):
    client.train("m", points, None, params=params)
    unit, convert = (KM, np.radians) if params["metric"] == "haversine" else (1, np.asarray)
    peers = {
        each: NearestNeighbors(algorithm=each, metric=params["metric"], n_jobs=THREADS, **options).fit(convert(points))
        for each in algorithms
    }
    race(
        title,
        lambda: client.neighbors("m", queries).distances,
        {name: lambda peer=peer: peer.kneighbors(convert(queries))[0] * unit for name, peer in peers.items()},
        same_distances,
    )
    return peers


def main():
    rng = np.random.default_rng(0)
    houses = public_arrays("california_housing")[0]
    houses, asked = np.split(rng.permutation(houses / houses.std(0)), [15_000])
    cities, places = np.split(rng.permutation(public_arrays("geonames_cities")[0]), [125_000])
    start_table("Other metrics, through the SDK", "Work", "Vicinal", "scikit-learn in process", "Ratio")
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(f"sqlite:///{folder}/b.db") as server,
        server.client() as client,
    ):
        for metric in ("manhattan", "chebyshev"):
            by_metric(client, f"{metric}, California housing", houses, asked, {"metric": metric}, TWO_WAYS)
        for power in (3, 1.5):
            params = {"metric": "minkowski", "p": power}
            by_metric(client, f"minkowski, p={power}", houses, asked, params, ["kd_tree"], p=power)
        # scikit-learn's quickest way is a Euclidean search of whitened rows.
        whiten = np.linalg.cholesky(np.linalg.inv(np.cov(houses.T)))
        client.train("m", houses, None, params={"metric": "mahalanobis"})
        whitened = {each: NearestNeighbors(algorithm=each, n_jobs=THREADS).fit(houses @ whiten) for each in TWO_WAYS}
        race(
            "mahalanobis",
            lambda: client.neighbors("m", asked).distances,
            {name: lambda peer=peer: peer.kneighbors(asked @ whiten)[0] for name, peer in whitened.items()},
            same_distances,
        )
        digits = [public_arrays(f"zip.{part}")[0] for part in ("train", "test")]
        by_metric(client, "cosine, zip", *digits, {"metric": "cosine"}, ["brute"])
        by_metric(client, "manhattan, zip", *digits, {"metric": "manhattan"}, ["brute"])
        params = {"metric": "haversine", "coordinates": "lat_lon"}
        tree = by_metric(client, "haversine, GeoNames", cities, places, params, ["ball_tree"])["ball_tree"]
        race(
            "Within 20 km, GeoNames",
            lambda: client.neighbors("m", places, radius=20).ids,
            {"ball_tree": lambda: tree.radius_neighbors(np.radians(places), 20 / KM, sort_results=True)[1]},
            lambda ours, theirs: np.testing.assert_equal(list(map(len, ours)), list(map(len, theirs))),
        )

        people, others = (public_table(f"adult.{part}").to_pandas() for part in ("train", "test"))
        client.train("adult", people, "target")
        features = people.drop(columns="target")
        text = (OneHotEncoder(sparse_output=False), list(features.select_dtypes(exclude="number")))
        pipeline = make_pipeline(make_column_transformer(text, remainder=StandardScaler()), KNeighborsClassifier())
        pipeline.fit(features, people.target)
        race(
            "Predict on adult's mixed columns",
            lambda: client.predict("adult", others).values,
            {"one-hot, brute": lambda: pipeline.predict(others)},
            lambda ours, theirs: np.testing.assert_array_less(np.mean(ours != theirs), 0.001),
        )
