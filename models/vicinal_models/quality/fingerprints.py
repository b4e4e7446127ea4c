"""Telling whether rows were trained on, without keeping them: the least of their hashes are a sample of them."""

import math
from importlib import import_module
from typing import NamedTuple, Self

import numpy as np

from vicinal_models.kernels import Array, each_piece, kernel
from vicinal_models.problems import require
from vicinal_models.state import State, stored_indexes, stored_numbers

MOST_KEPT = 2**16

_RANGE = 2**30
# Less overlap than this is taken for chance.
_NOTICED = 0.05


def hashes_of(values: Array) -> Array:
    return np.concatenate(each_piece(lambda start, stop: _hashes(values[start:stop]), len(values), 2**15))


class Fingerprints(NamedTuple):
    hashes: Array
    # Every training row whose hash is below this is among `hashes`.
    bound: float
    # The share of training rows that have a twin: so, how often a new row equals one by chance.
    twins: float
    total: float

    @classmethod
    def of(cls, values: Array) -> Self:
        hashes = hashes_of(values)
        bound = int(np.partition(hashes, MOST_KEPT)[MOST_KEPT]) + 1 if len(hashes) > MOST_KEPT else _RANGE
        kept, counts = np.unique(hashes[hashes < bound], return_counts=True)
        return cls(kept, bound, float(counts[counts > 1].sum() / counts.sum()), _total(hashes))

    def to_state(self) -> State:
        return {"hashes": self.hashes, "figures": np.array([len(self.hashes), *self[1:]], np.float64)}

    @classmethod
    def load(cls, state: State) -> Self:
        count, *figures = stored_numbers(state, "figures", 4).tolist()
        found = cls(stored_indexes(state, "hashes", _RANGE, count), *figures)
        require(len(found.hashes) and 0 <= found.twins <= 1, "fingerprints")
        return found

    def share_seen(self, hashes: Array) -> float:
        """The share of these rows that were trained on, or 0 if chance explains them."""
        if _total(hashes) == self.total:
            return 1.0
        tested = hashes[hashes < self.bound]
        hits = int(np.isin(tested, self.hashes).sum())
        doubt = 3 * math.sqrt(self.twins * (1 - self.twins) / len(self.hashes)) + 1 / (len(self.hashes) + 2)
        chance = min(self.twins + doubt, 1)
        if not hits or import_module("scipy.special").bdtrc(hits - 1, len(tested), chance) > 1e-3:
            return 0.0
        share = (hits / len(tested) - self.twins) / (1 - self.twins)
        return share if share >= _NOTICED else 0.0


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
            cells[column] = values[row, column] + 0.0
        for column in range(len(cells)):
            mixed = (np.uint64(bits[column]) | np.uint64(column + 1) << np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
            total += (mixed ^ mixed >> np.uint64(29)) * np.uint64(cells[column] == cells[column])
        hashes[row] = total >> np.uint64(34)
    return hashes
