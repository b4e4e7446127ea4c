"""Adding and removing rows."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import vicinal
from tests.support import brute_force
from tests.support.servers import Server, wait_for
from tests.support.sql import count, sql

ONE_NEIGHBOR = {"k": 1, "scale": "none"}


def test_the_new_version_answers_at_once_and_the_old_as_before(client, name):
    old = client.train(name, {"x": [0, 9], "y": ["A", "A"]}, "y", params={"k": 1})
    new = client.add_rows(name, [{"x": 6, "y": "B"}])
    assert (new.version, new.parent, new.rows, new.ids, new.classes) == (2, 1, 3, [2], ["A", "B"])
    assert (new.metrics, new.metrics_version) == (old.metrics, 1)
    assert [client.predict(ref, [[5]]).values[0] for ref in (name, old)] == ["B", "A"]
    assert client.neighbors(name, [[4.5]], k=3).distances[0, -1] == 1  # still in the first scaling
    assert client.remove_rows(name, [2]).rows == 2
    assert client.predict(name, [[5]]).values[0] == "A"
    assert client.add_rows(name, np.array([[1.0], [2.0]]), ["C", None]).ids == [3]
    assert client.add_rows(name, np.array([[1.0]]), ["C"]).ids == [5]


def test_new_classes_and_categories_join_and_survive_an_export(client, name, tmp_path):
    client.train(name, {"tree": ["oak", "elm"], "y": ["m", "z"]}, "y", params=ONE_NEIGHBOR)
    client.add_rows(name, {"tree": ["ash", "fir"], "y": ["p", "a"]})
    client.export_model(client.remove_rows(name, [1]), tmp_path / "model")
    for ref in (name, client.import_model(tmp_path / "model", f"{name}-copy")):
        answer = client.predict(ref, {"tree": ["oak", "ash", "fir"]}, probabilities=True)
        assert (answer.values.tolist(), answer.warnings) == (["m", "p", "a"], [])
        assert (answer.classes.tolist(), answer.probabilities.argmax(axis=1).tolist()) == (list("ampz"), [1, 2, 0])
    assert client.add_rows(f"{name}-copy", {"tree": ["elm"], "y": ["z"]}).ids == [4]


def test_a_repeated_id_is_an_error_unless_it_replaces(remote, name):
    remote.train(name, {"key": ["b", "a"], "x": [0, 9], "note": ["old", None]}, None, id_column="key", keep=["note"])
    rows = {"key": ["c", "a"], "x": [5, 1], "note": ["new", "moved"]}
    with pytest.raises(vicinal.InvalidArgument, match=r"row 1 .*'a' is already the id"):
        remote.add_rows(name, rows)
    assert remote.add_rows(name, rows, replace=True).ids == ["c", "a"]
    found = remote.neighbors(name, [[9]], k=3, rows=True)
    assert found.rows.tolist() == [
        [
            {"key": "c", "x": 5, "note": "new"},
            {"key": "a", "x": 1, "note": "moved"},
            {"key": "b", "x": 0, "note": "old"},
        ]
    ]
    assert remote.neighbors(f"{name}:1", [[9]], k=1, rows=True).rows[0, 0] == {"key": "a", "x": 9, "note": None}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda client, name: client.add_rows(name, {"x": [1], "size": ["S"]}), "need the column 'y'"),
        (lambda client, name: client.add_rows(name, {"size": ["S"], "y": [1]}), "lacks .*'x'"),
        (lambda client, name: client.add_rows(name, {"x": ["a"], "size": ["S"], "y": [1]}), "'a' is not a number"),
        (
            lambda client, name: client.add_rows(name, {"x": [1], "size": ["XL"], "y": [1]}),
            "'XL' is not in the column's order",
        ),
        (
            lambda client, name: client.add_rows(name, {"x": [1], "size": ["S"], "y": [1.5]}),
            "type of the model's labels",
        ),
        (lambda client, name: client.add_rows(name, {"x": [1], "size": ["S"], "y": [1]}, replace=True), "no id column"),
        (lambda client, name: client.remove_rows(name, [0, 7]), "id 7"),
        (lambda client, name: client.remove_rows(name, ["x"]), "id 'x'"),
        (lambda client, name: client.remove_rows(name, [0, 1, 2]), "no rows"),
        (lambda client, name: client.remove_rows(name, []), "Give the ids"),
    ],
)
def test_a_bad_update_names_its_cause_and_changes_nothing(remote, name, change, words):
    remote.train(name, {"x": [0, 1, 2], "size": list("SML"), "y": [0, 1, 1]}, "y", column_types={"size": list("SML")})
    with pytest.raises(vicinal.InvalidArgument, match=words):
        change(remote, name)
    assert remote.get_model(name).version == 1


def test_a_new_value_in_a_column_that_was_constant_gets_a_warning(remote, name):
    remote.train(name, {"x": [0, 1], "z": [5, 5], "y": ["a", "b"]}, "y")
    assert not remote.add_rows(name, {"x": [2], "z": [None], "y": ["a"]}).warnings
    assert [each.column for each in remote.add_rows(name, {"x": [2], "z": [6], "y": ["a"]}).warnings] == ["z"]


def test_an_update_builds_on_the_version_that_its_reference_means(client, name):
    def rows_of(ref):
        return sorted(client.neighbors(ref, [[0]], k=client.get_model(ref).rows).ids[0].tolist())

    client.train(name, {"x": [0]}, None, alias="live")
    client.add_rows(f"{name}:1", {"x": [1]})
    with pytest.raises(vicinal.Aborted, match="no longer the newest"):
        client.add_rows(f"{name}:1", {"x": [9]})
    branch = client.add_rows(f"{name}@live", {"x": [2]})
    assert (branch.parent, branch.aliases, branch.ids) == (1, ["live"], [2])
    client.add_rows(name, {"x": [3]})
    assert [rows_of(ref) for ref in (f"{name}:2", f"{name}@live", name)] == [[0, 1], [0, 2], [0, 2, 3]]
    assert client.rollback(name, "live").version == 1


@pytest.mark.slow
def test_concurrent_updates_on_two_replicas_lose_nothing(db):
    with Server(db) as first, Server(db) as second, vicinal.Client([first.address, second.address]) as client:
        client.train("m", {"x": [-1]}, None, alias="live")
        client.set_retention("m", 1)
        with ThreadPoolExecutor(8) as pool:
            added = list(pool.map(lambda x: client.add_rows("m@live", {"x": [x]}), range(100)))
        assert sorted(model.version for model in added) == list(range(2, 102))
        for _ in range(2):
            found = client.neighbors("m@live", {"x": range(100)}, k=1)
            assert (found.ids.tolist(), found.distances.max()) == ([model.ids for model in added], 0)
        assert [model.version for model in client.list_models("m")] == [100, 101]


def test_a_large_update_goes_through_a_job(client, name):
    points = np.random.default_rng(0).normal(size=(300_000, 3))
    client.train(name, points[:10], points[:10, 0], params=ONE_NEIGHBOR)
    assert client.add_rows(name, points[10:], points[10:, 0]).ids == list(range(10, 300_000))
    assert np.array_equal(client.predict(name, points[::999]).values, points[::999, 0])
    assert len(list(client.list_jobs(name))) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "params", "ids", "levels"),
    [
        (0, {"metric": "euclidean"}, None, 10**6),
        (1, {"metric": "manhattan"}, str, 12),
        (2, {"metric": "euclidean", "index": "scan"}, int, 3),
        (3, {"metric": "chebyshev"}, None, 2),
        (4, {"metric": "cosine"}, int, 10**6),
        (5, {"metric": "gower"}, str, 10**6),
        (6, {"metric": "haversine", "coordinates": "lat_lon"}, None, 80),
        (7, {"metric": "mahalanobis"}, None, 10**6),
        (8, {"metric": "minkowski", "p": 3}, int, 30),
    ],
)
def test_after_any_updates_the_answers_are_those_of_the_rows_that_are_left(tmp_path, seed, params, ids, levels):
    """It checks the replica that writes, one that follows now and then, and one that loads afresh."""
    rng = np.random.default_rng(seed)
    classify = seed % 3 > 0

    def new_rows(size):
        values = rng.integers(1, levels + 1, (size, 2)) * 1.0
        labels = rng.choice(list("qwertyuiop")[: 2 + step // 9], size) if classify else rng.integers(0, 64, size) / 8
        frame = pd.DataFrame({"a": values[:, 0], "b": values[:, 1], "y": labels})
        return frame.assign(key=list(map(ids, rng.choice(40_000, size, replace=False)))) if ids else frame

    def check(client, ref):
        queries = new_rows(6)[["a", "b"]]
        stored = rows.sort_index()
        points = stored[["a", "b"]].to_numpy()
        found = client.neighbors(ref, queries, k=min(9, len(rows)))
        answer = client.predict(ref, queries)
        for query, near, distances, value in zip(
            queries.to_numpy(), found.ids, found.distances, answer.values, strict=True
        ):
            distance = brute_force.any_distance(points, query, params, first)
            assert distances == pytest.approx(np.sort(distance)[:9], rel=1e-6, abs=1e-7)
            assert distances == pytest.approx(distance[stored.index.get_indexer(near)], rel=1e-6, abs=1e-7)
            if params["metric"] in ("euclidean", "manhattan", "chebyshev"):
                assert near.tolist() == stored.index[brute_force.nearest(distance, 9)].tolist()
                rule = brute_force.winner if classify else brute_force.mean
                assert value == pytest.approx(rule(distance, stored.y.tolist(), min(5, len(rows))))

    with vicinal.Client.local(tmp_path) as writer, vicinal.Client.local(tmp_path) as follower:
        step = 0
        rows = new_rows(6000)
        first = rows[["a", "b"]].to_numpy()
        options = {"id_column": "key" if ids else None, "validation": None, "task": None if classify else "regression"}
        writer.train("m", rows, "y", params=params | {"scale": "none"}, **options)
        rows = rows.set_index("key", drop=False) if ids else rows
        for step in range(60):
            if rng.random() < 0.6:
                added = new_rows(rng.choice([1, 30, 400, 700]))
                model = writer.add_rows("m", added, replace=bool(ids))
                rows = pd.concat([rows.drop(model.ids, errors="ignore"), added.set_axis(model.ids)])
            else:
                size = min(rng.choice([1, 20, 300, 3000]), len(rows) - 1)
                if size:
                    removed_ids = rng.choice(rows.index, size, replace=False).tolist()
                    model = writer.remove_rows("m", removed_ids)
                    rows = rows.drop(removed_ids)
            assert model.rows == len(rows)
            check(writer, model)
            if step % 7 == 0:
                check(follower, model)
            if step % 25 == 24:
                writer.set_retention("m", 3 if step < 30 else None)
    with vicinal.Client.local(tmp_path) as restarted:
        check(restarted, "m")


@pytest.mark.slow
def test_a_stream_of_updates_stores_little_more_than_its_rows(tmp_path):
    db = f"sqlite:///{tmp_path}/vicinal.db"
    rng = np.random.default_rng(0)

    def stored_bytes():
        return sum(
            sql(db, f"SELECT sum(length({column})) FROM vicinal_{table}")[0][0]
            for table, column in [("segments", "data"), ("versions", "manifest")]
        )

    with vicinal.Client.local(tmp_path) as client:
        client.train("m", rng.normal(size=(200_000, 8)), None)
        before = stored_bytes()
        for _ in range(100):
            client.add_rows("m", rng.normal(size=(100, 8)))
        assert stored_bytes() - before < 100 * 3 * 100 * 72
        client.remove_rows("m", range(0, 200_000, 2000))
        assert stored_bytes() - before < 101 * 3 * 100 * 72
    assert sql(db, "SELECT count(*) FROM vicinal_version_segments WHERE version = 102")[0][0] < 25


def test_a_removed_rows_target_is_not_kept_among_the_held_out_ones(local, name, tmp_path):
    local.train(name, {"x": [0, 1, 2, 3], "y": [1234.56789, 0.5, 1.5, 2.5]}, "y", params={"k": 2})
    local.export_model(local.remove_rows(name, [0]), tmp_path / "model")
    assert np.float64(1234.56789).tobytes() not in (tmp_path / "model").read_bytes()
    assert "rows were removed" in local.report(name)


@pytest.mark.slow
def test_a_removed_row_leaves_the_database_with_the_last_version_that_answers_with_it(db, tmp_path):
    marks = {"old": np.float64(1234.56789).tobytes(), "added": b"Xyzzy-added", "id": b"Xyzzy-id"}

    def present():
        content = b"".join(data for (data,) in sql(db, "SELECT data FROM vicinal_segments"))
        if db.startswith("sqlite"):
            content += Path(db.removeprefix("sqlite:///")).read_bytes()
        return {name for name, mark in marks.items() if mark in content}

    with Server(db) as server, server.client() as client:
        table = {"key": ["Xyzzy-id", "b", "c"], "x": [1234.56789, 1, 2], "note": ["", "", ""]}
        client.train("m", table, None, id_column="key", keep=["note"])
        client.add_rows("m", {"key": ["d", "e"], "x": [3, 4], "note": ["Xyzzy-added", ""]})
        client.remove_rows("m", ["Xyzzy-id"])
        client.export_model(client.remove_rows("m", ["d"]), tmp_path / "model")
        assert not any(mark in (tmp_path / "model").read_bytes() for mark in marks.values())
        wait_for(lambda: count(db, "uploads") == 0)
        client.delete_model("m:1")
        assert present() == {"old", "id", "added"}
        client.delete_model("m:2")
        assert present() == {"added"}
        client.set_retention("m", 2)
        client.add_rows("m", {"key": ["f"], "x": [5], "note": [""]})
        wait_for(lambda: not present())
        server.kill()
        server.start()
        assert [client.neighbors(f"m:{version}", [[9]], radius=99).ids[0].tolist() for version in (4, 5)] == [
            list("ecb"),
            list("fecb"),
        ]
