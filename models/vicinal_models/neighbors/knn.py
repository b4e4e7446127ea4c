"""k-nearest neighbours."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from vicinal_models.base import Algorithm, Context, Estimate, Fitted, Found, Parameters
from vicinal_models.kernels import Array
from vicinal_models.neighbors import voting
from vicinal_models.neighbors.index import Index, Metric
from vicinal_models.problems import TooFewRows, require
from vicinal_models.scaling import Scale, Scaling
from vicinal_models.schema import LARGEST, Column, Table, Target
from vicinal_models.state import State, stored_array

_NO_PROBABILITIES = np.empty((0, 0))


class KnnParameters(Parameters):
    k: int = Field(5, ge=1, le=10_000, description="How many neighbours answer. The default shrinks to fit.")
    weights: Literal["uniform", "distance"] = Field(
        "uniform", description="Whether neighbours count equally, or by 1 / distance."
    )
    metric: Metric = Field("euclidean", description="How columns add up to a distance.")
    scale: Scale = Field("auto", description="How numeric columns are made comparable. Auto is standard.")


class Knn(Algorithm[KnnParameters]):
    """The vote, or the mean, of the nearest training rows. The search is exact."""

    name = "knn"
    tasks = ("classification", "regression")
    capabilities = ("neighbors",)
    Params = KnnParameters

    @classmethod
    def fit(cls, params: KnnParameters, table: Table, target: Target, context: Context) -> Fitted:
        rows = len(table.values)
        if params.k > rows and "k" in params.model_fields_set:
            raise TooFewRows(f"k is {params.k}, but there are only {rows} rows. Lower k, or add rows.")
        scale: Scale = "standard" if params.scale == "auto" else params.scale
        state = {"scaling": Scaling.fit(table, scale)._asdict(), "rows": table.values, "targets": target.values}
        return Fitted(params.model_copy(update={"k": min(params.k, rows), "scale": scale}), state, {})

    def __init__(self, params: KnnParameters, columns: Sequence[Column], classes: int, state: State) -> None:
        self._scaling = Scaling.load(state.get("scaling", {}), len(columns))
        points = self._scaling.fill(stored_array(state, "rows", np.float64, None, len(columns)))
        targets = stored_array(state, "targets", np.int32 if classes else np.float64, len(points))
        require(len(points) >= params.k and -LARGEST <= points.min() <= points.max() <= LARGEST, "rows")
        low, high = (0, classes - 1) if classes else (-LARGEST, LARGEST)
        require(low <= targets.min() <= targets.max() <= high, "targets")

        self.rows = len(points)
        self._k, self._by_distance, self._classes = params.k, params.weights == "distance", classes
        categorical = np.array([column.kind == "categorical" for column in columns])
        self._index = Index(points, self._scaling.weights, categorical, params.metric)
        self._targets = targets[self._index.rows]
        self._ballots = voting.ballots(self._index.first_slots, self._targets, classes)
        if classes:
            commonest_first = np.argsort(-np.bincount(targets, minlength=classes), kind="stable")
            self._precedence = np.argsort(commonest_first)

    def predict(self, values: Array, probabilities: bool) -> Estimate:
        queries, rule = self._scaling.fill(values), (self._ballots, self._k, self._by_distance)
        if not self._classes:
            means = np.empty(len(queries))
            self._index.search(queries, self._k, voting.average, *rule, means)
            return Estimate(means)
        winners = np.empty(len(queries), np.int32)
        shares = np.zeros((len(queries), self._classes)) if probabilities else _NO_PROBABILITIES
        self._index.search(queries, self._k, voting.vote, *rule, self._precedence, winners, shares)
        return Estimate(winners, shares if probabilities else None)

    def neighbors(self, values: Array, k: int) -> Found:
        return Found(*self._index.nearest(self._scaling.fill(values), k, self._targets))
