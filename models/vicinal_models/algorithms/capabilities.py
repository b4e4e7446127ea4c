"""Capabilities: what an algorithm can do beyond `fit` and `predict`.

An algorithm declares one by inheriting from it. Callers test for it with `isinstance` or `issubclass`, and the names
that `ListAlgorithms` shows are derived from the same classes.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import pyarrow as pa

from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.data.batches import Batch

# The most neighbours that one query can get.
MAX_K = 10_000
# The most neighbours that one row's evidence lists.
MAX_LISTED_NEIGHBORS = 100


class AcceptsWeights:
    """An algorithm whose `fit` heeds `Target.weights`. Others are refused weights, and do not ignore them."""


class AcceptsSequences:
    """An algorithm that reads a table's `SequenceBlock`."""


@runtime_checkable
class Updatable(Protocol):
    """An algorithm that learns from further rows without keeping the earlier ones."""

    @abstractmethod
    def update(self, table: Table, target: Target, old_class_indices: Array, context: Context) -> Fitted:
        """Return what a fit would be after these further rows. This predictor stays as it is.

        The rows may bring new categories and new classes. `old_class_indices` has each old class's new index.
        """


@runtime_checkable
class Generative(Protocol):
    """A classifier that models the distribution of each class's rows."""

    @abstractmethod
    def log_likelihoods(self, table: Table) -> Array:
        """Return log p(row | class), as (rows, classes)."""


@runtime_checkable
class IntervalPredictor(Protocol):
    """An algorithm with a predictive distribution of its own. Other regressors get conformal intervals."""

    @abstractmethod
    def interval(self, table: Table, level: float) -> tuple[Array, Array]:
        """Return each row's lower and upper bound."""


class Additive:
    """An algorithm whose score is a sum with one term for each column, so that one perturbation explains it exactly."""


@runtime_checkable
class Explainer(Protocol):
    """An algorithm that attributes its own scores to the columns. Others are explained by perturbation."""

    @abstractmethod
    def contributions(self, table: Table, labels: Array | None) -> Array:
        """Split each row's score, for its class in `labels` if any, into (rows, columns + 1), with the base last."""


@runtime_checkable
class EvidenceSource(Protocol):
    """An algorithm that can show what an answer rests on, in its own terms: neighbours, a rule or a prototype."""

    @abstractmethod
    def evidence(
        self, table: Table, labels: Array | None, columns: Sequence[Column], target: Target
    ) -> list[dict[str, Any]]:
        """Return JSON values for each row. `target` holds the answers, and `labels` the classes being explained."""


class ExplainedByEvidence:
    """An `EvidenceSource` whose evidence is the whole explanation, as the votes of k-NN are."""


class Matches(NamedTuple):
    """The stored rows that a search found, nearest first.

    The first three are (queries, k). For a radius they are flat, and `counts` has the length of each query's run.
    """

    ids: Array
    distances: Array
    targets: Array
    counts: Array | None
    # For a radius: whether each query had more rows within it than were asked for.
    truncated: Array | None
    # The rows themselves, in the same order, if they were asked for.
    rows: Batch | None


class RowStore(Protocol):
    """The rows that a `Searchable` predictor holds."""

    count: int
    class_counts: Array

    @property
    def has_text_ids(self) -> bool: ...

    def empty_batch(self) -> Batch:
        """Return a batch with no rows, whose ids and kept columns have the stored types."""

    def serials_of(self, ids: pa.Array) -> Array:
        """Return the serial number of the row with each id, or -1 where there is none."""

    def unscaled_columns(self, table: Table) -> Array:
        """Return the indices of the columns that distances ignore, being constant in training, but vary in `table`."""


@runtime_checkable
class Searchable(Protocol):
    """An algorithm that keeps its training rows, finds the nearest of them, and takes changes to them.

    The rows are stored for it, and come back to its constructor as a `Batch` in `state["cases"]`.
    """

    @abstractmethod
    def stored_rows(self) -> RowStore: ...

    @abstractmethod
    def default_k(self) -> int:
        """Return the number of neighbours that its own predictions use."""

    @abstractmethod
    def search(self, table: Table, k: int, radius: float | None, with_rows: bool) -> Matches:
        """Find each row's k nearest stored rows, or at most k of those within `radius`."""

    @abstractmethod
    def with_batch(self, batch: Batch, old_class_indices: Array, task: Task) -> Self:
        """Return a predictor with the batch's removals and rows. This one answers as before."""


# Each name that the API lists, and the capabilities that give it.
_LISTED: dict[str, tuple[type, ...]] = {
    "neighbors": (Searchable,),
    "weights": (AcceptsWeights,),
    "likelihoods": (Generative,),
    "update": (Searchable, Updatable),
    "sequences": (AcceptsSequences,),
}


def capability_names(algorithm: type) -> tuple[str, ...]:
    """Return an algorithm's capabilities as the API lists them."""
    return tuple(name for name, capabilities in _LISTED.items() if issubclass(algorithm, capabilities))
