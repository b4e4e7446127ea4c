"""Standardising a regression target."""

from typing import NamedTuple, Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.state import State, stored_numbers
from vicinal_models.core.target import Target
from vicinal_models.features.moments import Moments


class TargetScaler(NamedTuple):
    """A regression target's mean and standard deviation. With its defaults, as for labels, it changes nothing."""

    mean: float = 0
    deviation: float = 1

    @classmethod
    def fit(cls, target: Target) -> Self:
        if target.task.has_classes:
            return cls()
        moments = Moments.of(target.values[:, None].copy(), target)
        deviation = moments.variances.item() ** 0.5
        return cls(moments.means.item(), deviation or 1.0)

    def to_state(self) -> State:
        """Return its entry in an algorithm's state."""
        return {"standard": np.array(self, np.float64)}

    @classmethod
    def load(cls, state: State) -> Self:
        """Load it from an algorithm's state."""
        return cls(*stored_numbers(state, "standard", 2))

    def transform(self, values: Array) -> Array:
        return (values - self.mean) / self.deviation

    def inverse_transform(self, values: Array) -> Array:
        return values * self.deviation + self.mean
