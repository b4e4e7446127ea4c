"""A convolutional network, for rows that are images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.neural.architecture import (
    ArrayBackend,
    InputEncoder,
    Tensor,
    Weights,
    WeightShapes,
    dense_layer,
    with_biases,
)
from vicinal_models.algorithms.neural.deep import DeepNetwork, EpochBudget, NetworkParts
from vicinal_models.algorithms.neural.parameters import DeepParameters, LayerSizes
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import to_rows
from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning, InputError, require
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.features.design_matrix import DesignMatrix

ImageShape = Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=2, max_length=3)]

# About how many outputs of the first convolution to hold at once when serving.
_CELLS_PER_CHUNK = 2**18
# An image is shifted by at most its side divided by this.
_SIDE_PER_SHIFT = 8


class CnnParameters(DeepParameters):
    image_shape: ImageShape | None = Field(
        None,
        description="Each image's [height, width] or [height, width, channels]. "
        "Without it, a row is taken as one line of pixels.",
    )
    filters: LayerSizes = Field(
        [24, 48], description="The number of filters in each stage of 3 x 3 convolution and 2 x 2 max pooling."
    )
    hidden: LayerSizes = Field([128], description="The number of units in each fully connected layer after the stages.")
    shift: int = Field(1, ge=0, le=100, description="Training images are shifted at random by up to this many pixels.")


class _ImageSize(NamedTuple):
    """The shape of one image."""

    height: int
    width: int
    channels: int = 1


@dataclass(frozen=True)
class _ConvolutionalArchitecture:
    """Stages of convolution, max pooling and ReLU, followed by fully connected layers."""

    image_size: _ImageSize
    filters: tuple[int, ...]
    hidden: tuple[int, ...]
    output_count: int

    def weight_shapes(self) -> WeightShapes:
        shapes: WeightShapes = {}
        size = self.image_size
        for stage, filter_count in enumerate(self.filters):
            shapes[f"filters{stage}"] = (3, 3, size.channels, filter_count)
            size = _ImageSize(math.ceil(size.height / 2), math.ceil(size.width / 2), filter_count)
        input_count = math.prod(size)
        for layer, unit_count in enumerate([*self.hidden, self.output_count]):
            shapes[f"dense{layer}"] = (input_count, unit_count)
            input_count = unit_count
        return with_biases(shapes)

    def forward(self, backend: ArrayBackend, weights: Weights, inputs: Sequence[Tensor]) -> Tensor:
        (feature_maps,) = inputs
        for stage in range(len(self.filters)):
            pooled = _max_pool(backend, backend.convolve(feature_maps, weights[f"filters{stage}"]))
            # The bias and ReLU give the same after pooling as before it, for a quarter of the work.
            feature_maps = backend.xp.maximum(pooled + weights[f"filters{stage}_bias"], 0)
        activations = feature_maps.reshape(len(feature_maps), math.prod(feature_maps.shape[1:]))
        for layer in range(len(self.hidden)):
            activations = backend.xp.maximum(dense_layer(weights, f"dense{layer}", activations), 0)
        return dense_layer(weights, f"dense{len(self.hidden)}", backend.dropout(activations))


def _max_pool(backend: ArrayBackend, feature_maps: Tensor) -> Tensor:
    """Take the maximum of each 2 x 2 block. An odd side has its last pixels repeated."""
    _, height, width, _ = feature_maps.shape
    if height % 2 or width % 2:
        feature_maps = backend.xp.pad(feature_maps, [(0, 0), (0, height % 2), (0, width % 2), (0, 0)], "edge")
    rows, height, width, channels = feature_maps.shape
    return feature_maps.reshape(rows, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


class _ImageEncoder(InputEncoder):
    """Gives one input: scaled images, as (rows, height, width, channels)."""

    def __init__(self, design: DesignMatrix, size: _ImageSize, max_shift: int) -> None:
        self._design = design
        self._size = size
        # The vertical and the horizontal limit.
        self._max_shifts = np.array([min(max_shift, side // _SIDE_PER_SHIFT) for side in (size.height, size.width)])

    def encode(self, table: Table) -> Sequence[Array]:
        pixels = to_rows(self._design.tiles(table.values), len(table))
        return [pixels.reshape(len(table), *self._size)]

    def encode_for_training(self, table: Table, random: np.random.Generator) -> Sequence[Array]:
        (images,) = self.encode(table)
        if self._max_shifts.any():
            images = self._shifted(images, random)
        return [images]

    def _shifted(self, images: Array, random: np.random.Generator) -> Array:
        """Shift about half of the images at random, repeating the pixels at their edges."""
        limits = self._max_shifts
        shifts = random.integers(-limits, limits + 1, (len(images), 2))
        stays = random.integers(0, 2, len(images)) == 0
        shifts[stays] = 0

        vertical, horizontal = limits
        padded = np.pad(images, [(0, 0), (vertical, vertical), (horizontal, horizontal), (0, 0)], "edge")
        # Every crop of each padded image, as (rows, top, left, channels, height, width).
        crops = np.lib.stride_tricks.sliding_window_view(padded, (self._size.height, self._size.width), axis=(1, 2))
        tops, lefts = (shifts + limits).T
        return crops[np.arange(len(images)), tops, lefts].transpose(0, 2, 3, 1)


class Cnn(DeepNetwork[CnnParameters]):
    """A convolutional network, for rows that are images.

    Each stage is a 3 x 3 convolution, 2 x 2 max pooling and ReLU. Fully connected layers follow, with dropout before
    the last. It is trained by AdamW, on images that are shifted at random.

    Reference: LeCun, Bottou, Bengio and Haffner, Gradient-based learning applied to document recognition (1998).

    >>> horizontal = np.repeat(np.eye(8), 8, axis=1)
    >>> vertical = np.tile(np.eye(8), 8)
    >>> pixels = np.vstack([horizontal, vertical])
    >>> labels = ["horizontal"] * 8 + ["vertical"] * 8
    >>> model = client.train("lines", pixels, labels, algorithm="cnn", params={"image_shape": [8, 8]}, validation=None)
    >>> client.predict(model, pixels[[3, 11]]).values.tolist()
    ['horizontal', 'vertical']
    """

    name = "cnn"
    Params = CnnParameters
    epoch_budget = EpochBudget(rows_seen=200_000, fewest=6, most=25)

    @classmethod
    def fit_inputs(
        cls, params: CnnParameters, table: Table, target: Target, context: Context
    ) -> tuple[DesignMatrix, State]:
        design = DesignMatrix.fit(table, target, params.scale, as_image=params.image_shape is not None)
        if params.image_shape is None:
            message = "With no `image_shape`, each row was taken as one line of pixels."
            context.warnings.append(DataWarning("no_image_shape", message))
            return design, {}
        if design.is_category.any():
            raise InputError("Pixels must be numbers. Leave the other columns out with `features`.")
        value_count = math.prod(params.image_shape)
        if value_count != design.width:
            raise InputError(f"`image_shape` has {value_count} values, but there are {design.width} features.")
        return design, {}

    @classmethod
    def build(cls, params: CnnParameters, design: DesignMatrix, output_count: int, state: State) -> NetworkParts:
        if params.image_shape is None:
            size = _ImageSize(height=1, width=design.width)
            max_shift = 0
        else:
            size = _ImageSize(*params.image_shape)
            max_shift = params.shift
        require(math.prod(size) == design.width, "pixels")
        tiles_per_chunk = max(_CELLS_PER_CHUNK // (design.width * params.filters[0] * WIDTH), 1)
        return NetworkParts(
            _ImageEncoder(design, size, max_shift),
            _ConvolutionalArchitecture(size, tuple(params.filters), tuple(params.hidden), output_count),
            chunk_rows=tiles_per_chunk * WIDTH,
        )
