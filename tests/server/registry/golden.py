"""The committed registries, which every release must open: `python -m tests.server.registry.golden` writes the newest.

Once a format is released, its folder is frozen by its checksums in released.sha256, and the next gets a new folder.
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
FOLDER = HERE / f"format_{FORMAT}"
SMALL = {
    "random_forest": {"trees": 5},
    "boosting": {"trees": 5},
    "bayesian_svm": {"inducing_points": 10},
    "cnn": {"filters": [4], "hidden": [8]},
    "rnn": {"hidden": 8},
}


def birds():
    """The penguins, with a column of every kind."""
    frame = pd.read_csv(PENGUINS)[::3]
    return frame.assign(
        ring=[f"R{row}" for row in frame.index],
        year=pd.to_datetime(frame.year.astype(str), format="%Y"),
        heavy=frame.body_mass_g > 4500,
        bill=pd.cut(frame.bill_length_mm, 3, labels=["short", "medium", "long"]),
    )


def in_german(frame):
    return frame.assign(
        bill_depth_mm=frame.bill_depth_mm.fillna(-1).map(lambda depth: f"{depth:.2f}".replace(".", ",")),
        body_mass_g=frame.body_mass_g.map(lambda mass: f"{mass:,.0f} €".replace(",", "."), na_action="ignore"),
        year=frame.year.dt.strftime("%d.%m.%y"),
    )


def answers(client, model):
    queries = birds()[::10].assign(bill_depth_mm=17.25)
    if model.name == "german":
        queries = in_german(queries).assign(island=queries.island.str.upper(), bill_depth_mm=["-1", "17,250"] * 6)
    found = {}
    if model.task != "lookup":
        found = client.predict(model, queries, probabilities=model.task == "classification").to_pandas().to_dict("list")
    has_rows = issubclass(ALGORITHMS[model.algorithm], Searchable)
    return {
        "answers": found,
        "near": client.neighbors(model, queries[:3], k=3, rows=True).to_pandas().to_dict("list") if has_rows else {},
    }


def assert_same(found, recorded):
    pd.testing.assert_frame_equal(pd.DataFrame(found["answers"]), pd.DataFrame(recorded["answers"]), rtol=1e-9)
    pd.testing.assert_frame_equal(pd.DataFrame(found["near"]), pd.DataFrame(recorded["near"]), rtol=1e-9)


def write():
    assert f"{FOLDER.name}/" not in (HERE / "released.sha256").read_text(), "This format is released: start the next."
    shutil.rmtree(FOLDER, ignore_errors=True)
    with vicinal.Client.local(FOLDER) as client:
        client.train("penguins", birds(), "species", id_column="ring", alias="live", tags={"a": "b"})
        params = {"metric": "manhattan", "weights": "distance", "scale": "minmax"}
        client.train("penguins", birds(), "species", params=params, alias="live")
        for name, algorithm in ALGORITHMS.items():
            for task in algorithm.tasks:
                target = {"classification": "species", "regression": "body_mass_g"}.get(task)
                client.train(f"{name}-{task}", birds(), target, algorithm=name, task=task, params=SMALL.get(name))
        client.train("updated", birds()[60:], "species", id_column="ring", keep=["year", "sex", "heavy"])
        client.add_rows("updated", birds()[:70], replace=True)
        client.remove_rows("updated", ["R0", "R300"])
        client.train("german", in_german(birds()), "species", decimal=",", date_order="dmy", missing=[-1])
        client.export_model("penguins:1", FOLDER / "penguins.vicinal")
        recorded = {model.ref: answers(client, model) for model in client.list_models()}
    (FOLDER / "answers.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    # The registry is public, so it does not record who wrote it.
    _requests._actor = lambda: "golden"
    write()
