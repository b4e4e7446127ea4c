"""Both solvers of the dual problem, checked directly against its optimality conditions."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from vicinal_models.algorithms.svm import coordinate_descent, smo
from vicinal_models.algorithms.svm.dual import DualProblem
from vicinal_models.compute.tiles import from_rows
from vicinal_models.solvers.kernel_functions import LINEAR, RBF, KernelFunction

TOLERANCE = 1e-4
tasks = pytest.mark.parametrize("task", ["classification", "regression"])


def ignore_progress(fraction):
    pass


def make_problem(task, rows):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(rows, 3))
    signal = points[:, 0] + rng.normal(0, 0.5, rows)
    costs = rng.uniform(0.5, 2, rows)
    if task == "regression":
        return points, DualProblem(signal, -costs, costs, epsilon=0.2)
    is_positive = signal > np.median(signal)
    lower = np.where(is_positive, 0, -costs)
    upper = np.where(is_positive, costs, 0)
    return points, DualProblem(np.where(is_positive, 1.0, -1.0), lower, upper)


def solve_by_smo(points, function, problem):
    cache_memory = smo.allocate_cache(len(points))
    # No step may read a kernel row before it is computed.
    cache_memory.fill(np.nan)
    return smo.solve(from_rows(points), function, problem, TOLERANCE, cache_memory, ignore_progress)


@tasks
@pytest.mark.parametrize("rows", [2, 15, 16, 17, 700, smo.MAX_CACHED_ROWS, smo.MAX_CACHED_ROWS + 1])
def test_smo_meets_the_optimality_conditions_at_every_row(task, rows):
    """The sizes lie on each side of a block of 16 and of the cache's limit, and the larger ones shrink."""
    points, problem = make_problem(task, rows)
    solution = solve_by_smo(points, KernelFunction(RBF, 0.5), problem)
    coefficients = solution.coefficients
    assert solution.converged
    assert (problem.lower <= coefficients).all()
    assert (coefficients <= problem.upper).all()
    assert coefficients.sum() == pytest.approx(0, abs=1e-9)

    kernel_matrix = np.exp(-0.5 * cdist(points, points, "sqeuclidean"))
    errors = kernel_matrix @ coefficients + solution.intercept - problem.targets
    up_derivatives = errors + np.where(coefficients >= 0, problem.epsilon, -problem.epsilon)
    down_derivatives = errors + np.where(coefficients > 0, problem.epsilon, -problem.epsilon)
    assert (up_derivatives[coefficients < problem.upper] >= -TOLERANCE).all()
    assert (down_derivatives[coefficients > problem.lower] <= TOLERANCE).all()


@tasks
def test_coordinate_descent_finds_the_same_hyperplane_as_smo(task):
    """The points lie off the origin, where a penalised intercept would show."""
    points, problem = make_problem(task, 300)
    points += 2
    expected = solve_by_smo(points, KernelFunction(LINEAR, 1.0), problem)
    found = coordinate_descent.solve(points, problem, TOLERANCE, 0, ignore_progress)
    assert found.converged
    assert found.coefficients @ points == pytest.approx(expected.coefficients @ points, abs=0.01)
    assert found.intercept == pytest.approx(expected.intercept, abs=0.02)
