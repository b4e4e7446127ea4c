"""Search strategies: how a training gets from the caller's `algorithm` and `params` to something that it can fit."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from vicinal_models.algorithms.base import Algorithm
from vicinal_models.algorithms.capabilities import capability_names
from vicinal_models.compute.stopwatch import Stopwatch
from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning
from vicinal_models.core.objective import Objective
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task, TaskName
from vicinal_models.evaluation.splitters import Validation


class Offer(NamedTuple):
    """A name that a caller may give as `algorithm`, as the API lists it: an algorithm, or `auto`."""

    name: str
    summary: str
    tasks: tuple[TaskName, ...]
    Params: type[Parameters]
    capabilities: tuple[str, ...]
    has_probabilities: bool = True
    # Returns the reason why it cannot be trained in this installation, if there is one.
    unavailable: Callable[[], str | None] = lambda: None

    @classmethod
    def of_algorithm(cls, algorithm: type[Algorithm[Any]]) -> Offer:
        return cls(
            name=algorithm.name,
            summary=(inspect.getdoc(algorithm) or "").partition("\n")[0],
            tasks=algorithm.tasks,
            Params=algorithm.Params,
            capabilities=capability_names(algorithm),
            has_probabilities=algorithm.has_probabilities,
            unavailable=algorithm.unavailable,
        )


class Problem(NamedTuple):
    """The rows that a strategy chooses by, and the caller's settings that bear on its choice."""

    table: Table
    target: Target
    validation: Validation
    calibrate: bool | None
    # Whether the caller gave weights. Later rows may then bring their own, even if these were all equal.
    is_weighted: bool
    # Started when the training did.
    clock: Stopwatch


class Plan(NamedTuple):
    """What a strategy has chosen to fit. Several candidates, or `select_features`, are then cross-validated."""

    algorithm: type[Algorithm[Any]]
    candidates: Sequence[Parameters]
    select_features: bool
    # With its columns as the algorithm has prepared them.
    table: Table
    objective: Objective
    validation: Validation
    details: dict[str, Any]
    warnings: list[DataWarning]
    # The fraction of the job's progress that choosing has used up.
    progress: float = 0
    # Whether `auto` chose the algorithm. A poor result then gets other advice than to try `auto`.
    is_auto: bool = False


class SearchStrategy(ABC):
    """A way to arrive at a `Plan`. `candidates` are the combinations of the caller's parameters."""

    def __init__(self, offer: Offer, candidates: Sequence[Parameters], select_features: bool) -> None:
        self.offer = offer
        self.candidates = candidates
        self.select_features = select_features

    @property
    def has_choices(self) -> bool:
        """Whether the caller asked for candidates or columns to be compared."""
        return self.select_features or len(self.candidates) > 1

    def check(self, validation: Validation) -> None:
        """Refuse settings that this strategy cannot follow."""
        return

    def prepare(self, columns: list[Column], task: Task) -> list[Column]:
        """Adapt the candidates and the columns to each other, before the cells are encoded. Returns the columns."""
        return columns

    def check_values(self, table: Table) -> None:
        """Refuse values that do not suit the candidates. The rows are numbered as the caller's are."""
        return

    @abstractmethod
    def plan(self, problem: Problem, context: Context) -> Plan: ...


class NamedAlgorithm(SearchStrategy):
    """The strategy of a caller who names the algorithm."""

    def __init__(
        self, algorithm: type[Algorithm[Any]], candidates: Sequence[Parameters], select_features: bool
    ) -> None:
        super().__init__(Offer.of_algorithm(algorithm), candidates, select_features)
        self._algorithm = algorithm

    def prepare(self, columns: list[Column], task: Task) -> list[Column]:
        prepared = []
        for given in self.candidates:
            params, columns = self._algorithm.prepare(given, columns, task)
            prepared.append(params)
        self.candidates = prepared
        return columns

    def check_values(self, table: Table) -> None:
        for params in self.candidates:
            self._algorithm.check_values(params, table)

    def plan(self, problem: Problem, context: Context) -> Plan:
        return Plan(
            algorithm=self._algorithm,
            candidates=self.candidates,
            select_features=self.select_features,
            table=problem.table,
            objective=context.objective,
            validation=problem.validation,
            details={},
            warnings=[],
        )
