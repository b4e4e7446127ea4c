"""The settings of the growing engine."""

from typing import NamedTuple


class GrowthSettings(NamedTuple):
    """How a tree is grown. The default impurity is Gini, or squared error for regression."""

    is_regression: bool
    # How many columns each node draws: scikit-learn's `max_features`.
    columns_per_split: int
    # The fewest rows in a leaf.
    min_rows: int
    max_depth: int
    uses_entropy: bool = False
    # If off, columns are compared by a sample of their cuts, and only the winner's cut is refined.
    is_exact: bool = True
    # Whether a categorical split has a branch for each category, as in ID3, and not two subsets. It needs entropy.
    is_multiway: bool = False
    # Whether columns are compared by their gain ratios, as in C4.5. It needs entropy.
    uses_gain_ratio: bool = False
