"""What the algorithms that answer from stored rows have in common."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.base import Algorithm
from vicinal_models.algorithms.capabilities import MAX_K, EvidenceSource, Matches, Searchable
from vicinal_models.algorithms.neighbors import lists, voting
from vicinal_models.algorithms.neighbors.cases import Cases, Nearest, Use
from vicinal_models.algorithms.neighbors.evidence import voters
from vicinal_models.algorithms.neighbors.index import IndexName, choose_index
from vicinal_models.algorithms.neighbors.measure import SQUARES
from vicinal_models.algorithms.neighbors.space import Space
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import parallel_for
from vicinal_models.core.errors import InputError, TooFewRows, require
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import Task
from vicinal_models.data.batches import Batch
from vicinal_models.data.sampling import NO_TAGS, evenly_spaced, shuffled_order
from vicinal_models.features.distance_scaling import DistanceScaling
from vicinal_models.features.scaling import Scale

Count = Annotated[int, Field(ge=1, le=MAX_K)]

_NO_PROBABILITIES = np.empty((0, 0))
_MOST_LOCAL_COLUMNS = 256
_USUAL_IN_RADIUS = 64
_CELLS_AT_ONCE = 2**18


class SearchParameters(Parameters):
    scale: Scale = Field("auto", description="How numeric columns are made comparable. Auto is usually standard.")
    index: Literal["auto", "kdtree", "scan"] = Field(
        "auto", description="How neighbours are found. Both ways are exact; auto takes the quicker."
    )


P = TypeVar("P", bound=SearchParameters)


class LeftOut(NamedTuple):
    """For stored rows that are left out in turn: each one's target, and how many rows its record has."""

    targets: Array
    copies: Array


def fitting_k(params: Parameters, k: int, rows: int) -> int:
    """A k that was given must fit the rows, and the default shrinks."""
    if k > rows and "k" in params.model_fields_set:
        raise TooFewRows(f"k is {k}, but there are only {rows} rows. Lower k, or add rows.")
    return min(k, rows)


def fit_local_method(algorithm: str, params: SearchParameters, table: Table, k: int, searched: int) -> Fitted:
    """For the algorithms that search by Euclidean distance, and then solve a system for each query."""
    if (width := sum(column.kind != "categorical" for column in table.columns)) > _MOST_LOCAL_COLUMNS:
        raise InputError(f"{algorithm} takes at most {_MOST_LOCAL_COLUMNS} numeric columns, not {width}.")
    scale = "standard" if params.scale == "auto" else params.scale
    state: State = {"scaling": DistanceScaling.fit(table, scale)._asdict(), "scaled_by_default": params.scale == "auto"}
    index = settle_index(params, Space(table.columns, state), table, searched)
    settled = {"k": fitting_k(params, k, len(table.values)), "scale": scale, "index": index}
    return Fitted(params.model_copy(update=settled), state, {"index": index})


def settle_index(params: SearchParameters, space: Space, table: Table, k: int) -> IndexName:
    if params.index == "scan" and space.measure.form != SQUARES:
        raise InputError(f"The scan cannot search by the {space.metric} distance. Leave `index` out.")
    if params.index != "auto":
        return params.index

    def sample(size: int) -> Array:
        return space.points(table.values[evenly_spaced(shuffled_order(table.values, NO_TAGS), size)])

    return choose_index(sample, len(table.values), space.measure, k)


class CaseBased(Algorithm[P], Searchable, EvidenceSource):
    """Its training rows are stored for it, and come back to it as `state["cases"]`.

    A subclass that sets `shortlist` has a distance of its own, `_measure_again`, which it takes on that many
    of the index's nearest.
    """

    details_without_rows: ClassVar[tuple[str, ...]] = ("index",)
    task: Task
    shortlist = 0
    k: int
    rule = voting.UNIFORM

    def _open(self, space: Space, index: str, classes: int, state: State) -> None:
        require(index == "kdtree" or (index == "scan" and space.measure.form == SQUARES), "parameters")
        self._scaled_by_default = bool(state.get("scaled_by_default"))
        self._use(Cases.of(state["cases"], space, index, classes))  # type: ignore[arg-type]

    def _use(self, cases: Cases) -> None:
        self.cases = cases
        self._precedence = np.argsort(np.argsort(-cases.class_counts, kind="stable"))

    def stored_rows(self) -> Cases:
        return self.cases

    def default_k(self) -> int:
        return self.k

    def search(self, table: Table, k: int, radius: float | None, with_rows: bool) -> Matches:
        # Where it can, the search writes the ids themselves, which saves looking them up.
        as_ids = not (with_rows or self.shortlist or self.cases.has_text_ids)
        counts = None
        truncated = None
        if radius is None:
            found = self.nearest(table.values, k, as_ids=as_ids)
        else:
            found, truncated = self.within(table.values, radius, k, as_ids=as_ids)
            counts = found.counts
        ids = found.keys if as_ids else self.cases.ids_of(found.keys)
        rows = self.cases.take(found.keys.ravel()) if with_rows else None
        return Matches(ids, found.distances, found.targets, counts, truncated, rows)

    def with_batch(self, batch: Batch, old_class_indices: Array, task: Task) -> Self:
        other = copy.copy(self)
        other.task = task
        other._use(self.cases.changed(batch, old_class_indices, task.class_count))
        return other

    def predict(self, table: Table, probabilities: bool) -> Estimate:
        points = self.cases.space.points(table.values)
        if not self.task.class_count:
            means = np.empty(len(points))
            self.neighbourhoods(points, self.k, voting.average, self.k, self.rule, means)
            return Estimate(means)
        winners = np.empty(len(points), np.int32)
        shares = np.zeros((len(points), self.task.class_count)) if probabilities else _NO_PROBABILITIES
        self.neighbourhoods(points, self.k, voting.vote, self.k, self.rule, self._precedence, winners, shares)
        return Estimate(winners, shares if probabilities else None)

    def evidence(
        self, table: Table, labels: Array | None, columns: Sequence[Column], target: Target
    ) -> list[dict[str, Any]]:
        return voters(self, table.values, target, MAX_K)

    def predict_each_k(
        self, values: Array, ks: Sequence[int], probabilities: bool, left_out: LeftOut | None = None
    ) -> list[Estimate]:
        """The answers for several k, from one search. With `left_out`, the rows are stored ones, each left out."""
        answers = np.empty((len(ks), len(values)), np.int32 if self.task.class_count else np.float64)
        shares = np.zeros((len(ks), len(values) * probabilities, self.task.class_count))

        def use(queries: Array, which: Array, *found: Array) -> None:
            which = queries[which]
            if left_out is not None:
                found = lists.without_own_rows(which, *found, *left_out)
            for k, answer, share in zip(ks, answers, shares, strict=True):
                if self.task.class_count:
                    voting.vote(which, *found, k, self.rule, self._precedence, answer, share)
                else:
                    voting.average(which, *found, k, self.rule, answer)

        points = self.cases.space.points(values)
        if left_out is None:
            self.neighbourhoods(points, max(ks), partial(use, np.arange(len(points))))
        else:
            # A search must reach past a row's copies. Rows with about as many share one, so that few reach far.
            reaches = 2 ** np.ceil(np.log2(left_out.copies)).astype(int)
            for reach in np.unique(reaches).tolist():
                queries = np.flatnonzero(reaches == reach)
                self.neighbourhoods(points[queries], max(ks) + reach, partial(use, queries))
        return [
            Estimate(answer, share if probabilities else None) for answer, share in zip(answers, shares, strict=True)
        ]

    def neighbourhoods(self, points: Array, k: int, use: Use, *arguments: Any) -> None:
        if k > MAX_K + 1:
            self.cases.everything(points, use, *arguments)
        elif not self.shortlist:
            self.cases.neighbourhoods(points, k, use, *arguments)
        else:

            def vote(start: int, found: Nearest) -> None:
                count, size = found.keys.shape
                which, starts = np.arange(start, start + count), np.arange(count + 1) * size
                each = np.arange(count * size, dtype=np.int32)
                use(which, starts, each, found.distances.ravel(), NO_TAGS, found.targets.ravel(), *arguments)

            self._shortlisted(points, k, vote)

    def nearest(self, values: Array, k: int, *, as_ids: bool) -> Nearest:
        """As `Cases.nearest`, but by this algorithm's own distance. `as_ids` is only for one with no shortlist."""
        points = self.cases.space.points(values)
        if not self.shortlist:
            return self.cases.nearest(points, k, as_ids=as_ids)
        shape, kind = (len(points), k), np.int32 if self.task.class_count else np.float64
        result = Nearest(np.empty(shape, np.int64), np.empty(shape), np.empty(shape, kind), np.full(len(points), k))

        def keep(start: int, found: Nearest) -> None:
            for array, part in zip(result[:3], found, strict=False):
                array[start : start + len(part)] = part[:, :k]

        self._shortlisted(points, k, keep)
        return result

    def within(self, values: Array, radius: float, most: int, *, as_ids: bool) -> tuple[Nearest, Array]:
        """Each query's nearest rows within a radius, one query after another; and whether it had more than `most`."""
        self._check_radius()
        points, which = self.cases.space.points(values), np.arange(len(values))
        counts, parts = np.zeros(len(values), np.int32), []
        # Room for the most that each query might have is costly, so it is given only to those that need it.
        for room in sorted({min(_USUAL_IN_RADIUS, most + 1), most + 1}):
            found = self.cases.nearest(points[which], room, radius, as_ids=as_ids)
            counts[which], is_done = found.counts, (found.counts < room) | (room > most)
            queries, ranks = np.nonzero(np.arange(room) < (np.minimum(found.counts, most) * is_done)[:, None])
            parts.append((which[queries], *(array[queries, ranks] for array in found[:3])))
            which = which[~is_done]
        queries, keys, distances, targets = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        order = np.argsort(queries, kind="stable")
        return Nearest(keys[order], distances[order], targets[order], np.minimum(counts, most)), counts > most

    def _check_radius(self) -> None:
        if self.shortlist:
            raise InputError("This model measures only a shortlist of rows, so it cannot answer for a radius.")
        if self._scaled_by_default:
            raise InputError(
                "This model's columns were scaled by default, so a radius would not be in your units. "
                "Train it with `scale` set: 'none' for your own units, or 'standard' for standard deviations."
            )

    def _shortlisted(self, points: Array, k: int, use: Callable[[int, Nearest], None]) -> None:
        size = min(max(self.shortlist, k), self.cases.count)
        step = max(1, _CELLS_AT_ONCE // (size * points.shape[1]))

        def work(start: int, stop: int) -> None:
            handles, _, targets, counts = self.cases.nearest(points[start:stop], size)
            distances = np.empty(handles.shape)
            for at in range(0, stop - start, step):
                some = slice(at, at + step)
                candidates = self.cases.points_of(handles[some])
                distances[some] = self._measure_again(points[start:stop][some], candidates, targets[some])
            # NaN comes only of overflow, far beyond the data.
            distances[np.isnan(distances)] = np.inf
            order = np.argsort(distances, axis=1, kind="stable")
            use(start, Nearest(*(np.take_along_axis(each, order, 1) for each in (handles, distances, targets)), counts))  # type: ignore[call-arg]

        parallel_for(work, len(points), 48)

    def _measure_again(self, points: Array, candidates: Array, targets: Array) -> Array:
        """From each point to its candidates, which are (points, shortlist, columns) and nearest first."""
        raise NotImplementedError


def tricube(distances: Array, reach: Array) -> Array:
    """Weights that fall smoothly from 1 to 0 at `reach`."""
    with np.errstate(all="ignore"):
        return np.where(distances < reach, (1 - (distances / reach) ** 3) ** 3, 0)
