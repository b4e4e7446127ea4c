"""Forward feature selection: adding, one at a time, the column that most improves the cross-validated score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError
from vicinal_models.core.failures import Failure
from vicinal_models.core.objective import Score, best_index
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import evenly_spaced, shuffled_order
from vicinal_models.evaluation.candidate_scores import error_when_all_failed, score_on_folds
from vicinal_models.evaluation.learner import Learner
from vicinal_models.evaluation.splitters import selection_folds

_MAX_COLUMNS = 500
# The search ends once so many additions in a row have not improved on the best score.
_PATIENCE = 2
# The number of rounds is not known beforehand, so each leaves this fraction of the remaining progress to the rest.
_PROGRESS_LEFT_BY_ROUND = 0.8

# Columns are chosen on a sample. It grows until it has enough rows outside the commonest class.
_MIN_SAMPLE_ROWS = 3000
_MAX_SAMPLE_ROWS = 12_000
_WANTED_MINORITY_ROWS = 1200


class SelectionStep(NamedTuple):
    """One added column, and the score of it together with those that were added before it."""

    column_index: int
    score: Score


def select_columns(
    learner: Learner, candidates: Sequence[Parameters], table: Table, target: Target, context: Context
) -> list[SelectionStep]:
    """Select columns with the first candidate that works, and return them in the order in which they were added."""
    if len(table.columns) > _MAX_COLUMNS:
        raise InputError(f"Columns can be selected from at most {_MAX_COLUMNS}, not {len(table.columns)}.")
    order = shuffled_order(table.to_matrix(), target.stored_values(), context.seed)
    sample = evenly_spaced(order, _sample_size(target))
    table = table.take(sample)
    target = target.take(sample)
    folds = selection_folds(table, target, context.seed)
    failures = []
    for candidate in candidates:
        result = _select_with(learner, candidate, table, target, folds, context)
        if not isinstance(result, Failure):
            return result
        failures.append(result)
    raise error_when_all_failed(failures, target)


def _sample_size(target: Target) -> int:
    if target.class_count < 2:
        return _MIN_SAMPLE_ROWS
    row_count = len(target.values)
    minority_rows = row_count - int(np.bincount(target.values).max())
    wanted = _WANTED_MINORITY_ROWS * row_count // max(minority_rows, 1)
    return min(max(wanted, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)


def _select_with(
    learner: Learner, candidate: Parameters, table: Table, target: Target, folds: list[Array], context: Context
) -> list[SelectionStep] | Failure:
    """Return the steps up to the best score, or the first failure if the candidate works with no single column."""
    steps: list[SelectionStep] = []
    best_step_count = 0
    while len(steps) < len(table.columns) and len(steps) - best_step_count < _PATIENCE:
        progress = 1 - _PROGRESS_LEFT_BY_ROUND ** len(steps)
        round_context = context.part(progress, progress)
        selected = [step.column_index for step in steps]
        possible_steps = []
        failures = []
        for column in range(len(table.columns)):
            if column in selected:
                continue
            subset = table.select(sorted([*selected, column]))
            (result,) = score_on_folds(learner, [candidate], subset, target, folds, round_context)
            if isinstance(result, Score):
                possible_steps.append(SelectionStep(column, result))
            else:
                failures.append(result)
        if not possible_steps:
            return steps[:best_step_count] if steps else failures[0]
        steps.append(min(possible_steps, key=lambda step: step.score.loss))
        best_step_count = best_index([step.score for step in steps]) + 1
    return steps[:best_step_count]
