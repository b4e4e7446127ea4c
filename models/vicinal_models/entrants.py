"""Who runs in a race: every algorithm that suits the table, some in several settings."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numba.core.event import TimingListener, install_listener

from vicinal_models.base import Algorithm, Context, Parameters
from vicinal_models.catalogue import ALGORITHMS
from vicinal_models.encoding import Encoder
from vicinal_models.judging import Judge
from vicinal_models.kernels import Array
from vicinal_models.problems import InputError
from vicinal_models.schema import Estimate, RawTable, Table, Target, Task

# They are most often the best, and gain most from more rows. So they start first, and outlast a weak start.
FAVOURITES = ("random_forest", "boosting", "svm")


def _settings(target: Target) -> dict[str, list[dict[str, Any]]]:
    """An algorithm that is not named here runs with its defaults."""
    c = 10 * (1 if target.classes else float(target.values.std()) or 1)
    return {
        "random_forest": [{"trees": 300}, {"trees": 300, "min_rows": 3, "columns": "third"}],
        "boosting": [{}, {"leaves": 6, "learning_rate": 0.1}],
        "svm": [{}, {"c": c}, {"c": c, "scale": "minmax"}, {"scale": "none"}],
        "logistic": [{}],
        "linear": [{"l2": "cv"}],
        "knn": [{"k": "auto"}, {"k": "auto", "weights": "distance", "scale": "minmax"}],
        "mlp": [{}],
        "polynomial": [{"l2": "cv"}],
    }


class Trial(NamedTuple):
    """Fits on some rows, and answers for others. Times leave compiling out."""

    estimates: list[Estimate]
    fit_seconds: float
    predict_seconds: float
    compile_seconds: float


class _OutOfTime(Exception):
    pass


@dataclass(eq=False)
class Entrant:
    algorithm: type[Algorithm[Any]]
    given: dict[str, Any]
    judge: Judge
    # As of its last round. Seconds are for one fit, and for one row.
    rounds: int = 0
    loss: float = math.inf
    rows: int = 0
    judged: int = 0
    fit_seconds: float = 0
    predict_seconds: float = 0
    # The power of the rows by which its time has grown.
    growth: float | None = None
    estimates: list[Estimate] = field(default_factory=list)
    note: str | None = "not tried: out of time"

    def seconds_to_fit(self, rows: int, unknown_growth: float = 1) -> float:
        return self.fit_seconds * (rows / max(self.rows, 1)) ** (self.growth or unknown_growth)

    def record(self, trial: Trial, truth: Target, rows: int, judged: int) -> None:
        """Results on the same number of rows add up."""
        seconds = trial.fit_seconds / len(trial.estimates)
        if self.rows and rows > 1.5 * self.rows:
            self.growth = min(max(math.log(seconds / self.fit_seconds, rows / self.rows), 0.7), 2.2)
        self.estimates = self.estimates * (len(truth.values) > judged) + trial.estimates
        self.loss = self.judge.loss(truth, Estimate.joined(self.estimates))
        self.rounds, self.rows, self.judged, self.note = self.rounds + 1, rows, len(truth.values), None
        self.fit_seconds, self.predict_seconds = seconds, trial.predict_seconds / judged

    def entry(self, loss_name: str) -> dict[str, Any]:
        figures = {loss_name: self.loss, "fitted_rows": self.rows, "judged_rows": self.judged}
        figures |= {"fit_seconds": self.fit_seconds, "predict_microseconds": 1e6 * self.predict_seconds}
        note = {"note": self.note} if self.note else {}
        return {"algorithm": self.algorithm.name, "params": self.given, **(figures if self.rounds else {}), **note}


def entrants(table: Table, target: Target, task: Task, judge: Judge, calibrate: bool | None) -> Iterator[Entrant]:
    settings, has_lists = _settings(target), any(column.channels for column in table.columns)
    for name in dict.fromkeys([*settings, *ALGORITHMS]):
        algorithm = ALGORITHMS[name]
        # Those with an extra take seconds to start, so they run only where no other can.
        is_able = "sequences" in algorithm.capabilities if has_lists else not algorithm.extra
        is_able &= target.weights is None or "weights" in algorithm.capabilities
        is_able &= algorithm.has_probabilities or calibrate is not False or judge.rule is None
        if is_able and task in algorithm.tasks and not algorithm.unavailable():
            own = judge.for_algorithm(algorithm.has_probabilities, calibrate) if target.classes else judge
            yield from (Entrant(algorithm, given, own) for given in settings.get(name, [{}]))


def prepared(algorithm: type[Algorithm[Any]], params: Parameters, table: Table, task: Task) -> tuple[Parameters, Table]:
    params, columns = algorithm.prepare(params, list(table.columns), task)
    if columns != table.columns:
        table = Table(columns, Encoder(columns).encode(RawTable(None, table.values))[0])
    algorithm.check_values(params, table)
    return params, table


def try_out(
    table: Table,
    target: Target,
    task: Task,
    splits: list[tuple[Array, Array]],
    turn: tuple[Entrant, float, float],
    context: Context,
) -> Trial | str:
    """Or why it dropped out. It has so many seconds of its own, and must end by a deadline."""
    (entrant, seconds, deadline), started, compiling = turn, time.perf_counter(), TimingListener()
    algorithm = entrant.algorithm

    def spent() -> float:
        return time.perf_counter() - started - (compiling.duration if compiling.done else 0)

    def report(fraction: float) -> None:
        context.report(0)
        if spent() > seconds or time.time() > deadline:
            raise _OutOfTime

    if time.time() > deadline:
        return entrant.note or "out of time"
    estimates, predicting = [], 0.0
    try:
        with install_listener("numba:compiler_lock", compiling), np.errstate(all="ignore"):
            params, table = prepared(algorithm, algorithm.Params.parse(entrant.given), table, task)
            for rest, part in splits:
                report(0)
                rows, outcomes = table.take(rest), target.take(rest)
                fitted = algorithm.fit(params, rows, outcomes, Context(context.seed, report, entrant.judge))
                predictor, before = algorithm.predictor(fitted, rows, outcomes), spent()
                estimates.append(predictor.predict(table.values[part], entrant.judge.needs_scores))
                predicting += spent() - before
    except _OutOfTime:
        return "out of time"
    except InputError:
        return "does not suit the table"
    return Trial(estimates, spent() - predicting, predicting, time.perf_counter() - started - spent())
