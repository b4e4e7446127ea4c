"""A network's graph, as each variable's parents: from a caller's edges, as an augmented tree, or by search."""

import bisect
import graphlib
import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from vicinal_models.algorithms.bayes.elimination import MAX_WORK, Parents, Plan
from vicinal_models.algorithms.bayes.pairs import PairCounts
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import parallel_map
from vicinal_models.core.errors import InputError, quote, suggest
from vicinal_models.features.binning import Bins

MAX_COLUMNS_TO_SEARCH = 300

_LARGEST_FAMILY = 2**18


def from_edges(edges: Sequence[tuple[str, str]], names: Sequence[str]) -> Parents:
    places = {name: place for place, name in enumerate(names)}
    parents: list[set[int]] = [set() for _ in names]
    for edge in edges:
        for name in edge:
            if name not in places:
                reason = f"`structure` names {quote(name)}, which is neither a feature nor the target."
                raise InputError(f"{reason} {suggest(name, names)}", name)
        parents[places[edge[1]]].add(places[edge[0]])
    if loop := cycle(parents):
        path = " -> ".join(quote(names[place]) for place in loop)
        raise InputError(f"`structure` has a cycle: {path}. Remove or reverse one of its edges.")
    return [sorted(own) for own in parents]


def cycle(parents: Sequence[Sequence[int] | set[int]]) -> list[int]:
    try:
        graphlib.TopologicalSorter(dict(enumerate(parents))).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def _x_log_x(counts: Array) -> Array:
    return counts * np.log(counts + (counts == 0))


def augmented_tree(bins: Bins, pairs: PairCounts) -> Parents:
    """Friedman, Geiger and Goldszmidt (1997): the spanning tree of most information given the class.

    A column that is not paired depends on the class alone.
    """
    parents = [[len(bins.sizes)] for _ in bins.sizes]
    for parent, child in _spanning_tree(pairs.bins, pairs.counts) if pairs.places else []:
        parents[pairs.places[child]].insert(0, pairs.places[parent])
    return [*parents, []]


def _spanning_tree(bins: Bins, pairs: Array) -> list[tuple[int, int]]:
    """Its edges, grown from the first column by Prim's method. Of equal links, the earliest column's is taken."""
    starts, width = bins.starts[:-1], len(bins.sizes)
    one_side = np.add.reduceat(pairs, starts, axis=2)
    margins = np.add.reduceat(_x_log_x(one_side).sum(axis=0), starts)
    joint = np.add.reduceat(np.add.reduceat(sum(map(_x_log_x, pairs)), starts), starts, axis=1)
    information = joint - margins - margins.T + _x_log_x(np.add.reduceat(one_side, starts, axis=1)).sum(axis=0)
    information = np.round(information / max(one_side.sum(axis=(0, 1)).max() / width, 1e-300), 10)
    edges, is_linked = [], np.zeros(width, bool)
    best, source, newest = np.full(width, -np.inf), np.zeros(width, int), 0
    for _ in range(width - 1):
        is_linked[newest] = True
        source = np.where(information[newest] > best, newest, source)
        best = np.where(is_linked, -np.inf, np.maximum(best, information[newest]))
        newest = int(np.argmax(best))
        edges.append((int(source[newest]), newest))
    return edges


def family_counts(states: Array, variables: Sequence[int], sizes: Sequence[int], weights: Array) -> Array:
    """With an axis for each variable, whose last entry is for a missing value."""
    shape = [sizes[variable] + 1 for variable in variables]
    return _tally(states, np.array(variables), np.array(shape), weights).reshape(shape)


@kernel
def _tally(states: Array, variables: Array, shape: Array, weights: Array) -> Array:
    counts, cells = np.zeros(shape.prod()), np.empty(1024, np.int32)
    for chunk in range(0, len(weights), len(cells)):
        count = min(len(cells), len(weights) - chunk)
        cells[:] = 0
        for axis in range(len(variables)):
            own, size = states[variables[axis], chunk:], np.int32(shape[axis])
            for at in range(count):
                cells[at] = cells[at] * size + own[at]
        some = weights[chunk:]
        for at in range(count):
            counts[np.uint32(cells[at])] += some[at]
    return counts


def searched(
    states: Array, sizes: list[int], weights: Array, most_parents: int, tick: Callable[[], None]
) -> tuple[Parents, Parents]:
    """Hill climbing on BIC, by adding, removing or reversing one edge. A gap counts as a state here.

    It climbs twice: from no edges; and from naive Bayes, whose edges stay. Each result is the last graph on
    the way whose inference is within the limit.
    """
    count, total = len(sizes), float(weights.sum())
    if count > MAX_COLUMNS_TO_SEARCH + 1:
        raise InputError(f"A structure is learned for at most {MAX_COLUMNS_TO_SEARCH} columns. Use 'tan'.")
    kinds = [size + bool((own == size).any()) for size, own in zip(sizes, states, strict=True)]

    @cache
    def score(child: int, parents: tuple[int, ...]) -> float:
        if len(parents) > most_parents or math.prod(sizes[each] + 1 for each in (*parents, child)) > _LARGEST_FAMILY:
            return -math.inf if parents else 0.0
        counts = family_counts(states, (*parents, child), sizes, weights)
        free = (kinds[child] - 1) * math.prod(kinds[each] for each in parents)
        fit = _x_log_x(counts).sum() - _x_log_x(counts.sum(axis=-1)).sum()
        return fit - free * math.log(max(total, 2)) / 2

    naive = np.zeros((count, count), bool)
    naive[-1, :-1] = True
    climbs = [_climb(fixed, score, total, len(weights) > 50_000, tick) for fixed in (np.zeros_like(naive), naive)]
    return _last_within_limit(climbs[0], sizes), _last_within_limit(climbs[1], sizes)


def _climb(
    fixed: Array, score: Callable[[int, tuple[int, ...]], float], total: float, is_large: bool, tick: Callable[[], None]
) -> list[Parents]:
    count = len(fixed)
    edges, gains = fixed.copy(), np.zeros((count, count))

    def rescore(child: int) -> None:
        """`gains[parent, child]` is what adding that edge, or removing it, would gain."""
        own = set(np.flatnonzero(edges[:, child]).tolist())

        def toggled(other: int) -> float:
            return -math.inf if other == child else score(child, tuple(sorted(own ^ {other})))

        scores = parallel_map(toggled, range(count)) if is_large else list(map(toggled, range(count)))
        with np.errstate(invalid="ignore"):
            changes = np.array(scores) - score(child, tuple(sorted(own)))
        gains[:, child] = np.where(fixed[:, child] | np.isnan(changes), -np.inf, changes)
        tick()

    for child in range(count):
        rescore(child)
    graphs: list[Parents] = []
    while True:
        graphs.append([np.flatnonzero(column).tolist() for column in edges.T])
        reaches = _descendants(graphs[-1])
        has_detour = edges.astype(np.float32) @ reaches.astype(np.float32) > 0
        moves = np.array([np.where(reaches.T, -np.inf, gains), np.where(edges & ~has_detour, gains + gains.T, -np.inf)])
        # Rounded, so that of equal moves the first is taken.
        reverses, parent, child = map(int, np.unravel_index(np.argmax(np.round(moves / total, 11)), moves.shape))
        if moves[reverses, parent, child] <= 1e-10 * total:
            return graphs
        edges[parent, child] ^= True
        edges[child, parent] |= bool(reverses)
        for changed in (child, parent)[: 1 + reverses]:
            rescore(changed)


def _last_within_limit(graphs: list[Parents], sizes: list[int]) -> Parents:
    if Plan.of(graphs[-1], sizes).work <= MAX_WORK:
        return graphs[-1]
    return graphs[max(bisect.bisect(graphs, MAX_WORK, key=lambda graph: Plan.of(graph, sizes).work) - 1, 0)]


def _descendants(parents: Parents) -> Array:
    """[a, b] says whether a path leads from a to b."""
    ancestors = np.zeros((len(parents), len(parents)), bool)
    for child in graphlib.TopologicalSorter(dict(enumerate(parents))).static_order():
        for parent in parents[child]:
            ancestors[child] |= ancestors[parent]
            ancestors[child, parent] = True
    return ancestors.T
