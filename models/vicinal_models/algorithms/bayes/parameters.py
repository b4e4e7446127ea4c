"""The parameters that the Bayesian classifiers share."""

from typing import Annotated

from pydantic import Field

from vicinal_models.core.parameters import Parameters

Smoothing = Annotated[
    float, Field(ge=1e-9, le=1e9, description="This is added to every count. 1 is Laplace smoothing.")
]


class DiscreteParameters(Parameters):
    """The parameters of a classifier that first discretises its numeric columns."""

    smoothing: Smoothing = 1
    bins: int | None = Field(
        None,
        ge=2,
        le=1000,
        description="Numeric columns are cut into this many bins of equal frequency. "
        "By default they are cut where the classes change.",
    )
