"""A regression tree with a linear equation at each node."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsWeights, EvidenceSource
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.algorithms.trees import planes
from vicinal_models.algorithms.trees.base import NO_LIMIT, MaxDepth
from vicinal_models.algorithms.trees.form import Trees, Writer
from vicinal_models.algorithms.trees.pruning import GONE, fates, pruned
from vicinal_models.algorithms.trees.reading import paths, readable
from vicinal_models.algorithms.trees.walk import Walker
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import rows_per_chunk
from vicinal_models.core.context import Context
from vicinal_models.core.errors import check_size, require
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.data.sampling import sample_rows
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.target_scaler import TargetScaler
from vicinal_models.features.user_units import linear_equation
from vicinal_models.solvers.least_squares import LeastSquares

_MOST_TERMS = 1000
_ROWS_FOR_A_SPLIT = 4000
# What a split costs, in variances of the noise, for having been picked from so many.
_PRICE = 20


class ModelTreeParameters(Parameters):
    max_depth: MaxDepth = 8
    min_rows: int | None = Field(
        None, ge=2, le=NO_LIMIT, description="The fewest rows in a leaf. Default: 10, plus 2 for each column."
    )


class _Node(NamedTuple):
    rows: Array
    slopes: Array
    intercept: float
    error: float  # the squared error expected on as many new rows, by generalised cross-validation


class ModelTree(TiledPredictor[ModelTreeParameters], AcceptsWeights, EvidenceSource):
    """A tree with a linear equation in each leaf."""

    name = "model_tree"
    tasks = ("regression",)
    Params = ModelTreeParameters
    details_without_rows = ("depth", "leaves")

    @classmethod
    def fit(cls, params: ModelTreeParameters, table: Table, target: Target, context: Context) -> Fitted:
        """A node's equation is shrunk towards its parent's. A split stays if it lowers the expected error enough."""
        design, target_scaler = DesignMatrix.fit(table, target, "standard"), TargetScaler.fit(target)
        check_size(design.width, "Each equation", "Use fewer columns, or fewer categories.", _MOST_TERMS)
        matrix = design.matrix(design.out_of_fold_values(table.values))
        targets, weights = target_scaler.transform(target.values), target.row_weights()
        # Encoded columns act through their effects. A split on their categories would fit noise.
        is_encoded = np.isin(np.arange(len(table.columns)), list(design.effects))
        splittable = Table(table.columns, np.where(is_encoded, 0, table.values)) if design.effects else table
        min_rows, random = params.min_rows or 10 + 2 * len(table.columns), context.random()

        def fitted(rows: Array, prior: Array) -> _Node:
            own = matrix[rows]
            problem = LeastSquares.fit(tiling.from_rows(own), targets[rows] - own @ prior, weights[rows])
            penalty, error = problem._replace(rows=target.take(rows).record_count()).best_penalty()
            slopes, intercept = problem.solve(penalty)
            return _Node(rows, prior + slopes, intercept, error)

        writer, equations, gains, settled = Writer(), [], [], 0
        stack = [(fitted(np.arange(len(targets)), np.zeros(design.width)), 0)]
        while stack:
            node, depth = stack.pop()
            equations.append([*node.slopes, node.intercept])
            split, weight = None, weights[node.rows].sum()
            if (
                depth < (params.max_depth or NO_LIMIT)
                and len(node.rows) >= 2 * min_rows
                and node.error > 1e-20 * weight
            ):
                some = node.rows[sample_rows(_ROWS_FOR_A_SPLIT, len(node.rows), random)]
                residuals = targets[some] - matrix[some] @ node.slopes - node.intercept
                split = planes.best_split(
                    splittable.take(some), design, matrix[some], node.slopes, residuals, weights[some], min_rows
                )
            if split is None:
                writer.value(0, weight)
                context.report((settled := settled + len(node.rows)) / len(targets))
                continue
            goes_left = split.write(writer, table.columns, table.values[node.rows, split.column])
            left, right = fitted(node.rows[goes_left], node.slopes), fitted(node.rows[~goes_left], node.slopes)
            after = left.error + right.error
            independent_rows = min(target.take(node.rows).record_count(), weight**2 / (weights[node.rows] ** 2).sum())
            gains.append(node.error - after - _PRICE * after / independent_rows)
            stack += [(right, depth + 1), (left, depth + 1)]
        trees = writer.trees()
        fate, lines = (
            fates(trees.columns, np.array(gains, np.float64), 0.0),
            np.array(equations) * target_scaler.deviation,
        )
        lines[:, -1] += target_scaler.mean
        state = {
            "view": design.to_state(),
            "trees": pruned(trees, table.columns, fate)._asdict(),
            "equations": lines[fate != GONE],
        }
        return Fitted(params.model_copy(update={"min_rows": min_rows}), state, {})

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        design, lines = DesignMatrix.load(fitted.state, table.columns), fitted.state["equations"]

        def equation(node: int) -> str:
            slopes, intercept = linear_equation(design, lines[node, :-1], lines[node, -1])
            terms = [
                f" {'-' if slope < 0 else '+'} {abs(slope):.10g} * {name}" for name, slope in slopes.items() if slope
            ]
            return f"{intercept:.10g}{''.join(terms[:50])}{' + ...' * (len(terms) > 50)}"

        return readable(Trees(**fitted.state["trees"]), table.columns, target, equation)

    def __init__(self, params: ModelTreeParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        trees, self._design = Trees.load(state, columns, 0), DesignMatrix.load(state, columns)
        require(trees.tree_count == 1, "trees")
        self._trees = trees
        self._walker, self.chunk_rows = Walker(trees, columns, 0), rows_per_chunk(self._design.width)
        lines = stored_numbers(state, "equations", len(trees.columns), self._design.width + 1)
        self._equations = lines[np.argsort(self._walker.layout.preorder)]

    def evidence(
        self, table: Table, labels: Array | None, columns: Sequence[Column], target: Target
    ) -> list[dict[str, Any]]:
        return paths(self._trees, columns, target, table.values)

    def score(self, table: Table) -> Array:
        return _evaluate(self._design.tiles(table.values), self._walker.ends(table.values), self._equations)


@kernel
def _evaluate(tiles: Array, nodes: Array, equations: Array) -> Array:
    answers = np.zeros((len(tiles), 1, WIDTH))
    for row in range(len(nodes)):
        total = 0.0
        for column in range(tiles.shape[1]):
            total += tiles[row // WIDTH, column, row % WIDTH] * equations[nodes[row], column]
        answers[row // WIDTH, 0, row % WIDTH] = total + equations[nodes[row], -1]
    return answers
