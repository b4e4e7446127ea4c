"""Exact nearest-neighbour search, and the algorithms that are built on it: `knn`, `local_linear` and `dann`.

From the bottom up:

- `indexes/` finds the nearest *points*, by a kd-tree or by a scan.
- `metrics/` turns a table's rows into points, and an index's distances into those of the user's metric.
- `store/` holds a version's rows under their indexes, updates them, and maps the points that were found back to rows.
- `search.py` adds radius queries and reranking, and `voting.py` turns neighbours into answers.
- `instance_based.py` joins these into the base class of the three algorithms.

The kernels here cast many indices to `np.uint64`. An unsigned index spares Numba's test for a negative one.
"""
