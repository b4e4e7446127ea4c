"""`vicinal compile`: run every algorithm on made-up tables, which leaves its kernels in Numba's cache."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal import Client
from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_models.serving.counters import PredictionCounters


def compile_all(client: Client) -> Iterator[str]:
    """Gives each algorithm's name as it is done."""
    numbers = np.random.default_rng(0).normal(size=(3200, 4))
    signal = numbers[:, 0] + numbers[:, 1]
    plain = pa.table(list(numbers.T), list("abcd"))
    mixed = pa.table(
        {"a": numbers[:, 0], "b": np.where(signal > 3, np.nan, numbers[:, 1]), "c": (signal > 1).astype(str)}
    )
    targets: dict[str, list[Any]] = {
        "classification": [np.digitize(signal, [-1, 1]), signal > 0],
        "regression": [signal],
    }
    PredictionCounters(["a"], []), PredictionCounters(["a"], ["a"])
    for name, algorithm in ALGORITHMS.items():
        # JAX compiles for each training anyway.
        if algorithm.extra:
            continue
        for params, task, table in product([{}, *algorithm.compile_variants], algorithm.tasks, (plain, mixed)):
            if params and task not in targets:
                continue
            rows = algorithm.compile_rows
            for target in [each[:rows] for each in targets[task]] if task in targets else [None]:
                options = {
                    "algorithm": name,
                    "task": task,
                    "params": params,
                    "validation": None if target is None else 0.2,
                }
                model = client.train(name, table[:rows], target, **options)
                (client.neighbors if task == "lookup" else client.predict)(model, table[:rows])
                if target is not None:
                    client.explain(model, table[:2])
        yield name
