"""The same dual for a linear machine on many rows, by coordinate descent (Hsieh et al., 2008).

That method has no room for the constraint on the multipliers' sum, so it is kept by an augmented Lagrangian,
whose multiplier is the intercept. The optimum is then SMO's: the intercept is not penalised.
"""

from collections.abc import Callable

import numpy as np

from vicinal_models.algorithms.svm.smo import Dual, Machine
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.tiles import dot
from vicinal_models.data.sampling import random_index

_MOST_ROUNDS = 200


def solve(matrix: Array, dual: Dual, tolerance: float, seed: int, report: Callable[[float], None]) -> Machine:
    """It stops once the primal and dual objectives differ by a tenth of `tolerance`, as a share."""
    squares = np.einsum("ij,ij->i", matrix, matrix)
    stiffness, random = float(squares.mean()) / matrix.shape[1] or 1.0, np.array([seed], np.uint64)
    multipliers, slopes, intercept, gaps = np.zeros(len(matrix)), np.zeros(matrix.shape[1]), 0.0, []
    for turn in range(_MOST_ROUNDS):
        bounds, slack = (dual.targets, dual.lows, dual.highs, dual.epsilon), max(0.5**turn, tolerance)
        intercept = _descend(
            matrix, squares + stiffness, *bounds, multipliers, slopes, intercept, stiffness, slack, random
        )
        misses = dual.targets - matrix @ slopes - intercept
        losses = dual.highs @ np.maximum(misses - dual.epsilon, 0) + dual.lows @ np.minimum(misses + dual.epsilon, 0)
        slack = losses - multipliers @ misses + dual.epsilon * np.abs(multipliers).sum() + abs(multipliers.sum())
        gaps.append(float(slack / max(losses + slopes @ slopes / 2, 1e-300)))
        report(1 - 0.8**turn)
        if gaps[-1] <= tolerance / 10:
            break
    return Machine(multipliers, intercept, gaps, gaps[-1] <= tolerance)


@kernel
def _descend(
    matrix: Array,
    bends: Array,
    targets: Array,
    lows: Array,
    highs: Array,
    epsilon: float,
    multipliers: Array,
    slopes: Array,
    intercept: float,
    stiffness: float,
    slack: float,
    random: Array,
) -> float:
    """Until no row in play is off by `slack`, or the work of 30 full passes is done. Returns the new intercept."""
    order, count, work, reach = np.arange(len(matrix)), len(matrix), 0, np.inf
    intercept += stiffness * multipliers.sum()
    while work < 30 * len(matrix):
        for at in range(count - 1, 0, -1):
            other = random_index(random, at + 1)
            order[at], order[other] = order[other], order[at]
        worst, kept = 0.0, 0
        for at in range(count):
            simd.prefetch_whole(matrix[order[min(at + 6, count - 1)]])
            row = order[at]
            line = matrix[row]
            own, slope = multipliers[row], dot(line, slopes) + intercept - targets[row]
            upwards = np.inf if own >= highs[row] else slope + (epsilon if own >= 0 else -epsilon)
            downwards = -np.inf if own <= lows[row] else slope + (epsilon if own > 0 else -epsilon)
            offence = max(-upwards, downwards)
            # A row that is pressed against its bound by more than any other is off leaves the game.
            order[kept], kept, worst = row, kept + (offence > -reach), max(worst, offence)
            if offence > slack / 10:
                free = own - slope / bends[row]
                free = np.sign(free) * max(abs(free) - epsilon / bends[row], 0)
                multipliers[row] = max(lows[row], min(free, highs[row]))
                change = multipliers[row] - own
                for column in range(len(slopes)):
                    slopes[column] += change * line[column]
                intercept += stiffness * change
        work, count, reach = work + count + 1, kept, worst
        if worst < slack:
            break
    return intercept
