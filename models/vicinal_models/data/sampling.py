"""Hashing, shuffling and sampling rows.

Rows are shuffled by the hashes of their contents, so that no result depends on the order in which they came.
"""

from typing import Any

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import parallel_map

# The tag of a row that has none. No class has this code.
_UNTAGGED = -1

# The constants of SplitMix64 (Steele, Lea and Flood, 2014), which the hashes use too.
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)

# A column's range is cut into this many bins, which start at this offset. Both are irrational, so that round values
# do not lie on the edge of a bin, where a change of units could tip them over.
_BIN_COUNT = np.pi * 2**22
_BIN_OFFSET = np.euler_gamma

# How many low bits of a row's shuffling key come from its exact values.
_TIE_BREAK_BITS = 24
_MIN_CELLS_FOR_THREADS = 100_000


@inline
def _xorshift(word: Any, bits: int) -> Any:
    """Fold the high bits of a uint64 into its low bits, which a multiplication alone never does."""
    return word ^ (word >> np.uint64(bits))


@inline
def _mix(running_hash: Any, word: Any) -> Any:
    """Add one uint64 to a running hash."""
    return _xorshift((running_hash ^ _xorshift(word, 32)) * _GOLDEN_GAMMA, 29)


@inline
def random_fraction(state: Array) -> float:
    """Draw a uniform number above 0 and at most 1, by SplitMix64. `state` is one uint64, which is advanced."""
    state[0] += _GOLDEN_GAMMA
    bits = _xorshift(state[0], 30) * _FIRST_MULTIPLIER
    bits = _xorshift(bits, 27) * _SECOND_MULTIPLIER
    top_53_bits = np.int64(_xorshift(bits, 31) >> np.uint64(11))
    return (top_53_bits + 1) * 2.0**-53


@inline
def random_index(state: Array, stop: int) -> int:
    """Draw a uniform integer from `range(stop)`."""
    return min(int(random_fraction(state) * stop), stop - 1)


@kernel
def shuffle(order: Array, random_state: Array) -> None:
    """Shuffle `order`, of (rows,), in place (Fisher and Yates). `random_state` is one uint64, which moves on."""
    for index in range(len(order) - 1, 0, -1):
        other = random_index(random_state, index + 1)
        order[index], order[other] = order[other], order[index]


@kernel
def _hash_words(words: Array, tags: Array, seed: Any) -> Array:
    """Return a uint64 hash of each row of `words`, which is uint64 of (rows, columns), and of the row's tag.

    `tags` is int32 of (rows,). A row's hash depends on no other row.
    """
    hashes = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        running_hash = _mix(seed, np.uint64(tags[row] - _UNTAGGED))
        for word in words[row]:
            running_hash = _mix(running_hash, word)
        hashes[row] = running_hash * _FIRST_MULTIPLIER
    return hashes


def row_hashes(values: Array, tags: Array | None = None, seed: int = 0) -> Array:
    """Hash the exact bits of each row of a float64 matrix, with the row's int32 tag, such as its class."""
    if tags is None:
        tags = np.full(len(values), _UNTAGGED, np.int32)
    return _hash_words(values.view(np.uint64), tags, np.uint64(seed))


@kernel
def _hash_bins(values: Array, initial_hashes: Array) -> Array:
    """Continue each row's hash with the bin of each of its values, within the range of the value's column.

    `values` is float64 of (rows, columns), and `initial_hashes` is uint64 of (rows,). Shifting a column, or scaling it
    by a positive number, changes no hash. Bin 0 is for missing values.
    """
    rows, columns = values.shape
    lows = np.full(columns, np.inf)
    highs = np.full(columns, -np.inf)
    for row in range(rows):
        for column in range(columns):
            # A comparison with NaN is false, so these skip missing values without a branch.
            value = values[row, column]
            lows[column] = value if value < lows[column] else lows[column]
            highs[column] = value if value > highs[column] else highs[column]
    bins_per_unit = np.empty(columns)
    for column in range(columns):
        bins_per_unit[column] = _BIN_COUNT / max(highs[column] - lows[column], 1e-300)

    hashes = np.empty(rows, np.uint64)
    for row in range(rows):
        running_hash = initial_hashes[row]
        for column in range(columns):
            position = (values[row, column] - lows[column]) * bins_per_unit[column] + _BIN_OFFSET
            bin_number = 0 if np.isnan(position) else np.int64(position + 1)
            running_hash = _mix(running_hash, np.uint64(bin_number))
        hashes[row] = running_hash * _FIRST_MULTIPLIER
    return hashes


def shuffled_order(values: Array, targets: Array | None = None, seed: int = 0) -> Array:
    """Return a random order of the rows, which a change of units leaves as it is. Equal rows end up side by side.

    `targets` is int32 class codes or float64 numbers, if the order is to depend on them too.
    """

    def hash_bins() -> Array:
        no_columns = np.empty((len(values), 0))
        if targets is None or targets.dtype == np.int32:
            target_hashes = row_hashes(no_columns, targets, seed)
        else:
            target_hashes = _hash_bins(_as_one_column(targets), row_hashes(no_columns, seed=seed))
        return _hash_bins(values, target_hashes)

    def hash_exact_values() -> Array:
        if targets is None or targets.dtype == np.int32:
            return row_hashes(values)
        return row_hashes(values) ^ row_hashes(_as_one_column(targets), seed=1)

    if values.size > _MIN_CELLS_FOR_THREADS:
        bin_hashes, exact_hashes = parallel_map(lambda work: work(), [hash_bins, hash_exact_values])
    else:
        bin_hashes = hash_bins()
        exact_hashes = hash_exact_values()
    # The exact values only break ties, between rows that are nearly equal.
    high_bits = (bin_hashes >> np.uint64(_TIE_BREAK_BITS)) << np.uint64(_TIE_BREAK_BITS)
    low_bits = exact_hashes >> np.uint64(64 - _TIE_BREAK_BITS)
    return np.argsort(high_bits | low_bits)


def _as_one_column(numbers: Array) -> Array:
    """Return a contiguous, writable matrix of (rows, 1), which is the layout that the kernels are compiled for."""
    return numbers[:, None].copy()


def sample_rows(count: int, rows: int, random: np.random.Generator) -> Array:
    """Return `count` of the indices below `rows`, drawn without replacement and sorted, or all if there are no more."""
    if rows <= count:
        return np.arange(rows)
    return np.sort(random.choice(rows, count, replace=False))


def rows_by_class(labels: Array, classes: int) -> list[Array]:
    """Return the sorted indices of each class's rows, from each row's class code."""
    # NumPy sorts 16-bit integers by radix, which is quicker, and every class code fits in them.
    order = np.argsort(labels.astype(np.uint16), kind="stable")
    class_ends = np.cumsum(np.bincount(labels, minlength=classes))
    return np.split(order, class_ends[:-1])


def evenly_spaced(order: Array, count: int) -> Array:
    """Return a systematic sample: `count` evenly spaced elements of `order`, or all of them if there are no more."""
    if count >= len(order):
        return order
    midpoints = (np.arange(count) + 0.5) * len(order) / count
    return order[midpoints.astype(int)]
