"""The way back from a design matrix's features to the user's own columns and units, for a model's details."""

from typing import Any

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.data.decoding import decode_column
from vicinal_models.features.design_matrix import DesignMatrix
from vicinal_models.features.scaling import Scaler
from vicinal_models.features.target_encoding import RESERVED_ROWS, effect_table_size


def feature_names(design: DesignMatrix) -> list[str]:
    """Return a name for each feature, such as `age` or `plan=basic`."""
    names = []
    for index, column in enumerate(design.columns):
        width = design.widths[index]
        if index in design.effects:
            names += [f"effect {number + 1} of {column.name}" for number in range(width)]
        elif column.kind == "categorical":
            indicators = [f"{column.name}={category}" for category in column.categories]
            if design.fills[index]:
                indicators.insert(0, f"{column.name} is missing")
            names += indicators[:width]
        elif width > 0:
            names.append(column.name)
    return names


def feature_scaler(design: DesignMatrix) -> Scaler:
    """Return the centre and factor of each feature. Indicators and effects are not scaled."""
    centres = np.where(design.is_category, 0, design.centres)
    factors = np.where(design.is_category, 1, design.factors)
    return Scaler(np.repeat(centres, design.widths), np.repeat(factors, design.widths))


def linear_equation(design: DesignMatrix, coefficients: Array, intercept: float) -> tuple[dict[str, float], float]:
    """Rewrite a linear function of the features for unscaled values. Returns named coefficients, and the intercept."""
    scaler = feature_scaler(design)
    unscaled = coefficients * scaler.factors
    named = dict(zip(feature_names(design), unscaled.tolist(), strict=True))
    return named, float(intercept - unscaled @ scaler.centres)


def inverse_transform(design: DesignMatrix, points: Array) -> list[dict[str, Any]]:
    """Turn points of (points, features) into rows of the user's values. A discrete column gets its nearest value."""
    cells_by_name = {}
    for index, column in enumerate(design.columns):
        if design.widths[index] > 0:
            values = _column_values(design, index, points[:, design.features_of(index)])
            cells_by_name[column.name] = decode_column(column, values).to_pylist()
    return [{name: cells[row] for name, cells in cells_by_name.items()} for row in range(len(points))]


def _column_values(design: DesignMatrix, index: int, features: Array) -> Array:
    """Return one column's values, as a table holds them, from its own features."""
    column = design.columns[index]
    if index in design.effects:
        return _nearest_rows(design.effects[index][RESERVED_ROWS : effect_table_size(column)], features)
    if column.kind == "categorical":
        # An indicator for missing values gives a negative code, which is decoded as missing.
        return features.argmax(axis=1) - design.fills[index]
    # A constant column has a factor of 0, and its centre is its value.
    values = design.centres[index] + features[:, 0] / (design.factors[index] or np.inf)
    if column.states is None:
        return values
    return np.clip(np.round(values), 0, column.states - 1)


def _nearest_rows(matrix: Array, points: Array) -> Array:
    """Return the index of the matrix's nearest row to each point."""
    half_squared_norms = np.square(matrix).sum(axis=1) / 2
    return np.array([np.argmin(half_squared_norms - matrix @ point) for point in points], np.float64)
