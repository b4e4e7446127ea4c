"""Ordering and sampling rows by their content, so that nothing depends on the order in which they came."""

from typing import Any

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import parallel_map

NO_TAGS = np.empty(0, np.int32)


@inline
def _mix(mixed: Any, word: Any) -> Any:
    mixed = (mixed ^ word ^ (word >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ (mixed >> np.uint64(29))


@inline
def random_fraction(state: Array) -> float:
    """Above 0, and at most 1: SplitMix64, on a state of one uint64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    mixed = (state[0] ^ state[0] >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return (np.int64((mixed ^ mixed >> np.uint64(31)) >> np.uint64(11)) + 1) * 2.0**-53


@inline
def random_index(state: Array, stop: int) -> int:
    return min(int(random_fraction(state) * stop), stop - 1)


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


@kernel
def _unit_free_hashes(values: Array, hashes: Array) -> Array:
    """Of each value's place within its column's range, rounded. The odd factors keep round data off the steps."""
    lows, highs, hashes = np.full(values.shape[1], np.inf), np.full(values.shape[1], -np.inf), hashes.copy()
    for row in range(len(values)):
        for column in range(len(lows)):
            value = values[row, column]
            lows[column] = value if value < lows[column] else lows[column]
            highs[column] = value if value > highs[column] else highs[column]
    for column in range(len(lows)):
        highs[column] = np.pi * 2**22 / max(highs[column] - lows[column], 1e-300)
    for row in range(len(values)):
        mixed = hashes[row]
        for column in range(len(lows)):
            place = (values[row, column] - lows[column]) * highs[column] + np.euler_gamma
            mixed = _mix(mixed, np.uint64(np.int64(place + 1) if place == place else 0))
        hashes[row] = mixed * np.uint64(0xBF58476D1CE4E5B9)
    return hashes


def shuffled_order(values: Array, targets: Array, seed: int = 0) -> Array:
    """A random order of the rows, which a change of units leaves as it is. Equal rows end up side by side."""
    are_labels = targets.dtype == np.int32

    def rough() -> Array:
        start = row_hashes(np.empty((len(values), 0)), targets if are_labels else NO_TAGS, seed)
        return _unit_free_hashes(values, start if are_labels else _unit_free_hashes(targets[:, None].copy(), start))

    def exact() -> Array:
        return row_hashes(values) ^ np.uint64(0 if are_labels else row_hashes(targets[:, None].copy(), seed=1))

    # The exact values order only those rows that are nearly equal.
    first, second = parallel_map(lambda work: work(), [rough, exact]) if values.size > 100_000 else (rough(), exact())
    return np.argsort(first >> np.uint64(24) << np.uint64(24) | second >> np.uint64(40))


def sample_rows(count: int, rows: int, random: np.random.Generator) -> Array:
    """All the rows, or a random `count` of them, in order."""
    return np.arange(rows) if rows <= count else np.sort(random.choice(rows, count, replace=False))


def rows_by_class(labels: Array, classes: int) -> list[Array]:
    """The rows of each class, in order."""
    order = np.argsort(labels.astype(np.uint16), kind="stable")
    return np.split(order, np.cumsum(np.bincount(labels, minlength=classes))[:-1])


def evenly_spaced(order: Array, count: int) -> Array:
    """At most `count` of `order`, evenly spaced."""
    return order if count >= len(order) else order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]
