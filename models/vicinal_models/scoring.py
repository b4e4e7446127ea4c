"""The algorithms that answer by arithmetic on tiles: from their scores to labels, probabilities or numbers."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from vicinal_models import lanes
from vicinal_models.base import Algorithm, P
from vicinal_models.kernels import THREADS, Array, kernel, spread
from vicinal_models.lanes import WIDTH
from vicinal_models.schema import Estimate
from vicinal_models.tiles import HUGE, as_rows, blocks_for, get, soften

_CELLS_IN_CACHE = 2**16


def rows_at_once(width: int) -> int:
    """As many rows as stay in the cache while they are worked on."""
    return max(_CELLS_IN_CACHE // (max(width, 8) * WIDTH), 2) * WIDTH


class Scorer(Algorithm[P]):
    """A subclass's constructor sets `classes` and, from its widest tiles, `piece`."""

    classes: int
    piece: int
    # Where rows are costly: a batch of more is shared among the threads, even if it is less than a piece.
    worth_threads = 2**31
    # Off if its scores are the probabilities themselves.
    softens: ClassVar[bool] = True

    @abstractmethod
    def score(self, values: Array) -> Array:
        """New tiles: the predicted number; or for each class its log probability plus any constant, or its score."""

    def predict(self, values: Array, probabilities: bool) -> Estimate:
        if not self.classes:
            return Estimate(self.in_pieces(self.score, values, 1)[:, 0])
        labels, softens = np.empty(len(values), np.int32), self.has_probabilities and self.softens
        shares = np.empty((len(values) * probabilities, self.classes))

        def conclude(start: int, stop: int) -> None:
            _conclude(self.score(values[start:stop]), softens, labels[start:stop], shares[start:stop])

        if len(values) <= WIDTH:
            _conclude(self.score(values), softens, labels, shares)
        else:
            spread(conclude, len(values), self._even_piece(len(values)))
        return Estimate(labels, shares if probabilities else None)

    def in_pieces(self, work: Callable[[Array], Array], values: Array, width: int) -> Array:
        """The tiles that `work` gives for the rows, as a plain matrix."""
        results = np.empty((len(values), width))

        def fill(start: int, stop: int) -> None:
            results[start:stop] = as_rows(work(values[start:stop]), stop - start)

        spread(fill, len(values), self._even_piece(len(values)))
        return results

    def _even_piece(self, rows: int) -> int:
        """So that every thread gets the same work."""
        if rows <= min(self.piece, self.worth_threads):
            return max(rows, 1)
        pieces = -(-rows // (self.piece * THREADS)) * THREADS
        return blocks_for(-(-rows // pieces)) * WIDTH


@kernel
def _conclude(scores: Array, softens: bool, labels: Array, shares: Array) -> None:
    """The first of the highest scores wins. NaN, which only overflow gives, counts as the lowest."""
    winners = np.empty(WIDTH)
    for block in range(len(scores)):
        top, best = lanes.splat(-np.inf), lanes.splat(0.0)
        for label in range(scores.shape[1]):
            score = lanes.minimum(HUGE, get(scores, block, label))
            best, top = lanes.where(lanes.below(top, score), float(label), best), lanes.maximum(score, top)
        lanes.store(winners, 0, best)
        first = block * WIDTH
        count = min(WIDTH, len(labels) - first)
        for lane in range(count):
            labels[first + lane] = winners[lane]
        if len(shares):
            if softens:
                soften(scores, block)
            for lane in range(count):
                for label in range(scores.shape[1]):
                    share = scores[block, label, lane]
                    shares[first + lane, label] = min(share, HUGE) if share == share else -np.inf
