"""The logs of CHAID's p-values, which stay exact far past where the p-values themselves underflow.

The continued fractions are evaluated by Lentz's method, which keeps the ratios of successive numerators (`c`) and of
successive denominators (`d`). The other single letters are the usual arguments of the gamma and beta functions.
"""

import math

import numpy as np

from vicinal_models.compute.jit import kernel

_MAX_TERMS = 100_000


@kernel
def log_chi_squared_tail(statistic: float, degrees_of_freedom: float) -> float:
    """Return the log of the chi-squared survival function, which is the upper incomplete gamma function Q(a, x)."""
    a = degrees_of_freedom / 2
    x = statistic / 2
    if not (a > 0 and x > 0):
        return 0.0
    log_prefactor = a * math.log(x) - x - math.lgamma(a)
    if x < a + 1:
        # Below the mean, the lower function's series converges quickly.
        term = 1 / a
        series = term
        for step in range(1, _MAX_TERMS):
            term *= x / (a + step)
            series += term
            if term < 1e-16 * series:
                break
        return math.log1p(-math.exp(log_prefactor) * series)
    fraction = x + 1 - a
    c = fraction
    d = 0.0
    for step in range(1, _MAX_TERMS):
        numerator = step * (a - step)
        denominator = x + 1 - a + 2 * step
        c = denominator + numerator / c
        d = 1 / (denominator + numerator * d)
        fraction *= c * d
        if abs(c * d - 1) < 1e-15:
            break
    return log_prefactor - math.log(fraction)


@kernel
def log_f_tail(between: float, within: float, groups: float, rows: float) -> float:
    """Return the log p-value of an analysis of variance, from its sums of squares between and within the groups."""
    a = (rows - groups) / 2
    b = (groups - 1) / 2
    if not (a > 0 and b > 0 and between > 0):
        return 0.0
    within = max(within, 1e-16 * between)
    x = within / (within + between)
    one_minus_x = between / (within + between)
    log_prefactor = a * math.log(x) + b * math.log(one_minus_x) + math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    # The p-value is I(x; a, b). Its fraction converges quickly only in the tail; elsewhere, that of 1 - I does.
    if x < (a + 1) / (a + b + 2):
        return log_prefactor - math.log(a * _beta_fraction(a, b, x))
    log_complement = log_prefactor - math.log(b * _beta_fraction(b, a, one_minus_x))
    return math.log1p(-math.exp(log_complement))


@kernel
def _beta_fraction(a: float, b: float, x: float) -> float:
    """Return the continued fraction in the denominator of the incomplete beta function I(x; a, b)."""
    fraction = 1.0
    c = 1.0
    d = 0.0
    for step in range(1, _MAX_TERMS):
        half = step // 2
        coefficient = -(a + half) * (a + b + half) if step % 2 == 1 else half * (b - half)
        numerator = coefficient * x / ((a + step - 1) * (a + step))
        c = 1 + numerator / c
        d = 1 / (1 + numerator * d)
        fraction *= c * d
        if abs(c * d - 1) < 1e-15:
            break
    return fraction


@kernel
def log_bonferroni_multiplier(states: int, groups: int, is_ordered: bool, has_missing: bool) -> float:
    """Return the log of the number of ways to merge the states into so many groups (Kass, 1980)."""
    if is_ordered and has_missing:
        missing_alone = _log_binomial(states - 2, groups - 2)
        missing_in_a_group = math.log(groups) + _log_binomial(states - 2, groups - 1)
        return np.logaddexp(missing_alone, missing_in_a_group)
    if is_ordered:
        return _log_binomial(states - 1, groups - 1)
    # Stirling numbers of the second kind, by their recurrence: each new state joins a group or starts one.
    log_ways = np.full(groups + 1, -np.inf)
    log_ways[1] = 0
    for _ in range(states - 1):
        for count in range(groups, 1, -1):
            log_ways[count] = np.logaddexp(math.log(count) + log_ways[count], log_ways[count - 1])
    return log_ways[groups]


@kernel
def _log_binomial(count: int, chosen: int) -> float:
    """Return the log of a binomial coefficient."""
    if not 0 <= chosen <= count:
        return -np.inf
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)
