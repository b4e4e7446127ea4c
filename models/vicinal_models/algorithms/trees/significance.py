"""The logs of p-values, which stay exact far past where the p-values themselves underflow."""

import math

import numpy as np

from vicinal_models.compute.jit import kernel

_MOST_TERMS = 100_000


@kernel
def log_chi_squared_tail(statistic: float, freedom: float) -> float:
    """log Q(a, x), by the incomplete gamma function's series below its mean, and its continued fraction above."""
    a, x = freedom / 2, statistic / 2
    if not (a > 0 and x > 0):
        return 0.0
    front = a * math.log(x) - x - math.lgamma(a)
    if x < a + 1:
        term = total = 1 / a
        for count in range(1, _MOST_TERMS):
            term *= x / (a + count)
            total += term
            if term < 1e-16 * total:
                break
        return math.log1p(-math.exp(front) * total)
    fraction = upper = x + 1 - a
    lower = 0.0
    for count in range(1, _MOST_TERMS):
        numerator, denominator = count * (a - count), x + 1 - a + 2 * count
        upper, lower = denominator + numerator / upper, 1 / (denominator + numerator * lower)
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-15:
            break
    return front - math.log(fraction)


@kernel
def log_f_tail(between: float, within: float, groups: float, rows: float) -> float:
    """Of an analysis of variance, from its two sums of squares: by the incomplete beta function's fraction."""
    a, b = (rows - groups) / 2, (groups - 1) / 2
    if not (a > 0 and b > 0 and between > 0):
        return 0.0
    within = max(within, 1e-16 * between)
    x, y = within / (within + between), between / (within + between)
    front = a * math.log(x) + b * math.log(y) + math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    is_tail = x < (a + 1) / (a + b + 2)
    a, b, x = (a, b, x) if is_tail else (b, a, y)
    fraction, upper, lower = 1.0, 1.0, 0.0
    for count in range(1, _MOST_TERMS):
        half = count // 2
        rise = -(a + half) * (a + b + half) if count % 2 else half * (b - half)
        numerator = rise * x / ((a + count - 1) * (a + count))
        upper, lower = 1 + numerator / upper, 1 / (1 + numerator * lower)
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-15:
            break
    part = front - math.log(a * fraction)
    return part if is_tail else math.log1p(-math.exp(part))


@kernel
def _log_choose(count: int, chosen: int) -> float:
    if not 0 <= chosen <= count:
        return -np.inf
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)


@kernel
def log_groupings(values: int, groups: int, is_ordered: bool, has_gap: bool) -> float:
    """Bonferroni's multiplier (Kass, 1980): the number of ways to merge the values into so many groups."""
    if is_ordered and has_gap:
        return np.logaddexp(_log_choose(values - 2, groups - 2), math.log(groups) + _log_choose(values - 2, groups - 1))
    if is_ordered:
        return _log_choose(values - 1, groups - 1)
    # Stirling's numbers of the second kind.
    ways = np.full(groups + 1, -np.inf)
    ways[1] = 0
    for _ in range(values - 1):
        for count in range(groups, 1, -1):
            ways[count] = np.logaddexp(math.log(count) + ways[count], ways[count - 1])
    return ways[groups]
