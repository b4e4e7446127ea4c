"""What an index must do."""

from typing import NamedTuple, Protocol

import numpy as np

from vicinal_models.algorithms.neighbors.indexes.measure import Measure
from vicinal_models.compute.arrays import Array

# The mask of live points has so many points in each of its uint16 words.
POINTS_PER_WORD = 16
# The scan reads a whole tile's words at once, so the mask is padded to its widest tile.
_POINTS_PER_WIDEST_TILE = 32


class FoundPoints(NamedTuple):
    """The points that a search found. Those of its query i are `starts[i]` to `starts[i + 1]`, nearest first."""

    # int64 of (queries + 1,).
    starts: Array
    # int32 and float64. Both may have unused entries after the last query's.
    points: Array
    distances: Array


class Index(Protocol):
    """An exact index of `points[members]`.

    Building it may reorder `members` in place. From then on, a point is known by its position in `members`.
    """

    def __init__(self, points: Array, members: Array, measure: Measure) -> None: ...

    def search_order(self, queries: Array) -> Array:
        """Return the order in which a batch of queries is quickest to search."""

    def max_chunk_size(self, query_count: int, k: int, threads: int) -> int:
        """Return the most queries of a batch that a thread should take at a time."""

    def chunk_unit(self, k: int) -> int:
        """Return the fewest queries that are worth searching together."""

    def search(self, live: Array, queries: Array, order: Array, k: int, limits: Array) -> FoundPoints:
        """Find the k nearest points to each of `queries[order]`, and all that tie with the k-th.

        Only the points whose bit is set in the mask `live` count. `limits` has a distance for each entry of `order`,
        which may be infinite, beyond which points may be left out. So that ties cannot exhaust memory, the search
        may answer only the first few queries, but it answers at least one.
        """

    def distances_to_all(self, query: Array) -> Array:
        """Return one query's distance to every point, perhaps with padding after them."""

    def coordinates(self, points: Array) -> Array:
        """Return a copy of some points' coordinates."""


def live_mask(is_live: Array) -> Array:
    """Pack a boolean for each point into the bit mask that `Index.search` takes. Its padding bits are clear."""
    tile_count = -(-len(is_live) // _POINTS_PER_WIDEST_TILE)
    mask = np.zeros(tile_count * _POINTS_PER_WIDEST_TILE // POINTS_PER_WORD, np.uint16)
    packed = np.packbits(is_live, bitorder="little")
    mask.view(np.uint8)[: len(packed)] = packed
    return mask


def live_points(mask: Array) -> Array:
    """Return the points whose bit is set."""
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little"))


def without_points(mask: Array, points: Array) -> Array:
    """Return a copy of a mask in which some points' bits are clear."""
    bits = (1 << (points % POINTS_PER_WORD)).astype(np.uint16)
    result = mask.copy()
    np.bitwise_and.at(result, points // POINTS_PER_WORD, ~bits)
    return result
