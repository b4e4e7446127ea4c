"""Linear and polynomial regression, with the predictive distribution that Gaussian noise implies."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsWeights, Additive, IntervalPredictor
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.compute import simd
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import rows_per_chunk
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError, check_size, require
from vicinal_models.core.fitted import Fitted, learning_curve, limited_detail
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_level, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.evaluation.grid_search import GridSearch
from vicinal_models.features.design_matrix import MAX_CELLS, DesignMatrix
from vicinal_models.features.scaling import ScaleParameter
from vicinal_models.features.user_units import feature_names, feature_scaler
from vicinal_models.solvers.least_squares import LeastSquares
from vicinal_models.solvers.sparse_least_squares import SparseLeastSquares

MAX_TERMS, MAX_DEGREE = 4000, 20


class LinearParameters(Parameters):
    l2: Annotated[float, Field(ge=0, le=1e100)] | Literal["cv"] = Field(
        0.0, description="The penalty on the squared, scaled coefficients; cv is by generalised cross-validation."
    )
    scale: ScaleParameter = "auto"


class PolynomialParameters(LinearParameters):
    degree: Annotated[int, Field(ge=1, le=MAX_DEGREE)] | Literal["cv"] = Field(
        2, description="The most numeric columns in one product; cv picks it by cross-validation."
    )


class _Terms:
    """The view's own columns, and then each product of up to `degree` numeric ones."""

    def __init__(self, design: DesignMatrix, degree: int) -> None:
        self.design, numeric = design, _numeric(design)
        self.factors: list[tuple[int, ...]] = [(place,) for place in range(design.width)]
        for size in range(2, degree + 1):
            self.factors += itertools.combinations_with_replacement(numeric, size)
        places = {own: place for place, own in enumerate(self.factors)}
        recipe = np.array([(places[own[:-1]], own[-1]) for own in self.factors[design.width :]], np.int64)
        # The dense terms are all but the indicators of columns with many categories.
        self.is_dense = np.append(~design.is_sparse_feature(), np.ones(len(recipe), bool))
        self.dense_design, self._recipe = design.dense_part(), (np.cumsum(self.is_dense) - 1)[recipe]

    @staticmethod
    def count(design: DesignMatrix, degree: int) -> int:
        return design.width + math.comb(len(_numeric(design)) + degree, degree) - 1 - len(_numeric(design))

    @staticmethod
    def dense_count(design: DesignMatrix, degree: int) -> int:
        return _Terms.count(design.dense_part(), degree)

    def of(self, tiles: Array) -> Array:
        """The dense terms, from tiles of the dense view."""
        return _with_products(tiles, self._recipe) if len(self._recipe) else tiles

    def product(self, values: Array, weights: Array, biases: Array) -> Array:
        """Tiles of terms @ weights.T + biases."""
        if not self.design.sparse_columns:
            return tiling.product(self.of(self.design.tiles(values)), weights, biases)
        results = self.design.product(values, weights, biases)
        if len(self._recipe):
            products = np.ascontiguousarray(self.of(self.dense_design.tiles(values))[:, self.dense_design.width :])
            results += tiling.product(products, np.ascontiguousarray(weights[:, self.design.width :]), 0 * biases)
        return results

    def equation(self, slopes: Array, intercept: float) -> dict[str, Any]:
        """Multiplied out, so that it takes the user's own values."""
        names, (centres, factors) = feature_names(self.design), feature_scaler(self.design)
        sums: dict[tuple[int, ...], float] = defaultdict(float, dict.fromkeys([(), *self.factors], 0.0))
        with np.errstate(all="ignore"):
            for own, slope in zip(self.factors, slopes, strict=True):
                powers, whole = Counter(own), slope * factors[list(own)].prod()
                for kept in itertools.product(*(range(power + 1) for power in powers.values())):
                    parts = list(zip(powers, powers.values(), kept, strict=True))
                    share = math.prod(
                        math.comb(power, count) * (-centres[at]) ** (power - count) for at, power, count in parts
                    )
                    sums[tuple(at for at, _, count in parts for _ in range(count))] += whole * share

        def name(own: tuple[int, ...]) -> str:
            return " * ".join(names[at] + f"^{power}" * (power > 1) for at, power in Counter(own).items())

        finite = np.nan_to_num(list(sums.values())).tolist()
        coefficients = {name(own): value for own, value in zip(sums, finite, strict=True) if own}
        listed = limited_detail("coefficients", len(coefficients), lambda: coefficients)
        return {"intercept": float(np.nan_to_num(intercept + sums[()]))} | listed


def _numeric(design: DesignMatrix) -> list[int]:
    return design.starts[~design.is_category].tolist()


class LeastSquaresRegression(TiledPredictor[LinearParameters], AcceptsWeights, IntervalPredictor):
    """Penalised least squares on the columns and, if the parameters have a `degree`, on their products."""

    tasks = ("regression",)
    Params: ClassVar[type[Parameters]] = LinearParameters
    details_without_rows = ("degree_curve", "learning_curve")

    @classmethod
    def fit(cls, params: LinearParameters, table: Table, target: Target, context: Context) -> Fitted:
        """With no penalty the scale cannot change the answer, so the one that suits the arithmetic is taken."""
        design = DesignMatrix.one_hot(table, target, params.scale if params.l2 else "standard")
        count = _Terms.dense_count(design, degree := getattr(params, "degree", 1))
        check_size(count, "The equation", "Use fewer columns or categories, or a lower `degree`.", MAX_TERMS)
        check_size(count * len(table.values), "The table of terms", "Use fewer rows, or a lower `degree`.", MAX_CELLS)
        terms = _Terms(design, degree)
        tiles, units = terms.of(terms.dense_design.parallel_tiles(table.values)), np.ones(count)
        if degree > 1 and count:
            if not (largest := np.maximum(tiles.max(axis=(0, 2)), -tiles.min(axis=(0, 2)))).max() < 1e140:
                raise InputError("The powers of these values overflow. Leave `scale` out, or lower `degree`.")
            if not params.l2:
                units = np.where(largest > 0, largest, 1)
                tiles /= units[:, None]
        context.report(0.3)
        if design.sparse_columns:
            return _fit_sparse(params, terms, tiling.to_rows(tiles, len(table.values)), units, table, target, context)
        roundings = np.zeros(count)
        roundings[: design.width] = (
            np.finfo(float).eps * np.abs(np.multiply(*feature_scaler(design))) / units[: design.width]
        )
        problem = LeastSquares.fit(tiles, target.values, target.row_weights(), roundings)
        # Copies of a record add weight, but no degrees of freedom.
        problem = problem._replace(rows=target.record_count())
        penalty = problem.best_penalty()[0] if params.l2 == "cv" else params.l2
        slopes, intercept = problem.solve(penalty)
        squares, freedom = (float(each[0]) for each in problem.squares_and_degrees_of_freedom(np.array([penalty])))
        spare, mean_weight = problem.rows - freedom, problem.total_weight / problem.rows
        # The slopes' covariance is the noise's variance times doubts.T @ doubts.
        doubts = problem.right_vectors * np.sqrt(mean_weight / (problem.singular_values**2 + penalty))[:, None] / units
        noise = math.sqrt(squares / mean_weight / spare) if spare > 0.5 else 0.0
        state = {
            "view": design.to_state(),
            "slopes": slopes / units,
            "means": problem.means * units,
            "doubts": {"rank": len(doubts), "axes": doubts},
            "scalars": np.array([intercept, noise, spare, problem.rows], np.float64),
        }
        details = {"rank": len(doubts), "noise": noise} | learning_curve("loss", [squares / problem.total_weight])
        return Fitted(params.model_copy(update={"l2": penalty}).with_scale_resolved(), state, details)

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        terms = _Terms(DesignMatrix.load(fitted.state, table.columns), getattr(fitted.params, "degree", 1))
        return terms.equation(fitted.state["slopes"], fitted.state["scalars"][0])

    def __init__(self, params: LinearParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        design, degree = DesignMatrix.load(state, columns), getattr(params, "degree", 1)
        require(isinstance(degree, int) and _Terms.dense_count(design, degree) <= MAX_TERMS, "parameters")
        count = _Terms.count(design, degree)
        self._terms, self._slopes = _Terms(design, degree), stored_numbers(state, "slopes", count)[None]
        doubts = stored_level(state, "doubts")
        self._doubts = stored_numbers(doubts, "axes", doubts.get("rank", -1), count)
        self._variances = None
        if "variances" in doubts:
            self._variances = np.abs(stored_numbers(doubts, "variances", design.width))[None]
            self._doubt_offsets = stored_numbers(doubts, "offsets", len(self._doubts))
        else:
            self._doubt_offsets = -self._doubts @ stored_numbers(state, "means", count)
        scalars = stored_numbers(state, "scalars", 4)
        self._intercept, (self._noise, self._spare, self._rows) = scalars[:1], scalars[1:]
        require(self._rows >= 1, "rows")
        self.chunk_rows = rows_per_chunk(max(_Terms.dense_count(design, degree), len(self._doubts)))

    def score(self, table: Table) -> Array:
        return self._terms.product(table.values, self._slopes, self._intercept)

    def interval(self, table: Table, level: float) -> tuple[Array, Array]:
        """Since the noise's variance is estimated, the quantile is Student's."""
        if self._spare <= 0.5:
            raise InputError("This model has as many terms as rows, so its noise is unknown and it has no interval.")

        def leverages(chunk: Table) -> Array:
            some = chunk.values
            spread = self._terms.product(some, self._doubts, self._doubt_offsets)
            squares = np.square(np.clip(spread, -1e150, 1e150)).sum(axis=1, keepdims=True)
            if self._variances is None:
                return squares + 1 / self._rows
            return squares + self._terms.design.product(some, self._variances, np.zeros(1))

        quantile = import_module("scipy.special").stdtrit(self._spare, (1 + level) / 2)
        widths = quantile * self._noise * np.sqrt(1 + self.in_chunks(leverages, table, 1)[:, 0])
        means = self.predict(table, False).values
        return means - widths, means + widths


def _fit_sparse(
    params: LinearParameters, terms: _Terms, dense: Array, units: Array, table: Table, target: Target, context: Context
) -> Fitted:
    """`Linear.fit` for a table that has columns with many categories. The `dense` terms were divided by `units`."""
    design, report = terms.design, context.part(0.3, 1).report
    indicators = design.sparse(table.values).to_csr()[:, np.flatnonzero(design.is_sparse_feature())]
    problem = SparseLeastSquares(dense, indicators, len(design.sparse_columns), target.values, target.row_weights())
    problem.rows = target.record_count()
    penalty = problem.best_penalty(report) if params.l2 == "cv" else params.l2
    fit = problem.solve(penalty, report)
    # The solver has the dense terms first.
    order = np.argsort(np.argsort(~terms.is_dense, kind="stable"))
    units, variances = (
        np.append(units, np.ones(indicators.shape[1])),
        np.append(np.zeros(len(units)), fit.indicator_variances),
    )
    spare = problem.rows - fit.degrees_of_freedom
    noise = math.sqrt(fit.residual_squares * problem.rows / problem.total_weight / spare) if spare > 0.5 else 0.0
    state = {
        "view": design.to_state(),
        "slopes": (fit.coefficients / units)[order],
        "doubts": {
            "rank": len(fit.covariance_factor),
            "axes": np.take(fit.covariance_factor / units, order, axis=1),
            "offsets": fit.covariance_offsets,
            "variances": variances[order[: design.width]],
        },
        "scalars": np.array([fit.intercept, noise, spare, problem.rows], np.float64),
    }
    details = {"rank": round(fit.degrees_of_freedom) - 1, "noise": noise} | learning_curve(
        "loss", [fit.residual_squares / problem.total_weight]
    )
    return Fitted(params.model_copy(update={"l2": penalty}).with_scale_resolved(), state, details)


class Linear(LeastSquaresRegression, Additive):
    """Least squares, or ridge regression with `l2`."""

    name = "linear"


class Polynomial(LeastSquaresRegression):
    """Least squares on all the products of the numeric columns, up to a degree."""

    name = "polynomial"
    Params = PolynomialParameters

    @classmethod
    def fit(cls, params: LinearParameters, table: Table, target: Target, context: Context) -> Fitted:
        """Cross-validation raises the degree until three in a row have not helped, or the terms outnumber the rows."""
        if getattr(params, "degree", 1) != "cv":
            return super().fit(params, table, target, context)
        design, errors = DesignMatrix.one_hot(table, target, "standard").dense_part(), list[float]()
        for degree in range(1, MAX_DEGREE + 1):
            if errors and (
                _Terms.count(design, degree) > min(len(table.values), 1000) or degree > np.argmin(errors) + 4
            ):
                break
            candidate, part = (
                params.model_copy(update={"degree": degree}),
                context.part(1 - 1 / degree, 1 - 1 / (degree + 1)),
            )
            errors += GridSearch(cls, [candidate], select_features=False).losses([candidate], table, target, part)
        # Where a lower degree is exact, the higher ones differ from it only by rounding.
        chosen = 1 + int(np.argmax(np.array(errors) <= min(errors) + 1e-9 * target.values.std()))
        fitted = super().fit(params.model_copy(update={"degree": chosen}), table, target, context.part(0.95, 1))
        fitted.details["degree_curve"] = {"degree": list(range(1, len(errors) + 1)), "error": errors}
        return fitted


@kernel
def _with_products(tiles: Array, recipe: Array) -> Array:
    """Each further term is the product of two earlier ones."""
    terms, width = np.empty((len(tiles), tiles.shape[1] + len(recipe), WIDTH)), tiles.shape[1]
    for block in range(len(tiles)):
        for column in range(width):
            tiling.store_column(terms, block, column, tiling.load_column(tiles, block, column))
        for at in range(len(recipe)):
            term = simd.multiply(
                tiling.load_column(terms, block, recipe[at, 0]), tiling.load_column(terms, block, recipe[at, 1])
            )
            tiling.store_column(terms, block, width + at, simd.minimum(simd.maximum(term, -1e150), 1e150))
    return terms
