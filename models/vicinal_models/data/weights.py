"""Row weights and class weights. A row of weight 3 counts as three such rows."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from vicinal_formats.format import Format
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, quote
from vicinal_models.core.schema import Column
from vicinal_models.core.target import Target
from vicinal_models.core.task import Classification
from vicinal_models.data.encoding import encode_column
from vicinal_models.data.labels import Outcomes, for_each_class
from vicinal_models.data.raw_column import RawColumn

ClassWeights = Literal["balanced"] | dict[str, float] | None

MAX_WEIGHT = 1e15

_ROUNDING = 1e-9


def with_row_weights(outcomes: Outcomes, raw: RawColumn, format: Format | None) -> Outcomes:
    """Rows of weight 0 are left out, and so is a class that has no others."""
    weights = encode_column(Column(name=raw.name, kind="numeric", format=format), raw)[outcomes.known]
    is_valid = (weights >= 0) & (weights <= MAX_WEIGHT)
    if not is_valid.all():
        raise raw.error(int(outcomes.known[~is_valid][0]), f"is no weight. Give a number from 0 to {MAX_WEIGHT:g}.")
    if not weights.any():
        raise InputError(f"Every weight in column {quote(raw.name)} is 0.", raw.name)
    counted = np.flatnonzero((weights > 0) & (weights >= weights.max() * 1e-30))
    target = outcomes.target._replace(weights=weights).take(counted)
    if target.class_count and len(counted) < len(weights):
        used, codes = np.unique(target.values, return_inverse=True)
        labels = [target.labels[place] for place in used]
        target = target._replace(values=codes.astype(np.int32), task=Classification(labels))
    return outcomes._replace(target=target, known=outcomes.known[counted])


def scaled_up(target: Target) -> tuple[Target, float]:
    """The target with weights that average at least 1; and the weight that now counts as one row.

    Penalties, smoothing and significance are in units of rows, so tiny weights would leave nothing to learn from.
    """
    if target.weights is None:
        return target, 1.0
    if (largest := float(target.weights.max())) <= 1 and not np.ptp(target.weights):
        return target._replace(weights=None), largest
    unit = float(target.weights.mean())
    if unit > 1 - _ROUNDING:
        return target, 1.0
    return target._replace(weights=target.weights / unit), unit


def in_training_units(target: Target, weight_unit: float) -> Target:
    """Later rows' weights, scaled as the training's were."""
    if weight_unit == 1:
        return target
    if (largest := target.row_weights().max()) > MAX_WEIGHT * weight_unit:
        raise InputError(
            f"A weight of {largest:g} is too large for this model, in which {weight_unit:g} counts as one row."
        )
    return target._replace(weights=target.row_weights() / weight_unit)


def with_class_weights(target: Target, wanted: ClassWeights) -> tuple[Target, Array | None]:
    """The target with each row's weight multiplied by its class's; and the classes' weights."""
    if wanted is None:
        return target, None
    if not target.class_count:
        raise InputError("Class weights are for classification. For regression, give `weights` for the rows.")
    if isinstance(wanted, Mapping):
        factors = for_each_class(wanted, target.labels, "The class weights", default=1)
        if not (1 / MAX_WEIGHT <= factors.min() <= factors.max() <= MAX_WEIGHT):
            raise InputError(
                f"A class weight must be from {1 / MAX_WEIGHT:g} to {MAX_WEIGHT:g}. "
                "To ignore a class, leave its rows out."
            )
    else:
        totals = target.class_totals()
        factors = totals.mean() / totals
    return target._replace(weights=target.row_weights() * factors[target.values]), factors
