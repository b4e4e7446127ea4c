"""Which categorical columns have too many categories for an indicator or a count of each to be dense."""

from collections.abc import Sequence

from vicinal_models.core.schema import Column

# A column with up to this many categories never has high cardinality, and one with more than the second always has.
_ALWAYS_LOW = 64
_ALWAYS_HIGH = 256
# Of the columns in between, the smallest count as low for as long as they have no more categories than this in all.
_MOST_IN_ALL = 512


def high_cardinality(columns: Sequence[Column]) -> list[int]:
    """Return the sorted indices of the columns with many categories.

    It looks at no rows, so that every fold agrees with the final fit.
    """
    counts = {index: len(column.categories) for index, column in enumerate(columns) if column.kind == "categorical"}
    candidates = [index for index, count in counts.items() if count > _ALWAYS_LOW]
    indices = []
    total = 0
    for index in sorted(candidates, key=counts.__getitem__):
        total += counts[index]
        if counts[index] > _ALWAYS_HIGH or total > _MOST_IN_ALL:
            indices.append(index)
    return sorted(indices)
