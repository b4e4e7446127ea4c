"""The dual problem that classification, regression and clustering all solve.

Over the dual coefficients a, one for each row, with the kernel matrix K:

    minimise    a.K.a / 2 - targets.a + epsilon * sum(|a|)
    subject to  lower <= a <= upper, and sum(a) staying as it starts

The decision value of a row x is then sum(a[i] * k(x[i], x)) + intercept, and the support vectors are the rows whose
coefficient is not 0. The coefficients carry their own sign, as in LIBSVM's `sv_coef`:

- Classification has targets of 1 and -1, with bounds of [0, C] and [-C, 0], and no epsilon.
- Regression has bounds of [-C, C]. So it has one variable for each row, where LIBSVM has two.
- A one-class SVM has targets of 0 and bounds of [0, 1], and starts from coefficients with a positive sum.

The *gradient* is that of the smooth part, K.a - targets. The epsilon term has a kink at 0, so the objective has two
one-sided derivatives in each coefficient: the *up derivative* for raising it, and the *down derivative* for lowering
it. Each is the gradient plus an *offset*. The offset is infinite where a bound forbids the move, so a solver's loops
need not test the bounds.
"""

from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline


class DualProblem(NamedTuple):
    """A dual problem, apart from its kernel matrix. Each array is float64 of (rows,)."""

    targets: Array
    lower: Array
    upper: Array
    epsilon: float = 0.0


class DualSolution(NamedTuple):
    """What a solver returns."""

    coefficients: Array
    intercept: float
    # The learning curve: how far from the optimum it was at each check.
    violations: list[float]
    converged: bool


@inline
def up_offset(coefficient: float, upper: float, epsilon: float) -> float:
    """Return a coefficient's up derivative minus its gradient, or infinity if it is at its upper bound."""
    if coefficient >= upper:
        return np.inf
    return epsilon if coefficient >= 0 else -epsilon


@inline
def down_offset(coefficient: float, lower: float, epsilon: float) -> float:
    """Return a coefficient's down derivative minus its gradient, or minus infinity if it is at its lower bound."""
    if coefficient <= lower:
        return -np.inf
    return epsilon if coefficient > 0 else -epsilon
