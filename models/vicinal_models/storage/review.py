"""What a training keeps so that its model can be judged later. It holds no row's features."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import require
from vicinal_models.core.state import (
    Level,
    State,
    pack,
    stored_array,
    stored_indexes,
    stored_level,
    stored_numbers,
    unpack,
)
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import REGRESSION, Classification, Label
from vicinal_models.data.sampling import evenly_spaced
from vicinal_models.storage.fingerprints import Fingerprints

MOST_HELD_OUT = 20_000


class Review(NamedTuple):
    profiles: Array
    # Each class's share of the training rows, or the target's mean.
    usual: Array
    # The classes as trained: updates may add more.
    labels: list[Label]
    # The held-out rows' truth and final answers.
    held_out: tuple[Target, Estimate] | None
    # None where the model keeps its rows.
    fingerprints: Fingerprints | None

    def to_state(self) -> State:
        state: State = {"profiles": self.profiles, "usual": self.usual, "labels": self.labels}
        if self.held_out:
            truth, (answers, probabilities) = self.held_out
            some = evenly_spaced(np.arange(len(answers)), MOST_HELD_OUT)
            held = state["held_out"] = {"truth": truth.values[some], "answers": answers[some]}
            if truth.weights is not None:
                held["weights"] = truth.weights[some]
            if probabilities is not None:
                held["probabilities"] = probabilities[some].astype(np.float32)
        return state | ({"fingerprints": self.fingerprints.to_state()} if self.fingerprints else {})

    @classmethod
    def load(cls, state: State, columns: int) -> Self:
        labels = state.get("labels")
        require(isinstance(labels, list) and all(isinstance(label, Label) for label in labels), "classes")
        assert labels is not None
        profiles, usual = (
            stored_array(state, "profiles", np.float64, columns, 4),
            stored_numbers(state, "usual", len(labels) or 1),
        )
        require(not np.isinf(profiles).any(), "profiles")
        held_out = _held_out(stored_level(state, "held_out"), labels) if "held_out" in state else None
        prints = Fingerprints.load(stored_level(state, "fingerprints")) if "fingerprints" in state else None
        return cls(profiles, usual, labels, held_out, prints)


def with_added_rows(review: Level, hashes: Array, read: Callable[[str], bytes], segments: dict[str, bytes]) -> Level:
    """A stored review whose fingerprints include some more rows. Its new segments are put in `segments`."""
    if (old := review.levels.get("fingerprints")) is None:
        return review
    packed: dict[str, bytes] = {}
    new = pack(Fingerprints.load(unpack(old, read)).including(hashes).to_state(), packed)
    segments.update({digest: packed[digest] for digest in new.digests() - old.digests()})
    return review.model_copy(update={"levels": review.levels | {"fingerprints": new}})


def _held_out(state: State, labels: list[Label]) -> tuple[Target, Estimate]:
    truth = stored_indexes(state, "truth", len(labels), None) if labels else stored_numbers(state, "truth", None)
    rows, weights, probabilities = len(truth), None, None
    if labels:
        answers = stored_indexes(state, "answers", len(labels), rows, start=-1)
    else:
        answers = stored_numbers(state, "answers", rows)
    if "weights" in state:
        require((weights := stored_numbers(state, "weights", rows)).min(initial=1) > 0, "weights")
    if "probabilities" in state:
        probabilities = stored_array(state, "probabilities", np.float32, rows, len(labels))
        require(((probabilities >= 0) & (probabilities <= 1)).all(), "probabilities")
    require(rows, "held-out rows")
    return Target(truth, Classification(labels) if labels else REGRESSION, weights=weights), Estimate(
        answers, probabilities
    )
