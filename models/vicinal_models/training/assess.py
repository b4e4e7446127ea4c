"""The stage that reports on a fitted model: its headline metrics, its warnings, and what later reviews need."""

from typing import NamedTuple

import numpy as np

from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import SupervisedTask
from vicinal_models.evaluation.baseline import headline
from vicinal_models.storage.fingerprints import Fingerprints
from vicinal_models.storage.review import Review
from vicinal_models.training.column_profiles import leak_warnings, profile_columns
from vicinal_models.training.validate import Calibrated


class Quality(NamedTuple):
    """What a version records about how good it is."""

    metrics: dict[str, float]
    baseline: dict[str, float]
    review: Review
    warnings: list[DataWarning]


def assess_quality(
    table: Table, target: Target, calibrated: Calibrated, *, keeps_rows: bool, is_auto: bool, context: Context
) -> Quality:
    """Score the held-out answers against the baseline, and look for columns that leak the target."""
    review = _make_review(table, target, calibrated, keeps_rows, context)
    leaks = leak_warnings(table.columns, review.profiles, target)
    held_out = calibrated.held_out
    if held_out is None:
        return Quality({}, {}, review, leaks)
    figures = headline(calibrated.objective, held_out.truth, held_out.estimate, review.prior, is_auto)
    return Quality(figures.metrics, figures.baseline, review, figures.warnings + leaks)


def _make_review(table: Table, target: Target, calibrated: Calibrated, keeps_rows: bool, context: Context) -> Review:
    profiles = profile_columns(table, target, context)
    if not isinstance(target.task, SupervisedTask):
        # The stored format has a prior of 0 where there is no target.
        return Review(profiles, np.zeros(1), [], None, None)
    prior = target.task.prior(target.values, calibrated.objective.reporting_weights(target))
    # A model that keeps its rows can tell them without fingerprints.
    fingerprints = None if keeps_rows else Fingerprints.of(table.to_matrix())
    return Review(profiles, prior, list(target.labels), _held_out_to_keep(calibrated), fingerprints)


def _held_out_to_keep(calibrated: Calibrated) -> tuple[Target, Estimate] | None:
    if calibrated.held_out is None:
        return None
    truth = calibrated.held_out.truth
    if truth.weights is not None:
        truth = truth._replace(weights=calibrated.objective.reporting_weights(truth))
    return truth, calibrated.held_out.estimate
