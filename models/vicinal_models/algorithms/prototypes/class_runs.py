"""The layout that prototypes and mixture components share: one array of points, with a run for each class.

Class k's points are from `starts[k]` to `starts[k + 1]`. A class with no training rows has an empty run.
"""

from collections.abc import Sequence

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning, quote_all, require
from vicinal_models.core.state import State, stored_indexes
from vicinal_models.core.target import Target
from vicinal_models.core.task import Label


def class_starts(counts: Sequence[int]) -> Array:
    """Return the starts, from each class's number of points."""
    return np.cumsum([0, *counts], dtype=np.int32)


def load_class_starts(state: State, class_count: int, point_count: int) -> Array:
    starts = stored_indexes(state, "starts", point_count + 1, class_count + 1)
    require(point_count > 0 and starts[0] == 0 and starts[-1] == point_count, "classes")
    require((np.diff(starts) >= 0).all(), "classes")
    return starts


def point_classes(starts: Array) -> Array:
    """Return the index of each point's class."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def point_labels(starts: Array, target: Target) -> list[Label]:
    """Return the label of each point's class, as the user wrote it."""
    return [target.labels[index] for index in point_classes(starts).tolist()]


def warn_if_fewer(counts: Sequence[int], wanted: int, noun: str, target: Target, context: Context) -> None:
    """Warn of the classes that got fewer points than were asked for. `noun` names the points, in the plural."""
    labels = [label for label, count in zip(target.labels, counts, strict=True) if 0 < count < wanted]
    if labels:
        message = f"Some classes have too few different rows for {wanted} {noun}, and got fewer: {quote_all(labels)}."
        context.warnings.append(DataWarning(f"fewer_{noun}", message, target.name))
