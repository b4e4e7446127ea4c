"""Telling whether rows were trained on, without keeping them: the least of their hashes are a sample of them."""

import math
from importlib import import_module
from typing import NamedTuple, Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import map_chunks
from vicinal_models.core.errors import require
from vicinal_models.core.state import State, stored_indexes, stored_level, stored_numbers

MOST_KEPT = 2**16

_RANGE = 2**30
# Less overlap than this is taken for chance.
_NOTICED = 0.05
# Each update stores the recent rows' hashes anew, so they are few. Versions share the earlier ones.
_MOST_RECENT = 256
_MOST_TOTALS = 64
# For carrying a rate of chance matches over from a small training to many added rows.
_MARGIN = 4
_LEAST_FLOAT32, _MOST_FLOAT32 = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)


def hashes_of(values: Array) -> Array:
    return np.concatenate(map_chunks(lambda start, stop: _hashes(values[start:stop]), len(values), 2**15))


class _Sample(NamedTuple):
    """The distinct hashes of some rows. Every one of those rows whose hash is below `bound` is among them."""

    hashes: Array
    bound: float
    # The share of the rows that have a twin: so, how often a new row equals one by chance.
    twins: float

    @classmethod
    def of(cls, hashes: Array) -> Self:
        bound = int(np.partition(hashes, MOST_KEPT)[MOST_KEPT]) + 1 if len(hashes) > MOST_KEPT else _RANGE
        kept, counts = np.unique(hashes[hashes < bound], return_counts=True)
        return cls(kept, bound, float(counts[counts > 1].sum() / counts.sum()))

    def chance(self) -> float:
        """An upper bound on how often a new row matches."""
        doubt = 3 * math.sqrt(self.twins * (1 - self.twins) / len(self.hashes)) + 1 / (len(self.hashes) + 2)
        return min(self.twins + doubt, 1)

    def distinct_rows(self) -> float:
        return len(self.hashes) * _RANGE / self.bound


class Added(NamedTuple):
    """The hashes of the rows that updates brought, with their repeats."""

    # The least hashes of all but the recent rows.
    earlier: Array = np.empty(0, np.int32)
    recent: Array = np.empty(0, np.int32)
    # One for each of the last updates.
    totals: Array = np.empty(0)

    def including(self, hashes: Array) -> "Added":
        if (total := _total(hashes)) in self.totals and len(hashes) > 1:
            # Another pass over the same rows would make them all look like twins.
            return self
        totals, recent = np.append(self.totals, total)[-_MOST_TOTALS:], np.concatenate([self.recent, hashes])
        if len(recent) <= _MOST_RECENT:
            return Added(self.earlier, recent, totals)
        return Added(np.sort(np.concatenate([self.earlier, recent]))[: MOST_KEPT + 1], recent[:0], totals)

    def to_state(self) -> State:
        return {"earlier": {"hashes": self.earlier}, "recent": self.recent, "totals": self.totals}

    @classmethod
    def load(cls, state: State) -> Self:
        earlier = stored_indexes(stored_level(state, "earlier"), "hashes", _RANGE, None)
        return cls(earlier, stored_indexes(state, "recent", _RANGE, None), stored_numbers(state, "totals", None))


class Fingerprints(NamedTuple):
    """Added rows are sampled apart from the training's, so that a few are noticed beside millions."""

    trained: _Sample
    total: float
    added: Added = Added()

    @classmethod
    def of(cls, values: Array) -> Self:
        hashes = hashes_of(values)
        return cls(_Sample.of(hashes), _total(hashes))

    def including(self, hashes: Array) -> Self:
        """These fingerprints after an update that added rows with these hashes."""
        return self._replace(added=self.added.including(hashes))

    def to_state(self) -> State:
        hashes, bound, twins = self.trained
        state: State = {"hashes": hashes, "figures": np.array([len(hashes), bound, twins, self.total], np.float64)}
        if len(self.added.totals):
            state["added"] = self.added.to_state()
        return state

    @classmethod
    def load(cls, state: State) -> Self:
        count, bound, twins, total = stored_numbers(state, "figures", 4).tolist()
        hashes = stored_indexes(state, "hashes", _RANGE, count)
        require(len(hashes) and bound > 0 and 0 <= twins <= 1, "fingerprints")
        added = Added.load(stored_level(state, "added")) if "added" in state else Added()
        return cls(_Sample(hashes, bound, twins), total, added)

    def share_seen(self, hashes: Array) -> float:
        """The share of these rows that were trained on or added, or 0 if chance explains them."""
        if _total(hashes) in (self.total, *self.added.totals):
            return 1.0
        later = [_Sample.of(each) for each in (self.added.earlier, self.added.recent) if len(each)]
        share, is_counted = 0.0, np.zeros(len(hashes), bool)
        # The fullest sample comes first, so that a row that is in two is counted once.
        for sample in sorted([self.trained, *later], key=lambda each: -each.bound):
            # Rows that were added twice look like twins, so the training's rate is a second bound. It grows at most
            # in proportion to the rows.
            growth = max(_MARGIN * sample.distinct_rows() / self.trained.distinct_rows(), 1)
            twins = min(sample.twins, growth * self.trained.twins)
            chance = min(sample.chance(), growth * self.trained.chance())
            is_tested = hashes < sample.bound
            is_open = is_tested & ~is_counted
            is_hit = is_open & np.isin(hashes, sample.hashes)
            hits, tried = int(is_hit.sum()), int(is_open.sum())
            if hits and import_module("scipy.special").bdtrc(hits - 1, tried, chance) <= 1e-3:
                share += (hits - twins * tried) / (1 - twins) / int(is_tested.sum())
                is_counted |= is_hit
        return min(share, 1.0) if share >= _NOTICED else 0.0


def _total(hashes: Array) -> float:
    return float(hashes.sum(dtype=np.int64) % 2**53)


@kernel
def _hashes(values: Array) -> Array:
    """To float32's precision, which survives being saved again. Gaps are skipped, as are a sequence's unused steps."""
    hashes, cells = np.empty(len(values), np.int32), np.empty(values.shape[1], np.float32)
    bits = cells.view(np.uint32)
    for row in range(len(values)):
        total = np.uint64(0)
        for column in range(len(cells)):
            value = values[row, column] + 0.0
            if 0 < abs(value) < _LEAST_FLOAT32 or abs(value) > _MOST_FLOAT32:
                # These would all round to 0 or to infinity, so the exponent is folded into float32's range.
                fraction, exponent = math.frexp(value)
                value = math.ldexp(fraction, exponent % 120)
            cells[column] = value
        for column in range(len(cells)):
            mixed = (np.uint64(bits[column]) | np.uint64(column + 1) << np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
            total += (mixed ^ mixed >> np.uint64(29)) * np.uint64(cells[column] == cells[column])
        hashes[row] = total >> np.uint64(34)
    return hashes
