"""A profile summarises one column of the training data, for the report's schema and its decision regions."""

from typing import Any, NamedTuple

from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import read_value


class FeatureSummary(NamedTuple):
    """The range and the typical value that one feature had in training."""

    name: str
    # The 1st percentile, the median or commonest value, and the 99th percentile.
    low: Any
    typical: Any
    high: Any
    # How well the feature predicts the target on its own, from 0 to 1.
    strength: float


def read_profiles(validation: api.Evaluation) -> list[FeatureSummary]:
    """Return the profiles in a reply to GetValidation, in the order of the model's columns."""
    return [
        FeatureSummary(
            name=message.name,
            low=read_value(message.low),
            typical=read_value(message.usual),
            high=read_value(message.high),
            strength=message.strength,
        )
        for message in validation.profiles
    ]
