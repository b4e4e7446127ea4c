"""Splitting an SVM's task into *machines*, each of which is one dual problem, and putting their solutions together.

Regression and two classes need one machine. More classes need one for each class (one against the rest), or one for
each pair of classes (one against one).
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.svm.dual import DualProblem, DualSolution
from vicinal_models.compute.arrays import Array
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import rows_by_class


class Machine(NamedTuple):
    """The training rows of one machine, and their targets: 1 and -1 for a classifier."""

    rows: Array
    targets: Array

    def classification_problem(self, costs: Array) -> DualProblem:
        """Return its dual problem. `costs` has C times the weight, for every row of the table."""
        bounds = costs[self.rows]
        is_positive = self.targets > 0
        return DualProblem(self.targets, np.where(is_positive, 0.0, -bounds), np.where(is_positive, bounds, 0.0))

    def regression_problem(self, costs: Array, epsilon: float) -> DualProblem:
        """Return its dual problem. `costs` has C times the weight, for every row of the table."""
        bounds = costs[self.rows]
        return DualProblem(self.targets, -bounds, bounds, epsilon)


class KernelExpansion(NamedTuple):
    """The decision functions of all the machines, over points that they share.

    Each group of points has its own sum for each output: that of `weights[point, output] * k(point, row)`.

    One against one is laid out much as in LIBSVM. A point's group is its class, and its weight for an output is the
    size of its coefficient in the machine against that class. Class a's margin over class b is then
    `sums[a, b] - sums[b, a] + intercepts[a, b]`. Otherwise there is one group, and an output for each machine.
    """

    # (points, features)
    points: Array
    # (points, outputs)
    weights: Array
    # int32 of (points,)
    groups: Array
    # (groups, outputs)
    intercepts: Array

    def collapsed(self) -> KernelExpansion:
        """For the linear kernel function, replace the points with one primal weight vector for each group and output.

        It stays as it is unless that makes it smaller.
        """
        group_count, outputs = self.intercepts.shape
        if group_count * outputs >= len(self.points):
            return self
        primal_weights = []
        for group in range(group_count):
            in_group = self.groups == group
            primal_weights.append(self.weights[in_group].T @ self.points[in_group])
        return KernelExpansion(
            points=np.vstack(primal_weights),
            weights=np.tile(np.eye(outputs), (group_count, 1)),
            groups=np.arange(group_count, dtype=np.int32).repeat(outputs),
            intercepts=self.intercepts,
        )


def one_against_rest(target: Target) -> list[Machine]:
    """Return a machine for each class. Two classes need only the second one's."""
    rows = np.arange(len(target.values))
    positive_classes = range(target.class_count) if target.class_count > 2 else [1]
    return [Machine(rows, np.where(target.values == positive, 1.0, -1.0)) for positive in positive_classes]


def one_against_one(target: Target) -> list[Machine]:
    """Return a machine for each pair of classes. The later class of a pair is its positive one."""
    class_rows = rows_by_class(target.values, target.class_count)
    machines = []
    for negative_rows, positive_rows in itertools.combinations(class_rows, 2):
        targets = np.repeat([-1.0, 1.0], [len(negative_rows), len(positive_rows)])
        machines.append(Machine(np.append(negative_rows, positive_rows), targets))
    return machines


def combine_outputs(solutions: Sequence[DualSolution]) -> tuple[Array, Array]:
    """Return every row's weights, and the intercepts, of machines that each have all the rows and one output."""
    weights = np.column_stack([solution.coefficients for solution in solutions])
    intercepts = np.array([[solution.intercept for solution in solutions]])
    return weights, intercepts


def combine_pairs(
    machines: Sequence[Machine], solutions: Sequence[DualSolution], target: Target
) -> tuple[Array, Array]:
    """Return every row's weights, and the intercepts, of the machines from `one_against_one`."""
    weights = np.zeros((len(target.values), target.class_count))
    intercepts = np.zeros((target.class_count, target.class_count))
    pairs = itertools.combinations(range(target.class_count), 2)
    for (negative, positive), machine, solution in zip(pairs, machines, solutions, strict=True):
        other_classes = np.where(machine.targets > 0, negative, positive)
        weights[machine.rows, other_classes] = np.abs(solution.coefficients)
        intercepts[positive, negative] = solution.intercept
        intercepts[negative, positive] = -solution.intercept
    return weights, intercepts
