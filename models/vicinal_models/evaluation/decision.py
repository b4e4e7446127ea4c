"""The Bayes decision rule, which turns a classifier's probabilities into decisions.

It corrects the probabilities for other class priors than the training's, and then decides on the class with the least
expected cost, or *risk*. With the reject option, it gives no class where rejecting the row costs less than that.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.core.errors import InputError, quote
from vicinal_models.core.schema import LARGEST
from vicinal_models.core.target import Estimate
from vicinal_models.core.task import Label
from vicinal_models.data.class_options import LabelFinder, numbers_by_class

# The decision for a rejected row, in place of a class's index.
REJECTED = -1
MAX_CLASSES_WITH_COSTS = 2000

# Risks that differ by less than this fraction are equal but for rounding.
_TIE_TOLERANCE = 1e-12
# The kernel takes this where there are no costs. With None, the first call that brought costs would have to compile.
_UNUSED_COSTS = np.empty((0, 0))


class DecisionPolicy(BaseModel):
    """The priors and costs that a caller asked for, with labels as text. A part that is None was not given."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    priors: Literal["uniform", "training"] | dict[str, float] | None = None
    # As `costs[true][decided]`. Where no cost is given, an error costs 1 and a right answer 0.
    costs: dict[str, dict[str, float]] | None = None
    reject_cost: float | None = None

    def overriding(self, stored: DecisionPolicy) -> DecisionPolicy:
        """Return the stored policy, with each part that this one gives in place of its own."""
        return stored.model_copy(update=self.model_dump(exclude_none=True))

    def in_force(self) -> DecisionPolicy:
        """Return this policy without the parts that only switch a stored one off."""
        return DecisionPolicy(
            priors=None if self.priors == "training" else self.priors,
            costs=self.costs or None,
            reject_cost=None if self.reject_cost == math.inf else self.reject_cost,
        )


NO_POLICY = DecisionPolicy()


class DecisionRule:
    """A policy, validated against one model's classes and ready to apply."""

    def __init__(self, policy: DecisionPolicy, labels: Sequence[Label], class_totals: Array) -> None:
        """Make the rule. `class_totals` has each class's total weight in training, class weights included."""
        policy = policy.in_force()
        # Whether it only takes the most probable class, so that it need not be applied.
        self.is_plain = policy == NO_POLICY
        self.has_priors = policy.priors is not None
        # Whether it has the reject option.
        self.has_reject_option = policy.reject_cost is not None
        self._has_costs = policy.costs is not None
        # Whether its risks are worth reporting: without costs or rejection, a risk is only 1 - probability.
        self.has_risk = self._has_costs or self.has_reject_option

        self.reject_cost = math.inf if policy.reject_cost is None else _checked_reject_cost(policy.reject_cost)
        frequencies = class_totals / class_totals.sum()
        self.priors = frequencies if policy.priors is None else _prior_vector(policy.priors, labels, frequencies)
        # Each class's prior over its frequency in training.
        self.prior_ratios = np.divide(self.priors, frequencies, out=np.zeros(len(frequencies)), where=frequencies > 0)
        self._costs = _UNUSED_COSTS if policy.costs is None else _cost_matrix(policy.costs, labels)

    def decide(self, estimate: Estimate) -> Array:
        """Turn an estimate into the decisions and their posteriors, in place, and return each decision's risk."""
        risks = np.empty(len(estimate.values))
        _decide(
            estimate.values,
            estimate.probabilities,
            self.has_priors,
            self.priors,
            self.prior_ratios,
            self._has_costs,
            self._costs,
            self.reject_cost,
            risks,
        )
        return risks

    def losses(self, truth: Array, decisions: Array) -> Array:
        """Return what each decision costs, given its row's true class."""
        costs = self._costs[truth, decisions] if self._has_costs else truth != decisions
        return np.where(decisions == REJECTED, self.reject_cost, costs)


def _checked_reject_cost(cost: float) -> float:
    if not 0 <= cost <= LARGEST:
        raise InputError(f"`reject_cost` is {cost}, but must be a finite number of 0 or more.")
    return cost


def _prior_vector(given: str | dict[str, float], labels: Sequence[Label], frequencies: Array) -> Array:
    """Return each class's prior, summing to 1, from "uniform" or from a number for each label."""
    priors = np.ones(len(labels)) if isinstance(given, str) else numbers_by_class(given, labels, "`priors`")
    if not priors.any():
        raise InputError("`priors` must give some class more than 0.")
    # A class whose rows were all removed cannot be predicted, whatever its prior.
    priors = np.where(frequencies > 0, priors, 0)
    return priors / priors.sum() if priors.any() else frequencies


def _cost_matrix(given: dict[str, dict[str, float]], labels: Sequence[Label]) -> Array:
    """Return the costs as (true classes, decided classes)."""
    if len(labels) > MAX_CLASSES_WITH_COSTS:
        raise InputError(f"`costs` are for at most {MAX_CLASSES_WITH_COSTS:,} classes, not {len(labels):,}.")
    costs = 1 - np.eye(len(labels))
    index_of = LabelFinder(labels, "`costs`")
    for true_label, cost_by_decision in given.items():
        row = index_of(true_label)
        for decided_label, cost in cost_by_decision.items():
            if not abs(cost) <= LARGEST:
                entry = f"costs[{quote(true_label)}][{quote(decided_label)}]"
                raise InputError(f"{entry} is {cost}, but must be a finite number.")
            costs[row, index_of(decided_label)] = cost
    return costs


@kernel
def _decide(
    labels: Array,
    posteriors: Array,
    has_priors: bool,
    priors: Array,
    ratios: Array,
    has_costs: bool,
    costs: Array,
    reject_cost: float,
    risks: Array,
) -> None:
    """Replace `labels` with the decisions of least risk, and write their `risks`. Both are (rows,).

    `posteriors` is (rows, classes). If `has_priors`, `priors` and `ratios`, both (classes,), correct it in place.
    `costs` is (true classes, decided classes), and is read only if `has_costs`. A row is REJECTED only if that is
    strictly cheaper than deciding.
    """
    class_risks = np.empty(len(priors))
    for row in range(len(labels)):
        probabilities = posteriors[row]
        if has_priors:
            _apply_priors(probabilities, priors, ratios)
        _fill_class_risks(probabilities, has_costs, costs, class_risks)
        least_risk = class_risks.min()
        tolerance = _TIE_TOLERANCE * abs(least_risk)
        if reject_cost < least_risk - tolerance:
            labels[row] = REJECTED
            risks[row] = reject_cost
        else:
            best = _likeliest_within(least_risk + tolerance, class_risks, probabilities, labels[row])
            labels[row] = best
            risks[row] = class_risks[best]


@inline
def _fill_class_risks(probabilities: Array, has_costs: bool, costs: Array, class_risks: Array) -> None:
    """Write the risk of deciding on each class for one row. Without costs, it is the probability of being wrong."""
    class_count = len(class_risks)
    if not has_costs:
        for decision in range(class_count):
            class_risks[decision] = 1 - probabilities[decision]
        return
    for decision in range(class_count):
        class_risks[decision] = 0.0
    for truth in range(class_count):
        for decision in range(class_count):
            class_risks[decision] += probabilities[truth] * costs[truth, decision]


@inline
def _likeliest_within(max_risk: float, class_risks: Array, probabilities: Array, own_label: int) -> int:
    """Return the most probable class whose risk is at most `max_risk`. A tie goes to the algorithm's own label."""
    best = own_label
    for label in range(len(class_risks)):
        is_best_too_risky = class_risks[best] > max_risk
        if class_risks[label] <= max_risk and (is_best_too_risky or probabilities[label] > probabilities[best]):
            best = label
    return best


@inline
def _apply_priors(probabilities: Array, priors: Array, ratios: Array) -> None:
    """Correct one row's probabilities for the priors. If no class with a prior is possible, they become the priors."""
    total = 0.0
    for label in range(len(priors)):
        total += probabilities[label] * ratios[label]
    for label in range(len(priors)):
        probabilities[label] = probabilities[label] * ratios[label] / total if total > 0 else priors[label]
