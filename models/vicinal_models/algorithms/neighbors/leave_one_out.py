"""Answering for several voting rules from one search, and scoring them by leave-one-out cross-validation."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from vicinal_models.algorithms.neighbors.instance_based import InstanceBased
from vicinal_models.algorithms.neighbors.store.neighbor_lists import (
    NeighborLists,
    leave_out_classes,
    leave_out_targets,
)
from vicinal_models.algorithms.neighbors.voting import VotingRule
from vicinal_models.compute.arrays import Array
from vicinal_models.core.objective import Objective, Score
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target


def predict_by_each_rule(
    predictor: InstanceBased[Any], table: Table, rules: Sequence[VotingRule], probabilities: bool
) -> list[Estimate]:
    """Return the answers for new rows by each rule."""
    estimates = [predictor.blank_estimate(len(table), probabilities) for _ in rules]

    def answer(lists: NeighborLists) -> None:
        for rule, estimate in zip(rules, estimates, strict=True):
            predictor.answer(lists, rule, estimate)

    largest_k = max(rule.k for rule in rules)
    predictor.neighbors.stream_lists(predictor.space.to_points(table.values), largest_k, answer)
    return estimates


def leave_one_out_scores(
    predictor: InstanceBased[Any],
    table: Table,
    target: Target,
    rows: Array,
    rules: Sequence[VotingRule],
    objective: Objective,
) -> list[Score]:
    """Score each rule on some `rows` of the predictor's own training table, each left out in turn with its copies."""
    truth = target.take(rows)
    records = target.record_codes()
    copies = np.bincount(records)[records[rows]]
    points = predictor.space.to_points(table.values[rows])
    leave_out = leave_out_classes if predictor.task.has_classes else leave_out_targets
    estimates = [predictor.blank_estimate(len(rows), objective.needs_scores) for _ in rules]

    def answer(queries: Array, lists: NeighborLists) -> None:
        lists = leave_out(lists._replace(queries=queries[lists.queries]), truth.values, copies)
        for rule, estimate in zip(rules, estimates, strict=True):
            predictor.answer(lists, rule, estimate)

    # A search must reach past a row's copies. Rows with about as many share a search, so that few have to reach far.
    largest_k = max(rule.k for rule in rules)
    rounded_copies = 2 ** np.ceil(np.log2(copies)).astype(int)
    for extra in np.unique(rounded_copies).tolist():
        queries = np.flatnonzero(rounded_copies == extra)
        predictor.neighbors.stream_lists(points[queries], largest_k + extra, partial(answer, queries))
    return [objective.score(truth, estimate) for estimate in estimates]
