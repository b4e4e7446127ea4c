"""A linear model's equation in the user's own units, for its details."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vicinal_models.algorithms.linear.terms import Monomial, PolynomialTerms
from vicinal_models.compute.arrays import Array
from vicinal_models.core.fitted import limited_detail
from vicinal_models.core.task import Task
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.user_units import feature_names, feature_scaler

_CONSTANT: Monomial = ()


def layer_equations(design: DesignMatrix, weights: Array, biases: Array, task: Task) -> dict[str, Any]:
    """Return the `intercept` and `coefficients` of one layer, whose `weights` are (`task.output_count`, features).

    With over two classes, each has its own equation. With two, the equation is for the second against the first.
    """
    scaler = feature_scaler(design)
    coefficients = weights * scaler.factors
    intercepts = (biases - coefficients @ scaler.centres).tolist()

    def by_feature(row: Array) -> dict[str, float]:
        return dict(zip(feature_names(design), row.tolist(), strict=True))

    if task.class_count <= 2:
        listed = limited_detail("coefficients", design.width, lambda: by_feature(coefficients[-1]))
        return listed | {"intercept": intercepts[-1]}

    def by_class(values: Sequence[Any]) -> dict[str, Any]:
        return {str(label): value for label, value in zip(task.labels, values, strict=True)}

    listed = limited_detail("coefficients", coefficients.size, lambda: by_class(list(map(by_feature, coefficients))))
    return {"intercept": by_class(intercepts)} | listed


def polynomial_equation(terms: PolynomialTerms, coefficients: Array, intercept: float) -> dict[str, Any]:
    """Return the `intercept` and `coefficients` of a polynomial in the scaled features, multiplied out."""
    scaler = feature_scaler(terms.design)
    unscaled = dict.fromkeys([_CONSTANT, *terms.monomials], 0.0)
    # A high power of a large centre can overflow. The results are made finite below.
    with np.errstate(all="ignore"):
        for monomial, coefficient in zip(terms.monomials, coefficients, strict=True):
            leading_coefficient = coefficient * scaler.factors[list(monomial)].prod()
            for divisor, multiplier in _binomial_expansion(monomial, scaler.centres):
                unscaled[divisor] += leading_coefficient * multiplier
    constant = unscaled.pop(_CONSTANT)

    names = feature_names(terms.design)
    finite = np.nan_to_num(list(unscaled.values())).tolist()
    by_term = {_term_name(monomial, names): value for monomial, value in zip(unscaled, finite, strict=True)}
    listed = limited_detail("coefficients", len(by_term), lambda: by_term)
    return {"intercept": float(np.nan_to_num(intercept + constant))} | listed


def _binomial_expansion(monomial: Monomial, centres: Array) -> Iterator[tuple[Monomial, float]]:
    """Multiply out the product of (x - centre) over a monomial's features. Yields each term and its coefficient."""
    powers = Counter(monomial)
    for kept_powers in itertools.product(*(range(power + 1) for power in powers.values())):
        divisor: Monomial = ()
        multiplier = 1.0
        for (feature, power), kept in zip(powers.items(), kept_powers, strict=True):
            divisor += (feature,) * kept
            multiplier *= math.comb(power, kept) * (-centres[feature]) ** (power - kept)
        yield divisor, multiplier


def _term_name(monomial: Monomial, names: Sequence[str]) -> str:
    """Return a name such as `age^2 * height`."""
    powers = Counter(monomial).items()
    return " * ".join(names[feature] if power == 1 else f"{names[feature]}^{power}" for feature, power in powers)
