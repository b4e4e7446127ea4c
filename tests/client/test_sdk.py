"""These tests train and predict through the SDK. Those that take `client` run in process and on each database."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import vicinal
from tests.support import brute_force
from tests.support.data import PENGUINS
from tests.support.models import LINE, constant
from tests.support.servers import free_port


def test_a_version_records_how_it_was_made(client, name):
    model = client.train(name, PENGUINS, "species", params={"k": 3}, seed=2**63 + 1, tags={"team": "birds"})
    assert model == client.get_model(name) == client.get_model(f"{name}:1")
    assert (model.ref, model.algorithm, model.task, model.rows) == (f"{name}:1", "knn", "classification", 344)
    assert model.params.items() >= {"k": 3, "metric": "euclidean", "scale": "standard", "weights": "uniform"}.items()
    assert model.schema["island"] == vicinal.Column("island", "categorical", ["Biscoe", "Dream", "Torgersen"])
    assert model.classes == ["Adelie", "Chinstrap", "Gentoo"]
    assert model.metrics["accuracy"] > 0.95
    assert (model.seed, model.vicinal_version, model.tags) == (2**63 + 1, vicinal.__version__, {"team": "birds"})
    assert len(model.data_hash) == 64 and model.training_seconds > 0
    assert abs(datetime.now(UTC) - model.created) < timedelta(minutes=10)


FORMS = {
    "pandas": lambda frame: frame,
    "pandas categories": lambda frame: frame.astype({"island": "category", "year": "Int16"}),
    "polars": pl.from_pandas,
    "polars categories": lambda frame: pl.from_pandas(frame).cast({"island": pl.Categorical}),
    "arrow": pa.Table.from_pandas,
    "columns": lambda frame: frame.to_dict("list"),
    "dicts": lambda frame: frame.to_dict("records"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_table_gives_the_same_model_and_answers(remote, name, form):
    frame = pd.read_csv(PENGUINS)
    expected = remote.train(name, PENGUINS, "species")
    assert remote.train(name, FORMS[form](frame), "species").data_hash == expected.data_hash
    whole = remote.predict(expected, PENGUINS, probabilities=True).to_pandas()
    for rows in (1, 10, 344):
        assert remote.predict(name, FORMS[form](frame[:rows]), probabilities=True).to_pandas().equals(whole[:rows])


@pytest.mark.parametrize("ids", [None, [5, 4, 3, 2, 1, 2**53 + 1], list("éedcba")], ids=str)
@pytest.mark.parametrize("target", [LINE["y"], [0.5, 1, 2, 3, 4, 5]], ids=["labels", "numbers"])
def test_rows_matrices_and_arrow_get_the_same_reply(client, name, ids, target):
    table = {"x": LINE["x"], "y": target} | ({"key": ids} if ids else {})
    client.train(name, table, "y", params={"k": 1, "scale": "none"}, id_column="key" if ids else None)
    for queries in ([{"x": 0.25}, {"x": 13}], np.array([[0.25], [13]], np.float32), {"x": [0.25, 13]}):
        found = client.neighbors(name, queries, k=2)
        answer = client.predict(name, queries)
        assert found.ids.tolist() == np.array(ids or range(6), object)[[[0, 1], [5, 4]]].tolist()
        assert found.distances.tolist() == [[0.25, 0.75], [1, 2]]
        assert found.targets.tolist() == [[target[0], target[1]], [target[5], target[4]]]
        assert (answer.values.tolist(), answer.version, answer.ids) == ([target[0], target[5]], 1, None)
        assert found.distances.flags.writeable and answer.values.flags.writeable
    if ids:
        assert client.predict(name, table).ids.tolist() == ids
        assert client.predict(name, {"x": 1, "key": ids[-1]}).ids.tolist() == ids[-1:]


@pytest.mark.parametrize("target", ["species", "body_mass_g", None])
def test_neighbors_return_the_stored_rows(remote, name, target):
    frame = pd.read_csv(PENGUINS).assign(seen=datetime(2026, 3, 1, tzinfo=UTC), ringed=True)
    remote.train(name, frame, target, keep=["year"], task="regression" if target == "body_mass_g" else None)
    found = remote.neighbors(name, frame[:900], k=3, rows=True)
    stored = frame.iloc[found.ids.ravel()].reset_index(drop=True).assign(seen="2026-03-01T00:00:00.000000Z")
    pd.testing.assert_frame_equal(found.to_pandas()[frame.columns], stored, check_dtype=False)
    assert (found.targets is None) == (target is None)


def test_a_radius_gives_rows_of_different_lengths(client, name):
    client.train(name, LINE, "y", params={"scale": "none"})
    for queries in ([[1], [5], [12]], np.tile([[1.0], [5], [12]], (700, 1))):
        found = client.neighbors(name, queries, radius=1, k=2, rows=True)
        assert [ids.tolist() for ids in found.ids[-3:]] == [[1, 0], [], [5, 4]]
        assert (found.targets[2].tolist(), found.rows[2][1]) == (["high"] * 2, {"x": 11, "y": "high"})
        assert found.truncated[-3:].tolist() == [True, False, False] and found.warnings[0].rows == len(queries) // 3
        assert found.to_pandas()[["query", "rank"]][:4].to_numpy().tolist() == [[0, 1], [0, 2], [2, 1], [2, 2]]
    assert client.neighbors(name, [[99]], radius=1, rows=True).to_pandas().empty


def test_a_lookup_finds_neighbours_in_the_users_units_and_predicts_nothing(remote, name):
    assert remote.train(name, {"x": [0, 30], "z": [0, 2000]}, None).task == "lookup"
    assert remote.neighbors(name, [[3, 4]], k=1).distances.tolist() == [[5]]
    with pytest.raises(vicinal.InvalidArgument, match="no target"):
        remote.predict(name, [[3, 4]])


def test_a_table_with_no_rows_gets_no_answers(client, name):
    client.train(name, LINE, "y")
    for nothing in (np.empty((0, 1)), pd.DataFrame({"x": []})):
        assert client.predict(name, nothing, probabilities=True).probabilities.shape == (0, 2)
        assert client.neighbors(name, nothing).ids.shape == (0, 5)


@pytest.mark.slow
def test_a_large_table_streams_in_and_is_answered_in_parts(client, name):
    points = np.random.default_rng(0).normal(size=(100_000, 20)) * 0.5 ** np.arange(20)
    labels = points[:, 0] > 0
    assert client.train(name, points, labels, params={"k": 1, "scale": "none"}).rows == 100_000
    assert np.array_equal(client.predict(name, points).values, labels)
    found = client.neighbors(name, points[:3000], k=400)
    assert found.ids[2999].tolist() == brute_force.nearest(brute_force.distances(points, points[2999]), 400).tolist()
    points[77_777, 3] = np.inf
    with pytest.raises(vicinal.InvalidArgument, match="'x3', row 77777"):
        client.predict(name, points)


@pytest.mark.slow
def test_rows_of_very_uneven_size_still_fit_in_messages(remote, name):
    notes = ["x" * 2**20] * 80 + ["short"] * 200_000
    table = {"x": np.arange(len(notes)) / 2, "note": notes, "y": np.arange(len(notes)) < 80}
    assert remote.train(name, table, "y", features=["x"]).rows == len(notes)


@pytest.mark.slow
def test_one_version_answers_all_the_parts(remote, name):
    remote.train(name, constant("v1"), "y")
    with ThreadPoolExecutor() as pool:
        training = pool.submit(lambda: [remote.train(name, constant(f"v{number}"), "y") for number in range(2, 12)])
        while True:
            answer = remote.predict(name, np.zeros((1_500_000, 1)))
            assert set(answer.values) == {f"v{answer.version}"}
            if training.done():
                break


def test_warnings_of_the_parts_are_added_up(remote, name):
    remote.train(name, {"tree": ["oak", "elm"]}, ["a", "b"])
    (warning,) = remote.predict(name, {"tree": ["oak", "fir"] * 2000}).warnings
    assert (warning.code, warning.column, warning.row, warning.rows) == ("unseen_category", "tree", 1, 2000)
    assert "'fir'" in str(warning)


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ([], {}, "no rows"),
        ([[1, 2], [3]], {}, "Row 1 .* has 1 values"),
        ([{"x": 1, "y": "a"}, {"y": "b"}], {}, "Row 1 .* has no 'x'"),
        ({"x": [1, 2], "y": ["a"]}, {}, "'y' has 1 values"),
        ({"x": [1, np.inf], "y": ["a", "b"]}, {}, "'x', row 1 .*inf"),
        ({"x": [1, 2], "y_": ["a", "b"]}, {}, "Did you mean 'y_'"),
        (pd.DataFrame([[1, 2, "a"]], columns=["x", "x", "y"]), {}, "Two columns are named 'x'"),
        (np.zeros(3), {}, "reshape"),
        (7, {}, "`data` cannot be a int"),
        ("absent.csv", {}, "Cannot read absent.csv"),
        (LINE, {"params": {"kk": 1}}, "Did you mean 'k'"),
        (LINE, {"params": {"k": object()}}, "Parameter 'k'"),
        (LINE, {"task": "classify"}, "Did you mean 'classification'"),
        (LINE, {"column_types": {"x": "category"}}, "Did you mean 'categorical'"),
        (LINE, {"seed": -1}, "`seed` cannot be -1"),
        (LINE, {"features": "x"}, "list of names"),
        (LINE, {"tags": {"a": "\0"}}, "NUL"),
    ],
)
def test_a_bad_training_names_its_cause_and_registers_nothing(client, name, data, options, words):
    with pytest.raises(vicinal.InvalidArgument, match=words):
        client.train(name, data, "y", **options)
    assert not list(client.list_models(name))


def test_an_error_carries_its_column_and_row(client, name):
    client.train(name, LINE, "y")
    long_text = [{"x": 1, "w": 0}, {"x": "many" * 9999, "w": 0}]
    text_in_a_column = {"x": [1, "many"]}
    absent_key = [{"x": 1, "z": 1, "w": 0}, {"z": 1, "w": 0}, {"x": 1, "w": 0}]
    for queries in (long_text, text_in_a_column, absent_key):
        with pytest.raises(vicinal.InvalidArgument) as caught:
            client.predict(name, queries)
        assert (caught.value.column, caught.value.row) == ("x", 1)


def test_a_column_passed_as_the_target_is_not_also_a_feature(remote, name):
    frame = pd.DataFrame(LINE)
    assert list(remote.train(name, frame, frame["y"]).schema) == ["x"]
    assert list(remote.train(name, frame, frame["x"] > 5).schema) == ["x", "y"]


def test_numbered_columns_and_pandas_bins_train(remote, name):
    model = remote.train(name, pd.DataFrame({0: pd.cut([1, 2, 9], 2), 1: ["a", "a", "b"]}), 1)
    assert (model.target, model.schema["x0"].type, len(model.schema["x0"].categories)) == ("x1", "ordinal", 2)


def test_an_unknown_name_version_or_alias_raises_not_found(client, name):
    client.train(name, LINE, "y")
    for ref, words in [
        (name + "x", f"Did you mean '{name}'"),
        (f"{name}:2", "newest is 1"),
        (f"{name}@live", "no alias"),
    ]:
        for ask in (client.get_model, lambda ref: client.predict(ref, [[1]])):
            with pytest.raises(vicinal.NotFound, match=words):
                ask(ref)
    with pytest.raises(vicinal.InvalidArgument, match="not a model reference"):
        client.predict("x'; DROP TABLE vicinal_names; --", [[1]])


@pytest.mark.slow
def test_eight_trainings_at_once_get_versions_one_to_eight(client, name):
    with ThreadPoolExecutor(8) as pool:
        models = list(pool.map(lambda index: client.train(name, constant(f"job {index}"), "y"), range(8)))
    assert sorted(model.version for model in models) == list(range(1, 9))
    assert [client.predict(model, [[0]]).values[0] for model in models] == [f"job {index}" for index in range(8)]


def test_algorithms_describe_their_parameters(client):
    knn = next(algorithm for algorithm in client.list_algorithms() if algorithm.name == "knn")
    assert {"classification", "regression"} <= set(knn.tasks) and "neighbors" in knn.capabilities
    assert knn.params["k"].default == 5 and "manhattan" in knn.params["metric"].accepts


def test_five_neighbours_reach_the_published_error_on_the_satellite_data(remote, name, public):
    remote.train(name, public("satellite.train"), "target", params={"k": 5})
    test = public("satellite.test")
    assert np.mean(remote.predict(name, test).values != test["target"].to_numpy()) <= 0.10


def test_an_unreachable_server_gives_a_clear_error():
    address = f"127.0.0.1:{free_port()}"
    with vicinal.Client(address, retry_seconds=0) as client, pytest.raises(vicinal.Unavailable, match=address):
        client.get_model("any")


def run_script(folder, text):
    (folder / "script.py").write_text(text)
    done = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.slow
def test_local_works_from_a_script_with_no_main_guard_that_never_closes(tmp_path):
    script = (
        "import os, vicinal\nprint('once')\nbefore = dict(os.environ)\nclient = vicinal.Client.local('a folder?#%20')\n"
        f"client.train('m', {LINE}, 'y')\nprint(client.predict('m', [[11]]).values[0], before == dict(os.environ))"
    )
    assert run_script(tmp_path, script) == "once\nhigh True\n"
    assert (tmp_path / "a folder?#%20" / "vicinal.db").exists()


def test_the_sdk_loads_none_of_the_servers_libraries(tmp_path):
    script = (
        "import sys, vicinal\n[getattr(vicinal, name) for name in vicinal.__all__]\n"
        "print({'numba', 'sqlalchemy', 'pydantic'} & set(sys.modules))"
    )
    assert run_script(tmp_path, script) == "set()\n"


def test_listings_are_lists(client, name):
    assert client.list_models(tags={"no": "such"}) == [] == client.list_jobs(name)
    model = client.train(name, LINE, "y")
    found = client.list_models(name)
    assert (len(found), found[0], list(found), len(client.list_jobs(name))) == (1, model, [model], 1)
