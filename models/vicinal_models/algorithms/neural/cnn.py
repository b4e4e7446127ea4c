"""A convolutional network, for rows that are images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.neural.deep import Deep, DeepParameters, Library, Shapes, Weights, dense, with_biases
from vicinal_models.algorithms.neural.mlp import Sizes
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import to_rows
from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning, InputError, require
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.features.design_matrix import DesignMatrix

ImageShape = Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=2, max_length=3)]


class CnnParameters(DeepParameters):
    image_shape: ImageShape | None = Field(
        None, description="[height, width], or [height, width, channels]. Without it, a row is one line of pixels."
    )
    filters: Sizes = Field([24, 48], description="For each stage of 3 x 3 convolution and 2 x 2 pooling.")
    hidden: Sizes = Field([128], description="The units in each fully connected layer after them.")
    shift: int = Field(1, ge=0, le=100, description="Training images are moved by up to this many pixels.")


@dataclass(frozen=True)
class _Network:
    image: tuple[int, int, int]
    filters: tuple[int, ...]
    hidden: tuple[int, ...]
    outputs: int

    def shapes(self) -> Shapes:
        (height, width, channels), shapes = self.image, {}
        for stage, count in enumerate(self.filters):
            shapes[f"filters{stage}"] = 3, 3, channels, count
            height, width, channels = -(-height // 2), -(-width // 2), count
        sizes = [height * width * channels, *self.hidden, self.outputs]
        return with_biases(shapes | {f"dense{layer}": (sizes[layer], size) for layer, size in enumerate(sizes[1:])})

    def forward(self, library: Library, weights: Weights, *inputs: Any) -> Any:
        xp, (signals,) = library.xp, inputs
        for stage in range(len(self.filters)):
            signals = library.convolve(signals, weights[f"filters{stage}"])
            if signals.shape[1] % 2 or signals.shape[2] % 2:
                signals = xp.pad(
                    signals, [(0, 0), (0, signals.shape[1] % 2), (0, signals.shape[2] % 2), (0, 0)], "edge"
                )
            rows, height, width, channels = signals.shape
            fours = signals.reshape(rows, height // 2, 2, width // 2, 2, channels)
            signals = xp.maximum(fours.max(axis=(2, 4)) + weights[f"filters{stage}_bias"], 0)
        signals = signals.reshape(len(signals), math.prod(signals.shape[1:]))
        for layer in range(len(self.hidden)):
            signals = xp.maximum(dense(weights, f"dense{layer}", signals), 0)
        return dense(weights, f"dense{len(self.hidden)}", library.dropout(signals))


class Cnn(Deep[CnnParameters]):
    """A convolutional network, for rows that are images."""

    name = "cnn"
    Params = CnnParameters
    usual_epochs = 200_000, 6, 25

    @classmethod
    def read_table(
        cls, params: CnnParameters, table: Table, target: Target, context: Context
    ) -> tuple[DesignMatrix, State]:
        design = DesignMatrix.fit(table, target, params.scale, as_image=bool(params.image_shape))
        if params.image_shape is None:
            message = "With no `image_shape`, each row was taken as one line of pixels."
            context.warnings.append(DataWarning("no_image_shape", message))
        elif design.is_category.any():
            raise InputError("Pixels must be numbers. Leave the other columns out with `features`.")
        elif (pixels := math.prod(params.image_shape)) != design.width:
            raise InputError(f"`image_shape` has {pixels} values, but there are {design.width} features.")
        return design, {}

    def open(self, params: CnnParameters, columns: Sequence[Column], outputs: int, state: State) -> None:
        self.design, self._shift = DesignMatrix.load(state, columns), params.shift * bool(params.image_shape)
        height, width, channels = [*(params.image_shape or (1, self.design.width)), 1][:3]
        require(height * width * channels == self.design.width, "pixels")
        self._image = height, width, channels
        self.network = _Network(self._image, tuple(params.filters), tuple(params.hidden), outputs)
        self.chunk_rows = max(2**18 // (self.design.width * params.filters[0] * WIDTH), 1) * WIDTH

    def inputs(self, table: Table) -> tuple[Array, ...]:
        values = table.values
        return (to_rows(self.design.tiles(values), len(values)).reshape(len(values), *self._image),)

    def varied(self, inputs: tuple[Array, ...], random: np.random.Generator) -> tuple[Array, ...]:
        """Half of the images stay where they are. No shift is over an eighth of a side."""
        (images,), sides = inputs, self._image[:2]
        reaches = np.array([min(self._shift, side // 8) for side in sides])
        if not reaches.any():
            return inputs
        padded = np.pad(images, [(0, 0), *((reach, reach) for reach in reaches), (0, 0)], "edge")
        moves = random.integers(-reaches, reaches + 1, (len(images), 2)) * random.integers(0, 2, (len(images), 1))
        windows = np.lib.stride_tricks.sliding_window_view(padded, sides, (1, 2))
        return (windows[np.arange(len(images)), *(moves + reaches).T].transpose(0, 2, 3, 1),)
