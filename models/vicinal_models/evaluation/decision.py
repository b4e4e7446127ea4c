"""From a classifier's probabilities to its decisions: Bayes' rule for a class mix, costs, and declining."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.core.errors import InputError, quote
from vicinal_models.core.schema import LARGEST
from vicinal_models.core.target import Estimate
from vicinal_models.core.task import Label
from vicinal_models.data.class_options import LabelFinder, for_each_class

REJECTED = -1
MAX_CLASSES_WITH_COSTS = 2000

_NO_COSTS = np.empty((0, 0))
# Risks this close are equal but for rounding.
_TIE = 1e-12


class DecisionPolicy(BaseModel):
    """What a caller asked for, with labels as text. None leaves a part as it is."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    priors: Literal["uniform", "training"] | dict[str, float] | None = None
    costs: dict[str, dict[str, float]] | None = None
    reject_cost: float | None = None

    def over(self, stored: "DecisionPolicy") -> "DecisionPolicy":
        return stored.model_copy(update=self.model_dump(exclude_none=True))

    def in_force(self) -> "DecisionPolicy":
        """Without the parts that only switch something off."""
        return DecisionPolicy(
            priors=None if self.priors == "training" else self.priors,
            costs=self.costs or None,
            reject_cost=None if self.reject_cost == math.inf else self.reject_cost,
        )


NO_POLICY = DecisionPolicy()


class DecisionRule:
    """A policy, for one model. `totals` has each class's weight in training, class weights included."""

    def __init__(self, policy: DecisionPolicy, labels: Sequence[Label], totals: Array) -> None:
        policy, shares = policy.in_force(), totals / totals.sum()
        self.is_plain = policy == NO_POLICY
        self.has_priors = policy.priors is not None
        self.has_risk = policy.costs is not None or policy.reject_cost is not None
        self.declines = policy.reject_cost is not None
        self.reject_cost = math.inf if policy.reject_cost is None else _checked(policy.reject_cost, "`reject_cost`")
        self.priors = shares if policy.priors is None else _priors(policy.priors, labels, shares)
        self.ratios = np.divide(self.priors, shares, out=np.zeros(len(shares)), where=shares > 0)
        self._costs = _costs(policy.costs, labels) if policy.costs else _NO_COSTS

    def decide(self, estimate: Estimate) -> Array:
        """Change an estimate into the decisions and their posteriors, in place. Returns each decision's risk."""
        risks = np.empty(len(estimate.values))
        _decide(*estimate, self.has_priors, self.priors, self.ratios, self._costs, self.reject_cost, risks)
        return risks

    def losses(self, truth: Array, decided: Array) -> Array:
        costs = self._costs[truth, decided] if len(self._costs) else truth != decided
        return np.where(decided == REJECTED, self.reject_cost, costs)


def _checked(number: float, what: str, least: float = 0) -> float:
    if not least <= number <= LARGEST:
        raise InputError(f"{what} is {number}, but must be a finite number{'' if least else ' of 0 or more'}.")
    return number


def _priors(given: str | dict[str, float], labels: Sequence[Label], shares: Array) -> Array:
    priors = np.ones(len(labels)) if isinstance(given, str) else for_each_class(given, labels, "`priors`")
    if not priors.any():
        raise InputError("`priors` must give some class more than 0.")
    # A class whose rows were all removed cannot be predicted, whatever its prior.
    priors = np.where(shares > 0, priors, 0)
    return priors / priors.sum() if priors.any() else shares


def _costs(given: dict[str, dict[str, float]], labels: Sequence[Label]) -> Array:
    if len(labels) > MAX_CLASSES_WITH_COSTS:
        raise InputError(f"`costs` are for at most {MAX_CLASSES_WITH_COSTS:,} classes, not {len(labels):,}.")
    costs, find = 1 - np.eye(len(labels)), LabelFinder(labels, "`costs`")
    for truth, row in given.items():
        place = find(truth)
        for decided, cost in row.items():
            costs[place, find(decided)] = _checked(cost, f"costs[{quote(truth)}][{quote(decided)}]", -LARGEST)
    return costs


@kernel
def _decide(
    labels: Array,
    posteriors: Array,
    reweigh: bool,
    priors: Array,
    ratios: Array,
    costs: Array,
    reject_cost: float,
    risks: Array,
) -> None:
    """Of equal risks, the algorithm's own label wins, and then the more probable class."""
    classes = len(priors)
    each = np.empty(classes)
    for row in range(len(labels)):
        shares = posteriors[row]
        if reweigh:
            total = 0.0
            for label in range(classes):
                total += shares[label] * ratios[label]
            for label in range(classes):
                shares[label] = shares[label] * ratios[label] / total if total > 0 else priors[label]
        for decided in range(classes):
            each[decided] = 0.0 if len(costs) else 1 - shares[decided]
        for truth in range(len(costs)):
            for decided in range(classes):
                each[decided] += shares[truth] * costs[truth, decided]
        least = each.min()
        near, best = least + _TIE * abs(least), labels[row]
        for decided in range(classes):
            if each[decided] <= near and (each[best] > near or shares[decided] > shares[best]):
                best = decided
        declined = reject_cost < least - _TIE * abs(least)
        labels[row], risks[row] = REJECTED if declined else best, reject_cost if declined else each[best]
