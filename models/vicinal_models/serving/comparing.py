"""Comparing two versions on the same rows, by a paired test of their losses."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal_formats.categories import plain_name
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError
from vicinal_models.evaluation.classification_objective import decision_rule_of
from vicinal_models.evaluation.decision import DecisionPolicy
from vicinal_models.serving.evaluating import Scored

# Errors are capped here, so that their squares' variance does not overflow.
_LARGEST_ERROR = 1e70


class PairedTest(NamedTuple):
    """A comparison, by its names in the API. `difference` is the first version's mean loss less the second's."""

    loss: str
    difference: float
    # The 95% interval of the difference.
    low: float
    high: float
    p_value: float
    test: str


def common_policy(stored: Sequence[DecisionPolicy], given: DecisionPolicy | None) -> DecisionPolicy:
    """Return the priors and costs by which to score some versions: those given, or else those that any one stores."""
    common = DecisionPolicy()
    for stored_policy in stored:
        policy = (given or DecisionPolicy()).overriding(stored_policy).in_force()
        for part in DecisionPolicy.model_fields:
            own = _canonical_form(policy, part)
            other = _canonical_form(common, part)
            if own is not None and other is not None and own != other:
                raise InputError(
                    f"The two versions store different `{part}`, so they have no common measure. "
                    f"Give the `{part}` by which to compare them."
                )
        common = policy.overriding(common)
    return common


def _canonical_form(policy: DecisionPolicy, part: str) -> object:
    """Return a part of a policy in a form that is equal for all the ways of writing it."""
    value = getattr(policy, part)
    if not isinstance(value, dict):
        return value
    if part == "priors":
        total = sum(value.values())
        return {plain_name(label): round(prior / total, 12) for label, prior in value.items()}
    unusual_costs = set()
    for truth, costs in value.items():
        for decision, cost in costs.items():
            default_cost = 0 if truth == decision else 1
            if cost != default_cost:
                unusual_costs.add((plain_name(truth), plain_name(decision), cost))
    return unusual_costs


def compare(first: Scored, second: Scored) -> PairedTest:
    """Compare by squared errors; or, for classes, by expected cost where there are priors or costs, else by errors."""
    if not first.truth.task.has_classes:
        return _t_test("squared_error", _squared_errors(first) - _squared_errors(second))
    # The two rules come from one policy, each for its own model's classes.
    first_rule = decision_rule_of(first.objective)
    second_rule = decision_rule_of(second.objective)
    if first_rule is None or second_rule is None:
        return _mcnemar_test(_errors(first) - _errors(second))
    first_costs = first_rule.losses(first.truth.values, first.answers.values)
    second_costs = second_rule.losses(second.truth.values, second.answers.values)
    differences = (first_costs - second_costs).astype(np.float64)
    if first_rule.has_priors:
        weights = first_rule.prior_ratios[first.truth.values]
        differences = differences * weights / (weights.mean() or 1)
    return _t_test("expected_cost", differences)


def _squared_errors(scored: Scored) -> Array:
    return np.clip(scored.answers.values - scored.truth.values, -_LARGEST_ERROR, _LARGEST_ERROR) ** 2


def _errors(scored: Scored) -> Array:
    return (scored.answers.values != scored.truth.values).astype(np.float64)


def _t_test(loss: str, differences: Array) -> PairedTest:
    # SciPy is imported late throughout, so that a server starts without it.
    from scipy.special import stdtr, stdtrit

    rows = len(differences)
    degrees_of_freedom = max(rows - 1, 1)
    mean = float(differences.mean())
    standard_error = float(differences.std(ddof=1)) / math.sqrt(rows) if rows > 1 else math.inf
    margin = float(stdtrit(degrees_of_freedom, 0.975)) * standard_error
    if standard_error:
        p_value = 2 * float(stdtr(degrees_of_freedom, -abs(mean) / standard_error))
    else:
        p_value = 1.0 if mean == 0 else 0.0
    return PairedTest(loss, mean, mean - margin, mean + margin, p_value, "the paired t-test")


def _mcnemar_test(differences: Array) -> PairedTest:
    """Only the rows that one version gets right and the other wrong tell them apart. The interval is the t-test's."""
    from scipy.special import bdtr

    worse = int(np.count_nonzero(differences > 0))
    better = int(np.count_nonzero(differences < 0))
    p_value = 1.0
    if worse + better:
        p_value = min(2 * float(bdtr(min(worse, better), worse + better, 0.5)), 1)
    return _t_test("error_rate", differences)._replace(p_value=p_value, test="McNemar's exact test")
