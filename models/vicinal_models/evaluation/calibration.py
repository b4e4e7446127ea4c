"""Probability calibration for any classifier's scores: temperature scaling, with a bias for each class if needed.

It is fitted on scores for rows that the classifier was not fitted on. The temperature keeps the classifier's own
labels. Biases can change them, so they are kept only on strong evidence: where they gain twice what BIC asks.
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
_MIN_ROWS_FOR_BIAS = 10
# Many probabilities are exactly 0, so one of these is added before their log is taken. The fit chooses which.
_FLOORS = (1e-1, 1e-2, 1e-3, 1e-5, 1e-9, 1e-30)

# The fit takes a sample of about so many scores, but of no fewer than so many rows.
_MAX_SAMPLED_SCORES = 200_000
_MIN_SAMPLED_ROWS = 500

# These two are in units of the median margin.
_LOWEST_MARGIN = -1e3
_IMPOSSIBLE_MARGIN = -1e6
_SMALLEST_UNIT = 1e-100

_LOG_SCALE_BOUNDS = (-6.0, 9.0)
_BIAS_BOUNDS = (-30.0, 30.0)
# The biases have a normal prior around 0, which keeps them finite.
_BIAS_PRIOR_VARIANCE = 10

_LARGEST_LOGIT = 1e300


class Calibration(BaseModel):
    """A fitted calibration, as a version stores it. The probabilities are `softmax(scale * scores + biases)`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # The inverse of the temperature.
    scale: float = Field(gt=0)
    # Above 0 if the classifier gives probabilities. A score is then log(probability + floor).
    floor: float = Field(0, ge=0)
    # One for each class, or none.
    biases: list[Annotated[float, Field(ge=-1e3, le=1e3)]] = []

    @classmethod
    def fit(cls, truth: Target, scores: Array, *, are_probabilities: bool, use_biases: bool | None = None) -> Self:
        """Fit a calibration to held-out scores of (rows, classes). If `use_biases` is None, the evidence decides."""
        if truth.records is not None:
            truth, scores = _merge_copies(truth, scores)
        rows = np.arange(len(scores))
        if not are_probabilities:
            # A row whose class was absent from its fold's training has a score of -inf for it, and tells nothing.
            rows = rows[np.isfinite(scores[rows, truth.values])]
        if len(rows) == 0 or truth.class_count < 2:
            return cls(scale=1, floor=_FLOORS[-1] if are_probabilities else 0)
        rows = evenly_spaced(rows, max(_MAX_SAMPLED_SCORES // truth.class_count, _MIN_SAMPLED_ROWS))
        truth = truth.take(rows)
        scores = scores[rows]

        floors = _FLOORS if are_probabilities else (0,)
        log_losses = [_CalibrationLoss.of(truth, scores, floor) for floor in floors]
        optima = [log_loss.minimise(biased_classes=[]) for log_loss in log_losses]
        best = min(range(len(floors)), key=lambda index: optima[index].loss)
        log_loss = log_losses[best]
        optimum = optima[best]
        if use_biases is not False:
            optimum = _add_biases(log_loss, optimum, truth, always=bool(use_biases))
        return cls(scale=math.exp(optimum.log_scale) / log_loss.unit, floor=floors[best], biases=optimum.biases)

    def apply(self, estimate: Estimate) -> None:
        """Turn an estimate's scores into probabilities, and its labels into the most probable ones, in place."""
        assert estimate.probabilities is not None
        class_count = estimate.probabilities.shape[1]
        biases = np.array(self.biases, np.float64) if self.biases else np.zeros(class_count)
        _calibrate(estimate.values, estimate.probabilities, self.scale, self.floor, biases)


class _CalibrationOptimum(NamedTuple):
    """The parameters at which a `_CalibrationLoss` is least, and its value there."""

    loss: float
    log_scale: float
    # One for each class, or none.
    biases: list[float]


class _CalibrationLoss(NamedTuple):
    """The weighted log loss of some held-out scores, as a function of the scale and the biases."""

    # (classes, rows): each score less its row's highest, in units of `unit`.
    margins: Array
    # (classes, rows): the smoothed one-hot labels.
    soft_labels: Array
    # (rows,), with a mean of 1.
    weights: Array
    # The median margin of the losing classes. In this unit, one range of scales suits every classifier.
    unit: float

    @classmethod
    def of(cls, truth: Target, scores: Array, floor: float) -> Self:
        if floor:
            scores = np.log(scores + floor)
        margins = np.ascontiguousarray((scores - scores.max(axis=1, keepdims=True)).T)
        is_possible = np.isfinite(margins)
        losing_margins = margins[is_possible & (margins < 0)]
        unit = max(-float(np.median(losing_margins)), _SMALLEST_UNIT) if len(losing_margins) else 1.0
        margins = np.where(is_possible, np.maximum(margins / unit, _LOWEST_MARGIN), _IMPOSSIBLE_MARGIN)

        # As in Platt (1999), the labels are smoothed, here by one row's worth in all, so that no probability is 1.
        row_count = len(scores)
        soft_labels = is_possible / is_possible.sum(axis=0) / (row_count + 1)
        soft_labels[truth.values, np.arange(row_count)] += row_count / (row_count + 1)
        weights = truth.row_weights()
        return cls(margins, soft_labels, weights / weights.mean(), unit)

    def minimise(self, biased_classes: list[int], initial_log_scale: float = 1.0) -> _CalibrationOptimum:
        """Find the best scale, and the best biases for these classes. The other classes have a bias of 0."""
        # SciPy is slow to import, and predicting does not need it.
        from scipy.optimize import minimize

        start = np.array([initial_log_scale] + [0.0] * len(biased_classes))
        bounds = [_LOG_SCALE_BOUNDS] + [_BIAS_BOUNDS] * len(biased_classes)
        result = minimize(self._loss_and_gradient, start, (biased_classes,), jac=True, method="L-BFGS-B", bounds=bounds)
        biases = np.zeros(len(self.margins))
        biases[biased_classes] = result.x[1:]
        return _CalibrationOptimum(float(result.fun), float(result.x[0]), biases.tolist() if biased_classes else [])

    def _loss_and_gradient(self, parameters: Array, biased_classes: list[int]) -> tuple[float, Array]:
        """Evaluate the loss at `parameters`, which are the log of the scale and then the biases."""
        biases = parameters[1:]
        scaled_margins = self.margins * math.exp(parameters[0])
        logits = scaled_margins.copy()
        logits[biased_classes] += biases[:, None]
        logits -= logits.max(axis=0)
        exponentials = np.exp(logits)
        totals = exponentials.sum(axis=0)

        log_loss = self.weights @ (np.log(totals) - (self.soft_labels * logits).sum(axis=0))
        penalty = biases @ biases / (2 * _BIAS_PRIOR_VARIANCE)
        logit_gradient = (exponentials / totals - self.soft_labels) * self.weights
        log_scale_gradient = np.vdot(logit_gradient, scaled_margins)
        bias_gradient = logit_gradient[biased_classes].sum(axis=1) + biases / _BIAS_PRIOR_VARIANCE
        return log_loss + penalty, np.array([log_scale_gradient, *bias_gradient])


def _merge_copies(truth: Target, scores: Array) -> tuple[Target, Array]:
    """Keep one row of each record, with the weight of all its copies. Copies add weight, but no evidence for biases."""
    records = truth.record_codes()
    _, first_rows = np.unique(records, return_index=True)
    weights = np.bincount(records, truth.row_weights())
    return truth.take(first_rows)._replace(weights=weights), scores[first_rows]


def _add_biases(
    log_loss: _CalibrationLoss, unbiased: _CalibrationOptimum, truth: Target, *, always: bool
) -> _CalibrationOptimum:
    """Return the optimum with biases if they gain enough or are `always` wanted, and otherwise the one without."""
    class_sizes = np.bincount(truth.values, minlength=truth.class_count)
    biased_classes = np.flatnonzero(class_sizes >= _MIN_ROWS_FOR_BIAS).tolist()
    if len(biased_classes) < 2:
        return unbiased
    biased = log_loss.minimise(biased_classes, unbiased.log_scale)
    # BIC asks for log(rows) / 2 for each parameter. A softmax ignores a common shift, so one bias is not counted.
    required_gain = (len(biased_classes) - 1) * math.log(len(truth.values))
    if always or unbiased.loss - biased.loss > required_gain:
        return biased
    return unbiased


@kernel
def _calibrate(labels: Array, scores: Array, scale: float, floor: float, biases: Array) -> None:
    """Replace `scores`, of (rows, classes), with probabilities, and `labels`, of (rows,), with the likeliest classes.

    `biases` is (classes,). A row keeps its label unless another class is strictly more probable.
    """
    class_count = scores.shape[1]
    for row in range(len(labels)):
        # These are scores at first, then logits, and at last probabilities.
        values = scores[row]
        for label in range(class_count):
            score = math.log(values[label] + floor) if floor else values[label]
            values[label] = max(-_LARGEST_LOGIT, min(scale * score, _LARGEST_LOGIT)) + biases[label]
        best = labels[row]
        for label in range(class_count):
            if values[label] > values[best]:
                best = label
        labels[row] = best
        highest = values[best]
        total = 0.0
        for label in range(class_count):
            values[label] = math.exp(values[label] - highest)
            total += values[label]
        for label in range(class_count):
            values[label] /= total
