"""Explaining a model's answers: each column's contribution to a score, and the model's own evidence."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_models.algorithms.capabilities import Additive, EvidenceSource, ExplainedByEvidence, Explainer
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DataWarning
from vicinal_models.core.schema import Column
from vicinal_models.core.table import RawTable, Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Classification, Clustering
from vicinal_models.data.decoding import decode_column
from vicinal_models.serving.model import Model
from vicinal_models.serving.predicting import class_probabilities, predict_rows

# Scores rows that have been through the feature steps. The array has, for each, the explained row that it came from.
ScoreFunction = Callable[[Table, Array], Array]

_CELLS_AT_ONCE = 2**21
# Log odds are capped here, since an impossible class has no finite ones.
_LARGEST_LOG_ODDS = 1e9
# Pairs of column orders: at most the first number, and as many as keep the columns of all of them within the second.
_MOST_ORDER_PAIRS = 16
_COLUMNS_IN_ALL_ORDERS = 256


class Explained(NamedTuple):
    """The explanations of some rows. `method` and `unit` have the values that the API documents."""

    answers: Array
    method: str
    unit: str
    # The class that each score is for; and, if the score is a margin, the class that it is against.
    labels: Array | None
    rivals: Array | None
    # (rows, columns + 1), with the base last. A row's sum is its score.
    contributions: Array | None
    scores: Array | None
    evidence: list[dict[str, Any]] | None
    warnings: list[DataWarning]
    # The rows as they were encoded.
    table: Table

    def inputs(self) -> pa.Table:
        """Return the rows as a user would write them. A sequence is shown by its length."""
        columns = self.table.columns
        arrays = [decode_column(_as_shown(column), self.table.values[:, index]) for index, column in enumerate(columns)]
        return pa.table(arrays, [column.name for column in columns])


def _as_shown(column: Column) -> Column:
    return column.model_copy(update={"kind": "numeric"}) if column.channels else column


def predictions_per_row(model: Model) -> int:
    """Return how many predictions it takes to explain one row by perturbation, or 0 if the model needs none."""
    if isinstance(model.predictor, Explainer | ExplainedByEvidence):
        return 0
    return (len(model.record.columns) + 1) * _order_count(model)


def explain(model: Model, raw: RawTable) -> Explained:
    """Predict a caller's rows, and explain each answer by the best method that the algorithm has."""
    predictor = model.predictor
    prediction = predict_rows(model, raw, False)
    answers = prediction.estimate.values
    table = prediction.table
    features = model.features.transform(table)
    labels, rivals = _classes_to_explain(model, features, answers)
    evidence = None
    if isinstance(predictor, EvidenceSource):
        answered = Target(answers, model.task, model.record.target or "")
        evidence = predictor.evidence(features, labels, model.features.output_columns, answered)
    if isinstance(predictor, ExplainedByEvidence):
        return Explained(answers, "neighbors", "", labels, None, None, None, evidence, prediction.warnings, table)

    unit, score = _score_function(model, labels, rivals)
    if isinstance(predictor, Explainer):
        method = "paths"
        contributions = predictor.contributions(features, labels)
        if rivals is not None:
            contributions -= predictor.contributions(features, rivals)
        by_input_column = model.features.to_input_columns(contributions[:, :-1])
        contributions = np.column_stack([by_input_column, contributions[:, -1]])
    else:
        method = "evidence" if isinstance(predictor, Additive) else "perturbation"
        contributions = _shapley_values(model, table, score)
    scores = score(features, np.arange(len(table)))
    return Explained(answers, method, unit, labels, rivals, contributions, scores, evidence, prediction.warnings, table)


def _classes_to_explain(model: Model, features: Table, answers: Array) -> tuple[Array | None, Array | None]:
    """Return the class that each row's score is for, and the runner-up where the score is a margin over it."""
    if not model.task.has_classes:
        return None, None
    if not isinstance(model.task, Classification):
        return answers, None
    uses_margin = _uses_margin(model)
    scores = _raw_scores(model, features) if uses_margin else class_probabilities(model, features)
    # A rejected row is explained by the class that came closest.
    labels = np.where(answers < 0, scores.argmax(axis=1), answers)
    if not uses_margin or model.task.class_count < 2:
        return labels, None
    scores[np.arange(len(labels)), labels] = -np.inf
    return labels, scores.argmax(axis=1)


def _uses_margin(model: Model) -> bool:
    """Whether a classifier is explained by differences of its raw scores, and not by a probability."""
    predictor = model.predictor
    if not isinstance(predictor, TiledPredictor) or not predictor.applies_softmax:
        return False
    has_meaningful_scores = model.generative is not None or isinstance(predictor, Additive | Explainer)
    return has_meaningful_scores or not model.has_probabilities


def _raw_scores(model: Model, features: Table) -> Array:
    """Return the scores before softmax and calibration, as (rows, classes)."""
    predictor = model.predictor
    assert isinstance(predictor, TiledPredictor)
    scores = predictor.in_chunks(predictor.score, features, model.task.class_count)
    return np.clip(scores, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)


def _score_function(model: Model, labels: Array | None, rivals: Array | None) -> tuple[str, ScoreFunction]:
    """Choose the score that contributions add up to. Returns its unit, and the function that computes it."""
    predictor = model.predictor
    if labels is None:
        return "target", lambda features, _: predictor.predict(features, False).values

    def membership(features: Table, origins: Array) -> Array:
        return (predictor.predict(features, False).values == labels[origins]).astype(np.float64)

    def margin(features: Table, origins: Array) -> Array:
        assert rivals is not None
        scores = _raw_scores(model, features)
        return _pick(scores, labels[origins]) - _pick(scores, rivals[origins])

    def raw_score(features: Table, origins: Array) -> Array:
        return _pick(_raw_scores(model, features), labels[origins])

    def probability(features: Table, origins: Array) -> Array:
        return _pick(class_probabilities(model, features), labels[origins])

    if isinstance(model.task, Clustering):
        return "membership", membership
    if rivals is not None:
        return "log odds" if predictor.has_probabilities else "margin", margin
    if isinstance(predictor, Explainer) or not model.has_probabilities:
        assert isinstance(predictor, TiledPredictor)
        return "log odds" if predictor.applies_softmax else "probability", raw_score
    return "probability", probability


def _pick(scores: Array, classes: Array) -> Array:
    """Return each row's score for its own class."""
    return scores[np.arange(len(scores)), classes]


def _order_count(model: Model) -> int:
    """Return how many orders of the columns to average over. For an additive score, every order gives the same."""
    if isinstance(model.predictor, Additive):
        return 1
    pairs = _COLUMNS_IN_ALL_ORDERS // len(model.record.columns)
    return 2 * max(1, min(pairs, _MOST_ORDER_PAIRS))


def _shapley_values(model: Model, table: Table, score: ScoreFunction) -> Array:
    """Estimate Shapley values by sampling orders of the columns (Štrumbelj and Kononenko, 2014).

    From a row with every value missing, the columns are revealed one by one, and each is credited with the change that
    it makes. Each order is taken forwards and backwards. Returns (rows, columns + 1), with the base last.
    """
    width = len(table.columns)
    order_count = _order_count(model)
    # reveal_steps[order, column] is the step at which that order reveals the column.
    forwards = np.random.default_rng(0).permuted(np.tile(np.arange(width), ((order_count + 1) // 2, 1)), axis=1)
    reveal_steps = np.concatenate([forwards, width - 1 - forwards])[:order_count]

    # scores[row, order, n] is the score with the first n columns of that order revealed.
    scores = np.empty((len(table), order_count, width + 1))
    cells_per_row = table.slice(0, 1).to_matrix().shape[1] + model.task.class_count
    chunk_size = max(_CELLS_AT_ONCE // cells_per_row, 1)
    for start in range(0, scores.size, chunk_size):
        stop = min(start + chunk_size, scores.size)
        rows, orders, revealed = np.unravel_index(np.arange(start, stop), scores.shape)
        perturbed = table.take(rows).with_missing(reveal_steps[orders] >= revealed[:, None])
        scores.flat[start:stop] = score(model.features.transform(perturbed), rows)
    change_by_column = np.take_along_axis(np.diff(scores, axis=2), reveal_steps[None], 2)
    return np.column_stack([change_by_column.mean(axis=1), scores[:, 0, 0]])
