"""The predictor for any stored trees.

Loading lays the trees out for speed (`nodes.py`, `node_values.py` and `tops.py`). `predictor.py` then takes a batch
through each tree in two stages: a *sweep* of the top of the tree, for 64 rows at once in vectors (`sweep.py`), and a
*walk* of each row from there to its leaf (`walk.py`). `contributions.py` explains predictions from the same layout.
"""
