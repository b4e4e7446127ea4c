"""Decision trees and their ensembles.

The algorithms are in this folder. What they share is in four packages, none of which knows any algorithm:

- `form/`: how trees are stored, written and pruned. The other three build on it.
- `growing/`: the engine that grows the trees of `cart`, `id3` and `random_forest`.
- `prediction/`: the predictor for any stored trees, whoever grew them, and its feature contributions.
- `text/`: a single tree as rules, decision paths and Graphviz text.

`chaid` and `boosting` bin their numbers with `features/binning.py`. Only `boosting_lightgbm.py` knows LightGBM.
"""
