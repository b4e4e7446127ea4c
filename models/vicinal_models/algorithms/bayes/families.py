"""The parametric likelihoods: each is one of SciPy's distributions, and a way to estimate its parameters.

An estimator takes one column's `Summary`, and gives SciPy's arguments as arrays over the classes.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.features.moments import Moments

Arguments = tuple[Any, ...]

# What the values must be, in words, and the test of that.
Support = tuple[str, Callable[[Array], Array]]
ANY: Support = ("any number", lambda x: x == x)
NOT_NEGATIVE: Support = ("0 or more", lambda x: x >= 0)
POSITIVE: Support = ("above 0", lambda x: x > 0)
COUNT: Support = ("a whole number of 0 or more", lambda x: (x >= 0) & (x == np.floor(x)))
FRACTION: Support = ("between 0 and 1", lambda x: (x > 0) & (x < 1))


class Summary(NamedTuple):
    """Sufficient statistics, over the classes. Those of logs mean something only within the support."""

    weight: Array
    mean: Array
    variance: Array
    low: Array
    high: Array
    log_mean: Array
    log_variance: Array
    complement_log_mean: Array

    @classmethod
    def of(cls, moments: Moments) -> "Summary":
        """From the moments of the three columns that `with_logs` makes of one."""
        weights, means, _, lows, highs = usable = moments.regularised()
        variances = usable.variances.T
        return cls(weights.T[0], means.T[0], variances[0], lows.T[0], highs.T[0], means.T[1], variances[1], means.T[2])

    @property
    def is_flat(self) -> Array:
        return self.low == self.high

    @property
    def smoothed_mean(self) -> Array:
        """A class of only zeros gets half a count, or nothing else could belong to it."""
        return np.where(self.mean > 0, self.mean, min(self.mean.max(), 1) / (2 * self.weight + 2))


def with_logs(columns: Array) -> Array:
    """For each column x: x, log x and log(1 - x), with 0 where a log is undefined."""
    with np.errstate(all="ignore"):
        three = np.stack([columns, np.log(columns), np.log1p(-columns)], axis=2)
    return np.where(np.isfinite(three) | np.isnan(columns)[..., None], three, 0).reshape(len(columns), -1)


def _special() -> Any:
    return import_module("scipy.special")


def _gamma_shape(summary: Summary) -> Array:
    """Minka's (2002) Newton iteration. A nearly constant class leaves its equation to rounding, and takes moments."""
    by_moments = summary.variance / summary.mean**2 / 2
    gap = np.where(summary.is_flat | (by_moments < 1e-8), by_moments, np.log(summary.mean) - summary.log_mean)
    shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(5):
        excess, slope = np.log(shape) - _special().digamma(shape) - gap, 1 / shape - _special().polygamma(1, shape)
        shape = np.where(gap < 1e-6, shape, 1 / (1 / shape + excess / (shape**2 * slope)))
    return shape


def _gamma(summary: Summary) -> Arguments:
    shape = _gamma_shape(summary)
    return shape, 0, summary.mean / shape


def _erlang(summary: Summary) -> Arguments:
    def fit(shape: Array) -> Array:
        return (shape - 1) * summary.log_mean - shape * (1 + np.log(summary.mean / shape)) - _special().gammaln(shape)

    lower = np.maximum(np.floor(_gamma_shape(summary)), 1)
    shape = lower + (fit(lower + 1) > fit(lower))
    return shape, 0, summary.mean / shape


def _chi_squared(summary: Summary) -> Arguments:
    """digamma(df / 2) = mean(log(x / 2)), by Newton's method."""
    wanted = summary.log_mean - np.log(2)
    half = np.where(wanted > -2.22, np.exp(wanted) + 0.5, -1 / (wanted + np.euler_gamma))
    for _ in range(6):
        half -= (_special().digamma(half) - wanted) / _special().polygamma(1, half)
    return (2 * half,)


def _beta(summary: Summary) -> Arguments:
    """Newton's method on the likelihood, from the method of moments."""
    special, mean = _special(), summary.mean
    size = np.maximum(mean * (1 - mean) / summary.variance - 1, 1e-3)
    a, b = mean * size, (1 - mean) * size
    is_settled = summary.is_flat | (size > 1e7)
    for _ in range(30):
        whole, bend = special.digamma(a + b), special.polygamma(1, a + b)
        f, g = special.digamma(a) - whole - summary.log_mean, special.digamma(b) - whole - summary.complement_log_mean
        p, q = special.polygamma(1, a) - bend, special.polygamma(1, b) - bend
        determinant = np.where(is_settled, np.inf, p * q - bend**2)
        a, b = (
            np.maximum(a - (q * f + bend * g) / determinant, a / 2),
            np.maximum(b - (p * g + bend * f) / determinant, b / 2),
        )
    return a, b


def _binomial(summary: Summary) -> Arguments:
    """The number of trials is the largest count seen. Each outcome gets half a count more."""
    trials = summary.high.max()
    return trials, (summary.mean * summary.weight + 0.5) / (trials * summary.weight + 1)


def _uniform(summary: Summary) -> Arguments:
    """The range seen, widened at each end by the mean gap between values: the unbiased estimate."""
    extent = summary.high - summary.low
    margin = np.where(summary.is_flat, np.sqrt(3 * summary.variance), extent / np.maximum(summary.weight - 1, 1))
    return summary.low - margin, extent + 2 * margin


def _weibull(values: Array, weights: Array) -> Arguments:
    logs = np.log(values)
    mean = np.average(logs, weights=weights)

    def tilted(shape: float) -> Array:
        return weights * np.exp(shape * (logs - logs.max()))

    def excess(log_shape: float) -> float:
        return np.average(logs, weights=tilted(np.exp(log_shape))) - mean - np.exp(-log_shape)

    shape = np.exp(import_module("scipy.optimize").brentq(excess, -10, 20) if excess(20) > 0 else 20)
    return shape, 0, np.exp(logs.max() + np.log(tilted(shape).sum() / weights.sum()) / shape)


def _student(values: Array, weights: Array) -> Arguments:
    """EM for the place and scale, inside a search for the degrees of freedom, from 1 to 400."""
    weights = weights / weights.sum()
    place = float(np.median(values))
    variance = weights @ (values - place) ** 2
    # Many equal values would otherwise shrink the scale to nothing.
    least = max(np.diff(np.unique(values)).min() ** 2 / 12, 1e-18 * variance)

    def squares_and_degrees_of_freedom(log_freedom: float) -> float:
        nonlocal place, variance
        freedom = np.exp(log_freedom)
        for _ in range(12):
            trust = weights / (freedom + (values - place) ** 2 / variance)
            place = trust @ values / trust.sum()
            variance = max(trust @ (values - place) ** 2 / trust.sum(), least)
        tails = weights @ np.log1p((values - place) ** 2 / (variance * freedom))
        return (freedom + 1) / 2 * tails + np.log(variance * freedom) / 2 + _special().betaln(freedom / 2, 0.5)

    search = import_module("scipy.optimize").minimize_scalar
    freedom = np.exp(search(squares_and_degrees_of_freedom, bounds=(0, 6), method="bounded", options={"xatol": 1e-3}).x)
    return freedom, place, np.sqrt(variance)


class Family(NamedTuple):
    distribution: str  # in scipy.stats
    arguments: tuple[str, ...]
    support: Support
    free: int  # parameters, for BIC
    estimate: Callable[[Summary], Arguments]
    # Where there are no sufficient statistics: the estimate for one class, from its values and their weights.
    # `estimate` then serves for a class that has no two different values.
    from_values: Callable[[Array, Array], Arguments] | None = None

    def log_density(self, values: Array, arguments: Any) -> Array:
        distribution = getattr(import_module("scipy.stats"), self.distribution)
        with np.errstate(all="ignore"):
            return (distribution.logpmf if self.support is COUNT else distribution.logpdf)(values, *arguments)


_PLACED = ("loc", "scale")

FAMILIES = {
    "gaussian": Family("norm", _PLACED, ANY, 2, lambda s: (s.mean, np.sqrt(s.variance))),
    "binomial": Family("binom", ("n", "p"), COUNT, 2, _binomial),
    "poisson": Family("poisson", ("mu",), COUNT, 1, lambda s: (s.smoothed_mean,)),
    "uniform": Family("uniform", _PLACED, ANY, 2, _uniform),
    "exponential": Family("expon", _PLACED, NOT_NEGATIVE, 1, lambda s: (0, s.smoothed_mean)),
    "lognormal": Family(
        "lognorm", ("s", *_PLACED), POSITIVE, 2, lambda s: (np.sqrt(s.log_variance), 0, np.exp(s.log_mean))
    ),
    "gamma": Family("gamma", ("a", *_PLACED), POSITIVE, 2, _gamma),
    "erlang": Family("gamma", ("a", *_PLACED), POSITIVE, 2, _erlang),
    "chi_squared": Family("chi2", ("df",), POSITIVE, 1, _chi_squared),
    "beta": Family("beta", ("a", "b"), FRACTION, 2, _beta),
    "weibull": Family(
        "weibull_min", ("c", *_PLACED), POSITIVE, 2, lambda s: (1.28 / np.sqrt(s.log_variance), 0, s.mean), _weibull
    ),
    "student_t": Family("t", ("df", *_PLACED), ANY, 3, lambda s: (400, s.mean, np.sqrt(s.variance)), _student),
}
