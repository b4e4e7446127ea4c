"""The contract that every algorithm fulfils. CONTRIBUTING.md says how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, ClassVar, Self

import numpy as np

from vicinal_models.algorithms.capabilities import Searchable
from vicinal_models.core.context import Context
from vicinal_models.core.failures import Failure, attempt
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import Task, TaskName
from vicinal_models.data.batches import Batch
from vicinal_models.features.steps import FeatureStep

# The modules that each of the package's extras brings.
_EXTRA_MODULES = {"deep": ("jax", "optax")}


class Algorithm[P: Parameters](ABC):
    """A learning algorithm. The class method `fit` makes plain state, and an instance is a predictor made from that.

    There is no other way to a predictor, so a model answers the same before and after it is stored. What else an
    algorithm can do, it declares by inheriting from the classes in `capabilities.py`. The first line of its docstring
    is its summary in the API.
    """

    name: ClassVar[str]
    tasks: ClassVar[tuple[TaskName, ...]]
    Params: ClassVar[type[Parameters]]
    # Off for a classifier that gives only scores. They are then calibrated for it.
    has_probabilities: ClassVar[bool] = True
    # The transforms that the table goes through first. A `Searchable` algorithm has none.
    feature_steps: ClassVar[tuple[type[FeatureStep], ...]] = ()
    # The details that cannot reveal a training row. The rest need the `rows` permission, since a prototype, a rule
    # or a class's mean can be a single row.
    details_without_rows: ClassVar[tuple[str, ...]] = ()
    # Parameters that reach kernels which the defaults do not, for `vicinal compile`.
    compile_variants: ClassVar[tuple[dict[str, Any], ...]] = ()
    # How many rows `vicinal compile` needs to reach its kernels.
    compile_rows: ClassVar[int] = 400
    # The package's extra that its training needs, if any.
    extra: ClassVar[str | None] = None

    @classmethod
    @abstractmethod
    def fit(cls, params: P, table: Table, target: Target, context: Context) -> Fitted:
        """Learn from the rows, without changing them."""

    @abstractmethod
    def __init__(self, params: P, columns: Sequence[Column], task: Task, state: State) -> None:
        """Validate `state`, which may have come from any file, and get ready to predict."""

    @abstractmethod
    def predict(self, table: Table, probabilities: bool) -> Estimate:
        """Answer for each row. Several threads may call at once."""

    @classmethod
    def unavailable(cls) -> str | None:
        """Return the reason why it cannot be trained in this installation, if there is one."""
        if cls.extra is None or all(find_spec(module) for module in _EXTRA_MODULES[cls.extra]):
            return None
        command = f'pip install ".[{cls.extra}]"'
        return f"{cls.name} needs the {cls.extra} extra on the server. In a clone of Vicinal, run: {command}"

    @classmethod
    def prepare(cls, params: P, columns: list[Column], task: Task) -> tuple[P, list[Column]]:
        """Resolve the parameters that depend only on the columns, and refuse those that do not suit them.

        It runs once, before any fit, and may change the columns, such as by giving one a range.
        """
        return params, columns

    @classmethod
    def check_values(cls, params: P, table: Table) -> None:
        """Refuse values that do not suit the parameters. The rows are numbered as the caller's are."""
        return

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        """Return further details, which are worth working out for the final fit but not for each fold."""
        return {}

    @classmethod
    def try_candidates(
        cls, candidates: Sequence[P], table: Table, target: Target, held_out: Table, context: Context
    ) -> list[Estimate | Failure]:
        """Fit each candidate, and return its answers for the held-out rows or its failure.

        An algorithm overrides this where candidates can share work.
        """

        def fit_and_predict(params: P, part: Context) -> Estimate:
            predictor = cls.predictor(cls.fit(params, table, target, part), table, target)
            return predictor.predict(held_out, context.objective.needs_scores)

        results = []
        for index, params in enumerate(candidates):
            part = context.part(index / len(candidates), (index + 1) / len(candidates))
            results.append(attempt(partial(fit_and_predict, params), part))
            part.report(1)
        return results

    @classmethod
    def predictor(cls, fitted: Fitted, table: Table, target: Target) -> Self:
        """Make a predictor straight from a fit on these rows, without storing it."""
        state = fitted.state
        if issubclass(cls, Searchable):
            state = state | {"cases": Batch(table.values, target.stored_values(), np.arange(len(table)))}
        return cls(fitted.params, table.columns, fitted.task or target.task, state)  # type: ignore[arg-type]
