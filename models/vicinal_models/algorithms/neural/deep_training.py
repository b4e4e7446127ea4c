"""The training loop of the deep networks: AdamW with a warm-up and cosine decay. No other module imports JAX."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from vicinal_models.algorithms.neural.architecture import Architecture, ArrayBackend, InputEncoder, Tensor, Weights
from vicinal_models.algorithms.neural.parameters import DeepParameters
from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import Diverged
from vicinal_models.core.fitted import learning_curve
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.solvers.convergence import report_convergence

# The learning rate is applied outside it, so that one compiled step serves any schedule.
_OPTIMISER = optax.chain(optax.clip_by_global_norm(5), optax.scale_by_adam(), optax.add_decayed_weights(0.02))
_WARM_UP_FRACTION = 0.1
# Training has diverged if any epoch's loss reaches the first, or the last one's is so many times that of guessing.
_LARGEST_LOSS = 1e30
_DIVERGED_LOSS_RATIO = 20
# It has not converged in fewer steps, nor if the last epoch still gained this fraction of the first one's loss.
_MIN_STEPS = 100
_MAX_LAST_GAIN = 0.1


class _Minibatch(NamedTuple):
    """The rows of one step, as float32."""

    inputs: Sequence[Tensor]
    # Labels are int32.
    targets: Tensor
    # They sum to about 1, and are 0 for padding.
    row_weights: Tensor


def train_network(
    architecture: Architecture,
    encoder: InputEncoder,
    params: DeepParameters,
    table: Table,
    target: Target,
    context: Context,
) -> tuple[Weights, dict[str, Any]]:
    """Train from random weights for `params.epochs`. Returns the float32 weights, and the model's details."""
    assert params.epochs is not None
    random = context.random()
    weights = _initial_weights(architecture, random)
    optimiser_state = _OPTIMISER.init(weights)
    targets = target.values.astype(np.int32 if target.task.has_classes else np.float32)
    relative_weights = target.row_weights() / target.row_weights().mean()
    # The extra 0 is the weight of the index -1, which is padding.
    row_weights = np.append(relative_weights / params.batch_size, 0).astype(np.float32)
    steps_per_epoch = math.ceil(len(table) / params.batch_size)
    step_count = params.epochs * steps_per_epoch

    losses = []
    for epoch in range(params.epochs):
        batch_losses = []
        for step, rows in enumerate(_shuffled_batches(len(table), params.batch_size, random), epoch * steps_per_epoch):
            progress = (step + 0.5) / step_count
            rate = params.learning_rate * _rate_factor(progress)
            inputs = [array.astype(np.float32) for array in encoder.encode_for_training(table.take(rows), random)]
            batch = _Minibatch(inputs, targets[rows], row_weights[rows])
            dropout_seed = int(random.integers(2**31))
            weights, optimiser_state, loss = _step(
                architecture, weights, optimiser_state, batch, rate, params.dropout, dropout_seed
            )
            # Reading a loss waits for its step, so they are read only after the epoch.
            batch_losses.append(loss)
            context.report(progress)
        losses.append(float(np.sum(jax.device_get(batch_losses))) * params.batch_size / len(table))
        # NaN fails the comparison too.
        if not losses[-1] < _LARGEST_LOSS:
            raise Diverged

    weights = jax.device_get(weights)
    if _has_diverged(weights, losses[-1], target.task):
        raise Diverged
    return weights, learning_curve("loss", losses) | report_convergence(_has_converged(losses, step_count), context)


def jax_backend(dropout_key: Any, dropout_rate: Any) -> ArrayBackend:
    """Make the backend for one training step."""

    def scan(step: Callable[[Any, Any], Any], initial: Any, inputs: Sequence[Tensor]) -> Any:
        final, _ = jax.lax.scan(lambda carry, slices: (step(carry, slices), None), initial, inputs)
        return final

    def convolve(images: Tensor, filters: Tensor) -> Tensor:
        layouts = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(images, filters, (1, 1), padding="SAME", dimension_numbers=layouts)

    def dropout(activations: Tensor) -> Tensor:
        keep_mask = jax.random.uniform(dropout_key, activations.shape) >= dropout_rate
        return activations * keep_mask / (1 - dropout_rate)

    return ArrayBackend(jnp, scan, convolve, dropout)


@partial(jax.jit, static_argnums=0)
def _step(
    architecture: Architecture,
    weights: Weights,
    optimiser_state: Any,
    batch: _Minibatch,
    rate: float,
    dropout_rate: float,
    dropout_seed: int,
) -> tuple[Weights, Any, Tensor]:
    """Take one step. Returns the new weights, the optimiser's new state, and the batch's loss before the step."""

    def batch_loss(weights: Weights) -> Tensor:
        backend = jax_backend(jax.random.key(dropout_seed), dropout_rate)
        outputs = architecture.forward(backend, weights, batch.inputs)
        if batch.targets.dtype == jnp.int32:
            row_losses = optax.softmax_cross_entropy_with_integer_labels(outputs, batch.targets)
        else:
            row_losses = optax.l2_loss(outputs[:, 0], batch.targets)
        return row_losses @ batch.row_weights

    loss, gradients = jax.value_and_grad(batch_loss)(weights)
    updates, optimiser_state = _OPTIMISER.update(gradients, optimiser_state, weights)
    new_weights = jax.tree.map(lambda weight, update: weight - rate * update, weights, updates)
    return new_weights, optimiser_state, loss


def _initial_weights(architecture: Architecture, random: np.random.Generator) -> Weights:
    """Return LeCun's normal initialisation, with biases of 0."""
    weights = {}
    for name, shape in architecture.weight_shapes().items():
        # Biases take their draws too. Skipping them would change the model that each seed gives.
        draws = random.normal(size=shape)
        is_bias = len(shape) == 1
        fan_in = math.prod(shape[:-1])
        weights[name] = np.zeros(shape, np.float32) if is_bias else (draws / math.sqrt(fan_in)).astype(np.float32)
    return weights


def _shuffled_batches(row_count: int, batch_size: int, random: np.random.Generator) -> Array:
    """Return one epoch's row indices, as (batches, batch_size).

    The last batch is padded with -1, so that all have one shape and the step is compiled only once.
    """
    padding = np.full(-row_count % batch_size, -1)
    return np.append(random.permutation(row_count), padding).reshape(-1, batch_size)


def _rate_factor(progress: float) -> float:
    """Return the learning rate as a fraction of its peak, once this fraction of the steps is done."""
    warm_up = progress / _WARM_UP_FRACTION
    cosine_decay = (1 + math.cos(math.pi * progress)) / 2
    return min(warm_up, cosine_decay)


def _has_diverged(weights: Weights, last_loss: float, task: Task) -> bool:
    # Guessing costs the log of the number of classes, and under 1 for a standardised target.
    guessing_loss = max(math.log(task.output_count), 1)
    is_finite = all(np.isfinite(array).all() for array in weights.values())
    return last_loss > _DIVERGED_LOSS_RATIO * guessing_loss or not is_finite


def _has_converged(losses: list[float], step_count: int) -> bool:
    """Return whether training was long enough. The test is lenient, since the decaying rate levels any loss off."""
    if step_count < _MIN_STEPS or len(losses) < 2:
        return False
    return losses[-2] - losses[-1] < _MAX_LAST_GAIN * losses[0] + 1e-6
