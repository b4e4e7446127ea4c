"""Model trees: regression trees with a linear equation at each node."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.capabilities import AcceptsWeights, EvidenceSource
from vicinal_models.algorithms.tiled import TiledPredictor
from vicinal_models.algorithms.trees.base import NO_LIMIT, MaxDepth
from vicinal_models.algorithms.trees.form.pruning import prune
from vicinal_models.algorithms.trees.form.stored import Trees
from vicinal_models.algorithms.trees.form.writer import TreeWriter
from vicinal_models.algorithms.trees.model_tree_splitter import ModelTreeSplit, NodeSample, find_split
from vicinal_models.algorithms.trees.prediction.predictor import TreePredictor
from vicinal_models.algorithms.trees.text.paths import decision_paths
from vicinal_models.algorithms.trees.text.rules import describe_tree
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import from_rows, rows_per_chunk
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

_MAX_TERMS = 1000
_MAX_TERMS_SHOWN = 50
_MAX_ROWS_TO_FIND_SPLIT = 4000
# What a split costs, in variances of the noise, for having been picked from so many.
_SPLIT_PENALTY = 20


class ModelTreeParameters(Parameters):
    max_depth: MaxDepth = 8
    min_rows: int | None = Field(
        None,
        ge=2,
        le=NO_LIMIT,
        description="Each leaf has at least this many rows. The default is 10, plus 2 for each column.",
    )


class ModelTree(TiledPredictor[ModelTreeParameters], AcceptsWeights, EvidenceSource):
    """A tree with a linear equation in each leaf.

    Each node takes the split after which a linear fit on each side is best. Its equation is a ridge regression that
    is shrunk towards its parent's. A split is pruned unless it lowers the expected error by more than chance would.

    Reference: Quinlan, Learning with Continuous Classes (1992), for the model; the splits are chosen differently.

    >>> x = np.linspace(-10, 10, 201)
    >>> model = client.train("bend", {"x": x, "y": np.abs(x)}, "y", algorithm="model_tree")
    >>> client.predict(model, {"x": [-4.0, 7.0]}).values.round(1).tolist()
    [4.0, 7.0]
    """

    name = "model_tree"
    tasks = ("regression",)
    Params = ModelTreeParameters
    details_without_rows = ("depth", "leaves")

    @classmethod
    def fit(cls, params: ModelTreeParameters, table: Table, target: Target, context: Context) -> Fitted:
        design = DesignMatrix.fit(table, target, "standard")
        check_size(design.width, "Each equation", "Use fewer columns, or fewer categories.", _MAX_TERMS)
        scaler = TargetScaler.fit(target)
        min_rows = params.min_rows or 10 + 2 * len(table.columns)
        scaled_target = target._replace(values=scaler.transform(target.values))
        builder = _ModelTreeBuilder(table, scaled_target, design, min_rows, params.max_depth or NO_LIMIT, context)
        full = builder.build()
        pruned = prune(full.tree, table.columns, full.gains, alpha=0.0)
        equations = full.equations[pruned.is_node_kept] * scaler.deviation
        equations[:, -1] += scaler.mean
        state = {"view": design.to_state(), **pruned.tree.to_state(), "equations": equations}
        return Fitted(params.model_copy(update={"min_rows": min_rows}), state, {})

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        design = DesignMatrix.load(fitted.state, table.columns)
        equations = fitted.state["equations"]
        tree = Trees.from_trusted_state(fitted.state)
        return describe_tree(tree, table.columns, target, lambda node: _equation_text(design, equations[node]))

    def __init__(self, params: ModelTreeParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        self._tree = Trees.load(state, columns, class_count=0)
        self._design = DesignMatrix.load(state, columns)
        require(self._tree.tree_count == 1, "trees")
        self._predictor = TreePredictor(self._tree, columns)
        self.chunk_rows = rows_per_chunk(self._design.width)
        equations = stored_numbers(state, "equations", len(self._tree.columns), self._design.width + 1)
        # They are stored in preorder, and needed in the predictor's order of nodes.
        self._equations = equations[np.argsort(self._predictor.preorder)]

    def evidence(
        self, table: Table, labels: Array | None, columns: Sequence[Column], target: Target
    ) -> list[dict[str, Any]]:
        return decision_paths(self._tree, columns, target.labels, table.values)

    def score(self, table: Table) -> Array:
        nodes = self._predictor.final_nodes(table.values)
        return _apply_equations(self._design.tiles(table.values), nodes, self._equations)


class _LinearNode(NamedTuple):
    rows: Array
    depth: int
    coefficients: Array
    intercept: float
    # The squared error to expect on as many new rows, by generalised cross-validation.
    error: float


class _UnprunedModelTree(NamedTuple):
    tree: Trees
    # (nodes, terms + 1), in preorder, with the intercept last.
    equations: Array
    # For each split, the expected error that it removes, less its penalty.
    gains: Array


class _ModelTreeBuilder:
    """Grows one model tree, depth first, on a standardised target."""

    def __init__(
        self, table: Table, target: Target, design: DesignMatrix, min_rows: int, max_depth: int, context: Context
    ) -> None:
        self._table = table
        self._target = target
        self._weights = target.row_weights()
        self._design = design
        self._matrix = design.matrix(design.out_of_fold_values(table.values))
        self._min_rows = min_rows
        self._max_depth = max_depth
        self._context = context
        self._random = context.random()
        # A split on the categories of a target-encoded column would fit noise, so the splitter sees it as constant.
        self._splittable = table
        if design.effects:
            is_encoded = np.isin(np.arange(len(table.columns)), list(design.effects))
            self._splittable = Table(table.columns, np.where(is_encoded, 0, table.values))

    def build(self) -> _UnprunedModelTree:
        writer = TreeWriter()
        equations = []
        gains = []
        rows_in_leaves = 0
        stack = [self._fit_node(np.arange(len(self._table)), 0, np.zeros(self._design.width))]
        while stack:
            node = stack.pop()
            equations.append([*node.coefficients, node.intercept])
            split = self._find_split(node)
            if split is None:
                # The leaf's value is unused, since its equation answers.
                writer.add_value_leaf(0, self._weights[node.rows].sum())
                rows_in_leaves += len(node.rows)
                self._context.report(rows_in_leaves / len(self._table))
                continue
            values = self._table.values[node.rows, split.column]
            split.write(writer, values)
            goes_left = split.goes_left(values)
            left = self._fit_node(node.rows[goes_left], node.depth + 1, node.coefficients)
            right = self._fit_node(node.rows[~goes_left], node.depth + 1, node.coefficients)
            gains.append(self._gain(node, left.error + right.error))
            stack += [right, left]
        return _UnprunedModelTree(writer.finish(), np.array(equations), np.array(gains, np.float64))

    def _fit_node(self, rows: Array, depth: int, parent_coefficients: Array) -> _LinearNode:
        """Fit a ridge regression to what the parent's coefficients leave unexplained."""
        matrix = self._matrix[rows]
        residuals = self._target.values[rows] - matrix @ parent_coefficients
        problem = LeastSquares.fit(from_rows(matrix), residuals, self._weights[rows])
        # The copies of a record must not count as separate evidence.
        penalty, error = problem._replace(rows=self._target.take(rows).record_count()).best_penalty()
        corrections, intercept = problem.solve(penalty)
        return _LinearNode(rows, depth, parent_coefficients + corrections, intercept, error)

    def _find_split(self, node: _LinearNode) -> ModelTreeSplit | None:
        has_error = node.error > 1e-20 * self._weights[node.rows].sum()
        if node.depth >= self._max_depth or len(node.rows) < 2 * self._min_rows or not has_error:
            return None
        rows = node.rows[sample_rows(_MAX_ROWS_TO_FIND_SPLIT, len(node.rows), self._random)]
        matrix = self._matrix[rows]
        residuals = self._target.values[rows] - matrix @ node.coefficients - node.intercept
        sample = NodeSample(self._splittable.take(rows), matrix, residuals, self._weights[rows])
        return find_split(sample, self._design, node.coefficients, self._min_rows)

    def _gain(self, node: _LinearNode, error_after_split: float) -> float:
        weights = self._weights[node.rows]
        effective_rows = weights.sum() ** 2 / (weights**2).sum()
        independent_rows = min(self._target.take(node.rows).record_count(), effective_rows)
        return node.error - error_after_split - _SPLIT_PENALTY * error_after_split / independent_rows


def _equation_text(design: DesignMatrix, equation: Array) -> str:
    """Write an equation in the user's own columns and units."""
    coefficients, intercept = linear_equation(design, equation[:-1], equation[-1])
    terms = []
    for name, coefficient in coefficients.items():
        if coefficient:
            sign = "-" if coefficient < 0 else "+"
            terms.append(f"{sign} {abs(coefficient):.10g} * {name}")
    if len(terms) > _MAX_TERMS_SHOWN:
        terms = [*terms[:_MAX_TERMS_SHOWN], "+ ..."]
    return " ".join([f"{intercept:.10g}", *terms])


@kernel
def _apply_equations(tiles: Array, nodes: Array, equations: Array) -> Array:
    """Return tiles of (tiles, 1, 16) with the value of each row's equation. The last tile's padding is 0.

    `tiles` is (tiles, terms, 16), `nodes` is (rows,), and `equations` is (nodes, terms + 1) with the intercept last.
    """
    predictions = np.zeros((len(tiles), 1, WIDTH))
    for row in range(len(nodes)):
        tile = row // WIDTH
        lane = row % WIDTH
        total = 0.0
        for term in range(tiles.shape[1]):
            total += tiles[tile, term, lane] * equations[nodes[row], term]
        predictions[tile, 0, lane] = total + equations[nodes[row], -1]
    return predictions
