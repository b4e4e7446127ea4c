"""The parameters that all the neighbour algorithms have, and how their automatic values are resolved."""

from typing import Annotated, Literal

from pydantic import Field

from vicinal_models.algorithms.capabilities import MAX_K
from vicinal_models.algorithms.neighbors.indexes.choice import IndexName, can_scan, choose_index
from vicinal_models.algorithms.neighbors.metrics.space import MetricSpace
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, TooFewRows
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.table import Table
from vicinal_models.data.sampling import evenly_spaced, shuffled_order
from vicinal_models.features.scaling import Scale

Count = Annotated[int, Field(ge=1, le=MAX_K)]


class NeighborParameters(Parameters):
    """The base class of the neighbour algorithms' parameters."""

    scale: Scale = Field("auto", description="How numeric columns are made comparable. Auto is usually standard.")
    index: Literal["auto", "kdtree", "scan"] = Field(
        "auto", description="How neighbours are found. Both indexes are exact, and auto chooses the quicker."
    )


def resolve_k(params: NeighborParameters, k: int, rows: int) -> int:
    """Return a k that there are enough rows for. The default shrinks, and a k that the user gave is refused."""
    if k > rows and "k" in params.model_fields_set:
        raise TooFewRows(f"k is {k}, but there are only {rows} rows. Lower k, or add rows.")
    return min(k, rows)


def resolve_index(params: NeighborParameters, space: MetricSpace, table: Table, k: int) -> IndexName:
    """Return the index that the user asked for, or else the quicker one for searches of k rows."""
    if params.index == "scan" and not can_scan(space.measure):
        raise InputError(f"The scan cannot search by the {space.metric} distance. Leave `index` out.")
    if params.index != "auto":
        return params.index

    def take_sample(size: int) -> Array:
        rows = evenly_spaced(shuffled_order(table.values), size)
        return space.to_points(table.values[rows])

    return choose_index(take_sample, len(table), space.measure, k)
