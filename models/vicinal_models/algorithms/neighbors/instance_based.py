"""The base class of the algorithms that answer from stored rows."""

import copy
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from vicinal_models.algorithms.base import Algorithm
from vicinal_models.algorithms.capabilities import EvidenceSource, ExplainedByEvidence, Matches, Searchable
from vicinal_models.algorithms.neighbors import voting
from vicinal_models.algorithms.neighbors.evidence import neighbor_evidence
from vicinal_models.algorithms.neighbors.indexes.choice import can_scan
from vicinal_models.algorithms.neighbors.metrics.space import MetricSpace
from vicinal_models.algorithms.neighbors.parameters import NeighborParameters
from vicinal_models.algorithms.neighbors.search import NeighborSearch, Reranker, RowsInRadius
from vicinal_models.algorithms.neighbors.store.indexed_rows import IndexedRows
from vicinal_models.algorithms.neighbors.store.nearest_rows import NearestRows
from vicinal_models.algorithms.neighbors.store.neighbor_lists import NeighborLists
from vicinal_models.algorithms.neighbors.voting import VotingRule
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, require
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import Task
from vicinal_models.data.batches import Batch

# Stands in where no probabilities are wanted. With the type of the real thing, one compiled kernel serves both.
_UNUSED_PROBABILITIES = np.empty((0, 0))


class InstanceBased[P: NeighborParameters](Algorithm[P], Searchable, EvidenceSource):
    """An algorithm that keeps its training rows, and by default answers with the vote or the mean of the nearest.

    A subclass's constructor makes the metric, the voting rule and perhaps a reranker, and then calls `_index_rows`.
    """

    details_without_rows: ClassVar[tuple[str, ...]] = ("index",)

    task: Task
    rule: VotingRule
    neighbors: NeighborSearch

    def _index_rows(
        self, params: P, task: Task, state: State, space: MetricSpace, reranker: Reranker | None = None
    ) -> None:
        """Build the index over the stored rows, which come in `state["cases"]`."""
        index = params.index
        require(index == "kdtree" or (index == "scan" and can_scan(space.measure)), "parameters")
        assert index != "auto"
        self._is_scaled_by_default = bool(state.get("scaled_by_default"))
        self._set_rows(task, NeighborSearch(IndexedRows.build(state["cases"], space, index, task), reranker))

    def _set_rows(self, task: Task, neighbors: NeighborSearch) -> None:
        self.task = task
        self.neighbors = neighbors
        self.space = neighbors.rows.space
        # A vote that nothing else decides goes to the commonest class, and then to the first.
        commonest_first = np.argsort(-neighbors.rows.class_counts, kind="stable")
        self._precedence = np.argsort(commonest_first)

    def stored_rows(self) -> IndexedRows:
        return self.neighbors.rows

    def default_k(self) -> int:
        return self.rule.k

    def with_batch(self, batch: Batch, old_class_indices: Array, task: Task) -> Self:
        rows = self.neighbors.rows.with_batch(batch, old_class_indices, task)
        updated = copy.copy(self)
        updated._set_rows(task, self.neighbors._replace(rows=rows))
        return updated

    def predict(self, table: Table, probabilities: bool) -> Estimate:
        points = self.space.to_points(table.values)
        estimate = self.blank_estimate(len(points), probabilities)
        self.neighbors.stream_lists(points, self.rule.k, lambda lists: self.answer(lists, self.rule, estimate))
        return estimate

    def blank_estimate(self, rows: int, probabilities: bool) -> Estimate:
        """Make an estimate for `answer` to fill."""
        values: Array = np.empty(rows, self.task.dtype)
        if probabilities and self.task.has_classes:
            return Estimate(values, np.zeros((rows, self.task.class_count)))
        return Estimate(values)

    def answer(self, lists: NeighborLists, rule: VotingRule, out: Estimate) -> None:
        """Write each list's vote or mean into its query's row of `out`."""
        if not self.task.has_classes:
            voting.average(tuple(lists), tuple(rule), out.values)
        elif out.probabilities is None:
            voting.vote(tuple(lists), tuple(rule), self._precedence, out.values, False, _UNUSED_PROBABILITIES)
        else:
            voting.vote(tuple(lists), tuple(rule), self._precedence, out.values, True, out.probabilities)

    def search(self, table: Table, k: int, radius: float | None, with_rows: bool) -> Matches:
        stored = self.neighbors.rows
        points = self.space.to_points(table.values)
        # Where it can, the search writes the ids themselves, which saves looking them up by their handles.
        as_ids = self.neighbors.reranker is None and not with_rows and not stored.has_text_ids
        found: NearestRows | RowsInRadius
        if radius is None:
            found = self.neighbors.nearest(points, k, as_ids=as_ids)
            counts = None
            truncated = None
        else:
            self._check_radius_is_possible()
            found = self.neighbors.within(points, radius, k, as_ids=as_ids)
            counts = found.counts
            truncated = found.truncated
        ids = found.keys if as_ids else stored.ids_of(found.keys)
        rows = stored.take(found.keys.ravel()) if with_rows else None
        return Matches(ids, found.distances, found.targets, counts, truncated, rows)

    def evidence(
        self, table: Table, labels: Array | None, columns: Sequence[Column], target: Target
    ) -> list[dict[str, Any]]:
        points = self.space.to_points(table.values)
        with_votes = isinstance(self, ExplainedByEvidence)
        return neighbor_evidence(self.neighbors, self.rule, target.task, points, with_votes=with_votes)

    def _check_radius_is_possible(self) -> None:
        if self.neighbors.reranker is not None:
            raise InputError("This model measures only a shortlist of rows, so it cannot answer for a radius.")
        if self._is_scaled_by_default:
            raise InputError(
                "This model's columns were scaled by default, so a radius would not be in your units. "
                "Train it with `scale` set: 'none' for your own units, or 'standard' for standard deviations."
            )
