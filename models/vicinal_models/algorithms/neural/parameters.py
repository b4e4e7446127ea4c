"""The parameters that several neural networks share."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from vicinal_models.core.parameters import Parameters
from vicinal_models.features.scaling import ScaleParameter


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, int) else given


# A size for each layer. A single number means one layer.
LayerSizes = Annotated[
    list[Annotated[int, Field(ge=1, le=10_000)]], BeforeValidator(_as_list), Field(min_length=1, max_length=100)
]

PeakLearningRate = Annotated[
    float,
    Field(gt=0, le=1e6, description="Adam's peak learning rate. The rate warms up to nearly this, then decays to 0."),
]


class DeepParameters(Parameters):
    epochs: int | None = Field(
        None, ge=1, le=100_000, description="The number of passes over the rows. By default, more rows get fewer."
    )
    batch_size: int = Field(32, ge=1, le=4096, description="The number of rows in each step.")
    learning_rate: PeakLearningRate = 0.003
    dropout: float = Field(
        0.3, ge=0, le=0.9, description="The fraction of the last features that each training step sets to 0."
    )
    scale: ScaleParameter = "auto"
