"""Standardising a regression target."""

from typing import NamedTuple, Self

from vicinal_models.compute.arrays import Array
from vicinal_models.core.target import Target
from vicinal_models.features.moments import Moments


class TargetScaler(NamedTuple):
    """A regression target's mean and standard deviation. For a target of labels it changes nothing."""

    centre: float
    unit: float

    @classmethod
    def fit(cls, target: Target) -> Self:
        if target.task.has_classes:
            return cls(0, 1)
        moments = Moments.of(target.values[:, None].copy(), target)
        deviation = moments.variances.item() ** 0.5
        return cls(moments.means.item(), deviation or 1.0)

    def transform(self, values: Array) -> Array:
        return (values - self.centre) / self.unit
