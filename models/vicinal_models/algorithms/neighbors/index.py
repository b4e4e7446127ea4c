"""The two indexes behind one face, and the rule that chooses between them."""

from collections.abc import Callable
from typing import Literal, Protocol

import numpy as np

from vicinal_models.algorithms.neighbors import kdtree_build, kdtree_search
from vicinal_models.algorithms.neighbors.measure import SQUARES, Measure
from vicinal_models.algorithms.neighbors.scan import Scan
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.simd import WIDTH

IndexName = Literal["kdtree", "scan"]

NO_LIMITS = np.empty(0)
_NANOSECONDS_PER_PIECE = 1_000_000


class Index(Protocol):
    """Built on `points[members]`, whose order it may change. A point is then its place in `members`."""

    cost: int  # roughly, the nanoseconds that a query takes

    def __init__(self, points: Array, members: Array, measure: Measure) -> None: ...

    def order(self, queries: Array) -> Array:
        """The order in which a batch is best searched."""

    def piece(self, queries: int, k: int, threads: int) -> int:
        """How many of a batch's queries a thread should take at a time."""

    def search(self, alive: Array, queries: Array, order: Array, k: int, limits: Array) -> tuple[Array, Array, Array]:
        """For each of `queries[order]`, the k nearest points and all that tie with the last, nearest first.

        Only points whose bit is set in `alive` count. Unless `limits` is empty, it has a distance for each
        query beyond which points may be left out. Returns where each query's results start, the points, and
        their distances. So that ties cannot exhaust memory, it may stop early, but never before one query.
        """

    def to_all(self, query: Array) -> Array:
        """The distance to every point, and perhaps some more values after them."""

    def points_at(self, points: Array) -> Array:
        """The coordinates of some points."""


class KdTree:
    def __init__(self, points: Array, members: Array, measure: Measure) -> None:
        self._tree, self._router = kdtree_build.build(points, members, measure.weights, measure.caps)
        self._measure = measure
        self._arguments = (*self._tree, *measure)
        width = points.shape[1]
        self.cost = 300 + width * min(len(members), int(30 * 1.8 ** min(width, 40))) // 3

    def order(self, queries: Array) -> Array:
        return kdtree_build.nearby_order(self._router, queries)

    def piece(self, queries: int, k: int, threads: int) -> int:
        return max(1, _NANOSECONDS_PER_PIECE // (self.cost + 20 * k))

    def search(self, alive: Array, queries: Array, order: Array, k: int, limits: Array) -> tuple[Array, Array, Array]:
        return kdtree_search.search(*self._arguments, alive, queries, order, k, limits)

    def to_all(self, query: Array) -> Array:
        return kdtree_search.to_all(self._tree.blocks, False, *self._measure, query)

    def points_at(self, points: Array) -> Array:
        return self._tree.blocks[points // WIDTH, :, points % WIDTH]

    def visits(self, query: Array, k: int) -> int:
        """How many leaves and nodes a search must open."""
        distance = np.partition(self.to_all(query), k)[k]
        return int((kdtree_search.to_all(self._tree.boxes, True, *self._measure, query) <= distance).sum())


INDEXES: dict[str, type[Index]] = {"kdtree": KdTree, "scan": Scan}


def choose_index(take_sample: Callable[[int], Array], count: int, measure: Measure, k: int) -> IndexName:
    """The quicker index for `count` points. `benchmarks/index_choice.py` measures how well it chooses.

    Trees on a random sample and on an eighth of it show how many leaves a query opens, and how that grows.
    """
    width = len(measure.weights)
    if measure.form != SQUARES or width <= 5 or np.isinf(measure.caps).mean() < 0.8:
        return "kdtree"
    if count < 1024:
        return "kdtree" if width <= 16 else "scan"
    sample = take_sample(max(1024, min(8192, 2**19 // width)))
    probes, sample, k = sample[:24], sample[24:], min(k, 64)

    def visits(size: int) -> float:
        tree = KdTree(sample, np.arange(size, dtype=np.int32), measure)
        return float(np.mean([tree.visits(probe, k) for probe in probes])) + 1

    few, many = visits(len(sample) // 8), visits(len(sample))
    growth = np.clip(np.log(many / few) / np.log(8), 0, 1)
    # The growth slows as the tree deepens.
    leaves = many * (count / len(sample)) ** (growth * (0.5 + growth / 2))
    tree_nanoseconds = 300 + leaves * (12 + 3 * width)
    scan_nanoseconds = 1500 + 100 * k + count * (min(width, 64) + 4) / 90
    return "kdtree" if tree_nanoseconds < 1.3 * scan_nanoseconds else "scan"
