"""The parameters that users give to algorithms which are fitted by gradient descent."""

from typing import Annotated, Literal

from pydantic import Field

from vicinal_models.core.parameters import Parameters
from vicinal_models.features.scaling import ScaleParameter

BatchSize = Annotated[int, Field(ge=1, le=2**31)] | Literal["all"]
Epochs = Annotated[int, Field(ge=1, le=1_000_000, description="The most passes over the rows.")]
Penalty = Annotated[
    float, Field(ge=0, le=1e15, description="Adds l2 / 2 times the squared weights to the summed loss.")
]


class DescentParameters(Parameters):
    epochs: Epochs = 1000
    batch_size: BatchSize | None = Field(1, description="Rows for each step: 1 is online, and all is full-batch.")
    learning_rate: float | None = Field(None, gt=0, le=1e6, description="At first. Default: one that suits the rows.")
    scale: ScaleParameter = "auto"
