"""Predicting with a loaded model: encode the rows, score them, calibrate, and decide."""

from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.capabilities import Generative
from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_models.algorithms.generative import log_evidence
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DataWarning, InputError, quote_all
from vicinal_models.core.table import RawTable, Table
from vicinal_models.core.target import Estimate
from vicinal_models.core.task import Classification, Lookup, Regression
from vicinal_models.data.row_metadata import echo_ids
from vicinal_models.evaluation.conformal import half_width
from vicinal_models.evaluation.decision import REJECTED, DecisionRule
from vicinal_models.serving.model import Model

# Probabilities that the caller did not ask for are held for only so many cells at a time.
_PROBABILITIES_AT_ONCE = 2**22


class Prediction(NamedTuple):
    """A model's answers for a caller's rows."""

    estimate: Estimate
    # The request's own id column, in the request's form, if it has one.
    ids: Any
    warnings: list[DataWarning]
    # Whatever else there is for each row, such as `risk` or `lower`, by its name in the API.
    extras: dict[str, Array]
    # The rows as they were encoded, before any feature step.
    table: Table


def predict_rows(
    model: Model,
    raw: RawTable,
    probabilities: bool,
    rule: DecisionRule | None = None,
    interval: float | None = None,
    likelihoods: bool = False,
) -> Prediction:
    """Answer for a caller's rows. `rule` takes the place of the stored decision rule."""
    if type(model.task) is Lookup:
        raise InputError("This model was trained with no target, so it only finds neighbours.")
    # The stored rule is skipped if it only takes the most probable class. One that is given is applied even then,
    # which is how `warm_up` reaches its kernel.
    if rule is None and model.stored_rule is not None and not model.stored_rule.is_plain:
        rule = model.stored_rule
    needs_probabilities = probabilities or rule is not None
    if needs_probabilities and not model.has_probabilities:
        raise _no_probabilities(model)

    record = model.record
    table, warnings = model.encoder.encode(raw)
    ids = None if record.id_column is None else echo_ids(raw, record.id_column, integers=not model.has_text_ids)
    features = model.features.transform(table)
    # A calibration's biases can change which class is the most probable.
    if needs_probabilities or (record.calibration is not None and record.calibration.biases):
        estimate, extras = _decide(model, features, probabilities, rule)
    else:
        estimate = model.predictor.predict(features, False)
        extras = {}
    if interval is not None:
        extras["lower"], extras["upper"] = _interval(model, features, estimate.values, interval)
    if likelihoods:
        extras |= _likelihoods(model, features, rule or model.stored_rule)
    return Prediction(estimate, ids, warnings, extras, table)


def class_probabilities(model: Model, features: Table) -> Array:
    """Return the calibrated probabilities, under the stored priors, of rows that have been through the features."""
    rule = model.stored_rule
    if rule is not None and not rule.has_priors:
        rule = None
    estimate, _ = _decide(model, features, True, rule)
    assert estimate.probabilities is not None
    return estimate.probabilities


def _no_probabilities(model: Model) -> InputError:
    if isinstance(model.task, Classification):
        return InputError(
            "This model was trained with `calibrate` off, so it has no probabilities to give or to decide by."
        )
    return InputError(f"A {model.task.name} model gives no probabilities. Ask without them.")


def _decide(
    model: Model, features: Table, keep_probabilities: bool, rule: DecisionRule | None
) -> tuple[Estimate, dict[str, Array]]:
    """Calibrate a classifier's scores and apply the rule. Returns the answers, and the extras that the rule gives."""
    calibration = model.record.calibration
    rows = len(features.values)
    chunk_rows = max(rows if keep_probabilities else _PROBABILITIES_AT_ONCE // model.task.class_count, 1)
    parts = []
    risks = []
    # A table with no rows is still scored once, so that its answer has the right shape.
    for start in range(0, max(rows, 1), chunk_rows):
        chunk = features if rows <= chunk_rows else features.slice(start, start + chunk_rows)
        estimate = model.predictor.predict(chunk, True)
        if calibration is not None:
            calibration.apply(estimate)
        if rule is not None:
            risks.append(rule.decide(estimate))
        parts.append(estimate if keep_probabilities else Estimate(estimate.values))
    estimate = parts[0] if len(parts) == 1 else Estimate.concatenate(parts)
    extras = {}
    if rule is not None and rule.has_risk:
        extras["risk"] = np.concatenate(risks)
    if rule is not None and rule.has_reject_option:
        extras["rejected"] = estimate.values == REJECTED
    return estimate, extras


def _interval(model: Model, features: Table, answers: Array, level: float) -> tuple[Array, Array]:
    """Return each row's lower and upper bound: the algorithm's own, or else a split-conformal one."""
    if not 0 < level < 1:
        raise InputError(f"`interval` is {level}, but must be between 0 and 1, such as 0.9.")
    if model.interval_predictor is not None:
        return model.interval_predictor.interval(features, level)
    if not isinstance(model.task, Regression):
        raise InputError("`interval` is for regression. Ask for `probabilities` instead.")
    margin = half_width(model.residuals, level)
    return answers - margin, answers + margin


def _likelihoods(model: Model, features: Table, rule: DecisionRule | None) -> dict[str, Array]:
    if rule is None or model.generative is None:
        able = quote_all(name for name, algorithm in ALGORITHMS.items() if issubclass(algorithm, Generative))
        raise InputError(f"A {model.record.algorithm} model has no likelihoods. These have: {able}.")
    log_likelihoods = model.generative.log_likelihoods(features)
    return {"log_likelihoods": log_likelihoods, "log_evidence": log_evidence(log_likelihoods, rule.priors)}
