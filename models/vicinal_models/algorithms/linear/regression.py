"""Linear and polynomial regression, with the prediction intervals that Gaussian noise implies."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsWeights, Additive, IntervalPredictor
from vicinal_models.algorithms.linear.equations import polynomial_equation
from vicinal_models.algorithms.linear.ridge import MIN_RESIDUAL_FREEDOM, Leverage, RidgeScalars, fit_ridge
from vicinal_models.algorithms.linear.terms import PolynomialTerms, dense_term_count, term_count
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.tiles import rows_per_chunk
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError, check_size, require
from vicinal_models.core.fitted import Fitted, learning_curve
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.evaluation.grid_search import GridSearch
from vicinal_models.features.design_matrix import MAX_CELLS, DesignMatrix
from vicinal_models.features.scaling import ScaleParameter

_MAX_DENSE_TERMS = 4000
_MAX_DEGREE = 20
# The search for a degree stops at this many terms, or once so many degrees in a row have not helped.
_MAX_SEARCHED_TERMS = 1000
_DEGREE_PATIENCE = 3
# Errors that differ by less than this fraction of the target's standard deviation differ only by rounding.
_TIED_ERRORS = 1e-9


class LinearParameters(Parameters):
    l2: Annotated[float, Field(ge=0, le=1e100)] | Literal["cv"] = Field(
        0.0,
        description="The penalty on the squared coefficients of the scaled columns. "
        "With cv, it is chosen by generalised cross-validation.",
    )
    scale: ScaleParameter = "auto"


class PolynomialParameters(LinearParameters):
    degree: Annotated[int, Field(ge=1, le=_MAX_DEGREE)] | Literal["cv"] = Field(
        2, description="The highest degree of a product of numeric columns. With cv, it is chosen by cross-validation."
    )


class LeastSquaresRegression[P: LinearParameters](TiledPredictor[P], AcceptsWeights, IntervalPredictor):
    """The base of `Linear` and `Polynomial`: ridge regression on `PolynomialTerms`.

    The state has the design matrix, the coefficients as `slopes`, the `RidgeScalars`, and what `Leverage` loads.
    """

    tasks = ("regression",)
    details_without_rows = ("degree_curve", "learning_curve")

    @classmethod
    def fit(cls, params: P, table: Table, target: Target, context: Context) -> Fitted:
        # Without a penalty the scale cannot change the fit, so it takes the one that suits the arithmetic.
        scale = "standard" if params.l2 == 0 else params.scale
        design = DesignMatrix.one_hot(table, target, scale)
        degree = _degree(params)
        dense_count = dense_term_count(design, degree)
        check_size(
            dense_count, "The equation", "Use fewer columns or categories, or a lower `degree`.", _MAX_DENSE_TERMS
        )
        check_size(dense_count * len(table), "The table of terms", "Use fewer rows, or a lower `degree`.", MAX_CELLS)

        ridge = fit_ridge(PolynomialTerms(design, degree), table, target, params.l2, context)
        state = {
            "view": design.to_state(),
            "slopes": ridge.coefficients,
            **ridge.covariance_state,
            "scalars": np.array(ridge.scalars, np.float64),
        }
        details = {"rank": ridge.rank, "noise": ridge.scalars.noise}
        details |= learning_curve("loss", [ridge.mean_squared_error])
        return Fitted(params.model_copy(update={"l2": ridge.penalty}).with_scale_resolved(), state, details)

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        terms = PolynomialTerms(DesignMatrix.load(fitted.state, table.columns), _degree(fitted.params))
        scalars = RidgeScalars(*fitted.state["scalars"])
        return polynomial_equation(terms, fitted.state["slopes"], scalars.intercept)

    def __init__(self, params: P, columns: Sequence[Column], task: Task, state: State) -> None:
        design = DesignMatrix.load(state, columns)
        degree = _degree(params)
        dense_count = dense_term_count(design, degree)
        require(dense_count <= _MAX_DENSE_TERMS, "parameters")
        self._terms = PolynomialTerms(design, degree)
        self._scalars = RidgeScalars(*stored_numbers(state, "scalars", len(RidgeScalars._fields)))
        require(self._scalars.record_count >= 1, "rows")
        # The equation, as a layer with one output.
        self._weights = stored_numbers(state, "slopes", len(self._terms.monomials))[None]
        self._biases = np.array([self._scalars.intercept])
        self._leverage = Leverage.load(state, self._terms, self._scalars.record_count)
        self.task = task
        self.chunk_rows = rows_per_chunk(max(dense_count, len(self._leverage.covariance_factor)))

    def score(self, table: Table) -> Array:
        return self._terms.product(table.values, self._weights, self._biases)

    def interval(self, table: Table, level: float) -> tuple[Array, Array]:
        """Return the bounds of Student's t interval, which allows for the noise's variance being an estimate."""
        residual_freedom = self._scalars.residual_freedom
        if residual_freedom <= MIN_RESIDUAL_FREEDOM:
            raise InputError("This model has as many terms as rows, so its noise is unknown and it has no interval.")
        # SciPy is slow to import, and plain predictions do not need it.
        from scipy.special import stdtrit

        quantile = stdtrit(residual_freedom, (1 + level) / 2)
        leverages = self.in_chunks(self._leverage.of, table, 1)[:, 0]
        half_widths = quantile * self._scalars.noise * np.sqrt(1 + leverages)
        means = self.predict(table, probabilities=False).values
        return means - half_widths, means + half_widths


class Linear(LeastSquaresRegression[LinearParameters], Additive):
    """Least squares, or ridge regression with `l2`.

    It minimises the weighted squared error plus `l2` times the squared coefficients. If the columns are collinear, it
    takes the minimum-norm solution. Its prediction intervals assume Gaussian noise of constant variance.

    Reference: Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, 2nd edition (2009), chapter 3.

    >>> table = {"hours": [0.5, 1.5, 2.0, 3.5, 4.0], "cost": [11.5, 14.5, 16.0, 20.5, 22.0]}
    >>> model = client.train("repairs", table, "cost", algorithm="linear")
    >>> round(model.details["intercept"], 2), round(model.details["coefficients"]["hours"], 2)
    (10.0, 3.0)
    """

    name = "linear"
    Params = LinearParameters


class Polynomial(LeastSquaresRegression[PolynomialParameters]):
    """Least squares on all the products of the numeric columns, up to a degree.

    Categorical columns enter linearly, and are not multiplied. The products are those of the scaled columns, which is
    more accurate, and the equation in the details is multiplied out for the user's own units.

    Reference: Bishop, Pattern Recognition and Machine Learning (2006), section 1.1.

    >>> x = np.linspace(-2, 2, 20)
    >>> model = client.train("curve", {"x": x}, 3 * x**2 - x, algorithm="polynomial", params={"degree": 2})
    >>> sorted((term, round(value, 2)) for term, value in model.details["coefficients"].items())
    [('x', -1.0), ('x^2', 3.0)]
    """

    name = "polynomial"
    Params = PolynomialParameters

    @classmethod
    def fit(cls, params: PolynomialParameters, table: Table, target: Target, context: Context) -> Fitted:
        if params.degree != "cv":
            return super().fit(params, table, target, context)
        errors = cls._errors_by_degree(params, table, target, context)
        is_tied_for_best = np.array(errors) <= min(errors) + _TIED_ERRORS * target.values.std()
        lowest_best_degree = 1 + int(np.argmax(is_tied_for_best))
        chosen = params.model_copy(update={"degree": lowest_best_degree})
        fitted = super().fit(chosen, table, target, context.part(0.95, 1))
        fitted.details["degree_curve"] = {"degree": list(range(1, len(errors) + 1)), "error": errors}
        return fitted

    @classmethod
    def _errors_by_degree(
        cls, params: PolynomialParameters, table: Table, target: Target, context: Context
    ) -> list[float]:
        """Cross-validate each degree from 1 up, until higher ones stop helping or would have too many terms."""
        dense_design = DesignMatrix.one_hot(table, target, "standard").dense_part()
        max_terms = min(len(table), _MAX_SEARCHED_TERMS)
        errors: list[float] = []
        for degree in range(1, _MAX_DEGREE + 1):
            candidates = [params.model_copy(update={"degree": degree})]
            # The last degree is not known in advance, so each takes a smaller part of the progress.
            part = context.part(1 - 1 / degree, 1 - 1 / (degree + 1))
            errors += GridSearch(cls, candidates, select_features=False).losses(candidates, table, target, part)
            best_degree = 1 + np.argmin(errors)
            if degree - best_degree >= _DEGREE_PATIENCE or term_count(dense_design, degree + 1) > max_terms:
                break
        return errors


def _degree(params: Parameters) -> int:
    """Return the degree of the terms. A search has already replaced "cv", unless the model is damaged."""
    if not isinstance(params, PolynomialParameters):
        return 1
    require(params.degree != "cv", "parameters")
    return int(params.degree)
