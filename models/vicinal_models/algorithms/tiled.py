"""The base of the algorithms that predict by arithmetic on tiles: from their scores to answers."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from vicinal_models.algorithms.base import Algorithm
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.parallel import THREADS, parallel_for
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import HUGE, load_column, softmax, tile_count, to_rows
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate
from vicinal_models.core.task import Task


class TiledPredictor[P: Parameters](Algorithm[P]):
    """An algorithm that scores sixteen rows at a time. This class splits a batch among the threads, and picks labels.

    A subclass writes `score`, and its constructor sets `task` and `chunk_rows`.
    """

    task: Task
    # How many rows to score at once, so that its widest tiles stay in the cache: see `rows_per_chunk`.
    chunk_rows: int
    # Where rows are costly: a batch of more rows than this is split among the threads, even if it fits in one chunk.
    serial_rows = 2**31
    # Whether a classifier's scores go through a softmax. Off if they are the probabilities themselves.
    applies_softmax: ClassVar[bool] = True

    @abstractmethod
    def score(self, table: Table) -> Array:
        """Return new tiles, with `task.output_count` columns.

        They hold the predicted number; or, for each class, its log probability plus any constant, or its margin.
        """

    def predict(self, table: Table, probabilities: bool) -> Estimate:
        if not self.task.has_classes:
            return Estimate(self.in_chunks(self.score, table, 1)[:, 0])
        rows = len(table.values)
        use_softmax = self.has_probabilities and self.applies_softmax
        labels = np.empty(rows, np.int32)
        matrix = np.empty((rows, self.task.class_count)) if probabilities else None

        def predict_chunk(start: int, stop: int) -> None:
            part = None if matrix is None else matrix[start:stop]
            _to_answers(self.score(table.slice(start, stop)), use_softmax, labels[start:stop], part)

        if rows <= WIDTH:
            _to_answers(self.score(table), use_softmax, labels, matrix)
        else:
            parallel_for(predict_chunk, rows, self._balanced_chunk_rows(rows))
        return Estimate(labels, matrix)

    def in_chunks(self, work: Callable[[Table], Array], table: Table, width: int) -> Array:
        """Run `work`, which returns tiles of this width, on each chunk of rows. Returns a matrix of (rows, width)."""
        rows = len(table.values)
        results = np.empty((rows, width))

        def fill_chunk(start: int, stop: int) -> None:
            chunk = table if stop - start == rows else table.slice(start, stop)
            results[start:stop] = to_rows(work(chunk), stop - start)

        parallel_for(fill_chunk, rows, self._balanced_chunk_rows(rows))
        return results

    def _balanced_chunk_rows(self, rows: int) -> int:
        """Return a chunk size, in whole tiles, that gives every thread the same work."""
        if rows <= min(self.chunk_rows, self.serial_rows):
            return max(rows, 1)
        chunks_per_thread = -(-rows // (self.chunk_rows * THREADS))
        rows_in_each = -(-rows // (chunks_per_thread * THREADS))
        return tile_count(rows_in_each) * WIDTH


@kernel
def _to_answers(scores: Array, use_softmax: bool, labels: Array, probabilities: Array | None) -> None:
    """Write each row's label, and its probabilities if they are wanted.

    `scores` is (tiles, classes, 16) and may be overwritten. `labels` is (rows,), and `probabilities` (rows, classes).
    The last tile's padding is ignored. NaN, which only overflow gives, counts as the lowest score.
    """
    winners = np.empty(WIDTH)
    for tile in range(len(scores)):
        _first_highest(scores, tile, winners)
        first_row = tile * WIDTH
        count = min(WIDTH, len(labels) - first_row)
        for lane in range(count):
            labels[first_row + lane] = winners[lane]
        if probabilities is not None:
            if use_softmax:
                softmax(scores, tile)
            for lane in range(count):
                for label in range(scores.shape[1]):
                    score = scores[tile, label, lane]
                    probabilities[first_row + lane, label] = -np.inf if np.isnan(score) else min(score, HUGE)


@inline
def _first_highest(scores: Array, tile: int, winners: Array) -> None:
    """Write to `winners`, of (16,), the first class with the highest score in each row of a tile."""
    highest = simd.splat(-np.inf)
    best_label = simd.splat(0.0)
    for label in range(scores.shape[1]):
        score = simd.minimum(HUGE, load_column(scores, tile, label))
        best_label = simd.where(simd.less(highest, score), float(label), best_label)
        highest = simd.maximum(score, highest)
    simd.store(winners, 0, best_label)
