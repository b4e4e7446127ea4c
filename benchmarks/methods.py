"""Choosing k, tangent distance and DANN."""

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.timing import milliseconds, row, start_table, take_turns
from tests.support.data import public_arrays
from tests.support.generated import nested_spheres
from tests.support.models import fit, predict
from vicinal_models.compute.parallel import THREADS


def error(model, points, truth):
    return np.mean(predict(model, points) != truth)


def choosing_k():
    for name in ("satellite", "zip"):
        points, labels = public_arrays(f"{name}.train")
        grid = GridSearchCV(KNeighborsClassifier(n_jobs=THREADS), {"n_neighbors": range(1, 31)})
        contenders = {
            "ours": lambda points=points, labels=labels: fit(points, labels, params={"k": "auto", "scale": "none"}),
            "grid": lambda points=points, labels=labels, grid=grid: grid.fit(points, labels),
        }
        contenders["ours"]()
        (ours, theirs), models = (each.values() for each in take_turns(contenders, 1))
        model, test = next(iter(models)), public_arrays(f"{name}.test")
        row(
            f'`k="auto"` on {name}, against 5-fold GridSearchCV',
            f"{milliseconds(ours)} against {milliseconds(theirs)}: {theirs / ours:.0f}x. "
            f"Test error {error(model, *test):.2%} (k={model.record.params['k']}) "
            f"against {1 - grid.score(*test):.2%} (k={grid.best_params_['n_neighbors']})",
        )


def main():
    start_table("Methods", "Work", "Result")
    choosing_k()
    training, test = public_arrays("zip.train"), public_arrays("zip.test")
    tangent, plain = (
        fit(*training, params={"k": 1, "image_shape": [16, 16], "metric": each}) for each in ("tangent", "euclidean")
    )
    seconds, errors = take_turns({"tangent": lambda: error(tangent, *test)}, 3)
    row(
        "Tangent 1-NN on zip",
        f"{errors['tangent']:.2%} error (Euclidean: {error(plain, *test):.2%}); "
        f"2,007 rows in {milliseconds(seconds['tangent'])}",
    )
    draws = [(nested_spheres(rng), nested_spheres(rng, 500)) for rng in map(np.random.default_rng, range(100, 110))]
    dann, knn = (
        np.mean([error(fit(*rows, algorithm=each), *test) for rows, test in draws]) for each in ("dann", "knn")
    )
    row("DANN on nested spheres, mean of ten draws", f"{dann:.1%} error (5-NN: {knn:.1%})")
    satellite = fit(*public_arrays("satellite.train"))
    row("5-NN on satellite, with the defaults", f"{error(satellite, *public_arrays('satellite.test')):.2%} error")
