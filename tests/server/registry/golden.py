"""This module writes and queries the golden registries, which are committed, and which every release must open.

Each storage format has a folder, and `python -m tests.server.registry.golden` writes that of the newest. Once a format
is released, its checksums in released.sha256 freeze its folder.
"""

import json
import shutil
from pathlib import Path

import pandas as pd

import vicinal
from tests.support.data import PENGUINS
from vicinal import _requests
from vicinal_models.algorithms.capabilities import Searchable
from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_models.storage.record import FORMAT

HERE = Path(__file__).parent
NEWEST_FOLDER = HERE / f"format_{FORMAT}"
# These parameters keep the committed models small.
SMALL_PARAMS = {
    "random_forest": {"trees": 5},
    "boosting": {"trees": 5},
    "bayesian_svm": {"inducing_points": 10},
    "cnn": {"filters": [4], "hidden": [8]},
    "rnn": {"hidden": 8},
}


def birds():
    """Return a third of the penguins, with a column of every type."""
    frame = pd.read_csv(PENGUINS)[::3]
    return frame.assign(
        ring=[f"R{row}" for row in frame.index],
        year=pd.to_datetime(frame.year.astype(str), format="%Y"),
        heavy=frame.body_mass_g > 4500,
        bill=pd.cut(frame.bill_length_mm, 3, labels=["short", "medium", "long"]),
    )


def in_german(frame):
    """Write numbers and dates as German text, with -1 for a missing bill depth."""
    return frame.assign(
        bill_depth_mm=frame.bill_depth_mm.fillna(-1).map(lambda depth: f"{depth:.2f}".replace(".", ",")),
        body_mass_g=frame.body_mass_g.map(lambda mass: f"{mass:,.0f} €".replace(",", "."), na_action="ignore"),
        year=frame.year.dt.strftime("%d.%m.%y"),
    )


def answers(client, model):
    """Return a model's predictions and neighbours for some fixed queries, in the form of answers.json."""
    queries = birds()[::10].assign(bill_depth_mm=17.25)
    if model.name == "german":
        queries = in_german(queries).assign(island=queries.island.str.upper(), bill_depth_mm=["-1", "17,250"] * 6)
    predictions = {}
    if model.task != "lookup":
        is_classifier = model.task == "classification"
        predictions = client.predict(model, queries, probabilities=is_classifier).to_pandas().to_dict("list")
    neighbors = {}
    if issubclass(ALGORITHMS[model.algorithm], Searchable):
        neighbors = client.neighbors(model, queries[:3], k=3, rows=True).to_pandas().to_dict("list")
    return {"answers": predictions, "near": neighbors}


def assert_same(found, recorded):
    pd.testing.assert_frame_equal(pd.DataFrame(found["answers"]), pd.DataFrame(recorded["answers"]), rtol=1e-9)
    pd.testing.assert_frame_equal(pd.DataFrame(found["near"]), pd.DataFrame(recorded["near"]), rtol=1e-9)


def write():
    """Write the newest format's registry, with every algorithm and task, and record its answers."""
    released = (HERE / "released.sha256").read_text()
    assert f"{NEWEST_FOLDER.name}/" not in released, "This format is released: start the next."
    shutil.rmtree(NEWEST_FOLDER, ignore_errors=True)
    with vicinal.Client.local(NEWEST_FOLDER) as client:
        client.train("penguins", birds(), "species", id_column="ring", alias="live", tags={"a": "b"})
        params = {"metric": "manhattan", "weights": "distance", "scale": "minmax"}
        client.train("penguins", birds(), "species", params=params, alias="live")
        for name, algorithm in ALGORITHMS.items():
            for task in algorithm.tasks:
                target = {"classification": "species", "regression": "body_mass_g"}.get(task)
                client.train(
                    f"{name}-{task}", birds(), target, algorithm=name, task=task, params=SMALL_PARAMS.get(name)
                )
        client.train("updated", birds()[60:], "species", id_column="ring", keep=["year", "sex", "heavy"])
        client.add_rows("updated", birds()[:70], replace=True)
        client.remove_rows("updated", ["R0", "R300"])
        client.train("german", in_german(birds()), "species", decimal=",", date_order="dmy", missing=[-1])
        client.export_model("penguins:1", NEWEST_FOLDER / "penguins.vicinal")
        recorded = {model.ref: answers(client, model) for model in client.list_models()}
    (NEWEST_FOLDER / "answers.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    # The registry is public, so it does not record who wrote it.
    _requests._actor = lambda: "golden"
    write()
