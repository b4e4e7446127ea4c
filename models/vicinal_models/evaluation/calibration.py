"""Honest probabilities from any classifier's scores: a softmax with a temperature and, if needed, biases.

It is fitted on scores for rows that the classifier was not fitted on. The temperature keeps the
classifier's own labels. Biases can change them, so they are kept only on strong evidence:
where they gain twice what BIC asks.
"""

import math
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.core.target import Estimate, Target
from vicinal_models.data.sampling import evenly_spaced

# A class with fewer held-out rows gets no bias.
TINY_CLASS = 10

# What may be added to a probability before its log is taken, since many are exactly 0.
_FLOORS = (1e-1, 1e-2, 1e-3, 1e-5, 1e-9, 1e-30)
_MOST_CELLS = 200_000
_NEVER = -1e6


class Calibration(BaseModel):
    """The probabilities are softmax(scale * score + bias). With a `floor`, a score is log(probability + floor)."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    scale: float = Field(gt=0)
    floor: float = Field(0, ge=0)
    biases: list[Annotated[float, Field(ge=-1e3, le=1e3)]] = []

    @classmethod
    def fit(cls, truth: Target, scores: Array, *, are_probabilities: bool, biased: bool | None = None) -> Self:
        """A row whose class was absent from its fold's training tells nothing, and is left out.

        `biased` settles beforehand whether there are biases.
        """
        if truth.records is not None:
            # Copies add weight, but no evidence for biases.
            codes = truth.record_codes()
            firsts = np.unique(codes, return_index=True)[1]
            truth, scores = truth.take(firsts)._replace(weights=np.bincount(codes, truth.row_weights())), scores[firsts]
        rows = np.arange(len(scores))
        if not are_probabilities:
            rows = rows[np.isfinite(scores[rows, truth.values])]
        if not len(rows) or truth.class_count < 2:
            return cls(scale=1, floor=_FLOORS[-1] * are_probabilities)
        rows = evenly_spaced(rows, max(_MOST_CELLS // truth.class_count, 500))
        truth, scores = truth.take(rows), scores[rows]
        floors = _FLOORS if are_probabilities else (0,)
        fits = [_Likelihood.of(truth, np.log(scores + floor) if floor else scores) for floor in floors]
        (loss, found), likelihood, floor = min(
            ((each.minimise([]), each, floor) for each, floor in zip(fits, floors, strict=True)),
            key=lambda each: each[0][0],
        )
        free = np.flatnonzero(np.bincount(truth.values, minlength=truth.class_count) >= TINY_CLASS).tolist()
        biases = np.zeros(0)
        if len(free) > 1 and biased is not False:
            biased_loss, with_biases = likelihood.minimise(free, found[0])
            if biased or loss - biased_loss > (len(free) - 1) * math.log(len(rows)):
                found, biases = with_biases, np.zeros(truth.class_count)
                biases[free] = with_biases[1:]
        return cls(scale=math.exp(found[0]) / likelihood.unit, floor=floor, biases=biases.tolist())

    def apply(self, estimate: Estimate) -> None:
        """Turn an estimate's scores into probabilities, and its labels into most probable ones, in place."""
        _calibrate(*estimate, self.scale, self.floor, np.array(self.biases, np.float64))


class _Likelihood(NamedTuple):
    gaps: Array  # (classes, rows): from each row's best score, in `unit`s
    wanted: Array
    weights: Array
    unit: float

    @classmethod
    def of(cls, truth: Target, scores: Array) -> Self:
        gaps = np.ascontiguousarray((scores - scores.max(axis=1, keepdims=True)).T)
        is_possible = np.isfinite(gaps)
        losing = gaps[is_possible & (gaps < 0)]
        unit = max(-float(np.median(losing)), 1e-100) if len(losing) else 1.0
        # As in Platt (1999), the labels are doubted a little: here by one row in all. So no probability is 1.
        wanted = is_possible / is_possible.sum(axis=0) / (len(scores) + 1)
        wanted[truth.values, np.arange(len(scores))] += len(scores) / (len(scores) + 1)
        weights = truth.row_weights()
        gaps = np.where(is_possible, np.maximum(gaps / unit, -1e3), _NEVER)
        return cls(gaps, wanted, weights / weights.mean(), unit)

    def minimise(self, free: list[int], start: float = 1.0) -> tuple[float, Array]:
        """The least loss; and its log scale, followed by the biases of the `free` classes."""
        from scipy.optimize import minimize

        def loss(point: Array) -> tuple[float, Array]:
            scaled = self.gaps * math.exp(point[0])
            logits = scaled.copy()
            logits[free] += point[1:, None]
            logits -= logits.max(axis=0)
            shares = np.exp(logits)
            totals = shares.sum(axis=0)
            errors = (shares / totals - self.wanted) * self.weights
            slopes = [np.vdot(errors, scaled), *(errors[free].sum(axis=1) + point[1:] / 10)]
            fit = self.weights @ (np.log(totals) - (self.wanted * logits).sum(axis=0))
            return fit + point[1:] @ point[1:] / 20, np.array(slopes)

        bounds = [(-6.0, 9.0)] + [(-30.0, 30.0)] * len(free)
        found = minimize(loss, np.array([start] + [0.0] * len(free)), jac=True, method="L-BFGS-B", bounds=bounds)
        return float(found.fun), found.x


@kernel
def _calibrate(labels: Array, scores: Array, scale: float, floor: float, biases: Array) -> None:
    for row in range(len(labels)):
        shares, best = scores[row], labels[row]
        for label in range(len(shares)):
            score = math.log(shares[label] + floor) if floor else shares[label]
            shares[label] = max(-1e300, min(scale * score, 1e300)) + (biases[label] if len(biases) else 0.0)
        for label in range(len(shares)):
            best = label if shares[label] > shares[best] else best
        top, total = shares[best], 0.0
        for label in range(len(shares)):
            shares[label] = math.exp(shares[label] - top)
            total += shares[label]
        for label in range(len(shares)):
            shares[label] /= total
        labels[row] = best
