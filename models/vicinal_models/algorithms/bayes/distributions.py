"""The parametric distributions of naive Bayes. Each is one of SciPy's, with a way to estimate its parameters.

SciPy is slow to import, so each function that needs it imports it, and a model that needs none never pays.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.features.moments import Moments

# A SciPy distribution's arguments, in its own order. Each is a number, or an array over the classes.
Arguments = tuple[Any, ...]

# How many columns `with_logs` makes of each one.
COLUMNS_WITH_LOGS = 3

# With so many degrees of freedom, a t distribution is all but Gaussian.
_MAX_DEGREES_OF_FREEDOM = 400
# Its logarithm, rounded.
_MAX_LOG_DEGREES_OF_FREEDOM = 6
_MIN_LOG_WEIBULL_SHAPE = -10
_MAX_LOG_WEIBULL_SHAPE = 20
# The standard deviation of log x under a Weibull distribution is this, which is pi / sqrt(6), divided by the shape.
_WEIBULL_LOG_DEVIATION = 1.28


class LikelihoodSupport(NamedTuple):
    """The values that a likelihood can be fitted to."""

    # For messages: it continues "the value is not".
    description: str
    contains: Callable[[Array], Array]


NOT_NEGATIVE = LikelihoodSupport("0 or more", lambda x: x >= 0)
_POSITIVE = LikelihoodSupport("above 0", lambda x: x > 0)
_COUNT = LikelihoodSupport("a whole number of 0 or more", lambda x: (x >= 0) & (x == np.floor(x)))
_FRACTION = LikelihoodSupport("between 0 and 1", lambda x: (x > 0) & (x < 1))


def with_logs(columns: Array) -> Array:
    """Replace each column x with three: x, log x and log(1 - x). An undefined log is 0, and NaN stays NaN."""
    with np.errstate(all="ignore"):
        expanded = np.stack([columns, np.log(columns), np.log1p(-columns)], axis=2)
    is_kept = np.isfinite(expanded) | np.isnan(columns)[..., None]
    return np.where(is_kept, expanded, 0).reshape(len(columns), -1)


class ClassStatistics(NamedTuple):
    """One column's sufficient statistics, each of (classes,). Those of logs have a meaning only within the support."""

    weight: Array
    mean: Array
    variance: Array
    low: Array
    high: Array
    # The mean and variance of log x.
    log_mean: Array
    log_variance: Array
    # The mean of log(1 - x).
    complement_log_mean: Array

    @classmethod
    def of(cls, moments: Moments) -> Self:
        """Read them from the moments of the three columns that `with_logs` makes of one."""
        regularised = moments.regularised()
        variances = regularised.variances
        return cls(
            weight=regularised.weights[:, 0],
            mean=regularised.means[:, 0],
            variance=variances[:, 0],
            low=regularised.lows[:, 0],
            high=regularised.highs[:, 0],
            log_mean=regularised.means[:, 1],
            log_variance=variances[:, 1],
            complement_log_mean=regularised.means[:, 2],
        )

    @property
    def is_constant(self) -> Array:
        return self.low == self.high

    @property
    def smoothed_mean(self) -> Array:
        """The mean, with half a count for a class of only zeros, to which no other value could otherwise belong."""
        half_count = min(self.mean.max(), 1) / (2 * self.weight + 2)
        return np.where(self.mean > 0, self.mean, half_count)


def _gaussian(statistics: ClassStatistics) -> Arguments:
    return statistics.mean, np.sqrt(statistics.variance)


def _poisson(statistics: ClassStatistics) -> Arguments:
    return (statistics.smoothed_mean,)


def _exponential(statistics: ClassStatistics) -> Arguments:
    return 0, statistics.smoothed_mean


def _lognormal(statistics: ClassStatistics) -> Arguments:
    return np.sqrt(statistics.log_variance), 0, np.exp(statistics.log_mean)


def _binomial(statistics: ClassStatistics) -> Arguments:
    """Take the largest count seen as the number of trials, and add half a count to both successes and failures."""
    trials = statistics.high.max()
    return trials, (statistics.mean * statistics.weight + 0.5) / (trials * statistics.weight + 1)


def _uniform(statistics: ClassStatistics) -> Arguments:
    """Widen the range seen, at each end, by the mean spacing of the values. That makes the estimate unbiased."""
    extent = statistics.high - statistics.low
    mean_spacing = extent / np.maximum(statistics.weight - 1, 1)
    margin = np.where(statistics.is_constant, np.sqrt(3 * statistics.variance), mean_spacing)
    return statistics.low - margin, extent + 2 * margin


def _gamma_shape(statistics: ClassStatistics) -> Array:
    """Solve log(shape) - digamma(shape) = log(mean) - mean(log x), by Minka's (2002) generalised Newton iteration."""
    from scipy.special import digamma, polygamma

    # In a nearly constant class the right side is lost to rounding, so its second-order expansion stands in.
    expansion = statistics.variance / statistics.mean**2 / 2
    is_nearly_constant = statistics.is_constant | (expansion < 1e-8)
    log_ratio = np.where(is_nearly_constant, expansion, np.log(statistics.mean) - statistics.log_mean)
    shape = (3 - log_ratio + np.sqrt((log_ratio - 3) ** 2 + 24 * log_ratio)) / (12 * log_ratio)
    for _ in range(5):
        residual = np.log(shape) - digamma(shape) - log_ratio
        derivative = 1 / shape - polygamma(1, shape)
        shape = np.where(log_ratio < 1e-6, shape, 1 / (1 / shape + residual / (shape**2 * derivative)))
    return shape


def _gamma(statistics: ClassStatistics) -> Arguments:
    shape = _gamma_shape(statistics)
    return shape, 0, statistics.mean / shape


def _erlang(statistics: ClassStatistics) -> Arguments:
    """Take the likelier of the two whole numbers around the gamma distribution's shape."""
    from scipy.special import gammaln

    def log_likelihood(shape: Array) -> Array:
        return (shape - 1) * statistics.log_mean - shape * (1 + np.log(statistics.mean / shape)) - gammaln(shape)

    lower = np.maximum(np.floor(_gamma_shape(statistics)), 1)
    upper = lower + 1
    shape = np.where(log_likelihood(upper) > log_likelihood(lower), upper, lower)
    return shape, 0, statistics.mean / shape


def _chi_squared(statistics: ClassStatistics) -> Arguments:
    """Solve digamma(df / 2) = mean(log(x / 2)) by Newton's method, from Minka's approximate inverse of digamma."""
    from scipy.special import digamma, polygamma

    wanted = statistics.log_mean - np.log(2)
    half_df = np.where(wanted > -2.22, np.exp(wanted) + 0.5, -1 / (wanted + np.euler_gamma))
    for _ in range(6):
        half_df -= (digamma(half_df) - wanted) / polygamma(1, half_df)
    return (2 * half_df,)


def _beta(statistics: ClassStatistics) -> Arguments:
    """Maximise the likelihood by Newton's method, starting from the method of moments."""
    from scipy.special import digamma, polygamma

    mean = statistics.mean
    concentration = np.maximum(mean * (1 - mean) / statistics.variance - 1, 1e-3)
    a = mean * concentration
    b = (1 - mean) * concentration
    is_nearly_constant = statistics.is_constant | (concentration > 1e7)
    for _ in range(30):
        # The negative log likelihood's Hessian is [[curvature_a, -coupling], [-coupling, curvature_b]].
        digamma_of_sum = digamma(a + b)
        gradient_a = digamma(a) - digamma_of_sum - statistics.log_mean
        gradient_b = digamma(b) - digamma_of_sum - statistics.complement_log_mean
        coupling = polygamma(1, a + b)
        curvature_a = polygamma(1, a) - coupling
        curvature_b = polygamma(1, b) - coupling
        # An infinite determinant makes the step 0, so a nearly constant class keeps its start.
        determinant = np.where(is_nearly_constant, np.inf, curvature_a * curvature_b - coupling**2)
        # No step more than halves a parameter, which keeps it positive.
        a = np.maximum(a - (curvature_b * gradient_a + coupling * gradient_b) / determinant, a / 2)
        b = np.maximum(b - (curvature_a * gradient_b + coupling * gradient_a) / determinant, b / 2)
    return a, b


def _approximate_weibull(statistics: ClassStatistics) -> Arguments:
    return _WEIBULL_LOG_DEVIATION / np.sqrt(statistics.log_variance), 0, statistics.mean


def _weibull(values: Array, weights: Array) -> Arguments:
    """Find the root of the likelihood equation for the shape. The scale then has a closed form."""
    from scipy.optimize import brentq

    logs = np.log(values)
    log_mean = np.average(logs, weights=weights)

    def weighted_powers(shape: float) -> Array:
        # They are relative to the largest value's, so that none overflows.
        return weights * np.exp(shape * (logs - logs.max()))

    def residual(log_shape: float) -> float:
        return np.average(logs, weights=weighted_powers(np.exp(log_shape))) - log_mean - np.exp(-log_shape)

    if residual(_MAX_LOG_WEIBULL_SHAPE) > 0:
        shape = np.exp(brentq(residual, _MIN_LOG_WEIBULL_SHAPE, _MAX_LOG_WEIBULL_SHAPE))
    else:
        shape = np.exp(_MAX_LOG_WEIBULL_SHAPE)
    scale = np.exp(logs.max() + np.log(weighted_powers(shape).sum() / weights.sum()) / shape)
    return shape, 0, scale


def _approximate_student_t(statistics: ClassStatistics) -> Arguments:
    return _MAX_DEGREES_OF_FREEDOM, statistics.mean, np.sqrt(statistics.variance)


def _student_t(values: Array, weights: Array) -> Arguments:
    """Search for the degrees of freedom, from 1 to about 400, and fit the location and scale by EM at each step."""
    from scipy.optimize import minimize_scalar
    from scipy.special import betaln

    weights = weights / weights.sum()
    location = float(np.median(values))
    squared_scale = weights @ (values - location) ** 2
    # Many equal values would shrink the scale to nothing, so it stops at the variance of rounding to their resolution.
    resolution = np.diff(np.unique(values)).min()
    min_squared_scale = max(resolution**2 / 12, 1e-18 * squared_scale)

    def negative_log_likelihood(log_df: float) -> float:
        # EM goes on from where the search's previous step left it.
        nonlocal location, squared_scale
        df = np.exp(log_df)
        for _ in range(12):
            robust_weights = weights / (df + (values - location) ** 2 / squared_scale)
            location = robust_weights @ values / robust_weights.sum()
            squared_scale = max(robust_weights @ (values - location) ** 2 / robust_weights.sum(), min_squared_scale)
        tails = weights @ np.log1p((values - location) ** 2 / (squared_scale * df))
        return (df + 1) / 2 * tails + np.log(squared_scale * df) / 2 + betaln(df / 2, 0.5)

    bounds = (0, _MAX_LOG_DEGREES_OF_FREEDOM)
    best = minimize_scalar(negative_log_likelihood, bounds=bounds, method="bounded", options={"xatol": 1e-3})
    return np.exp(best.x), location, np.sqrt(squared_scale)


class ParametricDistribution(NamedTuple):
    """A distribution of `scipy.stats`, and how to fit it."""

    scipy_name: str
    argument_names: tuple[str, ...]
    # None if it allows any number.
    support: LikelihoodSupport | None
    # How many of the arguments BIC counts as estimated.
    free_parameters: int
    # Estimates the arguments of all the classes at once.
    from_statistics: Callable[[ClassStatistics], Arguments]
    # For a distribution with no sufficient statistics: estimates one class's arguments from its values and their
    # weights. `from_statistics` then serves only for a class that has no two different values.
    from_values: Callable[[Array, Array], Arguments] | None = None

    @property
    def is_discrete(self) -> bool:
        return self.support is _COUNT

    def log_density(self, values: Array, arguments: Array) -> Array:
        """Return the log density, or the log probability of a count. Each of `arguments` broadcasts with `values`."""
        from scipy import stats

        distribution = getattr(stats, self.scipy_name)
        with np.errstate(all="ignore"):
            if self.is_discrete:
                return distribution.logpmf(values, *arguments)
            return distribution.logpdf(values, *arguments)


DISTRIBUTIONS = {
    "gaussian": ParametricDistribution("norm", ("loc", "scale"), None, 2, _gaussian),
    "binomial": ParametricDistribution("binom", ("n", "p"), _COUNT, 2, _binomial),
    "poisson": ParametricDistribution("poisson", ("mu",), _COUNT, 1, _poisson),
    "uniform": ParametricDistribution("uniform", ("loc", "scale"), None, 2, _uniform),
    "exponential": ParametricDistribution("expon", ("loc", "scale"), NOT_NEGATIVE, 1, _exponential),
    "lognormal": ParametricDistribution("lognorm", ("s", "loc", "scale"), _POSITIVE, 2, _lognormal),
    "gamma": ParametricDistribution("gamma", ("a", "loc", "scale"), _POSITIVE, 2, _gamma),
    "erlang": ParametricDistribution("gamma", ("a", "loc", "scale"), _POSITIVE, 2, _erlang),
    "chi_squared": ParametricDistribution("chi2", ("df",), _POSITIVE, 1, _chi_squared),
    "beta": ParametricDistribution("beta", ("a", "b"), _FRACTION, 2, _beta),
    "weibull": ParametricDistribution(
        "weibull_min", ("c", "loc", "scale"), _POSITIVE, 2, _approximate_weibull, _weibull
    ),
    "student_t": ParametricDistribution("t", ("df", "loc", "scale"), None, 3, _approximate_student_t, _student_t),
}
