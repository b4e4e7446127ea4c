"""What `local_linear` and `dann` share. Both search by Euclidean distance, and then solve a system for each query."""

import numpy as np

from vicinal_models.algorithms.neighbors.metrics.space import MetricSpace
from vicinal_models.algorithms.neighbors.parameters import NeighborParameters, resolve_index, resolve_k
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.features.distance_scaling import DistanceScaling

_MAX_NUMERIC_COLUMNS = 256
# Where no row lies beyond a neighbourhood, its bandwidth is so many times the distance to the farthest.
_WIDENING = 1.1


def fit_local_method(algorithm: str, params: NeighborParameters, table: Table, k: int, searched: int) -> Fitted:
    """Fit the scaling, resolve k, and choose an index for searches of `searched` rows."""
    width = sum(column.kind != "categorical" for column in table.columns)
    if width > _MAX_NUMERIC_COLUMNS:
        raise InputError(f"{algorithm} takes at most {_MAX_NUMERIC_COLUMNS} numeric columns, not {width}.")
    scale = params.with_scale_resolved().scale
    state: State = {"scaling": DistanceScaling.fit(table, scale)._asdict(), "scaled_by_default": params.scale == "auto"}
    index = resolve_index(params, MetricSpace(table.columns, state), table, searched)
    resolved = {"k": resolve_k(params, k, len(table)), "scale": scale, "index": index}
    return Fitted(params.model_copy(update=resolved), state, {"index": index})


def tricube_weights(distances: Array, size: int) -> Array:
    """Return the tricube kernel's weights for neighbourhoods of `size` rows.

    `distances` is sorted, of (queries, size + 1), or narrower if there are no more rows. The weights fall to zero at
    the first row beyond the neighbourhood, so it does not matter which row of a tie that is.
    """
    bandwidths = distances[:, -1:]
    with np.errstate(all="ignore"):
        if distances.shape[1] <= size:
            bandwidths = bandwidths * _WIDENING
        return np.where(distances < bandwidths, (1 - (distances / bandwidths) ** 3) ** 3, 0)
