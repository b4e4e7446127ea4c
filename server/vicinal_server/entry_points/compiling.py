"""`vicinal compile`, which runs every algorithm on made-up tables, and so leaves its kernels in the cache."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from vicinal import Client
from vicinal.wire.values import Array
from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_models.serving.counters import PredictionCounters

_ROWS = 3200


class _SampleData(NamedTuple):
    """Tables and targets that between them reach every signature of a kernel."""

    tables: tuple[pa.Table, ...]
    # By the name of each task that has a target.
    targets: dict[str, list[Array]]


def compile_all(client: Client) -> Iterator[str]:
    """Compile each algorithm in turn, and yield its name when it is done."""
    data = _make_sample_data()
    # Making the counters of a regressor and of a classifier compiles the kernel of the server's metrics.
    PredictionCounters(["a"], [])
    PredictionCounters(["a"], ["a"])
    for name, algorithm in ALGORITHMS.items():
        # Those that need an extra train with JAX, which compiles for each training anyway.
        if not algorithm.extra:
            _compile_algorithm(client, name, data)
            yield name


def _make_sample_data() -> _SampleData:
    numbers = np.random.default_rng(0).normal(size=(_ROWS, 4))
    signal = numbers[:, 0] + numbers[:, 1]
    numeric = pa.table(list(numbers.T), list("abcd"))
    with_missing_values = np.where(signal > 3, np.nan, numbers[:, 1])
    mixed = pa.table({"a": numbers[:, 0], "b": with_missing_values, "c": (signal > 1).astype(str)})
    three_classes = np.digitize(signal, [-1, 1])
    two_classes = signal > 0
    return _SampleData((numeric, mixed), {"classification": [three_classes, two_classes], "regression": [signal]})


def _compile_algorithm(client: Client, name: str, data: _SampleData) -> None:
    algorithm = ALGORITHMS[name]
    rows = algorithm.compile_rows
    for params, task, table in product([{}, *algorithm.compile_variants], algorithm.tasks, data.tables):
        options = {"algorithm": name, "task": task, "params": params}
        if task in data.targets:
            for target in data.targets[task]:
                _train_and_use(client, table[:rows], target[:rows], options)
        elif not params:
            _train_and_use(client, table[:rows], None, options)


def _train_and_use(client: Client, table: pa.Table, target: Array | None, options: dict[str, Any]) -> None:
    validation = None if target is None else 0.2
    model = client.train(options["algorithm"], table, target, validation=validation, **options)
    if options["task"] == "lookup":
        client.neighbors(model, table)
    else:
        client.predict(model, table)
    if target is not None:
        client.explain(model, table[:2])
