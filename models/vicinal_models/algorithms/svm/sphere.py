"""The smallest sphere that encloses most of the rows, in the feature space of the RBF kernel function.

Every row has the same norm in that space, so the sphere is also the boundary of a one-class SVM. A row's *score* is the
weighted sum of its kernel values with the support vectors, and it is inside if that reaches the *threshold*.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.svm import smo
from vicinal_models.algorithms.svm.dual import DualProblem, DualSolution
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.solvers.kernel_functions import KernelFunction, KernelPoints

_TOLERANCE = 1e-4


class Sphere(NamedTuple):
    """A sphere, given by its support vectors."""

    function: KernelFunction
    # (support vectors, features)
    support_vectors: Array
    # The dual coefficients, as (support vectors, 1).
    weights: Array
    threshold: float

    def scores(self, rows: Array) -> Array:
        """Return the score of each row of a matrix of (rows, features)."""
        points = KernelPoints(self.support_vectors, self.function)
        return points.weighted_sums(tiling.from_rows(rows), self.weights).ravel()[: len(rows)]

    def widened(self, outlier_count: float) -> Sphere:
        """Return a wider one, outside which about so many of a new set of rows, of the training set's size, would lie.

        The sphere hugs the training rows, and many new rows fall just outside it. So the threshold becomes a quantile
        of the support vectors' leave-one-out scores. Those that score below it are dropped, or each would keep an
        island around itself.
        """
        fraction = min(outlier_count / len(self.support_vectors), 1)

        def threshold_for(scores: Array) -> float:
            quantile = float(np.quantile(scores, fraction))
            return min(self.threshold, max(quantile, self.threshold / 10))

        scores = self._leave_one_out_scores()
        is_kept = scores >= threshold_for(scores)
        if not is_kept.any():
            return self
        # Dropping support vectors lowers the scores around them, so the threshold is set again.
        without_dropped = self._replace(weights=np.where(is_kept[:, None], self.weights, 0))
        threshold = threshold_for(without_dropped._leave_one_out_scores())
        return Sphere(self.function, self.support_vectors[is_kept], self.weights[is_kept], threshold)

    def _leave_one_out_scores(self) -> Array:
        """Return each support vector's score without its own term. Its kernel value with itself is 1."""
        return self.scores(self.support_vectors) - self.weights[:, 0]


def fit_sphere(
    tiles: Array, row_count: int, function: KernelFunction, max_outside: float, report: Callable[[float], None]
) -> tuple[Sphere, DualSolution]:
    """Fit the sphere that leaves at most `max_outside` of the rows outside. That is LIBSVM's nu times the rows.

    As in LIBSVM, the coefficients lie from 0 to 1 and sum to `max_outside`, so that the tolerance means the same for
    any number of rows.
    """
    problem = DualProblem(targets=np.zeros(row_count), lower=np.zeros(row_count), upper=np.ones(row_count))
    initial = np.clip(max_outside - np.arange(row_count), 0, 1)
    solution = smo.solve(tiles, function, problem, _TOLERANCE, smo.allocate_cache(row_count), report, initial)
    support = np.flatnonzero(solution.coefficients)
    # The free support vectors lie on the surface only to within the tolerance, and must count as inside.
    threshold = -solution.intercept - 2 * _TOLERANCE
    sphere = Sphere(function, tiling.take_rows(tiles, support), solution.coefficients[support, None], threshold)
    return sphere, solution
