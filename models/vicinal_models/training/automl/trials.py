"""A trial: one candidate's fits and predictions in one round, under a time limit. It may run on another machine."""

from functools import partial
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.pipeline import Pipeline
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.stopwatch import Stopwatch
from vicinal_models.core.context import Context
from vicinal_models.core.failures import Failure, attempt
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.training.automl.candidates import Candidate, TrialResult


class Split(NamedTuple):
    """The indices of the rows to fit on, and of those to predict."""

    training: Array
    held_out: Array


class Trial(NamedTuple):
    """A candidate with its time limits: `seconds` of its own, and an end by `deadline` seconds into the round."""

    candidate: Candidate
    seconds: float
    deadline: float


class OutOfTime(NamedTuple):
    """The outcome of a trial that was stopped, or that had no time to start."""

    has_started: bool


class TrialReport(NamedTuple):
    outcome: TrialResult | Failure | OutOfTime
    # How long the process that ran the trial has compiled since the round began.
    compile_seconds: float


class _TimeIsUp(Exception):
    pass


def run_trial(
    table: Table, target: Target, splits: list[Split], round_clock: Stopwatch, trial: Trial, context: Context
) -> TrialReport:
    """Fit one candidate on each split, and return its predictions or the reason that it has none."""
    if round_clock.seconds() > trial.deadline:
        return TrialReport(OutOfTime(has_started=False), round_clock.compile_seconds())
    trial_clock = Stopwatch()

    def check_time(fraction: float) -> None:
        context.report(0)
        if trial_clock.seconds() > trial.seconds or round_clock.seconds() > trial.deadline:
            raise _TimeIsUp

    work = partial(_fit_and_predict, trial.candidate, table, target, splits)
    outcome: TrialResult | Failure | OutOfTime
    try:
        with np.errstate(all="ignore"):
            outcome = attempt(work, Context(context.seed, check_time, trial.candidate.objective))
    except _TimeIsUp:
        outcome = OutOfTime(has_started=True)
    return TrialReport(outcome, round_clock.compile_seconds())


def _fit_and_predict(
    candidate: Candidate, table: Table, target: Target, splits: list[Split], context: Context
) -> TrialResult:
    clock = Stopwatch()
    pipeline = Pipeline(candidate.algorithm)
    params, table = candidate.prepare(table, target.task)
    estimates = []
    predict_seconds = 0.0
    for split in splits:
        context.report(0)
        fold_table = table.take(split.training)
        fold_target = target.take(split.training)
        fitted = pipeline.fit(params, fold_table, fold_target, context)
        predictor = pipeline.predictor(fitted, fold_table, fold_target)
        before = clock.seconds()
        estimates.append(predictor.predict(table.take(split.held_out), candidate.objective.needs_scores))
        predict_seconds += clock.seconds() - before
    return TrialResult(estimates, clock.seconds() - predict_seconds, max(predict_seconds, 1e-9))
