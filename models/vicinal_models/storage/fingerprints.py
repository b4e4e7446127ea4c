"""Fingerprints, which tell whether a model was trained on some rows without keeping any of them.

Each row has a 30-bit hash. The smallest hashes of a table are a uniform sample of its rows, known as a bottom-k
sketch, and any other row whose hash is as small can be looked up in it.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import map_chunks
from vicinal_models.core.errors import require
from vicinal_models.core.state import State, stored_indexes, stored_level, stored_numbers

# The k of a bottom-k sketch.
SKETCH_SIZE = 2**16

_HASH_BITS = 30
_HASH_RANGE = 2**_HASH_BITS
_ROWS_PER_CHUNK = 2**15

# An overlap is reported only if it is this large, and this unlikely to come from chance matches.
_MIN_OVERLAP = 0.05
_SIGNIFICANCE_LEVEL = 1e-3
# A safety factor, for carrying a rate of chance matches over from a small training to many added rows.
_EXTRAPOLATION_MARGIN = 4

# Each update stores the recent rows' hashes anew, so they are few. Versions share the earlier ones.
_MAX_RECENT_HASHES = 256
_MAX_CHECKSUMS = 64

# Hashes are stored, so the constants below may never change.
_MIN_FLOAT32 = float(np.finfo(np.float32).tiny)
_MAX_FLOAT32 = float(np.finfo(np.float32).max)
_FOLDED_EXPONENTS = 120
# These two are SplitMix64's.
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_MIX_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)


class _BottomKSketch(NamedTuple):
    """A sample of some rows. It has every distinct hash of theirs that is below `bound`, sorted."""

    hashes: Array
    bound: float
    # The fraction of the rows that have a duplicate, which estimates how often a new row equals one by chance.
    duplicate_rate: float

    @classmethod
    def of(cls, hashes: Array) -> Self:
        bound = _HASH_RANGE
        if len(hashes) > SKETCH_SIZE:
            bound = int(np.partition(hashes, SKETCH_SIZE)[SKETCH_SIZE]) + 1
        kept, counts = np.unique(hashes[hashes < bound], return_counts=True)
        return cls(kept, bound, float(counts[counts > 1].sum() / counts.sum()))

    def max_chance_rate(self) -> float:
        """Return an upper confidence bound on how often a new row matches by chance."""
        rate = self.duplicate_rate
        standard_error = math.sqrt(rate * (1 - rate) / len(self.hashes))
        # Laplace's rule of succession keeps the bound above 0 where no duplicate was seen.
        margin = 3 * standard_error + 1 / (len(self.hashes) + 2)
        return min(rate + margin, 1)

    def distinct_rows(self) -> float:
        """Estimate the number of distinct rows that the sample was drawn from."""
        return len(self.hashes) * _HASH_RANGE / self.bound


class _AddedHashes(NamedTuple):
    """The hashes of the rows that updates added, with their duplicates."""

    # The smallest hashes of all but the recent rows.
    earlier: Array = np.empty(0, np.int32)
    recent: Array = np.empty(0, np.int32)
    # One for each of the last updates.
    checksums: Array = np.empty(0)

    def including(self, hashes: Array) -> _AddedHashes:
        """Return these hashes together with those of one more update."""
        checksum = _checksum(hashes)
        if checksum in self.checksums and len(hashes) > 1:
            # Another pass over the same rows would make them all look like duplicates.
            return self
        checksums = np.append(self.checksums, checksum)[-_MAX_CHECKSUMS:]
        recent = np.concatenate([self.recent, hashes])
        if len(recent) <= _MAX_RECENT_HASHES:
            return _AddedHashes(self.earlier, recent, checksums)
        # One more than a sketch's k is kept, from which the sketch finds its bound.
        earlier = np.sort(np.concatenate([self.earlier, recent]))[: SKETCH_SIZE + 1]
        return _AddedHashes(earlier=earlier, checksums=checksums)

    def sketches(self) -> list[_BottomKSketch]:
        return [_BottomKSketch.of(hashes) for hashes in (self.earlier, self.recent) if len(hashes)]

    def to_state(self) -> State:
        # The earlier hashes have a level of their own, so that versions share its segments.
        return {"earlier": {"hashes": self.earlier}, "recent": self.recent, "totals": self.checksums}

    @classmethod
    def load(cls, state: State) -> Self:
        return cls(
            earlier=stored_indexes(stored_level(state, "earlier"), "hashes", _HASH_RANGE, None),
            recent=stored_indexes(state, "recent", _HASH_RANGE, None),
            checksums=stored_numbers(state, "totals", None),
        )


class Fingerprints(NamedTuple):
    """The fingerprints of a model's rows. Added rows are sampled apart, so that a few are noticed beside millions."""

    trained: _BottomKSketch
    # Of the whole training table. It tells that table even where chance could explain each row's match.
    checksum: float
    added: _AddedHashes = _AddedHashes()

    @classmethod
    def of(cls, values: Array) -> Self:
        """Take the fingerprints of a training table, of (rows, columns)."""
        hashes = hashes_of(values)
        return cls(_BottomKSketch.of(hashes), _checksum(hashes))

    def including(self, hashes: Array) -> Self:
        """Return the fingerprints after an update that added rows with these hashes."""
        return self._replace(added=self.added.including(hashes))

    def to_state(self) -> State:
        sketch = self.trained
        figures = np.array([len(sketch.hashes), sketch.bound, sketch.duplicate_rate, self.checksum], np.float64)
        state: State = {"hashes": sketch.hashes, "figures": figures}
        if len(self.added.checksums):
            state["added"] = self.added.to_state()
        return state

    @classmethod
    def load(cls, state: State) -> Self:
        """Validate and load what `to_state` returned."""
        count, bound, duplicate_rate, checksum = stored_numbers(state, "figures", 4).tolist()
        hashes = stored_indexes(state, "hashes", _HASH_RANGE, count)
        require(len(hashes) and bound > 0 and 0 <= duplicate_rate <= 1, "fingerprints")
        added = _AddedHashes.load(stored_level(state, "added")) if "added" in state else _AddedHashes()
        return cls(_BottomKSketch(hashes, bound, duplicate_rate), checksum, added)

    def fraction_seen(self, hashes: Array) -> float:
        """Estimate the fraction of these rows that were trained on or added. It is 0 if chance explains the matches."""
        if _checksum(hashes) in (self.checksum, *self.added.checksums):
            return 1.0
        # The sketch that can test most rows comes first, and a row that is in two is counted only there.
        sketches = sorted([self.trained, *self.added.sketches()], key=lambda sketch: -sketch.bound)
        is_counted = np.zeros(len(hashes), bool)
        overlap = 0.0
        for sketch in sketches:
            is_testable = hashes < sketch.bound
            is_trial = is_testable & ~is_counted
            is_match = is_trial & np.isin(hashes, sketch.hashes)
            trials = int(is_trial.sum())
            matches = int(is_match.sum())
            chance_rate, max_chance_rate = self._chance_rates(sketch)
            if _is_significant(matches, trials, max_chance_rate):
                true_matches = (matches - chance_rate * trials) / (1 - chance_rate)
                overlap += true_matches / int(is_testable.sum())
                is_counted |= is_match
        return min(overlap, 1.0) if overlap >= _MIN_OVERLAP else 0.0

    def _chance_rates(self, sketch: _BottomKSketch) -> tuple[float, float]:
        """Return an estimate of how often a new row matches a sketch by chance, and an upper bound on that.

        Rows that were added twice look like duplicates, so the training's own rate is a second limit. That rate grows
        at most in proportion to the number of rows.
        """
        growth = max(_EXTRAPOLATION_MARGIN * sketch.distinct_rows() / self.trained.distinct_rows(), 1)
        estimate = min(sketch.duplicate_rate, growth * self.trained.duplicate_rate)
        upper_bound = min(sketch.max_chance_rate(), growth * self.trained.max_chance_rate())
        return estimate, upper_bound


def _is_significant(matches: int, trials: int, chance_rate: float) -> bool:
    """Return whether there are too many matches for chance, by a one-sided binomial test."""
    if matches == 0:
        return False
    # SciPy is slow to import, and predicting does not need it.
    from scipy.special import bdtrc

    return bool(bdtrc(matches - 1, trials, chance_rate) <= _SIGNIFICANCE_LEVEL)


def _checksum(hashes: Array) -> float:
    """Return a checksum of some rows that ignores their order, and that a float64 holds exactly."""
    return float(hashes.sum(dtype=np.int64) % 2**53)


def hashes_of(values: Array) -> Array:
    """Hash each row of a (rows, columns) matrix, to an int32 below 2^30."""
    chunks = map_chunks(lambda start, stop: _hash_rows(values[start:stop]), len(values), _ROWS_PER_CHUNK)
    return np.concatenate(chunks)


@kernel
def _hash_rows(values: Array) -> Array:
    """Hash each row of (rows, columns) to (rows,), as the top bits of the sum of its cells' hashes.

    Values are rounded to float32, so a table keeps its hashes when it is saved with fewer digits. NaN adds nothing, so
    a sequence's hash does not depend on how far it is padded.
    """
    hashes = np.empty(len(values), np.int32)
    cells = np.empty(values.shape[1], np.float32)
    cell_bits = cells.view(np.uint32)
    for row in range(len(values)):
        for column in range(len(cells)):
            # Adding 0.0 turns -0.0 into 0.0.
            cells[column] = _fold_into_float32_range(values[row, column] + 0.0)
        total = np.uint64(0)
        for column in range(len(cells)):
            cell_hash = _hash_cell(cell_bits[column], column)
            total += np.uint64(0) if math.isnan(cells[column]) else cell_hash
        hashes[row] = total >> np.uint64(64 - _HASH_BITS)
    return hashes


@inline
def _fold_into_float32_range(value: float) -> float:
    """Change the exponent of a value that float32 would round to 0 or to infinity, so that such values still differ."""
    if 0 < abs(value) < _MIN_FLOAT32 or abs(value) > _MAX_FLOAT32:
        fraction, exponent = math.frexp(value)
        return math.ldexp(fraction, exponent % _FOLDED_EXPONENTS)
    return value


@inline
def _hash_cell(bits: int, column: int) -> np.uint64:
    """Hash a float32's bits together with its column's number, by two rounds of multiply and xorshift."""
    word = np.uint64(bits) | (np.uint64(column + 1) << np.uint64(32))
    word *= _GOLDEN_RATIO
    word ^= word >> np.uint64(32)
    word *= _MIX_MULTIPLIER
    return word ^ (word >> np.uint64(29))
