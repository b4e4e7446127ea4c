"""The result of a fit, and helpers for its details."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.state import State
from vicinal_models.core.target import Estimate
from vicinal_models.core.task import Task

MAX_DETAIL_CELLS = 100_000

_MAX_CURVE_POINTS = 200


class Fitted(NamedTuple):
    """What a fit returns: plain data, from which the algorithm's constructor makes a predictor."""

    # With every automatic choice resolved.
    params: Parameters
    state: State
    # What the user sees as `Model.details`.
    details: dict[str, Any]
    # For a fit that has held-out answers for free: a function that returns the rows that have one, and their answers.
    out_of_bag: Callable[[], tuple[Array, Estimate]] | None = None
    # For a fit that finds its own classes, as clustering does: the task, with their labels.
    task: Task | None = None
    # The state of the feature steps before the algorithm, if any. `Pipeline` sets it.
    feature_state: State | None = None


def limited_detail(name: str, cells: int, make: Callable[[], Any]) -> dict[str, Any]:
    """Return one entry of a model's details, or a note if it is too large to travel with every listing."""
    if cells > MAX_DETAIL_CELLS:
        return {"left_out": f"{name}, of over {MAX_DETAIL_CELLS:,} values"}
    return {name: make()}


def learning_curve(name: str, values: Sequence[float] | Array) -> dict[str, Any]:
    """Return a learning curve for a model's details, thinned to at most 200 of its steps."""
    positions = np.linspace(1, len(values), min(len(values), _MAX_CURVE_POINTS))
    steps = np.unique(positions.round().astype(int))
    return {"learning_curve": {"step": steps.tolist(), name: np.asarray(values)[steps - 1].tolist()}}
