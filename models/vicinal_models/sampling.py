"""Ordering and sampling rows by their content, so that nothing depends on the order in which they came."""

from typing import Any

import numpy as np

from vicinal_models.kernels import Array, kernel, step

NO_TAGS = np.empty(0, np.int32)


@step
def _mix(mixed: Any, word: Any) -> Any:
    mixed = (mixed ^ word ^ (word >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ (mixed >> np.uint64(29))


@kernel
def _hashes(bits: Array, tags: Array, seed: Any) -> Array:
    hashes = np.empty(len(bits), np.uint64)
    for row in range(len(bits)):
        mixed = _mix(seed, np.uint64(tags[row] + 1) if len(tags) else np.uint64(0))
        for word in bits[row]:
            mixed = _mix(mixed, word)
        hashes[row] = mixed * np.uint64(0xBF58476D1CE4E5B9)
    return hashes


def row_hashes(values: Array, tags: Array = NO_TAGS, seed: int = 0) -> Array:
    """Of each row's bits, with its int32 tag if there are any."""
    return _hashes(values.view(np.uint64), tags, np.uint64(seed))


def shuffled(values: Array, targets: Array, seed: int = 0) -> Array:
    """A random order of the rows. Equal rows end up side by side."""
    if targets.dtype != np.int32:
        targets = (row_hashes(targets.reshape(-1, 1)) >> np.uint64(33)).astype(np.int32)
    return np.argsort(row_hashes(values, targets, seed))


def evenly(order: Array, count: int) -> Array:
    """At most `count` of `order`, evenly spaced."""
    return order if count >= len(order) else order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]
