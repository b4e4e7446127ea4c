"""Choosing the quicker index for some data. `benchmarks/index_choice.py` measures how well it chooses."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from vicinal_models.algorithms.neighbors.indexes.base import Index
from vicinal_models.algorithms.neighbors.indexes.kdtree import KdTree
from vicinal_models.algorithms.neighbors.indexes.measure import SUM_OF_SQUARES, Measure
from vicinal_models.algorithms.neighbors.indexes.scan import Scan
from vicinal_models.compute.arrays import Array

IndexName = Literal["kdtree", "scan"]
INDEXES: dict[IndexName, type[Index]] = {"kdtree": KdTree, "scan": Scan}

# The kd-tree always wins with so few columns, or with so few numeric ones, since the scan's bound ignores categories.
_FEW_COLUMNS = 5
_MIN_NUMERIC_FRACTION = 0.8
# With fewer points than the least sample, the width alone decides.
_MAX_TREE_WIDTH_FOR_FEW_POINTS = 16

_MIN_SAMPLE_POINTS = 1024
_MAX_SAMPLE_POINTS = 8192
_SAMPLE_CELLS = 2**19
_PROBE_QUERIES = 24
_MAX_PROBE_K = 64
_SUBSAMPLE_RATIO = 8
# The kd-tree is chosen unless it is estimated to be this much slower.
_TREE_PREFERENCE = 1.3


def can_scan(measure: Measure) -> bool:
    """Return whether the scan can search by a measure. The kd-tree can search by any."""
    return measure.form == SUM_OF_SQUARES


def choose_index(take_sample: Callable[[int], Array], count: int, measure: Measure, k: int) -> IndexName:
    """Return the quicker index for `count` points. `take_sample` returns a random sample of them, of a given size."""
    width = len(measure.weights)
    numeric_fraction = np.isinf(measure.caps).mean()
    if not can_scan(measure) or width <= _FEW_COLUMNS or numeric_fraction < _MIN_NUMERIC_FRACTION:
        return "kdtree"
    if count < _MIN_SAMPLE_POINTS:
        return "kdtree" if width <= _MAX_TREE_WIDTH_FOR_FEW_POINTS else "scan"

    sample_size = max(_MIN_SAMPLE_POINTS, min(_MAX_SAMPLE_POINTS, _SAMPLE_CELLS // width))
    k = min(k, _MAX_PROBE_K)
    visits = _estimate_visits(take_sample(sample_size), count, measure, k)
    tree_nanoseconds = 300 + visits * (12 + 3 * width)
    scan_nanoseconds = 1500 + 100 * k + count * (min(width, 64) + 4) / 90
    return "kdtree" if tree_nanoseconds < _TREE_PREFERENCE * scan_nanoseconds else "scan"


def _estimate_visits(sample: Array, count: int, measure: Measure, k: int) -> float:
    """Estimate how many leaves and nodes a query would open in a kd-tree of `count` points.

    Trees on the sample and on an eighth of it show that number, and the power of the size with which it grows.
    """
    probes = sample[:_PROBE_QUERIES]
    points = sample[_PROBE_QUERIES:]

    def mean_visits(size: int) -> float:
        tree = KdTree(points, np.arange(size, dtype=np.int32), measure)
        return float(np.mean([tree.count_visits(probe, k) for probe in probes])) + 1

    in_subsample = mean_visits(len(points) // _SUBSAMPLE_RATIO)
    in_sample = mean_visits(len(points))
    exponent = np.clip(np.log(in_sample / in_subsample) / np.log(_SUBSAMPLE_RATIO), 0, 1)
    # The growth slows as the tree deepens.
    damped_exponent = exponent * (0.5 + exponent / 2)
    return in_sample * (count / len(points)) ** damped_exponent
