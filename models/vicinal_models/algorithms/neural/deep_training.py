"""The one training loop on JAX. Only this module imports it."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from vicinal_models.algorithms.neural.deep import Deep, DeepParameters, Library, Network, Weights
from vicinal_models.core.context import Context
from vicinal_models.core.errors import Diverged
from vicinal_models.core.fitted import learning_curve
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.solvers.convergence import report_convergence

# The rate is applied outside it, so that one compiled step serves any schedule.
_OPTIMISER = optax.chain(optax.clip_by_global_norm(5), optax.scale_by_adam(), optax.add_decayed_weights(0.02))
_WARM_UP = 0.1
_FEWEST_STEPS = 100


def _library(key: Any, dropout: Any) -> Library:
    return Library(
        jnp,
        lambda step, state, inputs: jax.lax.scan(lambda *both: (step(*both), None), state, inputs)[0],
        partial(
            jax.lax.conv_general_dilated,
            window_strides=(1, 1),
            padding="SAME",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        ),
        lambda signals: signals * (jax.random.uniform(key, signals.shape) >= dropout) / (1 - dropout),
    )


@partial(jax.jit, static_argnums=0)
def _step(network: Network, weights: Weights, memory: Any, batch: Any, rate: Any, dropout: Any, seed: Any) -> Any:
    inputs, targets, shares = batch

    def loss(weights: Weights) -> Any:
        outputs = network.forward(_library(jax.random.key(seed), dropout), weights, *inputs)
        if targets.dtype == jnp.int32:
            return optax.softmax_cross_entropy_with_integer_labels(outputs, targets) @ shares
        return optax.l2_loss(outputs[:, 0], targets) @ shares

    value, slopes = jax.value_and_grad(loss)(weights)
    changes, memory = _OPTIMISER.update(slopes, memory, weights)
    return jax.tree.map(lambda own, change: own - rate * change, weights, changes), memory, value


def train(
    model: Deep[Any], params: DeepParameters, table: Table, target: Target, context: Context
) -> tuple[Weights, dict[str, Any]]:
    """Every batch has one shape: the last of a pass is filled up with rows that count for nothing."""
    random, size, rows = context.random(), params.batch_size, len(table)
    weights = {
        name: (random.normal(size=shape) * (len(shape) > 1) / math.sqrt(math.prod(shape[:-1]))).astype(np.float32)
        for name, shape in model.network.shapes().items()
    }
    targets = target.values.astype(np.int32 if target.class_count else np.float32)
    shares = np.append(target.row_weights() / target.row_weights().mean() / size, 0).astype(np.float32)
    memory, batches, losses = _OPTIMISER.init(weights), -(-rows // size), []
    for epoch in range(epochs := params.epochs or 1):
        order, found = np.append(random.permutation(rows), np.full(batches * size - rows, -1)), []
        for turn, some in enumerate(order.reshape(batches, size)):
            done = (epoch * batches + turn + 0.5) / (epochs * batches)
            rate = params.learning_rate * min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)
            inputs = [each.astype(np.float32) for each in model.varied(model.inputs(table.take(some)), random)]
            batch, seed = (inputs, targets[some], shares[some]), int(random.integers(2**31))
            weights, memory, loss = _step(model.network, weights, memory, batch, rate, params.dropout, seed)
            found.append(loss)
            context.report(done)
        losses.append(float(np.sum(jax.device_get(found))) * size / rows)
        if not losses[-1] < 1e30:
            raise Diverged
    weights = jax.device_get(weights)
    if losses[-1] > 20 * max(math.log(max(target.class_count, 1)), 1) or not all(
        np.isfinite(each).all() for each in weights.values()
    ):
        raise Diverged
    # The rate falls to nothing, so the loss always levels off; but not in so few steps, nor if it still fell fast.
    converged = epochs * batches >= _FEWEST_STEPS and epochs > 1 and losses[-2] - losses[-1] < 0.1 * losses[0] + 1e-6
    return weights, learning_curve("loss", losses) | report_convergence(converged, context)
