"""Samples of the training rows, for the estimates that need not use them all."""

from vicinal_models.compute.arrays import Array
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import evenly_spaced, shuffled_order


def canonical_order(table: Table, target: Target) -> Array:
    """Return a random order of the rows that does not depend on the order in which they came."""
    return shuffled_order(table.to_matrix(), target.stored_values())


def canonical_sample(table: Table, target: Target, size: int) -> Array:
    """Return the indices of at most `size` rows, which do not depend on the order in which the rows came."""
    return evenly_spaced(canonical_order(table, target), size)
