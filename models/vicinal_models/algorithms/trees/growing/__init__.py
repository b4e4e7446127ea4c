"""The engine that grows one tree, depth first, for `cart`, `id3` and `random_forest`.

`ranks.py` replaces each value by its rank, once for all the trees. At each node, `splitter.py` tries some columns. For
a column, it gives every row a *key*, a whole number held as a float: the row's rank, or its category's position in some
order (`categories.py`). A *cut* is a threshold on the keys: rows with keys up to it go left. `vector_search.py` or
`sorted_search.py` finds the cut with the best score (`impurity.py`). `grower.py` then partitions the node's rows, and
`output.py` writes the node in the stored form.

Two idioms keep the inner loops quick. An index is cast to `np.uint64` so that Numba does not check it for being
negative. *Branchless compaction* filters a list with no branch to mispredict: every item is written at the end of the
output, whose length then grows by `int(keep)`.
"""
