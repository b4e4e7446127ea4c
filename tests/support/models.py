"""Training without a registry, through the stored form, for tests that need many models."""

import numpy as np

from vicinal._data import read_data, training_table
from vicinal_models.base import Context
from vicinal_models.model import Model
from vicinal_models.record import Manifest, pack_model
from vicinal_models.schema import RawTable
from vicinal_models.training import Recipe, train

LINE = {"x": [0.0, 1.0, 2.0, 10.0, 11.0, 12.0], "y": ["low"] * 3 + ["high"] * 3}


def constant(label):
    """A table whose model always answers `label`, which shows who answered."""
    return {"x": [0.0, 1.0], "y": [label, label]}


def packed(data, target, seed=0, **recipe):
    table, target, _ = training_table(data, target, None)
    return pack_model(*train(Recipe(target, **{"validation": None, **recipe}), table, Context(seed)))


def fit(data, target, **recipe):
    manifest, segments = packed(data, target, **recipe)
    return Model.load(Manifest.parse(manifest.to_bytes()), segments.__getitem__)


def raw(data):
    return RawTable(*read_data(data, list)[:2])


def predict(model, data):
    values = model.predict(raw(data), False).estimate.values
    return np.array(model.record.classes, object)[values] if model.record.classes else values


def probabilities(model, data):
    return model.predict(raw(data), True).estimate.probabilities


def neighbors(model, data, k=None, **options):
    return model.neighbors(raw(data), k, **options)


def slow(seconds=3):
    """Arguments for a training that takes some seconds: cross-validating on noise, which no index can prune."""
    rng = np.random.default_rng(0)
    rows = int(28_000 * seconds**0.5)
    data = rng.random((rows, 32), np.float32)
    return {"data": data, "target": rng.integers(0, 2, rows), "validation": 50, "params": {"metric": "manhattan"}}
