"""Why a model answered as it did: each column's contribution to a score, and the model's own grounds."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_models.bayes.generative import Generative
from vicinal_models.encoding import decode_column
from vicinal_models.kernels import Array
from vicinal_models.model import Model
from vicinal_models.problems import Notice
from vicinal_models.schema import Column, RawTable, Target
from vicinal_models.scoring import Scorer

# From encoded rows, and for each the row being explained that it was made from.
Score = Callable[[Array, Array], Array]

_CELLS_AT_ONCE = 2**21
# An impossible class has no finite log odds.
_LARGEST_LOG = 1e9


class Explained(NamedTuple):
    answers: Array
    method: str
    unit: str
    # The class that each score is for, and the one that it is against, if it is a margin.
    labels: Array | None
    rivals: Array | None
    # (rows, columns + 1), with the base last. A row's sum is its score.
    contributions: Array | None
    scores: Array | None
    grounds: list[dict[str, Any]] | None
    notices: list[Notice]
    # The rows as they were encoded.
    values: Array

    def inputs(self, columns: Sequence[Column]) -> pa.Table:
        """The rows as a user would write them. A sequence stands for its length."""
        plain = (column.model_copy(update={"kind": "numeric"}) if column.channels else column for column in columns)
        arrays = [decode_column(column, self.values[:, place]) for place, column in enumerate(plain)]
        return pa.table(arrays, [column.name for column in columns])


def trials_for_each_row(model: Model) -> int:
    """How many predictions one explanation may take."""
    predictor, width = model.predictor, len(model.record.columns)
    return (
        (width + 1)
        * (1 if predictor.explains == "sum" else _orders(width))
        * (predictor.explains not in ("paths", "cases"))
    )


def explain(model: Model, raw: RawTable) -> Explained:
    record, predictor = model.record, model.predictor
    (answers, _), _, notices, _, values = model.predict(raw, False)
    labels = rivals = None
    is_margin = isinstance(predictor, Scorer) and predictor.softens and record.task == "classification"
    is_margin &= (
        isinstance(predictor, Generative) or predictor.explains != "perturbation" or not model.has_probabilities
    )
    if record.classes:
        labels = answers
    if record.task == "classification":
        ranked = _raw_scores(predictor, values) if is_margin else model.probabilities(values)  # type: ignore[arg-type]
        # A declined row is explained by the class that came closest.
        labels = np.where(answers < 0, ranked.argmax(axis=1), answers)
        ranked[np.arange(len(labels)), labels] = -np.inf
        rivals = ranked.argmax(axis=1) if is_margin and len(record.classes) > 1 else None
    grounds = predictor.grounds(values, labels, record.columns, Target(answers, record.classes, record.target or ""))
    if predictor.explains == "cases":
        return Explained(answers, "neighbors", "", labels, None, None, None, grounds, notices, values)

    unit, score = _scoring(model, labels, rivals)
    if predictor.explains == "paths":
        method, contributions = "paths", predictor.contributions(values, labels)
        contributions -= 0 if rivals is None else predictor.contributions(values, rivals)
    else:
        method = "evidence" if predictor.explains == "sum" else "perturbation"
        contributions = _shapley(model, values, score, 1 if method == "evidence" else _orders(len(record.columns)))
    scores = score(values, np.arange(len(values)))
    return Explained(answers, method, unit, labels, rivals, contributions, scores, grounds, notices, values)


def _raw_scores(predictor: Scorer[Any], values: Array) -> Array:
    return np.clip(predictor.in_pieces(predictor.score, values, predictor.classes), -_LARGEST_LOG, _LARGEST_LOG)


def _scoring(model: Model, labels: Array | None, rivals: Array | None) -> tuple[str, Score]:
    predictor: Any = model.predictor
    if labels is None:
        return "target", lambda values, _: predictor.predict(values, False).values
    if model.record.task == "clustering":
        return "membership", lambda values, rows: (predictor.predict(values, False).values == labels[rows]) * 1.0

    def picked(scores: Array, places: Array) -> Array:
        return scores[np.arange(len(scores)), places]

    if rivals is not None:

        def margin(values: Array, rows: Array) -> Array:
            scores = _raw_scores(predictor, values)
            return picked(scores, labels[rows]) - picked(scores, rivals[rows])

        return "log odds" if predictor.has_probabilities else "margin", margin
    if predictor.explains == "paths" or not model.has_probabilities:
        unit = "log odds" if predictor.softens else "probability"
        return unit, lambda values, rows: picked(_raw_scores(predictor, values), labels[rows])
    return "probability", lambda values, rows: picked(model.probabilities(values), labels[rows])


def _orders(width: int) -> int:
    return 2 * max(1, min(16, 256 // width))


def _shapley(model: Model, values: Array, score: Score, count: int) -> Array:
    """From a row with every value missing, the columns are filled in one by one, and each gets the change that it
    makes; on average over some orders, each taken forwards and backwards (Štrumbelj and Kononenko, 2014).
    """
    columns, width = model.record.columns, len(model.record.columns)
    drawn = np.random.default_rng(0).permuted(np.tile(np.arange(width), (-(-count // 2), 1)), axis=1)
    turns = np.concatenate([drawn, width - 1 - drawn])[:count]
    # A sequence's steps follow the columns, and are filled in with it. Missing, it has the length 0.
    channels = np.repeat(np.arange(width), [column.channels for column in columns])
    owners = np.append(np.arange(width), np.resize(channels, values.shape[1] - width))
    blank = np.full(len(owners), np.nan)
    blank[channels] = 0
    scores, cell_turns = np.empty((len(values), count, width + 1)), turns[:, owners]
    size = max(_CELLS_AT_ONCE // (len(owners) + len(model.record.classes)), 1)
    for start in range(0, scores.size, size):
        rows, orders, filled = np.unravel_index(np.arange(start, min(start + size, scores.size)), scores.shape)
        scores.flat[start : start + size] = score(
            np.where(cell_turns[orders] < filled[:, None], values[rows], blank), rows
        )
    changes = np.take_along_axis(np.diff(scores, axis=2), turns[None], 2)
    return np.column_stack([changes.mean(axis=1), scores[:, 0, 0]])
