"""The neighbours behind an answer, and their votes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from vicinal_models.algorithms.capabilities import MAX_LISTED_NEIGHBORS, ExplainedByEvidence
from vicinal_models.algorithms.neighbors.voting import weight_of
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.pacing import checkpoint
from vicinal_models.core.target import Target

if TYPE_CHECKING:
    from vicinal_models.algorithms.neighbors.case_based import CaseBased

_ROOM_FOR_TIES = 8


def voters(model: "CaseBased[Any]", values: Array, target: Target, most: int) -> list[dict[str, Any]]:
    """All that tie with the k-th count too. If over `most` rows count, the nearest are listed without their votes."""
    most = min(most, model.shortlist or most, model.cases.count)
    found = model.nearest(values, min(model.k + _ROOM_FOR_TIES, most), as_ids=False)
    grounds = []
    for row, (keys, distances, targets) in enumerate(zip(*found[:3], strict=True)):
        checkpoint()
        votes = _votes(distances, model.k, model.rule)
        if votes[-1] and len(votes) < most:
            keys, distances, targets = (
                each[0] for each in model.nearest(values[row : row + 1], most, as_ids=False)[:3]
            )
            votes = _votes(distances, model.k, model.rule)
        is_whole = isinstance(model, ExplainedByEvidence) and (
            not votes[-1] or len(votes) in (model.cases.count, model.shortlist)
        )
        count = min(np.count_nonzero(votes), MAX_LISTED_NEIGHBORS)
        listed = zip(
            model.cases.ids_of(keys[:count]).tolist(),
            distances.tolist(),
            targets.tolist(),
            (votes / votes.sum()).tolist(),
            strict=False,
        )
        neighbors = [
            {
                "id": id,
                "distance": distance,
                "target": target.labels[own] if target.class_count else own,
                "vote": vote if is_whole else None,
            }
            for id, distance, own, vote in listed
        ]
        grounds.append({"neighbors": neighbors})
    return grounds


@kernel
def _votes(distances: Array, k: int, rule: float) -> Array:
    votes = np.zeros(len(distances))
    for at in range(len(distances)):
        if at < k or distances[at] == distances[k - 1]:
            votes[at] = weight_of(distances[at], distances[0], rule)
    return votes
