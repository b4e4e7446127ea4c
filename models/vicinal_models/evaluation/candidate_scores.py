"""Scoring candidate parameters by cross-validation. A candidate that fails on any fold gets that failure instead."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import TooFewRows
from vicinal_models.core.failures import Failure
from vicinal_models.core.objective import Score
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.evaluation.learner import Learner
from vicinal_models.evaluation.splitters import selection_folds, split_at_fold

# Candidates are scored in batches, so that no more than so many held-out predictions or probabilities are in memory.
_MAX_VALUES_IN_MEMORY = 2**24
_TASKS_PER_EXTRA_SLOT = 4


class _FoldTask(NamedTuple):
    """One task for the executor: some candidates, to be tried on one fold."""

    fold: Array
    candidates: Sequence[Parameters]


def score_candidates(
    learner: Learner, candidates: Sequence[Parameters], table: Table, target: Target, context: Context
) -> list[Score | Failure]:
    """Return each candidate's cross-validated score or its failure. It raises if all of them fail."""
    folds = selection_folds(table, target, context.seed)
    values_per_row = target.class_count if context.objective.needs_scores else 1
    values_per_candidate = sum(len(fold) for fold in folds) * values_per_row
    batch_size = max(_MAX_VALUES_IN_MEMORY // values_per_candidate, 1)
    results: list[Score | Failure] = []
    for start in range(0, len(candidates), batch_size):
        stop = min(start + batch_size, len(candidates))
        batch_context = context.part(start / len(candidates), stop / len(candidates))
        results += score_on_folds(learner, candidates[start:stop], table, target, folds, batch_context)
    if not any(isinstance(result, Score) for result in results):
        raise error_when_all_failed(results, target)
    return results


def score_on_folds(
    learner: Learner,
    candidates: Sequence[Parameters],
    table: Table,
    target: Target,
    folds: list[Array],
    context: Context,
) -> list[Score | Failure]:
    """Return each candidate's score over all these folds' rows together, or its first failure."""
    groups = _group_candidates(candidates, len(folds), context.executor.slots)
    tasks = [_FoldTask(fold, group) for fold in folds for group in groups]
    answers_by_task = context.map(partial(_run_task, learner, table, target), tasks)
    # These go fold by fold, and within a fold candidate by candidate.
    all_answers = list(itertools.chain.from_iterable(answers_by_task))

    truth = target.take(np.concatenate(folds))
    results: list[Score | Failure] = []
    for index in range(len(candidates)):
        answers = all_answers[index :: len(candidates)]
        failures = [answer for answer in answers if isinstance(answer, Failure)]
        estimates = [answer for answer in answers if isinstance(answer, Estimate)]
        if failures:
            results.append(failures[0])
        else:
            results.append(context.objective.score(truth, Estimate.concatenate(estimates)))
    return results


def error_when_all_failed(results: Sequence[Score | Failure], target: Target) -> Exception:
    """Return the error to raise if no candidate works: the first one's own, unless all that they lack is rows."""
    for result in results:
        if isinstance(result, Failure) and not isinstance(result.error, TooFewRows):
            return result.error
    return TooFewRows(f"No candidate can be cross-validated on {len(target.values)} rows.")


def _group_candidates(candidates: Sequence[Parameters], fold_count: int, slots: int) -> list[Sequence[Parameters]]:
    """Split the candidates into as few groups as keep the executor busy, since those in a group can share work.

    An executor with one slot gets one group. A larger one gets about four tasks for each slot.
    """
    task_count = 1 + _TASKS_PER_EXTRA_SLOT * (slots - 1)
    group_count = math.ceil(task_count / fold_count)
    size = math.ceil(len(candidates) / group_count)
    return [candidates[start : start + size] for start in range(0, len(candidates), size)]


def _run_task(
    learner: Learner, table: Table, target: Target, task: _FoldTask, context: Context
) -> list[Estimate | Failure]:
    data = split_at_fold(table, target, task.fold, context)
    return learner.try_candidates(task.candidates, data.table, data.target, data.held_out, context)
