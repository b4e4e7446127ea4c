"""Row weights and class weights. They are frequency weights: a row of weight 3 counts as three such rows."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from vicinal_formats.format import Format
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, quote
from vicinal_models.core.schema import Column
from vicinal_models.core.target import Target
from vicinal_models.core.task import Classification
from vicinal_models.data import cells
from vicinal_models.data.class_options import numbers_by_class
from vicinal_models.data.encoding import encode_column
from vicinal_models.data.outcomes import Outcomes
from vicinal_models.data.raw_column import RawColumn

ClassWeights = Literal["balanced"] | dict[str, float] | None

MAX_WEIGHT = 1e15

# A weight below this fraction of the largest counts as 0.
_NEGLIGIBLE_FRACTION = 1e-30
_ROUNDING_TOLERANCE = 1e-9


def with_row_weights(outcomes: Outcomes, raw: RawColumn, format: Format | None) -> Outcomes:
    """Add a column of weights to the outcomes. Rows of weight 0 are left out, and so is a class that has no others."""
    rows = outcomes.rows
    weights = encode_column(Column(name=raw.name, kind="numeric", format=format), raw)[rows]
    is_valid = (weights >= 0) & (weights <= MAX_WEIGHT)
    if not is_valid.all():
        row = int(rows[cells.first_true(~is_valid)])
        raise raw.error(row, f"is no weight. Give a number from 0 to {MAX_WEIGHT:g}.")
    if not weights.any():
        raise InputError(f"Every weight in column {quote(raw.name)} is 0.", raw.name)

    kept = np.flatnonzero((weights > 0) & (weights >= weights.max() * _NEGLIGIBLE_FRACTION))
    target = outcomes.target._replace(weights=weights).take(kept)
    if target.class_count and len(kept) < len(weights):
        target = _without_empty_classes(target)
    return outcomes._replace(target=target, rows=rows[kept])


def _without_empty_classes(target: Target) -> Target:
    used_classes, new_codes = np.unique(target.values, return_inverse=True)
    labels = [target.labels[code] for code in used_classes]
    return target._replace(values=new_codes.astype(np.int32), task=Classification(labels))


def scale_up_weights(target: Target) -> tuple[Target, float]:
    """Scale the weights up to average at least 1. Return the new target, and the old weight that counts as one row.

    Penalties, smoothing and significance are in units of rows, so tiny weights would leave nothing to learn from.
    """
    if target.weights is None:
        return target, 1.0
    largest = float(target.weights.max())
    if largest <= 1 and np.ptp(target.weights) == 0:
        return target._replace(weights=None), largest
    mean = float(target.weights.mean())
    if mean > 1 - _ROUNDING_TOLERANCE:
        return target, 1.0
    return target._replace(weights=target.weights / mean), mean


def in_training_units(target: Target, weight_unit: float) -> Target:
    """Scale the weights of added rows as the training's were. `weight_unit` is the weight that counts as one row."""
    if weight_unit == 1:
        return target
    weights = target.row_weights()
    largest = weights.max()
    if largest > MAX_WEIGHT * weight_unit:
        raise InputError(
            f"A weight of {largest:g} is too large for this model, in which {weight_unit:g} counts as one row."
        )
    return target._replace(weights=weights / weight_unit)


def with_class_weights(target: Target, wanted: ClassWeights) -> tuple[Target, Array | None]:
    """Multiply each row's weight by that of its class. Return the new target, and the weight of each class."""
    if wanted is None:
        return target, None
    if not target.class_count:
        raise InputError("Class weights are for classification. For regression, give `weights` for the rows.")
    if isinstance(wanted, Mapping):
        class_weights = numbers_by_class(wanted, target.labels, "The class weights", default=1)
        if class_weights.min() < 1 / MAX_WEIGHT or class_weights.max() > MAX_WEIGHT:
            raise InputError(
                f"A class weight must be from {1 / MAX_WEIGHT:g} to {MAX_WEIGHT:g}. "
                "To ignore a class, leave its rows out."
            )
    else:
        # "balanced" gives every class the same total weight.
        totals = target.class_totals()
        class_weights = totals.mean() / totals
    return target._replace(weights=target.row_weights() * class_weights[target.values]), class_weights
