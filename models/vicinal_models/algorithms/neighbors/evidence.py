"""The neighbours behind an answer, and their votes."""

from typing import Any

import numpy as np

from vicinal_models.algorithms.capabilities import MAX_K, MAX_LISTED_NEIGHBORS
from vicinal_models.algorithms.neighbors.search import NeighborSearch
from vicinal_models.algorithms.neighbors.voting import VotingRule, neighbor_weights
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.pacing import checkpoint
from vicinal_models.core.task import Task

_SPARE_FOR_TIES = 8


def neighbor_evidence(
    search: NeighborSearch, rule: VotingRule, task: Task, points: Array, *, with_votes: bool
) -> list[dict[str, Any]]:
    """List the neighbours that count for each query, which include all that tie with the k-th.

    With `with_votes`, each has its fraction of the vote, unless more rows count than one search can return.
    """
    candidate_count = search.rows.count
    if search.reranker is not None:
        candidate_count = min(candidate_count, search.reranker.shortlist)
    max_rows = min(candidate_count, MAX_K)
    first_search = search.nearest(points, min(rule.k + _SPARE_FOR_TIES, max_rows))

    evidence = []
    for query in range(len(points)):
        checkpoint()
        nearest = first_search
        position = query
        weights = neighbor_weights(nearest.distances[position], rule)
        if weights[-1] > 0 and len(weights) < max_rows:
            # The last row that was found still counts, so more may.
            nearest = search.nearest(points[query : query + 1], max_rows)
            position = 0
            weights = neighbor_weights(nearest.distances[position], rule)
        has_every_voter = weights[-1] == 0 or len(weights) == candidate_count

        count = min(int(np.count_nonzero(weights)), MAX_LISTED_NEIGHBORS)
        ids = search.rows.ids_of(nearest.keys[position, :count]).tolist()
        distances = nearest.distances[position, :count].tolist()
        targets = nearest.targets[position, :count].tolist()
        votes = (weights[:count] / weights.sum()).tolist() if with_votes and has_every_voter else [None] * count
        neighbors = [
            {"id": row_id, "distance": distance, "target": task.decode_one(target), "vote": vote}
            for row_id, distance, target, vote in zip(ids, distances, targets, votes, strict=True)
        ]
        evidence.append({"neighbors": neighbors})
    return evidence
