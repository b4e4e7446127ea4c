"""Who runs in a race: every algorithm that suits the table, some in several settings."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.base import Algorithm, Context, Parameters
from vicinal_models.catalogue import ALGORITHMS
from vicinal_models.encoding import Encoder
from vicinal_models.failures import Failure, attempt
from vicinal_models.judging import Judge, Score
from vicinal_models.kernels import Array
from vicinal_models.schema import Estimate, RawTable, Table, Target, Task
from vicinal_models.stopwatch import Stopwatch

# They are most often the best, and gain most from more rows. So they start first, and outlast a weak start.
FAVOURITES = ("random_forest", "boosting", "svm")
NOT_TRIED = "not tried: out of time"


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


class Turn(NamedTuple):
    """An entrant's turn in a round. It has `seconds` of its own, and must end by `deadline` seconds into the round."""

    entrant: "Entrant"
    seconds: float
    deadline: float


class Outcome(NamedTuple):
    # None if the entrant ran out of time, or had none to start with.
    result: Trial | Failure | None
    has_started: bool
    # How long the process that ran it has compiled since the round began.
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
    score: Score = field(default_factory=lambda: Score(math.inf))
    rows: int = 0
    judged: int = 0
    fit_seconds: float = 0
    predict_seconds: float = 0
    # The power of the rows by which its time has grown.
    growth: float | None = None
    # Its held-out answers, and their truth.
    estimates: list[Estimate] = field(default_factory=list)
    truth: Target | None = None
    note: str | None = NOT_TRIED
    failure: Failure | None = None

    @property
    def loss(self) -> float:
        return self.score.loss

    @property
    def name(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.given.items())
        return f"{self.algorithm.name} ({settings})" if settings else self.algorithm.name

    def seconds_to_fit(self, rows: int, unknown_growth: float = 1) -> float:
        return self.fit_seconds * (rows / max(self.rows, 1)) ** (self.growth or unknown_growth)

    def record(self, trial: Trial, truth: Target, rows: int, judged: int) -> None:
        """Results on the same number of rows add up."""
        seconds = max(trial.fit_seconds / len(trial.estimates), 1e-6)
        if self.rows and rows > 1.5 * self.rows:
            self.growth = min(max(math.log(seconds / self.fit_seconds, rows / self.rows), 0.7), 2.2)
        if len(truth.values) == judged:
            self.estimates.clear()
        self.estimates.extend(trial.estimates)
        self.truth, self.score = truth, self.judge.score(truth, Estimate.joined(self.estimates))
        self.rounds, self.rows, self.judged, self.note = self.rounds + 1, rows, len(truth.values), None
        self.fit_seconds, self.predict_seconds = seconds, trial.predict_seconds / judged

    def entry(self, error_name: str) -> dict[str, Any]:
        figures = {error_name if name == "error" else name: value for name, value in self.score.entry().items()}
        figures |= {"fitted_rows": self.rows, "judged_rows": self.judged}
        figures |= {"fit_seconds": self.fit_seconds, "predict_microseconds": 1e6 * self.predict_seconds}
        note = {"note": self.note} if self.note else {}
        return {"algorithm": self.algorithm.name, "params": self.given, **(figures if self.rounds else {}), **note}


def entrants(table: Table, target: Target, task: Task, judge: Judge, calibrate: bool | None) -> Iterator[Entrant]:
    settings, has_lists = _settings(target), any(column.channels for column in table.columns)
    for name in dict.fromkeys([*settings, *ALGORITHMS]):
        algorithm = ALGORITHMS[name]
        # Those with an extra take seconds to start, so they run only where no other can.
        is_able = "sequences" in algorithm.capabilities if has_lists else not algorithm.extra
        is_able &= not judge.is_weighted or "weights" in algorithm.capabilities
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
    round_clock: Stopwatch,
    turn: Turn,
    context: Context,
) -> Outcome:
    """Fit one entrant on each split, and give its predictions or the reason why it dropped out."""
    if round_clock.seconds() > turn.deadline:
        return Outcome(None, False, round_clock.compile_seconds())
    own_clock = Stopwatch()

    def report(fraction: float) -> None:
        context.report(0)
        if own_clock.seconds() > turn.seconds or round_clock.seconds() > turn.deadline:
            raise _OutOfTime

    result: Trial | Failure | None
    try:
        with np.errstate(all="ignore"):
            work = partial(_trial, turn.entrant, table, target, task, splits)
            result = attempt(work, Context(context.seed, report, turn.entrant.judge))
    except _OutOfTime:
        result = None
    return Outcome(result, True, round_clock.compile_seconds())


def _trial(
    entrant: Entrant, table: Table, target: Target, task: Task, splits: list[tuple[Array, Array]], context: Context
) -> Trial:
    algorithm, clock = entrant.algorithm, Stopwatch()
    params, table = prepared(algorithm, algorithm.Params.parse(entrant.given), table, task)
    estimates, predicting = [], 0.0
    for rest, part in splits:
        context.report(0)
        rows, outcomes = table.take(rest), target.take(rest)
        predictor = algorithm.predictor(algorithm.fit(params, rows, outcomes, context), rows, outcomes)
        before = clock.seconds()
        estimates.append(predictor.predict(table.values[part], entrant.judge.needs_scores))
        predicting += clock.seconds() - before
    return Trial(estimates, clock.seconds() - predicting, max(predicting, 1e-9))
