"""Training without a registry, through the stored form, for tests that need many models."""

import time
from functools import cache

import numpy as np
import pytest

from vicinal._data import read_data, read_labelled_table
from vicinal_models.compute.parallel import THREADS
from vicinal_models.core.context import Context
from vicinal_models.core.errors import DamagedModel
from vicinal_models.core.state import unpack
from vicinal_models.core.table import RawTable
from vicinal_models.serving.memory import memory_by_holder
from vicinal_models.serving.model import Model
from vicinal_models.serving.predicting import predict_rows
from vicinal_models.serving.searching import find_neighbors
from vicinal_models.storage.record import Manifest, pack_model
from vicinal_models.training.spec import TrainingSpec
from vicinal_models.training.train import train

LINE = {"x": [0.0, 1.0, 2.0, 10.0, 11.0, 12.0], "y": ["low"] * 3 + ["high"] * 3}


def constant(label):
    """A table whose model always answers `label`, which shows who answered."""
    return {"x": [0.0, 1.0], "y": [label, label]}


def packed(data, target, seed=0, **spec):
    table, target, _ = read_labelled_table(data, target, None)
    return pack_model(*train(TrainingSpec(target, **{"validation": None, **spec}), table, Context(seed)))


def fit(data, target, **spec):
    manifest, segments = packed(data, target, **spec)
    return Model.load(Manifest.parse(manifest.to_bytes()), segments.__getitem__)


def raw(data):
    return RawTable(*read_data(data)[:2])


def predict(model, data):
    values = predict_rows(model, raw(data), False).estimate.values
    return np.array(model.record.classes, object)[values] if model.record.classes else values


def probabilities(model, data):
    return predict_rows(model, raw(data), True).estimate.probabilities


def neighbors(model, data, k=None, **options):
    return find_neighbors(model, raw(data), k, **options)


def memory(model):
    return sum(memory_by_holder(model).values())


def _noise(rows):
    """Cross-validating on noise, which no index can prune, takes a time that grows with the square of the rows."""
    rng = np.random.default_rng(0)
    data = rng.random((rows, 32), np.float32)
    return {"data": data, "target": rng.integers(0, 2, rows), "validation": 50, "params": {"metric": "manhattan"}}


@cache
def _rows_for_a_second():
    packed(**_noise(200))
    started = time.process_time()
    packed(**_noise(8000))
    return 8000 * (1.5 * THREADS / (time.process_time() - started)) ** 0.5


def slow(seconds=3):
    """Arguments for a training that takes about so long on this machine."""
    return _noise(int(_rows_for_a_second() * seconds**0.5))


def likelihoods(model, data):
    return predict_rows(model, raw(data), False, likelihoods=True).extras["log_likelihoods"]


def error_rate(model, table):
    return np.mean(predict(model, table) != table["target"].to_numpy())


def assert_damage_is_refused(manifest, segments):
    """Each stored array in turn: cut short, retyped, reshaped, wild, or no array at all."""

    def arrays_in(state):
        for name, value in state.items():
            if isinstance(value, np.ndarray) and value.size:
                yield state, name
            elif isinstance(value, dict):
                yield from arrays_in(value)

    state = unpack(manifest.state, segments.__getitem__)
    for level, name in list(arrays_in(state)):
        good = level[name]
        wild = np.full_like(good, np.inf if good.dtype.kind == "f" else np.iinfo(good.dtype).max)
        for bad in (
            good[:-1],
            np.zeros_like(good, np.int8),
            good[..., None],
            wild,
            "text",
        ):
            level[name] = bad
            damaged, contents = pack_model(manifest.record, state)
            with pytest.raises(DamagedModel):
                Model.load(damaged, contents.__getitem__)
        level[name] = good
