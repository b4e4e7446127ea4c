"""Racing one of Vicinal's algorithms against its peers, in process: fit and batch predict."""

import os
import re
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from benchmarks.timing import row, start_table, take_turns, versus
from tests.support.data import fashion_mnist, public_arrays
from tests.support.models import fit
from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_models.core.context import Context
from vicinal_models.core.table import RawTable, Table
from vicinal_models.core.target import Target
from vicinal_models.serving.predicting import predict_rows


class Data(NamedTuple):
    """Labels are int32 class indices, and numbers float64."""

    name: str
    points: np.ndarray
    truth: np.ndarray
    queries: np.ndarray
    answers: np.ndarray

    def with_points(self, change):
        return self._replace(points=change(self.points), queries=change(self.queries))

    def standardised(self):
        return self.with_points(lambda points: (points - self.points.mean(0)) / (self.points.std(0) + 1e-12))

    def quality(self, predicted):
        if self.truth.dtype == np.int32:
            return np.mean(np.ravel(predicted) == self.answers)
        return 1 - np.mean((np.ravel(predicted) - self.answers) ** 2) / self.answers.var()


def public(name):
    """With its own test part, or else a random fifth."""
    try:
        (points, truth), (queries, answers) = (public_arrays(f"{name}.{part}") for part in ("train", "test"))
        points, truth, count = np.vstack([points, queries]), np.concatenate([truth, answers]), len(points)
    except FileNotFoundError:
        points, truth = public_arrays(name)
        order = np.random.default_rng(0).permutation(len(truth))
        points, truth, count = points[order], truth[order], len(truth) * 4 // 5
    truth = np.unique(truth, return_inverse=True)[1].astype(np.int32) if truth.dtype == object else truth.astype(float)
    return Data(name, points[:count], truth[:count], points[count:], truth[count:])


def fashion():
    (points, truth), (queries, answers) = fashion_mnist("train"), fashion_mnist("t10k")
    return Data("Fashion-MNIST", points * 1.0, truth.astype(np.int32), queries * 1.0, answers.astype(np.int32))


def blobs(rows, width=20, classes=3, queries=None):
    """Each class is four overlapping, tilted Gaussians."""
    rng, count = np.random.default_rng(0), rows + (queries or rows)
    blob = rng.integers(0, 4 * classes, count)
    points = rng.normal(size=(count, width)) @ (np.eye(width) + rng.normal(0, 0.5 / width**0.5, (width, width)))
    points += rng.normal(0, 2.5 / width**0.5, (4 * classes, width))[blob]
    truth = (blob % classes).astype(np.int32)
    return Data("blobs", points[:rows], truth[:rows], points[rows:], truth[rows:])


@contextmanager
def racing(title):
    """Gives a function that runs one race and prints its row. The variable RACES may pick some, by a pattern."""
    header = ["Fit", "Fastest peer", "Ratio", "Predict", "Fastest peer", "Ratio", "Quality", "Best peer's"]
    start_table(title, "Model", "Data", *header)

    def race(label, algorithm, params, data, peers, **options):
        if re.search(os.environ.get("RACES", ""), f"{algorithm} {data.name}"):
            _race(label, algorithm, params, data, peers, **options)

    yield race


def _race(label, algorithm, params, data, peers, rounds=None, predictors=None, timed_apart=None):
    """A peer is a function from points and truth to a function from queries to answers. `predictors` are peers
    whose fit is not raced. One that is `timed_apart` gives its own fit seconds, predict seconds and answers.
    """
    is_classification = data.truth.dtype == np.int32
    options = {
        "algorithm": algorithm,
        "params": params,
        "task": "classification" if is_classification else "regression",
    }
    model, kind = fit(data.points, data.truth, calibrate=False, **options), ALGORITHMS[algorithm]
    table, target = Table(model.record.columns, data.points), Target(data.truth, model.task)
    settled = kind.prepare(kind.Params.parse(params), model.record.columns, model.task)[0]
    rounds = rounds or (3 if data.points.size > 10**6 else 7)
    fits = {name: lambda peer=peer: peer(data.points, data.truth) for name, peer in peers.items()}

    def our_fit():
        # As in a worker, where Vicinal's own threads take the cores.
        with one_blas_thread():
            return kind.fit(settled, table, target, Context())

    one_blas_thread = _blas_limiter()
    fit_seconds, fitted = take_turns({"vicinal": our_fit, **fits}, rounds)
    fitted |= {name: peer(data.points, data.truth) for name, peer in (predictors or {}).items()}
    fitted["vicinal"] = lambda queries: predict_rows(model, RawTable(None, queries), False).estimate.values
    asks = {name: lambda predict=predict: predict(data.queries) for name, predict in fitted.items()}
    asks["vicinal"]()
    seconds, answers = take_turns(asks, max(rounds, 3))
    for name, peer in (timed_apart or {}).items():
        fit_seconds[name], seconds[name], answers[name] = peer(data)
    qualities = {name: data.quality(each) for name, each in answers.items()}
    ours = qualities.pop("vicinal")

    shape = f"{data.name}, {len(data.points):,} x {data.points.shape[1]}"
    ratios = [cell for each in (fit_seconds, seconds) for cell in versus(each.pop("vicinal"), each)]
    row(label, shape, *ratios, f"{ours:.4f}", f"{max(qualities.values()):.4f}")


def _blas_limiter():
    """Finding the libraries takes a millisecond, so it is done once."""
    controller = ThreadpoolController()
    return lambda: controller.limit(limits=1, user_api="blas")


def estimator(make, kind=None):
    """A scikit-learn estimator as a peer, given its rows as `kind` if that is quicker."""

    def peer(points, truth):
        model = make().fit(points if kind is None else points.astype(kind), truth)
        return lambda queries: model.predict(queries if kind is None else queries.astype(kind))

    return peer
