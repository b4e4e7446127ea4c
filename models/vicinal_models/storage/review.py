"""The review: what a training stores so that its model can be evaluated later. It holds no row's features."""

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
from vicinal_models.core.task import REGRESSION, Classification, Label, Task
from vicinal_models.data.sampling import evenly_spaced
from vicinal_models.evaluation.decision import REJECTED
from vicinal_models.storage.fingerprints import Fingerprints
from vicinal_models.storage.stored_rows import ReadSegment

_MAX_HELD_OUT_ROWS = 20_000
_FIGURES_PER_PROFILE = 4


class Review(NamedTuple):
    """The `review` level of a version's state."""

    # (columns, 4): each column's low, typical and high value, and the strength of its link to the target.
    profiles: Array
    # The prior that a baseline answers by: each class's frequency in training, or the target's mean as (1,).
    prior: Array
    # The classes as trained. Updates may add more to the record.
    labels: list[Label]
    # The held-out rows' targets, and the final answers for them. None if there was no validation.
    held_out: tuple[Target, Estimate] | None
    # None where the model keeps its rows.
    fingerprints: Fingerprints | None

    def to_state(self) -> State:
        state: State = {"profiles": self.profiles, "usual": self.prior, "labels": self.labels}
        if self.held_out is not None:
            state["held_out"] = _held_out_to_state(*self.held_out)
        if self.fingerprints is not None:
            state["fingerprints"] = self.fingerprints.to_state()
        return state

    @classmethod
    def load(cls, state: State, column_count: int) -> Self:
        """Validate and load what `to_state` returned."""
        labels = state.get("labels")
        require(isinstance(labels, list) and all(isinstance(label, Label) for label in labels), "classes")
        assert labels is not None
        task = Classification(labels) if labels else REGRESSION
        profiles = stored_array(state, "profiles", np.float64, column_count, _FIGURES_PER_PROFILE)
        prior = stored_numbers(state, "usual", task.output_count)
        require(not np.isinf(profiles).any(), "profiles")
        held_out = None
        if "held_out" in state:
            held_out = _load_held_out(stored_level(state, "held_out"), task)
        fingerprints = None
        if "fingerprints" in state:
            fingerprints = Fingerprints.load(stored_level(state, "fingerprints"))
        return cls(profiles, prior, labels, held_out, fingerprints)


def with_added_rows(review: Level, hashes: Array, read: ReadSegment, segments: dict[str, bytes]) -> Level:
    """Return a stored review whose fingerprints include more rows, and add only its new segments to `segments`."""
    old_level = review.levels.get("fingerprints")
    if old_level is None:
        return review
    fingerprints = Fingerprints.load(unpack(old_level, read)).including(hashes)
    packed: dict[str, bytes] = {}
    new_level = pack(fingerprints.to_state(), packed)
    for digest in new_level.digests() - old_level.digests():
        segments[digest] = packed[digest]
    return review.model_copy(update={"levels": review.levels | {"fingerprints": new_level}})


def _held_out_to_state(truth: Target, answers: Estimate) -> State:
    rows = evenly_spaced(np.arange(len(answers.values)), _MAX_HELD_OUT_ROWS)
    state: State = {"truth": truth.values[rows], "answers": answers.values[rows]}
    if truth.weights is not None:
        state["weights"] = truth.weights[rows]
    if answers.probabilities is not None:
        state["probabilities"] = answers.probabilities[rows].astype(np.float32)
    return state


def _load_held_out(state: State, task: Task) -> tuple[Target, Estimate]:
    if task.has_classes:
        truth = stored_indexes(state, "truth", task.class_count, None)
        answers = stored_indexes(state, "answers", task.class_count, len(truth), start=REJECTED)
    else:
        truth = stored_numbers(state, "truth", None)
        answers = stored_numbers(state, "answers", len(truth))
    weights = None
    if "weights" in state:
        weights = stored_numbers(state, "weights", len(truth))
        require((weights > 0).all(), "weights")
    probabilities = None
    if "probabilities" in state:
        probabilities = stored_array(state, "probabilities", np.float32, len(truth), task.class_count)
        require(((probabilities >= 0) & (probabilities <= 1)).all(), "probabilities")
    require(len(truth), "held-out rows")
    return Target(truth, task, weights=weights), Estimate(answers, probabilities)
