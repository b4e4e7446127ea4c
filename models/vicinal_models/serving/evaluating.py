"""Scoring a model on a caller's labelled rows, which may come in several parts."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DataWarning, InputError, check_size, quote, quote_all, suggest
from vicinal_models.core.objective import Objective
from vicinal_models.core.schema import match_names
from vicinal_models.core.table import RawTable
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import Classification, SupervisedTask
from vicinal_models.data.labels import MAX_CLASSES
from vicinal_models.data.outcomes import NoTargets
from vicinal_models.data.raw_column import RawColumn
from vicinal_models.data.targets import read_known_target
from vicinal_models.evaluation.baseline import baseline_warnings
from vicinal_models.evaluation.classification_objective import reporting_objective
from vicinal_models.evaluation.decision import DecisionPolicy
from vicinal_models.evaluation.metrics import Assessment, assess
from vicinal_models.serving.model import Model
from vicinal_models.serving.predicting import predict_rows
from vicinal_models.storage.fingerprints import Fingerprints, hashes_of
from vicinal_models.storage.record import Record
from vicinal_models.storage.review import Review

MAX_ROWS = 20_000_000
# With more probabilities than this, the metrics that need them are left out.
MOST_PROBABILITIES = 2**26

# A larger fraction of seen rows would be rounded to 100%.
_ALL_SEEN = 0.995


class Scored(NamedTuple):
    """A model's answers for labelled rows, with their metrics."""

    objective: Objective
    truth: Target
    answers: Estimate
    figures: Assessment
    # The estimated fraction of the rows that the model was trained on.
    seen: float
    warnings: list[DataWarning]


class _ScoredBatch(NamedTuple):
    """The rows with a target in one part of the caller's table."""

    truth: Array
    answers: Estimate
    hashes: Array


def score_held_out(record: Record, review: Review) -> Scored | None:
    """Score the held-out answers that a version kept from its training, if it has any."""
    if review.held_out is None:
        return None
    truth, answers = review.held_out
    return _score(record, record.policy, truth, answers, review.prior)


def _score(record: Record, policy: DecisionPolicy, truth: Target, answers: Estimate, prior: Array) -> Scored:
    objective = reporting_objective(policy, truth.task, prior)
    figures = assess(objective, truth, answers, prior)
    has_class_weights = record.class_weights is not None
    warnings = baseline_warnings(objective, truth, figures, has_class_weights, is_auto="leaderboard" in record.details)
    return Scored(objective, truth, answers, figures, 0.0, warnings)


class Evaluator:
    """Collects a model's answers for each part of a labelled table, and then scores them.

    The model decides by its stored rule, as `policy` changes it. Its decisions are priced by `scored_by`, which is
    another policy where two versions are compared.
    """

    def __init__(
        self, model: Model, target: str | None, policy: DecisionPolicy | None, scored_by: DecisionPolicy
    ) -> None:
        if not isinstance(model.task, SupervisedTask):
            raise InputError("This model was trained with no target, so there is nothing to score it by.")
        self._model = model
        self._target = target or model.record.target or ""
        self._rule = None if policy is None else model.rule(policy)
        self._scored_by = scored_by
        # Labels that the model lacks join at the end.
        self._index_of_label = {label: index for index, label in enumerate(model.task.labels)}
        self._parts: list[_ScoredBatch] = []
        self._warnings: dict[tuple[str, str | None], DataWarning] = {}
        self._rows = 0

    def add(self, table: pa.Table, is_named: bool) -> None:
        """Predict the next part of the table. Without `is_named`, its features go by position."""
        record = self._model.record
        first_row = self._rows
        self._rows += len(table)
        check_size(self._rows, "The evaluation", "Send a sample of the rows.", MAX_ROWS)
        is_like_training = self._target == record.target and table.num_columns == record.full_width()
        names = match_names(table.column_names, [self._target])
        if self._target not in names:
            advice = suggest(self._target, names)
            raise InputError(f"The rows need the target {quote(self._target)}. {advice}", self._target)
        table = table.rename_columns(names)
        try:
            outcomes = read_known_target(
                RawColumn.of(table, self._target, first_row), record.classes, record.target_format
            )
        except NoTargets:
            return

        features = table.drop_columns(self._target)
        feature_names = tuple(features.column_names) if is_named or is_like_training else None
        with_probabilities = self._model.has_probabilities and self._rows * len(record.classes) <= MOST_PROBABILITIES
        prediction = predict_rows(
            self._model, RawTable(feature_names, features, first_row), with_probabilities, self._rule
        )
        rows = outcomes.rows
        values, probabilities = prediction.estimate
        answers = Estimate(values[rows], None if probabilities is None else probabilities[rows])
        hashes = hashes_of(prediction.table.to_matrix())[rows]
        self._parts.append(_ScoredBatch(self._encode_truth(outcomes.target), answers, hashes))
        about_rows = [warning for warning in outcomes.warnings if warning.rows]
        for warning in prediction.warnings + about_rows:
            self._add_warning(warning)

    def _encode_truth(self, truth: Target) -> Array:
        """Number a part's classes as the model does, and those that it lacks after them."""
        if not truth.task.has_classes:
            return truth.values
        for label in truth.labels:
            self._index_of_label.setdefault(label, len(self._index_of_label))
        check_size(len(self._index_of_label), "The classes", "Is this the right target?", MAX_CLASSES)
        indices = np.array([self._index_of_label[label] for label in truth.labels], np.int32)
        return indices[truth.values]

    def _add_warning(self, warning: DataWarning) -> None:
        """Keep one warning for each code and column, which counts the rows of all the parts."""
        key = warning.code, warning.column
        earlier = self._warnings.get(key)
        self._warnings[key] = warning if earlier is None else earlier._replace(rows=earlier.rows + warning.rows)

    def score(self, review: Review, fingerprints: Fingerprints) -> Scored:
        """Score all the parts. `review` and `fingerprints` are the version's own."""
        if not self._parts:
            raise InputError(f"No row has a value in the target column {quote(self._target)}.", self._target)
        task = self._model.task
        prior = review.prior
        if task.has_classes:
            task = Classification(list(self._index_of_label))
            # Classes that came after the training, or that the model lacks, have a prior of 0.
            prior_of = dict(zip(review.labels, review.prior.tolist(), strict=False))
            prior = np.array([prior_of.get(label, 0.0) for label in task.labels])
        truth = Target(np.concatenate([part.truth for part in self._parts]), task)

        warnings = list(self._warnings.values())
        if task.class_count > self._model.task.class_count:
            warnings.append(self._warn_of_unknown_labels(truth))
        seen = fingerprints.fraction_seen(np.concatenate([part.hashes for part in self._parts]))
        if seen:
            warnings.insert(0, _warn_of_training_rows(seen, len(truth.values)))
        scored = _score(self._model.record, self._scored_by, truth, self._all_answers(truth), prior)
        return scored._replace(seen=seen, warnings=warnings + scored.warnings)

    def _all_answers(self, truth: Target) -> Estimate:
        """Join the parts' answers, with a probability of 0 for each label that the model lacks."""
        parts = [part.answers for part in self._parts]
        unknown_count = truth.class_count - self._model.task.class_count
        is_too_large = len(truth.values) * truth.class_count > 2 * MOST_PROBABILITIES
        # Only later parts can be without probabilities, once there were too many.
        if parts[-1].probabilities is None or is_too_large:
            return Estimate(np.concatenate([part.values for part in parts]))
        values, probabilities = Estimate.concatenate(parts)
        assert probabilities is not None
        if unknown_count:
            probabilities = np.pad(probabilities, ((0, 0), (0, unknown_count)))
        return Estimate(values, probabilities)

    def _warn_of_unknown_labels(self, truth: Target) -> DataWarning:
        """Warn of the labels that the model lacks, or refuse the rows if they have no other."""
        known = self._model.task.labels
        unknown = quote_all(truth.labels[len(known) :])
        rows = int(np.count_nonzero(truth.values >= len(known)))
        if rows == len(truth.values):
            raise InputError(f"The model knows none of the labels {unknown}. It has {quote_all(known)}.", self._target)
        message = f"The model cannot give the labels {unknown}, so their rows count as errors."
        return DataWarning("unknown_label", message, self._target, None, rows)


def _warn_of_training_rows(seen: float, rows: int) -> DataWarning:
    amount = "all" if seen > _ALL_SEEN else f"about {seen:.0%}"
    message = (
        f"The model was trained on {amount} of these rows, so the scores flatter it and do not measure its "
        "quality. Use other rows, or the version's own held-out metrics."
    )
    return DataWarning("training_rows", message, None, None, round(seen * rows))
