"""Solving a large dual problem with the linear kernel function, by dual coordinate descent as in LIBLINEAR.

A step changes one coefficient, and keeps the primal weights, `coefficients @ matrix`, up to date. So it costs one row's
length, and needs no kernel matrix. See Hsieh, Chang, Lin, Keerthi and Sundararajan, A dual coordinate descent method
for large-scale linear SVM (2008).

Such steps cannot keep the coefficients' sum at 0. LIBLINEAR drops that constraint, and so penalises the intercept. Here
an augmented Lagrangian enforces it, whose multiplier is the intercept, so the optimum is the same as SMO's.
"""

from collections.abc import Callable

import numpy as np

from vicinal_models.algorithms.svm.dual import DualProblem, DualSolution, down_offset, up_offset
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.tiles import dot
from vicinal_models.data.sampling import shuffle

# A round minimises the augmented Lagrangian roughly, and then updates its multiplier.
_MAX_ROUNDS = 200
# A round does at most the work of this many passes over all the rows.
_MAX_PASSES_PER_ROUND = 30
# Rows come in a random order, which the processor cannot foresee. So each is fetched this many steps ahead.
_PREFETCH_DISTANCE = 6


def solve(
    matrix: Array, problem: DualProblem, tolerance: float, seed: int, report: Callable[[float], None]
) -> DualSolution:
    """Solve the problem of the rows of `matrix`. The solution's violations are each round's relative duality gap.

    It aims for a gap of a tenth of `tolerance`, and has converged if the gap is within `tolerance` itself.
    """
    row_count, width = matrix.shape
    squared_norms = np.einsum("ij,ij->i", matrix, matrix)
    # With the mean square of a cell as the penalty, the intercept moves like the weight of one more column.
    penalty = float(squared_norms.mean()) / width or 1.0
    curvatures = squared_norms + penalty
    random_state = np.array([seed], np.uint64)
    coefficients = np.zeros(row_count)
    weights = np.zeros(width)
    intercept = 0.0
    gaps = []
    for round_index in range(_MAX_ROUNDS):
        round_tolerance = max(0.5**round_index, tolerance)
        intercept = _descend(
            matrix, curvatures, problem, coefficients, weights, intercept, penalty, round_tolerance, random_state
        )
        gaps.append(_relative_duality_gap(matrix, problem, coefficients, weights, intercept))
        report(1 - 0.8**round_index)
        if gaps[-1] <= tolerance / 10:
            break
    return DualSolution(coefficients, intercept, gaps, converged=gaps[-1] <= tolerance)


def _relative_duality_gap(
    matrix: Array, problem: DualProblem, coefficients: Array, weights: Array, intercept: float
) -> float:
    """Return the duality gap, plus how far the coefficients' sum is from 0, as a fraction of the primal objective."""
    residuals = problem.targets - matrix @ weights - intercept
    loss_above = problem.upper @ np.maximum(residuals - problem.epsilon, 0)
    loss_below = problem.lower @ np.minimum(residuals + problem.epsilon, 0)
    loss = loss_above + loss_below
    gap = loss - coefficients @ residuals + problem.epsilon * np.abs(coefficients).sum()
    infeasibility = abs(coefficients.sum())
    primal_objective = loss + weights @ weights / 2
    return float((gap + infeasibility) / max(primal_objective, 1e-300))


@inline
def _soft_threshold(value: float, threshold: float) -> float:
    """Move a value towards 0 by `threshold`, and stop at 0."""
    return np.sign(value) * max(abs(value) - threshold, 0)


@kernel
def _descend(
    matrix: Array,
    curvatures: Array,
    problem: DualProblem,
    coefficients: Array,
    weights: Array,
    intercept: float,
    penalty: float,
    tolerance: float,
    random_state: Array,
) -> float:
    """Run one round: pass over the active rows until each violation is below `tolerance`. Returns the new intercept.

    `matrix` is (rows, columns), with no padding. `curvatures` is (rows,): each row's squared norm plus `penalty`.
    `coefficients`, of (rows,), and `weights`, of (columns,), are changed in place. `random_state` is one uint64.

    After each step, `weights` is `coefficients @ matrix`, and the intercept is the one that was passed in plus
    `penalty * sum(coefficients)`. That is also the augmented Lagrangian's next multiplier.
    """
    targets, lower, upper, epsilon = problem
    intercept += penalty * coefficients.sum()
    # The active rows are `order[:active_count]`. Each round starts with all of them.
    order = np.arange(len(matrix))
    active_count = len(matrix)
    last_max_violation = np.inf
    work = 0
    while work < _MAX_PASSES_PER_ROUND * len(matrix):
        shuffle(order[:active_count], random_state)
        max_violation = 0.0
        kept_count = 0
        for index in range(active_count):
            simd.prefetch_whole(matrix[order[min(index + _PREFETCH_DISTANCE, active_count - 1)]])
            row = order[index]
            features = matrix[row]
            coefficient = coefficients[row]
            gradient = dot(features, weights) + intercept - targets[row]
            up_derivative = gradient + up_offset(coefficient, upper[row], epsilon)
            down_derivative = gradient + down_offset(coefficient, lower[row], epsilon)
            # This is negative if the row is pressed against a bound.
            violation = max(-up_derivative, down_derivative)
            max_violation = max(max_violation, violation)

            # Shrinking: a row leaves if it is pressed harder than any row violated in the last pass.
            order[kept_count] = row
            if violation > -last_max_violation:
                kept_count += 1

            if violation > tolerance / 10:
                unclipped = _soft_threshold(coefficient - gradient / curvatures[row], epsilon / curvatures[row])
                coefficients[row] = max(lower[row], min(unclipped, upper[row]))
                change = coefficients[row] - coefficient
                for column in range(len(weights)):
                    weights[column] += change * features[column]
                intercept += penalty * change
        work += active_count + 1
        active_count = kept_count
        last_max_violation = max_violation
        if max_violation < tolerance:
            break
    return intercept
