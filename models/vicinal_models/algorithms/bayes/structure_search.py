"""Learning a network's graph by hill climbing on BIC. A *family* is one variable with its parents."""

import bisect
import graphlib
import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.bayes.counting import DiscreteRows, count_log_count
from vicinal_models.algorithms.bayes.elimination_plan import MAX_WORK, EliminationPlan, Parents
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import parallel_map
from vicinal_models.core.errors import InputError

_MAX_COLUMNS = 300
_MAX_FAMILY_CELLS = 2**18
# With more rows than this, counting a family takes long enough to be worth a thread.
_MAX_SERIAL_ROWS = 50_000
# The climb stops when no move gains more than this for each row.
_MIN_GAIN = 1e-10
# Gains for each row are rounded to so many decimals, so that the first of several equal moves is taken.
_GAIN_DECIMALS = 11

# Takes a variable and its sorted parents.
FamilyScore = Callable[[int, tuple[int, ...]], float]


class SearchedGraphs(NamedTuple):
    """The results of the two climbs."""

    # From no edges.
    unconstrained: Parents
    # From naive Bayes, whose edges it keeps.
    augmented: Parents


def search_graphs(rows: DiscreteRows, max_parents: int, report_step: Callable[[], None]) -> SearchedGraphs:
    """Climb from two starts, and return the last graph of each climb whose inference is within `MAX_WORK`."""
    variable_count = len(rows.sizes)
    if variable_count - 1 > _MAX_COLUMNS:
        raise InputError(f"A structure is learned for at most {_MAX_COLUMNS} columns. Use 'tan'.")
    score = _bic_scorer(rows, max_parents)

    def climb_from(fixed_edges: Array) -> Parents:
        graphs = _HillClimb(fixed_edges, rows, score, report_step).run()
        return _last_tractable(graphs, rows.sizes)

    no_edges = np.zeros((variable_count, variable_count), bool)
    naive_edges = no_edges.copy()
    naive_edges[-1, :-1] = True
    return SearchedGraphs(climb_from(no_edges), climb_from(naive_edges))


def _bic_scorer(rows: DiscreteRows, max_parents: int) -> FamilyScore:
    """Make the function that gives a family's term of BIC. Higher is better, and a missing value counts as a state."""
    log_total_weight = math.log(max(float(rows.weights.sum()), 2))
    state_counts = []
    for size, states in zip(rows.sizes, rows.states, strict=True):
        has_missing = (states == size).any()
        state_counts.append(size + 1 if has_missing else size)

    @cache
    def score(child: int, parents: tuple[int, ...]) -> float:
        family = (*parents, child)
        cells = math.prod(rows.sizes[variable] + 1 for variable in family)
        if len(parents) > max_parents or cells > _MAX_FAMILY_CELLS:
            # A variable that is too large even alone must still have a finite score.
            return -math.inf if parents else 0.0
        counts = rows.contingency_table(family)
        log_likelihood = count_log_count(counts).sum() - count_log_count(counts.sum(axis=-1)).sum()
        free_parameters = (state_counts[child] - 1) * math.prod(state_counts[parent] for parent in parents)
        return log_likelihood - free_parameters * log_total_weight / 2

    return score


class _EdgeMove(NamedTuple):
    """One step of a climb. It reverses the edge from parent to child, or else toggles it: adds it or removes it."""

    parent: int
    child: int
    is_reversal: bool
    gain: float


class _HillClimb:
    """A greedy search that adds, removes or reverses one edge at a time. Its matrices are indexed [parent, child]."""

    def __init__(
        self, fixed_edges: Array, rows: DiscreteRows, score: FamilyScore, report_step: Callable[[], None]
    ) -> None:
        """Start from the fixed edges, which no move may change."""
        self._fixed_edges = fixed_edges
        self._score = score
        self._report_step = report_step
        self._total_weight = float(rows.weights.sum())
        self._is_parallel = len(rows.weights) > _MAX_SERIAL_ROWS
        self._edges = fixed_edges.copy()
        # What toggling each edge would add to the score.
        self._gains = np.zeros(fixed_edges.shape)

    def run(self) -> list[Parents]:
        """Climb to a local maximum, and return every graph on the way."""
        for child in range(len(self._edges)):
            self._update_gains(child)
        graphs: list[Parents] = []
        while True:
            graph = [np.flatnonzero(is_parent).tolist() for is_parent in self._edges.T]
            graphs.append(graph)
            move = self._best_move(graph)
            if move.gain <= _MIN_GAIN * self._total_weight:
                return graphs
            self._toggle(move.parent, move.child)
            if move.is_reversal:
                self._toggle(move.child, move.parent)

    def _best_move(self, graph: Parents) -> _EdgeMove:
        """Find the move with the highest gain, of those that make no cycle."""
        has_path = _paths(graph)
        toggle_gains = np.where(has_path.T, -np.inf, self._gains)
        # Reversing an edge makes a cycle if a longer path also leads from its parent to its child.
        has_longer_path = self._edges.astype(np.float32) @ has_path.astype(np.float32) > 0
        reversal_gains = np.where(self._edges & ~has_longer_path, self._gains + self._gains.T, -np.inf)
        gains = np.array([toggle_gains, reversal_gains])
        best = np.argmax(np.round(gains / self._total_weight, _GAIN_DECIMALS))
        layer, parent, child = np.unravel_index(best, gains.shape)
        return _EdgeMove(int(parent), int(child), is_reversal=bool(layer == 1), gain=gains.flat[best])

    def _toggle(self, parent: int, child: int) -> None:
        self._edges[parent, child] = not self._edges[parent, child]
        self._update_gains(child)

    def _update_gains(self, child: int) -> None:
        """Work out the gains of the edges into one variable. No other gain depends on that variable's parents."""
        parents = set(np.flatnonzero(self._edges[:, child]).tolist())

        def score_if_toggled(other: int) -> float:
            if other == child:
                return -math.inf
            return self._score(child, tuple(sorted(parents ^ {other})))

        variables = range(len(self._edges))
        if self._is_parallel:
            scores = parallel_map(score_if_toggled, variables)
        else:
            scores = [score_if_toggled(other) for other in variables]
        # Between two families that are both too large, the gain is NaN.
        with np.errstate(invalid="ignore"):
            gains = np.array(scores) - self._score(child, tuple(sorted(parents)))
        self._gains[:, child] = np.where(self._fixed_edges[:, child] | np.isnan(gains), -np.inf, gains)
        self._report_step()


def _paths(parents: Parents) -> Array:
    """Return whether a path leads from each variable to each other, as booleans indexed [from, to]."""
    ancestors = np.zeros((len(parents), len(parents)), bool)
    for child in graphlib.TopologicalSorter(dict(enumerate(parents))).static_order():
        for parent in parents[child]:
            ancestors[child] |= ancestors[parent]
            ancestors[child, parent] = True
    return ancestors.T


def _last_tractable(graphs: list[Parents], sizes: list[int]) -> Parents:
    """Return the last graph of a climb whose inference is within the limit, taking the work to grow along the way."""

    def work(graph: Parents) -> int:
        return EliminationPlan.greedy(graph, sizes).work

    if work(graphs[-1]) <= MAX_WORK:
        return graphs[-1]
    tractable_count = bisect.bisect(graphs, MAX_WORK, key=work)
    return graphs[max(tractable_count - 1, 0)]
