"""What a search needs of the thing that it fits. These are protocols because algorithms live in a higher layer."""

from collections.abc import Sequence
from typing import Any, Protocol

from vicinal_models.core.context import Context
from vicinal_models.core.failures import Failure
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target


class Predictor(Protocol):
    """A fitted model that answers for rows."""

    def predict(self, table: Table, probabilities: bool) -> Estimate: ...


class Learner(Protocol):
    """An `Algorithm` class, or a `Pipeline` around one. `Algorithm` documents the methods."""

    def fit(self, params: Any, table: Table, target: Target, context: Context) -> Fitted: ...

    def predictor(self, fitted: Fitted, table: Table, target: Target) -> Predictor: ...

    def try_candidates(
        self, candidates: Sequence[Any], table: Table, target: Target, held_out: Table, context: Context
    ) -> list[Estimate | Failure]: ...
