"""Backpropagation through fully connected layers, in float32, and an epoch of mini-batches built on it."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy import float32

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline_fastmath, kernel
from vicinal_models.solvers.descent_settings import DescentSettings, TrainingRows
from vicinal_models.solvers.layers import IDENTITY, RELU, SIGMOID, TANH, Layers, parameter_count
from vicinal_models.solvers.losses import loss_and_gradient
from vicinal_models.solvers.optimisers import take_step

# A larger batch goes through the network in chunks of so many rows.
_CHUNK_ROWS = 512
_PREFETCHED_ROWS = 2


class FlatNetwork(NamedTuple):
    """`Layers` as kernels take it."""

    parameters: Array
    # Both are (layers + 1,). Layer i has `sizes[i]` inputs, and its parameters begin at `starts[i]`.
    sizes: Array
    starts: Array

    @classmethod
    def of(cls, layers: Layers) -> Self:
        """Make a view that shares the layers' parameters."""
        starts = [parameter_count(layers.sizes[: layer + 1]) for layer in range(len(layers.sizes))]
        return cls(layers.parameters, np.array(layers.sizes), np.array(starts))


class NetworkWorkspace(NamedTuple):
    """Scratch space for one chunk of rows. It serves one thread at a time."""

    # From `starts[i]` on, these two have a matrix of (rows, sizes[i]): layer i's inputs, and the gradient by them.
    # The last matrix is the network's outputs.
    activations: Array
    deltas: Array
    starts: Array
    # One chunk's gradient by the parameters, where a batch has several chunks.
    chunk_gradient: Array

    @classmethod
    def make(cls, network: FlatNetwork, most_rows: int) -> Self:
        """Make the space for batches of up to so many rows."""
        starts = np.cumsum([0, *network.sizes]) * min(most_rows, _CHUNK_ROWS)
        return cls(
            activations=np.empty(starts[-1], np.float32),
            deltas=np.empty(starts[-1], np.float32),
            starts=starts,
            chunk_gradient=np.empty(len(network.parameters) if most_rows > _CHUNK_ROWS else 0, np.float32),
        )


@kernel
def minibatch_epoch(
    rows: TrainingRows,
    order: Array,
    network: FlatNetwork,
    workspace: NetworkWorkspace,
    optimiser_state: Array,
    steps: float,
    rate: float,
    settings: DescentSettings,
) -> float:
    """Take a step for each batch of the rows whose indices are in `order`, after `steps` earlier steps.

    The last batch may be short. Returns the sum of the rows' losses, each from before its own step.
    """
    gradient = np.empty_like(network.parameters)
    # For a literal True, Numba would compile `batch_loss` a second time.
    with_gradient = np.bool_(True)
    loss = 0.0
    for start in range(0, len(order), settings.batch_size):
        batch = order[start : start + settings.batch_size]
        steps += 1
        loss += batch_loss(rows, batch, network, workspace, settings, with_gradient, gradient)
        take_step(network.parameters, network.sizes, gradient, len(batch), optimiser_state, steps, rate, settings)
    return loss


@kernel
def batch_loss(
    rows: TrainingRows,
    batch: Array,
    network: FlatNetwork,
    workspace: NetworkWorkspace,
    settings: DescentSettings,
    with_gradient: bool,
    gradient: Array,
) -> float:
    """Return the summed loss of the rows whose indices are in `batch`. The workspace must be for at least so many.

    If `with_gradient`, that loss's gradient overwrites `gradient`, which has the shape of the network's parameters.
    Otherwise `gradient` is not touched.
    """
    matrix, targets, row_weights = rows
    parameters, sizes, parameter_starts = network
    activations, deltas, starts, chunk_gradient = workspace
    depth = len(sizes) - 1
    loss = 0.0
    for start in range(0, len(batch), _CHUNK_ROWS):
        count = min(_CHUNK_ROWS, len(batch) - start)

        # Gather the chunk's rows.
        outputs = _matrix_at(activations, starts[0], count, sizes[0])
        for row in range(count):
            simd.prefetch_whole(matrix[batch[start + min(row + _PREFETCHED_ROWS, count - 1)]])
            source = matrix[batch[start + row]]
            copy = outputs[row]
            for column in range(len(source)):
                copy[column] = source[column]

        # The forward pass.
        for layer in range(depth):
            weights = _matrix_at(parameters, parameter_starts[layer], sizes[layer + 1], sizes[layer])
            biases = parameters[parameter_starts[layer] + weights.size : parameter_starts[layer + 1]]
            outputs = np.dot(outputs, weights.T, _matrix_at(activations, starts[layer + 1], count, sizes[layer + 1]))
            _add_biases_and_activate(outputs, biases, settings.activation if layer + 1 < depth else IDENTITY)
        for row in range(count):
            index = batch[start + row]
            loss += loss_and_gradient(outputs[row], targets[index], row_weights[index], settings)
        if not with_gradient:
            continue

        # The backward pass. `delta` is the gradient by the current layer's sums.
        destination = gradient if start == 0 else chunk_gradient
        delta = outputs
        for layer in range(depth - 1, -1, -1):
            first = parameter_starts[layer]
            inputs = _matrix_at(activations, starts[layer], count, sizes[layer])
            weight_gradient = _matrix_at(destination, first, sizes[layer + 1], sizes[layer])
            np.dot(delta.T, inputs, weight_gradient)
            bias_gradient = destination[first + weight_gradient.size : parameter_starts[layer + 1]]
            bias_gradient[:] = 0
            for row in range(count):
                for unit in range(len(bias_gradient)):
                    bias_gradient[unit] += delta[row, unit]
            if layer > 0:
                weights = _matrix_at(parameters, first, sizes[layer + 1], sizes[layer])
                delta = np.dot(delta, weights, _matrix_at(deltas, starts[layer], count, sizes[layer]))
                _multiply_by_derivative(delta.reshape(-1), inputs.reshape(-1), settings.activation)
        if start > 0:
            gradient += chunk_gradient
    return loss


@kernel
def _matrix_at(cells: Array, start: int, rows: int, columns: int) -> Array:
    """Return a view of (rows, columns) into the flat `cells`, from `start` on."""
    return cells[start : start + rows * columns].reshape(rows, columns)


@inline_fastmath
def _add_biases_and_activate(sums: Array, biases: Array, activation: int) -> None:
    """Turn a layer's weighted sums, of (rows, units), into its outputs, in place."""
    for row in range(len(sums)):
        for unit in range(len(biases)):
            total = sums[row, unit] + biases[unit]
            sums[row, unit] = max(total, float32(0)) if activation == RELU else total
        if activation == TANH:
            for unit in range(len(biases)):
                sums[row, unit] = math.tanh(sums[row, unit])
        elif activation == SIGMOID:
            for unit in range(len(biases)):
                sums[row, unit] = float32(0.5) + math.tanh(sums[row, unit] / float32(2)) / float32(2)


@inline_fastmath
def _multiply_by_derivative(deltas: Array, outputs: Array, activation: int) -> None:
    """Apply the chain rule in place, with the derivative worked out from the activation's outputs. Both are flat."""
    for index in range(len(deltas)):
        output = outputs[index]
        if activation == RELU:
            derivative = float32(output > 0)
        elif activation == TANH:
            derivative = float32(1) - output * output
        else:
            derivative = output * (float32(1) - output)
        deltas[index] *= derivative
