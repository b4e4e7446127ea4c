"""This module plots decision regions: what a model predicts over two columns, with the others held fixed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.patches import Patch

from vicinal._model import Model
from vicinal.errors import InvalidArgument
from vicinal.report.charts import Chart, new_axes, shorten, to_chart
from vicinal.report.profiles import FeatureSummary
from vicinal.wire.values import Array

# A function that returns the model's prediction for each row of a dict of columns.
PredictGrid = Callable[[dict[str, list[Any]]], Array]

_GRID_STEPS = 70
# Each point of the grid is a whole row, so a model with very many columns gets a coarser grid.
_WIDE_MODEL_COLUMNS = 1000
_WIDE_MODEL_GRID_STEPS = 20
_MAX_CATEGORIES = 12
_MAX_IN_LEGEND = 10


class _GridAxis(NamedTuple):
    """One axis of the grid: a column, and the values of it for which the model predicts."""

    name: str
    values: list[Any]

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.values[0], float)

    @property
    def coordinates(self) -> Any:
        """Where the values lie along the axis. Categories lie at 0, 1, 2 and so on."""
        return self.values if self.is_numeric else range(len(self.values))


def plot_decision_regions(
    model: Model, profiles: list[FeatureSummary], columns: list[str] | None, predict: PredictGrid
) -> Chart | None:
    """Plot the predictions over the two `columns` or, by default, over the two that matter most.

    Return None if the model predicts nothing, or has no two columns that vary.
    """
    chosen = _choose_columns(model, profiles, columns)
    if len(chosen) < 2 or model.task == "lookup":
        return None
    x_profile, y_profile = chosen
    x_axis = _GridAxis(x_profile.name, _grid_values(model, x_profile))
    y_axis = _GridAxis(y_profile.name, _grid_values(model, y_profile))
    predictions = predict(_build_grid(x_axis, y_axis, profiles))

    axes = new_axes()
    if model.task == "regression":
        surface = predictions.reshape(len(y_axis.values), len(x_axis.values))
        mesh = axes.pcolormesh(x_axis.coordinates, y_axis.coordinates, surface, rasterized=True)
        axes.figure.colorbar(mesh, label=shorten(model.target))
    else:
        _draw_classes(axes, x_axis, y_axis, predictions.tolist())
    _label_axis(axes.xaxis, x_axis, rotation=30)
    _label_axis(axes.yaxis, y_axis, rotation=0)
    caption = "The prediction over two columns, with the others at their typical values."
    return to_chart(axes, "Decision regions", caption)


def _build_grid(x_axis: _GridAxis, y_axis: _GridAxis, profiles: list[FeatureSummary]) -> dict[str, list[Any]]:
    """Return a table with a row for each point of the grid, in which x changes fastest."""
    width = len(x_axis.values)
    height = len(y_axis.values)
    grid = {profile.name: [profile.typical] * (width * height) for profile in profiles}
    grid[x_axis.name] = x_axis.values * height
    grid[y_axis.name] = [value for value in y_axis.values for _ in range(width)]
    return grid


def _choose_columns(model: Model, profiles: list[FeatureSummary], columns: list[str] | None) -> list[FeatureSummary]:
    """Return the named columns or, by default, the two most important. Those with too many categories come last."""
    importances = model.details.get("importances", {})
    candidates = [profile for profile in profiles if len(_grid_values(model, profile)) > 1]
    candidates.sort(key=lambda profile: -importances.get(profile.name, profile.strength))
    if columns is None:
        candidates.sort(key=lambda profile: len(model.schema[profile.name].categories) > _MAX_CATEGORIES)
        return candidates[:2]
    chosen = []
    for name in columns:
        chosen += [profile for profile in candidates if profile.name.casefold() == name.casefold()]
    if len(set(chosen)) != 2:
        names = ", ".join(profile.name for profile in candidates[:30])
        raise InvalidArgument(f"`columns` must name two of: {names}.")
    return chosen


def _grid_values(model: Model, profile: FeatureSummary) -> list[Any]:
    """Return the values to plot a column at. A column that cannot be an axis has fewer than two."""
    column = model.schema[profile.name]
    if column.type == "numeric" and profile.low != profile.high:
        steps = _GRID_STEPS if len(model.schema) < _WIDE_MODEL_COLUMNS else _WIDE_MODEL_GRID_STEPS
        return np.linspace(profile.low, profile.high, steps).tolist()
    if column.type == "boolean":
        return [False, True]
    return column.categories[:_MAX_CATEGORIES]


def _draw_classes(axes: Any, x_axis: _GridAxis, y_axis: _GridAxis, predictions: list[Any]) -> None:
    """Colour each point of the grid by its predicted class, and add a legend."""
    distinct_labels = dict.fromkeys(predictions)
    codes = {label: code for code, label in enumerate(distinct_labels)}
    # Set2 has 8 colours, and the paler Set3 has 12. With still more classes, the colours repeat.
    colormap = matplotlib.colormaps["Set2"]
    if len(codes) > colormap.N:
        colormap = matplotlib.colormaps["Set3"]
    palette = np.array([colormap(code % colormap.N) for code in codes.values()])
    point_codes = [codes[label] for label in predictions]
    colors = palette[point_codes].reshape(len(y_axis.values), len(x_axis.values), -1)
    axes.pcolormesh(x_axis.coordinates, y_axis.coordinates, colors, rasterized=True)
    labels = ["declined" if label is None else shorten(label) for label in codes][:_MAX_IN_LEGEND]
    patches = [Patch(color=color) for color in palette[: len(labels)]]
    axes.legend(patches, labels, fontsize=8, framealpha=0.9)


def _label_axis(axis: Any, grid_axis: _GridAxis, rotation: int) -> None:
    axis.set_label_text(shorten(grid_axis.name, 40))
    if not grid_axis.is_numeric:
        axis.set_ticks(grid_axis.coordinates, [shorten(value, 14) for value in grid_axis.values], rotation=rotation)
